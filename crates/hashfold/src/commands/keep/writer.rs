//! Writes the chosen records of each block, in the order of the blocks.

use hashfold_engine::Plan;
use hashfold_engine::keys::Selection;
use hashfold_engine::memory::Reservation;
use hashfold_engine::sequencer::Sequencer;
use hashfold_engine::sink::{ByteSink, OrderedWriter};
use hashfold_io::blocks::Block;

use crate::Result;
use crate::select::each_place_batch;
use crate::sink::RecordEncoding;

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
    _bits_memory: Reservation,
    plan: &'a Plan,
    is_framed: bool,
    writer: OrderedWriter<'a, 's>,
}

impl<'a, 's> BlockWriter<'a, 's> {
    /// The memory of its bits, and of its buffer.
    pub fn memory_bytes(plan: &Plan) -> [usize; 2] {
        [plan.block_bytes / 4, (plan.block_bytes * 5 / 4).max(OrderedWriter::LEAST_BYTES)]
    }

    pub fn new(
        plan: &'a Plan,
        output: &'a Sequencer<'a, &'s mut dyn ByteSink>,
        is_framed: bool,
        memory: &Reservation,
    ) -> Result<Self> {
        let [bits, buffer] = Self::memory_bytes(plan).map(|bytes| memory.split(bytes));
        let writer = OrderedWriter::new(output, buffer?)?;
        Ok(BlockWriter { bits: Bits::default(), _bits_memory: bits?, plan, is_framed, writer })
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
