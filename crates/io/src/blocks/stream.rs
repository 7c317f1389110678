//! Cuts a stream into blocks.

use std::io::{BufRead, Read};
use std::mem;
use std::sync::Arc;

use hashfold_engine::keys::PADDING;

use super::buffer::Buffer;
use super::range::measure_line;
use super::{Origin, Piece, check_sole_line, read_failure, too_long};
use crate::bytes::{Peek, Stream, UTF8_MARK};
use crate::records::{End, Layout, Text, Which, find_header};
use crate::{Error, Result, Session};

/// A header is copied several times, and for several inputs at once, out of the plan's slack.
const HEADER_EXPANSION: usize = 16;
const LEAST_HEADER_BYTES: usize = 16 << 10;

pub(super) struct StreamReader<'s> {
    session: &'s Session<'s>,
    pub input: usize,
    bytes: Peek<'s>,
    layout: Arc<Layout>,
    heading: Vec<u8>,
    header_bytes: usize,
    /// The lines that have been handed out or passed over.
    lines: u64,
    /// Whether a block ends with what has arrived so far.
    live: bool,
}

impl<'s> StreamReader<'s> {
    pub fn of_keys(session: &'s Session<'s>, input: usize, stream: Stream<'s>) -> StreamReader<'s> {
        let (bytes, layout) = (Peek::new(stream), Arc::new(Layout::Keys));
        StreamReader {
            session,
            input,
            bytes,
            layout,
            heading: Vec::new(),
            header_bytes: 0,
            lines: 0,
            live: false,
        }
    }

    pub fn of_text(
        session: &'s Session<'s>,
        input: usize,
        stream: Stream<'s>,
        live: bool,
    ) -> Result<StreamReader<'s>> {
        let mut reader = StreamReader {
            layout: Arc::new(Layout::Lines),
            live,
            ..Self::of_keys(session, input, stream)
        };
        let head =
            reader.bytes.head(session.syntax.terminator).map(|head| head.starts_with(UTF8_MARK));
        let may_have_mark = !session.syntax.raw && session.inputs.later_part(input).is_none();
        if head.map_err(|error| reader.failure(&[], error))? && may_have_mark {
            reader.heading = UTF8_MARK.to_vec();
            reader.bytes.consume(UTF8_MARK.len());
        }
        if !session.syntax.columns.is_empty() {
            reader.read_header()?;
        }
        Ok(reader)
    }

    pub fn has_ended(&self) -> bool {
        self.bytes.has_ended() && self.bytes.buffered().is_empty()
    }

    fn read_header(&mut self) -> Result<()> {
        let (session, terminator) = (self.session, self.session.syntax.terminator);
        let limit = (session.engine.plan.record_bytes / HEADER_EXPANSION).max(LEAST_HEADER_BYTES);
        loop {
            let mut padded = self.bytes.buffered().to_vec();
            let (read, ended) = (padded.len(), self.bytes.has_ended());
            let complete = ended || read >= limit;
            if complete && !padded.contains(&terminator) {
                check_sole_line(session, self.input, &padded, ended)?;
            }
            padded.extend((ended && padded.last() != Some(&terminator)).then_some(terminator));
            let len = padded.len();
            padded.resize(len + PADDING, 0);

            let text = Text {
                padded: &padded,
                len,
                terminator,
                complete,
                is_known_regular: false,
                splitter: session.engine.plan.splitter,
            };
            let found = find_header(
                text,
                complete && !ended,
                self.live,
                &session.syntax,
                session.name(self.input),
            );
            if let Some(header) =
                found.map_err(|problem| session.error(self.input, None, problem))?
            {
                header.line_under_titles.inspect(|&line| session.note_titles(self.input, line));
                self.heading.extend_from_slice(&padded[..header.end]);
                self.header_bytes = header.end - header.start;
                self.lines = Layout::Lines.count_lines(&padded[..header.end], terminator);
                self.layout = Arc::new(Layout::Table(header.table));
                self.bytes.consume(header.end.min(read));
                return Ok(());
            }
            if ended {
                // Nothing but blank rows: there are no records, and no heading to write.
                self.bytes.consume(read);
                self.heading.clear();
                return Ok(());
            }
            if complete {
                let length = measure_line(&mut self.bytes, terminator).max(limit) + 1;
                return Err(session.error(
                    self.input,
                    Some(1),
                    too_long(session, length * HEADER_EXPANSION),
                ));
            }
            let more = self.bytes.read_more(read.max(1024).min(limit - read));
            more.map_err(|error| self.failure(&padded[..read], error))?;
        }
    }

    pub fn read(&mut self, size: usize, buffer: &mut Buffer<'_>) -> Result<Piece> {
        let terminator = self.session.syntax.terminator;
        let (mut filled, mut searched, mut target) = (0, 0, size);
        let End { at: end, is_regular } = loop {
            buffer.grow(target, filled)?;
            let ended =
                self.fill(&mut buffer[..target], &mut filled, self.live && target == size)?;
            let lacks_end = ended
                && *self.layout != Layout::Keys
                && buffer[..filled].last().is_some_and(|&last| last != terminator);
            buffer[filled] = terminator;
            let len = filled + usize::from(lacks_end);
            let which = if target == size { Which::Last } else { Which::First };
            match self.layout.record_end(
                Text {
                    padded: buffer,
                    len,
                    terminator,
                    complete: ended,
                    is_known_regular: false,
                    splitter: self.session.engine.plan.splitter,
                },
                searched,
                which,
            ) {
                Some(end) => break end,
                None if ended => break End::at(0),
                None if filled >= buffer.longest_record() => {
                    return Err(self.refuse_long_record(&buffer[..filled]));
                }
                // Rows are searched from their start each time, so the steps grow.
                None if filled == target => {
                    target = buffer.longest_record().min(filled + size.max(filled / 8))
                }
                None => {}
            }
            searched = filled;
        };
        let unterminated = end > filled;
        self.bytes.unread(&buffer[end.min(filled)..filled]);

        let (first, lines) = (self.lines, self.layout.count_lines(&buffer[..end], terminator));
        self.lines += lines;
        if unterminated && self.lines == 1 {
            check_sole_line(self.session, self.input, &buffer[..end], true)?;
        }
        let (layout, heading) = (self.layout.clone(), mem::take(&mut self.heading));
        Ok(Piece {
            input: self.input,
            bytes: 0..end,
            unterminated,
            layout,
            is_known_regular: is_regular,
            origin: Origin::Line(first),
            heading,
            header_bytes: self.header_bytes,
        })
    }

    /// Reads once, or until `target` is full. Returns whether the stream has ended.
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
        let (session, terminator) = (self.session, self.session.syntax.terminator);
        let (length, hint) = match *self.layout {
            Layout::Keys => (
                u32::from_ne_bytes(*start.first_chunk().expect("a long key has its length"))
                    as usize,
                "",
            ),
            Layout::Table(_) if start.contains(&terminator) => {
                (2 * start.len(), " or more, unless a quote here is never closed")
            }
            _ => (start.len() + measure_line(&mut self.bytes, terminator), ""),
        };
        if self.lines == 0
            && *self.layout == Layout::Lines
            && let Err(error) = check_sole_line(session, self.input, start, false)
        {
            return error;
        }
        session.error(self.input, Some(self.lines + 1), too_long(session, length) + hint)
    }

    /// The error for a read that failed after giving `read`.
    fn failure(&self, read: &[u8], error: std::io::Error) -> Error {
        let line = self.lines + self.layout.count_lines(read, self.session.syntax.terminator) + 1;
        read_failure(self.session, self.input, Some(line), error)
    }
}
