//! Finds each record's key.

mod builder;
mod counted;
mod fields;
mod json;
mod reader;
mod regex;

use hashfold_io::Resources;
use hashfold_io::records::Syntax;
use hashfold_io::records::rows::Cell;

pub(crate) use reader::{KeyReader, Keyed};

use crate::run::Purpose;
use crate::{Error, Result};

/// The part of a record that is its key.
///
/// A key of columns, of members or of several parts is kept as tab-separated cells, with `\t`,
/// `\n`, `\r` and `\\` for those bytes.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Key {
    /// The whole line.
    #[default]
    Line,
    /// Fields, from 1, or negative from the end. Runs of blanks or a delimiter separate them.
    Fields(Vec<i32>),
    /// Columns of a CSV or TSV file, by the names in its header.
    Columns(Vec<String>),
    /// Members of a JSON Lines record, as in `user.id` or `tags.0`. `\.` is a dot within a name.
    Json(Vec<String>),
    /// The capture groups of a pattern's first match, or the match if it has none.
    Regex(String),
}

#[derive(Clone, Default)]
pub(crate) struct KeyOptions {
    pub raw: bool,
    pub zero_terminated: bool,
    pub encoding: Option<String>,
    pub key: Key,
    pub delimiter: Option<char>,
    pub ignore_case: bool,
    pub trim: bool,
    pub skip_empty: bool,
    pub skip_bad: bool,
    pub weight: Option<String>,
    pub counted: bool,
}

/// Options that have been checked, ready for use on records.
pub(crate) struct Selector {
    finder: Finder,
    options: KeyOptions,
    /// One for each part of the key.
    pub part_names: Vec<String>,
    /// Whether keys are escaped cells.
    pub escapes: bool,
    /// Whether a record with an empty part counts as one without a key.
    empty_is_keyless: bool,
}

/// Each finds the key's parts, and then the weight if there is one.
enum Finder {
    Line,
    Counted,
    Fields(fields::Fields),
    Columns,
    Json(json::Paths),
    Regex(Box<regex::Pattern>),
}

/// Where a part lies in its block.
#[derive(Clone, Copy, PartialEq)]
struct Piece {
    start: usize,
    end: usize,
    coding: Coding,
}

#[derive(Clone, Copy, PartialEq)]
enum Coding {
    Plain,
    /// Plain, and known to have nothing that a key would escape.
    Bare,
    DoubledQuotes,
    JsonEscapes,
}

impl Piece {
    #[inline]
    fn plain(start: usize, end: usize) -> Piece {
        Piece { start, end, coding: Coding::Plain }
    }
}

impl From<Cell> for Piece {
    #[inline]
    fn from(Cell { start, end, quoted }: Cell) -> Piece {
        Piece { start, end, coding: if quoted { Coding::DoubledQuotes } else { Coding::Plain } }
    }
}

impl Selector {
    pub fn new(
        options: &KeyOptions,
        purpose: Purpose,
        resources: &Resources,
    ) -> Result<(Selector, Syntax)> {
        options.check(purpose)?;
        let mut syntax = Syntax {
            has_text_options: true,
            terminator: if options.zero_terminated { 0 } else { b'\n' },
            raw: options.raw || options.zero_terminated,
            encoding: options.encoding.as_deref().map(Syntax::encoding_named).transpose()?,
            ..Syntax::default()
        };
        let weight = options.weight.as_deref();
        let with_weight = |names: &[String]| {
            names.iter().cloned().chain(options.weight.clone()).collect::<Vec<_>>()
        };
        let (finder, mut part_names) = match &options.key {
            Key::Line => {
                (if options.counted { Finder::Counted } else { Finder::Line }, vec![String::new()])
            }
            Key::Fields(numbers) => {
                let names = numbers.iter().map(|number| format!("field {number}")).collect();
                (Finder::Fields(fields::Fields::new(numbers, weight, options.delimiter)?), names)
            }
            Key::Columns(names) => {
                syntax.columns = with_weight(names);
                syntax.separator = options.delimiter.map(|separator| separator as u8);
                (Finder::Columns, names.clone())
            }
            Key::Json(paths) => {
                (Finder::Json(json::Paths::new(&with_weight(paths))?), paths.clone())
            }
            Key::Regex(pattern) => {
                let pattern = regex::Pattern::new(pattern, weight, resources)?;
                let names = pattern.part_names();
                (Finder::Regex(Box::new(pattern)), names)
            }
        };
        let has_named_parts = matches!(finder, Finder::Columns | Finder::Json(_));
        match part_names.len() {
            0 => return Err(Error::usage("the key has no parts")),
            1 => part_names[0] = "key".into(),
            _ => {}
        }
        let selector = Selector {
            escapes: has_named_parts || part_names.len() > 1,
            empty_is_keyless: purpose == Purpose::Writing
                && (has_named_parts || matches!(finder, Finder::Fields(_))),
            finder,
            options: options.clone(),
            part_names,
        };
        Ok((selector, syntax))
    }

    /// Whether each key is its line, unchanged.
    pub fn is_whole_line(&self) -> bool {
        matches!(self.finder, Finder::Line) && !self.options.ignore_case && !self.options.trim
    }

    pub fn is_weighted(&self) -> bool {
        self.options.counted || self.options.weight.is_some()
    }

    /// What it takes of the budget throughout the job.
    pub fn memory_bytes(&self) -> usize {
        match &self.finder {
            Finder::Regex(pattern) => pattern.memory_bytes(),
            _ => 0,
        }
    }

    pub fn no_record_has_key(&self) -> String {
        let quoted = |names: &[String]| format!("'{}'", names.join("' and '"));
        match &self.options.key {
            Key::Fields(_) if self.options.delimiter.is_none() => {
                "no record has those fields; if blanks do not separate them, use --delimiter".into()
            }
            Key::Fields(_) => "no record has those fields; check --field and --delimiter".into(),
            Key::Columns(names) => {
                format!("no row has a cell for {}; check --delimiter", quoted(names))
            }
            Key::Json(paths) => format!(
                r"no record has {}; check the path, and write a dot within a name as \.",
                quoted(paths)
            ),
            _ => "no record matches the pattern; check --regex".into(),
        }
    }
}

impl KeyOptions {
    fn check(&self, purpose: Purpose) -> Result<()> {
        let is_table = matches!(self.key, Key::Columns(_));
        let has_fields = is_table || matches!(self.key, Key::Fields(_));
        let conflicts = [
            (
                self.encoding.is_some() && (self.raw || self.zero_terminated),
                "--encoding cannot go with --raw or -z, which read bytes",
            ),
            (self.delimiter.is_some() && !has_fields, "--delimiter needs --field or --column"),
            (
                self.delimiter.is_some_and(|delimiter| "\n\r".contains(delimiter)),
                "a line end cannot be the delimiter",
            ),
            (
                is_table
                    && self.delimiter.is_some_and(|delimiter| {
                        !delimiter.is_ascii() || "\"\0".contains(delimiter)
                    }),
                "with --column, the delimiter must be an ASCII character other than a quote",
            ),
            (
                self.weight.is_some() && self.key == Key::Line,
                "--weight needs --field, --column, --json or --regex",
            ),
            (
                self.counted && self.key != Key::Line,
                "with --counted, the key is all that follows the count",
            ),
            (
                (self.counted || self.weight.is_some()) && purpose != Purpose::Counting,
                "--weight and --counted are only for count, top and dups, without --locate",
            ),
        ];
        conflicts
            .iter()
            .find(|(found, _)| *found)
            .map_or(Ok(()), |(_, message)| Err(Error::usage(message)))
    }
}
