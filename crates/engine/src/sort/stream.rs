//! Sorted records one by one, for a caller on one thread.

use std::iter::Peekable;

use super::cutter::Cut;
use super::loser_tree::MergedRange;
use super::merge::Merge;
use super::packing::Encoder;
use super::sorted::Step;
use super::tasks::{TaskSorter, Tasks};
use super::{KeyRange, Record, Sorted};
use crate::Result;

/// A task this large is worth starting a thread for.
const THREAD_TASK_BYTES: u64 = 4 << 20;

impl Sorted {
    /// Keeps the free work memory. Whenever records run out, all workers sort some more.
    pub fn into_stream(self) -> Result<RecordStream> {
        let mut stream = RecordStream { sorted: self, source: Source::Ended };
        stream.next_step().map(|()| stream)
    }

    /// Makes blocks whose bytes depend on nothing but the records. `emit` gets the start of each
    /// block's first key, and the block in pieces.
    pub fn encode(self, mut emit: impl FnMut(&[u8], &[&[u8]]) -> Result<()>) -> Result<()> {
        let (block_bytes, simd) = (self.context.plan.run_block_bytes, self.context.plan.simd);
        let mut encoder = Encoder::new(block_bytes, &self.context.work)?;
        let (mut records, mut first_key) = (self.into_stream()?, Vec::new());
        simd.enter(
            #[inline(always)]
            || {
                while let Some(record) = records.next_record()? {
                    if encoder.is_empty() || !encoder.has_room(record) {
                        encoder.flush(&mut |block| emit(&first_key, block))?;
                        first_key = record.key.truncated(KeyRange::DECISIVE_BYTES).bytes().to_vec();
                    }
                    encoder.push(record, &mut |block| emit(&first_key, block))?;
                }
                encoder.flush(&mut |block| emit(&first_key, block))
            },
        )
    }
}

type PeekableRange<'a> = Peekable<MergedRange<'a>>;

self_cell::self_cell!(
    struct OpenCut {
        owner: Cut,
        #[not_covariant]
        dependent: PeekableRange,
    }
);

pub struct RecordStream {
    sorted: Sorted,
    source: Source,
}

enum Source {
    Merge(Option<OpenCut>, Box<Merge>),
    /// The records of each sorter's buffer come before those of the next. With the place of the
    /// next record among them.
    Ranges {
        tasks: Tasks,
        sorters: Vec<TaskSorter>,
        sorter: usize,
        record: usize,
    },
    Ended,
}

impl RecordStream {
    /// True if it is known to have no more records.
    pub fn has_ended(&self) -> bool {
        matches!(self.source, Source::Ended)
    }

    /// Lends the next record until the next call.
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        while !self.has_record() {
            if !self.refill()? {
                return Ok(None);
            }
        }
        Ok(match &mut self.source {
            Source::Merge(Some(cut), _) => cut.with_dependent_mut(|_, range| range.next()),
            Source::Ranges { sorters, sorter, record, .. } => {
                *record += 1;
                sorters[*sorter].buffer.sorted(*record - 1).next()
            }
            _ => None,
        })
    }

    #[inline(always)]
    fn has_record(&mut self) -> bool {
        match &mut self.source {
            Source::Merge(Some(cut), _) => cut.with_dependent_mut(|_, it| it.peek().is_some()),
            Source::Ranges { sorters, sorter, record, .. } => {
                *record < sorters[*sorter].buffer.len()
            }
            _ => false,
        }
    }

    /// Moves on from a cut or a buffer that is used up. Returns false at the end of all records.
    #[cold]
    fn refill(&mut self) -> Result<bool> {
        let Sorted { context, order, .. } = &self.sorted;
        match &mut self.source {
            Source::Ended => return Ok(false),
            Source::Merge(open, merge) => {
                *open = None;
                match merge.next_cut()? {
                    Some(cut) => {
                        *open =
                            Some(OpenCut::new(cut, |it| MergedRange::new(*order, it).peekable()))
                    }
                    None => self.next_step()?,
                }
            }
            Source::Ranges { sorters, sorter, record, .. } if *sorter + 1 < sorters.len() => {
                (*sorter, *record) = (*sorter + 1, 0)
            }
            Source::Ranges { tasks, sorters, sorter, record } => {
                sorters.iter_mut().for_each(|sorter| sorter.buffer.clear());
                (*sorter, *record) = (0, 0);
                let claimed = sorters.iter_mut().map_while(|it| Some((it, tasks.claim()?.1)));
                let claimed: Vec<_> = claimed.collect();
                if claimed.is_empty() {
                    return self.next_step().map(|()| true);
                }
                context
                    .for_each(claimed.into_iter(), |(it, task)| it.sort(context, task, *order))?;
            }
        }
        Ok(true)
    }

    fn next_step(&mut self) -> Result<()> {
        self.source = Source::Ended;
        let context = &*self.sorted.context.clone();
        let (threads, share) = (context.plan.threads, context.work.bytes() / context.plan.threads);
        let capacity = TaskSorter::capacity_in(context, share);
        self.source = match self.sorted.next_step(capacity, 0)? {
            None => Source::Ended,
            Some(Step::Merge(merge)) => Source::Merge(None, merge),
            Some(Step::Ranges(ranges)) => {
                let best =
                    if threads > 1 { THREAD_TASK_BYTES } else { context.plan.range_bytes as _ };
                let tasks = Tasks::new(context, ranges, capacity.min(best));
                let new_sorter = |_| TaskSorter::new(context, context.work.split(share)?);
                let sorters =
                    (0..tasks.workers(&context.plan)).map(new_sorter).collect::<Result<_>>()?;
                Source::Ranges { tasks, sorters, sorter: 0, record: 0 }
            }
        };
        Ok(())
    }
}
