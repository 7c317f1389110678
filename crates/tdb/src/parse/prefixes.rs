//! The prefixes of all inputs, within a share of the budget.

use std::collections::BTreeMap;

use hashfold_engine::Plan;
use hashfold_io::{Error, ErrorKind, InputSet, Result};

use super::footprint::{ROOM_IN_RECORDS, needs_memory};

/// A prefix's overhead: in this map, and in oxttl's while that doubles.
const ENTRY_BYTES: usize = 480;

pub(crate) struct Prefixes {
    /// Each name's IRI, and the scope of the input that declared it last.
    map: BTreeMap<String, (String, usize)>,
    bytes: usize,
    room: usize,
}

impl Prefixes {
    pub fn new(plan: &Plan) -> Prefixes {
        let room = ROOM_IN_RECORDS * plan.record_bytes;
        Prefixes { map: BTreeMap::new(), bytes: 0, room }
    }

    /// The later of two declarations wins. One that does not fit is counted, but not stored.
    pub fn declare(&mut self, name: &str, iri: &str, scope: usize) {
        let cost = |iri: &str| ENTRY_BYTES + 2 * (name.len() + iri.len());
        let had_room = self.fit();
        self.bytes += cost(iri);
        let replaced = self.map.get(name).map_or(0, |(old, _)| cost(old));
        // Once a prefix has been left out, the count must stay above the room.
        self.bytes -= if had_room { replaced } else { replaced.min(cost(iri)) };
        if self.fit() {
            self.map.insert(name.into(), (iri.into(), scope));
        }
    }

    pub fn get(&self, name: &str, scope: usize) -> Option<&str> {
        self.map.get(name).filter(|entry| entry.1 == scope).map(|entry| &*entry.0)
    }

    /// The memory that all declarations take, or would take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Fails if a declaration was left out. The budget that it asks for is planned as for `inputs`.
    pub fn check<'a>(&self, inputs: impl FnOnce() -> Result<InputSet<'a>>) -> Result<()> {
        if self.fit() {
            return Ok(());
        }
        let needs = needs_memory(&inputs()?, self.bytes.div_ceil(ROOM_IN_RECORDS));
        Err(Error::new(ErrorKind::Input, format_args!("the prefixes of all inputs hold {needs}")))
    }

    fn fit(&self) -> bool {
        self.bytes <= self.room
    }

    pub fn into_list(self) -> Vec<(String, String)> {
        self.map.into_iter().map(|(name, (iri, _))| (name, iri)).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.map.iter().map(|(name, (iri, _))| (&**name, &**iri))
    }
}
