//! The hash table. It looks a batch up in stages (fetch buckets, match tags, compare keys), so
//! that cache misses overlap and no branch depends on whether a key is there.

use bytemuck::{Pod, Zeroable};
use wide::{i8x16, i16x16};

use super::Fold;
use crate::keys::{BATCH, Batch, Hasher, Key, PADDING, Picks, with_width};
use crate::memory::{Region, prefetch};
use crate::{Error, Result};

const SLOTS: usize = 10;
/// The mean number of keys in a bucket at which the index grows. About 1 in 70 then overflows.
const LOAD: usize = 5;
/// Entries are aligned to this, and named by their offset over it.
const UNIT: usize = 8;
const HEADER: usize = size_of::<Header>();
/// The most that 32-bit entry names reach.
const ARENA_LIMIT: u64 = (u32::MAX as u64) * UNIT as u64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Bucket {
    /// Hash bits of each key, never zero.
    tags: [u16; SLOTS],
    /// Past [`SLOTS`], some keys have gone on to the next bucket.
    arrivals: u32,
    entries: [u32; SLOTS],
}

impl Bucket {
    /// A bit for each slot that has this tag.
    #[inline(always)]
    fn matches(&self, tag: u16) -> u32 {
        let [front, _]: [i16x16; 2] = bytemuck::cast(*self);
        let equal = front.simd_eq(i16x16::splat(tag as i16));
        i8x16::from_i16x16_saturate(equal).to_bitmask() & ((1 << SLOTS) - 1)
    }
}

/// Precedes each key in the arena.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    state: u64,
    len: u32,
    /// How often the key has been folded into again. It may wrap: only caching depends on it.
    hits: u32,
}

pub struct Table {
    hasher: Hasher,
    index: Region,
    buckets: usize,
    arena: Region,
    arena_used: usize,
    len: usize,
}

/// The outcome of looking a batch up. Both lists ascend.
pub struct Found {
    pub hits: Picks,
    pub misses: Picks,
    /// By index in the batch; valid for hits.
    entries: [u32; BATCH],
}

impl Default for Found {
    fn default() -> Found {
        Found { hits: Picks::default(), misses: Picks::default(), entries: [0; BATCH] }
    }
}

impl Table {
    /// A table of at most `bytes` that, when empty, has room for a key of `longest_key` bytes.
    pub fn new(bytes: usize, longest_key: usize, hasher: Hasher) -> Result<Table> {
        let least_arena = entry_bytes(longest_key) + PADDING;
        let index_bytes = (bytes.saturating_sub(least_arena) / 4).max(size_of::<Bucket>());
        let arena_bytes = bytes.saturating_sub(index_bytes).max(least_arena);
        let mut table = Table {
            hasher,
            index: Region::with_capacity(index_bytes)?,
            buckets: 0,
            arena: Region::with_capacity((arena_bytes as u64).min(ARENA_LIMIT) as usize)?,
            arena_used: 0,
            len: 0,
        };
        table.rebuild(BATCH);
        Ok(table)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Batches must be hashed with this before the table sees them.
    pub fn hasher(&self) -> &Hasher {
        &self.hasher
    }

    /// Empties the table, and readies it for about `keys` keys under another hash.
    pub fn reset(&mut self, hasher: Hasher, keys: usize) {
        (self.hasher, self.arena_used, self.len) = (hasher, 0, 0);
        self.rebuild(keys);
    }

    /// Grows the index for `keys` keys, as far as memory allows.
    pub fn reserve(&mut self, keys: usize) {
        if keys > self.buckets * LOAD && self.buckets < self.most_buckets() {
            self.rebuild(keys);
        }
    }

    pub fn find(&self, batch: &Batch<'_>, found: &mut Found) {
        with_width!(batch, WIDTH => self.find_within::<WIDTH>(batch, found));
    }

    fn find_within<const N: usize>(&self, batch: &Batch<'_>, found: &mut Found) {
        let (buckets, arena) = (self.buckets(), &self.arena[..]);
        let hashes = &batch.hashes[..batch.len];
        for &hash in hashes {
            prefetch(buckets, home(hash, buckets.len()));
        }

        let (mut hits, mut misses) = (0, 0);
        for (index, &hash) in hashes.iter().enumerate() {
            let bucket = &buckets[home(hash, buckets.len())];
            let matches = bucket.matches(tag(hash));
            // With no match this names some other key, which is harmless.
            let entry =
                bucket.entries[(matches | 1 << (SLOTS - 1)).trailing_zeros() as usize % SLOTS];
            prefetch(arena, entry as usize * UNIT);
            let possible = (matches != 0) | (bucket.arrivals > SLOTS as u32);
            found.entries[index % BATCH] = entry;
            found.hits.indexes[hits % BATCH] = index as u8;
            found.misses.indexes[misses % BATCH] = index as u8;
            hits += usize::from(possible);
            misses += usize::from(!possible);
        }
        (found.hits.len, found.misses.len) = (hits, misses);

        let mut confirmed = 0;
        for position in 0..hits.min(BATCH) {
            let index = usize::from(found.hits.indexes[position]);
            let key = batch.key(index);
            if !key.equals_within::<N>(key_at(arena, found.entries[index])) {
                let Some(entry) = self.search(key, batch.hashes[index]) else {
                    found.misses.insert_in_order(index);
                    continue;
                };
                found.entries[index] = entry;
            }
            found.hits.indexes[confirmed % BATCH] = index as u8;
            confirmed += 1;
        }
        found.hits.len = confirmed;
    }

    /// The full search, for the few keys that the first matching slot does not settle.
    #[inline(never)]
    fn search(&self, key: Key<'_>, hash: u64) -> Option<u32> {
        let buckets = self.buckets();
        let start = home(hash, buckets.len());
        for bucket in buckets[start..].iter().chain(&buckets[..start]) {
            let mut matches = bucket.matches(tag(hash));
            while matches != 0 {
                let entry = bucket.entries[matches.trailing_zeros() as usize];
                if key_at(&self.arena, entry).bytes() == key.bytes() {
                    return Some(entry);
                }
                matches &= matches - 1;
            }
            if bucket.arrivals <= SLOTS as u32 {
                break;
            }
        }
        None
    }

    /// The state of the key that was a hit at `index` of its batch.
    #[inline(always)]
    pub fn state(&self, found: &Found, index: usize) -> u64 {
        header_at(&self.arena, found.entries[index]).state
    }

    #[inline(always)]
    pub fn state_mut(&mut self, found: &Found, index: usize) -> &mut u64 {
        &mut header_at_mut(&mut self.arena, found.entries[index]).state
    }

    /// Folds the values of the hits into their keys' states.
    pub fn fold_hits(&mut self, batch: &Batch<'_>, found: &Found, fold: impl Fold) -> Result<()> {
        let arena = &mut self.arena[..];
        for index in found.hits.iter() {
            header_at_mut(arena, found.entries[index]).fold(batch.values[index], fold)?;
        }
        Ok(())
    }

    /// Folds in a batch. Afterwards `found.misses` are the records that found no room; a key
    /// that found none once never does later.
    pub fn fold_batch(
        &mut self,
        batch: &Batch<'_>,
        found: &mut Found,
        fold: impl Fold,
    ) -> Result<()> {
        self.find(batch, found);
        self.fold_hits(batch, found, fold)?;
        self.insert(batch, &mut found.misses, fold, |_| {})
    }

    /// Folds in the picked records, which are likely to be new, and leaves picked those that found
    /// no room. `added` hears the index of each record that made a new entry.
    pub fn insert(
        &mut self,
        batch: &Batch<'_>,
        picks: &mut Picks,
        fold: impl Fold,
        added: impl FnMut(usize),
    ) -> Result<()> {
        if self.len + picks.len > self.buckets * LOAD {
            self.reserve(2 * (self.len + picks.len));
        }
        with_width!(batch, WIDTH => self.insert_within::<WIDTH>(batch, picks, fold, added))
    }

    fn insert_within<const N: usize>(
        &mut self,
        batch: &Batch<'_>,
        picks: &mut Picks,
        fold: impl Fold,
        mut added: impl FnMut(usize),
    ) -> Result<()> {
        let mut rejected = 0;
        for position in 0..picks.len.min(BATCH) {
            let index = usize::from(picks.indexes[position]);
            let (key, hash, value) = (batch.key(index), batch.hashes[index], batch.values[index]);
            let bucket = &self.buckets()[home(hash, self.buckets)];
            // An earlier record of this batch may have added the key.
            if (bucket.matches(tag(hash)) != 0 || bucket.arrivals > SLOTS as u32)
                && let Some(entry) = self.search(key, hash)
            {
                header_at_mut(&mut self.arena, entry).fold(value, fold)?;
                continue;
            }
            let (start, end) = (self.arena_used, self.arena_used + entry_bytes(key.len()));
            if self.len == self.buckets * LOAD || !self.arena.grow_to(end + PADDING) {
                picks.indexes[rejected % BATCH] = index as u8;
                rejected += 1;
                continue;
            }
            let entry = (start / UNIT) as u32;
            let header = Header { state: fold.first(value), len: key.len() as u32, hits: 0 };
            *header_at_mut(&mut self.arena, entry) = header;
            key.copy_within::<N>(&mut self.arena[start + HEADER..]);
            place(self.buckets_mut(), hash, entry);
            (self.arena_used, self.len) = (end, self.len + 1);
            added(index);
        }
        picks.len = rejected;
        Ok(())
    }

    /// Folds in one record. Returns whether it found room.
    pub fn fold_one(&mut self, key: Key<'_>, value: u64, fold: impl Fold) -> Result<bool> {
        let (mut batch, mut picks) = (Batch::of(key, value), Picks::first(1));
        self.hasher.hash_batch(&mut batch);
        self.insert(&batch, &mut picks, fold, |_| {})?;
        Ok(picks.is_empty())
    }

    /// Every key with its state, oldest first.
    pub fn entries(&self) -> impl Iterator<Item = (Key<'_>, u64)> {
        let arena = &self.arena[..];
        walk(arena, self.arena_used)
            .map(|entry| (key_at(arena, entry), header_at(arena, entry).state))
    }

    pub(super) fn hits(&self) -> impl Iterator<Item = u32> {
        walk(&self.arena, self.arena_used).map(|entry| header_at(&self.arena, entry).hits)
    }

    /// Keeps the entries that `keep` accepts. It sees each key, state and count of hits.
    pub fn retain(
        &mut self,
        mut keep: impl FnMut(Key<'_>, &mut u64, &mut u32) -> Result<bool>,
    ) -> Result<()> {
        let (mut read, mut written, mut kept) = (0, 0, 0);
        while read < self.arena_used {
            let entry = (read / UNIT) as u32;
            let mut header = *header_at(&self.arena, entry);
            let bytes = entry_bytes(header.len as usize);
            if keep(key_at(&self.arena, entry), &mut header.state, &mut header.hits)? {
                *header_at_mut(&mut self.arena, entry) = header;
                self.arena.copy_within(read..read + bytes, written);
                (written, kept) = (written + bytes, kept + 1);
            }
            read += bytes;
        }
        (self.arena_used, self.len) = (written, kept);
        self.rebuild(self.buckets * LOAD);
        Ok(())
    }

    fn rebuild(&mut self, keys: usize) {
        self.buckets = keys.div_ceil(LOAD).clamp(1, self.most_buckets());
        let (dirty, bytes) = (self.index.len(), self.buckets * size_of::<Bucket>());
        self.index.grow_to(bytes);
        self.index[..dirty.min(bytes)].fill(0);

        let buckets: &mut [Bucket] = bytemuck::cast_slice_mut(&mut self.index[..bytes]);
        let mut entries = walk(&self.arena, self.arena_used);
        let mut pending = [(0, 0); 32];
        loop {
            let mut count = 0;
            for (slot, entry) in pending.iter_mut().zip(&mut entries) {
                let hash = self.hasher.hash(key_at(&self.arena, entry));
                prefetch(buckets, home(hash, buckets.len()));
                (*slot, count) = ((hash, entry), count + 1);
            }
            if count == 0 {
                return;
            }
            pending[..count].iter().for_each(|&(hash, entry)| place(buckets, hash, entry));
        }
    }

    fn most_buckets(&self) -> usize {
        (self.index.capacity() / size_of::<Bucket>()).min(u32::MAX as usize)
    }

    #[inline(always)]
    fn buckets(&self) -> &[Bucket] {
        bytemuck::cast_slice(&self.index[..self.buckets * size_of::<Bucket>()])
    }

    #[inline(always)]
    fn buckets_mut(&mut self) -> &mut [Bucket] {
        bytemuck::cast_slice_mut(&mut self.index[..self.buckets * size_of::<Bucket>()])
    }
}

impl Header {
    #[inline(always)]
    fn fold(&mut self, value: u64, fold: impl Fold) -> Result<()> {
        let Some(state) = fold.next(self.state, value) else { return Err(Error::Overflow) };
        (self.state, self.hits) = (state, self.hits.wrapping_add(1));
        Ok(())
    }
}

/// Partitions take the hash's top 16 bits, tags the next 16, and buckets the rest.
#[inline(always)]
fn home(hash: u64, buckets: usize) -> usize {
    ((u64::from(hash as u32) * buckets as u64) >> 32) as usize
}

#[inline(always)]
fn tag(hash: u64) -> u16 {
    (hash >> 32) as u16 | 1
}

#[inline(always)]
fn place(buckets: &mut [Bucket], hash: u64, entry: u32) {
    let mut at = home(hash, buckets.len());
    loop {
        let bucket = &mut buckets[at];
        let slot = bucket.arrivals as usize;
        if slot < SLOTS {
            (bucket.tags[slot], bucket.entries[slot]) = (tag(hash), entry);
            bucket.arrivals += 1;
            return;
        }
        bucket.arrivals = SLOTS as u32 + 1;
        at = (at + 1) % buckets.len();
    }
}

#[inline(always)]
fn entry_bytes(key_len: usize) -> usize {
    HEADER + key_len.next_multiple_of(UNIT)
}

fn walk(arena: &[u8], used: usize) -> impl Iterator<Item = u32> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let entry = (at < used).then_some((at / UNIT) as u32)?;
        at += entry_bytes(header_at(arena, entry).len as usize);
        Some(entry)
    })
}

#[inline(always)]
fn header_at(arena: &[u8], entry: u32) -> &Header {
    bytemuck::from_bytes(&arena[entry as usize * UNIT..][..HEADER])
}

#[inline(always)]
fn header_at_mut(arena: &mut [u8], entry: u32) -> &mut Header {
    bytemuck::from_bytes_mut(&mut arena[entry as usize * UNIT..][..HEADER])
}

#[inline(always)]
fn key_at(arena: &[u8], entry: u32) -> Key<'_> {
    Key::new(arena, entry as usize * UNIT + HEADER, header_at(arena, entry).len as usize)
}
