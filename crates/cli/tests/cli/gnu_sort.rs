//! `sort` stands in for GNU's. The model tests compare random keys; these see to the flags.

use crate::harness::{Dir, run};

fn dir() -> Dir {
    let words =
        ["10", "9", "-1.5", "1e2", "2K", "1M", "1.10", "1.9", " b", "B", "a-z", "Mar", "jan", "é"];
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = || random.choice(words).unwrap();
    Dir::with(
        "f",
        (0..30_000).map(|_| format!("{},{} {}\n", word(), word(), word())).collect::<String>(),
    )
}

#[test]
fn each_spelling_gives_the_bytes_of_gnu_sort() {
    let dir = dir().and("g", "b\na\n");
    for flags in [
        "-n",
        "-rg",
        "-hs",
        "-uV",
        "-M",
        "-f",
        "-bk2",
        "-d",
        "-i",
        "-s",
        "-t,",
        "-t , -k 2,2nr -k1.2",
        "-zk2",
        "--numeric-sort --reverse",
        "--general-numeric-sort --stable",
        "--human-numeric-sort --unique",
        "--version-sort g",
        "--month-sort",
        "--sort=human-numeric",
        "--dictionary-order",
        "--ignore-nonprinting",
        "--ignore-leading-blanks --key=2 --field-separator=,",
        "-S 50% --parallel=2 -k2n",
        "--buffer-size=64 --temporary-directory=tmp -T tmp -nu",
    ] {
        dir.same(&format!("hashfold sort {flags} f"), &format!("sort {flags} f"));
    }
    let expected = dir.sh("sort -t, -k2,2Vr -k1,1g f").bytes();
    dir.sh("hashfold sort -t, -k2,2Vr -k1,1g -m 1M --stats f").spilled().gives(expected);
}

#[test]
fn a_check_has_status_1_for_disorder_and_2_for_trouble() {
    let dir = Dir::with("f", "9\n10\n10\n");
    dir.sh("hashfold sort -cn f").gives("");
    dir.sh("hashfold sort -c f").fails(&["f:2: disorder: 10"]);
    dir.sh("hashfold sort --check -nu <f").fails(&["standard input:3: disorder"]);
    dir.sh("hashfold sort -C f; echo $?; hashfold sort --check=quiet f; echo $?").gives("1\n1\n");
    dir.sh("hashfold sort -c nothing").misused(&["nothing"]);
    dir.sh("hashfold sort -c f f").misused(&["one input"]);
    dir.sh("hashfold sort -c -o g f").misused(&["--output"]);
    dir.sh("hashfold stage plan --work w -- sort -c f").misused(&["-o"]);
}

#[test]
fn a_file_after_m_is_not_taken_for_a_budget() {
    let dir = Dir::with("f", "a\n").and("20240101", "b\n");
    for words in ["-m f f", "-m 20240101 f", "-mu f", "-nm f", "-m -k1 f", "f -m"] {
        dir.sh(&format!("hashfold sort {words}")).misused(&["-m is the budget", "merge"]);
    }
    dir.sh("hashfold sort -m 16M f; hashfold sort -um16M f").gives("a\na\n");
}

#[test]
fn gnus_letters_work_beside_our_keys() {
    run("sort -rn --column n", "k,n\na,9\nb,10\n").gives("k,n\nb,10\na,9\n");
    run("sort -h -t: --field 2", "a:1M\nb:2K\n").gives("b:2K\na:1M\n");
    run("sort -n --regex '(\\d+)ms'", "10ms\n9ms\n").gives("9ms\n10ms\n");
    run("sort -t, -k2n --where 1!=b", "a,10\nb,1\nc,9\n").gives("c,9\na,10\n");
    run("sort -k1 --ignore-case", "b\nÉ\nC\nà\n").gives("b\nC\nà\nÉ\n");
    for (flags, named) in [
        ("-k1 --field 1", "--key"),
        ("-k0", "from 1"),
        ("-k1x", "'x'"),
        ("-nh", "'h'"),
        ("-tab", "one byte"),
        ("-d --field 1", "-d"),
        ("-n --trim", "--trim"),
    ] {
        run(&format!("sort {flags}"), "a\n").misused(&[named]);
    }
}

#[test]
fn a_file_from_windows_sorts_as_the_clean_one_does() {
    run("sort -n", "\u{feff}10\r\n9\r\n").gives("\u{feff}9\r\n10\r\n");
    run("sort -k2V", "a 1.tar\r\nb 1.2.tar\r\nc 1.tar\n")
        .gives("a 1.tar\r\nc 1.tar\nb 1.2.tar\r\n");
}
