//! Keys in batches. Work on a key of up to [`PADDING`] bytes has no branch on its length: it
//! reads a fixed window and masks off what lies past the key's end.

mod batch;
mod hash;
mod key;
mod picks;
mod split;
mod vectors;

pub(crate) use batch::with_width;
pub use batch::{BATCH, Batch};
pub use hash::Hasher;
pub use key::Key;
pub use picks::Picks;
pub use split::{Ends, Splitter};
pub(crate) use vectors::{Portable, Vectors, with_vectors};

use wide::u8x16;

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

/// The first place from `at` on that holds one of `bytes`. There must be one before the padding.
/// On fields of a few bytes this is several times as fast as `memchr`.
#[inline(always)]
pub fn find_any<const N: usize>(padded: &[u8], at: usize, bytes: [u8; N]) -> usize {
    find_where(padded, at, |chunk| {
        bytes.iter().fold(u8x16::ZERO, |found, &byte| found | chunk.simd_eq(u8x16::splat(byte)))
    })
}

/// As [`find_any`], and ASCII control characters are found too.
#[inline(always)]
pub fn find_control_or<const N: usize>(padded: &[u8], at: usize, bytes: [u8; N]) -> usize {
    find_where(padded, at, |chunk| {
        let controls = chunk.simd_eq(chunk.min(u8x16::splat(0x1f)));
        bytes.iter().fold(controls, |found, &byte| found | chunk.simd_eq(u8x16::splat(byte)))
    })
}

#[inline(always)]
fn find_where(padded: &[u8], mut at: usize, test: impl Fn(u8x16) -> u8x16) -> usize {
    loop {
        let &[low, high] = window::<2>(&padded[at..]);
        let (low, high) =
            (test(u8x16::from_array(low)).to_bitmask(), test(u8x16::from_array(high)).to_bitmask());
        if low | high != 0 {
            return at + (low | high << 16).trailing_zeros() as usize;
        }
        at += 32;
    }
}
