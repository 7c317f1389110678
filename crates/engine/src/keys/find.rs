//! Byte searches for parsers. On short fields they are several times as fast as `memchr`, because
//! they are inlined and never test for the end: a match must come before the padding.

use std::ops::Range;

use wide::u8x16;

use super::window;

const CONTROL: (u8, u8) = (0, 0x1f);

/// The first offset from `at` on whose byte is in one of the inclusive `ranges`, or in `bytes`.
#[inline(always)]
pub fn find_in<const R: usize, const N: usize>(
    padded: &[u8],
    mut at: usize,
    ranges: [(u8, u8); R],
    bytes: [u8; N],
) -> usize {
    loop {
        let bits = bits_in(padded, at, ranges, bytes);
        if bits != 0 {
            return at + bits.trailing_zeros() as usize;
        }
        at += 32;
    }
}

#[inline(always)]
pub fn find_any<const N: usize>(padded: &[u8], at: usize, bytes: [u8; N]) -> usize {
    find_in(padded, at, [], bytes)
}

#[inline(always)]
pub fn find_control_or<const N: usize>(padded: &[u8], at: usize, bytes: [u8; N]) -> usize {
    find_in(padded, at, [CONTROL], bytes)
}

/// True if [`find_control_or`] would stop within `range`.
#[inline(always)]
pub fn has_control_or<const N: usize>(padded: &[u8], range: Range<usize>, bytes: [u8; N]) -> bool {
    let mut at = range.start;
    loop {
        let bits = bits_in(padded, at, [CONTROL], bytes);
        at += bits.trailing_zeros() as usize;
        if bits != 0 || at >= range.end {
            return at < range.end;
        }
    }
}

#[inline(always)]
pub fn find_non_digit(padded: &[u8], mut at: usize) -> usize {
    loop {
        let digits = u8x16::from_array(window::<1>(&padded[at..])[0]) - u8x16::splat(b'0');
        let others = digits.simd_eq(digits.max(u8x16::splat(10))).to_bitmask();
        if others != 0 {
            return at + others.trailing_zeros() as usize;
        }
        at += 16;
    }
}

/// A bit for each of the 64 bytes from `at` on that is one of `bytes`.
#[inline(always)]
pub fn bits_of<const N: usize>(padded: &[u8], at: usize, bytes: [u8; N]) -> u64 {
    chunk_bits(padded, at, [], bytes)
}

/// As [`bits_of`], for the bytes from `first` to `last`.
#[inline(always)]
pub fn bits_in_range(padded: &[u8], at: usize, first: u8, last: u8) -> u64 {
    chunk_bits(padded, at, [(first, last)], [])
}

#[inline(always)]
fn chunk_bits<const R: usize, const N: usize>(
    padded: &[u8],
    at: usize,
    ranges: [(u8, u8); R],
    bytes: [u8; N],
) -> u64 {
    let (quarters, mut bits) = (window::<4>(&padded[at..]), 0);
    for (index, &quarter) in quarters.iter().enumerate() {
        bits |= u64::from(classify(quarter, ranges, bytes)) << (16 * index);
    }
    bits
}

/// Text that is compared at many offsets. Its first 32 bytes stay in registers.
#[derive(Clone, Copy)]
pub struct Needle<'a> {
    pub text: &'a [u8],
    start: [u8x16; 2],
    /// A bit for each byte of `start` that lies past the text.
    ignored: u32,
}

impl<'a> Needle<'a> {
    #[inline(always)]
    pub fn new(padded: &'a [u8], len: usize) -> Needle<'a> {
        let ignored = (u64::MAX << len.min(32)) as u32;
        Needle { text: &padded[..len], start: window::<2>(padded).map(u8x16::from_array), ignored }
    }

    #[inline(always)]
    pub fn is_at(&self, padded: &[u8], at: usize) -> bool {
        let here = window::<2>(&padded[at..]);
        let equal =
            |half: usize| self.start[half].simd_eq(u8x16::from_array(here[half])).to_bitmask();
        equal(0) | equal(1) << 16 | self.ignored == u32::MAX
            && (self.text.len() <= 32 || padded[at..].starts_with(self.text))
    }
}

/// A bit for each byte of `chunk` that is in one of `ranges`, or in `bytes`.
#[inline(always)]
fn classify<const R: usize, const N: usize>(
    chunk: [u8; 16],
    ranges: [(u8, u8); R],
    bytes: [u8; N],
) -> u32 {
    let (chunk, mut found) = (u8x16::from_array(chunk), u8x16::ZERO);
    for (first, last) in ranges {
        let distance = chunk - u8x16::splat(first);
        found |= distance.simd_eq(distance.min(u8x16::splat(last - first)));
    }
    for byte in bytes {
        found |= chunk.simd_eq(u8x16::splat(byte));
    }
    found.to_bitmask()
}

#[inline(always)]
fn bits_in<const R: usize, const N: usize>(
    padded: &[u8],
    at: usize,
    ranges: [(u8, u8); R],
    bytes: [u8; N],
) -> u32 {
    let &[low, high] = window::<2>(&padded[at..]);
    classify(low, ranges, bytes) | classify(high, ranges, bytes) << 16
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::PADDING;

    #[test]
    fn a_needle_depends_on_its_own_bytes_and_on_no_other() {
        let text: Vec<u8> = (0..70 + PADDING as u8).collect();
        for (len, changed) in (0..70).flat_map(|len| (0..70).map(move |changed| (len, changed))) {
            let mut other = [&[0], &text[..]].concat();
            other[1 + changed] ^= 0x80;
            assert_eq!(Needle::new(&text, len).is_at(&other, 1), changed >= len, "{len} {changed}");
        }
    }
}
