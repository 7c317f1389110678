//! How another thread follows a job, and ends it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::lock;

/// Ends jobs from another thread. Its clones are one and the same switch.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Makes every job that has this fail soon, and every later one at once.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// True once [`Cancellation::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// How far a job has come. Another thread may look at it at any time.
#[derive(Debug, Default)]
pub struct Progress {
    phase: Mutex<Option<Phase>>,
    done: AtomicU64,
}

/// One step of a job.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Phase {
    /// A word or two, such as "reading".
    pub name: &'static str,
    /// The bytes that the phase will go through, if that is known.
    pub total_bytes: Option<u64>,
    /// When it began.
    pub started: Instant,
}

/// A job's progress at one moment.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// What the job is doing.
    pub phase: Phase,
    /// The bytes that the phase has gone through.
    pub done_bytes: u64,
}

impl Progress {
    /// `None` until the job has begun.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let phase = (*lock(&self.phase))?;
        Some(Snapshot { phase, done_bytes: self.done.load(Relaxed) })
    }

    #[doc(hidden)]
    pub fn begin(&self, name: &'static str, total_bytes: Option<u64>) {
        *lock(&self.phase) = Some(Phase { name, total_bytes, started: Instant::now() });
        self.done.store(0, Relaxed);
    }

    #[doc(hidden)]
    pub fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Relaxed);
    }
}
