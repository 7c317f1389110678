//! For input in which a few keys have many of the records.
//!
//! 1. A sample names the likely winners.
//! 2. One pass counts those exactly, and adds every other key to a counter.
//! 3. If enough likely winners beat every counter, no other key can win. Otherwise a second pass
//!    scatters the keys of the counters that were not beaten.

use hashfold_engine::Error::Overflow;
use hashfold_engine::fold::{Found, HashTable, Partitions, Scatter, Sum};
use hashfold_engine::keys::Selection;
use hashfold_io::blocks::ScanOrder;

use crate::Result;
use crate::counting::scatter;
use crate::filter::slot_of;
use crate::run::Run;
use crate::sample::Sample;

/// A key that a sample has fewer times than this is as likely chance as skew.
const TELLING_COUNT: u64 = 4;
const LEAST_COUNTERS: usize = 4096;
/// The last winner's count should be this many times the mean counter.
const MARGIN: u128 = 8;

/// The likely winners, each with its index as its state, and how many counters the rest need.
pub(super) struct Likely {
    keys: HashTable,
    counters: usize,
}

/// Scatters records from which the first `rows` keys get their full counts.
pub(super) fn candidates(
    run: &Run<'_>,
    likely: Likely,
    partitions: &Partitions,
    rows: u64,
) -> Result<()> {
    let Likely { keys: likely, counters } = likely;
    let feed = run.all_inputs();
    let scanned = run.scan(run.blocks("counting", &feed, ScanOrder::Any), |scanner| {
        let (mut counts, mut found) =
            (Counts { exact: vec![0; likely.len()], bounds: vec![0; counters] }, Found::default());
        scanner.each_hashed_batch(likely.hasher(), |_, keyed| {
            let batch = keyed.batch;
            likely.find(batch, &mut found);
            for index in found.hits.iter() {
                let count = &mut counts.exact[likely.state(&found, index) as usize];
                *count = count.checked_add(batch.values[index]).ok_or(Overflow)?;
            }
            for index in found.misses.iter() {
                let bound = &mut counts.bounds[slot_of(batch.hashes[index], counters)];
                *bound = bound.saturating_add(batch.values[index]);
            }
            Ok(())
        })?;
        Ok(counts)
    })?;
    let mut all = scanned.results.into_iter();
    let first = all.next().expect("there is a worker");
    let Counts { exact, bounds } = all.try_fold(first, Counts::add)?;

    let last_winner = nth_largest(exact.clone(), rows).expect("there are enough likely keys");
    if bounds.iter().all(|&bound| bound < last_winner) {
        run.account(&feed, scanned.tally)?;
    } else {
        scatter(run, partitions, run.spare_bytes() / 4, scanned.keys_fingerprint, |batch| {
            batch.retain(&Selection::filter(batch.len, |index| {
                bounds[slot_of(batch.hashes[index], counters)] >= last_winner
            }));
            let mut found = Found::default();
            likely.find(batch, &mut found);
            batch.retain(&found.misses);
        })
        .and_then(|tally| run.account(&feed, tally))?;
    }
    let mut winners = Scatter::keeping_all(partitions);
    likely.entries().zip(exact).try_for_each(|((key, _), count)| winners.add_one(key, count))?;
    Ok(winners.finish()?)
}

/// `None` if the sample shows no skew.
pub(super) fn choose_likely(
    run: &Run<'_>,
    sample: &Sample,
    rows: u64,
    partitions: &Partitions,
) -> Result<Option<Likely>> {
    let nth_count = |n| nth_largest(sample.frequent.entries().map(|(_, count)| count).collect(), n);
    let Some(last_winner) = nth_count(rows).filter(|&count| count >= TELLING_COUNT) else {
        return Ok(None);
    };
    // Extra keys make up for the sample's errors, and keep large counts out of the counters.
    let most = rows * 4 + 256;
    let least_count = nth_count(most).unwrap_or(0);
    if sample.is_whole && least_count * 2 > last_winner {
        return Ok(None);
    }

    let mut likely = HashTable::new(run.total_spare_bytes() / 3, 0, partitions.hasher().clone())?;
    for tier in [last_winner..=u64::MAX, least_count.max(2)..=last_winner - 1] {
        for (key, _) in sample.frequent.entries().filter(|(_, count)| tier.contains(count)) {
            if (likely.len() as u64) < most
                && (likely.len() + 1) * size_of::<u64>() <= run.spare_bytes() / 8
            {
                likely.fold_one(key, likely.len() as u64, Sum)?;
            }
        }
    }
    let wanted =
        usize::try_from(sample.weight * MARGIN / u128::from(last_winner)).unwrap_or(usize::MAX);
    let counters = wanted.max(LEAST_COUNTERS).min(run.spare_bytes() / 3 / size_of::<u64>()).max(1);
    Ok((likely.len() as u64 >= rows).then_some(Likely { keys: likely, counters }))
}

struct Counts {
    /// By the index of a likely key.
    exact: Vec<u64>,
    bounds: Vec<u64>,
}

impl Counts {
    fn add(mut self, other: Counts) -> Result<Counts> {
        for (count, more) in self.exact.iter_mut().zip(other.exact) {
            *count = count.checked_add(more).ok_or(Overflow)?;
        }
        self.bounds
            .iter_mut()
            .zip(other.bounds)
            .for_each(|(bound, more)| *bound = bound.saturating_add(more));
        Ok(self)
    }
}

fn nth_largest(mut counts: Vec<u64>, n: u64) -> Option<u64> {
    let index = counts.len().checked_sub(usize::try_from(n).ok().filter(|&n| n > 0)?)?;
    Some(*counts.select_nth_unstable(index).1)
}
