use std::fmt::Display;
use std::sync::Arc;

use super::in_flight::InFlight;
use super::raw::{Origin, too_long};
use crate::malformed::{OnMalformed, Problem};
use crate::records::{Layout, Text};
use crate::rejects::PassId;
use crate::text::printable;
use crate::{Error, InputSet, Result};

/// Whole records of one input.
pub struct Block<'b> {
    pub text: Text<'b>,
    pub layout: &'b Arc<Layout>,
    /// True if its last terminator was added here, because the input ended without one.
    pub unterminated: bool,
    /// Blocks are numbered from 0 without gaps; in an ordered pass, in the order of the input.
    pub number: u64,
    pub input: usize,
    /// The bytes of that input which it stands for, after decoding; 0 if it comes from a spool.
    pub input_bytes: u64,
    /// In an ordered pass, the positions in all earlier blocks, and in this one. Each line has one,
    /// or in a JSON array each element.
    pub position: u64,
    pub positions: u64,
    /// True if it has a CR, and is text in which that may be part of a line end.
    pub has_cr: bool,
    /// In an ordered pass, the number of the first block so far for which that is true.
    pub first_with_cr: Option<u64>,
    /// In [`ScanOrder::Output`](super::ScanOrder::Output), what must be written before its records.
    pub heading: &'b [u8],
    pub(super) origin: &'b Origin,
    pub(super) pass: Option<PassId>,
    pub(super) input_set: &'b InputSet<'b>,
    pub(super) in_flight: &'b InFlight,
}

impl Block<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.text.padded[..self.text.len]
    }

    /// The number in its input, from 1, of the line that follows `lines` of this block.
    pub fn line_number(&self, lines: usize) -> Option<u64> {
        Some(self.origin.lines_before(self.text.terminator).ok()? + lines as u64 + 1)
    }

    /// The error for the record that follows `lines` of this block.
    pub fn error(&self, lines: usize, problem: impl Display) -> Error {
        self.input_set.error(self.input, self.line_number(lines), problem)
    }

    /// Fails for the malformed `record` that follows `lines` of this block, unless the job skips
    /// such records. A pass that calls this must also call [`Block::accept`].
    #[cold]
    pub fn reject(
        &self,
        lines: usize,
        record: &[u8],
        problem: impl FnOnce() -> Problem,
    ) -> Result<()> {
        let Block { input_set, input, .. } = *self;
        if input_set.syntax.on_malformed == OnMalformed::Stop {
            return Err(self.error(lines, problem().with_advice()));
        }
        let counting = self.pass.filter(|&pass| input_set.rejects.count(pass, input, -1));
        let (Some(pass), OnMalformed::SetAside) = (counting, input_set.syntax.on_malformed) else {
            return Ok(());
        };
        self.wait_until_oldest()?;
        let line = self.line_number(lines).and_then(|line| input_set.line_in_file(input, line));
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let reason = input_set.worded(problem().reason().into());
        let [name, reason] = [input_set.name(input), reason.as_bytes()].map(printable);
        let (head, end) = (format!("{name}{line}\t{reason}\t"), [self.text.terminator]);
        let record = record.strip_suffix(&end).unwrap_or(record);
        input_set.rejects.set_aside(
            &input_set.context,
            pass,
            input,
            &[head.as_bytes(), record, &end],
        )
    }

    /// Counts well-formed records of this block, against which the malformed ones are weighed.
    pub fn accept(&self, records: u64) {
        if self.input_set.syntax.on_malformed != OnMalformed::Stop
            && let Some(pass) = self.pass
        {
            self.input_set.rejects.count(pass, self.input, records as i64);
        }
    }

    /// As [`Block::error`], for a record that needs room for `bytes`.
    pub fn too_long(&self, lines: usize, bytes: usize) -> Error {
        self.error(lines, too_long(self.input_set, "this record", bytes))
    }

    /// Waits until all earlier blocks are done. From then until it ends, this block alone may use
    /// the memory that is set aside for long records.
    pub fn wait_until_oldest(&self) -> Result<()> {
        self.in_flight.wait_until_oldest(&self.input_set.context, self.number)
    }
}
