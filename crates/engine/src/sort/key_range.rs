use std::cmp::Ordering;

/// The keys from one bound on and before another, in the order of a sort.
#[derive(Clone, Default)]
pub struct KeyRange {
    pub from: Option<Vec<u8>>,
    pub to: Option<Vec<u8>>,
    pub descending: bool,
}

impl KeyRange {
    /// Only this much of a key decides its range, so that an index of bounds stays small.
    pub const DECISIVE_BYTES: usize = 256;

    pub fn compare(&self, key: &[u8], bound: &[u8]) -> Ordering {
        let ordering = key[..key.len().min(Self::DECISIVE_BYTES)].cmp(bound);
        if self.descending { ordering.reverse() } else { ordering }
    }

    pub fn starts_after(&self, key: &[u8]) -> bool {
        self.from.as_ref().is_some_and(|from| self.compare(key, from).is_lt())
    }

    pub fn ends_before(&self, key: &[u8]) -> bool {
        self.to.as_ref().is_some_and(|to| self.compare(key, to).is_ge())
    }
}
