//! The rows of a table.

use memchr::memrchr;

use super::dialect::{Cell, Dialect};
use super::regular::{self, Bounds, OFFSET, QUOTED};
use crate::UTF8_MARK;
use crate::records::{End, Text, Which};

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
            (self.bounds[column] & OFFSET) as usize,
            column + 1 == self.bounds.len(),
            self.padded[start] == b'"',
        )
    }

    #[inline(always)]
    pub fn to_row(&self) -> TableRow {
        let UsualRow { start, end, line, .. } = *self;
        TableRow { start, end, line, cells: self.bounds.len(), ..TableRow::default() }
    }
}

#[derive(Clone, Copy, Default)]
pub struct TableRow {
    pub start: usize,
    /// The offset after its line end.
    pub end: usize,
    /// The number of lines before it.
    pub line: usize,
    pub cells: usize,
    pub(super) has_stray_quote: bool,
    pub(super) has_escaped_bound: bool,
}

/// Skips the byte-order mark that a joined file may have brought.
pub(super) fn skip_bom(padded: &[u8], at: usize) -> usize {
    at + if padded[at..].starts_with(UTF8_MARK) { UTF8_MARK.len() } else { 0 }
}

pub(crate) fn row_end(dialect: Dialect, text: Text<'_>, which: Which) -> Option<End> {
    let text = Text { len: memrchr(text.terminator, &text.padded[..text.len])? + 1, ..text };
    if which == Which::Last
        && let Some(end) = regular::last_row_end(dialect, text)
    {
        return (end > 0).then_some(End { at: end, is_regular: true });
    }
    let mut ends = std::iter::successors(end_of_row(dialect, text, 0), |&start| {
        end_of_row(dialect, text, start)
    });
    if which == Which::First { ends.next() } else { ends.last() }.map(End::at)
}

/// `text` must end with a line end. `None` if more is needed to tell.
pub(super) fn end_of_row(dialect: Dialect, text: Text<'_>, start: usize) -> Option<usize> {
    let mut at = skip_bom(text.padded, Some(start).filter(|&start| start < text.len)?);
    loop {
        at = dialect.scan_cell(text, at)?.bound + 1;
        if text.padded[at - 1] == text.terminator {
            return Some(at);
        }
    }
}

/// Reads the rows of a block.
pub struct RowReader<'a> {
    dialect: Dialect,
    text: Text<'a>,
    at: usize,
    line: usize,
    /// `None` if some quote is out of place, or there are escapes or spaces to pass over.
    bounds: Option<Bounds>,
    /// For each first byte, true if the row may be blank or a comment, or have a byte-order mark.
    is_unusual: [bool; 256],
}

impl<'a> RowReader<'a> {
    pub fn new(dialect: Dialect, text: Text<'a>) -> RowReader<'a> {
        let (text, mut is_unusual) = (Text { complete: true, ..text }, [false; 256]);
        for byte in [text.terminator, dialect.separator, b' ', b'\r', b'#', UTF8_MARK[0]] {
            is_unusual[usize::from(byte)] = true;
        }
        RowReader { dialect, text, at: 0, line: 0, bounds: Bounds::new(dialect, text), is_unusual }
    }

    /// The next row if it is of the usual kind: on one line, with the usual number of cells,
    /// and not blank. [`RowReader::next`] takes any row, more slowly.
    #[inline(always)]
    pub fn next_usual(&mut self) -> Option<UsualRow<'_>> {
        let (start, line, text) = (self.at, self.line, self.text);
        let bounds = self.bounds.as_mut()?;
        if self.is_unusual[usize::from(text.padded[start])] {
            return None;
        }
        let bounds = bounds.take_row(self.dialect.width)?;
        (self.at, self.line) = ((bounds.last()? & OFFSET) as usize + 1, line + 1);
        Some(UsualRow { start, end: self.at, line, padded: text.padded, bounds })
    }

    /// The next row that is not blank. Passes each cell and its index to `visit`.
    #[inline(always)]
    pub fn next(&mut self, mut visit: impl FnMut(usize, Cell)) -> Option<TableRow> {
        let (Text { padded, terminator, .. }, separator) = (self.text, self.dialect.separator);
        self.skip_blank_rows()?;
        let mut row = TableRow { start: self.at, line: self.line, ..TableRow::default() };
        loop {
            let start = self.at;
            let (cell, bound) = match &mut self.bounds {
                Some(bounds) => loop {
                    let bound = bounds.next(separator, self.text);
                    self.line += usize::from(bound & QUOTED != 0);
                    // Skip the bounds of blank rows.
                    if bound & QUOTED == 0 && (bound & OFFSET) as usize >= start {
                        let (bound, quoted) = ((bound & OFFSET) as usize, padded[start] == b'"');
                        let is_last = padded[bound] == terminator;
                        break (Cell::new(padded, start, bound, is_last, quoted), bound);
                    }
                },
                None => self.scan_cell(&mut row),
            };
            visit(row.cells, cell);
            (self.at, row.cells) = (bound + 1, row.cells + 1);
            if padded[bound] == terminator {
                (self.line, row.end) = (self.line + 1, self.at);
                return Some(row);
            }
        }
    }

    /// The next cell, and the offset of the separator or line end after it.
    fn scan_cell(&mut self, row: &mut TableRow) -> (Cell, usize) {
        let scanned = self.dialect.scan_cell(self.text, self.at).expect("the text is complete");
        self.line += scanned.lines;
        row.has_stray_quote |= scanned.has_stray_quote;
        row.has_escaped_bound |= scanned.has_escaped_bound;
        (scanned.cell, scanned.bound)
    }

    /// `None` at the end of the text.
    #[inline(always)]
    fn skip_blank_rows(&mut self) -> Option<()> {
        let bytes = &self.text.padded[..self.text.len];
        loop {
            self.at = skip_bom(bytes, self.at);
            let Some(end) = end_of_blank_row(self.dialect, self.text, self.at) else {
                return (self.at < bytes.len()).then_some(());
            };
            (self.at, self.line) = (end, self.line + 1);
        }
    }
}

/// A spreadsheet saves a blank row as nothing but separators.
#[inline(always)]
pub(super) fn end_of_blank_row(dialect: Dialect, text: Text<'_>, start: usize) -> Option<usize> {
    let is_filler = |byte: u8| byte == dialect.separator || byte == b' ' || byte == b'\r';
    let rest = &text.padded[start..text.len];
    let first = rest.iter().position(|&byte| !is_filler(byte))?;
    (rest[first] == text.terminator).then_some(start + first + 1)
}
