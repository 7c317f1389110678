use std::io::{IoSlice, IoSliceMut};
use std::ops::Range;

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

    pub fn fetch(&self, files: &SpillFiles, range: Range<u64>) {
        let pieces = self.pieces(range.start..range.end.min(self.len));
        pieces.for_each(|(extent, range)| files.fetch(extent, range));
    }

    pub fn release(&self, files: &SpillFiles, range: Range<u64>) {
        self.pieces(range).for_each(|(extent, range)| files.release(extent, range));
    }

    /// The part of a range that lies in each extent.
    fn pieces(&self, mut range: Range<u64>) -> impl Iterator<Item = (Extent, Range<u64>)> {
        self.list.iter().filter_map(move |&extent| {
            let piece = range.start..range.end.min(extent.capacity);
            range = range.start.saturating_sub(extent.capacity)
                ..range.end.saturating_sub(extent.capacity);
            (!piece.is_empty()).then_some((extent, piece))
        })
    }
}
