//! Records of one file mostly differ only in their values. Comparing the text between the values
//! with an earlier record's is much faster than parsing it, and proves as much.

use hashfold_engine::keys::{Key, PADDING};

use super::{Fault, Parser, Paths};
use crate::select::Piece;

const MOST_TEXT_BYTES: usize = 4096;
const MOST_STEPS: usize = 256;
/// After this many records in a row that do not fit, the shape is learnt again.
const PATIENCE: u32 = 32;

/// One worker's idea of the next record.
pub(crate) struct Shape<'p> {
    paths: &'p Paths,
    /// The text before each value, and after the last.
    text: Vec<u8>,
    steps: Vec<Step<'p>>,
    /// The length of the text after the last value. `None` while there is no shape.
    closing: Option<usize>,
    /// The wanted objects that the shape has gone into.
    entered: Vec<&'p Paths>,
    misfits: u32,
}

/// Some fixed text, and then any value.
struct Step<'p> {
    text_len: usize,
    depth: usize,
    wanted: Option<&'p Paths>,
}

impl<'p> Shape<'p> {
    pub fn new(paths: &'p Paths) -> Shape<'p> {
        Shape {
            paths,
            text: Vec::new(),
            steps: Vec::new(),
            closing: None,
            entered: Vec::new(),
            misfits: 0,
        }
    }

    /// As [`Paths::find`]. All pieces must be `None`.
    #[inline]
    pub(in crate::select) fn find(
        &mut self,
        padded: &[u8],
        start: usize,
        end: usize,
        pieces: &mut [Option<Piece>],
    ) -> Result<(), Fault> {
        let parser = Parser { padded, end };
        if self.follow(parser, start, pieces).is_some() {
            self.misfits = 1;
            return Ok(());
        }
        pieces.fill(None);
        self.paths.find(padded, start, end, pieces)?;
        if self.misfits == 0 {
            self.learn(parser, start);
        }
        self.misfits = (self.misfits + 1) % PATIENCE;
        Ok(())
    }

    #[inline(always)]
    fn follow(
        &self,
        parser: Parser<'_>,
        mut at: usize,
        pieces: &mut [Option<Piece>],
    ) -> Option<()> {
        let (closing, mut compared) = (self.closing?, 0);
        let mut past_text = |at: usize, len: usize| {
            compared += len;
            (at + len <= parser.end
                && Key::new(parser.padded, at, len).equals(Key::new(
                    &self.text,
                    compared - len,
                    len,
                )))
            .then_some(at + len)
        };
        for step in &self.steps {
            at = past_text(at, step.text_len)?;
            at = match step.wanted {
                Some(node) => parser.wanted_value(node, at, step.depth, pieces),
                None => parser.value(at, step.depth),
            }
            .ok()?;
        }
        (past_text(at, closing)? == parser.end).then_some(())
    }

    /// The record must be JSON.
    #[cold]
    fn learn(&mut self, parser: Parser<'_>, start: usize) {
        self.text.clear();
        self.steps.clear();
        self.entered.clear();
        let mut copied = start;
        let learnt =
            self.learn_value(parser, Some(self.paths), parser.space(start), 0, &mut copied);
        self.closing = (learnt.is_ok() && parser.end - copied <= MOST_TEXT_BYTES)
            .then_some(parser.end - copied);
        self.text
            .extend_from_slice(&parser.padded[copied..][..self.closing.unwrap_or(0) + PADDING]);
    }

    /// The record up to `copied` is in the shape already. Fails if it cannot have one.
    fn learn_value(
        &mut self,
        parser: Parser<'_>,
        wanted: Option<&'p Paths>,
        at: usize,
        depth: usize,
        copied: &mut usize,
    ) -> Result<usize, Fault> {
        if parser.padded[at] == b'{' && wanted.is_none_or(|node| node.parts.is_empty()) {
            // A name that comes again undoes what was found under it, which no step would do.
            if wanted
                .is_some_and(|node| self.entered.iter().any(|&entered| std::ptr::eq(entered, node)))
            {
                return Err(Fault::At(at));
            }
            self.entered.extend(wanted);
            return parser.container(at, |name, at| {
                let mut children = wanted.iter().flat_map(|node| &node.children);
                let child = children
                    .find(|child| name.is_some_and(|name| parser.spells(name, &child.name)));
                self.learn_value(parser, child, at, depth + 1, copied)
            });
        }
        if self.steps.len() == MOST_STEPS || self.text.len() + at - *copied > MOST_TEXT_BYTES {
            return Err(Fault::At(at));
        }
        self.entered.extend(wanted);
        self.text.extend_from_slice(&parser.padded[*copied..at]);
        self.steps.push(Step { text_len: at - *copied, depth, wanted });
        *copied = parser.value(at, depth)?;
        Ok(*copied)
    }
}
