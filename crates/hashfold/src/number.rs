//! Numbers as bytes that sort as the numbers do: one byte for a small number, and otherwise a byte
//! with the length and then the number, big-endian.

const SMALL: u64 = 248;

#[derive(Clone, Copy)]
pub(crate) struct Ordered {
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

/// The number at the start of `bytes`, and its length.
#[inline]
pub(crate) fn read(bytes: &[u8], descending: bool) -> (u64, usize) {
    let value = |byte: &u8| u64::from(if descending { !byte } else { *byte });
    match value(&bytes[0]) {
        small @ ..SMALL => (small, 1),
        first => {
            let len = (first + 2 - SMALL) as usize;
            (bytes[1..len].iter().map(value).fold(0, |number, digit| number << 8 | digit), len)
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
                assert_eq!(read(&large.bytes, descending), (pair[1], large.len));
            }
        }
    }
}
