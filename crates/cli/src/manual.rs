//! Completions and man pages, made from the definition of the flags.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use clap::Command;
use clap_mangen::Man;
use hashfold::{Error, ErrorKind, Result};
use hashfold_io::storage::local_path;

use crate::flags::definition;

pub fn write_completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "hashfold", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub fn write_man_pages(dir: Option<&Path>) -> Result<()> {
    let mut main = definition().disable_help_subcommand(true);
    main.build();
    let Some(dir) = dir else { return Ok(io::stdout().write_all(&man_page(&main)?)?) };
    let write = |dir: &Path, command: &Command| {
        fs::write(dir.join(Man::new(command.clone()).get_filename()), man_page(command)?)
    };
    let written = local_path(dir).and_then(|dir| {
        fs::create_dir_all(&dir)?;
        [&main].into_iter().chain(main.get_subcommands()).try_for_each(|page| write(&dir, page))
    });
    written.map_err(|source| {
        Error::new(ErrorKind::Output, format_args!("cannot write to {}: {source}", dir.display()))
    })
}

fn man_page(command: &Command) -> io::Result<Vec<u8>> {
    // The generator would reflow the examples like prose, under the heading EXTRA.
    let mut page = Vec::new();
    Man::new(command.clone().after_help(None))
        .source(concat!("hashfold ", env!("CARGO_PKG_VERSION")))
        .render(&mut page)?;
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    writeln!(page, ".SH EXAMPLES")?;
    for example in help.lines().filter_map(|line| line.strip_prefix("  ")) {
        let example = example.replace('\\', r"\e").replace('-', r"\-").replace('\'', r"\(aq");
        let (typed, purpose) = example.split_once("  ").unwrap_or((&example, ""));
        writeln!(page, ".TP\n\\fB{typed}\\fR\n\\&{}", purpose.trim_start())?;
    }
    Ok(page)
}
