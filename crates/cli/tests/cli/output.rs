//! `--output`.

use std::io::Read;

use crate::harness::{COMMANDS, Dir, urls};

fn dir() -> Dir {
    Dir::with("f", "b\na\n").and("old", "old\n")
}

#[test]
fn every_command_may_write_onto_its_input() {
    let dir = Dir::with_large_inputs();
    for command in COMMANDS {
        dir.same(
            &format!("cp a c; hashfold {command} -m 1M -o c c b && cat c"),
            &format!("cp a c; hashfold {command} c b"),
        );
    }
    dir.same("cp a c; hashfold sort -o c <c && cat c", "sort a");
}

#[test]
fn an_empty_result_is_an_empty_file() {
    dir().sh("hashfold dups f -o old && hashfold dups f -o new && cat old new").gives("");
}

#[test]
fn an_existing_file_keeps_its_permissions() {
    dir().sh("chmod 751 old; hashfold sort f -o old; stat -c %a old").gives("751\n");
}

#[test]
fn a_new_file_follows_the_umask() {
    dir().sh("umask 027; hashfold sort f -o new; stat -c %a new").gives("640\n");
}

#[test]
fn a_link_is_followed() {
    let dir = dir();
    dir.sh(
        "ln -s ../old tmp/one; ln -s tmp/one two; hashfold sort f -o two; readlink two; cat old",
    )
    .gives("tmp/one\na\nb\n");
    dir.sh("ln -s new dangling; hashfold sort f -o dangling; cat new").gives("a\nb\n");
    dir.sh("ln -s loop loop; hashfold sort f -o loop").fails(&["loop"]);
}

#[test]
fn a_fifo_or_a_device_is_written_in_place() {
    dir().sh("mkfifo p; hashfold sort f -o p & cat p; wait $! && test -p p").gives("a\nb\n");
    dir().sh("hashfold sort f -o /dev/null && test -c /dev/null").gives("");
}

#[test]
fn standard_output_may_be_named() {
    for name in ["-", "/dev/stdout", "/dev/fd/1"] {
        let sort = format!("hashfold sort f -o {name}");
        dir().sh(&sort).gives("a\nb\n");
        dir().sh(&format!("{sort} >>old; cat old")).gives("old\na\nb\n");
        dir().sh(&format!("(echo 1; {sort}; echo 2) >new; cat new")).gives("1\na\nb\n2\n");
    }
}

#[test]
fn gz_and_zst_names_compress() {
    let dir = Dir::with_large_inputs();
    let expected = dir.sh("sort a").bytes();
    dir.sh("hashfold sort a -o s.gz && hashfold sort a -o s.zst").gives("");
    let mut text = Vec::new();
    flate2::read::GzDecoder::new(&dir.read("s.gz")[..]).read_to_end(&mut text).unwrap();
    assert!(text == expected && zstd::decode_all(&dir.read("s.zst")[..]).unwrap() == expected);
    dir.sh("hashfold sort -o e.gz && hashfold sort -o e.zst && test -s e.gz -a -s e.zst").gives("");
    dir.sh("hashfold sort e.gz e.zst").gives("");
}

#[test]
fn the_compressor_counts_against_the_budget() {
    let outcome = Dir::with_large_inputs().sh("hashfold sort -m 2M --stats a b -o s.gz");
    outcome.check(outcome.stat("peak_heap_bytes") <= 2097152.0, "a heap within the budget");
}

#[test]
fn a_failure_leaves_what_was_there() {
    let rows: String = (0..50_000).map(|id| format!("{{\"k\":{id}}}\n")).collect();
    let dir = dir().and("f", rows + "{\n");
    for name in ["old", "new", "new.gz"] {
        dir.sh(&format!("hashfold uniq --json k f -o {name}")).fails(&["f:50001"]);
    }
    dir.sh("cat old; ls -A").gives("old\nf\nold\ntmp\n");
}

#[test]
fn a_name_that_cannot_be_written_fails_before_reading() {
    // Reading would wait for ever.
    for name in ["nowhere/out", "tmp", "f/out", "new/", &"n".repeat(300)] {
        dir().sh(&format!("mkfifo p; exec 3<>p; hashfold sort p -o {name}")).fails(&[name]);
    }
}

#[test]
fn appending_to_an_input_does_not_feed_on_itself() {
    dir().sh("hashfold uniq f >>f; cat f").gives("b\na\nb\na\n");
}

#[test]
fn an_input_that_grew_meanwhile_is_not_replaced() {
    // The FIFO is opened once the log has been pinned.
    let script =
        "mkfifo p; hashfold uniq -o log log p & exec 3>p; echo c >>log; exec 3>&-; wait $!";
    let dir = Dir::with("log", "a\na\n");
    dir.sh(script).fails(&["log", "written to during the run"]);
    dir.sh("cat log").gives("a\na\nc\n");
}

#[test]
fn nor_is_one_that_was_piped_in() {
    // More than a pipe holds, so the job has begun by the time of the change.
    let run =
        |change| format!("(cat log; yes a | head -c 9000000; {change}) | hashfold uniq -o log");
    let dir = Dir::with("log", "a\na\n");
    dir.sh(&run("echo c >>log")).fails(&["log", "written to during the run"]);
    dir.sh("cat log").gives("a\na\nc\n");
    dir.sh(&(run("rm log") + " && cat log")).gives("a\nc\n");
}

#[test]
#[cfg(target_os = "linux")]
fn an_input_that_a_program_has_open_for_writing_is_not_replaced() {
    for input in ["log", "<log"] {
        let dir = Dir::with("log", "a\na\n");
        let script =
            format!("exec 3>>log; (hashfold uniq -o log {input} 3>&-); echo b >&3; cat log");
        dir.sh(&script).says(&["log", "open for writing"]).gives("a\na\nb\n");
        dir.sh("exec 3<log; hashfold uniq -o log log; cat log").gives("a\nb\n");
    }
    // As after `mkstemp`.
    dir().sh("exec 3>>old; cat f | hashfold sort -o old; cat old").gives("a\nb\n");
}

#[test]
fn the_name_of_another_compression_is_refused() {
    for name in ["s.bz2", "s.lz4", "s.XZ", "s.zip", "s.snappy", "s.7z"] {
        let dir = dir();
        dir.sh(&format!("hashfold sort f -o {name}")).misused(&[name, ".gz or .zst"]);
        assert!(!dir.path(name).exists());
    }
}

#[test]
fn compressed_bytes_do_not_depend_on_threads_or_budget() {
    let dir = Dir::with("f", urls(1, 90_000));
    let expected = dir.sh("hashfold sort f").bytes();
    for (suffix, unpack) in [("gz", "gzip -dc"), ("zst", "hashfold sort")] {
        let script = format!(
            "hashfold sort f -j 1 -o one.{suffix}
            for flags in '-j 2' '-j 7' '-m 4M'; do
                hashfold sort f $flags -o more.{suffix} && cmp one.{suffix} more.{suffix}
            done
            {unpack} one.{suffix}"
        );
        dir.sh(&script).gives(&expected);
    }
}
