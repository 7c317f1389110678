//! The records between each two splitters, in no order.
//!
//! A worker gathers a small packed block for each range, without the bytes that all keys of the
//! range start with. A record that equals a splitter is only counted. Any frequent record becomes a
//! splitter, so its copies take no room and can be divided among workers.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use bytemuck::bytes_of;

use super::block::ENDS;
use super::buffer::Known;
use super::packing::{BlockHeader, LENGTHS, emit_alone, write_lengths};
use super::queue::Amount;
use super::splitters::Splitters;
use super::{Duplicates, Normalized, Record};
use crate::keys::{BATCH, PADDING, Padded, with_vectors};
use crate::memory::{Region, Reservation, prefetch};
use crate::store::{Chain, ChainSet, SharedChain, Spillable};
use crate::{Context, Result, lock};

/// Larger blocks take a range's lock less often, but those of all workers should fit the cache.
const BLOCK_BYTES: RangeInclusive<usize> = 1536..=8 << 10;
const ALL_BLOCKS_BYTES: usize = 24 << 20;
/// The least memory in which a worker gathers a range's block.
pub(super) const LEAST_BYTES_PER_RANGE: usize = 512 + size_of::<OpenBlock>() + size_of::<Tally>();

/// Records that all come after those of the range before.
pub(super) struct Range {
    pub content: Content,
    pub amount: Amount,
    pub known: Known,
    pub remedy: Remedy,
}

/// What is done with a range that is too large. One that this leaves little smaller gets the next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Remedy {
    DivideWithNeighbours,
    DivideAlone,
    MakeRuns,
}

pub(super) enum Content {
    /// Unsorted records that may yet have to give up their pages.
    Shared(SharedChain),
    Own(Chain),
    /// All records have this key and this tail, which lie here with padding.
    Copies {
        padded: Vec<u8>,
        key_len: usize,
    },
}

impl Range {
    pub fn new(content: Content, amount: Amount, known: Known) -> Range {
        Range { content, amount, known, remedy: Remedy::DivideWithNeighbours }
    }

    /// The least that a worker must have in its buffer at once.
    pub fn task_bytes(&self) -> u64 {
        match self.content {
            Content::Copies { .. } => Amount::of(1, self.amount.longest as usize).loaded_bytes(),
            _ => self.amount.loaded_bytes(),
        }
    }

    pub fn fits(&self, capacity: u64) -> bool {
        self.task_bytes() <= capacity
    }

    pub fn remedy_for(&self, capacity: u64) -> Remedy {
        if self.amount.longest > capacity / 2 { Remedy::MakeRuns } else { self.remedy }
    }

    /// Keeps its chain from being spilled, so that it can be read.
    pub fn take_chain(&mut self) {
        if let Content::Shared(chain) = &self.content {
            self.content = Content::Own(chain.take());
        }
    }

    /// Has the disk start on this range, one of `ranges` that are soon to be read.
    pub fn fetch_early(&self, ranges: usize) {
        match &self.content {
            Content::Shared(chain) => chain.change(|chain| chain.fetch_early(ranges)),
            Content::Own(chain) => chain.fetch_early(ranges),
            Content::Copies { .. } => {}
        }
    }
}

pub(super) struct Ranges {
    context: Arc<Context>,
    pub splitters: Splitters,
    chains: Arc<ChainSet>,
    tallies: Mutex<Vec<Tally>>,
    has_been_judged: AtomicBool,
    is_lopsided: AtomicBool,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    stored: Amount,
    /// The records that equal the range's splitter.
    copies: u64,
}

impl Ranges {
    pub fn new(context: &Arc<Context>, splitters: Splitters) -> Ranges {
        Ranges {
            context: context.clone(),
            chains: ChainSet::new(context, splitters.ranges()),
            tallies: Mutex::new(vec![Tally::default(); splitters.ranges()]),
            splitters,
            has_been_judged: AtomicBool::new(false),
            is_lopsided: AtomicBool::new(false),
        }
    }

    /// True if, when memory first ran out, one range had far more than its share. The splitters then
    /// came from records that are unlike the rest, as the start of a sorted stream is.
    pub fn is_lopsided(&self) -> bool {
        self.is_lopsided.load(Relaxed)
    }

    fn judge(&self) {
        let Context { held, plan, .. } = &*self.context;
        if !self.has_been_judged.load(Relaxed) && held.bytes() < plan.held_bytes / 16 {
            let largest = self.chains.largest().map_or(0, |(pages, _)| pages as usize);
            let all = self.chains.pages();
            if all * plan.page_bytes > plan.held_bytes / 4 {
                self.is_lopsided.store(largest > all / 4 + 4 * all / self.chains.len(), Relaxed);
                self.has_been_judged.store(true, Relaxed);
            }
        }
    }

    /// The ranges that have records, in order.
    pub fn into_list(self, duplicates: Duplicates) -> Result<Vec<Range>> {
        let mut list = Vec::new();
        for (chain, &Tally { mut stored, copies }) in
            self.chains.members().zip(&*lock(&self.tallies))
        {
            if copies > 0 {
                let record @ Record { key, tail } = self.splitters.start_of(chain.index);
                if duplicates == Duplicates::Keep {
                    let padded = [key.bytes(), tail.bytes(), &[0; PADDING]].concat();
                    let content = Content::Copies { padded, key_len: key.len() };
                    list.push(Range::new(content, Amount::of(copies, record.len()), Known::SORTED));
                } else {
                    let count = Normalized::number(copies, false);
                    let tail = if duplicates == Duplicates::Count { count.as_slice() } else { &[] };
                    let mut append = |parts: &[&[u8]]| self.chains.append(chain.index, parts);
                    emit_alone(&[key.bytes()], &[tail], &mut append)?;
                    stored += Amount::of(1, key.len() + tail.len());
                }
            }
            if stored.records > 0 {
                let known = Known {
                    is_sorted: false,
                    shared_bytes: self.splitters.shared_bytes(chain.index),
                };
                list.push(Range::new(Content::Shared(chain), stored, known));
            }
        }
        Ok(list)
    }
}

/// One worker's way into [`Ranges`]. Nothing is complete until [`RangeWriter::finish`].
pub(super) struct RangeWriter<'a> {
    pub ranges: &'a Ranges,
    open: Vec<OpenBlock>,
    tallies: Vec<Tally>,
    /// Each range's open block, in a slot of `block_bytes`.
    slots: Region,
    block_bytes: usize,
    /// A reader has room for a block that unpacks to this and one more record.
    most_unpacked: usize,
    flushes: usize,
    _memory: Reservation,
}

#[derive(Clone, Copy, Default)]
struct OpenBlock {
    header: BlockHeader,
    /// The bytes that all keys of the range share, and those that the next record leaves out.
    shared: u16,
    left_out: u16,
}

impl<'a> RangeWriter<'a> {
    pub fn new(ranges: &'a Ranges, memory: Reservation) -> Result<RangeWriter<'a>> {
        let (count, plan) = (ranges.chains.len(), &ranges.context.plan);
        let _memory = memory.split_up_to(count * (size_of::<OpenBlock>() + size_of::<Tally>()));
        let best = (ALL_BLOCKS_BYTES / plan.threads / count)
            .clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end());
        let block_bytes = (memory.bytes() / count).min(best).min(plan.run_block_bytes);
        let open = (0..count).map(|range| OpenBlock {
            shared: ranges.splitters.shared_bytes(range) as u16,
            ..OpenBlock::default()
        });
        Ok(RangeWriter {
            ranges,
            open: open.collect(),
            tallies: vec![Tally::default(); count],
            slots: Region::full(memory.split(count * block_bytes)?)?,
            block_bytes,
            most_unpacked: plan.run_block_bytes,
            flushes: 0,
            _memory,
        })
    }

    /// Adds at most [`BATCH`] records.
    pub fn add(&mut self, records: &[Record<'_>]) -> Result<()> {
        let (mut classes, simd) = ([0; BATCH], self.ranges.context.plan.simd);
        with_vectors!(simd, _ => self.ranges.splitters.classify(records, &mut classes));
        with_vectors!(simd, _ => {
            for (&record, class) in records.iter().zip(classes) {
                let range = usize::from(class / 2);
                if class % 2 == 1 {
                    self.tallies[range].copies += 1;
                } else if !self.try_pack(range, record) {
                    self.add_to_new_block(range, record)?;
                }
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn try_pack(&mut self, range: usize, record @ Record { key, tail }: Record<'_>) -> bool {
        let OpenBlock { header, shared, left_out } = &mut self.open[range];
        let (filled, rest) = (header.packed_bytes as usize, key.skip(usize::from(*left_out)));
        let unpacked = header.records_bytes as usize + header.records as usize * ENDS;
        if filled + LENGTHS + rest.len() + tail.len() + PADDING > self.block_bytes
            || unpacked > self.most_unpacked
        {
            return false;
        }
        let target = &mut self.slots[range * self.block_bytes + filled..];
        prefetch(target, 128);
        let at = write_lengths(target, usize::from(*left_out), key.len(), tail.len());
        rest.copy_to(&mut target[at..]);
        if !tail.is_empty() {
            tail.copy_to(&mut target[at + rest.len()..]);
        }
        header.records += 1;
        header.records_bytes += record.len() as u32;
        header.packed_bytes += (at + rest.len() + tail.len()) as u32;
        *left_out = *shared;
        true
    }

    #[inline(never)]
    fn add_to_new_block(&mut self, range: usize, record: Record<'_>) -> Result<()> {
        self.flush(range)?;
        if self.try_pack(range, record) {
            return Ok(());
        }
        self.add_alone(range, &[record.key.bytes()], &[record.tail.bytes()])
    }

    /// Adds a record that is longer than any splitter, from the pieces of its key and of its tail.
    pub fn add_long(&mut self, start: Record<'_>, key: &[&[u8]], tail: &[&[u8]]) -> Result<()> {
        let mut classes = [0; BATCH];
        self.ranges.splitters.classify(&[start], &mut classes);
        self.add_alone(usize::from(classes[0] / 2), key, tail)
    }

    fn add_alone(&mut self, range: usize, key: &[&[u8]], tail: &[&[u8]]) -> Result<()> {
        self.tallies[range].stored +=
            Amount::of(1, key.iter().chain(tail).map(|it| it.len()).sum());
        emit_alone(key, tail, &mut |parts| self.ranges.chains.append(range, parts))
    }

    fn flush(&mut self, range: usize) -> Result<()> {
        let header = std::mem::take(&mut self.open[range].header);
        self.open[range].left_out = 0;
        if header.records == 0 {
            return Ok(());
        }
        self.flushes += 1;
        if self.flushes.is_multiple_of(self.open.len().div_ceil(16)) {
            self.ranges.judge();
        }
        let (records, bytes) = (header.records.into(), header.records_bytes.into());
        self.tallies[range].stored += Amount { records, bytes, longest: 0 };
        let packed = &self.slots[range * self.block_bytes..][..header.packed_bytes as usize];
        self.ranges.chains.append(range, &[bytes_of(&header), packed])
    }

    pub fn finish(mut self) -> Result<()> {
        (0..self.open.len()).try_for_each(|range| self.flush(range))?;
        for (all, own) in lock(&self.ranges.tallies).iter_mut().zip(self.tallies) {
            all.stored += own.stored;
            all.copies += own.copies;
        }
        Ok(())
    }
}

/// The record of [`Content::Copies`].
pub(super) fn copied(padded: &[u8], key_len: usize) -> Record<'_> {
    let tail = Padded::new(padded, key_len, padded.len() - PADDING - key_len);
    Record { key: Padded::new(padded, 0, key_len), tail }
}
