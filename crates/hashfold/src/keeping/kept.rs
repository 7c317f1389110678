//! Writes the chosen records of each block, in the order of the blocks.

use hashfold_engine::Plan;
use hashfold_engine::keys::{PADDING, Selection};
use hashfold_engine::sequencer::{ByteSink, OrderedWriter, Sequencer};
use hashfold_io::blocks::Block;

use crate::run::Run;
use crate::{Result, places};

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

pub(super) struct Kept<'a, 's> {
    pub bits: Bits,
    plan: &'a Plan,
    writer: OrderedWriter<'a, 's>,
}

impl<'a, 's> Kept<'a, 's> {
    /// The memory that one worker's takes.
    pub fn memory_bytes(plan: &Plan) -> usize {
        plan.block_bytes * 3 / 2 + 2 * PADDING
    }

    pub fn new(run: &'a Run<'_>, output: &'a Sequencer<'a, &'s mut dyn ByteSink>) -> Result<Self> {
        let plan = &run.context().plan;
        Ok(Kept {
            bits: Bits::default(),
            plan,
            writer: OrderedWriter::new(output, plan.block_bytes * 5 / 4)?,
        })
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
        let Kept { bits, plan, writer } = self;
        writer.begin(block.number);
        writer.put(block.heading)?;
        let prefix = places::record_prefix(block);
        if bits.words.iter().any(|&word| word != 0) {
            places::each_batch(block, plan.simd, &mut |places| {
                let chosen = Selection::filter(places.len(), |index| {
                    bits.get(places[index].position(block))
                });
                Ok(chosen.iter().try_for_each(|index| {
                    if !prefix.is_empty() {
                        writer.put(prefix)?;
                    }
                    writer.put_key(places[index].record(block))
                })?)
            })?;
        }
        Ok(writer.end()?)
    }
}
