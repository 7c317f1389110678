//! Measures how much of the process's time more cores could shorten.
//!
//! A [`Lane`] is a step that only one worker can be in, such as writing the output. However many
//! workers a phase has, it lasts as long as its busiest lane. The rest of it is parallel.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

static PARALLEL_NANOS: AtomicU64 = AtomicU64::new(0);

/// The parallel time of all phases so far.
pub fn parallel_time() -> Duration {
    Duration::from_nanos(PARALLEL_NANOS.load(Relaxed))
}

thread_local! {
    /// How long this thread has waited for helpers.
    static HELPED: Cell<Duration> = Cell::default();
}

/// Runs a `step` that waits for helper threads. More cores would shorten that wait, so a lane
/// counts only the processor time of this thread.
pub fn with_helpers<T>(step: impl FnOnce() -> T) -> T {
    let (started, busy_before) = (Instant::now(), time_of(ClockId::ThreadCPUTime));
    let result = step();
    let busy = time_of(ClockId::ThreadCPUTime) - busy_before;
    HELPED.set(HELPED.get() + started.elapsed().saturating_sub(busy));
    result
}

pub(crate) fn time_of(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}

/// A step's time in the phase under way.
#[derive(Default)]
pub struct Lane {
    phase: AtomicU64,
    nanos: AtomicU64,
}

/// Times the lanes of a job.
pub(crate) struct LaneClock {
    clock: ClockId,
    phase: AtomicU64,
    busiest_nanos: AtomicU64,
}

impl LaneClock {
    /// With more workers than cores, a worker may wait for a core in the middle of a step. More
    /// cores would end that wait, so only the worker's processor time counts.
    pub fn new(is_oversubscribed: bool) -> LaneClock {
        let clock = if is_oversubscribed { ClockId::ThreadCPUTime } else { ClockId::Monotonic };
        LaneClock { clock, phase: AtomicU64::new(0), busiest_nanos: AtomicU64::new(0) }
    }

    /// To be compared only with another reading on this thread.
    pub fn now(&self) -> Duration {
        let helped = if self.clock == ClockId::Monotonic { HELPED.get() } else { Duration::ZERO };
        time_of(self.clock).saturating_sub(helped)
    }

    pub fn leave(&self, lane: &Lane, entered: Duration) {
        let (nanos, phase) =
            (self.now().saturating_sub(entered).as_nanos() as u64, self.phase.load(Relaxed));
        let earlier =
            if lane.phase.swap(phase, Relaxed) == phase { lane.nanos.load(Relaxed) } else { 0 };
        lane.nanos.store(earlier + nanos, Relaxed);
        self.busiest_nanos.fetch_max(earlier + nanos, Relaxed);
    }

    /// Accounts for a phase, which returns the number of its workers.
    pub fn time_phase(&self, phase: impl FnOnce() -> usize) -> usize {
        let started = Instant::now();
        self.phase.fetch_add(1, Relaxed);
        self.busiest_nanos.store(0, Relaxed);
        let threads = phase();
        if threads > 1 {
            let serial = self.busiest_nanos.load(Relaxed);
            let parallel = (started.elapsed().as_nanos() as u64).saturating_sub(serial);
            PARALLEL_NANOS.fetch_add(parallel, Relaxed);
        }
        threads
    }
}

/// Makes each of a worker's tasks a lane, since a phase lasts at least as long as its largest task.
#[derive(Default)]
pub(crate) struct TaskTimer(Option<Duration>);

impl TaskTimer {
    /// Ends the task under way, if there is one, and begins another.
    pub fn next_task(&mut self, clock: &LaneClock) {
        self.0.inspect(|&begun| clock.leave(&Lane::default(), begun));
        self.0 = Some(clock.now());
    }
}
