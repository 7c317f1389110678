//! Bytes that lie in memory while there is room, and on disk when there is not.

mod background;
mod chain;
mod compression;
mod extents;
mod frames;
mod spill;

pub use chain::{Chain, Cursor};
pub use compression::Compress;
pub(crate) use compression::SpillCompression;
pub(crate) use frames::{MOST_FRAME_BYTES, compressor_bytes};
pub(crate) use spill::SpillFiles;
