//! The build side of a join, in memory: every record of each key.
//!
//! It has a section for each partition, so that workers can build it side by side.
//!
//! | a section has | each of |
//! |---|---|
//! | entries | an [`Entry`], the key and the payload |
//! | an index, with linear probing | 16 bits of a key's hash over the offset of its first entry, or 0 |
//! | room to put the entries in order | an offset |

use std::sync::Mutex;

use bytemuck::{Pod, Zeroable};

use super::Partitions;
use super::carried::{Carried, CarriedReader};
use super::partitions::partition_of;
use crate::keys::{BATCH, Batch, Hasher, PADDING, Padded, with_vectors};
use crate::memory::{Region, Reservation, prefetch};
use crate::store::Chain;
use crate::{Result, lock};

const WORD: usize = size_of::<u64>();
const ENTRY: usize = size_of::<Entry>();
/// So few slots are taken that most searches end at their first.
const SLOTS_PER_RECORD: usize = 3;
const OFFSET: u64 = (1 << 48) - 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    position: u64,
    /// The offset of the key's next entry, or 0.
    next: u64,
    key_len: u32,
    payload_len: u32,
}

#[derive(Clone, Copy, Default)]
struct Section {
    /// Where it starts in the table. Its first word is unused, so that no entry is at 0.
    start: usize,
    entries_bytes: usize,
    records: usize,
}

impl Section {
    fn with(self, key: Padded<'_>, record: Carried<'_>) -> Section {
        let entries_bytes = self.entries_bytes + ENTRY + key.len() + record.payload.len();
        Section { entries_bytes, records: self.records + 1, ..self }
    }

    /// Counted from its start.
    #[inline(always)]
    fn index_offset(self) -> usize {
        (WORD + self.entries_bytes + PADDING).next_multiple_of(WORD)
    }

    #[inline(always)]
    fn slots(self) -> usize {
        SLOTS_PER_RECORD * self.records + 1
    }

    fn bytes(self) -> usize {
        self.index_offset() + (self.slots() + self.records) * WORD
    }

    #[inline(always)]
    fn home(self, hash: u64) -> usize {
        ((u128::from(hash.rotate_left(32)) * self.slots() as u128) >> 64) as usize
    }

    #[inline(always)]
    fn after(self, slot: usize) -> usize {
        if slot + 1 == self.slots() { 0 } else { slot + 1 }
    }

    #[inline(always)]
    fn append(&mut self, own: &mut [u8], key: Padded<'_>, record: Carried<'_>) {
        let (key_len, payload_len) = (key.len() as u32, record.payload.len() as u32);
        let entry = Entry { position: record.position, next: 0, key_len, payload_len };
        let target = &mut own[WORD + self.entries_bytes..];
        target[..ENTRY].copy_from_slice(bytemuck::bytes_of(&entry));
        key.copy_to(&mut target[ENTRY..]);
        record.payload.copy_to(&mut target[ENTRY + key.len()..]);
        *self = self.with(key, record);
    }

    /// Fills in the index. With `in_order`, each key's entries are linked by ascending position.
    fn index(self, own: &mut [u8], hasher: &Hasher, in_order: bool) {
        let (entries, words) = own[..self.bytes()].split_at_mut(self.index_offset());
        let (index, offsets) = bytemuck::cast_slice_mut::<_, u64>(words).split_at_mut(self.slots());
        let mut at = WORD;
        for offset in offsets.iter_mut() {
            let Entry { key_len, payload_len, .. } = entry_at(entries, at);
            (*offset, at) = (at as u64, at + ENTRY + key_len as usize + payload_len as usize);
        }
        if self.link(entries, index, offsets, hasher) && in_order {
            offsets.sort_unstable_by_key(|&at| !entry_at(entries, at as usize).position);
            self.link(entries, index, offsets, hasher);
        }
    }

    /// Puts each entry before the earlier ones of its key. Returns true if some key has several.
    fn link(self, entries: &mut [u8], index: &mut [u64], offsets: &[u64], hasher: &Hasher) -> bool {
        let (start, mut has_repeats) = (self.start as u64, false);
        index.fill(0);
        with_vectors!(hasher.simd, vectors => for &offset in offsets {
            let key = key_at(entries, offset as usize);
            let hash = hasher.hash_within::<{ PADDING / 16 }>(vectors, key);
            let mut slot = self.home(hash);
            while index[slot] != 0
                && !(index[slot] & !OFFSET == tag(hash)
                    && key_at(entries, ((index[slot] & OFFSET) - start) as usize).equals(key))
            {
                slot = self.after(slot);
            }
            let next = std::mem::replace(&mut index[slot], tag(hash) | (start + offset)) & OFFSET;
            entries[offset as usize + WORD..][..WORD].copy_from_slice(&next.to_ne_bytes());
            has_repeats |= next != 0;
        });
        has_repeats
    }
}

pub struct JoinTable {
    region: Region,
    sections: Vec<Section>,
    hasher: Hasher,
}

impl JoinTable {
    /// Moves all records of `build` into a table of at most `most_bytes`. If they do not fit, it
    /// returns `None` and leaves them. Batches must be hashed as for those partitions.
    pub fn of(build: &Partitions, most_bytes: usize) -> Result<Option<JoinTable>> {
        if build.bytes() > most_bytes as u64 {
            return Ok(None);
        }
        let mut sections = vec![Section::default(); build.count()];
        each_partition(build, sections.iter_mut(), |section, chain, reader| {
            reader.read(chain, |batch| {
                let add = |all: Section, at| all.with(batch.keys.key(at), batch.record(at));
                *section = (0..batch.keys.len).fold(*section, add);
                Ok(())
            })
        })?;
        let bytes = sections.iter_mut().fold(0, |start, section| {
            section.start = start;
            start + section.bytes()
        });
        let work = &build.context().work;
        if bytes > most_bytes.min(work.bytes().saturating_sub(build.reader_bytes())) {
            return Ok(None);
        }
        let (mut region, hasher) = (Region::full(work.split(bytes)?)?, build.hasher().clone());
        let mut rest = &mut region[..];
        let slices = sections.iter().map(|it| (it, rest.split_off_mut(..it.bytes())));
        each_partition(build, slices, |(&section, own), chain, reader| {
            let own = own.expect("the region has all sections");
            let mut filled = Section { start: section.start, ..Section::default() };
            reader.read(chain, |batch| {
                for at in 0..batch.keys.len {
                    filled.append(own, batch.keys.key(at), batch.record(at));
                }
                Ok(())
            })?;
            *chain = Chain::new(build.context());
            section.index(own, &hasher, true);
            Ok(())
        })?;
        Ok(Some(JoinTable { region, sections, hasher }))
    }

    /// The memory in which a table has room for one record of `longest` bytes.
    pub(super) fn least_bytes(longest: usize) -> usize {
        Section { start: 0, entries_bytes: ENTRY + longest, records: 1 }.bytes()
    }

    /// An empty table of one section.
    pub(super) fn new(memory: Reservation, hasher: Hasher) -> Result<JoinTable> {
        Ok(JoinTable { region: Region::new(memory)?, sections: vec![Section::default()], hasher })
    }

    pub(super) fn capacity(&self) -> usize {
        self.region.capacity()
    }

    pub(super) fn hasher(&self) -> &Hasher {
        &self.hasher
    }

    pub(super) fn clear(&mut self) {
        self.sections[0] = Section::default();
    }

    #[inline(always)]
    pub(super) fn try_push(&mut self, key: Padded<'_>, record: Carried<'_>) -> bool {
        let has_room = self.region.grow_to(self.sections[0].with(key, record).bytes());
        if has_room {
            self.sections[0].append(&mut self.region, key, record);
        }
        has_room
    }

    /// Makes the records that were pushed findable, in no order.
    pub(super) fn index(&mut self) -> Result<()> {
        self.region.require(self.sections[0].bytes())?;
        self.sections[0].index(&mut self.region, &self.hasher, false);
        Ok(())
    }

    /// Looks a hashed batch up in stages, so that its cache misses overlap. Each key gets what
    /// [`JoinTable::records`] takes, which is 0 if it has no records.
    pub fn find(&self, batch: &Batch<'_>, found: &mut [u64; BATCH]) {
        let (table, words, len) = (&self.region[..], self.region.words(), batch.len.min(BATCH));
        let section_of = |hash| self.sections[partition_of(hash, self.sections.len())];
        let word_of =
            |section: Section, slot| (section.start + section.index_offset()) / WORD + slot;
        // The first slot from this one on that is empty or has the hash's tag.
        let search = |hash: u64, section: Section, mut slot: usize| loop {
            let word = words[word_of(section, slot)];
            if word == 0 || word & !OFFSET == tag(hash) {
                return (slot, word & OFFSET);
            }
            slot = section.after(slot);
        };
        let mut slots = [0; BATCH];
        for (&hash, slot) in batch.hashes[..len].iter().zip(&mut slots) {
            *slot = section_of(hash).home(hash);
            prefetch(words, word_of(section_of(hash), *slot));
        }
        for (index, &hash) in batch.hashes[..len].iter().enumerate() {
            (slots[index], found[index]) = search(hash, section_of(hash), slots[index]);
            prefetch(table, found[index] as usize);
            prefetch(table, found[index] as usize + 64);
        }
        for (index, &hash) in batch.hashes[..len].iter().enumerate() {
            while found[index] != 0
                && !key_at(table, found[index] as usize).equals(batch.key(index))
            {
                let section = section_of(hash);
                (slots[index], found[index]) = search(hash, section, section.after(slots[index]));
            }
        }
    }

    /// The records of a key that has been [found](JoinTable::find).
    #[inline(always)]
    pub fn records(&self, mut found: u64) -> impl Iterator<Item = Carried<'_>> {
        std::iter::from_fn(move || {
            let at = Some(found as usize).filter(|&at| at != 0)?;
            let Entry { position, next, key_len, payload_len } = entry_at(&self.region, at);
            found = next;
            let start = at + ENTRY + key_len as usize;
            let payload = Padded::new(&self.region, start, payload_len as usize);
            Some(Carried { position, tag: 0, payload })
        })
    }
}

/// Has workers `visit` each partition, with the next of `items`.
fn each_partition<T>(
    partitions: &Partitions,
    items: impl Iterator<Item = T> + Send,
    visit: impl Fn(T, &mut Chain, &mut CarriedReader) -> Result<()> + Sync,
) -> Result<()> {
    let (context, waiting) = (partitions.context(), Mutex::new(items.zip(partitions.members())));
    let most = context.plan.workers_for(partitions.bytes());
    let threads = (context.work.bytes() / partitions.reader_bytes()).clamp(1, most);
    let visited = context.run(threads, |memory| {
        let mut reader = CarriedReader::new(&context.plan, partitions.longest_key(), &memory)?;
        std::iter::from_fn(|| lock(&waiting).next())
            .try_for_each(|(item, chain)| chain.change(|chain| visit(item, chain, &mut reader)))
    });
    visited.map(drop)
}

/// Partitions take a hash's top 16 bits, tags the next 16, and slots the rest.
#[inline(always)]
fn tag(hash: u64) -> u64 {
    hash << 16 & !OFFSET
}

#[inline(always)]
fn entry_at(table: &[u8], at: usize) -> Entry {
    bytemuck::pod_read_unaligned(&table[at..at + ENTRY])
}

#[inline(always)]
fn key_at(table: &[u8], at: usize) -> Padded<'_> {
    Padded::new(table, at + ENTRY, entry_at(table, at).key_len as usize)
}
