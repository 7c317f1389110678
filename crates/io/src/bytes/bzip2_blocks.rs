//! Decodes the blocks of a bzip2 file on helper threads.
//!
//! A block starts at any bit with one mark of 48 bits, and a stream ends with another. The file is
//! cut at all marks, and each block is wrapped as a stream of its own. The bits of a mark may also
//! occur within a block. Its first part then fails to decode, and is joined with the next.

use std::io::{self, BufRead, Cursor, Read};
use std::sync::LazyLock;

use bzip2::bufread::BzDecoder;

use super::members::decode_up_to;
use super::{Compression, Peek};
use crate::error::invalid;
use crate::pipeline::{Pipeline, STACK_BYTES, jobs_for};

const BLOCK_MARK: u64 = 0x3141_5926_5359;
const END_MARK: u64 = 0x1772_4538_5090;
const MARK_BITS: usize = 48;
/// A mark and the checksum after it.
const HEAD_BITS: usize = MARK_BITS + 32;
const STREAM_HEADER: &[u8] = b"BZh9";
/// 900,000 symbols of 20 bits, and their tables.
const LONGEST_BLOCK: usize = 2300 << 10;
/// Only long runs give a block more text than this. Theirs is decoded as it is read.
const MOST_TEXT: usize = 3 << 20;
const READ_BYTES: usize = 128 << 10;

pub(super) struct ParallelBzip2<'a> {
    source: Peek<'a>,
    /// The bit of the source's first byte at which the next piece starts. `None` at the end.
    start: Option<usize>,
    /// A failed read of the source, which is reported after the pieces before it.
    failure: Option<io::Error>,
    pipeline: Pipeline<Piece>,
    /// The checksum of the stream's blocks so far. `None` after the last stream.
    checksum: Option<u32>,
    text: Cursor<Vec<u8>>,
    rest: Option<BzDecoder<Cursor<Vec<u8>>>>,
}

/// The bits from one mark to the next.
#[derive(Default)]
struct Piece {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    text: Vec<u8>,
    /// Has the text that did not fit.
    rest: Option<BzDecoder<Cursor<Vec<u8>>>>,
    failure: Option<io::Error>,
}

/// The memory that it takes with this many helpers. A block of text has at most a megabyte.
pub(super) fn memory_bytes(helpers: usize) -> usize {
    let job = Compression::Bzip2.usual_bytes() + MOST_TEXT + (2 << 20);
    (jobs_for(helpers) + 1) * job + helpers * STACK_BYTES
}

impl<'a> ParallelBzip2<'a> {
    /// `source` must start with a stream's header.
    pub fn new(mut source: Peek<'a>, helpers: usize) -> ParallelBzip2<'a> {
        source.consume(STREAM_HEADER.len());
        let (text, pipeline) = (Cursor::default(), Pipeline::new(helpers, Piece::decode));
        ParallelBzip2 { source, start: Some(0), failure: None, pipeline, checksum: Some(0), text, rest: None }
    }

    fn cut_piece(&mut self, start: usize) -> io::Result<Piece> {
        let mut searched = 0;
        let end = loop {
            let wanted = searched + READ_BYTES;
            let bytes = self.source.peek_far(wanted)?;
            if let Some(end) = find_mark(bytes, searched.saturating_sub(8), start + 1) {
                self.start = Some(end % 8);
                break end;
            }
            if bytes.len() < wanted || bytes.len() > LONGEST_BLOCK {
                self.start = (bytes.len() >= wanted).then_some(0);
                break 8 * bytes.len();
            }
            searched = bytes.len();
        };
        let bytes = self.source.buffered()[..end.div_ceil(8)].to_vec();
        self.source.consume(end / 8);
        Ok(Piece { bytes, start, end, ..Piece::default() })
    }

    fn next_piece(&mut self) -> io::Result<Option<Piece>> {
        let mut spare = std::mem::take(&mut self.text).into_inner();
        while let Some(start) = self.start.filter(|_| !self.pipeline.is_full()) {
            match self.cut_piece(start) {
                Ok(piece) => self.pipeline.push(Piece { text: std::mem::take(&mut spare), ..piece }),
                Err(error) => (self.start, self.failure) = (None, Some(error)),
            }
        }
        self.pipeline.pop().map_or_else(|| self.failure.take().map_or(Ok(None), Err), |it| Ok(Some(it)))
    }

    /// Moves on from the text that has been read. Returns false at the end.
    fn advance(&mut self) -> io::Result<bool> {
        let (mut piece, checksum) = match (self.next_piece()?, self.checksum) {
            (Some(piece), Some(checksum)) => (piece, checksum),
            (Some(piece), None) => return check_padding(&piece.bytes).map(|()| true),
            (None, Some(_)) => return Err(io::ErrorKind::UnexpectedEof.into()),
            (None, None) => return Ok(false),
        };
        let is_end = |piece: &Piece| piece.mark() == END_MARK;
        let mut joins = 0;
        while piece.failure.is_some() || is_end(&piece) && piece.end < piece.start + HEAD_BITS {
            // Each join decodes the block again, so damage must not cause many.
            let may_join = joins < 64 && piece.bytes.len() < LONGEST_BLOCK;
            let Some(next) = may_join.then(|| self.next_piece()).transpose()?.flatten() else {
                return Err(piece.failure.unwrap_or_else(|| io::ErrorKind::UnexpectedEof.into()));
            };
            piece.bytes.truncate(piece.end / 8);
            piece.end += next.end - next.start;
            piece.bytes.extend(next.bytes);
            piece.decode();
            joins += 1;
        }
        if !is_end(&piece) {
            self.checksum = Some(checksum.rotate_left(1) ^ piece.checksum());
            (self.text, self.rest) = (Cursor::new(piece.text), piece.rest);
            return Ok(true);
        }
        if piece.checksum() != checksum {
            return Err(invalid("the checksum of its blocks differs"));
        }
        self.checksum = match &piece.bytes[(piece.start + HEAD_BITS).div_ceil(8)..] {
            [b'B', b'Z', b'h', b'1'..=b'9'] if piece.end % 8 == 0 => Some(0),
            rest => check_padding(rest).map(|()| None)?,
        };
        Ok(true)
    }
}

impl Read for ParallelBzip2<'_> {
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

fn check_padding(bytes: &[u8]) -> io::Result<()> {
    if bytes.iter().all(|&byte| byte == 0) { Ok(()) } else { Err(invalid("there is more after its end")) }
}

impl Piece {
    fn mark(&self) -> u64 {
        bits_at(&self.bytes, self.start, MARK_BITS)
    }

    fn checksum(&self) -> u32 {
        bits_at(&self.bytes, self.start + MARK_BITS, 32) as u32
    }

    fn decode(&mut self) {
        (self.rest, self.failure) = (None, None);
        if self.mark() == END_MARK {
            return;
        }
        let mut decoder = BzDecoder::new(Cursor::new(self.as_stream()));
        match decode_up_to(&mut decoder, MOST_TEXT, &mut self.text) {
            Ok(has_ended) => self.rest = (!has_ended).then_some(decoder),
            Err(error) => self.failure = Some(error),
        }
    }

    fn as_stream(&self) -> Vec<u8> {
        let (len, mut stream) = (self.end - self.start, Vec::with_capacity(self.bytes.len() + 32));
        stream.extend(STREAM_HEADER);
        let shifted = |pair: &[u8]| (u16::from_be_bytes([pair[0], pair[1]]) << self.start >> 8) as u8;
        stream.extend(self.bytes.windows(2).take(len / 8).map(shifted));
        // The bits that are left, the end's mark, and the checksum of a stream of one block.
        let taken = 8 * (stream.len() - STREAM_HEADER.len());
        let left = u128::from(bits_at(&self.bytes, self.start + taken, len - taken));
        let ending = (left << MARK_BITS | u128::from(END_MARK)) << 32 | u128::from(self.checksum());
        stream.extend((ending << (128 - HEAD_BITS - (len - taken))).to_be_bytes());
        stream
    }
}

/// Up to 56 bits. Those past the end are zeros.
fn bits_at(bytes: &[u8], at: usize, count: usize) -> u64 {
    let mut word = [0; 8];
    word.iter_mut().zip(bytes.get(at / 8..).unwrap_or_default()).for_each(|(to, from)| *to = *from);
    (u64::from_be_bytes(word) << (at % 8)).checked_shr(64 - count as u32).unwrap_or(0)
}

/// The first bit from `least` on at which a whole mark starts, searching from the byte `from`.
fn find_mark(bytes: &[u8], from: usize, least: usize) -> Option<usize> {
    /// A mark has two whole bytes that start at a multiple of four, and these are all such pairs.
    static PAIRS: LazyLock<Vec<bool>> = LazyLock::new(|| {
        let mut pairs = vec![false; 1 << 16];
        for shift in 0..=32 {
            [BLOCK_MARK, END_MARK].iter().for_each(|mark| pairs[(mark >> shift) as u16 as usize] = true);
        }
        pairs
    });
    let (pairs, fours) = (&PAIRS[..], bytes[from..].chunks(4).zip((from..).step_by(4)));
    let likely = fours.filter(|(four, _)| {
        four.first_chunk().is_some_and(|&pair| pairs[usize::from(u16::from_be_bytes(pair))])
    });
    let is_mark = |&at: &usize| {
        at + MARK_BITS <= 8 * bytes.len() && [BLOCK_MARK, END_MARK].contains(&bits_at(bytes, at, MARK_BITS))
    };
    likely.flat_map(|(_, at)| (8 * at).saturating_sub(32).max(least)..=8 * at).find(is_mark)
}
