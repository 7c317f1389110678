//! The shares into which tasks divide the keys of some runs.

use std::cmp::Ordering;

/// Only this much of a key decides its share, so that indexes stay small.
pub(crate) const DECISIVE_BYTES: usize = 256;

/// A run with several kinds of record has a section for each, named by its keys' first byte. In
/// this section four bytes of a hash come next.
pub const HASHED: u8 = 0;

/// The keys from one bound on and before another, in a run's order.
#[derive(Clone, Default)]
pub struct KeyRange {
    pub(crate) from: Option<Vec<u8>>,
    pub(crate) to: Option<Vec<u8>>,
    pub(crate) descending: bool,
}

impl KeyRange {
    pub fn all(descending: bool) -> KeyRange {
        KeyRange { descending, ..KeyRange::default() }
    }

    pub fn section(section: u8) -> KeyRange {
        KeyRange { from: Some(vec![section]), to: Some(vec![section + 1]), descending: false }
    }

    /// The keys of a section that go on with one of these numbers, in eight bytes.
    pub fn numbered(section: u8, numbers: std::ops::Range<u64>) -> KeyRange {
        let bound = |number: u64| Some([&[section][..], &number.to_be_bytes()].concat());
        KeyRange { from: bound(numbers.start), to: bound(numbers.end), descending: false }
    }

    /// One of `shares` equal shares of [`HASHED`].
    pub(crate) fn hashed(share: usize, shares: usize) -> KeyRange {
        let bound = |share: usize| match ((share as u64) << 32) / shares as u64 {
            0x1_0000_0000 => Some(vec![HASHED + 1]),
            hash => Some([&[HASHED][..], &(hash as u32).to_be_bytes()].concat()),
        };
        KeyRange { from: bound(share), to: bound(share + 1), descending: false }
    }

    #[inline]
    pub(crate) fn compare(&self, key: &[u8], bound: &[u8]) -> Ordering {
        let ordering = key[..key.len().min(DECISIVE_BYTES)].cmp(bound);
        if self.descending { ordering.reverse() } else { ordering }
    }

    #[inline]
    pub(crate) fn starts_after(&self, key: &[u8]) -> bool {
        self.from.as_ref().is_some_and(|from| self.compare(key, from).is_lt())
    }

    #[inline]
    pub(crate) fn ends_before(&self, key: &[u8]) -> bool {
        self.to.as_ref().is_some_and(|to| self.compare(key, to).is_ge())
    }

    /// One of `shares` parts of about equal weight, judged by a sample of weighted keys. `None` if
    /// the sample is empty, and the first share has everything.
    pub(crate) fn share(
        &self,
        mut sample: Vec<(Vec<u8>, u64)>,
        share: usize,
        shares: usize,
    ) -> Option<KeyRange> {
        if sample.is_empty() {
            return (share == 0).then(|| self.clone());
        }
        sample.sort_by(|left, right| self.compare(&left.0, &right.0));
        let total: u128 = sample.iter().map(|&(_, weight)| u128::from(weight)).sum();
        let bound = |share: usize| {
            let mut passed = 0;
            let reached = sample.iter().find(|&&(_, weight)| {
                passed += u128::from(weight);
                passed * shares as u128 > total * share as u128
            });
            reached.map(|(key, _)| key.clone())
        };
        let from = if share == 0 { self.from.clone() } else { bound(share) };
        let to = if share + 1 == shares { self.to.clone() } else { bound(share + 1) };
        Some(KeyRange { from, to, descending: self.descending })
    }
}
