//! Scans text 64 bytes at a time, with the widest vectors that the processor has.

#![allow(unsafe_code)]

use std::ops::Range;

use super::vectors::Wide;
use super::{BATCH, with_vectors};

pub const CHUNK: usize = 64;

/// A vector instruction set. Only those that this processor supports can be made.
#[derive(Clone, Copy, Debug)]
pub struct Simd(Isa);

#[derive(Clone, Copy, Debug)]
enum Isa {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(Wide),
    #[cfg(target_arch = "x86_64")]
    Avx512(Wide),
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// The offsets of a batch of record ends, and where the search resumes.
pub struct Ends {
    positions: [u32; BATCH],
    len: usize,
    searched: usize,
}

impl Default for Ends {
    fn default() -> Ends {
        Ends { positions: [0; BATCH], len: 0, searched: 0 }
    }
}

impl Ends {
    pub fn positions(&self) -> &[u32] {
        &self.positions[..self.len]
    }

    /// Calls `store` on successive chunks until the batch may be full. `store` gets a chunk, its
    /// offset and room for its ends, and returns how many it stored.
    #[inline(always)]
    fn search(
        &mut self,
        padded: &[u8],
        len: usize,
        store: impl Fn(&[u8; CHUNK], u32, &mut [u32; CHUNK]) -> usize,
    ) {
        let (mut count, mut at) = (0, self.searched);
        while at < len && count <= BATCH - CHUNK {
            let chunk = padded[at..].first_chunk().expect("the data is padded");
            let room = self.positions[count..].first_chunk_mut().expect("a chunk's ends fit");
            count += store(chunk, at as u32, room);
            at += CHUNK;
        }
        // The last chunk reaches into the padding, which may hold anything.
        while count > 0 && self.positions[count - 1] as usize >= len {
            count -= 1;
        }
        (self.len, self.searched) = (count, at);
    }
}

impl Simd {
    /// The supported instruction sets, the fastest last.
    pub fn available() -> Vec<Simd> {
        #[allow(unused_mut)]
        let mut sets = vec![Isa::Portable];
        #[cfg(target_arch = "x86_64")]
        if let Some(wide) = Wide::detect() {
            use std::arch::is_x86_feature_detected as has;
            sets.push(Isa::Avx2(wide));
            if has!("avx512bw") && has!("avx512vbmi2") {
                sets.push(Isa::Avx512(wide));
            }
        }
        #[cfg(target_arch = "aarch64")]
        sets.push(Isa::Neon);
        sets.into_iter().map(Simd).collect()
    }

    pub fn fastest() -> Simd {
        Simd::available().pop().expect("the portable way always works")
    }

    #[inline]
    pub(crate) fn wide(self) -> Option<Wide> {
        match self.0 {
            Isa::Portable => None,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(wide) | Isa::Avx512(wide) => Some(wide),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => Some(Wide {}),
        }
    }

    /// Runs `work`. If that is `#[inline(always)]`, it is compiled for this instruction set.
    #[inline(always)]
    pub fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        with_vectors!(self, _ => work())
    }

    /// Fills `ends` with the next offsets of `byte` in `padded[..len]`. True if there were any.
    pub fn next_ends(self, padded: &[u8], len: usize, byte: u8, ends: &mut Ends) -> bool {
        match self.0 {
            // SAFETY: `available` makes this variant only after detecting its features.
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_) => unsafe { x86::avx512(padded, len, byte, ends) },
            _ => with_vectors!(self, vectors => {
                ends.search(padded, len, #[inline(always)] |chunk, at, room| store_bits(vectors.bits(chunk, byte), at, room));
            }),
        }
        ends.len > 0
    }

    /// Calls `visit` with the offset of each chunk of `range` and a bitmap of each of `bytes` in
    /// it, until it returns false. Returns the state, which is passed by value so that it can stay
    /// in registers, and where the scan stopped.
    #[inline(always)]
    pub fn scan<S: Copy, const N: usize>(
        self,
        padded: &[u8],
        range: Range<usize>,
        bytes: [u8; N],
        state: S,
        mut visit: impl FnMut(&mut S, usize, [u64; N]) -> bool,
    ) -> (S, usize) {
        with_vectors!(self, vectors => {
            let (padded, bytes, mut state, mut at, end) = (padded, bytes, state, range.start, range.end);
            while at < end {
                let (chunk, mut bits) = (padded[at..].first_chunk().expect("the data is padded"), [0; N]);
                for index in 0..N {
                    bits[index] = vectors.bits(chunk, bytes[index]);
                }
                if at + CHUNK > end {
                    bits.iter_mut().for_each(|bits| *bits &= (1 << (end - at)) - 1);
                }
                at += CHUNK;
                if !visit(&mut state, at - CHUNK, bits) {
                    break;
                }
            }
            (state, at)
        })
    }
}

/// Stores the position of each set bit, in groups so that the loop's length is predictable.
#[inline(always)]
pub fn store_bits(mut bits: u64, at: u32, room: &mut [u32; CHUNK]) -> usize {
    let count = bits.count_ones() as usize;
    for group in room.as_chunks_mut::<4>().0 {
        for position in group {
            *position = at + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            break;
        }
    }
    count
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{CHUNK, Ends, store_bits};

    #[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
    pub fn avx512(padded: &[u8], len: usize, byte: u8, ends: &mut Ends) {
        let wanted = _mm512_set1_epi8(byte as i8);
        let offsets: __m512i = cast(std::array::from_fn::<u8, CHUNK, _>(|offset| offset as u8));
        ends.search(padded, len, |chunk, at, room| {
            let bits = _mm512_cmpeq_epi8_mask(cast(*chunk), wanted);
            let count = bits.count_ones() as usize;
            if count > 16 {
                return store_bits(bits, at, room);
            }
            let packed = _mm512_castsi512_si128(_mm512_maskz_compress_epi8(bits, offsets));
            let positions =
                _mm512_add_epi32(_mm512_cvtepu8_epi32(packed), _mm512_set1_epi32(at as i32));
            room[..16].copy_from_slice(&cast::<_, [u32; 16]>(positions));
            count
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::PADDING;

    #[test]
    fn each_set_finds_what_a_plain_scan_finds() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let (len, one_in) = (rng.usize(..3000), 1 << rng.u32(..10));
            let data: Vec<u8> =
                (0..len + PADDING).map(|_| rng.u32(..one_in).min(255) as u8).collect();
            let expected: Vec<u32> = (0..len as u32).filter(|&at| data[at as usize] == 0).collect();
            for simd in Simd::available() {
                let (mut ends, mut found) = (Ends::default(), Vec::<u32>::new());
                while simd.next_ends(&data, len, 0, &mut ends) {
                    found.extend(ends.positions());
                }
                assert_eq!(found, expected, "{simd:?}");
            }
        }
    }
}
