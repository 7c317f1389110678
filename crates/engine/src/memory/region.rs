use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::slice;
use std::sync::atomic::{AtomicU8, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};

use super::{Reservation, heap};
use crate::{Error, Result};

/// Zeroed, page-aligned bytes that grow in place up to the size of their reservation. Only the
/// part that has been grown into counts as heap.
pub struct Region {
    map: MmapRaw,
    /// At most `map.len()`.
    len: usize,
    memory: Reservation,
}

impl Region {
    /// A region that has its full length at once.
    pub fn full(memory: Reservation) -> Result<Region> {
        let mut region = Region::new(memory)?;
        region.grow_to(region.capacity());
        Ok(region)
    }

    pub fn new(memory: Reservation) -> Result<Region> {
        let capacity = memory.bytes();
        let mapped = MmapOptions::new().len(capacity).no_reserve_swap().map_anon();
        let map = mapped.map_err(|source| Error::Memory { bytes: capacity, source })?;
        // Huge pages make the first touch ten times cheaper; without them all still works.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Region { map: map.into(), len: 0, memory })
    }

    pub fn capacity(&self) -> usize {
        self.map.len()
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
        let len = least.max(self.len + self.len / 32).min(self.capacity());
        heap::add(len - self.len);
        self.memory.note_touched(self.len, len);
        self.len = len;
        true
    }

    pub(super) fn as_raw(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }
}

impl Deref for Region {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the mapping is private, initialised and at least `len` bytes long.
        unsafe { slice::from_raw_parts(self.map.as_ptr(), self.len) }
    }
}

impl DerefMut for Region {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and `&mut self` rules out other borrows.
        unsafe { slice::from_raw_parts_mut(self.map.as_mut_ptr(), self.len) }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        heap::remove(self.len);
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
        // SAFETY: the mapping is page-aligned and initialised, any bits are an atomic integer, and
        // it is seen as nothing else while this owns it.
        unsafe { slice::from_raw_parts(self.0.as_raw().cast(), self.0.len / size_of::<A>()) }
    }
}
