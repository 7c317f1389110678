//! Tells for 64 bytes at once which of them an odd number of quotes precede.

/// All ones if the last chunk ended within quotes.
#[derive(Clone, Copy, Default)]
pub(super) struct Parity(u64);

impl Parity {
    /// The bits from each opening quote up to its closing one.
    #[inline(always)]
    pub fn within_quotes(&mut self, quotes: u64) -> u64 {
        let mut within = quotes;
        for shift in [1, 2, 4, 8, 16, 32] {
            within ^= within << shift;
        }
        within ^= self.0;
        self.0 = (within as i64 >> 63) as u64;
        within
    }
}
