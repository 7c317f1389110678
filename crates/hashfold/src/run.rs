//! A job under way: its passes over the input, and what they have found.

use std::sync::{Arc, Mutex};

use hashfold_engine::fold::{Fold, Folded, Folding, Partitions};
use hashfold_engine::keys::{Batch, Hasher};
use hashfold_engine::sort::{Merge, Sorter};
use hashfold_engine::{Context, lock};
use hashfold_io::blocks::{Block, Blocks, Feed, ScanOrder};
use hashfold_io::{InputSet, Resources};

use crate::select::{KeyReader, Keyed, Selector};
use crate::tally::{Presence, Repeats, Tally};
use crate::{Error, ErrorKind, Inputs, Job, Result};

/// What a job did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// The records in all inputs, without malformed ones.
    pub records: u64,
    /// The size of all inputs, after decompressing and decoding.
    pub input_bytes: u64,
    /// All that was written to temporary files.
    pub spilled_bytes: u64,
    /// The records that lack the key.
    pub keyless_records: u64,
    /// The malformed records that were skipped.
    pub bad_records: u64,
    /// What a user should be told, a line each.
    pub notices: Vec<String>,
}

impl Stats {
    /// The figures of the inputs, by their names in `--stats`.
    #[doc(hidden)]
    pub fn figures(&self) -> [(&'static str, u64); 4] {
        [
            ("records", self.records),
            ("keyless_records", self.keyless_records),
            ("bad_records", self.bad_records),
            ("input_bytes", self.input_bytes),
        ]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Counting,
    Locating,
    /// `uniq` and `intersect`.
    Keeping,
    /// `diff`.
    Subtracting,
    Sorting,
}

pub(crate) struct Run<'a> {
    pub session: InputSet<'a>,
    pub selector: Selector,
    tally: Mutex<Tally>,
}

pub(crate) struct Scanned<T> {
    /// One for each worker.
    pub results: Vec<T>,
    pub tally: Tally,
    /// Of the bytes, if the blocks were asked for one.
    pub fingerprint: Option<u64>,
    /// Of the keys and their weights, if they came from [`Scanner::each_hashed_batch`].
    pub keys_fingerprint: Option<KeysFingerprint>,
}

/// One worker's part in a pass.
pub(crate) struct Scanner<'b, 's> {
    blocks: &'b Blocks<'s>,
    pub keys: KeyReader<'s>,
    keys_fingerprint: Option<KeysFingerprint>,
}

impl<'b, 's> Scanner<'b, 's> {
    pub fn new(run: &'s Run<'_>, blocks: &'b Blocks<'s>) -> Result<Self> {
        Ok(Scanner {
            blocks,
            keys: KeyReader::new(&run.selector, &run.session, blocks.order() != ScanOrder::Any)?,
            keys_fingerprint: None,
        })
    }

    pub fn each_block(
        &mut self,
        mut visit: impl FnMut(&Block<'_>, &mut KeyReader<'s>) -> Result<()>,
    ) -> Result<()> {
        self.blocks.for_each(|block| {
            self.keys.tally.input_bytes += block.input_bytes;
            visit(block, &mut self.keys)
        })
    }

    pub fn each_batch(
        &mut self,
        mut visit: impl FnMut(&Block<'_>, Keyed<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        self.each_block(|block, keys| keys.read(block, &mut |keyed| visit(block, keyed)))
    }

    /// Also sums the hashes, which tells almost for free whether two passes saw the same keys.
    pub fn each_hashed_batch(
        &mut self,
        hasher: &Hasher,
        mut visit: impl FnMut(&Block<'_>, Keyed<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        let (mut sum, is_weighted) = (KeysFingerprint::default(), self.keys.is_weighted());
        self.each_batch(|block, keyed| {
            hasher.hash_batch(keyed.batch);
            sum.add(keyed.batch, is_weighted);
            visit(block, keyed)
        })?;
        self.keys_fingerprint = Some(sum);
        Ok(())
    }
}

/// The sum of the hashes of a pass's keys.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct KeysFingerprint(u64);

impl KeysFingerprint {
    #[inline]
    pub fn add(&mut self, batch: &Batch<'_>, is_weighted: bool) {
        let hashes = batch.hashes[..batch.len].iter().copied();
        self.0 = if is_weighted {
            let weighted = hashes.zip(&batch.values).map(|(hash, &by)| hash.wrapping_mul(by));
            weighted.fold(self.0, u64::wrapping_add)
        } else {
            hashes.fold(self.0, u64::wrapping_add)
        };
    }

    pub fn join(self, other: KeysFingerprint) -> KeysFingerprint {
        KeysFingerprint(self.0.wrapping_add(other.0))
    }
}

impl<'a> Run<'a> {
    pub fn open(job: &Job, inputs: Inputs<'a>, purpose: Purpose) -> Result<Run<'a>> {
        let resources = Resources { memory: Some(job.resources.budget()), ..job.resources.clone() };
        let (selector, syntax) = Selector::new(&job.options, purpose, &resources)?;
        let session = InputSet::open(&resources, selector.memory_bytes(), syntax, inputs)?;
        Ok(Run { session, selector, tally: Mutex::default() })
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.session.context
    }

    pub fn all_inputs(&self) -> Feed<'static> {
        Feed::Inputs(self.session.all_inputs())
    }

    pub fn new_partitions(&self) -> Partitions {
        Partitions::new(self.context(), crate::sample::text_bytes(self, self.session.all_inputs()))
    }

    /// The work memory that a pass leaves to each worker's command.
    pub fn spare_bytes(&self) -> usize {
        let plan = &self.context().plan;
        let taken =
            Blocks::memory_bytes(&self.session) + KeyReader::memory_bytes(&self.selector, plan);
        plan.work_bytes.saturating_sub(taken) / plan.threads
    }

    /// The same for all workers together.
    pub fn total_spare_bytes(&self) -> usize {
        self.spare_bytes() * self.context().plan.threads
    }

    pub fn blocks<'s>(
        &'s self,
        phase: &'static str,
        feed: &Feed<'s>,
        order: ScanOrder,
    ) -> Blocks<'s> {
        Blocks::new(&self.session, phase, feed.clone(), order)
    }

    /// Runs a pass on all workers.
    pub fn scan<'s, T: Send>(
        &'s self,
        blocks: Blocks<'s>,
        work: impl Fn(&mut Scanner<'_, 's>) -> Result<T> + Sync,
    ) -> Result<Scanned<T>> {
        let (tally, fingerprints) = (Mutex::new(Tally::default()), Mutex::new(Vec::new()));
        let results = self.context().run(self.context().plan.threads, || {
            let mut scanner = Scanner::new(self, &blocks)?;
            let result = work(&mut scanner)?;
            *lock(&tally) += scanner.keys.tally;
            lock(&fingerprints).extend(scanner.keys_fingerprint);
            Result::<T>::Ok(result)
        })?;
        let keys_fingerprint = lock(&fingerprints).drain(..).reduce(KeysFingerprint::join);
        Ok(Scanned {
            results,
            tally: *lock(&tally),
            fingerprint: blocks.finish()?,
            keys_fingerprint,
        })
    }

    /// Adds a pass to the job's figures. Each input must be in one such pass.
    pub fn account(&self, feed: &Feed<'_>, tally: Tally) -> Result<()> {
        *lock(&self.tally) += tally;
        self.check_has_keys(feed, tally.presence())
    }

    pub fn add_repeats(&self, repeats: Repeats) {
        lock(&self.tally).repeats += repeats;
    }

    pub fn repeats(&self) -> Repeats {
        lock(&self.tally).repeats
    }

    /// Fails if `feed` has records and none has some part of the key, as that is a slip in the options.
    pub fn check_has_keys(&self, feed: &Feed<'_>, presence: Presence) -> Result<()> {
        match presence.lack() {
            Some(lack) => Err(self.input_error(feed, &self.selector.no_record_has(lack))),
            None => Ok(()),
        }
    }

    /// Fails if two passes over `feed` had different fingerprints.
    pub fn check_unchanged<T: PartialEq>(
        &self,
        feed: &Feed<'_>,
        earlier: Option<T>,
        later: Option<T>,
    ) -> Result<()> {
        if earlier.is_some() && earlier != later {
            return Err(self.input_error(
                feed,
                "the input changed while it was being read; run again, or on a copy",
            ));
        }
        Ok(())
    }

    fn input_error(&self, feed: &Feed<'_>, problem: &str) -> Error {
        let inputs = feed.inputs();
        match inputs.len() {
            1 => self.session.error(inputs.start, None, problem),
            _ => Error::new(ErrorKind::Input, problem),
        }
    }

    /// Folds all partitions in parallel. `work` gets the memory that it may use, and a function
    /// that passes each of this worker's partitions to a visitor.
    pub fn fold<T: Send>(
        &self,
        partitions: Partitions,
        fold: impl Fold,
        work: impl Fn(usize, &mut EachPartition<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.fold_beside(0, partitions, fold, work)
    }

    /// As [`Run::fold`], while something else has `taken_bytes` of the work memory.
    pub fn fold_beside<T: Send>(
        &self,
        taken_bytes: usize,
        partitions: Partitions,
        fold: impl Fold,
        work: impl Fn(usize, &mut EachPartition<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let progress = self.session.context.progress;
        progress.begin("grouping", Some(partitions.bytes()));
        let folding = Folding::new(partitions, self.context().plan.work_bytes - taken_bytes);
        self.context().run(folding.threads(), || {
            work(folding.spare_bytes(), &mut |visit| {
                let mut folder = folding.folder(fold)?;
                while let Some(folded) = folder.next_partition()? {
                    progress.advance(folded.bytes());
                    visit(folded)?;
                }
                Ok(())
            })
        })
    }

    pub fn merge(&self, sorter: Sorter) -> Result<Merge> {
        self.session.merge(sorter, "writing")
    }

    pub fn total_weight(&self) -> u128 {
        lock(&self.tally).weight
    }

    pub fn stats(&self) -> Stats {
        let Tally { input_bytes, records, missing, emptied, bad, .. } = *lock(&self.tally);
        let keyless = missing + emptied;
        let counted = |count: u64, what: &str| (count > 0).then(|| format!("{count} {what}"));
        let notices = [
            counted(
                keyless,
                if keyless == 1 { "record has no key" } else { "records have no key" },
            ),
            counted(
                bad,
                if bad == 1 {
                    "malformed record was skipped"
                } else {
                    "malformed records were skipped"
                },
            ),
        ];
        Stats {
            records,
            input_bytes,
            spilled_bytes: self.context().spilled_bytes(),
            keyless_records: keyless,
            bad_records: bad,
            notices: self
                .session
                .notices()
                .into_lines()
                .chain(notices.into_iter().flatten())
                .collect(),
        }
    }
}

pub(crate) type EachPartition<'a> =
    dyn FnMut(&mut dyn FnMut(Folded<'_>) -> Result<()>) -> Result<()> + 'a;
