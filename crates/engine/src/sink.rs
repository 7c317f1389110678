//! Joins the bytes that parallel workers write, in the order of their work.

use std::io::{self, Write};

use crate::keys::{PADDING, Padded};
use crate::memory::{Region, Reservation};
use crate::sequencer::{Sequencer, Turn};
use crate::{Error, Result};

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

/// One worker's way into an output that is written in turns. The bytes of a turn are buffered
/// until it comes; if they outgrow the buffer, the worker waits for its turn and then streams.
pub struct OrderedWriter<'a, 's> {
    output: &'a Sequencer<'a, &'s mut dyn ByteSink>,
    turn: Turn<'a, &'s mut dyn ByteSink>,
    buffer: Region,
    filled: usize,
}

impl<'a, 's> OrderedWriter<'a, 's> {
    /// A smaller buffer would be bypassed by every key.
    pub const LEAST_BYTES: usize = 2 * PADDING;

    pub fn new(
        output: &'a Sequencer<'a, &'s mut dyn ByteSink>,
        memory: Reservation,
    ) -> Result<Self> {
        let buffer = Region::new(memory)?;
        Ok(OrderedWriter { output, turn: output.turn(0), buffer, filled: 0 })
    }

    pub fn begin(&mut self, turn: u64) {
        self.turn = self.output.turn(turn);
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
        self.drain(&[])?;
        self.turn.pass()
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
