//! Completions and man pages, made from the definition of the flags.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use hashfold::{Error, ErrorKind, Result};

use crate::flags::definition;

pub fn write_completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "hashfold", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub fn write_man_pages(dir: Option<&Path>) -> Result<()> {
    let Some(dir) = dir else {
        return Ok(clap_mangen::Man::new(definition()).render(&mut io::stdout())?);
    };
    let written =
        fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(definition(), dir));
    written.map_err(|source| {
        Error::new(ErrorKind::Output, format_args!("cannot write to {}: {source}", dir.display()))
    })
}
