//! Normalized keys: values as bytes that compare as the values do, so that the sort compares
//! nothing but bytes. No value's bytes start another's, so more may follow them.

/// A number below this takes one byte. A larger one takes a byte for its length, and its digits.
const SMALL: u64 = 248;

/// Up to 16 bytes of a sort key or a tail.
#[derive(Clone, Copy, Default)]
pub struct Normalized {
    /// Only the first `len` count.
    pub(super) bytes: [u8; 16],
    pub(super) len: usize,
}

impl Normalized {
    /// A number in as few bytes as will do.
    #[inline]
    pub fn number(number: u64, descending: bool) -> Normalized {
        let (bits, len) = if number < SMALL {
            (u128::from(number) << 120, 1)
        } else {
            let digits = 8 - number.leading_zeros() as usize / 8;
            let length = u128::from(SMALL - 1 + digits as u64) << 120;
            (length | u128::from(number) << (120 - 8 * digits), 1 + digits)
        };
        Normalized { bytes: if descending { !bits } else { bits }.to_be_bytes(), len }
    }

    /// These bytes and then a number, which must fit beside them.
    #[inline]
    pub fn followed_by(self, number: u64) -> Normalized {
        let next = Normalized::number(number, false);
        let own = u128::from_be_bytes(self.bytes) & !(u128::MAX >> (8 * self.len));
        let bytes = (own | u128::from_be_bytes(next.bytes) >> (8 * self.len)).to_be_bytes();
        Normalized { bytes, len: self.len + next.len }
    }

    /// The [number](Normalized::number) at the start of `bytes`, and its length.
    #[inline]
    pub fn read_number(bytes: &[u8], descending: bool) -> (u64, usize) {
        let value = |byte: &u8| u64::from(if descending { !byte } else { *byte });
        match value(&bytes[0]) {
            small @ ..SMALL => (small, 1),
            first => {
                let len = (first + 2 - SMALL) as usize;
                (bytes[1..len].iter().map(value).fold(0, |number, digit| number << 8 | digit), len)
            }
        }
    }

    /// Two numbers of eight bytes each.
    #[inline]
    pub fn pair(first: u64, second: u64) -> Normalized {
        Normalized::from((u128::from(first) << 64 | u128::from(second)).to_be_bytes())
    }

    /// The [pair](Normalized::pair) at the start of `bytes`.
    #[inline]
    pub fn read_pair(bytes: &[u8]) -> (u64, u64) {
        let both = u128::from_be_bytes(*bytes.first_chunk().expect("a pair has 16 bytes"));
        ((both >> 64) as u64, both as u64)
    }

    #[inline]
    pub fn as_slice(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// Overwrites 16 bytes, and returns how many of them count.
    #[inline(always)]
    pub(crate) fn copy_to(&self, target: &mut [u8]) -> usize {
        target[..16].copy_from_slice(&self.bytes);
        self.len
    }
}

impl From<[u8; 16]> for Normalized {
    #[inline]
    fn from(bytes: [u8; 16]) -> Normalized {
        Normalized { bytes, len: 16 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_back_and_sort() {
        let numbers = [0, 1, 247, 248, 255, 256, 65535, 65536, 1 << 56, u64::MAX];
        for descending in [false, true] {
            for pair in numbers.windows(2) {
                let [small, large] = [0, 1].map(|at| Normalized::number(pair[at], descending));
                assert_eq!(small.as_slice() > large.as_slice(), descending);
                assert_eq!(Normalized::read_number(&large.bytes, descending), (pair[1], large.len));
            }
        }
    }
}
