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

pub fn planned(options: &str, command: &str) -> String {
    format!("{TASKS} rm -rf W OUT; hashfold stage plan --work W {options} -- {command} >stages\n")
}

#[track_caller]
pub fn check(dir: &Dir, options: &str, command: &str) {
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

/// Checks that each part starts with `heading`, and returns what follows those.
#[track_caller]
fn rows_under(dir: &Dir, heading: &str, options: &str, command: &str) -> String {
    let names = dir.sh(&(planned(options, &format!("{command} -o OUT")) + "tasks; ls OUT/part-*"));
    let names = names.text();
    assert!(names.lines().count() > 1, "{command} has one part");
    let rows = names.lines().map(|name| {
        let part = String::from_utf8(dir.read(name)).unwrap();
        part.strip_prefix(heading).unwrap_or_else(|| panic!("{command}: {part:?}")).to_owned()
    });
    rows.collect()
}

#[test]
fn each_part_of_a_table_has_the_header() {
    let rows = "1,\"two\nlines\"\n2,Oslo\n3,\n".repeat(20);
    for (input, heading) in [
        ("id,city\n", "id,city\n"),
        ("Title\n\nid,city\r\n", "id,city\r\n"),
        ("\u{feff}sep=,\n\"i\nd\",city\n", "\u{feff}\"i\nd\",city\n"),
        ("##version 4\n#id,city\n", "##version 4\n#id,city\n"),
    ] {
        let dir = Dir::with("a", format!("{input}{rows}")).and("blank", "\n");
        let dir = dir.and("b", format!("{input}4,Rome\n5,Oslo\n")).and("none", input);
        for (command, whole, own) in [
            ("count --format csv blank a b", "count,key\n", "count,key\n"),
            ("uniq blank a b none", input, heading),
            ("sort blank b a", input, heading),
        ] {
            let command = format!("{command} --column city");
            let rows = rows_under(&dir, own, "--split-size 1 --partitions 3", &command);
            dir.sh(&format!("hashfold {command} 2>/dev/null")).gives(format!("{whole}{rows}"));
        }
    }
}

#[test]
fn tables_are_never_cut_or_mixed() {
    let dir = Dir::with("a", format!("id,city\n{}", "1,\"two\nlines\"\n2,Oslo\n3,\n".repeat(20)));
    let dir = dir.and("other", "city,id\nOslo,1\n");
    check(&dir, "--split-size 1 --partitions 2", "diff a other --column city");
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
fn a_database_has_the_statements_and_figures_of_one_machine() {
    let dir = Dir::with("a.nq", statements(40_000)).and("b.nq", statements(100));
    let dir = dir.and("c.trig", "@prefix : <urn:> . @prefix p: <urn:p:> . :g { :s p:1 2, 'x'@en }");
    let load = "tdbload --jena 6.2 a.nq b.nq c.trig --loc";
    let local = dir.sh(&format!("hashfold {load} LOCAL --stats"));
    dir.sh(&(planned("--split-size 400K", &format!("{load} OUT")) + "tasks")).gives("");
    let manifest: serde_json::Value = serde_json::from_slice(&dir.read("manifest")).unwrap();
    for name in ["records", "triples", "quads", "terms", "input_bytes"] {
        assert_eq!(manifest["stats"][name].as_f64(), Some(local.stat(name)), "{name}");
    }
    dir.same_database("OUT", "LOCAL");
    dir.same("ls OUT/* | grep -vx hashfold-job", "ls LOCAL/*");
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
fn a_damaged_part_is_not_committed() {
    let dir = Dir::with("a", urls(1, 12_000));
    let uncommitted = planned("--split-size 60K", "uniq -o OUT a") + "sed -i '$d' stages; tasks";
    dir.sh(&uncommitted).gives("");
    let commit = "hashfold stage commit --work W --task 0; echo $?; ls OUT | grep -c SUCCESS; :";
    for (number, damage) in [(0, "truncate -s 2"), (1, "sed -i 1s/h/H/"), (9, "sed -i '$s/h/H/'")] {
        let part = format!("part-0000{number}");
        let damaged = dir.sh(&format!("{damage} OUT/{part}; {commit}"));
        damaged.says(&[&part, "again"]).gives(format!("write {number}\n3\n0\n"));
        dir.sh(&format!("hashfold stage write --work W --task {number}")).gives("");
    }
    let manifest = dir.sh("hashfold stage commit --work W --task 0").bytes();
    let manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap();
    let mut sum = flate2::Crc::new();
    sum.update(&dir.read("OUT/part-00001"));
    assert_eq!(manifest["parts"][1]["crc32"], sum.sum());
}

#[test]
fn a_changed_plan_is_refused() {
    let dir = Dir::with("a", "1\n22\n".repeat(30));
    dir.sh(&planned("--split-size 80", "top -n 5 -o OUT a")).gives("");
    let sound = dir.read("W/plan.json");
    for at in (0..sound.len()).filter(|&at| sound[at].is_ascii_digit()) {
        let mut changed = sound.clone();
        changed[at] ^= 1;
        dir.write("W/plan.json", changed);
        dir.sh("hashfold stage scatter --work W --task 0").fails(&["plan.json"]);
    }
    dir.write("W/plan.json", &sound[..sound.len() / 2]);
    dir.sh("hashfold stage clean --work W").fails(&["plan.json", "damaged"]);
}

#[test]
fn what_an_earlier_build_has_left_stays() {
    let manifest = r#"{"job":"00000000000000ff","parts":[{"name":"part-00000","bytes":2}],"stats":{},"notices":[]}"#;
    let plan = r#"{"version":"0.1.0","id":255,"arguments":[],"directory":"/","output":"OUT","stages":[],"splits":[]}"#;
    let dir = Dir::with("a", "a\n").and("plan.json", plan).and("_SUCCESS", manifest);
    dir.sh("mkdir W OUT; mv plan.json W; mv _SUCCESS OUT; cp a OUT/part-00000").gives("");
    for command in ["scatter --task 0", "clean"] {
        let refused = dir.sh(&format!("hashfold stage {command} --work W"));
        refused.fails(&["hashfold 0.1.0 planned", "work format"]);
    }
    dir.sh("hashfold stage plan --work NEW -- sort -o OUT a").fails(&["OUT", "exists"]);
    dir.sh("cat OUT/* W/*").gives(format!("{manifest}a\n{plan}"));
}

#[test]
fn clean_removes_only_what_the_job_has_made() {
    let dir = Dir::with("a", "a\nb\n");
    let script = "hashfold stage scatter --work W --task 0; hashfold stage merge --work W --task 0
        for name in OUT/part-00001 OUT/notes W/notes; do echo mine >$name; done";
    dir.sh(&(planned("--partitions 2", "sort -o OUT a") + script)).gives("");
    dir.sh("hashfold stage clean --work W").fails(&["other files than the job's"]);
    dir.sh("ls OUT/* W/*; mkdir empty; ln -s empty link")
        .gives("OUT/notes\nOUT/part-00001\nW/notes\n");
    for name in ["a", "empty", "link"] {
        for names in [format!("NEW -- uniq -o {name}"), format!("{name} -- uniq -o NEW")] {
            dir.sh(&format!("hashfold stage plan --work {names} a")).fails(&[name, "exists"]);
        }
    }
    dir.sh("test ! -e NEW && ls link/ && cat a").gives("a\nb\n");
}

#[test]
fn a_stage_fits_one_of_slurms_arrays_by_default() {
    for (files, mebibytes) in [(1024, 600), (1500, 140), (1100, 260)] {
        let dir = Dir::new();
        for number in 0..files {
            let name = format!("{number}.csv");
            dir.write(&name, "id\n".repeat(1000));
            let file = std::fs::File::options().write(true).open(dir.path(&name)).unwrap();
            // Planning reads only a table's start, so the rest can be a hole.
            file.set_len(mebibytes << 20).unwrap();
        }
        let stages = dir.sh(&(planned("", "count --column id -o OUT *.csv") + "cat stages")).text();
        let tasks = stages.split_whitespace().filter_map(|word| word.parse::<u32>().ok());
        assert!((500..=1000).contains(&tasks.max().unwrap()), "{stages}");
    }
}

#[test]
fn the_budget_that_a_task_asks_for_is_enough() {
    let dir = Dir::with("a", format!("a\n{}\n", "x".repeat(9 << 20)));
    for command in ["count", "uniq", "sort"] {
        let job = |memory: &str| planned("", &format!("{command} -m {memory} -o OUT a")) + "tasks";
        let needed = dir.sh(&job("64M")).needed_memory(&["a:2"]);
        dir.sh(&job(&needed)).gives("");
    }
}

#[test]
fn remedies_do_without_the_pipes_that_a_cluster_lacks() {
    let dir = Dir::with("utf32", b"\xff\xfe\0\0a\0\0\0\n\0\0\0");
    dir.sh("tar czf a.gz utf32; mkfifo fifo").gives("");
    for (input, remedy) in [
        ("utf32", "save that output as a file"),
        ("a.gz", "save that output as a file"),
        ("fifo", "save it to a file"),
        ("tmp", "FOLDER/*"),
    ] {
        dir.sh(&(planned("", &format!("count -o OUT {input}")) + "tasks")).fails(&[input, remedy]);
    }
}

#[test]
fn rejects_go_where_they_are_seen_and_replace_nothing_of_the_jobs() {
    let dir = Dir::with("a.nt", "");
    for command in ["count -o OUT", "tdbload --jena 6.2 --loc OUT"] {
        for rejects in ["-", "/dev/stderr", "OUT", "OUT/part-00000", "W/plan.json", "a.nt"] {
            let job = planned("", &format!("{command} --rejects {rejects} a.nt"));
            dir.sh(&job).misused(&["--rejects", "file"]);
        }
    }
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

#[test]
fn a_plan_that_cannot_be_printed_leaves_nothing() {
    let dir = Dir::with("a", "x\n");
    dir.sh("hashfold stage plan --work W -- count -o OUT a >/dev/full").fails(&[]);
    dir.sh("ls -A").gives("a\ntmp\n");
}

#[test]
fn a_write_notices_an_edit_that_keeps_the_length_and_the_time() {
    for pack in ["cat", "gzip -n"] {
        let script = format!("printf 'a\\na\\nb\\n' | {pack} >f; touch -r f then\n")
            + &planned("--partitions 1", "uniq -o OUT f")
            + "for stage in scatter fold; do hashfold stage $stage --work W --task 0; done\n"
            + &format!("printf 'a\\nb\\na\\n' | {pack} >f; touch -r then f\n")
            + "hashfold stage write --work W --task 0";
        let dir = Dir::new();
        dir.sh(&script).fails(&["f:", "the file changed"]);
        assert!(!dir.path("OUT/part-00000").exists());
    }
}
