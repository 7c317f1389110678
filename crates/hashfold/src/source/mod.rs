//! Sources of key batches. A command learns from one how large it is and whether it can be read
//! again, and scans it on all workers. It need not know the format.

pub(crate) mod bloom;
pub(crate) mod profile;

use std::ops::Range;

use hashfold_engine::keys::{Batch, Hasher};
use hashfold_engine::memory::Reservation;
use hashfold_engine::sequencer::Sequencer;
use hashfold_engine::{Context, Recruit};
use hashfold_io::blocks::{Block, Blocks, Feed, ScanOrder, Spool};
use hashfold_io::{COMPRESSION_RATIO, Heading, InputSet};

use crate::select::{KeyReader, Keyed, Selector, Tally};
use crate::{Error, ErrorKind, Result};

/// Some of a job's inputs, or a copy of them.
#[derive(Clone)]
pub(crate) struct Source<'s> {
    pub inputs: &'s InputSet<'s>,
    pub selector: &'s Selector,
    feed: Feed<'s>,
    hashes_bytes: bool,
}

/// The result of a pass.
pub(crate) struct Scanned<T> {
    /// One for each worker.
    pub results: Vec<T>,
    pub tally: Tally,
    pub heading: Heading,
    /// A hash of the bytes, if the source was [asked for it](Source::hashing_bytes).
    pub bytes_fingerprint: Option<u64>,
    /// A hash of the keys and their weights, if the workers [hashed](Hashing) those.
    pub keys_fingerprint: Option<u64>,
}

impl<'s> Source<'s> {
    pub fn new(inputs: &'s InputSet<'s>, selector: &'s Selector) -> Source<'s> {
        Source { inputs, selector, feed: Feed::Inputs(inputs.all_inputs()), hashes_bytes: false }
    }

    pub fn only(&self, inputs: Range<usize>) -> Source<'s> {
        Source { feed: Feed::Inputs(inputs), ..*self }
    }

    pub fn keyed_by(self, selector: &'s Selector) -> Source<'s> {
        Source { selector, ..self }
    }

    pub fn spooled(&self, spool: &'s Spool) -> Source<'s> {
        Source { feed: Feed::Spool(spool), ..*self }
    }

    pub fn hashing_bytes(&self) -> Source<'s> {
        Source { hashes_bytes: true, ..self.clone() }
    }

    pub fn context(&self) -> &'s Context {
        &self.inputs.context
    }

    pub fn indexes(&self) -> Range<usize> {
        self.feed.inputs()
    }

    /// `None` if it cannot be read again.
    pub fn stored_bytes(&self) -> Option<u64> {
        self.feed.stored_bytes(self.inputs)
    }

    /// True if reading it again costs no more than fetching its bytes.
    pub fn is_plain(&self) -> bool {
        matches!(self.feed, Feed::Spool(_)) || self.inputs.is_plain(self.indexes())
    }

    /// True if decoding it again costs far more than copying its text.
    pub fn is_slow(&self) -> bool {
        !matches!(self.feed, Feed::Spool(_)) && self.inputs.is_slow(self.indexes())
    }

    /// What an ordered pass would like to borrow.
    pub fn read_ahead_bytes(&self) -> usize {
        self.feed.read_ahead_bytes(self.inputs)
    }

    /// About the length of its text, if it can be read again.
    pub fn text_bytes(&self) -> Option<u64> {
        Some(self.stored_bytes()? * if self.is_plain() { 1 } else { COMPRESSION_RATIO })
    }

    /// The free work memory that a pass would leave to its command.
    pub fn spare_bytes(&self) -> usize {
        let Context { plan, work, .. } = self.context();
        let for_keys = KeyReader::memory_bytes(self.selector, plan);
        work.bytes().saturating_sub(Blocks::memory_bytes(self.inputs) + for_keys)
    }

    /// Runs a pass, as a phase of the job's progress. Each worker gets a share of the spare memory.
    pub fn scan<T: Send>(
        &self,
        phase: &'static str,
        order: ScanOrder,
        work: impl Fn(&mut Scanner<'_, 's>, Reservation) -> Result<T> + Sync,
    ) -> Result<Scanned<T>> {
        let context = self.context();
        let blocks = Blocks::new(self.inputs, phase, self.feed.clone(), order)?;
        let blocks = if self.hashes_bytes { blocks.with_fingerprint() } else { blocks };
        let for_keys =
            &context.work.split(KeyReader::memory_bytes(self.selector, &context.plan))?;
        let threads = if let Feed::Sample { .. } = self.feed { 1 } else { context.plan.threads };
        let workers = context.run_on_demand(threads, |memory, recruit| {
            let keys =
                KeyReader::new(self.selector, self.inputs, order != ScanOrder::Any, for_keys)?;
            let hashing = Hashing { hasher: context.hasher(), fingerprint: None };
            let mut scanner = Scanner { blocks: &blocks, recruit, keys, hashing };
            let result = work(&mut scanner, memory)?;
            Result::<_>::Ok((result, scanner.keys.tally, scanner.hashing.fingerprint))
        })?;
        let (mut results, mut tally, mut sums) = (Vec::new(), Tally::default(), Vec::new());
        for (result, own_tally, sum) in workers {
            results.push(result);
            tally += own_tally;
            sums.extend(sum);
        }
        let (pass, keys_fingerprint) =
            (blocks.finish()?, sums.into_iter().reduce(u64::wrapping_add));
        let (heading, bytes_fingerprint) = (pass.heading, pass.fingerprint);
        Ok(Scanned { results, tally, heading, bytes_fingerprint, keys_fingerprint })
    }

    /// Copies it, so that it can be read again.
    pub fn spool(&self) -> Result<(Spool, Scanned<()>)> {
        let (spool, turns) = (Spool::new(&self.inputs.context), Sequencer::new(self.context(), ()));
        let scanned = self.scan("reading", ScanOrder::Output, |scanner, _| {
            scanner.each_block(|block, _, _| {
                let mut turn = turns.turn(block.number);
                turn.get()?;
                spool.push(block, || turn.pass())
            })
        })?;
        spool.settle()?;
        Ok((spool, scanned))
    }

    /// Fails if a pass has another fingerprint than an `earlier` one.
    pub fn check_unchanged(&self, earlier: Option<u64>, later: Option<u64>) -> Result<()> {
        if earlier.is_none_or(|earlier| earlier == later.unwrap_or(0)) {
            return Ok(());
        }
        let what = if self.indexes().len() == 1 { "file" } else { "input" };
        Err(self
            .error(&format!("the {what} changed while it was being read; run again, or on a copy")))
    }

    pub fn error(&self, problem: &str) -> Error {
        match self.indexes() {
            inputs if inputs.len() == 1 => self.inputs.error(inputs.start, None, problem),
            _ => Error::new(ErrorKind::Input, problem),
        }
    }
}

/// One worker's part in a pass.
pub(crate) struct Scanner<'p, 's> {
    blocks: &'p Blocks<'s>,
    recruit: Recruit<'p>,
    keys: KeyReader<'p>,
    hashing: Hashing,
}

/// Hashes batches as partitions and filters need them. The sum of the hashes tells almost for free
/// whether two passes saw the same keys.
pub(crate) struct Hashing {
    hasher: Hasher,
    fingerprint: Option<u64>,
}

impl Hashing {
    #[inline]
    pub fn hash(&mut self, batch: &mut Batch<'_>, is_weighted: bool) {
        self.hasher.hash_batch(batch);
        let (sum, hashes) = (self.fingerprint.unwrap_or(0), batch.hashes[..batch.len].iter());
        self.fingerprint = Some(match is_weighted {
            true => (hashes.zip(&batch.values))
                .fold(sum, |sum, (hash, &by)| sum.wrapping_add(hash.wrapping_mul(by))),
            false => hashes.fold(sum, |sum, &hash| sum.wrapping_add(hash)),
        });
    }
}

impl<'p> Scanner<'p, '_> {
    /// For a command that has work to do before or after the batches of each block.
    pub fn each_block(
        &mut self,
        mut visit: impl FnMut(&Block<'_>, &mut KeyReader<'p>, &mut Hashing) -> Result<()>,
    ) -> Result<()> {
        self.blocks.for_each(self.recruit, |block| {
            self.keys.tally.input_bytes += block.input_bytes;
            visit(block, &mut self.keys, &mut self.hashing)
        })
    }

    /// Passes on batches of keys with their hashes.
    pub fn each_batch(
        &mut self,
        mut visit: impl FnMut(&Block<'_>, Keyed<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        let is_weighted = self.keys.is_weighted();
        // A pass that finds no key has a fingerprint too.
        self.hashing.fingerprint.get_or_insert(0);
        self.each_block(|block, keys, hashing| {
            keys.read(block, &mut |keyed| {
                hashing.hash(keyed.batch, is_weighted);
                visit(block, keyed)
            })
        })
    }
}
