//! Decides on each record of the probe side as it is read, with all keys that matter in memory.

use hashfold_engine::fold::{Found, HashTable, Partitions};
use hashfold_engine::memory::{Region, Reservation};
use hashfold_engine::sequencer::Sequencer;
use hashfold_io::blocks::{ScanOrder, Spool};

use super::rule::{KeepAggregate, KeepJob, Matches, Rule};
use super::shards::Shards;
use super::writer::{Bits, BlockWriter};
use crate::Result;
use crate::select::Tally;
use crate::sink::{RecordSink, TurnSink};
use crate::source::{Scanned, Source};

pub(super) enum Streamed {
    Done,
    /// The build side's keys do not fit. Nothing has been read or written.
    NotBegun,
    /// The table filled up.
    Overflowed(Box<Remainder>),
}

pub(super) struct Remainder {
    /// The keys of the build side, and those that have been written.
    pub keys: Partitions,
    /// The records that are yet to be decided on, and the tally of the others.
    pub rest: Spool,
    pub tally: Tally,
}

/// The work memory for the table. Each worker keeps room to write a block, and to stage what it
/// has prepared while it waits for its turn.
pub(super) fn table_bytes(probe: &Source<'_>) -> usize {
    let plan = &probe.context().plan;
    let share = probe.spare_bytes() / plan.threads;
    let staging = (8 * plan.block_bytes).min(share / 4);
    share.saturating_sub(staging + BlockWriter::bytes(plan)) * plan.threads
}

impl<A: KeepAggregate> KeepJob<'_, A> {
    /// `fingerprint` is that of the keys of an earlier pass over the probe side.
    pub(super) fn stream(
        self,
        probe: &Source<'_>,
        keys: &Partitions,
        fingerprint: Option<u64>,
        sink: &mut RecordSink<'_>,
    ) -> Result<Streamed> {
        let (KeepJob { job, rule, aggregate }, context) = (self, probe.context());
        let borrowed = context.borrowable_bytes().saturating_sub(probe.read_ahead_bytes());
        let loan = context.borrow(if rule.drops_repeats() { borrowed } else { 0 });
        let memory = context.work.split(table_bytes(probe))?.join(loan);
        if keys.bytes() > memory.bytes() as u64 {
            return Ok(Streamed::NotBegun);
        }
        if rule.drops_repeats() {
            let Some(known) = Shards::of_keys(aggregate, keys, memory)? else {
                return Ok(Streamed::NotBegun);
            };
            job.note_strategy("stream");
            let (scanned, overflow) = self.dedupe(probe, &known, &sink.in_turns(job)?)?;
            let Some((first_position, rest)) = overflow else {
                return job.account(probe, scanned.tally).map(|()| Streamed::Done);
            };
            let keys = self.keys_before(first_position, known)?;
            rest.settle()?;
            return Ok(Streamed::Overflowed(Box::new(Remainder {
                keys,
                rest,
                tally: scanned.tally,
            })));
        }
        // A bit for each word of the table.
        let for_written = memory.split(memory.bytes() / 64 + size_of::<u64>())?;
        let (mut table, mut found) =
            (HashTable::new(aggregate, memory, 0, context.hasher())?, Found::default());
        keys.read::<A, _>(|batch| {
            if found.misses.is_empty() {
                table.fold_batch(batch, &mut found)?;
            }
            Result::<()>::Ok(())
        })?;
        if !found.misses.is_empty() {
            return Ok(Streamed::NotBegun);
        }
        job.note_strategy("stream");
        let output = &sink.in_turns(job)?;
        table.retain(|_, state, _| {
            Ok(rule.keeps_unmatched() || rule.wants(A::occurrences(*state)))
        })?;
        let scanned = self.look_up(probe, &table, for_written, output)?;
        probe.check_unchanged(fingerprint, scanned.keys_fingerprint)?;
        job.account(probe, scanned.tally).map(|()| Streamed::Done)
    }

    /// Compares the probe side with a fixed set of keys.
    fn look_up(
        self,
        probe: &Source<'_>,
        keys: &HashTable<A>,
        for_written: Reservation,
        output: &TurnSink<'_>,
    ) -> Result<Scanned<()>> {
        let KeepJob { job, rule, .. } = self;
        let written = Sequencer::new(&job.context, Region::new(for_written)?);
        probe.scan("writing", ScanOrder::Output, |scanner, staging| {
            let mut writer = BlockWriter::new(&job.context.plan, output, &staging)?;
            let (mut found, mut matches, staging_bytes) =
                (Found::default(), Vec::new(), staging.bytes());
            scanner.each_block(|block, reader, hashing| {
                let (bits, mut turn, mut repeats) =
                    (writer.begin(block), written.turn(block.number), 0);
                reader.read(block, &mut |keyed| {
                    let batch = keyed.batch;
                    hashing.hash(batch, false);
                    keys.find(batch, &mut found);
                    let hits = found.hits.iter();
                    match rule {
                        Rule::Intersect { matches: Matches::First, .. } => {
                            matches.extend(hits.map(|at| (batch.values[at], found.entry(at))))
                        }
                        Rule::Intersect { .. } => hits.for_each(|at| bits.set(batch.values[at])),
                        _ => {
                            found.misses.iter().for_each(|at| bits.set(batch.values[at]));
                            keyed.keyless.iter().for_each(|place| bits.set(place.position(block)));
                        }
                    }
                    if 2 * size_of_val(&matches[..]) > staging_bytes {
                        repeats += choose_first(&mut matches, turn.get()?, bits)?;
                    }
                    Ok(())
                })?;
                reader.tally.repeats += repeats + choose_first(&mut matches, turn.get()?, bits)?;
                turn.pass()?;
                writer.write(block)
            })
        })
    }
}

/// Chooses each position whose key has not been `written`, and returns how many are left out.
fn choose_first(
    matches: &mut Vec<(u64, usize)>,
    written: &mut Region,
    bits: &mut Bits,
) -> Result<u64> {
    let mut repeats = matches.len() as u64;
    for (position, entry) in matches.drain(..) {
        written.require(entry / 8 + 1)?;
        let (byte, bit) = (&mut written[entry / 8], 1 << (entry % 8));
        if *byte & bit == 0 {
            *byte |= bit;
            bits.set(position);
            repeats -= 1;
        }
    }
    Ok(repeats)
}
