//! Malformed records: what is advised, what `--skip-bad` may drop, and what `--rejects` keeps.

use crate::harness::{COMMANDS, Dir, run};

const ROWS: &str = "k,v\na,1\nb,2,3\nc,4\n\"d\"x,5\r\ne,6\n";

#[test]
fn rejects_have_their_place_their_fault_and_their_bytes() {
    let dir = Dir::with("f", ROWS);
    dir.sh("hashfold uniq --column k --rejects r -o f f").says(&["2 malformed"]).gives("");
    assert_eq!(dir.read("f"), b"k,v\na,1\nc,4\ne,6\n");
    dir.sh("cut -f 1,3- r").gives("f:3\tb,2,3\nf:5\t\"d\"x,5\r\n");
    dir.sh("cut -f 2 r | cut -c -13").gives("this row has \na quote opens\n");
    dir.sh("hashfold count --column k --rejects r f >/dev/null && cat r").gives("");
}

#[test]
fn each_is_kept_once_and_in_order_however_the_job_is_done() {
    let line = |file: u64, number: u64| match number % 1000 {
        7 => format!("bad {file} {number}\n"),
        _ => format!("{{\"k\":\"{:040}\"}}\n", (number * 7919 + file) % 25_000),
    };
    let text = |file| (1..=30_000).map(|number| line(file, number)).collect::<String>();
    let dir = Dir::with("a", text(1)).and("b", text(2));
    let rejects = |name: &str, file| {
        let entry = |number| format!("{name}:{number}\t{}", line(file, number));
        (7..30_000).step_by(1000).map(entry).collect::<String>()
    };
    for command in COMMANDS {
        for (start, name) in [("hashfold", "a"), ("cat a | hashfold", "-")] {
            for memory in ["1M", "64M"] {
                let job = format!("{start} {command} -m {memory} --json k --rejects r {name} b");
                dir.sh(&format!("{job} >/dev/null 2>&1 && cut -f 1,3 r"))
                    .gives(rejects(name, 1) + &rejects("b", 2));
            }
        }
    }
}

#[test]
fn rejects_never_replace_an_input_or_the_output() {
    let dir = Dir::with("f", ROWS);
    for flags in [
        "--rejects ./f f",
        "--rejects f <f",
        "--rejects o -o ./o f",
        "--rejects o f >o",
        "--rejects - f",
    ] {
        dir.sh(&format!("hashfold uniq --column k {flags}")).misused(&["--rejects"]);
    }
    dir.sh("hashfold uniq --column k --rejects no/r -o f f").fails(&["no/r"]);
    dir.sh("hashfold uniq --column x --rejects r f").fails(&["no column"]);
    assert!(dir.read("f") == ROWS.as_bytes() && !dir.path("r").exists());
}

#[test]
fn more_than_half_of_an_input_is_never_skipped() {
    let good = "{\"k\":1}\n";
    let dir = Dir::with("good", good.repeat(9))
        .and("half", format!("{good}x\n"))
        .and("bad", format!("{good}x\ny\n"));
    for command in COMMANDS {
        for flag in ["--skip-bad", "--rejects r"] {
            let job = format!("hashfold {command} --json k {flag} -o out");
            dir.sh(&format!("{job} good bad")).fails(&["bad: more than half"]);
            dir.sh(&format!("cat bad | {job} - good")).fails(&["standard input: more than half"]);
            dir.sh(&format!("test ! -e out && {job} good half 2>/dev/null && rm out")).gives("");
        }
    }
}

#[test]
fn a_weight_that_is_a_number_is_never_skipped() {
    for weight in [
        "10.50",
        "-3",
        "1e3",
        "\"1,200\"",
        "$5",
        "¥5",
        "5-",
        "1.234.567",
        "10.000",
        "18446744073709551616",
    ] {
        for flag in ["", "--skip-bad"] {
            run(&format!("count --column c --weight v {flag}"), format!("c,v\nA,10\nA,{weight}\n"))
                .never_advises_skipping()
                .fails(&["f:3:", "whole number"]);
        }
    }
    run("count --column c --weight v", "c,v\nA,NA\n").never_advises_skipping().fails(&["--null"]);
    run("count -d , -f 1 --weight 2", "c,v\nA,1\n").never_advises_skipping().fails(&["--csv"]);
}

#[test]
fn a_weight_without_a_value_adds_nothing() {
    run("count -f 1 --weight 2", "a 10\nb -\nc\n").gives("10\ta\n0\tb\n0\tc\n");
    run("count --column c --weight v", "c,v\nA,10.0\nA,\nB, \n").gives("10\tA\n0\tB\n");
    run("top --json c --weight v", "{\"c\":1,\"v\":null}\n{\"c\":2}\n").gives("0\t1\n0\t2\n");
    run("count --json c --weight typo", "{\"c\":1,\"v\":2}\n").fails(&["no record has 'typo'"]);
}

#[test]
fn rows_that_are_all_too_wide_are_not_called_broken() {
    let row_names = "a,b\nr1,1,2\nr2,3,4\n";
    run("count --column b", row_names).never_advises_skipping().fails(&["f:2:", "--no-header"]);
}
