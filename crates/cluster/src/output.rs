//! A job's parts and manifest, and what is removed when it ends.
//!
//! The output's folder names its job, first by an empty file and then in the manifest. So the
//! tasks of an abandoned job cannot touch a later one's output of the same name.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use hashfold_io::storage::{Draft, Location};
use hashfold_io::{Error, ErrorKind, Result};
use serde::Serialize;

use crate::plan::PLAN_NAME;
use crate::task::run_name;
use crate::{JobPlan, Stage, Task};

const MANIFEST_NAME: &str = "_SUCCESS";

#[derive(Serialize)]
pub struct Manifest {
    /// It comes first, so that it can be found without parsing the rest.
    job: String,
    parts: Vec<PartEntry>,
    stats: BTreeMap<&'static str, u64>,
    /// What a user should be told, a line each.
    notices: Vec<String>,
}

#[derive(Serialize)]
struct PartEntry {
    name: String,
    bytes: u64,
}

impl Manifest {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("text and numbers are JSON") + "\n"
    }
}

fn part_name(number: usize) -> String {
    format!("part-{number:05}")
}

fn is_missing(location: &Location) -> bool {
    location.open().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// The folder of a job that writes parts.
pub(crate) struct Output {
    pub folder: Location,
    job: String,
    /// The stage that writes the parts, and its number of tasks.
    stage: Stage,
    parts: usize,
}

impl Output {
    pub fn of(job: &JobPlan) -> Option<Output> {
        let &[.., (stage, parts), _commit] = &job.stages[..] else { return None };
        Some(Output { folder: Location::new(job.output.as_ref()?), job: job.name(), stage, parts })
    }

    pub fn pending_mark(&self) -> Location {
        self.folder.join(&format!("_pending-{}", self.job))
    }

    fn check_is_own(&self) -> Result<()> {
        let (start, mut found) = (format!(r#"{{"job":"{}""#, self.job), Vec::new());
        let mut is_committed = || {
            let manifest = self.folder.join(MANIFEST_NAME).open()?;
            manifest.read(0..manifest.len.min(start.len() as u64))?.read_to_end(&mut found)?;
            io::Result::Ok(found == start.as_bytes())
        };
        match self.pending_mark().open() {
            Ok(_) => Ok(()),
            Err(_) if is_committed().unwrap_or(false) => Ok(()),
            Err(error) => {
                let problem =
                    format!("{} is not this job's any more ({error}); plan it anew", self.folder);
                Err(Error::new(ErrorKind::Output, problem))
            }
        }
    }
}

impl Task<'_> {
    /// Writes this task's part. Every attempt gives the same bytes, so it is no matter which stays.
    pub fn write_part(&self, write: impl FnOnce(&mut Draft) -> Result<()>) -> Result<()> {
        let output = Output::of(self.job).expect("a job with parts has a folder for them");
        let mut draft = output.folder.join(&part_name(self.number)).create()?;
        write(&mut draft)?;
        output.check_is_own()?;
        let bytes = draft.written_bytes();
        draft.commit(true)?;
        self.create_run()?.finish(&bytes)
    }

    /// Writes the manifest beside the parts, once all are there and whole.
    pub fn commit(
        &self,
        figures: &[(&'static str, u64)],
        notices: Vec<String>,
    ) -> Result<Manifest> {
        let stats = figures.iter().copied().collect();
        let mut manifest = Manifest { job: self.job.name(), parts: Vec::new(), stats, notices };
        for (stage, number) in self.job.runs() {
            let run = self.run_location(stage, number).open();
            let run = run.map_err(|error| self.bad_run(stage, number, &error))?;
            *manifest.stats.entry("shuffled_bytes").or_default() += run.len;
        }
        let Some(output) = Output::of(self.job) else { return Ok(manifest) };
        output.check_is_own()?;
        self.each_run(output.stage, |run| {
            let (name, bytes) = (part_name(run.number), run.receipt()?);
            let location = output.folder.join(&name);
            let is_whole = location.open().and_then(|part| match part.len == bytes {
                true => Ok(()),
                false => Err(io::ErrorKind::UnexpectedEof.into()),
            });
            manifest.parts.push(PartEntry { name, bytes });
            is_whole.map_err(|error| self.lost(&location, output.stage, run.number, &error))
        })?;
        let mut draft = output.folder.join(MANIFEST_NAME).create()?;
        draft.write_all(manifest.to_json().as_bytes())?;
        draft.commit(true)?;
        remove(&output.pending_mark())?;
        Ok(manifest)
    }
}

fn remove(location: &Location) -> Result<()> {
    let failure =
        |error| Error::new(ErrorKind::Output, format_args!("cannot remove {location}: {error}"));
    location.remove().map_err(failure)
}

/// Removes the work folder, and the output unless it has been committed. Only the job's own files
/// are touched.
pub fn clean(job: &JobPlan, work: &Location) -> Result<()> {
    let mut doomed: Vec<_> =
        job.runs().map(|(stage, number)| work.join(&run_name(stage, number))).collect();
    doomed.extend([work.join(PLAN_NAME), work.clone()]);
    if let Some(output) = Output::of(job).filter(|output| output.pending_mark().open().is_ok()) {
        doomed.push(output.pending_mark());
        if is_missing(&output.folder.join(MANIFEST_NAME)) {
            doomed.extend((0..output.parts).map(|number| output.folder.join(&part_name(number))));
            doomed.push(output.folder);
        }
    }
    // One that cannot go does not keep the others.
    let failures: Vec<_> = doomed.iter().filter_map(|location| remove(location).err()).collect();
    failures.into_iter().next().map_or(Ok(()), Err)
}
