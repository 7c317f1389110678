//! Two loads into one `--loc`. The first stops before one of its operations, the second runs up to
//! one of its own, and then each runs to its end.

use std::fs::{self, File};
use std::process::Command;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, Scope, ScopedJoinHandle};

use nix::errno::Errno;

use super::tracer::{End, Fate, Operation, trace};
use crate::harness::Dir;

const NAMES: [&str; 2] = ["first", "second"];
const STALE: &str = "mkdir .DB.hashfold-unfinished; : >.DB.hashfold-unfinished/SPO.dat";

/// The calls by which a load creates, locks and renames its folder.
const CONTESTED: [i64; 3] = [libc::SYS_mkdir, libc::SYS_flock, libc::SYS_rename];

#[derive(Clone, Copy, Debug)]
struct Race {
    /// A script that sets the folder up.
    before: &'static str,
    has_locks: bool,
}

const RACES: [Race; 4] = [
    Race { before: "", has_locks: true },
    Race { before: "mkdir DB", has_locks: true },
    Race { before: STALE, has_locks: true },
    Race { before: "", has_locks: false },
];

/// A load that has stopped, or has ended before its stop.
struct Paused<'scope> {
    resume: Sender<()>,
    thread: ScopedJoinHandle<'scope, (End, Vec<i64>)>,
}

impl Paused<'_> {
    /// Also returns the system calls at which it could have stopped.
    fn finish(self) -> (End, Vec<i64>) {
        drop(self.resume);
        self.thread.join().unwrap()
    }
}

/// Whether it is on the location or a draft, and not on a file within them.
fn is_step(operation: &Operation) -> bool {
    let name = operation.file.file_name().unwrap_or_default();
    ["DB", ".DB.hashfold-unfinished", "Data-0001"].iter().any(|folder| name == *folder)
}

fn statement(name: &str) -> String {
    format!("<urn:s> <urn:p> <urn:{name}> .\n")
}

impl Race {
    fn set_up(self) -> Dir {
        let dir = NAMES.iter().fold(Dir::new(), |dir, name| dir.and(name, statement(name)));
        dir.sh(self.before).gives("");
        dir
    }

    fn start<'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        dir: &Dir,
        name: &str,
        stop: usize,
    ) -> Paused<'scope> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hashfold"));
        command.args("tdbload --jena 6.2 --loc DB --syntax nt -m 32M -T tmp".split(' ')).arg(name);
        command.env_clear().stderr(File::create(dir.path(&format!("tmp/{name}"))).unwrap());
        let folder = dir.path("").canonicalize().unwrap();
        let ((stopped, has_stopped), (resume, resumed)) = (mpsc::channel::<()>(), mpsc::channel());
        let thread = scope.spawn(move || {
            let (mut stopped, mut steps) = (Some(stopped), Vec::new());
            let end = trace(command, &folder, |operation| {
                if is_step(operation) {
                    if steps.len() == stop {
                        drop(stopped.take());
                        resumed.recv().unwrap_err();
                    }
                    steps.push(operation.system_call());
                }
                match operation.system_call() {
                    libc::SYS_flock if !self.has_locks => Fate::Fail(Errno::ENOLCK),
                    _ => Fate::Proceed,
                }
            });
            (end, steps)
        });
        has_stopped.recv().unwrap_err();
        Paused { resume, thread }
    }

    /// The steps of a load that runs alone, but for those that repeat the call before.
    fn stops(self, is_wanted: fn(i64) -> bool) -> Vec<usize> {
        let dir = self.set_up();
        let (_, calls) =
            thread::scope(|scope| self.start(scope, &dir, NAMES[0], usize::MAX).finish());
        for call in CONTESTED {
            assert!(calls.contains(&call), "{self:?} has no step with system call {call}");
        }
        let is_stop = |&at: &usize| is_wanted(calls[at]) && (at == 0 || calls[at - 1] != calls[at]);
        (0..calls.len()).filter(is_stop).chain([usize::MAX]).collect()
    }

    /// Returns whether the second load reached its stop; it may be turned away before that.
    fn run(self, stops: [usize; 2]) -> bool {
        let dir = self.set_up();
        let [first, second] = thread::scope(|scope| {
            let paused = [0, 1].map(|load| self.start(scope, &dir, NAMES[load], stops[load]));
            paused.map(Paused::finish)
        });
        assert!(first.1.len() > stops[0], "{self:?}: the first load never reached {stops:?}");
        self.check(&dir, stops, [first.0, second.0]);
        second.1.len() > stops[1]
    }

    fn check(self, dir: &Dir, stops: [usize; 2], ends: [End; 2]) {
        let errors =
            NAMES.map(|name| fs::read_to_string(dir.path(&format!("tmp/{name}"))).unwrap());
        let context = format!("{self:?}, stopped at {stops:?}: {ends:?} {errors:?}");

        let Some(winner) = ends.iter().position(|end| *end == End::Status(0)) else {
            // Without locks, each can undo the other's work.
            return assert!(!self.has_locks && !dir.path("DB/Data-0001").exists(), "{context}");
        };
        let (end, error) = (&ends[1 - winner], &errors[1 - winner]);
        let is_clear = ["another load", "not empty"].iter().any(|words| error.contains(words));
        assert!(*end == End::Status(1) && (is_clear || !self.has_locks), "{context}");
        dir.database_holds("DB", &statement(NAMES[winner]));
        let left = dir.sh("ls -A . DB; ls DB/Data-0001 | wc -l").text();
        assert_eq!(left, ".:\nDB\nfirst\nsecond\ntmp\n\nDB:\nData-0001\n41\n", "{context}");
    }

    fn run_all(self, is_wanted: fn(i64) -> bool) {
        let stops = self.stops(is_wanted);
        assert!(stops.len() > 4, "{self:?} has only the stops {stops:?}");
        for &second in &stops {
            let firsts = stops[..stops.len() - 1].iter();
            let reached = firsts.filter(|&&first| self.run([first, second])).count();
            assert!(reached > 0 || second == usize::MAX, "{self:?}: no rival reached {second}");
        }
    }
}

#[test]
fn one_of_two_loads_wins_wherever_they_create_lock_or_rename() {
    for race in RACES {
        race.run_all(|call| CONTESTED.contains(&call));
    }
}

#[test]
#[ignore = "takes minutes"]
fn one_of_two_loads_wins_at_every_operation() {
    RACES.iter().for_each(|race| race.run_all(|_| true));
}
