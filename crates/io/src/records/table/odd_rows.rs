//! Classifies the rows that are not plainly data.

use bstr::ByteSlice;

use super::candidates::{is_numeric, is_remark};
use super::dialect::{Cell, Quoting};
use super::directives::field_names;
use super::names::Names;
use super::rows::TableRow;
use super::{Above, Table};
use crate::UTF8_MARK;
use crate::malformed::Problem;
use crate::records::Text;

pub enum RowKind {
    Data,
    /// A line like the comments above the header. It is a record without a key.
    Comment,
    /// A log's directive. It is no record.
    Directive,
    /// The header again, as where `cat` has joined files. It is no record.
    Header,
    Malformed(Problem),
    /// Skipping it would leave the result wrong, so it always ends the job.
    Ambiguous(String),
}

const OTHER_COLUMNS: &str = "a header with other columns begins here, as if files had been joined; give each as an input of its own, or split the file here";

impl Table {
    /// True if a usual row is surely data, judging by its watched cell. Nearly all are.
    #[inline(always)]
    pub fn is_plain_data(&self, padded: &[u8], watched: Cell) -> bool {
        !self.may_be_name(padded, watched) && self.dialect.width == self.columns
    }

    #[inline(always)]
    fn may_be_name(&self, padded: &[u8], cell: Cell) -> bool {
        self.names.as_ref().is_some_and(|names| names.may_contain(padded, cell.start, cell.end))
    }

    /// True if a row differs from the usual ones only in how its cells are quoted.
    #[inline(always)]
    pub fn is_as_usual(&self, row: &TableRow) -> bool {
        self.dialect.quoting == Quoting::Strict
            && row.cells == self.dialect.width
            && !row.has_stray_quote
    }

    /// With `is_header_known`, the user has named the header's line, so a doubtful header is data.
    pub fn classify(&self, text: Text<'_>, row: &TableRow, is_header_known: bool) -> RowKind {
        let bytes = &text.padded[row.start..row.end];
        if self.dialect.has_second_reading(bytes, row.cells, text.terminator) {
            return RowKind::Ambiguous(r#"the quotes here may enclose a cell with tabs or line ends, or may be text; for the first reading give `Job::escape` '"', and for the second use `Key::Fields` with `Job::delimiter` '\t' and no `Job::csv`"#.into());
        }
        let Some(names) = &self.names else { return self.check_cells(text, row) };
        if self.above == Above::Directives && bytes.starts_with(b"#") {
            return match field_names(bytes) {
                Some((other, _)) if other.identity() != names.identity() => {
                    RowKind::Ambiguous(OTHER_COLUMNS.into())
                }
                _ => RowKind::Directive,
            };
        }
        if let Some(kind) = self.as_header(names, text, row, is_header_known) {
            return kind;
        }
        if self.above == Above::Comments && is_remark(bytes) && row.cells != self.dialect.width {
            return RowKind::Comment;
        }
        self.check_cells(text, row)
    }

    fn as_header(
        &self,
        names: &Names,
        text: Text<'_>,
        row: &TableRow,
        is_header_known: bool,
    ) -> Option<RowKind> {
        let cells = || {
            self.dialect.cells(text, row.start).map(|cell| self.dialect.text_of(text.padded, cell))
        };
        // Repeat the fast path's test, since block boundaries decide which rows take that path.
        let watched = self.dialect.cells(text, row.start).nth(self.watched)?;
        if watched.start == watched.end || !self.may_be_name(text.padded, watched) {
            return None;
        }
        if !names.contains_all(cells()) && !names.is_mostly_repeated(cells(), row.cells) {
            return None;
        }
        let (other, has_bom) = (Names::new(cells()), text.padded[..row.start].ends_with(UTF8_MARK));
        let (is_same, count) = (other.identity() == names.identity(), other.filled().count());
        let is_exact = is_same && other.iter().zip(names.iter()).all(|(one, other)| one == other);
        // A single name, single letters and numbers may well occur in the data too.
        let has_word = other.filled().any(|name| name.len() > 1);
        let is_telling = count > 1 && (has_word || is_exact) && !other.filled().all(is_numeric);
        let remedy = "if it is data, name the real header's line with `Job::header_line`";
        let problem = if is_same && (is_telling || has_bom) {
            if self.above != Above::Titles || is_header_known {
                return Some(RowKind::Header);
            }
            "the header comes again here, and titles above it would be taken for rows; give each file \
             as an input of its own, or `Job::header_line` if it has no titles"
                .into()
        } else if is_header_known {
            return None;
        } else if is_exact {
            format!(
                "this row is the same as the header; if files were joined, give each as an input of \
                 its own; {remedy}, or give `Job::csv` `Job::no_header`"
            )
        } else if is_telling
            && count == row.cells
            && other.are_distinct()
            && !other.filled().any(is_numeric)
        {
            format!("{OTHER_COLUMNS}; {remedy}")
        } else {
            return None;
        };
        Some(RowKind::Ambiguous(problem))
    }

    fn check_cells(&self, text: Text<'_>, row: &TableRow) -> RowKind {
        let TableRow { cells, .. } = *row;
        let (columns, bytes) = (self.columns, &text.padded[row.start..row.end]);
        let only_blanks_beyond = || {
            let mut beyond = self.dialect.cells(text, row.start).skip(columns);
            beyond.all(|cell| text.padded[cell.start..cell.end].trim().is_empty())
        };
        // A separator within a cell pushes the later ones along, but never the first.
        let is_too_wide = self.names.is_some()
            && cells > columns
            && !((cells <= self.dialect.width || self.takes_only_first) && only_blanks_beyond());
        let is_torn =
            row.has_escaped_bound && (cells < columns || self.names.is_none() && cells > columns);
        if !(row.has_stray_quote || is_too_wide || is_torn) {
            return RowKind::Data;
        }
        let has_escaped = |byte| self.dialect.escape.is_none() && bytes.contains_str([b'\\', byte]);
        let counts = format!(
            "this row has {cells} cells and {} has {columns}",
            if self.names.is_some() { "the header" } else { "a usual row" }
        );
        RowKind::Malformed(if has_escaped(b'"') {
            Problem::Misread(
                r"a backslash comes before a quote; if it escapes the quote, give `Job::escape` '\'"
                    .into(),
            )
        } else if row.has_stray_quote {
            Problem::Broken("a quote opens a cell and does not close it; the file may be cut short, or a quote within the cell is not doubled".into())
        } else if row.has_escaped_bound {
            Problem::Misread(counts + "; check `Job::escape`, which joins some of them")
        } else if has_escaped(self.dialect.separator) {
            Problem::Misread(
                counts + r"; if a backslash escapes the separator, give `Job::escape` '\'",
            )
        } else if self.is_contradicted {
            Problem::Misread(
                counts
                    + ", and most rows are as wide; if the rows have names, as from R, put a separator before the header; otherwise check `Job::delimiter` and `Job::header_line`, or give `Job::csv` `Job::no_header`",
            )
        } else {
            Problem::Broken(counts + "; check its quotes and `Job::delimiter`")
        })
    }
}
