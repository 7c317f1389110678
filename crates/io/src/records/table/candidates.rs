//! The first rows of a table, split by one separator, and the signs that each is a header.

use std::borrow::Cow;

use bstr::ByteSlice;
use memchr::memchr_iter;

use super::dialect::{Dialect, Quoting, Spelling};
use super::names::Names;
use super::rows::{end_of_blank_row, end_of_row, skip_bom};
use super::{Columns, HeaderLine, TableOptions};
use crate::records::Text;

/// The rows in which a header is looked for. Blank rows and leading comments do not count.
pub(super) const ROWS_SEARCHED: usize = 20;
/// How many rows below a candidate it is compared with.
const ROWS_COMPARED: usize = 12;

/// The first rows, as one separator splits them.
pub(super) struct RowSample<'a> {
    pub dialect: Dialect,
    text: Text<'a>,
    rows: Vec<RowStats>,
}

/// Facts about a row. Its cells are not kept, as it may have a great many.
#[derive(Clone, Copy, Default)]
pub(super) struct RowStats {
    pub start: usize,
    pub end: usize,
    /// From 1.
    pub line: u64,
    pub cells: usize,
    /// The number of cells up to the last that is not blank.
    pub used: usize,
    filled: usize,
    /// Bitmaps of the first cells: those with a number, date or time, and those with other text.
    numbers: u64,
    words: u64,
    /// Quotes that neither open nor close a cell.
    stray_quotes: usize,
    /// True if a space follows each separator, as in a sentence.
    pub is_spaced: bool,
    pub follows_blank_row: bool,
    /// True if it starts with `#`, and has only such rows above it.
    pub is_comment: bool,
    /// True for a comment that passes [`is_remark`].
    pub is_remark: bool,
    /// True if it has every column that is asked for by name.
    pub has_names: bool,
}

/// How the widths of the rows below a candidate compare with its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// Most have text beyond its last cell.
    Wider,
    /// Most stop short of its last cell that is not blank.
    Narrower,
    NoRows,
    Even,
}

/// A row that may be the header.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'w> {
    pub sample: &'w RowSample<'w>,
    pub index: usize,
}

/// True if a line starts with `##` or `# `, as comments do and headers and rows seldom do.
pub(super) fn is_remark(line: &[u8]) -> bool {
    matches!(line, [b'#', b'#' | b' ' | b'\r' | b'\n', ..])
}

/// True if a trimmed cell is a number, a date or a time.
pub(super) fn is_numeric(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit)
        && text.chars().all(|it| it.is_ascii_digit() || "+-.,:/' TZ%$€£".contains(it))
        && !text[0].is_ascii_alphabetic()
}

impl<'a> RowSample<'a> {
    /// Reads from `at` on, where line `line` starts. `text` must end with a line end.
    pub fn new(
        dialect: Dialect,
        text: Text<'a>,
        (mut at, mut line): (usize, u64),
        options: &TableOptions,
    ) -> RowSample<'a> {
        let mut sample = RowSample { dialect, text, rows: Vec::new() };
        let (mut follows_blank_row, mut last_comment) = (false, None);
        let mut is_preamble = !matches!(options.header, HeaderLine::At(_));
        while !sample.is_full() && at < text.len {
            at = skip_bom(text.padded, at);
            if let Some(end) = end_of_blank_row(dialect, text, at) {
                (at, line, follows_blank_row) = (end, line + 1, true);
                continue;
            }
            let is_comment = is_preamble && text.padded[at] == b'#';
            let Some(end) = end_of_row(sample.dialect_for(is_comment), text, at) else { break };
            let row = RowStats {
                start: at,
                end,
                line,
                follows_blank_row,
                is_comment,
                ..RowStats::default()
            };
            let row = sample.measure(row, &options.columns);
            // Comments may be many, so keep only the last and those that may be the header.
            let may_be_header = match options.columns {
                Columns::Named(_) => row.has_names,
                Columns::Numbered(_) | Columns::All => !row.is_remark && row.cells > 1,
            };
            let earlier = last_comment.take().filter(|_| !is_comment);
            if is_comment && !may_be_header {
                last_comment = Some(row);
            } else {
                sample.rows.extend(earlier.into_iter().chain([row]));
                is_preamble = row.is_remark;
            }
            line += memchr_iter(text.terminator, &text.padded[at..end]).count() as u64;
            (at, follows_blank_row) = (end, false);
        }
        sample.rows.extend(last_comment.filter(|_| text.complete));
        sample
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= ROWS_SEARCHED + ROWS_COMPARED
    }

    pub fn candidates(&self) -> impl Iterator<Item = Candidate<'_>> {
        (0..self.rows.len().min(ROWS_SEARCHED)).map(|index| Candidate { sample: self, index })
    }

    /// The first row whose width is the median, leaving out comments if there are others.
    pub fn median_row(&self) -> Option<Candidate<'_>> {
        let has_hash = |row: &Candidate<'_>| self.text.padded[row.start] == b'#';
        let mut rows: Vec<_> =
            (0..self.rows.len()).map(|index| Candidate { sample: self, index }).collect();
        if !rows.iter().all(has_hash) {
            rows.retain(|row| !has_hash(row));
        }
        rows.sort_by_key(|row| row.cells);
        let cells = rows.get(rows.len() / 2)?.cells;
        rows.into_iter().find(|row| row.cells == cells)
    }

    pub fn stray_quotes(&self) -> usize {
        self.rows.iter().map(|row| row.stray_quotes).sum()
    }

    fn dialect_for(&self, is_comment: bool) -> Dialect {
        let within_line = Dialect { quoting: Quoting::WithinLine, escape: None, ..self.dialect };
        if is_comment { within_line } else { self.dialect }
    }

    fn texts(&self, row: &RowStats) -> impl Iterator<Item = Cow<'a, [u8]>> + Clone + use<'a> {
        let (dialect, text) = (self.dialect_for(row.is_comment), self.text);
        dialect.cells(text, row.start).map(move |cell| dialect.text_of(text.padded, cell))
    }

    fn measure(&self, mut row: RowStats, columns: &Columns) -> RowStats {
        let padded = self.text.padded;
        row.is_remark = row.is_comment && is_remark(&padded[row.start..row.end]);
        row.is_spaced = true;
        for (column, cell) in
            self.dialect_for(row.is_comment).cells(self.text, row.start).enumerate()
        {
            let bytes = &padded[cell.start..cell.end];
            row.cells += 1;
            let is_quoted = matches!(cell.spelling, Spelling::Quoted | Spelling::QuotedAndEscaped);
            row.is_spaced &= column == 0 || padded[cell.start - 2 * usize::from(is_quoted)] == b' ';
            row.stray_quotes +=
                usize::from(cell.spelling == Spelling::Plain && bytes.contains(&b'"'));
            if let text @ [_, ..] = bytes.trim() {
                (row.used, row.filled) = (column + 1, row.filled + 1);
                *if is_numeric(text) { &mut row.numbers } else { &mut row.words } |=
                    1 << column.min(63);
            }
        }
        row.has_names = match columns {
            Columns::Named(names) => {
                names.iter().all(|name| name.find_in(self.texts(&row)) != Ok(None))
            }
            Columns::Numbered(_) | Columns::All => true,
        };
        row
    }
}

impl std::ops::Deref for Candidate<'_> {
    type Target = RowStats;

    fn deref(&self) -> &RowStats {
        &self.sample.rows[self.index]
    }
}

impl<'w> Candidate<'w> {
    pub fn texts(self) -> impl Iterator<Item = Cow<'w, [u8]>> + Clone + use<'w> {
        self.sample.texts(&self)
    }

    pub fn names(self) -> Names {
        Names::new(self.texts().skip(self.marks()))
    }

    /// The number of cells before the first name. NumPy and gnuplot write `# x y z`.
    pub fn marks(self) -> usize {
        usize::from(self.separator() == b' ' && self.texts().next().is_some_and(|it| *it == *b"#"))
    }

    pub fn separator(self) -> u8 {
        self.sample.dialect.separator
    }

    pub fn above(self) -> &'w [RowStats] {
        &self.sample.rows[..self.index]
    }

    pub fn below(self) -> impl Iterator<Item = &'w RowStats> + Clone {
        self.sample.rows[self.index + 1..].iter().take(ROWS_COMPARED)
    }

    /// The rows between this and a later candidate, if that also starts a row of this sample.
    pub fn rows_until(self, later: Candidate<'_>) -> Option<&'w [RowStats]> {
        let below = &self.sample.rows[self.index + 1..];
        Some(&below[..below.iter().position(|row| row.start == later.start)?])
    }

    fn most_below(self, holds: impl Fn(&RowStats) -> bool) -> bool {
        2 * self.below().filter(|row| holds(row)).count() > self.below().count()
    }

    /// True if there are rows below it, apart from comments, and each has this many cells.
    pub fn heads_rows_of(self, cells: usize) -> bool {
        let mut rows =
            self.below().filter(|row| self.sample.text.padded[row.start] != b'#').peekable();
        rows.peek().is_some() && rows.all(|row| row.cells == cells)
    }

    pub fn fit(self) -> Fit {
        if self.below().next().is_none() {
            Fit::NoRows
        } else if self.most_below(|row| row.used > self.cells) {
            Fit::Wider
        } else if self.most_below(|row| row.cells < self.used) {
            Fit::Narrower
        } else {
            Fit::Even
        }
    }

    /// The width of a usual row: the header's, or more if all rows end in separators. If even one
    /// does not, a blank beyond the header may have been pushed there by a stray separator.
    pub fn row_width(self) -> usize {
        let full_rows =
            self.below().filter(|row| row.cells >= self.cells && !self.is_repeated_by(row));
        full_rows
            .filter(|row| row.used <= self.cells)
            .map(|row| row.cells)
            .min()
            .unwrap_or(self.cells)
    }

    fn is_repeated_by(self, row: &RowStats) -> bool {
        let bytes = |row: &RowStats| self.sample.text.padded[row.start..row.end].trim_end();
        bytes(row) == bytes(&self)
    }

    pub fn has_numbers(self) -> bool {
        self.numbers != 0
    }

    pub fn is_all_filled(self) -> bool {
        self.filled == self.cells
    }

    /// The stray quotes in this row and those below it.
    pub fn stray_quotes(self) -> usize {
        self.stray_quotes + self.below().map(|row| row.stray_quotes).sum::<usize>()
    }

    /// True if it has only words, and one of them is above a column of only numbers.
    pub fn stands_out(self) -> bool {
        let rows = self.below().filter(|row| row.cells >= self.used && !self.is_repeated_by(row));
        let (numbers, words) =
            rows.fold((0, 0), |all, row| (all.0 | row.numbers, all.1 | row.words));
        !self.has_numbers() && self.words & numbers & !words != 0
    }

    /// True if it follows a blank row, in a file that does not have one after every row.
    pub fn is_set_apart(self) -> bool {
        self.follows_blank_row && self.below().next().is_none_or(|next| !next.follows_blank_row)
    }

    /// True if the rows above it show that it is data. With `any_row_may_head`, nothing else tells
    /// a header from data, so a row of several cells above it is enough.
    pub fn is_data(self, any_row_may_head: bool) -> bool {
        let is_as_wide = |row: &RowStats| row.used >= self.used || any_row_may_head && row.used > 1;
        if self.has_numbers() && self.above().iter().any(|row| !row.is_remark && is_as_wide(row)) {
            return true;
        }
        let is_of_its_table = |row: &RowStats| {
            let is_title = row.is_remark
                || 2 * row.filled <= row.cells && row.filled < self.filled
                || row.is_spaced && !self.is_spaced;
            let has_its_shape = any_row_may_head || row.cells == self.cells && self.cells > 1;
            !is_title
                && is_as_wide(row)
                && (has_its_shape || row.cells > self.cells && self.fit() == Fit::NoRows)
        };
        let block_start = self.above().iter().rposition(|row| row.follows_blank_row);
        let block = &self.above()[block_start.unwrap_or(0)..];
        !self.is_set_apart() && !self.stands_out() && block.iter().any(is_of_its_table)
    }

    /// True if an unquoted cell holds a CR, as when lines end in CR alone.
    pub fn has_bare_cr(self) -> bool {
        let RowSample { dialect, text, .. } = *self.sample;
        dialect.cells(text, self.start).any(|cell| {
            cell.spelling == Spelling::Plain
                && text.padded[cell.start..cell.end].trim_end().contains(&b'\r')
        })
    }
}
