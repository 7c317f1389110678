//! The seeded hash. It only ever chooses a place or rules a key out; bytes decide equality.
//!
//! A short key's hash is the XOR of one folded multiplication per 16 bytes of its zero-padded
//! window. Chunks past the end add a constant, so any window that covers the key gives the same
//! hash, and a batch can use the narrowest one.

use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};

use super::{Batch, Key, PADDING, mask, with_width};

const CHUNKS: usize = PADDING / 16;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone)]
pub struct Hasher {
    seeds: [[u64; 2]; CHUNKS],
    /// At index `n`, what the zero chunks from `n` on contribute.
    unread: [u64; CHUNKS + 1],
    long_keys: RapidSecrets,
    mask: u64,
}

impl Hasher {
    pub(crate) fn new(seed: u64, mask: u64) -> Hasher {
        let long_keys = RapidSecrets::seed(seed);
        let derive = |chunk: usize, half| rapidhash_v3_seeded(&[chunk as u8, half], &long_keys);
        let seeds: [_; CHUNKS] = std::array::from_fn(|chunk| [derive(chunk, 0), derive(chunk, 1)]);
        let mut unread = [0; CHUNKS + 1];
        for chunk in (0..CHUNKS).rev() {
            unread[chunk] = unread[chunk + 1] ^ multiply_and_fold(seeds[chunk][0], seeds[chunk][1]);
        }
        Hasher { seeds, unread, long_keys, mask }
    }

    pub fn hash(&self, key: Key<'_>) -> u64 {
        self.hash_within::<CHUNKS>(key)
    }

    pub fn hash_batch(&self, batch: &mut Batch<'_>) {
        batch.measure();
        with_width!(batch, WIDTH => self.hash_all::<WIDTH>(batch));
    }

    fn hash_all<const N: usize>(&self, batch: &mut Batch<'_>) {
        for index in 0..batch.len.min(super::BATCH) {
            batch.hashes[index] = self.hash_within::<N>(batch.key(index));
        }
    }

    /// `N` chunks must cover the key, unless no window does.
    #[inline(always)]
    fn hash_within<const N: usize>(&self, key: Key<'_>) -> u64 {
        if key.len() > N * 16 {
            return self.hash_long(key.bytes());
        }
        let (window, mask) = (key.window::<N>(), mask::<N>(key.len()));
        let mut sum = self.unread[N];
        for chunk in 0..N {
            let word = u128::from_le_bytes(window[chunk]) & u128::from_le_bytes(mask[chunk]);
            let [low, high] = self.seeds[chunk];
            sum ^= multiply_and_fold(word as u64 ^ low, (word >> 64) as u64 ^ high);
        }
        multiply_and_fold(sum ^ key.len() as u64, GOLDEN_RATIO) & self.mask
    }

    #[inline(never)]
    fn hash_long(&self, bytes: &[u8]) -> u64 {
        rapidhash_v3_seeded(bytes, &self.long_keys) & self.mask
    }
}

#[inline(always)]
fn multiply_and_fold(left: u64, right: u64) -> u64 {
    let product = u128::from(left) * u128::from(right);
    product as u64 ^ (product >> 64) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_depends_on_neither_the_window_nor_what_follows_the_key() {
        let hasher = Hasher::new(7, u64::MAX);
        let mut rng = fastrand::Rng::with_seed(1);
        let mut data: Vec<u8> = (0..300 + PADDING).map(|_| rng.u8(..)).collect();
        for len in (0..300).rev() {
            let expected = hasher.hash(Key::new(&data, 0, len));
            data[len] ^= 0x55;
            let mut batch = Batch::new(&data);
            batch.push(0, len, 1);
            hasher.hash_batch(&mut batch);
            assert_eq!(batch.hashes[0], expected, "length {len}");
        }
    }

    #[test]
    fn trailing_nuls_change_the_hash() {
        let (hasher, zeros) = (Hasher::new(7, u64::MAX), [0; 200 + PADDING]);
        let hashes: std::collections::HashSet<_> =
            (0..200).map(|len| hasher.hash(Key::new(&zeros, 0, len))).collect();
        assert_eq!(hashes.len(), 200);
    }
}
