use std::io::IoSlice;
use std::mem;
use std::sync::Arc;

use super::spill::Extent;
use crate::memory::Page;
use crate::turns::Sink;
use crate::{Engine, Result};

/// Pages in one write call.
const PAGES_AT_ONCE: usize = 128;
/// A consuming reader gives disk space back in steps of this size.
const RELEASE_STEP: u64 = 4 << 20;

/// An append-only sequence of bytes: first those on disk, then those in pages.
///
/// Each extent is at least as large as all before it together, so a chain of any length has few,
/// and reads are sequential. All but the last are full.
pub struct Chain {
    engine: Arc<Engine>,
    extents: Vec<Extent>,
    disk_bytes: u64,
    /// Each of these counts against the engine's held share.
    pages: Vec<Page>,
    page_bytes: u64,
    /// The length that the chain is expected to reach, for the size of its first extent.
    expected_bytes: u64,
}

/// A reader's place in a chain that is no longer written to.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    position: u64,
    page: usize,
    page_offset: usize,
}

impl Chain {
    pub fn new(engine: &Arc<Engine>) -> Chain {
        Chain::expecting(engine, 0)
    }

    pub fn expecting(engine: &Arc<Engine>, expected_bytes: u64) -> Chain {
        Chain {
            engine: engine.clone(),
            extents: Vec::new(),
            disk_bytes: 0,
            pages: Vec::new(),
            page_bytes: 0,
            expected_bytes,
        }
    }

    pub fn len(&self) -> u64 {
        self.disk_bytes + self.page_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    pub(crate) fn pages(&self) -> usize {
        self.pages.len()
    }

    /// Appends a page for which [`Engine::try_hold_page`] has said yes.
    pub(crate) fn push_held(&mut self, page: Page) {
        self.page_bytes += page.len() as u64;
        self.pages.push(page);
    }

    /// Appends in memory if there is room for all of `parts`, and otherwise on disk.
    pub fn append(&mut self, parts: &[&[u8]]) -> Result<()> {
        let page_size = self.engine.plan.page_bytes;
        for (index, mut part) in parts.iter().copied().enumerate() {
            while !part.is_empty() {
                if self.pages.last().is_none_or(|page| page.len() == page_size) {
                    if !self.engine.try_hold_page() {
                        self.append_to_disk(&[part])?;
                        return self.append_to_disk(&parts[index + 1..]);
                    }
                    let mut page = self.engine.pool.take()?;
                    page.set_len(0);
                    self.pages.push(page);
                }
                let page = self.pages.last_mut().expect("a page has room");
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
        self.expected_bytes = self.expected_bytes.max(spilled.len());
        for pages in spilled.pages.chunks(PAGES_AT_ONCE) {
            self.write(pages.iter().map(|page| &page[..]))?;
        }
        Ok(())
    }

    /// Takes the part that is in memory, as a chain of its own.
    pub(crate) fn split_off_pages(&mut self) -> Chain {
        let mut taken = Chain::new(&self.engine);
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
        let mut slices: Vec<_> = parts.filter(|part| !part.is_empty()).map(IoSlice::new).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            let wanted: u64 = rest.iter().map(|slice| slice.len() as u64).sum();
            let allocated: u64 = self.extents.iter().map(|extent| extent.capacity).sum();
            if allocated == self.disk_bytes {
                let least = wanted.max(allocated).max(self.expected_bytes);
                self.extents.push(self.engine.spill.allocate(least)?);
                continue;
            }
            let extent = self.extents[self.extents.len() - 1];
            let room = allocated - self.disk_bytes;
            let mut left = wanted.min(room) as usize;
            let fitting = rest.iter().map_while(|slice| {
                let len = slice.len().min(left);
                left -= len;
                (len > 0).then(|| IoSlice::new(&slice[..len]))
            });
            let offset = extent.capacity - room;
            self.engine.spill.write(extent, offset, &mut fitting.collect::<Vec<_>>())?;
            self.disk_bytes += wanted.min(room);
            IoSlice::advance_slices(&mut rest, wanted.min(room) as usize);
        }
        Ok(())
    }

    pub fn remaining(&self, cursor: &Cursor) -> u64 {
        self.len() - cursor.position
    }

    /// Fills `buffer`. The chain's own data says how much to read, so too little left is damage.
    pub fn read(&self, cursor: &mut Cursor, mut buffer: &mut [u8]) -> Result<()> {
        if buffer.len() as u64 > self.remaining(cursor) {
            return Err(self.engine.spill.damaged());
        }
        while !buffer.is_empty() {
            let len;
            if cursor.position < self.disk_bytes {
                let (extent, offset) = self.locate(cursor.position);
                let available = (extent.capacity - offset).min(self.disk_bytes - cursor.position);
                len = available.min(buffer.len() as u64) as usize;
                self.engine.spill.read(extent, offset, &mut buffer[..len])?;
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

    /// As [`Chain::read`], for the last reader: the disk space behind it is given back.
    pub fn consume(&self, cursor: &mut Cursor, buffer: &mut [u8]) -> Result<()> {
        let before = cursor.position;
        self.read(cursor, buffer)?;
        if cursor.position < self.disk_bytes
            && before / RELEASE_STEP != cursor.position / RELEASE_STEP
        {
            let mut read = cursor.position / RELEASE_STEP * RELEASE_STEP;
            for &extent in &self.extents {
                let len = read.min(extent.capacity);
                self.engine.spill.release(extent, len);
                read -= len;
            }
        }
        Ok(())
    }

    fn locate(&self, mut position: u64) -> (Extent, u64) {
        for &extent in &self.extents {
            if position < extent.capacity {
                return (extent, position);
            }
            position -= extent.capacity;
        }
        unreachable!("extents cover all bytes on disk")
    }

    /// Moves this chain to disk and appends its whereabouts to `shelf`, so that it costs no memory.
    pub(crate) fn shelve(mut self, shelf: &mut Chain) -> Result<()> {
        self.spill()?;
        let extents = mem::take(&mut self.extents);
        let header = [self.disk_bytes, extents.len() as u64];
        shelf.append(&[bytemuck::bytes_of(&header), bytemuck::cast_slice(&extents)])
    }

    /// Takes back the chain that was shelved at `cursor`.
    pub(crate) fn unshelve(&self, cursor: &mut Cursor) -> Result<Chain> {
        let mut header = [0u64; 2];
        self.read(cursor, bytemuck::bytes_of_mut(&mut header))?;
        let mut extents = vec![bytemuck::Zeroable::zeroed(); header[1] as usize];
        self.read(cursor, bytemuck::cast_slice_mut(&mut extents))?;
        let mut chain = Chain::new(&self.engine);
        (chain.disk_bytes, chain.extents) = (header[0], extents);
        Ok(chain)
    }
}

impl Sink for Chain {
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.append(&[bytes])
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        // The pages go back first: whoever gets their allowance will ask the pool for them.
        let count = mem::take(&mut self.pages).len();
        self.engine.release_pages(count);
        for &extent in &self.extents {
            self.engine.spill.release(extent, extent.capacity);
        }
    }
}
