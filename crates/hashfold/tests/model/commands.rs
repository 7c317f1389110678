//! Every command on whole lines, small and awkward.

use fastrand::Rng;
use hashfold::{Format, Inputs, Job};

use crate::check::{Case, fails, writes};
use crate::model::*;
use crate::setup::{MIB, Setup, Source};
use crate::texts::*;

/// Some inputs that share keys. One may be empty.
fn awkward_texts(rng: &mut Rng, inputs: usize) -> Vec<Vec<u8>> {
    let count = pick(rng, &[1, 5, 40, 400]);
    let keys = awkward_keys(rng, count);
    let text = |_| {
        let count = pick(rng, &[0, 1, 2, 10, 10, 70, 70, 300]);
        let lines = draw(rng, &keys, count);
        save(rng, &lines)
    };
    (0..inputs).map(text).collect()
}

#[test]
fn lines_match_the_model() {
    for_seeds(0..40, |rng| {
        let inputs = rng.usize(1..=3);
        Case::lines(&awkward_texts(rng, inputs)).check_all(rng);
    });
}

#[test]
fn raw_and_zero_terminated_lines_match_the_model() {
    for_seeds(100..116, |rng| {
        let rules = Rules { zero_terminated: rng.bool(), ..Rules::default() };
        let terminator = if rules.zero_terminated { 0 } else { b'\n' };
        let texts = awkward_texts(rng, 2);
        // Without NULs, a whole text would be one record, and too long for a tight plan.
        let cut = |text: &Vec<u8>| text[..text.len().min(4000)].to_vec();
        let documents = texts.iter().map(|text| Document::raw(&cut(text), terminator)).collect();
        Case::new(Job::new().raw(true), rules, documents).check_all(rng);
    });
}

#[test]
fn set_operations_take_two_to_ten_inputs() {
    for_seeds(200..227, |rng| {
        let (inputs, keys) = (rng.usize(2..=10), pick(rng, &[5, 100, 1500]));
        let texts: Vec<_> = (0..inputs).map(|_| flat(rng, 2 * keys, keys)).collect();
        Case::lines(&texts).check_each(&SET_OPERATIONS, rng);
    });
}

#[test]
fn intersect_takes_more_inputs_than_a_state_has_bits() {
    for_seeds(300..304, |rng| {
        let inputs = pick(rng, &[65, 66, 66, 80]);
        // Each input lacks a key of its own, and has some twice.
        let text = |input: usize| urls((0..150).chain(90..110).filter(|&key| key != input + 40));
        let case = Case::lines(&(0..inputs).map(text).collect::<Vec<_>>());
        for command in SET_OPERATIONS {
            let setup = Setup::tight(rng, case.bytes());
            case.check(command, &setup);
            case.check(command, &Setup::plain(3 * MIB, Source::Pipe));
            case.check(command, &setup.in_stages(rng, case.bytes()));
        }
    });
}

#[test]
fn inputs_with_next_to_nothing_match_the_model() {
    let texts: [&[u8]; 7] = [b"", b"\n", b"\r\n", b"a", BOM, b"\xef\xbb\xbfa", b"\n\na\r"];
    let rng = &mut Rng::with_seed(1);
    for (index, text) in texts.into_iter().enumerate() {
        Case::lines(&[text]).check_all(rng);
        Case::lines(&[text, texts[(index + 3) % texts.len()]]).check_all(rng);
    }
}

#[test]
fn a_byte_order_mark_is_written_even_if_its_input_has_no_records() {
    for command in UNIQS {
        writes(&Job::new(), command, &["\u{feff}", "a\n"], "\u{feff}a\n");
    }
}

#[test]
fn many_inputs_match_the_model() {
    let rng = &mut Rng::with_seed(2);
    let texts: Vec<_> = (0..60).map(|index| flat(rng, index % 7 * 5, 50)).collect();
    Case::lines(&texts).check_all(rng);
}

#[test]
fn sort_keeps_the_order_of_lines_that_differ_only_in_their_ends() {
    let text = ["b\r\na\nb\na\r\nb\r\na"];
    writes(&Job::new(), SORT, &text, "a\na\r\na\nb\r\nb\nb\r\n");
    writes(&Job::new(), sort(false, true), &text, "b\r\nb\nb\r\na\na\r\na\n");
    writes(&Job::new(), sort(true, false), &text, "a\nb\r\n");
}

#[test]
fn lines_that_end_in_cr_alone_are_refused_unless_raw() {
    fails(&Job::new(), COUNT, &["a\rb\ra\r"], "end in CR alone");
    fails(&Job::new(), UNIQ, &["a\rb\r".repeat(20_000)], "end in CR alone");
    writes(&Job::new().raw(true), COUNT, &["a\rb"], "1\ta\rb\n");
}

#[test]
fn an_iterator_key_may_hold_line_ends() {
    let (keys, mut output) = (["a\nb", "a\r", "", "a\nb", "a"], Vec::new());
    let ranking = Job::new().memory(MIB).count(Inputs::new().keys(keys)).unwrap();
    assert_eq!((ranking.total(), ranking.largest_count()), (5, 2));
    ranking.write(Format::Tsv, &mut output).unwrap();
    assert_eq!(output, b"2\ta\nb\n1\t\n1\ta\n1\ta\r\n");
}

#[test]
fn input_bytes_are_counted_once_however_many_passes_there_are() {
    let rng = &mut Rng::with_seed(3);
    let case =
        Case::lines(&[[BOM, &flat(rng, 3000, 9000), b"end"].concat(), flat(rng, 2000, 9000)]);
    for command in commands(2) {
        let sources = vec![pick(rng, &[Source::File, Source::Pipe, Source::Gzip])];
        let stats = case.check(command, &Setup { sources, ..Setup::tight(rng, case.bytes()) });
        assert_eq!(stats.input_bytes, case.bytes() as u64, "{command:?}");
    }
}
