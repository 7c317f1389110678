//! What reading some inputs has shown, apart from their records.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::records::table::check_column_order;
use crate::{Error, Result};

/// A job gives at most one notice on each topic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Topic {
    Header,
    JoinedFiles,
    ReadAsLines,
}

/// Inputs may be read in any order, so each finding has its input's index, and the first stays.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    notices: BTreeMap<Topic, (usize, String)>,
    /// The first table's index, name and columns, where whole rows are the keys.
    columns: Option<(usize, String, Vec<String>)>,
}

impl Findings {
    pub(crate) fn add_notice(&mut self, topic: Topic, input: usize, text: impl FnOnce() -> String) {
        if self.notices.get(&topic).is_none_or(|(earlier, _)| input < *earlier) {
            self.notices.insert(topic, (input, text()));
        }
    }

    /// Fails if another table has these columns in another order, as its rows would never match.
    pub(crate) fn add_table(
        &mut self,
        input: usize,
        name: String,
        columns: Vec<String>,
    ) -> Result<()> {
        let is_first = self.columns.as_ref().is_none_or(|(other, ..)| input < *other);
        if let Some((_, other_name, other)) = &self.columns {
            let later = if is_first { other_name } else { &name };
            check_column_order(other, &columns).map_err(|it| Error::input(later, None, it))?;
        }
        if is_first {
            self.columns = Some((input, name, columns));
        }
        Ok(())
    }

    /// Adds the findings of inputs that all come later.
    pub fn append(&mut self, later: Findings) -> Result<()> {
        for (topic, (_, text)) in later.notices {
            self.add_notice(topic, usize::MAX, || text);
        }
        later.columns.map_or(Ok(()), |(_, name, columns)| self.add_table(usize::MAX, name, columns))
    }

    /// What a user should be told, a line each.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.notices.values().map(|(_, text)| text.clone())
    }

    pub fn has_columns(&self) -> bool {
        self.columns.is_some()
    }

    /// The names of the first table's columns, where whole rows are the keys.
    pub fn into_columns(self) -> Option<Vec<String>> {
        self.columns.map(|(_, _, columns)| columns)
    }
}
