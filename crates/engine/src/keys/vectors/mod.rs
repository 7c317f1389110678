//! The vector operations on keys, for any processor, for AVX2 and for NEON.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;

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

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) use Portable as Wide;
#[cfg(target_arch = "x86_64")]
pub(crate) use avx2::Avx2 as Wide;
#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon as Wide;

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::{Simd, mask};

    #[test]
    fn every_instruction_set_agrees_with_the_portable_code() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (simd, len) in
            Simd::available().into_iter().flat_map(|it| (0..=64).map(move |len| (it, len)))
        {
            let bytes: [u8; 3 * 64] =
                std::array::from_fn(|_| rng.choice([0, 1, 0x80, 0xff]).unwrap());
            let ([key, other, _], seeds): ([Window<4>; 3], Seeds) =
                (cast(bytes), [[len as u8 * 3; 16]; 8]);
            let mut alike = key;
            alike[len % 64 / 16][len % 16] ^= 1;
            let (chunk, lanes): (&[u8; 64], [[u16; 16]; 2]) =
                (bytemuck::cast_ref(&key), cast(other));
            let results = |simd: Simd| {
                with_vectors!(simd, vectors => (
                    vectors.products(&key, mask(len), &seeds),
                    vectors.products(&[key[0]], mask(len.min(16)), &seeds),
                    [(&other, len), (&alike, len), (&alike, 64)]
                        .map(|(right, len)| vectors.equal_under_mask(&key, right, mask(len))),
                    vectors.bits(chunk, 0x80),
                    vectors.matches(&lanes[0], lanes[0][len % 16]),
                ))
            };
            assert_eq!(results(simd), results(Simd::available()[0]), "{simd:?}, {len} bytes");
        }
    }
}
