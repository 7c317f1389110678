//! Decides on each record of the subject as it is read, with all keys that matter in one table.

use hashfold_engine::Loan;
use hashfold_engine::fold::{Found, HashTable, append_table};
use hashfold_engine::keys::{Batch, PADDING};
use hashfold_engine::memory::Region;
use hashfold_engine::sequencer::{ByteSink, DeferredTurn, Sequencer};
use hashfold_engine::store::Chain;
use hashfold_io::blocks::{Block, Feed, ScanOrder, Spool};
use hashfold_io::rejects::OnMalformed;

use super::kept::{Bits, Kept};
use super::others::KeyChain;
use super::rule::{FLAGS, IN_OTHER, WRITTEN};
use super::{Groundwork, Matches, Rule};
use crate::run::{KeysFingerprint, Run};
use crate::tally::Tally;
use crate::{ErrorKind, Result};

pub(super) enum Outcome {
    Done,
    /// The other inputs' keys do not fit. Nothing has been read or written.
    NotBegun,
    /// The table filled up. It had the keys in `written`, and `rest` is yet to be decided on.
    Overflowed {
        written: KeyChain,
        rest: Box<Spool>,
        tally: Tally,
    },
}

/// A worker's room for what it has prepared while it waits for its turn.
fn staging_bytes(run: &Run<'_>) -> usize {
    (8 * run.context().plan.block_bytes).min(run.spare_bytes() / 4)
}

pub(super) fn table_bytes(run: &Run<'_>) -> usize {
    let plan = &run.context().plan;
    run.spare_bytes().saturating_sub(staging_bytes(run) + Kept::memory_bytes(plan)) * plan.threads
}

pub(super) fn stream(
    run: &Run<'_>,
    rule: Rule,
    subject: &Feed<'_>,
    groundwork: &Groundwork,
    output: &mut dyn ByteSink,
) -> Result<Outcome> {
    let loan = run.context().lend(if rule.minds_repeats() { usize::MAX } else { 0 });
    let bytes = table_bytes(run) + loan.bytes();
    if groundwork.partitions.bytes() > bytes as u64 {
        return Ok(Outcome::NotBegun);
    }
    let (mut table, mut found, mut fits) =
        (HashTable::new(bytes, 0, groundwork.partitions.hasher().clone())?, Found::default(), true);
    groundwork.partitions.read(|batch| {
        if fits {
            table.hasher().hash_batch(batch);
            table.fold_batch(batch, &mut found, rule)?;
            fits = found.misses.is_empty();
        }
        Result::<()>::Ok(())
    })?;
    if !fits {
        return Ok(Outcome::NotBegun);
    }
    let output = Sequencer::new(run.context(), output);
    if rule.minds_repeats() {
        return dedupe(run, rule, subject, table, loan, &output);
    }
    let mut kept = 0..;
    table.retain(|_, state, _| {
        let is_match = rule.keeps_loners() || *state & FLAGS == groundwork.wanted_flags;
        *state = if is_match { kept.next().unwrap_or_default() } else { 0 };
        Ok(is_match)
    })?;
    probe(run, rule, subject, &table, groundwork.fingerprint, &output).map(|()| Outcome::Done)
}

/// Compares the subject with a fixed set of keys, each with its index as its state.
fn probe(
    run: &Run<'_>,
    rule: Rule,
    subject: &Feed<'_>,
    keys: &HashTable,
    fingerprint: Option<KeysFingerprint>,
    output: &Sequencer<'_, &mut dyn ByteSink>,
) -> Result<()> {
    let written_keys = Sequencer::new(run.context(), vec![0u64; keys.len().div_ceil(64)]);
    let scanned = run.scan(run.blocks("writing", subject, ScanOrder::Output), |scanner| {
        let (mut kept, mut found) = (Kept::new(run, output)?, Found::default());
        let (mut matches, mut hashes) = (Vec::<(u64, u64)>::new(), KeysFingerprint::default());
        scanner.each_block(|block, reader| {
            let (bits, mut turn) = (kept.begin(block), written_keys.defer(block.number));
            let mut repeats = 0;
            reader.read(block, &mut |keyed| {
                let batch = keyed.batch;
                keys.hasher().hash_batch(batch);
                hashes.add(batch, false);
                keys.find(batch, &mut found);
                match rule {
                    Rule::Intersect(Matches::First) => matches.extend(
                        found
                            .hits
                            .iter()
                            .map(|index| (batch.values[index], keys.state(&found, index))),
                    ),
                    Rule::Intersect(Matches::All) => {
                        found.hits.iter().for_each(|index| bits.set(batch.values[index]))
                    }
                    _ => {
                        found.misses.iter().for_each(|index| bits.set(batch.values[index]));
                        keyed.keyless.iter().for_each(|place| bits.set(place.position(block)));
                    }
                }
                if 2 * size_of_val(&matches[..]) > staging_bytes(run) {
                    repeats += keep_first(&mut matches, turn.get()?, bits);
                }
                Ok(())
            })?;
            reader.tally.repeats.count += repeats + keep_first(&mut matches, turn.get()?, bits);
            turn.pass()?;
            kept.write(block)
        })?;
        Ok(hashes)
    })?;
    let hashes = scanned.results.into_iter().reduce(KeysFingerprint::join);
    run.check_unchanged(subject, fingerprint, hashes)?;
    run.account(subject, scanned.tally)
}

/// Chooses each position whose key has not been written, and returns how many are left out.
fn keep_first(matches: &mut Vec<(u64, u64)>, written_keys: &mut [u64], bits: &mut Bits) -> u64 {
    let mut repeats = matches.len() as u64;
    for (position, key) in matches.drain(..) {
        let (word, bit) = (&mut written_keys[key as usize / 64], 1 << (key % 64));
        if *word & bit == 0 {
            *word |= bit;
            bits.set(position);
            repeats -= 1;
        }
    }
    repeats
}

/// The keys so far, which blocks add to in turn.
enum Known {
    HashTable { table: Box<HashTable>, _loan: Loan, is_full: bool },
    Overflowed { written: KeyChain, rest: Box<Spool> },
}

/// Writes each record whose key is new to the table, for as long as the table has room.
fn dedupe(
    run: &Run<'_>,
    rule: Rule,
    subject: &Feed<'_>,
    table: HashTable,
    loan: Loan,
    output: &Sequencer<'_, &mut dyn ByteSink>,
) -> Result<Outcome> {
    let hasher = table.hasher().clone();
    let known = Sequencer::new(
        run.context(),
        Known::HashTable { table: Box::new(table), _loan: loan, is_full: false },
    );
    let scanned = run.scan(run.blocks("reading", subject, ScanOrder::Output), |scanner| {
        let (mut kept, mut staged) = (Kept::new(run, output)?, Staged::new(staging_bytes(run))?);
        let mut has_overflowed = false;
        scanner.each_block(|block, keys| {
            let (bits, mut turn, tally) =
                (kept.begin(block), known.defer(block.number), keys.tally);
            rule.check_positions(block)?;
            let mut repeats = 0;
            if !has_overflowed {
                let mut add = |batch: &Batch<'_>, bits: &mut Bits| {
                    turn.get()?.add(batch, rule, bits).map(|found| repeats += found)
                };
                let read = keys.read(block, &mut |keyed| {
                    keyed.keyless.iter().for_each(|place| bits.set(place.position(block)));
                    hasher.hash_batch(keyed.batch);
                    keyed.batch.values[..keyed.batch.len]
                        .iter_mut()
                        .for_each(|value| *value = rule.value_at(*value));
                    if !staged.try_push(keyed.batch) {
                        staged.drain(|batch| add(batch, bits))?;
                        add(keyed.batch, bits)?;
                    }
                    Ok(())
                });
                if read.is_ok() {
                    staged.drain(|batch| add(batch, bits))?;
                }
                match read {
                    // The spool may hold an earlier fault, so the general path is left to find both.
                    Err(error)
                        if error.kind() == ErrorKind::Input
                            && matches!(turn.get()?, Known::Overflowed { .. }) => {}
                    read => read?,
                }
                keys.tally.repeats.count += repeats;
            } else if run.session.syntax.on_malformed != OnMalformed::Stop {
                // Malformed records are counted and set aside by the first pass, so it must see all.
                keys.read(block, &mut |_| Ok(()))?;
            }
            has_overflowed = spool_if_full(run, rule, block, &mut turn)?;
            turn.pass()?;
            if has_overflowed {
                // The whole block is left to the general path, which will tally its records.
                bits.words.fill(0);
                keys.tally = tally;
            }
            kept.write(block)
        })
    })?;
    let Known::Overflowed { written, mut rest } = known.into_inner() else {
        return run.account(subject, scanned.tally).map(|()| Outcome::Done);
    };
    rest.settle(run.context())?;
    Ok(Outcome::Overflowed { written, rest, tally: scanned.tally })
}

/// Returns whether the block went to the spool.
fn spool_if_full(
    run: &Run<'_>,
    rule: Rule,
    block: &Block<'_>,
    turn: &mut DeferredTurn<'_, Known>,
) -> Result<bool> {
    let known = turn.get()?;
    if let Known::HashTable { table, is_full: true, .. } = known {
        let mut chain = Chain::new(run.context());
        append_table(&mut chain, table, |state| match rule.position_in(state) {
            Some(position) => (position < block.position).then_some(WRITTEN),
            None => Some(IN_OTHER),
        })?;
        let longest_key = table.entries().map(|(key, _)| key.len()).max().unwrap_or(0);
        *known = Known::Overflowed {
            written: KeyChain { chain, longest_key },
            rest: Box::new(Spool::new(run.context())),
        };
    }
    match known {
        Known::HashTable { .. } => Ok(false),
        Known::Overflowed { rest, .. } => rest.push(block).map(|()| true),
    }
}

impl Known {
    /// For `diff`, returns how many records it left out only because their key had been written.
    fn add(&mut self, batch: &Batch<'_>, rule: Rule, bits: &mut Bits) -> Result<u64> {
        let Known::HashTable { table, is_full: is_full @ false, .. } = self else { return Ok(0) };
        let mut found = Found::default();
        table.find(batch, &mut found);
        let blocked = match rule {
            Rule::Diff(_) => {
                found.hits.iter().filter(|&at| table.state(&found, at) & FLAGS != 0).count()
            }
            _ => batch.len,
        };
        let known = table.len();
        table.insert(batch, &mut found.misses, rule, |index| {
            bits.set(rule.position_in(batch.values[index]).unwrap_or_default())
        })?;
        *is_full = !found.misses.is_empty();
        Ok((batch.len - blocked).saturating_sub(table.len() - known) as u64)
    }
}

/// Hashed batches with copies of their keys, so that parsing need not wait for a turn.
struct Staged {
    keys: Region,
    filled: usize,
    batches: Vec<Batch<'static>>,
}

impl Staged {
    fn new(bytes: usize) -> Result<Staged> {
        let batches = Vec::with_capacity(bytes / 4 * 3 / size_of::<Batch<'_>>());
        Ok(Staged { keys: Region::new(bytes / 4 + PADDING)?, filled: 0, batches })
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
