//! Checksummed frames, in which spill files and the files between tasks hold their bytes. No byte
//! is handed out before its frame's checksum has been compared.
//!
//! | bytes | content |
//! |---|---|
//! | 4 | the CRC-32 of a seed, the frame's offset and all that follows, which finds a stray frame too |
//! | 2 + 2 | the length of the content, and its length as stored |
//! | | the content; an LZ4 block if it is stored shorter |

use std::io::{self, IoSlice, Write};
use std::time::Instant;

use bytemuck::{Pod, Zeroable};
use lz4_flex::block::{compress_into, decompress_into, get_maximum_output_size};

use super::{Compress, SpillCompression};

/// A header has 16 bits for a length.
pub const MOST_FRAME_BYTES: usize = 32 << 10;
const HEADER: usize = size_of::<FrameHeader>();
/// Frames in one write call. Compressed ones need a copy, so they go in smaller numbers.
const PLAIN_AT_ONCE: usize = 64;
const COMPRESSED_AT_ONCE: usize = 3;
const LZ4_TABLE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct FrameHeader {
    checksum: u32,
    len: u16,
    stored_len: u16,
}

impl FrameHeader {
    fn new(seed: u64, offset: u64, len: usize, stored: &[&[u8]]) -> FrameHeader {
        let stored_len: usize = stored.iter().map(|piece| piece.len()).sum();
        let mut crc = crc32fast::Hasher::new();
        crc.update(bytemuck::bytes_of(&[seed, offset, (len << 16 | stored_len) as u64]));
        stored.iter().for_each(|piece| crc.update(piece));
        FrameHeader { checksum: crc.finalize(), len: len as u16, stored_len: stored_len as u16 }
    }
}

/// The memory that a worker takes while it compresses frames of `frame_bytes`.
pub(crate) fn compressor_bytes(frame_bytes: usize) -> usize {
    frame_bytes + COMPRESSED_AT_ONCE * get_maximum_output_size(frame_bytes) + LZ4_TABLE_BYTES
}

/// Cuts bytes into frames.
pub struct FrameWriter {
    seed: u64,
    frame_bytes: usize,
    /// Where the next frame starts.
    pub offset: u64,
    /// The sum of the frames' checksums.
    pub checksums: u64,
}

impl FrameWriter {
    pub fn new(seed: u64, frame_bytes: usize, offset: u64) -> FrameWriter {
        FrameWriter { seed, frame_bytes, offset, checksums: 0 }
    }

    /// Writes `parts` as frames of their own.
    pub fn write(
        &mut self,
        parts: &[&[u8]],
        compress: Compress,
        file: &mut impl Write,
    ) -> io::Result<()> {
        self.encode(parts.iter().copied(), &SpillCompression::new(compress), |slices| {
            slices.iter().try_for_each(|slice| file.write_all(slice))
        })
    }

    pub(super) fn encode<'a, E>(
        &mut self,
        parts: impl Iterator<Item = &'a [u8]>,
        compression: &SpillCompression,
        mut write: impl FnMut(&mut [IoSlice<'_>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut parts = parts.filter(|part| !part.is_empty()).peekable();
        while parts.peek().is_some() {
            let (compresses, mut frames) = (compression.is_due(), Vec::new());
            for _ in 0..if compresses { COMPRESSED_AT_ONCE } else { PLAIN_AT_ONCE } {
                let (mut pieces, mut len) = (Vec::new(), 0);
                while let (Some(part), room @ 1..) = (parts.peek_mut(), self.frame_bytes - len) {
                    let piece;
                    (piece, *part) = part.split_at(part.len().min(room));
                    pieces.push(piece);
                    len += piece.len();
                    parts.next_if(|part| part.is_empty());
                }
                frames.extend((len > 0).then_some((len, pieces)));
            }
            let blocks = if compresses { compress(compression, &frames) } else { Vec::new() };
            let mut frames: Vec<Frame<'_>> = frames;
            for ((len, pieces), block) in frames.iter_mut().zip(&blocks) {
                if block.len() < *len {
                    *pieces = vec![block];
                }
            }
            let start = self.offset;
            let headers: Vec<_> = frames.iter().map(|frame| self.next_header(frame)).collect();
            let pieces = headers.iter().zip(&frames).flat_map(|(header, (_, stored))| {
                std::iter::once(bytemuck::bytes_of(header)).chain(stored.iter().copied())
            });
            let mut slices: Vec<_> = pieces.map(IoSlice::new).collect();
            compression.time_write((self.offset - start) as usize, || write(&mut slices))?;
        }
        Ok(())
    }

    fn next_header(&mut self, (len, stored): &Frame<'_>) -> FrameHeader {
        let header = FrameHeader::new(self.seed, self.offset, *len, stored);
        self.offset += (HEADER + usize::from(header.stored_len)) as u64;
        self.checksums = self.checksums.wrapping_add(header.checksum.into());
        header
    }
}

/// The length of a frame's content, and the pieces that are stored for it.
type Frame<'a> = (usize, Vec<&'a [u8]>);

fn compress(compression: &SpillCompression, frames: &[Frame<'_>]) -> Vec<Vec<u8>> {
    let (started, mut bytes, mut saved) = (Instant::now(), 0, 0);
    let blocks = frames.iter().map(|(len, pieces)| {
        let mut block = vec![0; get_maximum_output_size(*len)];
        let stored = compress_into(&pieces.concat(), &mut block).expect("any block has room");
        block.truncate(stored);
        (bytes, saved) = (bytes + len, saved + len.saturating_sub(stored));
        block
    });
    let blocks = blocks.collect();
    compression.note_compressed(bytes, saved, started.elapsed());
    blocks
}

/// Where frames are read from.
pub trait FrameSource {
    type Error;

    /// The offset at which the frames end.
    fn end(&self) -> u64;

    /// Fills both buffers from `offset` on, which is where the last read stopped.
    fn read(&mut self, offset: u64, buffers: [&mut [u8]; 2]) -> Result<(), Self::Error>;

    fn damaged(&self) -> Self::Error;
}

/// Reads frames in sequence.
#[derive(Default)]
pub struct FrameReader {
    seed: u64,
    /// Where the next frame starts.
    pub offset: u64,
    /// A frame's header is read along with the frame before it, which saves a call.
    next: Option<FrameHeader>,
}

impl FrameReader {
    pub fn new(seed: u64, offset: u64) -> FrameReader {
        FrameReader { seed, offset, next: None }
    }

    /// The length of the next frame's content, which cannot be more than `most`.
    pub fn next_len<S: FrameSource>(
        &mut self,
        source: &mut S,
        most: usize,
    ) -> Result<usize, S::Error> {
        let mut header = self.next.unwrap_or_default();
        if self.next.is_none() {
            source.read(self.offset, [bytemuck::bytes_of_mut(&mut header), &mut []])?;
        }
        if !(1..=header.len).contains(&header.stored_len) || usize::from(header.len) > most {
            return Err(source.damaged());
        }
        Ok(self.next.insert(header).len.into())
    }

    /// Reads the next frame into the start of `target`, and returns its length.
    pub fn read<S: FrameSource>(
        &mut self,
        source: &mut S,
        target: &mut [u8],
    ) -> Result<usize, S::Error> {
        let len = self.next_len(source, target.len())?;
        let (header, content) = (self.next.expect("it has been read"), &mut target[..len]);
        let is_compressed = header.stored_len < header.len;
        let mut block = vec![0; if is_compressed { header.stored_len.into() } else { 0 }];
        let stored = if is_compressed { &mut block[..] } else { &mut *content };

        let (end, mut next) =
            (self.offset + (HEADER + stored.len()) as u64, FrameHeader::default());
        let next_len = if end < source.end() { HEADER } else { 0 };
        let next_bytes = &mut bytemuck::bytes_of_mut(&mut next)[..next_len];
        source.read(self.offset + HEADER as u64, [stored, next_bytes])?;
        if FrameHeader::new(self.seed, self.offset, len, &[stored]).checksum != header.checksum
            || is_compressed && decompress_into(&block, content).ok() != Some(len)
        {
            return Err(source.damaged());
        }
        (self.offset, self.next) = (end, Some(next));
        Ok(len)
    }
}
