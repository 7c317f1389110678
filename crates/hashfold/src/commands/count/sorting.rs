//! The ranking of keys that are mostly distinct. Sorting their rows would cost as much as sorting
//! all records, so the sort does the counting too.
//!
//! 1. Sort the keys, and count equal neighbours.
//! 2. Most rows have the least count that is wanted. They are in order now, and are only kept.
//! 3. The others are sorted again, on their counts.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::sort::{Duplicates, Presorted, SortOrder, Sorter};
use hashfold_io::blocks::ScanOrder;

use super::steps::Rank;
use crate::execution::Execution;
use crate::sink::{Counts, RankedPart};
use crate::source::Source;
use crate::source::bloom::Repeated;
use crate::{RankOrder, Ranking, Result};

/// Ranks all keys, or only those that may be `repeated`.
pub(super) fn rank(
    job: &Execution<'_>,
    source: &Source<'_>,
    rank: Rank,
    repeated: Option<Repeated>,
) -> Result<Ranking> {
    let order = SortOrder { duplicates: Duplicates::Count, ..SortOrder::default() };
    let mut keys = Sorter::new(&job.context, order);
    source.sample_for(&keys, |_, keyed, _, sampler| Ok(sampler.push_batch(keyed.batch, &[])?))?;
    let scanned = source.scan("reading", ScanOrder::Any, |scanner, memory| {
        let mut writer = keys.writer(memory)?;
        match &repeated {
            Some(repeated) => scanner.each_batch(|_, keyed| {
                repeated.keys.retain_in(keyed.batch);
                Ok(writer.push_batch(keyed.batch, &[])?)
            }),
            None => scanner.each_block(|block, keys, _| {
                keys.read(block, &mut |keyed| Ok(writer.push_batch(keyed.batch, &[])?))
            }),
        }?;
        Ok(writer.finish()?)
    })?;
    source.check_unchanged(repeated.and_then(|it| it.fingerprint), scanned.keys_fingerprint)?;
    job.account(source, scanned.tally)?;
    count_sorted(job, &mut keys, rank, scanned.tally.records)
}

fn count_sorted(job: &Execution<'_>, keys: &mut Sorter, rank: Rank, records: u64) -> Result<Ranking> {
    let (context, order, least) = (&job.context, rank.order, rank.min_count.max(1));
    let (kept, mut others) = (Presorted::new(context), Sorter::new(context, SortOrder::default()));
    others.expect(records / 8);
    let least_bytes = Presorted::writer_bytes(&context.plan) + 2 * Sorter::writer_bytes(&context.plan);
    let largest_count = AtomicU64::new(0);
    keys.finish("grouping")?.each_range(least_bytes, |ranges, memory| {
        let (mut kept, mut others, mut largest) = (kept.writer(&memory)?, others.writer(memory)?, 0);
        while let Some((number, mut records)) = ranges.next_range()? {
            context.plan.simd.enter(
                #[inline(always)]
                || {
                    for (key, count) in records.counted() {
                        if count == least || count > least && order == RankOrder::Key {
                            kept.push(key, count - least + 1)?;
                        } else if count > least {
                            order.push(&mut others, key, count)?;
                        }
                        largest = largest.max(count);
                    }
                    kept.end_range(number)
                },
            )?;
        }
        largest_count.fetch_max(if largest < least { 0 } else { largest }, Relaxed);
        others.finish()
    })?;
    let kept = RankedPart { rows: kept.finish("writing"), counts: Counts::InTail { least } };
    let others = RankedPart::new(others.finish("writing")?, order);
    let parts = if order == RankOrder::MostFirst { [others, kept] } else { [kept, others] };
    Ok(Ranking::new(job, parts.into(), largest_count.into_inner()))
}
