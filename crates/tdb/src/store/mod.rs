//! The files of a database. All numbers in them are big-endian.

mod draft;
mod file;
mod folder;
mod stats;
mod term_file;
mod tree;

pub(crate) use folder::DatabaseDir;
pub(crate) use stats::Predicates;
pub(crate) use term_file::TermFile;
pub(crate) use tree::{Tree, TreeLayout};

/// A tree of statements, as tuples of ids in the order of its name.
pub(crate) struct Index {
    pub name: &'static str,
    /// The names of its phases.
    pub sorting: &'static str,
    pub writing: &'static str,
    /// Where a statement has each of its ids: subject 0, predicate 1, object 2, graph 3.
    pub places: &'static [usize],
}

macro_rules! index {
    ($name:literal, $places:expr) => {
        Index {
            name: $name,
            sorting: concat!("sorting ", $name),
            writing: concat!("writing ", $name),
            places: &$places,
        }
    };
}

impl Index {
    /// Three for the default graph, and six for the named ones.
    pub const ALL: [Index; 9] = [
        index!("SPO", [0, 1, 2]),
        index!("POS", [1, 2, 0]),
        index!("OSP", [2, 0, 1]),
        index!("GSPO", [3, 0, 1, 2]),
        index!("GPOS", [3, 1, 2, 0]),
        index!("GOSP", [3, 2, 0, 1]),
        index!("SPOG", [0, 1, 2, 3]),
        index!("POSG", [1, 2, 0, 3]),
        index!("OSPG", [2, 0, 1, 3]),
    ];

    pub fn has_graph(&self) -> bool {
        self.places.len() == 4
    }

    pub fn layout(&self) -> TreeLayout {
        if self.has_graph() { TreeLayout::QUADS } else { TreeLayout::TRIPLES }
    }
}
