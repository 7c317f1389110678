//! Bytes that lie in memory while there is room, and on disk when there is not.

mod chain;
mod compression;
mod errands;
mod extents;
mod frames;
mod leftovers;
mod spill;

pub use chain::{Chain, Cursor};
pub use compression::Compress;
pub(crate) use compression::Compression;
pub(crate) use frames::compressor_bytes;
pub use leftovers::{Leftover, nameless_file, remove_leftovers};
pub(crate) use spill::SpillFiles;
