//! Decodes the blocks of a bzip2 file on helper threads.
//!
//! The file is cut at all [marks]. The bits of a mark may also occur within a block. Its first
//! piece then fails to decode, and is joined with the next.

mod block;
mod marks;
mod runs;

use std::io::{self, BufRead, Cursor, Read};
use std::sync::{Arc, Mutex};

use bzip2::bufread::BzDecoder;
use hashfold_engine::lock;

use super::Peek;
use crate::error::invalid;
use crate::pipeline::{Pipeline, STACK_BYTES, jobs_for};
use block::Scratch;
use marks::{BLOCK_MARK, END_MARK, HEAD_BITS, MARK_BITS, bits_at, find_mark};
use runs::Runs;

const STREAM_HEADER: &[u8] = b"BZh9";
/// Random bytes make a block of almost this size.
const LONGEST_PIECE: usize = 7 * READ_BYTES + READ_BYTES / 2;
/// 900,000 symbols of 20 bits, and their tables.
const LONGEST_BLOCK: usize = 2300 << 10;
/// Each join decodes the block again, so damage must not cause many.
const MOST_JOINS: usize = 64;
const READ_BYTES: usize = 128 << 10;

pub(super) struct ParallelBzip2<'a> {
    source: Peek<'a>,
    /// The bit of the source's first byte at which the next piece starts. `None` at the end.
    start: Option<usize>,
    /// A failed read of the source, which is reported after the pieces before it.
    failure: Option<io::Error>,
    pipeline: Pipeline<Piece>,
    scratches: Arc<Mutex<Vec<Scratch>>>,
    /// The checksum of the stream's blocks so far. `None` after the last stream.
    checksum: Option<u32>,
    /// The block that is being read is one of these.
    text: (Vec<u8>, Runs),
    library: Option<BzDecoder<Cursor<Vec<u8>>>>,
}

/// The bits from one mark to the next.
struct Piece {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    scratches: Arc<Mutex<Vec<Scratch>>>,
    text: Vec<u8>,
    is_decoded: bool,
}

/// The memory that it takes with this many helpers, beside a decoder of the library's.
pub(super) fn memory_bytes(helpers: usize) -> usize {
    (jobs_for(helpers) + 1) * (LONGEST_PIECE + READ_BYTES + block::MOST_BYTES)
        + helpers.max(1) * (Scratch::BYTES + STACK_BYTES)
        + 2 * LONGEST_BLOCK
}

impl<'a> ParallelBzip2<'a> {
    /// `source` must start with a stream's header.
    pub fn new(mut source: Peek<'a>, helpers: usize) -> ParallelBzip2<'a> {
        source.consume(STREAM_HEADER.len());
        ParallelBzip2 {
            source,
            start: Some(0),
            failure: None,
            pipeline: Pipeline::new(helpers, Piece::decode),
            scratches: Arc::default(),
            checksum: Some(0),
            text: Default::default(),
            library: None,
        }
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
            if bytes.len() < wanted {
                self.start = None;
                break 8 * bytes.len();
            }
            if bytes.len() > LONGEST_PIECE {
                // A mark may have begun in the last bytes.
                self.start = Some(0);
                break 8 * (LONGEST_PIECE - 8);
            }
            searched = bytes.len();
        };
        let bytes = self.source.buffered()[..end.div_ceil(8)].to_vec();
        self.source.consume(end / 8);
        let (scratches, text) = (self.scratches.clone(), std::mem::take(&mut self.text).0);
        Ok(Piece { bytes, start, end, scratches, text, is_decoded: false })
    }

    fn next_piece(&mut self) -> io::Result<Option<Piece>> {
        while let Some(start) = self.start.filter(|_| !self.pipeline.is_full()) {
            match self.cut_piece(start) {
                Ok(piece) => self.pipeline.push(piece),
                Err(error) => (self.start, self.failure) = (None, Some(error)),
            }
        }
        match self.pipeline.pop() {
            None => self.failure.take().map_or(Ok(None), Err),
            piece => Ok(piece),
        }
    }

    /// Joins the pieces after `piece` to it until it is whole.
    fn complete(&mut self, piece: &mut Piece) -> io::Result<()> {
        let mut joins = 0;
        while let Err(error) = piece.check() {
            let may_join = joins < MOST_JOINS && piece.bytes.len() < LONGEST_BLOCK;
            let next = may_join.then(|| self.next_piece()).transpose()?.flatten().ok_or(error)?;
            piece.bytes.truncate(piece.end / 8);
            piece.bytes.reserve_exact(next.bytes.len());
            piece.bytes.extend(next.bytes);
            (piece.end, joins) = (piece.end + next.end - next.start, joins + 1);
        }
        Ok(())
    }

    /// Moves on from the text that has been read. Returns false at the end.
    fn advance(&mut self) -> io::Result<bool> {
        let (mut piece, checksum) = match (self.next_piece()?, self.checksum) {
            (Some(piece), Some(checksum)) => (piece, checksum),
            (Some(piece), None) => return check_padding(&piece.bytes).map(|()| true),
            (None, Some(_)) => return Err(io::ErrorKind::UnexpectedEof.into()),
            (None, None) => return Ok(false),
        };
        self.complete(&mut piece)?;
        if piece.mark() != END_MARK {
            self.checksum = Some(checksum.rotate_left(1) ^ piece.checksum());
            match piece.is_decoded {
                true => (self.text.1, self.text.0) = (Runs::new(&piece.text), piece.text),
                false => self.library = Some(piece.library_decoder()),
            }
            return Ok(true);
        }
        if piece.checksum() != checksum {
            return Err(invalid("the checksum of its blocks differs"));
        }
        self.checksum = match &piece.bytes[(piece.start + HEAD_BITS).div_ceil(8)..] {
            [b'B', b'Z', b'h', b'1'..=b'9'] if piece.end.is_multiple_of(8) => Some(0),
            rest => check_padding(rest).map(|()| None)?,
        };
        Ok(true)
    }
}

impl Read for ParallelBzip2<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = match &mut self.library {
                Some(decoder) => decoder.read(target)?,
                None => self.text.1.read(&self.text.0, target),
            };
            if count > 0 || target.is_empty() {
                return Ok(count);
            }
            self.library = None;
            if !self.advance()? {
                return Ok(0);
            }
        }
    }
}

fn check_padding(bytes: &[u8]) -> io::Result<()> {
    if bytes.iter().all(|&byte| byte == 0) {
        Ok(())
    } else {
        Err(invalid("there is more after its end"))
    }
}

impl Piece {
    fn mark(&self) -> u64 {
        bits_at(&self.bytes, self.start, MARK_BITS)
    }

    fn checksum(&self) -> u32 {
        bits_at(&self.bytes, self.start + MARK_BITS, 32) as u32
    }

    fn decode(&mut self) {
        if self.mark() == BLOCK_MARK {
            let spare = lock(&self.scratches).pop();
            let mut scratch = spare.unwrap_or_else(Scratch::new);
            let decoded =
                scratch.decode(&self.bytes, self.start + HEAD_BITS, self.end, &mut self.text);
            lock(&self.scratches).push(scratch);
            self.is_decoded = decoded.is_some() && runs::checksum(&self.text) == self.checksum();
        }
    }

    /// Fails unless it is a whole block, or a stream's end.
    fn check(&self) -> io::Result<()> {
        match self.mark() {
            _ if self.end < self.start + HEAD_BITS => Err(io::ErrorKind::UnexpectedEof.into()),
            END_MARK => Ok(()),
            _ if self.is_decoded => Ok(()),
            _ => io::copy(&mut self.library_decoder(), &mut io::sink()).map(drop),
        }
    }

    fn library_decoder(&self) -> BzDecoder<Cursor<Vec<u8>>> {
        BzDecoder::new(Cursor::new(self.as_stream()))
    }

    fn as_stream(&self) -> Vec<u8> {
        let (len, mut stream) = (self.end - self.start, Vec::with_capacity(self.bytes.len() + 32));
        stream.extend(STREAM_HEADER);
        let shifted =
            |pair: &[u8]| (u16::from_be_bytes([pair[0], pair[1]]) << self.start >> 8) as u8;
        stream.extend(self.bytes.windows(2).take(len / 8).map(shifted));
        // The bits that are left, the end's mark, and the checksum of a stream of one block.
        let taken = 8 * (stream.len() - STREAM_HEADER.len());
        let left = u128::from(bits_at(&self.bytes, self.start + taken, len - taken));
        let ending = (left << MARK_BITS | u128::from(END_MARK)) << 32 | u128::from(self.checksum());
        stream.extend((ending << (128 - HEAD_BITS - (len - taken))).to_be_bytes());
        stream
    }
}
