//! The partitioned hash join. A worker takes one partition of both sides at a time, puts the build
//! side's records into a table, and looks the probe side's up.
//!
//! If they do not fit, both sides are partitioned again under a new seed. Where that does not help,
//! as with one key of a great many records, the probe side is looked up in one tableful at a time.

use std::sync::{Arc, Mutex};

use super::carried::{Carried, CarriedReader};
use super::record::RecordReader;
use super::{JoinTable, Min, Partitions, Scatter};
use crate::keys::{BATCH, Hasher, Padded};
use crate::memory::Reservation;
use crate::serial::TaskTimer;
use crate::sort::Sorter;
use crate::store::{Chain, SharedChain};
use crate::{Context, Result, lock};

/// The partitions for each worker that are on their way from the disk.
const FETCHED_AHEAD: usize = 8;

struct Pair {
    probe: SharedChain,
    build: SharedChain,
    /// The size of the build side that it was split from, if it was.
    parent_bytes: u64,
}

impl Pair {
    fn all(
        probe: &Partitions,
        build: &Partitions,
        parent_bytes: u64,
    ) -> impl Iterator<Item = Pair> {
        let members = probe.members().zip(build.members());
        members.map(move |(probe, build)| Pair { probe, build, parent_bytes })
    }

    fn fetch_early(&self, pairs: usize) {
        for side in [&self.probe, &self.build] {
            side.change(|chain| chain.fetch_early(2 * pairs));
        }
    }
}

/// Joins partitions of [carried](Scatter::add_carried) records, as a phase of the job's progress.
/// Each worker runs `work` with a joiner, and with the memory that the joiner leaves for results.
pub fn join(
    probe: Partitions,
    build: Partitions,
    keeps_unmatched: bool,
    work: impl Fn(&mut Joiner<'_>, Reservation) -> Result<()> + Sync,
) -> Result<()> {
    let (context, all_bytes) = (&probe.context().clone(), probe.bytes());
    let (plan, longest) = (&context.plan, [probe.longest_key(), build.longest_key()]);
    context.progress.begin("joining", Some(all_bytes));
    let least_table = JoinTable::least_bytes(longest[1]);
    let readers: usize = longest.map(|it| RecordReader::bytes(plan, it)).iter().sum();
    let least_bytes = 2 * (readers + least_table + Sorter::writer_bytes(plan));
    let most = plan.workers_for(all_bytes + build.bytes());
    let threads = (context.work.bytes() / least_bytes).clamp(1, most);

    let (waiting, ahead): (Vec<_>, _) =
        (Pair::all(&probe, &build, u64::MAX).collect(), FETCHED_AHEAD * threads);
    waiting.iter().rev().take(ahead + 1).for_each(|pair| pair.fetch_early(ahead));
    let waiting = &Mutex::new(waiting);
    let joined = context.run(threads, |memory| {
        let probe_reader = CarriedReader::new(plan, longest[0], &memory)?;
        let build_reader = CarriedReader::new(plan, longest[1], &memory)?;
        let for_results = memory.split(memory.bytes().saturating_sub(least_table) / 2)?;
        let table = JoinTable::new(memory, context.new_hasher())?;
        let (prober, timer) = (Prober { table, reader: probe_reader }, TaskTimer::default());
        let mut joiner = Joiner {
            context,
            waiting,
            ahead,
            keeps_unmatched,
            all_bytes,
            prober,
            build_reader,
            timer,
        };
        work(&mut joiner, for_results)
    });
    joined.map(drop)
}

/// One worker's means of joining partitions.
pub struct Joiner<'a> {
    context: &'a Arc<Context>,
    waiting: &'a Mutex<Vec<Pair>>,
    ahead: usize,
    keeps_unmatched: bool,
    /// The size of the whole probe side.
    all_bytes: u64,
    prober: Prober,
    build_reader: CarriedReader,
    timer: TaskTimer,
}

struct Prober {
    table: JoinTable,
    reader: CarriedReader,
}

impl<'a> Joiner<'a> {
    pub fn next_partition(&mut self) -> Result<Option<JoinedPartition<'_, 'a>>> {
        loop {
            self.timer.next_task(&self.context.clock);
            let mut list = lock(self.waiting);
            let Some(pair) = list.pop() else { return Ok(None) };
            list.iter().nth_back(self.ahead).inspect(|later| later.fetch_early(self.ahead));
            drop(list);
            let (probe, build) = (pair.probe.take(), pair.build.take());
            if !(probe.is_empty() || build.is_empty() && !self.keeps_unmatched) {
                let is_loaded = self.try_load(&build)?;
                if !is_loaded && build.len() < pair.parent_bytes / 4 * 3 {
                    self.split(probe, build)?;
                    continue;
                }
                self.context.progress.advance(probe.len());
                let (probe_bytes, build) = (probe.len(), (!is_loaded).then_some(build));
                let scale = self.all_bytes as f64 / probe_bytes as f64;
                return Ok(Some(JoinedPartition {
                    joiner: self,
                    probe,
                    build,
                    probe_bytes,
                    scale,
                }));
            }
            self.context.progress.advance(probe.len());
        }
    }

    fn try_load(&mut self, build: &Chain) -> Result<bool> {
        let table = &mut self.prober.table;
        let mut fits = build.len() <= table.capacity() as u64;
        table.clear();
        if fits {
            self.build_reader.read(build, |batch| {
                let mut indexes = 0..batch.keys.len;
                fits =
                    fits && indexes.all(|at| table.try_push(batch.keys.key(at), batch.record(at)));
                Ok(())
            })?;
        }
        if fits { table.index().map(|()| true) } else { Ok(false) }
    }

    fn split(&mut self, probe: Chain, build: Chain) -> Result<()> {
        let (context, bytes) = (self.context, build.len());
        // A short record takes several times as much in a table.
        let wanted = 8 * bytes / self.prober.table.capacity() as u64 + 2;
        let (count, hasher) = (wanted.min(context.plan.fan_out as u64), context.new_hasher());
        let build = scatter(build, &mut self.build_reader, &hasher, count as usize)?;
        let probe = scatter(probe, &mut self.prober.reader, &hasher, count as usize)?;
        lock(self.waiting).extend(Pair::all(&probe, &build, bytes));
        Ok(())
    }
}

fn scatter(
    chain: Chain,
    reader: &mut CarriedReader,
    hasher: &Hasher,
    count: usize,
) -> Result<Partitions> {
    let partitions = Partitions::with_count(chain.context(), hasher.clone(), count);
    let mut scatter = Scatter::<Min>::without_combining(&partitions);
    reader.read(&chain, |batch| {
        hasher.hash_batch(batch.keys);
        (0..batch.keys.len).try_for_each(|at| {
            scatter.add_carried(batch.key(at), batch.keys.hashes[at], batch.record(at))
        })
    })?;
    scatter.finish().map(|()| partitions)
}

impl Prober {
    /// Passes on the key of each record of `probe`, the record, and what the table has found of it.
    #[inline(always)]
    fn look_up(
        &mut self,
        probe: &Chain,
        mut visit: impl FnMut(Option<Padded<'_>>, Carried<'_>, &JoinTable, u64) -> Result<()>,
    ) -> Result<()> {
        let (table, mut found) = (&self.table, [0; BATCH]);
        self.reader.read(probe, |batch| {
            table.hasher().hash_batch(batch.keys);
            table.find(batch.keys, &mut found);
            found.iter().take(batch.keys.len).enumerate().try_for_each(|(at, &found)| {
                let key = batch.key(at);
                visit(key, batch.record(at), table, if key.is_some() { found } else { 0 })
            })
        })
    }

    /// The records of `probe` that the table has no match for.
    fn unmatched(&mut self, probe: &Chain) -> Result<Chain> {
        let rest = Partitions::with_count(probe.context(), self.table.hasher().clone(), 1);
        let mut scatter = Scatter::<Min>::without_combining(&rest);
        self.look_up(probe, |key, record, _, found| match found {
            0 => scatter.add_carried(key, 0, record),
            _ => Ok(()),
        })?;
        scatter.finish().map(|()| rest.take(0))
    }
}

/// Both sides' records of some keys.
pub struct JoinedPartition<'j, 'a> {
    joiner: &'j mut Joiner<'a>,
    probe: Chain,
    /// `None` if all of it is in the table.
    build: Option<Chain>,
    pub probe_bytes: u64,
    /// The whole probe side is this many times as large.
    pub scale: f64,
}

impl JoinedPartition<'_, '_> {
    /// Passes on each record of the probe side with each of its matches, in no order. If unmatched
    /// records are kept, each comes once without one.
    #[inline(always)]
    pub fn each_pair(
        &mut self,
        mut visit: impl FnMut(Carried<'_>, Option<Carried<'_>>) -> Result<()>,
    ) -> Result<()> {
        let Joiner { prober, build_reader, keeps_unmatched, .. } = &mut *self.joiner;
        let mut pair_up = |prober: &mut Prober, probe: &Chain, keeps_unmatched: bool| {
            prober.look_up(probe, |_, record, table, found| match found {
                0 if keeps_unmatched => visit(record, None),
                _ => table.records(found).try_for_each(|other| visit(record, Some(other))),
            })
        };
        let Some(build) = &self.build else {
            return pair_up(prober, &self.probe, *keeps_unmatched);
        };

        let mut unmatched = None;
        let mut round = |prober: &mut Prober| {
            prober.table.index()?;
            pair_up(prober, &self.probe, false)?;
            if *keeps_unmatched {
                unmatched = Some(prober.unmatched(unmatched.as_ref().unwrap_or(&self.probe))?);
            }
            prober.table.clear();
            Result::<()>::Ok(())
        };
        prober.table.clear();
        build_reader.read(build, |batch| {
            for at in 0..batch.keys.len {
                while !prober.table.try_push(batch.keys.key(at), batch.record(at)) {
                    round(prober)?;
                }
            }
            Ok(())
        })?;
        round(prober)?;
        prober.table.index()?;
        unmatched.map_or(Ok(()), |unmatched| pair_up(prober, &unmatched, true))
    }
}
