//! Files as people save them give the clean file's result, or a message that names the cause.

use crate::encodings::utf16;
use crate::harness::{Dir, run};

const CSV: &str = "id,city\n1,Zürich\n2,\"Oslo\"\n3,Zürich\n";
const JSON: &str = "{\"city\":\"Zürich\"}\n{\"city\":\"Oslo\"}\n{\"city\":\"Zürich\"}\n";
const COUNTS: &str = "2\tZürich\n1\tOslo\n";
const BY_CITY: &str = "count --column city";

fn samples() -> [(&'static str, String); 4] {
    [
        ("count", "Zürich\nOslo\nZürich\n".into()),
        (BY_CITY, CSV.into()),
        (BY_CITY, CSV.replace(',', "\t")),
        ("count --json city", JSON.into()),
    ]
}

#[test]
fn line_ends_marks_and_utf16_change_nothing() {
    for (command, text) in samples() {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for saved in [&text, text.trim_end(), &text.replacen('\n', "\r\n", 2), &windows] {
            run(command, saved).gives(COUNTS);
        }
        run(command, utf16(&windows, u16::to_le_bytes)).gives(COUNTS);
        run(command, text.replace('\n', "\r")).fails(&["CR"]);
    }
}

#[test]
fn a_legacy_code_page_keeps_its_bytes_unless_it_is_named() {
    let latin1 = |text: &str| text.chars().map(|letter| letter as u8).collect::<Vec<_>>();
    for (command, text) in samples() {
        run(command, latin1(&text)).gives(latin1(COUNTS));
        run(&format!("{command} --encoding windows-1252"), latin1(&text)).gives(COUNTS);
    }
    run("count --column straße", latin1("straße\nx\n")).fails(&["--encoding"]);
}

#[test]
fn the_separator_is_found() {
    for separator in [";", "\t", "|"] {
        let text = CSV.replace(',', separator);
        run(BY_CITY, &text).gives(COUNTS);
        run(BY_CITY, format!("sep={separator}\r\n{text}")).gives(COUNTS);
    }
    run(BY_CITY, "price;city\n1,5;Oslo\n").gives("1\tOslo\n");
    run("count --column city -d :", CSV.replace(',', ":")).gives(COUNTS);
}

#[test]
fn titles_are_passed_over_with_a_notice_and_written_back() {
    let titled = format!("Sales, by city and year\n\n{CSV}");
    run(BY_CITY, &titled).says(&["title", "line 3"]).gives(COUNTS);
    run("uniq --column city", &titled).says(&["title"]).gives(titled.replace("3,Zürich\n", ""));
    run(BY_CITY, "title\n".repeat(19) + CSV).says(&["line 20"]).gives(COUNTS);
    run(BY_CITY, "title\n".repeat(20) + CSV).fails(&["no column 'city'"]);
}

#[test]
fn a_title_that_spells_the_column_is_no_header() {
    run(BY_CITY, format!("City\n\n{CSV}")).says(&["title", "line 3"]).gives(COUNTS);
    run(BY_CITY, "city\nZürich\nOslo\nZürich\n").gives(COUNTS);
}

#[test]
fn rows_that_end_in_cr_alone_are_never_one_header() {
    run("count --column id", CSV.replace('\n', "\r") + "\n").fails(&["CR alone"]);
}

#[test]
fn a_header_of_many_columns_stays_within_the_budget() {
    let text = format!("{}city\n{0}Oslo\n", ",".repeat(15_000));
    let outcome = run("count --column city --memory 1M --stats", text);
    assert_eq!(outcome.stdout, b"1\tOslo\n");
    assert!(outcome.stat("peak_heap_bytes") <= 1048576.0);
    run("count --column city --memory 1M", ",a".repeat(15_000) + ",city\n").fails(&["--memory"]);
}

#[test]
fn blank_rows_are_skipped() {
    for blank in ["\n\n", "\n,\n", "\n  \r\n"] {
        run(BY_CITY, format!("\n{}", CSV.replace('\n', blank))).gives(COUNTS);
    }
    run("count --json city", JSON.replace('\n', "\n \r\n\n")).gives(COUNTS);
}

#[test]
fn a_name_matches_exactly_or_else_apart_from_case_and_space() {
    run(BY_CITY, CSV.replace("city", " CITY ")).gives(COUNTS);
    run(BY_CITY, "City,city\na,b\n").gives("1\tb\n");
    run(BY_CITY, "city,city\na,b\n").fails(&["both named"]);
}

#[test]
fn a_missing_column_lists_those_that_exist() {
    run("count --column town", CSV).fails(&["'town'", "'id', 'city'"]);
    run("count --column town", format!("Sales, by city, by year\n{CSV}")).fails(&["'id', 'city'"]);
}

#[test]
fn each_file_has_its_own_header() {
    let dir = Dir::with("a", CSV).and("b", "city;id\nOslo;9\n").and("c", "id,city\n4,Rome\n");
    dir.sh("hashfold count --column city a b").gives("2\tOslo\n2\tZürich\n");
    dir.sh("hashfold intersect --column city a b").gives("id,city\n2,\"Oslo\"\n");
    dir.sh("hashfold sort -u --column city a c").gives("id,city\n2,\"Oslo\"\n4,Rome\n1,Zürich\n");
    dir.sh("hashfold uniq --column city a b").fails(&["b", "columns"]);
}

#[test]
fn a_quote_in_tsv_never_swallows_rows() {
    run(BY_CITY, "id\tcity\n1\t5\" nail\n2\t\"open\n3\tOslo\n")
        .gives("1\t\"open\n1\t5\" nail\n1\tOslo\n");
}

#[test]
fn a_malformed_record_is_named_or_skipped() {
    for (command, text, place) in [
        (BY_CITY, format!("{CSV}4,Paris, FR\n"), "f:5:"),
        (BY_CITY, format!("{CSV}4,\"Paris\n"), "f:5:"),
        ("count --json city", format!("{JSON}{{\"city\":\n"), "f:4:"),
    ] {
        run(command, &text).fails(&[place, "--skip-bad"]);
        run(&format!("{command} --skip-bad"), &text).says(&["1 malformed"]).gives(COUNTS);
    }
}

#[test]
fn a_windows_file_that_lost_its_last_lf_has_the_same_keys() {
    run("count", "tea\r\ntea\r").gives("2\ttea\n");
    run("uniq", "tea\r\ntea\r").gives("tea\r\n");
    run("sort", "tea\r\nale\r").gives("ale\r\ntea\r\n");
}
