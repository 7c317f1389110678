/// The most keys in a batch: enough to hide memory latency, and indexed by one byte.
pub const BATCH: usize = 256;

/// A selection vector: the indexes of some of a batch's keys.
#[derive(Clone)]
pub struct Selection {
    pub(crate) indexes: [u8; BATCH],
    pub(crate) len: usize,
}

/// For each byte, the positions of its set bits, packed as a little-endian word.
static SET_BITS: [u64; 256] = {
    let (mut table, mut byte) = ([0; 256], 1usize);
    while byte < 256 {
        table[byte] = table[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
        byte += 1;
    }
    table
};

impl Default for Selection {
    fn default() -> Selection {
        Selection { indexes: [0; BATCH], len: 0 }
    }
}

impl Selection {
    pub fn first(len: usize) -> Selection {
        Selection { indexes: std::array::from_fn(|index| index as u8), len }
    }

    /// The indexes below `len` that pass `test`, found without branching on the outcome.
    #[inline(always)]
    pub fn filter(len: usize, mut test: impl FnMut(usize) -> bool) -> Selection {
        let (mut passed, mut selection) = ([false; BATCH], Selection::default());
        passed.iter_mut().enumerate().take(len).for_each(|(index, passed)| *passed = test(index));
        selection.set(&passed, len, true);
        selection
    }

    /// Selects the indexes below `len` whose flag is `wanted`, eight at a time.
    #[inline(always)]
    pub(crate) fn set(&mut self, flags: &[bool; BATCH], len: usize, wanted: bool) {
        const ONES: u64 = u64::MAX / 255;
        const GATHER_LOW_BITS: u64 = 0x0102_0408_1020_4080;
        let mut count = 0;
        let groups: &[[u8; 8]] = bytemuck::cast_slice(flags);
        for (group, &flags) in groups[..len.div_ceil(8)].iter().enumerate() {
            let flags = u64::from_le_bytes(flags) ^ if wanted { 0 } else { ONES };
            let indexes = SET_BITS[(flags.wrapping_mul(GATHER_LOW_BITS) >> 56) as usize]
                + 8 * group as u64 * ONES;
            self.indexes[count..count + 8].copy_from_slice(&indexes.to_le_bytes());
            count += (flags.wrapping_mul(ONES) >> 56) as usize;
        }
        // The flags past `len` are false.
        self.len = if wanted { count } else { count - (len.next_multiple_of(8) - len) };
    }

    /// The other indexes below `len`.
    pub fn complement(&self, len: usize) -> Selection {
        let (mut is_selected, mut others) = ([false; BATCH], Selection::default());
        self.iter().for_each(|index| is_selected[index] = true);
        others.set(&is_selected, len, false);
        others
    }

    #[inline(always)]
    pub fn push(&mut self, index: usize) {
        self.indexes[self.len] = index as u8;
        self.len += 1;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.indexes[..self.len].iter().map(|&index| usize::from(index))
    }
}
