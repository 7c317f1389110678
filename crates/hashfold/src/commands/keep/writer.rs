//! Writes the chosen records of each block, in the order of the blocks.

use hashfold_engine::Plan;
use hashfold_engine::keys::Selection;
use hashfold_engine::memory::Reservation;
use hashfold_engine::sink::OrderedWriter;
use hashfold_io::blocks::Block;

use crate::Result;
use crate::select::each_place_batch;
use crate::sink::{RecordEncoding, TurnSink};

/// A bit for each position at which a record of one block may start.
#[derive(Default)]
pub(super) struct Bits {
    pub first_word: u64,
    pub words: Vec<u64>,
}

impl Bits {
    #[inline]
    pub fn set(&mut self, position: u64) {
        self.words[(position / 64 - self.first_word) as usize] |= 1 << (position % 64);
    }

    #[inline]
    fn get(&self, position: u64) -> bool {
        self.words[(position / 64 - self.first_word) as usize] >> (position % 64) & 1 == 1
    }
}

pub(super) struct BlockWriter<'a, 's> {
    bits: Bits,
    _for_bits: Reservation,
    plan: &'a Plan,
    is_framed: bool,
    writer: OrderedWriter<'a, 's>,
}

impl<'a, 's> BlockWriter<'a, 's> {
    /// The memory of its bits and its buffers, of which it has two if that is little.
    pub fn bytes(plan: &Plan) -> usize {
        let buffers = if plan.share() > 20 * turn_bytes(plan) { 2 } else { 1 };
        plan.block_bytes / 4 + buffers * turn_bytes(plan)
    }

    pub fn new(plan: &'a Plan, output: &'a TurnSink<'s>, memory: &Reservation) -> Result<Self> {
        let memory = memory.split(Self::bytes(plan))?;
        let (bits, _for_bits) = (Bits::default(), memory.split(plan.block_bytes / 4)?);
        let writer = OrderedWriter::new(&output.writer, memory, turn_bytes(plan))?;
        Ok(BlockWriter { bits, _for_bits, plan, is_framed: output.is_framed, writer })
    }

    /// Starts on a block with no record chosen.
    pub fn begin(&mut self, block: &Block<'_>) -> &mut Bits {
        // Any further lines lie inside the block's last record.
        let starts = block.positions.min(self.plan.block_bytes as u64 + 1);
        self.bits.first_word = block.position / 64;
        self.bits.words.clear();
        self.bits
            .words
            .resize(((block.position + starts) / 64 + 1 - self.bits.first_word) as usize, 0);
        &mut self.bits
    }

    pub fn write(&mut self, block: &Block<'_>) -> Result<()> {
        let BlockWriter { bits, plan, is_framed, writer, .. } = self;
        let encoding = RecordEncoding::new(*is_framed, block);
        writer.begin(block.number);
        writer.put(if *is_framed { &[] } else { block.heading })?;
        if bits.words.iter().any(|&word| word != 0) {
            each_place_batch(block, plan.simd, &mut |places| {
                let chosen = Selection::filter(places.len(), |index| {
                    bits.get(places[index].position(block))
                });
                Ok(chosen.iter().try_for_each(|index| {
                    encoding.encode(
                        block,
                        places[index],
                        #[inline(always)]
                        |prefix, record| {
                            if !prefix.is_empty() {
                                writer.put(prefix)?;
                            }
                            writer.put_key(record)
                        },
                    )
                })?)
            })?;
        }
        Ok(writer.end()?)
    }
}

/// Enough for a block, unless its last record is long.
fn turn_bytes(plan: &Plan) -> usize {
    plan.block_bytes * 5 / 4 + OrderedWriter::LEAST_BYTES
}
