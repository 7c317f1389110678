//! Decodes the members of a BGZF file, or the frames of a zstd file, on helper threads.
//!
//! Their headers tell where they end. From the first that does not, or that is too large, all the
//! rest is decoded in sequence.

use std::io::{self, BufRead, Cursor, Read};

use super::compression::{Compression, HEADER_BYTES, zstd_decoder_bytes};
use super::{Peek, Stream};
use crate::pipeline::{Pipeline, STACK_BYTES, jobs_for};

/// A piece has whole members, until it is this large.
const PIECE_BYTES: usize = 128 << 10;
/// The least and the most that a job should have for its piece, its decoder and its text.
pub(super) const LEAST_JOB_BYTES: usize = 2 << 20;
const MOST_JOB_BYTES: usize = 128 << 20;

pub(super) struct ParallelMembers<'a> {
    compression: Compression,
    /// `None` once it has been given to a decoder in sequence.
    source: Option<Peek<'a>>,
    /// False once no more pieces can be cut from the source.
    is_cutting: bool,
    /// A failed read of the source, which is reported after the pieces before it.
    failure: Option<io::Error>,
    pipeline: Pipeline<Piece>,
    text: Cursor<Vec<u8>>,
    /// What comes after `text`, before the next piece.
    rest: Option<Stream<'a>>,
    allowed: usize,
    job_bytes: usize,
}

struct Piece {
    /// `None` once all of it has been decoded. The text of a bomb is left here.
    decoder: Option<Stream<'static>>,
    text: Vec<u8>,
    most_text: usize,
    outcome: io::Result<()>,
}

impl<'a> ParallelMembers<'a> {
    /// Takes at most `allowed` bytes, for as many of `threads` as the first member leaves room for.
    pub fn new(
        compression: Compression,
        mut source: Peek<'a>,
        allowed: usize,
        threads: usize,
    ) -> io::Result<ParallelMembers<'a>> {
        // A piece is read and copied before its job has room, and one job is being read from.
        let job_bytes = |helpers| {
            (allowed.saturating_sub(helpers * STACK_BYTES) / (jobs_for(helpers) + 1))
                .min(MOST_JOB_BYTES)
        };
        let first = member_at(compression, &mut source, 0, job_bytes(2) / 4)?;
        let needed = first.map_or(usize::MAX, |(len, decoder)| (6 * len).max(4 * decoder));
        let fits = |&helpers: &usize| job_bytes(helpers) >= needed.max(LEAST_JOB_BYTES);
        let helpers = (2..=threads).take_while(fits).last().unwrap_or(0);
        Ok(ParallelMembers {
            compression,
            source: Some(source),
            is_cutting: helpers > 0,
            failure: None,
            pipeline: Pipeline::new(helpers, Piece::decode),
            text: Cursor::default(),
            rest: None,
            allowed,
            job_bytes: job_bytes(helpers),
        })
    }

    /// A quarter of a job's memory is for its piece, a quarter for its decoder, and half for its text.
    fn cut_piece(&mut self) -> io::Result<Option<Stream<'static>>> {
        let (Some(source), quarter, mut end) = (&mut self.source, self.job_bytes / 4, 0) else {
            return Ok(None);
        };
        while end < PIECE_BYTES
            && let Some((len, decoder)) = member_at(self.compression, source, end, quarter - end)?
            && decoder <= quarter
        {
            end += len;
        }
        if end == 0 {
            return Ok(None);
        }
        let piece = Peek::of_bytes(source.buffered()[..end].to_vec());
        source.consume(end);
        let is_gzip = self.compression == Compression::Bgzf;
        let compression = if is_gzip { Compression::Gzip } else { self.compression };
        compression.serial_decoder(piece, quarter).map(Some)
    }

    /// Moves on from the text that has been read. Returns false at the end.
    fn advance(&mut self) -> io::Result<bool> {
        let mut spare = std::mem::take(&mut self.text).into_inner();
        while self.is_cutting && !self.pipeline.is_full() {
            let decoder =
                self.cut_piece().unwrap_or_else(|error| self.failure.replace(error).and(None));
            self.is_cutting = decoder.is_some();
            if self.is_cutting {
                let (text, most_text) = (std::mem::take(&mut spare), self.job_bytes / 2);
                self.pipeline.push(Piece { decoder, text, most_text, outcome: Ok(()) });
            }
        }
        drop(spare);
        if let Some(Piece { decoder, text, outcome, .. }) = self.pipeline.pop() {
            self.text = Cursor::new(text);
            self.rest = outcome.map_or_else(|error| Some(failing(error)), |()| decoder);
            return Ok(true);
        }
        self.failure.take().map_or(Ok(()), Err)?;
        let Some(source) = self.source.take() else { return Ok(false) };
        self.rest = Some(self.compression.serial_decoder(source, self.allowed)?);
        Ok(true)
    }
}

impl Read for ParallelMembers<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = match (self.text.read(target)?, &mut self.rest) {
                (0, Some(rest)) => rest.read(target)?,
                (count, _) => count,
            };
            if count > 0 || target.is_empty() {
                return Ok(count);
            }
            self.rest = None;
            if !self.advance()? {
                return Ok(0);
            }
        }
    }
}

impl Piece {
    fn decode(&mut self) {
        let Some(decoder) = &mut self.decoder else { return };
        match decode_up_to(decoder, self.most_text, &mut self.text) {
            Ok(true) => self.decoder = None,
            outcome => self.outcome = outcome.map(drop),
        }
    }
}

/// Replaces `text` by at most `most` bytes. Returns true if the decoder has ended.
fn decode_up_to(mut decoder: impl Read, most: usize, text: &mut Vec<u8>) -> io::Result<bool> {
    let mut filled = 0;
    let outcome = loop {
        if filled == text.len() {
            // Growing may copy, so both sizes together must fit.
            let len = (2 * filled).max(256 << 10).min(most.saturating_sub(filled));
            if len <= filled {
                break Ok(false);
            }
            text.reserve_exact(len - filled);
            text.resize(len, 0);
        }
        // A read that fails yields none of its text, and the error would name too early a line.
        let end = text.len().min(filled + PIECE_BYTES);
        match decoder.read(&mut text[filled..end]) {
            Ok(count @ 1..) => filled += count,
            ended => break ended.map(|_| true),
        }
    };
    text.truncate(filled);
    outcome
}

/// A stream whose first read fails.
fn failing(error: io::Error) -> Stream<'static> {
    struct Failing(Option<io::Error>);

    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(self.0.take().unwrap_or_else(|| io::ErrorKind::InvalidData.into()))
        }
    }
    Box::new(Failing(Some(error)))
}

/// The length of the member that lies `at` bytes ahead, and the memory that its decoder takes.
/// `None` unless it is whole, and at most `most` bytes long.
fn member_at(
    compression: Compression,
    source: &mut Peek<'_>,
    at: usize,
    most: usize,
) -> io::Result<Option<(usize, usize)>> {
    let mut bytes = |start: usize, len: usize| -> io::Result<Option<Vec<u8>>> {
        let all = if start + len > most { &[] } else { source.peek_far(at + start + len)? };
        Ok(all.get(at + start..at + start + len).map(<[u8]>::to_vec))
    };
    let (mut end, decoder, mut is_last) = match bytes(0, HEADER_BYTES)?.as_deref() {
        Some(head) if compression == Compression::Bgzf => match bgzf_member_bytes(head) {
            // The last member is left to the decoder in sequence, which checks the file's end.
            Some(len) if bytes(len, 1)?.is_some_and(|next| next != [0]) => {
                (len, Compression::Gzip.usual_bytes(), true)
            }
            _ => return Ok(None),
        },
        Some(&[0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, ..]) => {
            ((u32::from_le_bytes([a, b, c, d]) as usize).saturating_add(8).min(most + 1), 0, true)
        }
        Some(head @ &[0x28, 0xb5, 0x2f, 0xfd, flags, ..]) => {
            // RFC 8878, 3.1.1.
            let is_single = usize::from(flags >> 5 & 1);
            let size_bytes = [is_single, 2, 4, 8][usize::from(flags >> 6)];
            let header = 6 - is_single + [0, 1, 2, 4][usize::from(flags & 3)] + size_bytes;
            let content = zstd::zstd_safe::get_frame_content_size(head).unwrap_or(Some(u64::MAX));
            if content.is_some_and(|len| len / 2 > most as u64) {
                return Ok(None);
            }
            (header, zstd_decoder_bytes(head)?, false)
        }
        _ => return Ok(None),
    };
    let checksum =
        if is_last { 0 } else { bytes(4, 1)?.map_or(0, |flags| usize::from(flags[0] & 4)) };
    while !is_last {
        let Some(&[a, b, c]) = bytes(end, 3)?.as_deref() else { return Ok(None) };
        let header = u32::from_le_bytes([a, b, c, 0]) as usize;
        let is_one_byte = header >> 1 & 3 == 1;
        (end, is_last) = (end + 3 + if is_one_byte { 1 } else { header >> 3 }, header & 1 == 1);
    }
    Ok(bytes(end + checksum, 0)?
        .filter(|_| end + checksum <= most)
        .map(|_| (end + checksum, decoder)))
}

/// The length of the BGZF member that starts so: section 4.1 of the SAM specification.
pub(super) fn bgzf_member_bytes(head: &[u8]) -> Option<usize> {
    match *head {
        [0x1f, 0x8b, 8, 4, _, _, _, _, _, _, 6, 0, b'B', b'C', 2, 0, low, high, ..] => {
            Some(usize::from(u16::from_le_bytes([low, high])) + 1)
        }
        _ => None,
    }
}
