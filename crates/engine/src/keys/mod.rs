//! Keys in batches. Work on a key of up to [`PADDING`] bytes has no branch on its length: it
//! reads a fixed window and masks off what lies past the key's end.

mod batch;
mod byte_stats;
mod find;
mod hash;
mod padded;
mod selection;
mod simd;
mod vectors;

pub use batch::Batch;
pub(crate) use batch::with_width;
pub use byte_stats::ByteStats;
pub use find::{
    Needle, bits_in_range, bits_of, find_any, find_control_or, find_in, find_non_digit,
    has_control_or,
};
pub use hash::Hasher;
pub use padded::Padded;
pub use selection::{BATCH, Selection};
pub use simd::{CHUNK, Ends, Simd, store_bits};
pub(crate) use vectors::{Portable, Vectors, with_vectors};

/// How many readable bytes follow the data in every buffer that holds keys.
pub const PADDING: usize = 128;

/// Bytes in chunks of 16.
pub(crate) type Window<const N: usize> = [[u8; 16]; N];

#[inline(always)]
fn window<const N: usize>(bytes: &[u8]) -> &Window<N> {
    bytes[..N * 16].as_chunks().0.try_into().expect("N chunks were cut")
}

/// `len` bytes of ones, then zeros.
#[inline(always)]
pub(crate) fn mask<const N: usize>(len: usize) -> &'static Window<N> {
    static ONES_THEN_ZEROS: [[u8; PADDING]; 2] = [[0xff; PADDING], [0; PADDING]];
    window(&ONES_THEN_ZEROS.as_flattened()[PADDING - len..])
}
