//! One task's view of its job.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use hashfold_engine::keys::Padded;
use hashfold_engine::lock;
use hashfold_engine::sort::{Merge, Record, SortOrder, Sorter};
use hashfold_io::storage::{FileSlice, Location, S3_READ_BYTES, S3_WRITE_BYTES, resolve};
use hashfold_io::{Error, ErrorKind, InputSet, Inputs, Resources, Result};
use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};

use crate::run::{RunReader, RunWriter};
use crate::{HASHED, InputSlice, JobPlan, KeyRange, Stage};

/// For the frames and indexes of a run that is read and of one that is written, and a sample.
const RUN_BYTES: usize = 5 << 20;
const SAMPLE_KEYS: usize = 8192;

pub struct Task<'a> {
    pub job: &'a JobPlan,
    pub stage: Stage,
    pub number: usize,
    work: &'a Location,
    secrets: RapidSecrets,
    /// What the scatter's runs add up to, as far as the runs that were read tell.
    lineage: Mutex<Option<u64>>,
    bad_run: Mutex<Option<(Stage, usize)>>,
}

impl<'a> Task<'a> {
    pub fn new(
        job: &'a JobPlan,
        work: &'a Location,
        stage: Stage,
        number: usize,
    ) -> Result<Task<'a>> {
        match job.tasks(stage) {
            0 => Err(Error::usage(format_args!("this job has no stage {stage}"))),
            tasks if number >= tasks => {
                Err(Error::usage(format_args!("the tasks of {stage} are 0 to {}", tasks - 1)))
            }
            _ => Ok(Task {
                job,
                stage,
                number,
                work,
                secrets: RapidSecrets::seed(job.id),
                lineage: Mutex::default(),
                bad_run: Mutex::default(),
            }),
        }
    }

    /// Sets aside what the task uses outside the engine.
    pub fn reserve(&self, resources: &Resources, rejects: Option<&Path>) -> Resources {
        let rejects = rejects.and_then(|name| resolve(name).ok());
        let places = [self.job.output.as_deref(), Some(self.work.path()), rejects.as_deref()];
        let uses_s3 = places.into_iter().flatten().any(Location::is_in_s3);
        let s3_bytes = if uses_s3 { S3_READ_BYTES + S3_WRITE_BYTES } else { 0 };
        Resources {
            reserved: resources.reserved + RUN_BYTES + self.job.memory_bytes() + s3_bytes,
            // Room for a copy of the longest key.
            reserved_of_budget: Some(|memory| memory / 14),
            ..resources.clone()
        }
    }

    /// The split of a task in a stage that has one for each.
    pub fn split(&self) -> &'a [InputSlice] {
        &self.job.splits[self.number]
    }

    /// Its split's files, also those that were out of the planner's sight.
    pub fn pinned_parts(&self) -> Result<Vec<FileSlice>> {
        let pin = |InputSlice { slice: part, .. }: &InputSlice| {
            part.pinned().map_err(|error| Error::input(&part.name, None, error))
        };
        self.split().iter().map(pin).collect()
    }

    pub fn inputs(parts: &[FileSlice]) -> Inputs<'static> {
        parts.iter().cloned().fold(Inputs::new(), Inputs::slice)
    }

    /// What goes before a key in the section [`HASHED`], and its length.
    #[inline]
    pub fn hashed_head(&self, key: Padded<'_>) -> ([u8; 16], usize) {
        let hash = rapidhash_v3_seeded(key.bytes(), &self.secrets);
        ((u128::from(HASHED) << 120 | u128::from(hash) << 56).to_be_bytes(), 5)
    }

    /// The key that follows such a head.
    #[inline]
    pub fn unhashed(key: Padded<'_>) -> Padded<'_> {
        key.skip(5)
    }

    /// This task's share of [`HASHED`].
    pub fn partition(&self) -> KeyRange {
        KeyRange::hashed(self.number, self.job.tasks(self.stage))
    }

    /// Call it once the runs that this one is made from have been read.
    pub fn create_run(&self) -> Result<RunWriter> {
        let (name, seed) =
            (run_name(self.stage, self.number), self.run_seed(self.stage, self.number));
        RunWriter::create(self.work, name, seed, *lock(&self.lineage))
    }

    /// What the scatter made of this task's split.
    pub fn own_scattered_run(&self) -> Result<RunReader<'_>> {
        self.scattered_run(self.number)
    }

    pub fn scattered_run(&self, split: usize) -> Result<RunReader<'_>> {
        RunReader::open(self, Stage::Scatter, split)
    }

    /// Passes on the runs of a stage, in order.
    pub fn each_run(
        &self,
        stage: Stage,
        mut visit: impl FnMut(&RunReader<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut sum = 0u64;
        for number in 0..self.job.tasks(stage) {
            let run = RunReader::open(self, stage, number)?;
            sum = sum.wrapping_add(run.lineage);
            if stage != Stage::Scatter {
                self.agree_on(run.lineage)?;
            }
            visit(&run)?;
        }
        if stage == Stage::Scatter { self.agree_on(sum) } else { Ok(()) }
    }

    fn agree_on(&self, lineage: u64) -> Result<()> {
        if *lock(&self.lineage).get_or_insert(lineage) == lineage {
            return Ok(());
        }
        let problem = "a scatter gave other bytes when it was run again, after the first had been used; start the job anew";
        Err(Error::input(self.work, None, problem))
    }

    /// This task's share of `whole` in a stage's runs. All tasks draw the same sample, so their
    /// shares meet.
    pub fn share_of(&self, stage: Stage, whole: &KeyRange) -> Result<Option<KeyRange>> {
        let (mut sample, most) = (Vec::new(), SAMPLE_KEYS.div_ceil(self.job.tasks(stage)));
        self.each_run(stage, |run| {
            sample.extend(run.sample(whole, most));
            Ok(())
        })?;
        Ok(whole.share(sample, self.number, self.job.tasks(self.stage)))
    }

    /// Sorts the records that a stage's runs have in `range`, without `skipped` bytes of each key.
    pub fn gather(
        &self,
        session: &InputSet<'_>,
        stage: Stage,
        range: Option<&KeyRange>,
        skipped: usize,
        order: SortOrder,
    ) -> Result<Sorter> {
        let sorter = Sorter::new(&session.context, order);
        if let Some(range) = range {
            let mut writer = sorter.writer(session.context.plan.work_bytes / 2)?;
            self.each_run(stage, |run| {
                run.read(range, |record| {
                    Ok(writer.push(record.key.skip(skipped), &[record.tail.bytes()])?)
                })
            })?;
            writer.finish()?;
        }
        Ok(sorter)
    }

    /// The task to run again, if this one failed for want of a sound run.
    pub fn run_to_redo(&self) -> Option<(Stage, usize)> {
        *lock(&self.bad_run)
    }

    pub(crate) fn run_location(&self, stage: Stage, number: usize) -> Location {
        self.work.join(&run_name(stage, number))
    }

    pub(crate) fn run_seed(&self, stage: Stage, number: usize) -> u64 {
        rapidhash_v3_seeded(run_name(stage, number).as_bytes(), &self.secrets)
    }

    pub(crate) fn bad_run(&self, stage: Stage, number: usize, error: &io::Error) -> Error {
        self.lost(&self.run_location(stage, number), stage, number, error)
    }

    /// The error for what a task should have left at `location`.
    pub(crate) fn lost(
        &self,
        location: &Location,
        stage: Stage,
        number: usize,
        error: &io::Error,
    ) -> Error {
        use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
        if !matches!(error.kind(), InvalidData | NotFound | UnexpectedEof) {
            return Error::input(location, None, error);
        }
        *lock(&self.bad_run) = Some((stage, number));
        let error: &dyn std::fmt::Display =
            if error.kind() == UnexpectedEof { &"its length is wrong" } else { error };
        let remedy = format!("run task {number} of {stage} again");
        Error::new(ErrorKind::Resources, format_args!("{location}: {error}; {remedy}"))
    }
}

pub(crate) fn run_name(stage: Stage, number: usize) -> String {
    format!("{stage}-{number:05}")
}

/// Passes on all records of a merge, on this thread.
pub fn each_record(merge: Merge, mut visit: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
    merge.for_each_range(|mut part| part.try_for_each(&mut visit))
}
