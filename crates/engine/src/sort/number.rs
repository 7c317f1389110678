//! Numbers as bytes that sort as the numbers do: one byte for a small number, and otherwise a byte
//! with the length and then the number, big-endian.

use crate::keys::Key;

const SMALL: u64 = 248;

#[derive(Clone, Copy)]
pub struct Ordered {
    pub bytes: [u8; 16],
    pub len: usize,
}

impl Ordered {
    #[inline]
    pub fn new(number: u64, descending: bool) -> Ordered {
        let (bits, len) = if number < SMALL {
            (u128::from(number) << 120, 1)
        } else {
            let digits = 8 - number.leading_zeros() as usize / 8;
            (
                u128::from(SMALL - 1 + digits as u64) << 120
                    | u128::from(number) << (120 - 8 * digits),
                1 + digits,
            )
        };
        Ordered { bytes: if descending { !bits } else { bits }.to_be_bytes(), len }
    }

    pub fn as_slice(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// The number at the start of `key`, and its length.
#[inline]
pub fn read(key: Key<'_>, descending: bool) -> (u64, usize) {
    let bits = u128::from_be_bytes(key.window::<1>()[0]) ^ if descending { u128::MAX } else { 0 };
    match (bits >> 120) as u64 {
        small @ ..SMALL => (small, 1),
        first => {
            let digits = (first + 1 - SMALL) as usize;
            ((bits >> 56) as u64 >> (64 - 8 * digits), 1 + digits)
        }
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
                let [small, large] =
                    [pair[0], pair[1]].map(|number| Ordered::new(number, descending));
                assert_eq!(small.as_slice() > large.as_slice(), descending);
                let padded = [large.as_slice(), &[0xaa; crate::keys::PADDING]].concat();
                assert_eq!(read(Key::new(&padded, 0, large.len), descending), (pair[1], large.len));
            }
        }
    }
}
