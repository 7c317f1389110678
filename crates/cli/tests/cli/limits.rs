//! Limits that the system sets, with no `--memory` given.

use crate::harness::{COMMANDS, Dir, urls};

/// Has `a` and `b`, which take more memory than any limit here allows.
fn larger_than_the_limits() -> Dir {
    Dir::with("a", urls(1, 500_000)).and("b", urls(2, 500_000))
}

const HUNGRY: [&str; 5] = ["count", "dups --locate", "uniq --keep last", "diff", "sort"];

#[test]
fn the_default_budget_fits_the_address_space() {
    let dir = larger_than_the_limits();
    for command in HUNGRY {
        let script = format!("cat a | hashfold {command} - b");
        let expected = dir.sh(&script).bytes();
        for limit in ["-v 70000", "-d 40000"] {
            dir.sh(&format!("ulimit {limit}; {script} -j 8 --stats")).spilled().gives(&expected);
        }
    }
}

/// Loads more than any limit here allows, with the script that `limited` makes of the command.
fn load_under(limited: impl Fn(&str) -> String) {
    let triple = |number| format!("<urn:s:{number}> <urn:p> \"{number:0400}\" .\n");
    let triples: String = (0..200_000).map(triple).collect();
    let dir = Dir::with("f.nt", &triples);
    let outcome = dir.sh(&limited("hashfold tdbload --jena 6.2 --loc DB f.nt -j 8 --stats"));
    outcome.spilled().gives("");
    dir.database_holds("DB", &triples);
}

#[test]
fn the_default_budget_of_a_load_fits_the_address_space() {
    for limit in ["-v 90000", "-d 60000"] {
        load_under(|load| format!("ulimit {limit}; {load}"));
    }
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let script = "mkfifo p; trap '' HUP; hashfold count p & exec 3>p; kill -HUP $!; echo a >&3
        exec 3>&-; wait $!";
    Dir::new().sh(script).gives("1\ta\n");

    // That job might end before it acted on the signal. This one cannot, as its pipe stays open,
    // so its status tells which of two signals it took first.
    for (trap, status) in [("", "129\n"), ("trap '' HUP;", "143\n")] {
        let script = format!(
            "mkfifo p; {trap} hashfold count p & exec 3>p; kill -HUP $!; kill -TERM $! 2>/dev/null
            wait $! 2>/dev/null; echo $?"
        );
        Dir::new().sh(&script).gives(status);
    }
}

/// Runs a script in a new cgroup below ours, which has `bytes` of memory.
fn in_cgroup(bytes: usize, script: &str) -> String {
    format!(
        r#"own=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
        if [ -n "$own" ]; then group=/sys/fs/cgroup/memory$own/hashfold-$$ limit=limit_in_bytes
        else group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/hashfold-$$ limit=max; fi
        mkdir $group && trap 'rmdir $group' EXIT && echo {bytes} >$group/memory.$limit &&
        sh -c "echo \$\$ >$group/cgroup.procs && {script}""#
    )
}

#[test]
#[ignore = "needs the right to make a cgroup"]
fn the_default_budget_fits_a_cgroup() {
    let dir = larger_than_the_limits();
    for command in HUNGRY {
        let script = format!("cat a | hashfold {command} - b");
        let limited = dir.sh(&in_cgroup(48 << 20, &format!("{script} --stats")));
        limited.spilled().gives(dir.sh(&script).bytes());
    }
    load_under(|load| in_cgroup(64 << 20, load));
}

#[test]
#[ignore = "needs the right to make a cgroup"]
fn the_default_budget_leaves_a_cgroup_s_tmpfs_alone() {
    let (dir, filling) = (larger_than_the_limits(), tempfile::tempdir_in("/dev/shm").unwrap());
    let fill = format!("head -c 120M /dev/zero >{}/file", filling.path().display());
    let limited = dir.sh(&in_cgroup(160 << 20, &format!("{fill} && hashfold sort --stats a b")));
    limited.spilled().gives(dir.sh("hashfold sort a b").bytes());
}

#[test]
#[ignore = "needs the right to mount in a namespace of its own"]
fn a_real_disk_that_fills_is_an_error_and_keeps_what_it_had() {
    let triples = urls(1, 40_000).replace("https", "<urn:s> <urn:p> <a").replace('\n', "> .\n");
    let dir = Dir::with_large_inputs().and("f.nt", triples);
    let on_small_disk = |command: &str| {
        dir.sh(&format!(
            r#"mkdir -p disk && unshare -Urm sh -c 'mount -t tmpfs -o size=200k small disk &&
            echo earlier >disk/out && {command}; status=$?; ls -A disk; cat disk/out; exit $status'"#
        ))
    };
    let spilling = COMMANDS.map(|command| format!("cat a | hashfold {command} -m 1M -T disk - b"));
    let writing = ["count", "dups", "uniq", "intersect", "diff", "sort"]
        .map(|command| format!("hashfold {command} -o disk/out a b"));
    let loading = "hashfold tdbload --jena 6.2 --loc disk/DB f.nt".to_string();
    for command in spilling.iter().chain(&writing).chain([&loading]) {
        let outcome = on_small_disk(&format!("{command} >/dev/null"));
        outcome.check(outcome.stdout == b"out\nearlier\n", "only the earlier file");
        outcome.fails(&["disk", "No space left"]);
    }
}
