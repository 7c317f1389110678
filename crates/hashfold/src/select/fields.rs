//! Fields that are separated by a delimiter, or by runs of blanks as in awk.

use bstr::ByteSlice;
use hashfold_engine::keys::find_any;
use hashfold_io::records::Text;

use super::Piece;
use crate::{Error, Result};

pub(super) struct Fields {
    /// Each wanted field's distance from its end of the record, with its part, nearest first.
    from_start: Vec<(usize, usize)>,
    from_end: Vec<(usize, usize)>,
    /// Empty for runs of blanks.
    delimiter: Vec<u8>,
}

impl Fields {
    pub fn new(numbers: &[i32], weight: Option<&str>, delimiter: Option<char>) -> Result<Fields> {
        let weight = weight.map(str::parse::<i32>).transpose();
        let weight =
            weight.map_err(|_| Error::usage("with --field, --weight takes a field's number"))?;
        let (mut from_start, mut from_end) = (Vec::new(), Vec::new());
        for (part, &number) in numbers.iter().chain(&weight).enumerate() {
            let distance = number
                .unsigned_abs()
                .checked_sub(1)
                .ok_or_else(|| Error::usage("fields are numbered from 1"))?;
            if number > 0 { &mut from_start } else { &mut from_end }
                .push((distance as usize, part));
        }
        from_start.sort_unstable();
        from_end.sort_unstable();
        Ok(Fields {
            from_start,
            from_end,
            delimiter: delimiter.map(String::from).unwrap_or_default().into(),
        })
    }

    /// Sets the pieces that the record from `start` to `end` has.
    #[inline]
    pub fn find(&self, text: Text<'_>, start: usize, end: usize, pieces: &mut [Option<Piece>]) {
        let (padded, delimiter) = (text.padded, &self.delimiter[..]);
        let is_blank = |byte: &u8| *byte == b' ' || *byte == b'\t';
        let mut at = start;
        if delimiter.is_empty() {
            pick(&self.from_start, pieces, || {
                let start = at + padded[at..end].iter().position(|byte| !is_blank(byte))?;
                at = find_until(text, start, end, [b' ', b'\t', text.terminator], |at| {
                    is_blank(&padded[at])
                });
                Some(Piece::plain(start, at))
            });
            at = end;
            pick(&self.from_end, pieces, || {
                let end = start + padded[start..at].iter().rposition(|byte| !is_blank(byte))? + 1;
                at = memchr::memrchr2(b' ', b'\t', &padded[start..end])
                    .map_or(start, |blank| start + blank + 1);
                Some(Piece::plain(at, end))
            });
            return;
        }
        pick(&self.from_start, pieces, || {
            let start = Some(at).filter(|&at| at <= end)?;
            let is_delimiter = |at: usize| {
                padded[at] == delimiter[0]
                    && (delimiter.len() == 1 || padded[at..end].starts_with(delimiter))
            };
            let field_end =
                find_until(text, start, end, [delimiter[0], text.terminator], is_delimiter);
            at = field_end + delimiter.len();
            Some(Piece::plain(start, field_end))
        });
        let mut unsearched = Some(end);
        pick(&self.from_end, pieces, || {
            let end = unsearched?;
            unsearched = padded[start..end].rfind(delimiter).map(|at| start + at);
            Some(Piece::plain(unsearched.map_or(start, |at| at + delimiter.len()), end))
        });
    }
}

/// The first place before `end` that has one of `bytes` and is `wanted`, or else `end`.
#[inline(always)]
fn find_until<const N: usize>(
    text: Text<'_>,
    mut at: usize,
    end: usize,
    bytes: [u8; N],
    wanted: impl Fn(usize) -> bool,
) -> usize {
    loop {
        at = find_any(text.padded, at, bytes);
        if at >= end || wanted(at) {
            return at.min(end);
        }
        at += 1;
    }
}

#[inline(always)]
fn pick(
    wanted: &[(usize, usize)],
    pieces: &mut [Option<Piece>],
    mut next_field: impl FnMut() -> Option<Piece>,
) {
    let (mut passed, mut field) = (0, None);
    for &(distance, part) in wanted {
        while passed <= distance {
            let Some(next) = next_field() else { return };
            (passed, field) = (passed + 1, Some(next));
        }
        pieces[part] = field;
    }
}
