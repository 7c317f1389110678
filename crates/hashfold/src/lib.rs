//! Counts, ranks, dedupes, intersects and sorts records, however many there are.
//!
//! Results are exact: no hash ever stands in for a key. A [`Job`] stays within its memory budget,
//! and puts what does not fit in temporary files that vanish with it.
//!
//! ```
//! use hashfold::{Format, Inputs, Job};
//!
//! # let dir = tempfile::tempdir()?;
//! # let log = dir.path().join("queries.log");
//! std::fs::write(&log, "tea\ncoffee\ntea\n")?;
//!
//! let mut table = Vec::new();
//! Job::new().memory(64 << 20).count(Inputs::paths([&log]))?.write(Format::Tsv, &mut table)?;
//! assert_eq!(table, b"2\ttea\n1\tcoffee\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Inputs are paths, readers or iterators of keys: see [`Inputs`]. The options mean what those of
//! the `hashfold` command do, and errors name them as the command does.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod array;
mod counting;
mod filter;
mod heading;
mod job;
mod keeping;
mod number;
mod places;
mod run;
mod sample;
mod select;
mod sort;
#[doc(hidden)]
pub mod stages;
mod survey;
mod tally;

pub use counting::{Format, Rank, RankOrder, Ranking};
pub use hashfold_io::{Error, ErrorKind, Inputs, OutputFile, Phase, Progress, Result, Snapshot};
pub use job::Job;
pub use keeping::{Keep, Matches};
pub use run::Stats;
pub use select::Key;
pub use sort::Sort;
