//! The hash fold: radix-partitioned hash aggregation, which gives each key a state.
//!
//! 1. **Scatter.** Each worker's [`Scatter`] hashes batches of keys, aggregates the frequent ones
//!    in a small table, and appends the rest to [`Partitions`]. When memory runs out, the largest
//!    partition is compacted in place if that has been paying, and otherwise spilled.
//! 2. **Fold.** Each worker's [`Reducer`] takes one partition at a time into a [`HashTable`]. A
//!    full table takes no new keys, and those are scattered again under a new seed. Every round
//!    thus finishes at least one key, whatever the hashes.
//!
//! Between the two, records are in the format of [`record`]. A [`join`] uses the same partitions.

mod aggregate;
mod carried;
mod hot;
mod index;
mod join;
mod join_table;
mod partitions;
mod record;
mod reducer;
mod scatter;
mod table;

pub use aggregate::{Aggregate, Combine, Min, Sum};
pub use carried::Carried;
pub use hot::HotKeys;
pub use join::{JoinedPartition, Joiner, join};
pub use join_table::JoinTable;
pub use partitions::Partitions;
pub use reducer::{Groups, Reducer, fold};
pub use scatter::Scatter;
pub use table::{Found, HashTable};
