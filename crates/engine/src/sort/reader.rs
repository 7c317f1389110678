//! Reads ranges that are too large for one worker, a block at a time.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Record;
use super::buffer::SortBuffer;
use super::packing::Loader;
use super::ranges::{Content, Range, copied};
use crate::keys::BATCH;
use crate::memory::Reservation;
use crate::serial::Lane;
use crate::store::{Chain, Cursor};
use crate::{Context, Plan, Result, lock};

pub(super) struct BlockReader {
    loader: Loader,
    pub block: SortBuffer,
}

impl BlockReader {
    /// The memory for blocks of any size, and for records of up to `longest` bytes.
    pub fn bytes(plan: &Plan, longest: usize) -> usize {
        let block = (4 * plan.run_block_bytes).max(longest) + 2 * SortBuffer::FIXED_BYTES;
        Loader::bytes(plan.run_block_bytes) + block
    }

    pub fn new(plan: &Plan, longest: usize, memory: &Reservation) -> Result<BlockReader> {
        let memory = memory.split(BlockReader::bytes(plan, longest))?;
        let loader = Loader::new(plan.run_block_bytes, &memory)?;
        Ok(BlockReader { loader, block: SortBuffer::new(memory)? })
    }

    /// Reads one more block, if there is one. [`BlockReader::unpack`] must follow.
    pub fn fetch(&mut self, chain: &Chain, cursor: &mut Cursor) -> Result<bool> {
        self.block.clear();
        self.loader.fetch(chain, cursor, &mut self.block)
    }

    pub fn unpack(&mut self, plan: &Plan) -> Result<&SortBuffer> {
        self.loader.unpack(plan.simd, &mut self.block).map(|()| &self.block)
    }
}

/// One pass of all workers over some ranges, in no order. Each takes ranges of its own for as long
/// as there are any, and then helps the others.
pub(super) struct Pass<'a> {
    context: &'a Context,
    readings: Vec<(Mutex<Reading<'a>>, Lane)>,
    started: AtomicUsize,
    /// True if the ranges give up their memory as they are read.
    is_last: bool,
}

struct Reading<'a> {
    range: &'a mut Range,
    cursor: Cursor,
    copies: u64,
}

impl<'a> Pass<'a> {
    pub fn new(context: &'a Context, ranges: &'a mut [Range], is_last: bool) -> Pass<'a> {
        ranges.iter_mut().for_each(Range::take_chain);
        let readings = ranges.iter_mut().map(|range| Reading {
            copies: range.amount.records,
            range,
            cursor: Cursor::default(),
        });
        let readings = readings.map(|reading| (Mutex::new(reading), Lane::default())).collect();
        Pass { context, readings, started: AtomicUsize::new(0), is_last }
    }

    /// Passes this worker's records to `visit`, at most a batch at a time.
    pub fn read(
        &self,
        reader: &mut BlockReader,
        mut visit: impl FnMut(&[Record<'_>]) -> Result<()>,
    ) -> Result<()> {
        let count = self.readings.len();
        loop {
            let number = self.started.fetch_add(1, Relaxed);
            if count == 0 || number >= count + self.context.plan.threads {
                return Ok(());
            }
            // Helpers start with the last ranges, which have the most left.
            let index = if number < count { number } else { count - 1 - number % count };
            let (reading, lane) = &self.readings[index];
            while self.read_block(reading, lane, reader, &mut visit)? {}
        }
    }

    fn read_block(
        &self,
        reading: &Mutex<Reading<'_>>,
        lane: &Lane,
        reader: &mut BlockReader,
        visit: &mut impl FnMut(&[Record<'_>]) -> Result<()>,
    ) -> Result<bool> {
        self.context.check()?;
        let mut locked = lock(reading);
        let Reading { range, cursor, copies } = &mut *locked;
        let chain = match &mut range.content {
            Content::Copies { padded, key_len } => {
                let (padded, key_len, count) =
                    (padded.clone(), *key_len, BATCH.min(*copies as usize));
                *copies -= count as u64;
                drop(locked);
                return visit(&[copied(&padded, key_len); BATCH][..count]).map(|()| count > 0);
            }
            Content::Shared(_) => unreachable!("a pass owns its chains"),
            Content::Own(chain) => chain,
        };
        if !self.context.in_lane(lane, || reader.fetch(chain, cursor))? {
            cursor.free_buffer();
            if self.is_last {
                (*chain, *cursor) = (Chain::new(chain.context()), Cursor::default());
            }
            return Ok(false);
        }
        if self.is_last {
            chain.free_pages_before(cursor);
        }
        drop(locked);
        reader.unpack(&self.context.plan)?.in_batches(visit).map(|()| true)
    }
}
