//! `count`, `top` and `dups`.
//!
//! 1. Scatter each key with its weight, leaving out keys that are known not to matter.
//! 2. Fold each partition into sums.
//! 3. Sort on the count and then the key. The merge is left to the [`Ranking`].

mod format;
mod locate;
mod ranking;
pub(crate) mod stages;
mod top;

use hashfold_engine::fold::{Partitions, Scatter, Sum};
use hashfold_engine::keys::Batch;
use hashfold_engine::sort::SortOrder;
use hashfold_engine::sort::Sorter;
use hashfold_io::blocks::ScanOrder;

pub use format::Format;
pub(crate) use locate::locate;
pub use ranking::{Rank, RankOrder, Ranking};

use crate::Result;
use crate::run::{KeysFingerprint, Run};
use crate::survey::Repeats;
use crate::tally::Tally;
use top::Candidates;

pub(crate) fn rank(run: &Run<'_>, rank: Rank) -> Result<Ranking> {
    let candidates = match rank {
        Rank { order: RankOrder::MostFirst, limit: Some(rows), .. } => top::candidates(run, rows)?,
        _ => None,
    };
    let rows = match candidates {
        None => sort_rows(run, scatter_all(run, rank.min_count)?, rank)?,
        Some(Candidates::Proven(partitions)) => sort_rows(run, partitions, rank)?,
        Some(Candidates::AtLeast(partitions, least, tally)) => {
            let rows =
                sort_rows(run, partitions, Rank { min_count: rank.min_count.max(least), ..rank })?;
            if Some(rows.count) >= rank.limit || rank.min_count >= least {
                run.account(&run.all_inputs(), tally)?;
                rows
            } else {
                drop(rows);
                sort_rows(run, scatter_all(run, rank.min_count)?, rank)?
            }
        }
    };
    Ok(Ranking::new(
        run,
        run.session.columns(),
        run.merge(rows.sorter)?,
        rank.order,
        rows.largest_count,
    ))
}

struct Rows {
    sorter: Sorter,
    /// Before any limit.
    count: u64,
    largest_count: u64,
}

fn sort_rows(run: &Run<'_>, partitions: Partitions, rank: Rank) -> Result<Rows> {
    let sorter = Sorter::new(run.context(), SortOrder { limit: rank.limit, ..Default::default() });
    let found = run.fold(partitions, Sum, |spare_bytes, each_partition| {
        let (mut writer, mut rows, mut largest) = (sorter.writer(spare_bytes)?, 0, 0);
        each_partition(&mut |folded| {
            for (key, count) in
                folded.into_table().entries().filter(|&(_, count)| count >= rank.min_count)
            {
                (rows, largest) = (rows + 1, count.max(largest));
                rank.order.push(&mut writer, key, count)?;
            }
            Ok(())
        })?;
        writer.finish()?;
        Ok((rows, largest))
    })?;
    let (count, largest_count) =
        found.into_iter().fold((0, 0), |(rows, largest), own| (rows + own.0, own.1.max(largest)));
    Ok(Rows { sorter, count, largest_count })
}

fn scatter_all(run: &Run<'_>, min_count: u64) -> Result<Partitions> {
    let (partitions, bytes) = (run.new_partitions(), run.spare_bytes());
    let needs_repeats = min_count > 1 && !run.selector.is_weighted();
    let tally = match if needs_repeats { Repeats::find(run, partitions.hasher())? } else { None } {
        Some(Repeats { filter, fingerprint }) => {
            scatter(run, &partitions, bytes, fingerprint, |batch| {
                batch.retain(&filter.matching(batch))
            })?
        }
        None => scatter(run, &partitions, bytes, None, |_| {})?,
    };
    run.account(&run.all_inputs(), tally)?;
    Ok(partitions)
}

/// Scatters what `narrow` leaves of each hashed batch, with `bytes` for each worker.
/// `fingerprint` is that of the earlier pass, if there was one.
fn scatter(
    run: &Run<'_>,
    partitions: &Partitions,
    bytes: usize,
    fingerprint: Option<KeysFingerprint>,
    narrow: impl Fn(&mut Batch<'_>) + Sync,
) -> Result<Tally> {
    let feed = run.all_inputs();
    let scanned = run.scan(run.blocks("reading", &feed, ScanOrder::Any), |scanner| {
        let mut scatter = Scatter::new(partitions, Sum, bytes)?;
        scanner.each_hashed_batch(partitions.hasher(), |_, keyed| {
            narrow(keyed.batch);
            Ok(scatter.add_hashed(keyed.batch)?)
        })?;
        Ok(scatter.finish()?)
    })?;
    run.check_unchanged(&feed, fingerprint, scanned.keys_fingerprint)?;
    Ok(scanned.tally)
}
