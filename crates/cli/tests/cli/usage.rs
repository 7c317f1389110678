//! Wrong usage, help, completions and man pages.

use crate::harness::{Dir, run};

const NAMES: [&str; 8] = ["count", "top", "dups", "uniq", "intersect", "diff", "join", "sort"];

#[test]
fn flags_that_mean_something_else_to_gnu_name_our_equivalent() {
    for (arguments, equivalent) in [
        ("uniq -c", "hashfold count"),
        ("union -ic", "hashfold count"),
        ("uniq --count", "hashfold count"),
        ("uniq -d", "hashfold dups"),
        ("uniq -f 1", "--field"),
        ("uniq -f1", "--field"),
        ("uniq -u", "--once"),
        ("sort -R", "depends on nothing"),
        ("sort --merge", "in order"),
        ("join -1 2", "--other-field"),
        ("join -t,", "--delimiter"),
        ("join -a1", "--left"),
    ] {
        let outcome = run(arguments, "a\n");
        assert_eq!(outcome.stderr.lines().count(), 1, "{arguments}");
        outcome.misused(&[equivalent]);
    }
}

#[test]
fn wrong_usage_has_status_2_and_names_the_fault() {
    for (arguments, named) in [
        ("cuont", "count"),
        ("count --nonsense", "--nonsense"),
        ("count -m lots", "512M"),
        ("count -j 0", "--threads"),
        ("top -n many", "many"),
        ("count -f 0", "from 1"),
        ("count -f 3-", "--field"),
        ("count -f 1 --json a", "--json"),
        ("count -f 1 -d ab", "one character"),
        ("count --regex '('", "regex"),
        ("count --raw --encoding latin1", "--encoding"),
        ("count --format xml", "jsonl"),
        ("dups --locate --format csv", "--locate"),
        ("uniq --once --keep last", "--once"),
        ("intersect", "two"),
        ("diff", "two"),
    ] {
        run(arguments, "a\n").misused(&[named]);
    }
    Dir::new().sh("hashfold").misused(&["Usage"]);
}

#[test]
fn names_may_look_like_flags_or_not_be_text() {
    let script = r#"n=$(printf 'caf\351'); echo a >-c; echo b >"$n"; hashfold uniq -- -c "$n""#;
    Dir::new().sh(script).gives("a\nb\n");
}

#[test]
fn the_last_of_a_repeated_option_counts() {
    run("top -n 1 -n 2 -m 1 -m 1G", "a\nb\nc\n").gives("1\ta\n1\tb\n");
}

#[test]
fn an_option_that_describes_the_inputs_has_one_value() {
    for (command, flag) in [
        ("count", "--encoding"),
        ("sort", "--field"),
        ("top", "--regex"),
        ("count --csv", "--header-line"),
        ("count -f 1", "--delimiter"),
        ("count -f 1", "--weight"),
        ("tdbload --jena 6.2 --loc DB", "--graph"),
        ("tdbload --jena 6.2 --loc DB", "--base"),
        ("stage plan --work W -- uniq -o out", "--field"),
    ] {
        run(&format!("{command} {flag} 1 f {flag} 2"), "a\n").misused(&[flag, "'1'", "'2'"]);
    }
    run("count -f 2 --field 2", "a b\n").gives("1\tb\n");
}

#[test]
fn help_has_every_command_with_examples() {
    let dir = Dir::new();
    let overview = dir.sh("hashfold --help").text();
    let places = NAMES.map(|name| overview.find(&format!("\n  {name} ")).expect(name));
    assert!(places.is_sorted(), "{overview}");
    for name in NAMES {
        let help = dir.sh(&format!("hashfold {name} --help")).text();
        assert!(help.contains("Examples:") && help.contains("--memory"), "{help}");
        let about = help.lines().next().unwrap();
        assert!(about.starts_with("Write") && overview.contains(about), "{help}");
    }
    dir.sh("hashfold --version").gives(format!("hashfold {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn completions_have_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Dir::new().sh(&format!("hashfold completions {shell}")).text();
        assert!(NAMES.iter().chain(&["temp-dir"]).all(|word| script.contains(word)), "{shell}");
    }
}

#[test]
fn there_is_a_man_page_for_each_command() {
    let dir = Dir::with("file", "");
    dir.sh("hashfold man pages/man1").gives("");
    assert!(dir.sh("hashfold man").text().contains(".TH hashfold 1"));
    for name in NAMES {
        let page = String::from_utf8(dir.read(&format!("pages/man1/hashfold-{name}.1"))).unwrap();
        assert!(page.contains(r"\-\-memory") && page.contains(".SH EXAMPLES\n.TP\n"));
    }
    dir.sh("hashfold man file").fails(&["file"]);
}
