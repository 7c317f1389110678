//! The hash table. It looks a batch up in stages (fetch buckets, match tags, compare keys), so
//! that cache misses overlap and no branch depends on whether a key is there.
//!
//! Entries lie end to end in an arena of words: the state, a header with the key's length and a
//! count of hits above it, and the key. An entry is named by the index of its header.

use std::convert::Infallible;

use bytemuck::Pod;

use super::Aggregate;
use super::index::{self, Bucket, LOAD, home};
use crate::keys::{
    BATCH, Batch, Hasher, PADDING, Padded, Portable, Selection, Vectors, Window, mask,
    with_vectors, with_width,
};
use crate::memory::{Region, Reservation, prefetch};
use crate::{Error, Result};

const WORD: usize = size_of::<u64>();
/// Added when a key is folded into again. The count may wrap: only caching depends on it.
const HIT: u64 = 1 << 32;
/// The most that 32-bit entry names reach.
const ARENA_LIMIT: u64 = (u32::MAX as u64) * WORD as u64;
/// An index of fewer buckets stays in the nearest cache.
const FEW_BUCKETS: usize = 256;

pub struct HashTable<A> {
    aggregate: A,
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

impl Found {
    /// A number that only the key of the hit at `index` has. It is less than the table's words.
    #[inline(always)]
    pub fn entry(&self, index: usize) -> usize {
        self.entries[index] as usize
    }
}

impl Default for Found {
    fn default() -> Found {
        Found { hits: Selection::default(), misses: Selection::default(), entries: [0; BATCH] }
    }
}

impl<A: Aggregate> HashTable<A> {
    const STATE_WORDS: usize = {
        assert!(size_of::<A::State>() % WORD == 0 && size_of::<A::State>() <= 12 * WORD);
        size_of::<A::State>() / WORD
    };

    /// A table that, when empty, has room for a key of `longest_key` bytes.
    pub fn new(
        aggregate: A,
        memory: Reservation,
        longest_key: usize,
        hasher: Hasher,
    ) -> Result<Self> {
        let least_arena = (Self::STATE_WORDS + key_words(longest_key)) * WORD + PADDING;
        let index_bytes = (memory.bytes().saturating_sub(least_arena) / 4).max(size_of::<Bucket>());
        let index = Region::new(memory.split(index_bytes)?)?;
        let arena_bytes = (memory.bytes().max(least_arena) as u64).min(ARENA_LIMIT);
        let mut table = HashTable {
            aggregate,
            hasher,
            index,
            buckets: 0,
            arena: Region::new(memory.split(arena_bytes as usize)?)?,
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
        let (buckets, arena) = (self.buckets(), self.arena.words());
        let Ok(()) = with_width!(batch, WIDTH => with_vectors!(self.hasher.simd, vectors => {
            look_up::<WIDTH, _, Infallible>(vectors, buckets, arena, batch, found, |_, _, _| Ok(()))
        }));
    }

    /// As [`HashTable::find`], and folds the values of the hits into their keys' states.
    pub fn fold_hits(&mut self, batch: &Batch<'_>, found: &mut Found) -> Result<()> {
        let buckets = bytemuck::cast_slice(&self.index[..self.buckets * size_of::<Bucket>()]);
        let (arena, aggregate) = (self.arena.words_mut(), self.aggregate);
        with_width!(batch, WIDTH => with_vectors!(self.hasher.simd, vectors => {
            look_up::<WIDTH, _, _>(vectors, buckets, arena, batch, found, #[inline(always)] |arena, entry, index| {
                fold_into(aggregate, arena, entry, batch, index)
            })
        }))
        .map_err(|Overflow| Error::Overflow)
    }

    /// The state of the key that was a hit at `index` of its batch.
    #[inline(always)]
    pub fn state(&self, found: &Found, index: usize) -> A::State {
        state_at(self.arena.words(), found.entries[index])
    }

    /// Hashes a batch and folds it in. Afterwards `found.misses` are the records that found no
    /// room; a key that found none once never does later.
    pub fn fold_batch(&mut self, batch: &mut Batch<'_>, found: &mut Found) -> Result<()> {
        self.hasher.hash_batch(batch);
        self.fold_hits(batch, found)?;
        self.insert(batch, &mut found.misses, |_| {})
    }

    /// Folds in the selected records, which are likely to be new, and leaves selected those that
    /// found no room. `added` hears the index of each record that made a new entry.
    pub fn insert(
        &mut self,
        batch: &Batch<'_>,
        selection: &mut Selection,
        added: impl FnMut(usize),
    ) -> Result<()> {
        if selection.is_empty() {
            return Ok(());
        }
        if self.len + selection.len > self.buckets * LOAD && self.buckets < self.most_buckets() {
            self.rebuild(2 * (self.len + selection.len));
        }
        with_width!(batch, WIDTH => with_vectors!(self.hasher.simd, vectors => {
            self.insert_within::<WIDTH>(vectors, batch, selection, added)
        }))
        .map_err(|Overflow| Error::Overflow)
    }

    #[inline(always)]
    fn insert_within<const N: usize>(
        &mut self,
        vectors: impl Vectors,
        batch: &Batch<'_>,
        selection: &mut Selection,
        mut added: impl FnMut(usize),
    ) -> Result<(), Overflow> {
        let buckets: &mut [Bucket] =
            bytemuck::cast_slice_mut(&mut self.index[..self.buckets * size_of::<Bucket>()]);
        let (mut arena, mut used, mut len, mut rejected) =
            (self.arena.words_mut(), self.arena_used, self.len, 0);
        for position in 0..selection.len.min(BATCH) {
            let index = usize::from(selection.indexes[position]);
            let (key, hash) = (batch.key(index), batch.hashes[index]);
            // An earlier record of this batch may have added the key.
            if buckets[home(hash, buckets.len())].guess(vectors, hash).0
                && let Some(entry) = search(buckets, arena, key, hash)
            {
                fold_into(self.aggregate, arena, entry, batch, index)?;
                continue;
            }
            let entry = used + Self::STATE_WORDS;
            let end = entry + key_words(key.len());
            if end + PADDING / WORD > arena.len() {
                self.arena.grow_to(end * WORD + PADDING);
                arena = self.arena.words_mut();
            }
            let Some(words) =
                arena.get_mut(used..end + PADDING / WORD).filter(|_| len < buckets.len() * LOAD)
            else {
                selection.indexes[rejected % BATCH] = index as u8;
                rejected += 1;
                continue;
            };
            let state = match has_states::<A>(batch) {
                true => batch.state(index),
                false => self.aggregate.init(batch.values[index]),
            };
            let (front, text) = words.split_at_mut(Self::STATE_WORDS + 1);
            set_state(front, Self::STATE_WORDS as u32, state);
            front[Self::STATE_WORDS] = key.len() as u64;
            key.copy_within::<N>(bytemuck::cast_slice_mut(text));
            index::place(buckets, hash, entry as u32);
            (used, len) = (end, len + 1);
            added(index);
        }
        (self.arena_used, self.len, selection.len) = (used, len, rejected);
        Ok(())
    }

    /// Folds in one record. Returns whether it found room.
    pub fn fold_one(&mut self, key: Padded<'_>, value: u64) -> Result<bool> {
        let (mut batch, mut selection) = (Batch::of(key, value), Selection::first(1));
        self.hasher.hash_batch(&mut batch);
        self.insert(&batch, &mut selection, |_| {})?;
        Ok(selection.is_empty())
    }

    /// Every key with its state, oldest first.
    #[inline]
    pub fn entries(&self) -> impl Iterator<Item = (Padded<'_>, A::State)> + Clone {
        let arena = self.arena.words();
        Self::walk(arena, self.arena_used).map(|it| (key_at(arena, it), state_at(arena, it)))
    }

    /// Gives each key a new state, in the order of [`HashTable::entries`].
    pub fn set_states<E>(
        &mut self,
        mut state: impl FnMut(Padded<'_>) -> Result<A::State, E>,
    ) -> Result<(), E> {
        let (arena, mut at) = (self.arena.words_mut(), 0);
        while at < self.arena_used {
            let entry = (at + Self::STATE_WORDS) as u32;
            let key = key_at(arena, entry);
            at = entry as usize + key_words(key.len());
            let state = state(key)?;
            set_state(arena, entry, state);
        }
        Ok(())
    }

    pub(super) fn hits(&self) -> impl Iterator<Item = u32> {
        let arena = self.arena.words();
        Self::walk(arena, self.arena_used).map(|entry| (arena[entry as usize] / HIT) as u32)
    }

    /// Keeps the entries that `keep` accepts. It sees each key, state and count of hits.
    pub fn retain(
        &mut self,
        mut keep: impl FnMut(Padded<'_>, &mut A::State, &mut u32) -> Result<bool>,
    ) -> Result<()> {
        let (arena, mut read, mut written, mut kept) = (self.arena.words_mut(), 0, 0, 0);
        while read < self.arena_used {
            let entry = read + Self::STATE_WORDS;
            let (key, mut state) = (key_at(arena, entry as u32), state_at(arena, entry as u32));
            let (len, mut hits) = (key.len(), (arena[entry] / HIT) as u32);
            let words = Self::STATE_WORDS + key_words(len);
            if keep(key, &mut state, &mut hits)? {
                set_state(arena, entry as u32, state);
                arena[entry] = u64::from(hits) * HIT + len as u64;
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
        let arena = self.arena.words();
        let (mut entries, mut pending) = (Self::walk(arena, self.arena_used), [(0, 0); 32]);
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

    #[inline(always)]
    fn walk(arena: &[u64], used: usize) -> impl Iterator<Item = u32> + Clone {
        let mut at = 0;
        std::iter::from_fn(move || {
            let entry = (at < used).then_some(at + Self::STATE_WORDS)?;
            at = entry + key_words(arena[entry] as u32 as usize);
            Some(entry as u32)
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
        prefetch(arena.as_ref(), *entry as usize);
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
    let words = &arena[entry as usize..entry as usize + 1 + 2 * N];
    let stored: &Window<N> =
        bytemuck::cast_slice(&words[1..]).try_into().expect("N chunks were cut");
    key.len() <= N * 16
        && words[0] as u32 as usize == key.len()
        && vectors.equal_under_mask(key.window(), stored, mask(key.len()))
}

/// The full search, for long keys and the few that the first matching slot does not settle.
#[cold]
fn search(buckets: &[Bucket], arena: &[u64], key: Padded<'_>, hash: u64) -> Option<u32> {
    index::search(Portable, buckets, hash, |entry| key_at(arena, entry).bytes() == key.bytes())
}

#[inline(always)]
fn has_states<A: Aggregate>(batch: &Batch<'_>) -> bool {
    !A::STATE_IS_VALUE && batch.has_states()
}

#[inline(always)]
fn fold_into<A: Aggregate>(
    aggregate: A,
    arena: &mut [u64],
    entry: u32,
    batch: &Batch<'_>,
    index: usize,
) -> Result<(), Overflow> {
    let state = match has_states::<A>(batch) {
        true => aggregate.merge(state_at(arena, entry), batch.state(index)),
        false => aggregate.update(state_at(arena, entry), batch.values[index]),
    };
    set_state(arena, entry, state.ok_or(Overflow)?);
    arena[entry as usize] = arena[entry as usize].wrapping_add(HIT);
    Ok(())
}

/// The words of a key and its header.
#[inline(always)]
fn key_words(key_len: usize) -> usize {
    1 + key_len.div_ceil(WORD)
}

#[inline(always)]
fn key_at(arena: &[u64], entry: u32) -> Padded<'_> {
    let entry = entry as usize;
    Padded::new(bytemuck::cast_slice(arena), (entry + 1) * WORD, arena[entry] as u32 as usize)
}

#[inline(always)]
fn state_at<S: Pod>(arena: &[u64], entry: u32) -> S {
    let words = &arena[entry as usize - size_of::<S>() / WORD..entry as usize];
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(words))
}

#[inline(always)]
fn set_state<S: Pod>(arena: &mut [u64], entry: u32, state: S) {
    let words = &mut arena[entry as usize - size_of::<S>() / WORD..entry as usize];
    bytemuck::cast_slice_mut(words).copy_from_slice(bytemuck::bytes_of(&state));
}
