//! Makes a JSON array of the elements that a command writes.
//!
//! Workers cannot know which element comes first, so they write a comma before each, after the
//! heading `[`. No JSON record starts with `[,`, so that start tells an array from other output.

use std::io::{self, Write};

use hashfold_engine::sequencer::ByteSink;
use hashfold_io::UTF8_MARK;
use hashfold_io::records::InputFormat;

use crate::Result;
use crate::run::Run;

/// Has `write` write a command's heading and records, and completes them if they are an array.
pub(crate) fn write_records<T>(
    run: &Run<'_>,
    output: impl Write + Send,
    write: impl FnOnce(&mut dyn ByteSink) -> Result<T>,
) -> Result<T> {
    let is_json = matches!(run.session.syntax.format, InputFormat::Json { .. });
    let mut writer =
        ArrayWriter { output, state: if is_json { State::Start } else { State::Settled(b"") } };
    let result = write(&mut writer)?;
    writer.output.write_all(match writer.state {
        State::Start => b"",
        State::Opened | State::BeforeElement => b"]\n",
        State::Settled(end) => end,
    })?;
    writer.output.flush()?;
    Ok(result)
}

struct ArrayWriter<W> {
    output: W,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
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
            (State::Settled(_), _) => return self.output.write(bytes),
            (State::Start, _) if UTF8_MARK.contains(&byte) => State::Start,
            (State::Start, b'[') => State::Opened,
            (State::Opened, b',') => {
                self.state = State::BeforeElement;
                return Ok(1);
            }
            (State::Start | State::Opened, _) => State::Settled(b""),
            (State::BeforeElement, b' ' | b'\t') => State::BeforeElement,
            (State::BeforeElement, b'\r') => State::Settled(b"\r\n]\r\n"),
            (State::BeforeElement, b'\n') => State::Settled(b"\n]\n"),
            (State::BeforeElement, _) => State::Settled(b"]\n"),
        };
        self.output.write_all(&[byte])?;
        self.state = next;
        Ok(1)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
