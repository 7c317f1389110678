//! The seeded hash. It picks a partition or a bucket, or rules a key out; bytes decide equality.
//!
//! A short key's hash is NH (the universal hash of UMAC) over its zero-padded window, then mixed
//! with its length. Chunks past the end add a constant, so any window that covers the key gives
//! the same hash, and a batch can use the narrowest one.

use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};

use super::vectors::Seeds;
use super::{
    BATCH, Batch, PADDING, Padded, Portable, Simd, Vectors, mask, with_vectors, with_width,
};

const CHUNKS: usize = PADDING / 16;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone)]
pub struct Hasher {
    seeds: Seeds,
    /// At index `n`, what the chunks from `n` on add to the sum if they are all zeros.
    unread: [u64; CHUNKS + 1],
    long_keys: RapidSecrets,
    mask: u64,
    pub(crate) simd: Simd,
}

impl Hasher {
    pub(crate) fn new(seed: u64, mask: u64, simd: Simd) -> Hasher {
        let long_keys = RapidSecrets::seed(seed);
        let words: [u64; 2 * CHUNKS] =
            std::array::from_fn(|index| rapidhash_v3_seeded(&[index as u8], &long_keys));
        let seeds: Seeds = bytemuck::cast(words);
        let mut unread = [0u64; CHUNKS + 1];
        for chunk in (0..CHUNKS).rev() {
            unread[chunk] = unread[chunk + 1].wrapping_add(Portable.products(
                &[[0; 16]],
                &[[0; 16]],
                &[seeds[chunk]; CHUNKS],
            ));
        }
        Hasher { seeds, unread, long_keys, mask, simd }
    }

    pub fn hash(&self, key: Padded<'_>) -> u64 {
        with_vectors!(self.simd, vectors => self.hash_within::<CHUNKS>(vectors, key))
    }

    pub fn hash_batch(&self, batch: &mut Batch<'_>) {
        with_vectors!(self.simd, _ => batch.measure());
        with_width!(batch, WIDTH => with_vectors!(self.simd, vectors => self.hash_all::<WIDTH>(vectors, batch)));
    }

    #[inline(always)]
    fn hash_all<const N: usize>(&self, vectors: impl Vectors, batch: &mut Batch<'_>) {
        // Local copies can stay in registers, since storing a hash cannot change them.
        let (hasher, data) = (self.clone(), batch.data);
        for index in 0..batch.len.min(BATCH) {
            let key = Padded::new(data, batch.starts[index] as usize, batch.lens[index] as usize);
            batch.hashes[index] = if key.len() > N * 16 {
                self.hash_long(key.bytes())
            } else {
                hasher.hash_short::<N>(vectors, key)
            };
        }
    }

    /// `N` chunks must cover the key, unless it is longer than [`PADDING`].
    #[inline(always)]
    pub(crate) fn hash_within<const N: usize>(
        &self,
        vectors: impl Vectors,
        key: Padded<'_>,
    ) -> u64 {
        if key.len() > N * 16 {
            self.hash_long(key.bytes())
        } else {
            self.hash_short::<N>(vectors, key)
        }
    }

    #[inline(always)]
    fn hash_short<const N: usize>(&self, vectors: impl Vectors, key: Padded<'_>) -> u64 {
        let sum = vectors
            .products(key.window::<N>(), mask::<N>(key.len()), &self.seeds)
            .wrapping_add(self.unread[N]);
        // Numbered keys give sums at equal steps, which a constant factor would leave in a pattern.
        let product = u128::from(sum ^ key.len() as u64) * u128::from(sum ^ GOLDEN_RATIO);
        (product as u64 ^ (product >> 64) as u64) & self.mask
    }

    #[cold]
    fn hash_long(&self, bytes: &[u8]) -> u64 {
        rapidhash_v3_seeded(bytes, &self.long_keys) & self.mask
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_depends_on_neither_the_vectors_nor_the_window_nor_what_follows_the_key() {
        let hashers: Vec<_> =
            Simd::available().into_iter().map(|simd| Hasher::new(7, u64::MAX, simd)).collect();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut data: Vec<u8> = (0..300 + PADDING).map(|_| rng.u8(..)).collect();
        for len in (0..300).rev() {
            let expected = hashers[0].hash(Padded::new(&data, 0, len));
            data[len] ^= 0x55;
            for hasher in &hashers {
                let mut batch = Batch::new(&data);
                batch.push(0, len, 1);
                hasher.hash_batch(&mut batch);
                assert_eq!(batch.hashes[0], expected, "length {len}");
            }
        }
    }

    #[test]
    fn trailing_nuls_change_the_hash() {
        let (hasher, zeros) = (Hasher::new(7, u64::MAX, Simd::fastest()), [0; 200 + PADDING]);
        let hashes: std::collections::HashSet<_> =
            (0..200).map(|len| hasher.hash(Padded::new(&zeros, 0, len))).collect();
        assert_eq!(hashes.len(), 200);
    }

    #[test]
    fn numbered_keys_spread_over_every_part_of_the_hash() {
        for seed in 0..20 {
            let (hasher, mut bins) =
                (Hasher::new(seed, u64::MAX, Simd::fastest()), [[0u32; 64]; 4]);
            for number in 0..64_000 {
                let key = format!("user{number:08}{:PADDING$}", "");
                let hash = hasher.hash(Padded::new(key.as_bytes(), 0, 12));
                bins.iter_mut()
                    .zip([58, 42, 33, 26])
                    .for_each(|(bins, shift)| bins[(hash >> shift) as usize % 64] += 1);
            }
            assert!(
                bins.as_flattened().iter().all(|count| (800..1200).contains(count)),
                "{bins:?}"
            );
        }
    }
}
