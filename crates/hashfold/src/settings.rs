//! What a user may say of a job, and which of it goes together.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use derive_more::Debug;
use hashfold_io::records::table::{Columns, HeaderLine, TableOptions};
use serde::{Deserialize, Serialize, Serializer};

use crate::{Error, Result};

/// The part of a record that is its key.
///
/// A key of columns, of members or of several parts is kept as tab-separated cells, with `\t`,
/// `\n`, `\r` and `\\` for those bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Key {
    /// The whole line, or all cells of a row.
    #[default]
    Line,
    /// Fields, from 1, or negative from the end. Runs of blanks or a delimiter separate them.
    Fields(Vec<i32>),
    /// Columns of a CSV or TSV file, by the names in its header.
    Columns(Vec<String>),
    /// Members of a JSON record, as in `user.id` or `tags.0`. `\.` is a dot within a name.
    Json(Vec<String>),
    /// The capture groups of a pattern's first match, or the match if it has none.
    Regex(String),
}

pub(crate) type KeyFn = Arc<dyn Fn(&[u8]) -> Option<Cow<'_, [u8]>> + Send + Sync>;

/// What a command does with its keys, which decides what counts as one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Counting,
    Locating,
    /// `uniq` and `intersect`.
    Keeping,
    /// `diff`.
    Subtracting,
    Sorting,
}

/// A job's settings. Each is named after the method of [`Job`](crate::Job) that sets it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[doc(hidden)]
pub struct Settings {
    pub memory: Option<usize>,
    pub threads: Option<usize>,
    pub temp_dir: Option<PathBuf>,
    pub raw: bool,
    pub zero_terminated: bool,
    pub encoding: Option<String>,
    pub key: Key,
    #[serde(
        skip_deserializing,
        skip_serializing_if = "Option::is_none",
        serialize_with = "refuse"
    )]
    #[debug(skip)]
    pub key_fn: Option<KeyFn>,
    pub delimiter: Option<char>,
    pub csv: bool,
    pub no_header: bool,
    pub header_line: Option<u64>,
    pub escape: Option<char>,
    #[serde(rename = "null")]
    pub nulls: Vec<String>,
    pub ignore_case: bool,
    pub trim: bool,
    pub skip_empty: bool,
    pub skip_bad: bool,
    pub rejects: Option<PathBuf>,
    pub weight: Option<String>,
    pub counted: bool,
}

fn refuse<S: Serializer>(_: &Option<KeyFn>, _: S) -> Result<S::Ok, S::Error> {
    Err(serde::ser::Error::custom("a job whose key is a closure cannot be serialised"))
}

impl Settings {
    pub(crate) fn table(&self, columns: Columns) -> TableOptions {
        let header = match self.header_line {
            Some(line) => HeaderLine::At(line),
            None if self.no_header => HeaderLine::Absent,
            None => HeaderLine::Unknown,
        };
        let [separator, escape] = [self.delimiter, self.escape].map(|it| it.map(|it| it as u8));
        TableOptions { columns, header, separator, escape }
    }

    pub(crate) fn check(&self, purpose: Purpose) -> Result<()> {
        let is_named = matches!(self.key, Key::Columns(_));
        let is_table = self.csv || is_named;
        let has_fields = is_table || matches!(self.key, Key::Fields(_));
        let conflicts = [
            (
                self.key_fn.is_some() && (self.csv || self.counted),
                "`Job::key_fn` cannot go with `Job::csv` or `Job::counted`",
            ),
            (
                self.encoding.is_some() && (self.raw || self.zero_terminated),
                "`Job::encoding` cannot go with `Job::raw` or `Job::zero_terminated`, which read bytes",
            ),
            (
                self.delimiter.is_some() && !has_fields,
                "`Job::delimiter` needs `Key::Fields`, `Key::Columns` or `Job::csv`",
            ),
            (
                self.csv && (self.counted || matches!(self.key, Key::Json(_) | Key::Regex(_))),
                "`Job::csv` cannot go with `Key::Json`, `Key::Regex` or `Job::counted`",
            ),
            (
                self.no_header && is_named,
                "`Job::no_header` cannot go with `Key::Columns`; number the cells with `Key::Fields`",
            ),
            (self.no_header && !self.csv, "`Job::no_header` needs `Job::csv`"),
            (
                self.no_header && self.header_line.is_some(),
                "`Job::no_header` cannot go with `Job::header_line`",
            ),
            (
                self.header_line == Some(0),
                "lines are numbered from 1; for a table without a header, give `Job::no_header`",
            ),
            (
                (self.header_line.is_some() || self.escape.is_some()) && !is_table,
                "`Job::header_line` and `Job::escape` need `Key::Columns` or `Job::csv`",
            ),
            (
                self.escape.is_some_and(|escape| {
                    !escape.is_ascii_punctuation()
                        || self.delimiter.map_or(",;|".contains(escape), |it| it == escape)
                }),
                "`Job::escape` must be an ASCII punctuation mark that cannot be the delimiter",
            ),
            (
                self.delimiter.is_some_and(|delimiter| "\n\r".contains(delimiter)),
                "a line end cannot be the delimiter",
            ),
            (
                is_table
                    && self.delimiter.is_some_and(|delimiter| {
                        !delimiter.is_ascii() || "\"\0".contains(delimiter)
                    }),
                "in a table, the delimiter must be an ASCII character other than a quote",
            ),
            (
                self.weight.is_some() && self.key == Key::Line,
                "`Job::weight` needs `Key::Fields`, `Key::Columns`, `Key::Json` or `Key::Regex`",
            ),
            (
                self.counted && self.key != Key::Line,
                "with `Job::counted`, the key is all that follows the count",
            ),
            (
                (self.counted || self.weight.is_some()) && purpose != Purpose::Counting,
                "`Job::weight` and `Job::counted` are only for count, top and dups, without `Job::locate`",
            ),
        ];
        conflicts
            .iter()
            .find(|(found, _)| *found)
            .map_or(Ok(()), |(_, message)| Err(Error::usage(message)))
    }
}
