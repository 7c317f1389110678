//! GNU sort's keys and options, against GNU sort itself.

use std::fs;
use std::process::Command as Process;

use bstr::ByteSlice;
use fastrand::Rng;
use hashfold::{ErrorKind, GnuKeys, Job, Key, Sort};

use crate::check::{Case, assert_same};
use crate::model::Command;
use crate::setup::{MIB, Setup, Source};
use crate::texts::*;

const WORDS: &str = "0 00 -0 1 01 -1 +1 2 10 1.0 1. .5 -.5 0.50 1,000 1e3 1E-3 1e 0x10 0x1.8p1 0x inf -inf \
    Infinity 1e5000 1e-5000 4e-4950 12345678901234567890123 12345678901234567890124 -99999999999999999999.5 \
    0.1 0.10000000000000000000001 1K 1k 2M 1024K 1.5G 0K -1K -2M 5.K 1m 1Y 1.9 1.10 1.0~rc1 1.0a v1.2 \
    a-1.tar.gz a-1.2.tar.gz a.b~ a0 a A b B _ . .. .a .a.b ~ - é Jan feb DEC junk \x01 \x7f";

fn text(rng: &mut Rng, terminator: &str) -> Vec<u8> {
    let gaps = [
        " ",
        " ",
        "  ",
        "\t",
        ",",
        ",",
        ", ",
        ":",
        "",
        if terminator == "\0" { "\n" } else { "\r" },
    ];
    let all: Vec<_> = WORDS.split(' ').collect();
    let words: Vec<_> = (0..pick(rng, &[4, 12, 80])).map(|_| pick(rng, &all)).collect();
    let mut text = format!("start{terminator}");
    for _ in 0..pick(rng, &[20, 20, 60, 60, 400]) {
        text += pick(rng, &["", "", "", " ", ",", &" ".repeat(61)]);
        (0..rng.usize(..5)).for_each(|_| text.extend([pick(rng, &words), pick(rng, &gaps)]));
        text += terminator;
    }
    text.into()
}

fn letters(rng: &mut Rng, choices: &str) -> String {
    let count = pick(rng, &[0, 0, 0, 1, 1, 1, 1, 2, 3]);
    (0..count).map(|_| char::from(pick(rng, choices.as_bytes()))).collect()
}

fn key(rng: &mut Rng) -> String {
    let mut position = |least_byte| {
        let byte =
            if rng.u8(..4) == 0 { format!(".{}", rng.u8(least_byte..4)) } else { String::new() };
        format!("{}{byte}", rng.u8(1..4))
    };
    let (start, end) = (position(1), position(0));
    let start = start + &letters(rng, "bbdfghiMnnrrVV");
    if rng.u8(..4) == 0 {
        start
    } else {
        format!("{start},{end}{}", if rng.bool() { letters(rng, "bfnr") } else { String::new() })
    }
}

#[test]
fn random_flags_give_the_bytes_of_gnu_sort() {
    let (file, mut cases, mut spilled) = (tempfile::NamedTempFile::new().unwrap(), 0, 0);
    for_seeds(0..3000, |rng| {
        let keys = GnuKeys {
            keys: (0..pick(rng, &[0, 1, 1, 2, 3])).map(|_| key(rng)).collect(),
            options: letters(rng, "bdfghiMnV"),
            separator: pick(rng, &[None, None, Some(b','), Some(b' ')]),
            stable: rng.u8(..3) == 0,
        };
        let (how, is_zero) =
            (Sort { unique: rng.u8(..4) == 0, reverse: rng.u8(..3) == 0 }, rng.u8(..8) == 0);
        let switches = [(keys.stable, 's'), (how.unique, 'u'), (how.reverse, 'r'), (is_zero, 'z')];
        let switches = switches.iter().filter(|it| it.0).map(|it| it.1).chain(keys.options.chars());
        let mut flags: Vec<_> = switches.map(|letter| format!("-{letter}")).collect();
        flags.extend(keys.keys.iter().map(|key| format!("-k{key}")));
        flags.extend(keys.separator.map(|byte| format!("-t{}", char::from(byte))));

        let text = text(rng, if is_zero { "\0" } else { "\n" });
        fs::write(&file, &text).unwrap();
        let gnu =
            Process::new("sort").args(&flags).arg(file.path()).env("LC_ALL", "C").output().unwrap();
        let job = Job::new().key(Key::Gnu(keys)).raw(true).zero_terminated(is_zero);
        let setup = match rng.u8(..16) {
            0 => Setup::any(rng, text.len()),
            1..6 => Setup { threads: 1, ..Setup::tight(rng, 20 * text.len()) },
            _ => Setup { threads: 1, ..Setup::plain(MIB, Source::File) },
        };
        let context = format!("sort {flags:?}\n{:?}", gnu.stderr.as_bstr());
        match Case::opaque(&job, &[&text]).run(Command::Sort(how), &setup) {
            Ok((output, stats)) => {
                assert_same(&output, &gnu.stdout, &context);
                cases += 1;
                spilled += u64::from(stats.spilled_bytes > 0);
                let (check, setup) = (Command::CheckOrder(how), Setup::plain(MIB, Source::Pipe));
                assert_eq!(
                    job.run(check, hashfold::Inputs::new().reader("in", &text[..]), Vec::new())
                        .is_ok(),
                    output == text
                );
                Case::opaque(&job, &[&output]).succeed(check, &setup);
            }
            Err(error) => assert!(
                error.kind() == ErrorKind::Usage && gnu.status.code() == Some(2),
                "{error}\n{context}"
            ),
        }
    });
    assert!(spilled > cases / 100, "{spilled} of {cases}");
}
