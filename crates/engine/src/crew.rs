//! The threads of a phase. Starting one, and touching its buffers, takes longer than a small job.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Scope};

const STACK_LIMIT: usize = 1 << 20;

/// Starts one more worker, unless the phase has all that it may.
pub type Recruit<'a> = &'a dyn Fn();

struct Crew<'a> {
    started: AtomicUsize,
    most: usize,
    worker: &'a (dyn Fn(Recruit<'_>) + Sync),
    refused: &'a (dyn Fn(io::Error) + Sync),
}

/// Runs `worker` on this thread and on others, and returns on how many in all. `refused` hears of
/// a thread that could not be started.
pub(crate) fn run(
    at_first: usize,
    most: usize,
    worker: &(dyn Fn(Recruit<'_>) + Sync),
    refused: &(dyn Fn(io::Error) + Sync),
) -> usize {
    let crew = Crew { started: AtomicUsize::new(1), most, worker, refused };
    thread::scope(|scope| {
        (1..at_first).for_each(|_| crew.recruit(scope));
        crew.work(scope);
    });
    crew.started.into_inner()
}

impl Crew<'_> {
    fn work<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        (self.worker)(&|| self.recruit(scope));
    }

    fn recruit<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let one_more = |started| (started < self.most).then_some(started + 1);
        if self.started.fetch_update(Relaxed, Relaxed, one_more).is_ok() {
            let builder = thread::Builder::new().stack_size(STACK_LIMIT);
            if let Err(error) = builder.spawn_scoped(scope, || self.work(scope)) {
                (self.refused)(error);
            }
        }
    }
}
