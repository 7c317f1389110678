//! Settings that have been checked, ready for use on records.
//!
//! A record's spans are, in this order: the sources of its key, its weight or the part that chooses
//! the best record, the parts that a join adds, and the parts that conditions test.

mod lack;
mod prepare;

use hashfold_io::records::Syntax;

use super::fields::Fields;
use super::filter::Filter;
use super::regex::Pattern;
use super::typing::{TypedParts, Typing};
use super::{Gain, KeyEncoding, gnu, json};
use crate::settings::{Key, KeyFn, Purpose, Settings};
use crate::types::Named;

pub(crate) struct Selector {
    pub syntax: Syntax,
    pub(super) finder: Finder,
    /// Finds the spans after the key's, where those are fields and the finder finds none.
    pub(super) line_fields: Option<Fields>,
    pub(super) options: Settings,
    pub(super) purpose: Purpose,
    /// The name of each span's part.
    pub(super) spans: Vec<Named>,
    /// The spans that the key is made of. They are its parts, unless a pattern is applied to them.
    pub(super) sources: usize,
    pub(super) key_pattern: Option<Pattern>,
    /// One for each part of the key.
    pub part_names: Vec<String>,
    pub(super) typed_parts: TypedParts,
    /// For any input but a table with a column whose name ends in a type.
    pub(super) typing: Typing,
    pub(super) filter: Filter,
    pub(super) payload: Payload,
    /// True if keys are escaped cells.
    pub(super) escapes: bool,
    /// True if a record whose parts are all blank counts as one without a key.
    pub(super) blank_is_keyless: bool,
    /// True if a record that lacks some of its parts still has a key.
    pub(super) missing_is_empty: bool,
    /// True if each record must be a JSON object, since a join adds members to it.
    pub(super) needs_objects: bool,
    /// True if a part's text is taken as it is.
    pub(super) copies_verbatim: bool,
    /// True if the key is the first span, unchanged, and nothing goes with it.
    pub(super) is_one_span: bool,
    /// How many of the longest keys a builder must hold. Both sides of a job have the same.
    pub(super) keys_in_builder: usize,
}

pub(super) enum Finder {
    Line,
    Counted,
    Closure(KeyFn),
    Fields(Fields),
    Columns,
    /// All cells of a row, however many.
    TableRow,
    Json(json::Paths),
    Regex(Box<Pattern>),
    Gnu(gnu::Keys),
}

/// What follows each key in a batch.
pub(super) enum Payload {
    None,
    /// The value by which a key's best record is chosen. The least bytes win.
    Best,
    /// The line, for GNU's last-resort comparison.
    Line,
    Gain(Gain),
}

impl Selector {
    /// True if each key is its line, unchanged, and every line has one.
    pub fn is_whole_line(&self) -> bool {
        matches!(self.finder, Finder::Line) && self.is_one_span && self.is_line_as_it_stands()
    }

    /// True if each key is its line in lower case.
    pub(super) fn is_lowered_line(&self) -> bool {
        let Settings { ignore_case, trim, nulls, .. } = &self.options;
        matches!(self.finder, Finder::Line)
            && (*ignore_case && !trim && nulls.is_empty())
            && self.is_line_as_it_stands()
    }

    fn is_line_as_it_stands(&self) -> bool {
        !(self.escapes || self.options.is_filtered() || self.is_composed())
    }

    /// True if more is built for a record than the text of its key's spans.
    pub(super) fn is_composed(&self) -> bool {
        self.is_typed() || self.key_pattern.is_some() || !matches!(self.payload, Payload::None)
    }

    /// True if keys start with the values of their parts, as types encode them.
    #[inline(always)]
    pub fn is_typed(&self) -> bool {
        !self.typing.key.is_empty()
    }

    /// True if a key's payload is its line, which orders equal keys.
    pub fn has_last_resort(&self) -> bool {
        matches!(self.payload, Payload::Line)
    }

    pub fn gain(&self) -> Option<&Gain> {
        if let Payload::Gain(gain) = &self.payload { Some(gain) } else { None }
    }

    /// The spans that some record must have: all but those of conditions.
    #[inline(always)]
    pub(super) fn required(&self) -> usize {
        self.spans.len() - self.filter.conditions.len()
    }

    pub(super) fn is_null(&self, text: &[u8]) -> bool {
        self.options.nulls.iter().any(|null| null.as_bytes() == text)
    }

    /// True if each key has as many parts as its row has cells.
    pub fn is_whole_row(&self) -> bool {
        matches!(self.finder, Finder::TableRow) && self.key_pattern.is_none()
    }

    pub fn is_json(&self) -> bool {
        matches!(self.finder, Finder::Json(_))
    }

    /// True if two records with one key can differ in more than their spelling.
    pub fn is_partial(&self) -> bool {
        self.options.key != Key::Line || self.options.key_fn.is_some() || self.key_pattern.is_some()
    }

    pub fn key_encoding(&self) -> KeyEncoding {
        let most_parts = if self.is_whole_row() { usize::MAX } else { self.part_names.len() };
        KeyEncoding { is_escaped: self.escapes, most_parts, is_typed: self.is_typed() }
    }

    #[inline(always)]
    pub fn is_weighted(&self) -> bool {
        self.options.counted || self.options.weight.is_some()
    }

    pub fn settings(&self) -> &Settings {
        &self.options
    }

    /// The pattern whose groups are the key's parts.
    pub(super) fn cutting_pattern(&self) -> Option<&Pattern> {
        if let Finder::Regex(pattern) = &self.finder {
            Some(pattern)
        } else {
            self.key_pattern.as_ref()
        }
    }

    /// What it takes of the budget throughout the job.
    pub fn memory_bytes(&self) -> usize {
        self.cutting_pattern()
            .into_iter()
            .chain(self.filter.patterns())
            .map(Pattern::memory_bytes)
            .sum()
    }
}
