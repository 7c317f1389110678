//! Bytes that lie in memory while there is room, and on disk when there is not.

mod chain;
mod spill;

pub use chain::{Chain, Cursor};
pub(crate) use spill::SpillFiles;
