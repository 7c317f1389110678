//! A run that cannot go on says why in one line, with status 1.

use crate::harness::{COMMANDS, Dir, run};

#[test]
fn a_missing_file_fails_before_any_output() {
    let dir = Dir::with("a", "x\n");
    for command in COMMANDS {
        let outcome = dir.sh(&format!("hashfold {command} a nowhere"));
        assert_eq!(outcome.stdout, b"");
        outcome.fails(&["nowhere: No such file"]);
    }
}

#[test]
fn a_folder_is_no_input() {
    Dir::new().sh("hashfold count tmp").fails(&["tmp: ", "folder"]);
    Dir::new().sh("hashfold count <tmp").fails(&["standard input: ", "folder"]);
}

#[test]
fn a_name_cannot_break_the_line_or_steer_the_terminal() {
    Dir::new().sh(r#"hashfold count "$(printf 'a\nb\033c\351')""#).fails(&[r"a\nb\x1bc\xe9"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_fails_every_command() {
    let dir = Dir::with("a", "x\nx\ny\n").and("b", "x\n");
    for command in COMMANDS {
        dir.sh(&format!("hashfold {command} a b >/dev/full")).fails(&["No space left"]);
        dir.sh(&format!("hashfold {command} a b -o /dev/full")).fails(&["/dev/full", "No space"]);
    }
    for command in ["top --format chart a", "completions bash", "man", "--help", "--version"] {
        dir.sh(&format!("hashfold {command} >/dev/full")).fails(&["No space left"]);
    }
}

#[test]
fn a_limit_on_file_size_is_an_error_and_leaves_nothing() {
    let dir = Dir::with_large_inputs();
    dir.sh("ulimit -f 20; hashfold sort a -o out").fails(&["out", "File too large"]);
    for command in COMMANDS {
        dir.sh(&format!("ulimit -f 20; cat a | hashfold {command} -m 1M - b")).fails(&[
            "temporary files",
            "File too large",
            "--temp-dir",
        ]);
    }
    dir.sh("ls -A . tmp").gives(".:\na\nb\ntmp\n\ntmp:\n");
}

#[test]
fn a_bad_temporary_folder_is_named() {
    let dir = Dir::with_large_inputs();
    dir.sh("hashfold count -T nowhere /dev/null").fails(&["nowhere", "--temp-dir"]);
    dir.sh("hashfold count -T b /dev/null").fails(&["in b", "--temp-dir"]);
    dir.sh("TMPDIR=nowhere hashfold count -m 1M a").fails(&["nowhere", "--temp-dir"]);
    let sorted = dir.sh("sort a").bytes();
    dir.sh("TMPDIR=nowhere hashfold sort -m 1M -T tmp --stats a").spilled().gives(sorted);
}

#[test]
fn a_count_that_overflows_is_an_error() {
    let most = format!("{}\ta\n", u64::MAX);
    run("count --counted", &most).gives(&most);
    run("count --counted", most + "1\ta\n").fails(&["limit"]);
}

#[test]
fn lines_that_end_in_cr_alone_are_refused() {
    for lines in [3, 300_000] {
        let dir = Dir::with("f", "tea\r".repeat(lines));
        for script in
            ["hashfold count -m 1M f", "cat f | hashfold uniq", "hashfold top --column tea f"]
        {
            dir.sh(script).fails(&["CR"]);
        }
    }
    run("count --raw", "a\rb\r").gives("1\ta\rb\r\n");
}
