//! Inputs past the budget: that results hold, and that jobs spill when they must and only then.

use fastrand::Rng;
use hashfold::{Job, Key, Matches};

use crate::check::Case;
use crate::model::*;
use crate::setup::{KIB, MIB, Setup, Source};
use crate::texts::*;

#[track_caller]
fn check_tight(case: &Case, commands: &[Command], rng: &mut Rng) {
    for &command in commands {
        let setup = Setup::tight(rng, case.bytes());
        case.check(
            command,
            &if rng.u8(..3) == 0 { setup.in_stages(rng, case.bytes()) } else { setup },
        );
    }
}

#[test]
fn every_command_spills_under_a_tight_plan() {
    for_seeds(0..2, |rng| {
        let case = Case::lines(&[flat(rng, 15_000, 12_000), flat(rng, 15_000, 12_000)]);
        for command in commands(2) {
            let setup = Setup::tight(rng, case.bytes());
            assert!(case.check(command, &setup).spilled_bytes > 0, "{command:?} {setup:?}");
        }
    });
}

#[test]
fn every_command_spills_under_the_least_budget() {
    let rng = &mut Rng::with_seed(1);
    let case = Case::lines(&[flat(rng, 60_000, 50_000), flat(rng, 60_000, 50_000)]);
    for command in [&[COUNT, DUPS, locate(2), SORT], &UNIQS[..], &SET_OPERATIONS].concat() {
        let setup = Setup::plain(MIB, pick(rng, &[Source::File, Source::Pipe, Source::Gzip]));
        assert!(case.check(command, &setup).spilled_bytes > 0, "{command:?} {setup:?}");
    }
}

#[test]
fn colliding_keys_spill_and_stay_apart() {
    for_seeds(10..12, |rng| {
        let case = Case::lines(&[flat(rng, 1200, 1500), flat(rng, 600, 1500)]);
        for command in commands(2) {
            let setup = Setup { hash_mask: 0, ..Setup::tight(rng, case.bytes()) };
            case.check(command, &setup);
            case.check(command, &setup.in_stages(rng, case.bytes()));
        }
    });
}

#[test]
fn any_shape_of_input_matches_the_model() {
    let rng = &mut Rng::with_seed(2);
    let keys = awkward_keys(rng, 3000);
    let (awkward, few) = (draw(rng, &keys, 4000), draw(rng, &keys[..3], 4000));
    let prefixed = |_| format!("{}{}\n", "/".repeat(300), rng.u16(..1500));
    let shapes = [
        (0..1500).map(prefixed).collect::<String>().into_bytes(),
        skewed(rng, 10_000),
        sorted(&skewed(rng, 10_000)),
        urls((0..10_000).chain(20..60)),
        b"same\n".repeat(20_000),
        b"same\r\nsame\n\n".repeat(7000),
        save(rng, &awkward),
        save(rng, &few),
    ];
    for text in shapes {
        let other = [&text[..text.len() / 3], b"\n"].concat();
        check_tight(&Case::lines(&[text, other]), &commands(2), rng);
    }
}

#[test]
fn records_spill_apart_from_their_keys() {
    for_seeds(20..22, |rng| {
        let mut document = || {
            let line = |index| match rng.u8(..20) {
                0 => format!("{index}\n"),
                _ => format!("{index} key{}\n", rng.u16(..9000)),
            };
            let text: String = (0..10_000).map(line).collect();
            Document::keyed(text.as_bytes(), |line| {
                vec![line.split(|&byte| byte == b' ').nth(1).map(<[u8]>::to_vec)]
            })
        };
        let job = Job::new().key(Key::Fields(vec![2]));
        let case = Case::new(job, Rules::default(), vec![document(), document()]);
        check_tight(&case, &commands(2), rng);
    });
}

#[test]
fn records_of_a_sixteenth_of_the_budget_work() {
    for_seeds(30..33, |rng| {
        let mut text = || {
            let line = |_| match rng.u8(..20) {
                0 => {
                    let len = pick(rng, &[MIB / 16, MIB / 16, 20 * KIB, 4 * KIB]);
                    [vec![b'X'; len - 1], vec![rng.u8(b'a'..b'e')]].concat()
                }
                _ => rng.u8(..).to_string().into_bytes(),
            };
            let lines: Vec<_> = (0..400).map(line).collect();
            Document::lines(&save(rng, &lines))
        };
        let documents = vec![text(), text()];
        let rules = Rules { ignore_case: rng.bool(), ..Rules::default() };
        let case = Case::new(Job::new(), rules, documents);
        for command in commands(2) {
            let source = pick(rng, &[Source::File, Source::Pipe, Source::Gzip, Source::Keys]);
            case.check(command, &Setup::plain(MIB, source));
        }
    });
}

#[test]
fn top_of_skewed_files_spills_nothing() {
    let text = skewed(&mut Rng::with_seed(3), 200_000);
    let (case, setup) = (Case::lines(&[&text]), Setup::plain(MIB, Source::File));
    for rows in [1, 10, 100] {
        assert_eq!(case.check(top(rows), &setup).spilled_bytes, 0, "{rows} rows");
    }
    case.check(top(10), &Setup::plain(MIB, Source::Pipe));

    // A sample of sorted input misses the winners whose lines lie between two of its blocks.
    let case = Case::lines(&[sorted(&text)]);
    assert_eq!(case.check(top(10), &setup).spilled_bytes, 0);
    case.check(top(100), &setup);
}

#[test]
fn top_finds_winners_that_a_sample_misses() {
    let rng = &mut Rng::with_seed(4);
    let text = [skewed(rng, 100_000), b"late\n".repeat(9000)].concat();
    for source in [Source::File, Source::Gzip] {
        Case::lines(&[&text]).check(top(5), &Setup::plain(MIB, source));
    }
    let flat = Case::lines(&[flat(rng, 60_000, 5000)]);
    for rows in [1, 100, 6000, u64::MAX] {
        flat.check(top(rows), &Setup::plain(MIB, Source::File));
    }
}

#[test]
fn top_of_flat_files_keeps_few_keys_or_falls_back() {
    let setup = Setup::plain(14 * MIB, Source::File);
    let case = Case::lines(&[flat(&mut Rng::with_seed(5), 300_000, 600_000)]);
    assert_eq!(case.check(top(10), &setup).spilled_bytes, 0);

    // No key stands out here, so the counters prove nothing.
    let case = Case::lines(&[urls((0..250_000).chain((0..50_000).map(|number| number * 5)))]);
    assert!(case.check(top(10), &setup).spilled_bytes > 0);
}

#[test]
fn small_against_huge_spills_nothing() {
    let (small, huge) = (urls((0..300).map(|number| number * 500)), urls(0..100_000));
    let commands = [SET_OPERATIONS[0], SET_OPERATIONS[1], Command::Diff(Matches::All)];
    for (texts, sources) in [
        ([&small, &huge], [Source::File, Source::File]),
        ([&small, &huge], [Source::File, Source::Pipe]),
        ([&small, &huge], [Source::Pipe, Source::Gzip]),
        ([&huge, &small], [Source::File, Source::File]),
        ([&huge, &small], [Source::Pipe, Source::File]),
        ([&huge, &small], [Source::File, Source::Pipe]),
    ] {
        let case = Case::lines(&texts);
        let setup = Setup { sources: sources.to_vec(), ..Setup::plain(MIB, Source::File) };
        for command in commands {
            let spilled = case.check(command, &setup).spilled_bytes;
            assert_eq!(spilled, 0, "{command:?} {sources:?}, A of {} bytes", texts[0].len());
        }
    }
}

#[test]
fn rare_repeats_spill_little() {
    let case = Case::lines(&[urls((0..100_000).chain(0..500))]);
    for command in [DUPS, locate(2), UNIQ] {
        let spilled = case.check(command, &Setup::plain(MIB, Source::File)).spilled_bytes;
        assert!(spilled < case.bytes() as u64 / 4, "{command:?} spilled {spilled}");
    }
}
