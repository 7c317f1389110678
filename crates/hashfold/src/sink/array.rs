//! Makes a JSON array of the elements that a command writes.
//!
//! Workers cannot know which element comes first, so they write a comma before each, after the
//! heading `[`. No JSON record starts with `[,`, so that start tells an array from other output.

use std::io::{self, Write};

use hashfold_io::UTF8_MARK;

/// Passes on a command's heading and records, and completes them if they are an array.
pub struct ArrayWriter<W> {
    output: W,
    state: ArrayState,
}

impl<W: Write> ArrayWriter<W> {
    pub fn new(output: W, is_json: bool) -> ArrayWriter<W> {
        ArrayWriter {
            output,
            state: if is_json { ArrayState::Start } else { ArrayState::Settled(b"") },
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.output.write_all(match self.state {
            ArrayState::Start => b"",
            ArrayState::Opened | ArrayState::BeforeElement => b"]\n",
            ArrayState::Settled(end) => end,
        })?;
        self.output.flush()
    }
}

#[derive(Clone, Copy)]
enum ArrayState {
    Start,
    Opened,
    /// The white space before the first element shows how the array is laid out.
    BeforeElement,
    /// All else passes through, and then this ends the output.
    Settled(&'static [u8]),
}

impl<W: Write> Write for ArrayWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(&byte) = bytes.first() else { return Ok(0) };
        let next = match (self.state, byte) {
            (ArrayState::Settled(_), _) => return self.output.write(bytes),
            (ArrayState::Start, _) if UTF8_MARK.contains(&byte) => ArrayState::Start,
            (ArrayState::Start, b'[') => ArrayState::Opened,
            (ArrayState::Opened, b',') => {
                self.state = ArrayState::BeforeElement;
                return Ok(1);
            }
            (ArrayState::Start | ArrayState::Opened, _) => ArrayState::Settled(b""),
            (ArrayState::BeforeElement, b' ' | b'\t') => ArrayState::BeforeElement,
            (ArrayState::BeforeElement, b'\r') => ArrayState::Settled(b"\r\n]\r\n"),
            (ArrayState::BeforeElement, b'\n') => ArrayState::Settled(b"\n]\n"),
            (ArrayState::BeforeElement, _) => ArrayState::Settled(b"]\n"),
        };
        self.output.write_all(&[byte])?;
        self.state = next;
        Ok(1)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
