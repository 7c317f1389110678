//! Readers that wait, fail or panic, and outputs that fail.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use fastrand::Rng;
use hashfold::{ErrorKind, Inputs, Job, Keep};

use crate::model::*;
use crate::setup::{MIB, Setup};
use crate::texts::urls;

#[test]
fn uniq_writes_each_new_record_before_the_next_arrives() {
    let ((input, mut typed), (shown, output)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let job = thread::spawn(move || {
        Job::new().memory(MIB).uniq(Inputs::new().reader("log", input), Keep::First, output)
    });
    let mut shown = BufReader::new(shown).lines();
    for (lines, new) in [("a\n", "a"), ("a\nb\n", "b"), ("b\nc\nha", "c"), ("lf\n", "half")] {
        typed.write_all(lines.as_bytes()).unwrap();
        assert_eq!(shown.next().unwrap().unwrap(), new);
    }
    drop(typed);
    assert_eq!(job.join().unwrap().unwrap().records, 6);
}

struct Broken(fn() -> io::Error);

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(self.0())
    }
}

#[test]
fn a_reader_that_fails_or_panics_ends_the_job() {
    let (text, rng) = (urls(0..3000), &mut Rng::with_seed(1));
    for command in commands(2) {
        let job = Setup::tight(rng, text.len()).apply(&Job::new());
        let run = |broken| {
            let inputs = Inputs::new().reader("cut", text.chain(broken)).reader("whole", &text[..]);
            job.run(command, inputs, io::sink())
        };
        let error = run(Broken(|| io::Error::other("unplugged"))).unwrap_err();
        assert_eq!(error.to_string(), "cut:3001: unplugged", "{command:?}");
        assert!(catch_unwind(AssertUnwindSafe(|| run(Broken(|| panic!("on purpose"))))).is_err());
    }
}

#[test]
fn a_full_output_is_an_error() {
    let (text, rng) = (urls(0..3000), &mut Rng::with_seed(2));
    for command in [&[COUNT, locate(1)], &UNIQS[..], &SORTS, &SET_OPERATIONS].concat() {
        let job = Setup::tight(rng, text.len()).apply(&Job::new());
        let inputs = Inputs::new().reader("all", &text[..]).reader("half", &text[..30_000]);
        let error = job.run(command, inputs, &mut [0; 9000][..]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Output, "{command:?}");
    }
}
