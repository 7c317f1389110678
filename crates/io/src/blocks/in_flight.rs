use std::sync::{Condvar, Mutex};

use hashfold_engine::{Context, lock};

use crate::Result;

/// The blocks that workers have claimed and not finished.
#[derive(Default)]
pub(super) struct InFlight {
    claims: Mutex<Claims>,
    has_new_oldest: Condvar,
}

#[derive(Default)]
struct Claims {
    /// Oldest first.
    blocks: Vec<Claim>,
    sleepers: usize,
}

struct Claim {
    number: u64,
    input: usize,
}

impl InFlight {
    pub fn add(&self, number: u64, input: usize) {
        lock(&self.claims).blocks.push(Claim { number, input });
    }

    pub fn remove(&self, number: u64) {
        let Claims { blocks, sleepers } = &mut *lock(&self.claims);
        if *sleepers > 0 && blocks[0].number == number {
            self.has_new_oldest.notify_all();
        }
        blocks.retain(|block| block.number != number);
    }

    /// At least the number of inputs that blocks keep open.
    pub fn inputs(&self) -> usize {
        lock(&self.claims).blocks.chunk_by(|left, right| left.input == right.input).count()
    }

    /// True if a block lies before this one in the order of the inputs.
    pub fn has_any_before(&self, input: usize, number: u64) -> bool {
        lock(&self.claims).blocks.iter().any(|block| (block.input, block.number) < (input, number))
    }

    pub fn wait_until_oldest(&self, context: &Context, number: u64) -> Result<()> {
        let mut claims = lock(&self.claims);
        while claims.blocks[0].number != number {
            claims.sleepers += 1;
            claims = context.wait(&self.has_new_oldest, claims)?;
            claims.sleepers -= 1;
        }
        Ok(())
    }
}
