//! A job's work folder and its output's. It makes both, and removes only its own files, by name.
//!
//! The output's folder names its job, first by an empty file and then in the manifest. So the
//! tasks of an abandoned job cannot touch a later one's output of the same name.

use std::io::{self, Read, Write};

use hashfold_io::storage::Location;
use hashfold_io::{Error, ErrorKind, Result};

use crate::{JobPlan, Stage};

pub(crate) const PLAN_NAME: &str = "plan.json";

/// The name of a task's shuffle file.
pub(crate) fn file_name(stage: Stage, number: usize) -> String {
    format!("{stage}-{number:05}")
}

pub(crate) fn part_name(number: usize) -> String {
    format!("part-{number:05}")
}

/// The folder of a job that writes parts.
pub(crate) struct OutputFolder {
    pub folder: Location,
    job: String,
    /// The stage that writes the parts, and its number of tasks.
    pub stage: Stage,
    pub parts: usize,
}

impl OutputFolder {
    pub fn of(job: &JobPlan) -> Option<OutputFolder> {
        let &[.., (stage, parts), _commit] = &job.stages[..] else { return None };
        Some(OutputFolder {
            folder: Location::new(job.output.as_ref()?),
            job: job.name(),
            stage,
            parts,
        })
    }

    pub fn pending_mark(&self) -> String {
        format!("_pending-{}", self.job)
    }

    pub fn manifest(&self) -> Location {
        self.folder.join("_SUCCESS")
    }

    pub fn check_is_own(&self) -> Result<()> {
        let (start, mut found) = (format!(r#"{{"job":"{}""#, self.job), Vec::new());
        let mut is_own = || {
            if self.folder.join(&self.pending_mark()).exists()? {
                return Ok(true);
            }
            let manifest = self.manifest().open()?;
            manifest.read(0..manifest.len.min(start.len() as u64)).read_to_end(&mut found)?;
            io::Result::Ok(found == start.as_bytes())
        };
        let problem = match is_own() {
            Ok(true) => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => error.to_string(),
            _ => "it is not this job's folder any more, or this machine does not share it; \
                  plan the job anew"
                .into(),
        };
        Err(Error::new(ErrorKind::Output, format_args!("{}: {problem}", self.folder)))
    }
}

/// Makes the work folder and the output's, neither of which may exist, and saves the plan.
pub(crate) fn begin(job: &JobPlan, work: &Location) -> Result<()> {
    let output = OutputFolder::of(job);
    if let Some(OutputFolder { folder, .. }) = &output {
        folder.create_folder().map_err(|error| cannot_make(folder, &error))?;
    }
    if let Err(error) = work.create_folder() {
        let _ = output.map(|output| output.folder.remove_empty_folder());
        return Err(cannot_make(work, &error));
    }
    if let Some(output @ OutputFolder { folder, .. }) = &output {
        let claim = || {
            folder.join(&output.pending_mark()).create()?.commit(true)?;
            folder.check_sole_maker().map_err(|error| cannot_make(folder, &error))
        };
        // In S3 the job that has won may have the same work folder, so no file of that goes.
        claim().inspect_err(|_| {
            let _ = folder.remove_files(&[output.pending_mark()]);
            let _ = [work, folder].map(Location::remove_empty_folder);
        })?;
    }
    let save = || {
        let mut draft = work.join(PLAN_NAME).create()?;
        draft.write_all(&job.to_json()?)?;
        draft.commit(true)
    };
    save().inspect_err(|_| drop(clean(job, work)))
}

impl JobPlan {
    pub fn load(work: &Location) -> Result<JobPlan> {
        let (location, mut json) = (work.join(PLAN_NAME), Vec::new());
        let read = location.open().and_then(|plan| plan.read(0..plan.len).read_to_end(&mut json));
        let problem = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => format!(
                "{error}; --work must name the job's work folder, and every machine must share it"
            ),
            _ => error.to_string(),
        };
        let plan = read.map_err(problem).and_then(|_| JobPlan::from_json(&json));
        plan.map_err(|problem| Error::input(&location, None, problem))
    }
}

/// Removes the work folder, and the output unless it has been committed.
pub fn clean(job: &JobPlan, work: &Location) -> Result<()> {
    let unfinished = OutputFolder::of(job).map_or(Ok(None), |output| remove_parts(output, work));
    let names = |&(stage, tasks)| (0..tasks).map(move |number| file_name(stage, number));
    let stages = job.stages.iter().filter(|(stage, _)| *stage != Stage::Commit);
    let files: Vec<_> = stages.flat_map(names).collect();
    // One step that fails does not keep the others from their turn.
    let steps = [
        remove_files(work, &files),
        remove_files(work, &[PLAN_NAME.into()]),
        // A task that ends late removes its own file, but only once the plan has gone.
        remove_files(work, &files),
        remove_folder(work),
        // The work folder may have been in this one.
        unfinished.and_then(|folder| folder.as_ref().map_or(Ok(()), remove_folder)),
    ];
    steps.into_iter().collect()
}

/// Returns the output's folder, if it is to go too.
fn remove_parts(output: OutputFolder, work: &Location) -> Result<Option<Location>> {
    let exists = |location: Location| location.exists().map_err(|error| failure(&location, &error));
    if !exists(output.folder.join(&output.pending_mark()))? {
        return Ok(None);
    }
    // Without the mark, no task publishes anything more.
    remove_files(&output.folder, &[output.pending_mark()])?;
    if exists(output.manifest())? {
        return Ok(None);
    }
    let mut parts = Vec::new();
    for number in 0..output.parts {
        // A task leaves its shuffle file before its part, so a part without one is someone else's file.
        if exists(work.join(&file_name(output.stage, number)))? {
            parts.push(part_name(number));
        }
    }
    remove_files(&output.folder, &parts)?;
    Ok(Some(output.folder))
}

pub(crate) fn remove_files(folder: &Location, names: &[String]) -> Result<()> {
    folder.remove_files(names).map_err(|error| failure(folder, &error))
}

fn remove_folder(folder: &Location) -> Result<()> {
    folder.remove_empty_folder().map_err(|error| failure(folder, &error))
}

fn failure(location: &Location, error: &io::Error) -> Error {
    let problem = match error.kind() {
        io::ErrorKind::DirectoryNotEmpty => "it has other files than the job's".into(),
        _ => error.to_string(),
    };
    Error::new(ErrorKind::Output, format_args!("cannot remove {location}: {problem}"))
}

fn cannot_make(folder: &Location, error: &io::Error) -> Error {
    let problem = match error.kind() {
        io::ErrorKind::AlreadyExists => "it exists; name a new folder".to_owned(),
        _ => error.to_string(),
    };
    Error::new(ErrorKind::Output, format_args!("cannot make {folder}: {problem}"))
}
