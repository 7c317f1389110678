use super::raw::{Origin, RawBlock};
use crate::heading::InputStart;
use crate::records::Framing;
use crate::text::printable;
use crate::{Heading, InputSet, Result};

/// How much a pass cares for the order of its blocks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScanOrder {
    /// Several inputs may be read at once.
    Any,
    /// Blocks know their positions.
    Numbered,
    /// Also, the records will be written: tables must agree, and a pipe's come as they arrive.
    Output,
}

/// What an ordered pass knows of the blocks so far.
#[derive(Default)]
pub(super) struct Numbering {
    position: u64,
    /// The current input, and its lines so far.
    input: usize,
    lines: u64,
    /// The number of the first block with a CR.
    pub first_with_cr: Option<u64>,
    pub heading: Heading,
}

impl Numbering {
    /// Returns the next block's position, and leaves it a heading only if that is to be written.
    pub fn place(
        &mut self,
        raw: &mut RawBlock,
        positions: u64,
        order: ScanOrder,
        input_set: &InputSet<'_>,
    ) -> Result<u64> {
        let position = self.position;
        self.position += positions;
        let lines = match raw.origin {
            Origin::Line(lines) => lines,
            Origin::Offset(..) if self.input == raw.input => self.lines,
            Origin::Offset(..) => 0,
        };
        (raw.origin, self.input, self.lines) = (Origin::Line(lines), raw.input, lines + positions);
        let framing = raw.layout.framing();
        let next = InputStart {
            heading: &raw.heading,
            header_bytes: raw.header_bytes,
            framing: (framing != Framing::None || !raw.bytes.is_empty()).then_some(framing),
            is_first_input: raw.input == 0,
        };
        let admit = || self.heading.admit(next, || printable(input_set.name(raw.input)));
        match (order == ScanOrder::Output).then(admit) {
            Some(Ok(true)) => {}
            Some(Err(problem)) => return Err(input_set.error(raw.input, None, problem)),
            Some(Ok(false)) | None => raw.heading.clear(),
        }
        Ok(position)
    }
}
