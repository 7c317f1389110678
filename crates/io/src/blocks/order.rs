use std::sync::Arc;

use super::{Origin, Piece};
use crate::records::Layout;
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
    /// The first input with a header.
    table: Option<(usize, Arc<Layout>)>,
}

impl Numbering {
    /// Returns the next piece's position, and leaves it a heading only if that is to be written.
    pub fn place(
        &mut self,
        piece: &mut Piece,
        lines: u64,
        order: Order,
        session: &Session<'_>,
    ) -> Result<u64> {
        let position = self.position;
        self.position += lines;
        if self.input.0 != piece.input {
            self.input = (piece.input, position);
        }
        if let Origin::Offset(..) = piece.origin {
            piece.origin = Origin::Line(position - self.input.1);
        }
        match (&*piece.layout, &self.table) {
            _ if order != Order::Output => piece.heading.clear(),
            (Layout::Table(_), None) => self.table = Some((piece.input, piece.layout.clone())),
            (Layout::Table(_), Some((_, first))) if *first == piece.layout => piece.heading.clear(),
            (Layout::Table(_), &Some((first, _))) => {
                let first = crate::text::printable(session.name(first));
                return Err(session.error(piece.input, None, tables_differ(&first)));
            }
            _ if piece.input > 0 => piece.heading.clear(),
            _ => {}
        }
        Ok(position)
    }
}

pub fn tables_differ(first: &str) -> String {
    format!("its columns or separator differ from those of {first}, so their rows cannot be mixed")
}
