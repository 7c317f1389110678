//! One input, and the counts of what inputs hold.

use serde::{Deserialize, Serialize};

use crate::{Load, RdfSyntax};

/// What the parsers need to know of one input.
#[derive(Clone, Copy)]
pub(super) struct Document<'a> {
    pub load: &'a Load,
    pub syntax: RdfSyntax,
    /// Keeps its blank nodes apart from those of other inputs.
    pub scope: usize,
    pub record_bytes: usize,
    pub is_strict: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub input_bytes: u64,
    pub triples: u64,
    pub quads: u64,
    pub bad_lines: u64,
    pub warnings: u64,
    /// The slots of the largest segment.
    pub most_slots: usize,
}

impl Counts {
    pub fn statements(&self) -> u64 {
        self.triples + self.quads
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.input_bytes += other.input_bytes;
        self.triples += other.triples;
        self.quads += other.quads;
        self.bad_lines += other.bad_lines;
        self.warnings += other.warnings;
        self.most_slots = self.most_slots.max(other.most_slots);
    }
}
