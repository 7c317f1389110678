//! Pre-aggregates frequent keys where they are read, so that they never reach a partition.

use super::{Aggregate, Found, HashTable};
use crate::Result;
use crate::keys::{Batch, Hasher, Padded, Selection};
use crate::memory::Reservation;

/// Once the table has been full, one miss in this many is admitted. That favours frequent keys.
const ADMIT_ONE_IN: usize = 32;
/// The hit rate is judged over this many records.
const WINDOW: usize = 1 << 16;
/// With fewer hits in a window than this, looking keys up costs more than it saves.
const USEFUL_HITS: usize = WINDOW / 8;
const LONGEST_REST: usize = 64 * WINDOW;

pub struct HotKeys<A> {
    table: HashTable<A>,
    found: Found,
    has_been_full: bool,
    /// The misses to pass over before the next is admitted.
    until_admission: usize,
    window_records: usize,
    window_hits: usize,
    /// After a window with few hits, the table is bypassed for `resting` more records. The next
    /// such window makes that `next_rest`.
    resting: usize,
    next_rest: usize,
}

impl<A: Aggregate> HotKeys<A> {
    pub fn new(aggregate: A, memory: Reservation, hasher: Hasher) -> Result<Self> {
        Ok(HotKeys {
            table: HashTable::new(aggregate, memory, 0, hasher)?,
            found: Found::default(),
            has_been_full: false,
            until_admission: 0,
            window_records: 0,
            window_hits: 0,
            resting: 0,
            next_rest: WINDOW,
        })
    }

    pub fn table(&self) -> &HashTable<A> {
        &self.table
    }

    pub fn into_table(self) -> HashTable<A> {
        self.table
    }

    /// True if the table has taken in every record so far.
    pub fn holds_everything(&self) -> bool {
        !self.has_been_full
    }

    /// Takes in what it can of a hashed batch, and returns the other records. Keys that make way
    /// for them go to `evict` with their states.
    pub fn absorb(
        &mut self,
        batch: &Batch<'_>,
        evict: impl FnMut(Padded<'_>, A::State) -> Result<()>,
    ) -> Result<&Selection> {
        if self.resting > 0 {
            self.resting = self.resting.saturating_sub(batch.len);
            self.found.misses = Selection::first(batch.len);
            return Ok(&self.found.misses);
        }
        self.table.fold_hits(batch, &mut self.found)?;
        if self.has_been_full {
            self.judge(batch.len);
            self.admit_some(batch, evict)?;
        } else {
            self.table.insert(batch, &mut self.found.misses, |_| {})?;
            self.has_been_full = !self.found.misses.is_empty();
        }
        Ok(&self.found.misses)
    }

    fn judge(&mut self, records: usize) {
        self.window_records += records;
        self.window_hits += self.found.hits.len();
        if self.window_records < WINDOW {
            return;
        }
        if self.window_hits < USEFUL_HITS {
            self.resting = self.next_rest;
            self.next_rest = (self.next_rest * 4).min(LONGEST_REST);
        } else {
            self.next_rest = WINDOW;
        }
        (self.window_records, self.window_hits) = (0, 0);
    }

    fn admit_some(
        &mut self,
        batch: &Batch<'_>,
        evict: impl FnMut(Padded<'_>, A::State) -> Result<()>,
    ) -> Result<()> {
        let misses = &mut self.found.misses;
        let admissions = misses.len.saturating_sub(self.until_admission).div_ceil(ADMIT_ONE_IN);
        self.until_admission = self.until_admission + admissions * ADMIT_ONE_IN - misses.len;

        let mut admitted = Selection::default();
        for _ in 0..admissions {
            // The hash and the state of the table pick, so that no rhythm in the input can.
            let last = misses.len - 1;
            let noise = batch.hashes[usize::from(misses.indexes[last])] as usize ^ self.table.len();
            misses.indexes.swap(noise % misses.len, last);
            admitted.push(usize::from(misses.indexes[last]));
            misses.len = last;
        }
        self.table.insert(batch, &mut admitted, |_| {})?;
        admitted.iter().for_each(|index| misses.push(index));
        if admitted.is_empty() { Ok(()) } else { self.evict_cold(evict) }
    }

    /// Evicts at least a quarter of the keys, those with the fewest hits, and ages the rest.
    fn evict_cold(
        &mut self,
        mut evict: impl FnMut(Padded<'_>, A::State) -> Result<()>,
    ) -> Result<()> {
        let class = |hits: u32| (u32::BITS - hits.leading_zeros()) as usize;
        let mut classes = [0; 33];
        self.table.hits().for_each(|hits| classes[class(hits)] += 1);
        let (mut owed, mut coldest_kept) = (self.table.len().div_ceil(4), 0);
        while owed > 0 && (coldest_kept == 0 || classes[coldest_kept] <= owed) {
            owed = owed.saturating_sub(classes[coldest_kept]);
            coldest_kept += 1;
        }
        self.table.retain(|key, state, hits| {
            let borderline = class(*hits) == coldest_kept && owed > 0;
            owed -= usize::from(borderline);
            let cold = borderline || class(*hits) < coldest_kept;
            *hits /= 2;
            if cold {
                evict(key, *state)?;
            }
            Ok(!cold)
        })
    }
}
