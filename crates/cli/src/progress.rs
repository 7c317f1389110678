//! The progress line on a terminal's standard error.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use console::{Term, truncate_str};
use hashfold::{Progress, Snapshot};
use hashfold_engine::lock;
use indicatif::{BinaryBytes, HumanDuration};

use crate::chart::bar;

const DELAY: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(200);
const WIDEST_BAR: usize = 40;

pub struct ProgressLine {
    state: Arc<Progress>,
    /// The thread ends when the sender is dropped.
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

    /// Clears the line, for good.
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

/// A terminal that fails is no reason to fail the job.
fn draw(state: &Progress, stop: &mpsc::Receiver<()>) {
    let (terminal, mut wait) = (Term::stderr(), DELAY);
    while stop.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        wait = INTERVAL;
        if let Some(snapshot) = state.snapshot() {
            let width = usize::from(terminal.size().1).saturating_sub(1);
            let _ = terminal.write_str(&format!(
                "\r{}\x1b[K",
                line(snapshot, snapshot.phase.started.elapsed(), width)
            ));
        }
    }
    if wait == INTERVAL {
        let _ = terminal.clear_line();
    }
}

fn line(Snapshot { phase, done_bytes, .. }: Snapshot, elapsed: Duration, width: usize) -> String {
    let rate = done_bytes as f64 / elapsed.as_secs_f64().max(1e-3);
    let (name, done, speed) = (phase.name, BinaryBytes(done_bytes), BinaryBytes(rate as u64));
    let text = match phase.total_bytes {
        _ if done_bytes == 0 => name.to_owned(),
        None => format!("{name}  {done}  {speed}/s"),
        Some(total) => {
            let share = (done_bytes as f64 / total as f64).min(1.0);
            let left = HumanDuration(Duration::from_secs(
                (total.saturating_sub(done_bytes) as f64 / rate).ceil() as u64,
            ));
            let (percent, total) = (format!("{:3.0}%", share * 100.0), BinaryBytes(total));
            let figures = format!("{percent}  {done} of {total}  {speed}/s  {left:#} left");
            // The bar's width must not change with the figures', or it would jitter.
            match width.saturating_sub(name.len() + 60).min(WIDEST_BAR) {
                bar_width @ 5.. => format!("{name} [{}] {figures}", bar(share, bar_width)),
                _ if name.len() + figures.len() < width => format!("{name} {figures}"),
                _ => format!("{name} {percent} {speed}/s {left:#} left"),
            }
        }
    };
    truncate_str(&text, width, "").into_owned()
}
