//! The blocks of a sorted run. They live no longer than the process, so numbers are in its order.
//!
//! | bytes | content |
//! |---|---|
//! | 4 + 4 | the length of the records, and their number |
//! | | each record's key and tail |
//! | 4 + 4 each | where each record's key ends, and where its tail does |
//!
//! A record that would not fit a block of the planned size has a larger block to itself.

use std::ops::Deref;
use std::sync::Arc;

use super::Record;
use crate::Result;
use crate::keys::{Key, PADDING};
use crate::memory::{Page, Pool, Region, prefetch};
use crate::store::{Chain, Cursor};

const HEADER: usize = 8;
const ENDS: usize = 8;

type Pair = [u32; 2];

/// The memory that reading back a block of one record takes.
pub(super) fn lone_block_bytes(record_bytes: usize) -> usize {
    record_bytes + ENDS + PADDING
}

/// Packs records into blocks, and hands the pieces of each to a closure.
pub(super) struct Encoder {
    /// The header and the records.
    front: Region,
    filled: usize,
    ends: Vec<Pair>,
}

impl Encoder {
    /// The memory that an encoder takes.
    pub fn bytes(block_bytes: usize) -> usize {
        2 * block_bytes
    }

    pub fn new(block_bytes: usize) -> Result<Encoder> {
        let ends = Vec::with_capacity(block_bytes / ENDS);
        Ok(Encoder { front: Region::new(block_bytes)?, filled: HEADER, ends })
    }

    #[inline]
    pub fn push(
        &mut self,
        record: Record<'_>,
        emit: &mut impl FnMut(&[&[u8]]) -> Result<()>,
    ) -> Result<()> {
        let needed = lone_block_bytes(record.key.len() + record.tail.len());
        if self.filled + self.ends.len() * ENDS + needed > self.front.len() {
            self.flush(emit)?;
            if HEADER + needed > self.front.len() {
                return emit_alone(&[record.key.bytes()], &[record.tail.bytes()], emit);
            }
        }
        record.key.copy_to(&mut self.front[self.filled..]);
        let key_end = self.filled + record.key.len();
        if !record.tail.is_empty() {
            record.tail.copy_to(&mut self.front[key_end..]);
        }
        self.filled = key_end + record.tail.len();
        self.ends.push([(key_end - HEADER) as u32, (self.filled - HEADER) as u32]);
        Ok(())
    }

    pub fn flush(&mut self, emit: &mut impl FnMut(&[&[u8]]) -> Result<()>) -> Result<()> {
        if self.ends.is_empty() {
            return Ok(());
        }
        let header: Pair = [(self.filled - HEADER) as u32, self.ends.len() as u32];
        self.front[..HEADER].copy_from_slice(bytemuck::bytes_of(&header));
        emit(&[&self.front[..self.filled], bytemuck::cast_slice(&self.ends)])?;
        self.filled = HEADER;
        self.ends.clear();
        Ok(())
    }
}

/// Makes a block of one record, from the pieces of its key and of its tail.
#[cold]
pub(super) fn emit_alone(
    key: &[&[u8]],
    tail: &[&[u8]],
    emit: &mut impl FnMut(&[&[u8]]) -> Result<()>,
) -> Result<()> {
    let length = |pieces: &[&[u8]]| pieces.iter().map(|piece| piece.len() as u32).sum::<u32>();
    let ends: Pair = [length(key), length(key) + length(tail)];
    let header: Pair = [ends[1], 1];
    emit(&[&[bytemuck::bytes_of(&header)], key, tail, &[bytemuck::bytes_of(&ends)]].concat())
}

/// A block that has been read back.
pub(super) struct Block {
    storage: Storage,
    records_bytes: usize,
    len: usize,
}

enum Storage {
    Planned(Page),
    Larger(Region),
}

impl Deref for Storage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Storage::Planned(page) => page,
            Storage::Larger(region) => region,
        }
    }
}

impl Block {
    /// Reads the next block of a run, into a page of `pool` if it fits one.
    pub fn read(run: &Chain, cursor: &mut Cursor, pool: &Arc<Pool>) -> Result<Option<Block>> {
        if run.remaining(cursor) == 0 {
            return Ok(None);
        }
        let mut header: Pair = [0; 2];
        run.consume(cursor, bytemuck::bytes_of_mut(&mut header))?;
        let (records_bytes, len) = (header[0] as usize, header[1] as usize);
        let bytes = records_bytes + len * ENDS;
        let storage = if bytes + PADDING <= pool.page_bytes() {
            let mut page = pool.take()?;
            run.consume(cursor, &mut page[..bytes])?;
            Storage::Planned(page)
        } else {
            let mut region = Region::new(bytes + PADDING)?;
            run.consume(cursor, &mut region[..bytes])?;
            Storage::Larger(region)
        };
        Ok(Some(Block { storage, records_bytes, len }))
    }

    pub fn memory_bytes(&self) -> usize {
        self.storage.len()
    }

    pub fn records(&self) -> Records<'_> {
        let ends = self.storage[self.records_bytes..][..self.len * ENDS].as_chunks().0;
        Records { data: &self.storage, start: 0, ends }
    }

    pub fn last(&self) -> Record<'_> {
        self.records().get(self.len - 1)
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
        let key = Key::new(self.data, self.start, key_end - self.start);
        (self.start, self.ends) = (tail_end, rest);
        Some(Record { key, tail: Key::new(self.data, key_end, tail_end - key_end) })
    }
}

#[inline(always)]
fn ends_of(ends: [u8; ENDS]) -> (usize, usize) {
    let [key_end, tail_end]: Pair = bytemuck::cast(ends);
    (key_end as usize, tail_end as usize)
}
