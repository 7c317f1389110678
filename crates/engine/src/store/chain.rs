use std::collections::VecDeque;
use std::mem;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::extents::Extents;
use super::frames::{FrameReader, FrameSource, FrameWriter};
use crate::memory::{Page, Region, Reservation};
use crate::sink::ByteSink;
use crate::{Context, Error, Plan, Result};

/// A consuming reader gives disk space back in steps of this size.
const RELEASE_STEP: u64 = 4 << 20;
/// A reader has one step fetched at a time, and stays this many ahead.
const STEPS_AHEAD: u64 = 3;
/// With less, the system does as well by itself.
const FETCH_STEPS: RangeInclusive<u64> = 256 << 10..=1 << 20;
const MOST_EARLY_FETCH: u64 = 32 << 20;

/// An append-only sequence of bytes: first those on disk, in frames, then those in pages.
pub struct Chain {
    context: Arc<Context>,
    extents: Extents,
    /// The content of the frames.
    disk_bytes: u64,
    /// Each of these counts against the engine's held share.
    pages: VecDeque<Page>,
    page_bytes: u64,
}

/// A reader's place in a chain that is no longer written to.
#[derive(Default)]
pub struct Cursor {
    position: u64,
    frames: FrameReader,
    /// A frame that is asked for in parts, and what is left of it.
    frame: Option<Region>,
    unread: Range<usize>,
    fetched: u64,
    /// The other cursors that are fetched for at the same time.
    rivals: u64,
    page: usize,
    page_offset: usize,
}

impl Cursor {
    /// A cursor for one of many chains that are read at once, too many for the plan's slack.
    pub(crate) fn one_of(cursors: usize, chain: &Chain, memory: &Reservation) -> Result<Cursor> {
        let frame = chain.is_on_disk().then(|| chain.frame_buffer(memory)).transpose()?;
        Ok(Cursor { rivals: cursors as u64, frame, ..Cursor::default() })
    }

    /// For a cursor that has reached the end.
    pub(crate) fn free_buffer(&mut self) {
        self.frame = None;
    }
}

impl FrameSource for &Chain {
    type Error = Error;

    fn end(&self) -> u64 {
        self.extents.len
    }

    fn read(&mut self, offset: u64, buffers: [&mut [u8]; 2]) -> Result<()> {
        self.extents.read(&self.context.spill, offset, buffers)
    }

    fn damaged(&self) -> Error {
        self.context.spill.damaged()
    }
}

impl Chain {
    pub fn new(context: &Arc<Context>) -> Chain {
        Chain::expecting(context, 0)
    }

    pub fn expecting(context: &Arc<Context>, expected_len: u64) -> Chain {
        Chain {
            context: context.clone(),
            extents: Extents { expected_len, ..Extents::default() },
            disk_bytes: 0,
            pages: VecDeque::new(),
            page_bytes: 0,
        }
    }

    pub fn len(&self) -> u64 {
        self.disk_bytes + self.page_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.disk_bytes > 0
    }

    pub(crate) fn pages(&self) -> usize {
        self.pages.len()
    }

    /// The bytes that can be appended without a further page.
    pub(super) fn room(&self) -> usize {
        self.pages.back().map_or(0, |page| self.context.plan.page_bytes - page.len())
    }

    /// Appends a page whose bytes have been taken from the context's held share.
    pub(crate) fn push_held(&mut self, page: Page) {
        self.page_bytes += page.len() as u64;
        self.pages.push_back(page);
    }

    /// Appends in memory if there is room for all of `parts`, and otherwise on disk.
    pub fn append(&mut self, parts: &[&[u8]]) -> Result<()> {
        let page_size = self.context.plan.page_bytes;
        for (index, mut part) in parts.iter().copied().enumerate() {
            while !part.is_empty() {
                if self.room() == 0 {
                    if !self.context.held.try_take(page_size) {
                        return self.append_to_disk(&[&[part], &parts[index + 1..]].concat());
                    }
                    let mut page = self.context.pool.take()?;
                    page.set_len(0);
                    self.pages.push_back(page);
                }
                let page = self.pages.back_mut().expect("a page has room");
                let filled = page.len();
                let (now, later) = part.split_at(part.len().min(page_size - filled));
                page.set_len(filled + now.len());
                page[filled..].copy_from_slice(now);
                self.page_bytes += now.len() as u64;
                part = later;
            }
        }
        Ok(())
    }

    pub fn append_to_disk(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.spill()?;
        self.write(parts.iter().copied())
    }

    /// Moves all pages to disk.
    pub fn spill(&mut self) -> Result<()> {
        let spilled = self.split_off_pages();
        self.extents.expected_len = self.extents.expected_len.max(spilled.len());
        self.write(spilled.pages.iter().map(|page| &page[..]))
    }

    /// Takes the part that is in memory, as a chain of its own.
    pub(crate) fn split_off_pages(&mut self) -> Chain {
        let mut taken = Chain::new(&self.context);
        taken.pages = mem::take(&mut self.pages);
        taken.page_bytes = mem::take(&mut self.page_bytes);
        taken
    }

    /// Undoes [`Chain::split_off_pages`].
    pub(crate) fn join_pages(&mut self, mut other: Chain) {
        self.page_bytes += mem::take(&mut other.page_bytes);
        self.pages.append(&mut other.pages);
    }

    fn write<'a>(&mut self, parts: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let parts = parts.inspect(|part| self.disk_bytes += part.len() as u64);
        let Context { plan, compression, spill, .. } = &*self.context;
        FrameWriter::new(0, plan.run_block_bytes, self.extents.len).encode(
            parts,
            compression,
            |slices| self.extents.append(spill, slices),
        )
    }

    /// Passes on all bytes, some parts at a time. Pages are not copied.
    pub fn drain<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&[&[u8]]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut cursor = Cursor::default();
        if self.is_on_disk() {
            let mut frame = self.frame_buffer(&self.context.slack)?;
            while cursor.position < self.disk_bytes {
                let len = self.next_step(&mut cursor, frame.len())?;
                self.consume(&mut cursor, &mut frame[..len])?;
                visit(&[&frame[..len]])?;
            }
        }
        let (front, back) = self.pages.as_slices();
        let mut pages = front.chunks(256).chain(back.chunks(256));
        pages.try_for_each(|pages| visit(&pages.iter().map(|page| &page[..]).collect::<Vec<_>>()))
    }

    fn frame_buffer(&self, memory: &Reservation) -> Result<Region> {
        Region::full(memory.split(self.context.plan.run_block_bytes)?)
    }

    /// Has the disk start on this chain, one of `chains` that are soon to be read.
    pub(crate) fn fetch_early(&self, chains: usize) {
        let bytes = (self.context.plan.cache_bytes / chains) as u64;
        self.extents.fetch(&self.context.spill, 0..bytes.min(MOST_EARLY_FETCH));
    }

    fn fetch_ahead(&self, cursor: &mut Cursor) {
        let Plan { cache_bytes, threads, .. } = self.context.plan;
        let step = cache_bytes as u64 / STEPS_AHEAD / (cursor.rivals + threads as u64);
        if step >= *FETCH_STEPS.start() {
            let step = step.min(*FETCH_STEPS.end());
            let wanted = (cursor.frames.offset / step + STEPS_AHEAD) * step;
            self.extents.fetch(&self.context.spill, cursor.fetched..wanted);
            cursor.fetched = wanted;
        }
    }

    pub fn remaining(&self, cursor: &Cursor) -> u64 {
        self.len() - cursor.position
    }

    /// Fills `buffer`. The chain's own data says how much to read, so too little left is damage.
    pub fn read(&self, cursor: &mut Cursor, mut buffer: &mut [u8]) -> Result<()> {
        if buffer.len() as u64 > self.remaining(cursor) {
            return Err(self.context.spill.damaged());
        }
        while !buffer.is_empty() {
            let len;
            if cursor.position < self.disk_bytes {
                self.fetch_ahead(cursor);
                len = self.read_from_disk(cursor, buffer)?;
            } else {
                let available = &self.pages[cursor.page][cursor.page_offset..];
                len = available.len().min(buffer.len());
                buffer[..len].copy_from_slice(&available[..len]);
                cursor.page_offset += len;
                if len == available.len() {
                    (cursor.page, cursor.page_offset) = (cursor.page + 1, 0);
                }
            }
            cursor.position += len as u64;
            buffer = &mut buffer[len..];
        }
        Ok(())
    }

    /// Fills the start of `target`, at most to the end of a frame, and says how far.
    fn read_from_disk(&self, cursor: &mut Cursor, target: &mut [u8]) -> Result<usize> {
        let (available, mut source) = (self.next_step(cursor, usize::MAX)?, self);
        let Cursor { frames, frame, unread, .. } = cursor;
        if Range::is_empty(unread) && available <= target.len() {
            return frames.read(&mut source, target);
        }
        let frame = match frame {
            Some(frame) => frame,
            None => frame.insert(self.frame_buffer(&self.context.slack)?),
        };
        if Range::is_empty(unread) {
            *unread = 0..frames.read(&mut source, frame)?;
        }
        let len = available.min(target.len());
        target[..len].copy_from_slice(&frame[unread.start..][..len]);
        unread.start += len;
        Ok(len)
    }

    /// How many bytes, up to `most`, are best read next: whole frames need no copy.
    pub(crate) fn next_step(&self, cursor: &mut Cursor, most: usize) -> Result<usize> {
        if cursor.position < self.disk_bytes {
            return Ok(most.min(match cursor.unread.len() {
                0 => cursor.frames.next_len(&mut &*self, self.context.plan.run_block_bytes)?,
                len => len,
            }));
        }
        Ok(self.remaining(cursor).min(most as u64) as usize)
    }

    /// As [`Chain::read`], for the last reader: the disk space behind it is given back.
    pub fn consume(&self, cursor: &mut Cursor, buffer: &mut [u8]) -> Result<()> {
        let released = |cursor: &Cursor| cursor.frames.offset / RELEASE_STEP * RELEASE_STEP;
        let before = released(cursor);
        self.read(cursor, buffer)?;
        self.extents.release(&self.context.spill, before..released(cursor));
        Ok(())
    }

    /// Frees the pages that `cursor` has passed. No other cursor may read the chain afterwards.
    pub(crate) fn free_pages_before(&mut self, cursor: &mut Cursor) {
        let passed = mem::take(&mut cursor.page);
        let bytes: u64 = self.pages.range(..passed).map(|page| page.len() as u64).sum();
        (self.page_bytes, cursor.position) = (self.page_bytes - bytes, cursor.position - bytes);
        self.free_pages(passed);
    }

    fn free_pages(&mut self, count: usize) {
        if count > 0 {
            // The pages go back first: whoever gets their allowance will ask the pool for them.
            self.context.pool.put_back(self.pages.drain(..count));
            self.context.held.give_back(count * self.context.plan.page_bytes);
        }
    }

    /// Moves this chain to disk and appends its extents to `shelf`, so that it costs no memory.
    pub(crate) fn shelve(mut self, shelf: &mut Chain) -> Result<()> {
        self.spill()?;
        let Extents { list, len, .. } = mem::take(&mut self.extents);
        let header = [self.disk_bytes, len, list.len() as u64];
        shelf.append(&[bytemuck::bytes_of(&header), bytemuck::cast_slice(&list)])
    }

    /// Takes back the chain that was shelved at `cursor`.
    pub(crate) fn unshelve(&self, cursor: &mut Cursor) -> Result<Chain> {
        let mut header = [0u64; 3];
        self.read(cursor, bytemuck::bytes_of_mut(&mut header))?;
        let [disk_bytes, len, count] = header;
        let mut list = vec![bytemuck::Zeroable::zeroed(); count as usize];
        self.read(cursor, bytemuck::cast_slice_mut(&mut list))?;
        let mut chain = Chain::new(&self.context);
        (chain.disk_bytes, chain.extents) = (disk_bytes, Extents { list, len, expected_len: 0 });
        Ok(chain)
    }
}

impl ByteSink for Chain {
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.append(&[bytes])
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        self.free_pages(self.pages.len());
        self.extents.release(&self.context.spill, 0..u64::MAX);
    }
}
