//! Hands out ranges that fit a worker's buffer, in order.

use std::collections::VecDeque;

use super::buffer::{Known, SortBuffer};
use super::packing::Loader;
use super::queue::Amount;
use super::ranges::{Content, Range, copied};
use super::{Normalized, SortOrder};
use crate::memory::Reservation;
use crate::{Context, Plan, Result};

/// The ranges for each worker that are on their way from the disk.
const FETCHED_AHEAD: usize = 16;

pub(super) struct Tasks {
    ranges: VecDeque<Range>,
    /// Small ranges are taken together, up to this size, and copies are cut to it.
    task_bytes: u64,
    /// How far down the list the disk is reading ahead.
    ahead: usize,
    pub claimed: u64,
}

impl Tasks {
    pub fn new(context: &Context, ranges: VecDeque<Range>, task_bytes: u64) -> Tasks {
        let ahead = FETCHED_AHEAD * context.plan.threads;
        ranges.iter().take(ahead).for_each(|range| range.fetch_early(ahead));
        Tasks { ranges, task_bytes, ahead, claimed: 0 }
    }

    /// The workers that they are worth.
    pub fn workers(&self, plan: &Plan) -> usize {
        plan.workers_for(self.ranges.iter().map(|range| range.amount.loaded_bytes()).sum())
    }

    /// The number and the ranges of one more task.
    pub fn claim(&mut self) -> Option<(u64, Vec<Range>)> {
        let (mut task, mut room) = (Vec::new(), self.task_bytes);
        while let Some(Range { content, amount, .. }) = self.ranges.front_mut() {
            if amount.loaded_bytes() > room && !task.is_empty() {
                break;
            }
            let record_bytes = amount.longest as usize;
            let fitting = (room / Amount::of(1, record_bytes).loaded_bytes()).max(1);
            if let Content::Copies { padded, key_len } = content
                && amount.records > fitting
            {
                let content = Content::Copies { padded: padded.clone(), key_len: *key_len };
                task.push(Range::new(content, Amount::of(fitting, record_bytes), Known::SORTED));
                *amount = Amount::of(amount.records - fitting, record_bytes);
                break;
            }
            room = room.saturating_sub(amount.loaded_bytes());
            self.ranges.get(self.ahead).inspect(|later| later.fetch_early(self.ahead));
            task.extend(self.ranges.pop_front());
        }
        self.claimed += u64::from(!task.is_empty());
        (!task.is_empty()).then(|| (self.claimed - 1, task))
    }
}

/// One worker's means of sorting tasks.
pub(super) struct TaskSorter {
    loader: Loader,
    pub buffer: SortBuffer,
}

impl TaskSorter {
    /// The largest task that fits in `bytes`.
    pub fn capacity_in(context: &Context, bytes: usize) -> u64 {
        SortBuffer::capacity_in(bytes.saturating_sub(Loader::bytes(context.plan.run_block_bytes)))
    }

    pub fn new(context: &Context, memory: Reservation) -> Result<TaskSorter> {
        let loader = Loader::new(context.plan.run_block_bytes, &memory)?;
        Ok(TaskSorter { loader, buffer: SortBuffer::new(memory)? })
    }

    /// Leaves the task's records in the buffer, in order.
    pub fn sort(&mut self, context: &Context, task: Vec<Range>, order: SortOrder) -> Result<()> {
        context.check()?;
        self.buffer.clear();
        let known = match &task[..] {
            [range] => range.known,
            all => {
                Known { is_sorted: all.iter().all(|range| range.known.is_sorted), shared_bytes: 0 }
            }
        };
        for mut range in task {
            range.take_chain();
            if let Content::Own(chain) = &range.content {
                self.loader.load(chain, &mut self.buffer)?;
            } else if let Content::Copies { padded, key_len } = &range.content {
                let (record, head) = (copied(padded, *key_len), Normalized::default());
                for _ in 0..range.amount.records {
                    assert!(self.buffer.try_push(&head, record.key, &[record.tail.bytes()]));
                }
            }
            context.progress.advance(range.amount.loaded_bytes());
        }
        self.buffer.sort(order, known, context.plan.simd);
        Ok(())
    }
}
