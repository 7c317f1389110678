//! Finds the range of a record: the number of splitters that are at or before it.
//!
//! The splitters form a trie. A node stands for some that share their first bytes, and has their
//! next 15 bytes as numbers, for a binary search without branches. Only a record that ties with one
//! of those goes on to a deeper node.

use std::ops::Range;

use super::buffer::SortBuffer;
use super::packing::MOST_SHARED;
use super::{Depth, Duplicates, Record, SortOrder};
use crate::keys::{BATCH, PADDING, Padded};

/// The most of a key and of a tail that a splitter has.
pub(super) const KEY_BYTES: usize = 256;
pub(super) const TAIL_BYTES: usize = 16;
const STEP: usize = 15;
/// Ends each node's prefixes, above all that a record can have.
const SENTINEL: u128 = u128::MAX;
/// In the place of a deeper node, where a tie means that the record equals the splitter.
const NO_NODE: u32 = 0;

/// Twice a record's range, plus one if it equals the splitter with which that range starts.
pub(super) type Class = u16;

pub(super) struct Splitters {
    order: SortOrder,
    text: Vec<u8>,
    /// Where each splitter starts in `text`, and the lengths of its key and its tail.
    places: Vec<[u32; 3]>,
    nodes: Vec<Node>,
    /// The ascending prefixes of each node, and an edge for each.
    prefixes: Vec<u128>,
    edges: Vec<Edge>,
}

struct Node {
    /// What its records are known to share with its splitters, and what those share.
    known: usize,
    depth: Depth,
    splitters: Range<usize>,
    prefixes: Range<usize>,
}

#[derive(Clone, Copy)]
struct Edge {
    /// The range of a record whose prefix is just below this one.
    below: u32,
    deeper: u32,
}

impl Splitters {
    /// Splitters that divide a sorted `sample` into at most `ranges` even parts.
    pub fn new(sample: &SortBuffer, ranges: usize, order: SortOrder) -> Splitters {
        let (text, places, nodes, prefixes, edges) = Default::default();
        let mut all = Splitters { order, text, places, nodes, prefixes, edges };
        let mut picks: Vec<_> = (1..ranges)
            .filter_map(|number| sample.sorted(sample.len() * number / ranges).next())
            .map(|Record { key, tail }| {
                let splits_keys = order.duplicates == Duplicates::Keep && key.len() <= KEY_BYTES;
                let tail = tail.truncated(if splits_keys { TAIL_BYTES } else { 0 });
                Record { key: key.truncated(KEY_BYTES), tail }
            })
            .collect();
        // Cutting a key moves it back in descending order.
        picks.sort_by(|&left, &right| order.compare(left, right));
        picks.dedup_by(|left, right| order.compare(*left, *right).is_eq());
        all.text.reserve_exact(picks.iter().map(|pick| pick.len()).sum::<usize>() + PADDING);
        for Record { key, tail } in &picks {
            all.places.push([all.text.len(), key.len(), tail.len()].map(|it| it as u32));
            all.text.extend(key.bytes().iter().chain(tail.bytes()));
        }
        all.text.extend([0; PADDING]);
        all.add_node(&picks, 0..picks.len(), Depth::default());
        all
    }

    fn add_node(&mut self, all: &[Record<'_>], splitters: Range<usize>, known: Depth) -> u32 {
        let (own, number) = (&all[splitters.clone()], self.nodes.len());
        let shared = own.first().zip(own.last()).map_or(0, |(&first, &last)| {
            known.part(first).shared_bytes(known.part(last), known.bytes)
        });
        let (depth, order) = (Depth { bytes: shared, ..known }, self.order);
        let prefix = |record: &Record<'_>| prefix_at(order, depth, *record);
        let (mut below, start) = (splitters.start, self.prefixes.len());
        let groups: Vec<_> = own.chunk_by(|left, right| prefix(left) == prefix(right)).collect();
        for group in &groups {
            self.prefixes.push(prefix(&group[0]));
            self.edges.push(Edge { below: below as u32, deeper: NO_NODE });
            below += group.len();
        }
        self.prefixes.push(SENTINEL);
        self.edges.push(Edge { below: below as u32, deeper: NO_NODE });
        let prefixes = start..self.prefixes.len();
        self.nodes.push(Node { known: known.bytes, depth, splitters, prefixes });

        for (edge, group) in (start..).zip(groups) {
            if let Some(deeper) = depth.past_tie(group[0], STEP) {
                let first = self.edges[edge].below as usize;
                self.edges[edge].deeper = self.add_node(all, first..first + group.len(), deeper);
            }
        }
        number as u32
    }

    pub fn ranges(&self) -> usize {
        self.places.len() + 1
    }

    /// The splitter with which a range starts. The first range has none.
    #[inline(always)]
    pub fn start_of(&self, range: usize) -> Record<'_> {
        let [start, key, tail] = self.places[range - 1].map(|it| it as usize);
        let key = Padded::new(&self.text, start, key);
        Record { key, tail: Padded::new(&self.text, start + key.len(), tail) }
    }

    /// A number of first bytes that all keys of a range share, as they lie between its splitters.
    pub fn shared_bytes(&self, range: usize) -> usize {
        if range == 0 || range + 1 == self.ranges() {
            return 0;
        }
        self.start_of(range).key.shared_bytes(self.start_of(range + 1).key, 0).min(MOST_SHARED)
    }

    /// Fills in the class of each of at most [`BATCH`] records.
    #[inline(always)]
    pub fn classify(&self, records: &[Record<'_>], classes: &mut [Class; BATCH]) {
        // The records that go deeper, each with its node. One level is searched for all of them.
        let (mut tied, mut count) = ([(0, NO_NODE); BATCH], 0);
        for (index, &record) in records.iter().enumerate().take(BATCH) {
            let deeper;
            (classes[index], deeper) = self.search(&self.nodes[0], record);
            tied[count % BATCH] = (index as u8, deeper);
            count += usize::from(deeper != NO_NODE);
        }
        while count > 0 {
            for at in 0..std::mem::take(&mut count).min(BATCH) {
                let (index, node, deeper);
                (index, node) = tied[at];
                (classes[usize::from(index)], deeper) =
                    self.search(&self.nodes[node as usize], records[usize::from(index)]);
                tied[count % BATCH] = (index, deeper);
                count += usize::from(deeper != NO_NODE);
            }
        }
    }

    /// Returns a deeper node, or else the record's class.
    #[inline(always)]
    fn search(&self, node: &Node, record: Record<'_>) -> (Class, u32) {
        let Node { known, depth, .. } = *node;
        if known < depth.bytes {
            let shared = depth.part(self.start_of(node.splitters.start + 1));
            if depth.part(record).shared_bytes(shared.truncated(depth.bytes), known) < depth.bytes {
                let is_below = self.order.compare(record, self.start_of(node.splitters.end)).is_lt();
                let range = if is_below { node.splitters.start } else { node.splitters.end };
                return (2 * range as Class, NO_NODE);
            }
        }
        let (prefixes, own) = (&self.prefixes[node.prefixes.clone()], prefix_at(self.order, depth, record));
        let at = prefixes.partition_point(|&prefix| prefix < own);
        let Edge { below, deeper } = self.edges[node.prefixes.start + at];
        let is_tied = u32::from(prefixes[at] == own);
        ((2 * below + 3 * is_tied) as Class, deeper * is_tied)
    }
}

#[inline(always)]
fn prefix_at(order: SortOrder, depth: Depth, record: Record<'_>) -> u128 {
    // The length's top bit stays clear, which leaves room for the sentinel.
    let flip = if depth.in_tail { 0 } else { order.flip() & !0x80 };
    depth.part(record).skip(depth.bytes).prefix::<STEP>() ^ flip
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sort::Normalized;
    use crate::{Context, Plan};

    fn fill(buffer: &mut SortBuffer, rng: &mut fastrand::Rng, records: usize) {
        let lengths = [0, 1, 2, 14, 15, 16, 17, 30, 31, 70, 255, 256, 257, 300];
        let mut text = || {
            let mut text = vec![rng.choice([0, 0, 0, 255]).unwrap(); rng.choice(lengths).unwrap()];
            let changed = rng.usize(..40);
            text.iter_mut().rev().step_by(changed + 1).take(2).for_each(|it| *it = rng.u8(..3));
            text
        };
        for _ in 0..records {
            let (key, tail) = (text(), text());
            let padded = [&key[..], &[1; PADDING]].concat();
            let key = Padded::new(&padded, 0, key.len());
            assert!(buffer.try_push(&Normalized::default(), key, &[&tail]));
        }
    }

    #[test]
    fn a_range_counts_the_splitters_up_to_its_records() {
        let context = Context::for_test(Plan::new(64 << 20, 0, 1).unwrap());
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let duplicates = rng.choice([Duplicates::Keep, Duplicates::Count]).unwrap();
            let order = SortOrder { descending: rng.bool(), duplicates, limit: None };
            let [mut sample, mut others] =
                [(); 2].map(|()| SortBuffer::new(context.work.split(1 << 20).unwrap()).unwrap());
            fill(&mut sample, &mut rng, 200);
            fill(&mut others, &mut rng, BATCH - 200);
            sample.sort(order, false, context.plan.simd);
            let splitters = Splitters::new(&sample, rng.choice([1, 2, 9, 300]).unwrap(), order);

            let records: Vec<_> = sample.sorted(0).chain(others.unsorted()).collect();
            let mut classes = [0; BATCH];
            splitters.classify(&records, &mut classes);
            for (record, class) in records.into_iter().zip(classes) {
                let orderings =
                    (1..splitters.ranges()).map(|it| order.compare(splitters.start_of(it), record));
                let range = orderings.clone().filter(|it| it.is_le()).count();
                let is_equal = orderings.clone().any(|it| it.is_eq());
                assert_eq!(usize::from(class), 2 * range + usize::from(is_equal), "seed {seed}");
                if let shared @ 1.. = splitters.shared_bytes(range) {
                    let start = &splitters.start_of(range).key.bytes()[..shared];
                    assert!(record.key.bytes().starts_with(start), "seed {seed}");
                }
            }
        }
    }
}
