use std::arch::is_x86_feature_detected as has;
use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Portable, Seeds, Vectors, Window};

/// Exists only where the processor has the features of [`with_features`].
#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Avx2> {
        (has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt"))
            .then_some(Avx2(()))
    }
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
fn with_features<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[inline(always)]
fn pair<const N: usize>(window: &Window<N>, index: usize) -> __m256i {
    cast::<Window<2>, _>(window.as_chunks().0[index])
}

impl Vectors for Avx2 {
    #[inline(always)]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: `self` exists, so the processor has the features.
        unsafe { with_features(work) }
    }

    #[inline(always)]
    fn products<const N: usize>(self, key: &Window<N>, mask: &Window<N>, seeds: &Seeds) -> u64 {
        // SAFETY: as above.
        unsafe {
            let sums = if N == 1 {
                let words =
                    _mm_add_epi32(_mm_and_si128(cast(key[0]), cast(mask[0])), cast(seeds[0]));
                _mm_mul_epu32(words, _mm_srli_epi64::<32>(words))
            } else {
                let mut sums = _mm256_setzero_si256();
                for index in 0..N / 2 {
                    let words = _mm256_add_epi32(
                        _mm256_and_si256(pair(key, index), pair(mask, index)),
                        pair(seeds, index),
                    );
                    sums = _mm256_add_epi64(
                        sums,
                        _mm256_mul_epu32(words, _mm256_srli_epi64::<32>(words)),
                    );
                }
                _mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums))
            };
            _mm_cvtsi128_si64(_mm_add_epi64(sums, _mm_unpackhi_epi64(sums, sums))) as u64
        }
    }

    #[inline(always)]
    fn equal_under_mask<const N: usize>(
        self,
        left: &Window<N>,
        right: &Window<N>,
        mask: &Window<N>,
    ) -> bool {
        if N == 1 {
            return Portable.equal_under_mask(left, right, mask);
        }
        // SAFETY: as above.
        unsafe {
            let mut difference = _mm256_setzero_si256();
            for index in 0..N / 2 {
                let differing = _mm256_xor_si256(pair(left, index), pair(right, index));
                difference =
                    _mm256_or_si256(difference, _mm256_and_si256(differing, pair(mask, index)));
            }
            _mm256_testz_si256(difference, difference) == 1
        }
    }

    #[inline(always)]
    fn bits(self, chunk: &[u8; 64], wanted: u8) -> u64 {
        let [low, high]: [__m256i; 2] = cast(*chunk);
        // SAFETY: as above.
        unsafe {
            let wanted = _mm256_set1_epi8(wanted as i8);
            let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(low, wanted)) as u32;
            u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(high, wanted)) as u32) << 32
                | u64::from(low)
        }
    }

    #[inline(always)]
    fn matches(self, lanes: &[u16; 16], wanted: u16) -> u32 {
        // SAFETY: as above.
        unsafe {
            _mm256_movemask_epi8(_mm256_cmpeq_epi16(cast(*lanes), _mm256_set1_epi16(wanted as i16)))
                as u32
        }
    }
}
