//! `tdbload` as a command. What its databases hold is tested in `hashfold-tdb`.

use crate::harness::Dir;

const LOAD: &str = "hashfold tdbload --jena 6.2 --loc DB";
const TRIPLE: &str = "<urn:s> <urn:p> <urn:o> .\n";

fn triples(count: usize) -> String {
    (0..count)
        .map(|number| format!("<urn:s:{number}> <urn:p> \"{:x}\" .\n", number * 7919))
        .collect()
}

#[test]
fn the_release_must_be_named() {
    let dir = Dir::with("f.nt", TRIPLE);
    dir.sh("hashfold tdbload --loc DB f.nt").misused(&["--jena", "--version"]);
    dir.sh("hashfold tdbload --loc DB --jena 6 f.nt").misused(&["--version"]);
    dir.sh("hashfold tdbload --loc DB --jena 7.0 f.nt").misused(&["4.5 to 6.2"]);
    dir.sh(&format!("{LOAD} --graph g f.nt")).misused(&["--graph", "absolute"]);
    dir.sh(&format!("{LOAD} -m 16M f.nt")).misused(&["--memory 32M"]);
    dir.sh("ls -A").gives("f.nt\ntmp\n");
}

#[test]
fn compressed_files_and_pipes_load() {
    let dir = Dir::with("f.nt", triples(1000));
    let outcome = dir.sh(&format!("gzip -k f.nt && {LOAD} --stats f.nt.gz f.nt"));
    assert_eq!(
        ["records", "triples", "terms"].map(|name| outcome.stat(name)),
        [2000., 1000., 2001.]
    );
    dir.sh(&format!("{LOAD}2 <f.nt")).fails(&["standard input", "--syntax"]);
    let outcome = dir.sh(&format!("cat f.nt.gz | {LOAD}2 --syntax turtle --graph urn:g --stats"));
    assert_eq!(outcome.stat("quads"), 1000.0);
}

#[test]
fn only_a_new_or_empty_folder_is_used() {
    let dir = Dir::with("f.nt", TRIPLE);
    dir.sh(&format!("mkdir -m 700 DB && {LOAD} f.nt && stat -c %a DB && ls -A . DB"))
        .gives("700\n.:\nDB\nf.nt\ntmp\n\nDB:\nData-0001\n");
    dir.sh(&format!("{LOAD} f.nt")).fails(&["DB", "not empty"]);
    dir.sh(&format!("{LOAD}/Data-0001/SPO.dat f.nt")).fails(&["SPO.dat"]);
    dir.sh(&format!("{LOAD}2/within f.nt")).fails(&["DB2/within", "No such"]);
    dir.sh(&format!("ln -s nowhere DB3; {LOAD}3 f.nt")).fails(&["cannot make a database at DB3"]);
    dir.sh("ls DB/Data-0001 | wc -l").gives("41\n");
}

#[test]
fn a_remedy_names_no_option_that_the_loader_lacks() {
    let dir = Dir::with("f.nt", TRIPLE.bytes().flat_map(|byte| [byte, 0]).collect::<Vec<_>>());
    dir.sh(&format!("{LOAD} f.nt")).fails(&["UTF-16", "iconv -f utf-16le"]);
}

#[test]
fn skipped_lines_are_reported() {
    let dir = Dir::with("f.nt", format!("{TRIPLE}oops\n"));
    dir.sh(&format!("{LOAD} f.nt")).fails(&["f.nt:2:", "--skip-bad"]);
    dir.sh(&format!("{LOAD} --skip-bad f.nt")).says(&["1 malformed"]).gives("");
}

#[test]
fn a_killed_load_leaves_no_database_and_the_next_clears_up() {
    let dir = Dir::with("f.nt", triples(50_000));
    // More than a pipe holds, so the load is under way when cat ends.
    let script = format!(
        "mkfifo p; {LOAD} --syntax nt p & exec 3>p; cat f.nt >&3; {LOAD} f.nt; kill -9 $!; wait; rm p"
    );
    dir.sh(&script).says(&["another load"]).gives("");
    dir.sh("ls -A").gives(".DB.hashfold-unfinished\nf.nt\ntmp\n");
    dir.sh(&format!("{LOAD} f.nt && ls -A . tmp")).gives(".:\nDB\nf.nt\ntmp\n\ntmp:\n");
}

#[test]
fn a_full_disk_leaves_nothing() {
    let dir = Dir::with("f.nt", triples(50_000));
    for blocks in [1, 4000] {
        dir.sh(&format!("ulimit -f {blocks}; {LOAD} f.nt")).fails(&["DB/Data-0001/nodes"]);
        dir.sh("ls -A").gives("f.nt\ntmp\n");
    }
}

#[test]
fn a_load_past_the_budget_works_with_few_open_files() {
    let dir = Dir::with("f.nt", triples(400_000));
    let outcome = dir.sh(&format!("ulimit -n 32; {LOAD} -m 32M --stats f.nt"));
    assert_eq!(outcome.stat("triples"), 400_000.0);
    assert!(outcome.stat("peak_heap_bytes") < f64::from(25 << 20));
    outcome.spilled().gives("");
}
