//! Fills the statements' slots with ids, and sorts the tuples for an index.
//!
//! Each index reads the statements anew. So only one has tuples in memory or on disk at a time, and
//! the disk takes in one tree while the next is sorted.

use std::slice;
use std::sync::Mutex;

use hashfold_engine::keys::{PADDING, Padded};
use hashfold_engine::lock;
use hashfold_engine::serial::Lane;
use hashfold_engine::sort::{Duplicates, Normalized, SortOrder, SortWriter, Sorter};
use hashfold_engine::store::{Chain, Cursor};
use hashfold_io::Result;

use crate::dictionary::TermIds;
use crate::parse::{Counts, INLINE, NO_GRAPH, SegmentHeader};
use crate::store::Index;

pub(crate) const ORDER: SortOrder =
    SortOrder { descending: false, duplicates: Duplicates::Drop, limit: None };

const KEYS_AT_ONCE: usize = 64;
const KEY_BYTES: usize = 32;

/// How ids are written in a sort key. An inlined one has its top bit set and takes eight bytes. An
/// offset takes as few as the term file's length needs, with the top bit clear.
#[derive(Clone, Copy)]
pub(crate) struct Packing {
    offset_bytes: usize,
}

impl Packing {
    pub fn for_term_file(len: u64) -> Packing {
        Packing { offset_bytes: (u64::BITS - len.leading_zeros()) as usize / 8 + 1 }
    }

    /// The length of an id, or of the packed one that starts with these bits.
    #[inline(always)]
    fn len(self, bits: u64) -> usize {
        if bits >> 63 == 1 { 8 } else { self.offset_bytes }
    }

    /// Returns the key's length.
    #[inline(always)]
    fn pack(self, ids: impl Iterator<Item = u64>, key: &mut [u8]) -> usize {
        ids.fold(0, |at, id| {
            let len = self.len(id);
            key[at..at + 8].copy_from_slice(&(id << (64 - 8 * len)).to_be_bytes());
            at + len
        })
    }

    /// Writes a sort key's ids as a record of its index.
    #[inline(always)]
    pub fn unpack(self, mut key: Padded<'_>, record: &mut [u8; KEY_BYTES]) {
        for id in record.as_chunks_mut::<8>().0 {
            if key.is_empty() {
                return;
            }
            let bits = u64::from_be_bytes(*key.window::<1>()[0].first_chunk().expect("16 bytes"));
            let len = self.len(bits);
            (*id, key) = ((bits >> (64 - 8 * len)).to_be_bytes(), key.skip(len));
        }
    }
}

/// All statements, with what their slots need.
pub(crate) struct Tuples {
    /// In the order of their positions.
    logs: Vec<Chain>,
    /// One for each first slot of all logs.
    ids: Chain,
    counts: Counts,
}

impl Tuples {
    /// Each key of `ids` is a position and its term's local id.
    pub fn new(
        mut logs: Vec<Chain>,
        ids: &mut Sorter,
        term_ids: &TermIds,
        counts: Counts,
    ) -> Result<Tuples> {
        let mut chain = Chain::new(ids.context());
        ids.finish("ordering ids")?.write_to(&mut chain, |mut range, writer| {
            range.try_for_each(|record| {
                let (_, local) = Normalized::read_pair(record.key.bytes());
                writer.put_prefix(&term_ids.id(local).to_be_bytes(), 8)
            })
        })?;
        // The sorts have more use for the pages.
        let bytes = chain.len() + logs.iter().map(Chain::len).sum::<u64>();
        if bytes > ids.context().plan.held_bytes as u64 / 2 {
            logs.iter_mut().chain([&mut chain]).try_for_each(Chain::spill)?;
        }
        Ok(Tuples { logs, ids: chain, counts })
    }

    /// Adds the statements that belong in `index` to `sorter`.
    pub fn sort(&self, index: &Index, packing: Packing, sorter: &Sorter) -> Result<()> {
        let (context, Counts { triples, quads, most_slots, .. }) = (sorter.context(), self.counts);
        match if index.has_graph() { quads } else { triples } {
            0 => return Ok(()),
            statements => sorter.expect(statements),
        }
        context.progress.begin(index.sorting, Some(self.logs.iter().map(Chain::len).sum()));
        let (cursor, ids_cursor) = Default::default();
        let segments =
            Mutex::new(Segments { logs: self.logs.iter(), cursor, ids: &self.ids, ids_cursor });
        let reading = Lane::default();
        let read = |segment: &mut Segment| {
            let mut segments = lock(&segments);
            context.in_lane(&reading, || segments.read(segment))
        };
        let segment_bytes = most_slots * Segment::SLOT_BYTES;
        let threads = (context.work.bytes() / (2 * segment_bytes)).clamp(1, context.plan.threads);
        let sorted = context.run(threads, |memory| {
            let (_for_segment, mut segment) = (memory.split(segment_bytes)?, Segment::default());
            let mut writer = sorter.writer(memory)?;
            while read(&mut segment)? {
                context.check()?;
                context.progress.advance(size_of_val(&segment.slots[..]) as u64);
                segment.resolve();
                segment.push_tuples(index, packing, &mut writer)?;
            }
            Ok(writer.finish()?)
        });
        sorted.map(drop)
    }
}

struct Segments<'a> {
    /// The first is being read.
    logs: slice::Iter<'a, Chain>,
    cursor: Cursor,
    ids: &'a Chain,
    ids_cursor: Cursor,
}

#[derive(Default)]
struct Segment {
    slots: Vec<u32>,
    inlined: Vec<u64>,
    first_ids: Vec<[u8; 8]>,
    /// One for each slot, once resolved.
    ids: Vec<u64>,
}

impl Segments<'_> {
    fn read(&mut self, segment: &mut Segment) -> Result<bool> {
        let Some(chain) = self.logs.as_slice().first() else {
            return Ok(false);
        };
        let mut header = SegmentHeader { slots: 0, first_slots: 0, inlined: 0 };
        chain.read(&mut self.cursor, bytemuck::bytes_of_mut(&mut header))?;
        segment.slots.resize(header.slots as usize, 0);
        segment.inlined.resize(header.inlined as usize, 0);
        segment.first_ids.resize(header.first_slots as usize, [0; 8]);
        chain.read(&mut self.cursor, bytemuck::cast_slice_mut(&mut segment.slots))?;
        chain.read(&mut self.cursor, bytemuck::cast_slice_mut(&mut segment.inlined))?;
        self.ids.read(&mut self.ids_cursor, segment.first_ids.as_flattened_mut())?;
        if chain.remaining(&self.cursor) == 0 {
            self.logs.next();
            self.cursor = Cursor::default();
        }
        Ok(true)
    }
}

impl Segment {
    /// The most memory for each slot, whose id is inlined or a first one, but not both. Vectors
    /// may have twice the room that they need.
    const SLOT_BYTES: usize = 2 * (size_of::<u32>() + 2 * size_of::<u64>());

    fn resolve(&mut self) {
        let (mut first_ids, mut inlined) = (self.first_ids.iter(), self.inlined.iter());
        self.ids.resize(self.slots.len(), 0);
        let ids = &mut self.ids[..];
        for (index, &slot) in self.slots.iter().enumerate() {
            ids[index] = match slot as usize {
                earlier if earlier < index => ids[earlier],
                _ if slot == NO_GRAPH => 0,
                _ if slot == INLINE => *inlined.next().expect("each inlined slot has its id"),
                _ => u64::from_be_bytes(*first_ids.next().expect("each first slot has its id")),
            };
        }
    }

    fn push_tuples(
        &self,
        index: &Index,
        packing: Packing,
        writer: &mut SortWriter<'_>,
    ) -> Result<()> {
        let statements = self.ids.as_chunks::<4>().0.iter().zip(self.slots.as_chunks::<4>().0);
        let mut tuples =
            statements.filter(|(_, slots)| (slots[3] != NO_GRAPH) == index.has_graph());
        // A key that is read straight after it was pieced together stalls the processor.
        let (mut keys, mut lens) = ([0; KEYS_AT_ONCE * KEY_BYTES + PADDING], Vec::new());
        loop {
            let places = keys.chunks_mut(KEY_BYTES).take(KEYS_AT_ONCE).zip(&mut tuples);
            lens.extend(places.map(|(key, (ids, _))| {
                packing.pack(index.places.iter().map(|&place| ids[place]), key)
            }));
            if lens.is_empty() {
                return Ok(());
            }
            for (number, len) in lens.drain(..).enumerate() {
                writer.push(Padded::new(&keys, number * KEY_BYTES, len), &[])?;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_ids_read_back_and_keep_their_order() {
        for len in [1, 127, 128, 1 << 31, (1 << 32) + 5, 1 << 50] {
            let packing = Packing::for_term_file(len);
            let keys = [0, len / 2, len, 0x81 << 56, u64::MAX].map(|id| {
                let (ids, mut key, mut record) =
                    ([id, len, u64::MAX, 0], [0; KEY_BYTES + PADDING], [0; KEY_BYTES]);
                let key_len = packing.pack(ids.into_iter(), &mut key);
                packing.unpack(Padded::new(&key, 0, key_len), &mut record);
                assert_eq!(record, ids.map(u64::to_be_bytes).as_flattened());
                key[..key_len].to_vec()
            });
            assert!(keys.is_sorted());
        }
    }
}
