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
use hashfold_engine::sort::{Normalized, RecordStream, SortOrder, SortWriter, Sorter};

use super::writer::Bits;
use crate::Result;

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
        let sparse = Sorter::with_runs(context, SortOrder::default());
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

    /// A reader whose positions count from `first`, in at most `bytes` of work memory.
    pub fn into_reader(
        mut self,
        context: &Context,
        bytes: usize,
        first: u64,
    ) -> Result<BitmapReader<'_>> {
        let _for_others = context.work.split(context.work.bytes() - bytes)?;
        let stream = self.sparse.finish("writing")?.into_stream()?;
        let sparse = (!stream.has_ended()).then(|| Sequencer::new(context, (stream, Vec::new())));
        Ok(BitmapReader { dense: self.dense, sparse, first })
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

/// With the words that have been taken from it and may belong to a later block, by index.
type SparseWords = (RecordStream, Vec<(u64, u64)>);

pub(super) struct BitmapReader<'a> {
    dense: DenseWords,
    /// `None` if all words are dense.
    sparse: Option<Sequencer<'a, SparseWords>>,
    first: u64,
}

impl BitmapReader<'_> {
    /// Fills in the bits of the block with this number.
    pub fn read(&self, number: u64, Bits { first_word, words }: &mut Bits) -> Result<()> {
        let dense = self.dense.of_split(0).get(*first_word as usize..).unwrap_or_default();
        words.iter_mut().zip(dense).for_each(|(word, dense)| *word = dense.load(Relaxed));

        let Some(sparse) = &self.sparse else { return Ok(()) };
        let (mut turn, end) = (sparse.turn(number), *first_word + words.len() as u64);
        let (stream, taken) = turn.get()?;
        taken.retain(|&(index, _)| index >= *first_word);
        while taken.last().is_none_or(|&(index, _)| index < end)
            && let Some(record) = stream.next_record()?
        {
            let (position, bits) = Normalized::read_pair(record.key.bytes());
            match (taken.last_mut(), (position - self.first) / 64) {
                (Some((last, earlier)), index) if *last == index => *earlier |= bits,
                (_, index) => taken.push((index, bits)),
            }
        }
        for &(index, bits) in taken.iter().filter(|(index, _)| (*first_word..end).contains(index)) {
            words[(index - *first_word) as usize] |= bits;
        }
        Ok(turn.pass()?)
    }
}
