#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::slice;

use wide::u8x16;

use super::{PADDING, Portable, Vectors, Window, mask};

/// A byte slice that is followed by at least [`PADDING`] readable bytes of any value.
#[derive(Clone, Copy)]
pub struct Padded<'a> {
    /// `len + PADDING` bytes from here on are borrowed for `'a`.
    start: NonNull<u8>,
    len: usize,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: this is a shared slice in all but its form.
unsafe impl Send for Padded<'_> {}
// SAFETY: as above.
unsafe impl Sync for Padded<'_> {}

impl<'a> Padded<'a> {
    pub const EMPTY: Padded<'static> = Padded::of_padded(&[0; PADDING], 0);

    #[inline(always)]
    pub fn new(buffer: &'a [u8], start: usize, len: usize) -> Padded<'a> {
        Padded::of_padded(&buffer[start..start + len + PADDING], len)
    }

    #[inline(always)]
    const fn of_padded(padded: &'a [u8], len: usize) -> Padded<'a> {
        assert!(padded.len() >= len && padded.len() - len >= PADDING);
        Padded { start: NonNull::from_ref(padded).cast(), len, borrow: PhantomData }
    }

    /// The bytes with their padding.
    #[inline(always)]
    pub fn padded(self) -> &'a [u8] {
        // SAFETY: by the invariant of `start`. No slice is longer than `isize::MAX`.
        unsafe {
            std::hint::assert_unchecked(self.len <= isize::MAX as usize - PADDING);
            slice::from_raw_parts(self.start.as_ptr(), self.len + PADDING)
        }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.padded()[..self.len]
    }

    #[inline(always)]
    pub fn skip(self, count: usize) -> Padded<'a> {
        assert!(count <= self.len);
        // SAFETY: the end of what is borrowed stays where it was.
        Padded { start: unsafe { self.start.add(count) }, len: self.len - count, ..self }
    }

    #[inline(always)]
    pub fn truncated(self, len: usize) -> Padded<'a> {
        Padded { len: self.len.min(len), ..self }
    }

    /// The first `N` chunks, which may reach into the padding.
    #[inline(always)]
    pub fn window<const N: usize>(self) -> &'a Window<N> {
        const { assert!(N * 16 <= PADDING) };
        // SAFETY: at least the padding is borrowed, and bytes have no alignment.
        unsafe { self.start.cast().as_ref() }
    }

    /// Copies the bytes to the start of `target`, and may overwrite [`PADDING`] bytes after them.
    #[inline(always)]
    pub fn copy_to(self, target: &mut [u8]) {
        const STEP: usize = 32;
        if self.len > PADDING {
            return self.copy_exactly(target);
        }
        // The steps stop at the key's end, as memory past it may not be in the cache.
        let (source, target) =
            (self.window::<{ PADDING / 16 }>().as_flattened(), &mut target[..PADDING]);
        for step in 0..PADDING / STEP {
            let at = (step * STEP).min(self.len.saturating_sub(STEP));
            target[at..at + STEP].copy_from_slice(&source[at..at + STEP]);
        }
    }

    /// If this were inlined, the caller's fixed-size copies would be merged into its `memcpy` call.
    #[inline(never)]
    fn copy_exactly(self, target: &mut [u8]) {
        target[..self.len].copy_from_slice(self.bytes());
    }

    /// As [`Padded::copy_to`], at its fastest for keys of up to `N` chunks.
    #[inline(always)]
    pub(crate) fn copy_within<const N: usize>(self, target: &mut [u8]) {
        if self.len <= N * 16 {
            target[..N * 16].copy_from_slice(self.window::<N>().as_flattened());
        } else {
            self.copy_exactly(target);
        }
    }

    /// A number that orders keys by their first `N` bytes: those bytes at the top, then a byte
    /// with the length, or `N + 1` for a longer key, then zeros.
    #[inline(always)]
    pub(crate) fn prefix<const N: usize>(self) -> u128 {
        let kept = u128::from_ne_bytes(mask::<1>(self.len.min(N))[0]);
        let bytes = u128::from_ne_bytes(self.window::<1>()[0]) & kept;
        u128::from_be(bytes) | (self.len.min(N + 1) as u128) << (8 * (15 - N))
    }

    #[inline(always)]
    pub fn equals(self, other: Padded<'_>) -> bool {
        if self.len != other.len || self.len > 32 {
            return self.bytes() == other.bytes();
        }
        Portable.equal_under_mask::<2>(self.window(), other.window(), mask(self.len))
    }

    #[inline(always)]
    pub(crate) fn compare(self, other: Padded<'_>) -> std::cmp::Ordering {
        let shared = self.shared_bytes(other, 0);
        let next =
            |key: Padded<'_>| (u16::from(key.padded()[shared]) + 1) * u16::from(shared < key.len);
        next(self).cmp(&next(other))
    }

    /// The length of the common prefix, given that they share `known` bytes, or all of the shorter.
    #[inline(always)]
    pub(crate) fn shared_bytes(self, other: Padded<'_>, known: usize) -> usize {
        let (most, mut at) = (self.len.min(other.len), known);
        while at < most {
            let (left, right) = (self.skip(at).window::<2>(), other.skip(at).window::<2>());
            let equal = |half: usize| {
                u8x16::from_array(left[half]).simd_eq(u8x16::from_array(right[half])).to_bitmask()
            };
            let differing = !(equal(0) | equal(1) << 16);
            if differing != 0 {
                return most.min(at + differing.trailing_zeros() as usize);
            }
            at += 32;
        }
        most
    }
}
