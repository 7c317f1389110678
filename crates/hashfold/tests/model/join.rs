//! `join`, in each pair of formats.

use std::collections::BTreeMap;

use hashfold::{EachRecord, Inputs, Job, Join, Key};

use crate::check::{Case, fails, writes};
use crate::model::*;
use crate::orders::*;
use crate::setup::{MIB, Setup, Source};
use crate::texts::*;

const INNER: Command = Command::Join(Join::Inner);
const LEFT: Command = Command::Join(Join::Left);

#[test]
fn joins_match_the_model() {
    for_seeds(0..160, |rng| {
        let (layout, is_left) = (Layout::any(rng), rng.bool());
        let other = if layout == Layout::Lines {
            layout
        } else {
            pick(rng, &[layout, Layout::Table(','), Layout::Json])
        };
        let (first, mut second) = (some_orders(rng), some_orders(rng));
        // One key may have nearly all records of either side, but not of both.
        if first.len() > 60 && second.len() > 60 {
            second
                .iter_mut()
                .enumerate()
                .for_each(|(index, it)| it.texts[0] = format!("p{}", index / 2));
        }
        let mut job = layout.job(vec![layout.name(0)]).other_key(other.key(vec![other.name(0)]));
        let mut added = vec![1, 2, 3];
        if rng.bool() || other == Layout::Json && layout != other {
            added = pick(rng, &[&[3][..], &[2, 0]]).to_vec();
            job = added.iter().fold(job, |job, &part| job.add(other.name(part)));
        }
        let gained = added.iter().map(|&part| format!("{}_2", PARTS[part]));
        let names: Vec<_> = PARTS.map(String::from).into_iter().chain(gained).collect();

        let (mut matches, mut expected) = (BTreeMap::<_, Vec<_>>::new(), layout.heading(&names));
        second
            .iter()
            .filter(|it| !it.texts[0].is_empty())
            .for_each(|it| matches.entry(&it.texts[0]).or_default().push(it));
        for order in &first {
            let found = matches.get(&order.texts[0]).into_iter().flatten();
            let mut gains: Vec<Vec<_>> = found
                .map(|it| added.iter().map(|&part| it.texts[part].clone()).collect())
                .collect();
            if gains.is_empty() && is_left {
                let empty_cells = if let Layout::Table(_) = layout { added.len() } else { 0 };
                gains.push(vec![String::new(); empty_cells]);
            }
            expected.extend(
                gains.iter().map(|gain| layout.record(&names, &[&order.texts[..], gain].concat())),
            );
        }
        let (command, texts) =
            (if is_left { LEFT } else { INNER }, [layout.text(&first), other.text(&second)]);
        expect(rng, (&job, command), &texts, &layout.heading(&names), &expected);
    });
}

fn by_field() -> Job {
    Job::new().key(Key::Fields(vec![1]))
}

#[test]
fn one_key_may_outgrow_memory_on_either_side() {
    let many: String = (0..120_000).map(|number| format!("k {number}\n")).collect();
    let others: String = (0..70_000).map(|number| format!("{number} x\n")).collect();
    let few = format!("k a\n{others}k b\n");
    let each = |line: &dyn Fn(usize) -> String| (0..120_000).map(line).collect::<String>();
    let setup = Setup::plain(MIB, Source::Pipe);

    let (output, stats) = Case::opaque(&by_field(), &[&few, &many]).succeed(LEFT, &setup);
    let expected = [each(&|it| format!("k a {it}\n")), others, each(&|it| format!("k b {it}\n"))];
    assert!(output == expected.concat().as_bytes() && stats.spilled_bytes > 0);
    let (output, stats) = Case::opaque(&by_field(), &[&many, &few]).succeed(INNER, &setup);
    assert!(
        output == each(&|it| format!("k {it} a\nk {it} b\n")).as_bytes() && stats.spilled_bytes > 0
    );
}

#[test]
fn a_small_side_spills_nothing() {
    let (large, small) =
        ((0..600_000).map(|it| format!("{it} x\n")).collect::<String>(), "7 y\n".to_string());
    for (texts, expected, strategy) in
        [([&large, &small], "7 x y\n", "stream"), ([&small, &large], "7 y x\n", "bloom+partition")]
    {
        for sources in
            [vec![Source::File], vec![Source::File, Source::Pipe], vec![Source::Pipe, Source::File]]
        {
            let is_known =
                sources[usize::from(strategy == "stream") % sources.len()] == Source::File;
            let setup = Setup { sources, ..Setup::plain(4 * MIB, Source::File) };
            let (output, stats) = Case::opaque(&by_field(), &texts).succeed(INNER, &setup);
            assert_eq!((output, stats.spilled_bytes), (expected.into(), 0), "{setup:?}");
            assert!(!is_known || stats.strategy == strategy, "{}", stats.strategy);
        }
    }
}

fn by_id() -> Job {
    Job::new().key(Key::Columns(vec!["id".into()]))
}

#[test]
fn gained_cells_stand_under_their_names() {
    let people = "Name,id,name_2\n\"A\nB\",1,\"x;y\"\nC,2\n";
    writes(
        &by_id(),
        LEFT,
        &["id,name\r\n1\r\n2,b\r\n,c\r\n", people],
        "id,name,Name_3,name_2\r\n1,,\"A\nB\",x;y\r\n2,b,C,\r\n,c,,\r\n",
    );
    writes(
        &by_id(),
        INNER,
        &["\u{feff}May\n\nid;n\n1;a;\n2;b;\n", people],
        "\u{feff}May\n\nid;n;Name;name_2\n1;a;\"A\nB\";\"x;y\"\n2;b;C;\n",
    );
    writes(
        &by_id(),
        INNER,
        &["id\tn\n1\ta\n", "id,size\n1,\"5\"\" disk\"\n"],
        "id\tn\tsize\n1\ta\t5\" disk\n",
    );
    writes(
        &by_id().escape('\\'),
        INNER,
        &["id, n\n1, a\n", "id,q\n1,\"a\\\"b\"\n"],
        "id, n, q\n1, a, \"a\\\"b\"\n",
    );
    writes(&by_id(), LEFT, &["id,n\n1,a\n", "id,city\n"], "id,n,city\n1,a,\n");
    writes(&by_id(), INNER, &["id,n\n", "id,city\n1,Oslo\n"], "id,n,city\n");
    writes(
        &by_field().csv(true).no_header(true),
        LEFT,
        &["1,a\n2,b\n", "1,x,y\n"],
        "1,a,x,y\n2,b,,\n",
    );
    fails(
        &by_id().add("town"),
        INNER,
        &["id\n1\n", "id,city\n1,Oslo\n"],
        "there is no column 'town'",
    );
}

#[test]
fn an_object_gains_members_as_they_are_written() {
    let job = Job::new().key(Key::Json(vec!["id".into()]));
    let people = "{\n \"id\": 1,\n \"\\u0061\": {\"b\": [1,\n2]},\n \"c\": null\n}\n";
    writes(
        &job,
        INNER,
        &["{\"id\":1,\"a\":0}\n", people],
        "{\"id\":1,\"a\":0,\"\\u0061_2\": {\"b\": [1, 2]},\"c\": null}\n",
    );
    let chosen = job.clone().add("a.b.0").add("c");
    writes(
        &chosen,
        LEFT,
        &["[\n {\"id\": 1 },\n {\"id\": 2}\n]\n", people],
        "[\n {\"id\": 1,\"a.b.0\":1,\"c\":null },\n {\"id\": 2}\n]\n",
    );
    fails(&job.add("d"), INNER, &["{\"id\":1}\n", people], "no record has 'd'");
    fails(
        &Job::new().key(Key::Json(vec!["0".into()])),
        INNER,
        &["[1]\n[1]\n", "[1]\n"],
        "no object",
    );
}

#[test]
fn a_line_gains_fields() {
    writes(&by_field(), INNER, &["a  1\r\nb 2\n", " a  x y\nb\tz\n"], "a  1 x y\r\nb 2\tz\n");
    let last = by_field().other_key(Key::Fields(vec![-1])).delimiter('→');
    writes(&last, INNER, &["a→1\n", "x→→a\n"], "a→1→x→\n");
    writes(&Job::new(), INNER, &["a b\nc\n", "a b\na b\n"], "a b\na b\n");
    let from_table = Job::new().other_key(Key::Columns(vec!["id".into()]));
    writes(&from_table, LEFT, &["1\n2\n", "id,note\n1,\"a\nb\"\n"], "1\ta\\nb\n2\n");
}

#[test]
fn a_closure_gets_whole_joined_records() {
    let mut found = Vec::new();
    let each = EachRecord::new(|record: &[u8]| {
        found.push(record.to_vec());
        Ok(())
    });
    let inputs =
        Inputs::new().reader("a", &b"id,n\r\n1,a\r\n"[..]).reader("b", &b"id,m\n1,b\n"[..]);
    by_id().join(inputs, Join::Inner, each).unwrap();
    assert_eq!(found, [b"1,a,b"]);
}
