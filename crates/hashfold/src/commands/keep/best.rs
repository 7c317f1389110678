//! `uniq --keep max:X` and `min:X`. A record's value is encoded so that the best has the least bytes.
//!
//! 1. Fold each key's values, each with its position, into the least of them.
//! 2. A value that is too long for a state goes into a sort by key and value. If any does, or if
//!    other tasks have more records, the fold's winners follow, and each key's first record wins.
//! 3. Write the records of the winning positions, as any `uniq` does.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_cluster::{Channel, Stage};
use hashfold_engine::fold::{Aggregate, Partitions, Scatter, fold};
use hashfold_engine::keys::{BATCH, Padded, Selection};
use hashfold_engine::sort::{Duplicates, SortOrder, SortWriter, Sorter};
use hashfold_io::blocks::ScanOrder;

use super::bitmap::Bitmap;
use super::rule::{Dedupe, KeepJob};
use super::{SETTLED, WINNERS};
use crate::sink::RecordSink;
use crate::source::Source;
use crate::types::{NUMBERS, TIMES};
use crate::{Error, ErrorKind, Result};

const CANDIDATES: Channel = Channel::new(Stage::Scatter, Stage::Fold, 0);

/// A state has room for any time, and for a number of 19 digits, above a position.
const VALUE_BYTES: usize = 11;
const POSITION_BITS: u32 = 40;

#[derive(Clone, Copy)]
struct Least;

impl Aggregate for Least {
    type State = u128;

    #[inline(always)]
    fn init(self, value: u64) -> u128 {
        value.into()
    }

    #[inline(always)]
    fn merge(self, state: u128, other: u128) -> Option<u128> {
        Some(state.min(other))
    }
}

/// No value starts another, so zeros after a short one change no order.
fn push(writer: &mut SortWriter<'_>, key: Padded<'_>, value: &[u8], position: u64) -> Result<()> {
    let zeros = &[0; VALUE_BYTES][..VALUE_BYTES.saturating_sub(value.len())];
    Ok(writer.push(key, &[value, zeros, &position.to_be_bytes()])?)
}

impl KeepJob<'_, Dedupe> {
    pub(super) fn keep_best(self, sink: &mut RecordSink<'_>) -> Result<()> {
        let (job, exchange) = (self.job, self.job.exchange);
        let first_of_each = SortOrder { duplicates: Duplicates::Drop, ..SortOrder::default() };
        let (mut candidates, mut spool) = (Sorter::new(&job.context, first_of_each), None);
        let mut chosen = match job.source_in(Stage::Scatter) {
            Some(inputs) => {
                if job.is_single_process() && (inputs.stored_bytes().is_none() || inputs.is_slow())
                {
                    spool = Some(self.spool(&inputs)?);
                }
                let source = spool.as_ref().map_or_else(|| inputs.clone(), |it| inputs.spooled(it));
                self.find_candidates(&source, spool.is_none(), &candidates)?
            }
            None => self.empty_bitmap()?,
        };
        if job.summary().tally.kinds_seen == NUMBERS | TIMES {
            let name = job.selector.settings().best().expect("a part chooses the best");
            let remedy =
                format!("give it a type, as in {name}:num or {name}:time, to find the odd one");
            return Err(Error::new(
                ErrorKind::Input,
                format_args!("'{name}' has both numbers and times; {remedy}"),
            ));
        }
        exchange.by_range(CANDIDATES, &mut candidates)?;
        chosen.exchange(exchange, SETTLED)?;
        if exchange.runs(Stage::Fold) {
            choose_firsts(&mut candidates, &chosen)?;
        }
        chosen.exchange(exchange, WINNERS)?;

        let Some(inputs) = job.source_in(Stage::Write) else { return Ok(()) };
        let source = spool.as_ref().map_or_else(|| inputs.clone(), |it| inputs.spooled(it));
        self.write_chosen(&source, chosen, sink)
    }

    /// Returns the positions that are sure to be written.
    fn find_candidates(
        self,
        source: &Source<'_>,
        has_heading: bool,
        candidates: &Sorter,
    ) -> Result<Bitmap> {
        let (job, context) = (self.job, &self.job.context);
        job.note_strategy("fold");
        let profile = if job.is_single_process() { source.profile(false)? } else { None };
        let chosen = Bitmap::new(context, &[profile.map_or(0, |(profile, _)| profile.records)])?;
        let (states, first) =
            (Partitions::new(context, source.text_bytes()), job.exchange.first_position());
        let (needs_sort, least_bytes) =
            (AtomicBool::new(!job.is_single_process()), Sorter::writer_bytes(&context.plan));
        let scanned =
            source.hashing_bytes().scan("reading", ScanOrder::Output, |scanner, memory| {
                let mut chosen =
                    chosen.writer(memory.split(least_bytes.max(memory.bytes() / 8))?)?;
                let mut long =
                    candidates.writer(memory.split(least_bytes.max(memory.bytes() / 2))?)?;
                let mut scatter = Scatter::new(&states, Least, memory)?;
                scanner.each_batch(|block, keyed| {
                    keyed
                        .keyless
                        .iter()
                        .try_for_each(|it| chosen.set(first + it.position(block)))?;
                    let mut packed = [0; BATCH];
                    let short = Selection::filter(keyed.batch.len, |index| {
                        let (value, position) = (keyed.payload(index), keyed.batch.values[index]);
                        let kept = !(u128::MAX >> (8 * value.len().min(VALUE_BYTES)));
                        packed[index] = u128::from_be_bytes(value.window::<1>()[0]) & kept
                            | u128::from(position);
                        value.len() <= VALUE_BYTES && position >> POSITION_BITS == 0
                    });
                    let batch = &mut keyed.batch.with_states(&packed);
                    if short.len() < batch.len {
                        needs_sort.store(true, Relaxed);
                        for index in short.complement(batch.len).iter() {
                            let (value, position) =
                                (keyed.payload(index), keyed.batch.values[index]);
                            push(&mut long, batch.key(index), value.bytes(), first + position)?;
                        }
                        batch.retain(&short);
                    }
                    Ok(scatter.add_hashed(batch)?)
                })?;
                chosen.finish()?;
                long.finish()?;
                Ok(scatter.finish()?)
            })?;
        job.account(source, scanned.tally)?;
        job.summary().fingerprint = scanned.bytes_fingerprint;
        if has_heading {
            job.summary().heading = scanned.heading;
        }

        let needs_sort = needs_sort.into_inner();
        if needs_sort {
            job.note_strategy("sort");
        }
        let position_in = |state: u128| first + (state as u64) % (1 << POSITION_BITS);
        fold(states, Least, "grouping", |reducer, memory| {
            if !needs_sort {
                let mut chosen = chosen.writer(memory)?;
                while let Some(groups) = reducer.next_partition()? {
                    groups
                        .into_entries()
                        .try_for_each(|(_, state)| chosen.set(position_in(state)))?;
                }
                return chosen.finish();
            }
            let mut writer = candidates.writer(memory)?;
            while let Some(groups) = reducer.next_partition()? {
                for (key, state) in groups.into_entries() {
                    push(
                        &mut writer,
                        key,
                        &state.to_be_bytes()[..VALUE_BYTES],
                        position_in(state),
                    )?;
                }
            }
            Ok(writer.finish()?)
        })?;
        Ok(chosen)
    }
}

fn choose_firsts(candidates: &mut Sorter, chosen: &Bitmap) -> Result<()> {
    let least_bytes = Sorter::writer_bytes(&candidates.context().plan);
    candidates.finish("choosing")?.each_range(least_bytes, |ranges, memory| {
        let mut chosen = chosen.writer(memory)?;
        while let Some((_, mut records)) = ranges.next_range()? {
            records.try_for_each(|record| {
                let position = record.tail.bytes().last_chunk().expect("a tail ends in a position");
                chosen.set(u64::from_be_bytes(*position))
            })?;
        }
        chosen.finish()
    })
}
