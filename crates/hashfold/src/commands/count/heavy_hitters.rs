//! The top of input in which a few keys have many of the records.
//!
//! 1. A sample names the likely winners.
//! 2. One pass counts those exactly, and adds every other key to a counter.
//! 3. If enough likely winners beat every counter, no other key can win. Otherwise a second pass
//!    scatters the keys of the counters that were not beaten.

use hashfold_engine::Error::Overflow;
use hashfold_engine::fold::{Found, HashTable, Partitions, Scatter, Sum};
use hashfold_engine::keys::Selection;
use hashfold_engine::memory::Region;
use hashfold_io::blocks::ScanOrder;

use super::steps::scatter;
use crate::Result;
use crate::execution::Execution;
use crate::select::Tally;
use crate::source::Source;
use crate::source::bloom::slot_of;
use crate::source::profile::Sample;

/// A key that a sample has fewer times than this is as likely chance as skew.
const TELLING_COUNT: u64 = 4;
const LEAST_COUNTERS: usize = 4096;
/// The last winner's count should be this many times the mean counter.
const MARGIN: u128 = 8;
const WORD: usize = size_of::<u64>();

/// What a sample shows of the first `rows` keys.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Skew {
    rows: u64,
    /// The counts in the sample of the last of them, and of the last key worth counting exactly.
    last_winner: u64,
    last_likely: u64,
    wanted_counters: usize,
}

impl Skew {
    /// `None` if no key stands out.
    pub fn of(sample: &Sample, rows: u64) -> Option<Skew> {
        let mut counts: Vec<_> = sample.frequent.entries().map(|(_, count)| count).collect();
        let last_winner = nth_largest(&mut counts, rows).filter(|&it| it >= TELLING_COUNT)?;
        let last_likely = nth_largest(&mut counts, most_likely(rows)).unwrap_or(0);
        let wanted = sample.weight * MARGIN / u128::from(last_winner);
        let wanted_counters = usize::try_from(wanted).unwrap_or(usize::MAX).max(LEAST_COUNTERS);
        let is_flat = sample.is_whole && last_likely * 2 > last_winner;
        (!is_flat).then_some(Skew { rows, last_winner, last_likely, wanted_counters })
    }
}

/// Extra keys make up for the sample's errors, and keep large counts out of the counters.
fn most_likely(rows: u64) -> u64 {
    rows * 4 + 256
}

/// Scatters records from which the winners get their full counts. Returns `None`, having read
/// nothing, if the likely winners do not fit.
pub(super) fn scatter_candidates(
    job: &Execution<'_>,
    source: &Source<'_>,
    sample: Option<Sample>,
    skew: Skew,
    sums: &Partitions,
) -> Result<Option<Tally>> {
    let likely = likely_winners(source, sample.expect("skew is seen in a sample"), skew)?;
    if (likely.len() as u64) < skew.rows {
        return Ok(None);
    }
    let share = source.spare_bytes() / job.context.plan.threads;
    let counters = skew.wanted_counters.min(share / 2 / WORD);
    let scanned = source.scan("counting", ScanOrder::Any, |scanner, memory| {
        let mut counts = Region::full(memory.split((likely.len() + counters) * WORD)?)?;
        let ((exact, bounds), mut found) =
            (counts.words_mut().split_at_mut(likely.len()), Found::default());
        scanner.each_batch(|_, keyed| {
            let batch = keyed.batch;
            likely.find(batch, &mut found);
            for index in found.hits.iter() {
                let count = &mut exact[likely.state(&found, index) as usize];
                *count = count.checked_add(batch.values[index]).ok_or(Overflow)?;
            }
            for index in found.misses.iter() {
                let bound = &mut bounds[slot_of(batch.hashes[index], counters)];
                *bound = bound.saturating_add(batch.values[index]);
            }
            Ok(())
        })?;
        Ok(counts)
    })?;
    let mut workers = scanned.results.into_iter();
    let mut counts = workers.next().expect("there is a worker");
    for more in workers {
        for (index, (sum, &more)) in counts.words_mut().iter_mut().zip(more.words()).enumerate() {
            let is_bound = index >= likely.len();
            *sum = sum.checked_add(more).or(is_bound.then_some(u64::MAX)).ok_or(Overflow)?;
        }
    }

    let (exact, bounds) = counts.words().split_at(likely.len());
    let last_winner = nth_largest(&mut exact.to_vec(), skew.rows).expect("there are enough keys");
    if bounds.iter().any(|&bound| bound >= last_winner) {
        scatter(job, source, sums, scanned.keys_fingerprint, |batch| {
            let may_win =
                |index: usize| bounds[slot_of(batch.hashes[index], counters)] >= last_winner;
            batch.retain(&Selection::filter(batch.len, may_win));
            let mut found = Found::default();
            likely.find(batch, &mut found);
            batch.retain(&found.misses);
        })?;
    }
    let mut winners = Scatter::<Sum>::without_combining(sums);
    likely.entries().zip(exact).try_for_each(|((key, _), &count)| winners.add_one(key, count))?;
    winners.finish()?;
    Ok(Some(scanned.tally))
}

/// The sample's most frequent keys, each with its index as its state.
fn likely_winners(source: &Source<'_>, sample: Sample, skew: Skew) -> Result<HashTable<Sum>> {
    let (context, bytes) = (source.context(), source.spare_bytes() / 2);
    let mut likely = HashTable::new(Sum, context.work.split(bytes)?, 0, context.hasher())?;
    // Each worker has a count for each, in at most a quarter of its share of what is left.
    let most = most_likely(skew.rows).min((bytes / context.plan.threads / 4 / WORD) as u64);
    for tier in [skew.last_winner..=u64::MAX, skew.last_likely.max(2)..=skew.last_winner - 1] {
        for (key, _) in sample.frequent.entries().filter(|(_, count)| tier.contains(count)) {
            if (likely.len() as u64) < most {
                likely.fold_one(key, likely.len() as u64)?;
            }
        }
    }
    Ok(likely)
}

fn nth_largest(counts: &mut [u64], n: u64) -> Option<u64> {
    let index = counts.len().checked_sub(usize::try_from(n).ok().filter(|&n| n > 0)?)?;
    Some(*counts.select_nth_unstable(index).1)
}
