//! The hash fold: brings all values of each key together.
//!
//! 1. **Scatter.** Each worker's [`Scatter`] hashes batches of keys, folds the hot ones in a small
//!    table, and appends the rest to [`Partitions`]. When memory runs out, the largest partition
//!    is folded in place if that has been paying, and otherwise spilled.
//! 2. **Fold.** Each worker's [`Folder`] takes one partition at a time into a [`HashTable`]. When the
//!    table is full it takes no new keys, and those are scattered again under a new seed. Every
//!    round thus finishes at least one key, whatever the hashes.
//!
//! Between the two, records are in the format of [`record`].

mod folder;
mod hot;
mod index;
mod partitions;
mod record;
mod scatter;
mod table;

pub use folder::{Folded, Folder, Folding};
pub use hot::HotKeys;
pub use partitions::Partitions;
pub use record::{RecordReader, append_table};
pub use scatter::Scatter;
pub use table::{Found, HashTable};

/// How the values of one key become its state. The order in which they arrive is not defined.
/// A [`Scatter`] that folds needs states to be values too.
pub trait Fold: Copy + Send + Sync {
    fn first(self, value: u64) -> u64 {
        value
    }

    /// Returns `None` on overflow.
    fn next(self, state: u64, value: u64) -> Option<u64>;
}

/// Adds up a key's values.
#[derive(Clone, Copy)]
pub struct Sum;

impl Fold for Sum {
    #[inline(always)]
    fn next(self, state: u64, value: u64) -> Option<u64> {
        state.checked_add(value)
    }
}
