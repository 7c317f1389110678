//! Where the cells of a table begin and end.
//!
//! A quote opens a quoted cell only at the cell's start, and only if the next quote that is not
//! doubled or escaped ends a cell. Any other quote is text, so it cannot swallow the rows after it.

use std::borrow::Cow;

use hashfold_engine::keys::find_any;
use memchr::{memchr, memchr_iter, memchr2};
use serde::{Deserialize, Serialize};

use crate::records::Text;

/// In TSV, a quote that would enclose more whole rows than this is text, even if another closes it.
const ROWS_IN_A_CELL: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    pub separator: u8,
    /// The number of cells in a usual row, or 0 until the header is found.
    pub width: usize,
    pub quoting: Quoting,
    /// Makes text of the quote, separator, line end or escape character that follows it.
    pub escape: Option<u8>,
    /// True if spaces follow each separator, and so are not part of the next cell.
    pub is_spaced: bool,
}

/// What a quote at the start of a cell means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Quoting {
    /// As in CSV, it opens the cell. If nothing closes it, the row is malformed.
    Strict,
    /// As in TSV, which is often written without quoting, it is text unless another closes it.
    Optional,
    /// As in logs and comments, it is text unless another closes it on the same line.
    WithinLine,
}

/// A cell's byte range, without its quotes.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    pub start: usize,
    pub end: usize,
    pub spelling: Spelling,
}

/// How a cell's text is encoded in its bytes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Spelling {
    #[default]
    Plain,
    /// Quotes are doubled.
    Quoted,
    Escaped,
    QuotedAndEscaped,
}

#[derive(Default)]
pub(super) struct ScannedCell {
    pub cell: Cell,
    /// The offset of the separator or line end after the cell.
    pub bound: usize,
    /// The number of line ends within the cell.
    pub lines: usize,
    pub has_stray_quote: bool,
    /// True if a separator or a line end is escaped outside quotes.
    pub has_escaped_bound: bool,
}

enum Quote {
    Closes(ScannedCell),
    IsText,
    Undecided,
}

/// The byte that a backslash and `letter` stand for in the TSV of MySQL and PostgreSQL.
fn unescape(letter: u8) -> u8 {
    match letter {
        b't' => b'\t',
        b'n' => b'\n',
        b'r' => b'\r',
        b'0' => 0,
        _ => letter,
    }
}

impl Cell {
    /// The cell from `start` up to the separator or line end at `bound`.
    #[inline(always)]
    pub(super) fn new(
        padded: &[u8],
        start: usize,
        bound: usize,
        is_last: bool,
        quoted: bool,
    ) -> Cell {
        let mut end = bound;
        // Python's `csv` on Windows ends rows in CR CR LF, unless it is told not to.
        while is_last && end > start && padded[end - 1] == b'\r' {
            end -= 1;
        }
        let spelling = if quoted { Spelling::Quoted } else { Spelling::Plain };
        Cell { start: start + usize::from(quoted), end: end - usize::from(quoted), spelling }
    }
}

impl Dialect {
    pub fn new(separator: u8, escape: Option<u8>) -> Dialect {
        let is_plain_tsv = separator == b'\t' && escape.is_none();
        Dialect {
            separator,
            width: 0,
            quoting: if is_plain_tsv { Quoting::Optional } else { Quoting::Strict },
            is_spaced: false,
            escape: escape.filter(|&escape| escape != b'"'),
        }
    }

    /// The cells of the row that starts at `start`, which must be whole.
    pub fn cells(self, text: Text<'_>, start: usize) -> impl Iterator<Item = Cell> + Clone {
        let (text, mut next) = (Text { complete: true, ..text }, Some(start));
        std::iter::from_fn(move || {
            let ScannedCell { cell, bound, .. } = self.scan_cell(text, next?)?;
            next = (text.padded[bound] != text.terminator).then_some(bound + 1);
            Some(cell)
        })
    }

    /// Emits a cell's unescaped text in pieces, which total no more than `bytes`.
    #[inline]
    pub fn decode(self, mut bytes: &[u8], spelling: Spelling, mut emit: impl FnMut(&[u8])) {
        let is_quoted = matches!(spelling, Spelling::Quoted | Spelling::QuotedAndEscaped);
        let find = |bytes: &[u8]| match (spelling, self.escape) {
            (Spelling::Plain, _) => None,
            (Spelling::Quoted, _) | (_, None) => memchr(b'"', bytes),
            (_, Some(escape)) => memchr2(b'"', escape, bytes),
        };
        while let Some(at) = find(bytes) {
            let is_prefix = match bytes[at..] {
                [b'"', ..] => is_quoted,
                [_, next, ..] => self.can_escape(next),
                _ => false,
            };
            let kept = at + usize::from(is_prefix);
            emit(&bytes[..at]);
            emit(&[if is_prefix { unescape(bytes[kept]) } else { bytes[kept] }]);
            bytes = &bytes[kept + 1..];
        }
        emit(bytes);
    }

    /// Emits a separator, and a cell whose text is `pieces`. It is quoted only if it must be.
    pub fn encode<'a, E>(
        self,
        pieces: impl Iterator<Item = &'a [u8]> + Clone,
        terminator: u8,
        mut emit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut bytes, escape) = (pieces.clone().flatten().copied(), self.escape.unwrap_or(b'"'));
        let first = bytes.clone().next();
        let quote = if self.quoting == Quoting::Strict { b'"' } else { b'\n' };
        let specials =
            [self.separator, terminator, b'\n', b'\r', self.escape.unwrap_or(quote), quote];
        let is_quoted = first == Some(b'"')
            || self.is_spaced && first == Some(b' ')
            || bytes.any(|byte| specials.contains(&byte));
        emit(&[self.separator, b' '][..1 + usize::from(self.is_spaced)])?;
        if !is_quoted {
            return pieces.into_iter().try_for_each(emit);
        }
        emit(b"\"")?;
        for mut piece in pieces {
            while let Some(at) = memchr2(b'"', escape, piece) {
                emit(&piece[..at])?;
                emit(&[escape, piece[at]])?;
                piece = &piece[at + 1..];
            }
            emit(piece)?;
        }
        emit(b"\"")
    }

    pub(super) fn text_of<'a>(self, padded: &'a [u8], cell: Cell) -> Cow<'a, [u8]> {
        let bytes = &padded[cell.start..cell.end];
        if memchr2(b'"', self.escape.unwrap_or(b'"'), bytes).is_none() {
            return Cow::Borrowed(bytes);
        }
        let mut text = Vec::new();
        self.decode(bytes, cell.spelling, |piece| text.extend_from_slice(piece));
        Cow::Owned(text)
    }

    /// Reads the cell at `start`. `text` must end with a line end. `None` if more text is needed.
    #[inline]
    pub(super) fn scan_cell(self, text: Text<'_>, start: usize) -> Option<ScannedCell> {
        let open = self.skip_padding(text.padded, start);
        let mut has_stray_quote = false;
        if text.padded[open] == b'"' {
            // A quote after a space may be text, so it joins no rows unless the file is spaced.
            let quoting =
                if open == start || self.is_spaced { self.quoting } else { Quoting::WithinLine };
            match self.follow_quote(text, open, quoting) {
                Quote::Closes(scanned) => return Some(scanned),
                Quote::Undecided => return None,
                Quote::IsText => has_stray_quote = open == start && self.quoting == Quoting::Strict,
            }
        }
        let start = if self.is_spaced { open } else { start };
        Some(ScannedCell { has_stray_quote, ..self.scan_unquoted(text, start)? })
    }

    /// Skips the spaces that people put around a quoted cell.
    #[inline(always)]
    fn skip_padding(self, padded: &[u8], mut at: usize) -> usize {
        while padded[at] == b' ' && self.quoting == Quoting::Strict && self.separator != b' ' {
            at += 1;
        }
        at
    }

    fn can_escape(self, byte: u8) -> bool {
        let is_dump = self.separator == b'\t' && self.escape == Some(b'\\');
        matches!(byte, b'"' | b'\n')
            || byte == self.separator
            || Some(byte) == self.escape
            || is_dump && unescape(byte) != byte
    }

    #[inline(always)]
    fn scan_unquoted(self, text: Text<'_>, start: usize) -> Option<ScannedCell> {
        let Text { padded, len, terminator, complete, .. } = text;
        let stops = [self.separator, terminator, self.escape.unwrap_or(terminator)];
        let (mut bound, mut lines) = (find_any(padded, start, stops), 0);
        let (mut is_escaped, mut has_escaped_bound) = (false, false);
        while Some(padded[bound]) == self.escape {
            let (next, is_last) = (padded[bound + 1], bound + 2 == len);
            if is_last && !complete {
                return None;
            }
            let escapes = self.can_escape(next) && !is_last;
            // Spark leaves an escape character single outside quotes. MySQL's TSV doubles it.
            is_escaped |= escapes && (Some(next) != self.escape || self.separator == b'\t');
            has_escaped_bound |= escapes && (next == self.separator || next == terminator);
            lines += usize::from(escapes && next == terminator);
            bound = find_any(padded, bound + 1 + usize::from(escapes), stops);
        }
        let mut cell = Cell::new(padded, start, bound, padded[bound] == terminator, false);
        if is_escaped {
            cell.spelling = Spelling::Escaped;
        }
        Some(ScannedCell { cell, bound, lines, has_stray_quote: false, has_escaped_bound })
    }

    #[inline(always)]
    fn follow_quote(self, text: Text<'_>, open: usize, quoting: Quoting) -> Quote {
        let Text { padded, len, terminator, complete, .. } = text;
        let stops = [b'"', terminator, self.escape.unwrap_or(b'"')];
        let (mut at, mut line_start, mut lines, mut whole_rows) = (open + 1, open, 0, 0);
        let mut spelling = Spelling::Quoted;
        let close = loop {
            at = find_any(padded, at, stops) + 1;
            match padded[at - 1] {
                b'"' if padded[at] == b'"' => at += 1,
                b'"' => break at - 1,
                byte if byte == terminator => {
                    whole_rows += usize::from(
                        lines > 0 && self.width > 1 && self.is_whole_row(&padded[line_start..at]),
                    );
                    (line_start, lines) = (at, lines + 1);
                    let is_too_far = whole_rows > ROWS_IN_A_CELL || quoting == Quoting::WithinLine;
                    if is_too_far || at == len && complete {
                        return Quote::IsText;
                    }
                    if at == len {
                        return Quote::Undecided;
                    }
                }
                _ if self.can_escape(padded[at]) => {
                    spelling = Spelling::QuotedAndEscaped;
                    at += usize::from(padded[at] != terminator);
                }
                _ => {}
            }
        };
        let after = self.skip_padding(padded, close + 1);
        let bound = after + padded[after..].iter().take_while(|&&byte| byte == b'\r').count();
        if padded[bound] != terminator && padded[after] != self.separator {
            return Quote::IsText;
        }
        let cell = Cell { start: open + 1, end: close, spelling };
        Quote::Closes(ScannedCell { cell, bound, lines, ..ScannedCell::default() })
    }

    /// True if a row of `cells` would also be one or more whole rows if its quotes were text.
    pub fn has_second_reading(self, row: &[u8], cells: usize, terminator: u8) -> bool {
        if self.quoting != Quoting::Optional {
            return false;
        }
        let mut lines =
            row.split_inclusive(|&byte| byte == terminator).map(|it| self.is_whole_row(it));
        lines.next() == Some(true) && (cells != self.width || lines.any(|is_whole| is_whole))
    }

    fn is_whole_row(self, line: &[u8]) -> bool {
        self.quoting == Quoting::Optional
            && memchr_iter(self.separator, line).count() + 1 == self.width
    }
}
