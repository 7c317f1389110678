//! Plans a job for many machines, and runs its tasks.

use std::borrow::Cow;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{self, Path};
use std::process::ExitCode;

use hashfold::{Error, Format, Result};
use hashfold_cluster::{JobPlan, Manifest, Splitting, Stage, Task};
use hashfold_io::Size;
use hashfold_io::rejects::{check_outside, check_rejects_name};
use hashfold_io::storage::{Location, resolve};
use hashfold_tdb::Load;

use crate::flags::{
    self, Arguments, Command, FormatName, LineCommand, PlanFlags, ResourceFlags, StageCommand,
    TaskFlags, WorkFlag,
};
use crate::tdbload::database_path;
use crate::{lines, report, signals};

/// Several tasks share a machine, so none can take half of it.
const DEFAULT_MEMORY: Size = Size(512 << 20);
const LEAST_MEMORY: Size = Size(64 << 20);
/// The exit status of a task that needs an earlier one to be run again.
const REDO: u8 = 3;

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
    match (run_task(&task, flags), task.run_to_redo()) {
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

fn resolved(name: &Path) -> Result<Cow<'_, Path>> {
    resolve(name).map_err(|error| Error::unreadable(name, error))
}

fn absolute(name: &Path) -> Result<Location> {
    let path = resolved(name)?;
    Ok(Location::new(if Location::is_in_s3(&path) { path.into() } else { path::absolute(path)? }))
}

fn load(flag: &WorkFlag) -> Result<(JobPlan, Location)> {
    let work = absolute(&flag.work)?;
    Ok((JobPlan::load(&work)?, work))
}

/// Moves to the folder where the job was planned, if the task's inputs are relative to that.
fn enter_directory(task: &Task<'_>) -> Result<()> {
    let is_relative = |name: &Path| name.is_relative() && !Location::is_in_s3(name);
    let (reads_inputs, directory) =
        (matches!(task.stage, Stage::Scatter | Stage::Write), &task.job.directory);
    if !reads_inputs || !task.split().iter().any(|piece| is_relative(piece.slice.name.as_ref())) {
        return Ok(());
    }
    env::set_current_dir(directory).map_err(|error| {
        Error::input(directory, None, format_args!("{error}; the inputs' names are relative to it"))
    })
}

/// The job's command, with a cluster's defaults.
fn parse(arguments: &[String]) -> Result<Command> {
    let mut command = flags::parse(
        ["hashfold"].into_iter().chain(arguments.iter().map(String::as_str)).map(OsString::from),
    )?;
    if resources_of(&mut command)?.memory.get_or_insert(DEFAULT_MEMORY).0 < LEAST_MEMORY.0 {
        return Err(Error::usage(format_args!(
            "this budget is too small; a task needs --memory {LEAST_MEMORY}"
        )));
    }
    Ok(command)
}

fn resources_of(command: &mut Command) -> Result<&mut ResourceFlags> {
    match command {
        Command::Lines(command) => Ok(&mut command.flags_mut().resources),
        Command::Tdbload(flags) => Ok(&mut flags.resources),
        _ => Err(Error::usage("this command does not run in stages")),
    }
}

fn format_of(command: &LineCommand) -> Result<Format> {
    let remedy = "for a chart, run `hashfold top --counted --format chart` on the parts";
    command.format().unwrap_or(FormatName::Tsv).of_rows().ok_or_else(|| Error::usage(remedy))
}

/// A slip should show now, and not when the commit writes that file.
fn check_rejects(rejects: Option<&Path>, inputs: &[String], folders: [&Path; 2]) -> Result<()> {
    let Some(rejects) = rejects else { return Ok(()) };
    let location = absolute(rejects)?;
    let is_stream = |name| location.path().starts_with(name);
    if rejects == "-" || ["/dev/stdout", "/dev/stderr", "/dev/fd"].into_iter().any(is_stream) {
        return Err(Error::usage(
            "on a cluster, --rejects must name a file; no one sees a task's output",
        ));
    }
    folders.into_iter().try_for_each(|folder| check_outside("--rejects", rejects, folder))?;
    check_rejects_name(rejects, inputs.iter().map(Path::new))?;
    location.create().map(drop)
}

fn plan(flags: &PlanFlags, arguments: &Arguments) -> Result<()> {
    let text = |argument: &std::ffi::OsStr| {
        let problem = || {
            Error::usage(format_args!(
                "on a cluster, arguments must be UTF-8, unlike '{}'",
                argument.display()
            ))
        };
        argument.to_str().map(str::to_owned).ok_or_else(problem)
    };
    let words = flags.command.iter().map(|word| text(word)).collect::<Result<Vec<_>>>()?;
    let names_of = |files| {
        let names = arguments.files(files).map(|name| text(resolved(name.as_ref())?.as_os_str()));
        let names = names.collect::<Result<Vec<_>>>()?;
        if names.iter().any(|name| name == "-") {
            return Err(Error::usage("a cluster cannot read standard input; name the files"));
        }
        Ok(names)
    };
    let split = |splitting: Splitting<'_>, names: &[String]| {
        let (splits, partitions) = match flags.unshared {
            true => Splitting::unshared(names),
            false => splitting.split(names, flags.split_size.map(|size| size.0 as u64))?,
        };
        Ok((splits, flags.partitions.map_or(partitions, usize::from)))
    };
    let command = parse(&words)?;
    let (output, stages, splits) = match &command {
        Command::Lines(command) => {
            let output = command.flags().output.as_ref().filter(|&output| output != "-");
            let output = output.ok_or_else(|| {
                Error::usage("on a cluster, -o DIR must name a new folder for the parts")
            })?;
            let ((job, what), names) =
                (lines::interpret(command)?, names_of(&command.flags().files)?);
            format_of(command)?;
            check_rejects(
                command.flags().keys.rejects.as_deref(),
                &names,
                [output, &flags.work.work],
            )?;
            let (splits, partitions) = split(what.splitting(&job, names.len())?, &names)?;
            (Some(absolute(output)?.path().to_owned()), what.stages(&splits, partitions), splits)
        }
        Command::Tdbload(tdb) => {
            let (load, names) = (tdb.rdf.load()?, names_of(&tdb.files)?);
            check_outside("--work", &flags.work.work, &tdb.loc)?;
            check_rejects(load.rejects.as_deref(), &names, [&tdb.loc, &flags.work.work])?;
            let (splits, partitions) =
                load.split(&tdb.resources.resources(), &database_path(&tdb.loc)?, |splitting| {
                    split(splitting, &names)
                })?;
            (None, Load::stages(&splits, partitions), splits)
        }
        _ => unreachable!("parsing has refused it"),
    };
    let job = JobPlan::new(words, env::current_dir()?, output, stages, splits)?;
    let work = absolute(&flags.work.work)?;
    job.begin(&work)?;
    let stages: String =
        job.stages.iter().map(|(stage, tasks)| format!("{stage} {tasks}\n")).collect();
    // No one can run a job whose stages are unknown, and its folders would bar the next plan.
    let told = io::stdout().write_all(stages.as_bytes());
    Ok(told.inspect_err(|_| drop(hashfold_cluster::clean(&job, &work)))?)
}

fn run_task(task: &Task<'_>, flags: &TaskFlags) -> Result<Option<Manifest>> {
    enter_directory(task)?;
    let mut command = parse(&task.job.arguments)?;
    let resources = resources_of(&mut command)?;
    resources.threads = resources.threads.or(flags.threads);
    resources.temp_dir = resources.temp_dir.take().or(flags.temp_dir.clone());
    match command {
        Command::Lines(command) => {
            let (job, what) = lines::interpret(&command)?;
            what.run_task(&job, format_of(&command)?, task)
        }
        Command::Tdbload(tdb) => tdb.rdf.load()?.run_task(
            &tdb.resources.resources(),
            &task.job.directory.join(database_path(&tdb.loc)?),
            task,
        ),
        _ => unreachable!("parsing has refused it"),
    }
}
