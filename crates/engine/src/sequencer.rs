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
    /// A turn's worker sleeps by its number, so that passing a turn wakes only the next.
    beds: Vec<Bed>,
    lane: Lane,
}

#[derive(Default)]
struct Bed {
    sleepers: Mutex<usize>,
    is_due: Condvar,
}

impl<'a, T> Sequencer<'a, T> {
    pub fn new(context: &'a Context, value: T) -> Self {
        let (current, lane) = Default::default();
        let beds = (0..context.plan.threads).map(|_| Bed::default()).collect();
        Sequencer { context, current, value: Mutex::new(value), beds, lane }
    }

    /// A turn is waited for only once its value is needed.
    pub fn turn(&self, number: u64) -> Turn<'_, T> {
        Turn { sequencer: self, number, taken: None }
    }

    pub fn into_inner(self) -> T {
        self.value.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn bed(&self, number: u64) -> &Bed {
        &self.beds[(number % self.beds.len() as u64) as usize]
    }

    fn wait_for(&self, number: u64) -> Result<()> {
        let (start, waiting) = (Instant::now(), || self.current.load(Ordering::Acquire) != number);
        while waiting() && !self.context.is_oversubscribed && start.elapsed() < SPIN {
            thread::yield_now();
        }
        while waiting() {
            let mut sleepers = lock(&self.bed(number).sleepers);
            if waiting() {
                *sleepers += 1;
                *self.context.wait(&self.bed(number).is_due, sleepers)? -= 1;
            }
        }
        Ok(())
    }
}

/// A turn that is dropped and not passed lets no later one through: the job must then end.
pub struct Turn<'a, T> {
    sequencer: &'a Sequencer<'a, T>,
    number: u64,
    taken: Option<(MutexGuard<'a, T>, Duration)>,
}

impl<T> Turn<'_, T> {
    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    pub(crate) fn has_come(&self) -> bool {
        self.sequencer.current.load(Ordering::Acquire) == self.number
    }

    /// Waits until all earlier turns have been passed.
    pub fn get(&mut self) -> Result<&mut T> {
        if self.taken.is_none() {
            self.sequencer.wait_for(self.number)?;
        }
        let Sequencer { value, context, .. } = self.sequencer;
        Ok(&mut self.taken.get_or_insert_with(|| (lock(value), context.clock.now())).0)
    }

    pub fn pass(&mut self) -> Result<()> {
        self.get()?;
        let Sequencer { context, current, lane, .. } = self.sequencer;
        let (value, since) = self.taken.take().expect("the turn has been taken");
        context.clock.leave(lane, since);
        drop(value);
        let next = self.sequencer.bed(current.fetch_add(1, Ordering::Release) + 1);
        if *lock(&next.sleepers) > 0 {
            next.is_due.notify_all();
        }
        Ok(())
    }
}
