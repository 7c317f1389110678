//! The `hashfold` command: flags in, one job run, an exit status out.

#![deny(unsafe_code)]

mod bar;
mod chart;
mod destination;
mod flags;
mod lines;
mod manual;
mod process;
mod progress;
mod report;
mod signals;
mod stages;
mod tdbload;

use std::process::ExitCode;

use hashfold::{ErrorKind, Result};
use hashfold_engine::memory::CountingAllocator;

use flags::{Arguments, Command, StageCommand};

/// Left alone, resident code can pass the plan's allowance by 1.5 MiB. Above this budget, the
/// plan's margin for bookkeeping is several times that.
const TIGHT_BUDGET: usize = 256 << 20;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn main() -> ExitCode {
    process::prepare();
    let error = match run() {
        Ok(status) => return status,
        Err(error) => error,
    };
    if error.kind() == ErrorKind::ClosedOutput {
        return ExitCode::SUCCESS;
    }
    report::say(&error);
    ExitCode::from(if error.kind() == ErrorKind::Usage { 2 } else { 1 })
}

fn run() -> Result<ExitCode> {
    let arguments = Arguments::of_process();
    let command = arguments.parse()?;
    if let Command::Stage(StageCommand::Plan(_) | StageCommand::Commit(_))
    | Command::Completions { .. }
    | Command::Man { dir: None } = command
    {
        destination::check_standard_output()?;
    }
    if may_have_tight_budget(&command) {
        process::shrink_resident_code();
    }
    signals::clean_up_at_the_end();
    match command {
        Command::Lines(command) => return lines::run(&command, &arguments),
        Command::Tdbload(flags) => tdbload::run(&flags, &arguments),
        Command::Stage(command) => return stages::run(&command, &arguments),
        Command::Completions { shell } => manual::write_completions(shell),
        Command::Man { dir } => manual::write_man_pages(dir.as_deref()),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn may_have_tight_budget(command: &Command) -> bool {
    match command {
        Command::Lines(command) => command.flags().resources.budget() <= TIGHT_BUDGET,
        Command::Tdbload(flags) => flags.resources.budget() <= TIGHT_BUDGET,
        // A task's budget is in the job's plan, which has not been read yet.
        Command::Stage(_) => true,
        Command::Completions { .. } | Command::Man { .. } => false,
    }
}
