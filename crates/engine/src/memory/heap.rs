//! Counts the process's heap: regions, and all else where [`CountingAllocator`] is installed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static CURRENT: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

pub fn heap_bytes() -> usize {
    CURRENT.load(Relaxed)
}

pub fn peak_heap_bytes() -> usize {
    PEAK.load(Relaxed)
}

pub(super) fn add(bytes: usize) {
    PEAK.fetch_max(CURRENT.fetch_add(bytes, Relaxed) + bytes, Relaxed);
}

pub(super) fn remove(bytes: usize) {
    CURRENT.fetch_sub(bytes, Relaxed);
}

/// The system allocator, with what it hands out added to the heap's count.
pub struct CountingAllocator;

// SAFETY: every call goes unchanged to the system allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        add(layout.size());
        // SAFETY: the caller's contract is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        remove(layout.size());
        // SAFETY: the caller's contract is passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}
