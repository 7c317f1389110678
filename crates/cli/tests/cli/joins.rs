//! The flags of `join`, and another key for the other inputs.

use crate::harness::Dir;

fn dir() -> Dir {
    Dir::with("a.csv", "id,item\n7,tea\n8,mug\n")
        .and("b.json", "{\"user\":7,\"city\":\"Oslo\"}\n")
        .and("list", "8\n")
}

#[test]
fn each_other_key_is_understood() {
    for (flags, row) in [
        ("--other-line list", "7,tea"),
        ("--other-field -1 list", "7,tea"),
        ("--other-json user b.json", "8,mug"),
        (r"--other-regex '\d' b.json", "8,mug"),
        ("--other-json city --other-regex 's(l)' b.json", "7,tea\n8,mug"),
        ("--other-column item a.csv", "7,tea\n8,mug"),
    ] {
        dir()
            .sh(&format!("hashfold diff --column id a.csv {flags}"))
            .gives(format!("id,item\n{row}\n"));
    }
}

#[test]
fn a_join_adds_what_it_is_asked_to() {
    let job = "hashfold join --column id --other-json user a.csv b.json";
    dir().sh(&format!("{job} --add city --left")).gives("id,item,city\n7,tea,Oslo\n8,mug,\n");
    dir().sh(job).misused(&["--add"]);
    dir().sh("hashfold join list").misused(&["two inputs"]);
    dir().sh("hashfold join - -").misused(&["standard input"]);
}

#[test]
fn a_join_equals_that_of_coreutils() {
    let dir = Dir::with_large_inputs();
    let numbered = "awk '{ print $0, NR }' a | sort -s -k1,1 >x; awk '{ print $0, -NR }' b >y";
    let expected = dir.sh(&format!("{numbered}; sort -s -k1,1 y | join -a1 x -")).bytes();
    dir.sh("hashfold join --left -f 1 -m 1M --stats x y").spilled().gives(&expected);
    dir.sh("hashfold join --left -f 1 x y").gives(&expected);
}
