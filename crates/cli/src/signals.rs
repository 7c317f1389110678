//! Removes unfinished files when the process is told to end.

use std::thread;

use nix::sys::signal::{SigSet, Signal, raise};

use crate::process;

const ENDING: [Signal; 3] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM];
const STACK_BYTES: usize = 64 << 10;

/// Must come before any other thread starts, since threads inherit which signals they block.
pub fn clean_up_at_the_end() {
    // A blocked signal is kept even if it is ignored, as under `nohup`.
    let signals: SigSet = ENDING.into_iter().filter(|&it| !process::is_ignored(it)).collect();
    let watch = move || {
        let Ok(signal) = signals.wait() else { return };
        hashfold_engine::leftovers::remove_leftovers();
        let _ = signals.thread_unblock().and_then(|()| raise(signal));
        // The first process of a container outlives the signals that it has no handler for.
        std::process::exit(128 + signal as i32);
    };
    let _ = signals.thread_block();
    if thread::Builder::new().stack_size(STACK_BYTES).spawn(watch).is_err() {
        let _ = signals.thread_unblock();
    }
}
