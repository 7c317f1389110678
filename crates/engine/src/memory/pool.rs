use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;
use std::sync::{Arc, Mutex};

use super::{Region, Reservation};
use crate::{Result, lock};

/// Pages of one size, cut from one region and reused, since fresh memory is slow to touch.
pub struct Pool {
    page_bytes: usize,
    memory: Reservation,
    state: Mutex<Pages>,
}

/// Each of the first `cut` pages of `region` is either listed in `free` or owned by one [`Page`].
/// The region itself is never borrowed as a slice, and stays mapped while any page is out.
#[derive(Default)]
struct Pages {
    region: Option<Region>,
    cut: usize,
    free: Vec<u32>,
}

impl Pool {
    pub fn new(page_bytes: usize, memory: Reservation) -> Arc<Pool> {
        Arc::new(Pool { page_bytes, memory, state: Mutex::default() })
    }

    pub fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    pub fn take(self: &Arc<Self>) -> Result<Page> {
        self.take_from(&mut lock(&self.state))
    }

    /// Adds `count` pages to `pages`, with the lock taken once.
    pub(crate) fn take_many(self: &Arc<Self>, count: usize, pages: &mut Vec<Page>) -> Result<()> {
        let state = &mut lock(&self.state);
        (0..count).try_for_each(|_| self.take_from(state).map(|page| pages.push(page)))
    }

    fn take_from(self: &Arc<Self>, Pages { region, cut, free }: &mut Pages) -> Result<Page> {
        let region = match region {
            Some(region) => region,
            None => region.insert(Region::new(self.memory.rest())?),
        };
        let index = match free.pop() {
            Some(index) => index,
            None => {
                region.require((*cut + 1) * self.page_bytes)?;
                *cut += 1;
                u32::try_from(*cut - 1).expect("page numbers fit 32 bits")
            }
        };
        let start = region.as_raw().wrapping_add(index as usize * self.page_bytes);
        Ok(Page {
            start: NonNull::new(start).expect("a mapping is never at address zero"),
            len: self.page_bytes as u32,
            index: Some(index),
            pool: self.clone(),
        })
    }

    /// As dropping each of its `pages` does, with the lock taken once.
    pub fn put_back(&self, pages: impl Iterator<Item = Page>) {
        let free = &mut lock(&self.state).free;
        for mut page in pages {
            assert!(std::ptr::eq(&*page.pool, self));
            free.extend(page.index.take());
        }
    }

    pub fn touched_bytes(&self) -> usize {
        lock(&self.state).region.as_ref().map_or(0, Region::grown_bytes)
    }

    /// The touched bytes that no page has.
    pub fn idle_bytes(&self) -> usize {
        let Pages { region, cut, free } = &*lock(&self.state);
        region.as_ref().map_or(0, Region::grown_bytes) - (cut - free.len()) * self.page_bytes
    }

    /// Gives all memory back to the system if no page is out.
    pub fn release_if_idle(&self) {
        let mut state = lock(&self.state);
        if state.free.len() == state.cut {
            *state = Pages::default();
        }
    }
}

/// A page with whatever its last owner left in it. It returns to its pool when dropped.
pub struct Page {
    start: NonNull<u8>,
    /// At most the pool's page size.
    len: u32,
    /// `None` once it is on the free list.
    index: Option<u32>,
    pool: Arc<Pool>,
}

impl Page {
    pub fn set_len(&mut self, len: usize) {
        assert!(len <= self.pool.page_bytes);
        self.len = len as u32;
    }
}

// SAFETY: a page owns its bytes alone, as a `Box<[u8]>` does.
unsafe impl Send for Page {}
// SAFETY: as above.
unsafe impl Sync for Page {}

impl Deref for Page {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: by the invariant of `Pages`, these bytes are mapped and no one else's.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len as usize) }
    }
}

impl DerefMut for Page {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and `&mut self` rules out other borrows.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len as usize) }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if let Some(index) = self.index {
            lock(&self.pool.state).free.push(index);
        }
    }
}
