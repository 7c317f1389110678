//! What a chain has on disk. No byte is handed out before its frame's checksum has been compared.
//!
//! | bytes | content |
//! |---|---|
//! | 4 | the CRC-32 of the frame's offset and of all that follows |
//! | 2 + 2 | the length of the content, and its length as stored |
//! | | the content; an LZ4 block if it is stored shorter |

use std::io::IoSlice;
use std::ops::Range;
use std::time::Instant;

use bytemuck::{Pod, Zeroable};
use lz4_flex::block::{compress_into, decompress_into, get_maximum_output_size};

use super::extents::Extents;
use crate::memory::Region;
use crate::{Context, Result};

/// A header has 16 bits for a length.
pub(crate) const MOST_FRAME_BYTES: usize = 32 << 10;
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
    fn new(offset: u64, len: usize, stored: &[&[u8]]) -> FrameHeader {
        let stored_len: usize = stored.iter().map(|piece| piece.len()).sum();
        let mut crc = crc32fast::Hasher::new();
        crc.update(bytemuck::bytes_of(&[offset, (len << 16 | stored_len) as u64]));
        stored.iter().for_each(|piece| crc.update(piece));
        FrameHeader { checksum: crc.finalize(), len: len as u16, stored_len: stored_len as u16 }
    }
}

/// The memory that a worker takes while it compresses frames of `frame_bytes`.
pub(crate) fn compressor_bytes(frame_bytes: usize) -> usize {
    frame_bytes + COMPRESSED_AT_ONCE * get_maximum_output_size(frame_bytes) + LZ4_TABLE_BYTES
}

pub(super) fn append<'a>(
    context: &Context,
    extents: &mut Extents,
    parts: impl Iterator<Item = &'a [u8]>,
) -> Result<()> {
    let mut parts = parts.filter(|part| !part.is_empty()).peekable();
    while parts.peek().is_some() {
        let compresses = context.compression.is_due();
        let mut frames = Vec::new();
        for _ in 0..if compresses { COMPRESSED_AT_ONCE } else { PLAIN_AT_ONCE } {
            let (mut pieces, mut len) = (Vec::new(), 0);
            while let (Some(part), room @ 1..) =
                (parts.peek_mut(), context.plan.run_block_bytes - len)
            {
                let piece;
                (piece, *part) = part.split_at(part.len().min(room));
                pieces.push(piece);
                len += piece.len();
                parts.next_if(|part| part.is_empty());
            }
            frames.extend((len > 0).then_some((len, pieces)));
        }
        let blocks = if compresses { compress(context, &frames) } else { Vec::new() };
        let mut frames: Vec<Frame<'_>> = frames;
        for ((len, pieces), block) in frames.iter_mut().zip(&blocks) {
            if block.len() < *len {
                *pieces = vec![block];
            }
        }
        write(context, extents, &frames)?;
    }
    Ok(())
}

/// The length of a frame's content, and the pieces that are stored for it.
type Frame<'a> = (usize, Vec<&'a [u8]>);

fn compress(context: &Context, frames: &[Frame<'_>]) -> Vec<Vec<u8>> {
    let (started, mut bytes, mut saved) = (Instant::now(), 0, 0);
    let blocks = frames.iter().map(|(len, pieces)| {
        let mut block = vec![0; get_maximum_output_size(*len)];
        let stored = compress_into(&pieces.concat(), &mut block).expect("any block has room");
        block.truncate(stored);
        (bytes, saved) = (bytes + len, saved + len.saturating_sub(stored));
        block
    });
    let blocks = blocks.collect();
    context.compression.note_compressed(bytes, saved, started.elapsed());
    blocks
}

fn write(context: &Context, extents: &mut Extents, frames: &[Frame<'_>]) -> Result<()> {
    let mut end = extents.len;
    let headers = frames.iter().map(|(len, stored)| {
        let header = FrameHeader::new(end, *len, stored);
        end += (HEADER + usize::from(header.stored_len)) as u64;
        header
    });
    let headers: Vec<_> = headers.collect();
    let pieces = headers.iter().zip(frames).flat_map(|(header, (_, stored))| {
        std::iter::once(bytemuck::bytes_of(header)).chain(stored.iter().copied())
    });
    let (bytes, mut slices) = (end - extents.len, pieces.map(IoSlice::new).collect::<Vec<_>>());
    context.compression.time_write(bytes as usize, || extents.append(&context.spill, &mut slices))
}

/// Reads frames in sequence.
#[derive(Default)]
pub(super) struct FrameReader {
    /// Where the next frame starts.
    pub offset: u64,
    /// Its header comes with the frame before it, which saves a call.
    next: Option<FrameHeader>,
    /// For a frame that is asked for in parts.
    buffer: Option<Region>,
    unread: Range<usize>,
}

impl FrameReader {
    /// Fills the start of `target`, at most to the end of a frame, and says how far.
    pub fn read(
        &mut self,
        context: &Context,
        extents: &Extents,
        target: &mut [u8],
    ) -> Result<usize> {
        if self.unread.is_empty() {
            let header = self.header(context, extents)?;
            let len = usize::from(header.len);
            if let Some(content) = target.get_mut(..len) {
                return self.read_frame(context, extents, header, content).map(|()| len);
            }
            let mut buffer = match self.buffer.take() {
                Some(buffer) => buffer,
                None => Region::new(context.plan.run_block_bytes)?,
            };
            self.read_frame(context, extents, header, &mut buffer[..len])?;
            (self.buffer, self.unread) = (Some(buffer), 0..len);
        }
        let (buffer, len) = (self.buffer.as_ref(), self.unread.len().min(target.len()));
        target[..len].copy_from_slice(&buffer.expect("it has bytes")[self.unread.start..][..len]);
        self.unread.start += len;
        Ok(len)
    }

    /// The length of the next frame's content, or of what is left of this one's.
    pub fn available(&mut self, context: &Context, extents: &Extents) -> Result<usize> {
        match self.unread.len() {
            0 => Ok(self.header(context, extents)?.len.into()),
            len => Ok(len),
        }
    }

    fn header(&mut self, context: &Context, extents: &Extents) -> Result<FrameHeader> {
        let mut header = self.next.unwrap_or_default();
        if self.next.is_none() {
            extents.read(
                &context.spill,
                self.offset,
                [bytemuck::bytes_of_mut(&mut header), &mut []],
            )?;
        }
        let is_possible = (1..=header.len).contains(&header.stored_len)
            && usize::from(header.len) <= context.plan.run_block_bytes;
        if is_possible { Ok(*self.next.insert(header)) } else { Err(context.spill.damaged()) }
    }

    fn read_frame(
        &mut self,
        context: &Context,
        extents: &Extents,
        header: FrameHeader,
        content: &mut [u8],
    ) -> Result<()> {
        let (len, mut block, mut next) = (content.len(), Vec::new(), FrameHeader::default());
        let is_compressed = header.stored_len < header.len;
        block.resize(if is_compressed { header.stored_len.into() } else { 0 }, 0);
        let stored = if is_compressed { &mut block[..] } else { &mut *content };

        let end = self.offset + (HEADER + stored.len()) as u64;
        let next_len = if end < extents.len { HEADER } else { 0 };
        let next_bytes = &mut bytemuck::bytes_of_mut(&mut next)[..next_len];
        extents.read(&context.spill, self.offset + HEADER as u64, [stored, next_bytes])?;
        if FrameHeader::new(self.offset, len, &[stored]).checksum != header.checksum
            || is_compressed && decompress_into(&block, content).ok() != Some(len)
        {
            return Err(context.spill.damaged());
        }
        (self.offset, self.next) = (end, Some(next));
        Ok(())
    }
}
