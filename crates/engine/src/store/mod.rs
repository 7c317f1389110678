//! Bytes that lie in memory while there is room, and on disk when there is not.

mod background;
mod chain;
mod chain_set;
mod compression;
mod extents;
mod frames;
mod spill;
mod victims;

pub use background::BackgroundIo;
pub use chain::{Chain, Cursor};
pub(crate) use chain_set::{ChainSet, SharedChain};
pub use compression::Compress;
pub(crate) use compression::SpillCompression;
pub(crate) use frames::compressor_bytes;
pub use frames::{FrameReader, FrameSource, FrameWriter, MOST_FRAME_BYTES};
pub(crate) use spill::SpillFiles;
pub(crate) use victims::{Spillable, Victims};
