//! `tdbload` as a command. How each term and syntax is loaded is tested in `hashfold-tdb`.

use crate::harness::Dir;
use crate::stages::planned;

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
    dir.sh(&format!("{LOAD} --graph urn:x-arq:UnionGraph f.nt")).misused(&["--graph", "union"]);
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
    dir.database_holds("DB", &triples(1000));
    dir.sh(&format!("{LOAD}2 <f.nt")).fails(&["standard input", "--syntax"]);
    let outcome = dir.sh(&format!("cat f.nt.gz | {LOAD}2 --syntax turtle --graph urn:g --stats"));
    assert_eq!(outcome.stat("quads"), 1000.0);
    dir.database_holds("DB2", &triples(1000).replace(" .\n", " <urn:g> .\n"));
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
    dir.database_holds("DB", TRIPLE);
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
    dir.database_holds("DB", TRIPLE);
}

#[test]
fn irregular_terms_are_counted_in_one_line_unless_the_load_is_strict() {
    let objects = [
        r#""x"@zh-classical"#,
        r#""x"^^<http://www.w3.org/1999/02/22-rdf-syntax-ns#langString>"#,
        r#""\uD83D\uDE00""#,
    ];
    let dir = Dir::with("f.nt", objects.map(|it| format!("<urn:s> <urn:p> {it} .\n")).concat());
    dir.sh(&format!("{LOAD} --strict f.nt")).fails(&["f.nt:1: column 20", "@zh-classical"]);
    for flags in ["", "--lenient", "--strict --lenient"] {
        dir.sh(&format!("{LOAD} {flags} f.nt && rm -r DB")).says(&["3 irregular terms"]).gives("");
    }
}

#[test]
fn an_input_of_which_nothing_is_loaded_is_an_error_unless_it_is_empty() {
    let dir = Dir::with("f.ttl", "@prefix : <urn:> .\n:s :p :o .\n").and("g.nt", ":s :p :o .\n");
    dir.sh(&format!("{LOAD} --syntax ntriples --skip-bad f.ttl")).fails(&["--syntax turtle"]);
    dir.sh(&format!("{LOAD} --rejects bad g.nt")).fails(&["g.nt", "more than half"]);
    dir.sh("ls -A").gives("f.ttl\ng.nt\ntmp\n");
    let dir = dir.and("empty.nt", "").and("notes.ttl", "# nothing\n");
    dir.sh(&format!("{LOAD} empty.nt")).says(&["empty.nt has no", "database is empty"]).gives("");
    dir.sh(&format!("{LOAD}2 f.ttl notes.ttl empty.nt")).says(&["notes.ttl and 1 other"]).gives("");
}

/// Has a broken line after each `period` good ones.
fn dirty_triples(count: usize, period: usize) -> String {
    let lines = triples(count);
    let lines: Vec<_> = lines.split_inclusive('\n').collect();
    lines.chunks(period).map(|good| good.concat() + "<urn:s> <urn:p> \"cut\n").collect()
}

#[test]
fn rejected_lines_are_kept_in_order_with_their_places() {
    let dir = Dir::with("a.nt", dirty_triples(30_000, 10_000)).and("b.nt", dirty_triples(1, 1));
    dir.sh(&format!("{LOAD} --rejects a.nt a.nt")).misused(&["--rejects"]);
    dir.sh(&format!("{LOAD} -j 4 --rejects bad a.nt b.nt")).says(&["4 malformed"]).gives("");
    let entry = |place| format!("{place}\t<urn:s> <urn:p> \"cut\n");
    dir.sh("cut -f 1,3 bad")
        .gives(["a.nt:10001", "a.nt:20002", "a.nt:30003", "b.nt:2"].map(entry).concat());
    dir.sh("cut -f 2 bad | grep -c 'not closed'").gives("4\n");

    let plan = |rejects| {
        let command = format!("tdbload --jena 6.2 --loc OUT --rejects {rejects} a.nt b.nt");
        planned("--split-size 200K", &command)
    };
    dir.sh(&plan("b.nt")).misused(&["--rejects"]);
    dir.same(&(plan("staged") + "tasks; cat staged"), "cat bad");
    dir.database_holds("DB", &triples(30_000));
    dir.same_database("OUT", "DB");
}

#[test]
fn stages_judge_a_file_by_all_of_its_pieces() {
    let load = "tdbload --jena 6.2 --loc OUT --skip-bad";
    let run = |files| planned("--split-size 100K", &format!("{load} {files}")) + "tasks";
    let (bad, notes) = ("oops\n".repeat(5000), "# a note\n".repeat(30_000));
    let irregular = "<urn:s> <urn:p> \"x\"@zh-classical .\n";
    let dir = Dir::with("a.nt", [&notes, &bad, &notes, &triples(5000), irregular].concat())
        .and("b.nt", triples(4999) + &bad)
        .and("empty.nt", "");
    let local = dir.sh(&format!("hashfold {load} a.nt empty.nt 2>&1 && mv OUT LOCAL")).text();
    dir.sh(&run("a.nt empty.nt")).gives("");
    dir.same_database("OUT", "LOCAL");
    let manifest: serde_json::Value = serde_json::from_slice(&dir.read("manifest")).unwrap();
    let notices: Vec<_> = local.lines().map(|line| &line["hashfold: ".len()..]).collect();
    assert_eq!((&manifest["notices"], notices.len()), (&serde_json::json!(notices), 3));
    dir.sh(&run("a.nt b.nt")).fails(&["b.nt", "more than half"]);
    assert!(!dir.path("OUT").exists());
}

fn prefixes(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("@prefix p{number}: <http://example.org/{number}/> .\n")).collect()
}

/// The load is refused within 32M, and works within the budget that it names.
#[track_caller]
fn check_needs_memory(dir: &Dir, files: &str) {
    let budget = dir.within(32, &format!("{LOAD} -m 32M {files}")).needed_memory(&[".ttl:"]);
    let mebibytes = budget.parse::<hashfold_io::Size>().unwrap().0 >> 20;
    assert!(mebibytes <= 512, "{budget}");
    dir.within(mebibytes, &format!("{LOAD} -m {budget} {files}")).gives("");
}

#[test]
fn prefixes_count_towards_the_budget() {
    check_needs_memory(&Dir::with("f.ttl", prefixes(0..100_000) + TRIPLE), "f.ttl");
    let dir = Dir::new();
    for file in 0..8 {
        dir.write(&format!("{file}.ttl"), prefixes(file * 4000..(file + 1) * 4000) + TRIPLE);
    }
    check_needs_memory(&dir, "?.ttl");
    let script =
        planned("--split-size 100K", "tdbload --jena 6.2 --loc OUT -m 64M ?.ttl") + "tasks";
    dir.within(64, &script).fails(&["prefixes of all inputs", "needs --memory"]);

    // As where `cat` has joined many files.
    let dir = Dir::with("f.ttl", (prefixes(0..20) + TRIPLE).repeat(2000));
    dir.within(32, &format!("{LOAD} -m 32M f.ttl")).gives("");
    dir.database_holds("DB", &(prefixes(0..20) + TRIPLE));
}

#[test]
fn open_brackets_count_towards_the_budget() {
    let long = "x".repeat(100_000);
    let nested = |directive: &str, open: &str, close: &str, depth| {
        format!("{directive}\n<urn:s> {}<urn:p> 1 {}.\n", open.repeat(depth), close.repeat(depth))
    };
    let texts = [
        nested("", &format!("<urn:{long}> [\n"), "] ", 900),
        nested(&format!("PREFIX : <urn:{long}>"), ":p [\n", "] ", 400),
        nested(&format!("BASE <file:///{long}/>"), "<p> [ ", "] ", 100),
        nested("", &format!("<urn:p> '{long}' {{|\n"), "|} ", 400),
        "<urn:s> <urn:p> 1 ~ <urn:a> ~ <urn:b> .\n".repeat(60_000),
        format!("<urn:{0}>\n<urn:{0}>\n'{0}'\n^^<urn:{0}> .", long.repeat(20)),
    ];
    texts.iter().for_each(|text| check_needs_memory(&Dir::with("f.ttl", text), "f.ttl"));
}

#[test]
fn a_load_with_all_the_prefixes_that_fit_stays_within_the_budget() {
    let long_line = format!("<urn:s> <urn:p> \"{}\" . # unusual\n", "x".repeat((2 << 20) - 50));
    let dir = Dir::with("a.ttl", prefixes(0..11_000) + &triples(1000))
        .and("b.nt", triples(150_000) + &long_line)
        .and("c.ttl", prefixes(0..3000) + &long_line);
    let statements = triples(150_000) + &long_line.replace(" # unusual", "");
    for (files, prefix_count) in [("a.ttl b.nt", 11_000), ("b.nt c.ttl", 3000)] {
        dir.within(32, &format!("rm -rf DB; {LOAD} -m 32M {files} --stats")).spilled().gives("");
        dir.database_holds("DB", &(prefixes(0..prefix_count) + &statements));
    }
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
    dir.database_holds("DB", &triples(50_000));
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
    dir.database_holds("DB", &triples(400_000));
}

#[test]
fn nothing_else_may_be_put_in_the_database() {
    let dir = Dir::with("f.nt", triples(1));
    dir.sh("ln -s DB link; ln -s ./link/bad deep").gives("");
    for before in ["", "mkdir -p DB;"] {
        for name in ["DB", "DB/bad", "tmp/../DB/bad", "link/bad", "deep", "file://$PWD/DB"] {
            let load = "tdbload --jena 6.2 --loc DB f.nt";
            for (command, flag) in [
                (format!("{load} --rejects {name}"), "--rejects"),
                (format!("stage plan --work W -- {load} --rejects {name}"), "--rejects"),
                (format!("stage plan --work {name} -- {load}"), "--work"),
            ] {
                dir.sh(&format!("{before} hashfold {command}")).misused(&[flag, "outside DB"]);
            }
        }
    }
    dir.sh(&format!("{LOAD} --rejects DB.bad f.nt; ls DB")).gives("Data-0001\n");
}
