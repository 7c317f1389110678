//! What the readers of files, streams and spools have in common: their blocks and their errors.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use hashfold_engine::Plan;

use crate::bytes::{NeedsMemory, PinnedFile, count_terminators};
use crate::records::{CR_ALONE, Layout};
use crate::{Error, InputSet, Result, Size};

/// Where a block starts in its input.
pub(super) enum Origin {
    /// After this many lines.
    Line(u64),
    /// Counting lines is left until an error needs it.
    Offset(Arc<PinnedFile>, u64),
}

/// A block as a reader leaves it in the buffer.
pub(super) struct RawBlock {
    pub input: usize,
    pub bytes: Range<usize>,
    pub unterminated: bool,
    pub layout: Arc<Layout>,
    pub is_known_regular: bool,
    pub origin: Origin,
    /// In an input's first block, its byte-order mark, title rows and header.
    pub heading: Vec<u8>,
    pub header_bytes: usize,
}

impl Origin {
    pub fn lines_before(&self, terminator: u8) -> io::Result<u64> {
        match self {
            Origin::Line(lines) => Ok(*lines),
            Origin::Offset(file, offset) => {
                count_terminators(file.read_from(0).take(*offset), terminator)
            }
        }
    }
}

pub(super) fn too_long(input_set: &InputSet<'_>, what: &str, bytes: usize) -> String {
    match input_set.budget_for_record(bytes) {
        Some(budget) => {
            format!("{what} is too long for the budget; it needs `Job::memory` {budget}")
        }
        None => format!(
            "{what} is past the limit of {}; check the file's line ends",
            Size(Plan::RECORD_LIMIT)
        ),
    }
}

pub(super) fn read_failure(
    input_set: &InputSet<'_>,
    input: usize,
    line: Option<u64>,
    error: io::Error,
) -> Error {
    if let Err(cancelled @ hashfold_engine::Error::Cancelled) = input_set.context.check() {
        return cancelled.into();
    }
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(&NeedsMemory(bytes)) => {
            let budget = input_set.budget_for_decoder(bytes);
            input_set.error(
                input,
                None,
                format_args!("{error}, so it needs `Job::memory` {budget}"),
            )
        }
        None => input_set.io_error(input, line, error),
    }
}

/// Refuses an input without a line end, if it has CRs. `line` is its start, or the `whole` of it.
pub(super) fn check_sole_line(
    input_set: &InputSet<'_>,
    input: usize,
    line: &[u8],
    whole: bool,
) -> Result<()> {
    // An LF may yet follow the last byte.
    let line = if whole { line } else { line.strip_suffix(b"\r").unwrap_or(line) };
    if input_set.syntax.raw
        || !line.contains(&b'\r')
        || input_set.inputs.later_slice(input).is_some()
    {
        return Ok(());
    }
    let or_raw = if input_set.syntax.has_text_options {
        ", or use `Job::raw` to take it for one line"
    } else {
        ""
    };
    Err(input_set.error(input, None, format_args!("{CR_ALONE}{or_raw}")))
}
