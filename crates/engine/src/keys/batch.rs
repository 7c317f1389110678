use super::{BATCH, PADDING, Padded, Selection};

const FETCHED_AHEAD: usize = 24;

/// Keys that lie in one buffer, each with a value and, once hashed, a hash.
pub struct Batch<'a> {
    /// Ends with [`PADDING`] bytes that belong to no key.
    pub data: &'a [u8],
    pub len: usize,
    pub starts: [u32; BATCH],
    pub lens: [u32; BATCH],
    pub values: [u64; BATCH],
    pub hashes: [u64; BATCH],
    /// Unless this is empty, each value is where it has a partial state of the key.
    pub(crate) states: &'a [u8],
    /// The chunks of 16 bytes that cover the short keys; set by hashing. Only speed depends on it.
    pub(crate) width: usize,
}

impl<'a> Batch<'a> {
    /// An empty batch whose values start as 1.
    pub fn new(data: &'a [u8]) -> Batch<'a> {
        Batch {
            data,
            len: 0,
            starts: [0; BATCH],
            lens: [0; BATCH],
            values: [1; BATCH],
            hashes: [0; BATCH],
            states: &[],
            width: 0,
        }
    }

    pub(crate) fn of(key: Padded<'a>, value: u64) -> Batch<'a> {
        let mut batch = Batch::new(key.padded());
        batch.push(0, key.len(), value);
        batch
    }

    /// The same offsets and values in other data.
    pub fn with_data<'b>(&self, data: &'b [u8]) -> Batch<'b> {
        let Batch { len, starts, lens, values, hashes, width, .. } = *self;
        Batch { data, len, starts, lens, values, hashes, states: &[], width }
    }

    /// The same keys, each with a state of its aggregate in the place of its value.
    pub fn with_states<'b, S: bytemuck::Pod>(&'b self, states: &'b [S; BATCH]) -> Batch<'b> {
        let values = std::array::from_fn(|index| (index * size_of::<S>()) as u64);
        Batch { values, states: bytemuck::cast_slice(states), ..self.with_data(self.data) }
    }

    #[inline(always)]
    pub(crate) fn has_states(&self) -> bool {
        !self.states.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, start: usize, len: usize, value: u64) {
        self.starts[self.len] = start as u32;
        self.lens[self.len] = len as u32;
        self.values[self.len] = value;
        self.len += 1;
    }

    /// Adds a hashed key of another batch, whose bytes lie at `start` of this one's data.
    #[inline(always)]
    pub fn push_from(&mut self, other: &Batch<'_>, index: usize, start: usize) {
        (self.hashes[self.len], self.width) = (other.hashes[index], self.width.max(other.width));
        self.push(start, other.lens[index] as usize, other.values[index]);
    }

    /// The partial state at `index` of a batch that has states.
    #[inline(always)]
    pub(crate) fn state<S: bytemuck::Pod>(&self, index: usize) -> S {
        bytemuck::pod_read_unaligned(&self.states[self.values[index] as usize..][..size_of::<S>()])
    }

    #[inline(always)]
    pub fn key(&self, index: usize) -> Padded<'a> {
        Padded::new(self.data, self.starts[index] as usize, self.lens[index] as usize)
    }

    /// Returns a function from an index to its hash, to be called in order. It calls `fetch` some
    /// hashes ahead, since the processor would drop most prefetches of a whole batch at once.
    #[inline(always)]
    pub fn hashes_fetching(&self, fetch: impl Fn(u64)) -> impl Fn(usize) -> u64 {
        let hashes = &self.hashes[..self.len];
        hashes.iter().take(FETCHED_AHEAD).for_each(|&hash| fetch(hash));
        #[inline(always)]
        move |index| {
            hashes.get(index + FETCHED_AHEAD).inspect(|&&hash| fetch(hash));
            hashes[index]
        }
    }

    /// Keeps the selected keys, which must be in ascending order.
    pub fn retain(&mut self, selection: &Selection) {
        for (target, source) in selection.iter().enumerate() {
            self.starts[target] = self.starts[source];
            self.lens[target] = self.lens[source];
            self.values[target] = self.values[source];
            self.hashes[target] = self.hashes[source];
        }
        self.len = selection.len();
    }

    #[inline(always)]
    pub(super) fn measure(&mut self) {
        let short = |&len: &u32| if len <= PADDING as u32 { len } else { 0 };
        self.width =
            self.lens[..self.len].iter().map(short).fold(0, u32::max).div_ceil(16) as usize;
    }
}

/// Evaluates `$body` with `$name` as a constant that is at least the batch's width.
macro_rules! with_width {
    ($batch:expr, $name:ident => $body:expr) => {
        match $batch.width {
            0 | 1 => {
                const $name: usize = 1;
                $body
            }
            2 => {
                const $name: usize = 2;
                $body
            }
            3 | 4 => {
                const $name: usize = 4;
                $body
            }
            5 | 6 => {
                const $name: usize = 6;
                $body
            }
            _ => {
                const $name: usize = 8;
                $body
            }
        }
    };
}
pub(crate) use with_width;
