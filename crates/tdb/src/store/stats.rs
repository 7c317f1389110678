//! `stats.opt`: how many statements each predicate has, by which Jena orders joins.

use std::collections::BTreeMap;
use std::fmt::Write;

use hashfold_io::Result;

use super::{DatabaseDir, Index, TermFile};
use crate::terms::{Term, record};

/// Beyond this the rarer half is dropped, and Jena gets one count for all of those.
const MOST_PREDICATES: usize = 20_000;
const LONGEST_IRI: usize = 1024;

/// The number of statements in all graphs, by predicate id.
#[derive(Default)]
pub(crate) struct Predicates {
    counts: BTreeMap<u64, u64>,
    current: (u64, u64),
    total: u64,
    largest_dropped: u64,
}

impl Predicates {
    /// Counts records of an index, if it is ordered by predicate.
    pub fn see(&mut self, index: &Index, records: &[u8]) {
        if !index.name.starts_with('P') {
            return;
        }
        for record in records.chunks(index.layout().record_bytes) {
            let predicate = u64::from_be_bytes(*record.first_chunk().expect("a record has ids"));
            if predicate != self.current.0 {
                self.end_predicate();
            }
            self.current = (predicate, self.current.1 + 1);
        }
    }

    fn end_predicate(&mut self) {
        let (predicate, count) = std::mem::take(&mut self.current);
        if count > 0 {
            *self.counts.entry(predicate).or_default() += count;
            self.total += count;
        }
        if self.counts.len() > MOST_PREDICATES {
            let mut counts: Vec<_> = self.counts.values().copied().collect();
            self.largest_dropped =
                self.largest_dropped.max(*counts.select_nth_unstable(MOST_PREDICATES / 2).1);
            self.counts.retain(|_, count| *count > self.largest_dropped);
        }
    }

    pub fn write(mut self, folder: &DatabaseDir, terms: &TermFile) -> Result<()> {
        self.end_predicate();
        let (file, mut written) = (folder.create("stats.opt")?, 0);
        let mut put = |text: &mut String| {
            file.write_at(text.as_bytes(), written)?;
            written += std::mem::take(text).len() as u64;
            Result::<()>::Ok(())
        };
        let mut text = format!("(stats\n  (meta (count {}))\n", self.total);
        for (&id, &count) in &self.counts {
            let bytes = terms.record_at(id)?;
            // One IRI that Jena cannot read back would keep it from opening the database.
            let iri = match record::read(&mut &bytes[..]) {
                Some(Term::Iri(iri)) if iri.len() <= LONGEST_IRI => {
                    str::from_utf8(iri).ok().filter(|&iri| oxiri::Iri::parse(iri).is_ok())
                }
                _ => None,
            };
            match iri {
                Some(iri) => {
                    writeln!(text, "  (<{iri}> {count})").expect("a string takes any text")
                }
                None => self.largest_dropped = self.largest_dropped.max(count),
            }
            if text.len() > 64 << 10 {
                put(&mut text)?;
            }
        }
        put(&mut format!("{text}  (other {}))\n", self.largest_dropped))
    }
}
