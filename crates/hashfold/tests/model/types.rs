//! Typed parts: in `sort`, in rankings, as keys, and for choosing the best record.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use hashfold::{EachRecord, ErrorKind, Inputs, Job, Key, RankOrder, Sort};

use crate::check::{Case, fails, writes};
use crate::model::*;
use crate::orders::*;
use crate::setup::{MIB, Setup, Source};
use crate::texts::*;

const TYPES: [&str; 4] = ["", ":num", ":time", ":length"];

#[derive(Clone, Copy)]
struct Part {
    index: usize,
    descending: bool,
}

impl Part {
    fn some(rng: &mut Rng) -> Vec<Part> {
        (0..rng.usize(1..=3))
            .map(|_| Part { index: rng.usize(..4), descending: rng.bool() })
            .collect()
    }

    fn name(self, layout: Layout) -> String {
        [&*layout.name(self.index), TYPES[self.index], if self.descending { ":desc" } else { "" }]
            .concat()
    }

    fn value(self, order: &Order) -> Option<i128> {
        [None, order.amount, order.at, Some(order.texts[3].len() as i128)][self.index]
    }

    fn is_blank(self, order: &Order) -> bool {
        if self.index == 0 { order.texts[0].is_empty() } else { self.value(order).is_none() }
    }

    fn compare(self, left: &Order, right: &Order, reverse: bool) -> Ordering {
        let ascending = match (self.value(left), self.value(right)) {
            _ if self.index == 0 => left.texts[0].cmp(&right.texts[0]),
            (Some(left), Some(right)) => left.cmp(&right),
            (left, right) => return left.is_none().cmp(&right.is_none()),
        };
        if self.descending == reverse { ascending } else { ascending.reverse() }
    }
}

fn compare(parts: &[Part], left: &Order, right: &Order, reverse: bool) -> Ordering {
    parts.iter().fold(Ordering::Equal, |all, part| all.then(part.compare(left, right, reverse)))
}

fn job(layout: Layout, parts: &[Part]) -> Job {
    layout.job(parts.iter().map(|part| part.name(layout)).collect())
}

#[test]
fn typed_sorts_match_the_model() {
    for_seeds(0..150, |rng| {
        let (layout, parts, orders) = (Layout::any(rng), Part::some(rng), some_orders(rng));
        let how @ Sort { unique, reverse } = Sort { unique: rng.u8(..3) == 0, reverse: rng.bool() };
        let mut sorted: Vec<_> = orders.iter().collect();
        sorted.sort_by(|left, right| compare(&parts, left, right, reverse));
        sorted.dedup_by(|later, earlier| {
            let is_blank = parts.iter().all(|part| part.is_blank(later));
            unique && !is_blank && compare(&parts, later, earlier, reverse).is_eq()
        });
        let (job, texts) =
            (job(layout, &parts), [layout.text(&orders), layout.text(sorted.clone())]);
        for text in &texts {
            let setup = Setup { stages: None, ..Setup::any(rng, text.len()) };
            let checked = Case::opaque(&job, &[text]).run(Command::CheckOrder(how), &setup);
            assert_eq!(
                checked.err().map(|it| it.kind()),
                (*text != texts[1]).then_some(ErrorKind::Disorder)
            );
        }
        let limit = rng.bool().then(|| pick(rng, &[0, 1, 7, 300]));
        sorted.truncate(limit.unwrap_or(u64::MAX) as usize);
        let job = limit.into_iter().fold(job, Job::limit);
        expect(
            rng,
            (&job, Command::Sort(how)),
            &texts[..1],
            &layout.heading(&PARTS),
            &layout.text(sorted),
        );
    });
}

#[test]
fn a_limit_spills_nothing_whatever_the_order() {
    let rising: String = (0..150_000).map(|number| format!("{number} {:060}\n", 0)).collect();
    for (name, unique) in [("1:num:desc", false), ("1:num", true), ("2", false)] {
        let job = Job::new().key(Key::TypedFields(vec![name.into()])).limit(1100);
        let case = Case::opaque(&job, &[&rising]);
        let (output, stats) =
            case.succeed(sort(unique, false), &Setup::plain(4 * MIB, Source::Pipe));
        let mut lines: Vec<_> = rising.split_inclusive('\n').collect();
        lines.sort_by_key(|line| Reverse(name.ends_with("desc").then_some((line.len(), *line))));
        assert!(output == lines[..1100].concat().as_bytes(), "{name}");
        assert_eq!(stats.spilled_bytes, 0, "{name}");
    }
}

#[test]
fn rankings_order_their_keys_by_type_and_keep_their_spellings() {
    for_seeds(200..240, |rng| {
        let (layout, orders) = (Layout::any(rng), some_orders(rng));
        let parts: Vec<_> =
            Part::some(rng).into_iter().map(|it| Part { index: it.index % 3, ..it }).collect();
        let mut rows = BTreeMap::new();
        for order in &orders {
            let key: Vec<_> = parts.iter().map(|part| &*order.texts[part.index]).collect();
            rows.entry(key.join("\t")).or_insert((order, 0)).1 += 1;
        }
        let (mut rows, by) =
            (Vec::from_iter(rows), pick(rng, &[RankOrder::Key, RankOrder::MostFirst]));
        rows.sort_by(|left, right| compare(&parts, left.1.0, right.1.0, false));
        rows.sort_by_key(|row| Reverse((by != RankOrder::Key).then_some(row.1.1)));
        let expected: String =
            rows.iter().map(|(key, (_, count))| format!("{count}\t{key}\n")).collect();
        expect(
            rng,
            (&job(layout, &parts), rank(by, None, 0)),
            &[layout.text(&orders)],
            "",
            &expected,
        );
    });
}

#[test]
fn typed_keys_of_records_are_equal_if_their_values_are() {
    for_seeds(300..320, |rng| {
        let (layout, orders, part) = (
            Layout::any(rng),
            some_orders(rng),
            Part { index: rng.usize(1..3), descending: false },
        );
        let mut seen = BTreeSet::new();
        let firsts =
            orders.iter().filter(|it| part.value(it).is_none_or(|value| seen.insert(value)));
        let (texts, expected) = ([layout.text(&orders)], layout.text(firsts));
        expect(rng, (&job(layout, &[part]), UNIQ), &texts, &layout.heading(&PARTS), &expected);
    });
}

#[test]
fn the_best_records_match_the_model() {
    for_seeds(400..520, |rng| {
        let (layout, orders) = (Layout::any(rng), some_orders(rng));
        let part = Part { index: rng.usize(1..4), descending: rng.bool() };
        let mut best = BTreeMap::new();
        for (index, order) in orders.iter().enumerate() {
            let known = best.entry(&order.texts[0]).or_insert(index);
            *known =
                if part.compare(order, &orders[*known], false).is_lt() { index } else { *known };
        }
        let is_kept = |(index, order): &(usize, &Order)| {
            order.texts[0].is_empty() || best[&order.texts[0]] == *index
        };
        let expected = layout.text(orders.iter().enumerate().filter(is_kept).map(|it| it.1));
        let name = layout.name(part.index)
            + if part.index == 3 || rng.bool() { TYPES[part.index] } else { "" };
        let job = layout.job(vec![layout.name(0)]);
        let job = if part.descending { job.keep_max(name) } else { job.keep_min(name) };
        let texts: Vec<_> = orders
            .chunks(rng.usize(orders.len().div_ceil(2)..=orders.len()))
            .map(|it| layout.text(it))
            .collect();
        expect(rng, (&job, UNIQ), &texts, &layout.heading(&PARTS), &expected);
    });
}

#[test]
fn the_best_may_be_chosen_by_text_or_for_a_whole_line() {
    let by_first = Job::new().key(Key::Fields(vec![1]));
    let text = ["a 1.10-beta-with-a-long-name\na 1.9\nb x\na 1.10-beta-with-a-long-namf\n"];
    writes(
        &by_first.clone().keep_max("2:version"),
        UNIQ,
        &text,
        "b x\na 1.10-beta-with-a-long-namf\n",
    );
    writes(&by_first.clone().keep_max("2:text"), UNIQ, &text, "a 1.9\nb x\n");
    writes(&Job::new().ignore_case(true).keep_min("2:text"), UNIQ, &["a b\nA B\n"], "A B\n");
    let pattern = Job::new().key(Key::Regex(r"(\w)=(?<n>\d+)".into())).keep_max("n");
    writes(&pattern, UNIQ, &["a=9\na=10\n?\n"], "a=10\n?\n");
    fails(
        &by_first.clone().keep_max("2"),
        UNIQ,
        &["a 1\nb 2024-05-01\n"],
        "both numbers and times",
    );
    fails(&by_first.keep_max("3"), UNIQ, &["a 1\n"], "no record has field 3");
}

fn by(names: &[&str]) -> Job {
    Job::new().key(Key::Columns(names.iter().map(|name| name.to_string()).collect()))
}

#[test]
fn a_column_whose_whole_name_matches_has_no_type() {
    let text = ["n,n:num\n10,b\n9,a\n8,c\n"];
    writes(&by(&["n:num"]), SORT, &text, "n,n:num\n9,a\n10,b\n8,c\n");
    writes(&by(&["n:num:asc"]), SORT, &text, "n,n:num\n8,c\n9,a\n10,b\n");
    writes(&by(&["n:num"]), COUNT, &text, "1\ta\n1\tb\n1\tc\n");
    writes(&by(&[r"n\:num:desc"]).filter("n>8"), SORT, &text, "n,n:num\n10,b\n9,a\n");
    let path = Job::new().key(Key::Json(vec![r"dc\:time".into()]));
    writes(&path, COUNT, &[r#"{"dc:time":"x"}"#], "1\tx\n");
}

#[test]
fn text_that_does_not_fit_names_its_line_and_a_remedy() {
    fails(
        &by(&["n:num"]),
        SORT,
        &["k,n\na,1\nb,NA\n"],
        "in0:3: 'NA' in part n is not a number; if it stands",
    );
    writes(&by(&["n:num"]).null("NA"), SORT, &["k,n\nb,NA\na,1\n"], "k,n\na,1\nb,NA\n");
    writes(&by(&["n:num"]).skip_bad(true), SORT, &["k,n\na,2\nb,NA\nc,1\n"], "k,n\nc,1\na,2\n");
    let german = ["k;n\na;1.000\nb;2,5\n"];
    fails(&by(&["n:num"]).skip_bad(true), SORT, &german, "give `Job::decimal_comma`");
    writes(&by(&["n:num"]).decimal_comma(true), SORT, &german, "k;n\nb;2,5\na;1.000\n");
    let days = ["k,t\na,01.02.2024\nb,31.01.2024\n"];
    fails(&by(&["t:time"]), SORT, &days, "as in t:time=%d.%m.%Y");
    writes(&by(&["t:time=%d.%m.%Y"]), SORT, &days, "k,t\nb,31.01.2024\na,01.02.2024\n");
}

#[test]
fn long_typed_keys_work_or_name_a_budget_that_does() {
    let long = |digit: &str| format!("{} x\n", digit.repeat(60_000));
    let (text, sorted) = ([long("2"), long("1")].concat(), [long("1"), long("2")].concat());
    for name in ["1:num", "1:version", "1:text:asc"] {
        let job = Job::new().key(Key::TypedFields(vec![name.into(), "2:desc".into()])).trim(true);
        let run =
            |memory| Case::opaque(&job, &[&text]).run(SORT, &Setup::plain(memory, Source::File));
        let output = run(MIB).or_else(|error| {
            let advice = error.to_string().rsplit_once("`Job::memory` ").expect(name).1.to_string();
            run(advice.split([' ', ';']).next().unwrap().parse::<hashfold_io::Size>().unwrap().0)
        });
        assert!(output.unwrap().0 == sorted.as_bytes(), "{name}");
    }
}

#[test]
fn a_closure_gets_typed_records_and_its_key_may_have_a_type() {
    let job = Job::new().key_fn(|line| Some(line[1..].into())).key_type("num");
    let mut found = Vec::new();
    let each = EachRecord::new(|record: &[u8]| {
        found.push(record.to_vec());
        Ok(())
    });
    job.sort(Inputs::new().keys(["a10", "b9"]), Sort::default(), each).unwrap();
    assert_eq!(found, [&b"b9"[..], b"a10"]);
}
