//! Keys from fields and patterns, the options that change any key, and weights.

use fastrand::Rng;
use hashfold::{ErrorKind, Job, Key};

use crate::check::{Case, fails, writes};
use crate::model::*;
use crate::setup::{MIB, Setup, Source};
use crate::texts::*;

pub fn any_rules(rng: &mut Rng) -> Rules {
    Rules { ignore_case: rng.bool(), trim: rng.bool(), skip_empty: rng.bool(), ..Rules::default() }
}

/// Two inputs of jumbled lines. Each starts with `first`, so that some record has the key.
fn documents(rng: &mut Rng, first: &str, parts: impl Fn(&[u8]) -> Parts) -> Vec<Document> {
    let texts = ["a", "A", "1", "23", " ", " ", "\t", ",", ",", "→", "\\", "É", "Σ", "İ", "\u{a0}"];
    let mut pieces: Vec<_> = texts.iter().map(|text| text.as_bytes()).collect();
    pieces.extend([&b"\xe9"[..], b"\xe2", b"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"]);
    let mut document = || {
        let mut lines = vec![first.into()];
        lines.extend((0..150).map(|_| jumble(rng, &pieces, 7)));
        Document::keyed(&save(rng, &lines), &parts)
    };
    vec![document(), document()]
}

#[test]
fn cleaned_lines_match_the_model() {
    for_seeds(0..12, |rng| {
        let documents = documents(rng, "a", one_part);
        Case::new(Job::new(), any_rules(rng), documents).check_all(rng);
    });
}

#[test]
fn fields_match_the_model() {
    for_seeds(100..124, |rng| {
        let delimiter = pick(rng, &[None, None, Some(','), Some('\t'), Some(' '), Some('→')]);
        let numbers: Vec<_> =
            (0..rng.usize(1..=3)).map(|_| pick(rng, &[1, 2, 3, -1, -2])).collect();
        let first = ["a", "b", "c"].join(&delimiter.unwrap_or(' ').to_string());
        let documents = documents(rng, &first, |line| fields(line, delimiter, &numbers));
        let job = delimiter.into_iter().fold(Job::new().key(Key::Fields(numbers)), Job::delimiter);
        let rules = Rules { blank_is_missing: true, ..any_rules(rng) };
        Case::new(job, rules, documents).check_all(rng);
    });
}

#[test]
fn a_pattern_matches_the_model() {
    for_seeds(200..206, |rng| {
        let documents = documents(rng, "a,b", |line| {
            if line.contains(&b',') { fields(line, Some(','), &[1, 2]) } else { vec![None] }
        });
        let job = Job::new().key(Key::Regex("(?-u)^([^,]*),([^,]*)".into()));
        Case::new(job, any_rules(rng), documents).check_all(rng);
    });
}

#[test]
fn a_pattern_gives_its_groups_or_its_match() {
    let job = |pattern: &str| Job::new().key(Key::Regex(pattern.into()));
    let stats = writes(&job("[0-9]+"), COUNT, &["a12 3\n12\nnone\n"], "2\t12\n");
    assert_eq!(stats.notices, ["1 record has no key"]);
    writes(&job("(a)|(b)"), COUNT, &["a\nb\nab\n"], "2\ta\t\n1\t\tb\n");
    writes(&job("=(.*)$"), COUNT, &[b"k=caf\xe9\r\nk=\xc3\xa9\n"], b"1\tcaf\xe9\n1\t\xc3\xa9\n");
    writes(&job("([a-z]+)=(?<n>[0-9]+)").weight("n"), COUNT, &["a=2\nb=9\na=3\n"], "9\tb\n5\ta\n");
    fails(&job("z"), COUNT, &["a\nb\n"], "no record matches");
}

#[test]
fn parts_do_not_run_together() {
    let job = Job::new().key(Key::Fields(vec![1, 2])).delimiter(',');
    writes(
        &job,
        COUNT,
        &["1,23\n12,3\na\t,b\na,\tb\n"],
        "1\t1\t23\n1\t12\t3\n1\ta\t\\tb\n1\ta\\t\tb\n",
    );
}

#[test]
fn weights_match_the_model() {
    for_seeds(300..310, |rng| {
        let (keys, most) = (pick(rng, &[3, 4000]), pick(rng, &[1, 300, 1 << 50]));
        let weights: Vec<_> = (0..5000).map(|_| rng.u64(..=most)).collect();
        let text: String =
            weights.iter().map(|weight| format!("{weight} k{}\n", rng.u32(..keys))).collect();
        let mut document = Document::keyed(text.as_bytes(), |line| fields(line, None, &[2]));
        document.records.iter_mut().zip(weights).for_each(|(record, it)| record.weight = it);
        let jobs = [Job::new().key(Key::Fields(vec![-1])).weight("1"), Job::new().counted(true)];
        for job in jobs {
            Case::new(job, Rules::default(), vec![document.clone()]).check_each(&RANKINGS, rng);
        }
    });
}

#[test]
fn overflow_is_an_error_only_within_one_key() {
    let (job, most) = (Job::new().counted(true), u64::MAX);
    let filler: String = (0..3000).map(|key| format!("1\t{key}\n")).collect();
    for command in [COUNT, top(1)] {
        fails(&job, command, &[format!("{most}\ta\n1\ta\n")], "past the limit");
        fails(&job, command, &[format!("{most}\ta\n{filler}1\ta\n")], "past the limit");
    }
    let full = format!("{most}\ta\n{most}\tb\n");
    writes(&job, COUNT, &[&full], &full);
    writes(&job, top(1), &[&full], format!("{most}\ta\n"));
}

#[test]
fn a_weight_must_be_a_whole_number() {
    let job = Job::new().key(Key::Fields(vec![1])).weight("2");
    for weight in ["-1", "1.5", "x", "18446744073709551616"] {
        fails(&job, COUNT, &[format!("a 1\na {weight}\n")], "in0:2: the weight");
    }
    let stats = writes(&job.skip_bad(true), COUNT, &["a 1\na x\na 4\n"], "5\ta\n");
    assert_eq!(stats.bad_records, 1);
}

#[test]
fn counted_takes_all_after_one_separator() {
    let job = Job::new().counted(true);
    let days = ["      2  a b\n      1 \n", "3\t a b\n4\tx\\ty\tz\r\n1\t\n"];
    writes(&job, COUNT, &days, "5\t a b\n4\tx\\ty\tz\n2\t\n");
    fails(&job, COUNT, &["1\ta\ntea\n"], "in0:2: expected a count");
}

#[test]
fn a_key_that_no_record_has_is_an_error() {
    let job = Job::new().key(Key::Fields(vec![2]));
    for command in commands(1) {
        fails(&job, command, &["a\nb\n"], "no record has");
    }
    for (command, inputs) in SET_OPERATIONS.into_iter().zip([2, 7, 3, 7]) {
        for lacking in [0, inputs - 1] {
            let mut texts = vec!["a b\n"; inputs];
            texts[lacking] = "a\n";
            fails(&job, command, &texts, &format!("in{lacking}: no record has"));
        }
    }
}

#[test]
fn options_that_make_no_sense_are_usage_errors() {
    let field = Job::new().key(Key::Fields(vec![1]));
    for (job, command) in [
        (Job::new().key(Key::Fields(vec![0])), COUNT),
        (Job::new().key(Key::Fields(vec![])), COUNT),
        (Job::new().key(Key::Regex("(".into())), COUNT),
        (Job::new().key(Key::Json(vec!["a..b".into()])), COUNT),
        (Job::new().weight("1"), COUNT),
        (Job::new().delimiter(','), COUNT),
        (Job::new(), SET_OPERATIONS[0]),
        (field.clone().counted(true), COUNT),
        (field.weight("2"), UNIQ),
    ] {
        let run = Case::opaque(&job, &["1 2\n"]).run(command, &Setup::plain(MIB, Source::File));
        assert_eq!(run.unwrap_err().kind(), ErrorKind::Usage);
    }
}

#[test]
fn every_capital_is_lower_cased_beside_letters_that_grow_and_shrink() {
    let capitals = ('\0'..=char::MAX).filter(|&letter| !letter.to_lowercase().eq([letter]));
    let text: String = capitals.map(|it| format!("İ{it}\u{212a}Σ {it}Ⱥ{it}Σ{it}\n")).collect();
    let rules = Rules { ignore_case: true, ..Rules::default() };
    let case = Case::new(Job::new(), rules, vec![Document::lines(text.as_bytes())]);
    case.check(COUNT, &Setup::any(&mut fastrand::Rng::with_seed(1), case.bytes()));
}
