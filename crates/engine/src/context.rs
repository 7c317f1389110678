//! What the workers of one job share: the plan, the pages, the spill files and the stop flag.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::keys::Hasher;
use crate::memory::Pool;
use crate::serial::{self, Lane};
use crate::store::{SpillCompression, SpillFiles};
use crate::{Error, Plan, Result};

const STACK_LIMIT: usize = 1 << 20;

pub struct Context {
    pub plan: Plan,
    pub(crate) pool: Arc<Pool>,
    pub(crate) spill: SpillFiles,
    pub(crate) compression: SpillCompression,
    /// Of the phase under way.
    pub(crate) busiest_lane: Lane,
    /// Bytes of full pages and of loans. Never more than `plan.held_bytes`.
    held: AtomicUsize,
    lent: AtomicUsize,
    /// Set once partitions have to be split again, and so need the pages more than sorted runs do.
    pub(crate) crowded: AtomicBool,
    seed: AtomicU64,
    stopped: AtomicBool,
}

impl Context {
    pub fn new(plan: Plan, temp_dir: PathBuf) -> Arc<Context> {
        Arc::new(Context {
            pool: Pool::new(plan.page_bytes, plan.held_bytes + plan.open_bytes()),
            spill: SpillFiles::new(temp_dir, plan.background_queue_len()),
            compression: SpillCompression::new(plan.compress),
            busiest_lane: Lane::default(),
            held: AtomicUsize::new(0),
            lent: AtomicUsize::new(0),
            crowded: AtomicBool::new(false),
            seed: AtomicU64::new(RandomState::new().hash_one(0)),
            stopped: AtomicBool::new(false),
            plan,
        })
    }

    /// A hash function unrelated to every earlier one.
    pub fn hasher(&self) -> Hasher {
        Hasher::new(self.seed.fetch_add(1, Relaxed), self.plan.hash_mask, self.plan.simd)
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spill.written()
    }

    /// Runs `work` on `threads` threads, this one among them, and returns what each returned.
    /// The first failure stops the job and is the one reported.
    pub fn run<T, E>(
        &self,
        threads: usize,
        work: impl Fn() -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E>
    where
        T: Send,
        E: Send + From<Error>,
    {
        let results = Mutex::new(Vec::new());
        let failure = Mutex::new(None);
        let fail = |error| {
            lock(&failure).get_or_insert(error);
            self.stopped.store(true, Relaxed);
        };
        let worker = || {
            let _guard = StopOnPanic(&self.stopped);
            match work() {
                Ok(result) => lock(&results).push(result),
                Err(error) => fail(error),
            }
        };
        serial::time_phase(self, threads, || {
            thread::scope(|scope| {
                for _ in 1..threads {
                    let builder = thread::Builder::new().stack_size(STACK_LIMIT);
                    if let Err(source) = builder.spawn_scoped(scope, worker) {
                        return fail(Error::Thread(source).into());
                    }
                }
                worker();
            })
        });
        match lock(&failure).take() {
            Some(error) => Err(error),
            None => Ok(std::mem::take(&mut lock(&results))),
        }
    }

    /// Fails once any worker has.
    pub fn check(&self) -> Result<()> {
        if self.stopped.load(Relaxed) { Err(Error::Stopped) } else { Ok(()) }
    }

    /// The most that [`Context::lend`] can give now.
    pub fn lendable_bytes(&self) -> usize {
        // Pages stay resident once touched, so those count even when free.
        self.pool.release_if_idle();
        let touched = self.pool.touched_bytes().saturating_sub(self.plan.open_bytes());
        let lent = self.lent.load(Relaxed);
        let taken = self.held.load(Relaxed).max(touched + lent);
        self.plan.held_bytes.saturating_sub(taken)
    }

    /// Takes up to `wanted` bytes from the pages' share, for a structure that outlives a phase.
    /// Call it only between phases.
    pub fn lend(self: &Arc<Self>, wanted: usize) -> Loan {
        let bytes = wanted.min(self.lendable_bytes());
        self.held.fetch_add(bytes, Relaxed);
        self.lent.fetch_add(bytes, Relaxed);
        Loan { context: self.clone(), bytes }
    }

    /// Whether nothing has been spilled, and a good part of the pages that were in use is free.
    pub(crate) fn has_spare_pages(&self) -> bool {
        self.spilled_bytes() == 0 && self.held_bytes() < self.pool.touched_bytes() / 16 * 15
    }

    /// Asks to keep one more full page in memory.
    pub(crate) fn try_hold_page(&self) -> bool {
        let Plan { page_bytes, held_bytes, .. } = self.plan;
        let add = |held| Some(held + page_bytes).filter(|&sum| sum <= held_bytes);
        self.held.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    pub(crate) fn release_pages(&self, count: usize) {
        self.held.fetch_sub(count * self.plan.page_bytes, Relaxed);
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.held.load(Relaxed)
    }
}

/// Budget that the pages do without until this is dropped.
pub struct Loan {
    context: Arc<Context>,
    bytes: usize,
}

impl Loan {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.context.held.fetch_sub(self.bytes, Relaxed);
        self.context.lent.fetch_sub(self.bytes, Relaxed);
    }
}

/// Keeps the other workers from waiting for ever on one that panicked.
struct StopOnPanic<'a>(&'a AtomicBool);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.store(true, Relaxed);
        }
    }
}

/// Locks, ignoring poison: [`Context::run`] passes on the panic that caused it.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
