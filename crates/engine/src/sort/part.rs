//! Merges one part, with a tree of losers.

use std::hint::select_unpredictable;

use super::block::Records;
use super::cutter::{Cut, Slice};
use super::{Order, Record};
use crate::keys::shared_prefix;
use crate::memory::prefetch;

const PREFIX: usize = 13;
/// The most runs that an entry can name.
pub(super) const MOST_RUNS: usize = 1 << 12;
const RUN_BITS: u32 = 15;
/// Set in an entry whose prefix is not the whole record, so that a tie needs a closer look.
const PARTIAL: Entry = 1 << RUN_BITS;
const EXHAUSTED: Entry = Entry::MAX ^ PARTIAL;

/// From the top: the prefix of a run's next key after what the whole part shares, [`PARTIAL`],
/// and the run's number.
type Entry = u128;

/// A range of the sorted records, which it yields in order.
pub struct Part<'a> {
    pub bytes: u64,
    order: Order,
    /// The bytes that all keys here begin with.
    shared: usize,
    /// Whether all keys here are equal, so that the tails are what entries hold.
    by_tail: bool,
    runs: Vec<RunCursor<'a>>,
    /// The loser at each inner node; node 0 has the winner.
    tree: Vec<Entry>,
    wanted: u64,
    previous: Option<Record<'a>>,
}

struct RunCursor<'a> {
    head: Record<'a>,
    records: Records<'a>,
    later: &'a [Slice],
}

impl<'a> RunCursor<'a> {
    fn new(slices: &'a [Slice]) -> RunCursor<'a> {
        let mut records = slices[0].block.records().slice(slices[0].range.clone());
        let head = records.pop().expect("no slice is empty");
        RunCursor { head, records, later: &slices[1..] }
    }

    #[inline(always)]
    fn advance(&mut self) -> bool {
        match self.records.pop() {
            Some(record) => self.head = record,
            None if self.later.is_empty() => return false,
            None => *self = RunCursor::new(self.later),
        }
        prefetch(self.records.data, self.records.start + 128);
        true
    }
}

impl<'a> Part<'a> {
    pub(super) fn new(order: Order, cut: &'a Cut) -> Part<'a> {
        let runs: Vec<_> =
            cut.slices.chunk_by(|left, right| left.run == right.run).map(RunCursor::new).collect();
        let (mut shared, mut by_tail) = (usize::MAX, true);
        for slice in &cut.slices {
            let (sample, records) = (runs[0].head.key.bytes(), slice.block.records());
            for key in [slice.range.start, slice.range.end - 1].map(|index| records.get(index).key)
            {
                shared = shared_prefix(&sample[..shared.min(sample.len())], key.bytes());
                by_tail &= key.len() == sample.len() && shared == sample.len();
            }
        }
        let wanted = order.limit.map_or(u64::MAX, |limit| limit - cut.preceding);
        let tree = vec![EXHAUSTED; runs.len().max(1)];
        let mut part = Part {
            bytes: cut.bytes as u64,
            order,
            shared,
            by_tail,
            runs,
            tree,
            wanted,
            previous: None,
        };
        if !part.runs.is_empty() {
            part.tree[0] = part.build(1);
        }
        part
    }

    /// Plays the matches under `node` and returns their winner.
    fn build(&mut self, node: usize) -> Entry {
        if let Some(run) = node.checked_sub(self.runs.len()) {
            return self.entry(run);
        }
        let (left, right) = (self.build(2 * node), self.build(2 * node + 1));
        let (winner, loser) = self.play(left, right);
        self.tree[node] = loser;
        winner
    }

    #[inline(always)]
    fn entry(&self, run: usize) -> Entry {
        let Record { key, tail } = self.runs[run].head;
        let (prefix, partial) = if self.by_tail {
            (tail.prefix::<PREFIX>(), tail.len() > PREFIX)
        } else {
            let rest = key.skip(self.shared);
            // Not flipping the length's top bit keeps every entry below `EXHAUSTED`.
            let flip = self.order.flip() << 16 & !(1 << 23);
            (rest.prefix::<PREFIX>() ^ flip, (rest.len() > PREFIX) | !tail.is_empty())
        };
        prefix | Entry::from(partial) << RUN_BITS | run as Entry
    }

    /// Returns the winner and the loser.
    #[inline(always)]
    fn play(&self, left: Entry, right: Entry) -> (Entry, Entry) {
        let mut left_wins = left < right;
        if (left ^ right) >> 16 == 0 && left & right & PARTIAL != 0 {
            left_wins = self.break_tie(left, right);
        }
        (select_unpredictable(left_wins, left, right), select_unpredictable(left_wins, right, left))
    }

    #[inline(never)]
    fn break_tie(&self, left: Entry, right: Entry) -> bool {
        let [left, right] = [left, right].map(|entry| {
            let Record { key, tail } = self.runs[run_of(entry)].head;
            Record { key: key.skip(self.shared), tail }
        });
        self.order.compare(left, right).is_le()
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Record<'a>> {
        let winner = self.tree[0];
        if winner == EXHAUSTED {
            return None;
        }
        let run = run_of(winner);
        let record = self.runs[run].head;
        let mut entry = if self.runs[run].advance() { self.entry(run) } else { EXHAUSTED };
        let mut node = (self.runs.len() + run) / 2;
        while node > 0 {
            (entry, self.tree[node]) = self.play(entry, self.tree[node]);
            node /= 2;
        }
        self.tree[0] = entry;
        Some(record)
    }
}

impl<'a> Iterator for Part<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        self.wanted = self.wanted.checked_sub(1)?;
        loop {
            let record = self.pop()?;
            if !self.order.unique {
                return Some(record);
            }
            if self
                .previous
                .replace(record)
                .is_none_or(|previous| previous.key.bytes() != record.key.bytes())
            {
                return Some(record);
            }
        }
    }
}

#[inline(always)]
fn run_of(entry: Entry) -> usize {
    entry as usize % (1 << RUN_BITS)
}
