//! Plans merges within a memory allowance, and runs them.

use std::sync::{Arc, Mutex};

use super::cutter::Cutter;
use super::loser_tree::MOST_RUNS;
use super::packing::{Decoder, Encoder};
use super::runs::{Run, Runs};
use super::{MergedRange, SortOrder};
use crate::keys::with_vectors;
use crate::memory::Pool;
use crate::sequencer::{ByteSink, OrderedWriter, Sequencer};
use crate::serial::Lane;
use crate::store::Chain;
use crate::{Context, Error, Result, lock};

/// A part this large is worth handing to a thread, and its output still fits the cache.
const RANGE_BYTES: usize = 1 << 20;
/// A run's place in the cutter, and its slice, cursor and tree node in a part.
const RUN_BOOKKEEPING: usize = 512;

/// Runs that wait to be merged.
pub struct Sorted {
    context: Arc<Context>,
    order: SortOrder,
    runs: Runs,
}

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

    /// Each run's current block and frame, and the block that takes a part past its size.
    fn bytes(self, block_bytes: usize, threads: usize) -> usize {
        let bookkeeping = self.runs * threads * RUN_BOOKKEEPING;
        let planned =
            (self.runs + self.runs_on_disk + threads) * block_bytes + Decoder::bytes(block_bytes);
        bookkeeping + planned + self.large_blocks_bytes + threads * self.largest_block_bytes
    }
}

impl Sorted {
    pub(super) fn new(context: Arc<Context>, order: SortOrder, runs: Runs) -> Sorted {
        Sorted { context, order, runs }
    }

    /// Merges runs until one merge of `bytes` can take all that are left, and returns that merge.
    pub fn merge(mut self, bytes: usize) -> Result<Merge> {
        let mut most = MOST_RUNS;
        loop {
            let (runs, demand) = self.take_runs(bytes, most)?;
            let (taken, left) = (runs.len(), self.runs.len());
            if left == 0 {
                return Merge::new(&self.context, self.order, runs, demand, bytes);
            }
            // If less than a full merge would bring the runs down to one merge's worth, do no more.
            if most == MOST_RUNS && left + 1 < taken {
                most = left + 1;
                runs.into_iter().try_for_each(|run| self.runs.push(run))?;
                continue;
            }
            most = MOST_RUNS;
            let merge = Merge::new(&self.context, self.order, runs, demand, bytes)?;
            let chain = merge.into_chain()?;
            self.runs.push(Run { chain, large_block_bytes: demand.largest_block_bytes })?;
        }
    }

    /// Takes as many runs as one thread can merge in three quarters of `bytes`, and at least two.
    fn take_runs(&mut self, bytes: usize, most: usize) -> Result<(Vec<Run>, Demand)> {
        let (mut runs, mut demand) = (Vec::new(), Demand::default());
        while let Some(run) = self.runs.peek()? {
            let wider = demand.with(run);
            let fits = wider.bytes(self.context.plan.run_block_bytes, 1) <= bytes / 4 * 3;
            if runs.len() >= 2 && !(fits && runs.len() < most) {
                break;
            }
            demand = wider;
            runs.extend(self.runs.pop());
        }
        Ok((runs, demand))
    }
}

/// The last merge, which yields all records in order.
pub struct Merge {
    context: Arc<Context>,
    order: SortOrder,
    cutter: Mutex<Cutter>,
    threads: usize,
    range_bytes: usize,
    bytes: u64,
}

impl Merge {
    fn new(
        context: &Arc<Context>,
        order: SortOrder,
        runs: Vec<Run>,
        demand: Demand,
        bytes: usize,
    ) -> Result<Merge> {
        let block_bytes = context.plan.run_block_bytes;
        // A thread has a part's blocks of both kinds, twice that for its output, and an encoder.
        let range_bytes_for = |threads: usize| {
            let fixed = demand.bytes(block_bytes, threads) + threads * Encoder::bytes(block_bytes);
            bytes.saturating_sub(fixed) / threads / 4
        };
        let mut threads = (2..=context.plan.threads).rev();
        let threads =
            threads.find(|&threads| range_bytes_for(threads) >= 2 * block_bytes).unwrap_or(1);
        let range_bytes =
            RANGE_BYTES.max(demand.runs * block_bytes / 4).min(range_bytes_for(threads)).max(1);

        let pool =
            Pool::new(block_bytes, (demand.runs + threads) * block_bytes + threads * range_bytes);
        let bytes = runs.iter().map(|run| run.chain.len()).sum();
        let cutter = Mutex::new(Cutter::new(order, runs, Decoder::new(pool)?, range_bytes));
        Ok(Merge { context: context.clone(), order, cutter, threads, range_bytes, bytes })
    }

    /// The size of the runs. The parts' sizes add up to about this.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Has `write` turn each part into bytes, in parallel, and joins those in order. Mark it
    /// `#[inline(always)]` to have it compiled for AVX2 too.
    pub fn write_to<E: Send + From<Error>>(
        self,
        sink: &mut dyn ByteSink,
        write: impl Fn(MergedRange<'_>, &mut OrderedWriter<'_, '_>) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let (output, cutting) = (Sequencer::new(&self.context, sink), Lane::default());
        let work = || {
            let mut writer = OrderedWriter::new(&output, 2 * self.range_bytes)?;
            loop {
                self.context.check()?;
                let mut cutter = lock(&self.cutter);
                let Some(cut) = cutting.time(&self.context, || cutter.next())? else {
                    return Ok(());
                };
                drop(cutter);
                writer.begin(cut.number);
                let range = MergedRange::new(self.order, &cut);
                with_vectors!(self.context.plan.simd, _ => write(range, &mut writer))?;
                // The cut is kept until its turn, so that only each thread's own part holds blocks.
                writer.end_holding(cut)?;
            }
        };
        self.context.run(self.threads, work).map(drop)
    }

    /// Passes each part to `visit`, on this thread.
    pub fn for_each_range<E: From<Error>>(
        self,
        mut visit: impl FnMut(MergedRange<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut cutter = lock(&self.cutter);
        while let Some(cut) = cutter.next()? {
            visit(MergedRange::new(self.order, &cut))?;
        }
        Ok(())
    }

    fn into_chain(self) -> Result<Chain> {
        let mut chain = Chain::expecting(&self.context, self.bytes);
        let block_bytes = self.context.plan.run_block_bytes;
        let encoders = Mutex::new(Vec::new());
        self.write_to(&mut chain, |mut range, writer| {
            let mut encoder =
                lock(&encoders).pop().map_or_else(|| Encoder::new(block_bytes), Ok)?;
            let mut emit = |pieces: &[&[u8]]| pieces.iter().try_for_each(|piece| writer.put(piece));
            range.try_for_each(|record| encoder.push(record, &mut emit))?;
            encoder.flush(&mut emit)?;
            lock(&encoders).push(encoder);
            Ok::<_, Error>(())
        })?;
        Ok(chain)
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
        let context = Context::new(plan, std::env::temp_dir());
        let (sorter, mut found) = (Sorter::new(&context, order), Vec::new());
        for key in keys {
            let mut writer = sorter.writer(0).unwrap();
            writer.push(Padded::new(&[key, &[0; PADDING][..]].concat(), 0, 2), &[]).unwrap();
            writer.finish().unwrap();
        }
        let merge = sorter.finish().merge(context.plan.work_bytes).unwrap();
        let collected = merge.for_each_range(|range| {
            found.extend(range.map(|record| *record.key.bytes().first_chunk::<2>().unwrap()));
            Ok::<_, Error>(())
        });
        collected.map(|()| found).unwrap()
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
