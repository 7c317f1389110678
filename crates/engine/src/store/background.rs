//! A background thread for file operations that may wait on the disk.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crate::lock;

const STACK_BYTES: usize = 64 << 10;

/// Applies one operation to ranges of files, in the order in which they were added.
pub struct BackgroundIo {
    operation: fn(&File, Range<u64>),
    capacity: usize,
    shared: Arc<IoQueue>,
}

#[derive(Default)]
struct IoQueue {
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

#[derive(Default)]
struct Backlog {
    /// The first range stays here while it is being worked on.
    ranges: VecDeque<(Arc<File>, Range<u64>)>,
    bytes: u64,
    thread: Option<JoinHandle<()>>,
    has_ended: bool,
}

impl BackgroundIo {
    pub fn new(operation: fn(&File, Range<u64>), capacity: usize) -> BackgroundIo {
        BackgroundIo { operation, capacity, shared: Arc::default() }
    }

    /// Drops the request if the queue is full.
    pub fn try_add(&self, file: &Arc<File>, range: Range<u64>) {
        let backlog = lock(&self.shared.backlog);
        if backlog.ranges.len() < self.capacity {
            self.push(backlog, file, range);
        }
    }

    /// Waits while the queue is full.
    pub fn add(&self, file: &Arc<File>, range: Range<u64>) {
        let backlog = self.shared.wait_while(|backlog| backlog.ranges.len() >= self.capacity);
        self.push(backlog, file, range);
    }

    fn push(&self, mut backlog: MutexGuard<'_, Backlog>, file: &Arc<File>, range: Range<u64>) {
        if backlog.thread.is_none() {
            let (shared, operation, builder) =
                (self.shared.clone(), self.operation, thread::Builder::new());
            backlog.thread =
                builder.stack_size(STACK_BYTES).spawn(move || shared.work(operation)).ok();
        }
        if backlog.thread.is_none() {
            return (self.operation)(file, range);
        }
        backlog.bytes += range.end - range.start;
        backlog.ranges.push_back((file.clone(), range));
        self.shared.changed.notify_all();
    }

    /// Waits until the queued ranges total at most `bytes`.
    pub fn wait_until_within(&self, bytes: u64) {
        drop(self.shared.wait_while(|backlog| backlog.bytes > bytes));
    }
}

/// Queued work is abandoned, since the files are about to be closed.
impl Drop for BackgroundIo {
    fn drop(&mut self) {
        let mut backlog = lock(&self.shared.backlog);
        backlog.has_ended = true;
        let thread = backlog.thread.take();
        drop(backlog);
        self.shared.changed.notify_all();
        thread.map(JoinHandle::join);
    }
}

impl IoQueue {
    fn wait_while(&self, condition: impl FnMut(&mut Backlog) -> bool) -> MutexGuard<'_, Backlog> {
        self.changed
            .wait_while(lock(&self.backlog), condition)
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, operation: fn(&File, Range<u64>)) {
        loop {
            let backlog =
                self.wait_while(|backlog| backlog.ranges.is_empty() && !backlog.has_ended);
            if backlog.has_ended {
                return;
            }
            let (file, range) = backlog.ranges[0].clone();
            drop(backlog);
            operation(&file, range.clone());
            let mut backlog = lock(&self.backlog);
            backlog.ranges.pop_front();
            backlog.bytes -= range.end - range.start;
            self.changed.notify_all();
        }
    }
}
