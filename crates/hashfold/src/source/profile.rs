//! What is known of a source before it is read in full. It chooses how to work, never what comes out.

use hashfold_engine::fold::{HashTable, HotKeys, Sum};
use hashfold_engine::sort::{SortWriter, Sorter};
use hashfold_io::blocks::{Block, Feed, ScanOrder};

use super::Source;
use crate::select::{Keyed, Tally};
use crate::{ErrorKind, Result};

/// A sample has one part in this many of the input, within these bounds.
const SHARE_OF_INPUT: u64 = 256;
const SAMPLE_BYTES: std::ops::RangeInclusive<u64> = 1 << 20..=64 << 20;
/// Enough for the most ranges, if records are short. One worker draws it.
const SORT_SAMPLE_BYTES: u64 = 4 << 20;
const GUESSED_RECORD_BYTES: u64 = 4;
const TABLE_BYTES: usize = 4 << 20;
/// Plain input of less than this is scattered sooner than it is read again.
const WORTHWHILE_BYTES: usize = 32 << 20;

/// Estimates for a source that can be read again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Profile {
    pub records: u64,
    pub is_plain: bool,
    /// True if it is large enough that a second pass may cost less than scattering all of it.
    pub is_large: bool,
    /// True if so few records repeat that the table of hot keys would leave most to spill.
    pub is_mostly_distinct: bool,
    /// An estimate of the pairs of records that share a key, and a bound on them, if no key is frequent.
    pub likely_repeats: u64,
    pub most_repeats: u64,
}

/// The memory that a command can count on in a pass.
#[derive(Clone, Copy)]
pub(crate) struct AvailableMemory {
    pub work: usize,
    /// What the pages may hold, and how much of that can be borrowed.
    pub held: usize,
    pub borrowable: usize,
}

pub(crate) struct Sample {
    /// Frequent keys, each with at most its count in the sample.
    pub frequent: HashTable<Sum>,
    /// True if those are all keys of the sample.
    pub is_whole: bool,
    /// The sum of the sample's counts.
    pub weight: u128,
}

impl Source<'_> {
    pub fn room(&self) -> AvailableMemory {
        let context = self.context();
        let (held, borrowable) = (context.plan.held_bytes, context.borrowable_bytes());
        AvailableMemory { work: self.spare_bytes(), held, borrowable }
    }

    /// `None` if it cannot be read again. It takes a sample if it is large, or if one is `wanted`.
    pub fn profile(&self, wanted: bool) -> Result<Option<(Profile, Option<Sample>)>> {
        let Some(bytes) = self.text_bytes() else { return Ok(None) };
        let (held, is_plain) = (self.context().plan.held_bytes, self.is_plain());
        let guess = |records, least: usize| Profile {
            records,
            is_plain,
            is_large: bytes > least as u64,
            ..Profile::default()
        };
        let profile = match self.feed {
            Feed::Spool(spool) => {
                let profile =
                    Profile { is_mostly_distinct: true, ..guess(spool.lines(), held / 3) };
                return Ok(Some((profile, None)));
            }
            _ if is_plain => guess(bytes / GUESSED_RECORD_BYTES, WORTHWHILE_BYTES.min(held / 4)),
            _ if self.is_slow() => guess(bytes / GUESSED_RECORD_BYTES, usize::MAX),
            // Decoding twice pays only to save spilling.
            _ => guess(bytes / GUESSED_RECORD_BYTES, held),
        };
        match wanted || profile.is_large {
            true => self.sample(bytes, profile).map(|(it, sample)| Some((it, Some(sample)))),
            false => Ok(Some((profile, None))),
        }
    }

    /// Shows `sorter` a sample, if the source is large and can be read again. `add` gets a batch, and
    /// a guess at the positions before its block that the sample has passed over.
    pub fn sample_for(
        &self,
        sorter: &Sorter,
        add: impl Fn(&Block<'_>, &Keyed<'_, '_>, u64, &mut SortWriter<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let Some(text_bytes) = self.text_bytes() else { return Ok(()) };
        if text_bytes < (8 * self.context().plan.range_bytes) as u64 {
            sorter.expect(text_bytes / GUESSED_RECORD_BYTES);
            return Ok(());
        }
        let bytes = sample_bytes(text_bytes).min(SORT_SAMPLE_BYTES).min(text_bytes / 8);
        let source = Source { feed: Feed::Sample { inputs: self.indexes(), bytes }, ..*self };
        let scanned = source.scan("sampling", ScanOrder::Numbered, |scanner, memory| {
            let mut sampler = sorter.sampler(memory)?;
            let read = scanner.each_block(|block, keys, _| {
                let position = block.position * (text_bytes / bytes - 1);
                keys.read(block, &mut |keyed| add(block, &keyed, position, &mut sampler))
            });
            ignore_faults(read).and_then(|()| Ok(sampler.finish()?))
        })?;
        sorter.expect(expected_records(text_bytes, scanned.tally));
        Ok(())
    }

    fn sample(&self, text_bytes: u64, guess: Profile) -> Result<(Profile, Sample)> {
        let bytes = sample_bytes(text_bytes);
        let source = Source { feed: Feed::Sample { inputs: self.indexes(), bytes }, ..*self };
        let mut scanned = source.scan("sampling", ScanOrder::Any, |scanner, memory| {
            let memory = memory.split(TABLE_BYTES.min(memory.bytes() / 2))?;
            let mut hot = HotKeys::new(Sum, memory, self.context().hasher())?;
            // The records and the repeats for as long as the table holds every key.
            let (mut repeats, mut while_whole) = (0, (0, 0));
            let read = scanner.each_batch(|_, keyed| {
                let (known, len) = (hot.table().len(), keyed.batch.len);
                let absorbed = len - hot.absorb(keyed.batch, |_, _| Ok(()))?.len();
                repeats += absorbed.saturating_sub(hot.table().len().saturating_sub(known)) as u64;
                if hot.holds_everything() {
                    while_whole = (while_whole.0 + len as u64, repeats);
                }
                Ok(())
            });
            ignore_faults(read).map(|()| (hot, repeats, while_whole))
        })?;
        let (tally, (hot, repeats, while_whole)) = (scanned.tally, scanned.results.remove(0));
        let records = expected_records(text_bytes, tally);
        // A sample has both records of a pair only with the square of its share, so in a huge
        // input it may find none.
        let (scale, pairs) = (records as f64 / while_whole.0.max(1) as f64, while_whole.1 as f64);
        let profile = Profile {
            records,
            is_mostly_distinct: repeats * 3 < tally.records,
            likely_repeats: ((pairs - 2.0).max(0.0) * scale * scale) as u64,
            most_repeats: ((pairs + 2.0 * pairs.sqrt() + 3.0) * scale * scale) as u64,
            ..guess
        };
        let is_whole = hot.holds_everything();
        Ok((profile, Sample { frequent: hot.into_table(), is_whole, weight: tally.weight }))
    }
}

fn sample_bytes(text_bytes: u64) -> u64 {
    (text_bytes / SHARE_OF_INPUT).clamp(*SAMPLE_BYTES.start(), *SAMPLE_BYTES.end())
}

fn expected_records(text_bytes: u64, sample: Tally) -> u64 {
    let records = u128::from(text_bytes) * u128::from(sample.records.max(1));
    (records / u128::from(sample.input_bytes.max(1))) as u64
}

/// The full pass reports faults in the input, and the first of them.
fn ignore_faults(sampled: Result<()>) -> Result<()> {
    sampled.or_else(|error| if error.kind() == ErrorKind::Input { Ok(()) } else { Err(error) })
}
