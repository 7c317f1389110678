//! The records of a join, which carry a payload through the partitions.
//!
//! What a partition takes for the key is the real key's length plus one, or 0 if there is none,
//! then the key, the tag and the payload. The value is the position.

use super::Min;
use super::record::RecordReader;
use crate::keys::{BATCH, Batch, Padded};
use crate::memory::Reservation;
use crate::sort::Normalized;
use crate::store::Chain;
use crate::{Plan, Result};

/// All of a join's record but its key.
#[derive(Clone, Copy)]
pub struct Carried<'a> {
    pub position: u64,
    /// A small number for the caller's use. Only the probe side keeps it.
    pub tag: u64,
    pub payload: Padded<'a>,
}

/// Some records. One that has no key has the empty one in the batch.
pub(super) struct CarriedBatch<'b, 'a> {
    pub keys: &'b mut Batch<'a>,
    has_key: [bool; BATCH],
    /// The length of each record's tag and payload, which follow its key.
    rest: [u32; BATCH],
}

impl<'a> CarriedBatch<'_, 'a> {
    #[inline(always)]
    pub fn key(&self, index: usize) -> Option<Padded<'a>> {
        self.has_key[index].then(|| self.keys.key(index))
    }

    #[inline(always)]
    pub fn record(&self, index: usize) -> Carried<'a> {
        let start = (self.keys.starts[index] + self.keys.lens[index]) as usize;
        let rest = Padded::new(self.keys.data, start, self.rest[index] as usize);
        let (tag, len) = Normalized::read_number(rest.bytes(), false);
        Carried { position: self.keys.values[index], tag, payload: rest.skip(len) }
    }
}

pub(super) struct CarriedReader(RecordReader);

impl CarriedReader {
    pub fn new(plan: &Plan, longest: usize, memory: &Reservation) -> Result<CarriedReader> {
        RecordReader::new::<Min>(plan, longest, memory).map(CarriedReader)
    }

    pub fn read(
        &mut self,
        chain: &Chain,
        mut visit: impl FnMut(&mut CarriedBatch<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        self.0.read(chain, |keys, _| {
            let (mut has_key, mut rest) = ([false; BATCH], [0; BATCH]);
            for index in 0..keys.len.min(BATCH) {
                let (stored, len) = Normalized::read_number(keys.key(index).bytes(), false);
                let key_len = stored.saturating_sub(1) as u32;
                (has_key[index], rest[index]) =
                    (stored > 0, keys.lens[index] - len as u32 - key_len);
                (keys.starts[index], keys.lens[index]) = (keys.starts[index] + len as u32, key_len);
            }
            visit(&mut CarriedBatch { keys, has_key, rest })
        })
    }
}
