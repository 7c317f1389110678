use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::record::{RecordReader, append_table};
use super::{Aggregate, Found, HashTable};
use crate::keys::{Batch, Hasher};
use crate::memory::{Page, Reservation};
use crate::store::{Chain, ChainSet, SharedChain, Spillable};
use crate::{Context, Result};

/// With this much held, partitions are tried for repeats before more memory is touched.
const FIRST_WATERMARK: usize = 256 << 20;
/// After a compaction that did not pay, this many partitions are spilled as they are.
const SPILLS_BEFORE_RETRY: usize = 64;

/// Records grouped by the hash of their keys, shared by the workers that scatter them.
pub struct Partitions {
    context: Arc<Context>,
    hasher: Hasher,
    /// A chain's bytes on disk are whole records, and so are those in memory.
    chains: Arc<ChainSet>,
    longest_key: AtomicUsize,
    watermark: AtomicUsize,
    spills_before_retry: AtomicUsize,
}

#[inline(always)]
pub(super) fn partition_of(hash: u64, partitions: usize) -> usize {
    ((hash >> 48) as usize * partitions) >> 16
}

/// A worker's means of combining a partition's records in place.
pub(super) struct Compactor<A> {
    reader: RecordReader,
    table: HashTable<A>,
    longest_key: usize,
}

impl<A: Aggregate> Compactor<A> {
    /// `None` if `memory` is too small to be of use.
    pub fn new(context: &Context, aggregate: A, memory: Reservation) -> Result<Option<Self>> {
        let (plan, longest_key) = (&context.plan, memory.bytes() / 8);
        if longest_key < plan.page_bytes || memory.bytes() < 2 * plan.run_block_bytes {
            return Ok(None);
        }
        let reader = RecordReader::new::<A>(plan, longest_key, &memory)?;
        let table = HashTable::new(aggregate, memory, 0, context.new_hasher())?;
        Ok(Some(Compactor { reader, table, longest_key }))
    }
}

/// Pages' worth of the held share that a worker has taken and not yet used.
pub(super) struct Credit {
    context: Arc<Context>,
    pages: usize,
}

impl Credit {
    pub fn new(context: &Arc<Context>) -> Credit {
        Credit { context: context.clone(), pages: 0 }
    }

    fn try_refill(&mut self) -> bool {
        let Context { plan, held, .. } = &*self.context;
        let mut counts = [plan.pages_at_once(), 1].into_iter();
        self.pages = counts.find(|count| held.try_take(count * plan.page_bytes)).unwrap_or(0);
        self.pages > 0
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        self.context.held.give_back(self.pages * self.context.plan.page_bytes);
    }
}

impl Partitions {
    /// Partitions for about `expected_bytes` of records, or for any amount if that is unknown.
    pub fn new(context: &Arc<Context>, expected_bytes: Option<u64>) -> Partitions {
        let count = context.plan.partitions_for(expected_bytes);
        Partitions::with_count(context, context.hasher(), count)
    }

    pub(super) fn with_count(context: &Arc<Context>, hasher: Hasher, count: usize) -> Partitions {
        Partitions {
            context: context.clone(),
            hasher,
            chains: ChainSet::new(context, count),
            longest_key: AtomicUsize::new(0),
            watermark: AtomicUsize::new(FIRST_WATERMARK),
            spills_before_retry: AtomicUsize::new(0),
        }
    }

    /// Batches must be hashed with this before they are scattered.
    pub fn hasher(&self) -> &Hasher {
        &self.hasher
    }

    /// The size of the records so far.
    pub fn bytes(&self) -> u64 {
        (0..self.count()).map(|index| self.chains.change(index, |chain| chain.len())).sum()
    }

    /// No key is longer than this.
    pub fn longest_key(&self) -> usize {
        self.longest_key.load(Relaxed).max(self.context.plan.page_bytes)
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn count(&self) -> usize {
        self.chains.len()
    }

    /// Takes out the records of one partition.
    pub fn take(&self, index: usize) -> Chain {
        self.chains.take(index)
    }

    /// Appends bytes that another task's partition of this index had, with keys of at most
    /// `longest_key` bytes.
    pub fn append(&self, index: usize, bytes: &[u8], longest_key: usize) -> Result<()> {
        self.longest_key.fetch_max(longest_key, Relaxed);
        self.chains.change(index, |chain| chain.append(&[bytes]))
    }

    /// Combines the records of each key that are in memory, unless a partition shows that few
    /// would go.
    pub fn combine(&self, aggregate: impl Aggregate) -> Result<()> {
        let compactor = Compactor::new(&self.context, aggregate, self.context.work.rest())?;
        let Some(mut compactor) = compactor else { return Ok(()) };
        for index in 0..self.count() {
            let (before, after) = self.chains.change(index, |chain| {
                let before = chain.len();
                self.compact(chain, &mut compactor).map(|()| (before, chain.len()))
            })?;
            if after * 4 > before * 3 {
                break;
            }
        }
        Ok(())
    }

    /// Passes on all records, which are of the aggregate `A`, and keeps them.
    pub fn read<A: Aggregate, E: From<crate::Error>>(
        &self,
        visit: impl FnMut(&mut Batch<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read_some::<A, E>(0..self.count(), &self.context.work, visit)
    }

    /// The memory that [`Partitions::read_some`] takes.
    pub fn reader_bytes(&self) -> usize {
        RecordReader::bytes(&self.context.plan, self.longest_key())
    }

    /// As [`Partitions::read`], for the partitions with these indexes.
    pub fn read_some<A: Aggregate, E: From<crate::Error>>(
        &self,
        mut indexes: Range<usize>,
        memory: &Reservation,
        mut visit: impl FnMut(&mut Batch<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut reader = RecordReader::new::<A>(&self.context.plan, self.longest_key(), memory)?;
        indexes.try_for_each(|index| {
            self.chains.change(index, |chain| reader.read(chain, |batch, _| visit(batch)))
        })
    }

    pub(super) fn members(&self) -> impl Iterator<Item = SharedChain> {
        self.chains.members()
    }

    /// The partitions that have records.
    pub(super) fn into_chains(self) -> Vec<SharedChain> {
        self.chains.members().filter(|it| it.change(|chain| !chain.is_empty())).collect()
    }

    /// Takes a page of whole records.
    pub(super) fn add_page<A: Aggregate>(
        &self,
        index: usize,
        page: Page,
        credit: &mut Credit,
        mut compactor: Option<&mut Compactor<A>>,
    ) -> Result<()> {
        while credit.pages == 0 && !credit.try_refill() {
            if !self.make_room(compactor.as_deref_mut())? {
                return self.chains.change(index, |chain| chain.append_to_disk(&[&page]));
            }
        }
        self.chains.change(index, |chain| chain.push_held(page));
        credit.pages -= 1;
        match compactor.filter(|_| credit.pages == 0) {
            Some(compactor) if self.context.held_bytes() > self.watermark.load(Relaxed) => {
                self.compact_or_raise_watermark(compactor)
            }
            _ => Ok(()),
        }
    }

    /// Takes a record that is larger than a page.
    pub(super) fn add_long(&self, index: usize, header: &[u8], key: &[&[u8]]) -> Result<()> {
        self.longest_key.fetch_max(key.iter().map(|piece| piece.len()).sum(), Relaxed);
        self.chains.change(index, |chain| chain.append(&[&[header], key].concat()))
    }

    /// Frees pages of the largest chain. Returns false if none has any.
    fn make_room<A: Aggregate>(&self, compactor: Option<&mut Compactor<A>>) -> Result<bool> {
        let Some(victim) = self.context.victims.claim_largest() else { return Ok(false) };
        let Some(index) = victim.index_in(&*self.chains) else {
            return victim.spill().map(|()| true);
        };
        let waiting =
            self.spills_before_retry.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        self.chains.change(index, |chain| {
            if let (Some(compactor), Err(_)) = (compactor, waiting) {
                let before = chain.pages();
                self.compact(chain, compactor)?;
                if chain.pages() * 5 <= before * 3 {
                    return Ok(());
                }
                if chain.pages() * 5 > before * 4 {
                    self.spills_before_retry.store(SPILLS_BEFORE_RETRY, Relaxed);
                }
            }
            chain.spill()
        })?;
        Ok(true)
    }

    fn compact_or_raise_watermark<A: Aggregate>(&self, compactor: &mut Compactor<A>) -> Result<()> {
        let Some((_, index)) = self.chains.largest() else { return Ok(()) };
        self.chains.claim(index);
        self.chains.change(index, |chain| {
            let before = chain.pages();
            self.compact(chain, compactor)?;
            if chain.pages() * 4 > before {
                self.watermark.store(self.context.held_bytes().saturating_mul(2), Relaxed);
            }
            Ok(())
        })
    }

    /// Replaces the records that `chain` has in memory by one for each key, if those fit the table.
    fn compact<A: Aggregate>(&self, chain: &mut Chain, compactor: &mut Compactor<A>) -> Result<()> {
        let Compactor { reader, table, longest_key } = compactor;
        if self.longest_key.load(Relaxed) > *longest_key {
            return Ok(());
        }
        let pages = chain.split_off_pages();
        let (mut found, mut fits) = (Found::default(), true);
        table.reset(self.context.new_hasher(), table.len() + table.len() / 2);
        reader.read(&pages, |batch, _| {
            if fits {
                table.fold_batch(batch, &mut found)?;
                fits = found.misses.is_empty();
            }
            crate::Result::<()>::Ok(())
        })?;
        if !fits {
            chain.join_pages(pages);
            return Ok(());
        }
        drop(pages);
        append_table(chain, table)
    }
}
