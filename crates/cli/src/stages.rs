//! Plans a job for many machines, and runs its tasks.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hashfold::{Error, Result, Spec};
use hashfold_cluster::{JobPlan, Manifest, Planner, Stage, Staged, Task};
use hashfold_io::Size;
use hashfold_io::rejects::check_outside;
use hashfold_io::storage::Location;
use hashfold_tdb::LoadSpec;
use serde::{Deserialize, Serialize};

use crate::flags::{
    self, Arguments, Command, FormatName, PlanFlags, ResourceFlags, StageCommand, TaskFlags,
    WorkFlag,
};
use crate::tdbload::database_path;
use crate::{lines, report, signals};

/// Several tasks share a machine, so none can take half of it.
const DEFAULT_MEMORY: Size = Size(512 << 20);
const LEAST_MEMORY: Size = Size(64 << 20);
/// The exit status of a task that needs an earlier one to be run again.
const REDO: u8 = 3;

/// A job as its plan has it. The plan's splits name its inputs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Description {
    Lines(Box<Spec>),
    Load(Box<LoadSpec>),
}

pub fn run(command: &StageCommand, arguments: &Arguments) -> Result<ExitCode> {
    run_stage(command, arguments).map_err(with_remedy_for_a_cluster)
}

/// The remedy for a format that cannot be read is to pipe in another program's output.
fn with_remedy_for_a_cluster(error: Error) -> Error {
    if !["pipe in `", "pipe it in through `"].iter().any(|words| error.to_string().contains(words))
    {
        return error;
    }
    Error::new(error.kind(), format_args!("{error}; for a cluster, save that output as a file"))
}

fn run_stage(command: &StageCommand, arguments: &Arguments) -> Result<ExitCode> {
    let (stage, flags) = match command {
        StageCommand::Plan(flags) => return plan(flags, arguments).map(|()| ExitCode::SUCCESS),
        StageCommand::Clean(flag) => {
            let (job, work) = load(flag)?;
            return hashfold_cluster::clean(&job, &work).map(|()| ExitCode::SUCCESS);
        }
        StageCommand::Scatter(flags) => (Stage::Scatter, flags),
        StageCommand::Fold(flags) => (Stage::Fold, flags),
        StageCommand::Merge(flags) => (Stage::Merge, flags),
        StageCommand::Write(flags) => (Stage::Write, flags),
        StageCommand::Resolve(flags) => (Stage::Resolve, flags),
        StageCommand::Pack(flags) => (Stage::Pack, flags),
        StageCommand::Commit(flags) => (Stage::Commit, flags),
    };
    if flags.end_with_stdin {
        signals::end_with_stdin().map_err(hashfold_engine::Error::Thread)?;
    }
    let (job, work) = load(&flags.work)?;
    let task = Task::new(&job, &work, stage, flags.task)?;
    match (run_task(&task, flags), task.to_redo()) {
        (Ok(manifest), _) => manifest
            .map_or(Ok(()), |manifest| io::stdout().write_all(manifest.to_json().as_bytes()))?,
        (Err(error), Some((stage, number))) => {
            report::say(error);
            writeln!(io::stdout(), "{stage} {number}")?;
            return Ok(ExitCode::from(REDO));
        }
        (Err(error), None) => return Err(error),
    }
    Ok(ExitCode::SUCCESS)
}

fn load(flag: &WorkFlag) -> Result<(JobPlan, Location)> {
    let work = Location::of_name(&flag.work, &env::current_dir()?)?;
    Ok((JobPlan::load(&work)?, work))
}

/// Moves to the folder where the job was planned, if the task's inputs are relative to that.
fn enter_directory(task: &Task<'_>) -> Result<()> {
    let is_relative = |name: &Path| name.is_relative() && !Location::is_in_s3(name);
    if task.inputs().is_none() || !task.split().iter().any(|it| is_relative(it.slice.name.as_ref()))
    {
        return Ok(());
    }
    let directory = &task.job.directory;
    env::set_current_dir(directory).map_err(|error| {
        Error::input(directory, None, format_args!("{error}; the inputs' names are relative to it"))
    })
}

fn task_memory(flags: &ResourceFlags) -> Result<usize> {
    match flags.memory.unwrap_or(DEFAULT_MEMORY) {
        Size(bytes) if bytes >= LEAST_MEMORY.0 => Ok(bytes),
        _ => Err(Error::usage(format_args!(
            "this budget is too small; a task needs --memory {LEAST_MEMORY}"
        ))),
    }
}

fn plan(flags: &PlanFlags, arguments: &Arguments) -> Result<()> {
    let command =
        flags::parse([OsString::from("hashfold")].into_iter().chain(flags.command.clone()))?;
    let (description, files, output) = match &command {
        Command::Lines(command) => {
            let (line_flags, mut spec) = (command.flags(), lines::spec(command)?);
            spec.job = spec.job.memory(task_memory(&line_flags.resources)?);
            let output =
                line_flags.output.as_ref().filter(|&output| output != "-").ok_or_else(|| {
                    Error::usage("on a cluster, -o DIR must name a new folder for the parts")
                })?;
            if command.format() == Some(FormatName::Chart) {
                let remedy =
                    "for a chart, run `hashfold top --counted --format chart` on the parts";
                return Err(Error::usage(remedy));
            }
            (Description::Lines(spec.into()), &line_flags.files, output)
        }
        Command::Tdbload(tdb) => {
            let spec = LoadSpec {
                memory: Some(task_memory(&tdb.resources)?),
                load: tdb.rdf.load()?,
                location: database_path(&tdb.loc)?.into(),
                threads: tdb.resources.threads.map(NonZero::get),
                temp_dir: tdb.resources.temp_dir.clone(),
            };
            check_outside("--work", &flags.work.work, &tdb.loc)?;
            (Description::Load(spec.into()), &tdb.files, &tdb.loc)
        }
        _ => return Err(Error::usage("this command does not run in stages")),
    };
    let job: &dyn Staged = match &description {
        Description::Lines(spec) => &**spec,
        Description::Load(spec) => &**spec,
    };
    let stored = serde_json::to_value(&description)
        .map_err(|_| Error::usage("on a cluster, names must be UTF-8"))?;
    let planner = Planner {
        work: &flags.work.work,
        output,
        split_size: flags.split_size.map(|size| size.0 as u64),
        partitions: flags.partitions.map(NonZero::get),
        unshared: flags.unshared,
    };
    let inputs: Vec<_> = arguments.files(files).map(PathBuf::from).collect();
    let (job, work) = planner.plan(job, stored, &inputs)?;
    let stages: String =
        job.stages.iter().map(|(stage, tasks)| format!("{stage} {tasks}\n")).collect();
    // No one can run a job whose stages are unknown, and its folders would bar the next plan.
    let told = io::stdout().write_all(stages.as_bytes());
    Ok(told.inspect_err(|_| drop(hashfold_cluster::clean(&job, &work)))?)
}

/// The task's flags set only what the job leaves open.
fn run_task(task: &Task<'_>, flags: &TaskFlags) -> Result<Option<Manifest>> {
    enter_directory(task)?;
    let (threads, temp_dir) = (flags.threads.map(NonZero::get), flags.temp_dir.clone());
    let description = Description::deserialize(&task.job.description);
    let job: Box<dyn Staged> = match description.map_err(Error::usage)? {
        Description::Lines(spec) => spec,
        Description::Load(spec) => spec,
    };
    let own = job.resources();
    let (threads, temp_dir) = (own.threads.or(threads), own.temp_dir.clone().or(temp_dir));
    job.run_task(task, hashfold_io::Resources { threads, temp_dir, names_flags: true, ..own })
}
