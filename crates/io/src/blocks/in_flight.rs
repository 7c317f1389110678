use std::sync::{Condvar, Mutex};

use hashfold_engine::{Context, lock};

use crate::Result;

/// The blocks that workers have claimed and not finished, oldest first.
#[derive(Default)]
pub(super) struct InFlight {
    blocks: Mutex<Vec<Claim>>,
    completed: Condvar,
}

struct Claim {
    number: u64,
    input: usize,
}

impl InFlight {
    pub fn add(&self, number: u64, input: usize) {
        lock(&self.blocks).push(Claim { number, input });
    }

    pub fn remove(&self, number: u64) {
        lock(&self.blocks).retain(|block| block.number != number);
        self.completed.notify_all();
    }

    /// At least the number of inputs that blocks keep open.
    pub fn inputs(&self) -> usize {
        lock(&self.blocks).chunk_by(|left, right| left.input == right.input).count()
    }

    /// True if a block lies before this one in the order of the inputs.
    pub fn has_any_before(&self, input: usize, number: u64) -> bool {
        lock(&self.blocks).iter().any(|block| (block.input, block.number) < (input, number))
    }

    pub fn wait_until_oldest(&self, context: &Context, number: u64) -> Result<()> {
        let mut blocks = lock(&self.blocks);
        while blocks[0].number != number {
            blocks = context.wait(&self.completed, blocks)?;
        }
        Ok(())
    }
}
