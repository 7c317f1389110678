//! For input in which many keys repeat and none stands out, such as a crawl's URLs.
//!
//! 1. One pass adds every record to a one-byte counter, of which there are about as many.
//! 2. A second scatters the keys of the fullest counters.
//!
//! Whether enough keys reach the least of those counters shows only in the fold.

use hashfold_engine::fold::Partitions;
use hashfold_engine::keys::Picks;
use hashfold_engine::memory::{Region, prefetch};
use hashfold_io::blocks::Order;

use super::Candidates;
use crate::Result;
use crate::counting::scatter;
use crate::filter::slot_of;
use crate::run::Run;
use crate::sample::Sample;

/// One record in this many may be a candidate.
const CANDIDATE_SHARE: u64 = 6;
/// With more rows than this for each record, the last of them is unlikely to stand out.
const RECORDS_PER_ROW: u64 = 10_000;

/// How many counters to use, if this way is likely to work.
pub(super) fn counters(run: &Run<'_>, sample: &Sample, bytes: u64, rows: u64) -> Option<usize> {
    let records = sample.records_in(bytes);
    let counters = records.min(run.spare_bytes() as u64);
    let suits = run.session.is_plain(run.session.all_inputs())
        && !run.selector.is_weighted()
        && sample.is_mostly_distinct();
    let has_room = counters >= records / 2 && records / RECORDS_PER_ROW >= rows.max(1);
    (suits && has_room && sample.repeats_in(bytes) >= records / 10).then_some(counters as usize)
}

pub(super) fn candidates(run: &Run<'_>, counters: usize) -> Result<Option<Candidates>> {
    let partitions = Partitions::new(
        run.engine(),
        run.all_inputs().stored_bytes(&run.session).map(|bytes| bytes / CANDIDATE_SHARE),
    );
    let scanned = run.scan(
        run.blocks("counting", &run.all_inputs(), Order::Any).with_fingerprint(),
        |scanner| {
            let mut bounds = Region::new(counters)?;
            scanner.each_batch(|_, keyed| {
                partitions.hasher().hash_batch(keyed.batch);
                let (bounds, hashes) = (&mut bounds[..], &keyed.batch.hashes[..keyed.batch.len]);
                hashes.iter().for_each(|&hash| prefetch(bounds, slot_of(hash, counters)));
                for &hash in hashes {
                    let bound = &mut bounds[slot_of(hash, counters)];
                    *bound = bound.saturating_add(1);
                }
                Ok(())
            })?;
            Ok(bounds)
        },
    )?;
    let add = |mut sums: Region, bounds: Region| {
        sums.iter_mut()
            .zip(bounds.iter())
            .for_each(|(sum, &bound)| *sum = sum.saturating_add(bound));
        sums
    };
    let bounds = scanned.results.into_iter().reduce(add).expect("there is a worker");
    let Some(least) = least_affordable(&bounds) else { return Ok(None) };
    // As bits they fit the cache.
    let is_full: Vec<u8> = bounds
        .chunks(8)
        .map(|bounds| bounds.iter().rfold(0, |bits, &bound| bits << 1 | u8::from(bound >= least)))
        .collect();
    drop(bounds);

    let tally = scatter(run, &partitions, run.spare_bytes() / 2, scanned.fingerprint, |batch| {
        batch.hashes[..batch.len]
            .iter()
            .for_each(|&hash| prefetch(&is_full, slot_of(hash, counters) / 8));
        batch.retain(&Picks::filter(batch.len, |index| {
            let counter = slot_of(batch.hashes[index], counters);
            is_full[counter / 8] >> (counter % 8) & 1 == 1
        }));
    })?;
    Ok(Some(Candidates::AtLeast(partitions, least.into(), tally)))
}

/// The least value such that the counters which reach it hold few enough records.
fn least_affordable(bounds: &[u8]) -> Option<u8> {
    // Counters are chosen by hash, so the first of them are a fair sample.
    let mut records = [0; 256];
    bounds.iter().take(1 << 16).for_each(|&bound| records[usize::from(bound)] += u64::from(bound));
    let affordable = records.iter().sum::<u64>() / CANDIDATE_SHARE;
    (1..=u8::MAX).find(|&least| records[least.into()..].iter().sum::<u64>() <= affordable)
}
