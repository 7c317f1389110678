//! What all phases of a job share, whatever its inputs: the budget, the threads, the spill files,
//! the progress and the means to stop.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use crate::crew::{self, Recruit};
use crate::keys::Hasher;
use crate::memory::{Pool, Reservation};
use crate::serial::{Lane, LaneClock};
use crate::store::{SpillCompression, SpillFiles, Victims};
use crate::{Cancellation, Error, Plan, Progress, Result, lock};

/// How often a waiting worker looks whether the job has been stopped.
const NAP: Duration = Duration::from_millis(20);

pub struct Context {
    pub plan: Plan,
    pub progress: Arc<Progress>,
    /// For the buffers and tables of the phase under way, and for what outlives a phase.
    pub work: Reservation,
    /// For small allocations, and the frame of a chain that is read on its own.
    pub(crate) slack: Reservation,
    /// What the pool's full pages and the loans from it may still take.
    pub(crate) held: Reservation,
    pub(crate) pool: Arc<Pool>,
    pub(crate) spill: SpillFiles,
    pub(crate) compression: SpillCompression,
    pub(crate) victims: Victims,
    pub(crate) clock: LaneClock,
    /// True if there are more workers than cores.
    pub(crate) is_oversubscribed: bool,
    /// True once a partition has been split again. Sorted runs then leave the pages to partitions.
    pub(crate) crowded: AtomicBool,
    _fixed: Reservation,
    hashers: AtomicU64,
    most_workers: AtomicU64,
    stopped: AtomicBool,
    cancellation: Cancellation,
}

impl Context {
    /// Fails if the plan's shares add up to more than its budget.
    pub fn new(
        plan: Plan,
        temp_dir: PathBuf,
        progress: Arc<Progress>,
        cancellation: Cancellation,
    ) -> Result<Arc<Context>> {
        let budget = Reservation::root(plan.memory);
        let pages = budget.split(plan.held_bytes + plan.open_bytes())?;
        let is_oversubscribed = plan.threads > 1
            && thread::available_parallelism().is_ok_and(|cores| plan.threads > cores.get());
        Ok(Arc::new(Context {
            _fixed: budget.split(plan.fixed_bytes)?,
            work: budget.split(plan.work_bytes)?,
            slack: budget.rest(),
            held: pages.allowance(plan.held_bytes),
            pool: Pool::new(plan.page_bytes, pages),
            spill: SpillFiles::new(temp_dir, plan.background_queue_len()),
            compression: SpillCompression::new(plan.compress),
            victims: Victims::default(),
            clock: LaneClock::new(is_oversubscribed),
            is_oversubscribed,
            crowded: AtomicBool::new(false),
            hashers: AtomicU64::new(1),
            most_workers: AtomicU64::new(1),
            stopped: AtomicBool::new(false),
            cancellation,
            progress,
            plan,
        }))
    }

    /// The hash function that chooses a key's partition. All tasks of a job have the same.
    pub fn hasher(&self) -> Hasher {
        Hasher::new(self.plan.seed, self.plan.hash_mask, self.plan.simd)
    }

    /// A hash function unrelated to every earlier one.
    pub(crate) fn new_hasher(&self) -> Hasher {
        let seed = self.plan.seed.wrapping_add(self.hashers.fetch_add(1, Relaxed));
        Hasher::new(seed, self.plan.hash_mask, self.plan.simd)
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spill.written()
    }

    /// The most workers that a phase has had.
    pub fn threads_used(&self) -> u64 {
        self.most_workers.load(Relaxed)
    }

    /// Runs `work` on `threads` threads, this one among them, each with an equal share of the free
    /// work memory. The first failure stops the job and is the one reported.
    pub fn run<T, E>(
        &self,
        threads: usize,
        work: impl Fn(Reservation) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E>
    where
        T: Send,
        E: Send + From<Error>,
    {
        self.run_crew(threads, threads, |memory, _| work(memory))
    }

    /// As [`Context::run`], where the amount of work is unknown. It starts with this thread alone,
    /// and a worker that sees more work waiting calls for one more.
    pub fn run_on_demand<T: Send, E: Send + From<Error>>(
        &self,
        threads: usize,
        work: impl Fn(Reservation, Recruit<'_>) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        self.run_crew(1, threads, work)
    }

    fn run_crew<T: Send, E: Send + From<Error>>(
        &self,
        at_first: usize,
        most: usize,
        work: impl Fn(Reservation, Recruit<'_>) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        let (results, failure) = (Mutex::new(Vec::new()), Mutex::new(None));
        let fail = |error| {
            lock(&failure).get_or_insert(error);
            self.stopped.store(true, Relaxed);
        };
        let share = self.work.bytes() / most;
        let worker = |recruit: Recruit<'_>| {
            let _guard = StopOnPanic(&self.stopped);
            match self.work.split(share).map_err(E::from).and_then(|it| work(it, recruit)) {
                Ok(result) => lock(&results).push(result),
                Err(error) => fail(error),
            }
        };
        let refused = |source| fail(Error::Thread(source).into());
        let workers = self.clock.time_phase(|| crew::run(at_first, most, &worker, &refused));
        self.most_workers.fetch_max(workers as u64, Relaxed);
        match lock(&failure).take() {
            Some(error) => Err(error),
            None => Ok(std::mem::take(&mut lock(&results))),
        }
    }

    /// Applies `work` to each of `items`, on as many workers as there are of those.
    pub fn for_each<T, E: Send + From<Error>>(
        &self,
        items: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(T) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let (threads, items) = (items.len().clamp(1, self.plan.threads), Mutex::new(items));
        self.run(threads, |_| std::iter::from_fn(|| lock(&items).next()).try_for_each(&work))
            .map(drop)
    }

    /// Fails once the job has been cancelled, or any worker has failed.
    pub fn check(&self) -> Result<()> {
        if self.cancellation.is_cancelled() {
            return Err(Error::Cancelled);
        }
        if self.stopped.load(Relaxed) { Err(Error::Stopped) } else { Ok(()) }
    }

    /// Runs a step that only one worker can be in, and counts its time as `lane`'s.
    pub fn in_lane<T>(&self, lane: &Lane, step: impl FnOnce() -> T) -> T {
        let (entered, result) = (self.clock.now(), step());
        self.clock.leave(lane, entered);
        result
    }

    /// Waits for `signal`, or for a short while. Fails as [`Context::check`] does.
    pub fn wait<'a, T>(
        &self,
        signal: &Condvar,
        on: MutexGuard<'a, T>,
    ) -> Result<MutexGuard<'a, T>> {
        self.check()?;
        Ok(signal.wait_timeout(on, NAP).unwrap_or_else(PoisonError::into_inner).0)
    }

    /// The most that [`Context::borrow`] can give now.
    pub fn borrowable_bytes(&self) -> usize {
        self.pool.release_if_idle();
        // A page stays resident once it has been touched, so it counts even when it is free.
        let idle = self.pool.idle_bytes().saturating_sub(self.plan.open_bytes());
        self.held.bytes().saturating_sub(idle)
    }

    /// Takes up to `wanted` bytes from the pages' share, which then spill sooner. Call it only
    /// between phases.
    pub fn borrow(&self, wanted: usize) -> Reservation {
        self.held.split_up_to(wanted.min(self.borrowable_bytes()))
    }

    /// True if nothing has been spilled, and a good part of the pages that were in use is free.
    pub(crate) fn has_spare_pages(&self) -> bool {
        self.spilled_bytes() == 0 && self.held_bytes() < self.pool.touched_bytes() / 16 * 15
    }

    /// The bytes of full pages and of loans.
    pub(crate) fn held_bytes(&self) -> usize {
        self.plan.held_bytes - self.held.bytes()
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

#[cfg(test)]
impl Context {
    pub(crate) fn for_test(plan: Plan) -> Arc<Context> {
        Context::new(plan, std::env::temp_dir(), Arc::default(), Cancellation::default()).unwrap()
    }
}
