//! Cuts runs into ranges of keys that can be merged apart, reading each run in sequence.
//!
//! The block whose last record comes first is always the next to be used up. A range takes blocks
//! in that order until it is large enough; the last record of its last block is its bound, and it
//! also takes what the other runs' current blocks have up to there.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use super::block::RunBlock;
use super::packing::Decoder;
use super::{Duplicates, KeyRange, Record, SortOrder};
use crate::Result;
use crate::store::{Chain, Cursor};

/// Records of one block of one run.
pub(super) struct Slice {
    pub run: usize,
    pub block: Arc<RunBlock>,
    pub range: Range<usize>,
}

pub(super) struct Cut {
    pub number: u64,
    /// The records before this range, with any duplicates.
    pub preceding: u64,
    /// The stored size of the blocks that it uses up.
    pub bytes: u64,
    /// Each run's slices stand together, in order.
    pub slices: Vec<Slice>,
}

pub(super) struct Cutter {
    order: SortOrder,
    /// Records outside it are passed over.
    keys: KeyRange,
    decoder: Decoder,
    range_bytes: usize,
    runs: Vec<(Chain, Cursor)>,
    /// The runs whose next block is yet to be read.
    unread: Vec<usize>,
    current: BinaryHeap<Current>,
    ranges: u64,
    records: u64,
}

/// A run's current block. The greatest is the one that ends first.
struct Current {
    order: SortOrder,
    run: usize,
    block: Arc<RunBlock>,
    /// The records that earlier ranges have.
    taken: std::cell::Cell<usize>,
}

impl Cutter {
    pub fn new(
        order: SortOrder,
        keys: KeyRange,
        runs: Vec<(Chain, Cursor)>,
        decoder: Decoder,
        range_bytes: usize,
    ) -> Cutter {
        let count = runs.len();
        Cutter {
            order,
            keys,
            decoder,
            range_bytes,
            unread: (0..count).collect(),
            current: BinaryHeap::with_capacity(count),
            runs,
            ranges: 0,
            records: 0,
        }
    }

    pub fn next(&mut self) -> Result<Option<Cut>> {
        if self.order.limit.is_some_and(|limit| self.records >= limit) {
            return Ok(None);
        }
        let (mut slices, mut memory_bytes, mut bytes) = (Vec::new(), 0, 0);
        while memory_bytes < self.range_bytes {
            self.read_blocks()?;
            let Some(Current { run, block, taken, .. }) = self.current.pop() else { break };
            memory_bytes += block.memory_bytes();
            bytes += block.stored_bytes;
            slices.push(Slice { run, range: taken.get()..block.len(), block });
            self.unread.push(run);
        }
        let Some(last) = slices.last() else { return Ok(None) };

        let bounding_block = last.block.clone();
        for Current { run, block, taken, .. } in &self.current {
            let range = taken.get()..self.end_within(block, taken.get(), bounding_block.last());
            taken.set(range.end);
            slices.push(Slice { run: *run, block: block.clone(), range });
        }
        slices.retain(|slice| !slice.range.is_empty());
        slices.sort_by_key(|slice| slice.run);

        let (number, preceding) = (self.ranges, self.records);
        self.ranges += 1;
        self.records += slices.iter().map(|slice| slice.range.len() as u64).sum::<u64>();
        Ok(Some(Cut { number, preceding, bytes, slices }))
    }

    /// Corrects the number of records in the cuts so far.
    pub fn recount(&mut self, records: u64) {
        self.records = records;
    }

    fn read_blocks(&mut self) -> Result<()> {
        while let Some(run) = self.unread.pop() {
            let (chain, cursor) = &mut self.runs[run];
            match self.decoder.next_block(chain, cursor)? {
                Some(mut block) => match block.trim(&self.keys) {
                    first if first == block.len() => self.unread.push(run),
                    first => {
                        let (order, block, taken) = (self.order, Arc::new(block), first.into());
                        self.current.push(Current { order, run, block, taken });
                    }
                },
                None => (*chain, *cursor) = (Chain::new(chain.context()), Cursor::default()),
            }
        }
        Ok(())
    }

    /// The index of the first record from `start` on that is past `bound`.
    fn end_within(&self, block: &RunBlock, start: usize, bound: Record<'_>) -> usize {
        block.partition_point(start, |record| match self.order.duplicates {
            Duplicates::Keep => self.order.compare(record, bound).is_le(),
            // A run has one record of each key, so this range gets all of the bound's key.
            _ => self.order.compare_keys(record.key, bound.key).is_le(),
        })
    }
}

impl Ord for Current {
    fn cmp(&self, other: &Current) -> Ordering {
        self.order.compare(other.block.last(), self.block.last())
    }
}

impl PartialOrd for Current {
    fn partial_cmp(&self, other: &Current) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Current {
    fn eq(&self, other: &Current) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Current {}
