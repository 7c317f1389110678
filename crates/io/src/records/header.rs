//! Finds a table's header, and with it the separator.

use bstr::ByteSlice;

use super::rows::{Dialect, Rows, row_end};
use super::{Syntax, Text, Which};
use crate::text::excerpt;

const SEPARATORS: &[u8] = b",;\t|";
const ROWS_SEARCHED: usize = 20;
const COLUMNS_LISTED: usize = 40;

#[derive(Debug, PartialEq)]
pub struct Table {
    pub dialect: Dialect,
    /// The place in a row of each column that was asked for.
    pub picked: Vec<usize>,
    /// The columns' names, without case and surrounding space.
    names: Vec<u8>,
}

pub(crate) struct Header {
    pub table: Table,
    /// Just past its line end.
    pub end: usize,
    /// Its line, if there are title rows above it.
    pub line_under_titles: Option<u64>,
}

/// A row, as one separator divides it.
struct Candidate {
    separator: u8,
    /// The rows above it that are not blank.
    titles: usize,
    line: u64,
    end: usize,
    names: Vec<Vec<u8>>,
}

/// Returns `None` if more text is needed to tell, or if there is none but blank rows.
pub(crate) fn find_header(
    text: Text<'_>,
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

    let mut searches: Vec<_> =
        separators.iter().map(|&separator| candidates(separator, text)).collect();
    let mut widest: Option<Candidate> = None;
    for _ in 0..ROWS_SEARCHED {
        let mut rows: Vec<_> = searches.iter_mut().filter_map(Iterator::next).collect();
        if rows.len() < searches.len() && !text.complete {
            return Ok(None);
        }
        rows.sort_by_key(|row| std::cmp::Reverse(row.names.len()));
        for row in rows {
            let places = syntax.columns.iter().map(|column| place_of(column, &row.names));
            if let Some(picked) = places.collect::<Result<Option<Vec<_>>, _>>()? {
                return Ok(Some(row.into_header(picked)));
            }
            if widest.as_ref().is_none_or(|widest| row.names.len() > widest.names.len()) {
                widest = Some(row);
            }
        }
    }
    widest.map_or(Ok(None), |row| Err(missing_column(&syntax.columns, &row.names)))
}

fn candidates(separator: u8, text: Text<'_>) -> impl Iterator<Item = Candidate> {
    let dialect = Dialect { separator, width: 0 };
    let mut rows = Rows::new(
        dialect,
        Text { len: row_end(dialect, text, Which::Last).map_or(0, |end| end.at), ..text },
    );
    (0..).map_while(move |titles| {
        let mut names = Vec::new();
        let row = rows.next(|_, cell| {
            let name = &text.padded[cell.start..cell.end];
            names.push(if cell.quoted { name.replace("\"\"", "\"") } else { name.to_vec() });
        })?;
        Some(Candidate { separator, titles, line: row.line as u64 + 1, end: row.end, names })
    })
}

impl Candidate {
    fn into_header(self, picked: Vec<usize>) -> Header {
        let dialect = Dialect { separator: self.separator, width: self.names.len() };
        let names = bstr::join("\0", self.names.iter().map(|name| loosely(name)));
        let line_under_titles = (self.titles > 0).then_some(self.line);
        Header { table: Table { dialect, picked, names }, end: self.end, line_under_titles }
    }
}

fn loosely(name: &[u8]) -> Vec<u8> {
    name.trim().to_lowercase()
}

fn place_of(column: &str, names: &[Vec<u8>]) -> Result<Option<usize>, String> {
    for spelling in [<[u8]>::to_vec, loosely] {
        let wanted = spelling(column.as_bytes());
        let mut places = (0..names.len()).filter(|&place| spelling(&names[place]) == wanted);
        match (places.next(), places.next()) {
            (Some(first), Some(second)) => {
                let (first, second) = (first + 1, second + 1);
                return Err(format!(
                    "columns {first} and {second} are both named '{column}'; rename one"
                ));
            }
            (Some(only), None) => return Ok(Some(only)),
            _ => {}
        }
    }
    Ok(None)
}

fn missing_column(columns: &[String], names: &[Vec<u8>]) -> String {
    let missing =
        columns.iter().find(|column| place_of(column, names) == Ok(None)).unwrap_or(&columns[0]);
    let mut listed: Vec<_> =
        names.iter().take(COLUMNS_LISTED).map(|name| format!("'{}'", excerpt(name))).collect();
    if names.len() > COLUMNS_LISTED {
        listed.push(format!("and {} more", names.len() - COLUMNS_LISTED));
    }
    let is_utf8 = names.iter().all(|name| name.is_utf8());
    let hint = if is_utf8 { "" } else { "; they are not UTF-8, so name their --encoding" };
    format!("there is no column '{missing}'; the columns are {}{hint}", listed.join(", "))
}
