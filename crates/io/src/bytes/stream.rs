use std::io::{self, BufRead, Read};

pub(crate) type Stream<'a> = Box<dyn Read + Send + 'a>;

/// Enough to tell any format. A tar header is the longest.
pub(crate) const HEAD_BYTES: usize = 512;
const BUFFER_BYTES: usize = 32 << 10;
const FAR_STEP: usize = 128 << 10;

/// A buffered reader that can look any distance ahead, and put bytes back.
pub(crate) struct Peek<'a> {
    inner: Stream<'a>,
    buffer: Vec<u8>,
    /// The bytes of `buffer` before this have been consumed.
    start: usize,
    /// A terminal can be read on after an end of file, so the first is remembered.
    ended: bool,
}

impl<'a> Peek<'a> {
    pub fn new(inner: Stream<'a>) -> Peek<'a> {
        Peek { inner, buffer: Vec::new(), start: 0, ended: false }
    }

    pub fn of_bytes(bytes: Vec<u8>) -> Peek<'a> {
        Peek { inner: Box::new(io::empty()), buffer: bytes, start: 0, ended: true }
    }

    /// Routes all further reads of the inner stream through `wrap`.
    pub fn through<R: Read + Send + 'a>(self, wrap: fn(Stream<'a>) -> R) -> Peek<'a> {
        Peek { inner: Box::new(wrap(self.inner)), ..self }
    }

    pub fn buffered(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Reads once, up to `most` bytes, into the buffer. False at the end.
    pub fn read_more(&mut self, most: usize) -> io::Result<bool> {
        if self.ended {
            return Ok(false);
        }
        self.buffer.drain(..std::mem::take(&mut self.start));
        let filled = self.buffer.len();
        self.buffer.reserve_exact(most);
        self.buffer.resize(filled + most, 0);
        let count = read_some(&mut self.inner, &mut self.buffer[filled..]);
        self.buffer.truncate(filled + count.as_ref().unwrap_or(&0));
        self.ended = count? == 0;
        Ok(!self.ended)
    }

    /// At least `least` bytes, or all that are left.
    pub fn peek(&mut self, least: usize) -> io::Result<&[u8]> {
        while self.buffered().len() < least
            && self.read_more(least.max(HEAD_BYTES) - self.buffered().len())?
        {}
        Ok(self.buffered())
    }

    /// As [`Peek::peek`], for a caller that looks further and further.
    pub fn peek_far(&mut self, least: usize) -> io::Result<&[u8]> {
        while self.buffered().len() < least {
            let (len, lacking) = (self.buffered().len(), least - self.buffered().len());
            if self.buffer.capacity() < least + FAR_STEP {
                self.buffer.reserve_exact(least + least / 4 + FAR_STEP - len);
            }
            if !self.read_more(lacking.max(FAR_STEP))? {
                break;
            }
        }
        Ok(self.buffered())
    }

    /// Puts back `bytes`, which must be the last that were read, with no peek since.
    pub fn unread(&mut self, bytes: &[u8]) {
        if self.start < self.buffer.len() {
            self.start -= bytes.len();
        } else {
            (self.buffer, self.start) = (bytes.to_vec(), 0);
        }
    }
}

impl Read for Peek<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        if self.buffered().is_empty() && !self.ended && !target.is_empty() {
            let count = read_some(&mut self.inner, target)?;
            self.ended = count == 0;
            return Ok(count);
        }
        let count = self.buffered().read(target)?;
        self.start += count;
        Ok(count)
    }
}

impl BufRead for Peek<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffered().is_empty() {
            self.read_more(BUFFER_BYTES)?;
        }
        Ok(self.buffered())
    }

    fn consume(&mut self, count: usize) {
        self.start += count;
    }
}

/// One read, which a signal does not fail.
pub(crate) fn read_some(reader: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match reader.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
