//! Measures how much of the process's time more cores could shorten.
//!
//! A [`Lane`] is a step that only one worker can be in, such as writing the output. However many
//! workers a phase has, it lasts as long as its busiest lane. The rest of it is parallel.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

static PARALLEL_NANOS: AtomicU64 = AtomicU64::new(0);

/// The parallel time of all phases so far.
pub fn parallel_time() -> Duration {
    Duration::from_nanos(PARALLEL_NANOS.load(Relaxed))
}

#[derive(Default)]
pub struct Lane {
    nanos: AtomicU64,
}

impl Lane {
    pub(crate) fn leave(&self, busiest: &Lane, entered: Instant) {
        let nanos = entered.elapsed().as_nanos() as u64;
        busiest.nanos.fetch_max(self.nanos.fetch_add(nanos, Relaxed) + nanos, Relaxed);
    }
}

/// Accounts for a phase of `threads` workers.
pub(crate) fn time_phase(busiest: &Lane, threads: usize, phase: impl FnOnce()) {
    let started = Instant::now();
    busiest.nanos.store(0, Relaxed);
    phase();
    if threads > 1 {
        let serial = busiest.nanos.load(Relaxed);
        let parallel = (started.elapsed().as_nanos() as u64).saturating_sub(serial);
        PARALLEL_NANOS.fetch_add(parallel, Relaxed);
    }
}
