//! Lets parallel workers do one step in the order of their work.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::serial::Lane;
use crate::{Context, Result, lock};

/// Most waits are shorter than waking a sleeping thread.
const SPIN: Duration = Duration::from_micros(300);
/// How often a sleeper looks whether the job has been stopped.
const NAP: Duration = Duration::from_millis(20);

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
        Sequencer {
            context,
            current: AtomicU64::new(0),
            value: Mutex::new(value),
            sleepers: Mutex::new(0),
            passed: Condvar::new(),
            lane: Lane::default(),
        }
    }

    /// Waits until all earlier turns have been passed.
    pub fn take(&self, turn: u64) -> Result<Turn<'_, T>> {
        let start = Instant::now();
        let waiting = || self.current.load(Ordering::Acquire) != turn;
        while waiting() {
            self.context.check()?;
            if start.elapsed() < SPIN {
                thread::yield_now();
                continue;
            }
            let mut sleepers = lock(&self.sleepers);
            *sleepers += 1;
            let woken = self.passed.wait_timeout_while(sleepers, NAP, |_| waiting());
            *woken.unwrap_or_else(PoisonError::into_inner).0 -= 1;
        }
        Ok(Turn { sequencer: self, value: lock(&self.value), taken: Instant::now() })
    }

    /// A turn that is waited for only once its value is needed.
    pub fn defer(&'a self, turn: u64) -> DeferredTurn<'a, T> {
        DeferredTurn { sequencer: self, number: turn, taken: None }
    }

    pub fn into_inner(self) -> T {
        self.value.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A turn that is dropped and not passed lets no later one through: its worker has failed.
pub struct Turn<'a, T> {
    sequencer: &'a Sequencer<'a, T>,
    value: MutexGuard<'a, T>,
    taken: Instant,
}

impl<T> Turn<'_, T> {
    pub fn pass(self) {
        drop(self.value);
        self.sequencer.lane.leave(self.sequencer.context, self.taken);
        self.sequencer.current.fetch_add(1, Ordering::Release);
        if *lock(&self.sequencer.sleepers) > 0 {
            self.sequencer.passed.notify_all();
        }
    }
}

impl<T> Deref for Turn<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Turn<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

pub struct DeferredTurn<'a, T> {
    sequencer: &'a Sequencer<'a, T>,
    number: u64,
    taken: Option<Turn<'a, T>>,
}

impl<T> DeferredTurn<'_, T> {
    pub fn get(&mut self) -> Result<&mut T> {
        if self.taken.is_none() {
            self.taken = Some(self.sequencer.take(self.number)?);
        }
        Ok(self.taken.as_mut().expect("the turn has been taken"))
    }

    pub fn pass(&mut self) -> Result<()> {
        self.get()?;
        self.taken.take().expect("the turn has been taken").pass();
        Ok(())
    }
}
