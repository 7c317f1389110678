//! The steps that all strategies of a ranking share.

use std::sync::Arc;

use hashfold_engine::Context;
use hashfold_engine::fold::{Partitions, Scatter, Sum, fold};
use hashfold_engine::keys::Batch;
use hashfold_engine::sort::{SortOrder, Sorter};
use hashfold_io::blocks::ScanOrder;
use serde::{Deserialize, Serialize};

use crate::execution::Execution;
use crate::select::Tally;
use crate::sink::RankedPart;
use crate::source::Source;
use crate::{RankOrder, Ranking, Result};

/// Which rows a ranking has, and in what order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rank {
    /// The order of the rows.
    pub order: RankOrder,
    /// Only this many rows, from the first.
    pub limit: Option<u64>,
    /// Only keys with at least this count.
    pub min_count: u64,
}

/// Scatters what `narrow` leaves of each batch. `fingerprint` is that of an earlier pass's keys.
pub(super) fn scatter(
    job: &Execution<'_>,
    source: &Source<'_>,
    sums: &Partitions,
    fingerprint: Option<u64>,
    narrow: impl Fn(&mut Batch<'_>) + Sync,
) -> Result<Tally> {
    let scanned = source.scan("reading", ScanOrder::Any, |scanner, memory| {
        let mut scatter = Scatter::new(sums, Sum, memory)?;
        scanner.each_batch(|_, keyed| {
            narrow(keyed.batch);
            Ok(scatter.add_hashed(keyed.batch)?)
        })?;
        Ok(scatter.finish()?)
    })?;
    source.check_unchanged(fingerprint, scanned.keys_fingerprint)?;
    job.summary().fingerprint = scanned.keys_fingerprint;
    Ok(scanned.tally)
}

pub(super) struct SortedRows {
    pub sorter: Sorter,
    /// How many there are, before any limit.
    pub count: u64,
    rank: Rank,
    largest_count: u64,
}

impl SortedRows {
    pub fn new(context: &Arc<Context>, rank: Rank) -> SortedRows {
        let sorter = Sorter::new(context, SortOrder { limit: rank.limit, ..SortOrder::default() });
        SortedRows { sorter, count: 0, rank, largest_count: 0 }
    }

    /// Folds the partitions, and adds a row for each key that has the least count.
    pub fn add(&mut self, sums: Partitions) -> Result<()> {
        let Rank { order, min_count, .. } = self.rank;
        let workers = fold(sums, Sum, "grouping", |reducer, memory| {
            let (mut writer, mut rows, mut largest) = (self.sorter.writer(memory)?, 0, 0);
            while let Some(groups) = reducer.next_partition()? {
                let (keys, scale) = (groups.table.len() as u64, groups.scale);
                let wanted = groups.into_entries().filter(|&(_, count)| count >= min_count);
                rows += writer.push_group(keys, scale, |writer| {
                    wanted.clone().try_fold(0, |rows, (key, count)| {
                        largest = count.max(largest);
                        order.push(writer, key, count).map(|()| rows + 1)
                    })
                })?;
            }
            writer.finish().map(|()| (rows, largest))
        })?;
        for (rows, largest) in workers {
            (self.count, self.largest_count) = (self.count + rows, self.largest_count.max(largest));
        }
        Ok(())
    }

    pub fn into_ranking(mut self, job: &Execution<'_>) -> Result<Ranking> {
        let rows = RankedPart::new(self.sorter.finish("writing")?, self.rank.order);
        Ok(Ranking::new(job, vec![rows], self.largest_count))
    }
}
