//! Takes the keys of a table's rows.

use hashfold_io::blocks::Block;
use hashfold_io::findings::Topic;
use hashfold_io::records::InputFormat;
use hashfold_io::records::table::{Columns, RowKind, RowReader, Table, TableRow, Wanted};

use super::{KeyReader, Visit};
use crate::Result;
use crate::select::Place;
use crate::select::typing::Typing;

impl KeyReader<'_> {
    pub(super) fn read_rows(
        &mut self,
        block: &Block<'_>,
        table: &Table,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        if self.is_whole_name != table.is_whole_name {
            let typing = Typing::new(self.selector, &table.is_whole_name);
            self.typing = typing.map_err(|it| self.input_set.error(block.input, None, it))?;
            self.is_whole_name.clone_from(&table.is_whole_name);
        }
        let (mut rows, padded) = (RowReader::new(table.dialect, block.text), block.text.padded);
        let usual_rows_have_key = table.picked.iter().all(|&column| column < table.dialect.width);
        loop {
            while usual_rows_have_key && let Some(row) = rows.next_usual() {
                for (span, &column) in self.spans.iter_mut().zip(&table.picked) {
                    *span = Some(row.cell(column).into());
                }
                match table.is_plain_data(padded, row.cell(table.watched)) {
                    true => self.add_row(block, Place::from(&row.to_row()), visit)?,
                    false => self.add_odd_row(block, table, &row.to_row(), visit)?,
                }
            }
            self.spans.fill(None);
            let mut watched = None;
            let row = rows.next(|column, cell| {
                watched = if column == table.watched { Some(cell) } else { watched };
                let spans = self.spans.iter_mut().zip(&table.picked);
                spans
                    .filter(|&(_, &picked)| picked == column)
                    .for_each(|(span, _)| *span = Some(cell.into()));
            });
            let Some(row) = row else { return Ok(()) };
            if table.is_as_usual(&row) && watched.is_some_and(|it| table.is_plain_data(padded, it))
            {
                self.add_row(block, Place::from(&row), visit)?;
            } else {
                self.pick_from_own_end(block, table, &row);
                self.add_odd_row(block, table, &row, visit)?;
            }
        }
    }

    #[inline(always)]
    fn add_row(&mut self, block: &Block<'_>, place: Place, visit: &mut Visit<'_>) -> Result<()> {
        if self.passes_greps(block, place) { self.add(block, place, visit) } else { Ok(()) }
    }

    /// Without a header, negative numbers count from the end of each row.
    fn pick_from_own_end(&mut self, block: &Block<'_>, table: &Table, row: &TableRow) {
        if let InputFormat::Table(options) = &self.selector.syntax.format
            && table.columns().is_none()
            && row.cells != table.dialect.width
        {
            for (span, wanted) in self.spans.iter_mut().zip(options.wanted()) {
                if let Wanted::Number(number @ ..0) = wanted {
                    let mut cells = table.dialect.cells(block.text, row.start);
                    *span = cells.nth(Columns::place(number, row.cells)).map(Into::into);
                }
            }
        }
    }

    /// Takes a row, whose spans have been found, that may not be data.
    #[inline(never)]
    fn add_odd_row(
        &mut self,
        block: &Block<'_>,
        table: &Table,
        row: &TableRow,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let place = Place::from(row);
        match table.classify(block.text, row, self.selector.options.header_line.is_some()) {
            RowKind::Data => return self.add_row(block, place, visit),
            RowKind::Comment => {
                self.spans.fill(None);
                return self.add_row(block, Place { cells: 0, ..place }, visit);
            }
            RowKind::Directive => {}
            RowKind::Header => self.input_set.note(Topic::JoinedFiles, block.input, || {
                "the header comes again among the rows, as if files had been joined; it is passed over".into()
            }),
            RowKind::Malformed(_) if !self.passes_greps(block, place) => {}
            RowKind::Malformed(problem) => self.reject(block, place, || problem)?,
            RowKind::Ambiguous(problem) => return Err(block.error(row.line, problem)),
        }
        Ok(())
    }
}
