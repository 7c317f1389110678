//! The rows of a CSV or TSV file.
//!
//! A quote opens a quoted cell only as the cell's first byte, and only if the next quote that is
//! not doubled ends a cell. Any other quote is text, so it cannot swallow the rows after it. One
//! that fails to open a cell is an error, except in TSV, where nothing is usually quoted.

use hashfold_engine::keys::find_any;
use memchr::{memchr_iter, memrchr};

use super::{Text, Which};

/// A quote in TSV that would take in more whole rows than this is text, even if another closes it.
const ROWS_IN_A_CELL: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dialect {
    pub separator: u8,
    /// The cells in the header, or 0 while that is being looked for.
    pub width: usize,
}

/// A cell's place, without its quotes.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    pub start: usize,
    pub end: usize,
    /// Whether quotes inside it are doubled.
    pub quoted: bool,
}

pub struct Row {
    pub start: usize,
    /// Just past its line end.
    pub end: usize,
    /// The lines before it.
    pub line: usize,
    pub cells: usize,
    pub has_stray_quote: bool,
}

enum Quote {
    Closes { at: usize, lines: usize },
    IsText,
    Undecided,
}

impl Dialect {
    /// Follows the quote at `open`. `text` must end with a line end.
    #[inline(always)]
    fn follow_quote(self, text: Text<'_>, open: usize) -> Quote {
        let Text { padded, len, terminator, complete } = text;
        let (mut at, mut lines, mut whole_rows) = (open + 1, 0, 0);
        loop {
            let from = at;
            at = find_any(padded, at, [b'"', terminator]) + 1;
            if padded[at - 1] == terminator {
                whole_rows += usize::from(lines > 0 && self.is_whole_tsv_row(&padded[from..at]));
                lines += 1;
                if whole_rows > ROWS_IN_A_CELL || at == len && complete {
                    return Quote::IsText;
                }
                if at == len {
                    return Quote::Undecided;
                }
                continue;
            }
            match padded[at] {
                b'"' => at += 1,
                b'\r' if padded[at + 1] == terminator => {
                    return Quote::Closes { at: at - 1, lines };
                }
                next if next == self.separator || next == terminator => {
                    return Quote::Closes { at: at - 1, lines };
                }
                _ => return Quote::IsText,
            }
        }
    }

    fn is_whole_tsv_row(self, line: &[u8]) -> bool {
        self.separator == b'\t'
            && self.width > 1
            && memchr_iter(b'\t', line).count() == self.width - 1
    }
}

pub(super) fn row_end(dialect: Dialect, text: Text<'_>, which: Which) -> Option<usize> {
    let Text { padded, terminator, .. } = text;
    let text = Text { len: memrchr(terminator, &padded[..text.len])? + 1, ..text };
    let (mut at, mut end) = (0, None);
    while at < text.len {
        if which == Which::Last && at == 0 && memchr::memchr(b'"', &padded[..text.len]).is_none() {
            return Some(text.len);
        }
        let found = find_any(padded, at, [b'"', terminator]);
        at = found + 1;
        if padded[found] == terminator {
            end = Some(at);
            if which == Which::First {
                break;
            }
        } else if found == end.unwrap_or(0) || padded[found - 1] == dialect.separator {
            match dialect.follow_quote(text, found) {
                Quote::Closes { at: close, .. } => at = close + 1,
                Quote::IsText => {}
                Quote::Undecided => break,
            }
        }
    }
    end
}

/// Reads whole rows.
pub struct Rows<'a> {
    dialect: Dialect,
    text: Text<'a>,
    at: usize,
    line: usize,
}

impl<'a> Rows<'a> {
    pub fn new(dialect: Dialect, text: Text<'a>) -> Rows<'a> {
        Rows { dialect, text: Text { complete: true, ..text }, at: 0, line: 0 }
    }

    /// Returns the next row that is not blank, having shown each of its cells to `visit`.
    #[inline(always)]
    pub fn next(&mut self, mut visit: impl FnMut(usize, Cell)) -> Option<Row> {
        let (Text { padded, terminator, .. }, separator) = (self.text, self.dialect.separator);
        self.skip_blank_rows()?;
        let mut row =
            Row { start: self.at, end: 0, line: self.line, cells: 0, has_stray_quote: false };
        let mut at = self.at;
        loop {
            let mut cell = Cell { start: at, end: at, quoted: false };
            if padded[at] == b'"' {
                match self.dialect.follow_quote(self.text, at) {
                    Quote::Closes { at: close, lines } => {
                        cell = Cell { start: at + 1, end: close, quoted: true };
                        at = close + 1 + usize::from(padded[close + 1] == b'\r');
                        self.line += lines;
                    }
                    _ => row.has_stray_quote |= separator != b'\t',
                }
            }
            if !cell.quoted {
                at = find_any(padded, at, [separator, terminator]);
                cell.end = at;
            }
            let is_last = padded[at] == terminator;
            if is_last && !cell.quoted && cell.end > cell.start && padded[at - 1] == b'\r' {
                cell.end -= 1;
            }
            visit(row.cells, cell);
            (at, row.cells) = (at + 1, row.cells + 1);
            if is_last {
                (self.at, self.line, row.end) = (at, self.line + 1, at);
                return Some(row);
            }
        }
    }

    /// A spreadsheet saves a blank row as nothing but separators. Returns `None` at the end.
    #[inline(always)]
    fn skip_blank_rows(&mut self) -> Option<()> {
        let is_filler = |byte: u8| byte == self.dialect.separator || byte == b' ' || byte == b'\r';
        loop {
            let rest = &self.text.padded[self.at..self.text.len];
            let first = rest.iter().position(|&byte| !is_filler(byte))?;
            if rest[first] != self.text.terminator {
                return Some(());
            }
            (self.at, self.line) = (self.at + first + 1, self.line + 1);
        }
    }
}
