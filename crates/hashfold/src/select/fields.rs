//! Fields that are separated by a delimiter, or by runs of blanks as in awk.

use std::ops::Range;

use bstr::ByteSlice;
use hashfold_engine::keys::{CHUNK, bits_of};
use hashfold_io::records::Text;

use super::Span;
use crate::types::{Named, TYPE_NAMES};
use crate::{Error, Result};

pub(super) struct Fields {
    /// Each wanted field's distance from its end of the record, with its span's index, sorted.
    from_start: Vec<(usize, usize)>,
    from_end: Vec<(usize, usize)>,
    /// Empty for runs of blanks.
    delimiter: Vec<u8>,
}

pub(super) fn numbers(parts: &[Named]) -> Result<Vec<i32>> {
    let number = |Named { name, .. }: &Named| match name.parse() {
        Ok(0) => Err(Error::usage("fields are numbered from 1")),
        Ok(number) => Ok(number),
        Err(_) if name.contains(':') => {
            Err(Error::usage(format_args!("'{name}' has no type such as {TYPE_NAMES}")))
        }
        Err(_) => Err(Error::usage(format_args!(
            "'{name}' is not a field's number; parts have names where the key is `Key::Columns` or `Key::Json`"
        ))),
    };
    parts.iter().map(number).collect()
}

impl Fields {
    pub fn new(numbers: &[i32], delimiter: Option<char>) -> Fields {
        let (mut from_start, mut from_end) = (Vec::new(), Vec::new());
        for (part, &number) in numbers.iter().enumerate() {
            let side = if number > 0 { &mut from_start } else { &mut from_end };
            side.push((number.unsigned_abs() as usize - 1, part));
        }
        from_start.sort_unstable();
        from_end.sort_unstable();
        Fields {
            from_start,
            from_end,
            delimiter: delimiter.map(String::from).unwrap_or_default().into(),
        }
    }

    /// Passes on every field of a record.
    pub fn each<E>(
        &self,
        data: &[u8],
        record: Range<usize>,
        mut visit: impl FnMut(Span) -> Result<(), E>,
    ) -> Result<(), E> {
        let Range { mut start, end } = record;
        while start <= end {
            let (rest, delimiter) = (&data[start..end], &self.delimiter[..]);
            let found = match *delimiter {
                [] => memchr::memchr2(b' ', b'\t', rest),
                [byte] => memchr::memchr(byte, rest),
                _ => rest.find(delimiter),
            };
            let len = found.unwrap_or(rest.len());
            if len > 0 || !delimiter.is_empty() {
                visit(Span::plain(start, start + len))?;
            }
            start += len + delimiter.len().max(1);
        }
        Ok(())
    }

    /// Sets the span of each wanted field that the record from `start` to `end` has.
    #[inline]
    pub fn find(&self, text: Text<'_>, start: usize, end: usize, spans: &mut [Option<Span>]) {
        let (padded, delimiter) = (text.padded, &self.delimiter[..]);
        let is_blank = |byte: &u8| *byte == b' ' || *byte == b'\t';
        if delimiter.is_empty() {
            // A field's edges are where a blank follows another byte, or another byte a blank.
            let mut after_blank = 1;
            let mut edges = Positions::new(start, end, |at, beyond_end| {
                let blanks = bits_of(padded, at, [b' ', b'\t']) | beyond_end;
                blanks ^ (blanks << 1 | std::mem::replace(&mut after_blank, blanks >> 63))
            });
            pick(&self.from_start, spans, || Some(Span::plain(edges.next()?, edges.next()?)));
            let mut at = end;
            pick(&self.from_end, spans, || {
                let end = start + padded[start..at].iter().rposition(|byte| !is_blank(byte))? + 1;
                at = memchr::memrchr2(b' ', b'\t', &padded[start..end])
                    .map_or(start, |blank| start + blank + 1);
                Some(Span::plain(at, end))
            });
            return;
        }
        let mut first_bytes = Positions::new(start, end, |at, beyond_end| {
            bits_of(padded, at, [delimiter[0]]) & !beyond_end
        });
        let mut next_start = Some(start);
        pick(&self.from_start, spans, || {
            let start = next_start?;
            let found = first_bytes
                .find(|&at| delimiter.len() == 1 || padded[at..end].starts_with(delimiter));
            next_start = found.map(|at| at + delimiter.len());
            Some(Span::plain(start, found.unwrap_or(end)))
        });
        let mut unsearched = Some(end);
        pick(&self.from_end, spans, || {
            let end = unsearched?;
            unsearched = padded[start..end].rfind(delimiter).map(|at| start + at);
            Some(Span::plain(unsearched.map_or(start, |at| at + delimiter.len()), end))
        });
    }
}

/// The offsets up to `end` of the set bits in a bitmap that is computed a chunk at a time.
pub(super) struct Positions<F> {
    /// Takes a chunk's offset, and a mask of its bytes from `end` on.
    bits_at: F,
    bits: u64,
    next_chunk: usize,
    end: usize,
}

impl<F: FnMut(usize, u64) -> u64> Positions<F> {
    #[inline(always)]
    pub fn new(start: usize, end: usize, bits_at: F) -> Positions<F> {
        Positions { bits_at, bits: 0, next_chunk: start, end }
    }
}

impl<F: FnMut(usize, u64) -> u64> Iterator for Positions<F> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            let left = self.end.checked_sub(self.next_chunk)?;
            self.bits =
                (self.bits_at)(self.next_chunk, u64::MAX.unbounded_shl(left.min(CHUNK) as u32));
            self.next_chunk += CHUNK;
        }
        let at = self.next_chunk - CHUNK + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(at)
    }
}

#[inline(always)]
fn pick(
    wanted: &[(usize, usize)],
    spans: &mut [Option<Span>],
    mut next_field: impl FnMut() -> Option<Span>,
) {
    let (mut passed, mut field) = (0, None);
    for &(distance, part) in wanted {
        while passed <= distance {
            let Some(next) = next_field() else { return };
            (passed, field) = (passed + 1, Some(next));
        }
        spans[part] = field;
    }
}
