//! Some consecutive records of a sorted run, in memory for a merge: their keys and tails, padding,
//! and then their [`RecordEnds`].

use std::ops::DerefMut;
use std::sync::Arc;

use super::{KeyRange, Record};
use crate::Result;
use crate::keys::{PADDING, Padded};
use crate::memory::{Pool, Region, Reservation, prefetch};

/// Where a record's key ends, and where its tail does.
pub(super) type RecordEnds = [u32; 2];
pub(super) const ENDS: usize = size_of::<RecordEnds>();

/// The memory that a block of one record takes.
pub(super) fn lone_block_bytes(record_bytes: usize) -> usize {
    record_bytes + PADDING + ENDS
}

pub(super) struct RunBlock {
    /// A page of the planned size, or a larger region.
    storage: Box<dyn DerefMut<Target = [u8]> + Send + Sync>,
    ends_start: usize,
    len: usize,
    /// Its size in the run.
    pub stored_bytes: u64,
}

impl RunBlock {
    /// Room for `len` records, in a page of `pool` if they fit one, and otherwise in `memory`.
    pub fn new(
        pool: &Arc<Pool>,
        memory: &Reservation,
        len: usize,
        records_bytes: usize,
    ) -> Result<RunBlock> {
        let ends_start = records_bytes + PADDING;
        let storage: Box<dyn DerefMut<Target = [u8]> + Send + Sync> = match ends_start + len * ENDS
        {
            bytes if bytes <= pool.page_bytes() => Box::new(pool.take()?),
            bytes => Box::new(Region::full(memory.split(bytes)?)?),
        };
        Ok(RunBlock { storage, ends_start, len, stored_bytes: 0 })
    }

    /// The records with their padding, and their ends.
    pub fn parts_mut(&mut self) -> (&mut [u8], &mut [[u8; ENDS]]) {
        let (data, ends) = self.storage.split_at_mut(self.ends_start);
        (data, &mut ends.as_chunks_mut().0[..self.len])
    }

    pub fn memory_bytes(&self) -> usize {
        self.storage.len()
    }

    pub fn records(&self) -> Records<'_> {
        let (data, ends) = self.storage.split_at(self.ends_start);
        Records { data, start: 0, ends: &ends.as_chunks().0[..self.len] }
    }

    pub fn last(&self) -> Record<'_> {
        self.records().get(self.len - 1)
    }

    /// The index of the first record from `start` on that is not `is_before`.
    pub fn partition_point(
        &self,
        mut start: usize,
        is_before: impl Fn(Record<'_>) -> bool,
    ) -> usize {
        let (records, mut end) = (self.records(), self.len);
        while start < end {
            let middle = start.midpoint(end);
            (start, end) =
                if is_before(records.get(middle)) { (middle + 1, end) } else { (start, middle) };
        }
        start
    }

    /// Drops the records past `range`, and returns the index of the first that is within it.
    pub fn trim(&mut self, range: &KeyRange) -> usize {
        if range.ends_before(self.last().key.bytes()) {
            self.len = self.partition_point(0, |record| !range.ends_before(record.key.bytes()));
        }
        let is_before = |record: Record<'_>| range.starts_after(record.key.bytes());
        if range.from.is_some() { self.partition_point(0, is_before) } else { 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

/// Consecutive records of a block.
#[derive(Clone, Copy, Default)]
pub(super) struct Records<'a> {
    data: &'a [u8],
    /// Where the first record starts in `data`.
    start: usize,
    ends: &'a [[u8; ENDS]],
}

impl<'a> Records<'a> {
    pub fn slice(self, range: std::ops::Range<usize>) -> Records<'a> {
        let before = range.start.checked_sub(1).map(|index| ends_of(self.ends[index]).1);
        Records { data: self.data, start: before.unwrap_or(self.start), ends: &self.ends[range] }
    }

    pub fn get(self, index: usize) -> Record<'a> {
        self.slice(index..index + 1).pop().expect("the slice has one record")
    }

    /// A merge reads too many runs at once for the processor to see what comes next.
    #[inline(always)]
    pub fn fetch_ahead(&self) {
        prefetch(self.data, self.start + 64);
        prefetch(self.data, self.start + 128);
        prefetch(self.ends, 8);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Record<'a>> {
        let (&ends, rest) = self.ends.split_first()?;
        let (key_end, tail_end) = ends_of(ends);
        let key = Padded::new(self.data, self.start, key_end - self.start);
        (self.start, self.ends) = (tail_end, rest);
        Some(Record { key, tail: Padded::new(self.data, key_end, tail_end - key_end) })
    }
}

#[inline(always)]
fn ends_of(ends: [u8; ENDS]) -> (usize, usize) {
    let [key_end, tail_end]: RecordEnds = bytemuck::cast(ends);
    (key_end as usize, tail_end as usize)
}
