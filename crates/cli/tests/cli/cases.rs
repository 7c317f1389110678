//! Small inputs that stand for the kinds of fault that other tools have had.

use crate::harness::{Dir, run};

#[test]
fn duplicates_do_not_come_back_after_a_spill() {
    let once: String = (1..=999).map(|number| format!("{number:03000}\n")).collect();
    let dir = Dir::with("f", once.repeat(2));
    dir.sh("cat f | hashfold uniq -m 1M --stats").spilled().gives(&once);
    dir.sh("hashfold uniq -m 1M f").gives(&once);
}

#[test]
fn a_last_line_does_not_join_the_next_file() {
    let dir = Dir::with("a", "k\npe").and("b", "ar\n");
    dir.sh("hashfold count a b").gives("1\tar\n1\tk\n1\tpe\n");
    dir.sh("cat a | hashfold uniq - b").gives("k\npe\nar\n");
}

#[test]
fn crlf_does_not_split_a_key() {
    run("count", "tea\r\ntea\r\ntea").gives("3\ttea\n");
    run("uniq", "tea\r\ntea\nmilk").gives("tea\r\nmilk\n");
    run("count --raw", "tea\r\ntea\r\ntea").gives("2\ttea\r\n1\ttea\n");
}

#[test]
fn a_byte_order_mark_does_not_hide_the_header() {
    run("count --column k", "\u{feff}\"k\"\nv\nv\n").gives("2\tv\n");
}

#[test]
fn invalid_utf8_is_not_rewritten() {
    run("count", b"caf\xe9\ncaf\xe8\ncaf\xe9\n").gives(b"2\tcaf\xe9\n1\tcaf\xe8\n");
}

#[test]
fn keys_that_differ_in_trailing_nuls_stay_apart() {
    run("count", "a\na\0\na\0\0\n").gives("1\ta\n1\ta\0\n1\ta\0\0\n");
    run("sort -u", "a\0\0\na\na\0\n").gives("a\na\0\na\0\0\n");
}

#[test]
fn a_block_may_end_inside_quotes() {
    run("count --column k", "k\n\"a\nb\"\n\"a\nb\"\nb\n").gives("2\ta\\nb\n1\tb\n");
    let rows = "\"a\nb\"\n\"a\nb\"\nbb\n".repeat(30_000) + &"\"a\nb\"\n".repeat(10_000);
    run("count -m 1M --column k", format!("k\n{rows}")).gives("70000\ta\\nb\n30000\tbb\n");
}

#[test]
fn a_long_line_is_not_dropped() {
    let long = "0".repeat(70_000);
    run("uniq", format!("{long}\nz\nz\n")).gives(format!("{long}\nz\n"));
}

#[test]
fn output_onto_the_input_does_not_empty_it() {
    Dir::with("f", "b\na\nb\n").sh("hashfold sort -u -o f f && cat f").gives("a\nb\n");
}

#[test]
fn no_temporary_file_stays_after_a_closed_pipe() {
    let dir = Dir::with_large_inputs();
    dir.same("hashfold sort -m 1M a b | head -1; ls -A tmp", "sort a b | head -1");
}

#[test]
fn merged_shards_give_the_true_top() {
    let shard = |counts: [usize; 4]| {
        ["a\n", "b\n", "c\n", "d\n"].iter().zip(counts).map(|(key, n)| key.repeat(n)).collect()
    };
    let (x, y): (String, String) = (shard([49, 50, 2, 1]), shard([9, 1, 11, 10]));
    let dir = Dir::with("x", x).and("y", y);
    dir.sh("hashfold top -n 2 x y").gives("58\ta\n51\tb\n");
    dir.sh("(hashfold count x; sort y | uniq -c) | hashfold top -n 2 --counted")
        .gives("58\ta\n51\tb\n");
}
