//! Takes in the records of a sort, and sends them to ranges or to runs.

use std::mem;
use std::sync::{Arc, Mutex, OnceLock};

use super::buffer::{Known, SortBuffer};
use super::packing::Encoder;
use super::queue::{Run, RunQueue};
use super::ranges::{Content, Range, RangeWriter, Ranges};
use super::reader::{BlockReader, Pass};
use super::runs::RunWriter;
use super::sample::{Sample, decisive};
use super::{KeyRange, Normalized, Record, SortOrder};
use crate::keys::{BATCH, Batch, PADDING, Padded};
use crate::memory::Reservation;
use crate::serial::Lane;
use crate::store::Chain;
use crate::{Context, Plan, Result, lock};

/// Collects the records of all workers.
pub struct Sorter {
    context: Arc<Context>,
    pub order: SortOrder,
    /// A merge of [added runs](Sorter::add_run) passes over the records outside it.
    pub keys: KeyRange,
    sample: Mutex<Sample>,
    sampling: Lane,
    /// Locked while a sample is drawn from the first group.
    has_had_group: Mutex<bool>,
    /// Set once the method has been chosen; to `None` for runs.
    ranges: OnceLock<Option<Ranges>>,
    runs: Mutex<RunQueue>,
}

/// All of a sort's records.
pub(super) enum Collected {
    Ranges(Vec<Range>),
    Runs(RunQueue),
}

impl Sorter {
    pub fn new(context: &Arc<Context>, order: SortOrder) -> Sorter {
        Sorter {
            context: context.clone(),
            order,
            keys: KeyRange { descending: order.descending, ..KeyRange::default() },
            sample: Mutex::new(Sample::new(context)),
            sampling: Lane::default(),
            has_had_group: Mutex::new(false),
            // Under a limit, each run rules most later records out.
            ranges: if order.limit.is_some() { None.into() } else { OnceLock::new() },
            runs: Mutex::new(RunQueue::new(&context.plan)),
        }
    }

    /// A sorter that makes runs. Its [stream](super::Sorted::into_stream) starts no threads.
    pub fn with_runs(context: &Arc<Context>, order: SortOrder) -> Sorter {
        Sorter { ranges: None.into(), ..Sorter::new(context, order) }
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// Says about how many records will come in all, which sets the number of ranges.
    pub fn expect(&self, records: u64) {
        lock(&self.sample).expected = Some(records);
    }

    /// The least memory for a [writer](Sorter::writer).
    pub fn writer_bytes(plan: &Plan) -> usize {
        plan.run_block_bytes + Encoder::bytes(plan.run_block_bytes)
    }

    pub fn writer(&self, memory: Reservation) -> Result<SortWriter<'_>> {
        let mut router = Router { sorter: self, memory, target: Target::None, is_sampling: false };
        let staged_bytes = match self.ranges.get() {
            Some(None) => router.aim().map(|()| 0)?,
            _ => self.context.plan.run_block_bytes,
        };
        Ok(SortWriter { staged: SortBuffer::new(router.memory.split(staged_bytes)?)?, router })
    }

    /// A writer whose records are not sorted, but only show where the splitters belong. They should
    /// be drawn evenly from all records. It must be finished before any other writer is used.
    pub fn sampler(&self, memory: Reservation) -> Result<SortWriter<'_>> {
        lock(&self.sample).is_drawn = true;
        let staged = SortBuffer::new(memory.split(self.context.plan.run_block_bytes)?)?;
        let router = Router { sorter: self, memory, target: Target::None, is_sampling: true };
        Ok(SortWriter { staged, router })
    }

    /// Adds a run of blocks that [`Sorted::encode`](super::Sorted::encode) made in another task, in
    /// which no record has more than `longest` bytes.
    pub fn add_run(&self, chain: Chain, longest: usize) -> Result<()> {
        lock(&self.runs).push(Run::new(chain, longest))
    }

    /// Takes out all records. If some are in runs, the others are put into runs too.
    pub(super) fn collect(&mut self) -> Result<Collected> {
        let sample = mem::replace(&mut *lock(&self.sample), Sample::new(&self.context));
        let mut loose = Vec::new();
        if !sample.is_drawn && sample.amount.records > 0 {
            loose.push(Range::new(Content::Own(sample.chain), sample.amount, Known::default()));
        }
        if let Some(Some(_)) = self.ranges.get() {
            self.add_ranges(&mut mem::take(&mut loose), 1)?;
        }
        if let Some(Some(ranges)) = self.ranges.take() {
            loose = ranges.into_list(self.order.duplicates)?;
        }
        if lock(&self.runs).len() == 0 {
            return Ok(Collected::Ranges(loose));
        }
        self.ranges = None.into();
        self.add_ranges(&mut loose, self.context.plan.threads)?;
        Ok(Collected::Runs(mem::replace(&mut lock(&self.runs), RunQueue::new(&self.context.plan))))
    }

    /// Moves the records of some ranges here, on at most `threads` workers.
    pub(super) fn add_ranges(&self, ranges: &mut [Range], threads: usize) -> Result<()> {
        self.read(ranges, threads, true, |pass, reader, memory| {
            let mut writer = self.writer(memory)?;
            pass.read(reader, |records| writer.router.add(records))?;
            writer.finish()
        })
    }

    /// Draws a sample of some ranges.
    pub(super) fn sample_ranges(&self, ranges: &mut [Range]) -> Result<()> {
        let records: u64 = ranges.iter().map(|range| range.amount.records).sum();
        let bytes = ranges.iter().map(|range| range.amount.loaded_bytes()).sum();
        lock(&self.sample).begin_drawing(records, Some(bytes));
        self.expect(records);
        self.read(ranges, self.context.plan.threads, false, |pass, reader, memory| {
            let mut sampler = self.sampler(memory)?;
            pass.read(reader, |records| sampler.router.add(records))?;
            sampler.finish()
        })
    }

    fn read(
        &self,
        ranges: &mut [Range],
        threads: usize,
        is_last: bool,
        work: impl Fn(&Pass<'_>, &mut BlockReader, Reservation) -> Result<()> + Sync,
    ) -> Result<()> {
        let (context, plan) = (&*self.context, &self.context.plan);
        let Some(longest) = ranges.iter().map(|it| it.amount.longest as usize).max() else {
            return Ok(());
        };
        let least_bytes = BlockReader::bytes(plan, longest) + Sorter::writer_bytes(plan);
        let pass = Pass::new(context, ranges, is_last);
        let threads = (context.work.bytes() / (2 * least_bytes)).clamp(1, threads);
        let read = context.run(threads, |memory| {
            work(&pass, &mut BlockReader::new(plan, longest, &memory)?, memory)
        });
        read.map(drop)
    }
}

/// One worker's way into a [`Sorter`]. Nothing is complete until [`SortWriter::finish`].
pub struct SortWriter<'a> {
    /// Records wait here, so that a batch of them can be classified at once.
    staged: SortBuffer,
    router: Router<'a>,
}

impl SortWriter<'_> {
    /// Adds a record whose tail is made of the given pieces.
    #[inline]
    pub fn push(&mut self, key: Padded<'_>, tail: &[&[u8]]) -> Result<()> {
        self.push_with_head(&Normalized::default(), key, tail)
    }

    /// Adds a record whose key is `head` and then `key`.
    #[inline]
    pub fn push_with_head(
        &mut self,
        head: &Normalized,
        key: Padded<'_>,
        tail: &[&[u8]],
    ) -> Result<()> {
        if let Target::Runs(writer) = &mut self.router.target {
            return writer.push(head, key, tail);
        }
        if self.staged.len() < BATCH && self.staged.try_push(head, key, tail) {
            return Ok(());
        }
        self.push_to_new_batch(head, key, tail)
    }

    /// Has `push` add a group of at most `records`, of which all records are about `scale` times as
    /// many. A sort's first group is pushed twice, the first time as its sample: the groups of a
    /// fold are alike, but the first records of one are those that came first in the input.
    pub fn push_group<T>(
        &mut self,
        records: u64,
        scale: f64,
        mut push: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let Sorter { context, sample, ranges, has_had_group, .. } = self.router.sorter;
        let mut has_had_group = lock(has_had_group);
        if !mem::replace(&mut *has_had_group, true) && ranges.get().is_none() {
            lock(sample).begin_drawing(records, None);
            self.router.is_sampling = true;
            context.in_lane(&Lane::default(), || push(self).and_then(|_| self.flush()))?;
            self.router.is_sampling = false;
            lock(sample).end_drawing(scale);
        }
        drop(has_had_group);
        push(self)
    }

    /// Adds a record for each key of a batch, all with the same short tail.
    pub fn push_batch(&mut self, batch: &Batch<'_>, tail: &[&[u8]]) -> Result<()> {
        let (mut padded, mut len) = ([0; 2 * PADDING], 0);
        for piece in tail {
            padded[len..][..piece.len()].copy_from_slice(piece);
            len += piece.len();
        }
        let tail = Padded::new(&padded, 0, len);
        let mut records = [Record { key: Padded::EMPTY, tail }; BATCH];
        (0..batch.len).zip(&mut records).for_each(|(index, record)| record.key = batch.key(index));
        self.router.add(&records[..batch.len])
    }

    #[inline(never)]
    fn push_to_new_batch(
        &mut self,
        head: &Normalized,
        key: Padded<'_>,
        tail: &[&[u8]],
    ) -> Result<()> {
        self.flush()?;
        if self.staged.try_push(head, key, tail) {
            return Ok(());
        }
        let tail_start: Vec<_> = tail.iter().copied().flatten().copied().take(32).collect();
        let key_start = decisive(Record { key, tail: Padded::EMPTY }).key;
        assert!(self.staged.try_push(head, key_start, &[&tail_start]));
        if self.router.is_sampling {
            return Ok(());
        }
        let start = self.staged.unsorted().next().expect("it has been pushed");
        self.router.add_long(start, head, key, tail)?;
        self.staged.clear();
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.staged.in_batches(|records| self.router.add(records))?;
        self.staged.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.router.target.finish()
    }
}

/// Sends a worker's records where they go for now.
struct Router<'a> {
    sorter: &'a Sorter,
    memory: Reservation,
    target: Target<'a>,
    is_sampling: bool,
}

enum Target<'a> {
    None,
    Sample(Encoder),
    Ranges(RangeWriter<'a>),
    Runs(RunWriter<'a>),
}

impl Target<'_> {
    fn finish(self) -> Result<()> {
        match self {
            Target::None | Target::Sample(_) => Ok(()),
            Target::Ranges(writer) => writer.finish(),
            Target::Runs(writer) => writer.finish(),
        }
    }
}

impl Router<'_> {
    fn add(&mut self, records: &[Record<'_>]) -> Result<()> {
        let Sorter { context, sample, sampling, ranges, .. } = self.sorter;
        loop {
            match &mut self.target {
                Target::Ranges(writer) if !writer.ranges.is_lopsided() => {
                    return writer.add(records);
                }
                Target::Runs(writer) => {
                    let head = &Normalized::default();
                    let mut records = records.iter();
                    return records
                        .try_for_each(|it| writer.push(head, it.key, &[it.tail.bytes()]));
                }
                Target::None if ranges.get().is_none() || self.is_sampling => {
                    let encoder = Encoder::new(context.plan.run_block_bytes, &self.memory)?;
                    self.target = Target::Sample(encoder);
                }
                Target::Sample(encoder) => {
                    let mut sample = lock(sample);
                    let fits = |record: &Record<'_>| record.len() <= context.plan.run_block_bytes;
                    let is_open = ranges.get().is_none() && !sample.is_drawn && !sample.is_enough();
                    if self.is_sampling || is_open && records.iter().all(fits) {
                        return context.in_lane(sampling, || sample.add(records, encoder));
                    }
                    drop(sample);
                    self.aim()?;
                }
                Target::None | Target::Ranges(_) => self.aim()?,
            }
        }
    }

    /// Adds a record that is longer than a block. `start` is enough of it to classify it.
    fn add_long(
        &mut self,
        start: Record<'_>,
        head: &Normalized,
        key: Padded<'_>,
        tail: &[&[u8]],
    ) -> Result<()> {
        loop {
            match &mut self.target {
                Target::Ranges(writer) if !writer.ranges.is_lopsided() => {
                    return writer.add_long(start, &[head.as_slice(), key.bytes()], tail);
                }
                Target::Runs(writer) => return writer.push(head, key, tail),
                _ => self.aim()?,
            }
        }
    }

    /// Turns to the sort's ranges or its runs, and chooses between them if no one has.
    fn aim(&mut self) -> Result<()> {
        let Sorter { context, order, sample, sampling, ranges, runs, .. } = self.sorter;
        mem::replace(&mut self.target, Target::None).finish()?;
        let sample = lock(sample);
        if ranges.get().is_none() {
            let splitters = context.in_lane(sampling, || sample.splitters(*order, &self.memory))?;
            ranges.get_or_init(|| splitters.map(|splitters| Ranges::new(context, splitters)));
        }
        drop(sample);
        self.target = match ranges.get().and_then(Option::as_ref).filter(|it| !it.is_lopsided()) {
            Some(ranges) => Target::Ranges(RangeWriter::new(ranges, self.memory.rest())?),
            None => Target::Runs(RunWriter::new(context, *order, runs, self.memory.rest())?),
        };
        Ok(())
    }
}
