//! The vector operations on keys, once for any processor and once for AVX2.

#![allow(unsafe_code)]

use bytemuck::cast;
use wide::{u8x16, u16x8};

use super::{PADDING, Window};

pub(crate) type Seeds = Window<{ PADDING / 16 }>;

pub(crate) trait Vectors: Copy {
    /// Runs `work`, compiled with this implementation's processor features.
    fn enter<T>(self, work: impl FnOnce() -> T) -> T;

    /// Adds the seeds to the masked key's 32-bit words, and sums the products of their pairs.
    fn products<const N: usize>(self, key: &Window<N>, mask: &Window<N>, seeds: &Seeds) -> u64;

    fn equal_under_mask<const N: usize>(
        self,
        left: &Window<N>,
        right: &Window<N>,
        mask: &Window<N>,
    ) -> bool;

    /// A bit for each byte that equals `wanted`.
    fn bits(self, chunk: &[u8; 64], wanted: u8) -> u64;

    /// Two bits for each lane that equals `wanted`.
    fn matches(self, lanes: &[u16; 16], wanted: u16) -> u32;
}

#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Vectors for Portable {
    #[inline(never)]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn products<const N: usize>(self, key: &Window<N>, mask: &Window<N>, seeds: &Seeds) -> u64 {
        (0..N).fold(0, |sum, chunk| {
            let [key, mask, seeds]: [[u32; 4]; 3] = cast([key[chunk], mask[chunk], seeds[chunk]]);
            let word =
                |index: usize| u64::from((key[index] & mask[index]).wrapping_add(seeds[index]));
            sum.wrapping_add(word(0) * word(1)).wrapping_add(word(2) * word(3))
        })
    }

    #[inline(always)]
    fn equal_under_mask<const N: usize>(
        self,
        left: &Window<N>,
        right: &Window<N>,
        mask: &Window<N>,
    ) -> bool {
        let mut difference = u8x16::ZERO;
        for chunk in 0..N {
            difference |= (u8x16::from_array(left[chunk]) ^ u8x16::from_array(right[chunk]))
                & u8x16::from_array(mask[chunk]);
        }
        difference.simd_eq(u8x16::ZERO).to_bitmask() == 0xffff
    }

    #[inline(always)]
    fn bits(self, chunk: &[u8; 64], wanted: u8) -> u64 {
        super::bits_of(chunk, 0, [wanted])
    }

    #[inline(always)]
    fn matches(self, lanes: &[u16; 16], wanted: u16) -> u32 {
        let half =
            |lanes: u16x8| cast::<_, u8x16>(lanes.simd_eq(u16x8::splat(wanted))).to_bitmask();
        let [low, high]: [u16x8; 2] = cast(*lanes);
        half(low) | half(high) << 16
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) use Portable as Wide;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86::Avx2 as Wide;

#[cfg(target_arch = "x86_64")]
mod x86 {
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
                _mm256_movemask_epi8(_mm256_cmpeq_epi16(
                    cast(*lanes),
                    _mm256_set1_epi16(wanted as i16),
                )) as u32
            }
        }
    }
}

/// Evaluates `$body` with `$vectors` as the best [`Vectors`] that `$simd` allows.
macro_rules! with_vectors {
    ($simd:expr, $vectors:pat => $body:expr) => {{
        use $crate::keys::{Portable, Vectors};
        match $simd.wide() {
            Some(wide) => wide.enter(
                #[inline(always)]
                || {
                    let $vectors = wide;
                    $body
                },
            ),
            None => Portable.enter(
                #[inline(always)]
                || {
                    let $vectors = Portable;
                    $body
                },
            ),
        }
    }};
}
pub(crate) use with_vectors;
