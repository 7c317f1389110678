//! Cuts a stream into blocks.

use std::io::Read;
use std::mem;
use std::sync::Arc;

use super::buffer::BlockBuffer;
use super::range::measure_line;
use super::raw::{Origin, RawBlock, check_sole_line, read_failure, too_long};
use super::start::{HEADER_EXPANSION, Input, Start, Unconfirmed};
use crate::bytes::{Peek, Stream};
use crate::records::{End, Layout, Text, Which};
use crate::{Error, InputSet, Result};

pub(super) struct StreamReader<'s> {
    input_set: &'s InputSet<'s>,
    pub input: usize,
    bytes: Peek<'s>,
    layout: Arc<Layout>,
    heading: Vec<u8>,
    header_bytes: usize,
    /// The lines that have been handed out or passed over.
    lines: u64,
    /// True if a block ends with what has arrived so far.
    live: bool,
    unconfirmed: Option<Unconfirmed>,
    /// True if the end of a JSON array is yet to be read.
    is_within_array: bool,
}

impl<'s> StreamReader<'s> {
    pub fn of_keys(
        input_set: &'s InputSet<'s>,
        input: usize,
        stream: Stream<'s>,
    ) -> StreamReader<'s> {
        let (bytes, layout) = (Peek::new(stream), Arc::new(Layout::Keys));
        StreamReader {
            input_set,
            input,
            bytes,
            layout,
            heading: Vec::new(),
            header_bytes: 0,
            lines: 0,
            live: false,
            unconfirmed: None,
            is_within_array: false,
        }
    }

    pub fn of_text(
        input_set: &'s InputSet<'s>,
        input: usize,
        stream: Stream<'s>,
        live: bool,
    ) -> Result<StreamReader<'s>> {
        let mut bytes = Peek::new(stream);
        let Start { layout, heading, header_bytes, lines, unconfirmed } =
            Input { input_set, index: input }.read_start(&mut bytes, live)?;
        let (is_within_array, layout) = (layout == Layout::JsonArray, Arc::new(layout));
        Ok(StreamReader {
            input_set,
            input,
            bytes,
            layout,
            heading,
            header_bytes,
            lines,
            live,
            unconfirmed,
            is_within_array,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.bytes.has_ended() && self.bytes.buffered().is_empty() && !self.is_within_array
    }

    /// The most memory that the header takes which the next block will carry.
    pub fn header_memory_bytes(&self) -> usize {
        HEADER_EXPANSION * self.heading.len()
    }

    pub fn read(&mut self, size: usize, buffer: &mut BlockBuffer<'_>) -> Result<RawBlock> {
        Ok(self.read_within(size, usize::MAX, buffer)?.expect("no record is that long"))
    }

    /// Reads nothing if the first record would take more than `most` bytes of the buffer.
    pub fn read_within(
        &mut self,
        size: usize,
        most: usize,
        buffer: &mut BlockBuffer<'_>,
    ) -> Result<Option<RawBlock>> {
        let terminator = self.input_set.syntax.terminator;
        let (mut filled, mut searched, mut target) = (0, 0, size);
        let End { at: end, is_regular } = loop {
            if target > most {
                self.bytes.unread(&buffer[..filled]);
                return Ok(None);
            }
            buffer.grow(target, filled)?;
            let ended =
                self.fill(&mut buffer[..target], &mut filled, self.live && target == size)?;
            let lacks_end = ended
                && *self.layout != Layout::Keys
                && buffer[..filled].last().map_or(self.is_within_array, |&last| last != terminator);
            buffer[filled] = terminator;
            let len = filled + usize::from(lacks_end);
            let which = if target == size { Which::Last } else { Which::First };
            let text = Text {
                padded: buffer,
                len,
                terminator,
                complete: ended,
                is_known_regular: false,
                simd: self.input_set.context.plan.simd,
            };
            let found = self.layout.record_end(text, searched, which);
            match found.map_err(|(at, problem)| self.error_after(&buffer[..at], problem))? {
                Some(end) => {
                    self.is_within_array &= !(ended && end.at == len);
                    break end;
                }
                None if ended => break End::at(0),
                None if filled >= buffer.longest_record() => {
                    return Err(self.refuse_long_record(&buffer[..filled]));
                }
                None if filled == target => {
                    target = buffer.longest_record().min(grown(filled, size))
                }
                None => {}
            }
            searched = filled;
        };
        let unterminated = end > filled;
        self.bytes.unread(&buffer[end.min(filled)..filled]);

        let (first, lines) = (self.lines, self.layout.count_lines(&buffer[..end], terminator));
        self.lines += lines;
        if unterminated && self.lines == 1 && *self.layout != Layout::JsonArray {
            check_sole_line(self.input_set, self.input, &buffer[..end], true)?;
        }
        if let Some(mut header) = self.unconfirmed.take() {
            let input = Input { input_set: self.input_set, index: self.input };
            let is_sure = input.confirm(&mut header, &buffer[..end], self.has_ended())?;
            self.unconfirmed = (!is_sure).then_some(header);
        }
        let (layout, heading) = (self.layout.clone(), mem::take(&mut self.heading));
        Ok(Some(RawBlock {
            input: self.input,
            bytes: 0..end,
            unterminated,
            layout,
            is_known_regular: is_regular,
            origin: Origin::Line(first),
            heading,
            header_bytes: self.header_bytes,
        }))
    }

    /// Reads once, or until `target` is full. Returns true if the stream has ended.
    fn fill(&mut self, target: &mut [u8], filled: &mut usize, once: bool) -> Result<bool> {
        while *filled < target.len() {
            match self.bytes.read(&mut target[*filled..]) {
                Ok(0) => return Ok(true),
                Ok(count) => *filled += count,
                Err(error) => return Err(self.failure(&target[..*filled], error)),
            }
            if once {
                break;
            }
        }
        Ok(false)
    }

    fn refuse_long_record(&mut self, start: &[u8]) -> Error {
        let input_set = self.input_set;
        let problem = too_long_from(input_set, &self.layout, start, &mut self.bytes);
        if self.lines == 0
            && self.layout.is_lines()
            && let Err(error) = check_sole_line(input_set, self.input, start, false)
        {
            return error;
        }
        input_set.error(self.input, Some(self.lines + 1), problem)
    }

    /// The error for a read that failed after giving `read`.
    fn failure(&self, read: &[u8], error: std::io::Error) -> Error {
        read_failure(self.input_set, self.input, Some(self.line_after(read)), error)
    }

    fn error_after(&self, read: &[u8], problem: &str) -> Error {
        self.input_set.error(self.input, Some(self.line_after(read)), problem)
    }

    fn line_after(&self, read: &[u8]) -> u64 {
        self.lines + self.layout.count_lines(read, self.input_set.syntax.terminator) + 1
    }
}

/// How far to read next for a record that has no end within `filled`. A row is searched from its
/// start each time, so the steps grow.
pub(super) fn grown(filled: usize, block_bytes: usize) -> usize {
    filled + block_bytes.max(filled / 8)
}

/// The problem with a record that begins with `start`, goes on in `rest`, and is too long.
pub(super) fn too_long_from(
    input_set: &InputSet<'_>,
    layout: &Layout,
    start: &[u8],
    rest: impl Read,
) -> String {
    let terminator = input_set.syntax.terminator;
    let (length, hint) = match layout {
        Layout::Keys => (
            u32::from_ne_bytes(*start.first_chunk().expect("a long key has its length")) as usize,
            "",
        ),
        Layout::Table(_) if start.contains(&terminator) => {
            (2 * start.len(), " or more, unless a quote here is never closed")
        }
        Layout::JsonArray | Layout::JsonValues
            if *layout == Layout::JsonArray || start.contains(&terminator) =>
        {
            (2 * start.len(), " or more, unless a bracket here is never closed")
        }
        _ => (start.len() + measure_line(rest, terminator), ""),
    };
    too_long(input_set, "this record", length) + hint
}
