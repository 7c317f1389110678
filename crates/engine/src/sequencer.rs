//! Lets parallel workers do one step in the order of their work.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::serial::Lane;
use crate::{Context, Result, lock};

/// Most waits are shorter than waking a sleeping thread.
const SPIN: Duration = Duration::from_micros(300);

/// A value that turn 0 gets first, then turn 1, and so on.
pub struct Sequencer<'a, T> {
    context: &'a Context,
    current: AtomicU64,
    value: Mutex<T>,
    sleepers: Mutex<usize>,
    passed: Condvar,
    lane: Lane,
}

impl<'a, T> Sequencer<'a, T> {
    pub fn new(context: &'a Context, value: T) -> Self {
        let (current, sleepers, passed, lane) = Default::default();
        Sequencer { context, current, value: Mutex::new(value), sleepers, passed, lane }
    }

    /// A turn is waited for only once its value is needed.
    pub fn turn(&self, number: u64) -> Turn<'_, T> {
        Turn { sequencer: self, number, taken: None }
    }

    pub fn into_inner(self) -> T {
        self.value.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_for(&self, number: u64) -> Result<()> {
        let (start, waiting) = (Instant::now(), || self.current.load(Ordering::Acquire) != number);
        while waiting() && start.elapsed() < SPIN {
            thread::yield_now();
        }
        while waiting() {
            let mut sleepers = lock(&self.sleepers);
            if waiting() {
                *sleepers += 1;
                *self.context.wait(&self.passed, sleepers)? -= 1;
            }
        }
        Ok(())
    }
}

/// A turn that is dropped and not passed lets no later one through: its worker has failed.
pub struct Turn<'a, T> {
    sequencer: &'a Sequencer<'a, T>,
    number: u64,
    taken: Option<(MutexGuard<'a, T>, Instant)>,
}

impl<T> Turn<'_, T> {
    /// Waits until all earlier turns have been passed.
    pub fn get(&mut self) -> Result<&mut T> {
        if self.taken.is_none() {
            self.sequencer.wait_for(self.number)?;
        }
        Ok(&mut self.taken.get_or_insert_with(|| (lock(&self.sequencer.value), Instant::now())).0)
    }

    pub fn pass(&mut self) -> Result<()> {
        self.get()?;
        let Sequencer { context, current, sleepers, passed, lane, .. } = self.sequencer;
        let (value, since) = self.taken.take().expect("the turn has been taken");
        drop(value);
        lane.leave(&context.busiest_lane, since);
        current.fetch_add(1, Ordering::Release);
        if *lock(sleepers) > 0 {
            passed.notify_all();
        }
        Ok(())
    }
}
