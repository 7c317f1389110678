//! What is decided once for a job, before any task runs.

use std::fmt::{self, Display};
use std::io::{self, BufReader, Write};
use std::path::PathBuf;

use hashfold_io::records::Syntax;
use hashfold_io::storage::{Location, Part};
use hashfold_io::{COMPRESSION_RATIO, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::output::{Output, clean};

pub(crate) const PLAN_NAME: &str = "plan.json";

const LEAST_SPLIT_BYTES: u64 = 256 << 20;
/// Each task of a later stage opens a run of every split, so larger inputs get larger splits.
const USUAL_MOST_SPLITS: u64 = 1024;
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
    /// That of hashfold. No other may run the job.
    pub version: String,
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
    pub splits: Vec<Vec<Piece>>,
}

#[derive(Serialize, Deserialize)]
pub struct Piece {
    /// Its file's place on the command line.
    pub input: usize,
    #[serde(flatten)]
    pub part: Part,
}

/// How a job's inputs may be divided among tasks.
pub struct Splitting<'a> {
    pub syntax: Syntax,
    /// Whether the file of this name can be read from any line on.
    pub may_cut: &'a dyn Fn(&str) -> bool,
    /// Whether one task may read several files.
    pub may_join: bool,
}

impl Splitting<'_> {
    /// Pins the inputs. Returns the splits, and how many partitions suit them.
    pub fn split(&self, names: &[String], size: Option<u64>) -> Result<(Vec<Vec<Piece>>, usize)> {
        let cut = |name: &String, size| {
            Part::whole(name.clone())
                .cut(&self.syntax, size)
                .map_err(|error| Error::input(name, None, error))
        };
        let wholes = names
            .iter()
            .map(|name| Ok(cut(name, u64::MAX)?.remove(0)))
            .collect::<Result<Vec<_>>>()?;
        let total: u64 = wholes.iter().map(text_bytes).sum();
        let size = size.unwrap_or(LEAST_SPLIT_BYTES.max(total / USUAL_MOST_SPLITS)).max(1);

        let (mut splits, mut filled) = (Vec::<Vec<Piece>>::new(), 0);
        for (input, whole) in wholes.into_iter().enumerate() {
            let is_cut = text_bytes(&whole) > size && (self.may_cut)(&whole.name);
            let parts = if is_cut { cut(&whole.name, size)? } else { vec![whole] };
            for (number, part) in parts.into_iter().enumerate() {
                filled += text_bytes(&part);
                match splits.last_mut().filter(|_| self.may_join && number == 0 && filled <= size) {
                    Some(split) => split.push(Piece { input, part }),
                    None => {
                        filled = text_bytes(&part);
                        splits.push(vec![Piece { input, part }]);
                    }
                }
            }
        }
        Ok((splits, total.div_ceil(size).max(1) as usize))
    }

    /// A split for each input, which only the machine that runs its tasks need see.
    pub fn unshared(names: &[String]) -> (Vec<Vec<Piece>>, usize) {
        let split = |(input, name): (usize, &String)| {
            vec![Piece { input, part: Part::whole(name.clone()) }]
        };
        (names.iter().enumerate().map(split).collect(), names.len())
    }
}

fn text_bytes(part: &Part) -> u64 {
    let stored = part.range.as_ref().map_or(0, |range| range.end - range.start);
    stored * if part.is_plain { 1 } else { COMPRESSION_RATIO }
}

impl JobPlan {
    pub const VERSION: &str = env!("CARGO_PKG_VERSION");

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
        output.as_ref().map(|output| create_folder(&output.folder)).transpose()?;
        create_folder(work)
            .inspect_err(|_| drop(output.as_ref().map(|output| output.folder.remove())))?;
        let save = || {
            output
                .as_ref()
                .map(|output| output.pending_mark().create()?.commit(true))
                .transpose()?;
            let mut draft = work.join(PLAN_NAME).create()?;
            draft.write_all(&serde_json::to_vec(self).map_err(io::Error::from)?)?;
            draft.commit(true)
        };
        save().inspect_err(|_| drop(clean(self, work)))
    }

    pub fn load(work: &Location) -> Result<JobPlan> {
        let location = work.join(PLAN_NAME);
        let read = || {
            let opened = location.open()?;
            io::Result::Ok(serde_json::from_reader(BufReader::new(opened.read(0..opened.len)?))?)
        };
        let hint = "--work must name the folder of `hashfold stage plan`, on every machine";
        let plan: JobPlan = read()
            .map_err(|error| Error::input(&location, None, format_args!("{error}; {hint}")))?;
        if plan.version != JobPlan::VERSION {
            let problem =
                format!("hashfold {} planned this job, so use that on every machine", plan.version);
            return Err(Error::input(location, None, problem));
        }
        Ok(plan)
    }

    /// About the memory that it takes.
    pub fn memory_bytes(&self) -> usize {
        self.splits.iter().flatten().map(|piece| 2 * piece.part.name.len() + 512).sum()
    }
}

fn create_folder(folder: &Location) -> Result<()> {
    folder.create_folder().map_err(|error| {
        let problem = match error.kind() {
            io::ErrorKind::AlreadyExists => "it exists; name a new folder".to_owned(),
            _ => error.to_string(),
        };
        Error::new(ErrorKind::Output, format_args!("cannot make {folder}: {problem}"))
    })
}
