//! The ranking of keys that are mostly distinct. Sorting their rows would cost as much as sorting
//! all records, so the sort does the counting too.
//!
//! 1. Sort the keys, and count equal neighbours.
//! 2. Most rows have a count of 1, 2 or 3. Those of each count are in order now, and are only kept.
//! 3. The few others are sorted again, on their counts.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::sort::{Duplicates, Presorted, SortOrder, Sorter};
use hashfold_io::blocks::ScanOrder;

use crate::execution::Execution;
use crate::sink::{Counts, RankedPart};
use crate::source::Source;
use crate::{RankOrder, Ranking, Result};

/// The rows of each count up to this are kept apart.
const KEPT_COUNTS: usize = 3;

pub(super) fn rank(job: &Execution<'_>, source: &Source<'_>, order: RankOrder) -> Result<Ranking> {
    let counting = SortOrder { duplicates: Duplicates::Count, ..SortOrder::default() };
    let mut keys = Sorter::new(&job.context, counting);
    source.sample_for(&keys, |_, keyed, _, sampler| Ok(sampler.push_batch(keyed.batch, &[])?))?;
    let scanned = source.scan("reading", ScanOrder::Any, |scanner, memory| {
        let mut writer = keys.writer(memory)?;
        scanner.each_block(|block, keys, _| {
            keys.read(block, &mut |keyed| Ok(writer.push_batch(keyed.batch, &[])?))
        })?;
        Ok(writer.finish()?)
    })?;
    job.account(source, scanned.tally)?;
    count_sorted(job, &mut keys, order)
}

fn count_sorted(job: &Execution<'_>, keys: &mut Sorter, order: RankOrder) -> Result<Ranking> {
    let context = &job.context;
    let kept = [(); KEPT_COUNTS].map(|()| Presorted::new(context));
    // These come in the order of their keys, so the first of them would be a poor sample.
    let mut others = Sorter::with_runs(context, SortOrder::default());
    let least_bytes = KEPT_COUNTS * Presorted::writer_bytes(&context.plan)
        + 2 * Sorter::writer_bytes(&context.plan);
    let largest_count = AtomicU64::new(0);
    keys.finish("grouping")?.each_range(least_bytes, |ranges, memory| {
        let kept = kept.iter().map(|rows| rows.writer(&memory));
        let mut kept = kept.collect::<hashfold_engine::Result<Vec<_>>>()?;
        let (mut others, mut largest) = (others.writer(memory)?, 0);
        while let Some((number, mut records)) = ranges.next_range()? {
            context.plan.simd.enter(
                #[inline(always)]
                || {
                    for (key, count) in records.counted() {
                        let (class, stored) =
                            if order == RankOrder::Key { (0, count) } else { (count - 1, 1) };
                        match kept.get_mut(class as usize) {
                            Some(kept) => kept.push(key, stored)?,
                            None => order.push(&mut others, key, count)?,
                        }
                        largest = largest.max(count);
                    }
                    kept.iter_mut().try_for_each(|kept| kept.end_range(number))
                },
            )?;
        }
        largest_count.fetch_max(largest, Relaxed);
        others.finish()
    })?;
    let kept = kept.into_iter().zip(1..).map(|(rows, least)| RankedPart {
        rows: rows.finish("writing"),
        counts: Counts::InTail { least },
    });
    let mut parts: Vec<_> =
        kept.chain([RankedPart::new(others.finish("writing")?, order)]).collect();
    if order == RankOrder::MostFirst {
        parts.reverse();
    }
    Ok(Ranking::new(job, parts, largest_count.into_inner()))
}
