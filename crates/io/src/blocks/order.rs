use std::sync::Arc;

use super::{Origin, RawBlock};
use crate::records::{Framing, InputFormat, Layout, Syntax};
use crate::{InputSet, Result};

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
    /// The current input, and its first position.
    input: (usize, u64),
    /// The first input with a header or a record.
    first: Option<(usize, Arc<Layout>)>,
}

impl Numbering {
    /// Returns the next piece's position, and leaves it a heading only if that is to be written.
    pub fn place(
        &mut self,
        raw: &mut RawBlock,
        positions: u64,
        order: ScanOrder,
        session: &InputSet<'_>,
    ) -> Result<u64> {
        let position = self.position;
        self.position += positions;
        if self.input.0 != raw.input {
            self.input = (raw.input, position);
        }
        if let Origin::Offset(..) = raw.origin {
            raw.origin = Origin::Line(position - self.input.1);
        }
        let framing = raw.layout.framing();
        let is_empty = framing == Framing::None && raw.bytes.is_empty();
        match &self.first {
            _ if order != ScanOrder::Output => raw.heading.clear(),
            // An empty input goes with any other, and only the first has its mark written.
            _ if is_empty && raw.input > 0 => raw.heading.clear(),
            _ if is_empty => {}
            None => {
                self.first = Some((raw.input, raw.layout.clone()));
                if raw.input > 0 && framing == Framing::None {
                    raw.heading.clear();
                }
            }
            Some((_, first)) if first.framing() == framing => raw.heading.clear(),
            Some((first, _)) => {
                let first = crate::text::printable(session.name(*first));
                return Err(session.error(
                    raw.input,
                    None,
                    cannot_be_mixed(&session.syntax, &first),
                ));
            }
        }
        Ok(position)
    }
}

/// The error for an input whose records cannot be written after those of `first`.
pub fn cannot_be_mixed(syntax: &Syntax, first: &str) -> String {
    match syntax.format {
        InputFormat::Json { .. } => {
            format!("only one of it and {first} is a JSON array, so their records cannot be mixed")
        }
        _ => format!(
            "its columns or separator differ from those of {first}, so their rows cannot be mixed"
        ),
    }
}
