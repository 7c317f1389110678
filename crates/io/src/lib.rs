//! Turns inputs into blocks of whole records, in parallel and within a budget, and writes output
//! files that appear whole or not at all.
//!
//! ```text
//! Inputs -> bytes (decompress, decode) -> records (lines, rows) -> Blocks
//! ```
//!
//! This crate is a part of `hashfold`, and promises no stable interface of its own.

#![forbid(unsafe_code)]

pub mod blocks;
mod bytes;
mod error;
pub mod findings;
mod heading;
mod input_set;
mod inputs;
pub mod malformed;
mod output;
mod pipeline;
pub mod records;
pub mod rejects;
mod resources;
mod size;
mod slice;
pub mod storage;
mod system;
pub mod text;
pub mod wording;

pub use error::{Error, ErrorKind, Result};
pub use heading::Heading;
pub use input_set::InputSet;
pub use inputs::Inputs;
pub use output::OutputFile;
pub use resources::{Geometry, Resources};
pub use size::Size;
pub use slice::FileSlice;
pub use text::UTF8_MARK;

/// What text is assumed to shrink by when it is compressed.
pub const COMPRESSION_RATIO: u64 = 6;
