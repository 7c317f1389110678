//! A bit for each position, set in any order and then read in sequence. The words that memory has
//! no room for go through the external sort, each as its first position and its bits.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, slice};

use hashfold_cluster::{Channel, Exchange, SPLIT_SHIFT};
use hashfold_engine::Context;
use hashfold_engine::keys::Padded;
use hashfold_engine::memory::{Atomics, Reservation, prefetch_to_change};
use hashfold_engine::sequencer::Sequencer;
use hashfold_engine::sort::{Normalized, SortOrder, SortWriter, Sorter};
use hashfold_engine::store::{Chain, Cursor};

use super::writer::Bits;
use crate::Result;

const ENTRIES_AT_ONCE: usize = 1024;
const PENDING_WORDS: usize = 16;

pub(super) struct Bitmap {
    dense: DenseWords,
    sparse: Sorter,
}

/// The first words of each split.
struct DenseWords {
    words: Atomics<AtomicU64>,
    /// Where each split's words start, and where the last one's end.
    starts: Vec<usize>,
}

impl DenseWords {
    #[inline]
    fn of_split(&self, split: usize) -> &[AtomicU64] {
        self.starts.get(split + 1).map_or(&[], |&end| &self.words[self.starts[split]..end])
    }

    #[inline]
    fn word(&self, position: u64) -> Option<&AtomicU64> {
        let words = self.of_split((position >> SPLIT_SHIFT) as usize);
        words.get((position % (1 << SPLIT_SHIFT) / 64) as usize)
    }
}

impl Bitmap {
    /// A bitmap for splits of about these numbers of positions.
    pub fn new(context: &Arc<Context>, positions: &[u64]) -> Result<Bitmap> {
        // A third more, since a record of several lines has as many positions.
        let words =
            positions.iter().map(|&count| usize::try_from(count / 48 + 1).unwrap_or(1 << 40));
        let wanted = words.clone().sum::<usize>() * size_of::<u64>();
        let memory = context.borrow(wanted.min(context.borrowable_bytes() / 2));
        let (all, mut starts) = (Atomics::words(memory)?, vec![0]);
        words.for_each(|words| starts.push((starts[starts.len() - 1] + words).min(all.len())));
        let sparse = Sorter::new(context, SortOrder::default());
        Ok(Bitmap { dense: DenseWords { words: all, starts }, sparse })
    }

    pub fn writer(&self, memory: Reservation) -> Result<BitmapWriter<'_>> {
        let sparse = self.sparse.writer(memory)?;
        Ok(BitmapWriter { dense: &self.dense, sparse, pending: [(0, 0); PENDING_WORDS], newest: 0 })
    }

    /// Moves the bits of each split to the task that writes it.
    pub fn exchange(&mut self, exchange: Exchange<'_>, channel: Channel) -> Result<()> {
        if exchange.sends(channel) {
            let mut sparse = self.sparse.writer(self.sparse.context().work.rest())?;
            for split in 0..self.dense.starts.len() {
                let positions = ((split as u64) << SPLIT_SHIFT..).step_by(64);
                for (position, word) in positions.zip(self.dense.of_split(split)) {
                    push_word(&mut sparse, position, word.load(Relaxed))?;
                }
            }
            sparse.finish()?;
        }
        exchange.by_position(channel, &mut self.sparse)
    }

    /// A reader whose positions count from `first`.
    pub fn into_reader(self, context: &Arc<Context>, first: u64) -> Result<BitmapReader<'_>> {
        let mut chain = Chain::new(context);
        self.sparse.merge("writing")?.write_to(&mut chain, |range, writer| {
            let mut words =
                range.map(|record| Normalized::read_pair(record.key.bytes())).peekable();
            while let Some((position, mut bits)) = words.next() {
                while let Some((_, more)) = words.next_if(|&(next, _)| next == position) {
                    bits |= more;
                }
                writer.put(bytemuck::bytes_of(&[(position - first) / 64, bits]))?;
            }
            Result::<()>::Ok(())
        })?;
        let (cursor, entries, taken, last) = Default::default();
        let sparse = SparseWords { chain, cursor, entries, taken, last };
        Ok(BitmapReader { dense: self.dense, sparse: Sequencer::new(context, sparse) })
    }
}

fn push_word(sparse: &mut SortWriter<'_>, position: u64, bits: u64) -> Result<()> {
    if bits != 0 {
        sparse.push_with_head(&Normalized::pair(position, bits), Padded::EMPTY, &[])?;
    }
    Ok(())
}

pub(super) struct BitmapWriter<'a> {
    dense: &'a DenseWords,
    sparse: SortWriter<'a>,
    /// The latest words, each as its first position and its bits. They wait here while their cache
    /// lines are fetched.
    pending: [(u64, u64); PENDING_WORDS],
    newest: usize,
}

impl BitmapWriter<'_> {
    #[inline]
    pub fn set(&mut self, position: u64) -> Result<()> {
        let first = position / 64 * 64;
        if first != self.pending[self.newest % PENDING_WORDS].0 {
            self.dense.word(first).inspect(|&word| prefetch_to_change(slice::from_ref(word), 0));
            self.newest += 1;
            let oldest = mem::replace(&mut self.pending[self.newest % PENDING_WORDS], (first, 0));
            self.store(oldest)?;
        }
        self.pending[self.newest % PENDING_WORDS].1 |= 1 << (position % 64);
        Ok(())
    }

    #[inline]
    fn store(&mut self, (position, bits): (u64, u64)) -> Result<()> {
        match self.dense.word(position) {
            Some(word) => drop(word.fetch_or(bits, Relaxed)),
            None => push_word(&mut self.sparse, position, bits)?,
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.pending.into_iter().try_for_each(|word| self.store(word))?;
        Ok(self.sparse.finish()?)
    }
}

pub(super) struct BitmapReader<'a> {
    dense: DenseWords,
    sparse: Sequencer<'a, SparseWords>,
}

/// Words in order, each as its index and its bits.
struct SparseWords {
    chain: Chain,
    cursor: Cursor,
    entries: Vec<[u64; 2]>,
    taken: usize,
    /// The last word that was taken. The next block may begin in it.
    last: [u64; 2],
}

impl BitmapReader<'_> {
    /// Fills in the bits of the block with this number.
    pub fn read(&self, number: u64, bits: &mut Bits) -> Result<()> {
        let Bits { first_word, words } = bits;
        let dense = self.dense.of_split(0).get(*first_word as usize..).unwrap_or_default();
        words.iter_mut().zip(dense).for_each(|(word, dense)| *word = dense.load(Relaxed));

        let (mut sparse, end) = (self.sparse.take(number)?, *first_word + words.len() as u64);
        loop {
            let [index, bits] = sparse.last;
            if let Some(at) = index.checked_sub(*first_word).filter(|_| index < end) {
                words[at as usize] |= bits;
            }
            let Some([next, more]) = sparse.peek()?.filter(|&[next, _]| next < end) else { break };
            sparse.last = [next, if next == index { bits | more } else { more }];
            sparse.taken += 1;
        }
        sparse.pass();
        Ok(())
    }
}

impl SparseWords {
    fn peek(&mut self) -> Result<Option<[u64; 2]>> {
        if self.taken == self.entries.len() {
            let left = self.chain.remaining(&self.cursor) / size_of::<[u64; 2]>() as u64;
            self.entries.resize(left.min(ENTRIES_AT_ONCE as u64) as usize, [0; 2]);
            self.chain.consume(&mut self.cursor, bytemuck::cast_slice_mut(&mut self.entries))?;
            self.taken = 0;
        }
        Ok(self.entries.get(self.taken).copied())
    }
}
