//! Bloom filters that rule keys out before they are scattered, and the pass that fills them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::Context;
use hashfold_engine::keys::{Batch, Selection};
use hashfold_engine::memory::{Atomics, prefetch, prefetch_to_change};
use hashfold_io::blocks::ScanOrder;

use super::Source;
use super::profile::{AvailableMemory, Profile};
use crate::Result;

/// With this many bits, about one key in 30 passes by chance. More would cost more cache misses
/// than they save.
const BITS_PER_KEY: u64 = 8;
/// So much costs nothing, and lets almost no key of a huge input pass a small one's filter.
const LEAST_BYTES: usize = 1 << 20;

/// True unless a filter would have much less than two bits for each key, and let most keys pass.
pub(crate) fn has_room(profile: Profile, room: AvailableMemory) -> bool {
    (room.work + room.held / 2) as u64 * 8 >= profile.records + profile.records / 2
}

/// True if a pass that finds the keys which repeat is likely to save more than it costs.
pub(crate) fn finds_repeats(profile: Profile, room: AvailableMemory) -> bool {
    profile.is_large && profile.is_mostly_distinct && has_room(profile, room)
}

/// Reads a source of about `records` records, and adds each key that repeats to `repeated`. Returns
/// a filter of all keys, which has at most `work_bytes` of work memory, and the keys' fingerprint.
pub(crate) fn first_pass(
    source: &Source<'_>,
    records: u64,
    work_bytes: usize,
    repeated: Option<&Bloom>,
) -> Result<(Bloom, Option<u64>)> {
    let context = source.context();
    let seen = Bloom::new(context, records, work_bytes, context.borrowable_bytes() / 3 * 2)?;
    let scanned = source.scan("surveying", ScanOrder::Any, |scanner, _| {
        scanner.each_batch(|_, keyed| {
            let again = seen.add(keyed.batch);
            if let Some(repeated) = repeated {
                keyed.batch.retain(&again);
                repeated.add(keyed.batch);
            }
            Ok(())
        })
    })?;
    Ok((seen, scanned.keys_fingerprint))
}

/// The keys that may occur more than once in a source.
pub(crate) struct Repeated {
    pub keys: Bloom,
    pub fingerprint: Option<u64>,
}

impl Repeated {
    pub fn find(source: &Source<'_>, records: u64) -> Result<Repeated> {
        let keys = Bloom::from_page_share(source.context(), records)?;
        let (_, fingerprint) = first_pass(source, records, source.spare_bytes(), Some(&keys))?;
        Ok(Repeated { keys, fingerprint })
    }
}

/// A Bloom filter that has all of a key's bits in one word. So a key costs one cache miss, and of
/// two threads that add the same key, one is sure to find it there.
pub(crate) struct Bloom {
    words: Atomics<AtomicU64>,
    /// Where in the hash each bit's number lies. A crowded filter sets fewer bits, so some repeat.
    shifts: [u32; 4],
}

impl Bloom {
    /// A filter for the keys among `records` that may matter. It leaves the work memory alone.
    pub fn from_page_share(context: &Context, records: u64) -> Result<Bloom> {
        Bloom::new(context, records / 2, 0, context.borrowable_bytes() / 3)
    }

    /// A filter for `keys` keys, in at most `work_bytes` of work memory and `borrowed_bytes` more.
    fn new(
        context: &Context,
        keys: u64,
        work_bytes: usize,
        borrowed_bytes: usize,
    ) -> Result<Bloom> {
        let wanted = usize::try_from(keys * BITS_PER_KEY / 8).unwrap_or(usize::MAX);
        // A loan leaves less room for pages, so it is taken only for what the keys need.
        let loan = context.borrow(wanted.saturating_sub(work_bytes).min(borrowed_bytes));
        let lacking = size_of::<u64>().saturating_sub(loan.bytes());
        let memory = context.work.split(wanted.max(LEAST_BYTES).min(work_bytes).max(lacking))?;
        let words = Atomics::words(memory.join(loan))?;
        // The best number is 0.7 for each bit that a key has, and repeats make the keys fewer.
        let bits = (words.len() as u64 * 64 / keys.max(1)).clamp(1, 4) as u32;
        Ok(Bloom { words, shifts: [0, 1, 2, 3].map(|bit| 32 + 6 * (bit % bits)) })
    }

    /// Leaves a hashed batch the keys that may have been added.
    pub fn retain_in(&self, batch: &mut Batch<'_>) {
        batch.retain(&self.matching(batch));
    }

    /// The indexes of the keys that may have been added. The batch must be hashed.
    pub fn matching(&self, batch: &Batch<'_>) -> Selection {
        self.select(batch, prefetch, has)
    }

    /// Adds the keys, and returns the indexes of those that may have been added before.
    pub fn add(&self, batch: &Batch<'_>) -> Selection {
        // Writing only what is new keeps threads from fighting over a frequent key's word. So words
        // are fetched for writing only if the batch's first key, as a sample, is new.
        let add =
            |word: &AtomicU64, bits| has(word, bits) || word.fetch_or(bits, Relaxed) & bits == bits;
        let (word, bits) = place_of(batch.hashes[0], &self.words, self.shifts);
        if has(word, bits) {
            self.select(batch, prefetch, add)
        } else {
            self.select(batch, prefetch_to_change, add)
        }
    }

    /// The keys whose word and bits pass `test`.
    #[inline(always)]
    fn select(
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
