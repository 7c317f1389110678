//! Finds the range of a record: the number of splitters that are at or before it.
//!
//! The splitters form a trie. A node stands for some that share their first bytes, and has their
//! next 15 bytes as numbers in a search tree, which several records descend at once and without
//! branches. Only a record that ties with one of those numbers goes on to a deeper node.

use std::ops::Range;

use super::buffer::SortBuffer;
use super::packing::MOST_SHARED;
use super::{Depth, Duplicates, Record, SortOrder};
use crate::keys::{BATCH, PADDING, Padded, Portable, Vectors, Window, mask};

/// The most of a key and of a tail that a splitter has.
pub(super) const KEY_BYTES: usize = 256;
pub(super) const TAIL_BYTES: usize = 16;
const STEP: usize = 15;
const MOST_SKIPPED: usize = 32;
const MANY_SPLITTERS: usize = 16;
/// Fills each node's tree, above all prefixes that a record can have.
const SENTINEL: u128 = u128::MAX;
/// The records that descend trees side by side.
const LANES: usize = 8;
const ROOT: u32 = 0;

/// Twice a record's range, plus one if it equals the splitter with which that range starts.
pub(super) type Class = u16;

pub(super) struct Splitters {
    order: SortOrder,
    text: Vec<u8>,
    /// Where each splitter starts in `text`, and the lengths of its key and its tail.
    places: Vec<[u32; 3]>,
    nodes: Vec<Node>,
    /// Each node's prefixes as a complete binary tree, level by level, from its index 1 on. The
    /// length is a power of two.
    trees: Vec<u128>,
    /// An edge for each leaf of each tree.
    edges: Vec<Edge>,
}

#[derive(Clone, Copy)]
struct Node {
    /// What its records are known to share with its splitters, and what those share.
    known: usize,
    depth: Depth,
    /// The bytes between the two.
    skipped: Window<{ MOST_SKIPPED / 16 }>,
    /// The number of splitters before its own.
    first: usize,
    /// Where its tree and its edges start.
    start: usize,
    height: u32,
}

/// What follows for a record whose prefix is at most this one, and above the one before.
#[derive(Clone, Copy)]
struct Edge {
    prefix: u128,
    /// The range of a record whose prefix is less.
    below: u32,
    /// The node for an equal prefix, or the root if the record then equals the splitter.
    deeper: u32,
}

impl Splitters {
    /// Splitters that divide a sorted `sample` into at most `ranges` even parts.
    pub fn new(sample: &SortBuffer, ranges: usize, order: SortOrder) -> Splitters {
        let (text, places, nodes, trees, edges) = Default::default();
        let mut all = Splitters { order, text, places, nodes, trees, edges };
        let pick = |number| {
            let [from, to] =
                [4 * number - 1, 4 * number + 1].map(|it| sample.len() * it / (4 * ranges));
            separator(sample.sorted(from).take(to - from + 2), order)
        };
        let mut picks: Vec<_> = (1..ranges).filter_map(pick).collect();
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
        all.trees.resize(all.trees.len().next_power_of_two(), SENTINEL);
        all
    }

    fn add_node(&mut self, all: &[Record<'_>], splitters: Range<usize>, known: Depth) -> u32 {
        let (own, number) = (&all[splitters.clone()], self.nodes.len());
        let shared = own.first().zip(own.last()).map_or(0, |(&first, &last)| {
            known.part(first).shared_bytes(known.part(last), known.bytes)
        });
        // What a few splitters share, records mostly do not, and each of those takes a slow path.
        let skips = own.len() >= MANY_SPLITTERS || shared > known.bytes + STEP;
        let shared = if skips { shared } else { known.bytes };
        let depth = Depth { bytes: shared.min(known.bytes + MOST_SKIPPED), ..known };
        let first = own.first().map_or(Padded::EMPTY, |&first| known.part(first));
        let (order, skipped) = (self.order, *first.skip(known.bytes).window());
        let prefix = |record: &Record<'_>| prefix_at(order, depth, *record);
        let (mut below, start) = (splitters.start, self.edges.len());
        let groups: Vec<_> = own.chunk_by(|left, right| prefix(left) == prefix(right)).collect();
        for group in &groups {
            self.edges.push(Edge { prefix: prefix(&group[0]), below: below as u32, deeper: ROOT });
            below += group.len();
        }
        let leaves = (groups.len() + 1).next_power_of_two();
        let (last, height) =
            (Edge { prefix: SENTINEL, below: below as u32, deeper: ROOT }, leaves.ilog2());
        self.edges.resize(start + leaves, last);
        self.trees.push(SENTINEL);
        self.trees.extend((1..leaves).map(|at| {
            let rank = ((2 * at + 1) << (height - 1 - at.ilog2())) - leaves - 1;
            self.edges[start + rank].prefix
        }));
        self.nodes.push(Node {
            known: known.bytes,
            depth,
            skipped,
            first: splitters.start,
            start,
            height,
        });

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
        let mut tied = Tied { nodes: [ROOT; BATCH], indexes: [0; BATCH], len: 0 };
        let indexes: [u8; BATCH] = std::array::from_fn(|index| index as u8);
        self.search::<true>(records, &indexes[..records.len()], classes, &mut tied);
        while let len @ 1.. = std::mem::take(&mut tied.len) {
            self.search::<false>(records, &{ tied.indexes }[..len], classes, &mut tied);
        }
    }

    /// Takes some records through their nodes, to their classes or else into `tied`.
    #[inline(always)]
    fn search<const AT_ROOT: bool>(
        &self,
        records: &[Record<'_>],
        indexes: &[u8],
        classes: &mut [Class; BATCH],
        tied: &mut Tied,
    ) {
        let (trees, nodes) = (&self.trees[..], &self.nodes[..]);
        let last = trees.len().checked_sub(1).expect("the root has a tree");
        let node_of = |index: u8, tied: &Tied| match AT_ROOT {
            true => &nodes[0],
            false => &nodes[tied.nodes[usize::from(index)] as usize],
        };
        for group in indexes.chunks(LANES) {
            let (mut prefixes, mut starts, mut height) = ([0; LANES], [0; LANES], 0);
            for ((&index, prefix), start) in group.iter().zip(&mut prefixes).zip(&mut starts) {
                let node = node_of(index, tied);
                *prefix = self.prefix_in(node, records[usize::from(index)]);
                (*start, height) = (if AT_ROOT { 0 } else { node.start }, height.max(node.height));
            }
            // A lane whose tree is lower goes on through others, and those steps are shifted out.
            let mut places = [1; LANES];
            for _ in 0..height {
                for lane in 0..LANES {
                    let is_above = trees[(starts[lane] + places[lane]) & last] < prefixes[lane];
                    places[lane] = 2 * places[lane] + usize::from(is_above);
                }
            }
            for ((&index, prefix), place) in group.iter().zip(prefixes).zip(places) {
                let node = node_of(index, tied);
                let leaf = (place - (1 << height)) >> (height - node.height);
                let edge = self.edges[node.start + leaf];
                let is_tied = u32::from((edge.prefix == prefix) & (prefix != SENTINEL));
                classes[usize::from(index)] = (2 * edge.below + 3 * is_tied) as Class;
                (tied.nodes[usize::from(index)], tied.indexes[tied.len % BATCH]) =
                    (edge.deeper, index);
                tied.len += usize::from(edge.deeper * is_tied != ROOT);
            }
        }
    }

    /// A record's prefix, or one beyond all others if it lacks the bytes that the splitters share.
    #[inline(always)]
    fn prefix_in(&self, node: &Node, record: Record<'_>) -> u128 {
        let (Node { known, depth, .. }, part) = (*node, node.depth.part(record));
        let (rest, skipped) = (part.skip(known), mask(depth.bytes - known));
        if part.len() < depth.bytes
            || !Portable.equal_under_mask(rest.window(), &node.skipped, skipped)
        {
            return if self.is_before(record, node) { 0 } else { SENTINEL };
        }
        prefix_at(self.order, depth, record)
    }

    #[inline(never)]
    fn is_before(&self, record: Record<'_>, node: &Node) -> bool {
        self.order.compare(record, self.start_of(node.first + 1)).is_lt()
    }
}

/// The shortest splitter that lies between two neighbours among some sorted records. Few records
/// tie with a short one, and those on one side of it share more.
fn separator<'a>(
    records: impl Iterator<Item = Record<'a>>,
    order: SortOrder,
) -> Option<Record<'a>> {
    let mut previous = None;
    let neighbours = records.filter_map(|right| Some((previous.replace(right)?, right)));
    let separators = neighbours.map(|(left, right)| {
        let larger = if order.descending { left.key } else { right.key };
        let key = larger.truncated(left.key.shared_bytes(right.key, 0) + 1).truncated(KEY_BYTES);
        let divides_key =
            order.duplicates == Duplicates::Keep && key.equals(left.key) && key.equals(right.key);
        Record { key, tail: right.tail.truncated(if divides_key { TAIL_BYTES } else { 0 }) }
    });
    separators.min_by_key(|separator| separator.len())
}

/// The records of a batch that go on to deeper nodes.
struct Tied {
    /// By index in the batch.
    nodes: [u32; BATCH],
    indexes: [u8; BATCH],
    len: usize,
}

#[inline(always)]
fn prefix_at(order: SortOrder, depth: Depth, record: Record<'_>) -> u128 {
    // Two bits beside the length keep it from being zero or the sentinel.
    let flip = if depth.in_tail { 0 } else { order.flip() & !0xc0 };
    depth.part(record).skip(depth.bytes).prefix::<STEP>() ^ flip ^ 0x40
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sort::Normalized;
    use crate::sort::buffer::Known;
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
            sample.sort(order, Known::default(), context.plan.simd);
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
