//! The top of input in which many keys repeat and none stands out, such as a crawl's URLs.
//!
//! 1. One pass adds every record to a one-byte counter, of which there are about as many.
//! 2. A second scatters the keys of the fullest counters.
//!
//! Whether enough keys reach the least of those counters shows only in the fold.

use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::fold::Partitions;
use hashfold_engine::keys::Selection;
use hashfold_engine::memory::{Atomics, Region, prefetch, prefetch_to_change};
use hashfold_io::blocks::ScanOrder;

use super::steps::{Rank, SortedRows, scatter};
use crate::Result;
use crate::execution::Execution;
use crate::source::Source;
use crate::source::bloom::slot_of;
use crate::source::profile::{AvailableMemory, Profile};

/// One record in this many may be a candidate.
const CANDIDATE_SHARE: u64 = 6;
/// With fewer repeats than one in this many records, the winners drown in the counters.
const RECORDS_PER_REPEAT: u64 = 10;
/// With more rows than this for each record, the last of them is unlikely to stand out.
const RECORDS_PER_ROW: u64 = 10_000;

/// How many counters to use, if this way is likely to work.
pub(super) fn counters_for(profile: Profile, room: AvailableMemory, rows: u64) -> Option<usize> {
    let Profile { records, is_plain, is_mostly_distinct, most_repeats, .. } = profile;
    // An eighth as much again becomes their bits, which must leave room for the second pass.
    let most = ((room.work + room.borrowable) / 9 * 8).min(4 * room.work);
    let counters = records.min(most as u64) / 8 * 8;
    let suits = is_plain && is_mostly_distinct && most_repeats >= records / RECORDS_PER_REPEAT;
    let has_room = counters >= records / 2 && records / RECORDS_PER_ROW >= rows.max(1);
    (suits && has_room).then_some(counters as usize)
}

/// `None` if too few keys stand out from the counters.
pub(super) fn sort_rows(
    job: &Execution<'_>,
    source: &Source<'_>,
    counters: usize,
    rank: Rank,
) -> Result<Option<SortedRows>> {
    let context = &job.context;
    // As bits, the counters fit the cache.
    let mut is_full = Region::new(context.work.split(counters / 8)?)?;
    let memory = context.work.split(counters.min(source.spare_bytes()))?;
    let loan = context.borrow(counters - memory.bytes());
    let bounds = Atomics::bytes(memory.join(loan))?;
    let counters = bounds.len();
    let scanned = source.scan("counting", ScanOrder::Any, |scanner, _| {
        scanner.each_batch(|_, keyed| {
            let bounds = &bounds[..];
            let hash_at = keyed
                .batch
                .hashes_fetching(|hash| prefetch_to_change(bounds, slot_of(hash, counters)));
            for hash in (0..keyed.batch.len).map(hash_at) {
                let _ = bounds[slot_of(hash, counters)]
                    .try_update(Relaxed, Relaxed, |bound| bound.checked_add(1));
            }
            Ok(())
        })
    })?;
    let bounds = bounds.into_inner();
    let Some(least) = least_affordable(&bounds) else { return Ok(None) };
    is_full.require(counters.div_ceil(8))?;
    for (bits, bounds) in is_full.iter_mut().zip(bounds.chunks(8)) {
        *bits = bounds.iter().rfold(0, |bits, &bound| bits << 1 | u8::from(bound >= least));
    }
    drop(bounds);

    let sums = Partitions::new(context, source.stored_bytes().map(|bytes| bytes / CANDIDATE_SHARE));
    let tally = scatter(job, source, &sums, scanned.keys_fingerprint, |batch| {
        let is_full = &is_full[..];
        let hash_at = batch.hashes_fetching(|hash| prefetch(is_full, slot_of(hash, counters) / 8));
        let candidates = Selection::filter(batch.len, move |index| {
            let counter = slot_of(hash_at(index), counters);
            is_full[counter / 8] >> (counter % 8) & 1 == 1
        });
        batch.retain(&candidates);
    })?;
    drop(is_full);
    // Every key with this count or more is among the candidates.
    let min_count = rank.min_count.max(least.into());
    let mut rows = SortedRows::new(context, Rank { min_count, ..rank });
    rows.add(sums)?;
    let is_proven = Some(rows.count) >= rank.limit || min_count == rank.min_count;
    is_proven.then(|| job.account(source, tally).map(|()| rows)).transpose()
}

/// The least value such that the counters which reach it hold few enough records. `None` if the
/// counters show too few repeats.
fn least_affordable(bounds: &[u8]) -> Option<u8> {
    // Counters are chosen by hash, so the first of them are a fair sample.
    let (bounds, mut records) = (&bounds[..bounds.len().min(1 << 16)], [0; 256]);
    bounds.iter().for_each(|&bound| records[usize::from(bound)] += u64::from(bound));
    let all = records.iter().sum::<u64>();
    let pairs =
        records.iter().skip(1).zip(0..).map(|(held, others)| held * others).sum::<u64>() / 2;
    let by_chance = all * all / 2 / bounds.len().max(1) as u64;
    let is_affordable =
        |&least: &u8| records[least.into()..].iter().sum::<u64>() <= all / CANDIDATE_SHARE;
    (1..=u8::MAX).find(is_affordable).filter(|_| pairs >= by_chance + all / RECORDS_PER_REPEAT)
}
