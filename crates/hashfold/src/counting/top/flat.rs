//! For input in which many keys repeat and none stands out, such as a crawl's URLs.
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

use super::Candidates;
use crate::Result;
use crate::counting::scatter;
use crate::filter::slot_of;
use crate::run::Run;
use crate::sample::Sample;

/// One record in this many may be a candidate.
const CANDIDATE_SHARE: u64 = 6;
/// With fewer repeats than one in this many records, the winners drown in the counters.
const RECORDS_PER_REPEAT: u64 = 10;
/// With more rows than this for each record, the last of them is unlikely to stand out.
const RECORDS_PER_ROW: u64 = 10_000;

/// How many counters to use, if this way is likely to work.
pub(super) fn counters(run: &Run<'_>, sample: &Sample, bytes: u64, rows: u64) -> Option<usize> {
    let records = sample.records_in(bytes);
    // An eighth as much again becomes their bits, beside them and then beside the second pass.
    let room = run.total_spare_bytes() + run.context().lendable_bytes();
    let counters = records.min((room / 9 * 8).min(4 * run.total_spare_bytes()) as u64) / 8 * 8;
    let suits = run.session.is_plain(run.session.all_inputs())
        && !run.selector.is_weighted()
        && sample.is_mostly_distinct();
    let has_room = counters >= records / 2 && records / RECORDS_PER_ROW >= rows.max(1);
    (suits && has_room && sample.most_repeats_in(bytes) >= records / RECORDS_PER_REPEAT)
        .then_some(counters as usize)
}

pub(super) fn candidates(run: &Run<'_>, counters: usize) -> Result<Option<Candidates>> {
    let partitions = Partitions::new(
        run.context(),
        run.all_inputs().stored_bytes(&run.session).map(|bytes| bytes / CANDIDATE_SHARE),
    );
    let loan =
        run.context().lend((counters + counters / 8).saturating_sub(run.total_spare_bytes()));
    let bounds = Atomics::bytes(counters)?;
    let scanned =
        run.scan(run.blocks("counting", &run.all_inputs(), ScanOrder::Any), |scanner| {
            scanner.each_hashed_batch(partitions.hasher(), |_, keyed| {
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
    // As bits they fit the cache.
    let mut is_full = Region::new(counters / 8)?;
    for (bits, bounds) in is_full.iter_mut().zip(bounds.as_chunks::<8>().0) {
        *bits = bounds.iter().rfold(0, |bits, &bound| bits << 1 | u8::from(bound >= least));
    }
    drop((bounds, loan));

    let tally =
        scatter(run, &partitions, run.spare_bytes() / 2, scanned.keys_fingerprint, |batch| {
            let is_full = &is_full[..];
            let hash_at =
                batch.hashes_fetching(|hash| prefetch(is_full, slot_of(hash, counters) / 8));
            let candidates = Selection::filter(batch.len, move |index| {
                let counter = slot_of(hash_at(index), counters);
                is_full[counter / 8] >> (counter % 8) & 1 == 1
            });
            batch.retain(&candidates);
        })?;
    Ok(Some(Candidates::AtLeast(partitions, least.into(), tally)))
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
