//! Merges one key range of the runs, with a tree of losers and offset-value codes.
//!
//! A record's key and then its tail are cut into columns of five bytes. Its code gives the first
//! column in which it differs from the record that beat it, and its value there. Two records that
//! lost to the same one are ordered by their codes, so most matches compare two integers, however
//! long the shared prefixes.

use std::hint::select_unpredictable;
use std::mem::replace;

use super::block::Records;
use super::cutter::{Cut, Slice};
use super::{Record, SortOrder};
use crate::keys::Padded;

/// From the top: 8 bits of rank, which falls as the column rises, 43 of value, and 13 for the run.
type Code = u64;

const COLUMN_BYTES: usize = 5;
const RUN_BITS: u32 = 13;
const RANK_SHIFT: u32 = 56;
const VALUE: Code = (1 << RANK_SHIFT) - (1 << RUN_BITS);
/// The most runs that a code can name.
pub(super) const MOST_RUNS: usize = 1 << 12;
/// Codes have no value from this column on, so their ties are broken by comparing bytes.
const LAST_COLUMN: usize = 253;
/// The ranks of a record that equals the one that beat it, and of a run that has ended.
const DUPLICATE: Code = 0;
const EXHAUSTED: Code = 255;

/// An iterator over one range of the sorted records.
pub(super) struct MergedRange<'a> {
    order: SortOrder,
    runs: Vec<RunCursor<'a>>,
    /// The loser at each inner node; node 0 has the winner.
    tree: Vec<Code>,
    remaining: u64,
    previous: Option<Padded<'a>>,
}

struct RunCursor<'a> {
    head: Record<'a>,
    /// The record after the head. Its code is computed a step early, so that no match waits for it.
    next: Record<'a>,
    next_code: Code,
    records: Records<'a>,
    later: &'a [Slice],
}

impl<'a> RunCursor<'a> {
    fn new(order: SortOrder, run: usize, slices: &'a [Slice]) -> RunCursor<'a> {
        let (next, records) = (Record::EMPTY, Records::default());
        let mut cursor = RunCursor { head: next, next, next_code: 0, records, later: slices };
        cursor.start_slice();
        cursor.advance(order, run);
        cursor
    }

    #[inline(never)]
    fn start_slice(&mut self) {
        let slice = self.later.split_off_first().expect("a slice is left");
        self.records = slice.block.records().slice(slice.range.clone());
        self.next = self.records.pop().expect("no slice is empty");
    }

    /// Returns the new head's code against the old one.
    #[inline(always)]
    fn advance(&mut self, order: SortOrder, run: usize) -> Code {
        self.head = self.next;
        match self.records.pop() {
            Some(record) => self.next = record,
            None if self.later.is_empty() => {
                return replace(&mut self.next_code, untied(EXHAUSTED, run));
            }
            None => self.start_slice(),
        }
        self.records.fetch_ahead();
        let next_code = difference(order, self.head, self.next, 0)
            .map_or(untied(DUPLICATE, run), |(at, _, value)| code(at, value, run));
        replace(&mut self.next_code, next_code)
    }
}

impl<'a> MergedRange<'a> {
    pub(super) fn new(order: SortOrder, cut: &'a Cut) -> MergedRange<'a> {
        let by_run = cut.slices.chunk_by(|left, right| left.run == right.run);
        // Growing would take up to twice the memory that the merge has planned.
        let mut runs = Vec::with_capacity(by_run.clone().count());
        runs.extend(by_run.enumerate().map(|(run, slices)| RunCursor::new(order, run, slices)));
        let remaining = order.limit.map_or(u64::MAX, |limit| limit - cut.preceding);
        // With all leaves at one depth, the number of matches for each record is predictable.
        let tree = vec![0; runs.len().next_power_of_two()];
        let mut range = MergedRange { order, runs, tree, remaining, previous: None };
        range.tree[0] = range.build(1);
        range
    }

    /// Plays the matches under `node` and returns their winner.
    fn build(&mut self, node: usize) -> Code {
        if let Some(run) = node.checked_sub(self.tree.len()) {
            return self.runs.get(run).map_or(untied(EXHAUSTED, run), |cursor| {
                code(0, column(cursor.head.key, 0) ^ flip(self.order), run)
            });
        }
        let (left, right) = (self.build(2 * node), self.build(2 * node + 1));
        let (winner, loser) = play(self.order, &self.runs, left, right);
        self.tree[node] = loser;
        winner
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Record<'a>> {
        let (order, runs, tree) = (self.order, &mut self.runs[..], &mut self.tree[..]);
        if tree[0] >> RANK_SHIFT == EXHAUSTED {
            return None;
        }
        let run = run_of(tree[0]);
        let record = runs[run].head;
        let mut winner = runs[run].advance(order, run);
        let mut node = (tree.len() + run) / 2;
        while node > 0 {
            (winner, tree[node]) = play(order, runs, winner, tree[node]);
            node /= 2;
        }
        tree[0] = winner;
        Some(record)
    }
}

impl<'a> Iterator for MergedRange<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        self.remaining = self.remaining.checked_sub(1)?;
        loop {
            let record = self.pop()?;
            if !self.order.drops(record.key, &mut self.previous) {
                return Some(record);
            }
        }
    }
}

/// Returns the winner and the loser.
#[inline(always)]
fn play(order: SortOrder, runs: &[RunCursor<'_>], left: Code, right: Code) -> (Code, Code) {
    if (left ^ right) >> RUN_BITS == 0 {
        return break_tie(order, runs, left, right);
    }
    (
        select_unpredictable(left < right, left, right),
        select_unpredictable(left < right, right, left),
    )
}

#[inline(never)]
fn break_tie(order: SortOrder, runs: &[RunCursor<'_>], left: Code, right: Code) -> (Code, Code) {
    let shared = (LAST_COLUMN + 1 - (left >> RANK_SHIFT) as usize) * COLUMN_BYTES;
    let Some((at, left_value, right_value)) =
        difference(order, runs[run_of(left)].head, runs[run_of(right)].head, shared)
    else {
        return (left, untied(DUPLICATE, run_of(right)));
    };
    let (winner, loser) =
        select_unpredictable(left_value < right_value, (left, right), (right, left));
    (winner, code(at, left_value.max(right_value), run_of(loser)))
}

/// The first column in which two records differ, and their values there. Their keys are known to
/// share `shared` bytes, or all of them.
#[inline(always)]
fn difference(
    order: SortOrder,
    left: Record<'_>,
    right: Record<'_>,
    shared: usize,
) -> Option<(usize, Code, Code)> {
    if let Some((at, left_value, right_value)) = first_difference(left.key, right.key, shared) {
        return Some((at, left_value ^ flip(order), right_value ^ flip(order)));
    }
    let key_columns = left.key.len().div_ceil(COLUMN_BYTES).max(1);
    first_difference(left.tail, right.tail, 0)
        .map(|(at, left, right)| (key_columns + at, left, right))
}

#[inline(always)]
fn first_difference(
    left: Padded<'_>,
    right: Padded<'_>,
    shared: usize,
) -> Option<(usize, Code, Code)> {
    let shared = left.shared_bytes(right, shared);
    if shared == left.len().max(right.len()) {
        return None;
    }
    // If one is a prefix of the other, they differ in the length byte of its last column.
    let at = shared.min(left.len().min(right.len()).saturating_sub(1)) / COLUMN_BYTES;
    Some((at, column(left, at), column(right, at)))
}

/// A column's bytes, and below them their count, plus one if more columns follow.
#[inline(always)]
fn column(text: Padded<'_>, at: usize) -> Code {
    let rest = text.skip(at * COLUMN_BYTES);
    let bytes =
        u64::from_be_bytes(*rest.window::<1>()[0].first_chunk().expect("a chunk has 16 bytes"));
    let kept = !(u64::MAX >> (8 * rest.len().min(COLUMN_BYTES)));
    (bytes & kept) >> (u64::BITS - RANK_SHIFT)
        | (rest.len().min(COLUMN_BYTES + 1) as Code) << RUN_BITS
}

#[inline(always)]
fn flip(order: SortOrder) -> Code {
    if order.descending { VALUE } else { 0 }
}

#[inline(always)]
fn code(column: usize, value: Code, run: usize) -> Code {
    let rank = (LAST_COLUMN + 1 - column.min(LAST_COLUMN)) as Code;
    rank << RANK_SHIFT | if column < LAST_COLUMN { value } else { 0 } | run as Code
}

/// A `DUPLICATE` or `EXHAUSTED` code. Any order will do, so the run is the value, to avoid ties.
#[inline(always)]
fn untied(rank: Code, run: usize) -> Code {
    rank << RANK_SHIFT | (run as Code) << RUN_BITS | run as Code
}

#[inline(always)]
fn run_of(code: Code) -> usize {
    code as usize % (1 << RUN_BITS)
}
