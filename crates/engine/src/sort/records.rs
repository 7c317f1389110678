use super::buffer::SortBuffer;
use super::loser_tree::MergedRange;
use super::packing::Encoder;
use super::{Duplicates, Record};
use crate::Result;
use crate::keys::{Padded, Simd, with_vectors};

/// Records are fetched this many at a time, so that a caller's loop is small.
const AT_ONCE: usize = 32;

/// An iterator over one range of the sorted records.
pub struct SortedRecords<'a> {
    fetched: [Record<'a>; AT_ONCE],
    at: usize,
    len: usize,
    source: RecordSource<'a>,
    simd: Simd,
}

pub(super) enum RecordSource<'a> {
    /// With the index of the next record.
    Buffer(&'a SortBuffer, usize),
    Merge(MergedRange<'a>),
}

impl<'a> SortedRecords<'a> {
    pub(super) fn new(source: RecordSource<'a>, simd: Simd) -> SortedRecords<'a> {
        SortedRecords { fetched: [Record::EMPTY; AT_ONCE], at: 0, len: 0, source, simd }
    }

    #[inline(never)]
    fn fetch(&mut self) {
        let (slots, mut len) = (&mut self.fetched, 0);
        with_vectors!(self.simd, _ => match &mut self.source {
            RecordSource::Buffer(buffer, next) => {
                for (slot, record) in slots.iter_mut().zip(buffer.sorted(*next)) {
                    (*slot, len) = (record, len + 1);
                }
                *next += len;
            }
            RecordSource::Merge(range) => {
                while len < AT_ONCE && let Some(record) = range.next() {
                    (slots[len], len) = (record, len + 1);
                }
            }
        });
        (self.at, self.len) = (0, len);
    }

    /// Each key with its number of records, where duplicates are [counted](Duplicates::Count).
    #[inline(always)]
    pub fn counted(&mut self) -> impl Iterator<Item = (Padded<'a>, u64)> {
        let mut next = self.next();
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let (key, mut count) = (next?.key, next?.count());
                loop {
                    next = self.next();
                    match next {
                        Some(record) if record.key.equals(key) => count += record.count(),
                        _ => return Some((key, count)),
                    }
                }
            },
        )
    }

    /// Stores the records as blocks of a run.
    pub(super) fn encode(
        mut self,
        duplicates: Duplicates,
        encoder: &mut Encoder,
        emit: &mut impl FnMut(&[&[u8]]) -> Result<()>,
    ) -> Result<()> {
        with_vectors!(self.simd, _ => {
            if duplicates == Duplicates::Count {
                for (key, count) in self.counted() {
                    encoder.push_counted(key, count, emit)?;
                }
            } else {
                for record in self {
                    encoder.push(record, emit)?;
                }
            }
            encoder.flush(emit)
        })
    }
}

impl<'a> Iterator for SortedRecords<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        if self.at == self.len {
            self.fetch();
            if self.len == 0 {
                return None;
            }
        }
        self.at += 1;
        Some(self.fetched[(self.at - 1) % AT_ONCE])
    }
}
