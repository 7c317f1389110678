//! Removes unfinished files and uploads when the process is told to end.

use std::{io, thread};

use nix::sys::signal::{SigSet, Signal, raise};

use crate::process;

const ENDING: [Signal; 3] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM];
const STACK_BYTES: usize = 64 << 10;

/// Must be called before any other thread starts, since threads inherit the signal mask.
pub fn clean_up_at_the_end() {
    // A blocked signal stays pending even if it is ignored, as under `nohup`.
    let signals: SigSet = ENDING.into_iter().filter(|&it| !process::is_ignored(it)).collect();
    let watch = move || {
        if let Ok(signal) = signals.wait() {
            end_by(signal);
        }
    };
    let _ = signals.thread_block();
    if thread::Builder::new().stack_size(STACK_BYTES).spawn(watch).is_err() {
        let _ = signals.thread_unblock();
    }
}

/// Treats the end of standard input as SIGTERM. A pipe ends however its writer dies.
pub fn end_with_stdin() -> io::Result<()> {
    let watch = || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        end_by(Signal::SIGTERM)
    };
    thread::Builder::new().stack_size(STACK_BYTES).spawn(watch).map(drop)
}

fn end_by(signal: Signal) -> ! {
    hashfold_engine::leftovers::remove_leftovers();
    hashfold_io::storage::abort_uploads();
    let _ = SigSet::from(signal).thread_unblock().and_then(|()| raise(signal));
    // The first process of a container survives signals that it has no handler for.
    std::process::exit(128 + signal as i32)
}
