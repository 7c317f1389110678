use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::scatter::OpenPages;
use super::{Fold, Found, HashTable, Partitions, RecordReader};
use crate::keys::Padded;
use crate::store::Chain;
use crate::{Context, Error, Result, lock};

/// The partitions for each worker that are on their way from the disk.
const FETCHED_AHEAD: usize = 16;

/// Partitions that are complete and wait to be folded.
pub struct Folding {
    context: Arc<Context>,
    /// The newest is taken first, which keeps the list short when partitions are split again.
    waiting: Mutex<Vec<Chain>>,
    longest_key: usize,
    threads: usize,
    share: usize,
}

impl Folding {
    /// Its folders and their results take `bytes` of work memory between them.
    pub fn new(partitions: Partitions, bytes: usize) -> Folding {
        let (context, longest_key) = (partitions.context().clone(), partitions.longest_key());
        // A worker has a long key in its reader and in its table, and as much again to spare.
        let threads = (bytes / (4 * longest_key)).clamp(1, context.plan.threads);
        let (waiting, ahead) =
            (partitions.into_chains().collect::<Vec<_>>(), FETCHED_AHEAD * threads);
        waiting.iter().rev().take(ahead + 1).for_each(|chain| chain.fetch_early(ahead));
        let waiting = Mutex::new(waiting);
        Folding { context, waiting, longest_key, threads, share: bytes / threads }
    }

    /// How many folders the work memory can feed.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The part of a worker's memory that its folder leaves for the results.
    pub fn spare_bytes(&self) -> usize {
        self.share.saturating_sub(self.reader_bytes() + self.longest_key) / 2
    }

    pub fn folder<F: Fold>(&self, fold: F) -> Result<Folder<'_, F>> {
        let table_bytes = self.share.saturating_sub(self.reader_bytes() + self.spare_bytes());
        Ok(Folder {
            folding: self,
            fold,
            reader: RecordReader::new(self.context.plan.run_block_bytes, self.longest_key)?,
            table: HashTable::new(table_bytes, self.longest_key, self.context.hasher())?,
            found: Found::default(),
        })
    }

    fn reader_bytes(&self) -> usize {
        RecordReader::bytes(self.context.plan.run_block_bytes, self.longest_key)
    }

    /// Partitions for the `rest` of one whose first `taken` bytes filled a table.
    fn split(&self, table: &HashTable, taken: u64, rest: u64) -> Result<Partitions> {
        // The new partitions need the pages more than those that will wait for long.
        if !self.context.crowded.swap(true, Relaxed)
            && self.context.held_bytes() > self.context.plan.held_bytes / 2
        {
            lock(&self.waiting).iter_mut().try_for_each(Chain::spill)?;
        }
        let count = (2 * rest / taken.max(1) + 1).min(self.context.plan.fan_out as u64);
        Ok(Partitions::with_count(&self.context, table.hasher().clone(), count as usize))
    }
}

/// One worker's means of folding partitions.
pub struct Folder<'a, F> {
    folding: &'a Folding,
    fold: F,
    reader: RecordReader,
    table: HashTable,
    found: Found,
}

impl<F: Fold> Folder<'_, F> {
    /// Folds one more partition, or as much of it as fits.
    pub fn next_partition(&mut self) -> Result<Option<Folded<'_>>> {
        let Folder { folding, fold, reader, table, found } = self;
        let mut waiting = lock(&folding.waiting);
        let Some(chain) = waiting.pop() else { return Ok(None) };
        let ahead = FETCHED_AHEAD * folding.threads;
        waiting.iter().nth_back(ahead).inspect(|later| later.fetch_early(ahead));
        drop(waiting);
        // Partitions are alike, so the last one tells the size of this one.
        let keys = (table.len() + table.len() / 2).min(chain.len() as usize / 2);
        table.reset(folding.context.hasher(), keys);

        let mut overflow = None;
        reader.read(&chain, |batch, unread| {
            table.hasher().hash_batch(batch);
            table.fold_batch(batch, found, *fold)?;
            if found.misses.is_empty() {
                return Ok(());
            }
            let (partitions, pages) = match &mut overflow {
                Some(overflow) => overflow,
                None => {
                    let partitions = folding.split(table, chain.len() - unread, unread)?;
                    let pages = OpenPages::<F>::new(&partitions);
                    overflow.insert((partitions, pages))
                }
            };
            pages.add(partitions, batch, &found.misses)
        })?;
        if let Some((partitions, pages)) = overflow {
            pages.finish(&partitions)?;
            lock(&folding.waiting).extend(partitions.into_chains());
        }
        Ok(Some(Folded { table, reader, found, chain }))
    }
}

/// Keys with their final states. No other table has any of these keys.
pub struct Folded<'a> {
    table: &'a mut HashTable,
    reader: &'a mut RecordReader,
    found: &'a mut Found,
    chain: Chain,
}

impl<'a> Folded<'a> {
    /// The size of the partition's records.
    pub fn bytes(&self) -> u64 {
        self.chain.len()
    }

    pub fn table(&self) -> &HashTable {
        self.table
    }

    /// Gives each key a new state, in the order of [`HashTable::entries`].
    pub fn set_states<E>(
        &mut self,
        state: impl FnMut(Padded<'_>) -> Result<u64, E>,
    ) -> Result<(), E> {
        self.table.set_states(state)
    }

    /// The keys and states. This gives up the records, so that results can have their room.
    pub fn into_table(self) -> &'a HashTable {
        self.table
    }

    /// Passes the key, the value and the key's final state of each record that was folded here.
    pub fn replay<E: From<Error>>(
        self,
        mut visit: impl FnMut(Padded<'_>, u64, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let Folded { table, reader, found, chain } = self;
        reader.read(&chain, |batch, _| {
            table.hasher().hash_batch(batch);
            table.find(batch, found);
            let mut hits = found.hits.iter();
            hits.try_for_each(|index| {
                visit(batch.key(index), batch.values[index], table.state(found, index))
            })
        })
    }
}
