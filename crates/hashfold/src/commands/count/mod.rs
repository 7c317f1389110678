//! `count`, `top` and `dups`.
//!
//! 1. Scatter each key with its weight. The [`Strategy`] may leave out keys that cannot matter.
//! 2. Fold each partition into sums, and sort those on the count and then the key.
//! 3. The last step of the sort is left to the [`Ranking`].
//!
//! Keys that are mostly distinct are [sorted](sorting) and not folded.

mod counters;
mod heavy_hitters;
mod sorting;
mod steps;
pub(super) mod strategy;

use hashfold_cluster::{Channel, Stage};
use hashfold_engine::fold::Sum;

pub use steps::Rank;

use crate::execution::Execution;
use crate::source::bloom::Repeated;
use crate::{Ranking, Result};
use steps::{SortedRows, scatter};
use strategy::{Facts, Strategy};

const SUMS: Channel = Channel::new(Stage::Scatter, Stage::Fold, 0).unordered();
const ROWS: Channel = Channel::new(Stage::Fold, Stage::Merge, 0);

/// `None` in a task that leaves the ranking to a later one.
pub(crate) fn rank(job: &Execution<'_>, rank: Rank) -> Result<Option<Ranking>> {
    let (sums, mut rows) = (job.new_partitions(), SortedRows::new(&job.context, rank));
    if let Some(source) = &job.source_in(Stage::Scatter) {
        let (facts, sample) = Facts::gather(job, source, rank, true)?;
        let strategy = strategy::choose(&facts);
        let sample = sample.filter(|_| matches!(strategy, Strategy::HeavyHitters(_)));
        job.note_strategy(strategy.name());
        let tally = match strategy {
            Strategy::Fold => None,
            Strategy::Sort => return sorting::rank(job, source, rank.order).map(Some),
            Strategy::Bloom { records } => {
                let Repeated { keys, fingerprint } = Repeated::find(source, records)?;
                Some(scatter(job, source, &sums, fingerprint, |batch| keys.retain_in(batch))?)
            }
            Strategy::HeavyHitters(skew) => {
                heavy_hitters::scatter_candidates(job, source, sample, skew, &sums)?
            }
            Strategy::Counters(count) => match counters::sort_rows(job, source, count, rank)? {
                Some(rows) => return rows.into_ranking(job).map(Some),
                None => None,
            },
        };
        if tally.is_none() && strategy != Strategy::Fold {
            job.note_strategy(Strategy::Fold.name());
        }
        job.account(source, tally.map_or_else(|| scatter(job, source, &sums, None, |_| {}), Ok)?)?;
    }
    if job.exchange.sends(SUMS) {
        sums.combine(Sum)?;
    }
    job.exchange.by_hash(SUMS, &sums)?;
    if job.exchange.runs(Stage::Fold) {
        rows.add(sums)?;
    }
    job.exchange.by_range(ROWS, &mut rows.sorter)?;
    job.exchange.runs(Stage::Merge).then(|| rows.into_ranking(job)).transpose()
}
