use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::slice;
use std::sync::atomic::{AtomicU8, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};

use super::heap;
use crate::{Error, Result};

/// Zeroed, page-aligned bytes that grow in place up to a fixed capacity. Only the part that has
/// been grown into counts as heap, and the resident size can never pass the capacity.
pub struct Region {
    map: MmapRaw,
    /// At most `map.len()`.
    len: usize,
}

impl Region {
    pub fn new(len: usize) -> Result<Region> {
        let mut region = Region::with_capacity(len)?;
        region.grow_to(len);
        Ok(region)
    }

    pub fn with_capacity(capacity: usize) -> Result<Region> {
        let mapped = MmapOptions::new().len(capacity).no_reserve_swap().map_anon();
        let map = mapped.map_err(|source| Error::Memory { bytes: capacity, source })?;
        // Huge pages make the first touch ten times cheaper; without them all still works.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Region { map: map.into(), len: 0 })
    }

    pub fn capacity(&self) -> usize {
        self.map.len()
    }

    /// The length, without borrowing the bytes.
    pub(super) fn grown_bytes(&self) -> usize {
        self.len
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
    }
}

/// Zeroed numbers that all threads may change. `A` is an atomic integer, as only those can be made.
pub struct Atomics<A>(Region, PhantomData<A>);

impl Atomics<AtomicU64> {
    pub fn words(len: usize) -> Result<Self> {
        Ok(Atomics(Region::new(len * size_of::<u64>())?, PhantomData))
    }
}

impl Atomics<AtomicU8> {
    pub fn bytes(len: usize) -> Result<Self> {
        Ok(Atomics(Region::new(len)?, PhantomData))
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
