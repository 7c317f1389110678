//! The `hashfold` command: flags in, one job run, an exit status out.

#![deny(unsafe_code)]

mod chart;
mod destination;
mod flags;
mod lines;
mod manual;
mod process;
mod progress;
mod report;
mod tdbload;

use std::process::ExitCode;

use hashfold::{ErrorKind, Result};
use hashfold_engine::memory::CountingAllocator;

use flags::{Arguments, Command};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn main() -> ExitCode {
    process::prepare();
    let Err(error) = run() else { return ExitCode::SUCCESS };
    if error.kind() == ErrorKind::ClosedOutput {
        return ExitCode::SUCCESS;
    }
    report::say(&error);
    ExitCode::from(if error.kind() == ErrorKind::Usage { 2 } else { 1 })
}

fn run() -> Result<()> {
    let arguments = Arguments::of_process();
    match arguments.parse()? {
        Command::Lines(command) => lines::run(&command, &arguments),
        Command::Tdbload(flags) => tdbload::run(&flags, &arguments),
        Command::Completions { shell } => manual::write_completions(shell),
        Command::Man { dir } => manual::write_man_pages(dir.as_deref()),
    }
}
