use std::arch::aarch64::*;

use bytemuck::cast;

use super::{Seeds, Vectors, Window};

/// Every aarch64 processor has NEON, so all its intrinsics are safe to call.
#[derive(Clone, Copy, Debug)]
pub struct Neon;

/// A bit for each of 64 bytes that are all ones or all zeros. NEON has no instruction for this, so
/// each byte keeps its own bit, and neighbours are added up.
#[inline(always)]
fn bitmask(bytes: [uint8x16_t; 4]) -> u64 {
    let own_bits: uint8x16_t = cast([[1u8, 2, 4, 8, 16, 32, 64, 128]; 2]);
    // SAFETY: see `Neon`.
    unsafe {
        let [a, b, c, d] = bytes.map(|bytes| vandq_u8(bytes, own_bits));
        let sums = vpaddq_u8(vpaddq_u8(a, b), vpaddq_u8(c, d));
        vgetq_lane_u64::<0>(cast(vpaddq_u8(sums, sums)))
    }
}

impl Vectors for Neon {
    #[inline(always)]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn products<const N: usize>(self, key: &Window<N>, mask: &Window<N>, seeds: &Seeds) -> u64 {
        // SAFETY: see `Neon`.
        unsafe {
            let mut sums = vdupq_n_u64(0);
            for chunk in 0..N {
                let masked = vandq_u32(cast(key[chunk]), cast(mask[chunk]));
                let pairs: uint64x2_t = cast(vaddq_u32(masked, cast(seeds[chunk])));
                sums = vmlal_u32(sums, vmovn_u64(pairs), vshrn_n_u64::<32>(pairs));
            }
            vaddvq_u64(sums)
        }
    }

    #[inline(always)]
    fn equal_under_mask<const N: usize>(
        self,
        left: &Window<N>,
        right: &Window<N>,
        mask: &Window<N>,
    ) -> bool {
        // SAFETY: see `Neon`.
        unsafe {
            let mut difference = vdupq_n_u32(0);
            for chunk in 0..N {
                let differing = veorq_u32(cast(left[chunk]), cast(right[chunk]));
                difference = vorrq_u32(difference, vandq_u32(differing, cast(mask[chunk])));
            }
            vgetq_lane_u64::<0>(cast(vpmaxq_u32(difference, difference))) == 0
        }
    }

    #[inline(always)]
    fn bits(self, chunk: &[u8; 64], wanted: u8) -> u64 {
        let quarters: [uint8x16_t; 4] = cast(*chunk);
        // SAFETY: see `Neon`.
        bitmask(quarters.map(|quarter| unsafe { vceqq_u8(quarter, vdupq_n_u8(wanted)) }))
    }

    #[inline(always)]
    fn matches(self, lanes: &[u16; 16], wanted: u16) -> u32 {
        let halves: [uint16x8_t; 2] = cast(*lanes);
        // SAFETY: see `Neon`.
        let [low, high] = halves.map(|half| cast(unsafe { vceqq_u16(half, vdupq_n_u16(wanted)) }));
        bitmask([low, high, low, high]) as u32
    }
}
