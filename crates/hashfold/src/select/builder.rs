//! Puts keys together from their spans: decode, trim, lower-case, and escape or encode.

use std::ops::Range;

use bstr::ByteSlice;
use hashfold_engine::keys::{PADDING, Padded, has_control_or};
use hashfold_engine::memory::{Region, Reservation};
use hashfold_io::blocks::Block;
use hashfold_io::records::Layout;
use hashfold_io::records::table::Spelling;

use super::{Coding, Selector, Span, json, lower_case};
use crate::Result;
use crate::types::{Misfit, Order, Type};

/// Keys end to end, in a fixed amount of memory.
pub(super) struct Builder {
    pub keys: Region,
    pub filled: usize,
}

pub(super) struct NoRoom;

pub(super) enum Fault {
    NoRoom,
    Misfit(Box<Misfit>),
}

impl From<NoRoom> for Fault {
    fn from(_: NoRoom) -> Fault {
        Fault::NoRoom
    }
}

impl Builder {
    pub fn new(memory: Reservation) -> Result<Builder> {
        let mut keys = Region::new(memory)?;
        keys.grow_to(PADDING);
        Ok(Builder { keys, filled: 0 })
    }

    /// Appends a key of one span if it is of the usual kind: short, not empty, and as it stands.
    #[inline(always)]
    pub fn try_copy(&mut self, selector: &Selector, data: &[u8], span: &Span) -> bool {
        let len = span.end - span.start;
        let is_usual = (1..=PADDING).contains(&len);
        if !(is_usual && is_bare(selector, data, span) && self.make_room(len).is_ok()) {
            return false;
        }
        Padded::new(data, span.start, len).copy_to(&mut self.keys[self.filled..]);
        self.filled += len;
        true
    }

    /// Appends a key, and returns true if all its parts are empty.
    #[inline]
    pub fn build(
        &mut self,
        selector: &Selector,
        block: &Block<'_>,
        spans: impl Iterator<Item = Span>,
    ) -> Result<bool, NoRoom> {
        let (data, mut is_blank) = (block.text.padded, true);
        for (index, span) in spans.enumerate() {
            if index > 0 {
                self.put(b"\t")?;
            }
            let (start, is_bare) = (self.filled, is_bare(selector, data, &span));
            let is_plain = is_bare && span.coding != Coding::Built;
            self.decode(block, if is_plain { Span::plain(span.start, span.end) } else { span })?;
            self.normalise(selector, span.coding, start, selector.options.ignore_case)?;
            is_blank &= self.filled == start;
            if !is_bare {
                self.escape(start)?;
            }
        }
        Ok(is_blank)
    }

    /// Appends a tab and a cell that is escaped, but otherwise as the record has it.
    #[inline]
    pub fn put_cell(&mut self, block: &Block<'_>, span: Span) -> Result<(), NoRoom> {
        self.make_room(1 + span.end - span.start)?;
        self.keys[self.filled] = b'\t';
        self.filled += 1;
        let start = self.filled;
        match has_nothing_to_escape(block.text.padded, &span) {
            true => self.decode(block, Span::plain(span.start, span.end)),
            false => self.decode(block, span).and_then(|()| self.escape(start)),
        }
    }

    /// Appends a part's text, trimmed and emptied as the settings say.
    #[inline]
    pub fn put_text(
        &mut self,
        selector: &Selector,
        block: &Block<'_>,
        span: Span,
    ) -> Result<(), NoRoom> {
        let start = self.filled;
        self.decode(block, span)?;
        self.normalise(selector, span.coding, start, false)
    }

    /// Appends a part's value, and returns true if it is blank. Only a key's part is lower-cased.
    #[inline(always)]
    pub fn put_value(
        &mut self,
        selector: &Selector,
        (block, span): (&Block<'_>, Span),
        (order, is_key): (&Order, bool),
        seen: &mut u8,
    ) -> Result<bool, Fault> {
        let start = self.filled;
        let Some(text) = verbatim(selector, block, span).filter(|_| !order.changes_text()) else {
            return self.put_prepared_value(selector, (block, span), (order, is_key), seen);
        };
        self.make_room(order.room(text.bytes()))?;
        let len = order.encode(text, &mut self.keys[start..], seen);
        self.filled += len.ok_or_else(|| Fault::Misfit(order.misfit(text.bytes()).into()))?;
        Ok(order.is_blank(&self.keys[start..self.filled]))
    }

    /// Puts the text together first, and then the value in its place.
    #[inline(never)]
    fn put_prepared_value(
        &mut self,
        selector: &Selector,
        (block, span): (&Block<'_>, Span),
        (order, is_key): (&Order, bool),
        seen: &mut u8,
    ) -> Result<bool, Fault> {
        let start = self.filled;
        self.decode(block, span)?;
        let has_case = matches!(order.kind, Type::Text | Type::Version);
        self.normalise(
            selector,
            span.coding,
            start,
            is_key && has_case && selector.options.ignore_case,
        )?;
        let len = order.prepare(&mut self.keys[start..self.filled]);
        self.filled = start + len + PADDING;
        self.make_room(order.room(&self.keys[start..start + len]))?;
        let (before, target) = self.keys.split_at_mut(self.filled);
        let text = Padded::new(before, start, len);
        let len = order.encode(text, target, seen);
        let len = len.ok_or_else(|| Fault::Misfit(order.misfit(text.bytes()).into()))?;
        self.keys.copy_within(self.filled..self.filled + len, start);
        self.filled = start + len;
        Ok(order.is_blank(&self.keys[start..self.filled]))
    }

    /// Drops the bytes in `range`, so that those after it move up.
    pub fn remove(&mut self, range: Range<usize>) {
        self.keys.copy_within(range.end..self.filled, range.start);
        self.filled -= range.len();
    }

    /// Trims, empties and lower-cases the part from `start` on.
    #[inline(always)]
    fn normalise(
        &mut self,
        selector: &Selector,
        coding: Coding,
        start: usize,
        lowers: bool,
    ) -> Result<(), NoRoom> {
        if selector.options.trim {
            self.trim(start);
        }
        if !selector.options.nulls.is_empty() && self.is_null(selector, coding, start) {
            self.filled = start;
        }
        if lowers { self.lower_case(start) } else { Ok(()) }
    }

    /// MySQL writes the text `\N` with its backslash escaped, to tell it from a null.
    fn is_null(&self, selector: &Selector, coding: Coding, start: usize) -> bool {
        !coding.is_escaped_cell() && selector.is_null(&self.keys[start..self.filled])
    }

    #[inline]
    fn make_room(&mut self, bytes: usize) -> Result<(), NoRoom> {
        if self.keys.grow_to(self.filled + bytes + 1 + PADDING) { Ok(()) } else { Err(NoRoom) }
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) {
        self.keys[self.filled..][..bytes.len()].copy_from_slice(bytes);
        self.filled += bytes.len();
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> Result<(), NoRoom> {
        self.make_room(bytes.len()).map(|()| self.push(bytes))
    }

    /// Appends the text that a span stands for.
    #[inline(always)]
    pub fn decode(
        &mut self,
        block: &Block<'_>,
        Span { start, end, coding }: Span,
    ) -> Result<(), NoRoom> {
        self.make_room(end - start)?;
        let text = || Padded::new(block.text.padded, start, end - start);
        match (coding, &**block.layout) {
            (Coding::JsonEscapes, _) => json::unescape(text().bytes(), |bytes| self.push(bytes)),
            (Coding::Cell(spelling), Layout::Table(table)) => {
                table.dialect.decode(text().bytes(), spelling, |bytes| self.push(bytes))
            }
            (Coding::Built, _) => {
                self.keys.copy_within(start..end, self.filled);
                self.filled += end - start;
            }
            _ => {
                text().copy_to(&mut self.keys[self.filled..]);
                self.filled += end - start;
            }
        }
        Ok(())
    }

    fn trim(&mut self, start: usize) {
        let text = &self.keys[start..self.filled];
        if text.first().is_none_or(u8::is_ascii_graphic)
            && text.last().is_none_or(u8::is_ascii_graphic)
        {
            return;
        }
        let (leading, len) = (text.len() - text.trim_start().len(), text.trim().len());
        self.keys.copy_within(start + leading..start + leading + len, start);
        self.filled = start + len;
    }

    fn lower_case(&mut self, start: usize) -> Result<(), NoRoom> {
        let (len, growth) = lower_case::lower_case(&mut self.keys[start..], self.filled - start);
        self.filled = start + len;
        self.make_room(growth)?;
        self.filled += growth;
        lower_case::grow(&mut self.keys[start..self.filled], growth);
        Ok(())
    }

    #[inline(always)]
    fn escape(&mut self, start: usize) -> Result<(), NoRoom> {
        let letter = |byte: u8| match byte {
            b'\t' => Some(b't'),
            b'\n' => Some(b'n'),
            b'\r' => Some(b'r'),
            b'\\' => Some(b'\\'),
            _ => None,
        };
        let mut extra =
            self.keys[start..self.filled].iter().filter(|&&byte| letter(byte).is_some()).count();
        self.make_room(extra)?;
        let mut at = self.filled;
        self.filled += extra;
        while extra > 0 {
            at -= 1;
            let byte = self.keys[at];
            self.keys[at + extra] = letter(byte).unwrap_or(byte);
            if letter(byte).is_some() {
                extra -= 1;
                self.keys[at + extra] = b'\\';
            }
        }
        Ok(())
    }
}

/// A part's text, if the block has it just so.
#[inline(always)]
pub(super) fn verbatim<'b>(
    selector: &Selector,
    block: &Block<'b>,
    span: Span,
) -> Option<Padded<'b>> {
    let is_verbatim = match span.coding {
        Coding::Plain | Coding::Bare | Coding::Null | Coding::Cell(Spelling::Plain) => true,
        Coding::Cell(Spelling::Quoted) => has_nothing_to_escape(block.text.padded, &span),
        Coding::Cell(_) | Coding::JsonEscapes | Coding::Built => false,
    };
    (is_verbatim && selector.copies_verbatim)
        .then(|| Padded::new(block.text.padded, span.start, span.end - span.start))
}

/// True if a span has nothing to decode or to escape.
#[inline(always)]
fn is_bare(selector: &Selector, data: &[u8], span: &Span) -> bool {
    !selector.escapes || span.coding != Coding::Built && has_nothing_to_escape(data, span)
}

#[inline(always)]
fn has_nothing_to_escape(data: &[u8], span: &Span) -> bool {
    span.coding == Coding::Bare
        || !has_control_or(data, span.start..span.end, [b'"', b'\\'])
            && !span.coding.is_escaped_cell()
}
