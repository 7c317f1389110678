use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicU8, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};

use super::{Reservation, heap};
use crate::{Error, Result};

/// Touching a huge page costs about as much as touching this much in small ones.
const SMALL_START_BYTES: usize = 512 << 10;
/// A region of this size that grows is likely to use what it grows by.
const GROWING_BYTES: usize = 8 << 10;
/// Where pages have 4 KiB. With larger ones, a region's start is only placed less well.
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Zeroed bytes, aligned to a cache line, that grow in place up to the size of their reservation. Only the
/// part that has been grown into counts as heap.
pub struct Region {
    storage: Storage,
    /// The storage has `capacity` bytes from here on, and `len` is at most that.
    start: NonNull<u8>,
    capacity: usize,
    len: usize,
    memory: Reservation,
}

enum Storage {
    Mapped {
        map: MmapRaw,
    },
    /// For less than a page of the system's, which may have 64 KiB.
    Heap {
        _lines: Vec<CacheLine>,
    },
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine {
    _bytes: [u8; 64],
}

impl Region {
    /// A region that has its full length at once.
    pub fn full(memory: Reservation) -> Result<Region> {
        let mut region = Region::map(memory, 0)?;
        region.grow_to(region.capacity());
        Ok(region)
    }

    /// A region that may stay far smaller than its capacity.
    pub fn new(memory: Reservation) -> Result<Region> {
        Region::map(memory, SMALL_START_BYTES)
    }

    /// Huge pages make the first touch ten times cheaper, but only of memory that is then used. So
    /// they begin after `small_bytes`. Without them all still works.
    fn map(memory: Reservation, small_bytes: usize) -> Result<Region> {
        let capacity = memory.bytes();
        if capacity < rustix::param::page_size() {
            let mut _lines = vec![CacheLine { _bytes: [0; 64] }; capacity.div_ceil(64)];
            let start = NonNull::new(_lines.as_mut_ptr().cast()).expect("no vector is at zero");
            return Ok(Region {
                storage: Storage::Heap { _lines },
                start,
                capacity,
                len: 0,
                memory,
            });
        }
        let spare = if capacity >= 2 * HUGE_PAGE_BYTES { HUGE_PAGE_BYTES } else { 0 };
        let mapped = MmapOptions::new().len(capacity + spare).no_reserve_swap().map_anon();
        let map =
            MmapRaw::from(mapped.map_err(|source| Error::Memory { bytes: capacity, source })?);
        let huge_start = map.as_ptr().addr() + small_bytes;
        let skipped = if spare > 0 { huge_start.next_multiple_of(spare) - huge_start } else { 0 };
        #[cfg(target_os = "linux")]
        if capacity >= small_bytes + HUGE_PAGE_BYTES {
            let (advice, len) = (memmap2::Advice::HugePage, capacity - small_bytes);
            // A system that gives huge pages unasked must not give one for the skipped bytes.
            let _ = map.advise_range(memmap2::Advice::NoHugePage, 0, skipped + small_bytes);
            let _ = map.advise_range(advice, skipped + small_bytes, len);
        }
        let start = NonNull::new(map.as_mut_ptr().wrapping_add(skipped));
        let (start, storage) = (start.expect("no map is at zero"), Storage::Mapped { map });
        Ok(Region { storage, start, capacity, len: 0, memory })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The length, without borrowing the bytes.
    pub(super) fn grown_bytes(&self) -> usize {
        self.len
    }

    /// As [`Region::grow_to`], where too small a capacity is an error.
    #[inline]
    pub fn require(&mut self, len: usize) -> Result<()> {
        let overdrawn = Error::Overdrawn { wanted: len, left: self.capacity() };
        if self.grow_to(len) { Ok(()) } else { Err(overdrawn) }
    }

    #[inline(always)]
    pub fn words(&self) -> &[u64] {
        bytemuck::cast_slice(&self[..self.len / 8 * 8])
    }

    #[inline(always)]
    pub fn words_mut(&mut self) -> &mut [u64] {
        let len = self.len / 8 * 8;
        bytemuck::cast_slice_mut(&mut self[..len])
    }

    /// Makes the region at least `len` bytes long, if its capacity allows.
    #[inline]
    pub fn grow_to(&mut self, len: usize) -> bool {
        len <= self.len || self.grow(len)
    }

    #[cold]
    fn grow(&mut self, least: usize) -> bool {
        if least > self.capacity() {
            return false;
        }
        let is_growing = (GROWING_BYTES..SMALL_START_BYTES).contains(&self.len);
        let step = if is_growing { self.len / 2 } else { self.len / 32 };
        let len = least.max(self.len + step).min(self.capacity());
        if is_growing {
            self.populate(self.len..len.min(SMALL_START_BYTES));
        }
        heap::add(self.uncounted(len - self.len));
        self.memory.note_touched(self.len, len);
        self.len = len;
        true
    }

    /// Touches small pages in one call, which is far cheaper than a fault for each.
    fn populate(&self, bytes: Range<usize>) {
        #[cfg(target_os = "linux")]
        if let Storage::Mapped { map } = &self.storage {
            let start = self.start.addr().get() - map.as_ptr().addr() + bytes.start;
            let _ = map.advise_range(memmap2::Advice::PopulateWrite, start, bytes.len());
        }
    }

    /// How many of `bytes` the allocator has not counted.
    fn uncounted(&self, bytes: usize) -> usize {
        if matches!(self.storage, Storage::Mapped { .. }) { bytes } else { 0 }
    }

    pub(super) fn as_raw(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

// SAFETY: a region owns its bytes alone, as a `Box<[u8]>` does.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Deref for Region {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the storage is private, initialised and at least `len` bytes long.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Region {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and `&mut self` rules out other borrows.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        heap::remove(self.uncounted(self.len));
        self.memory.note_touched(self.len, 0);
    }
}

/// Zeroed numbers that all threads may change. `A` is an atomic integer, as only those can be made.
pub struct Atomics<A>(Region, PhantomData<A>);

impl Atomics<AtomicU64> {
    pub fn words(memory: Reservation) -> Result<Self> {
        Ok(Atomics(Region::full(memory)?, PhantomData))
    }
}

impl Atomics<AtomicU8> {
    pub fn bytes(memory: Reservation) -> Result<Self> {
        Ok(Atomics(Region::full(memory)?, PhantomData))
    }

    pub fn into_inner(self) -> Region {
        self.0
    }
}

impl<A> Deref for Atomics<A> {
    type Target = [A];

    #[inline]
    fn deref(&self) -> &[A] {
        // SAFETY: the storage is aligned and initialised, any bits are an atomic integer, and
        // it is seen as nothing else while this owns it.
        unsafe { slice::from_raw_parts(self.0.as_raw().cast(), self.0.len / size_of::<A>()) }
    }
}
