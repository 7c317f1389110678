use std::sync::Arc;

use super::{Origin, Piece};
use crate::records::{Format, Framing, Layout, Syntax};
use crate::{Result, Session};

/// How much a pass cares for the order of its blocks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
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
        piece: &mut Piece,
        positions: u64,
        order: Order,
        session: &Session<'_>,
    ) -> Result<u64> {
        let position = self.position;
        self.position += positions;
        if self.input.0 != piece.input {
            self.input = (piece.input, position);
        }
        if let Origin::Offset(..) = piece.origin {
            piece.origin = Origin::Line(position - self.input.1);
        }
        let framing = piece.layout.framing();
        let is_empty = framing == Framing::None && piece.bytes.is_empty();
        match &self.first {
            _ if order != Order::Output => piece.heading.clear(),
            // An empty input goes with any other, and only the first has its mark written.
            _ if is_empty && piece.input > 0 => piece.heading.clear(),
            _ if is_empty => {}
            None => {
                self.first = Some((piece.input, piece.layout.clone()));
                if piece.input > 0 && framing == Framing::None {
                    piece.heading.clear();
                }
            }
            Some((_, first)) if first.framing() == framing => piece.heading.clear(),
            Some((first, _)) => {
                let first = crate::text::printable(session.name(*first));
                return Err(session.error(
                    piece.input,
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
        Format::Json { .. } => {
            format!("only one of it and {first} is a JSON array, so their records cannot be mixed")
        }
        _ => format!(
            "its columns or separator differ from those of {first}, so their rows cannot be mixed"
        ),
    }
}
