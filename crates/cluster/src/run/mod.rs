//! A run: what one task leaves for the next stage. Numbers are little-endian.
//!
//! | part | content |
//! |---|---|
//! | frames | in the scatter, a preface on malformed records, which is not in the index |
//! | frames | the records, in ascending order of key, or descending for a reversed sort |
//! | frames | a record whose tail is the task's receipt, as JSON; then the index |
//! | footer | [`MAGIC`], where the receipt's frame starts, the lineage, and a checksum of those |
//!
//! A frame is a checksum (8 bytes), its length as stored and unpacked (4 each), and an LZ4 block.
//! A record is the lengths of its key and tail, as LEB128, and then those; a long one goes on in
//! the next frames. The index has a record for some frames that start with one: the start of that
//! key, and the frame's offset. Checksums are seeded by job, task and offset, so a frame that has
//! strayed is found out too.

mod reader;
mod writer;

use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};

pub use reader::RunReader;
pub use writer::{Chunks, RunWriter};

/// The version of all that a work folder holds. Raise it when a plan, a run or a receipt changes
/// its layout or its meaning, since builds that differ in that must not share a job.
pub(crate) const FORMAT: u8 = 2;

pub const MAGIC: [u8; 8] = [b'h', b'a', b's', b'h', b'f', b'o', b'l', FORMAT];

const FRAME_HEADER: usize = 16;
const FOOTER_BYTES: usize = 32;
/// A frame ends with the record that takes it to half of this, or else when it is full.
const FRAME_BYTES: usize = 128 << 10;

fn checksum(seed: u64, offset: u64, bytes: &[u8]) -> u64 {
    rapidhash_v3_seeded(bytes, &RapidSecrets::seed(seed.wrapping_add(offset)))
}
