//! Plans a job: checks its names, splits its inputs and makes its folders.

use std::env;
use std::path::{Path, PathBuf};

use hashfold_io::rejects::{check_outside, check_rejects_name};
use hashfold_io::storage::{Location, resolve};
use hashfold_io::{Error, Resources, Result};

use crate::folders::begin;
use crate::split::{InputSlice, Splitting};
use crate::{JobPlan, Manifest, Stage, Task};

/// The names of parts must sort as their numbers do.
const MOST_TASKS: usize = 100_000;

/// The description of a job that can run in stages.
pub trait Staged {
    fn resources(&self) -> Resources;

    fn rejects(&self) -> Option<&Path>;

    /// How this many inputs may be divided among tasks. It also checks the job's settings.
    fn splitting(&self, inputs: usize) -> Result<Splitting<'_>>;

    /// The stages between the scatter and the commit, each with its number of tasks.
    fn stages(&self, splits: &[Vec<InputSlice>], partitions: usize) -> Vec<(Stage, usize)>;

    /// Returns the manifest, if the task is the commit.
    fn run_task(&self, task: &Task<'_>, resources: Resources) -> Result<Option<Manifest>>;
}

/// Where a job runs, and in how many tasks. What is `None` is chosen for the job.
pub struct Planner<'a> {
    pub work: &'a Path,
    /// The new folder for the parts, or for a database.
    pub output: &'a Path,
    pub split_size: Option<u64>,
    pub partitions: Option<usize>,
    /// True if each input is a split that only one machine sees.
    pub unshared: bool,
}

impl Planner<'_> {
    /// Leaves the plan in the work folder, and returns both. Tasks find the job's `description` there.
    pub fn plan(
        &self,
        job: &dyn Staged,
        description: serde_json::Value,
        inputs: &[PathBuf],
    ) -> Result<(JobPlan, Location)> {
        let names = inputs.iter().map(|name| input_name(name)).collect::<Result<Vec<_>>>()?;
        let (splitting, directory) = (job.splitting(names.len())?, env::current_dir()?);
        if let Some(rejects) = job.rejects() {
            self.check_rejects(rejects, &names, &directory)?;
        }
        let (splits, partitions) = match self.unshared {
            true => Splitting::unshared(&names),
            false => splitting.split(&names, self.split_size)?,
        };
        let partitions = self.partitions.unwrap_or(partitions);
        let middle = job.stages(&splits, partitions);
        let stages = [&[(Stage::Scatter, splits.len())], &*middle, &[(Stage::Commit, 1)]].concat();
        if stages.iter().any(|&(_, tasks)| tasks > MOST_TASKS) {
            let remedy = "raise --split-size or lower --partitions";
            return Err(Error::usage(format_args!(
                "a stage has over {MOST_TASKS} tasks; {remedy}"
            )));
        }
        let writes_parts = middle.iter().any(|(stage, _)| stage.writes_parts());
        let output =
            writes_parts.then(|| Location::of_name(self.output, &directory)).transpose()?;
        let text_bytes = splits.iter().flatten().map(InputSlice::text_bytes).sum();
        let geometry = job.resources().geometry(partitions, text_bytes)?;
        let work = Location::of_name(self.work, &directory)?;
        let output = output.map(|folder| folder.path().into());
        let plan = JobPlan::new(description, directory, output, geometry, stages, splits)?;
        begin(&plan, &work).map(|()| (plan, work))
    }

    /// A slip should show now, and not when the commit writes that file.
    fn check_rejects(&self, rejects: &Path, inputs: &[String], directory: &Path) -> Result<()> {
        let location = Location::of_name(rejects, directory)?;
        let is_stream = |name| location.path().starts_with(name);
        if rejects == "-" || ["/dev/stdout", "/dev/stderr", "/dev/fd"].into_iter().any(is_stream) {
            let problem = "on a cluster, --rejects must name a file; no one sees a task's output";
            return Err(Error::usage(problem));
        }
        check_outside("--rejects", rejects, self.output)?;
        check_outside("--rejects", rejects, self.work)?;
        check_rejects_name(rejects, inputs.iter().map(Path::new))?;
        location.create().map(drop)
    }
}

fn input_name(name: &Path) -> Result<String> {
    let name = resolve(name).map_err(|error| Error::of_file(name, error))?;
    match name.to_str() {
        Some("-") => Err(Error::usage("a cluster cannot read standard input; name the files")),
        Some(name) => Ok(name.into()),
        None => Err(Error::usage(format_args!(
            "on a cluster, names must be UTF-8, unlike '{}'",
            name.display()
        ))),
    }
}
