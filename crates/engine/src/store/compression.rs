//! Decides, write by write, whether spilled data is compressed.
//!
//! While the page cache absorbs the writes, compressing costs more time than it saves. Once they
//! wait for the disk, it may pay. So the job times both, and does what is quicker.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::time::ClockId;

use crate::lock;
use crate::serial::time_of;

/// The kernel throttles a writer in bursts, so the disk is judged over many writes.
const DISK_WINDOW_BYTES: f64 = (64 << 20) as f64;
/// The weight of time spent waiting for the disk: the core is idle anyway, and each byte costs the
/// disk more later, when it is read and released.
const WAIT_WEIGHT: u32 = 4;
const COMPRESSOR_WINDOW_BYTES: f64 = (1 << 20) as f64;
/// After this much plain data some is compressed anyway, to measure its ratio again.
const TRIAL_INTERVAL_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compress {
    Never,
    WhereItWins,
    Always,
}

pub(crate) struct SpillCompression {
    policy: Compress,
    costs: Mutex<Costs>,
}

/// Moving averages, per byte.
#[derive(Default)]
struct Costs {
    writing_seconds: f64,
    compressing_seconds: f64,
    saved_bytes: f64,
    bytes_since_trial: usize,
}

impl SpillCompression {
    pub fn new(policy: Compress) -> SpillCompression {
        SpillCompression { policy, costs: Mutex::default() }
    }

    pub fn is_due(&self) -> bool {
        let wins = |costs: &Costs| {
            costs.saved_bytes * costs.writing_seconds > costs.compressing_seconds
                || costs.bytes_since_trial >= TRIAL_INTERVAL_BYTES
        };
        match self.policy {
            Compress::WhereItWins => wins(&lock(&self.costs)),
            policy => policy == Compress::Always,
        }
    }

    /// Runs `step`, which writes `bytes`, and times it if the policy needs that.
    pub fn time_write<T>(&self, bytes: usize, step: impl FnOnce() -> T) -> T {
        if self.policy != Compress::WhereItWins {
            return step();
        }
        let busy = || time_of(ClockId::ThreadCPUTime);
        let (busy_before, started) = (busy(), Instant::now());
        let result = step();
        let (time, busy) = (started.elapsed(), busy().saturating_sub(busy_before));
        self.note_written(bytes, busy + time.saturating_sub(busy) * WAIT_WEIGHT);
        result
    }

    fn note_written(&self, bytes: usize, time: Duration) {
        let mut costs = lock(&self.costs);
        blend(&mut costs.writing_seconds, time.as_secs_f64(), bytes, DISK_WINDOW_BYTES);
        costs.bytes_since_trial = costs.bytes_since_trial.saturating_add(bytes);
    }

    pub fn note_compressed(&self, bytes: usize, saved: usize, time: Duration) {
        let mut costs = lock(&self.costs);
        blend(&mut costs.compressing_seconds, time.as_secs_f64(), bytes, COMPRESSOR_WINDOW_BYTES);
        blend(&mut costs.saved_bytes, saved as f64, bytes, COMPRESSOR_WINDOW_BYTES);
        costs.bytes_since_trial = 0;
    }
}

/// Updates a moving average per byte with a sample that measured `amount` for `bytes`.
fn blend(mean: &mut f64, amount: f64, bytes: usize, window_bytes: f64) {
    *mean += (amount - *mean * bytes as f64) / window_bytes.max(bytes as f64);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of 1000 writes that are compressed, at 1 ns a byte, which saves `saved_share`.
    fn share(compression: &SpillCompression, disk_nanos: f64, saved_share: f64) -> f64 {
        const BYTES: usize = 1 << 20;
        let write = |_: &u32| {
            let compresses = compression.is_due();
            let saved = if compresses { (BYTES as f64 * saved_share) as usize } else { 0 };
            if compresses {
                compression.note_compressed(BYTES, saved, Duration::from_nanos(BYTES as u64));
            }
            let nanos = (BYTES - saved) as f64 * disk_nanos;
            compression.note_written(BYTES - saved, Duration::from_nanos(nanos as u64));
            compresses
        };
        (0..1000).filter(write).count() as f64 / 1000.0
    }

    #[test]
    fn it_follows_the_disk_and_the_data() {
        let compression = SpillCompression::new(Compress::WhereItWins);
        assert!(share(&compression, 0.5, 0.7) < 0.1);
        assert!(share(&compression, 10.0, 0.7) > 0.9);
        assert!(share(&compression, 10.0, 0.02) < 0.1);
        assert!(share(&compression, 10.0, 0.5) > 0.9);
        assert!(share(&compression, 0.5, 0.5) < 0.5);
    }
}
