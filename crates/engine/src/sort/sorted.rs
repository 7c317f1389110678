//! The last step of a sort, which yields its records a range at a time.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::buffer::Known;
use super::merge::{Merge, MergeWorker, Runs};
use super::queue::{Run, RunQueue};
use super::ranges::{Content, Range, Remedy};
use super::records::{RecordSource, SortedRecords};
use super::sorter::Collected;
use super::tasks::{TaskSorter, Tasks};
use super::{KeyRange, SortOrder, Sorter};
use crate::keys::with_vectors;
use crate::memory::Reservation;
use crate::serial::TaskTimer;
use crate::sink::{ByteSink, OrderedOutput, OrderedWriter};
use crate::{Context, Error, Result, lock};

/// The ranges that are taken from a queue at a time.
const MOST_UNQUEUED: usize = 1024;

/// Records that are ready to be gone through once, in order.
pub struct Sorted {
    pub(super) context: Arc<Context>,
    pub(super) order: SortOrder,
    /// The phase of the job's progress and its size, until it begins.
    phase: Option<(&'static str, u64)>,
    /// The records are those of these runs, then of the ranges, then of the queue's ranges.
    runs: Option<Runs>,
    ranges: VecDeque<Range>,
    queue: RunQueue,
}

/// Some next records, which one phase yields.
pub(super) enum Step {
    Merge(Box<Merge>),
    Ranges(VecDeque<Range>),
}

impl Sorter {
    /// Takes out all records. Going through them is `phase` of the job's progress.
    pub fn finish(&mut self, phase: &'static str) -> Result<Sorted> {
        let (context, queue) = (self.context().clone(), RunQueue::new(&self.context().plan));
        let mut sorted = Sorted::of_queue(context, self.order, queue, (phase, 0));
        sorted.prepend(self.collect()?, self.keys.clone(), Some(phase));
        sorted.phase = Some((phase, sorted.ranges.iter().map(|it| it.amount.loaded_bytes()).sum()));
        Ok(sorted)
    }
}

impl Sorted {
    /// Records in runs that each come after the one before.
    pub(super) fn of_queue(
        context: Arc<Context>,
        order: SortOrder,
        queue: RunQueue,
        phase: (&'static str, u64),
    ) -> Sorted {
        Sorted { context, order, phase: Some(phase), runs: None, ranges: VecDeque::new(), queue }
    }

    fn prepend(&mut self, records: Collected, keys: KeyRange, phase: Option<&'static str>) {
        match records {
            Collected::Ranges(ranges) => {
                ranges.into_iter().rev().for_each(|range| self.ranges.push_front(range))
            }
            Collected::Runs(queue) => {
                let (context, order) = (self.context.clone(), self.order);
                self.runs = Some(Runs { context, order, keys, queue, phase })
            }
        }
    }

    /// The next step for workers that can sort `capacity` at a time, and need `least_bytes` more.
    pub(super) fn next_step(&mut self, capacity: u64, least_bytes: usize) -> Result<Option<Step>> {
        self.phase.take().inspect(|&(name, bytes)| self.context.progress.begin(name, Some(bytes)));
        loop {
            if let Some(runs) = self.runs.take() {
                return Ok(Some(Step::Merge(runs.merge(least_bytes)?.into())));
            }
            while self.ranges.len() < MOST_UNQUEUED.min(self.context.plan.most_ranges.max(1))
                && let Some(Run { chain, amount }) = self.queue.pop()?
            {
                self.ranges.push_back(Range::new(Content::Own(chain), amount, Known::SORTED));
            }
            match self.ranges.iter().take_while(|range| range.fits(capacity)).count() {
                0 if self.ranges.is_empty() => return Ok(None),
                0 => self.divide(capacity)?,
                count => return Ok(Some(Step::Ranges(self.ranges.drain(..count).collect()))),
            }
        }
    }

    /// Sorts the first range anew, which is too large, and perhaps some after it.
    fn divide(&mut self, capacity: u64) -> Result<()> {
        let (remedy, context) = (self.ranges[0].remedy_for(capacity), &self.context.clone());
        let mut wave: Vec<_> = self.ranges.drain(..self.wave_len(capacity)).collect();
        let largest = wave.iter().map(|range| range.amount.records).max().unwrap_or(0);
        let bytes = wave.iter().map(|range| range.amount.loaded_bytes()).sum();
        self.ranges.front().inspect(|next| next.fetch_early(1));

        let mut sorter = match remedy {
            Remedy::MakeRuns => Sorter::with_runs(context, self.order),
            _ => Sorter::new(context, self.order),
        };
        if remedy != Remedy::MakeRuns {
            sorter.sample_ranges(&mut wave)?;
        }
        sorter.add_ranges(&mut wave, context.plan.threads)?;
        let next = if wave.len() > 1 { Remedy::DivideAlone } else { Remedy::MakeRuns };
        let mut divided = sorter.collect()?;
        match &mut divided {
            Collected::Ranges(ranges) => ranges.iter_mut().for_each(|range| {
                range.remedy = if range.amount.records > largest / 3 * 2 { next } else { remedy }
            }),
            Collected::Runs(_) => context.progress.advance(bytes),
        }
        self.prepend(divided, sorter.keys, None);
        Ok(())
    }

    /// How many ranges are sorted anew at once: as many as the pages can hold, to keep all workers busy.
    fn wave_len(&self, capacity: u64) -> usize {
        let (plan, remedy) = (&self.context.plan, self.ranges[0].remedy_for(capacity));
        let most_bytes = (plan.held_bytes as u64 / 2).min(plan.most_ranges as u64 * capacity / 3);
        // So much of ranges that fit is worth a phase of its own.
        let worthwhile = 4 * (plan.threads * plan.range_bytes) as u64;
        let (mut len, mut bytes, mut fitting_bytes) = (1, 0, 0);
        for (index, range) in self.ranges.iter().enumerate() {
            let (fits, own_bytes) = (range.fits(capacity), range.amount.loaded_bytes());
            (bytes, fitting_bytes) =
                (bytes + own_bytes, if fits { fitting_bytes + own_bytes } else { 0 });
            let is_alike = fits || range.remedy_for(capacity) == remedy;
            if remedy == Remedy::DivideAlone
                || !is_alike
                || bytes > most_bytes
                || fitting_bytes > worthwhile
            {
                break;
            }
            len = if fits { len } else { index + 1 };
        }
        len
    }

    /// Has `work` go through the ranges on all workers, in one or more phases. It gets at least
    /// `least_bytes` of memory, and must take ranges until there are no more.
    pub fn each_range<E: Send + From<Error>>(
        mut self,
        least_bytes: usize,
        work: impl Fn(&mut SortedRanges<'_>, Reservation) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let (context, order, mut first) = (&*self.context.clone(), self.order, 0);
        // The rest of a share is for a range's output, which is rarely as large.
        let share = context.work.bytes() / context.plan.threads;
        let sorter_bytes = share.saturating_sub(least_bytes) / 16 * 9;
        let capacity = TaskSorter::capacity_in(context, sorter_bytes);
        while let Some(step) = self.next_step(capacity, least_bytes)? {
            first += match step {
                Step::Merge(merge) => merge.each_range(|worker, memory| {
                    work(
                        &mut SortedRanges {
                            first,
                            largest_bytes: usize::MAX,
                            worker: Worker::Merge(worker),
                        },
                        memory,
                    )
                })?,
                Step::Ranges(ranges) => {
                    let task_bytes = capacity.min(context.plan.range_bytes as u64);
                    let largest = ranges.iter().map(Range::task_bytes).fold(task_bytes, u64::max);
                    let largest_bytes = largest as usize;
                    let tasks = Tasks::new(context, ranges, task_bytes);
                    let (threads, tasks) = (tasks.workers(&context.plan), &Mutex::new(tasks));
                    context.run(threads, |memory| {
                        let sorter = TaskSorter::new(context, memory.split(sorter_bytes)?)?;
                        let timer = TaskTimer::default();
                        let worker = Worker::Ranges { context, order, tasks, sorter, timer };
                        work(&mut SortedRanges { first, largest_bytes, worker }, memory)
                    })?;
                    lock(tasks).claimed
                }
            };
        }
        Ok(())
    }

    /// Has `write` turn each range into bytes, in parallel, and joins those in order. Mark it
    /// `#[inline(always)]` to have it compiled for AVX2 too.
    pub fn write_to<E: Send + From<Error>>(
        self,
        sink: &mut dyn ByteSink,
        write: impl Fn(SortedRecords<'_>, &mut OrderedWriter<'_, '_>) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let context = self.context.clone();
        let output = OrderedOutput::new(&context, sink);
        self.each_range(OrderedWriter::LEAST_BYTES, |ranges, memory| {
            let mut writer = OrderedWriter::new(&output, memory, ranges.largest_bytes)?;
            while let Some((number, records)) = ranges.next_range()? {
                writer.begin(number);
                with_vectors!(context.plan.simd, _ => write(records, &mut writer))?;
                writer.end()?;
            }
            Ok(())
        })
    }
}

/// One worker's part in a phase of [`Sorted::each_range`].
pub struct SortedRanges<'a> {
    /// The ranges of earlier phases.
    first: u64,
    /// No range takes more in a sort buffer.
    largest_bytes: usize,
    worker: Worker<'a>,
}

enum Worker<'a> {
    Merge(MergeWorker<'a>),
    Ranges {
        context: &'a Context,
        order: SortOrder,
        tasks: &'a Mutex<Tasks>,
        sorter: TaskSorter,
        timer: TaskTimer,
    },
}

impl SortedRanges<'_> {
    /// One more range, with its number. Those count from 0 without gaps, through all phases.
    pub fn next_range(&mut self) -> Result<Option<(u64, SortedRecords<'_>)>> {
        let range = match &mut self.worker {
            Worker::Merge(worker) => worker.next_range()?,
            Worker::Ranges { context, order, tasks, sorter, timer } => {
                timer.next_task(&context.clock);
                let Some((number, task)) = lock(tasks).claim() else { return Ok(None) };
                sorter.sort(context, task, *order)?;
                let source = RecordSource::Buffer(&sorter.buffer, 0);
                Some((number, SortedRecords::new(source, context.plan.simd)))
            }
        };
        Ok(range.map(|(number, records)| (self.first + number, records)))
    }
}
