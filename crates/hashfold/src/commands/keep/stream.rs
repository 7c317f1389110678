//! Decides on each record of the probe side as it is read, with all keys that matter in one table.

use hashfold_engine::fold::{Found, HashTable, Partitions, Scatter};
use hashfold_engine::keys::{Batch, PADDING};
use hashfold_engine::memory::{Region, Reservation};
use hashfold_engine::sequencer::Sequencer;
use hashfold_io::blocks::{Block, ScanOrder, Spool};
use hashfold_io::malformed::OnMalformed;

use super::rule::{KeepAggregate, KeepJob, Matches, Rule};
use super::writer::{Bits, BlockWriter};
use crate::execution::Execution;
use crate::select::Tally;
use crate::sink::{RecordSink, TurnSink};
use crate::source::{Scanned, Source};
use crate::{ErrorKind, Result};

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
        let loan = context.borrow(if rule.drops_repeats() { usize::MAX } else { 0 });
        let memory = context.work.split(table_bytes(probe))?.join(loan);
        if keys.bytes() > memory.bytes() as u64 {
            return Ok(Streamed::NotBegun);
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
        if rule.drops_repeats() {
            return self.dedupe(probe, table, output);
        }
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

    /// Writes each record whose key is new to the table, for as long as the table has room.
    fn dedupe(
        self,
        probe: &Source<'_>,
        table: HashTable<A>,
        output: &TurnSink<'_>,
    ) -> Result<Streamed> {
        let KeepJob { job, rule, .. } = self;
        let known =
            Sequencer::new(&job.context, Known::Table { table: table.into(), is_full: false });
        let scanned = probe.scan("reading", ScanOrder::Output, |scanner, memory| {
            let mut writer = BlockWriter::new(&job.context.plan, output, &memory)?;
            let (mut buffer, mut has_overflowed) = (BatchBuffer::new(memory)?, false);
            scanner.each_block(|block, keys, hashing| {
                let (bits, mut turn) = (writer.begin(block), known.turn(block.number));
                let (tally, mut repeats) = (keys.tally, 0);
                if !has_overflowed {
                    let mut add = |batch: &Batch<'_>, bits: &mut Bits| {
                        turn.get()?.add(batch, rule, bits).map(|found| repeats += found)
                    };
                    let read = keys.read(block, &mut |keyed| {
                        let (batch, base) = (keyed.batch, rule.value_at(0));
                        keyed.keyless.iter().for_each(|place| bits.set(place.position(block)));
                        hashing.hash(batch, false);
                        batch.values[..batch.len].iter_mut().for_each(|position| *position += base);
                        if !buffer.try_push(batch) {
                            buffer.drain(|batch| add(batch, bits))?;
                            add(batch, bits)?;
                        }
                        Ok(())
                    });
                    if read.is_ok() {
                        buffer.drain(|batch| add(batch, bits))?;
                    }
                    match read {
                        // The spool may hold an earlier fault, so the fold is left to find both.
                        Err(error)
                            if error.kind() == ErrorKind::Input
                                && matches!(turn.get()?, Known::Overflowed(_)) => {}
                        read => read?,
                    }
                    keys.tally.repeats += repeats;
                } else if job.selector.syntax.on_malformed != OnMalformed::Stop {
                    // The first pass counts malformed records and sets them aside, so it must see all.
                    keys.read(block, &mut |_| Ok(()))?;
                }
                has_overflowed = turn.get()?.spool_if_full(job, rule, block)?;
                turn.pass()?;
                if has_overflowed {
                    // The whole block is left to the fold, which will tally its records.
                    bits.words.fill(0);
                    keys.tally = tally;
                }
                writer.write(block)
            })
        })?;
        let Known::Overflowed(mut overflow) = known.into_inner() else {
            return job.account(probe, scanned.tally).map(|()| Streamed::Done);
        };
        overflow.rest.settle()?;
        overflow.tally = scanned.tally;
        Ok(Streamed::Overflowed(overflow))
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

/// The keys so far, which blocks add to in turn.
enum Known<A> {
    Table { table: Box<HashTable<A>>, is_full: bool },
    Overflowed(Box<Remainder>),
}

impl<A: KeepAggregate> Known<A> {
    /// For `diff`, returns how many records it left out only because their key had been written.
    fn add(&mut self, batch: &Batch<'_>, rule: Rule, bits: &mut Bits) -> Result<u64> {
        let Known::Table { table, is_full: is_full @ false } = self else { return Ok(0) };
        let mut found = Found::default();
        table.find(batch, &mut found);
        let is_blocked = |&at: &usize| !rule.wants(A::occurrences(table.state(&found, at)));
        let blocked = match rule {
            Rule::Diff(_) => found.hits.iter().filter(is_blocked).count(),
            _ => batch.len,
        };
        let (known, base) = (table.len(), rule.value_at(0));
        table.insert(batch, &mut found.misses, |index| bits.set(batch.values[index] - base))?;
        *is_full = !found.misses.is_empty();
        Ok((batch.len - blocked).saturating_sub(table.len() - known) as u64)
    }

    /// Returns true if the block went to the spool.
    fn spool_if_full(
        &mut self,
        job: &Execution<'_>,
        rule: Rule,
        block: &Block<'_>,
    ) -> Result<bool> {
        if let Known::Table { table, is_full: true } = self {
            let keys = job.new_partitions();
            let mut scatter = Scatter::<A>::without_combining(&keys);
            for (key, state) in table.entries() {
                match rule.position_in(A::occurrences(state).winner) {
                    None => scatter.add_one(key, rule.value_of_input(1))?,
                    Some(first) if first < block.position => {
                        scatter.add_one(key, rule.value_of_written())?
                    }
                    // This block's records will be decided on again.
                    Some(_) => {}
                }
            }
            scatter.finish()?;
            let (rest, tally) = (Spool::new(&job.context), Tally::default());
            *self = Known::Overflowed(Box::new(Remainder { keys, rest, tally }));
        }
        match self {
            Known::Table { .. } => Ok(false),
            Known::Overflowed(overflow) => overflow.rest.push(block).map(|()| true),
        }
    }
}

/// Hashed batches with copies of their keys, so that parsing need not wait for a turn.
struct BatchBuffer {
    keys: Region,
    filled: usize,
    batches: Vec<Batch<'static>>,
    _batches_memory: Reservation,
}

impl BatchBuffer {
    fn new(memory: Reservation) -> Result<BatchBuffer> {
        let keys = Region::full(memory.split(memory.bytes() / 4)?)?;
        let batches = Vec::with_capacity(memory.bytes() / size_of::<Batch<'_>>());
        Ok(BatchBuffer { keys, filled: 0, batches, _batches_memory: memory })
    }

    fn try_push(&mut self, batch: &Batch<'_>) -> bool {
        let Some(last) = batch.len.checked_sub(1) else { return true };
        let span = batch.starts[0] as usize..(batch.starts[last] + batch.lens[last]) as usize;
        if self.batches.len() == self.batches.capacity()
            || self.filled + span.len() + PADDING > self.keys.len()
        {
            return false;
        }
        self.keys[self.filled..][..span.len()].copy_from_slice(&batch.data[span.clone()]);
        let mut copy = batch.with_data(&[]);
        copy.starts[..=last]
            .iter_mut()
            .for_each(|start| *start = *start - span.start as u32 + self.filled as u32);
        self.batches.push(copy);
        self.filled += span.len();
        true
    }

    fn drain(&mut self, mut visit: impl FnMut(&Batch<'_>) -> Result<()>) -> Result<()> {
        self.filled = 0;
        self.batches.drain(..).try_for_each(|batch| visit(&batch.with_data(&self.keys)))
    }
}
