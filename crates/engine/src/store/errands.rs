//! Fetches spilled data ahead of its reader, and gives its space back afterwards.
//!
//! Either may wait for the disk, behind all pending writes. So each has a thread of its own.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crate::lock;

const STACK_BYTES: usize = 64 << 10;

/// Does one thing to ranges of files, in their order.
pub(super) struct Errands {
    errand: fn(&File, Range<u64>),
    most_waiting: usize,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The first is under way.
    waiting: VecDeque<(Arc<File>, Range<u64>)>,
    thread: Option<JoinHandle<()>>,
    has_ended: bool,
}

impl Errands {
    pub fn new(errand: fn(&File, Range<u64>), most_waiting: usize) -> Errands {
        Errands { errand, most_waiting, shared: Arc::default() }
    }

    pub fn is_full(&self) -> bool {
        lock(&self.shared.state).waiting.len() >= self.most_waiting
    }

    /// Waits while it is full.
    pub fn add(&self, file: &Arc<File>, range: Range<u64>) {
        let mut state = self.shared.wait_while(|state| state.waiting.len() >= self.most_waiting);
        if state.thread.is_none() {
            let (shared, errand, builder) =
                (self.shared.clone(), self.errand, thread::Builder::new());
            state.thread = builder.stack_size(STACK_BYTES).spawn(move || shared.work(errand)).ok();
        }
        if state.thread.is_none() {
            return (self.errand)(file, range);
        }
        state.waiting.push_back((file.clone(), range));
        self.shared.changed.notify_all();
    }

    /// Returns once all so far are done.
    pub fn wait(&self) {
        drop(self.shared.wait_while(|state| !state.waiting.is_empty()));
    }
}

/// What is left is moot, as the files are about to be closed.
impl Drop for Errands {
    fn drop(&mut self) {
        let mut state = lock(&self.shared.state);
        state.has_ended = true;
        let thread = state.thread.take();
        drop(state);
        self.shared.changed.notify_all();
        thread.map(JoinHandle::join);
    }
}

impl Shared {
    fn wait_while(&self, condition: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed
            .wait_while(lock(&self.state), condition)
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, errand: fn(&File, Range<u64>)) {
        loop {
            let state = self.wait_while(|state| state.waiting.is_empty() && !state.has_ended);
            if state.has_ended {
                return;
            }
            let (file, range) = state.waiting[0].clone();
            drop(state);
            errand(&file, range);
            lock(&self.state).waiting.pop_front();
            self.changed.notify_all();
        }
    }
}

/// Has the system start to read a range into its cache.
pub(super) fn fetch(file: &File, range: Range<u64>) {
    /// It reads only so much for one request.
    const STEP: u64 = 128 << 10;
    #[cfg(target_os = "linux")]
    for start in range.clone().step_by(STEP as usize) {
        let len = (range.end - start).min(STEP).try_into().ok();
        let _ = rustix::fs::fadvise(file, start, len, rustix::fs::Advice::WillNeed);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, range, STEP);
}

/// Where the file system cannot, the space comes back when the job ends.
pub(super) fn punch_hole(file: &File, range: Range<u64>) {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{FallocateFlags, fallocate};
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(file, punch, range.start, range.end - range.start);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, range);
}
