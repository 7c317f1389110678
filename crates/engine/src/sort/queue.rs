//! A queue of any number of chains of records, in bounded memory.

use std::collections::VecDeque;
use std::ops::AddAssign;

use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut};

use super::buffer::SortBuffer;
use crate::store::{Chain, Cursor};
use crate::{Plan, Result};

/// The size of some records.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Amount {
    pub records: u64,
    /// Of their keys and tails.
    pub bytes: u64,
    /// No record is longer than this or than a block.
    pub longest: u64,
}

impl Amount {
    pub fn of(records: u64, record_bytes: usize) -> Amount {
        Amount { records, bytes: records * record_bytes as u64, longest: record_bytes as u64 }
    }

    /// The memory that they take in a sort buffer.
    pub fn loaded_bytes(self) -> u64 {
        self.bytes + self.records * SortBuffer::RECORD_BYTES as u64
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, more: Amount) {
        (self.records, self.bytes) = (self.records + more.records, self.bytes + more.bytes);
        self.longest = self.longest.max(more.longest);
    }
}

/// Sorted records, in blocks.
pub(super) struct Run {
    pub chain: Chain,
    pub amount: Amount,
}

impl Run {
    /// A run for a merge, which needs to know only its `longest` record.
    pub fn new(chain: Chain, longest: usize) -> Run {
        Run { chain, amount: Amount { longest: longest as u64, ..Amount::default() } }
    }
}

/// All but the first few runs are spilled, and their extents wait in a chain, the shelf.
pub(super) struct RunQueue {
    first: VecDeque<Run>,
    most_in_memory: usize,
    shelves: VecDeque<(Chain, Cursor)>,
    /// True if the newest shelf still takes runs. It does not once it is being read.
    shelf_is_open: bool,
    len: usize,
}

impl RunQueue {
    pub fn new(plan: &Plan) -> RunQueue {
        RunQueue::one_of(1, plan)
    }

    /// One of so many queues that fill at once, and share the slack.
    pub fn one_of(queues: usize, plan: &Plan) -> RunQueue {
        RunQueue {
            first: VecDeque::new(),
            most_in_memory: (plan.work_bytes / plan.run_block_bytes / queues).min(1 << 14),
            shelves: VecDeque::new(),
            shelf_is_open: false,
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, run: Run) -> Result<()> {
        self.len += 1;
        if self.shelves.is_empty() && self.first.len() < self.most_in_memory {
            self.first.push_back(run);
            return Ok(());
        }
        if !std::mem::replace(&mut self.shelf_is_open, true) {
            self.shelves.push_back((Chain::new(run.chain.context()), Cursor::default()));
        }
        let (shelf, _) = self.shelves.back_mut().expect("a shelf is open");
        shelf.append(&[bytes_of(&run.amount)])?;
        run.chain.shelve(shelf)
    }

    pub fn peek(&mut self) -> Result<Option<&Run>> {
        if self.first.is_empty() && !self.shelves.is_empty() {
            self.shelf_is_open &= self.shelves.len() > 1;
            let ((shelf, cursor), mut amount) = (&mut self.shelves[0], Amount::default());
            shelf.read(cursor, bytes_of_mut(&mut amount))?;
            self.first.push_back(Run { chain: shelf.unshelve(cursor)?, amount });
            if shelf.remaining(cursor) == 0 {
                self.shelves.pop_front();
            }
        }
        Ok(self.first.front())
    }

    pub fn pop(&mut self) -> Result<Option<Run>> {
        self.peek()?;
        Ok(self.first.pop_front().inspect(|_| self.len -= 1))
    }
}
