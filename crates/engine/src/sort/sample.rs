//! The records from which a sort chooses its splitters, and that choice.

use std::sync::Arc;

use super::buffer::{Known, SortBuffer};
use super::packing::Encoder;
use super::queue::Amount;
use super::ranges::LEAST_BYTES_PER_RANGE;
use super::reader::BlockReader;
use super::splitters::{KEY_BYTES, Splitters, TAIL_BYTES};
use super::{Duplicates, Normalized, Record, SortOrder};
use crate::keys::BATCH;
use crate::memory::Reservation;
use crate::store::{Chain, Cursor};
use crate::{Context, Result};

/// The sample's records for each range. The ranges' sizes then vary by about a fifth.
const OVERSAMPLING: u64 = 24;
const LEAST_OVERSAMPLING: usize = 4;
/// With more duplicates than one in this many, each run would drop many before they are spilled.
const RECORDS_PER_DUPLICATE: usize = 32;

/// As much of a record as tells it from any splitter.
pub(super) fn decisive(Record { key, tail }: Record<'_>) -> Record<'_> {
    Record { key: key.truncated(KEY_BYTES + 1), tail: tail.truncated(TAIL_BYTES + 1) }
}

pub(super) struct Sample {
    pub chain: Chain,
    /// Of the records in full.
    pub amount: Amount,
    /// True if the records were drawn from those that are to be sorted, and are not the first of them.
    pub is_drawn: bool,
    /// It keeps one in so many of the records that are offered.
    step: u64,
    offered: u64,
    /// About how many records will be sorted, if that is known.
    pub expected: Option<u64>,
}

impl Sample {
    pub fn new(context: &Arc<Context>) -> Sample {
        let (chain, amount) = (Chain::new(context), Amount::default());
        Sample { chain, amount, is_drawn: false, step: 1, offered: 0, expected: None }
    }

    /// Readies it to be drawn from `records` of a sort that will have `loaded_bytes`.
    pub fn begin_drawing(&mut self, records: u64, loaded_bytes: Option<u64>) {
        let wanted = Sample::wanted_records(self.chain.context(), loaded_bytes);
        (self.is_drawn, self.step) = (true, (records / wanted).max(1));
    }

    /// Ends the drawing from a group, of which all records are `scale` times as many. A sample that
    /// is too small, or is of a sort that is, leaves the choice to the first records.
    pub fn end_drawing(&mut self, scale: f64) {
        self.expected = Some((self.offered as f64 * scale) as u64);
        let (context, bytes) = (self.chain.context(), self.expected_bytes());
        if self.amount.records < Sample::wanted_records(context, bytes) / 3
            || bytes < Some(2 * context.plan.range_bytes as u64)
        {
            *self = Sample { expected: self.expected, ..Sample::new(context) };
        }
    }

    /// Adds records that fit a block, or of which only the decisive part is wanted.
    pub fn add(&mut self, records: &[Record<'_>], encoder: &mut Encoder) -> Result<()> {
        let mut emit = |pieces: &[&[u8]]| self.chain.append(pieces);
        let skipped = self.offered.next_multiple_of(self.step) - self.offered;
        self.offered += records.len() as u64;
        for &record in records.iter().skip(skipped as usize).step_by(self.step as usize) {
            self.amount += Amount::of(1, record.len());
            encoder.push(if self.is_drawn { decisive(record) } else { record }, &mut emit)?;
        }
        encoder.flush(&mut emit)
    }

    /// The records that are enough for a sort that will have `loaded_bytes`.
    fn wanted_records(context: &Context, loaded_bytes: Option<u64>) -> u64 {
        OVERSAMPLING * context.plan.ranges_for(loaded_bytes) as u64
    }

    fn expected_bytes(&self) -> Option<u64> {
        let record_bytes = self.amount.loaded_bytes() / self.amount.records.max(1);
        self.expected.map(|records| records.saturating_mul(record_bytes))
    }

    /// True if there are too many first records to be one range, and enough to choose from.
    pub fn is_enough(&self) -> bool {
        let (context, bytes) = (self.chain.context(), self.amount.loaded_bytes());
        bytes > context.plan.range_bytes as u64
            && (self.amount.records >= Sample::wanted_records(context, self.expected_bytes())
                || bytes > context.plan.held_bytes as u64 / 4)
    }

    /// The splitters for writers that have `memory`, or `None` if runs would do better.
    pub fn splitters(&self, order: SortOrder, memory: &Reservation) -> Result<Option<Splitters>> {
        let context = self.chain.context();
        let (plan, wanted) = (&context.plan, context.plan.ranges_for(self.expected_bytes()));
        let spillable = context.victims.pages() * plan.page_bytes + self.chain.len() as usize;
        let ranges = wanted.min(memory.bytes() / LEAST_BYTES_PER_RANGE);
        if context.held.bytes() + spillable < plan.held_bytes / 4
            || memory.bytes() < BlockReader::bytes(plan, 0) + plan.run_block_bytes
        {
            return Ok(None);
        }
        let mut sample = self.load(ranges as u64 * OVERSAMPLING, memory)?;
        let all = sample.len();
        sample.sort(order, Known::default(), plan.simd);
        let ranges = ranges.min(sample.len() / LEAST_OVERSAMPLING);
        let has_duplicates = all - sample.len() > all / RECORDS_PER_DUPLICATE;
        let may_spill = self.expected_bytes().is_none_or(|bytes| bytes > plan.held_bytes as u64);
        if ranges < wanted.min(plan.least_ranges)
            || order.duplicates == Duplicates::Drop && has_duplicates && may_spill
        {
            return Ok(None);
        }
        let splitters = Splitters::new(&sample, ranges, order);
        Ok(divides(&splitters, &sample, ranges).then_some(splitters))
    }

    /// An even choice of about `wanted` records, or of as many as fit.
    fn load(&self, wanted: u64, memory: &Reservation) -> Result<SortBuffer> {
        let (plan, Amount { records, .. }) = (&self.chain.context().plan, self.amount);
        let mut reader = BlockReader::new(plan, 0, memory)?;
        let longest = (KEY_BYTES + TAIL_BYTES + 2 + SortBuffer::RECORD_BYTES) as u64;
        let record_bytes = (self.amount.loaded_bytes() / records.max(1)).clamp(1, longest);
        let wanted = wanted.min(SortBuffer::capacity_in(memory.bytes()) / record_bytes);
        let (mut sample, mut cursor, mut owed) =
            (SortBuffer::new(memory.rest())?, Cursor::default(), 0);
        while reader.fetch(&self.chain, &mut cursor)? {
            for Record { key, tail } in reader.unpack(plan)?.unsorted().map(decisive) {
                owed += wanted;
                if owed >= records {
                    owed -= records;
                    sample.try_push(&Normalized::default(), key, &[tail.bytes()]);
                }
            }
        }
        Ok(sample)
    }
}

/// False if one range would store most of a sorted sample, as where keys share more bytes than a
/// splitter has.
fn divides(splitters: &Splitters, sample: &SortBuffer, ranges: usize) -> bool {
    let step = sample.len().div_ceil(BATCH);
    let picks: Vec<_> =
        (0..sample.len()).step_by(step).flat_map(|it| sample.sorted(it).next()).collect();
    let mut classes = [0; BATCH];
    splitters.classify(&picks, &mut classes);
    let stored = classes[..picks.len()].chunk_by(|left, right| left == right && left % 2 == 0);
    stored.map(<[_]>::len).max() <= Some(picks.len() / 2 + picks.len() / ranges)
}
