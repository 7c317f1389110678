//! What goes to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Instant;

use hashfold_engine::memory::peak_heap_bytes;

/// There is no one to tell if standard error itself fails.
pub fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "hashfold: {message}");
}

pub fn stats(figures: &[(&str, u64)], spilled_bytes: u64, started: Instant) {
    let figures: String = figures
        .iter()
        .chain(&[("spilled_bytes", spilled_bytes)])
        .map(|(name, value)| format!("\"{name}\":{value},"))
        .collect();
    let (heap, seconds) = (peak_heap_bytes(), started.elapsed().as_secs_f64());
    let _ =
        writeln!(io::stderr(), "{{{figures}\"peak_heap_bytes\":{heap},\"seconds\":{seconds:.6}}}");
}
