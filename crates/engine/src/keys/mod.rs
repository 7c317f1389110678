//! Keys in batches. Work on a key of up to [`PADDING`] bytes has no branch on its length: it
//! reads a fixed window and masks off what lies past the key's end.

mod batch;
mod hash;
mod split;

pub(crate) use batch::with_width;
pub use batch::{BATCH, Batch, Picks};
pub use hash::Hasher;
pub use split::{Ends, Splitter};

use wide::u8x16;

/// How many readable bytes follow the data in every buffer that holds keys.
pub const PADDING: usize = 128;

/// Bytes that are followed by padding, or by anything else that can be read.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    /// At least `len + PADDING` bytes.
    padded: &'a [u8],
    len: usize,
}

impl<'a> Key<'a> {
    pub const EMPTY: Key<'static> = Key { padded: &[0; PADDING], len: 0 };

    #[inline(always)]
    pub fn new(buffer: &'a [u8], start: usize, len: usize) -> Key<'a> {
        Key { padded: &buffer[start..start + len + PADDING], len }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.padded[..self.len]
    }

    /// The key without its first `count` bytes.
    #[inline(always)]
    pub fn skip(self, count: usize) -> Key<'a> {
        Key::new(self.padded, count, self.len - count)
    }

    /// The first `N` chunks of 16 bytes, whatever the length.
    #[inline(always)]
    fn window<const N: usize>(self) -> &'a [[u8; 16]; N] {
        window(self.padded)
    }

    /// Copies the key to the start of `target`, and may overwrite [`PADDING`] bytes after it.
    #[inline(always)]
    pub fn copy_to(self, target: &mut [u8]) {
        self.copy_within::<{ PADDING / 16 }>(target);
    }

    /// As [`Key::copy_to`], at its fastest for keys of up to `N` chunks.
    #[inline(always)]
    pub(crate) fn copy_within<const N: usize>(self, target: &mut [u8]) {
        if self.len <= N * 16 {
            target[..N * 16].copy_from_slice(self.window::<N>().as_flattened());
        } else {
            target[..self.len].copy_from_slice(self.bytes());
        }
    }

    /// Equality, at its fastest for keys of up to `N` chunks.
    #[inline(always)]
    pub(crate) fn equals_within<const N: usize>(self, other: Key<'_>) -> bool {
        if self.len > N * 16 {
            return self.bytes() == other.bytes();
        }
        let (left, right, mask) = (self.window::<N>(), other.window::<N>(), mask::<N>(self.len));
        let mut difference = u8x16::ZERO;
        for chunk in 0..N {
            let differing = u8x16::from_array(left[chunk]) ^ u8x16::from_array(right[chunk]);
            difference |= differing & u8x16::from_array(mask[chunk]);
        }
        (difference.simd_eq(u8x16::ZERO).to_bitmask() == 0xffff) & (self.len == other.len)
    }

    /// A number that orders keys by their first `N` bytes: those bytes at the top, then a byte
    /// with the length, or `N + 1` for a longer key, then zeros.
    #[inline(always)]
    pub(crate) fn prefix<const N: usize>(self) -> u128 {
        let kept = u128::from_ne_bytes(mask::<1>(self.len.min(N))[0]);
        let bytes = u128::from_ne_bytes(self.window::<1>()[0]) & kept;
        u128::from_be(bytes) | (self.len.min(N + 1) as u128) << (8 * (15 - N))
    }
}

#[inline(always)]
fn window<const N: usize>(bytes: &[u8]) -> &[[u8; 16]; N] {
    bytes[..N * 16].as_chunks().0.try_into().expect("N chunks were cut")
}

/// `len` bytes of ones, then zeros.
#[inline(always)]
fn mask<const N: usize>(len: usize) -> &'static [[u8; 16]; N] {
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
        let [low, high] =
            window::<2>(&padded[at..]).map(|chunk| test(u8x16::from_array(chunk)).to_bitmask());
        if low | high != 0 {
            return at + (low | high << 16).trailing_zeros() as usize;
        }
        at += 32;
    }
}

/// How many leading bytes two strings share.
pub(crate) fn shared_prefix(left: &[u8], right: &[u8]) -> usize {
    let chunks = left.as_chunks::<16>().0.iter().zip(right.as_chunks::<16>().0);
    let whole = 16 * chunks.take_while(|(left, right)| left == right).count();
    let bytes = left[whole..].iter().zip(&right[whole..]);
    whole + bytes.take_while(|(left, right)| left == right).count()
}
