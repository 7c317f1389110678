//! Conditions, patterns for whole records and for keys, and another key for the other inputs.

use std::collections::BTreeSet;

use fastrand::Rng;
use hashfold::{ErrorKind, Job, Key, Matches};

use crate::check::{Case, fails, writes};
use crate::model::*;
use crate::orders::*;
use crate::setup::{MIB, Setup, Source};
use crate::texts::*;

type Passes = Box<dyn Fn(&Order) -> bool>;

/// Adds a filter to a job.
fn any_filter(rng: &mut Rng, layout: Layout, job: Job) -> (Job, Passes) {
    let operator = pick(rng, &["<", "<=", ">", ">=", "=", "!="]);
    let holds = move |value: Option<i128>, other: i128| match operator {
        "!=" => value != Some(other),
        _ => value.is_some_and(|it| {
            operator.contains(['<', '=', '>'][(it.cmp(&other) as i8 + 1) as usize])
        }),
    };
    let is_typed = operator == "=" || operator == "!=" || rng.bool();
    let condition = |part, kind, value| {
        format!("{}{}{operator}{value}", layout.name(part), if is_typed { kind } else { "" })
    };
    let (who, note, negates) = (layout.name(0), layout.name(3), rng.bool());
    let not = if negates { "!" } else { "" };
    match rng.u8(..6) {
        0 => (
            job.filter(condition(1, ":num", "1.00")),
            Box::new(move |it| holds(it.amount, 10i128.pow(20))),
        ),
        1 => (
            job.filter(condition(2, ":time", "2024-05-02T03:00")),
            Box::new(move |it| holds(it.at, 51 * 60)),
        ),
        2 => (
            job.filter(format!("{who} {not}= p0")),
            Box::new(move |it| (it.texts[0] == "p0") != negates),
        ),
        3 => (
            job.filter(format!("{note}{not}~^say \"")),
            Box::new(move |it| it.texts[3].starts_with("say") != negates),
        ),
        4 => (
            job.grep("May|long"),
            Box::new(|it| it.texts[2].contains("May") || it.texts[3].contains("long")),
        ),
        _ => (job.vgrep("a, b"), Box::new(|it| !it.texts[3].contains("a, b"))),
    }
}

#[test]
fn a_filter_does_what_leaving_its_records_out_does() {
    for_seeds(0..200, |rng| {
        let (layout, orders, others) = (Layout::any(rng), some_orders(rng), some_orders(rng));
        let plain = layout.job(vec![layout.name(0)]);
        let (job, first) = any_filter(rng, layout, plain.clone());
        let (filtered, second) = any_filter(rng, layout, job.clone());
        let (job, has_two) = if rng.bool() { (filtered, true) } else { (job, false) };
        let passing = orders.iter().filter(|it| first(it) && (!has_two || second(it)));

        let command =
            pick(rng, &[&RANKINGS[..], &UNIQS, &SORTS, &SET_OPERATIONS, &SET_OPERATIONS].concat());
        let others = SET_OPERATIONS.contains(&command).then(|| layout.text(&others));
        let texts = |first: String| Vec::from_iter([first].into_iter().chain(others.clone()));
        let reference = Case::opaque(&plain, &texts(layout.text(passing)));
        let expected = reference.succeed(command, &Setup::plain(16 * MIB, Source::File)).0;
        let expected = String::from_utf8(expected).unwrap();
        expect(
            rng,
            (&job, command),
            &texts(layout.text(&orders)),
            &layout.heading(&PARTS),
            &expected,
        );
    });
}

#[test]
fn a_whole_line_has_fields_for_a_condition() {
    let text = ["a 9\nb 10\nb 10\nc\n"];
    writes(&Job::new().filter("2>9"), COUNT, &text, "2\tb 10\n");
    writes(&Job::new().filter("-1='c'"), SORT, &text, "c\n");
    writes(&Job::new().filter("2="), UNIQ, &text, "c\n");
    writes(&Job::new().filter("2:length>1"), UNIQ, &text, "b 10\n");
    writes(&Job::new().counted(true).filter("1>=10"), COUNT, &["9\ta\n10\tb\n"], "10\tb\n");
    let row = Job::new().csv(true);
    writes(
        &row.clone().filter("n>1").filter("1!=c"),
        UNIQ,
        &["k,n\na,1\nb,2\nc,3\n"],
        "k,n\nb,2\n",
    );
    fails(&row.filter("m>1"), UNIQ, &["k,n\na,1\n"], "there is no column 'm'");
}

#[test]
fn that_no_record_passes_is_no_error() {
    let job = Job::new().key(Key::Json(vec!["k".into()]));
    let text = [r#"{"k":"a","n":1}"#];
    assert!(writes(&job.clone().filter("n>1"), COUNT, &text, "").notices.is_empty());
    assert!(writes(&job.clone().grep("z"), SORT, &text, "").notices.is_empty());
    assert!(
        writes(&job.clone().filter("m>1"), COUNT, &text, "").notices[0]
            .contains("no record has 'm'")
    );
    let keyless = [r#"{"k":"a","n":1}{"n":2}"#.replace("}{", "}\n{")];
    assert_eq!(writes(&job.clone().filter("n>1"), COUNT, &keyless, "").keyless_records, 1);
    fails(&job.filter("n>0"), COUNT, &[r#"{"n":1}"#], "no record has 'k'");
}

#[test]
fn a_pattern_leaves_out_lines_before_they_are_parsed() {
    let json = Job::new().key(Key::Json(vec!["k".into()])).grep(r"^\{");
    writes(&json, COUNT, &["{\"k\":1}\npanic: oh\n{\"k\":1}\n"], "2\t1\n");
    let table = Job::new().key(Key::Columns(vec!["n:num".into()])).vgrep("^Total");
    writes(&table, SORT, &["k,n\na,2\nb,1\nc,3\nTotal,is,3\n"], "k,n\nb,1\na,2\nc,3\n");
}

#[test]
fn a_pattern_may_be_applied_to_a_key() {
    let job = |name: &str| Job::new().key(Key::Columns(vec![name.into()]));
    let text = ["id,url\n1,\"http://B.org/a,b\"\n2,http://b.org/\n3,none\n"];
    let stats =
        writes(&job("url").regex("//([^/]+)").ignore_case(true), COUNT, &text, "2\tb.org\n");
    assert_eq!(stats.keyless_records, 1);
    writes(&job("url").regex(r"(\w+):.*/(.*)").filter("id<2"), COUNT, &text, "1\thttp\ta,b\n");
    writes(
        &job("t:num").regex(r"\d+"),
        SORT,
        &["k,t\na,10ms\nb,?\nc,9ms\n"],
        "k,t\nc,9ms\na,10ms\nb,?\n",
    );
    writes(&Job::new().csv(true).regex("^(.)\t(.)"), COUNT, &["a,b\n1,2\n"], "1\t1\t2\n");
    fails(&job("url").regex("z"), COUNT, &text, "no record's key matches");
}

#[test]
fn equal_text_is_an_equal_key_whatever_the_formats() {
    for_seeds(300..380, |rng| {
        let (layout, other) = (Layout::any(rng), rng.bool().then(|| Layout::any(rng)));
        // One delimiter holds for both inputs.
        let is_table = |it| matches!(it, Layout::Table(_));
        let both = [Some(layout), other];
        let with_bars = |it| {
            if is_table(it) && both.contains(&Some(Layout::Lines)) {
                Layout::Table('|')
            } else {
                it
            }
        };
        let (layout, other, orders, others) =
            (with_bars(layout), other.map(with_bars), some_orders(rng), some_orders(rng));
        let notes: BTreeSet<_> = others.iter().map(|it| it.texts[3].clone()).collect();
        let (text, key) = match other {
            Some(other) => (other.text(&others), other.key(vec![other.name(3)])),
            None => (notes.iter().map(|note| format!("{note}\n")).collect(), Key::Line),
        };
        let job = layout.job(vec![layout.name(3)]).other_key(key);
        let job = if other == Some(Layout::Lines) { job.delimiter('|') } else { job };
        let command = pick(rng, &SET_OPERATIONS);
        let is_wanted =
            |it: &&Order| notes.contains(&it.texts[3]) == matches!(command, Command::Intersect(_));
        let expected = layout.text(orders.iter().filter(is_wanted));
        expect(
            rng,
            (&job, command),
            &[layout.text(&orders), text],
            &layout.heading(&PARTS),
            &expected,
        );
    });
}

#[test]
fn the_other_key_takes_the_first_keys_types() {
    let (job, both) =
        (Job::new().key(Key::Json(vec!["id:num".into()])), Command::Intersect(Matches::All));
    writes(
        &job.clone().other_key(Key::Line),
        both,
        &["{\"id\":7}\n{\"id\":8}\n", "007\n"],
        "{\"id\":7}\n",
    );
    let by_pattern = job.other_key(Key::Fields(vec![2])).other_regex(r"#(\d+)");
    writes(&by_pattern, both, &["{\"id\":7}\n{\"id\":8}\n", "#7 #8\n"], "{\"id\":8}\n");
}

#[test]
fn choices_that_make_no_sense_are_usage_errors() {
    let field = Job::new().key(Key::Fields(vec![1]));
    for (job, command) in [
        (field.clone().filter("2"), COUNT),
        (field.clone().filter("=2"), COUNT),
        (field.clone().filter("2>x"), COUNT),
        (field.clone().filter("2>"), COUNT),
        (field.clone().filter("name=x"), COUNT),
        (field.clone().filter("2~("), COUNT),
        (field.clone().key_type("float"), SORT),
        (field.clone().limit(1), UNIQ),
        (field.clone().keep_max("2"), SORT),
        (field.clone().keep_max("2"), UNIQS[2]),
        (field.clone().other_key(Key::Line), UNIQ),
        (field.clone().add("2"), SET_OPERATIONS[0]),
        (field.other_key(Key::Fields(vec![1, 2])), SET_OPERATIONS[0]),
    ] {
        let run = Case::opaque(&job, &["1 2\n"; 2]).run(command, &Setup::plain(MIB, Source::File));
        assert_eq!(run.unwrap_err().kind(), ErrorKind::Usage, "{job:?}");
    }
}
