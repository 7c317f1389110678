//! Counts, ranks, dedupes, intersects, joins and sorts records, however many there are.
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
//! | to | use |
//! |---|---|
//! | read paths, readers or iterators of keys | [`Inputs`] |
//! | choose the key | [`Job::key`], or [`Job::key_fn`] for a closure |
//! | order by numbers or times | a type after a part's name: see [`Key`] |
//! | take only some records | [`Job::filter`], [`Job::grep`] |
//! | go through counted keys | [`Ranking`], which iterates |
//! | take records in code, or write a file safely | [`EachRecord`], [`OutputFile`] |
//! | follow a job, or end it | [`Job::progress`], [`Job::cancellation`] |
//! | store a job, or send it elsewhere | [`Spec`] |
//! | learn the file, the line and the cause of a failure | [`Error`] |
//!
//! The settings mean what the options of the `hashfold` command do.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod commands;
mod execution;
mod job;
mod select;
mod settings;
mod sink;
mod source;
mod spec;
mod stats;
mod types;

pub use commands::Command;
pub use commands::count::Rank;
pub use commands::join::Join;
pub use commands::keep::{Keep, Matches};
pub use commands::sort::Sort;
pub use hashfold_engine::{Cancellation, Phase, Progress, Snapshot};
pub use hashfold_io::{Error, ErrorKind, Inputs, OutputFile, Result};
pub use job::Job;
#[doc(hidden)]
pub use settings::Settings;
pub use settings::{GnuKeys, Key};
pub use sink::{EachRecord, Format, RankOrder, Ranking, RecordOutput, Row, Rows};
pub use spec::Spec;
pub use stats::Stats;
