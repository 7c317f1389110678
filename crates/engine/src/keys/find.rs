//! Byte searches for parsers. On short fields they are several times as fast as `memchr`, because
//! they are inlined and never test for the end: a match must come before the padding.

use std::ops::Range;

use wide::u8x16;

use super::window;

/// The first place from `at` on that holds one of `bytes`.
#[inline(always)]
pub fn find_any<const N: usize>(padded: &[u8], at: usize, bytes: [u8; N]) -> usize {
    find_where(
        padded,
        at,
        #[inline(always)]
        |chunk| holds_any(chunk, bytes),
    )
}

/// As [`find_any`], and ASCII control characters are found too.
#[inline(always)]
pub fn find_control_or<const N: usize>(padded: &[u8], at: usize, bytes: [u8; N]) -> usize {
    find_where(
        padded,
        at,
        #[inline(always)]
        |chunk| holds_control_or(chunk, bytes),
    )
}

/// Whether [`find_control_or`] would stop within `range`.
#[inline(always)]
pub fn has_control_or<const N: usize>(padded: &[u8], range: Range<usize>, bytes: [u8; N]) -> bool {
    let mut at = range.start;
    loop {
        let bits = bits_where(
            padded,
            at,
            #[inline(always)]
            |chunk| holds_control_or(chunk, bytes),
        );
        at += bits.trailing_zeros() as usize;
        if bits != 0 || at >= range.end {
            return at < range.end;
        }
    }
}

/// The first byte from `at` on that is not a letter, a digit or one of `$&'()*+,-./:;=?@_`.
#[inline(always)]
pub fn find_iri_stop(padded: &[u8], at: usize) -> usize {
    find_where(
        padded,
        at,
        #[inline(always)]
        |chunk| {
            let within = |first: u8, last: u8| {
                let distance = chunk - u8x16::splat(first);
                distance.simd_eq(distance.min(u8x16::splat(last - first)))
            };
            within(b'{', 0xff) | within(0, b'#') | within(b'[', b'^') | holds_any(chunk, *b"%<>`")
        },
    )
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
    let (quarters, mut bits) = (window::<4>(&padded[at..]), 0);
    for (index, &quarter) in quarters.iter().enumerate() {
        bits |=
            u64::from(holds_any(u8x16::from_array(quarter), bytes).to_bitmask()) << (16 * index);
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

#[inline(always)]
fn holds_any<const N: usize>(chunk: u8x16, bytes: [u8; N]) -> u8x16 {
    let mut found = u8x16::ZERO;
    for byte in bytes {
        found |= chunk.simd_eq(u8x16::splat(byte));
    }
    found
}

#[inline(always)]
fn holds_control_or<const N: usize>(chunk: u8x16, bytes: [u8; N]) -> u8x16 {
    holds_any(chunk, bytes) | chunk.simd_eq(chunk.min(u8x16::splat(0x1f)))
}

/// A bit for each of the 32 bytes from `at` on that passes `test`.
#[inline(always)]
fn bits_where(padded: &[u8], at: usize, test: impl Fn(u8x16) -> u8x16) -> u32 {
    let &[low, high] = window::<2>(&padded[at..]);
    test(u8x16::from_array(low)).to_bitmask() | test(u8x16::from_array(high)).to_bitmask() << 16
}

#[inline(always)]
fn find_where(padded: &[u8], mut at: usize, test: impl Fn(u8x16) -> u8x16 + Copy) -> usize {
    loop {
        let bits = bits_where(padded, at, test);
        if bits != 0 {
            return at + bits.trailing_zeros() as usize;
        }
        at += 32;
    }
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
