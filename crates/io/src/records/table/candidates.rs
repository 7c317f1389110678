//! The first rows of a table as one separator divides them, and what each shows of being a header.

use std::borrow::Cow;

use bstr::ByteSlice;
use memchr::memchr_iter;

use super::dialect::{Dialect, Quoting, Spelling};
use super::names::{Names, place_of};
use super::rows::{after_mark, end_of_blank_row, end_of_row};
use super::{Columns, HeaderLine, TableOptions};
use crate::records::Text;

/// The rows in which a header is looked for. Blank rows and leading comments do not count.
pub(super) const ROWS_SEARCHED: usize = 20;
/// The rows below a header that it is held against.
const ROWS_COMPARED: usize = 12;

/// The first rows under one separator.
pub(super) struct Window<'a> {
    pub dialect: Dialect,
    text: Text<'a>,
    rows: Vec<Shape>,
}

/// A row's outline. Its cells are not kept, as it may have a great many.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    pub start: usize,
    pub end: usize,
    /// From 1.
    pub line: u64,
    pub cells: usize,
    /// The cells up to the last that is not blank.
    pub used: usize,
    filled: usize,
    /// A bit for each of the first cells that is a number, a date or a time, and for other text.
    numbers: u64,
    words: u64,
    /// Quotes that neither open nor close a cell.
    loose_quotes: usize,
    /// Whether a space follows each separator, as in a sentence.
    pub is_spaced: bool,
    pub follows_blank_row: bool,
    /// Whether it starts with `#`, and has only such rows above it.
    pub is_comment: bool,
    /// See [`is_remark`].
    pub is_remark: bool,
    /// Whether it has every column that is asked for by name.
    pub has_names: bool,
}

/// How the rows below a row compare with it.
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
    pub window: &'w Window<'w>,
    pub index: usize,
}

/// Whether a line starts with `##` or `# `, as comments do and headers and rows seldom do.
pub(super) fn is_remark(line: &[u8]) -> bool {
    matches!(line, [b'#', b'#' | b' ' | b'\r' | b'\n', ..])
}

/// Whether a cell is a number, a date or a time. It must be trimmed.
pub(super) fn is_numeric(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit)
        && text.chars().all(|it| it.is_ascii_digit() || "+-.,:/' TZ%$€£".contains(it))
        && !text[0].is_ascii_alphabetic()
}

impl<'a> Window<'a> {
    /// Reads from `at` on, where line `line` starts. `text` must end with a line end.
    pub fn new(
        dialect: Dialect,
        text: Text<'a>,
        (mut at, mut line): (usize, u64),
        options: &TableOptions,
    ) -> Window<'a> {
        let mut window = Window { dialect, text, rows: Vec::new() };
        let (mut follows_blank_row, mut last_comment) = (false, None);
        let mut is_preamble = !matches!(options.header, HeaderLine::At(_));
        while !window.is_full() && at < text.len {
            at = after_mark(text.padded, at);
            if let Some(end) = end_of_blank_row(dialect, text, at) {
                (at, line, follows_blank_row) = (end, line + 1, true);
                continue;
            }
            let is_comment = is_preamble && text.padded[at] == b'#';
            let Some(end) = end_of_row(window.dialect_for(is_comment), text, at) else { break };
            let place =
                Shape { start: at, end, line, follows_blank_row, is_comment, ..Shape::default() };
            let row = window.outline(place, &options.columns);
            // Of many comments, only those that may be the header take a place in the window.
            let may_be_header = match options.columns {
                Columns::Named(_) => row.has_names,
                Columns::Numbered(_) | Columns::All => !row.is_remark && row.cells > 1,
            };
            let earlier = last_comment.take().filter(|_| !is_comment);
            if is_comment && !may_be_header {
                last_comment = Some(row);
            } else {
                window.rows.extend(earlier.into_iter().chain([row]));
                is_preamble = row.is_remark;
            }
            line += memchr_iter(text.terminator, &text.padded[at..end]).count() as u64;
            (at, follows_blank_row) = (end, false);
        }
        window.rows.extend(last_comment.filter(|_| text.complete));
        window
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= ROWS_SEARCHED + ROWS_COMPARED
    }

    pub fn candidates(&self) -> impl Iterator<Item = Candidate<'_>> {
        (0..self.rows.len().min(ROWS_SEARCHED)).map(|index| Candidate { window: self, index })
    }

    /// The first row whose width is the median, leaving out comments if there are others.
    pub fn median_row(&self) -> Option<Candidate<'_>> {
        let has_hash = |row: &Candidate<'_>| self.text.padded[row.start] == b'#';
        let mut rows: Vec<_> =
            (0..self.rows.len()).map(|index| Candidate { window: self, index }).collect();
        if !rows.iter().all(has_hash) {
            rows.retain(|row| !has_hash(row));
        }
        rows.sort_by_key(|row| row.cells);
        let cells = rows.get(rows.len() / 2)?.cells;
        rows.into_iter().find(|row| row.cells == cells)
    }

    /// The quotes that this separator leaves out of place.
    pub fn loose_quotes(&self) -> usize {
        self.rows.iter().map(|row| row.loose_quotes).sum()
    }

    fn dialect_for(&self, is_comment: bool) -> Dialect {
        let within_line = Dialect { quoting: Quoting::WithinLine, escape: None, ..self.dialect };
        if is_comment { within_line } else { self.dialect }
    }

    fn texts(&self, row: &Shape) -> impl Iterator<Item = Cow<'a, [u8]>> + Clone + use<'a> {
        let (dialect, text) = (self.dialect_for(row.is_comment), self.text);
        dialect.cells(text, row.start).map(move |cell| dialect.text_of(text.padded, cell))
    }

    fn outline(&self, mut row: Shape, columns: &Columns) -> Shape {
        let padded = self.text.padded;
        row.is_remark = row.is_comment && is_remark(&padded[row.start..row.end]);
        row.is_spaced = true;
        for (place, cell) in
            self.dialect_for(row.is_comment).cells(self.text, row.start).enumerate()
        {
            let bytes = &padded[cell.start..cell.end];
            row.cells += 1;
            let is_quoted = matches!(cell.spelling, Spelling::Quoted | Spelling::QuotedAndEscaped);
            row.is_spaced &= place == 0 || padded[cell.start - 2 * usize::from(is_quoted)] == b' ';
            row.loose_quotes +=
                usize::from(cell.spelling == Spelling::Plain && bytes.contains(&b'"'));
            if let text @ [_, ..] = bytes.trim() {
                (row.used, row.filled) = (place + 1, row.filled + 1);
                *if is_numeric(text) { &mut row.numbers } else { &mut row.words } |=
                    1 << place.min(63);
            }
        }
        row.has_names = match columns {
            Columns::Named(names) => {
                names.iter().all(|name| place_of(self.texts(&row), name) != Ok(None))
            }
            Columns::Numbered(_) | Columns::All => true,
        };
        row
    }
}

impl std::ops::Deref for Candidate<'_> {
    type Target = Shape;

    fn deref(&self) -> &Shape {
        &self.window.rows[self.index]
    }
}

impl<'w> Candidate<'w> {
    pub fn texts(self) -> impl Iterator<Item = Cow<'w, [u8]>> + Clone + use<'w> {
        self.window.texts(&self)
    }

    pub fn names(self) -> Names {
        Names::new(self.texts().skip(self.marks()))
    }

    /// The cells before the first name. NumPy and gnuplot write `# x y z`.
    pub fn marks(self) -> usize {
        usize::from(self.separator() == b' ' && self.texts().next().is_some_and(|it| *it == *b"#"))
    }

    pub fn separator(self) -> u8 {
        self.window.dialect.separator
    }

    pub fn above(self) -> &'w [Shape] {
        &self.window.rows[..self.index]
    }

    pub fn below(self) -> impl Iterator<Item = &'w Shape> + Clone {
        self.window.rows[self.index + 1..].iter().take(ROWS_COMPARED)
    }

    /// The rows between it and a later candidate, if that starts a row under its separator too.
    pub fn rows_until(self, later: Candidate<'_>) -> Option<&'w [Shape]> {
        let below = &self.window.rows[self.index + 1..];
        Some(&below[..below.iter().position(|row| row.start == later.start)?])
    }

    fn most_below(self, holds: impl Fn(&Shape) -> bool) -> bool {
        2 * self.below().filter(|row| holds(row)).count() > self.below().count()
    }

    /// Whether there are rows below it, apart from comments, and each has this many cells.
    pub fn heads_rows_of(self, cells: usize) -> bool {
        let mut rows =
            self.below().filter(|row| self.window.text.padded[row.start] != b'#').peekable();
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

    /// The cells in a usual row below it: its own, or more if the rows end in separators. One row
    /// that does not shows that a blank beyond the header may have been pushed there.
    pub fn row_width(self) -> usize {
        let full_rows = self.below().filter(|row| row.cells >= self.cells && !self.is_like(row));
        full_rows
            .filter(|row| row.used <= self.cells)
            .map(|row| row.cells)
            .min()
            .unwrap_or(self.cells)
    }

    /// Whether a row repeats it.
    fn is_like(self, row: &Shape) -> bool {
        let bytes = |row: &Shape| self.window.text.padded[row.start..row.end].trim_end();
        bytes(row) == bytes(&self)
    }

    pub fn has_numbers(self) -> bool {
        self.numbers != 0
    }

    pub fn is_all_filled(self) -> bool {
        self.filled == self.cells
    }

    /// The quotes in it and below it that its separator leaves out of place.
    pub fn loose_quotes(self) -> usize {
        self.loose_quotes + self.below().map(|row| row.loose_quotes).sum::<usize>()
    }

    /// Whether it has only words, and one of them stands above a column of only numbers.
    pub fn stands_out(self) -> bool {
        let rows = self.below().filter(|row| row.cells >= self.used && !self.is_like(row));
        let (numbers, words) =
            rows.fold((0, 0), |all, row| (all.0 | row.numbers, all.1 | row.words));
        !self.has_numbers() && self.words & numbers & !words != 0
    }

    /// Whether a blank row sets it apart, in a file that does not have one after every row.
    pub fn is_set_apart(self) -> bool {
        self.follows_blank_row && self.below().next().is_none_or(|next| !next.follows_blank_row)
    }

    /// Whether the rows above it show that it is data. With `any_row_may_head`, nothing else tells
    /// a header from data, so a row of several cells above it is enough.
    pub fn is_data(self, any_row_may_head: bool) -> bool {
        let is_as_wide = |row: &Shape| row.used >= self.used || any_row_may_head && row.used > 1;
        if self.has_numbers() && self.above().iter().any(|row| !row.is_remark && is_as_wide(row)) {
            return true;
        }
        let is_of_its_table = |row: &Shape| {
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

    /// Whether it is several rows, taken for one because their line ends are not ours.
    pub fn has_bare_cr(self) -> bool {
        let Window { dialect, text, .. } = *self.window;
        dialect.cells(text, self.start).any(|cell| {
            cell.spelling == Spelling::Plain
                && text.padded[cell.start..cell.end].trim_end().contains(&b'\r')
        })
    }
}
