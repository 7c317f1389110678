//! The rows of a CSV or TSV file.
//!
//! A quote opens a quoted cell only as the cell's first byte, and only if the next quote that is
//! not doubled ends a cell. Any other quote is text, so it cannot swallow the rows after it. One
//! that fails to open a cell is an error, except in TSV, where nothing is usually quoted.

use hashfold_engine::keys::find_any;
use memchr::{memchr_iter, memrchr};

use super::regular::{self, Bounds, QUOTED};
use super::{End, Text, Which};

/// A quote in TSV that would take in more whole rows than this is text, even if another closes it.
const ROWS_IN_A_CELL: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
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

impl Cell {
    /// The cell from `start` up to the separator or line end at `bound`.
    #[inline(always)]
    fn new(padded: &[u8], start: usize, bound: usize, is_last: bool, quoted: bool) -> Cell {
        let end = bound - usize::from(is_last && bound > start && padded[bound - 1] == b'\r');
        Cell { start: start + usize::from(quoted), end: end - usize::from(quoted), quoted }
    }
}

pub struct UsualRow<'a> {
    pub start: usize,
    pub end: usize,
    pub line: usize,
    padded: &'a [u8],
    bounds: &'a [u32],
}

impl UsualRow<'_> {
    #[inline(always)]
    pub fn cell(&self, column: usize) -> Cell {
        let start = if column == 0 { self.start } else { self.bounds[column - 1] as usize + 1 };
        Cell::new(
            self.padded,
            start,
            self.bounds[column] as usize,
            column + 1 == self.bounds.len(),
            self.padded[start] == b'"',
        )
    }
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
        let Text { padded, len, terminator, complete, .. } = text;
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

    #[inline(always)]
    fn is_filler(self, byte: u8) -> bool {
        byte == self.separator || byte == b' ' || byte == b'\r'
    }

    /// Whether a row of several lines would be as many whole rows if its quotes were text.
    pub fn may_be_several_rows(self, row: &[u8], terminator: u8) -> bool {
        let lines = || row.split_inclusive(|&byte| byte == terminator);
        self.separator == b'\t'
            && lines().nth(1).is_some()
            && lines().all(|line| self.is_whole_tsv_row(line))
    }

    fn is_whole_tsv_row(self, line: &[u8]) -> bool {
        self.separator == b'\t'
            && self.width > 1
            && memchr_iter(b'\t', line).count() == self.width - 1
    }
}

pub(super) fn row_end(dialect: Dialect, text: Text<'_>, which: Which) -> Option<End> {
    let Text { padded, terminator, .. } = text;
    let text = Text { len: memrchr(terminator, &padded[..text.len])? + 1, ..text };
    if which == Which::Last
        && let Some(end) = regular::last_row_end(dialect.separator, text)
    {
        return (end > 0).then_some(End { at: end, is_regular: true });
    }
    let (mut at, mut end) = (0, None);
    while at < text.len {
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
    end.map(End::at)
}

/// Reads whole rows.
pub struct Rows<'a> {
    dialect: Dialect,
    text: Text<'a>,
    at: usize,
    line: usize,
    /// `None` if some quote is out of place.
    bounds: Option<Bounds>,
}

impl<'a> Rows<'a> {
    pub fn new(dialect: Dialect, text: Text<'a>) -> Rows<'a> {
        let text = Text { complete: true, ..text };
        Rows { dialect, text, at: 0, line: 0, bounds: Bounds::new(dialect.separator, text) }
    }

    /// The next row if it is of the usual kind: on one line, with the header's number of cells,
    /// and not blank. [`Rows::next`] takes any row, more slowly.
    #[inline(always)]
    pub fn next_usual(&mut self) -> Option<UsualRow<'_>> {
        let (start, line, text) = (self.at, self.line, self.text);
        let bounds = self.bounds.as_mut()?;
        if text.padded[start] == text.terminator || self.dialect.is_filler(text.padded[start]) {
            return None;
        }
        let bounds = bounds.take_row(self.dialect.width, text)?;
        (self.at, self.line) = (*bounds.last()? as usize + 1, line + 1);
        Some(UsualRow { start, end: self.at, line, padded: text.padded, bounds })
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
            let start = at;
            let quoted;
            (at, quoted) = match &mut self.bounds {
                Some(bounds) => loop {
                    let bound = bounds.next(separator, self.text);
                    self.line += usize::from(bound & QUOTED != 0);
                    // The bounds of blank rows are passed over here.
                    if bound & QUOTED == 0 && bound as usize >= start {
                        break (bound as usize, padded[start] == b'"');
                    }
                },
                None => self.find_cell_end(start, &mut row),
            };
            let is_last = padded[at] == terminator;
            let cell = Cell::new(padded, start, at, is_last, quoted);
            visit(row.cells, cell);
            (at, row.cells) = (at + 1, row.cells + 1);
            if is_last {
                (self.at, self.line, row.end) = (at, self.line + 1, at);
                return Some(row);
            }
        }
    }

    /// The place of the separator or line end after a cell, and whether the cell is quoted.
    fn find_cell_end(&mut self, start: usize, row: &mut Row) -> (usize, bool) {
        let (Text { padded, terminator, .. }, separator) = (self.text, self.dialect.separator);
        if padded[start] == b'"' {
            if let Quote::Closes { at, lines } = self.dialect.follow_quote(self.text, start) {
                self.line += lines;
                return (at + 1 + usize::from(padded[at + 1] == b'\r'), true);
            }
            row.has_stray_quote |= separator != b'\t';
        }
        (find_any(padded, start, [separator, terminator]), false)
    }

    /// A spreadsheet saves a blank row as nothing but separators. Returns `None` at the end.
    #[inline(always)]
    fn skip_blank_rows(&mut self) -> Option<()> {
        loop {
            let rest = &self.text.padded[self.at..self.text.len];
            let first = rest.iter().position(|&byte| !self.dialect.is_filler(byte))?;
            if rest[first] != self.text.terminator {
                return Some(());
            }
            (self.at, self.line) = (self.at + first + 1, self.line + 1);
        }
    }
}
