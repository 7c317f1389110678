//! Joins the bytes that parallel workers write, in the order of their work.

use std::io::{self, Write};
use std::mem;
use std::sync::Mutex;

use crate::keys::{PADDING, Padded};
use crate::memory::{Region, Reservation};
use crate::sequencer::{Sequencer, Turn};
use crate::{Context, Error, Result, lock};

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

/// A sink that workers write to in turns.
pub struct OrderedOutput<'a> {
    sink: Sequencer<'a, &'a mut dyn ByteSink>,
    buffers: Mutex<Buffers>,
}

#[derive(Default)]
struct Buffers {
    /// The bytes of turns that have not come yet. Whoever ends the turn before writes them.
    parked: Vec<(u64, Region, usize)>,
    spare: Vec<Region>,
    writers: usize,
}

impl<'a> OrderedOutput<'a> {
    pub fn new(context: &'a Context, sink: &'a mut dyn ByteSink) -> OrderedOutput<'a> {
        OrderedOutput { sink: Sequencer::new(context, sink), buffers: Mutex::default() }
    }
}

/// One worker's way into an [`OrderedOutput`]. The bytes of a turn are buffered until it comes; if
/// they outgrow the buffer, the worker waits for its turn and then streams.
pub struct OrderedWriter<'a, 's> {
    output: &'a OrderedOutput<'s>,
    turn: Turn<'a, &'s mut dyn ByteSink>,
    buffer: Region,
    filled: usize,
}

impl<'a, 's> OrderedWriter<'a, 's> {
    /// A smaller buffer would be bypassed by every key.
    pub const LEAST_BYTES: usize = 2 * PADDING;

    /// With memory for two turns of `turn_bytes`, it can begin one before the last has come.
    pub fn new(
        output: &'a OrderedOutput<'s>,
        memory: Reservation,
        turn_bytes: usize,
    ) -> Result<Self> {
        let half = memory.bytes() / 2;
        let has_spare = half >= turn_bytes.max(Self::LEAST_BYTES);
        let spare = has_spare.then(|| Region::new(memory.split(half)?)).transpose()?;
        let (buffer, mut buffers) = (Region::new(memory)?, lock(&output.buffers));
        buffers.spare.extend(spare);
        buffers.writers += 1;
        Ok(OrderedWriter { output, turn: output.sink.turn(0), buffer, filled: 0 })
    }

    pub fn begin(&mut self, turn: u64) {
        self.turn = self.output.sink.turn(turn);
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        match self.buffer.get_mut(self.filled..self.filled + bytes.len()) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.filled += bytes.len();
                Ok(())
            }
            None => self.put_past_buffer(bytes),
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
        let (OrderedOutput { sink, buffers }, mut number) = (self.output, self.turn.number());
        // Under the lock, the turn before either has been passed or will yet find these bytes.
        let mut locked = lock(buffers);
        if !self.turn.has_come()
            && let Some(spare) = locked.spare.pop()
        {
            let buffer = mem::replace(&mut self.buffer, spare);
            locked.parked.push((number, buffer, mem::take(&mut self.filled)));
            return Ok(());
        }
        drop(locked);
        self.drain(&[])?;
        self.turn.pass()?;
        loop {
            number += 1;
            let mut locked = lock(buffers);
            let Some(at) = locked.parked.iter().position(|it| it.0 == number) else {
                return Ok(());
            };
            let ((_, buffer, filled), mut turn) =
                (locked.parked.swap_remove(at), sink.turn(number));
            drop(locked);
            turn.get()?.put(&buffer[..filled])?;
            lock(buffers).spare.push(buffer);
            turn.pass()?;
        }
    }

    #[cold]
    fn put_past_buffer(&mut self, bytes: &[u8]) -> Result<()> {
        let needed = self.filled + bytes.len();
        self.buffer.grow_to((2 * needed + PADDING).min(self.buffer.capacity()));
        if needed <= self.buffer.len() { self.put(bytes) } else { self.drain(bytes) }
    }

    fn drain(&mut self, more: &[u8]) -> Result<()> {
        let turn = self.turn.get()?;
        turn.put(&self.buffer[..self.filled])?;
        self.filled = 0;
        turn.put(more)
    }
}

/// The last writer of a phase frees the spare buffers, whose memory the next phase needs.
impl Drop for OrderedWriter<'_, '_> {
    fn drop(&mut self) {
        let mut buffers = lock(&self.output.buffers);
        buffers.writers -= 1;
        if buffers.writers == 0 {
            buffers.spare.clear();
        }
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
