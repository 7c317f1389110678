//! Where records begin and end.

mod header;
pub(crate) mod keys;
mod regular;
pub mod rows;

use encoding_rs::Encoding;
use hashfold_engine::keys::Splitter;
use memchr::{memchr, memchr_iter, memrchr};

pub use header::Table;
pub(crate) use header::{CR_ALONE, find_header};

use crate::rejects::OnMalformed;
use crate::{Error, Result};

/// How the inputs of a job are to be read.
#[derive(Clone, Debug)]
pub struct Syntax {
    pub terminator: u8,
    /// No CRLF, no byte-order mark and no decoding.
    pub raw: bool,
    pub encoding: Option<&'static Encoding>,
    /// If there are any, each input is a table whose header has these columns.
    pub columns: Vec<String>,
    pub separator: Option<u8>,
    /// Whether messages may point to `--raw` and `--encoding`.
    pub has_text_options: bool,
    pub on_malformed: OnMalformed,
}

impl Default for Syntax {
    fn default() -> Syntax {
        Syntax {
            terminator: b'\n',
            raw: false,
            encoding: None,
            columns: Vec::new(),
            separator: None,
            has_text_options: false,
            on_malformed: OnMalformed::Stop,
        }
    }
}

impl Syntax {
    /// Looks up a label of the WHATWG Encoding Standard.
    pub fn encoding_named(label: &str) -> Result<&'static Encoding> {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::usage(format_args!(
                "unknown encoding '{label}'; try utf-16le, latin1, windows-1251, shift_jis, gbk or another WHATWG label"
            ))
        })
    }
}

/// How one input's bytes divide into records. Every record ends with the terminator.
#[derive(Debug, PartialEq)]
pub enum Layout {
    Lines,
    /// Each record follows its length, and so may hold terminators.
    Keys,
    Table(Table),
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
    pub(crate) fn record_end(&self, text: Text<'_>, searched: usize, which: Which) -> Option<End> {
        let Text { padded, len, terminator, .. } = text;
        match self {
            Layout::Lines => {
                let find = if which == Which::First { memchr } else { memrchr };
                find(terminator, &padded[searched..len]).map(|at| End::at(searched + at + 1))
            }
            Layout::Keys => {
                let mut ends = keys::records(&padded[..len]).map(|record| End::at(record.end));
                if which == Which::First { ends.next() } else { ends.last() }
            }
            Layout::Table(table) => rows::row_end(table.dialect, text, which),
        }
    }

    /// The lines in some whole records. A key counts as one line, whatever it holds.
    pub(crate) fn count_lines(&self, bytes: &[u8], terminator: u8) -> u64 {
        match self {
            Layout::Keys => keys::records(bytes).count() as u64,
            Layout::Lines | Layout::Table(_) => memchr_iter(terminator, bytes).count() as u64,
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
    /// Whether nothing that follows could change where these records end.
    pub complete: bool,
    /// Whether these are rows whose quotes have been found to be all in their places.
    pub is_known_regular: bool,
    pub splitter: Splitter,
}

pub use keys::records as key_records;
