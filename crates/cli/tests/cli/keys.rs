//! Each flag that picks keys or records reaches the library.

use crate::harness::{Dir, run};

#[test]
fn fields_count_from_either_end() {
    run("count -f 2", " a \t b c\n").gives("1\tb\n");
    run("count -f -1,1", "a b c\n").gives("1\tc\ta\n");
    run("count -f 2-3,1", "a b c\n").gives("1\tb\tc\ta\n");
    run(r"count -d '\t' -f 2", "a b\t\"c\n").gives("1\t\"c\n");
    run("count -d , -f 1,2", "1,23\n12,3\n").gives("1\t1\t23\n1\t12\t3\n");
}

#[test]
fn json_members_are_decoded_and_escaped() {
    let record = r#"{"user":{"id":"caf\u00e9\t\\"},"n":[1, 2]}"#;
    run("count --json user.id --json n", record).gives("1\tcafé\\t\\\\\t[1, 2]\n");
}

#[test]
fn a_regex_gives_its_groups_or_its_match() {
    run("count --regex '[0-9]+'", "a1 2\nb1\n").gives("2\t1\n");
    run("count --regex '(.)=(.)'", "a=b\n").gives("1\ta\tb\n");
}

#[test]
fn keys_are_folded_trimmed_and_skipped() {
    run("count -i --trim", "CAFÉ \n café\n\n").gives("2\tcafé\n1\t\n");
    run("count --trim --skip-empty", "a\n \n\n").gives("1\ta\n");
    run("sort -u --ignore-case", "b\nA\na\nB\n").gives("A\nb\n");
}

#[test]
fn a_record_without_the_key_equals_no_other() {
    let dir = Dir::with("a", "1,x\n2\n3,\n4,x\n5,\n").and("b", "6,x\n7\n8,\n");
    let by_second = |command| dir.sh(&format!("hashfold {command} --delimiter , --field 2"));
    by_second("count a").says(&["1 record has no key"]).gives("2\t\n2\tx\n");
    by_second("uniq a").says(&["3 records"]).gives("1,x\n2\n3,\n5,\n");
    by_second("sort a").says(&["3 records"]).gives("2\n3,\n5,\n1,x\n4,x\n");
    by_second("diff a b").says(&["no key"]).gives("2\n3,\n5,\n");
    by_second("intersect --all a b").says(&["no key"]).gives("1,x\n4,x\n");
}

#[test]
fn a_key_is_blank_only_if_every_part_is() {
    let dir = Dir::with("f", "k,a\n2,\n1,b\n3,\n1,\n");
    let by_both = |command| dir.sh(&format!("hashfold {command} --column k --column a"));
    by_both("sort f").gives("k,a\n1,\n1,b\n2,\n3,\n");
    by_both("diff f f").gives("k,a\n");
    by_both("intersect f f").gives(dir.read("f"));

    run("dups --column k --column a", "k,a\n1\n1,\n").gives("2\t1\t\n");

    let lines = |records: &[&str]| records.join("\n") + "\n";
    let [null, empty, absent] = [r#"{"k":1,"a":null}"#, r#"{"k":1,"a":""}"#, r#"{"k":0}"#];
    let json = lines(&[null, "{}", empty, absent, "{}"]);
    let by_both = |command| run(&format!("{command} --json k --json a"), &json).says(&["no key"]);
    by_both("dups").gives("2\t1\t\n");
    by_both("uniq").gives(lines(&[null, "{}", absent, "{}"]));
    by_both("sort -ur").gives(lines(&[null, absent, "{}", "{}"]));
    for command in ["count", "uniq --keep last", "sort -u"] {
        run(&format!("{command} --json k --json typo"), &json).fails(&["no record has 'typo';"]);
    }
}

#[test]
fn a_comparison_by_key_says_what_it_filtered_and_left_out() {
    let dir = Dir::with("a1", "x 1\ny 2\nx 3\ny 4\nx 5\n").and("a2", "z 6\n").and("blocked", "y\n");
    let by_first = |command| dir.sh(&format!("hashfold {command} -f 1"));
    by_first("diff a? blocked")
        .says(&["a1 was filtered", "2 inputs", "2 records", "--all"])
        .gives("x 1\n");
    by_first("diff --all a? blocked").says(&["a1 was filtered"]).gives("x 1\nx 3\nx 5\n");
    by_first("intersect a1 blocked").says(&["1 record", "--all"]).gives("y 2\n");
    by_first("diff a2 blocked").gives("z 6\n");
    dir.sh("yes 'x 1' | head -1100000 >many; hashfold diff -f 1 many blocked")
        .says(&["; 1099999 records"])
        .gives("x 1\n");
}

#[test]
fn a_key_that_no_record_has_is_an_error() {
    for flags in ["-f 9", "--json id", "--regex z"] {
        run(&format!("count {flags}"), "{\"a\":1}\n").fails(&["no record"]);
    }
}

#[test]
fn weights_are_added_up() {
    run("count -f 1 --weight -1", "a 5\nb 9\na 7\n").gives("12\ta\n9\tb\n");
    run("count --column k --weight n", "k,n\na,5\na,7\n").gives("12\ta\n");
    run("count --json k --weight n", "{\"k\":1,\"n\":5}\n").gives("5\t1\n");
    run("count -f 1 --weight 2", "a 5\na 1.5\n").fails(&["f:2:"]);
}

#[test]
fn counted_keys_are_not_escaped_again() {
    run("count --counted", "2\t a\\tb\tc\n      3  a\\tb\tc\n").gives("5\t a\\tb\tc\n");
}

#[test]
fn rankings_take_their_limits_and_orders() {
    let text = "c\nc\nc\nb\nb\nd\na\n";
    run("count --min-count 2 --order key", text).gives("2\tb\n3\tc\n");
    run("dups --min-count 3", text).gives("3\tc\n");
    run("dups --locate --min-count 3", text).gives("f:1\tc\nf:2\tc\nf:3\tc\n");
    run("top --least -n 3", text).gives("1\ta\n1\td\n2\tb\n");
    run("top -n 0", text).gives("");
    run("union", text).gives("c\nb\nd\na\n");
    Dir::new().sh("seq 99 | hashfold top | grep -c .").gives("10\n");
}
