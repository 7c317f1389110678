//! Counts heap memory: regions always, and the rest if [`CountingAllocator`] is installed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;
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
    let current = CURRENT.fetch_add(bytes, Relaxed) + bytes;
    if current > PEAK.load(Relaxed) {
        PEAK.fetch_max(current, Relaxed);
    }
}

pub(super) fn remove(bytes: usize) {
    CURRENT.fetch_sub(bytes, Relaxed);
}

/// Returns to the system the pages that a burst of small allocations has left free.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this touches only free blocks, under the allocator's lock.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The system allocator, with its blocks counted in [`heap_bytes`].
///
/// It aligns blocks itself. Before 2.38, glibc cannot reuse a freed block for an aligned request of
/// the same size, so the heap would grow with each gzip decoder that is made and dropped.
pub struct CountingAllocator;

/// The alignment that `malloc` guarantees.
const PLAIN_ALIGN: usize = 2 * size_of::<usize>();

/// A block with room for `layout` at an aligned address, and for the block's address before that.
fn padded(layout: Layout) -> Option<Layout> {
    Layout::from_size_align(layout.size().checked_add(layout.align())?, PLAIN_ALIGN).ok()
}

// SAFETY: blocks come from the system allocator, and go back with their own address and layout.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        add(layout.size());
        if layout.align() <= PLAIN_ALIGN {
            // SAFETY: the caller's contract is passed on.
            return unsafe { System.alloc(layout) };
        }
        // SAFETY: the size is not zero. The offset is from `PLAIN_ALIGN` to the alignment, so both
        // the caller's bytes and the address before them lie within the block.
        unsafe {
            let block = padded(layout).map_or(ptr::null_mut(), |padded| System.alloc(padded));
            if block.is_null() {
                return block;
            }
            let aligned = block.add(layout.align() - block.addr() % layout.align());
            aligned.cast::<*mut u8>().sub(1).write(block);
            aligned
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        remove(layout.size());
        // SAFETY: `alloc` made the block for this layout, and so put its address there if padded.
        unsafe {
            match padded(layout).filter(|_| layout.align() > PLAIN_ALIGN) {
                Some(padded) => System.dealloc(pointer.cast::<*mut u8>().sub(1).read(), padded),
                None => System.dealloc(pointer, layout),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_have_their_alignment_and_all_their_bytes() {
        for (size, align) in (0..13).flat_map(|log| [(1, 1 << log), (5000, 1 << log)]) {
            let layout = Layout::from_size_align(size, align).unwrap();
            // SAFETY: the size is not zero, and the block is used within it and then freed.
            unsafe {
                let block = CountingAllocator.alloc(layout);
                assert_eq!(block.addr() % align, 0);
                block.write_bytes(0xff, size);
                CountingAllocator.dealloc(block, layout);
            }
        }
    }
}
