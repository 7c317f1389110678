//! Keeps a large output from filling the page cache. There it would push out the inputs and the
//! spilled data, and each of its pages would have to be found first.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use hashfold_engine::store::BackgroundIo;

use crate::system;

/// The start of an output stays cached, for whatever reads it next: this much, or one part in
/// `CACHED_SHARE` of the free memory.
const LEAST_CACHED_BYTES: u64 = 1 << 30;
const CACHED_SHARE: u64 = 32;
const STEP_BYTES: u64 = 8 << 20;

/// Follows a file as it is written from its start.
pub(super) struct Uncacher {
    written: u64,
    cached_bytes: Option<u64>,
    requests: BackgroundIo,
}

impl Uncacher {
    pub fn new() -> Uncacher {
        Uncacher { written: 0, cached_bytes: None, requests: BackgroundIo::new(uncache, 2) }
    }

    pub fn note_written(&mut self, file: &Arc<File>, bytes: usize) {
        let steps = self.written / STEP_BYTES;
        self.written += bytes as u64;
        if self.written > LEAST_CACHED_BYTES && self.written / STEP_BYTES > steps {
            let cached = || LEAST_CACHED_BYTES.max(system::memory_left() as u64 / CACHED_SHARE);
            let range = *self.cached_bytes.get_or_insert_with(cached)..self.written;
            if !range.is_empty() {
                self.requests.try_add(file, range);
            }
        }
    }
}

/// Drops the pages that are on the disk, and starts writing the others. A slow disk holds up only
/// the thread that does this.
fn uncache(file: &File, range: Range<u64>) {
    #[cfg(target_os = "linux")]
    {
        let len = (range.end - range.start).try_into().ok();
        let _ = rustix::fs::fadvise(file, range.start, len, rustix::fs::Advice::DontNeed);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, range);
}
