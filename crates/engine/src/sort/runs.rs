//! Makes sorted runs.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::block::lone_block_bytes;
use super::buffer::SortBuffer;
use super::packing::{Encoder, emit_alone};
use super::{KeyRange, Normalized, SortOrder};
use crate::keys::{Padded, with_vectors};
use crate::memory::Reservation;
use crate::store::{Chain, Cursor};
use crate::{Context, Result, lock};

/// Smaller runs sort faster, but their merge outgrows the cache. So it doubles as runs add up.
const FIRST_RUN_BYTES: usize = 32 << 20;
const RUNS_PER_DOUBLING: usize = 128;
/// Under a limit, sorting this many records already rules out most later ones.
const LEAST_LIMITED_RUN: usize = 4096;
/// The bytes of a key that are kept to rule others out.
const CUTOFF_BYTES: usize = 256;

pub(super) struct Run {
    pub chain: Chain,
    /// The memory that its largest block takes, if that is more than planned, and otherwise 0.
    pub large_block_bytes: usize,
}

impl Run {
    pub fn append(&mut self, pieces: &[&[u8]]) -> Result<()> {
        if self.chain.context().crowded.load(Relaxed) {
            self.chain.append_to_disk(pieces)
        } else {
            self.chain.append(pieces)
        }
    }
}

/// A queue of any number of runs in bounded memory: all but the first few are spilled, and
/// their extents wait in a chain, the shelf.
pub(super) struct Runs {
    first: VecDeque<Run>,
    most_in_memory: usize,
    shelves: VecDeque<(Chain, Cursor)>,
    /// True if the newest shelf still takes runs. It does not once it is being read.
    shelf_is_open: bool,
    len: usize,
}

impl Runs {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, run: Run) -> Result<()> {
        self.len += 1;
        if self.shelves.is_empty() && self.first.len() < self.most_in_memory {
            self.first.push_back(run);
            return Ok(());
        }
        if !std::mem::replace(&mut self.shelf_is_open, true) {
            self.shelves.push_back((Chain::new(run.chain.context()), Cursor::default()));
        }
        let (shelf, _) = self.shelves.back_mut().expect("a shelf is open");
        shelf.append(&[&run.large_block_bytes.to_ne_bytes()])?;
        run.chain.shelve(shelf)
    }

    pub fn peek(&mut self) -> Result<Option<&Run>> {
        if self.first.is_empty() && !self.shelves.is_empty() {
            self.shelf_is_open &= self.shelves.len() > 1;
            let (shelf, cursor) = &mut self.shelves[0];
            let mut size = [0; size_of::<usize>()];
            shelf.read(cursor, &mut size)?;
            let chain = shelf.unshelve(cursor)?;
            self.first.push_back(Run { chain, large_block_bytes: usize::from_ne_bytes(size) });
            if shelf.remaining(cursor) == 0 {
                self.shelves.pop_front();
            }
        }
        Ok(self.first.front())
    }

    /// Takes the run that [`Runs::peek`] showed.
    pub fn pop(&mut self) -> Option<Run> {
        self.first.pop_front().inspect(|_| self.len -= 1)
    }
}

/// Collects the runs of all workers.
pub struct Sorter {
    pub(super) context: Arc<Context>,
    pub order: SortOrder,
    /// The merge passes over the records outside it.
    pub keys: KeyRange,
    pub(super) runs: Mutex<Runs>,
    made: AtomicUsize,
}

impl Sorter {
    pub fn new(context: &Arc<Context>, order: SortOrder) -> Sorter {
        let runs = Runs {
            first: VecDeque::new(),
            most_in_memory: (context.plan.work_bytes / context.plan.run_block_bytes).min(1 << 14),
            shelves: VecDeque::new(),
            shelf_is_open: false,
            len: 0,
        };
        Sorter {
            context: context.clone(),
            order,
            keys: KeyRange { descending: order.descending, ..KeyRange::default() },
            runs: Mutex::new(runs),
            made: AtomicUsize::new(0),
        }
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn writer(&self, memory: Reservation) -> Result<SortWriter<'_>> {
        Ok(SortWriter {
            sorter: self,
            encoder: Encoder::new(self.context.plan.run_block_bytes, &memory)?,
            buffer: SortBuffer::new(memory)?,
            run_bytes: FIRST_RUN_BYTES,
            run_records: self.order.limit.map_or(usize::MAX, |limit| {
                usize::try_from(limit.saturating_mul(4))
                    .unwrap_or(usize::MAX)
                    .max(LEAST_LIMITED_RUN)
            }),
            cutoff: None,
        })
    }

    /// Adds a run of blocks that [`Merge::encode`](super::Merge::encode) made in another task, in
    /// which no record has more than `longest` bytes.
    pub fn add_run(&self, chain: Chain, longest: usize) -> Result<()> {
        lock(&self.runs).push(Run { chain, large_block_bytes: self.large_block_bytes(longest) })
    }

    fn large_block_bytes(&self, longest_record: usize) -> usize {
        let bytes = lone_block_bytes(longest_record);
        if bytes > self.context.plan.run_block_bytes { bytes.next_multiple_of(4096) } else { 0 }
    }
}

/// One worker's way into a [`Sorter`]. Nothing is complete until [`SortWriter::finish`].
pub struct SortWriter<'a> {
    sorter: &'a Sorter,
    buffer: SortBuffer,
    encoder: Encoder,
    run_bytes: usize,
    run_records: usize,
    /// Under a limit, the start of a key that has enough records at or before it. Later keys go.
    cutoff: Option<Vec<u8>>,
}

impl SortWriter<'_> {
    /// Adds a record whose tail is made of the given pieces.
    #[inline]
    pub fn push(&mut self, key: Padded<'_>, tail: &[&[u8]]) -> Result<()> {
        self.push_with_head(&Normalized::default(), key, tail)
    }

    /// Adds a record whose key is `head` and then `key`.
    #[inline]
    pub fn push_with_head(
        &mut self,
        head: &Normalized,
        key: Padded<'_>,
        tail: &[&[u8]],
    ) -> Result<()> {
        if self.is_past_cutoff(head.as_slice(), key.bytes()) {
            return Ok(());
        }
        if self.buffer.used_bytes() < self.run_bytes
            && self.buffer.len() < self.run_records
            && self.buffer.try_push(head, key, tail)
        {
            return Ok(());
        }
        self.push_to_new_run(head, key, tail)
    }

    #[inline]
    fn is_past_cutoff(&self, head: &[u8], key: &[u8]) -> bool {
        let Some(cutoff) = &self.cutoff else { return false };
        let first_difference = head.iter().chain(key).zip(cutoff).find(|(own, other)| own != other);
        first_difference.is_some_and(|(own, other)| (own > other) != self.sorter.order.descending)
    }

    #[inline(never)]
    fn push_to_new_run(
        &mut self,
        head: &Normalized,
        key: Padded<'_>,
        tail: &[&[u8]],
    ) -> Result<()> {
        self.write_run()?;
        if self.buffer.try_push(head, key, tail) {
            return Ok(());
        }
        let bytes = head.len + key.len() + tail.iter().map(|piece| piece.len()).sum::<usize>();
        let mut run = self.new_run(bytes);
        run.large_block_bytes = self.sorter.large_block_bytes(bytes);
        emit_alone(&[head.as_slice(), key.bytes()], tail, &mut |pieces| run.append(pieces))?;
        lock(&self.sorter.runs).push(run)
    }

    fn write_run(&mut self) -> Result<()> {
        if self.buffer.len() == 0 {
            return Ok(());
        }
        let mut run = self.new_run(self.buffer.used_bytes());
        // Packing costs less time than fresh memory or the disk does, but more than spare pages.
        self.encoder.packs = !self.sorter.context.has_spare_pages();
        with_vectors!(self.sorter.context.plan.simd, _ => self.drain_into(&mut run))?;
        let doublings = self.sorter.made.fetch_add(1, Relaxed) / RUNS_PER_DOUBLING;
        self.run_bytes = FIRST_RUN_BYTES << doublings.min(8);
        lock(&self.sorter.runs).push(run)
    }

    #[inline(always)]
    fn drain_into(&mut self, run: &mut Run) -> Result<()> {
        let order = self.sorter.order;
        let mut emit = |pieces: &[&[u8]]| run.append(pieces);
        let (mut previous, mut wanted, mut longest) = (None, order.limit.unwrap_or(u64::MAX), 0);
        self.buffer.drain_sorted(
            order,
            #[inline(always)]
            |record| {
                if order.drops(record.key, &mut previous) {
                    return Ok(true);
                }
                longest = longest.max(record.key.len() + record.tail.len());
                self.encoder.push(record, &mut emit)?;
                wanted = wanted.saturating_sub(1);
                if wanted == 0 {
                    self.cutoff = Some(record.key.truncated(CUTOFF_BYTES).bytes().to_vec());
                }
                Ok(wanted > 0)
            },
        )?;
        self.encoder.flush(&mut emit)?;
        run.large_block_bytes = self.sorter.large_block_bytes(longest);
        Ok(())
    }

    fn new_run(&self, expected_bytes: usize) -> Run {
        Run {
            chain: Chain::expecting(&self.sorter.context, expected_bytes as u64),
            large_block_bytes: 0,
        }
    }

    pub fn finish(mut self) -> Result<()> {
        self.write_run()
    }
}
