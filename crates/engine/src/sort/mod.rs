//! The external sort of records, each a key and a tail, by key bytes and then tail bytes.
//!
//! It is a sample sort:
//!
//! 1. A [`Sorter`] chooses [splitters] from its first records, or from a sample.
//! 2. Each worker's [`SortWriter`] appends records to the [ranges] between those.
//! 3. Workers take the [`Sorted`] ranges in order, and sort one each in a [buffer]. Ranges that are
//!    too large for that are first divided again.
//!
//! Where splitters would not help, writers store sorted [runs], and step 3 is a [merge] of those.
//! That is so under a limit, for runs from other tasks, and for keys that a sample does not divide.

mod block;
mod buffer;
mod cutter;
mod key_range;
mod loser_tree;
mod merge;
mod normalized;
mod packing;
mod presorted;
mod queue;
mod ranges;
mod reader;
mod records;
mod runs;
mod sample;
mod sorted;
mod sorter;
mod splitters;
mod stream;
mod tasks;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

pub use key_range::KeyRange;
pub use normalized::Normalized;
pub use presorted::{Presorted, PresortedWriter};
pub use records::SortedRecords;
pub use sorted::{Sorted, SortedRanges};
pub use sorter::{SortWriter, Sorter};
pub use stream::RecordStream;

use crate::keys::Padded;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub key: Padded<'a>,
    pub tail: Padded<'a>,
}

impl Record<'_> {
    const EMPTY: Record<'static> = Record { key: Padded::EMPTY, tail: Padded::EMPTY };

    #[inline(always)]
    fn len(self) -> usize {
        self.key.len() + self.tail.len()
    }

    /// How many records it stands for, where duplicates are [counted](Duplicates::Count).
    #[inline(always)]
    pub fn count(self) -> u64 {
        if self.tail.is_empty() { 1 } else { Normalized::read_number(self.tail.bytes(), false).0 }
    }
}

/// What becomes of records with equal keys. Unless all are kept, they end up in one range.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Duplicates {
    #[default]
    Keep,
    /// Only the first is kept.
    Drop,
    /// They are added without tails. Any of them may become one whose tail is their number.
    Count,
}

#[derive(Clone, Copy, Default)]
pub struct SortOrder {
    /// Keys descend. Tails always ascend.
    pub descending: bool,
    pub duplicates: Duplicates,
    /// Only this many records are kept, from the start. Not where duplicates are counted.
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

    /// True if `key` is dropped as a duplicate. That key then becomes `previous`.
    #[inline(always)]
    fn drops<'a>(self, key: Padded<'a>, previous: &mut Option<Padded<'a>>) -> bool {
        self.duplicates == Duplicates::Drop
            && previous.replace(key).is_some_and(|previous| previous.equals(key))
    }

    /// What to XOR onto a key's prefix, so that prefixes ascend in this order.
    #[inline]
    fn flip(self) -> u128 {
        if self.descending { u128::MAX } else { 0 }
    }
}

/// How much of some records is known to be equal.
#[derive(Clone, Copy, Default)]
struct Depth {
    in_tail: bool,
    bytes: usize,
}

impl Depth {
    /// The key or the tail, whichever is being compared.
    #[inline(always)]
    fn part(self, record: Record<'_>) -> Padded<'_> {
        if self.in_tail { record.tail } else { record.key }
    }

    /// The depth of records that tie on the next `step` bytes and their length, with `record` one
    /// of them. `None` if they are equal.
    #[inline]
    fn past_tie(self, record: Record<'_>, step: usize) -> Option<Depth> {
        if self.part(record).len() > self.bytes + step {
            return Some(Depth { bytes: self.bytes + step, ..self });
        }
        (!self.in_tail).then_some(Depth { in_tail: true, bytes: 0 })
    }
}
