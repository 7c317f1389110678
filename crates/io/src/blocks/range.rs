//! Reads the lines that start within a range of a plain file.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use hashfold_engine::Plan;
use memchr::{memchr, memrchr};

use super::buffer::BlockBuffer;
use super::raw::{Origin, RawBlock, check_sole_line, read_failure, too_long};
use crate::UTF8_MARK;
use crate::bytes::PinnedFile;
use crate::records::{InputFormat, Layout, json};
use crate::{Error, InputSet, Result};

/// Read along with a range, to find its last line's end without a second call.
pub(super) const OVERHANG: usize = 1024;
/// The byte before a range tells whether a line starts at its first. With only that byte, the
/// kernel's copy would be misaligned by one, which makes it five times as slow on AMD's Zen 3.
const LOOK_BEHIND: u64 = 64;

pub(super) struct FileRange {
    pub input: usize,
    pub file: Arc<PinnedFile>,
    pub offset: u64,
}

/// True if a file's start shows JSON that is not a value to a line, and so has no ranges.
pub(super) fn needs_sequence(file: &PinnedFile, format: &InputFormat) -> io::Result<bool> {
    let InputFormat::Json { wants_members } = *format else { return Ok(false) };
    let mut head = vec![0; json::HEAD_BYTES];
    let len = file.read_at(0, &mut head)?;
    Ok(!json::is_json_lines(&head[..len], wants_members))
}

impl FileRange {
    pub fn moved_by(&self, bytes: u64) -> Option<FileRange> {
        let offset = self.offset + bytes;
        (offset < self.file.len).then(|| FileRange { offset, file: self.file.clone(), ..*self })
    }

    /// The offset in the file at which its buffer starts.
    pub fn buffer_offset(&self) -> u64 {
        self.offset.saturating_sub(LOOK_BEHIND)
    }

    /// Reads `bytes` of its buffer, as far as the file goes, and returns where they end.
    pub fn fill(
        &self,
        input_set: &InputSet<'_>,
        buffer: &mut BlockBuffer<'_>,
        bytes: Range<usize>,
    ) -> Result<usize> {
        let filled = bytes.start;
        buffer.grow(bytes.end, filled)?;
        let count = self.file.read_at(self.buffer_offset() + filled as u64, &mut buffer[bytes]);
        Ok(filled + count.map_err(|error| read_failure(input_set, self.input, None, error))?)
    }

    /// The error for the record that starts `at` this place of its buffer.
    pub fn error_at(&self, input_set: &InputSet<'_>, at: usize, problem: String) -> Error {
        let origin = Origin::Offset(self.file.clone(), self.buffer_offset() + at as u64);
        let lines = origin.lines_before(input_set.syntax.terminator).ok();
        input_set.error(self.input, lines.map(|lines| lines + 1), problem)
    }

    pub fn read(
        self,
        input_set: &InputSet<'_>,
        size: usize,
        layout: Arc<Layout>,
        buffer: &mut BlockBuffer<'_>,
    ) -> Result<RawBlock> {
        let (&FileRange { input, ref file, offset }, from) = (&self, self.buffer_offset());
        let terminator = input_set.syntax.terminator;
        let range_end = (offset - from) as usize + size;
        let mut filled = self.fill(input_set, buffer, 0..range_end + OVERHANG.min(size))?;
        input_set.context.progress.advance((file.len - offset).min(size as u64));

        let mut searched = range_end.min(filled).saturating_sub(1);
        let first_start = if offset == 0 {
            Some(0)
        } else {
            let before = (offset - from) as usize - 1;
            memchr(terminator, &buffer[before..searched]).map(|at| before + at + 1)
        };
        let (mut bytes, mut unterminated) = (0..0, false);
        if let Some(start) = first_start {
            let last_start = memrchr(terminator, &buffer[..searched]).map_or(0, |at| at + 1);
            let limit = last_start + buffer.longest_record();
            let is_first_line = offset == 0 && last_start == 0;
            let end = loop {
                if let Some(at) = memchr(terminator, &buffer[searched..filled]) {
                    break searched + at + 1;
                }
                let has_ended = from + filled as u64 == file.len;
                if is_first_line && (has_ended || filled >= limit) {
                    check_sole_line(input_set, input, &buffer[..filled], has_ended)?;
                }
                if has_ended {
                    unterminated = true;
                    break filled;
                }
                if filled >= limit {
                    let length = measure_line(file.read_from(from + last_start as u64), terminator);
                    let problem = too_long(input_set, "this record", length);
                    return Err(self.error_at(input_set, last_start, problem));
                }
                (searched, filled) =
                    (filled, self.fill(input_set, buffer, filled..limit.min(filled + size))?);
            };
            bytes = start..end;
        }

        let mut heading = Vec::new();
        let is_start = offset == 0 && input_set.inputs.later_slice(input).is_none();
        if is_start && !input_set.syntax.raw && buffer[bytes.clone()].starts_with(UTF8_MARK) {
            (heading, bytes.start) = (UTF8_MARK.to_vec(), UTF8_MARK.len());
        }
        unterminated &= !bytes.is_empty();
        if unterminated {
            buffer[bytes.end] = terminator;
            bytes.end += 1;
        }
        let origin = Origin::Offset(file.clone(), from + bytes.start as u64);
        Ok(RawBlock {
            input,
            bytes,
            unterminated,
            layout,
            is_known_regular: false,
            origin,
            heading,
            header_bytes: 0,
        })
    }
}

/// The bytes up to the next terminator, or somewhat more than any record may have.
pub(super) fn measure_line(reader: impl Read, terminator: u8) -> usize {
    let mut reader = BufReader::with_capacity(32 << 10, reader.take(Plan::RECORD_LIMIT as u64 + 2));
    let mut length = 0;
    while let Ok(bytes @ [_, ..]) = reader.fill_buf() {
        if let Some(at) = memchr(terminator, bytes) {
            return length + at;
        }
        let len = bytes.len();
        length += len;
        reader.consume(len);
    }
    length
}
