//! The tasks of `count`, `top` and `dups`. Keys meet by hash before any row is dropped.

use hashfold_cluster::{KeyRange, Stage, Task};
use hashfold_engine::fold::{Partitions, Scatter, Sum};
use hashfold_engine::sort::{Merge, SortOrder, Sorter};

use super::{Format, Rank, Ranking, locate, scatter, sort_rows};
use crate::Result;
use crate::heading::Heading;
use crate::number::{self, Ordered};
use crate::run::Run;
use crate::stages::{Receipt, Scattered, leave};

pub(crate) fn scatter_sums(run: &Run<'_>, task: &Task<'_>) -> Result<Scattered> {
    let (partitions, sorter) =
        (run.new_partitions(), Sorter::new(run.context(), SortOrder::default()));
    let tally = scatter(run, &partitions, run.spare_bytes(), None, |_| {})?;
    run.fold(partitions, Sum, |spare_bytes, each_partition| {
        let mut writer = sorter.writer(spare_bytes)?;
        each_partition(&mut |folded| {
            folded.into_table().entries().try_for_each(|(key, count)| {
                let (head, len) = task.hashed_head(key);
                Ok(writer.push_with_head(
                    &head,
                    len,
                    key,
                    &[Ordered::new(count, false).as_slice()],
                )?)
            })
        })?;
        Ok(writer.finish()?)
    })?;
    Ok(Scattered { sorter, tally, heading: Heading::default() })
}

pub(crate) fn scatter_places(run: &Run<'_>, task: &Task<'_>) -> Result<Scattered> {
    let sorter = Sorter::new(run.context(), SortOrder::default());
    let scanned = run.scan(
        run.blocks("reading", &run.all_inputs(), hashfold_io::blocks::ScanOrder::Numbered),
        |scanner| {
            let mut writer = sorter.writer(run.spare_bytes())?;
            scanner.each_batch(|block, mut keyed| {
                locate::make_places(block, task.split()[block.input].input, &mut keyed)?;
                (0..keyed.batch.len).try_for_each(|index| {
                    let (key, place) =
                        (keyed.batch.key(index), Ordered::new(keyed.batch.values[index], false));
                    let (head, len) = task.hashed_head(key);
                    Ok(writer.push_with_head(&head, len, key, &[place.as_slice()])?)
                })
            })?;
            Ok(writer.finish()?)
        },
    )?;
    Ok(Scattered { sorter, tally: scanned.tally, heading: Heading::default() })
}

/// The keys of this task's partition, each with its values.
fn gather(run: &Run<'_>, task: &Task<'_>) -> Result<Partitions> {
    let (partitions, range) = (Partitions::new(run.context(), None), task.partition());
    let mut scatter = Scatter::keeping_all(&partitions);
    task.each_run(Stage::Scatter, |scattered| {
        scattered.read(&range, |record| {
            Ok(scatter
                .add_one(Task::unhashed(record.key), number::read(record.tail.bytes(), false).0)?)
        })
    })?;
    scatter.finish()?;
    Ok(partitions)
}

pub(crate) fn fold(run: &Run<'_>, rank: Rank, task: &Task<'_>) -> Result<()> {
    leave(run, sort_rows(run, gather(run, task)?, rank)?.sorter, task)
}

pub(crate) fn fold_places(run: &Run<'_>, min_count: u64, task: &Task<'_>) -> Result<()> {
    leave(run, locate::sort_places(run, gather(run, task)?, min_count)?, task)
}

fn own_rows(run: &Run<'_>, limit: Option<u64>, task: &Task<'_>) -> Result<Merge> {
    let share = task.share_of(Stage::Fold, &KeyRange::all(false))?;
    run.merge(task.gather(
        &run.session,
        Stage::Fold,
        share.as_ref(),
        0,
        SortOrder { limit, ..SortOrder::default() },
    )?)
}

pub(crate) fn merge(run: &Run<'_>, rank: Rank, format: Format, task: &Task<'_>) -> Result<()> {
    let mut columns = None;
    for split in (0..task.job.splits.len()).filter(|_| run.selector.is_whole_row()) {
        columns = task.scattered_run(split)?.receipt::<Receipt>()?.columns;
        if columns.is_some() {
            break;
        }
    }
    let ranking = Ranking::new(run, columns, own_rows(run, rank.limit, task)?, rank.order, 0);
    task.write_part(|part| ranking.write(format, part).map(drop))
}

pub(crate) fn merge_places(run: &Run<'_>, task: &Task<'_>) -> Result<()> {
    // No input is cut, so each is one piece.
    let names: Vec<_> =
        task.job.splits.iter().flatten().map(|piece| piece.slice.name.as_bytes()).collect();
    let rows = own_rows(run, None, task)?;
    task.write_part(|part| locate::write(run, rows, |input| names[input], part))
}
