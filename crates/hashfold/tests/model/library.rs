//! What only the library has: errors with fields, rows and records in code, closures, cancellation.

use std::error::Error as _;
use std::io::{self, Read};
use std::path::Path;

use bstr::ByteSlice;
use fastrand::Rng;
use hashfold::{Cancellation, EachRecord, ErrorKind, Inputs, Job, Keep, Key, Matches, Sort, Spec};

use crate::check::Case;
use crate::model::*;
use crate::setup::{KIB, MIB, Setup};
use crate::texts::*;

fn columns(names: &[&str]) -> Job {
    Job::new().key(Key::Columns(names.iter().map(|&name| name.into()).collect()))
}

fn text(text: &str) -> Inputs<'_> {
    Inputs::new().reader("in", text.as_bytes())
}

#[test]
fn an_error_has_its_file_its_line_and_its_cause() {
    let error = columns(&["k"]).count(text("k\n1\n1,2\n")).err().unwrap();
    assert_eq!((error.file(), error.line()), (Some(Path::new("in")), Some(3)));
    assert!(error.to_string().contains("`Job::") && !error.to_string().contains("--"), "{error}");

    let cause = |error: hashfold::Error| {
        error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind()
    };
    let missing = Job::new().count(Inputs::paths(["no/such"])).err().unwrap();
    assert_eq!((missing.file(), missing.line()), (Some(Path::new("no/such")), None));
    assert_eq!(cause(missing), io::ErrorKind::NotFound);
    let refuse = EachRecord::new(|_| Err(io::ErrorKind::TimedOut.into()));
    assert_eq!(
        cause(Job::new().uniq(text("a"), Keep::First, refuse).unwrap_err()),
        io::ErrorKind::TimedOut
    );
}

#[test]
fn a_ranking_iterates_in_the_order_that_it_is_written() {
    for_seeds(0..6, |rng| {
        let lines = [flat(rng, 5000, 3000), b"a\\tb\tc\n".to_vec()].concat();
        let job = Setup::tight(rng, lines.len()).apply(&Job::new());
        let (inputs, mut written) = (|| Inputs::new().reader("in", &lines[..]), Vec::new());
        job.run(COUNT, inputs(), &mut written).unwrap();
        let rows = job.count(inputs()).unwrap().into_iter().flat_map(|row| {
            let row = row.unwrap();
            assert!(row.parts().eq([row.key()]));
            [format!("{}\t", row.count()).as_bytes(), row.key(), b"\n"].concat()
        });
        assert!(rows.eq(written));
    });
}

#[test]
fn a_rows_parts_have_no_escapes() {
    let table = "a,b,c\n\"x\ty\",\"\\t\r\n\",\n";
    for job in [columns(&["a", "b", "c"]), Job::new().csv(true)] {
        let row = job.count(text(table)).unwrap().into_iter().next().unwrap().unwrap();
        assert_eq!(row.parts().collect::<Vec<_>>(), [&b"x\ty"[..], b"\\t\r\n", b""]);
    }
}

fn records(job: &Job, command: Command, inputs: Inputs<'_>) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    let output = EachRecord::new(|record| {
        records.push(record.to_vec());
        Ok(())
    });
    match command {
        Command::Uniq(keep) => job.uniq(inputs, keep, output),
        Command::Intersect(matches) => job.intersect(inputs, matches, output),
        Command::Diff(matches) => job.diff(inputs, matches, output),
        Command::Sort(how) => job.sort(inputs, how, output),
        _ => panic!("it writes no records"),
    }
    .unwrap();
    records
}

#[test]
fn a_callback_gets_the_records_that_would_be_written() {
    for_seeds(10..14, |rng| {
        let long = |len| [vec![b'x'; len], b"\r\n\n".to_vec()].concat();
        let texts = [(); 2]
            .map(|()| [flat(rng, 900, 700), long(rng.usize(..3 * KIB)), flat(rng, 9, 99)].concat());
        let job = Job::new().ignore_case(rng.bool());
        for command in [&UNIQS[..], &SORTS, &SET_OPERATIONS].concat() {
            let (job, mut written) = (Setup::tight(rng, 50 * KIB).apply(&job), Vec::new());
            let inputs = || Inputs::new().reader("a", &texts[0][..]).reader("b", &texts[1][..]);
            job.run(command, inputs(), &mut written).unwrap();
            assert!(written.lines().eq(records(&job, command, inputs())), "{command:?}");
        }
    });
}

#[test]
fn a_callback_gets_no_header_bracket_or_line_end() {
    let json = Job::new().key(Key::Json(vec!["k".into()]));
    for command in [UNIQ, SORT] {
        let rows = records(&columns(&["k"]), command, text("\u{feff}k,v\r\n1,\"a\nb\"\r\n2,c"));
        assert_eq!(rows, [&b"1,\"a\nb\""[..], b"2,c"]);
        assert_eq!(
            records(&json, command, text("[\n {\"k\":1} ,\n {\"k\":2}\n]")),
            [b"{\"k\":1}", b"{\"k\":2}"]
        );
        assert_eq!(
            records(&Job::new(), command, Inputs::new().keys(["", "a\r\n"])),
            [&b""[..], b"a\r\n"]
        );
    }
}

#[test]
fn a_closure_as_key_matches_the_model() {
    fn key(line: &[u8]) -> Option<Vec<u8>> {
        (line.len() % 5 != 1).then(|| line.iter().rev().skip(1).copied().collect())
    }
    for_seeds(20..26, |rng| {
        let keys = awkward_keys(rng, 80);
        let mut document = || {
            let lines = draw(rng, &keys, 200);
            Document::keyed(&save(rng, &lines), |line| vec![key(line)])
        };
        let documents = vec![document(), document()];
        let rules = Rules { ignore_case: rng.bool(), trim: rng.bool(), ..Rules::default() };
        Case::new(Job::new().key_fn(|line| key(line).map(Into::into)), rules, documents)
            .check_all(rng);
    });
}

#[test]
fn a_closures_key_past_the_limit_is_refused() {
    let job = Job::new().memory(MIB).key_fn(|line| Some(line.repeat(MIB).into()));
    let error = job.count(text("\nx\n")).err().unwrap();
    assert!(error.line() == Some(2) && error.to_string().contains("too long"), "{error}");
}

/// Cancels the job once it has been read to its end.
struct Cancelling(Cancellation);

impl Read for Cancelling {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.cancel();
        Ok(0)
    }
}

#[test]
fn a_cancelled_job_ends_in_any_phase() {
    let (lines, rng) = (urls(0..5000), &mut Rng::with_seed(1));
    for command in commands(2) {
        let switch = Cancellation::default();
        let job = Setup::tight(rng, lines.len()).apply(&Job::new().cancellation(switch.clone()));
        let inputs = Inputs::new().reader("a", lines.chain(Cancelling(switch))).keys(["b"]);
        let error = job.run(command, inputs, io::sink()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled, "{command:?}");
    }
    let switch = Cancellation::default();
    let job = Setup::tight(rng, lines.len()).apply(&Job::new().cancellation(switch.clone()));
    let mut rows = job.count(Inputs::new().reader("a", &lines[..])).unwrap().into_iter();
    assert!(rows.next().unwrap().is_ok());
    switch.cancel();
    assert_eq!(rows.last().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);

    let cancel = EachRecord::new(|_| unreachable!("the job has been cancelled"));
    assert!(job.sort(text("a\n"), Sort::default(), cancel).is_err());
}

#[test]
fn a_spec_reads_back_and_refuses_what_it_cannot_hold() {
    let job = columns(&["k"]).memory(MIB).null("NA").delimiter(';');
    let json = serde_json::to_string(&Spec::new(Command::Diff(Matches::All), job)).unwrap();
    let Spec { command, job, .. } = serde_json::from_str(&json).unwrap();
    let (inputs, mut rows) =
        (text("k;v\nNA;1\n2;2\n3;3\n").reader("b", &b"k\n2\nNA\n"[..]), Vec::new());
    job.run(command, inputs, &mut rows).unwrap();
    assert_eq!(rows, b"k;v\nNA;1\n3;3\n");

    assert!(serde_json::from_str::<Spec>(&json.replace("delimiter", "delimeter")).is_err());
    assert!(serde_json::to_string(&Job::new().key_fn(|line| Some(line.into()))).is_err());
}

#[test]
#[cfg(target_os = "linux")]
fn a_failed_write_names_its_file() {
    let full = hashfold::OutputFile::create("/dev/full").unwrap();
    let error = Job::new().run(UNIQS[0], Inputs::new().keys(["a"]), full).unwrap_err();
    assert_eq!((error.kind(), error.file()), (ErrorKind::Output, Some("/dev/full".as_ref())));
}

#[test]
fn jobs_and_inputs_can_be_debugged() {
    let shown = format!("{:?}", (Job::new().memory(1 << 20), Inputs::paths(["a.txt"]).stdin()));
    assert!(shown.contains("memory: Some(1048576)") && shown.contains(r#"["a.txt", "-"]"#));
}
