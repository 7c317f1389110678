//! Why a text cannot be loaded, and whether a load may go on without it.

use super::RdfSyntax;

/// The most characters that a message shows of a term, or of the library's words.
const SHOWN: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    /// No option would read it.
    Broken,
    /// It may be good data that is being read in the wrong way, so no message offers to skip it.
    Misread,
    /// It is good data that this load cannot take, so it is never skipped.
    Unsupported,
}

pub(super) struct Objection {
    pub class: Class,
    /// With the remedy, if there is one.
    pub reason: String,
}

impl Class {
    pub fn because(self, reason: impl Into<String>) -> Objection {
        Objection { class: self, reason: reason.into() }
    }
}

#[derive(Clone)]
pub(super) struct Place {
    /// From 1, in all that has been read.
    pub line: u64,
    /// In characters, from 1.
    pub column: Option<usize>,
    /// The token that stands there, or words for the place if none does.
    pub term: String,
}

pub(super) struct Fault {
    pub place: Place,
    pub objection: Objection,
}

impl Fault {
    pub fn message(&self, syntax: RdfSyntax) -> String {
        let Fault { place: Place { column, term, .. }, objection: Objection { class, reason } } =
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

pub(super) fn shortened(text: &[u8]) -> String {
    let start = &text[..text.len().min(4 * SHOWN + 4)];
    let mut shown = hashfold_io::text::printable(start.trim_ascii_end());
    if let Some((end, _)) = shown.char_indices().nth(SHOWN) {
        shown.replace_range(end.., "...");
    }
    shown
}
