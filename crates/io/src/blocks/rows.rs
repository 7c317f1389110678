//! Reads the rows that start within a range of a plain file.
//!
//! A line end may lie within quotes, so only the range before can tell where the first row starts.
//! A worker guesses that, and finds where its rows would end. In its turn it checks the guess and
//! passes the end on. Only after a wrong guess does it parse in its turn.

use std::ops::Range;
use std::sync::Arc;

use hashfold_engine::sequencer::Sequencer;
use memchr::memchr_iter;

use super::buffer::BlockBuffer;
use super::range::{FileRange, OVERHANG};
use super::raw::{Origin, RawBlock};
use super::stream::{grown, too_long_from};
use crate::records::table::{self, Dialect};
use crate::records::{End, Layout, Text, Which};
use crate::{InputSet, Result};

/// A guess is the first of so many line starts after which so many bytes have their quotes in place.
const GUESSES: usize = 16;
const PROBE_BYTES: usize = 4096;

/// What the ranges of a table share.
pub(super) struct Rows<'s> {
    pub layout: Arc<Layout>,
    pub dialect: Dialect,
    /// Where the first range starts, and then where each turn's first row does.
    pub first: u64,
    /// `None` in a sample, which trusts its guesses.
    pub starts: Option<Sequencer<'s, u64>>,
}

/// A range's bytes in a buffer.
struct Window<'a, 'b> {
    range: &'a FileRange,
    input_set: &'a InputSet<'a>,
    dialect: Dialect,
    buffer: &'a mut BlockBuffer<'b>,
    /// The offset in the file of the buffer's start.
    from: u64,
    filled: usize,
}

/// Some whole rows.
#[derive(Clone, Default)]
struct Span {
    bytes: Range<usize>,
    is_irregular: bool,
}

impl Rows<'_> {
    pub fn read(
        &self,
        range: &FileRange,
        input_set: &InputSet<'_>,
        size: usize,
        buffer: &mut BlockBuffer<'_>,
    ) -> Result<RawBlock> {
        let (FileRange { input, file, offset, .. }, dialect) = (range, self.dialect);
        let from = range.buffer_offset();
        let (begin, end) =
            ((offset - from) as usize, (file.len.min(offset + size as u64) - from) as usize);
        let mut window = Window { range, input_set, dialect, buffer, from, filled: 0 };
        let guess =
            window.read_to(end + (4 * OVERHANG).min(size)).map(|()| window.guess(begin, end));
        input_set.context.progress.advance((end - begin) as u64);
        let span = match &self.starts {
            None => guess?,
            Some(starts) => {
                let mut turn = starts.turn((offset - self.first) / size as u64);
                let next = turn.get()?;
                let start = (*next - from).min(end as u64) as usize;
                let span = guess.and_then(|guess| match guess {
                    _ if start == end => Ok(None),
                    Some(span) if span.bytes.start == start => Ok(Some(span)),
                    _ => window.read_rows(start, end, size, &self.layout).map(Some),
                });
                match &span {
                    Ok(None) => {}
                    Ok(Some(span)) => *next = from + span.bytes.end as u64,
                    // Later ranges end at once, as an earlier input's long record may wait for them.
                    Err(_) => *next = u64::MAX,
                }
                turn.pass()?;
                span?
            }
        };
        let Span { bytes, is_irregular } = span.unwrap_or_default();
        Ok(RawBlock {
            input: *input,
            unterminated: bytes.end > window.filled,
            layout: self.layout.clone(),
            is_known_regular: !is_irregular,
            origin: Origin::Offset(file.clone(), from + bytes.start as u64),
            bytes,
            heading: Vec::new(),
            header_bytes: 0,
        })
    }
}

impl Window<'_, '_> {
    fn read_to(&mut self, target: usize) -> Result<()> {
        self.filled = self.range.fill(self.input_set, self.buffer, self.filled..target)?;
        self.buffer[self.filled] = self.input_set.syntax.terminator;
        Ok(())
    }

    /// The end of the first or the last whole row in `bytes`. At the end of the file, that may lie
    /// after an added terminator.
    fn row_end(&self, bytes: Range<usize>, which: Which) -> Option<End> {
        let (terminator, simd) =
            (self.input_set.syntax.terminator, self.input_set.context.plan.simd);
        let end = bytes.end.min(self.filled);
        let complete = self.from + end as u64 == self.range.file.len;
        let len = end - bytes.start + usize::from(complete && self.buffer[end - 1] != terminator);
        let padded = &self.buffer[bytes.start..];
        let text = Text { padded, len, terminator, complete, is_known_regular: false, simd };
        table::row_end(self.dialect, text, which).map(|it| End { at: bytes.start + it.at, ..it })
    }

    /// The rows that seem to start within `begin..end`, if they end within the window.
    fn guess(&self, begin: usize, end: usize) -> Option<Span> {
        let line_ends =
            memchr_iter(self.input_set.syntax.terminator, &self.buffer[begin - 1..end - 1]);
        let mut starts = line_ends.map(|at| begin + at).take(GUESSES);
        let is_regular = |&start: &usize| {
            self.row_end(start..start + PROBE_BYTES, Which::Last).is_some_and(|end| end.is_regular)
        };
        let start = starts.clone().find(is_regular).or_else(|| starts.next())?;
        let mut span = Span { bytes: start..start, ..Span::default() };
        self.extend(&mut span, end).then_some(span)
    }

    /// Adds the rows that start before `end`. Returns false if that takes more of the file.
    fn extend(&self, span: &mut Span, end: usize) -> bool {
        if let Some(last) = self.row_end(span.bytes.end..end, Which::Last) {
            (span.bytes.end, span.is_irregular) = (last.at, span.is_irregular || !last.is_regular);
        }
        while span.bytes.end < end {
            let start = span.bytes.end;
            let Some(End { at, .. }) = self.row_end(start..self.filled, Which::First) else {
                return false;
            };
            let alone = self.row_end(start..at, Which::Last);
            span.is_irregular |= !alone.is_some_and(|alone| alone.is_regular && alone.at == at);
            span.bytes.end = at;
        }
        true
    }

    /// The rows from `start` on that start before `end`, however far they reach.
    fn read_rows(
        &mut self,
        start: usize,
        end: usize,
        size: usize,
        layout: &Layout,
    ) -> Result<Span> {
        let mut span = Span { bytes: start..start, ..Span::default() };
        while !self.extend(&mut span, end) {
            let (file, row) = (&self.range.file, span.bytes.end);
            let limit = row + self.buffer.longest_record();
            if self.filled >= limit {
                let rest = file.read_from(self.from + self.filled as u64);
                let problem =
                    too_long_from(self.input_set, layout, &self.buffer[row..self.filled], rest);
                return Err(self.range.error_at(self.input_set, row, problem));
            }
            assert!(self.from + (self.filled as u64) < file.len, "the file's end ends a row");
            self.read_to(limit.min(grown(self.filled, size)))?;
        }
        Ok(span)
    }
}
