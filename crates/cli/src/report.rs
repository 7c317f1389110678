//! What goes to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Instant;

use hashfold_engine::memory::peak_heap_bytes;
use hashfold_engine::serial::parallel_time;
use hashfold_io::wording::with_flags;

/// There is no one to tell if standard error itself fails.
pub fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "hashfold: {}", with_flags(&message.to_string()));
}

pub fn stats(
    figures: &[(&str, u64)],
    spilled_bytes: u64,
    threads: u64,
    strategy: Option<&str>,
    started: Instant,
) {
    let figures: String = figures
        .iter()
        .chain(&[("spilled_bytes", spilled_bytes), ("threads", threads)])
        .map(|(name, value)| format!("\"{name}\":{value},"))
        .chain(strategy.map(|name| format!("\"strategy\":\"{name}\",")))
        .collect();
    let (heap, time) = (peak_heap_bytes(), started.elapsed());
    let [serial, all] = [time.saturating_sub(parallel_time()), time].map(|it| it.as_secs_f64());
    let times = format!("\"serial_seconds\":{serial:.6},\"seconds\":{all:.6}");
    let _ = writeln!(io::stderr(), "{{{figures}\"peak_heap_bytes\":{heap},{times}}}");
}
