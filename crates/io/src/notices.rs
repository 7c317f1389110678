//! What a user should be told about how the inputs were read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// There is at most one notice on each.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Topic {
    Header,
    JoinedFiles,
    ReadAsLines,
}

/// For each topic, the first input that it concerns and the notice, whichever was read first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Notices(BTreeMap<Topic, (usize, String)>);

impl Notices {
    pub(crate) fn add(&mut self, topic: Topic, input: usize, text: impl FnOnce() -> String) {
        if self.0.get(&topic).is_none_or(|(earlier, _)| input < *earlier) {
            self.0.insert(topic, (input, text()));
        }
    }

    /// Adds the notices of inputs that all come later.
    pub fn append(&mut self, later: Notices) {
        for (topic, notice) in later.0 {
            self.0.entry(topic).or_insert(notice);
        }
    }

    pub fn into_lines(self) -> impl Iterator<Item = String> {
        self.0.into_values().map(|(_, text)| text)
    }
}
