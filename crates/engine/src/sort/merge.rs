//! Plans merges within a memory allowance, and runs them.

use std::sync::{Arc, Mutex};

use rustix::param::page_size;

use super::block::lone_block_bytes;
use super::cutter::{Cut, Cutter};
use super::loser_tree::{MOST_RUNS, MergedRange};
use super::packing::{Decoder, Encoder};
use super::queue::{Run, RunQueue};
use super::records::{RecordSource, SortedRecords};
use super::{Duplicates, KeyRange, SortOrder};
use crate::memory::{Pool, Reservation};
use crate::sequencer::Sequencer;
use crate::serial::Lane;
use crate::sink::{OrderedOutput, OrderedWriter};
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
    longest_record: usize,
}

impl Demand {
    fn with(self, run: &Run) -> Demand {
        let longest = run.amount.longest as usize;
        let is_large = lone_block_bytes(longest) > run.chain.context().plan.run_block_bytes;
        let large_block_bytes =
            if is_large { lone_block_bytes(longest).next_multiple_of(page_size()) } else { 0 };
        Demand {
            longest_record: self.longest_record.max(longest),
            runs: self.runs + 1,
            runs_on_disk: self.runs_on_disk + usize::from(run.chain.is_on_disk()),
            large_blocks_bytes: self.large_blocks_bytes + large_block_bytes,
            largest_block_bytes: self.largest_block_bytes.max(large_block_bytes),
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

/// Runs that are yet to be merged.
pub(super) struct Runs {
    pub context: Arc<Context>,
    pub order: SortOrder,
    /// The merge passes over the records outside it.
    pub keys: KeyRange,
    pub queue: RunQueue,
    /// The phase of the job's progress that the last merge is, unless it is part of a larger one.
    pub phase: Option<&'static str>,
}

impl Runs {
    /// Merges runs until one merge can take all that are left, and returns that merge. It keeps the
    /// free work memory, and has at least `least_bytes` of it for each worker.
    pub fn merge(mut self, least_bytes: usize) -> Result<Merge> {
        self.phase.inspect(|_| self.context.progress.begin("merging", None));
        let mut most = MOST_RUNS;
        loop {
            let (runs, demand) = self.take(most)?;
            let (taken, left) = (runs.len(), self.queue.len());
            if left == 0 {
                let merge = Merge::new(&self, runs, demand, least_bytes)?;
                self.phase.inspect(|phase| self.context.progress.begin(phase, Some(merge.bytes)));
                return Ok(merge);
            }
            // If less than a full merge would bring the runs down to one merge's worth, do no more.
            if most == MOST_RUNS && left + 1 < taken {
                most = left + 1;
                runs.into_iter().try_for_each(|run| self.queue.push(run))?;
                continue;
            }
            most = MOST_RUNS;
            let for_encoder = Encoder::bytes(self.context.plan.run_block_bytes);
            let chain = Merge::new(&self, runs, demand, for_encoder)?.into_chain()?;
            self.queue.push(Run::new(chain, demand.longest_record))?;
        }
    }

    /// Takes as many runs as one thread can merge in three quarters of the memory, and at least two.
    fn take(&mut self, most: usize) -> Result<(Vec<Run>, Demand)> {
        let Context { plan, work, .. } = &*self.context;
        let (mut runs, mut demand) = (Vec::new(), Demand::default());
        while let Some(run) = self.queue.peek()? {
            let wider = demand.with(run);
            let fits = wider.bytes(plan.run_block_bytes, 1) <= work.bytes() / 4 * 3;
            if runs.len() >= 2 && !(fits && runs.len() < most) {
                break;
            }
            demand = wider;
            runs.extend(self.queue.pop()?);
        }
        Ok((runs, demand))
    }
}

/// A merge of some runs, which yields their records in order.
pub(super) struct Merge {
    context: Arc<Context>,
    pub order: SortOrder,
    cutter: Mutex<Cutter>,
    cutting: Lane,
    threads: usize,
    /// For the workers' own use, and for small allocations.
    memory: Reservation,
    worker_bytes: usize,
    /// The size of the runs, and whether the job's progress counts that.
    bytes: u64,
    is_phase: bool,
}

impl Merge {
    fn new(all: &Runs, runs: Vec<Run>, demand: Demand, least_bytes: usize) -> Result<Merge> {
        let (context, order) = (all.context.clone(), all.order);
        let (block_bytes, memory) = (context.plan.run_block_bytes, context.work.rest());
        // A thread has a range's blocks of both kinds, and twice that for its output.
        let range_bytes_for = |threads: usize| {
            let fixed = demand.bytes(block_bytes, threads) + threads * least_bytes;
            memory.bytes().saturating_sub(fixed) / threads / 4
        };
        let bytes = runs.iter().map(|run| run.chain.len()).sum();
        let mut threads = (2..=context.plan.workers_for(bytes)).rev();
        let threads =
            threads.find(|&threads| range_bytes_for(threads) >= 2 * block_bytes).unwrap_or(1);
        let range_bytes =
            RANGE_BYTES.max(demand.runs * block_bytes / 4).min(range_bytes_for(threads)).max(1);
        let worker_bytes = least_bytes + (2 * range_bytes).max(OrderedWriter::LEAST_BYTES);
        let for_threads = memory.split(threads * (worker_bytes + demand.runs * RUN_BOOKKEEPING))?;

        let runs = runs.into_iter().map(|Run { chain, .. }| {
            Cursor::one_of(demand.runs, &chain, &memory).map(|cursor| (chain, cursor))
        });
        let runs = runs.collect::<Result<_>>()?;
        let pool = memory.split((demand.runs + threads) * block_bytes + threads * range_bytes)?;
        let decoder = Decoder::new(Pool::new(block_bytes, pool), memory)?;
        Ok(Merge {
            cutter: Mutex::new(Cutter::new(order, all.keys.clone(), runs, decoder, range_bytes)),
            cutting: Lane::default(),
            context,
            order,
            threads,
            memory: for_threads,
            worker_bytes,
            bytes,
            is_phase: all.phase.is_some(),
        })
    }

    pub fn next_cut(&self) -> Result<Option<Cut>> {
        self.context.check()?;
        let mut cutter = lock(&self.cutter);
        let cut = self.context.in_lane(&self.cutting, || cutter.next())?;
        if let (Some(cut), Some(_), Duplicates::Drop) =
            (&cut, self.order.limit, self.order.duplicates)
        {
            // Duplicates do not count toward the limit.
            cutter.recount(cut.preceding + MergedRange::new(self.order, cut).count() as u64);
        }
        cut.iter()
            .filter(|_| self.is_phase)
            .for_each(|cut| self.context.progress.advance(cut.bytes));
        Ok(cut)
    }

    /// Runs `work` on the merge's workers, and returns the number of ranges.
    pub fn each_range<E: Send + From<Error>>(
        &self,
        work: impl Fn(MergeWorker<'_>, Reservation) -> Result<(), E> + Sync,
    ) -> Result<u64, E> {
        let released = Sequencer::new(&self.context, 0);
        self.context.run(self.threads, |_| {
            let worker = MergeWorker { merge: self, released: &released, cut: None };
            work(worker, self.memory.split(self.worker_bytes)?)
        })?;
        Ok(released.into_inner())
    }

    fn into_chain(self) -> Result<Chain> {
        let mut chain = Chain::expecting(&self.context, self.bytes);
        let output = OrderedOutput::new(&self.context, &mut chain);
        self.each_range(|mut worker, memory| {
            let mut encoder = Encoder::new(self.context.plan.run_block_bytes, &memory)?;
            let mut writer = OrderedWriter::new(&output, memory, usize::MAX)?;
            while let Some((number, records)) = worker.next_range()? {
                writer.begin(number);
                let mut emit = |pieces: &[&[u8]]| pieces.iter().try_for_each(|it| writer.put(it));
                records.encode(self.order.duplicates, &mut encoder, &mut emit)?;
                writer.end()?;
            }
            Ok::<_, Error>(())
        })?;
        drop(output);
        Ok(chain)
    }
}

/// One worker's part in a merge.
pub(super) struct MergeWorker<'a> {
    merge: &'a Merge,
    /// Counts the cuts that have been dropped.
    released: &'a Sequencer<'a, u64>,
    cut: Option<Cut>,
}

impl MergeWorker<'_> {
    pub fn next_range(&mut self) -> Result<Option<(u64, SortedRecords<'_>)>> {
        // Cuts go in order. An old one would keep a block of every run that the cutter has left.
        if let Some(cut) = self.cut.take() {
            let mut turn = self.released.turn(cut.number);
            *turn.get()? += 1;
            drop(cut);
            turn.pass()?;
        }
        self.cut = self.merge.next_cut()?;
        Ok(self.cut.as_ref().map(|cut| {
            let source = RecordSource::Merge(MergedRange::new(self.merge.order, cut));
            (cut.number, SortedRecords::new(source, self.merge.context.plan.simd))
        }))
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
        let (mut sorter, mut found) = (Sorter::with_runs(&context, order), Vec::new());
        for key in keys {
            let mut writer = sorter.writer(context.work.split(8192).unwrap()).unwrap();
            writer.push(Padded::new(&[key, &[0; PADDING][..]].concat(), 0, 2), &[]).unwrap();
            writer.finish().unwrap();
        }
        let mut records = sorter.finish("merging").unwrap().into_stream().unwrap();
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
            let order = SortOrder { descending: true, duplicates: Duplicates::Drop, limit: None };
            assert_eq!(merged(&keys, order), expected);
        }
    }
}
