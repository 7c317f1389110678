//! Runs `tdbload`.

use std::borrow::Cow;
use std::path::Path;
use std::time::Instant;

use hashfold::{Error, ErrorKind, Inputs, Result};
use hashfold_io::Resources;
use hashfold_io::storage::local_path;

use crate::flags::{Arguments, TdbFlags};
use crate::progress::ProgressLine;
use crate::report;

/// The folder that `--loc` names.
pub fn database_path(loc: &Path) -> Result<Cow<'_, Path>> {
    local_path(loc).map_err(|error| {
        let loc = loc.display();
        Error::new(ErrorKind::Output, format_args!("cannot make a database at {loc}: {error}"))
    })
}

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
    let done =
        load.run(&resources, Inputs::of_arguments(arguments.files(files)), &database_path(loc)?)?;
    drop(progress);
    done.notices().for_each(report::say);
    if flags.stats {
        report::stats(&done.figures(), done.spilled_bytes, done.threads, None, started);
    }
    Ok(())
}
