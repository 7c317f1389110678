//! What a join takes from each record of its second input, in a form that suits the first.

use hashfold_engine::keys::Padded;
use hashfold_io::blocks::Block;
use hashfold_io::records::table::Table;

use super::builder::{Builder, NoRoom};
use super::{Coding, Finder, Place, Selector, Span, json};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GainForm {
    /// Each after a tab, and escaped as the parts of a key are.
    Cells,
    /// Each after what separates the fields of a line.
    Fields,
    /// A JSON object on one line.
    Members,
}

pub(crate) struct Gain {
    pub form: GainForm,
    /// The names of the parts that the user has chosen. Without any, it takes all but the key's.
    pub chosen: Vec<String>,
    /// How many of the first spans are left out as the key.
    key_spans: usize,
}

fn is_lines(selector: &Selector) -> bool {
    !matches!(selector.finder, Finder::Columns | Finder::TableRow | Finder::Json(_))
}

impl Gain {
    /// `None` if the key is all that `second` has.
    pub(super) fn new(first: &Selector, second: &Selector) -> Result<Option<Gain>> {
        let chosen: Vec<_> = second.spans[second.sources..]
            .iter()
            .map(|it| it.column().bare.unwrap_or(it.given.clone()))
            .collect();
        let is_all_key = second.is_whole_row()
            || matches!(second.finder, Finder::Line) && second.key_pattern.is_none();
        let form = match () {
            _ if chosen.is_empty() && is_all_key => return Ok(None),
            _ if first.is_json() && second.is_json() => GainForm::Members,
            _ if is_lines(first) && is_lines(second) => GainForm::Fields,
            _ if chosen.is_empty() && (is_lines(second) || second.is_json()) => {
                let problem =
                    "the second input has no header to name its parts; choose some with `Job::add`";
                return Err(Error::usage(problem));
            }
            _ => GainForm::Cells,
        };
        let key_spans = if second.key_pattern.is_some() { 0 } else { second.sources };
        Ok(Some(Gain { form, chosen, key_spans }))
    }

    /// The names of the cells that it takes from the rows of `table`.
    pub fn names_in(&self, table: &Table) -> Vec<Vec<u8>> {
        let names: Vec<Vec<_>> = match table.names() {
            Some(names) => names.map(<[u8]>::to_vec).collect(),
            None => table.column_names().into_iter().map(String::into_bytes).collect(),
        };
        if self.chosen.is_empty() {
            let others =
                names.into_iter().enumerate().filter(|(index, _)| !self.is_key(table, *index));
            return others.map(|(_, name)| name).collect();
        }
        let picked =
            table.picked[table.picked.len() - self.chosen.len()..].iter().zip(&self.chosen);
        picked
            .map(|(&index, given)| names.get(index).cloned().unwrap_or(given.clone().into()))
            .collect()
    }

    fn is_key(&self, table: &Table, column: usize) -> bool {
        table.picked[..self.key_spans].contains(&column)
    }

    /// Appends it for the record whose `spans` have been found.
    #[inline]
    pub(super) fn build(
        &self,
        builder: &mut Builder,
        selector: &Selector,
        (block, place): (&Block<'_>, Place),
        spans: &[Option<Span>],
    ) -> Result<(), NoRoom> {
        let (chosen, record) = (&spans[selector.sources..], place.content_range(block));
        match (self.form, &**block.layout) {
            (GainForm::Members, _) => self.build_members(builder, selector, block, record, chosen),
            (GainForm::Fields, _) => self.build_fields(builder, selector, block, record, spans),
            (GainForm::Cells, hashfold_io::records::Layout::Table(table)) if chosen.is_empty() => {
                let cells = table.dialect.cells(block.text, place.start as usize).map(Span::from);
                let count =
                    table.columns().unwrap_or(table.dialect.width.max(place.cells as usize));
                let cells = cells.chain(std::iter::repeat(Span::EMPTY)).take(count).enumerate();
                let mut others = cells.filter(|&(column, _)| !self.is_key(table, column));
                others.try_for_each(|(_, cell)| builder.put_cell(block, cell))
            }
            (GainForm::Cells, _) => chosen
                .iter()
                .try_for_each(|span| builder.put_cell(block, span.unwrap_or(Span::EMPTY))),
        }
    }

    fn build_fields(
        &self,
        builder: &mut Builder,
        selector: &Selector,
        block: &Block<'_>,
        record: std::ops::Range<usize>,
        spans: &[Option<Span>],
    ) -> Result<(), NoRoom> {
        let (data, mut buffer) = (block.text.padded, [0; 4]);
        let has_tab = || data[record.clone()].contains(&b'\t');
        let is_whole = self.chosen.is_empty() && !matches!(selector.finder, Finder::Fields(_));
        let blank = || if is_whole || has_tab() { '\t' } else { ' ' };
        let separator =
            selector.options.delimiter.unwrap_or_else(blank).encode_utf8(&mut buffer).as_bytes();
        let mut put = |Span { start, end, .. }| {
            builder.put(separator)?;
            builder.put(&data[start..end])
        };
        match &selector.finder {
            Finder::Fields(fields) if self.chosen.is_empty() => {
                let key = &spans[..self.key_spans];
                fields.each(data, record.clone(), |field| {
                    if key.contains(&Some(field)) { Ok(()) } else { put(field) }
                })
            }
            _ if is_whole => put(Span::plain(record.start, record.end)),
            _ => spans[selector.sources..]
                .iter()
                .try_for_each(|span| put(span.unwrap_or(Span::EMPTY))),
        }
    }

    fn build_members(
        &self,
        builder: &mut Builder,
        selector: &Selector,
        block: &Block<'_>,
        record: std::ops::Range<usize>,
        chosen: &[Option<Span>],
    ) -> Result<(), NoRoom> {
        let (data, start) = (block.text.padded, builder.filled);
        let mut put =
            |pieces: &[&[u8]]| [&b","[..]].iter().chain(pieces).try_for_each(|it| builder.put(it));
        if let (Finder::Json(paths), []) = (&selector.finder, chosen) {
            let object = Padded::new(data, record.start, record.len());
            for member in
                json::members(object).filter(|it| !paths.ends_at(&it.name(), self.key_spans))
            {
                put(&[member.text])?;
            }
        }
        for (name, span) in self.chosen.iter().zip(chosen) {
            let value = match *span {
                None => continue,
                Some(Span { coding: Coding::Null, .. }) => b"null",
                Some(Span { start, end, coding: Coding::Plain }) => &data[start..end],
                Some(Span { start, end, .. }) => &data[start - 1..end + 1],
            };
            put(&[&json::quoted(name.as_bytes()), b":", value])?;
        }
        if builder.filled > start {
            builder.put(b"}")?;
            let object = &mut builder.keys[start..builder.filled];
            object[0] = b'{';
            object
                .iter_mut()
                .for_each(|byte| *byte = if matches!(*byte, b'\n' | b'\r') { b' ' } else { *byte });
        }
        Ok(())
    }
}
