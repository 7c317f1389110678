//! Words for a part that no record has, which is a slip in the settings.

use super::{Finder, Selector};
use crate::select::tally::{Lack, Presence, Tally};
use crate::settings::Key;

const PATHS: &str = r"a path is names and indexes from the record's top, as in data.0.id, with \. for a dot in a name";

impl Selector {
    /// The problem with some records, if none of them has some part of the key.
    pub fn lack_in(&self, presence: Presence) -> Option<String> {
        presence.lack().map(|lack| match lack {
            Lack::Part(part) => self.no_record_has(part..part + 1),
            Lack::Key if self.key_pattern.is_some() => {
                "no record's key matches the pattern; check `Job::regex`".into()
            }
            Lack::Key => self.no_record_has(0..self.sources),
        })
    }

    /// A notice for a condition on a part that no record has. The result is right, but may surprise.
    pub fn untested_in(&self, tally: &Tally) -> Option<String> {
        let span = self.required() + tally.untested(self.filter.conditions.len())?;
        Some(format!("`Job::filter`: {}", self.no_record_has(span..span + 1)))
    }

    fn no_record_has(&self, spans: std::ops::Range<usize>) -> String {
        let (is_key, parts) = (spans.start < self.sources, &self.spans[spans]);
        let names: Vec<_> = parts.iter().map(|part| &*part.name).collect();
        let quoted = format!("'{}'", names.join("' and '"));
        match self.finder {
            Finder::Regex(_) => "no record matches the pattern; check `Key::Regex`".into(),
            Finder::Closure(_) if is_key => "`Job::key_fn` gives no record a key".into(),
            Finder::TableRow if is_key => "no record is a row of a table".into(),
            Finder::Json(_) if parts.iter().any(|part| part.given.contains(':')) => {
                format!(r"no record has {quoted}; {PATHS}, and \: for a colon that no type follows")
            }
            Finder::Json(_) => format!("no record has {quoted}; {PATHS}"),
            _ if matches!(self.options.key, Key::Columns(_)) => {
                format!("no row has a cell for {quoted}; check `Job::delimiter`")
            }
            _ => {
                let remedy = match self.options.delimiter.is_some() || self.options.csv {
                    true => "check `Key::Fields` and `Job::delimiter`",
                    false => "if blanks do not separate the fields, use `Job::delimiter`",
                };
                format!("no record has field {}; {remedy}", names.join(" and "))
            }
        }
    }
}
