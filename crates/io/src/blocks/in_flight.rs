use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashfold_engine::{Context, lock};

use crate::Result;

/// The blocks that workers have claimed and not finished, oldest first.
#[derive(Default)]
pub(super) struct InFlight {
    blocks: Mutex<Vec<Claim>>,
    completed: Signal,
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
        self.completed.notify();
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
            blocks = self.completed.wait(context, blocks)?;
        }
        Ok(())
    }
}

/// A condition variable whose waiters give up when the job fails.
#[derive(Default)]
pub(super) struct Signal(Condvar);

impl Signal {
    pub fn notify(&self) {
        self.0.notify_all();
    }

    pub fn wait<'a, T>(
        &self,
        context: &Context,
        guard: MutexGuard<'a, T>,
    ) -> Result<MutexGuard<'a, T>> {
        context.check()?;
        Ok(self
            .0
            .wait_timeout(guard, Duration::from_millis(20))
            .unwrap_or_else(PoisonError::into_inner)
            .0)
    }
}
