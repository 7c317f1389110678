//! Standard input, FIFOs and closed pipes.

use crate::harness::{COMMANDS, Dir, Outcome};

#[test]
fn no_file_or_a_dash_is_standard_input() {
    let dir = Dir::with("f", "b\na\nb\n");
    for script in ["hashfold count <f", "cat f | hashfold count", "cat f | hashfold count -"] {
        dir.sh(script).gives("2\tb\n1\ta\n");
    }
    dir.sh("cat f | hashfold count /dev/stdin").gives("2\tb\n1\ta\n");
    dir.sh("echo a | hashfold count f - f").gives("4\tb\n3\ta\n");
    dir.sh("echo a | hashfold dups --locate f -").gives("f:2\ta\n-:1\ta\nf:1\tb\nf:3\tb\n");
}

#[test]
fn standard_input_is_read_once_from_where_it_stands() {
    let dir = Dir::with("f", "title\nb\na\n");
    dir.sh("(read -r title; hashfold sort) <f").gives("a\nb\n");
    dir.sh("(hashfold sort; cat) <f").gives("a\nb\ntitle\n");
    dir.sh("hashfold sort - - <f").gives("a\nb\ntitle\n");
    dir.sh("cat f | hashfold sort - -").gives("a\nb\ntitle\n");
}

#[test]
fn a_pipe_that_is_named_twice_is_not_torn() {
    Dir::with_large_inputs().same("cat a | hashfold count -j 4 - -", "hashfold count a");
}

#[test]
fn empty_input_gives_empty_output() {
    let dir = Dir::with("a", "");
    for command in COMMANDS {
        dir.sh(&format!("hashfold {command} a a && : | hashfold {command} - a")).gives("");
    }
}

#[test]
fn every_command_reads_a_pipe_past_the_budget() {
    let dir = Dir::with_large_inputs();
    for command in COMMANDS {
        let expected = dir.sh(&format!("hashfold {command} - b <a")).bytes();
        dir.sh(&format!("cat a | hashfold {command} - b")).gives(&expected);
        dir.sh(&format!("cat a | hashfold {command} -m 1M --stats - b")).spilled().gives(expected);
    }
}

#[test]
fn every_command_reads_fifos_past_the_budget() {
    let dir = Dir::with_large_inputs();
    dir.sh("mkdir fifos; mkfifo fifos/a fifos/b").gives("");
    for command in COMMANDS {
        let expected = dir.sh(&format!("hashfold {command} a b")).bytes();
        let writers = "cd fifos; cat ../a >a & cat ../b >b &";
        dir.sh(&format!("{writers} hashfold {command} -m 1M --stats a b"))
            .spilled()
            .gives(expected);
    }
}

#[test]
fn a_fifo_waits_for_a_late_writer() {
    let script = "mkfifo p q; (sleep 0.3; echo a >p; sleep 0.3; : >q) & hashfold sort p q";
    Dir::new().sh(script).gives("a\n");
}

#[test]
fn one_writer_may_fill_the_fifos_in_turn() {
    let dir = Dir::with_large_inputs();
    dir.sh("mkdir fifos; mkfifo fifos/a fifos/b").gives("");
    for command in ["count", "uniq", "sort"] {
        dir.same(
            &format!("cd fifos; (cat ../a >a; cat ../b >b) & hashfold {command} a b"),
            &format!("hashfold {command} a b"),
        );
    }
}

#[test]
fn uniq_writes_each_new_record_as_it_arrives() {
    // The next lines go in only when the last has come out.
    let talk = |flags: &str, first: &str| {
        Dir::new().sh(&format!(
            r#"mkfifo in out; hashfold uniq {flags} <in >out & exec 3>in 4<out
            say() {{ printf "$1" >&3; read -r line <&4; echo "$line"; }}
            {first}; say 'a\nb'; say '\na\n'; say 'b\nc\n'; exec 3>&-; cat <&4; wait $!"#
        ))
    };
    for flags in ["", "-j 1", "-m 1M", "-i --field 1"] {
        talk(flags, ":").gives("a\nb\nc\n");
    }
    talk("--column k", r"say 'k\nz\n'; say ''").gives("k\nz\na\nb\nc\n");
}

#[test]
fn a_closed_pipe_ends_every_command_in_silence() {
    let dir = Dir::with_large_inputs();
    // The FIFO's only reader has left before the command starts.
    dir.sh("mkfifo p").gives("");
    let commands = COMMANDS.map(|command| format!("{command} a b"));
    let others = ["top --format chart a", "--help", "completions zsh", "man"];
    for command in commands.iter().map(String::as_str).chain(others) {
        dir.sh(&format!(": <p & exec 3>p; wait; hashfold {command} >&3")).gives("");
    }
    dir.sh("hashfold sort -o /dev/stdout a | :").gives("");
}

#[test]
fn a_closed_pipe_ends_an_endless_uniq() {
    Dir::new().sh("seq 1 999999999999 | hashfold uniq | head -2").gives("1\n2\n");
}

#[test]
fn a_silent_writer_does_not_delay_a_failure() {
    // The fault is late, so that another worker has gone on to the FIFO.
    let dir = Dir::with("bad", "{\"k\":1}\n".repeat(30_000) + "{\n");
    dir.sh("mkfifo p; exec 3<>p; hashfold count -j 4 --json k bad p").fails(&["bad:30001"]);
    if cfg!(target_os = "linux") {
        dir.sh("hashfold count -j 4 --json k bad p").fails(&["bad:30001"]);
    }
}

/// Does something to `f` after it was pinned and before it is read.
fn meanwhile(change: &str) -> Outcome {
    Dir::with("f", "a\nb\n")
        .sh(&format!("mkfifo p; ({change}; echo z) >p & hashfold sort -j 1 p f"))
}

#[test]
fn a_file_is_read_to_the_length_it_had() {
    meanwhile("echo c >>f").gives("a\nb\nz\n");
}

#[test]
fn a_file_that_shrinks_or_is_replaced_is_an_error() {
    meanwhile("echo a >f").fails(&["f: ", "shrank"]);
    meanwhile("seq 9 >g; mv g f").fails(&["f: ", "replaced"]);
}

#[test]
#[cfg(target_os = "linux")]
fn files_without_a_true_length_are_read_whole() {
    Dir::new().same("hashfold sort /proc/filesystems", "sort /proc/filesystems");
}
