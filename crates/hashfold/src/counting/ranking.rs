use std::io::{self, Write};
use std::sync::Arc;

use hashfold_engine::Context;
use hashfold_engine::keys::Padded;
use hashfold_engine::sort::{Merge, Record, SortWriter};

use super::format::{Format, RowFormat};
use crate::number::{self, Ordered};
use crate::run::Run;
use crate::{Progress, Result, Stats};

/// Which rows a ranking has, and in what order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rank {
    /// The order of the rows.
    pub order: RankOrder,
    /// Only this many rows, from the first.
    pub limit: Option<u64>,
    /// Only keys with at least this count.
    pub min_count: u64,
}

/// The order of a ranking. Equal counts are always in the order of their keys' bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RankOrder {
    /// The most frequent key first.
    #[default]
    MostFirst,
    /// The rarest key first.
    LeastFirst,
    /// By the keys' bytes alone.
    Key,
}

impl RankOrder {
    #[inline]
    pub(super) fn push(
        self,
        writer: &mut SortWriter<'_>,
        key: Padded<'_>,
        count: u64,
    ) -> Result<()> {
        let count = Ordered::new(count, self == RankOrder::MostFirst);
        Ok(match self {
            RankOrder::Key => writer.push(key, &[count.as_slice()]),
            _ => writer.push_with_head(&count.bytes, count.len, key, &[]),
        }?)
    }

    #[inline]
    pub(super) fn read(self, record: Record<'_>) -> (Padded<'_>, u64) {
        if self == RankOrder::Key {
            return (record.key, number::read(record.tail.bytes(), false).0);
        }
        let (count, len) = number::read(record.key.bytes(), self == RankOrder::MostFirst);
        (record.key.skip(len), count)
    }
}

/// Keys with their counts, ready to be gone through once. It may be far larger than memory.
#[must_use]
pub struct Ranking {
    merge: Merge,
    order: RankOrder,
    rows: RowFormat,
    largest_count: u64,
    total: u128,
    stats: Stats,
    context: Arc<Context>,
    progress: Arc<Progress>,
}

impl Ranking {
    pub(super) fn new(
        run: &Run<'_>,
        columns: Option<Vec<String>>,
        merge: Merge,
        order: RankOrder,
        largest_count: u64,
    ) -> Ranking {
        Ranking {
            merge,
            order,
            rows: RowFormat::new(run, columns),
            largest_count,
            total: run.total_weight(),
            stats: run.stats(),
            context: run.context().clone(),
            progress: run.session.progress().clone(),
        }
    }

    /// The sum of the counts of all keys, also of those that the ranking leaves out.
    pub fn total(&self) -> u128 {
        self.total
    }

    /// No row has a larger count.
    pub fn largest_count(&self) -> u64 {
        self.largest_count
    }

    /// Writes the rows, using all of the job's threads.
    pub fn write(self, format: Format, mut output: impl Write + Send) -> Result<Stats> {
        self.rows.write_header(format, &mut output)?;
        let Ranking { merge, order, rows, progress, .. } = self;
        merge.write_to(
            &mut output,
            #[inline(always)]
            |part, writer| {
                progress.advance(part.bytes);
                rows.write(format, order, part, writer)
            },
        )?;
        output.flush()?;
        Ok(Stats { spilled_bytes: self.context.spilled_bytes(), ..self.stats })
    }

    /// Passes each key, as [`Format::Tsv`] has it, and its count to `visit`, on this thread.
    pub fn for_each(self, mut visit: impl FnMut(&[u8], u64) -> io::Result<()>) -> Result<Stats> {
        self.merge.for_each_range(|part| -> Result<()> {
            self.progress.advance(part.bytes);
            let mut rows = part.map(|record| self.order.read(record));
            Ok(rows.try_for_each(|(key, count)| visit(key.bytes(), count))?)
        })?;
        Ok(Stats { spilled_bytes: self.context.spilled_bytes(), ..self.stats })
    }
}
