//! Faults at each file operation in turn. Every run must give the right result or a clear error,
//! and leave everything else as it was. A fault that is never reached fails its test.

mod rivals;
mod scene;
mod tracer;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;

use fastrand::Rng;
use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::harness::{COMMANDS, urls};
use scene::{Kind, Scene};
use tracer::{End, Fate, Verb};

/// Of each kind of operation the first, the last and some between; at most `most` in all.
fn points(kinds: &BTreeMap<Kind, (Verb, usize)>, most: usize) -> Vec<((&Kind, usize), Verb)> {
    let (mut rng, mut points) = (Rng::with_seed(kinds.len() as u64), Vec::new());
    for (kind, &(verb, count)) in kinds {
        let between = rng.choose_multiple(1..count.max(2) - 1, (most - 2).min(count));
        let chosen: HashSet<_> = between.into_iter().chain([0, count - 1]).collect();
        points.extend(chosen.into_iter().map(|nth| ((kind, nth), verb)));
    }
    points
}

fn fail_in_turn(
    scenes: impl IntoIterator<Item = Scene>,
    threads: usize,
    most_of_a_kind: usize,
    is_wanted: fn(&Kind, Verb) -> bool,
) {
    for scene in scenes {
        let (before, (expected, kinds)) = (scene.files_before(), scene.rehearse(threads));
        let (mut runs, mut failures) = (0, 0);
        for (point, verb) in
            points(&kinds, most_of_a_kind).into_iter().filter(|it| is_wanted(it.0.0, it.1))
        {
            let needs_space = |verb| matches!(verb, Verb::Write | Verb::Sync | Verb::Name);
            let errors = [Some(Errno::EIO), needs_space(verb).then_some(Errno::ENOSPC)];
            for errno in errors.into_iter().flatten() {
                let after = scene.run_with_fault(threads, point, |operation, _, is_first| {
                    let is_still_full = errno == Errno::ENOSPC && operation.verb == Verb::Write;
                    if is_first || is_still_full { Fate::Fail(errno) } else { Fate::Proceed }
                });
                let failed = after.failed_with(&[&format!("(os error {})", errno as i32)])
                    && after.changed_nothing(&before, &expected);
                // Bytes that were not written or synced are never to be taken for written.
                let may_succeed = !matches!(verb, Verb::Write | Verb::Sync);
                let holds = failed || may_succeed && after.succeeded_with(&expected);
                after.check(holds, &scene, (errno, verb, point));
                (runs, failures) = (runs + 1, failures + usize::from(failed));
            }
        }
        assert!(failures >= 3, "`{}` met few faults", scene.arguments());
        eprintln!("{runs} runs, of which {failures} failed: {}", scene.arguments());
    }
}

#[test]
fn errors_in_memory() {
    fail_in_turn(scene::small(), 1, 3, |_, _| true);
}

#[test]
fn errors_past_the_budget() {
    fail_in_turn(scene::spilled(), 2, 3, |kind, verb| {
        kind.1.starts_with("tmp") && verb <= Verb::Write
    });
}

#[test]
#[ignore = "takes minutes"]
fn errors_at_every_operation() {
    let (own, scenes) = (Pid::from_raw(0), scene::small().into_iter().chain(scene::spilled()));
    let (allowed, scenes) = (sched_getaffinity(own).unwrap(), &Mutex::new(scenes));
    std::thread::scope(|scope| {
        for core in (0..CpuSet::count()).filter(|&core| allowed.is_set(core).unwrap()) {
            scope.spawn(move || {
                // Tracing is far quicker with both sides on one core.
                let mut only = CpuSet::new();
                only.set(core).and_then(|()| sched_setaffinity(own, &only)).unwrap();
                let scenes = std::iter::from_fn(|| scenes.lock().unwrap().next());
                fail_in_turn(scenes, 1, usize::MAX, |_, _| true);
            });
        }
    });
}

#[test]
fn interrupted_and_short_operations_change_nothing() {
    for scene in scene::small().into_iter().chain(scene::spilled()) {
        let (mut interrupted, mut shortened) = (HashSet::new(), BTreeSet::new());
        let after = scene.run(2, |operation, _| {
            // The C library does not open a folder again, and no system interrupts that.
            if operation.verb > Verb::Sync || operation.opens_folder() {
                return Fate::Proceed;
            }
            if interrupted.insert(operation.thread) {
                return Fate::Fail(Errno::EINTR);
            }
            interrupted.remove(&operation.thread);
            if !matches!(operation.verb, Verb::Read | Verb::Write) {
                return Fate::Proceed;
            }
            shortened.insert(operation.verb);
            Fate::Shorten
        });
        after.check(after.succeeded_with(&scene.rehearse(2).0), &scene, "EINTR");
        // Only an operation that has been interrupted is shortened, so this shows both faults.
        assert_eq!(shortened, [Verb::Read, Verb::Write].into(), "{}", scene.arguments());
    }
}

#[test]
fn damaged_spill_data_is_an_error() {
    let mut rng = Rng::with_seed(1);
    for scene in scene::spilled() {
        let (before, (expected, kinds)) = (scene.files_before(), scene.rehearse(2));
        let reads = (libc::SYS_preadv, "tmp/".to_string());
        let count = kinds[&reads].1;
        for cuts in [false, false, false, true] {
            let point = (&reads, rng.usize(..=count * 3 / 4));
            let after = scene.run_with_fault(2, point, |operation, _, is_first| {
                if is_first {
                    let (file, offset, len) = operation.target();
                    let (at, mut byte) = (offset + rng.u64(..len.max(1)), [0]);
                    file.read_exact_at(&mut byte, at).unwrap();
                    byte[0] ^= 1 << rng.u8(..8);
                    if cuts { file.set_len(at) } else { file.write_all_at(&byte, at) }.unwrap();
                }
                Fate::Proceed
            });
            let holds =
                after.failed_with(&["damaged"]) && after.changed_nothing(&before, &expected);
            after.check(holds, &scene, (point, cuts));
        }
    }
}

#[test]
fn a_signal_at_any_moment_leaves_the_old_state_or_the_new() {
    let mut rng = Rng::with_seed(2);
    let scenes = scene::small().into_iter().skip(COMMANDS.len() - 1);
    for scene in scenes.chain(scene::spilled().into_iter().rev().step_by(4)) {
        let (before, (expected, kinds)) = (scene.files_before(), scene.rehearse(2));
        let mut jobs_cut_short = 0;
        for (point, verb) in points(&kinds, 3) {
            let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL];
            // Only nameless files can go with a process that is killed.
            let has_named_draft = scene.is_remote || point.0.0 == libc::SYS_rename;
            let signal = signals[rng.usize(..4 - usize::from(has_named_draft && !scene.is_load()))];
            if verb == Verb::Other && rng.u8(..4) > 0 {
                continue;
            }
            let mut after = scene.run_with_fault(2, point, |_, _, is_first| {
                if is_first { Fate::Signal(signal) } else { Fate::Proceed }
            });
            jobs_cut_short += usize::from(after.files != expected);
            if scene.is_load() && signal == Signal::SIGKILL && after.files != expected {
                after.dir.sh(&format!("hashfold {}", scene.arguments())).gives("");
                after.files = scene.files_in(&after.dir);
            }
            let is_whole = after.files == expected || after.changed_nothing(&before, &expected);
            after.check(after.end == End::Signal(signal) && is_whole, &scene, (signal, point));
        }
        assert!(jobs_cut_short > 0, "`{}` always ended before its signal", scene.arguments());
    }
}

fn grow(path: &Path) {
    File::options().append(true).open(path).unwrap().write_all(b"later\n").unwrap();
}

fn shrink(path: &Path) {
    File::options().write(true).open(path).unwrap().set_len(5000).unwrap();
}

fn replace(path: &Path) {
    let other = path.with_extension("new");
    fs::write(&other, urls(3, 3000)).and_then(|()| fs::rename(&other, path)).unwrap();
}

/// As a log that is rotated by copying and cutting, and grows back.
fn write_anew(path: &Path) {
    fs::write(path, urls(3, 3000)).unwrap();
}

fn edit_in_place(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    let later = file.metadata().unwrap().modified().unwrap() + std::time::Duration::from_secs(1);
    file.write_all_at(&b"edited\n".repeat(9000), 2000).unwrap();
    // The clock of file times may not have moved on yet.
    file.set_modified(later).unwrap();
}

const CHANGES: [fn(&Path); 5] = [grow, shrink, replace, write_anew, edit_in_place];

/// Makes each of `changes`, an index into [`CHANGES`] and a file, at a random read of that file.
fn change_in_turn(scene: &Scene, changes: &[(usize, &str)], cause: &str, rng: &mut Rng) {
    let (before, (expected, kinds)) = (scene.files_before(), scene.rehearse(2));
    for &(index, name) in changes {
        // The first two reads pin the file.
        let reads = (libc::SYS_pread64, name.to_string());
        let point = (&reads, rng.usize(2..kinds[&reads].1));
        let mut after = scene.run_with_fault(2, point, |_, folder, is_first| {
            is_first.then(|| CHANGES[index](&folder.join(name)));
            Fate::Proceed
        });
        let original = &before[Path::new(name)];
        let changed = after.files.insert(name.into(), original.clone()).unwrap();
        assert!(changed != *original, "change {index} left {name} as it was");
        let holds = match index {
            0 => after.succeeded_with(&expected),
            _ => {
                after.stderr.starts_with(&format!("hashfold: {name}:"))
                    && after.failed_with(&[cause])
                    && after.changed_nothing(&before, &expected)
            }
        };
        after.check(holds, scene, (index, point));
    }
}

#[test]
fn an_input_that_changes_gives_its_first_content_or_an_error() {
    let mut rng = Rng::with_seed(3);
    for command in COMMANDS {
        let mut changes: Vec<_> = (0..4).flat_map(|index| [(index, "a"), (index, "b")]).collect();
        // An edit is given a second to turn out an append, so few are tried.
        changes.extend((rng.u8(..3) == 0).then_some((4, "a")));
        let scene = Scene::of_lines(&format!("{command} -m 1M -o out a b"), 2000);
        change_in_turn(&scene, &changes, ": the file", &mut rng);
    }
}

#[test]
fn a_compressed_or_loaded_input_that_changes_gives_no_wrong_result() {
    let (mut rng, load) = (Rng::with_seed(4), scene::spilled().pop().unwrap());
    for scene in [load, Scene::of_compressed("uniq -m 4M -o out a")] {
        change_in_turn(&scene, &[0, 1, 2, 3, 4].map(|index| (index, "a")), ": the file", &mut rng);
    }
}
