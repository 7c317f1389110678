//! Keeps blocks, so that a pipe can be read again.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use hashfold_engine::Context;
use hashfold_engine::store::{Chain, Cursor};

use super::buffer::BlockBuffer;
use super::{Block, Origin, RawBlock};
use crate::records::Layout;
use crate::{InputSet, Result};

pub struct Spool {
    chain: Chain,
    /// There are few layouts, since inputs whose records are written together have one header.
    layouts: Vec<Arc<Layout>>,
    lines: u64,
    /// The inputs from that of its first block to that of its last.
    inputs: Range<usize>,
}

/// Precedes each block.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SpoolHeader {
    input: u64,
    lines_before: u64,
    len: u32,
    layout: u16,
    unterminated: u16,
}

impl Spool {
    pub fn new(context: &Arc<Context>) -> Spool {
        Spool { chain: Chain::new(context), layouts: Vec::new(), lines: 0, inputs: 0..0 }
    }

    /// Keeps a block of a pass in [`ScanOrder::Output`](super::ScanOrder::Output), in its turn.
    pub fn push(&mut self, block: &Block<'_>) -> Result<()> {
        if block.text.len == 0 {
            return Ok(());
        }
        let layout =
            self.layouts.iter().position(|known| known == block.layout).unwrap_or_else(|| {
                self.layouts.push(block.layout.clone());
                self.layouts.len() - 1
            });
        let header = SpoolHeader {
            input: block.input as u64,
            lines_before: block.line_number(0).map_or(0, |line| line - 1),
            len: block.text.len as u32,
            layout: layout as u16,
            unterminated: block.unterminated.into(),
        };
        let first_input = if self.inputs.is_empty() { block.input } else { self.inputs.start };
        self.inputs = first_input..block.input + 1;
        self.lines += block.positions;
        Ok(self.chain.append(&[bytemuck::bytes_of(&header), block.bytes()])?)
    }

    /// Moves a large spool to disk, since the later phases have more use for memory.
    pub fn settle(&mut self) -> Result<()> {
        if self.bytes() > self.chain.context().plan.held_bytes as u64 / 3 {
            self.chain.spill()?;
        }
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.chain.len()
    }

    pub fn lines(&self) -> u64 {
        self.lines
    }

    pub fn inputs(&self) -> Range<usize> {
        self.inputs.clone()
    }

    pub(super) fn reader(&self) -> SpoolReader<'_> {
        SpoolReader { spool: self, cursor: Cursor::default() }
    }
}

pub(super) struct SpoolReader<'s> {
    spool: &'s Spool,
    cursor: Cursor,
}

impl SpoolReader<'_> {
    pub fn has_ended(&self) -> bool {
        self.spool.chain.remaining(&self.cursor) == 0
    }

    pub fn read(
        &mut self,
        input_set: &InputSet<'_>,
        buffer: &mut BlockBuffer<'_>,
    ) -> Result<RawBlock> {
        let mut header = SpoolHeader::zeroed();
        if !self.has_ended() {
            self.spool.chain.read(&mut self.cursor, bytemuck::bytes_of_mut(&mut header))?;
        }
        let len = header.len as usize;
        buffer.grow(len, 0)?;
        self.spool.chain.read(&mut self.cursor, &mut buffer[..len])?;
        input_set.context.progress.advance((size_of::<SpoolHeader>() + len) as u64);
        Ok(RawBlock {
            input: header.input as usize,
            bytes: 0..len,
            unterminated: header.unterminated != 0,
            layout: self
                .spool
                .layouts
                .get(usize::from(header.layout))
                .cloned()
                .unwrap_or_else(|| Arc::new(Layout::Lines)),
            is_known_regular: false,
            origin: Origin::Line(header.lines_before),
            heading: Vec::new(),
            header_bytes: 0,
        })
    }
}
