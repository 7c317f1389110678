//! One task's view of its job: its split, its resources and the shuffle files.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use hashfold_engine::lock;
use hashfold_io::storage::{Location, S3_READ_BYTES, S3_WRITE_BYTES, resolve};
use hashfold_io::{Error, ErrorKind, Inputs, Resources, Result};
use rapidhash::v3::{RapidSecrets, rapidhash_v3, rapidhash_v3_seeded};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::folders::{PLAN_NAME, file_name, remove_files};
use crate::shuffle_file::{ShuffleFile, ShuffleWriter, encode};
use crate::{InputSlice, JobPlan, Stage};

/// For the buffers and directories of a shuffle file that is read and one that is written, and a
/// sample of keys.
const SHUFFLE_BYTES: usize = 5 << 20;
/// Each worker of a scatter opens a page for every partition, which less text than this would not
/// fill.
const THREAD_TEXT_BYTES: u64 = 16 << 20;

pub struct Task<'a> {
    pub job: &'a JobPlan,
    pub stage: Stage,
    pub number: usize,
    work: &'a Location,
    own_file: Mutex<Option<ShuffleWriter>>,
    /// The digest of all that the scatter left, as the files that were read tell it.
    lineage: Mutex<Option<u64>>,
    to_redo: Mutex<Option<(Stage, usize)>>,
}

impl<'a> Task<'a> {
    pub fn new(job: &'a JobPlan, work: &'a Location, stage: Stage, number: usize) -> Result<Self> {
        match job.tasks(stage) {
            0 => Err(Error::usage(format_args!("this job has no stage {stage}"))),
            tasks if number >= tasks => {
                Err(Error::usage(format_args!("the tasks of {stage} are 0 to {}", tasks - 1)))
            }
            _ => {
                let (own_file, lineage, to_redo) = Default::default();
                Ok(Task { job, stage, number, work, own_file, lineage, to_redo })
            }
        }
    }

    /// The job's resources, less what the task uses for its exchange.
    pub fn resources(&self, job: Resources, rejects: Option<&Path>) -> Resources {
        let rejects = rejects.and_then(|name| resolve(name).ok());
        let places = [self.job.output.as_deref(), Some(self.work.path()), rejects.as_deref()];
        let uses_s3 = places.into_iter().flatten().any(Location::is_in_s3);
        let s3_bytes = if uses_s3 { S3_READ_BYTES + S3_WRITE_BYTES } else { 0 };
        let split = (self.stage == Stage::Scatter).then(|| self.split());
        let text_bytes = split.and_then(|it| it.iter().map(InputSlice::text_bytes).sum());
        let most_threads = text_bytes.map_or(u64::MAX, |bytes: u64| bytes / THREAD_TEXT_BYTES + 1);
        Resources {
            reserved: job.reserved + SHUFFLE_BYTES + self.job.memory_bytes() + s3_bytes,
            threads: Some(most_threads.min(job.threads() as u64) as usize),
            geometry: Some(self.job.geometry),
            ..job
        }
    }

    /// The split of a task in a stage that has one task for each.
    pub fn split(&self) -> &'a [InputSlice] {
        &self.job.splits[self.number]
    }

    /// Its split, if its stage reads the job's inputs.
    pub fn inputs(&self) -> Option<Inputs<'static>> {
        let slices = matches!(self.stage, Stage::Scatter | Stage::Write).then(|| self.split())?;
        Some(slices.iter().map(|it| it.slice.clone()).fold(Inputs::new(), Inputs::slice))
    }

    /// What a task of an earlier stage has left to tell.
    pub fn receipt<T: DeserializeOwned>(&self, stage: Stage, number: usize) -> Result<T> {
        self.open(stage, number)?.receipt()
    }

    pub fn leave_receipt(&self, receipt: &impl Serialize) -> Result<()> {
        self.with_file(|file| {
            file.directory.receipt = encode(receipt);
            Ok(())
        })
    }

    /// Publishes this task's shuffle file. Call it once the earlier tasks' files have been read.
    pub fn finish(&self) -> Result<()> {
        self.with_file(|_| Ok(()))?;
        let mut file = lock(&self.own_file).take().expect("it has just been made");
        let own = file.directory.lineage ^ rapidhash_v3(&file.directory.receipt);
        file.directory.lineage = lock(&self.lineage).unwrap_or(own);
        file.finish()?;
        // A speculative copy of a task may end after its job has been cleaned.
        if self.work.join(PLAN_NAME).exists()? {
            return Ok(());
        }
        remove_files(self.work, &[file_name(self.stage, self.number)])?;
        Err(Error::input(self.work, None, "the job has ended, and its work has been removed"))
    }

    /// The task to run again, if this one failed because that one's file is missing or damaged.
    pub fn to_redo(&self) -> Option<(Stage, usize)> {
        *lock(&self.to_redo)
    }

    pub(crate) fn with_file(
        &self,
        write: impl FnOnce(&mut ShuffleWriter) -> Result<()>,
    ) -> Result<()> {
        let ((location, seed), file) =
            (self.locate(self.stage, self.number), &mut *lock(&self.own_file));
        match file {
            Some(file) => write(file),
            None => write(file.insert(ShuffleWriter::create(&location, seed)?)),
        }
    }

    pub(crate) fn open(&self, stage: Stage, number: usize) -> Result<ShuffleFile<'_>> {
        let (location, seed) = self.locate(stage, number);
        let failure = move |error| self.lost(&self.locate(stage, number).0, stage, number, error);
        ShuffleFile::open(&location, seed, failure)
    }

    /// Passes on the files of a stage with their numbers, in order. Fails if they do not come from
    /// the same results of the scatter as all files that were read before.
    pub(crate) fn each_file(
        &self,
        stage: Stage,
        mut visit: impl FnMut(usize, &ShuffleFile<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut sum = 0u64;
        for number in 0..self.job.tasks(stage) {
            let file = self.open(stage, number)?;
            sum = sum.wrapping_add(file.directory.lineage);
            if stage != Stage::Scatter {
                self.agree_on(file.directory.lineage)?;
            }
            visit(number, &file)?;
        }
        if stage == Stage::Scatter { self.agree_on(sum) } else { Ok(()) }
    }

    fn agree_on(&self, lineage: u64) -> Result<()> {
        if *lock(&self.lineage).get_or_insert(lineage) == lineage {
            return Ok(());
        }
        let problem = "a scatter gave other bytes when it was run again, after the first had been \
                       used; start the job anew";
        Err(Error::input(self.work, None, problem))
    }

    /// Where a task's file lies, and the seed of its checksums.
    fn locate(&self, stage: Stage, number: usize) -> (Location, u64) {
        let (name, secrets) =
            (file_name(stage, number), RapidSecrets::seed(self.job.geometry.seed));
        (self.work.join(&name), rapidhash_v3_seeded(name.as_bytes(), &secrets))
    }

    /// The error for what a task should have left at `location`.
    pub(crate) fn lost(
        &self,
        location: &Location,
        stage: Stage,
        number: usize,
        error: io::Error,
    ) -> Error {
        use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
        let problem = match error.kind() {
            UnexpectedEof => "its length is wrong".into(),
            InvalidData | NotFound => error.to_string(),
            _ => return Error::of_file(location, error),
        };
        *lock(&self.to_redo) = Some((stage, number));
        let remedy = format!("run task {number} of {stage} again");
        Error::new(ErrorKind::Resources, format_args!("{location}: {problem}; {remedy}"))
    }
}
