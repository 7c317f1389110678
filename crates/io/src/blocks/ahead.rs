//! Reads later streams ahead in an ordered pass, so that several are decoded at once.
//!
//! A worker that finds no block to work on reads one of a later stream, and leaves it in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use hashfold_engine::Context;
use hashfold_engine::memory::{Page, Pool};

use super::buffer::BlockBuffer;
use super::raw::RawBlock;
use super::stream::StreamReader;
use crate::Result;

/// A stream whose next block would take more pages than this is not read ahead any further.
const MOST_PAGES: usize = 4;

/// The inputs after the one that is being read, as far as they have been begun.
pub(super) struct ReadAhead<'s> {
    streams: VecDeque<LaterStream<'s>>,
    pool: Arc<Pool>,
    free_pages: usize,
}

struct LaterStream<'s> {
    input: usize,
    blocks: VecDeque<Result<StoredBlock>>,
    progress: Progress<'s>,
}

pub(super) enum Progress<'s> {
    /// A worker is reading it.
    Busy,
    Idle(Box<StreamReader<'s>>),
    /// It has put back a long block, for which it keeps its pages.
    Stuck(Box<StreamReader<'s>>),
    Ended,
}

pub(super) struct StoredBlock {
    pub raw: RawBlock,
    pages: Vec<Page>,
    /// What its header takes beside those.
    header_pages: usize,
}

/// What comes next in the order of the inputs.
pub(super) enum Next<'s> {
    Block(usize, Result<StoredBlock>),
    Stream(Box<StreamReader<'s>>),
    NotYet,
    Nothing,
}

impl<'s> ReadAhead<'s> {
    /// Borrows `bytes` from the pages' share.
    pub fn new(context: &Context, bytes: usize) -> ReadAhead<'s> {
        let (memory, page_bytes) = (context.borrow(bytes), context.plan.block_bytes);
        let free_pages = memory.bytes() / page_bytes;
        ReadAhead { streams: VecDeque::new(), pool: Pool::new(page_bytes, memory), free_pages }
    }

    pub fn pool(&self) -> Arc<Pool> {
        self.pool.clone()
    }

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    pub fn clear(&mut self) {
        (self.streams, self.free_pages) = Default::default();
    }

    /// How many of them have a decoder.
    pub fn open_streams(&self) -> usize {
        self.streams.iter().filter(|it| !matches!(it.progress, Progress::Ended)).count()
    }

    pub fn has_room(&self) -> bool {
        self.free_pages >= MOST_PAGES && self.streams.len() < 4096
    }

    pub fn next(&mut self) -> Next<'s> {
        while let Some(first) = self.streams.front_mut() {
            if let Some(block) = first.blocks.pop_front() {
                return Next::Block(first.input, block);
            }
            match self.streams.pop_front_if(|it| !matches!(it.progress, Progress::Busy)) {
                None => return Next::NotYet,
                Some(LaterStream { progress: Progress::Idle(reader), .. }) => {
                    return Next::Stream(reader);
                }
                Some(LaterStream { progress: Progress::Stuck(reader), .. }) => {
                    self.free_pages += MOST_PAGES;
                    return Next::Stream(reader);
                }
                Some(_) => {}
            }
        }
        Next::Nothing
    }

    /// Takes the first stream that no one is reading. There must be room.
    pub fn claim(&mut self) -> Option<Box<StreamReader<'s>>> {
        let stream = self.streams.iter_mut().find(|it| matches!(it.progress, Progress::Idle(_)))?;
        self.free_pages -= MOST_PAGES;
        match std::mem::replace(&mut stream.progress, Progress::Busy) {
            Progress::Idle(reader) => Some(reader),
            _ => None,
        }
    }

    /// As [`ReadAhead::claim`], for an input that the caller is to open.
    pub fn claim_new(&mut self, input: usize) {
        self.free_pages -= MOST_PAGES;
        self.streams.push_back(LaterStream {
            input,
            blocks: VecDeque::new(),
            progress: Progress::Busy,
        });
    }

    /// Takes back a stream that was claimed, with what [`read`] gave.
    pub fn put_back(&mut self, input: usize, (block, progress): Reading<'s>) {
        let Some(stream) = self.streams.iter_mut().find(|it| it.input == input) else { return };
        self.free_pages += match (&block, &progress) {
            (_, Progress::Stuck(_)) => 0,
            (Some(Ok(block)), _) => MOST_PAGES - block.pages(),
            _ => MOST_PAGES,
        };
        stream.blocks.extend(block);
        stream.progress = progress;
    }

    pub fn note_freed(&mut self, pages: usize) {
        self.free_pages += pages;
    }
}

pub(super) type Reading<'s> = (Option<Result<StoredBlock>>, Progress<'s>);

/// Reads a block into pages of `pool`, by way of `buffer`.
pub(super) fn read<'s>(
    reader: Result<Box<StreamReader<'s>>>,
    pool: &Arc<Pool>,
    buffer: &mut BlockBuffer<'_>,
) -> Reading<'s> {
    let size = pool.page_bytes();
    let read = reader.and_then(|mut reader| {
        let header_pages = reader.header_memory_bytes().div_ceil(size);
        let most =
            (MOST_PAGES * size - 1).saturating_sub(header_pages * size).min(buffer.own_capacity());
        let Some(raw) = reader.read_within(size, most, buffer)? else {
            return Ok((None, Progress::Stuck(reader)));
        };
        let pages = buffer[raw.bytes.clone()].chunks(size).map(|bytes| {
            let mut page = pool.take()?;
            page[..bytes.len()].copy_from_slice(bytes);
            Ok(page)
        });
        let block = StoredBlock { pages: pages.collect::<Result<_>>()?, header_pages, raw };
        Ok((
            Some(Ok(block)),
            if reader.has_ended() { Progress::Ended } else { Progress::Idle(reader) },
        ))
    });
    read.unwrap_or_else(|error| (Some(Err(error)), Progress::Ended))
}

impl StoredBlock {
    /// The pages that it counts as. An empty block takes some memory too.
    pub fn pages(&self) -> usize {
        self.pages.len().max(1) + self.header_pages
    }

    pub fn load(self, buffer: &mut BlockBuffer<'_>) -> Result<RawBlock> {
        buffer.grow(self.raw.bytes.end, 0)?;
        let mut target = &mut buffer[self.raw.bytes.clone()];
        for page in &self.pages {
            let part =
                target.split_off_mut(..page.len().min(target.len())).expect("it is that long");
            part.copy_from_slice(&page[..part.len()]);
        }
        Ok(self.raw)
    }
}
