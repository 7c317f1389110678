//! A load as data, and how a cluster's tasks carry it out.

use std::fs;
use std::path::{Path, PathBuf};

use hashfold_cluster::{Exchange, InputSlice, Manifest, Splitting, Stage, Staged, Task};
use hashfold_io::records::Syntax;
use hashfold_io::{Inputs, Resources, Result};
use serde::{Deserialize, Serialize};

use crate::steps::Steps;
use crate::store::DatabaseDir;
use crate::{Load, RdfSyntax};

/// A file by which a second attempt at the commit knows that the database is its job's.
const JOB_MARK: &str = "hashfold-job";

#[derive(Serialize, Deserialize)]
pub struct LoadSpec {
    pub load: Load,
    /// The database's folder.
    pub location: PathBuf,
    pub memory: Option<usize>,
    pub threads: Option<usize>,
    pub temp_dir: Option<PathBuf>,
}

impl Staged for LoadSpec {
    fn resources(&self) -> Resources {
        let LoadSpec { memory, threads, ref temp_dir, .. } = *self;
        Resources { memory, threads, temp_dir: temp_dir.clone(), ..Resources::default() }
    }

    fn rejects(&self) -> Option<&Path> {
        self.load.rejects.as_deref()
    }

    fn splitting(&self, _inputs: usize) -> Result<Splitting<'_>> {
        self.load.open(&self.resources(), Inputs::new())?;
        DatabaseDir::begin(&self.location)?;
        let may_cut = |name: &str| {
            let syntax = self.load.syntax.or_else(|| RdfSyntax::of_name(name.as_bytes()));
            syntax.is_some_and(RdfSyntax::is_line_based)
        };
        Ok(Splitting { syntax: Syntax::default(), may_cut: Box::new(may_cut), may_join: true })
    }

    fn stages(&self, splits: &[Vec<InputSlice>], partitions: usize) -> Vec<(Stage, usize)> {
        vec![(Stage::Fold, partitions), (Stage::Resolve, splits.len()), (Stage::Pack, partitions)]
    }

    fn run_task(&self, task: &Task<'_>, resources: Resources) -> Result<Option<Manifest>> {
        let mut resources = task.resources(resources, self.rejects());
        // The order of the threads would decide the statements' positions and the terms' ids, and
        // every attempt must give the same.
        if matches!(task.stage, Stage::Scatter | Stage::Fold) {
            resources.threads = Some(1);
        }
        let inputs = task.inputs().map(|inputs| self.load.open(&resources, inputs)).transpose()?;
        let (load, exchange) = (&self.load, Exchange::Files(task));
        let steps = Steps { load, resources: &resources, exchange, inputs: inputs.as_ref() };
        if task.stage != Stage::Commit {
            steps.run(None)?;
            inputs.iter().try_for_each(|split| task.leave_rejects(split))?;
            return task.finish().map(|()| None);
        }
        task.commit_rejects(self.rejects())?;
        let (location, mark) = (task.job.directory.join(&self.location), task.job.name());
        let is_done = fs::read(DatabaseDir::final_path(&location, JOB_MARK))
            .is_ok_and(|it| it == mark.as_bytes());
        let folder = (!is_done).then(|| DatabaseDir::begin(&location)).transpose()?;
        let report = steps.run(folder.as_ref())?;
        let manifest = task.commit(&report.figures(), report.notices().collect())?;
        if let Some(folder) = folder {
            folder.create(JOB_MARK)?.write_at(mark.as_bytes(), 0)?;
            folder.commit()?;
        }
        Ok(Some(manifest))
    }
}
