//! A job as data, and how a cluster's tasks carry it out.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hashfold_cluster::{Exchange, InputSlice, Manifest, Splitting, Stage, Staged, Task};
use hashfold_io::Resources;
use serde::{Deserialize, Serialize};

use crate::execution::{Execution, Summary};
use crate::select::Tally;
use crate::settings::Purpose;
use crate::{Command, Error, ErrorKind, Inputs, Job, Result, Stats};

/// All that a job is to do, in a form that serde can store or send. The command's flags make one,
/// and a cluster's tasks read it from their plan.
///
/// In JSON, `count` is the command `{"rank": {}}`, and `top -n 5` is `{"rank": {"rank": {"limit": 5}}}`.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # std::env::set_current_dir(&dir)?;
/// std::fs::write("drinks.csv", "id,name\n1,Tea\n2,tea\n")?;
/// let spec: hashfold::Spec = serde_json::from_str(
///     r#"{
///         "command": {"uniq": "last"},
///         "job": {"key": {"columns": ["name"]}, "ignore_case": true},
///         "inputs": ["drinks.csv"]
///     }"#,
/// )?;
/// let mut table = Vec::new();
/// spec.run(&mut table)?;
/// assert_eq!(table, b"id,name\n2,tea\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Spec {
    /// What is done.
    pub command: Command,
    /// How records are read and keyed, and with what resources.
    #[serde(default)]
    pub job: Job,
    /// The inputs, as [`Inputs::path`] takes them. `-` is standard input.
    #[serde(default)]
    pub inputs: Vec<PathBuf>,
}

impl Spec {
    /// A description that has no inputs yet.
    pub fn new(command: Command, job: Job) -> Spec {
        Spec { command, job, inputs: Vec::new() }
    }

    /// Runs the job in this process, and writes its result.
    pub fn run(&self, output: impl Write + Send) -> Result<Stats> {
        self.job.run(self.command, Inputs::of_arguments(&self.inputs), output)
    }

    /// The input of a split where inputs are compared, and otherwise 0.
    fn side_of(&self, split: &[InputSlice]) -> usize {
        if self.command.purpose().compares_inputs() { split[0].input } else { 0 }
    }

    /// Gives a task that writes a part what the scatter has learnt of the inputs' headers.
    fn load_headers(&self, job: &Execution<'_>, task: &Task<'_>) -> Result<()> {
        let mut summary = Summary::default();
        for split in
            (0..task.job.splits.len()).take_while(|&it| self.side_of(&task.job.splits[it]) == 0)
        {
            let needs_more = match self.command.purpose() {
                Purpose::Counting => job.selector.is_whole_row() && !summary.findings.has_columns(),
                Purpose::Locating => false,
                // Task 0 compares all headers. The others stop at the first.
                _ => task.number == 0 || !summary.heading.is_complete(),
            };
            match needs_more {
                false => break,
                true if split == 0 => summary = task.receipt(Stage::Scatter, split)?,
                true => summary.append(task.receipt(Stage::Scatter, split)?)?,
            }
        }
        if let Command::Join(_) = self.command {
            let second = task.job.splits.partition_point(|split| self.side_of(split) == 0);
            summary.joined.append(task.receipt::<Summary>(Stage::Scatter, second)?.joined);
        }
        if task.stage == Stage::Write {
            summary.fingerprint = task.receipt::<Summary>(Stage::Scatter, task.number)?.fingerprint;
        }
        *job.summary() = summary;
        Ok(())
    }

    /// Adds up what the scatter saw, judges the inputs as a whole, and writes the manifest.
    fn commit(&self, job: &Execution<'_>, task: &Task<'_>) -> Result<Manifest> {
        let (mut sides, mut splits) = (BTreeMap::<_, (Tally, &str)>::new(), task.job.splits.iter());
        job.exchange.gather((Stage::Scatter, &[Stage::Commit]), Summary::default(), |summary| {
            let split = splits.next().expect("each receipt is a split's");
            let side = sides.entry(self.side_of(split));
            side.or_insert((Tally::default(), &split[0].slice.name)).0 += summary.tally;
            job.summary().append(summary)
        })?;
        for (input, (tally, name)) in sides {
            match job.selector_of(input).lack_in(tally.presence()) {
                Some(problem) if self.command.purpose().compares_inputs() => {
                    return Err(Error::input(name, None, problem));
                }
                Some(problem) => return Err(Error::new(ErrorKind::Input, problem)),
                None => {}
            }
        }
        task.commit_rejects(self.rejects())?;
        let stats = self.command.run(job, io::sink())?;
        task.commit(&stats.figures(), stats.notices)
    }
}

#[doc(hidden)]
impl Staged for Spec {
    fn resources(&self) -> Resources {
        self.job.resources()
    }

    fn rejects(&self) -> Option<&Path> {
        self.job.settings.rejects.as_deref()
    }

    fn splitting(&self, inputs: usize) -> Result<Splitting<'_>> {
        self.command.check_inputs(inputs)?;
        if let Command::CheckOrder(_) = self.command {
            return Err(Error::usage(
                "checking an order writes nothing, and does not run in stages",
            ));
        }
        let (settings, purpose) = (&self.job.settings, self.command.purpose());
        let job = Execution::open(settings, self.resources(), purpose, Exchange::InProcess, None)?;
        Ok(Splitting {
            syntax: job.selector.syntax,
            // A line's number needs all lines before it.
            may_cut: Box::new(move |_| purpose != Purpose::Locating),
            may_join: !purpose.compares_inputs(),
        })
    }

    fn stages(&self, splits: &[Vec<InputSlice>], partitions: usize) -> Vec<(Stage, usize)> {
        let written = splits.iter().filter(|it| self.side_of(it) == 0).count();
        self.command.stages(&self.job.settings, partitions, written)
    }

    fn run_task(&self, task: &Task<'_>, resources: Resources) -> Result<Option<Manifest>> {
        let (resources, purpose) =
            (task.resources(resources, self.rejects()), self.command.purpose());
        let exchange = Exchange::Files(task);
        let job =
            &Execution::open(&self.job.settings, resources, purpose, exchange, task.inputs())?;
        if task.stage == Stage::Commit {
            return self.commit(job, task).map(Some);
        }
        if task.stage.writes_parts() {
            self.load_headers(job, task)?;
            return task.write_part(|part| self.command.run(job, part).map(drop)).map(|()| None);
        }
        self.command.run(job, io::sink())?;
        if let Some(split) = &job.inputs {
            task.leave_rejects(split)?;
            task.leave_receipt(&job.full_summary())?;
        }
        task.finish().map(|()| None)
    }
}
