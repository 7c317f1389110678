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
mod signals;
mod stages;
mod tdbload;

use std::process::ExitCode;

use hashfold::{ErrorKind, Result};
use hashfold_engine::Plan;
use hashfold_engine::memory::CountingAllocator;

use flags::{Arguments, Command, ResourceFlags, StageCommand};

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
    signals::clean_up_at_the_end();
    process::release_start_up_code(may_have_small_budget(&command));
    match command {
        Command::Lines(command) => lines::run(&command, &arguments),
        Command::Tdbload(flags) => tdbload::run(&flags, &arguments),
        Command::Stage(command) => return stages::run(&command, &arguments),
        Command::Completions { shell } => manual::write_completions(shell),
        Command::Man { dir } => manual::write_man_pages(dir.as_deref()),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn may_have_small_budget(command: &Command) -> bool {
    let is_small =
        |flags: &ResourceFlags| flags.memory.is_some_and(|size| size.0 <= Plan::SMALL_MEMORY);
    match command {
        Command::Lines(command) => is_small(&command.flags().resources),
        Command::Tdbload(flags) => is_small(&flags.resources),
        // A task's budget is in the plan, which has not been read yet.
        Command::Stage(_) => true,
        Command::Completions { .. } | Command::Man { .. } => false,
    }
}
