use std::io::{IoSlice, IoSliceMut};

use super::spill::{Extent, SpillFiles};
use crate::Result;

/// An append-only sequence of bytes in the spill files.
///
/// Each extent is at least as large as all before it together, so a sequence of any length has
/// few, and reads are sequential. All but the last are full.
#[derive(Default)]
pub(super) struct Extents {
    pub list: Vec<Extent>,
    pub len: u64,
    /// The length that it is expected to reach, for the size of its first extent.
    pub expected_len: u64,
}

impl Extents {
    pub fn append(&mut self, files: &SpillFiles, mut rest: &mut [IoSlice<'_>]) -> Result<()> {
        while !rest.is_empty() {
            let wanted: u64 = rest.iter().map(|slice| slice.len() as u64).sum();
            let allocated: u64 = self.list.iter().map(|extent| extent.capacity).sum();
            if allocated == self.len {
                self.list.push(files.allocate(wanted.max(allocated).max(self.expected_len))?);
                continue;
            }
            let extent = self.list[self.list.len() - 1];
            let room = allocated - self.len;
            let mut left = wanted.min(room) as usize;
            let fitting = rest.iter().map_while(|slice| {
                let len = slice.len().min(left);
                left -= len;
                (len > 0).then(|| IoSlice::new(&slice[..len]))
            });
            files.write(extent, extent.capacity - room, &mut fitting.collect::<Vec<_>>())?;
            self.len += wanted.min(room);
            IoSlice::advance_slices(&mut rest, wanted.min(room) as usize);
        }
        Ok(())
    }

    /// Fills both buffers with the bytes from `offset` on.
    pub fn read(&self, files: &SpillFiles, mut offset: u64, buffers: [&mut [u8]; 2]) -> Result<()> {
        let [mut first, mut second] = buffers;
        if offset + (first.len() + second.len()) as u64 > self.len {
            return Err(files.damaged());
        }
        for &extent in &self.list {
            let mut room = extent.capacity.saturating_sub(offset);
            let mut fitting = [&mut first, &mut second].map(|buffer| {
                let len = room.min(buffer.len() as u64);
                room -= len;
                IoSliceMut::new(buffer.split_off_mut(..len as usize).expect("it is that long"))
            });
            files.read(extent, offset, &mut fitting)?;
            offset = offset.saturating_sub(extent.capacity);
        }
        Ok(())
    }

    /// Gives back the space of the bytes from `start` to `end`.
    pub fn release(&self, files: &SpillFiles, mut start: u64, mut end: u64) {
        for &extent in &self.list {
            if start < end.min(extent.capacity) {
                files.release(extent, start..end.min(extent.capacity));
            }
            start = start.saturating_sub(extent.capacity);
            end = end.saturating_sub(extent.capacity);
        }
    }
}
