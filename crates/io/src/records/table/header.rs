//! Finds a table's header, and with it the separator.
//!
//! 1. A log's `#Fields` line settles it.
//! 2. Otherwise each separator splits the first rows, and each row that has the wanted names is a
//!    candidate, under the separator that suits it best.
//! 3. The [choice](super::choice) drops the candidates that the rows above show to be data. The
//!    first that is left wins, unless a later one is plainly better. A tie is an error, as is a
//!    winner that does not line up with its rows.

use bstr::ByteSlice;
use memchr::memrchr;

use super::candidates::{Candidate, Fit, ROWS_SEARCHED, RowSample};
use super::choice::{self, by_line};
use super::dialect::{Dialect, Quoting};
use super::directives::field_names;
use super::names::Names;
use super::{Above, Columns, HeaderLine, Table, TableOptions, Wanted};
use crate::records::{CR_ALONE, Text};

const SEPARATORS: &[u8] = b",;\t|";

/// How much of an input is at hand.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    Whole,
    /// More can be read.
    Start,
    /// More may be slow to come, and the first record is awaited.
    SoFar,
    /// The input goes on, but the search may see no more of it.
    Cut,
}

pub(crate) struct Header {
    pub table: Table,
    /// The offsets of the header, after any title rows, and of the first row.
    pub start: usize,
    pub end: usize,
    /// An assumption that the user should know of.
    pub notice: Option<String>,
    /// False if rows that have yet to arrive could show it to be wrong.
    pub is_final: bool,
}

impl Header {
    fn new(table: Table, start: usize, end: usize) -> Header {
        Header { table, start, end, notice: None, is_final: true }
    }
}

struct HeaderSearch<'a> {
    text: Text<'a>,
    options: &'a TableOptions,
    /// Where a header may start, and that line's number.
    start: (usize, u64),
    /// The separator, if the options or a `sep=` line give it.
    separator: Option<u8>,
}

/// `None` if more text is needed to tell, or if there are only blank rows.
pub(crate) fn find_header(
    text: Text<'_>,
    arrival: Arrival,
    options: &TableOptions,
    is_named_tsv: bool,
) -> Result<Option<Header>, String> {
    let Some(last) = memrchr(text.terminator, &text.padded[..text.len]) else { return Ok(None) };
    let text = Text { len: last + 1, complete: arrival == Arrival::Whole, ..text };
    match search(text, arrival, options, is_named_tsv) {
        // A quote still open at the cut may start a long cell. It is text if it hides the header.
        Ok(None) if arrival == Arrival::Cut => {
            search(Text { complete: true, ..text }, arrival, options, is_named_tsv)
        }
        found => found,
    }
}

fn search(
    text: Text<'_>,
    arrival: Arrival,
    options: &TableOptions,
    is_named_tsv: bool,
) -> Result<Option<Header>, String> {
    let Some(search) = HeaderSearch::new(text, options, arrival)? else { return Ok(None) };
    if let Some(found) = search.log_header() {
        return found
            .map(|header| header.filter(|it| it.end < text.len || arrival == Arrival::Whole));
    }

    let mut separators = search.separator.map_or(SEPARATORS.to_vec(), |only| vec![only]);
    // A table of one column fits every separator, and the first is then taken.
    separators.sort_by_key(|&separator| is_named_tsv && separator != b'\t');
    let sample = |&separator| {
        RowSample::new(Dialect::new(separator, options.escape), text, search.start, options)
    };
    let samples: Vec<_> = separators.iter().map(sample).collect();
    let is_final = text.complete || samples.iter().all(RowSample::is_full);
    match search.choose(&samples) {
        Ok(Some(row)) if is_final || arrival == Arrival::Cut => search.header(row).map(Some),
        Ok(Some(row)) if arrival == Arrival::SoFar && is_plain_start(row) => {
            Ok(Some(Header { is_final: false, ..search.header(row)? }))
        }
        Ok(None) if is_final => match likeliest_header(&samples, arrival) {
            Some(row) => Err(search.missing_column(row, &samples)),
            None => Ok(None),
        },
        Err(problem) if is_final || arrival == Arrival::Cut => Err(problem),
        _ => Ok(None),
    }
}

/// True if a header is clear enough to use before the rows that could contradict it have arrived.
fn is_plain_start(row: Candidate<'_>) -> bool {
    let next = row.below().next();
    next.is_some_and(|next| {
        next.used <= row.cells && (!next.follows_blank_row || row.is_all_filled())
    })
}

/// The row to list in the error for a missing column.
fn likeliest_header<'w>(samples: &'w [RowSample<'w>], arrival: Arrival) -> Option<Candidate<'w>> {
    let rows = by_line(samples.iter().flat_map(RowSample::candidates));
    let heads_table = |row: &&Candidate<'_>| {
        row.used > 1 && row.below().next().is_some_and(|next| next.cells == row.cells)
    };
    let all_seen = arrival != Arrival::Cut || samples.iter().all(RowSample::is_full);
    rows.iter().find(heads_table).or(rows.first().filter(|_| all_seen)).copied()
}

impl<'a> HeaderSearch<'a> {
    /// `None` if the header's line has yet to come.
    fn new(
        text: Text<'a>,
        options: &'a TableOptions,
        arrival: Arrival,
    ) -> Result<Option<HeaderSearch<'a>>, String> {
        let declared = match text.padded[..text.len] {
            [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] if separator != b'"' => {
                Some(separator)
            }
            _ => None,
        };
        let mut search = HeaderSearch {
            text,
            options,
            start: (0, 1),
            separator: options.separator.or(declared),
        };
        let line = match options.header {
            HeaderLine::At(line) => line,
            _ => 1 + u64::from(declared.is_some()),
        };
        let found = search
            .lines()
            .nth(line as usize - 1)
            .map(|(start, text)| (start, text.trim().is_empty()));
        let has_text = || !text.padded[..text.len].trim().is_empty();
        match (found, options.header) {
            (Some((_, true)), HeaderLine::At(_)) if has_text() => {
                Err(format!("line {line} is blank; check `Job::header_line`"))
            }
            (Some((start, _)), _) => {
                search.start = (start, line);
                Ok(Some(search))
            }
            (None, HeaderLine::At(_)) if arrival == Arrival::Whole && has_text() => {
                Err(format!("there is no line {line}; check `Job::header_line`"))
            }
            (None, _) => Ok(None),
        }
    }

    /// The lines from the start of the search on, each with its offset.
    fn lines(&self) -> impl Iterator<Item = (usize, &'a [u8])> + use<'a> {
        let Text { padded, len, terminator, .. } = self.text;
        let lines = padded[self.start.0..len].split_inclusive(move |&byte| byte == terminator);
        lines.scan(self.start.0, |at, line| Some((std::mem::replace(at, *at + line.len()), line)))
    }

    /// `None` unless a `#Fields` line is among the first comments. The header spans all of those.
    fn log_header(&self) -> Option<Result<Option<Header>, String>> {
        let is_directive = |line: &[u8]| line.starts_with(b"#") || line.trim().is_empty();
        let directives = self.lines().map(|(_, line)| line).take_while(|line| is_directive(line));
        let (names, between_names) = directives.filter_map(field_names).last()?;
        if self.options.header == HeaderLine::Absent {
            return None;
        }
        let (end, first_row) =
            self.lines().find(|(_, line)| !is_directive(line)).unwrap_or((self.text.len, b""));
        // CloudFront has spaces between the names, and tabs between the values.
        let separator = self.separator.unwrap_or(if first_row.contains(&b'\t') {
            b'\t'
        } else {
            between_names
        });
        let dialect = Dialect {
            quoting: Quoting::WithinLine,
            ..Dialect::new(separator, self.options.escape)
        };
        let table = self.table(dialect, names.iter().count(), Some(names));
        Some(
            table.map(|table| {
                Some(Header::new(Table { above: Above::Directives, ..table }, 0, end))
            }),
        )
    }

    fn choose<'w>(&self, samples: &'w [RowSample<'w>]) -> Result<Option<Candidate<'w>>, String> {
        let TableOptions { columns, header, .. } = self.options;
        let (is_known, is_unnamed) =
            (*header != HeaderLine::Unknown, !matches!(columns, Columns::Named(_)));
        let is_numbered = matches!(columns, Columns::Numbered(_));
        if *header == HeaderLine::Absent {
            return choice::usual_row(samples, is_numbered);
        }
        let rows = samples.iter().flat_map(RowSample::candidates);
        let rows = by_line(rows.filter(|row| row.has_names && (!is_known || row.index == 0)));
        let chosen =
            if is_known { rows.first().copied() } else { choice::choose(rows, is_unnamed)? };
        let Some(mut chosen) = chosen else { return Ok(None) };
        if is_unnamed {
            chosen = choice::choose_separator(chosen, samples, is_numbered)?;
        }
        if !is_known {
            choice::check_alignment(chosen, samples)?;
        }
        Ok(Some(chosen))
    }

    fn header(&self, row: Candidate<'_>) -> Result<Header, String> {
        if row.has_bare_cr() {
            return Err(CR_ALONE.into());
        }
        let dialect = Dialect { is_spaced: row.cells > 1 && row.is_spaced, ..row.sample.dialect };
        if self.options.header == HeaderLine::Absent {
            let table = self.table(dialect, row.cells, None)?;
            return Ok(Header::new(table, self.start.0, self.start.0));
        }
        let mut table = self.table(dialect, row.cells - row.marks(), Some(row.names()))?;
        table.dialect.width = row.row_width() - row.marks();
        let above = &self.text.padded[..row.start];
        table.above = match above.first() {
            Some(b'#') => Above::Comments,
            _ if self.titles_have_key(above, &table) => Above::Titles,
            _ => Above::Nothing,
        };
        table.is_contradicted = row.fit() == Fit::Wider;
        let (line, is_unnamed) = (row.line, !matches!(self.options.columns, Columns::Named(_)));
        let notice = if self.options.header != HeaderLine::Unknown {
            None
        } else if !row.above().is_empty() || above.starts_with(b"#") {
            Some(format!("the header is on line {line}; the title rows above it are passed over"))
        } else {
            (is_unnamed && row.has_numbers()).then(|| {
                format!("line {line} has numbers, but is taken for the header; if it is data, give `Job::no_header`")
            })
        };
        Ok(Header { notice, ..Header::new(table, row.start, row.end) })
    }

    fn titles_have_key(&self, titles: &[u8], table: &Table) -> bool {
        let nearest = table.picked.iter().min().copied().unwrap_or(0);
        let separator = table.dialect.separator;
        let is_blank =
            |line: &[u8]| line.iter().all(|&byte| byte == separator || byte.is_ascii_whitespace());
        titles
            .lines()
            .any(|line| !is_blank(line) && line.find_iter(&[separator]).count() >= nearest)
    }

    fn table(
        &self,
        dialect: Dialect,
        columns: usize,
        names: Option<Names>,
    ) -> Result<Table, String> {
        let find = |wanted| match (wanted, &names) {
            (Wanted::Number(number), _) => Ok((Columns::place(number, columns), false)),
            (Wanted::Name(name), Some(names)) => (name.find_in(names.iter())?)
                .ok_or_else(|| names.missing_column(std::slice::from_ref(name))),
            (Wanted::Name(name), None) => Err(format!(
                "without a header, cells have numbers from 1, and no names such as '{}'",
                name.shortest()
            )),
        };
        let (picked, is_whole_name): (Vec<_>, _) =
            self.options.wanted().map(find).collect::<Result<_, String>>()?;
        let watched = names.iter().flat_map(Names::iter).position(|it| !it.is_empty()).unwrap_or(0);
        let (dialect, above) = (Dialect { width: columns, ..dialect }, Above::Nothing);
        let takes_only_first =
            !matches!(self.options.columns, Columns::All) && picked.iter().all(|&index| index == 0);
        Ok(Table {
            dialect,
            picked,
            is_whole_name,
            watched,
            takes_only_first,
            columns,
            names,
            above,
            is_contradicted: false,
        })
    }

    fn missing_column(&self, row: Candidate<'_>, samples: &[RowSample<'_>]) -> String {
        let Columns::Named(columns) = &self.options.columns else {
            return format!(
                "none of its first {ROWS_SEARCHED} rows is a header; give `Job::header_line` or `Job::no_header`"
            );
        };
        if row.has_bare_cr() {
            return CR_ALONE.into();
        }
        let is_known = self.options.header != HeaderLine::Unknown;
        let row = if is_known {
            by_line(samples.iter().filter_map(|it| it.candidates().next()))[0]
        } else {
            row
        };
        let named = samples
            .iter()
            .flat_map(RowSample::candidates)
            .filter(|row| row.has_names && !row.has_numbers());
        let hint = named.map(|row| row.line).min().filter(|&line| line > row.line);
        let hint = hint
            .map(|line| format!("; if line {line} is the header, give `Job::header_line` {line}"));
        row.names().missing_column(columns) + &hint.unwrap_or_default()
    }
}
