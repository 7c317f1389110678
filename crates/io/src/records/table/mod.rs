//! CSV, TSV, and logs whose `#Fields` line names their columns.

mod candidates;
mod choice;
mod dialect;
mod directives;
mod header;
mod names;
mod odd_rows;
mod regular;
mod rows;

pub use dialect::{Cell, Dialect, Spelling};
pub(crate) use header::{Arrival, Header, find_header};
pub use names::{ColumnName, check_column_order};
pub use odd_rows::RowKind;
pub use regular::has_quoted_line_end;
pub(crate) use rows::row_end;
pub use rows::{RowReader, TableRow};

use names::Names;

#[derive(Clone, Debug)]
pub struct TableOptions {
    pub columns: Columns,
    /// Further cells, which play no part in finding the header. Unless the columns are named, these
    /// may be numbers.
    pub extras: Vec<ColumnName>,
    pub header: HeaderLine,
    pub separator: Option<u8>,
    pub escape: Option<u8>,
}

/// The cells that a job wants of each row.
#[derive(Clone, Debug)]
pub enum Columns {
    Named(Vec<ColumnName>),
    /// From 1, or negative from the end.
    Numbered(Vec<i32>),
    All,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeaderLine {
    Unknown,
    /// From 1.
    At(u64),
    /// The first row is data.
    Absent,
}

/// How one input's rows are to be read.
#[derive(Debug, PartialEq)]
pub struct Table {
    pub dialect: Dialect,
    /// The index in a usual row of each cell that was asked for.
    pub picked: Vec<usize>,
    /// For each of those, true if its [whole name](ColumnName) matched and it also has a bare one.
    pub is_whole_name: Vec<bool>,
    /// The index of the first named column. Its cells are tested for a repeated header.
    pub watched: usize,
    takes_only_first: bool,
    /// The number of cells in the header. A usual row has more if each ends in a separator.
    columns: usize,
    /// `None` without a header.
    names: Option<Names>,
    above: Above,
    /// True if most of the first rows are too wide for the header.
    is_contradicted: bool,
}

/// What comes before a table's header, and may come again among its rows.
#[derive(Debug, PartialEq)]
enum Above {
    /// Nothing, or title rows that lack the key's cells.
    Nothing,
    /// Title rows that would have a key if they came again.
    Titles,
    /// Lines that start with `#`.
    Comments,
    /// A log's directives, which start with `#` too.
    Directives,
}

impl Table {
    /// The number of cells in the header, if there is one.
    pub fn columns(&self) -> Option<usize> {
        self.names.as_ref().map(|_| self.columns)
    }

    /// The columns' names, or their numbers where there is no header.
    pub fn column_names(&self) -> Vec<String> {
        match &self.names {
            Some(names) => names.iter().map(|name| String::from_utf8_lossy(name).into()).collect(),
            None => (1..=self.columns).map(|number| format!("field {number}")).collect(),
        }
    }

    /// The names in the header, as they are written.
    pub fn names(&self) -> Option<impl Iterator<Item = &[u8]>> {
        self.names.as_ref().map(Names::iter)
    }

    /// True if its header is a `#Fields` line.
    pub fn is_log(&self) -> bool {
        self.above == Above::Directives
    }

    /// What must be equal for the rows of two tables to stand under one header.
    pub fn identity(&self) -> (u8, &[u8]) {
        (self.dialect.separator, self.names.as_ref().map_or(&[], Names::identity))
    }
}

impl TableOptions {
    /// Each cell that is wanted. Where all are, the first stands for them.
    pub fn wanted(&self) -> impl Iterator<Item = Wanted<'_>> {
        let (names, numbers): (&[_], &[_]) = match &self.columns {
            Columns::Named(names) => (names, &[]),
            Columns::Numbered(numbers) => (&[], numbers),
            Columns::All => (&[], &[1]),
        };
        let extras = self.extras.iter().map(|name| match name.shortest().parse() {
            Ok(number) if number != 0 && names.is_empty() => Wanted::Number(number),
            _ => Wanted::Name(name),
        });
        let numbers = numbers.iter().copied().map(Wanted::Number);
        names.iter().map(Wanted::Name).chain(numbers).chain(extras)
    }
}

pub enum Wanted<'a> {
    Name(&'a ColumnName),
    Number(i32),
}

impl Columns {
    /// The index that `number` stands for in a row of `cells`, or `usize::MAX` before its start.
    pub fn place(number: i32, cells: usize) -> usize {
        match number.unsigned_abs() as usize {
            distance if number > 0 => distance - 1,
            distance => cells.checked_sub(distance).unwrap_or(usize::MAX),
        }
    }
}
