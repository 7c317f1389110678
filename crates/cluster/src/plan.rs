//! What is decided once for a job, before any task runs.

use std::fmt::{self, Display};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::path::PathBuf;

use hashfold_io::storage::Location;
use hashfold_io::{Error, ErrorKind, Result};
use rapidhash::v3::rapidhash_v3;
use serde::{Deserialize, Serialize};

use crate::output::Output;
use crate::run::FORMAT;
use crate::{InputSlice, clean};

pub(crate) const PLAN_NAME: &str = "plan.json";

/// Positions have room for more, but the names of parts must sort as their numbers do.
const MOST_TASKS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Scatter,
    Fold,
    Merge,
    Write,
    Resolve,
    Pack,
    Commit,
}

impl Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Serialize, Deserialize)]
pub struct JobPlan {
    /// That of hashfold and of its work folders. No other may run the job.
    version: String,
    /// Of the plan as JSON, with 0 here.
    checksum: u64,
    /// Random. It seeds the hash that chooses partitions, and all checksums.
    pub id: u64,
    /// The command line, and the folder that its paths are relative to.
    pub arguments: Vec<String>,
    pub directory: PathBuf,
    /// The folder for the parts, unless the job makes a database.
    pub output: Option<PathBuf>,
    /// In order, each with its number of tasks.
    pub stages: Vec<(Stage, usize)>,
    /// What each task of the scatter reads. Its pieces are of consecutive inputs.
    pub splits: Vec<Vec<InputSlice>>,
}

impl JobPlan {
    pub fn new(
        arguments: Vec<String>,
        directory: PathBuf,
        output: Option<PathBuf>,
        stages: Vec<(Stage, usize)>,
        splits: Vec<Vec<InputSlice>>,
    ) -> Result<JobPlan> {
        let (version, id) = (own_version(), RandomState::new().hash_one(0));
        let plan =
            JobPlan { version, checksum: 0, id, arguments, directory, output, stages, splits };
        Ok(JobPlan { checksum: rapidhash_v3(&plan.to_json()?), ..plan })
    }

    fn to_json(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self)
            .map_err(|_| Error::usage("on a cluster, the names of folders must be UTF-8"))
    }

    pub fn tasks(&self, stage: Stage) -> usize {
        self.stages.iter().find(|(own, _)| *own == stage).map_or(0, |&(_, tasks)| tasks)
    }

    pub fn name(&self) -> String {
        format!("{:016x}", self.id)
    }

    /// The tasks that leave a run: all but the commit.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (Stage, usize)> {
        let stages = self.stages.iter().filter(|(stage, _)| *stage != Stage::Commit);
        stages.flat_map(|&(stage, tasks)| (0..tasks).map(move |number| (stage, number)))
    }

    /// Makes the work folder and the output's, neither of which may exist.
    pub fn begin(&self, work: &Location) -> Result<()> {
        if self.stages.iter().any(|&(_, tasks)| tasks > MOST_TASKS) {
            let remedy = "raise --split-size or lower --partitions";
            return Err(Error::usage(format_args!(
                "a stage has over {MOST_TASKS} tasks; {remedy}"
            )));
        }
        let output = Output::of(self);
        if let Some(Output { folder, .. }) = &output {
            folder.create_folder().map_err(|error| cannot_make(folder, &error))?;
        }
        if let Err(error) = work.create_folder() {
            let _ = output.map(|output| output.folder.remove_empty_folder());
            return Err(cannot_make(work, &error));
        }
        if let Some(output @ Output { folder, .. }) = &output {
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
        self.save(work).inspect_err(|_| drop(clean(self, work)))
    }

    fn save(&self, work: &Location) -> Result<()> {
        let mut draft = work.join(PLAN_NAME).create()?;
        draft.write_all(&self.to_json()?)?;
        draft.commit(true)
    }

    pub fn load(work: &Location) -> Result<JobPlan> {
        #[derive(Deserialize)]
        struct AnyPlan {
            version: String,
        }
        let (location, mut json) = (work.join(PLAN_NAME), Vec::new());
        let failure = |problem: &dyn Display| Error::input(&location, None, problem);
        location.open().and_then(|plan| plan.read(0..plan.len).read_to_end(&mut json)).map_err(
            |error| match error.kind() {
                io::ErrorKind::NotFound => failure(&format_args!(
                    "{error}; --work must name the job's work folder, and every machine must share it"
                )),
                _ => failure(&error),
            },
        )?;
        if let Ok(AnyPlan { version }) = serde_json::from_slice(&json)
            && version != own_version()
        {
            return Err(failure(&format_args!(
                "hashfold {version} planned this job, and this is {}; use that build for all its \
                 stages and to clean it",
                own_version()
            )));
        }
        if let Ok(mut plan) = serde_json::from_slice::<JobPlan>(&json) {
            let checksum = std::mem::take(&mut plan.checksum);
            if checksum == rapidhash_v3(&plan.to_json()?) {
                return Ok(JobPlan { checksum, ..plan });
            }
        }
        Err(failure(
            &"it is damaged or has been edited; remove the job's folders, and plan it anew",
        ))
    }

    /// About the memory that it takes.
    pub fn memory_bytes(&self) -> usize {
        self.splits.iter().flatten().map(|piece| 2 * piece.slice.name.len() + 512).sum()
    }
}

fn own_version() -> String {
    format!("{} (work format {FORMAT})", env!("CARGO_PKG_VERSION"))
}

fn cannot_make(folder: &Location, error: &io::Error) -> Error {
    let problem = match error.kind() {
        io::ErrorKind::AlreadyExists => "it exists; name a new folder".to_owned(),
        _ => error.to_string(),
    };
    Error::new(ErrorKind::Output, format_args!("cannot make {folder}: {problem}"))
}
