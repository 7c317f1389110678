//! The external sort of records, each a key and a tail, by key bytes and then tail bytes.
//!
//! 1. Each worker's [`SortWriter`] fills a buffer, sorts it and stores it as a run of blocks.
//! 2. While there are more runs than memory can merge, some are merged into longer ones.
//! 3. The merge cuts the runs into ranges of keys. Workers merge a [`MergedRange`] each, and their
//!    output is joined in order.

mod block;
mod buffer;
mod cutter;
mod loser_tree;
mod merge;
mod normalized;
mod packing;
mod range;
mod runs;

use std::cmp::Ordering;

pub use loser_tree::MergedRange;
pub use merge::{Merge, RecordStream};
pub use normalized::Normalized;
pub use range::KeyRange;
pub use runs::{SortWriter, Sorter};

use crate::keys::Padded;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub key: Padded<'a>,
    pub tail: Padded<'a>,
}

#[derive(Clone, Copy, Default)]
pub struct SortOrder {
    /// Keys descend. Tails always ascend.
    pub descending: bool,
    /// Only the first record of each key is kept.
    pub unique: bool,
    /// Only this many records are kept, from the start. Not for a unique order.
    pub limit: Option<u64>,
}

impl SortOrder {
    #[inline]
    fn compare_keys(self, left: Padded<'_>, right: Padded<'_>) -> Ordering {
        if self.descending { right.compare(left) } else { left.compare(right) }
    }

    #[inline]
    fn compare(self, left: Record<'_>, right: Record<'_>) -> Ordering {
        self.compare_keys(left.key, right.key).then_with(|| left.tail.compare(right.tail))
    }

    /// True if a unique order drops `key`. That key then becomes `previous`.
    #[inline(always)]
    fn drops<'a>(self, key: Padded<'a>, previous: &mut Option<Padded<'a>>) -> bool {
        self.unique && previous.replace(key).is_some_and(|previous| previous.equals(key))
    }

    /// What to XOR onto a key's prefix, so that prefixes ascend in this order.
    #[inline]
    fn flip(self) -> u128 {
        if self.descending { u128::MAX } else { 0 }
    }
}
