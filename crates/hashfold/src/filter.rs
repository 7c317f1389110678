//! Bit vectors that rule keys out, so that only candidates are scattered.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::Loan;
use hashfold_engine::keys::{Batch, Selection};
use hashfold_engine::memory::{Atomics, prefetch, prefetch_to_change};

use crate::Result;
use crate::run::Run;

/// With this many bits, about one key in 30 passes by chance. More would cost more cache misses
/// than they save.
const BITS_PER_KEY: u64 = 8;
/// So much costs nothing, and lets almost no key of a huge input pass a small one's filter.
const LEAST_BYTES: usize = 1 << 20;

/// A Bloom filter that has all of a key's bits in one word. So a key costs one cache miss, and of
/// two threads that add the same key, one is sure to find it there.
pub(crate) struct Filter {
    words: Atomics<AtomicU64>,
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
        let loan = run.context().lend(wanted.saturating_sub(work_bytes).min(borrowed_bytes));
        let words = (wanted.max(LEAST_BYTES).min(work_bytes + loan.bytes()) / 8).max(1);
        let bits = (words as u64 * 64 / 2 / keys.max(1)).clamp(1, 4) as u32;
        let shifts = [0, 1, 2, 3].map(|bit| 32 + 6 * (bit % bits));
        Ok(Filter { words: Atomics::words(words)?, shifts, loan })
    }

    /// The work memory that it takes.
    pub fn work_bytes(&self) -> usize {
        size_of_val(&self.words[..]).saturating_sub(self.loan.bytes())
    }

    /// The indexes of the keys that may have been added. The batch must be hashed.
    pub fn matching(&self, batch: &Batch<'_>) -> Selection {
        self.pick(batch, prefetch, has)
    }

    /// Adds the keys, and returns the indexes of those that may have been added before.
    pub fn add(&self, batch: &Batch<'_>) -> Selection {
        // Writing only what is new keeps threads from fighting over a frequent key's word. So words
        // are fetched for writing only if the batch's first key, as a sample, is new.
        let add =
            |word: &AtomicU64, bits| has(word, bits) || word.fetch_or(bits, Relaxed) & bits == bits;
        let (word, bits) = place_of(batch.hashes[0], &self.words, self.shifts);
        if has(word, bits) {
            self.pick(batch, prefetch, add)
        } else {
            self.pick(batch, prefetch_to_change, add)
        }
    }

    /// The keys whose word and bits pass `test`.
    #[inline(always)]
    fn pick(
        &self,
        batch: &Batch<'_>,
        fetch: impl Fn(&[AtomicU64], usize),
        test: impl Fn(&AtomicU64, u64) -> bool,
    ) -> Selection {
        let (words, shifts) = (&self.words[..], self.shifts);
        let hash_at = batch.hashes_fetching(|hash| fetch(words, slot_of(hash, words.len())));
        Selection::filter(batch.len, |index| {
            let (word, bits) = place_of(hash_at(index), words, shifts);
            test(word, bits)
        })
    }
}

#[inline(always)]
fn place_of(hash: u64, words: &[AtomicU64], shifts: [u32; 4]) -> (&AtomicU64, u64) {
    let bits = shifts.iter().fold(0, |bits, &shift| bits | 1 << (hash >> shift & 63));
    (&words[slot_of(hash, words.len())], bits)
}

#[inline(always)]
fn has(word: &AtomicU64, bits: u64) -> bool {
    word.load(Relaxed) & bits == bits
}

/// One of `slots`, by the hash's low half: the high one chooses partitions and bits.
#[inline(always)]
pub(crate) fn slot_of(hash: u64, slots: usize) -> usize {
    ((u128::from(hash.rotate_left(32)) * slots as u128) >> 64) as usize
}
