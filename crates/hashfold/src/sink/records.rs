//! Takes the records of `uniq`, `intersect`, `diff` and `sort`. Workers encode them side by side,
//! and the sink gets their bytes in order.

use std::io::{self, Write};

use hashfold_engine::keys::Padded;
use hashfold_engine::sink::OrderedOutput;
use hashfold_io::blocks::Block;
use hashfold_io::records::Layout;

use super::array::ArrayWriter;
use crate::Result;
use crate::execution::Execution;
use crate::select::Place;

/// Where a command's records go: any writer, or [`EachRecord`].
pub trait RecordOutput {
    #[doc(hidden)]
    fn into_sink<'a>(self, may_be_array: bool) -> RecordSink<'a>
    where
        Self: 'a;
}

/// Has a command pass each record to a closure, in the order in which it would write them.
///
/// A record is as its input has it, without its line end. A table's header is no record. The closure
/// runs on any of the job's threads, one call at a time, and its error ends the job.
///
/// ```
/// use hashfold::{EachRecord, Inputs, Job, Keep};
///
/// let mut lengths = Vec::new();
/// let measure = EachRecord::new(|record| Ok(lengths.push(record.len())));
/// Job::new().uniq(Inputs::new().keys(["tea", "coffee", "tea"]), Keep::First, measure)?;
/// assert_eq!(lengths, [3, 6]);
/// # Ok::<(), hashfold::Error>(())
/// ```
#[derive(derive_more::Debug)]
pub struct EachRecord<F> {
    #[debug(skip)]
    visit: F,
    /// The length of the next record, if that came at the end of the last write.
    next_len: Option<usize>,
}

impl<F: FnMut(&[u8]) -> io::Result<()> + Send> EachRecord<F> {
    /// An output that calls `visit`.
    pub fn new(visit: F) -> EachRecord<F> {
        EachRecord { visit, next_len: None }
    }
}

impl<W: Write + Send> RecordOutput for W {
    fn into_sink<'a>(self, may_be_array: bool) -> RecordSink<'a>
    where
        W: 'a,
    {
        RecordSink { writer: ArrayWriter::new(Box::new(self), may_be_array), is_framed: false }
    }
}

impl<F: FnMut(&[u8]) -> io::Result<()> + Send> RecordOutput for EachRecord<F> {
    fn into_sink<'a>(self, _: bool) -> RecordSink<'a>
    where
        F: 'a,
    {
        RecordSink { writer: ArrayWriter::new(Box::new(Unframer(self)), false), is_framed: true }
    }
}

/// Takes records that each follow their length. No write ends within a length or a record.
struct Unframer<F>(EachRecord<F>);

impl<F: FnMut(&[u8]) -> io::Result<()>> Write for Unframer<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (EachRecord { visit, next_len }, mut rest) = (&mut self.0, bytes);
        loop {
            if let Some(record) = next_len.and_then(|len| rest.split_off(..len)) {
                *next_len = None;
                // Passed on as it is, an interruption would make the caller write these again.
                visit(record).map_err(|error| match error.kind() {
                    io::ErrorKind::Interrupted => io::Error::other(error),
                    _ => error,
                })?;
            }
            let Some((len, later)) = rest.split_first_chunk() else { return Ok(bytes.len()) };
            (*next_len, rest) = (Some(u32::from_ne_bytes(*len) as usize), later);
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct RecordSink<'a> {
    /// Takes the heading and the encoded records.
    pub(crate) writer: ArrayWriter<Box<dyn Write + Send + 'a>>,
    /// True if each record follows its length, and there is no heading.
    pub(crate) is_framed: bool,
}

/// A sink that workers write to in turns.
pub(crate) struct TurnSink<'a> {
    pub writer: OrderedOutput<'a>,
    pub is_framed: bool,
}

impl RecordSink<'_> {
    /// Writes as much of the heading as the job knows. Blocks bring any more of it with them.
    pub(crate) fn put_heading(&mut self, job: &Execution<'_>) -> Result<()> {
        Ok(self.writer.write_all(&if self.is_framed { Vec::new() } else { job.heading() })?)
    }

    pub(crate) fn in_turns<'a>(&'a mut self, job: &'a Execution<'_>) -> Result<TurnSink<'a>> {
        self.put_heading(job)?;
        Ok(TurnSink {
            is_framed: self.is_framed,
            writer: OrderedOutput::new(&job.context, &mut self.writer),
        })
    }
}

/// How the records of one block go to a sink.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RecordEncoding {
    AsRead,
    /// After a comma, as elements of a JSON array.
    Element,
    Framed,
}

impl RecordEncoding {
    pub fn new(is_framed: bool, block: &Block<'_>) -> RecordEncoding {
        match **block.layout {
            _ if is_framed => RecordEncoding::Framed,
            Layout::JsonArray => RecordEncoding::Element,
            _ => RecordEncoding::AsRead,
        }
    }

    /// Passes a record's bytes to `put`, with what goes before them.
    #[inline(always)]
    pub fn encode<T>(
        self,
        block: &Block<'_>,
        place: Place,
        put: impl FnOnce(&[u8], Padded<'_>) -> T,
    ) -> T {
        match self {
            RecordEncoding::Framed => {
                let content = place.content(block);
                put(&(content.len() as u32).to_ne_bytes(), content)
            }
            _ => put(if self == RecordEncoding::Element { b"," } else { b"" }, place.record(block)),
        }
    }
}
