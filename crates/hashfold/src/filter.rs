//! Bit vectors that rule keys out, so that only candidates are scattered.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::Loan;
use hashfold_engine::keys::{Batch, Hasher, Picks};
use hashfold_engine::memory::{SharedWords, prefetch, prefetch_to_change};
use hashfold_io::blocks::{Feed, Order};

use crate::Result;
use crate::run::Run;
use crate::sample::{Sample, text_bytes};

/// With this many bits, about one key in 30 passes by chance. More would cost more cache misses
/// than they save.
const BITS_PER_KEY: u64 = 8;
/// So much costs nothing, and lets almost no key of a huge input pass a small one's filter.
const LEAST_BYTES: usize = 1 << 20;
/// Input of less than this is scattered sooner than it is read again.
const WORTHWHILE_BYTES: usize = 32 << 20;

/// A Bloom filter that has all of a key's bits in one word. So a key costs one cache miss, and of
/// two threads that add the same key, one is sure to find it there.
pub(crate) struct Filter {
    words: SharedWords,
    /// Where in the hash each bit's number lies. A crowded filter sets fewer bits, so some repeat.
    shifts: [u32; 4],
    loan: Loan,
}

impl Filter {
    /// A filter for `keys` keys, in `work_bytes` of work memory and at most `borrowed_bytes` more.
    pub fn new(
        run: &Run<'_>,
        keys: u64,
        work_bytes: usize,
        borrowed_bytes: usize,
    ) -> Result<Filter> {
        let wanted = usize::try_from(keys * BITS_PER_KEY / 8).unwrap_or(usize::MAX);
        // A loan leaves less room for pages, so it is taken only for what the keys need.
        let loan = run.engine().lend(wanted.saturating_sub(work_bytes).min(borrowed_bytes));
        let words = (wanted.max(LEAST_BYTES).min(work_bytes + loan.bytes()) / 8).max(1);
        let bits = (words as u64 * 64 / 2 / keys.max(1)).clamp(1, 4) as u32;
        let shifts = [0, 1, 2, 3].map(|bit| 32 + 6 * (bit % bits));
        Ok(Filter { words: SharedWords::new(words)?, shifts, loan })
    }

    /// The work memory that it takes.
    pub fn work_bytes(&self) -> usize {
        size_of_val(&self.words[..]).saturating_sub(self.loan.bytes())
    }

    /// The indexes of the keys that may have been added. The batch must be hashed.
    pub fn matching(&self, batch: &Batch<'_>) -> Picks {
        let words = &self.words[..];
        batch.hashes[..batch.len].iter().for_each(|&hash| prefetch(words, self.place(hash).0));
        Picks::filter(batch.len, |index| {
            let (word, bits) = self.place(batch.hashes[index]);
            words[word].load(Relaxed) & bits == bits
        })
    }

    /// Adds the keys, and returns the indexes of those that may have been added before.
    pub fn add(&self, batch: &Batch<'_>) -> Picks {
        let words = &self.words[..];
        batch.hashes[..batch.len]
            .iter()
            .for_each(|&hash| prefetch_to_change(words, self.place(hash).0));
        Picks::filter(batch.len, |index| {
            let (word, bits) = self.place(batch.hashes[index]);
            // Writing only what is new keeps threads from fighting over a frequent key's word.
            words[word].load(Relaxed) & bits == bits
                || words[word].fetch_or(bits, Relaxed) & bits == bits
        })
    }

    #[inline(always)]
    fn place(&self, hash: u64) -> (usize, u64) {
        (
            slot_of(hash, self.words.len()),
            self.shifts.iter().fold(0, |bits, &shift| bits | 1 << (hash >> shift & 63)),
        )
    }
}

/// One of `slots`, by the hash's low half: the high one chooses partitions and bits.
#[inline(always)]
pub(crate) fn slot_of(hash: u64, slots: usize) -> usize {
    ((u128::from(hash.rotate_left(32)) * slots as u128) >> 64) as usize
}

/// What a first pass over some input has learnt.
pub(crate) struct Survey {
    /// Has every key.
    pub seen: Filter,
    pub fingerprint: Option<u64>,
}

impl Survey {
    /// Reads `feed`, of about `records` records, and adds each key that repeats to `repeats`.
    /// The filter takes `work_bytes` of work memory for as long as it lives.
    pub fn take(
        run: &Run<'_>,
        feed: &Feed<'_>,
        records: u64,
        hasher: &Hasher,
        repeats: Option<&Filter>,
        work_bytes: usize,
    ) -> Result<Survey> {
        let seen = Filter::new(run, records, work_bytes, run.engine().lendable_bytes() / 3 * 2)?;
        let scanned = run.scan(run.blocks("surveying", feed, Order::Any), |scanner| {
            scanner.each_hashed_batch(hasher, |_, keyed| {
                let again = seen.add(keyed.batch);
                if let Some(repeats) = repeats {
                    keyed.batch.retain(&again);
                    repeats.add(keyed.batch);
                }
                Ok(())
            })
        })?;
        Ok(Survey { seen, fingerprint: scanned.keys_fingerprint })
    }
}

/// What is known of some input before it is read in full.
#[derive(Clone, Copy)]
pub(crate) struct Estimate {
    pub records: u64,
    /// Whether a survey for keys that repeat is likely to save more than it costs.
    pub survey_pays: bool,
}

impl Estimate {
    /// `None` if the inputs cannot be read twice.
    pub fn of_inputs(run: &Run<'_>, inputs: Range<usize>) -> Result<Option<Estimate>> {
        let Some(bytes) = text_bytes(run, inputs.clone()) else { return Ok(None) };
        let held = run.engine().plan.held_bytes;
        // Decoding twice pays only to save spilling.
        let least = if run.session.is_plain(inputs.clone()) {
            WORTHWHILE_BYTES.min(held / 4)
        } else {
            held
        };
        if bytes <= least as u64 {
            return Ok(Some(Estimate { records: bytes / 4, survey_pays: false }));
        }
        let sample = Sample::take(run, inputs, bytes)?;
        let records = sample.records_in(bytes);
        Ok(Some(Estimate {
            records,
            survey_pays: sample.is_mostly_distinct() && can_filter(run, records),
        }))
    }

    pub fn of_spool(run: &Run<'_>, records: u64, bytes: u64) -> Estimate {
        Estimate {
            records,
            survey_pays: bytes > run.engine().plan.held_bytes as u64 / 3
                && can_filter(run, records),
        }
    }
}

/// With much less than two bits for each key, a filter lets most keys pass.
pub(crate) fn can_filter(run: &Run<'_>, records: u64) -> bool {
    (run.total_spare_bytes() + run.engine().plan.held_bytes / 2) as u64 * 8 >= records + records / 2
}

/// A filter for the keys among `records` that may matter. It lives beside the pages.
pub(crate) fn for_candidates(run: &Run<'_>, records: u64) -> Result<Filter> {
    Filter::new(run, records / 2, 0, run.engine().lendable_bytes() / 3)
}

/// The keys that may occur more than once in all inputs, where finding them pays.
pub(crate) struct Repeats {
    pub filter: Filter,
    pub fingerprint: Option<u64>,
}

impl Repeats {
    pub fn find(run: &Run<'_>, hasher: &Hasher) -> Result<Option<Repeats>> {
        let Some(Estimate { records, survey_pays: true }) =
            Estimate::of_inputs(run, run.session.all_inputs())?
        else {
            return Ok(None);
        };
        let filter = for_candidates(run, records)?;
        let survey = Survey::take(
            run,
            &run.all_inputs(),
            records,
            hasher,
            Some(&filter),
            run.total_spare_bytes(),
        )?;
        Ok(Some(Repeats { filter, fingerprint: survey.fingerprint }))
    }
}
