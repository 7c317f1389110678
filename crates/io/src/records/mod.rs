//! Where records begin and end.

pub mod json;
pub(crate) mod keys;
mod parity;
pub mod table;

use std::borrow::Cow;

use encoding_rs::Encoding;
use hashfold_engine::keys::Simd;
use memchr::{memchr, memchr_iter, memrchr};
use serde::{Deserialize, Serialize};

use table::{Table, TableOptions};

use crate::malformed::OnMalformed;
use crate::{Error, Result};

pub(crate) const CR_ALONE: &str = r"its lines end in CR alone; pipe it in through `tr '\r' '\n'`";

/// How the inputs of a job are to be read.
#[derive(Clone, Debug)]
pub struct Syntax {
    pub terminator: u8,
    /// No CRLF, no byte-order mark and no decoding.
    pub raw: bool,
    pub encoding: Option<&'static Encoding>,
    pub format: InputFormat,
    /// The format of the inputs after the first, if that may differ.
    pub other_format: Option<InputFormat>,
    /// True if the user can overrule what is assumed of text, by `raw` and `encoding`.
    pub has_text_options: bool,
    pub on_malformed: OnMalformed,
}

#[derive(Clone, Debug)]
pub enum InputFormat {
    Lines,
    Table(TableOptions),
    /// `wants_members` says that records must be objects, as some path starts with a name.
    Json {
        wants_members: bool,
    },
}

impl Default for Syntax {
    fn default() -> Syntax {
        Syntax {
            terminator: b'\n',
            raw: false,
            encoding: None,
            format: InputFormat::Lines,
            other_format: None,
            has_text_options: false,
            on_malformed: OnMalformed::Stop,
        }
    }
}

impl Syntax {
    pub fn format_of(&self, input: usize) -> &InputFormat {
        self.other_format.as_ref().filter(|_| input > 0).unwrap_or(&self.format)
    }

    /// Looks up a label of the WHATWG Encoding Standard.
    pub fn encoding_named(label: &str) -> Result<&'static Encoding> {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::usage(format_args!(
                "unknown encoding '{label}'; try utf-16le, latin1, windows-1251, shift_jis, gbk or another WHATWG label"
            ))
        })
    }
}

/// How one input's bytes divide into records. Every record but an array's element ends with
/// the terminator.
#[derive(Debug, PartialEq)]
pub enum Layout {
    Lines,
    /// Each record follows its length, and so may hold terminators.
    Keys,
    Table(Box<Table>),
    /// Each record is a value on one line or on several.
    JsonValues,
    /// Each record is an element. A block starts at one, and ends after what follows one.
    JsonArray,
}

/// Which of the whole records in some bytes to find the end of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Which {
    First,
    Last,
}

/// Where a record ends.
pub(crate) struct End {
    pub at: usize,
    /// See [`Text::is_known_regular`].
    pub is_regular: bool,
}

impl End {
    pub fn at(at: usize) -> End {
        End { at, is_regular: false }
    }
}

impl Layout {
    /// Where a whole record ends in the first `len` bytes of `padded`, which begin with a record.
    /// The first `searched` bytes are known to hold no whole one.
    /// Fails, with a place, if no record can end there.
    pub(crate) fn record_end(
        &self,
        text: Text<'_>,
        searched: usize,
        which: Which,
    ) -> Result<Option<End>, (usize, &'static str)> {
        let (bytes, Text { terminator, complete, .. }) = (&text.padded[..text.len], text);
        let at = match self {
            Layout::Lines => {
                let find = if which == Which::First { memchr } else { memrchr };
                find(terminator, &bytes[searched..]).map(|at| searched + at + 1)
            }
            Layout::Keys => {
                let mut ends = keys::records(bytes).map(|record| record.end);
                if which == Which::First { ends.next() } else { ends.last() }
            }
            Layout::Table(table) => return Ok(table::row_end(table.dialect, text, which)),
            Layout::JsonValues => json::values_end(bytes, complete, which),
            Layout::JsonArray => json::elements_end(bytes, complete, which)?,
        };
        Ok(at.map(End::at))
    }

    /// The lines in some whole records. A key counts as one line, whatever it holds.
    pub fn count_lines(&self, bytes: &[u8], terminator: u8) -> u64 {
        match self {
            Layout::Keys => keys::records(bytes).count() as u64,
            _ => memchr_iter(terminator, bytes).count() as u64,
        }
    }

    /// A record's position is its line, except in an array, whose elements may share one.
    pub(crate) fn count_positions(&self, bytes: &[u8], terminator: u8) -> u64 {
        match self {
            Layout::JsonArray => json::elements(bytes).count() as u64,
            _ => self.count_lines(bytes, terminator),
        }
    }

    /// True if a record is a line, or may be.
    pub fn is_lines(&self) -> bool {
        matches!(self, Layout::Lines | Layout::JsonValues)
    }

    /// What must be equal for the records of two inputs to be written together.
    pub(crate) fn framing(&self) -> Framing<'_> {
        match self {
            Layout::Table(table) => {
                let (separator, columns) = table.identity();
                Framing::Table(separator, columns.into())
            }
            Layout::JsonArray => Framing::Array,
            Layout::Lines | Layout::Keys | Layout::JsonValues => Framing::None,
        }
    }
}

/// What surrounds the records in an output.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Framing<'a> {
    None,
    Array,
    /// With its separator and its columns.
    Table(u8, Cow<'a, [u8]>),
}

impl Framing<'_> {
    pub fn into_owned(self) -> Framing<'static> {
        match self {
            Framing::None => Framing::None,
            Framing::Array => Framing::Array,
            Framing::Table(separator, columns) => {
                Framing::Table(separator, columns.to_vec().into())
            }
        }
    }
}

/// Bytes that begin with a record.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    /// Has the engine's padding after its first `len` bytes.
    pub padded: &'a [u8],
    pub len: usize,
    pub terminator: u8,
    /// True if nothing that follows could change where these records end.
    pub complete: bool,
    /// True if these are rows in which every quote is known to open or close a cell.
    pub is_known_regular: bool,
    pub simd: Simd,
}

pub use keys::records as key_records;
