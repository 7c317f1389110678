//! Counts one byte, looks for another and finds the largest, in one pass over a block. The
//! compiler's own vector code keeps its sums in memory, and takes three times as long.

#![allow(unsafe_code)]

use memchr::{memchr, memchr_iter};

use super::Simd;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ByteStats {
    /// How often the counted byte occurs.
    pub count: u64,
    /// True if the sought byte occurs.
    pub is_found: bool,
    pub largest: u8,
}

impl ByteStats {
    fn portable(bytes: &[u8], counted: Option<u8>, sought: u8) -> ByteStats {
        ByteStats {
            count: counted.map_or(0, |byte| memchr_iter(byte, bytes).count() as u64),
            is_found: memchr(sought, bytes).is_some(),
            largest: bytes.iter().fold(0, |largest, &byte| largest.max(byte)),
        }
    }

    /// Adds the bytes that vector code has left at the `edges`.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    fn with_edges(self, edges: [&[u8]; 2], counted: Option<u8>, sought: u8) -> ByteStats {
        let edges = edges.map(|edge| ByteStats::portable(edge, counted, sought));
        edges.into_iter().fold(self, |all, edge| ByteStats {
            count: all.count + edge.count,
            is_found: all.is_found || edge.is_found,
            largest: all.largest.max(edge.largest),
        })
    }
}

impl Simd {
    pub fn byte_stats(self, bytes: &[u8], counted: Option<u8>, sought: u8) -> ByteStats {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if self.wide().is_some() {
            // SAFETY: `wide` is `Some` only where the processor has AVX2 or NEON.
            return unsafe {
                match counted {
                    Some(byte) => wide::byte_stats::<true>(bytes, byte, sought),
                    None => wide::byte_stats::<false>(bytes, 0, sought),
                }
            };
        }
        ByteStats::portable(bytes, counted, sought)
    }
}

#[cfg(target_arch = "x86_64")]
mod wide {
    use std::arch::x86_64::*;

    use bytemuck::{cast, pod_align_to};

    use super::ByteStats;

    const UNROLL: usize = 4;

    #[target_feature(enable = "avx2")]
    pub fn byte_stats<const COUNTS: bool>(bytes: &[u8], counted: u8, sought: u8) -> ByteStats {
        let (head, middle, tail) = pod_align_to::<u8, [__m256i; UNROLL]>(bytes);
        let [zero, counted_lanes, sought_lanes] = [0, counted, sought].map(|it| cast([it; 32]));
        let (mut sums, mut found, mut largest) = (zero, zero, zero);
        // Each lane counts in one byte, which must be summed before it overflows.
        for block in middle.chunks(usize::from(u8::MAX) / UNROLL) {
            let mut counts = zero;
            for &[a, b, c, d] in block {
                let equal = |lanes, wanted| _mm256_cmpeq_epi8(lanes, wanted);
                if COUNTS {
                    let pair =
                        |x, y| _mm256_add_epi8(equal(x, counted_lanes), equal(y, counted_lanes));
                    counts = _mm256_sub_epi8(counts, _mm256_add_epi8(pair(a, b), pair(c, d)));
                }
                let pair = |x, y| _mm256_or_si256(equal(x, sought_lanes), equal(y, sought_lanes));
                found = _mm256_or_si256(found, _mm256_or_si256(pair(a, b), pair(c, d)));
                let most = _mm256_max_epu8(_mm256_max_epu8(a, b), _mm256_max_epu8(c, d));
                largest = _mm256_max_epu8(largest, most);
            }
            sums = _mm256_add_epi64(sums, _mm256_sad_epu8(counts, zero));
        }
        let of_middle = ByteStats {
            count: cast::<_, [u64; 4]>(sums).iter().sum(),
            is_found: _mm256_movemask_epi8(found) != 0,
            largest: cast::<_, [u8; 32]>(largest).into_iter().max().unwrap_or(0),
        };
        of_middle.with_edges([head, tail], COUNTS.then_some(counted), sought)
    }
}

#[cfg(target_arch = "aarch64")]
mod wide {
    use std::arch::aarch64::*;

    use bytemuck::pod_align_to;

    use super::ByteStats;

    const UNROLL: usize = 4;

    #[target_feature(enable = "neon")]
    pub fn byte_stats<const COUNTS: bool>(bytes: &[u8], counted: u8, sought: u8) -> ByteStats {
        let (head, middle, tail) = pod_align_to::<u8, [uint8x16_t; UNROLL]>(bytes);
        let [zero, counted_lanes, sought_lanes] = [0, counted, sought].map(|it| vdupq_n_u8(it));
        let (mut count, mut found, mut largest) = (0, zero, zero);
        // Each lane counts in one byte, which must be summed before it overflows.
        for block in middle.chunks(usize::from(u8::MAX) / UNROLL) {
            let mut counts = zero;
            for &[a, b, c, d] in block {
                if COUNTS {
                    let pair =
                        |x, y| vaddq_u8(vceqq_u8(x, counted_lanes), vceqq_u8(y, counted_lanes));
                    counts = vsubq_u8(counts, vaddq_u8(pair(a, b), pair(c, d)));
                }
                let pair = |x, y| vorrq_u8(vceqq_u8(x, sought_lanes), vceqq_u8(y, sought_lanes));
                found = vorrq_u8(found, vorrq_u8(pair(a, b), pair(c, d)));
                largest = vmaxq_u8(largest, vmaxq_u8(vmaxq_u8(a, b), vmaxq_u8(c, d)));
            }
            count += u64::from(vaddlvq_u8(counts));
        }
        let of_middle =
            ByteStats { count, is_found: vmaxvq_u8(found) != 0, largest: vmaxvq_u8(largest) };
        of_middle.with_edges([head, tail], COUNTS.then_some(counted), sought)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_level_gives_the_same_figures() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in [0, 1, 127, 128, 300, 9000, 40_000] {
            for filler in [b'\n', b'a'] {
                let mut bytes = vec![filler; len + 40];
                (0..3)
                    .for_each(|_| bytes[rng.usize(..len + 40)] = rng.choice(*b"\n\r\xef").unwrap());
                let bytes = &bytes[rng.usize(..40)..][..len];
                for (simd, counted) in
                    Simd::available().into_iter().flat_map(|it| [(it, None), (it, Some(b'\n'))])
                {
                    assert_eq!(
                        simd.byte_stats(bytes, counted, b'\r'),
                        ByteStats::portable(bytes, counted, b'\r')
                    );
                }
            }
        }
    }
}
