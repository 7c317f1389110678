//! Puts keys together from their spans: decode, trim, lower-case, escape.

use bstr::ByteSlice;
use hashfold_engine::keys::{PADDING, Padded, has_control_or};
use hashfold_engine::memory::{Region, Reservation};
use hashfold_io::blocks::Block;
use hashfold_io::records::Layout;

use super::{Coding, Selector, Span, json, lower_case};
use crate::Result;

/// Keys end to end, in a fixed amount of memory.
pub(super) struct Builder {
    pub keys: Region,
    pub filled: usize,
}

pub(super) struct NoRoom;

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
        let is_usual = (1..=PADDING).contains(&len) && selector.copies_verbatim;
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
            self.make_room(1 + span.end - span.start)?;
            if index > 0 {
                self.push(b"\t");
            }
            let start = self.filled;
            let is_bare = is_bare(selector, data, &span);
            self.decode(
                Padded::new(data, span.start, span.end - span.start),
                if is_bare { Coding::Plain } else { span.coding },
                block.layout,
            );
            self.normalise(selector, span.coding, start)?;
            is_blank &= self.filled == start;
            if !is_bare {
                self.escape(start)?;
            }
        }
        Ok(is_blank)
    }

    /// Appends a key that a closure has made, and returns true if it is empty.
    pub fn build_from(&mut self, selector: &Selector, key: &[u8]) -> Result<bool, NoRoom> {
        let start = self.filled;
        self.make_room(key.len())?;
        self.push(key);
        self.normalise(selector, Coding::Plain, start)?;
        Ok(self.filled == start)
    }

    /// Trims, empties and lower-cases the part from `start` on, as the settings say.
    #[inline(always)]
    fn normalise(
        &mut self,
        selector: &Selector,
        coding: Coding,
        start: usize,
    ) -> Result<(), NoRoom> {
        if selector.options.trim {
            self.trim(start);
        }
        if !selector.options.nulls.is_empty() && self.is_null(selector, coding, start) {
            self.filled = start;
        }
        if selector.options.ignore_case { self.lower_case(start) } else { Ok(()) }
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

    #[inline(always)]
    fn decode(&mut self, text: Padded<'_>, coding: Coding, layout: &Layout) {
        match (coding, layout) {
            (Coding::JsonEscapes, _) => json::unescape(text.bytes(), |bytes| self.push(bytes)),
            (Coding::Cell(spelling), Layout::Table(table)) => {
                table.dialect.decode(text.bytes(), spelling, |bytes| self.push(bytes))
            }
            _ => {
                text.copy_to(&mut self.keys[self.filled..]);
                self.filled += text.len();
            }
        }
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

/// True if a span has nothing to decode or to escape.
#[inline(always)]
fn is_bare(selector: &Selector, data: &[u8], span: &Span) -> bool {
    span.coding == Coding::Bare
        || !selector.escapes
        || !has_control_or(data, span.start..span.end, [b'"', b'\\'])
            && !span.coding.is_escaped_cell()
}
