//! Lets parallel workers do one step in the order of their work.

use std::io::{self, Write};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::keys::{PADDING, Padded};
use crate::memory::Region;
use crate::serial::Lane;
use crate::{Context, Error, Result, lock};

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

/// Where ordered bytes end up.
pub trait ByteSink: Send {
    fn put(&mut self, bytes: &[u8]) -> Result<()>;
}

impl<W: Write + Send> ByteSink for W {
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        // A reader at the other end may be waiting for these very bytes.
        self.write_all(bytes).and_then(|()| self.flush()).map_err(Error::Output)
    }
}

/// One worker's way into an output that is made of parts, one part a turn. A part is buffered
/// until its turn comes; one that outgrows the buffer waits for its turn and then streams.
pub struct OrderedWriter<'a, 's> {
    output: &'a Sequencer<'a, &'s mut dyn ByteSink>,
    turn: DeferredTurn<'a, &'s mut dyn ByteSink>,
    buffer: Region,
    filled: usize,
}

impl<'a, 's> OrderedWriter<'a, 's> {
    pub fn new(
        output: &'a Sequencer<'a, &'s mut dyn ByteSink>,
        buffer_bytes: usize,
    ) -> Result<Self> {
        let buffer = Region::new(buffer_bytes.max(2 * PADDING))?;
        Ok(OrderedWriter { output, turn: output.defer(0), buffer, filled: 0 })
    }

    pub fn begin(&mut self, part: u64) {
        self.turn = self.output.defer(part);
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        match self.buffer.get_mut(self.filled..self.filled + bytes.len()) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.filled += bytes.len();
                Ok(())
            }
            None => self.drain(bytes),
        }
    }

    /// As [`OrderedWriter::put`], and faster for short text.
    #[inline]
    pub fn put_key(&mut self, key: Padded<'_>) -> Result<()> {
        if self.filled + key.len() + PADDING > self.buffer.len() {
            return self.put(key.bytes());
        }
        key.copy_to(&mut self.buffer[self.filled..]);
        self.filled += key.len();
        Ok(())
    }

    /// Writes the first `len` bytes of `bytes`, without a copy of varying length.
    #[inline]
    pub fn put_prefix<const N: usize>(&mut self, bytes: &[u8; N], len: usize) -> Result<()> {
        match self.buffer[self.filled..].first_chunk_mut() {
            Some(room) => {
                *room = *bytes;
                self.filled += len;
                Ok(())
            }
            None => self.put(&bytes[..len]),
        }
    }

    pub fn end(&mut self) -> Result<()> {
        self.end_holding(())
    }

    /// Ends the part, and drops `held` after all earlier parts have ended and before any later.
    pub(crate) fn end_holding<T>(&mut self, held: T) -> Result<()> {
        self.drain(&[])?;
        drop(held);
        self.turn.pass()
    }

    #[cold]
    fn drain(&mut self, more: &[u8]) -> Result<()> {
        let turn = self.turn.get()?;
        turn.put(&self.buffer[..self.filled])?;
        self.filled = 0;
        turn.put(more)
    }
}

impl Write for OrderedWriter<'_, '_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match OrderedWriter::put(self, bytes) {
            Ok(()) => Ok(bytes.len()),
            Err(Error::Output(source)) => Err(source),
            Err(other) => Err(io::Error::other(other)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
