//! Writes each record whose key is new, for as long as the keys fit in memory.

use hashfold_engine::fold::{Found, HashTable, Partitions, Scatter};
use hashfold_engine::keys::Batch;
use hashfold_engine::sequencer::Sequencer;
use hashfold_io::blocks::{ScanOrder, Spool};
use hashfold_io::malformed::OnMalformed;

use super::rule::{KeepAggregate, KeepJob, Rule};
use super::shards::{Shards, Staging};
use super::writer::{Bits, BlockWriter};
use crate::sink::TurnSink;
use crate::source::{Scanned, Source};
use crate::{ErrorKind, Result};

/// If a table fills up, the first position that is yet to be decided on, and the records from there.
type Undecided = (u64, Spool);

/// What the tables have said of one block.
#[derive(Default)]
struct Outcome {
    /// For `diff`, the records that were left out only because their key had been written.
    repeats: u64,
    has_overflowed: bool,
}

impl<A: KeepAggregate> KeepJob<'_, A> {
    pub(super) fn dedupe(
        self,
        probe: &Source<'_>,
        known: &Shards<'_, A>,
        output: &TurnSink<'_>,
    ) -> Result<(Scanned<()>, Option<Undecided>)> {
        let KeepJob { job, rule, .. } = self;
        let (rest, first_undecided) =
            (Spool::new(&job.context), Sequencer::new(&job.context, None));
        let scanned = probe.scan("reading", ScanOrder::Output, |scanner, memory| {
            let mut writer = BlockWriter::new(&job.context.plan, output, &memory)?;
            let (mut staging, mut has_overflowed) = (Staging::new(known, memory)?, false);
            scanner.each_block(|block, keys, hashing| {
                let (bits, mut turns) = (writer.begin(block), known.turns(block.number));
                let (tally, mut outcome, mut read) = (keys.tally, Outcome::default(), Ok(()));
                if !has_overflowed {
                    read = keys.read(block, &mut |keyed| {
                        let (batch, base) = (keyed.batch, rule.value_at(0));
                        keyed.keyless.iter().for_each(|place| bits.set(place.position(block)));
                        hashing.hash(batch, false);
                        batch.values[..batch.len].iter_mut().for_each(|position| *position += base);
                        staging
                            .push(batch, &mut turns, |table, it| outcome.add(table, it, rule, bits))
                    });
                } else if job.selector.syntax.on_malformed != OnMalformed::Stop {
                    // The first pass counts malformed records and sets them aside, so it must see all.
                    keys.read(block, &mut |_| Ok(()))?;
                }
                let fault = match read {
                    Err(error) if error.kind() != ErrorKind::Input => return Err(error),
                    read => read.err(),
                };
                staging.finish(turns, |table, batch| outcome.add(table, batch, rule, bits))?;

                let mut turn = first_undecided.turn(block.number);
                let first = turn.get()?;
                // The spool may hold an earlier fault, so the fold is then left to find both.
                fault.filter(|_| first.is_none()).map_or(Ok(()), Err)?;
                *first = first.or(outcome.has_overflowed.then_some(block.position));
                has_overflowed = first.is_some();
                if has_overflowed {
                    // The whole block is left to the fold, which will tally its records.
                    rest.push(block, || turn.pass())?;
                    bits.words.fill(0);
                    keys.tally = tally;
                } else {
                    turn.pass()?;
                    keys.tally.repeats += outcome.repeats;
                }
                writer.write(block)
            })
        })?;
        Ok((scanned, first_undecided.into_inner().map(|position| (position, rest))))
    }

    /// The keys of the build side, and those that were written before `position`.
    pub(super) fn keys_before(self, position: u64, known: Shards<'_, A>) -> Result<Partitions> {
        let (KeepJob { job, rule, .. }, keys) = (self, self.job.new_partitions());
        job.context.for_each(known.into_tables(), |table| {
            let mut scatter = Scatter::<A>::without_combining(&keys);
            for (key, state) in table.entries() {
                match rule.position_in(A::occurrences(state).winner) {
                    None => scatter.add_one(key, rule.value_of_input(1))?,
                    Some(first) if first < position => {
                        scatter.add_one(key, rule.value_of_written())?
                    }
                    Some(_) => {}
                }
            }
            drop(table);
            scatter.finish()
        })?;
        Ok(keys)
    }
}

impl Outcome {
    fn add<A: KeepAggregate>(
        &mut self,
        table: &mut HashTable<A>,
        batch: &Batch<'_>,
        rule: Rule,
        bits: &mut Bits,
    ) -> Result<()> {
        let mut found = Found::default();
        table.find(batch, &mut found);
        let is_blocked = |&at: &usize| !rule.wants(A::occurrences(table.state(&found, at)));
        let blocked = match rule {
            Rule::Diff(_) => found.hits.iter().filter(is_blocked).count(),
            _ => batch.len,
        };
        let (known, base) = (table.len(), rule.value_at(0));
        table.insert(batch, &mut found.misses, |index| bits.set(batch.values[index] - base))?;
        self.has_overflowed |= !found.misses.is_empty();
        self.repeats += (batch.len - blocked).saturating_sub(table.len() - known) as u64;
        Ok(())
    }
}
