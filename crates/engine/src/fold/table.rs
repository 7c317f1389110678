//! The hash table. It looks a batch up in stages (fetch buckets, match tags, compare keys), so
//! that cache misses overlap and no branch depends on whether a key is there.
//!
//! Entries lie end to end in an arena of words: the state, the key's length with a count of hits
//! above it, and the key. An entry is named by the index of its first word.

use std::convert::Infallible;

use super::Fold;
use super::index::{self, Bucket, LOAD, home};
use crate::keys::{
    BATCH, Batch, Hasher, PADDING, Padded, Portable, Selection, Vectors, Window, mask,
    with_vectors, with_width,
};
use crate::memory::{Region, prefetch};
use crate::{Error, Result};

const WORD: usize = size_of::<u64>();
const HEADER_WORDS: usize = 2;
/// Added when a key is folded into again. The count may wrap: only caching depends on it.
const HIT: u64 = 1 << 32;
/// The most that 32-bit entry names reach.
const ARENA_LIMIT: u64 = (u32::MAX as u64) * WORD as u64;
/// An index of fewer buckets stays in the nearest cache.
const FEW_BUCKETS: usize = 256;

pub struct HashTable {
    hasher: Hasher,
    index: Region,
    buckets: usize,
    arena: Region,
    /// In words.
    arena_used: usize,
    len: usize,
}

/// The outcome of looking a batch up. Both lists ascend.
pub struct Found {
    pub hits: Selection,
    pub misses: Selection,
    /// By index in the batch; valid for hits.
    entries: [u32; BATCH],
}

impl Default for Found {
    fn default() -> Found {
        Found { hits: Selection::default(), misses: Selection::default(), entries: [0; BATCH] }
    }
}

impl HashTable {
    /// A table of at most `bytes` that, when empty, has room for a key of `longest_key` bytes.
    pub fn new(bytes: usize, longest_key: usize, hasher: Hasher) -> Result<HashTable> {
        let least_arena = entry_words(longest_key) * WORD + PADDING;
        let index_bytes = (bytes.saturating_sub(least_arena) / 4).max(size_of::<Bucket>());
        let arena_bytes = bytes.saturating_sub(index_bytes).max(least_arena);
        let mut table = HashTable {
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

    pub fn find(&self, batch: &Batch<'_>, found: &mut Found) {
        let (buckets, arena) = (self.buckets(), words(&self.arena));
        let Ok(()) = with_width!(batch, WIDTH => with_vectors!(self.hasher.simd, vectors => {
            look_up::<WIDTH, _, Infallible>(vectors, buckets, arena, batch, found, |_, _, _| Ok(()))
        }));
    }

    /// As [`HashTable::find`], and folds the values of the hits into their keys' states.
    pub fn fold_hits(
        &mut self,
        batch: &Batch<'_>,
        found: &mut Found,
        fold: impl Fold,
    ) -> Result<()> {
        let buckets = bytemuck::cast_slice(&self.index[..self.buckets * size_of::<Bucket>()]);
        let arena = words_mut(&mut self.arena);
        with_width!(batch, WIDTH => with_vectors!(self.hasher.simd, vectors => {
            look_up::<WIDTH, _, _>(vectors, buckets, arena, batch, found, #[inline(always)] |arena, entry, index| {
                fold_into(arena, entry, batch.values[index], fold)
            })
        }))
        .map_err(|Overflow| Error::Overflow)
    }

    /// The state of the key that was a hit at `index` of its batch.
    #[inline(always)]
    pub fn state(&self, found: &Found, index: usize) -> u64 {
        words(&self.arena)[found.entries[index] as usize]
    }

    /// Folds in a batch. Afterwards `found.misses` are the records that found no room; a key
    /// that found none once never does later.
    pub fn fold_batch(
        &mut self,
        batch: &Batch<'_>,
        found: &mut Found,
        fold: impl Fold,
    ) -> Result<()> {
        self.fold_hits(batch, found, fold)?;
        self.insert(batch, &mut found.misses, fold, |_| {})
    }

    /// Folds in the picked records, which are likely to be new, and leaves picked those that found
    /// no room. `added` hears the index of each record that made a new entry.
    pub fn insert(
        &mut self,
        batch: &Batch<'_>,
        selection: &mut Selection,
        fold: impl Fold,
        added: impl FnMut(usize),
    ) -> Result<()> {
        if selection.is_empty() {
            return Ok(());
        }
        if self.len + selection.len > self.buckets * LOAD && self.buckets < self.most_buckets() {
            self.rebuild(2 * (self.len + selection.len));
        }
        with_width!(batch, WIDTH => with_vectors!(self.hasher.simd, vectors => {
            self.insert_within::<WIDTH>(vectors, batch, selection, fold, added)
        }))
        .map_err(|Overflow| Error::Overflow)
    }

    #[inline(always)]
    fn insert_within<const N: usize>(
        &mut self,
        vectors: impl Vectors,
        batch: &Batch<'_>,
        selection: &mut Selection,
        fold: impl Fold,
        mut added: impl FnMut(usize),
    ) -> Result<(), Overflow> {
        let buckets: &mut [Bucket] =
            bytemuck::cast_slice_mut(&mut self.index[..self.buckets * size_of::<Bucket>()]);
        let (mut arena, mut used, mut len, mut rejected) =
            (words_mut(&mut self.arena), self.arena_used, self.len, 0);
        for position in 0..selection.len.min(BATCH) {
            let index = usize::from(selection.indexes[position]);
            let (key, hash, value) = (batch.key(index), batch.hashes[index], batch.values[index]);
            // An earlier record of this batch may have added the key.
            if buckets[home(hash, buckets.len())].guess(vectors, hash).0
                && let Some(entry) = search(buckets, arena, key, hash)
            {
                fold_into(arena, entry, value, fold)?;
                continue;
            }
            let end = used + entry_words(key.len());
            if end + PADDING / WORD > arena.len() {
                self.arena.grow_to(end * WORD + PADDING);
                arena = words_mut(&mut self.arena);
            }
            let Some([state, lengths, text @ ..]) =
                arena.get_mut(used..end + PADDING / WORD).filter(|_| len < buckets.len() * LOAD)
            else {
                selection.indexes[rejected % BATCH] = index as u8;
                rejected += 1;
                continue;
            };
            (*state, *lengths) = (fold.first(value), key.len() as u64);
            key.copy_within::<N>(bytemuck::cast_slice_mut(text));
            index::place(buckets, hash, used as u32);
            (used, len) = (end, len + 1);
            added(index);
        }
        (self.arena_used, self.len, selection.len) = (used, len, rejected);
        Ok(())
    }

    /// Folds in one record. Returns whether it found room.
    pub fn fold_one(&mut self, key: Padded<'_>, value: u64, fold: impl Fold) -> Result<bool> {
        let (mut batch, mut selection) = (Batch::of(key, value), Selection::first(1));
        self.hasher.hash_batch(&mut batch);
        self.insert(&batch, &mut selection, fold, |_| {})?;
        Ok(selection.is_empty())
    }

    /// Every key with its state, oldest first.
    #[inline]
    pub fn entries(&self) -> impl Iterator<Item = (Padded<'_>, u64)> {
        let arena = words(&self.arena);
        walk(arena, self.arena_used).map(|entry| (key_at(arena, entry), arena[entry as usize]))
    }

    pub(super) fn set_states<E>(
        &mut self,
        mut state: impl FnMut(Padded<'_>) -> Result<u64, E>,
    ) -> Result<(), E> {
        let (arena, mut at) = (words_mut(&mut self.arena), 0);
        while at < self.arena_used {
            let key = key_at(arena, at as u32);
            (arena[at], at) = (state(key)?, at + entry_words(key.len()));
        }
        Ok(())
    }

    pub(super) fn hits(&self) -> impl Iterator<Item = u32> {
        let arena = words(&self.arena);
        walk(arena, self.arena_used).map(|entry| (arena[entry as usize + 1] / HIT) as u32)
    }

    /// Keeps the entries that `keep` accepts. It sees each key, state and count of hits.
    pub fn retain(
        &mut self,
        mut keep: impl FnMut(Padded<'_>, &mut u64, &mut u32) -> Result<bool>,
    ) -> Result<()> {
        let (arena, mut read, mut written, mut kept) = (words_mut(&mut self.arena), 0, 0, 0);
        while read < self.arena_used {
            let (key, mut state, mut hits) =
                (key_at(arena, read as u32), arena[read], (arena[read + 1] / HIT) as u32);
            let (len, words) = (key.len() as u64, entry_words(key.len()));
            if keep(key, &mut state, &mut hits)? {
                (arena[read], arena[read + 1]) = (state, u64::from(hits) * HIT + len);
                arena.copy_within(read..read + words, written);
                (written, kept) = (written + words, kept + 1);
            }
            read += words;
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
        let arena = words(&self.arena);
        let (mut entries, mut pending) = (walk(arena, self.arena_used), [(0, 0); 32]);
        with_vectors!(self.hasher.simd, vectors => loop {
            let mut count = 0;
            for (slot, entry) in pending.iter_mut().zip(&mut entries) {
                let hash = self.hasher.hash_within::<{ PADDING / 16 }>(vectors, key_at(arena, entry));
                prefetch(buckets, home(hash, buckets.len()));
                (*slot, count) = ((hash, entry), count + 1);
            }
            if count == 0 {
                return;
            }
            pending[..count].iter().for_each(|&(hash, entry)| index::place(buckets, hash, entry));
        })
    }

    fn most_buckets(&self) -> usize {
        (self.index.capacity() / size_of::<Bucket>()).min(u32::MAX as usize)
    }

    fn buckets(&self) -> &[Bucket] {
        bytemuck::cast_slice(&self.index[..self.buckets * size_of::<Bucket>()])
    }
}

struct Overflow;

/// Fills in `found`, and passes each hit's entry and index to `hit`.
#[inline(always)]
fn look_up<const N: usize, A: AsRef<[u64]>, E>(
    vectors: impl Vectors,
    buckets: &[Bucket],
    mut arena: A,
    batch: &Batch<'_>,
    found: &mut Found,
    mut hit: impl FnMut(&mut A, u32, usize) -> Result<(), E>,
) -> Result<(), E> {
    let (data, hashes) = (batch.data, &batch.hashes[..batch.len]);
    if buckets.len() > FEW_BUCKETS {
        hashes.iter().for_each(|&hash| prefetch(buckets, home(hash, buckets.len())));
    }

    let mut is_hit = [false; BATCH];
    for ((&hash, is_hit), entry) in hashes.iter().zip(&mut is_hit).zip(&mut found.entries) {
        (*is_hit, *entry) = buckets[home(hash, buckets.len())].guess(vectors, hash);
        prefetch(arena.as_ref(), *entry as usize + 1);
    }
    found.hits.set(&is_hit, hashes.len(), true);

    let mut all_confirmed = true;
    for index in found.hits.iter() {
        let key = Padded::new(data, batch.starts[index] as usize, batch.lens[index] as usize);
        let mut entry = found.entries[index];
        if !is_short_key_at::<N>(vectors, arena.as_ref(), entry, key) {
            let Some(other) = search(buckets, arena.as_ref(), key, batch.hashes[index]) else {
                (is_hit[index], all_confirmed) = (false, false);
                continue;
            };
            (entry, found.entries[index]) = (other, other);
        }
        hit(&mut arena, entry, index)?;
    }
    if !all_confirmed {
        found.hits.set(&is_hit, hashes.len(), true);
    }
    found.misses.set(&is_hit, hashes.len(), false);
    Ok(())
}

#[inline(always)]
fn is_short_key_at<const N: usize>(
    vectors: impl Vectors,
    arena: &[u64],
    entry: u32,
    key: Padded<'_>,
) -> bool {
    let words = &arena[entry as usize..entry as usize + HEADER_WORDS + 2 * N];
    let stored: &Window<N> =
        bytemuck::cast_slice(&words[HEADER_WORDS..]).try_into().expect("N chunks were cut");
    key.len() <= N * 16
        && words[1] as u32 as usize == key.len()
        && vectors.equal_under_mask(key.window(), stored, mask(key.len()))
}

/// The full search, for long keys and the few that the first matching slot does not settle.
#[cold]
fn search(buckets: &[Bucket], arena: &[u64], key: Padded<'_>, hash: u64) -> Option<u32> {
    index::search(Portable, buckets, hash, |entry| key_at(arena, entry).bytes() == key.bytes())
}

#[inline(always)]
fn fold_into(arena: &mut [u64], entry: u32, value: u64, fold: impl Fold) -> Result<(), Overflow> {
    let header = &mut arena[entry as usize..entry as usize + HEADER_WORDS];
    (header[0], header[1]) =
        (fold.next(header[0], value).ok_or(Overflow)?, header[1].wrapping_add(HIT));
    Ok(())
}

#[inline(always)]
fn entry_words(key_len: usize) -> usize {
    HEADER_WORDS + key_len.div_ceil(WORD)
}

#[inline(always)]
fn walk(arena: &[u64], used: usize) -> impl Iterator<Item = u32> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let entry = (at < used).then_some(at as u32)?;
        at += entry_words(arena[at + 1] as u32 as usize);
        Some(entry)
    })
}

#[inline(always)]
fn key_at(arena: &[u64], entry: u32) -> Padded<'_> {
    let entry = entry as usize;
    Padded::new(
        bytemuck::cast_slice(arena),
        (entry + HEADER_WORDS) * WORD,
        arena[entry + 1] as u32 as usize,
    )
}

#[inline(always)]
fn words(arena: &[u8]) -> &[u64] {
    bytemuck::cast_slice(&arena[..arena.len() / WORD * WORD])
}

#[inline(always)]
fn words_mut(arena: &mut [u8]) -> &mut [u64] {
    let len = arena.len() / WORD * WORD;
    bytemuck::cast_slice_mut(&mut arena[..len])
}
