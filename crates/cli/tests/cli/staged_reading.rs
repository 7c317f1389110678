//! Stages read tables, JSON and malformed records as one machine does.

use crate::harness::Dir;
use crate::stages::{check, planned};

#[test]
fn values_of_several_lines_are_never_cut() {
    let value = |id: u32| format!("{{\n\"id\": {},\n\"in\": [\n{{\"id\": 0}}\n]\n}}\n", id % 7);
    let dir = Dir::with("a", (0..40).map(value).collect::<String>()).and("b", value(3));
    for command in ["count", "uniq --keep last", "diff", "sort"] {
        check(&dir, "--split-size 333 --partitions 2", &format!("{command} --json id a b"));
    }
}

#[test]
fn each_part_of_an_array_is_an_array() {
    let dir = Dir::with("a", "[\n{\"id\":2},\n{\"id\":1}\n]\n").and("b", "[{\"id\":1},{\"id\":3}]");
    let job = |command| planned("--split-size 1 --partitions 1", command) + "tasks; cat OUT/part-*";
    dir.sh(&job("uniq --json id -o OUT a b"))
        .gives("[\n{\"id\":2},\n{\"id\":1}\n]\n[{\"id\":3}]\n");
    check(&dir, "--split-size 1 --partitions 1", "sort --json id a b");
    dir.write("b", "{\"id\":3}\n");
    dir.sh(&job("uniq --json id -o OUT a b")).fails(&["b: ", "mixed"]);
}

#[test]
fn options_for_tables_reach_the_tasks() {
    let table = "title\nid,item\n1,\"24\\\" screen\"\n2,NA\nid,item\n2,\n";
    let dir = Dir::with("empty", "").and("a", table).and("b", table);
    for key in ["--csv --format csv", "--column item --null NA", "--csv --field 2 --format jsonl"] {
        let command = format!(r"count {key} --escape '\' --header-line 2 empty a b");
        check(&dir, "--split-size 1 --partitions 1", &command);
    }
}

#[test]
fn repeats_are_counted_across_splits() {
    let lines =
        |count: u32| (0..count).map(|line| format!("{} {line}\n", line % 9)).collect::<String>();
    let dir = Dir::with("a", lines(200)).and("b", lines(3)).and("c", lines(4));
    for command in ["diff", "intersect", "diff --all"] {
        check(&dir, "--split-size 400 --partitions 2", &format!("{command} -f 1 a b c"));
        assert!(dir.read("notices").starts_with(b"hashfold: a was filtered"), "{command}");
    }
}

#[test]
fn an_input_is_judged_whole_and_its_rejects_are_one_file() {
    let (good, bad) = ("{\"k\":1}\n".repeat(30), "{\"k\" 2}\n".repeat(20));
    let dir = Dir::with("a", format!("{good}{bad}")).and("b", format!("{bad}{good}"));
    for command in ["count", "uniq", "diff", "sort"] {
        let command = format!("{command} --json k --rejects r a b");
        check(&dir, "--split-size 100 --partitions 2", &command);
        dir.same(
            "cat r",
            &format!("mv r staged; hashfold {command} >/dev/null 2>&1; cmp r staged && cat r"),
        );
    }
    dir.write("b", format!("{bad}{good}{bad}"));
    dir.sh(&(planned("--split-size 100", "count --json k --skip-bad -o OUT a b") + "tasks"))
        .fails(&["b: more than half"]);
    dir.sh(&planned("", "count --json k --rejects b -o OUT a b")).misused(&["--rejects"]);
    dir.sh(&planned("", "count --json k --rejects no/r -o OUT a b")).fails(&["no/r"]);
}
