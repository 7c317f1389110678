//! Keeps blocks, so that a pipe can be read again.
//!
//! They go to several chains in rotation, so that as many can be written and read at once.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use bytemuck::{Pod, Zeroable};
use hashfold_engine::serial::Lane;
use hashfold_engine::store::{Chain, Cursor};
use hashfold_engine::{Context, lock};

use super::buffer::BlockBuffer;
use super::{Block, Origin, RawBlock};
use crate::records::Layout;
use crate::{InputSet, Result};

pub struct Spool {
    context: Arc<Context>,
    stripes: Vec<Mutex<Stripe>>,
    contents: Mutex<Contents>,
}

struct Stripe {
    chain: Chain,
    /// Where the pass under way is.
    cursor: Cursor,
    lane: Lane,
}

#[derive(Default)]
struct Contents {
    blocks: usize,
    bytes: u64,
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
        let stripe = |_| {
            Mutex::new(Stripe {
                chain: Chain::new(context),
                cursor: Cursor::default(),
                lane: Lane::default(),
            })
        };
        let stripes = (0..context.plan.threads).map(stripe).collect();
        Spool { context: context.clone(), stripes, contents: Mutex::default() }
    }

    /// Keeps a block of a pass in [`ScanOrder::Output`](super::ScanOrder::Output). Call it in the
    /// block's turn. It calls `pass_turn` before it copies the block.
    pub fn push(
        &self,
        block: &Block<'_>,
        pass_turn: impl FnOnce() -> hashfold_engine::Result<()>,
    ) -> Result<()> {
        if block.text.len == 0 {
            return Ok(pass_turn()?);
        }
        let mut contents = lock(&self.contents);
        let Contents { blocks, bytes, layouts, lines, inputs } = &mut *contents;
        let layout = layouts.iter().position(|known| known == block.layout).unwrap_or_else(|| {
            layouts.push(block.layout.clone());
            layouts.len() - 1
        });
        let header = SpoolHeader {
            input: block.input as u64,
            lines_before: block.line_number(0).map_or(0, |line| line - 1),
            len: block.text.len as u32,
            layout: layout as u16,
            unterminated: block.unterminated.into(),
        };
        *inputs = if *blocks == 0 { block.input } else { inputs.start }..block.input + 1;
        let Stripe { chain, lane, .. } = &mut *self.stripe(*blocks);
        (*blocks, *bytes, *lines) =
            (*blocks + 1, *bytes + block.text.len as u64, *lines + block.positions);
        drop(contents);
        pass_turn()?;
        Ok(self
            .context
            .in_lane(lane, || chain.append(&[bytemuck::bytes_of(&header), block.bytes()]))?)
    }

    fn stripe(&self, block: usize) -> MutexGuard<'_, Stripe> {
        lock(&self.stripes[block % self.stripes.len()])
    }

    /// Moves a large spool to disk, since the later phases have more use for memory.
    pub fn settle(&self) -> Result<()> {
        if self.bytes() > self.context.plan.held_bytes as u64 / 3 {
            self.context.for_each(self.stripes.iter(), |stripe| lock(stripe).chain.spill())?;
        }
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        lock(&self.contents).bytes
    }

    pub fn lines(&self) -> u64 {
        lock(&self.contents).lines
    }

    pub fn inputs(&self) -> Range<usize> {
        lock(&self.contents).inputs.clone()
    }

    /// Begins a pass. `None` if it has no blocks.
    pub(super) fn reader(&self) -> Option<SpoolReader<'_>> {
        self.reader_at(0)
    }

    fn reader_at(&self, block: usize) -> Option<SpoolReader<'_>> {
        (block < lock(&self.contents).blocks).then_some(SpoolReader { spool: self, block })
    }
}

/// The right to read a spool's next block.
pub(super) struct SpoolReader<'s> {
    spool: &'s Spool,
    block: usize,
}

impl<'s> SpoolReader<'s> {
    /// Hands the reader of the block after this one to `release`, and then reads this one.
    pub fn read(
        self,
        input_set: &InputSet<'_>,
        buffer: &mut BlockBuffer<'_>,
        release: impl FnOnce(Option<SpoolReader<'s>>),
    ) -> Result<RawBlock> {
        let (SpoolReader { spool, block }, mut header) = (self, SpoolHeader::zeroed());
        let Stripe { chain, cursor, lane } = &mut *spool.stripe(block);
        release(spool.reader_at(block + 1));
        chain.read(cursor, bytemuck::bytes_of_mut(&mut header))?;
        let len = header.len as usize;
        buffer.grow(len, 0)?;
        spool.context.in_lane(lane, || chain.read(cursor, &mut buffer[..len]))?;
        if chain.remaining(cursor) == 0 {
            *cursor = Cursor::default();
        }
        input_set.context.progress.advance(len as u64);
        Ok(RawBlock {
            input: header.input as usize,
            bytes: 0..len,
            unterminated: header.unterminated != 0,
            layout: lock(&spool.contents).layouts[usize::from(header.layout)].clone(),
            is_known_regular: false,
            origin: Origin::Line(header.lines_before),
            heading: Vec::new(),
            header_bytes: 0,
        })
    }
}
