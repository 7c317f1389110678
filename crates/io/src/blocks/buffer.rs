use std::ops::{Deref, DerefMut};

use hashfold_engine::keys::PADDING;
use hashfold_engine::memory::{Region, Reservation};
use hashfold_engine::{Context, Plan};

use super::in_flight::InFlight;
use crate::{InputSet, Result};

/// A byte-order mark and a line end do not count toward a record's length.
const UNCOUNTED_BYTES: usize = 5;

/// A worker's room for a block. One that outgrows it moves to the room for long records.
pub(super) struct BlockBuffer<'s> {
    context: &'s Context,
    in_flight: &'s InFlight,
    memory: &'s Reservation,
    number: u64,
    own: Region,
    long: Option<Region>,
}

impl<'s> BlockBuffer<'s> {
    pub fn own_bytes(plan: &Plan) -> usize {
        (plan.share() / 12).max(2 * plan.block_bytes + 3 * PADDING)
    }

    pub fn long_bytes(plan: &Plan) -> usize {
        plan.record_bytes + 2 * plan.block_bytes + 3 * PADDING
    }

    pub fn new(
        input_set: &'s InputSet<'_>,
        in_flight: &'s InFlight,
        memory: &'s Reservation,
    ) -> Result<BlockBuffer<'s>> {
        let own = Region::new(memory.split(BlockBuffer::own_bytes(&input_set.context.plan))?)?;
        Ok(BlockBuffer {
            context: &input_set.context,
            in_flight,
            memory,
            number: 0,
            own,
            long: None,
        })
    }

    /// The most that is read of one record.
    pub fn longest_record(&self) -> usize {
        self.context.plan.record_bytes + UNCOUNTED_BYTES
    }

    /// The most bytes for which it need not be the oldest block, with a terminator added.
    pub fn own_capacity(&self) -> usize {
        self.own.capacity() - 2 - PADDING
    }

    pub fn begin(&mut self, number: u64) {
        self.number = number;
    }

    pub fn end(&mut self) {
        self.long = None;
    }

    /// Makes room for `len` bytes, an added terminator and padding, keeping the first `kept`.
    pub fn grow(&mut self, len: usize, kept: usize) -> Result<()> {
        let bytes = len + 1 + PADDING;
        if self.long.is_none() && self.own.grow_to(bytes) {
            return Ok(());
        }
        let long = match &mut self.long {
            Some(long) => long,
            None => {
                self.in_flight.wait_until_oldest(self.context, self.number)?;
                let mut long =
                    Region::new(self.memory.split(BlockBuffer::long_bytes(&self.context.plan))?)?;
                long.grow_to(kept);
                long[..kept].copy_from_slice(&self.own[..kept]);
                self.long.insert(long)
            }
        };
        Ok(long.require(bytes)?)
    }
}

impl Deref for BlockBuffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.long.as_ref().unwrap_or(&self.own)
    }
}

impl DerefMut for BlockBuffer<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.long.as_mut().unwrap_or(&mut self.own)
    }
}
