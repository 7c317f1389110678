//! A queue of work on ranges of files, with a thread of its own for work that waits on the disk.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crate::lock;

const STACK_BYTES: usize = 64 << 10;

/// Does one thing to ranges of files, in their order.
pub(super) struct BackgroundIo {
    operation: fn(&File, Range<u64>),
    most_waiting: usize,
    shared: Arc<Queue>,
}

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The first is under way.
    waiting: VecDeque<(Arc<File>, Range<u64>)>,
    bytes: u64,
    thread: Option<JoinHandle<()>>,
    has_ended: bool,
}

impl BackgroundIo {
    pub fn new(operation: fn(&File, Range<u64>), most_waiting: usize) -> BackgroundIo {
        BackgroundIo { operation, most_waiting, shared: Arc::default() }
    }

    /// Leaves the range out if the queue is full.
    pub fn try_add(&self, file: &Arc<File>, range: Range<u64>) {
        let state = lock(&self.shared.state);
        if state.waiting.len() < self.most_waiting {
            self.push(state, file, range);
        }
    }

    /// Waits while the queue is full.
    pub fn add(&self, file: &Arc<File>, range: Range<u64>) {
        let state = self.shared.wait_while(|state| state.waiting.len() >= self.most_waiting);
        self.push(state, file, range);
    }

    fn push(&self, mut state: MutexGuard<'_, State>, file: &Arc<File>, range: Range<u64>) {
        if state.thread.is_none() {
            let (shared, operation, builder) =
                (self.shared.clone(), self.operation, thread::Builder::new());
            state.thread =
                builder.stack_size(STACK_BYTES).spawn(move || shared.work(operation)).ok();
        }
        if state.thread.is_none() {
            return (self.operation)(file, range);
        }
        state.bytes += range.end - range.start;
        state.waiting.push_back((file.clone(), range));
        self.shared.changed.notify_all();
    }

    /// Returns once the ranges that are not yet done have at most `bytes`.
    pub fn wait_until_within(&self, bytes: u64) {
        drop(self.shared.wait_while(|state| state.bytes > bytes));
    }
}

/// What is left is moot, as the files are about to be closed.
impl Drop for BackgroundIo {
    fn drop(&mut self) {
        let mut state = lock(&self.shared.state);
        state.has_ended = true;
        let thread = state.thread.take();
        drop(state);
        self.shared.changed.notify_all();
        thread.map(JoinHandle::join);
    }
}

impl Queue {
    fn wait_while(&self, condition: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed
            .wait_while(lock(&self.state), condition)
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, operation: fn(&File, Range<u64>)) {
        loop {
            let state = self.wait_while(|state| state.waiting.is_empty() && !state.has_ended);
            if state.has_ended {
                return;
            }
            let (file, range) = state.waiting[0].clone();
            drop(state);
            operation(&file, range.clone());
            let mut state = lock(&self.state);
            state.waiting.pop_front();
            state.bytes -= range.end - range.start;
            self.changed.notify_all();
        }
    }
}
