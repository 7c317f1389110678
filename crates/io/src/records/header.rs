//! Finds a table's header, and with it the separator.

use std::borrow::Cow;
use std::cmp::Reverse;

use bstr::ByteSlice;

use super::rows::{Cell, Dialect, Rows, row_end};
use super::{Syntax, Text, Which};
use crate::text::excerpt;

const SEPARATORS: &[u8] = b",;\t|";
const ROWS_SEARCHED: usize = 20;
/// How far below a title that spells a column's name the real header may be.
const TITLE_ROWS: usize = 4;
const COLUMNS_LISTED: usize = 40;

pub(crate) const CR_ALONE: &str = r"its lines end in CR alone; convert it with `tr '\r' '\n'`";

#[derive(Debug, PartialEq, Hash)]
pub struct Table {
    pub dialect: Dialect,
    /// The place in a row of each column that was asked for.
    pub picked: Vec<usize>,
    /// The columns' names, without case and surrounding space.
    names: Vec<u8>,
}

pub(crate) struct Header {
    pub table: Table,
    pub start: usize,
    /// Just past its line end.
    pub end: usize,
    /// Its line, if there are title rows above it.
    pub line_under_titles: Option<u64>,
}

/// A row, as one separator divides it. Its cells are not kept: a row may have a great many.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    text: Text<'a>,
    dialect: Dialect,
    /// The rows above it that are not blank.
    above: usize,
    line: u64,
    start: usize,
    /// Whether it has several cells, and the next row has as many.
    heads_table: bool,
}

/// Returns `None` if more text is needed to tell, or if there is none but blank rows. `is_cut`
/// says that the input goes on and no more of it will be shown, and `is_live` that somebody waits
/// for the first record.
pub(crate) fn find_header(
    text: Text<'_>,
    is_cut: bool,
    is_live: bool,
    syntax: &Syntax,
    name: &[u8],
) -> Result<Option<Header>, String> {
    let declared = match text.padded[..text.len] {
        [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] if separator != b'"' => {
            Some(separator)
        }
        _ => None,
    };
    let mut separators =
        syntax.separator.or(declared).map_or(SEPARATORS.to_vec(), |only| vec![only]);
    // A table of one column fits every separator, and the first is then taken.
    if name.contains_str(".tsv") {
        separators.sort_by_key(|&separator| separator != b'\t');
    }
    let searches: Vec<_> =
        separators.iter().map(|&separator| candidates(separator, text)).collect();
    let rows_known =
        if text.complete { usize::MAX } else { searches.iter().map(Vec::len).min().unwrap_or(0) };
    let mut rows: Vec<_> = searches
        .into_iter()
        .flatten()
        .filter(|row| row.above < ROWS_SEARCHED.min(rows_known))
        .collect();
    rows.sort_by_key(|row| (row.above, Reverse(row.dialect.width)));

    for row in &rows {
        let Some(picked) = row.places_of(&syntax.columns)? else { continue };
        if row.dialect.width == 1 {
            let is_one_column = is_live && rows.iter().all(|row| row.dialect.width == 1);
            if rows_known <= row.above + 1 + if is_one_column { 0 } else { TITLE_ROWS } {
                return Ok(None);
            }
            for below in rows
                .iter()
                .filter(|below| below.heads_table && below.above <= row.above + TITLE_ROWS)
            {
                if let Some(picked) = below.places_of(&syntax.columns)? {
                    return below.header(picked, declared.is_some());
                }
            }
        }
        return row.header(picked, declared.is_some());
    }
    let likeliest = rows.iter().find(|row| row.heads_table).or(rows.first().filter(|_| !is_cut));
    likeliest
        .filter(|_| rows_known >= ROWS_SEARCHED)
        .map_or(Ok(None), |row| Err(row.missing_column(&syntax.columns)))
}

fn candidates(separator: u8, text: Text<'_>) -> Vec<Candidate<'_>> {
    let dialect = Dialect { separator, width: 0 };
    let len = row_end(dialect, text, Which::Last).map_or(0, |end| end.at);
    let (mut rows, mut found) =
        (Rows::new(dialect, Text { len, ..text }), Vec::<Candidate<'_>>::new());
    while let Some(row) =
        rows.next(|_, _| {}).filter(|_| found.len() <= ROWS_SEARCHED + TITLE_ROWS + 1)
    {
        if let Some(last) = found.last_mut() {
            last.heads_table = row.cells > 1 && row.cells == last.dialect.width;
        }
        found.push(Candidate {
            text: Text { padded: &text.padded[row.start..], len: row.end - row.start, ..text },
            dialect: Dialect { separator, width: row.cells },
            above: found.len(),
            line: row.line as u64 + 1,
            start: row.start,
            heads_table: false,
        });
    }
    found
}

impl Candidate<'_> {
    fn each_name(&self, mut visit: impl FnMut(usize, &[u8], Cell)) {
        Rows::new(Dialect { width: 0, ..self.dialect }, self.text).next(|place, cell| {
            let name = &self.text.padded[cell.start..cell.end];
            visit(
                place,
                &if cell.quoted {
                    Cow::Owned(name.replace("\"\"", "\""))
                } else {
                    Cow::Borrowed(name)
                },
                cell,
            );
        });
    }

    fn places_of(&self, columns: &[String]) -> Result<Option<Vec<usize>>, String> {
        columns.iter().map(|column| self.place_of(column)).collect()
    }

    fn place_of(&self, column: &str) -> Result<Option<usize>, String> {
        for spelling in [<[u8]>::to_vec, loosely] {
            let (wanted, mut places) = (spelling(column.as_bytes()), Vec::new());
            self.each_name(|place, name, _| {
                places.extend((places.len() < 2 && spelling(name) == wanted).then_some(place))
            });
            match places[..] {
                [only] => return Ok(Some(only)),
                [first, second] => {
                    return Err(format!(
                        "columns {} and {} are both named '{column}'; rename one",
                        first + 1,
                        second + 1
                    ));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Whether it is several rows, taken for one because their line ends are not ours.
    fn has_bare_cr(&self) -> bool {
        let mut found = false;
        self.each_name(|_, name, cell| found |= !cell.quoted && name.trim_end().contains(&b'\r'));
        found
    }

    fn header(
        &self,
        picked: Vec<usize>,
        has_separator_line: bool,
    ) -> Result<Option<Header>, String> {
        if self.has_bare_cr() {
            return Err(CR_ALONE.into());
        }
        let mut names = Vec::new();
        self.each_name(|_, name, _| names.extend(loosely(name).into_iter().chain([0])));
        let line_under_titles = (self.above > usize::from(has_separator_line)).then_some(self.line);
        let table = Table { dialect: self.dialect, picked, names };
        Ok(Some(Header {
            table,
            start: self.start,
            end: self.start + self.text.len,
            line_under_titles,
        }))
    }

    fn missing_column(&self, columns: &[String]) -> String {
        if self.has_bare_cr() {
            return CR_ALONE.into();
        }
        let missing =
            columns.iter().find(|column| self.place_of(column) == Ok(None)).unwrap_or(&columns[0]);
        let mut listed = Vec::new();
        self.each_name(|place, name, _| {
            listed.extend((place < COLUMNS_LISTED).then(|| format!("'{}'", excerpt(name))))
        });
        if self.dialect.width > COLUMNS_LISTED {
            listed.push(format!("and {} more", self.dialect.width - COLUMNS_LISTED));
        }
        let is_utf8 = self.text.padded[..self.text.len].is_utf8();
        let hint = if is_utf8 { "" } else { "; they are not UTF-8, so name their --encoding" };
        format!("there is no column '{missing}'; the columns are {}{hint}", listed.join(", "))
    }
}

fn loosely(name: &[u8]) -> Vec<u8> {
    name.trim().to_lowercase()
}
