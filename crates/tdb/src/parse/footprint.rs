//! An upper bound on the memory that the library's parser holds for Turtle and TriG.
//!
//! The library has no limit of its own. It keeps every prefix, and for each open bracket the
//! subject and the predicate before it. That memory comes out of the room for copies of a long
//! record, so the bound is given as the length of record for which the budget must be planned.

use hashfold_io::InputSet;

use super::tokens::{Kind, Token};

/// The room, in records of the greatest length.
pub(super) const ROOM_IN_RECORDS: usize = 3;
/// How much of that the longest record of the input itself takes, in copies.
const RECORD_COPIES: usize = 2;
/// What the library's stacks take for an open bracket, beside the text of its terms.
const BRACKET_BYTES: usize = 1024;
/// The library never frees a triple's reifiers but for one.
const REIFIER_BYTES: usize = 128;

#[derive(Default)]
pub(super) struct Footprint {
    statement: Statement,
    reifier_bytes: usize,
    longest_record: usize,
    /// The most that brackets and reifiers have held.
    peak_bytes: usize,
}

/// All since the last dot outside of brackets.
#[derive(Default)]
struct Statement {
    depth: usize,
    /// Of its IRIs and blank nodes: the sum of their lengths, and the greatest.
    name_bytes: usize,
    longest_name: usize,
    longest_literal: usize,
    /// The length of all terms since the last comma or semicolon, among which is the object.
    object_bytes: usize,
    /// The open `{|`, each of which also holds an object, and the longest such object.
    annotations: usize,
    longest_annotated: usize,
    has_reifier: bool,
    /// Whether the next name is a reifier that the library will not free.
    expects_spare_reifier: bool,
}

impl Footprint {
    /// `term_bytes` is at least the length of the token's term, once a name or IRI is expanded.
    #[inline]
    pub fn see(&mut self, token: Token<'_>, term_bytes: usize) {
        let now = &mut self.statement;
        match (token.kind, token.text) {
            (Kind::Iri | Kind::Name, _) => {
                now.name_bytes += term_bytes;
                now.object_bytes += term_bytes;
                now.longest_name = now.longest_name.max(term_bytes);
                if std::mem::take(&mut now.expects_spare_reifier) {
                    self.reifier_bytes += term_bytes;
                }
            }
            (Kind::String | Kind::Number | Kind::AtWord, _) => {
                now.object_bytes += term_bytes;
                now.longest_literal = now.longest_literal.max(term_bytes);
            }
            (Kind::Mark, b"[" | b"(" | b"<<" | b"<<(") => now.depth += 1,
            (Kind::Mark, b"]" | b")" | b">>" | b")>>") => now.depth = now.depth.saturating_sub(1),
            (Kind::Mark, b"{|") => {
                (now.depth, now.annotations) = (now.depth + 1, now.annotations + 1);
                now.longest_annotated =
                    now.longest_annotated.max(std::mem::take(&mut now.object_bytes));
            }
            (Kind::Mark, b"|}") => {
                now.depth = now.depth.saturating_sub(1);
                now.annotations = now.annotations.saturating_sub(1);
            }
            (Kind::Mark, b"~") => {
                now.expects_spare_reifier = std::mem::replace(&mut now.has_reifier, true);
                self.reifier_bytes += REIFIER_BYTES * usize::from(now.expects_spare_reifier);
            }
            (Kind::Mark, b"," | b";") => {
                now.object_bytes = 0;
                now.has_reifier &= now.annotations > 0;
            }
            (Kind::Mark, b"." | b"}") if now.depth == 0 => return *now = Statement::default(),
            _ => return,
        }
        self.peak_bytes = self.peak_bytes.max(self.reifier_bytes + now.held_bytes());
        self.longest_record = self.longest_record.max(now.quad_name_bytes() + now.longest_literal);
    }

    /// Notes the length of a line, or of a string of several lines.
    pub fn see_record(&mut self, bytes: usize) {
        self.longest_record = self.longest_record.max(bytes);
    }

    /// The length of record for which the budget must be planned, if the prefixes and the base take
    /// `declared_bytes`.
    pub fn record_bytes(&self, declared_bytes: usize) -> usize {
        let bytes = declared_bytes + self.peak_bytes + RECORD_COPIES * self.longest_record;
        bytes.div_ceil(ROOM_IN_RECORDS)
    }
}

impl Statement {
    /// The names of one quad. With its literal they count as a record, on however many lines.
    fn quad_name_bytes(&self) -> usize {
        self.name_bytes.min(4 * self.longest_name)
    }

    fn held_bytes(&self) -> usize {
        let names =
            (self.name_bytes - self.quad_name_bytes()).min(2 * self.depth * self.longest_name);
        self.depth * BRACKET_BYTES + names + self.annotations * self.longest_annotated
    }
}

/// The end of a message about something that needs a plan for records of `record_bytes`.
pub(super) fn needs_memory(session: &InputSet<'_>, record_bytes: usize) -> String {
    match session.budget_for_record(record_bytes) {
        Some(budget) => format!("too much for the budget; it needs --memory {budget}"),
        None => "too much for any budget".into(),
    }
}
