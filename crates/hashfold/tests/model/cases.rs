//! Small inputs that break other tools.

use std::fs;
use std::io::{self, Write};

use fastrand::Rng;
use hashfold::{ErrorKind, Inputs, Job, Key, OutputFile, Sort};
use hashfold_engine::store::Compress;

use crate::check::{Case, writes};
use crate::model::*;
use crate::setup::{MIB, Setup, Shrunk, Source};
use crate::texts::urls;

fn column_k() -> Job {
    Job::new().key(Key::Columns(vec!["k".into()]))
}

#[test]
fn a_hash_collision_drops_no_line() {
    let setup = Setup { hash_mask: 0, ..Setup::plain(MIB, Source::File) };
    assert_eq!(Case::lines(&["a\nb\na\n"]).succeed(COUNT, &setup).0, b"2\ta\n1\tb\n");
}

#[test]
fn duplicates_stay_away_after_a_spill() {
    let once: String = (1..=999).map(|number| format!("{number}\n")).collect();
    let case = Case::lines(&[once.repeat(2)]);
    for source in [Source::File, Source::Pipe] {
        let shrunk = Shrunk {
            share_bytes: 16 << 10,
            held_bytes: 0,
            page_bytes: 256,
            fan_out: 2,
            most_ranges: 2,
            range_bytes: 100,
            run_block_bytes: 512,
            compress: Compress::Always,
        };
        let plain = Setup::plain(MIB, source);
        let setup = Setup { threads: 1, block_bytes: Some(64), shrunk: Some(shrunk), ..plain };
        let (output, stats) = case.succeed(UNIQ, &setup);
        assert_eq!(output, once.as_bytes());
        assert!(stats.spilled_bytes > 0, "{source:?}");
    }
}

#[test]
fn a_last_line_does_not_join_the_next_file() {
    writes(&Job::new(), COUNT, &["k\npe", "ar\n"], "1\tar\n1\tk\n1\tpe\n");
}

#[test]
fn crlf_does_not_split_a_key() {
    writes(&Job::new(), COUNT, &["tea\r\ntea\r\ntea"], "3\ttea\n");
}

#[test]
fn a_byte_order_mark_does_not_hide_the_header() {
    writes(&column_k(), COUNT, &[b"\xef\xbb\xbf\"k\"\nv\nv\n"], "2\tv\n");
}

#[test]
fn invalid_utf8_stays_intact() {
    writes(&Job::new(), COUNT, &[b"caf\xe9\ncaf\xe8\ncaf\xe9\n"], b"2\tcaf\xe9\n1\tcaf\xe8\n");
}

#[test]
fn trailing_nuls_tell_keys_apart() {
    writes(&Job::new(), COUNT, &["a\na\0\na\0\0\n"], "1\ta\n1\ta\0\n1\ta\0\0\n");
}

#[test]
fn a_block_may_end_inside_quotes() {
    writes(&column_k(), COUNT, &["k\n\"a\nb\"\n\"a\nb\"\nb\n"], "2\ta\\nb\n1\tb\n");
}

#[test]
fn a_long_line_is_kept() {
    let long = "0".repeat(70_000);
    let case = Case::lines(&[format!("{long}\nz\nz\n")]);
    for source in [Source::File, Source::Pipe, Source::Gzip] {
        let (output, _) = case.succeed(UNIQ, &Setup::plain(2 * MIB, source));
        assert!(output == format!("{long}\nz\n").as_bytes());
    }
}

#[test]
fn output_may_replace_the_input() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("list");
    fs::write(&path, "b\na\nb\n").unwrap();
    let mut output = OutputFile::create(&path).unwrap();
    let how = Sort { unique: true, reverse: false };
    Job::new().memory(MIB).sort(Inputs::paths([&path]), how, &mut output).unwrap();
    output.commit().unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"a\nb\n");
}

/// Takes so many bytes, and then its reader has left.
struct Head(usize);

impl Write for Head {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_closed_pipe_leaves_no_temporary_files() {
    let (dir, text, rng) = (tempfile::tempdir().unwrap(), urls(0..9000), &mut Rng::with_seed(1));
    for command in [&[COUNT, locate(1), SORT], &UNIQS[..]].concat() {
        let job = Setup::tight(rng, text.len()).apply(&Job::new().temp_dir(dir.path()));
        let error = job.run(command, Inputs::new().reader("in", &text[..]), Head(100_000));
        assert_eq!(error.unwrap_err().kind(), ErrorKind::ClosedOutput, "{command:?}");
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    }
}

#[test]
fn shards_merge_into_the_true_top() {
    let shards = ["49\ta\n50\tb\n2\tc\n1\td\n", "9\ta\n1\tb\n11\tc\n10\td\n"];
    writes(&Job::new().counted(true), top(2), &shards, "58\ta\n51\tb\n");
}
