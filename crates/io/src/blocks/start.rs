//! Reads the start of a stream, to learn how its records are laid out.

use std::io::BufRead;

use hashfold_engine::keys::PADDING;

use super::range::measure_line;
use super::raw::{check_sole_line, read_failure, too_long};
use crate::UTF8_MARK;
use crate::bytes::Peek;
use crate::findings::Topic;
use crate::records::table::{
    Arrival, Columns, Dialect, Header, HeaderLine, TableOptions, find_header,
};
use crate::records::{InputFormat, Layout, Text, json};
use crate::{Error, InputSet, Result};

/// A header is copied several times, and for several inputs at once, out of the plan's slack.
pub(super) const HEADER_EXPANSION: usize = 16;
const LEAST_HEADER_BYTES: usize = 16 << 10;

/// What comes before an input's records.
pub(super) struct Start {
    pub layout: Layout,
    /// What is written before the records, if they are the first.
    pub heading: Vec<u8>,
    /// The length of the header row or the bracket that ends the heading.
    pub header_bytes: usize,
    pub lines: u64,
    pub unconfirmed: Option<Unconfirmed>,
}

/// A header that was taken early, so that a slow pipe's first rows would not have to wait.
pub(super) struct Unconfirmed {
    /// The stream from its start.
    seen: Vec<u8>,
    header_end: usize,
    dialect: Dialect,
}

/// One input of a job.
#[derive(Clone, Copy)]
pub(super) struct Input<'s> {
    pub input_set: &'s InputSet<'s>,
    pub index: usize,
}

impl Input<'_> {
    /// `live` says that somebody waits for the first record.
    pub fn read_start(self, bytes: &mut Peek<'_>, live: bool) -> Result<Start> {
        let syntax = &self.input_set.syntax;
        let is_start_of_file = self.input_set.inputs.later_slice(self.index).is_none();
        let mut start = Start {
            layout: Layout::Lines,
            heading: Vec::new(),
            header_bytes: 0,
            lines: 0,
            unconfirmed: None,
        };
        let head = bytes.head(syntax.terminator).map_err(|error| self.failure(&[], error))?;
        if head.starts_with(UTF8_MARK) && !syntax.raw && is_start_of_file {
            start.heading = UTF8_MARK.to_vec();
            bytes.consume(UTF8_MARK.len());
        }
        match *syntax.format_of(self.index) {
            InputFormat::Lines => {}
            InputFormat::Table(ref options) => {
                self.read_header(bytes, live, options, &mut start)?
            }
            InputFormat::Json { .. } if !is_start_of_file => start.layout = Layout::JsonValues,
            InputFormat::Json { wants_members } => {
                self.read_opening(bytes, wants_members, &mut start)?
            }
        }
        Ok(start)
    }

    fn limit(self) -> usize {
        (self.input_set.context.plan.record_bytes / HEADER_EXPANSION).max(LEAST_HEADER_BYTES)
    }

    /// Returns true if it got fewer bytes than it asked for.
    fn read_more(self, bytes: &mut Peek<'_>) -> Result<bool> {
        let read = bytes.buffered().len();
        let wanted = read.max(4096).min(self.limit() - read);
        bytes.read_more(wanted).map_err(|error| self.failure(bytes.buffered(), error))?;
        Ok(bytes.buffered().len() < read + wanted)
    }

    fn read_opening(
        self,
        bytes: &mut Peek<'_>,
        wants_members: bool,
        start: &mut Start,
    ) -> Result<()> {
        start.layout = loop {
            let head = &bytes.buffered()[..bytes.buffered().len().min(json::HEAD_BYTES)];
            match json::layout_of(head, wants_members) {
                Some(layout) => break layout,
                None if bytes.has_ended() || head.len() == json::HEAD_BYTES => {
                    break Layout::JsonValues;
                }
                None => drop(self.read_more(bytes)?),
            }
        };
        if start.layout == Layout::JsonArray {
            let space = bytes.buffered().len() - bytes.buffered().trim_ascii_start().len();
            start.lines = Layout::Lines.count_lines(&bytes.buffered()[..space], b'\n');
            start.heading.push(b'[');
            start.header_bytes = 1;
            bytes.consume(space + 1);
        }
        Ok(())
    }

    fn read_header(
        self,
        bytes: &mut Peek<'_>,
        live: bool,
        options: &TableOptions,
        start: &mut Start,
    ) -> Result<()> {
        let (input_set, terminator) = (self.input_set, self.input_set.syntax.terminator);
        let mut is_drained = bytes.buffered().len() < crate::bytes::HEAD_BYTES - UTF8_MARK.len();
        loop {
            let (head, ended) = (bytes.buffered(), bytes.has_ended());
            let arrival = self.arrival(head, ended, live && is_drained);
            if let Some(header) = self.find_header(head, arrival, options)? {
                if let Some(notice) = header.notice {
                    input_set.note(Topic::Header, self.index, || notice);
                }
                let heading = &head[..header.end.min(head.len())];
                start
                    .heading
                    .extend(heading.iter().chain((header.end > head.len()).then_some(&terminator)));
                start.header_bytes = header.end - header.start;
                start.lines = Layout::Lines.count_lines(&start.heading, terminator);
                start.unconfirmed = (!header.is_final).then(|| Unconfirmed {
                    seen: heading.to_vec(),
                    header_end: header.end,
                    dialect: header.table.dialect,
                });
                if matches!(options.columns, Columns::All) {
                    input_set.note_table(self.index, &header.table)?;
                }
                start.layout = Layout::Table(Box::new(header.table));
                bytes.consume(heading.len());
                return Ok(());
            }
            match arrival {
                // Nothing but blank rows: there are no records, and no heading to write.
                Arrival::Whole => {
                    bytes.consume(head.len());
                    start.heading.clear();
                    return Ok(());
                }
                Arrival::Cut => {
                    let length = measure_line(bytes, terminator).max(self.limit()) + 1;
                    let what = "the header, with all above it,";
                    let problem = too_long(input_set, what, length * HEADER_EXPANSION);
                    return Err(input_set.error(self.index, Some(1), problem));
                }
                Arrival::Start | Arrival::SoFar => is_drained = self.read_more(bytes)?,
            }
        }
    }

    fn arrival(self, head: &[u8], ended: bool, is_awaited: bool) -> Arrival {
        match (ended, head.len() >= self.limit(), is_awaited) {
            (true, ..) => Arrival::Whole,
            (_, true, _) => Arrival::Cut,
            (.., true) => Arrival::SoFar,
            _ => Arrival::Start,
        }
    }

    fn find_header(
        self,
        head: &[u8],
        arrival: Arrival,
        options: &TableOptions,
    ) -> Result<Option<Header>> {
        let (input_set, terminator) = (self.input_set, self.input_set.syntax.terminator);
        if matches!(arrival, Arrival::Whole | Arrival::Cut) && !head.contains(&terminator) {
            check_sole_line(input_set, self.index, head, arrival == Arrival::Whole)?;
        }
        // Without a header, the start of a long first row is enough to show the separator.
        let is_sole_row = arrival == Arrival::Cut
            && options.header == HeaderLine::Absent
            && !head.contains(&terminator);
        let lacks_end =
            is_sole_row || arrival == Arrival::Whole && head.last() != Some(&terminator);
        let padded = [head, &[terminator], &[0; PADDING]].concat();
        let text = Text {
            padded: &padded,
            len: head.len() + usize::from(lacks_end),
            terminator,
            complete: false,
            is_known_regular: false,
            simd: input_set.context.plan.simd,
        };
        let is_named_tsv = input_set.has_extension(self.index, "tsv");
        find_header(text, arrival, options, is_named_tsv)
            .map_err(|problem| input_set.error(self.index, None, problem))
    }

    /// Checks a header that was taken early against further `rows`. Returns true if it is now sure.
    pub fn confirm(self, header: &mut Unconfirmed, rows: &[u8], ended: bool) -> Result<bool> {
        let InputFormat::Table(options) = self.input_set.syntax.format_of(self.index) else {
            return Ok(true);
        };
        let room = self.limit().saturating_sub(header.seen.len());
        header.seen.extend_from_slice(&rows[..rows.len().min(room)]);
        let arrival = self.arrival(&header.seen, ended && rows.len() <= room, false);
        let Some(found) = self.find_header(&header.seen, arrival, options)? else {
            return Ok(arrival != Arrival::Start);
        };
        let (taken, right) = (header.dialect, found.table.dialect);
        let is_as_wide = right.width >= taken.width || found.table.columns().is_none();
        if found.end == header.header_end
            && right == (Dialect { width: right.width, ..taken })
            && is_as_wide
        {
            return Ok(true);
        }
        let problem = "its later rows show that its start was misread; save it to a file first, or give `Job::header_line` and `Job::delimiter`";
        Err(self.input_set.error(self.index, None, problem))
    }

    /// The error for a read that failed after giving `read`.
    fn failure(self, read: &[u8], error: std::io::Error) -> Error {
        let line = Layout::Lines.count_lines(read, self.input_set.syntax.terminator) + 1;
        read_failure(self.input_set, self.index, Some(line), error)
    }
}
