//! Aggregates partitions, one to a worker at a time.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::record::RecordReader;
use super::scatter::OpenPages;
use super::{Aggregate, Found, HashTable, Partitions};
use crate::keys::Padded;
use crate::memory::Reservation;
use crate::serial::TaskTimer;
use crate::store::{Chain, SharedChain};
use crate::{Context, Error, Result, lock};

/// The partitions for each worker that are on their way from the disk.
const FETCHED_AHEAD: usize = 16;

/// Folds all partitions, as a phase of the job's progress. Each worker runs `work` with a reducer,
/// and with the memory that the reducer leaves for results.
pub fn fold<A: Aggregate, T: Send, E: Send + From<Error>>(
    partitions: Partitions,
    aggregate: A,
    phase: &'static str,
    work: impl Fn(&mut Reducer<'_, A>, Reservation) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let (context, longest_key) = (&partitions.context().clone(), partitions.longest_key());
    let all_bytes = partitions.bytes();
    context.progress.begin(phase, Some(all_bytes));
    // A worker has a long key in its reader and in its table, and as much again to spare.
    let threads =
        (context.work.bytes() / (4 * longest_key)).clamp(1, context.plan.workers_for(all_bytes));
    let (waiting, ahead) = (partitions.into_chains(), FETCHED_AHEAD * threads);
    waiting.iter().rev().take(ahead + 1).for_each(|it| it.change(|it| it.fetch_early(ahead)));
    let waiting = &Mutex::new(waiting);
    context.run(threads, |memory| {
        let reader = RecordReader::new::<A>(&context.plan, longest_key, &memory)?;
        let for_results = memory.split(memory.bytes().saturating_sub(longest_key) / 2)?;
        let table = HashTable::new(aggregate, memory, longest_key, context.new_hasher())?;
        let (found, timer) = (Found::default(), TaskTimer::default());
        work(
            &mut Reducer { context, waiting, ahead, reader, table, found, timer, all_bytes },
            for_results,
        )
    })
}

/// One worker's means of folding partitions.
pub struct Reducer<'a, A> {
    context: &'a Arc<Context>,
    /// The newest is taken first, which keeps the list short when partitions are split again.
    waiting: &'a Mutex<Vec<SharedChain>>,
    /// How far down that list the disk is reading ahead.
    ahead: usize,
    reader: RecordReader,
    table: HashTable<A>,
    found: Found,
    timer: TaskTimer,
    /// The size of all partitions.
    all_bytes: u64,
}

impl<A: Aggregate> Reducer<'_, A> {
    /// Folds one more partition, or as much of it as fits.
    pub fn next_partition(&mut self) -> Result<Option<Groups<'_, A>>> {
        let Reducer { context, waiting, ahead, reader, table, found, timer, all_bytes } = self;
        timer.next_task(&context.clock);
        let mut list = lock(waiting);
        let Some(chain) = list.pop() else { return Ok(None) };
        list.iter().nth_back(*ahead).inspect(|later| later.change(|it| it.fetch_early(*ahead)));
        drop(list);
        let chain = chain.take();
        context.progress.advance(chain.len());
        // Partitions are alike, so the last one tells the size of this one.
        let keys = (table.len() + table.len() / 2).min(chain.len() as usize / 2);
        table.reset(context.new_hasher(), keys);

        let (mut overflow, mut records) = (None, 0);
        reader.read(&chain, |batch, unread| {
            table.fold_batch(batch, found)?;
            records += batch.len as u64;
            if found.misses.is_empty() {
                return Ok(());
            }
            let (partitions, pages) = match &mut overflow {
                Some(overflow) => overflow,
                None => {
                    context.crowded.store(true, Relaxed);
                    let count = 2 * unread / (chain.len() - unread).max(1) + 1;
                    let count = count.min(context.plan.fan_out as u64) as usize;
                    let partitions = Partitions::with_count(context, table.hasher().clone(), count);
                    let pages = OpenPages::<A>::new(&partitions, None);
                    overflow.insert((partitions, pages))
                }
            };
            pages.add(partitions, batch, &found.misses)
        })?;
        if let Some((partitions, pages)) = overflow {
            pages.finish(&partitions)?;
            lock(waiting).extend(partitions.into_chains());
        }
        let scale = *all_bytes as f64 / chain.len() as f64;
        Ok(Some(Groups { table, reader, found, chain, records, scale }))
    }
}

/// Keys with their final states. No other table has any of these keys.
pub struct Groups<'a, A> {
    pub table: &'a mut HashTable<A>,
    reader: &'a mut RecordReader,
    found: &'a mut Found,
    chain: Chain,
    /// The records that were folded here.
    pub records: u64,
    /// All partitions are this many times as large as this one.
    pub scale: f64,
}

impl<'a, A: Aggregate> Groups<'a, A> {
    /// About how many keys all partitions have.
    pub fn expected_keys(&self) -> u64 {
        (self.table.len() as f64 * self.scale) as u64
    }

    /// The keys and states. This gives up the records, so that results can have their room.
    pub fn into_entries(self) -> impl Iterator<Item = (Padded<'a>, A::State)> + Clone {
        self.table.entries()
    }

    /// Passes the key, the value and the key's final state of each record that was folded here.
    /// It passes over records that were combined into a state which is no value.
    pub fn replay<E: From<Error>>(
        &mut self,
        mut visit: impl FnMut(Padded<'_>, u64, A::State) -> Result<(), E>,
    ) -> Result<(), E> {
        let Groups { table, reader, found, chain, .. } = self;
        reader.read(chain, |batch, _| {
            if batch.has_states() {
                return Ok(());
            }
            table.hasher().hash_batch(batch);
            table.find(batch, found);
            let mut hits = found.hits.iter();
            hits.try_for_each(|index| {
                visit(batch.key(index), batch.values[index], table.state(found, index))
            })
        })
    }
}
