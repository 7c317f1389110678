//! The job's temporary files. They have no name, so they vanish with the process however it ends.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use super::background::BackgroundIo;
use crate::leftovers::nameless_file;
use crate::{Error, Result, lock};

/// The kernel serialises writes to one file, so there are several; few enough for `ulimit -n 32`.
const FILES: usize = 2 * BANK_FILES;
/// Punching a hole blocks writes to its file. So the files form two banks, and new extents avoid
/// the bank of the latest release.
const BANK_FILES: usize = 6;
/// Extents start and end on this boundary, so that releasing one frees whole disk blocks.
const ALIGNMENT: u64 = 4096;

pub(crate) struct SpillFiles {
    dir: PathBuf,
    files: [OnceLock<Arc<File>>; FILES],
    /// How much of each file has been given out as extents.
    ends: Mutex<[u64; FILES]>,
    rotation: AtomicUsize,
    bank: AtomicUsize,
    written: AtomicU64,
    /// Both operations may wait behind all of the disk's pending writes.
    fetches: BackgroundIo,
    releases: BackgroundIo,
}

/// A range of a spill file. What has not been written, or has been released, takes no space.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Extent {
    file: u64,
    start: u64,
    pub capacity: u64,
}

impl Extent {
    fn in_file(self, range: Range<u64>) -> Range<u64> {
        self.start + range.start..self.start + range.end
    }
}

impl SpillFiles {
    pub fn new(dir: PathBuf, background_queue_len: usize) -> SpillFiles {
        SpillFiles {
            dir,
            files: Default::default(),
            ends: Mutex::default(),
            rotation: AtomicUsize::new(0),
            bank: AtomicUsize::new(0),
            written: AtomicU64::new(0),
            fetches: BackgroundIo::new(fetch, background_queue_len),
            releases: BackgroundIo::new(punch_hole, background_queue_len),
        }
    }

    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    pub fn allocate(&self, least: u64) -> Result<Extent> {
        let index =
            self.bank.load(Relaxed) * BANK_FILES + self.rotation.fetch_add(1, Relaxed) % BANK_FILES;
        let mut ends = lock(&self.ends);
        if self.files[index].get().is_none() {
            let file = nameless_file(&self.dir).map_err(|source| self.error(source))?;
            self.files[index].get_or_init(|| file.into());
        }
        let capacity = least.next_multiple_of(ALIGNMENT);
        let extent = Extent { file: index as u64, start: ends[index], capacity };
        ends[index] += capacity;
        Ok(extent)
    }

    pub fn write(&self, extent: Extent, offset: u64, mut slices: &mut [IoSlice<'_>]) -> Result<()> {
        let (mut position, mut has_waited) = (extent.start + offset, false);
        while !slices.is_empty() {
            match rustix::io::pwritev(self.file(extent), slices, position) {
                Ok(0) => return Err(self.error(io::ErrorKind::WriteZero.into())),
                Ok(count) => {
                    IoSlice::advance_slices(&mut slices, count);
                    position += count as u64;
                    self.written.fetch_add(count as u64, Relaxed);
                }
                Err(rustix::io::Errno::INTR) => {}
                Err(rustix::io::Errno::NOSPC | rustix::io::Errno::DQUOT) if !has_waited => {
                    self.releases.wait_until_within(0);
                    has_waited = true;
                }
                Err(errno) => return Err(self.error(errno.into())),
            }
        }
        Ok(())
    }

    pub fn read(&self, extent: Extent, offset: u64, mut rest: &mut [IoSliceMut<'_>]) -> Result<()> {
        let mut position = extent.start + offset;
        while rest.iter().any(|slice| !slice.is_empty()) {
            match rustix::io::preadv(self.file(extent), rest, position) {
                Ok(0) => return Err(self.damaged()),
                Ok(count) => {
                    IoSliceMut::advance_slices(&mut rest, count);
                    position += count as u64;
                }
                Err(rustix::io::Errno::INTR) => {}
                Err(errno) => return Err(self.error(errno.into())),
            }
        }
        Ok(())
    }

    /// Prefetches part of an extent into the page cache, unless the disk is far behind.
    pub fn fetch(&self, extent: Extent, range: Range<u64>) {
        self.fetches.try_add(self.file(extent), extent.in_file(range));
    }

    /// Frees the space of part of an extent: soon, or at once if the disk is nearly full.
    pub fn release(&self, extent: Extent, range: Range<u64>) {
        self.bank.store(1 - extent.file as usize / BANK_FILES, Relaxed);
        self.releases.add(self.file(extent), extent.in_file(range));
        let disk = rustix::fs::fstatvfs(self.file(extent));
        let free_bytes = disk.map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        self.releases.wait_until_within(free_bytes / 2);
    }

    /// The error for data that does not read back as it was written.
    pub fn damaged(&self) -> Error {
        self.error(io::Error::new(io::ErrorKind::InvalidData, "spilled data came back damaged"))
    }

    fn file(&self, extent: Extent) -> &Arc<File> {
        self.files[extent.file as usize].get().expect("an extent's file is open")
    }

    fn error(&self, source: io::Error) -> Error {
        Error::Spill { dir: self.dir.clone(), source }
    }
}

fn fetch(file: &File, range: Range<u64>) {
    /// The kernel limits how much it reads ahead for one request.
    const STEP: u64 = 128 << 10;
    #[cfg(target_os = "linux")]
    for start in range.clone().step_by(STEP as usize) {
        let len = (range.end - start).min(STEP).try_into().ok();
        let _ = rustix::fs::fadvise(file, start, len, rustix::fs::Advice::WillNeed);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, range, STEP);
}

/// If the file system cannot punch holes, the space comes back when the job ends.
fn punch_hole(file: &File, range: Range<u64>) {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{FallocateFlags, fallocate};
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(file, punch, range.start, range.end - range.start);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, range);
}
