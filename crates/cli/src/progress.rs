//! The progress line on a terminal's standard error.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use console::{Term, measure_text_width, truncate_str};
use hashfold::{Progress, Snapshot};
use hashfold_engine::lock;
use indicatif::{BinaryBytes, HumanDuration};

use crate::bar::bar;

const DELAY: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(200);
const WIDEST_BAR: usize = 40;
const FIGURES_WIDTH: usize = " 100%  1000.00 MiB of 999.00 GiB  1000.00 MiB/s  59m left".len();

pub struct ProgressLine {
    state: Arc<Progress>,
    /// The thread that draws the line, and a sender whose drop tells that thread to end.
    drawing: Mutex<Option<(mpsc::Sender<()>, JoinHandle<()>)>>,
}

impl ProgressLine {
    pub fn start(quiet: bool, reads_stdin: bool) -> ProgressLine {
        let state = Arc::<Progress>::default();
        let is_being_typed_on = reads_stdin && io::stdin().is_terminal();
        let is_shown =
            !quiet && !is_being_typed_on && io::stderr().is_terminal() && !console::is_dumb();
        let drawing = is_shown.then(|| {
            let ((sender, receiver), state) = (mpsc::channel(), state.clone());
            Some((sender, thread::Builder::new().spawn(move || draw(&state, &receiver)).ok()?))
        });
        ProgressLine { state, drawing: Mutex::new(drawing.flatten()) }
    }

    pub fn state(&self) -> Arc<Progress> {
        self.state.clone()
    }

    /// Clears the progress line and stops drawing it.
    pub fn hide(&self) {
        if let Some((sender, thread)) = lock(&self.drawing).take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.hide();
    }
}

/// Redraws the line until `stop` closes. Write errors are ignored, as the job does not need the line.
fn draw(state: &Progress, stop: &mpsc::Receiver<()>) {
    let (terminal, mut wait) = (Term::stderr(), DELAY);
    while stop.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        wait = INTERVAL;
        if let Some(snapshot) = state.snapshot() {
            let width = usize::from(terminal.size().1).saturating_sub(1);
            let line = line(snapshot, snapshot.phase.started.elapsed(), width);
            let _ = terminal.write_str(&format!("\r{line}\x1b[K"));
        }
    }
    if wait == INTERVAL {
        let _ = terminal.clear_line();
    }
}

fn line(Snapshot { phase, done_bytes, .. }: Snapshot, elapsed: Duration, width: usize) -> String {
    let wordings = wordings(phase.name, done_bytes, phase.total_bytes, elapsed, width);
    let fitting = wordings.into_iter().find(|text| measure_text_width(text) <= width);
    fitting.unwrap_or_else(|| truncate_str(phase.name, width, "").into_owned())
}

/// Ways to word the line, longest first, so that a narrow terminal omits figures and cuts none.
fn wordings(
    name: &str,
    done: u64,
    total: Option<u64>,
    elapsed: Duration,
    width: usize,
) -> Vec<String> {
    let rate = done as f64 / elapsed.as_secs_f64().max(1e-3);
    let (bytes, speed) = (BinaryBytes(done), BinaryBytes(rate as u64));
    let total = match total {
        _ if done == 0 => return Vec::new(),
        None => return vec![format!("{name}  {bytes}  {speed}/s"), format!("{name}  {bytes}")],
        Some(total) => total,
    };
    let share = (done as f64 / total as f64).min(1.0);
    let seconds_left = (total.saturating_sub(done) as f64 / rate).ceil() as u64;
    let left = HumanDuration(Duration::from_secs(seconds_left));
    let (percent, total) = (format!("{:3.0}%", (share * 100.0).floor()), BinaryBytes(total));
    let figures = format!("{percent}  {bytes} of {total}  {speed}/s  {left:#} left");
    // The bar is sized for the widest possible figures, so that it does not jitter as they change.
    let mut wordings = match width.checked_sub(name.len() + FIGURES_WIDTH) {
        Some(room @ 8..) => {
            vec![format!("{name} [{}] {figures}", bar(share, (room - 3).min(WIDEST_BAR)))]
        }
        Some(_) => vec![format!("{name} {figures}")],
        None => Vec::new(),
    };
    wordings.extend([
        format!("{name} {percent}  {speed}/s  {left:#} left"),
        format!("{name} {percent}  {left:#} left"),
        format!("{name} {percent}"),
    ]);
    wordings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_line_loses_whole_figures() {
        let progress = Progress::default();
        progress.begin("reading", Some(4 << 30));
        progress.advance(1 << 30);
        for (width, expected) in [
            (79, "reading [███         ]  25%  1.00 GiB of 4.00 GiB  256.00 MiB/s  12s left"),
            (66, "reading  25%  1.00 GiB of 4.00 GiB  256.00 MiB/s  12s left"),
            (39, "reading  25%  256.00 MiB/s  12s left"),
            (29, "reading  25%  12s left"),
            (19, "reading  25%"),
            (4, "read"),
        ] {
            assert_eq!(line(progress.snapshot().unwrap(), Duration::from_secs(4), width), expected);
        }
    }
}
