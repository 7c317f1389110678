//! The two primitives under every hashfold command, both under a hard memory cap.
//!
//! - The **hash fold** ([`fold`]) brings equal keys together: records are scattered to partitions
//!   by hash, and each partition is folded in a table of its own.
//! - The **external sort** ([`sort`]) orders records: sorted runs, then a parallel merge.
//!
//! The engine knows nothing of flags or file formats. It is the `hashfold` crate's foundation and
//! promises no stable interface of its own.

#![deny(unsafe_code)]

mod context;
mod crew;
mod error;
pub mod fold;
pub mod keys;
pub mod leftovers;
mod lock;
pub mod memory;
mod plan;
mod progress;
pub mod sequencer;
pub mod serial;
pub mod sink;
pub mod sort;
pub mod store;

pub use context::Context;
pub use crew::Recruit;
pub use error::{Error, Result};
pub use lock::lock;
pub use plan::Plan;
pub use progress::{Cancellation, Phase, Progress, Snapshot};
