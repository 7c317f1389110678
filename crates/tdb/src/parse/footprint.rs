//! An upper bound on the memory that oxttl holds for Turtle and TriG.
//!
//! oxttl has no limit of its own. It keeps every prefix, and for each open bracket the subject and
//! the predicate before it. That memory comes out of the room for copies of a long record, so the
//! bound is given as the record length for which the budget must be planned.

use hashfold_io::InputSet;

use super::tokens::{Kind, Token};

/// The parser's memory, in multiples of the longest record allowed.
pub(super) const ROOM_IN_RECORDS: usize = 3;
/// How many copies of the input's longest record it holds.
const RECORD_COPIES: usize = 2;
/// What oxttl's stacks take for an open bracket, beside the text of its terms.
const BRACKET_BYTES: usize = 1024;
/// oxttl frees only one of a triple's reifiers, and leaks this much for each other one.
const REIFIER_BYTES: usize = 128;

#[derive(Default)]
pub(super) struct Footprint {
    statement: OpenStatement,
    reifier_bytes: usize,
    longest_record: usize,
    /// The most that brackets and reifiers have held.
    peak_bytes: usize,
}

/// The sizes seen since the last dot outside of brackets.
#[derive(Default)]
struct OpenStatement {
    depth: usize,
    /// The total length of its IRIs and blank nodes.
    name_bytes: usize,
    longest_name: usize,
    longest_literal: usize,
    /// The length of all terms since the last comma or semicolon, which bounds the object's.
    object_bytes: usize,
    /// The number of open `{|`. Each holds on to an object.
    annotations: usize,
    longest_annotated: usize,
    has_reifier: bool,
    /// True if the next name is a reifier that oxttl will leak.
    leaks_next_name: bool,
}

impl Footprint {
    /// `term_bytes` bounds the length of the token's term, once a name or IRI is expanded.
    #[inline]
    pub fn add(&mut self, token: Token<'_>, term_bytes: usize) {
        let now = &mut self.statement;
        match (token.kind, token.text) {
            (Kind::Iri | Kind::Name, _) => {
                now.name_bytes += term_bytes;
                now.object_bytes += term_bytes;
                now.longest_name = now.longest_name.max(term_bytes);
                if std::mem::take(&mut now.leaks_next_name) {
                    self.reifier_bytes += term_bytes;
                }
            }
            (Kind::String | Kind::Number | Kind::AtWord, _) => {
                now.object_bytes += term_bytes;
                now.longest_literal = now.longest_literal.max(term_bytes);
            }
            (Kind::Punct, b"[" | b"(" | b"<<" | b"<<(") => now.depth += 1,
            (Kind::Punct, b"]" | b")" | b">>" | b")>>") => now.depth = now.depth.saturating_sub(1),
            (Kind::Punct, b"{|") => {
                (now.depth, now.annotations) = (now.depth + 1, now.annotations + 1);
                now.longest_annotated =
                    now.longest_annotated.max(std::mem::take(&mut now.object_bytes));
            }
            (Kind::Punct, b"|}") => {
                now.depth = now.depth.saturating_sub(1);
                now.annotations = now.annotations.saturating_sub(1);
            }
            (Kind::Punct, b"~") => {
                now.leaks_next_name = std::mem::replace(&mut now.has_reifier, true);
                self.reifier_bytes += REIFIER_BYTES * usize::from(now.leaks_next_name);
            }
            (Kind::Punct, b"," | b";") => {
                now.object_bytes = 0;
                now.has_reifier &= now.annotations > 0;
            }
            (Kind::Punct, b"." | b"}") if now.depth == 0 => return *now = OpenStatement::default(),
            _ => return,
        }
        self.peak_bytes = self.peak_bytes.max(self.reifier_bytes + now.held_bytes());
        self.longest_record = self.longest_record.max(now.quad_name_bytes() + now.longest_literal);
    }

    /// Counts a line, or a multi-line string, of this length.
    pub fn add_record(&mut self, bytes: usize) {
        self.longest_record = self.longest_record.max(bytes);
    }

    /// The record length to plan for, if the prefixes and the base take `declared_bytes`.
    pub fn record_bytes(&self, declared_bytes: usize) -> usize {
        let bytes = declared_bytes + self.peak_bytes + RECORD_COPIES * self.longest_record;
        bytes.div_ceil(ROOM_IN_RECORDS)
    }
}

impl OpenStatement {
    /// A bound on one quad's names. With its literal they count as a record, on however many lines.
    fn quad_name_bytes(&self) -> usize {
        self.name_bytes.min(4 * self.longest_name)
    }

    fn held_bytes(&self) -> usize {
        let names =
            (self.name_bytes - self.quad_name_bytes()).min(2 * self.depth * self.longest_name);
        self.depth * BRACKET_BYTES + names + self.annotations * self.longest_annotated
    }
}

/// Ends a message with the budget that allows records of `record_bytes`.
pub(super) fn needs_memory(inputs: &InputSet<'_>, record_bytes: usize) -> String {
    match inputs.budget_for_record(record_bytes) {
        Some(budget) => format!("too much for the budget; it needs --memory {budget}"),
        None => "too much for any budget".into(),
    }
}
