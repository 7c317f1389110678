//! Jobs in stages, driven as any scheduler would. `python/tests` has them on Spark.

use crate::harness::{COMMANDS, Dir, urls};

/// `tasks OPTIONS` runs all tasks of the plan in `stages`.
const TASKS: &str = r#"set -e
tasks() {
    while read -r stage count; do
        for task in $(seq 0 $((count - 1))); do
            hashfold stage $stage --work W --task $task "$@" >manifest
        done
    done <stages
}
"#;

fn planned(options: &str, command: &str) -> String {
    format!("{TASKS} rm -rf W OUT; hashfold stage plan --work W {options} -- {command} >stages\n")
}

#[track_caller]
fn check(dir: &Dir, options: &str, command: &str) {
    let expected = dir.sh(&format!("hashfold {command} 2>notices")).bytes();
    let script = planned(options, &format!("{command} -m 64M -o OUT")) + "tasks; cat OUT/part-*";
    dir.sh(&script).gives(expected);
    let manifest: serde_json::Value = serde_json::from_slice(&dir.read("OUT/_SUCCESS")).unwrap();
    let notices = manifest["notices"].as_array().unwrap().iter();
    let notices: String =
        notices.map(|notice| format!("hashfold: {}\n", notice.as_str().unwrap())).collect();
    assert_eq!(notices.as_bytes(), dir.read("notices"), "{command}");
}

#[test]
fn the_parts_are_the_bytes_of_one_machine() {
    let dir = Dir::with("a", urls(1, 15_000) + &"hot\n".repeat(5000)).and("b", urls(2, 15_000));
    for command in COMMANDS {
        check(&dir, "--split-size 400K --partitions 3", &format!("{command} a b"));
        if !command.starts_with("top") {
            assert!(!dir.read("OUT/part-00001").is_empty(), "{command} has one part");
        }
    }
}

#[test]
fn awkward_files_split_anywhere() {
    for seed in 0..2 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut text = || {
            let words = ["", "a", "A b", "b a", "\u{feff}a", "PK\x03\x04", "a\rb c", "\x1f", "z z"];
            let lines = (0..30).map(|_| {
                format!("{}{}", rng.choice(words).unwrap(), rng.choice(["\n", "\r\n"]).unwrap())
            });
            format!("\u{feff}x y\n{}a\rb", lines.collect::<String>())
        };
        let dir = Dir::with("a", text()).and("b", text()).and("c", text()).and("empty", "");
        dir.sh("gzip c").gives("");
        for command in COMMANDS {
            let key =
                rng.choice(["", "", "--raw", "--field 2", "--ignore-case --skip-empty"]).unwrap();
            let others = if command.starts_with("intersect") { "b c.gz" } else { "empty b c.gz" };
            check(
                &dir,
                &format!("--split-size {} --partitions 2", rng.u16(40..400)),
                &format!("{command} {key} a {others}"),
            );
        }
    }
}

#[test]
fn long_records_span_frames() {
    let long = |end: &str| "x".repeat(300_000) + end + "\n";
    let dir = Dir::with("a", ["1", "2", "1", "3"].map(long).join(&urls(1, 50))).and("b", long("3"));
    for command in ["count", "uniq", "intersect", "sort --field 1"] {
        check(&dir, "--split-size 500K --partitions 2", &format!("{command} a b"));
    }
}

#[test]
fn tables_have_one_header_and_are_never_cut() {
    let rows = "1,\"two\nlines\"\n2,Oslo\n3,\n".repeat(20);
    let dir =
        Dir::with("a", format!("Title\nid,city\n{rows}")).and("b", "id,city\n4,Rome\n5,Oslo\n");
    let dir = dir.and("blank", "\n").and("other", "city,id\nOslo,1\n");
    for command in
        ["count --format csv blank a b", "uniq blank a b", "sort blank b a", "diff a other"]
    {
        check(&dir, "--split-size 1 --partitions 2", &format!("{command} --column city"));
    }
    let mixed = planned("--split-size 1 --partitions 2", "sort --column city -o OUT a other");
    dir.sh(&(mixed + "tasks")).fails(&["other", "columns"]);
}

fn statements(count: usize) -> String {
    let line = |number: usize| {
        format!(
            "_:b{} <urn:p:{}> \"{:x}\" {}.\n",
            number / 9,
            number % 7,
            number * 7919 % 30_011,
            ["", "<urn:g> "][number % 2]
        )
    };
    (0..count).map(line).collect()
}

#[test]
fn a_task_gives_the_same_bytes_again_with_any_threads() {
    let dir = Dir::with_large_inputs().and("c.nq", statements(60_000));
    let commands = ["count", "dups --locate", "uniq --once", "intersect --all", "sort"]
        .map(|command| format!("{command} -o OUT a b"));
    for command in commands.iter().map(String::as_str).chain(["tdbload --jena 6.2 --loc OUT c.nq"])
    {
        let script = "tasks -j 1; cksum W/* >first; tasks -j 5; cksum W/* | cmp first -";
        dir.sh(&(planned("--split-size 1500K", command) + script)).gives("");
    }
}

#[test]
fn a_database_has_the_figures_of_one_machine() {
    let dir = Dir::with("a.nq", statements(40_000)).and("b.nq", statements(100));
    let load = "tdbload --jena 6.2 a.nq b.nq --loc";
    let local = dir.sh(&format!("hashfold {load} LOCAL --stats"));
    dir.sh(&(planned("--split-size 400K", &format!("{load} OUT")) + "tasks")).gives("");
    let manifest: serde_json::Value = serde_json::from_slice(&dir.read("manifest")).unwrap();
    for name in ["records", "triples", "quads", "terms", "input_bytes"] {
        assert_eq!(manifest["stats"][name].as_f64(), Some(local.stat(name)), "{name}");
    }
    dir.same("cd OUT/*; rm hashfold-job; wc -c *", "cd LOCAL/*; wc -c *");
}

#[test]
fn a_damaged_run_is_never_used() {
    let dir = Dir::with("a", urls(1, 3000));
    dir.sh(&(planned("--split-size 100K --partitions 1", "count -o OUT a") + "tasks")).gives("");
    let (sound, rng) = (dir.read("W/scatter-00001"), &mut fastrand::Rng::with_seed(1));
    let mut damaged = vec![Vec::new(), dir.read("W/scatter-00000")];
    for at in
        (0..20).map(|_| rng.usize(..sound.len())).chain(0..16).chain(sound.len() - 40..sound.len())
    {
        let mut flipped = sound.clone();
        flipped[at] ^= 1 << (at % 8);
        damaged.extend([flipped, sound[..at].to_vec()]);
    }
    let fold = "hashfold stage fold --work W --task 0; echo $?";
    for bytes in damaged {
        dir.write("W/scatter-00001", bytes);
        dir.sh(fold).says(&["scatter-00001", "again"]).gives("scatter 1\n3\n");
    }
    dir.sh(&format!("rm W/scatter-00001; {fold}")).says(&["again"]).gives("scatter 1\n3\n");
    dir.sh(&format!("hashfold stage scatter --work W --task 1; {fold}")).gives("0\n");
}

#[test]
fn a_failed_job_has_no_manifest_and_cleans_up() {
    let dir = Dir::with("a", "1\n".repeat(100) + "{\n");
    let failing =
        |command: &str, before: &str| planned("--split-size 50", command) + before + "\ntasks";
    dir.sh(&failing("count --json x -o OUT a", "")).fails(&["a:101:"]);
    dir.sh(&failing("count -f 2 -o OUT a", "")).fails(&["no record"]);
    dir.sh(
        "ls OUT | grep -v _pending; hashfold stage clean --work W; ls W OUT 2>/dev/null | wc -l",
    )
    .gives("part-00000\npart-00001\npart-00002\npart-00003\npart-00004\n0\n");
    dir.sh(&failing("count -o OUT a", "echo >>a")).fails(&["a: the file changed"]);
    dir.sh("hashfold stage plan --work W2 -- count -o OUT a").fails(&["OUT", "exists"]);
    dir.sh("hashfold stage plan --work W2 -- count a").misused(&["-o DIR"]);
    dir.sh("hashfold stage plan --work W2 -- count -o NEW").misused(&["standard input"]);
}

#[test]
fn a_cut_part_is_not_committed() {
    let dir = Dir::with("a", "a\nb\na\n");
    let script = "sed -i '$d' stages; tasks; truncate -s 2 OUT/part-00000";
    dir.sh(&(planned("", "count -o OUT a") + script)).gives("");
    let commit =
        dir.sh("hashfold stage commit --work W --task 0; echo $?; ls OUT | grep -c SUCCESS; :");
    commit.says(&["part-00000", "again"]).gives("merge 0\n3\n0\n");
}

#[test]
fn an_abandoned_job_leaves_a_later_output_alone() {
    let dir = Dir::with("a", "a\n").and("b", "b\n");
    dir.sh(&(planned("", "sort -o OUT a") + "tasks; mv W OLD")).gives("");
    dir.sh(&(planned("", "sort -o OUT b") + "sed -i '$d' stages; tasks")).gives("");
    for stage in ["merge", "commit"] {
        dir.sh(&format!("hashfold stage {stage} --work OLD --task 0")).fails(&["not this job's"]);
    }
    dir.sh("hashfold stage clean --work OLD; cat OUT/*").gives("b\n");
}

/// The recipe of the docs, with a folder for each machine that exists only while that one runs.
#[test]
fn inputs_may_each_lie_on_one_machine() {
    let dir = Dir::with("0", urls(1, 5000)).and("1", urls(2, 5000));
    let script = r#"set -e
        hashfold stage plan --work W --unshared -- uniq -o OUT $PWD/disk/log $PWD/disk/log >stages
        while read -r stage count; do
            for task in $(seq 0 $((count - 1))); do
                case $stage in scatter | write) mkdir disk; ln $task disk/log; esac
                hashfold stage $stage --work W --task $task >/dev/null
                rm -rf disk
            done
        done <stages
        hashfold stage clean --work W; test ! -e W; cat OUT/part-*"#;
    dir.same(script, "hashfold uniq 0 1");
}
