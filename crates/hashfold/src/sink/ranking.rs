//! The result of `count`, `top` and `dups`.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;
use std::vec;

use hashfold_engine::Context;
use hashfold_engine::keys::Padded;
use hashfold_engine::sort::{Normalized, Record, RecordStream, SortWriter, Sorted};
use serde::{Deserialize, Serialize};

use super::format::{Format, RowFormat};
use crate::execution::{Execution, Summary};
use crate::select::KeyEncoding;
use crate::{Result, Stats};

/// The order of a ranking. Equal counts are always in the order of their keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RankOrder {
    /// The most frequent key first.
    #[default]
    MostFirst,
    /// The rarest key first.
    LeastFirst,
    /// By the keys alone: by their types, or else by their bytes.
    Key,
}

impl RankOrder {
    #[inline]
    pub(crate) fn push(
        self,
        writer: &mut SortWriter<'_>,
        key: Padded<'_>,
        count: u64,
    ) -> hashfold_engine::Result<()> {
        let count = Normalized::number(count, self == RankOrder::MostFirst);
        match self {
            RankOrder::Key => writer.push(key, &[count.as_slice()]),
            _ => writer.push_with_head(&count, key, &[]),
        }
    }
}

/// Some consecutive rows of a ranking.
pub(crate) struct RankedPart {
    pub rows: Sorted,
    pub counts: Counts,
}

impl RankedPart {
    /// Rows that were [pushed](RankOrder::push) in `order`.
    pub fn new(rows: Sorted, order: RankOrder) -> RankedPart {
        let counts = match order {
            RankOrder::Key => Counts::InTail { least: 1 },
            _ => Counts::InHead { descending: order == RankOrder::MostFirst },
        };
        RankedPart { rows, counts }
    }
}

/// Where a sorted record has its count.
#[derive(Clone, Copy)]
pub(crate) enum Counts {
    /// Before its key.
    InHead { descending: bool },
    /// In its tail, where 1 stands for `least`.
    InTail { least: u64 },
}

impl Counts {
    #[inline(always)]
    pub fn read(self, record: Record<'_>) -> (Padded<'_>, u64) {
        match self {
            Counts::InTail { least } => (record.key, record.count().wrapping_add(least - 1)),
            Counts::InHead { descending } => {
                let (count, len) = Normalized::read_number(record.key.bytes(), descending);
                (record.key.skip(len), count)
            }
        }
    }
}

/// Keys with their counts, ready to be gone through once. It may be far larger than memory.
///
/// ```
/// use hashfold::{Inputs, Job, Key};
///
/// let visits = "name,city\nAda,\"Bath\tSpa\"\nAda,\"Bath\tSpa\"\nAlan,Wilmslow\n";
/// let job = Job::new().key(Key::Columns(vec!["name".into(), "city".into()]));
/// for row in job.dups(Inputs::new().reader("visits", visits.as_bytes()))? {
///     let row = row?;
///     assert_eq!(row.count(), 2);
///     assert_eq!(row.parts().collect::<Vec<_>>(), [&b"Ada"[..], b"Bath\tSpa"]);
/// }
/// # Ok::<(), hashfold::Error>(())
/// ```
#[must_use]
#[derive(derive_more::Debug)]
#[debug("Ranking({stats:?})")]
pub struct Ranking {
    context: Arc<Context>,
    parts: Vec<RankedPart>,
    format: RowFormat,
    largest_count: u64,
    total: u128,
    stats: Stats,
}

impl Ranking {
    pub(crate) fn new(job: &Execution<'_>, parts: Vec<RankedPart>, largest_count: u64) -> Ranking {
        let (Summary { tally, findings, .. }, selector) = (job.full_summary(), &job.selector);
        let format = RowFormat {
            terminator: selector.syntax.terminator,
            keys: selector.key_encoding(),
            part_names: findings.into_columns().unwrap_or_else(|| selector.part_names.clone()),
        };
        let (context, stats) = (job.context.clone(), job.stats());
        Ranking { context, parts, format, largest_count, total: tally.weight, stats }
    }

    /// The sum of the counts of all keys, also of those that the ranking leaves out.
    pub fn total(&self) -> u128 {
        self.total
    }

    /// No row has a larger count.
    pub fn largest_count(&self) -> u64 {
        self.largest_count
    }

    /// What the job has done so far. Going through the rows may add threads and spilled bytes.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// Writes the rows, using all of the job's threads.
    pub fn write(self, format: Format, mut output: impl Write + Send) -> Result<Stats> {
        let Ranking { context, parts, format: layout, stats, .. } = self;
        layout.write_header(format, &mut output)?;
        for RankedPart { rows, counts } in parts {
            rows.write_to(
                &mut output,
                #[inline(always)]
                |range, writer| layout.write(format, range, |record| counts.read(record), writer),
            )?;
        }
        output.flush()?;
        Ok(updated(stats, &context))
    }

    /// Passes each key, as [`Format::Tsv`] has it, and its count to `visit`, on this thread.
    pub fn for_each(self, mut visit: impl FnMut(&[u8], u64) -> io::Result<()>) -> Result<Stats> {
        for RankedPart { rows, counts } in self.parts {
            let mut records = rows.into_stream()?;
            while let Some((key, count)) = records.next_record()?.map(|it| counts.read(it)) {
                visit(self.format.keys.text(key).bytes(), count)?;
            }
        }
        Ok(updated(self.stats, &self.context))
    }
}

fn updated(stats: Stats, context: &Context) -> Stats {
    Stats { spilled_bytes: context.spilled_bytes(), threads: context.threads_used(), ..stats }
}

impl IntoIterator for Ranking {
    type Item = Result<Row>;
    type IntoIter = Rows;

    fn into_iter(self) -> Rows {
        Rows { part: None, later: self.parts.into_iter(), keys: self.format.keys }
    }
}

/// The rows of a [`Ranking`], in order. An error is the last item.
#[derive(derive_more::Debug)]
#[debug("Rows")]
pub struct Rows {
    part: Option<(RecordStream, Counts)>,
    later: vec::IntoIter<RankedPart>,
    keys: KeyEncoding,
}

impl Rows {
    fn next_row(&mut self) -> Result<Option<Row>> {
        loop {
            if let Some((records, counts)) = &mut self.part
                && let Some((key, count)) = records.next_record()?.map(|it| counts.read(it))
            {
                return Ok(Some(Row {
                    key: self.keys.text(key).bytes().to_vec(),
                    count,
                    encoding: self.keys,
                }));
            }
            self.part = None;
            let Some(RankedPart { rows, counts }) = self.later.next() else { return Ok(None) };
            self.part = Some((rows.into_stream()?, counts));
        }
    }
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.next_row().inspect_err(|_| (self.part, self.later) = Default::default()).transpose()
    }
}

/// A key and its count.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    key: Vec<u8>,
    count: u64,
    encoding: KeyEncoding,
}

impl Row {
    /// The number of the key's records, or the sum of their weights.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The whole key, as [`Format::Tsv`] has it.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The key's fields, cells, members or groups, each as its own bytes, without escapes.
    pub fn parts(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        self.encoding.parts(&self.key).map(|part| match part.text.contains(&b'\\') {
            true => part.pieces().collect::<Vec<_>>().concat().into(),
            false => part.text.into(),
        })
    }
}
