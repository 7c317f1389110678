//! Finds each record's key.

mod builder;
mod counted;
mod fields;
mod json;
mod lookalike;
mod lower_case;
mod parts;
mod places;
mod reader;
mod regex;
mod tally;
mod weight;

use hashfold_io::Resources;
use hashfold_io::malformed::OnMalformed;
use hashfold_io::records::table::{Cell, Columns, Spelling};
use hashfold_io::records::{InputFormat, Syntax};

pub(crate) use parts::{KeyEncoding, KeyPart};
pub(crate) use places::{Place, each_place_batch, lines_before};
pub(crate) use reader::{KeyReader, Keyed};
pub(crate) use tally::{Presence, Tally};

use crate::settings::{Key, KeyFn, Purpose, Settings};
use crate::{Error, Result};
use tally::Lack;

/// Settings that have been checked, ready for use on records.
pub(crate) struct Selector {
    pub syntax: Syntax,
    finder: Finder,
    options: Settings,
    /// One for each part of the key.
    pub part_names: Vec<String>,
    /// True if keys are escaped cells.
    escapes: bool,
    /// True if a record whose parts are all blank counts as one without a key.
    blank_is_keyless: bool,
    /// True if a record that lacks some of its parts still has a key.
    missing_is_empty: bool,
    /// True if a span goes into the key unchanged, and so is the key if there is no other.
    copies_verbatim: bool,
    /// True if the command would move or drop a header that it took for a line.
    moves_header: bool,
}

/// Each finds the key's parts, and then the weight if there is one.
enum Finder {
    Line,
    Counted,
    Closure(KeyFn),
    Fields(fields::Fields),
    Columns,
    /// All cells of a row, however many.
    TableRow,
    Json(json::Paths),
    Regex(Box<regex::Pattern>),
}

/// Where a part lies in its block.
#[derive(Clone, Copy, PartialEq)]
struct Span {
    start: usize,
    end: usize,
    coding: Coding,
}

#[derive(Clone, Copy, PartialEq)]
enum Coding {
    Plain,
    /// Plain, and known to have nothing that a key would escape.
    Bare,
    Cell(Spelling),
    JsonEscapes,
    /// JSON's `null`, which has no text.
    Null,
}

impl Coding {
    #[inline(always)]
    fn is_escaped_cell(self) -> bool {
        matches!(self, Coding::Cell(Spelling::Escaped | Spelling::QuotedAndEscaped))
    }
}

impl Span {
    const EMPTY: Span = Span { start: 0, end: 0, coding: Coding::Bare };

    #[inline]
    fn plain(start: usize, end: usize) -> Span {
        Span { start, end, coding: Coding::Plain }
    }
}

impl From<Cell> for Span {
    #[inline]
    fn from(Cell { start, end, spelling }: Cell) -> Span {
        Span { start, end, coding: Coding::Cell(spelling) }
    }
}

impl Selector {
    pub fn new(options: &Settings, purpose: Purpose, resources: &Resources) -> Result<Selector> {
        options.check(purpose)?;
        let mut syntax = Syntax {
            has_text_options: true,
            terminator: if options.zero_terminated { 0 } else { b'\n' },
            raw: options.raw || options.zero_terminated,
            encoding: options.encoding.as_deref().map(Syntax::encoding_named).transpose()?,
            on_malformed: OnMalformed::new(options.skip_bad, options.rejects.is_some()),
            format: InputFormat::Lines,
        };
        let weight = options.weight.as_deref();
        let with_weight = |names: &[String]| {
            names.iter().cloned().chain(options.weight.clone()).collect::<Vec<_>>()
        };
        let (finder, mut part_names) = match &options.key {
            _ if let Some(key_fn) = &options.key_fn => {
                (Finder::Closure(key_fn.clone()), vec![String::new()])
            }
            Key::Line if options.csv => {
                syntax.format = InputFormat::Table(options.table(Columns::All));
                (Finder::TableRow, vec![String::new()])
            }
            Key::Line => {
                (if options.counted { Finder::Counted } else { Finder::Line }, vec![String::new()])
            }
            Key::Fields(numbers) => {
                let names = numbers.iter().map(|number| format!("field {number}")).collect();
                let numbers = fields::with_weight(numbers, weight)?;
                if options.csv {
                    syntax.format = InputFormat::Table(options.table(Columns::Numbered(numbers)));
                    (Finder::Columns, names)
                } else {
                    (Finder::Fields(fields::Fields::new(&numbers, options.delimiter)), names)
                }
            }
            Key::Columns(names) => {
                syntax.format =
                    InputFormat::Table(options.table(Columns::Named(with_weight(names))));
                (Finder::Columns, names.clone())
            }
            Key::Json(paths) => {
                let tree = json::Paths::new(&with_weight(paths))?;
                if !options.zero_terminated {
                    syntax.format = InputFormat::Json { wants_members: tree.wants_members() };
                }
                (Finder::Json(tree), paths.clone())
            }
            Key::Regex(pattern) => {
                let pattern = regex::Pattern::new(pattern, weight, resources)?;
                let names = pattern.part_names();
                (Finder::Regex(Box::new(pattern)), names)
            }
        };
        let has_named_parts =
            matches!(finder, Finder::Columns | Finder::TableRow | Finder::Json(_));
        match part_names.len() {
            0 => return Err(Error::usage("the key has no parts")),
            1 => part_names[0] = "key".into(),
            _ => {}
        }
        Ok(Selector {
            syntax,
            escapes: has_named_parts || part_names.len() > 1,
            blank_is_keyless: !matches!(purpose, Purpose::Counting | Purpose::Locating)
                && matches!(finder, Finder::Fields(_) | Finder::Columns | Finder::Json(_)),
            copies_verbatim: !(options.ignore_case
                || options.trim
                || matches!(finder, Finder::TableRow))
                && options.nulls.is_empty(),
            moves_header: matches!(purpose, Purpose::Subtracting | Purpose::Sorting),
            missing_is_empty: purpose == Purpose::Sorting || matches!(finder, Finder::Columns),
            finder,
            options: options.clone(),
            part_names,
        })
    }

    /// True if each key is its line, unchanged.
    pub fn is_whole_line(&self) -> bool {
        matches!(self.finder, Finder::Line) && self.copies_verbatim
    }

    /// True if each key is its line in lower case.
    fn is_lowered_line(&self) -> bool {
        let Settings { ignore_case, trim, nulls, .. } = &self.options;
        matches!(self.finder, Finder::Line) && *ignore_case && !trim && nulls.is_empty()
    }

    fn is_null(&self, text: &[u8]) -> bool {
        self.options.nulls.iter().any(|null| null.as_bytes() == text)
    }

    /// True if each key has as many parts as its row has cells.
    pub fn is_whole_row(&self) -> bool {
        matches!(self.finder, Finder::TableRow)
    }

    /// True if two records with one key can differ in more than their spelling.
    pub fn is_partial(&self) -> bool {
        self.options.key != Key::Line || self.options.key_fn.is_some()
    }

    pub fn key_encoding(&self) -> KeyEncoding {
        let most_parts = if self.is_whole_row() { usize::MAX } else { self.part_names.len() };
        KeyEncoding { is_escaped: self.escapes, most_parts }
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

    /// The problem with some records, if none of them has some part of the key.
    pub fn lack_in(&self, presence: Presence) -> Option<String> {
        presence.lack().map(|lack| self.no_record_has(lack))
    }

    fn no_record_has(&self, lack: Lack) -> String {
        let named = |parts: Vec<String>| match lack {
            Lack::Part(part) => {
                parts.get(part).or(self.options.weight.as_ref()).cloned().into_iter().collect()
            }
            Lack::Key => parts,
        };
        let quoted = |names: &[String]| format!("'{}'", named(names.to_vec()).join("' and '"));
        match &self.options.key {
            Key::Fields(numbers) => {
                let numbers = named(numbers.iter().map(i32::to_string).collect()).join(" and ");
                let remedy = match self.options.delimiter.is_some() || self.options.csv {
                    true => "check `Key::Fields` and `Job::delimiter`",
                    false => "if blanks do not separate the fields, use `Job::delimiter`",
                };
                format!("no record has field {numbers}; {remedy}")
            }
            Key::Columns(names) => {
                format!("no row has a cell for {}; check `Job::delimiter`", quoted(names))
            }
            Key::Json(paths) => format!(
                r"no record has {}; a path is names and indexes from the record's top, as in data.0.id, with \. for a dot in a name",
                quoted(paths)
            ),
            Key::Regex(_) => "no record matches the pattern; check `Key::Regex`".into(),
            Key::Line if self.options.key_fn.is_some() => {
                "`Job::key_fn` gives no record a key".into()
            }
            Key::Line => "no record is a row of a table".into(),
        }
    }
}
