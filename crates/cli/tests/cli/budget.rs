//! Memory, temporary files and open files.

use crate::harness::{COMMANDS, Dir, run, urls};

#[test]
fn the_budget_and_the_threads_do_not_change_the_result() {
    let dir = Dir::with_large_inputs();
    for command in COMMANDS {
        let expected = dir.sh(&format!("hashfold {command} -j 1 a b")).bytes();
        dir.sh(&format!("hashfold {command} -m 16M -j 5 a b")).gives(&expected);
        let tight = dir.sh(&format!("hashfold {command} -m 1M --stats a b"));
        tight.check(tight.stdout == expected, "the same result");
        tight.check(tight.stat("peak_heap_bytes") <= 1048576.0, "a heap within the budget");
    }
}

#[test]
fn stats_are_the_last_line() {
    let outcome = run("count --stats -f 2", "a x\nb\nc x\n");
    assert_eq!(outcome.stdout, b"2\tx\n");
    assert_eq!(outcome.stderr.lines().count(), 2);
    let figures = ["records", "keyless_records", "input_bytes", "spilled_bytes"];
    assert_eq!(figures.map(|name| outcome.stat(name)), [3.0, 1.0, 10.0, 0.0]);
    assert!(outcome.stat("peak_heap_bytes") > 0.0 && outcome.stat("seconds") >= 0.0);
}

#[test]
fn stats_give_the_threads_that_really_ran() {
    let dir = Dir::with_large_inputs().and("tiny", "a\n");
    let threads = |job: &str| dir.sh(&format!("hashfold count --stats {job}")).stat("threads");
    assert_eq!(["-j 5 -m 256M a b", "-j 5 -m 1M a b", "-j 5 tiny"].map(threads), [5.0, 2.0, 1.0]);
    assert_eq!(dir.sh("echo a | hashfold top -j 64 -m 1G --stats").stat("threads"), 1.0);
}

#[test]
fn stats_count_each_record_once_however_often_it_is_read() {
    let dir = Dir::with_large_inputs();
    let bytes = (dir.read("a").len() + dir.read("b").len()) as f64;
    for command in COMMANDS {
        let outcome = dir.sh(&format!("hashfold {command} -m 2M --stats a b"));
        let figures = (outcome.stat("records"), outcome.stat("input_bytes"));
        outcome.check(figures == (80_000.0, bytes), &format!("80000 records and {bytes} bytes"));
    }
}

#[test]
fn a_budget_too_small_names_one_that_works() {
    run("count -m 100K", "a\n").misused(&["too small", "--memory 1M"]);
    run("count -m 0", "a\n").misused(&["too small", "--memory 1M"]);
    let dir = Dir::with("f", "a\n");
    let memory = dir.sh("hashfold count -m 1M -o out.zst f").needed_memory(&["too small"]);
    dir.sh(&format!("hashfold count -m {memory} -o out.zst f")).gives("");
}

#[test]
fn a_record_of_a_sixteenth_of_the_budget_works() {
    let long = |letter: &str| letter.repeat(1 << 16) + "\n";
    let a = [long("x"), urls(1, 9000), long("y"), long("x"), long("z")].concat();
    let dir = Dir::with("a", a).and("b", long("y") + &urls(2, 9000));
    for command in COMMANDS {
        let expected = dir.sh(&format!("hashfold {command} - b <a")).bytes();
        dir.sh(&format!("hashfold {command} -m 1M - b <a")).gives(&expected);
        dir.sh(&format!("cat a | hashfold {command} -m 1M - b")).gives(&expected);
    }
}

#[test]
fn of_many_keys_that_grow_too_long_the_first_is_reported() {
    let dir = Dir::with("f", ("Ⱥ".repeat(500_000) + "\n").repeat(8));
    for _ in 0..8 {
        dir.sh("hashfold count --ignore-case -m 16M -j 4 f").fails(&["f:1: ", "too long"]);
    }
}

#[test]
fn a_record_too_long_names_its_line_and_a_budget_that_works() {
    let dir = Dir::with("a", format!("k\nb\n{}\nb\n", "x".repeat(700_000))).and("b", "k\nb\n");
    let keyed = ["count -i", "count --column k", "uniq --field 1", "sort --regex '.+'"];
    for command in COMMANDS.iter().chain(&keyed) {
        for (script, place) in [("hashfold @ a b", "a:3:"), ("cat a | hashfold @ - b", "input:3:")]
        {
            let with = |flags: &str| script.replace('@', &format!("{command} {flags}"));
            let memory = dir.sh(&with("-m 2M")).needed_memory(&[place, "too long"]);
            dir.same(&with(&format!("-m {memory}")), &with(""));
        }
    }
}

#[test]
fn any_number_of_inputs_works_with_few_descriptors() {
    let dir = Dir::new();
    for index in 0..200 {
        let text = urls(index, 300).replace("org", &(index % 90).to_string()) + "shared\n";
        let name = format!("in{index:03}");
        match index % 3 {
            0 => dir.write(&name, crate::compressed::gzip(text.as_bytes())),
            _ => dir.write(&name, text),
        }
    }
    for command in COMMANDS {
        let expected = dir.sh(&format!("hashfold {command} in*")).bytes();
        for flags in ["-m 2M", "-j 16 -m 256M"] {
            dir.sh(&format!("ulimit -n 32; hashfold {command} {flags} -o out in* && cat out"))
                .gives(&expected);
        }
    }
}

#[test]
fn thousands_of_names_fit_a_small_budget() {
    let dir = Dir::with("f", "a\n").and("g", "b\n");
    let outcome = dir.sh("hashfold count $(yes f | head -5000) -m 1M $(yes g | head -20) --stats");
    outcome.check(outcome.stdout == b"5000\ta\n20\tb\n", "every file counted");
    outcome.check(outcome.stat("peak_heap_bytes") <= 1048576.0, "a heap within the budget");
}

#[test]
#[cfg(target_os = "linux")]
fn spill_files_are_private_and_gone_after_a_kill() {
    // When `cat` is done, the job has taken far more than its budget, and waits for the rest.
    let script = r#"umask 0; mkfifo p; hashfold sort -m 1M -o out p & exec 3>p; cat a b >&3
        for fd in /proc/$!/fd/*; do
            case $(readlink $fd) in "$(pwd -P)"/tmp/*) stat -L -c %a $fd; esac
        done | uniq
        kill -9 $!; wait $! 2>/dev/null; ls -A . tmp"#;
    Dir::with_large_inputs().sh(script).gives("600\n.:\na\nb\np\ntmp\n\ntmp:\n");
}
