//! What a user may say of a job, and which of it goes together.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use derive_more::Debug;
use hashfold_io::records::table::{ColumnName, Columns, HeaderLine, TableOptions};
use serde::{Deserialize, Serialize, Serializer};

use crate::{Error, Result};

/// The part of a record that is its key.
///
/// A key of columns, of members or of several parts is kept as tab-separated cells, with `\t`,
/// `\n`, `\r` and `\\` for those bytes.
///
/// A column or a path may be followed by a type and a direction, as in `amount:num:desc`. The types
/// are `text`, `num`, `size`, `version`, `time`, `time=FORMAT` and `length`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Key {
    /// The whole line, or all cells of a row.
    #[default]
    Line,
    /// Fields, from 1, or negative from the end. Runs of blanks or a delimiter separate them.
    Fields(Vec<i32>),
    /// Fields whose numbers may each be followed by a type and a direction, as in `3:num:desc`.
    TypedFields(Vec<String>),
    /// Columns of a CSV or TSV file, by the names in its header.
    Columns(Vec<String>),
    /// Members of a JSON record, as in `user.id` or `tags.0`. `\.` is a dot within a name.
    Json(Vec<String>),
    /// The capture groups of a pattern's first match, or the match if it has none.
    Regex(String),
    /// The keys of GNU sort, for [`Job::sort`](crate::Job::sort).
    Gnu(GnuKeys),
}

/// An order as GNU sort has it under `LC_ALL=C`.
///
/// ```
/// use hashfold::{GnuKeys, Inputs, Job, Key, Sort};
///
/// let keys = GnuKeys { keys: vec!["2,2nr".into()], separator: Some(b','), ..GnuKeys::default() };
/// let mut sorted = Vec::new();
/// Job::new().key(Key::Gnu(keys)).sort(Inputs::new().keys(["a,9", "b,10"]), Sort::default(), &mut sorted)?;
/// assert_eq!(sorted, b"b,10\na,9\n");
/// # Ok::<(), hashfold::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GnuKeys {
    /// The value of each `-k`. Without any, the key is the line.
    pub keys: Vec<String>,
    /// The letters of the options that hold for keys without their own: some of `bdfghiMnV`.
    pub options: String,
    /// The byte of `-t`.
    pub separator: Option<u8>,
    /// As `-s`: lines with equal keys keep their order, and are not compared whole.
    pub stable: bool,
}

impl Key {
    fn is_numbered(&self) -> bool {
        matches!(self, Key::Fields(_) | Key::TypedFields(_))
    }
}

pub(crate) type KeyFn = Arc<dyn Fn(&[u8]) -> Option<Cow<'_, [u8]>> + Send + Sync>;

/// What a command does with its keys, which decides what counts as one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Counting,
    Locating,
    Deduping,
    Intersecting,
    Subtracting,
    Joining,
    Sorting { unique: bool, reverse: bool },
}

impl Purpose {
    pub fn is_ranking(self) -> bool {
        matches!(self, Purpose::Counting | Purpose::Locating)
    }

    pub fn is_sorting(self) -> bool {
        matches!(self, Purpose::Sorting { .. })
    }

    /// True if it compares the first input with the others.
    pub fn compares_inputs(self) -> bool {
        matches!(self, Purpose::Intersecting | Purpose::Subtracting | Purpose::Joining)
    }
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
    pub regex: Option<String>,
    pub key_type: Option<String>,
    pub decimal_comma: bool,
    #[serde(rename = "filter")]
    pub filters: Vec<String>,
    pub grep: Option<String>,
    pub vgrep: Option<String>,
    pub other_key: Option<Key>,
    pub other_regex: Option<String>,
    pub keep_max: Option<String>,
    pub keep_min: Option<String>,
    pub limit: Option<u64>,
    #[serde(rename = "add")]
    pub added: Vec<String>,
}

fn refuse<S: Serializer>(_: &Option<KeyFn>, _: S) -> Result<S::Ok, S::Error> {
    Err(serde::ser::Error::custom("a job whose key is a closure cannot be serialised"))
}

impl Settings {
    pub(crate) fn table(&self, columns: Columns, extras: Vec<ColumnName>) -> TableOptions {
        let header = match self.header_line {
            Some(line) => HeaderLine::At(line),
            None if self.no_header => HeaderLine::Absent,
            None => HeaderLine::Unknown,
        };
        let [separator, escape] = [self.delimiter, self.escape].map(|it| it.map(|it| it as u8));
        TableOptions { columns, extras, header, separator, escape }
    }

    /// The part whose greatest or least value chooses each key's record.
    pub(crate) fn best(&self) -> Option<&String> {
        self.keep_max.as_ref().or(self.keep_min.as_ref())
    }

    pub(crate) fn is_filtered(&self) -> bool {
        !self.filters.is_empty() || self.grep.is_some() || self.vgrep.is_some()
    }

    /// The settings of the first input, and those of the others if they differ.
    pub(crate) fn sides(&self, purpose: Purpose) -> (Settings, Option<Settings>) {
        let mut first = self.clone();
        first.csv &= !matches!(self.key, Key::Json(_) | Key::Regex(_));
        let differs = self.other_key.is_some() || self.is_filtered() || purpose == Purpose::Joining;
        let mut other = Settings { filters: Vec::new(), grep: None, vgrep: None, ..first.clone() };
        if let Some(key) = &self.other_key {
            (other.key, other.key_fn, other.regex) = (key.clone(), None, self.other_regex.clone());
            other.csv = self.csv && key.is_numbered();
        }
        (first, (purpose.compares_inputs() && differs).then_some(other))
    }

    pub(crate) fn check(&self, purpose: Purpose) -> Result<()> {
        let any_key = |is: fn(&Key) -> bool| is(&self.key) || self.other_key.iter().any(is);
        let is_named = any_key(|key| matches!(key, Key::Columns(_)));
        let is_table = self.csv || is_named;
        let names_parts =
            !(self.filters.is_empty() && self.added.is_empty() && self.best().is_none());
        let is_gnu = matches!(self.key, Key::Gnu(_));
        let has_fields = is_table
            || any_key(Key::is_numbered)
            || (names_parts || purpose == Purpose::Joining) && any_key(|key| *key == Key::Line);
        let takes_pattern = |key: &Key| !matches!(key, Key::Regex(_) | Key::Gnu(_));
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
                self.csv
                    && (self.counted || matches!(self.key, Key::Json(_) | Key::Regex(_)))
                    && !any_key(Key::is_numbered),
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
            (
                is_gnu && !purpose.is_sorting() || matches!(self.other_key, Some(Key::Gnu(_))),
                "`Key::Gnu` is only for sort",
            ),
            (
                is_gnu && (self.csv || self.trim || self.skip_empty || !self.nulls.is_empty()),
                "`Key::Gnu` reads plain lines; for `Job::csv`, `Job::trim`, `Job::null` and \
                 `Job::skip_empty`, name the parts with their types, as in `Key::Fields` 2:num:desc",
            ),
            (
                self.regex.is_some()
                    && (!takes_pattern(&self.key) || self.key_fn.is_some() || self.counted),
                "`Job::regex` needs a key of fields, columns or members, or a row",
            ),
            (
                self.other_regex.is_some() && !self.other_key.iter().any(takes_pattern),
                "`Job::other_regex` needs `Job::other_key`",
            ),
            (
                self.other_key.is_some() && !purpose.compares_inputs(),
                "`Job::other_key` is only for intersect, diff and join",
            ),
            (
                self.best().is_some() && purpose != Purpose::Deduping,
                "`Job::keep_max` and `Job::keep_min` are only for uniq",
            ),
            (
                self.keep_max.is_some() && self.keep_min.is_some(),
                "`Job::keep_max` cannot go with `Job::keep_min`",
            ),
            (self.limit.is_some() && !purpose.is_sorting(), "`Job::limit` is only for sort"),
            (!self.added.is_empty() && purpose != Purpose::Joining, "`Job::add` is only for join"),
        ];
        conflicts
            .iter()
            .find(|(found, _)| *found)
            .map_or(Ok(()), |(_, message)| Err(Error::usage(message)))
    }
}
