//! A hash table's index: buckets of one cache line, with a hash tag and an entry for each key.

use bytemuck::{Pod, Zeroable};

use crate::keys::Vectors;

const SLOTS: usize = 10;
/// The mean number of keys in a bucket at which the index grows. About 1 in 70 then overflows.
pub(super) const LOAD: usize = 5;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Bucket {
    /// Hash bits of each slot's key. Zero only in an empty slot.
    tags: [u16; SLOTS],
    len: u16,
    /// Nonzero if some keys have overflowed into the next bucket.
    overflowed: u16,
    entries: [u32; SLOTS],
}

impl Bucket {
    /// Two bits for each slot that has the hash's tag.
    #[inline(always)]
    fn matches(&self, vectors: impl Vectors, hash: u64) -> u32 {
        let [front, _]: &[[u16; 16]; 2] = bytemuck::cast_ref(self);
        vectors.matches(front, tag(hash)) & ((1 << (2 * SLOTS)) - 1)
    }

    /// Returns true if a key with this hash may be in the table, and its likeliest entry. If no tag
    /// matches, the entry is arbitrary but safe to read.
    #[inline(always)]
    pub fn guess(&self, vectors: impl Vectors, hash: u64) -> (bool, u32) {
        let matches = self.matches(vectors, hash);
        let slot = (matches | 1 << (2 * SLOTS - 2)).trailing_zeros() as usize / 2;
        (matches | u32::from(self.overflowed) != 0, self.entries[slot.min(SLOTS - 1)])
    }
}

/// Partitions take the hash's top 16 bits, tags the next 16, and buckets the rest.
#[inline(always)]
pub(super) fn home(hash: u64, buckets: usize) -> usize {
    ((u64::from(hash as u32) * buckets as u64) >> 32) as usize
}

#[inline(always)]
fn tag(hash: u64) -> u16 {
    (hash >> 32) as u16 | 1
}

/// The first entry with this hash's tag that passes `is_wanted`.
#[inline(always)]
pub(super) fn search(
    vectors: impl Vectors,
    buckets: &[Bucket],
    hash: u64,
    is_wanted: impl Fn(u32) -> bool,
) -> Option<u32> {
    let start = home(hash, buckets.len());
    for bucket in buckets[start..].iter().chain(&buckets[..start]) {
        let mut matches = bucket.matches(vectors, hash) & 0x5555_5555;
        while matches != 0 {
            let entry = bucket.entries[matches.trailing_zeros() as usize / 2];
            if is_wanted(entry) {
                return Some(entry);
            }
            matches &= matches - 1;
        }
        if bucket.overflowed == 0 {
            break;
        }
    }
    None
}

#[inline(always)]
pub(super) fn place(buckets: &mut [Bucket], hash: u64, entry: u32) {
    let mut at = home(hash, buckets.len());
    loop {
        let bucket = &mut buckets[at];
        let slot = usize::from(bucket.len);
        if slot < SLOTS {
            (bucket.tags[slot], bucket.entries[slot]) = (tag(hash), entry);
            bucket.len += 1;
            return;
        }
        bucket.overflowed = 1;
        at = (at + 1) % buckets.len();
    }
}
