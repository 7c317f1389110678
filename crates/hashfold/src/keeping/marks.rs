//! A bit for each position, set in any order and then read in sequence. The bits that memory has
//! no room for go through the external sort, a word at a time.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::keys::Padded;
use hashfold_engine::memory::Atomics;
use hashfold_engine::sequencer::Sequencer;
use hashfold_engine::sort::{SortOrder, SortWriter, Sorter};
use hashfold_engine::store::{Chain, Cursor};
use hashfold_engine::{Context, Loan};

use super::kept::Bits;
use crate::Result;
use crate::run::Run;

/// A word's index above its bits, big-endian.
type Entry = [u8; 16];
const ENTRIES_AT_ONCE: usize = 1024;

pub(super) struct Marks {
    first_words: FirstWords,
    later_words: Sorter,
}

struct FirstWords {
    words: Atomics<AtomicU64>,
    _loan: Loan,
}

impl Marks {
    pub fn new(context: &Arc<Context>, expected_positions: u64) -> Result<Marks> {
        let wanted = usize::try_from(expected_positions / 6 + 8).unwrap_or(usize::MAX);
        let loan = context.lend(wanted.min(context.lendable_bytes() / 2));
        let first_words = FirstWords { words: Atomics::words(loan.bytes() / 8)?, _loan: loan };
        Ok(Marks { first_words, later_words: Sorter::new(context, SortOrder::default()) })
    }

    pub fn writer(&self, bytes: usize) -> Result<MarkWriter<'_>> {
        Ok(MarkWriter {
            first_words: &self.first_words.words,
            later_words: self.later_words.writer(bytes)?,
            index: 0,
            bits: 0,
        })
    }

    pub fn finish<'r>(self, run: &'r Run<'_>) -> Result<MarkReader<'r>> {
        let mut chain = Chain::new(run.context());
        run.merge(self.later_words)?.write_to(&mut chain, |part, writer| {
            let mut entries = part
                .map(|record| split(record.key.bytes().try_into().expect("the key is an entry")))
                .peekable();
            while let Some((index, mut bits)) = entries.next() {
                while let Some((_, more)) = entries.next_if(|&(next, _)| next == index) {
                    bits |= more;
                }
                writer.put(&join(index, bits))?;
            }
            Result::<()>::Ok(())
        })?;
        let later = LaterWords {
            chain,
            cursor: Cursor::default(),
            entries: Vec::new(),
            taken: 0,
            last: (0, 0),
        };
        Ok(MarkReader {
            first_words: self.first_words,
            later_words: Sequencer::new(run.context(), later),
        })
    }
}

pub(super) struct MarkWriter<'a> {
    first_words: &'a [AtomicU64],
    later_words: SortWriter<'a>,
    /// The word that was marked last, and its bits that are yet to be stored.
    index: u64,
    bits: u64,
}

impl MarkWriter<'_> {
    #[inline]
    pub fn mark(&mut self, position: u64) -> Result<()> {
        if position / 64 != self.index {
            self.store()?;
            (self.index, self.bits) = (position / 64, 0);
        }
        self.bits |= 1 << (position % 64);
        Ok(())
    }

    fn store(&mut self) -> Result<()> {
        match self.first_words.get(self.index as usize) {
            Some(word) => drop(word.fetch_or(self.bits, Relaxed)),
            None => self.later_words.push_with_head(
                &join(self.index, self.bits),
                size_of::<Entry>(),
                Padded::EMPTY,
                &[],
            )?,
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.store()?;
        Ok(self.later_words.finish()?)
    }
}

pub(super) struct MarkReader<'a> {
    first_words: FirstWords,
    later_words: Sequencer<'a, LaterWords>,
}

struct LaterWords {
    chain: Chain,
    cursor: Cursor,
    entries: Vec<Entry>,
    taken: usize,
    /// The last word that was taken. The next block may begin in it.
    last: (u64, u64),
}

impl MarkReader<'_> {
    /// Fills in the marks of the block with this number.
    pub fn read(&self, number: u64, bits: &mut Bits) -> Result<()> {
        let first_words =
            self.first_words.words.get(bits.first_word as usize..).unwrap_or_default();
        bits.words
            .iter_mut()
            .zip(first_words)
            .for_each(|(word, marks)| *word = marks.load(Relaxed));

        let mut later = self.later_words.take(number)?;
        let end = bits.first_word + bits.words.len() as u64;
        loop {
            if let Some(word) = later
                .last
                .0
                .checked_sub(bits.first_word)
                .and_then(|at| bits.words.get_mut(at as usize))
            {
                *word |= later.last.1;
            }
            let Some((index, more)) = later.peek()?.filter(|&(index, _)| index < end) else {
                break;
            };
            later.last = (index, if index == later.last.0 { later.last.1 | more } else { more });
            later.taken += 1;
        }
        later.pass();
        Ok(())
    }
}

impl LaterWords {
    fn peek(&mut self) -> Result<Option<(u64, u64)>> {
        if self.taken == self.entries.len() {
            let left = self.chain.remaining(&self.cursor) / size_of::<Entry>() as u64;
            self.entries.resize(left.min(ENTRIES_AT_ONCE as u64) as usize, Entry::default());
            self.chain.consume(&mut self.cursor, self.entries.as_flattened_mut())?;
            self.taken = 0;
        }
        Ok(self.entries.get(self.taken).copied().map(split))
    }
}

fn join(index: u64, bits: u64) -> Entry {
    (u128::from(index) << 64 | u128::from(bits)).to_be_bytes()
}

fn split(entry: Entry) -> (u64, u64) {
    let both = u128::from_be_bytes(entry);
    ((both >> 64) as u64, both as u64)
}
