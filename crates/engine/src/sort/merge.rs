//! Plans merges within a memory allowance, and runs them.

use std::iter::Peekable;
use std::sync::{Arc, Mutex};

use super::cutter::{Cut, Cutter};
use super::loser_tree::MOST_RUNS;
use super::packing::{Decoder, Encoder};
use super::runs::Run;
use super::{KeyRange, MergedRange, Record, SortOrder, Sorter};
use crate::keys::with_vectors;
use crate::memory::{Pool, Reservation};
use crate::sequencer::Sequencer;
use crate::serial::Lane;
use crate::sink::{ByteSink, OrderedWriter};
use crate::store::{Chain, Cursor};
use crate::{Context, Error, Result, lock};

/// A range this large is worth handing to a thread, and its output still fits the cache.
const RANGE_BYTES: usize = 1 << 20;
/// A run's place in the cutter, and its slice, cursor and tree node in a range.
const RUN_BOOKKEEPING: usize = 512;

/// What a merge of some runs keeps in memory.
#[derive(Clone, Copy, Default)]
struct Demand {
    runs: usize,
    runs_on_disk: usize,
    large_blocks_bytes: usize,
    largest_block_bytes: usize,
}

impl Demand {
    fn with(self, run: &Run) -> Demand {
        Demand {
            runs: self.runs + 1,
            runs_on_disk: self.runs_on_disk + usize::from(run.chain.is_on_disk()),
            large_blocks_bytes: self.large_blocks_bytes + run.large_block_bytes,
            largest_block_bytes: self.largest_block_bytes.max(run.large_block_bytes),
        }
    }

    /// Each run's current block and frame, and the block that takes a range past its size.
    fn bytes(self, block_bytes: usize, threads: usize) -> usize {
        let bookkeeping = self.runs * threads * RUN_BOOKKEEPING;
        let planned =
            (self.runs + self.runs_on_disk + threads) * block_bytes + Decoder::bytes(block_bytes);
        bookkeeping + planned + self.large_blocks_bytes + threads * self.largest_block_bytes
    }
}

impl Sorter {
    /// Merges runs until one merge can take all that are left, and returns that merge, which keeps
    /// the free work memory. It begins `phase` of the job's progress.
    pub fn merge(&self, phase: &'static str) -> Result<Merge> {
        self.context.progress.begin("merging", None);
        let mut most = MOST_RUNS;
        loop {
            let (runs, demand) = self.take_runs(most)?;
            let (taken, left) = (runs.len(), lock(&self.runs).len());
            if left == 0 {
                let merge = Merge::new(self, runs, demand)?;
                self.context.progress.begin(phase, Some(merge.bytes));
                return Ok(merge);
            }
            // If less than a full merge would bring the runs down to one merge's worth, do no more.
            if most == MOST_RUNS && left + 1 < taken {
                most = left + 1;
                runs.into_iter().try_for_each(|run| lock(&self.runs).push(run))?;
                continue;
            }
            most = MOST_RUNS;
            let chain = Merge::new(self, runs, demand)?.into_chain()?;
            lock(&self.runs).push(Run { chain, large_block_bytes: demand.largest_block_bytes })?;
        }
    }

    /// Takes as many runs as one thread can merge in three quarters of the memory, and at least two.
    fn take_runs(&self, most: usize) -> Result<(Vec<Run>, Demand)> {
        let (mut waiting, Context { plan, work, .. }) = (lock(&self.runs), &*self.context);
        let (mut runs, mut demand) = (Vec::new(), Demand::default());
        while let Some(run) = waiting.peek()? {
            let wider = demand.with(run);
            let fits = wider.bytes(plan.run_block_bytes, 1) <= work.bytes() / 4 * 3;
            if runs.len() >= 2 && !(fits && runs.len() < most) {
                break;
            }
            demand = wider;
            runs.extend(waiting.pop());
        }
        Ok((runs, demand))
    }
}

/// A merge of some runs, which yields their records in order.
pub struct Merge {
    context: Arc<Context>,
    order: SortOrder,
    cutter: Mutex<Cutter>,
    threads: usize,
    /// For the workers' output buffers and encoders, and for small allocations.
    memory: Reservation,
    writer_bytes: usize,
    /// The size of the runs.
    bytes: u64,
}

impl Merge {
    fn new(sorter: &Sorter, runs: Vec<Run>, demand: Demand) -> Result<Merge> {
        let (context, order) = (sorter.context.clone(), sorter.order);
        let (block_bytes, memory) = (context.plan.run_block_bytes, context.work.rest());
        // A thread has a range's blocks of both kinds, twice that for its output, and an encoder.
        let range_bytes_for = |threads: usize| {
            let fixed = demand.bytes(block_bytes, threads) + threads * Encoder::bytes(block_bytes);
            memory.bytes().saturating_sub(fixed) / threads / 4
        };
        let mut threads = (2..=context.plan.threads).rev();
        let threads =
            threads.find(|&threads| range_bytes_for(threads) >= 2 * block_bytes).unwrap_or(1);
        let range_bytes =
            RANGE_BYTES.max(demand.runs * block_bytes / 4).min(range_bytes_for(threads)).max(1);
        let writer_bytes = (2 * range_bytes).max(OrderedWriter::LEAST_BYTES);
        let thread_bytes =
            writer_bytes + Encoder::bytes(block_bytes) + demand.runs * RUN_BOOKKEEPING;
        let for_threads = memory.split(threads * thread_bytes)?;

        let bytes = runs.iter().map(|run| run.chain.len()).sum();
        let runs = runs.into_iter().map(|Run { chain, .. }| {
            Cursor::one_of(demand.runs, &chain, &memory).map(|cursor| (chain, cursor))
        });
        let runs = runs.collect::<Result<_>>()?;
        let pool = memory.split((demand.runs + threads) * block_bytes + threads * range_bytes)?;
        let decoder = Decoder::new(Pool::new(block_bytes, pool), memory)?;
        Ok(Merge {
            cutter: Mutex::new(Cutter::new(order, sorter.keys.clone(), runs, decoder, range_bytes)),
            context,
            order,
            threads,
            memory: for_threads,
            writer_bytes,
            bytes,
        })
    }

    fn next_cut(&self, cutter: &mut Cutter) -> Result<Option<Cut>> {
        self.context.check()?;
        Ok(cutter.next()?.inspect(|cut| self.context.progress.advance(cut.bytes)))
    }

    /// Has `write` turn each range into bytes, in parallel, and joins those in order. Mark it
    /// `#[inline(always)]` to have it compiled for AVX2 too.
    pub fn write_to<E: Send + From<Error>>(
        &self,
        sink: &mut dyn ByteSink,
        write: impl Fn(MergedRange<'_>, &mut OrderedWriter<'_, '_>) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let (output, cutting) = (Sequencer::new(&self.context, sink), Lane::default());
        let work = |_| {
            let mut writer = OrderedWriter::new(&output, self.memory.split(self.writer_bytes)?)?;
            loop {
                let mut cutter = lock(&self.cutter);
                let Some(cut) = self.context.in_lane(&cutting, || self.next_cut(&mut cutter))?
                else {
                    return Ok(());
                };
                drop(cutter);
                writer.begin(cut.number);
                let range = MergedRange::new(self.order, &cut);
                with_vectors!(self.context.plan.simd, _ => write(range, &mut writer))?;
                // The cut is kept until its turn, so that each thread holds the blocks of one range.
                writer.end_holding(cut)?;
            }
        };
        self.context.run(self.threads, work).map(drop)
    }

    /// Merges on this thread into blocks, whose bytes depend on nothing but the records. `emit` gets
    /// the start of each block's first key, and the block in pieces.
    pub fn encode(&self, mut emit: impl FnMut(&[u8], &[&[u8]]) -> Result<()>) -> Result<()> {
        let mut encoder = Encoder::new(self.context.plan.run_block_bytes, &self.memory)?;
        let (mut cutter, mut first_key) = (lock(&self.cutter), Vec::new());
        while let Some(cut) = self.next_cut(&mut cutter)? {
            with_vectors!(self.context.plan.simd, _ => {
                for record in MergedRange::new(self.order, &cut) {
                    if encoder.is_empty() || !encoder.has_room(record) {
                        encoder.flush(&mut |block| emit(&first_key, block))?;
                        first_key = record.key.truncated(KeyRange::DECISIVE_BYTES).bytes().to_vec();
                    }
                    encoder.push(record, &mut |block| emit(&first_key, block))?;
                }
                Result::<()>::Ok(())
            })?;
        }
        encoder.flush(&mut |block| emit(&first_key, block))
    }

    fn into_chain(self) -> Result<Chain> {
        let mut chain = Chain::expecting(&self.context, self.bytes);
        let (block_bytes, encoders) = (self.context.plan.run_block_bytes, Mutex::new(Vec::new()));
        self.write_to(&mut chain, |mut range, writer| {
            let idle = lock(&encoders).pop();
            let mut encoder = idle.map_or_else(|| Encoder::new(block_bytes, &self.memory), Ok)?;
            let mut emit = |pieces: &[&[u8]]| pieces.iter().try_for_each(|piece| writer.put(piece));
            range.try_for_each(|record| encoder.push(record, &mut emit))?;
            encoder.flush(&mut emit)?;
            lock(&encoders).push(encoder);
            Ok::<_, Error>(())
        })?;
        Ok(chain)
    }

    /// The records one by one, merged on the caller's thread.
    pub fn into_stream(self) -> RecordStream {
        RecordStream { range: None, merge: self }
    }
}

type PeekableRange<'a> = Peekable<MergedRange<'a>>;

self_cell::self_cell!(
    struct OpenRange {
        owner: Cut,
        #[not_covariant]
        dependent: PeekableRange,
    }
);

pub struct RecordStream {
    range: Option<OpenRange>,
    merge: Merge,
}

impl RecordStream {
    /// Lends the next record until the next call.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        let has_more = |open: &mut OpenRange| open.with_dependent_mut(|_, it| it.peek().is_some());
        while !self.range.as_mut().is_some_and(has_more) {
            self.range = None;
            let Some(cut) = self.merge.next_cut(&mut lock(&self.merge.cutter))? else { break };
            let order = self.merge.order;
            self.range = Some(OpenRange::new(cut, |cut| MergedRange::new(order, cut).peekable()));
        }
        Ok(self.range.as_mut().and_then(|open| open.with_dependent_mut(|_, range| range.next())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Plan;
    use crate::keys::{PADDING, Padded};
    use crate::sort::Sorter;

    /// Each key is a run of its own.
    fn merged(keys: &[[u8; 2]], order: SortOrder) -> Vec<[u8; 2]> {
        let plan = Plan::new(64 << 20, 0, 1).unwrap();
        let plan = Plan { run_block_bytes: 2048, page_bytes: 1024, ..plan };
        let context = Context::for_test(plan);
        let (sorter, mut found) = (Sorter::new(&context, order), Vec::new());
        for key in keys {
            let mut writer = sorter.writer(context.work.split(8192).unwrap()).unwrap();
            writer.push(Padded::new(&[key, &[0; PADDING][..]].concat(), 0, 2), &[]).unwrap();
            writer.finish().unwrap();
        }
        let mut records = sorter.merge("merging").unwrap().into_stream();
        while let Some(record) = records.next_record().unwrap() {
            found.push(*record.key.bytes().first_chunk().unwrap());
        }
        found
    }

    #[test]
    fn any_number_of_runs_merge() {
        let mut rng = fastrand::Rng::with_seed(1);
        for runs in [0, 1, 3, MOST_RUNS, MOST_RUNS + 1] {
            let keys: Vec<_> = (0..runs).map(|_| rng.u16(..5000).to_be_bytes()).collect();
            let mut expected = keys.clone();
            expected.sort();
            assert_eq!(merged(&keys, SortOrder::default()), expected);
            expected.dedup();
            expected.reverse();
            let order = SortOrder { descending: true, unique: true, limit: None };
            assert_eq!(merged(&keys, order), expected);
        }
    }
}
