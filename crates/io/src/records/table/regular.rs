//! The fast path, for "regular" rows: every quote opens a cell, closes one or is doubled. There a
//! byte is quoted if an odd number of quotes precede it, which SIMD tells for 64 bytes at once.

use hashfold_engine::keys::{CHUNK, store_bits};

use super::dialect::{Dialect, Quoting};
use crate::records::Text;
use crate::records::parity::Parity;

/// A bound is a byte offset, below the flags for a line end and for a quoted line end.
pub(super) const OFFSET: u32 = LINE_END - 1;
const LINE_END: u32 = 1 << 30;
pub(super) const QUOTED: u32 = 1 << 31;
const POSITIONS: usize = 512;

#[derive(Clone, Copy, Default)]
struct QuoteCheck {
    parity: Parity,
    end: usize,
    errors: u64,
    /// Carries: the top bit of each of these masks in the previous chunk, as bit 0.
    may_open: u64,
    closing: u64,
    closing_cr: u64,
}

/// Where the last whole row ends, or 0 if there is none. `None` if the text is not regular.
pub(super) fn last_row_end(dialect: Dialect, text: Text<'_>) -> Option<usize> {
    let Dialect { separator, quoting, escape, is_spaced, .. } = dialect;
    if is_spaced || escape.is_some_and(|escape| text.padded[..text.len].contains(&escape)) {
        return None;
    }
    let (bytes, start) = (
        [b'"', separator, text.terminator, b'\r'],
        QuoteCheck { may_open: 1, ..QuoteCheck::default() },
    );
    // In TSV a quoted line end may not be meant as one, which only the slow path can tell.
    let doubtful_ends = if quoting == Quoting::Strict { 0 } else { u64::MAX };
    let (check, _) = text.simd.scan(
        text.padded,
        0..text.len,
        bytes,
        start,
        #[inline(always)]
        move |check, at, [quotes, separators, line_ends, crs]| {
            let within = check.parity.within_quotes(quotes);
            let (closing, bounds) = (quotes & !within, separators | line_ends);
            let after_closing = closing << 1 | check.closing;
            check.errors |= quotes & within & !((bounds | closing) << 1 | check.may_open)
                | after_closing & !(bounds | quotes | crs)
                | ((after_closing & crs) << 1 | check.closing_cr) & !line_ends
                | line_ends & within & doubtful_ends;
            (check.may_open, check.closing, check.closing_cr) =
                ((bounds | closing) >> 63, closing >> 63, (after_closing & crs) >> 63);
            let row_ends = line_ends & !within;
            check.end = std::hint::select_unpredictable(
                row_ends != 0,
                at + CHUNK - row_ends.leading_zeros() as usize,
                check.end,
            );
            true
        },
    );
    (check.errors == 0 && (check.end == text.len || !text.complete)).then_some(check.end)
}

/// True if some line has an odd number of quotes.
pub fn has_quoted_line_end(text: Text<'_>) -> bool {
    let ((_, found), _) = text.simd.scan(
        text.padded,
        0..text.len,
        [b'"', text.terminator],
        (Parity::default(), false),
        #[inline(always)]
        |(parity, found), _, [quotes, line_ends]| {
            *found = parity.within_quotes(quotes) & line_ends != 0;
            !*found
        },
    );
    found
}

/// The offsets of the separators and line ends that end cells, and of quoted line ends.
pub(super) struct Bounds {
    positions: [u32; POSITIONS + CHUNK],
    len: usize,
    taken: usize,
    scanned: usize,
    parity: Parity,
}

impl Bounds {
    /// `None` if the text is not regular, or its offsets would overlap the flags.
    pub fn new(dialect: Dialect, text: Text<'_>) -> Option<Bounds> {
        let is_regular = text.is_known_regular || last_row_end(dialect, text).is_some();
        (is_regular && text.len <= OFFSET as usize).then(|| Bounds {
            positions: [0; _],
            len: 0,
            taken: 0,
            scanned: 0,
            parity: Parity::default(),
        })
    }

    /// Takes the next `count` bounds if they are buffered, and form one row on one line.
    #[inline(always)]
    pub fn take_row(&mut self, count: usize) -> Option<&[u32]> {
        let row = self.positions[..self.len].get(self.taken..self.taken + count)?;
        let (last, others) = row.split_last()?;
        (last & !OFFSET == LINE_END && others.iter().all(|&bound| bound <= OFFSET)).then(|| {
            self.taken += count;
            row
        })
    }

    /// The text must have another bound.
    #[inline(always)]
    pub fn next(&mut self, separator: u8, text: Text<'_>) -> u32 {
        if self.taken == self.len {
            self.refill(separator, text);
        }
        self.taken += 1;
        self.positions[self.taken - 1]
    }

    #[inline(never)]
    fn refill(&mut self, separator: u8, text: Text<'_>) {
        let (positions, bytes) = (&mut self.positions, [b'"', separator, text.terminator]);
        ((self.parity, self.len), self.scanned) = text.simd.scan(
            text.padded,
            self.scanned..text.len,
            bytes,
            (self.parity, 0),
            #[inline(always)]
            move |(parity, len), at, [quotes, separators, line_ends]| {
                let within = parity.within_quotes(quotes);
                let room = positions[*len..].first_chunk_mut().expect("a chunk's bounds fit");
                let (bounds, mut unflagged) = (separators & !within | line_ends, line_ends);
                let count = store_bits(bounds, at as u32, room);
                while unflagged != 0 {
                    let bit = unflagged & unflagged.wrapping_neg();
                    let flags = if within & bit == 0 { LINE_END } else { LINE_END | QUOTED };
                    room[(bounds & (bit - 1)).count_ones() as usize % CHUNK] |= flags;
                    unflagged ^= bit;
                }
                *len += count;
                *len <= POSITIONS
            },
        );
        self.taken = 0;
    }
}
