//! A block starts at any bit with one mark of 48 bits, and a stream ends with another.

use std::sync::LazyLock;

pub(super) const BLOCK_MARK: u64 = 0x3141_5926_5359;
pub(super) const END_MARK: u64 = 0x1772_4538_5090;
pub(super) const MARK_BITS: usize = 48;
/// A mark and the checksum after it.
pub(super) const HEAD_BITS: usize = MARK_BITS + 32;

/// Up to 56 bits. Those past the end are zeros.
pub(super) fn bits_at(bytes: &[u8], at: usize, count: usize) -> u64 {
    let mut word = [0; 8];
    word.iter_mut().zip(bytes.get(at / 8..).unwrap_or_default()).for_each(|(to, from)| *to = *from);
    (u64::from_be_bytes(word) << (at % 8)).checked_shr(64 - count as u32).unwrap_or(0)
}

/// The first bit from `least` on at which a whole mark starts, searching from the byte `from`.
pub(super) fn find_mark(bytes: &[u8], from: usize, least: usize) -> Option<usize> {
    /// A mark has two whole bytes that start at a multiple of four, and these are all such pairs.
    static PAIRS: LazyLock<Vec<bool>> = LazyLock::new(|| {
        let mut pairs = vec![false; 1 << 16];
        for shift in 0..=32 {
            [BLOCK_MARK, END_MARK]
                .iter()
                .for_each(|mark| pairs[(mark >> shift) as u16 as usize] = true);
        }
        pairs
    });
    let (pairs, fours) = (&PAIRS[..], bytes[from..].chunks(4).zip((from..).step_by(4)));
    let likely = fours.filter(|(four, _)| {
        four.first_chunk().is_some_and(|&pair| pairs[usize::from(u16::from_be_bytes(pair))])
    });
    let is_mark = |&at: &usize| {
        at + MARK_BITS <= 8 * bytes.len()
            && [BLOCK_MARK, END_MARK].contains(&bits_at(bytes, at, MARK_BITS))
    };
    likely.flat_map(|(_, at)| (8 * at).saturating_sub(32).max(least)..=8 * at).find(is_mark)
}
