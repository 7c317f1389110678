//! A hash table in shards, which blocks pass through in their order. While one block is at a
//! shard, the next can be at the shard before.

use std::sync::Mutex;

use hashfold_engine::fold::{Aggregate, HashTable, Partitions};
use hashfold_engine::keys::{BATCH, Batch, PADDING, Selection};
use hashfold_engine::lock;
use hashfold_engine::memory::{Region, Reservation};
use hashfold_engine::sequencer::{Sequencer, Turn};

use crate::{Error, Result};

/// With more, a block would have too few keys for each.
const MOST_SHARDS: usize = 64;

pub(super) struct Shards<'a, A>(Vec<Sequencer<'a, HashTable<A>>>);

/// A block's turn at each shard.
pub(super) type Turns<'a, A> = Vec<Turn<'a, HashTable<A>>>;

impl<'a, A: Aggregate> Shards<'a, A> {
    /// `None` if the `keys` do not fit.
    pub fn of_keys(
        aggregate: A,
        keys: &'a Partitions,
        memory: Reservation,
    ) -> Result<Option<Self>> {
        let (context, plan) = (keys.context(), &keys.context().plan);
        let most = (memory.bytes() / (4 * plan.block_bytes + 4 * PADDING)).clamp(1, MOST_SHARDS);
        let count = (3 * plan.threads - 2).min(most);
        let bytes = memory.bytes() / count;
        let table = |_| Ok(HashTable::new(aggregate, memory.split(bytes)?, 0, context.hasher())?);
        let mut tables = (0..count).map(table).collect::<Result<Vec<_>>>()?;
        let (waiting, partitions) = (Mutex::new(tables.iter_mut().enumerate()), keys.count());
        let threads =
            plan.workers_for(keys.bytes()).min(context.work.bytes() / keys.reader_bytes());
        let filled = context.run(threads.max(1), |memory| {
            let mut fits = true;
            while let Some((shard, table)) = { lock(&waiting).next() } {
                let overlapping =
                    shard * partitions / count..((shard + 1) * partitions).div_ceil(count);
                keys.read_some::<A, Error>(overlapping, &memory, |batch| {
                    keys.hasher().hash_batch(batch);
                    let mut own =
                        Selection::filter(batch.len, |at| shard_of(batch, at, count) == shard);
                    table.insert(batch, &mut own, |_| {})?;
                    fits &= own.is_empty();
                    Ok(())
                })?;
            }
            Result::<bool>::Ok(fits)
        })?;
        let shards = tables.into_iter().map(|table| Sequencer::new(context, table));
        Ok((!filled.contains(&false)).then(|| Shards(shards.collect())))
    }

    pub fn turns(&self, number: u64) -> Turns<'_, A> {
        self.0.iter().map(|shard| shard.turn(number)).collect()
    }

    pub fn into_tables(self) -> impl ExactSizeIterator<Item = HashTable<A>> + Send {
        self.0.into_iter().map(Sequencer::into_inner)
    }
}

/// As partitions, shards take the hash's top bits.
#[inline(always)]
fn shard_of(batch: &Batch<'_>, index: usize, shards: usize) -> usize {
    ((batch.hashes[index] >> 48) as usize * shards) >> 16
}

/// A block's hashed keys, copied and divided among the shards, so that parsing need not wait for a turn.
pub(super) struct Staging {
    keys: Region,
    filled: usize,
    /// Each shard's batches, as indexes into `batches`, of which `used` are.
    shards: Vec<Vec<usize>>,
    batches: Vec<Batch<'static>>,
    used: usize,
    _batches_memory: Reservation,
}

impl Staging {
    pub fn new<A>(shards: &Shards<'_, A>, memory: Reservation) -> Result<Staging> {
        let keys = Region::full(memory.split(memory.bytes().min(8 << 20) / 4)?)?;
        let batches = Vec::with_capacity(memory.bytes().min(8 << 20) / size_of::<Batch<'_>>());
        let shards = vec![Vec::new(); shards.0.len()];
        Ok(Staging { keys, filled: 0, shards, batches, used: 0, _batches_memory: memory })
    }

    /// If there is no room for a batch, it passes all so far to `add`, and keeps the turns.
    pub fn push<A>(
        &mut self,
        batch: &Batch<'_>,
        turns: &mut Turns<'_, A>,
        mut add: impl FnMut(&mut HashTable<A>, &Batch<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.try_push(batch) {
            return Ok(());
        }
        for (shard, turn) in turns.iter_mut().enumerate() {
            self.drain(shard, turn.get()?, &mut add)?;
            let (mut own, shards) = (batch.with_data(batch.data), self.shards.len());
            own.retain(&Selection::filter(batch.len, |at| shard_of(batch, at, shards) == shard));
            add(turn.get()?, &own)?;
        }
        (self.filled, self.used) = (0, 0);
        Ok(())
    }

    /// Passes each shard's keys to `add`, and ends the turns.
    pub fn finish<A>(
        &mut self,
        turns: Turns<'_, A>,
        mut add: impl FnMut(&mut HashTable<A>, &Batch<'_>) -> Result<()>,
    ) -> Result<()> {
        for (shard, mut turn) in turns.into_iter().enumerate() {
            self.drain(shard, turn.get()?, &mut add)?;
            turn.pass()?;
        }
        (self.filled, self.used) = (0, 0);
        Ok(())
    }

    fn try_push(&mut self, batch: &Batch<'_>) -> bool {
        let places = batch.starts[..batch.len].iter().zip(&batch.lens);
        let span = places.map(|(&start, len)| start as usize..(start + len) as usize);
        let span = span.reduce(|all, key| all.start.min(key.start)..all.end.max(key.end));
        let Some(span) = span else { return true };
        if self.used + self.shards.len() > self.batches.capacity()
            || self.filled + span.len() + PADDING > self.keys.len()
        {
            return false;
        }
        self.keys[self.filled..][..span.len()].copy_from_slice(&batch.data[span.clone()]);
        for index in 0..batch.len {
            let shard = shard_of(batch, index, self.shards.len());
            let open = self.shards[shard].last().filter(|&&open| self.batches[open].len < BATCH);
            let open = open.copied().unwrap_or_else(|| self.open_batch(shard));
            let start = batch.starts[index] as usize - span.start + self.filled;
            self.batches[open].push_from(batch, index, start);
        }
        self.filled += span.len();
        true
    }

    #[cold]
    fn open_batch(&mut self, shard: usize) -> usize {
        match self.batches.get_mut(self.used) {
            Some(batch) => batch.len = 0,
            None => self.batches.push(Batch::new(&[])),
        }
        self.shards[shard].push(self.used);
        self.used += 1;
        self.used - 1
    }

    fn drain<A>(
        &mut self,
        shard: usize,
        table: &mut HashTable<A>,
        add: &mut impl FnMut(&mut HashTable<A>, &Batch<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut batches = self.shards[shard].drain(..);
        batches.try_for_each(|index| add(table, &self.batches[index].with_data(&self.keys)))
    }
}
