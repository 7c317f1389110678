//! Runs `tdbload`.

use std::time::Instant;

use hashfold::Result;
use hashfold_io::Resources;

use crate::flags::{Arguments, TdbFlags};
use crate::progress::ProgressLine;
use crate::{lines, report};

pub fn run(
    TdbFlags { files, loc, rdf, resources: flags }: &TdbFlags,
    arguments: &Arguments,
) -> Result<()> {
    let (started, load) = (Instant::now(), rdf.load()?);
    let progress = ProgressLine::start(flags.quiet, arguments.files(files).any(|file| file == "-"));
    let resources = Resources {
        progress: progress.state(),
        reserved: arguments.memory_bytes(),
        ..flags.resources()
    };
    let done = load.run(&resources, lines::inputs(arguments.files(files)), loc)?;
    drop(progress);
    done.notices().for_each(report::say);
    if flags.stats {
        report::stats(&done.figures(), done.spilled_bytes, started);
    }
    Ok(())
}
