//! Parse errors, and whether a load may skip them.

use super::RdfSyntax;

/// The most characters that a message quotes of a term, or of oxttl's message.
const SHOWN: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    /// Invalid under any options.
    Broken,
    /// Perhaps valid under other options, so no message offers to skip it.
    Misread,
    /// Valid data that this load cannot take, so it is never skipped.
    Unsupported,
}

pub(super) struct Cause {
    pub class: Class,
    /// Includes the remedy, if there is one.
    pub reason: String,
}

impl Class {
    pub fn because(self, reason: impl Into<String>) -> Cause {
        Cause { class: self, reason: reason.into() }
    }
}

#[derive(Clone)]
pub(super) struct Position {
    /// From 1, counted from the reader's first line.
    pub line: u64,
    /// In characters, from 1.
    pub column: Option<usize>,
    /// The token there, or words such as "the end of the line".
    pub term: String,
}

pub(super) struct ParseError {
    pub position: Position,
    pub cause: Cause,
}

impl ParseError {
    pub fn message(&self, syntax: RdfSyntax) -> String {
        let ParseError { position: Position { column, term, .. }, cause: Cause { class, reason } } =
            self;
        let column = column.map(|column| format!("column {column}: ")).unwrap_or_default();
        match class {
            Class::Unsupported => format!("{column}cannot load {term} as {syntax}: {reason}"),
            _ => format!("{column}invalid {syntax} at {term}: {reason}"),
        }
    }
}

/// The column of the byte that follows `before`.
pub(super) fn column_after(before: &[u8]) -> usize {
    1 + before.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
}

pub(super) fn truncated(text: &[u8]) -> String {
    let start = &text[..text.len().min(4 * SHOWN + 4)];
    let mut shown = hashfold_io::text::printable(start.trim_ascii_end());
    if let Some((end, _)) = shown.char_indices().nth(SHOWN) {
        shown.replace_range(end.., "...");
    }
    shown
}
