//! The result of `count`, `top` and `dups`.

use std::borrow::Cow;
use std::io::{self, Write};

use hashfold_engine::keys::Padded;
use hashfold_engine::sort::{Merge, Normalized, Record, RecordStream, SortWriter};
use serde::{Deserialize, Serialize};

use super::format::{Format, RowFormat};
use crate::execution::{Execution, Summary};
use crate::select::KeyEncoding;
use crate::{Result, Stats};

/// The order of a ranking. Equal counts are always in the order of their keys' bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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

    #[inline]
    pub(crate) fn read(self, record: Record<'_>) -> (Padded<'_>, u64) {
        if self == RankOrder::Key {
            return (record.key, Normalized::read_number(record.tail.bytes(), false).0);
        }
        let (count, len) =
            Normalized::read_number(record.key.bytes(), self == RankOrder::MostFirst);
        (record.key.skip(len), count)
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
#[debug("Ranking({order:?}, {stats:?})")]
pub struct Ranking {
    merge: Merge,
    order: RankOrder,
    format: RowFormat,
    largest_count: u64,
    total: u128,
    stats: Stats,
}

impl Ranking {
    pub(crate) fn new(
        job: &Execution<'_>,
        merge: Merge,
        order: RankOrder,
        largest_count: u64,
    ) -> Ranking {
        let (Summary { tally, findings, .. }, selector) = (job.full_summary(), &job.selector);
        let format = RowFormat {
            terminator: selector.syntax.terminator,
            keys: selector.key_encoding(),
            part_names: findings.into_columns().unwrap_or_else(|| selector.part_names.clone()),
        };
        let stats = job.stats();
        Ranking { merge, order, format, largest_count, total: tally.weight, stats }
    }

    /// The sum of the counts of all keys, also of those that the ranking leaves out.
    pub fn total(&self) -> u128 {
        self.total
    }

    /// No row has a larger count.
    pub fn largest_count(&self) -> u64 {
        self.largest_count
    }

    /// What the job has done. Going through the rows adds nothing to it.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// Writes the rows, using all of the job's threads.
    pub fn write(self, format: Format, mut output: impl Write + Send) -> Result<Stats> {
        let Ranking { merge, order, format: rows, stats, .. } = self;
        rows.write_header(format, &mut output)?;
        merge.write_to(
            &mut output,
            #[inline(always)]
            |range, writer| rows.write(format, range, |record| order.read(record), writer),
        )?;
        output.flush()?;
        Ok(stats)
    }

    /// Passes each key, as [`Format::Tsv`] has it, and its count to `visit`, on this thread.
    pub fn for_each(self, mut visit: impl FnMut(&[u8], u64) -> io::Result<()>) -> Result<Stats> {
        let mut records = self.merge.into_stream();
        while let Some((key, count)) = records.next_record()?.map(|it| self.order.read(it)) {
            visit(key.bytes(), count)?;
        }
        Ok(self.stats)
    }
}

impl IntoIterator for Ranking {
    type Item = Result<Row>;
    type IntoIter = Rows;

    fn into_iter(self) -> Rows {
        Rows { records: Some(self.merge.into_stream()), order: self.order, keys: self.format.keys }
    }
}

/// The rows of a [`Ranking`], in order. An error is the last item.
#[derive(derive_more::Debug)]
#[debug("Rows({order:?})")]
pub struct Rows {
    records: Option<RecordStream>,
    order: RankOrder,
    keys: KeyEncoding,
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        let record = self.records.as_mut()?.next_record().transpose();
        let row = record.map(|record| {
            let (key, count) = self.order.read(record?);
            Ok(Row { key: key.bytes().to_vec(), count, encoding: self.keys })
        });
        if !matches!(row, Some(Ok(_))) {
            self.records = None;
        }
        row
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
