//! A quick look at input that can be read twice. It chooses how to work, never what comes out.

use std::ops::Range;

use hashfold_engine::fold::{HashTable, HotKeys, Sum};
use hashfold_io::COMPRESSION_RATIO;
use hashfold_io::blocks::{Feed, ScanOrder};

use crate::run::{Run, Scanner};
use crate::{ErrorKind, Result};

const SHARE_OF_INPUT: u64 = 256;
const BYTES: std::ops::RangeInclusive<u64> = 1 << 20..=64 << 20;
const TABLE_BYTES: usize = 4 << 20;

pub(crate) struct Sample {
    /// Frequent keys, with at most their counts in the sample.
    pub frequent: HashTable,
    /// Whether that is all keys of the sample.
    pub is_whole: bool,
    pub weight: u128,
    records: u64,
    repeats: u64,
    /// The records and repeats for as long as the table held every key.
    while_whole: (u64, u64),
    bytes: u64,
}

/// About how long the text of some regular files is.
pub(crate) fn text_bytes(run: &Run<'_>, inputs: Range<usize>) -> Option<u64> {
    let ratio = if run.session.is_plain(inputs.clone()) { 1 } else { COMPRESSION_RATIO };
    Some(run.session.stored_bytes(inputs)? * ratio)
}

impl Sample {
    pub fn take(run: &Run<'_>, inputs: Range<usize>, text_bytes: u64) -> Result<Sample> {
        let bytes = (text_bytes / SHARE_OF_INPUT).clamp(*BYTES.start(), *BYTES.end());
        let blocks = run.blocks("sampling", &Feed::Sample { inputs, bytes }, ScanOrder::Any);
        let hasher = run.context().hasher();
        let mut hot = HotKeys::new(TABLE_BYTES.min(run.total_spare_bytes() / 2), hasher.clone())?;
        let mut scanner = Scanner::new(run, &blocks)?;
        let (mut repeats, mut while_whole) = (0, (0, 0));
        let scanned = scanner.each_batch(|_, keyed| {
            hasher.hash_batch(keyed.batch);
            let known = hot.table().len();
            let missed = hot.absorb(keyed.batch, Sum, |_, _| Ok(()))?.len();
            repeats += (keyed.batch.len - missed)
                .saturating_sub(hot.table().len().saturating_sub(known))
                as u64;
            if hot.holds_everything() {
                while_whole = (while_whole.0 + keyed.batch.len as u64, repeats);
            }
            Ok(())
        });
        // The full pass reports faults in the input, and the first of them.
        if let Err(error) = scanned
            && error.kind() != ErrorKind::Input
        {
            return Err(error);
        }
        let tally = scanner.keys.tally;
        let (is_whole, frequent) = (hot.holds_everything(), hot.into_table());
        Ok(Sample {
            frequent,
            is_whole,
            weight: tally.weight,
            records: tally.records,
            repeats,
            while_whole,
            bytes: tally.input_bytes,
        })
    }

    /// About how many records there are in `text_bytes` of such input.
    pub fn records_in(&self, text_bytes: u64) -> u64 {
        (u128::from(text_bytes) * u128::from(self.records.max(1)) / u128::from(self.bytes.max(1)))
            as u64
    }

    /// How many pairs of records may share a key there, if no key is frequent. A sample has both
    /// records of a pair only with the square of its share, so in a huge input it may find none.
    pub fn most_repeats_in(&self, text_bytes: u64) -> u64 {
        let (records, repeats) = (self.while_whole.0.max(1) as f64, self.while_whole.1 as f64);
        let scale = self.records_in(text_bytes) as f64 / records;
        ((repeats + 2.0 * repeats.sqrt() + 3.0) * scale * scale) as u64
    }

    /// Whether few enough records repeat that the table of hot keys would leave most to spill.
    pub fn is_mostly_distinct(&self) -> bool {
        self.repeats * 3 < self.records
    }
}
