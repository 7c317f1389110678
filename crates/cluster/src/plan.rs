//! What is decided once for a job, before any task runs.

use std::fmt::{self, Display};
use std::path::PathBuf;

use hashfold_io::{Error, Geometry, Result};
use rapidhash::v3::rapidhash_v3;
use serde::{Deserialize, Serialize};

use crate::InputSlice;

/// The version of all that a work folder holds. Raise it when a plan, a shuffle file or a receipt
/// changes its layout or its meaning, since builds that differ in that must not share a job.
pub(crate) const FORMAT: u8 = 4;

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

impl Stage {
    /// True if each of its tasks writes a part of the output.
    pub fn writes_parts(self) -> bool {
        matches!(self, Stage::Merge | Stage::Write)
    }
}

impl Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Serialize, Deserialize)]
pub struct JobPlan {
    /// The version of hashfold and of its work folders. No other may run the job.
    version: String,
    /// The checksum of the plan as JSON, with 0 here.
    checksum: u64,
    /// Its seed is random, and also names the job and seeds all checksums.
    pub geometry: Geometry,
    /// What the job is to do, and the folder that the names in it are relative to.
    pub description: serde_json::Value,
    pub directory: PathBuf,
    /// The folder for the parts, unless the job makes a database.
    pub output: Option<PathBuf>,
    /// In order, each with its number of tasks.
    pub stages: Vec<(Stage, usize)>,
    /// What each task of the scatter reads. Its slices are of consecutive inputs.
    pub splits: Vec<Vec<InputSlice>>,
}

impl JobPlan {
    pub(crate) fn new(
        description: serde_json::Value,
        directory: PathBuf,
        output: Option<PathBuf>,
        geometry: Geometry,
        stages: Vec<(Stage, usize)>,
        splits: Vec<Vec<InputSlice>>,
    ) -> Result<JobPlan> {
        let (version, checksum) = (own_version(), 0);
        let plan =
            JobPlan { version, checksum, geometry, description, directory, output, stages, splits };
        Ok(JobPlan { checksum: rapidhash_v3(&plan.to_json()?), ..plan })
    }

    pub(crate) fn to_json(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self)
            .map_err(|_| Error::usage("on a cluster, the names of folders must be UTF-8"))
    }

    pub fn tasks(&self, stage: Stage) -> usize {
        self.stages.iter().find(|(own, _)| *own == stage).map_or(0, |&(_, tasks)| tasks)
    }

    pub fn name(&self) -> String {
        format!("{:016x}", self.geometry.seed)
    }

    pub fn slices(&self) -> impl DoubleEndedIterator<Item = &InputSlice> {
        self.splits.iter().flatten()
    }

    pub(crate) fn input_name(&self, input: usize) -> &str {
        let split = &self.splits[self.splits.partition_point(|it| it[it.len() - 1].input < input)];
        &split[input - split[0].input].slice.name
    }

    pub fn inputs(&self) -> usize {
        self.slices().next_back().map_or(0, |slice| slice.input + 1)
    }

    /// Fails with the reason if `json` is not a plan that this build has made.
    pub(crate) fn from_json(json: &[u8]) -> Result<JobPlan, String> {
        #[derive(Deserialize)]
        struct AnyPlan {
            version: String,
        }
        if let Ok(AnyPlan { version }) = serde_json::from_slice(json)
            && version != own_version()
        {
            return Err(format!(
                "hashfold {version} planned this job, and this is {}; use that build for all its \
                 stages and to clean it",
                own_version()
            ));
        }
        if let Ok(mut plan) = serde_json::from_slice::<JobPlan>(json) {
            let checksum = std::mem::take(&mut plan.checksum);
            if plan.to_json().is_ok_and(|json| checksum == rapidhash_v3(&json)) {
                return Ok(JobPlan { checksum, ..plan });
            }
        }
        Err("it is damaged or has been edited; remove the job's folders, and plan it anew".into())
    }

    /// About the memory that it takes.
    pub fn memory_bytes(&self) -> usize {
        self.slices().map(|it| 2 * it.slice.name.len() + 512).sum()
    }
}

fn own_version() -> String {
    format!("{} (work format {FORMAT})", env!("CARGO_PKG_VERSION"))
}
