//! Bad records, records past the limit, and files that change under a job.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use fastrand::Rng;
use hashfold::{ErrorKind, Inputs, Job, Key, Result, Stats};

use crate::check::Case;
use crate::model::*;
use crate::setup::{KIB, MIB, Setup, Source};
use crate::texts::*;

/// A job, and an input for it of 3000 lines, with bad ones from `first_bad` on.
fn spoiled(is_table: bool, first_bad: usize) -> (Job, String) {
    let line = |line: usize| match (is_table, line >= first_bad && line % 3 == first_bad % 3) {
        (true, _) if line == 1 => "k\n".into(),
        (true, true) => "1,2\n".into(),
        (true, false) => format!("key{line}\n"),
        (false, true) => "{\n".into(),
        (false, false) => format!("{{\"k\":{line}}}\n"),
    };
    let key = if is_table { Key::Columns } else { Key::Json };
    (Job::new().key(key(vec!["k".into()])), (1..=3000).map(line).collect())
}

#[test]
fn the_first_bad_line_is_named() {
    for_seeds(0..8, |rng| {
        let (is_table, line) = (rng.bool(), rng.usize(2..3000));
        let (job, text) = spoiled(is_table, line);
        let mut texts = [text, spoiled(is_table, usize::MAX).1];
        let input = rng.usize(..2);
        texts.swap(0, input);
        let case = Case::opaque(&job, &texts);
        for command in commands(2) {
            case.fail(command, &Setup::any(rng, case.bytes()), &format!("in{input}:{line}: "));
        }
    });
}

#[test]
fn the_first_bad_file_is_named() {
    for_seeds(100..106, |rng| {
        let is_table = rng.bool();
        let ((job, late), (_, early)) = (spoiled(is_table, 2900), spoiled(is_table, 2));
        let case = Case::opaque(&job, &[&late, &early, &early]);
        for command in commands(1) {
            case.fail(command, &Setup::any(rng, case.bytes()), "in0:2900: ");
        }
    });
}

#[test]
fn a_record_past_the_limit_names_a_budget_that_works() {
    for source in [Source::File, Source::Pipe, Source::Gzip] {
        for len in [70 * KIB, 300 * KIB] {
            let case = Case::lines(&[format!("a\nb\n{}\nz\n", "x".repeat(len))]);
            for command in [COUNT, top(1), UNIQ, SORT] {
                let setup = Setup::plain(MIB, source);
                let message = case.fail(command, &setup, "in0:3: this record is too long");
                let budget = message.rsplit("`Job::memory` ").next().unwrap().trim_end_matches('M');
                case.check(command, &Setup::plain(budget.parse::<usize>().unwrap() * MIB, source));
            }
        }
    }
}

#[test]
fn a_long_crlf_line_is_not_taken_for_cr_lines() {
    let rng = &mut Rng::with_seed(2);
    let case = Case::lines(&["x".repeat(4 * KIB + 4) + "\r\nz\r\n"]);
    for source in [Source::File, Source::Pipe] {
        let setup = Setup { sources: vec![source], ..Setup::tight(rng, case.bytes()) };
        case.fail(COUNT, &setup, "in0:1: this record is too long");
    }
}

#[test]
fn a_record_near_the_limit_works_or_is_refused() {
    let rng = &mut Rng::with_seed(1);
    for len in 4 * KIB - 1..4 * KIB + 8 {
        let long = vec![b'x'; len];
        let text = save(rng, &[long.clone(), b"a".into(), long]);
        let case = Case::lines(&[&text, &text]);
        for command in commands(2) {
            let setup = Setup::tight(rng, case.bytes());
            if len <= 4 * KIB || case.run(command, &setup).is_ok() {
                case.check(command, &setup);
            } else {
                case.fail(command, &setup, "too long");
            }
        }
    }
}

/// Runs a command on two files, the first of which gets `change` once the job has looked at it.
fn run_changed(command: Command, change: fn(&Path), output: &mut Vec<u8>) -> Result<Stats> {
    let dir = tempfile::tempdir().unwrap();
    let paths = ["first", "second"].map(|name| dir.path().join(name));
    paths.iter().for_each(|path| fs::write(path, "a\nb\na\n").unwrap());
    let inputs = Inputs::paths(&paths);
    Job::new().memory(MIB).adjust_plan(move |_| change(&paths[0])).run(command, inputs, output)
}

#[track_caller]
fn assert_says(result: Result<Stats>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == ErrorKind::Input && error.to_string().contains(words), "{error}");
}

fn open(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

fn shrink(path: &Path) {
    open(path).set_len(2).unwrap();
}

fn replace(path: &Path) {
    let other = path.with_extension("new");
    fs::copy(path, &other).and_then(|_| fs::rename(&other, path)).unwrap();
}

fn overwrite_end(path: &Path) {
    open(path).write_all_at(b"!", fs::metadata(path).unwrap().len() - 2).unwrap();
}

#[test]
fn a_file_that_shrinks_or_is_replaced_is_an_error() {
    for command in commands(2) {
        assert_says(run_changed(command, shrink, &mut Vec::new()), "first: the file shrank");
        assert_says(run_changed(command, replace, &mut Vec::new()), "first: the file was replaced");
    }
}

#[test]
fn a_new_mode_or_link_is_no_edit() {
    let changes: [fn(&Path); 3] = [
        |path| {
            // The clock of file times moves in steps.
            std::thread::sleep(std::time::Duration::from_millis(20));
            fs::set_permissions(path, fs::metadata(path).unwrap().permissions()).unwrap();
        },
        |path| fs::set_permissions(path, PermissionsExt::from_mode(0o400)).unwrap(),
        |path| fs::hard_link(path, path.with_extension("link")).unwrap(),
    ];
    for change in changes {
        assert_eq!(run_changed(SORT, change, &mut Vec::new()).unwrap().records, 6);
    }
}

#[test]
fn a_file_that_grows_is_read_to_its_first_length() {
    for command in [&RANKINGS[..], &UNIQS, &SORTS, &SET_OPERATIONS].concat() {
        let (mut grown, mut unchanged) = (Vec::new(), Vec::new());
        run_changed(command, |path| open(path).write_all_at(b"c\n", 6).unwrap(), &mut grown)
            .unwrap();
        run_changed(command, |_| {}, &mut unchanged).unwrap();
        assert_eq!(grown, unchanged);
    }
}

/// An output that changes a file when the last pass over it has begun.
struct Meddler<'a>(&'a Path, Option<fn(&Path)>);

impl Write for Meddler<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.take().inspect(|change| change(self.0));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_file_that_changes_between_passes_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let (path, job) = (dir.path().join("log"), Job::new().memory(MIB));
    let changes: [(fn(&Path), _); 3] =
        [(overwrite_end, "changed"), (shrink, "shrank"), (replace, "was replaced")];
    for (change, words) in changes {
        for command in UNIQS {
            fs::write(&path, urls(0..9000)).unwrap();
            let output = Meddler(&path, Some(change));
            assert_says(job.run(command, Inputs::paths([&path]), output), words);
        }
    }
}
