//! A standard input or output that is closed.

use crate::harness::{COMMANDS, Dir};

fn dir() -> Dir {
    Dir::with("a", "b\na\nb\n").and("b", "b\n")
}

#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let jobs = COMMANDS.map(|command| format!("{command} a b"));
    let others = ["--help", "sort --help", "--version", "completions bash", "man", "sort -o - a"];
    let plan = "stage plan --work w -- count -o parts a";
    for arguments in jobs.iter().map(String::as_str).chain(others).chain([plan]) {
        for redirection in [">&-", "<&- >&-", "1<a"] {
            let outcome = dir().sh(&format!("hashfold {arguments} {redirection}"));
            outcome.fails(&["standard output is closed"]);
        }
    }
    dir().sh("hashfold sort a -o /dev/stdout >&-").fails(&["/dev/stdout"]);
    dir().sh("hashfold sort a >&- 2>&-; echo $?").gives("1\n");
}

#[test]
fn a_closed_input_is_not_an_empty_one() {
    let dir = dir();
    dir.sh("hashfold count <&-").fails(&["standard input", "closed"]);
    dir.sh("hashfold diff a - <&-").fails(&["standard input", "closed"]);
    dir.sh("hashfold tdbload --jena 6.2 --syntax ntriples --loc DB <&-").fails(&["closed"]);
    for input in ["", "/dev/stdin"] {
        dir.sh(&format!("hashfold uniq -o b {input} <&-; cat b; ls"))
            .says(&[])
            .gives("b\na\nb\ntmp\n");
    }
}

#[test]
fn a_descriptor_that_the_job_does_not_use_may_be_closed() {
    let dir = dir();
    dir.sh("hashfold uniq a -o out <&- >&- 2>&- && cat out").gives("b\na\n");
    dir.sh("hashfold uniq a <&- 2>&-").gives("b\na\n");
    dir.sh("hashfold man pages >&- && test -s pages/hashfold.1").gives("");
    for redirection in [">/dev/null", "1<>/dev/null", "</dev/null >/dev/null"] {
        dir.sh(&format!("hashfold uniq a - {redirection}")).gives("");
    }
}
