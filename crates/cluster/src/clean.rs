//! Removes what a job has made, by name, and nothing else.

use std::io;

use hashfold_io::storage::Location;
use hashfold_io::{Error, ErrorKind, Result};

use crate::JobPlan;
use crate::output::{Output, part_name};
use crate::plan::PLAN_NAME;
use crate::task::run_name;

/// Removes the work folder, and the output unless it has been committed.
pub fn clean(job: &JobPlan, work: &Location) -> Result<()> {
    let unfinished = Output::of(job).map_or(Ok(None), |output| remove_parts(output, work));
    let runs: Vec<_> = job.runs().map(|(stage, number)| run_name(stage, number)).collect();
    // One step that fails does not keep the others from their turn.
    let steps = [
        remove_files(work, &runs),
        remove_files(work, &[PLAN_NAME.into()]),
        // A task that ends late removes its own run, but only once the plan has gone.
        remove_files(work, &runs),
        remove_folder(work),
        // The work folder may have been in this one.
        unfinished.and_then(|folder| folder.as_ref().map_or(Ok(()), remove_folder)),
    ];
    steps.into_iter().collect()
}

/// Returns the output's folder, if it is to go too.
fn remove_parts(output: Output, work: &Location) -> Result<Option<Location>> {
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
        // A task leaves its run before its part, so a part without a run is someone else's file.
        if exists(work.join(&run_name(output.stage, number)))? {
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
