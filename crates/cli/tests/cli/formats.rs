//! `--format`.

use crate::harness::{Dir, run};

#[test]
fn uniq_has_the_layout_of_uniq_c() {
    run("count --counted --format uniq", "3\ta\n123456789\tb\n").gives("123456789 b\n      3 a\n");
}

#[test]
fn jsonl_has_strings_arrays_and_base64() {
    run("count --format jsonl", "tea\n".repeat(3)).gives("{\"count\":3,\"key\":\"tea\"}\n");
    run("count --format jsonl -f 1,2", "a\\ b\n")
        .gives("{\"count\":1,\"key\":[\"a\\\\\",\"b\"]}\n");
    run("count --format jsonl", b"caf\xe9\n").gives("{\"count\":1,\"key_base64\":\"Y2Fm6Q==\"}\n");
}

#[test]
fn jsonl_gives_back_any_text() {
    let key: String = ('\0'..='é').collect();
    let row = run("count --json k --format jsonl", serde_json::json!({ "k": key }).to_string());
    assert_eq!(serde_json::from_str::<serde_json::Value>(&row.text()).unwrap()["key"], key);
}

#[test]
fn csv_has_a_header_and_quotes() {
    run("count --format csv", "a,\"b\"\n").gives("count,key\n1,\"a,\"\"b\"\"\"\n");
    run("count --format csv --column x --column y", "x,y\n\"a\nb\",c\n")
        .gives("count,x,y\n1,\"a\nb\",c\n");
    run("count --format csv", "").gives("count,key\n");
}

#[test]
fn csv_keeps_formulas_as_text() {
    run("count --format csv", "=1+1\n@a\n-5\n+a\n")
        .gives("count,key\n1,'+a\n1,-5\n1,'=1+1\n1,'@a\n");
}

#[test]
fn a_chart_in_a_pipe_is_plain_and_shares_are_of_all_records() {
    Dir::with("f", "2000\ttea\n1000\tmilk\n1000\twater\n")
        .sh("COLUMNS=32 hashfold top -n 2 --counted --format chart f")
        .gives("2,000  50.0% ██████ tea\n1,000  25.0% ███    milk\n");
}

#[test]
fn a_rare_key_does_not_look_absent() {
    let chart = run("top --counted --format chart", "9000\ta\n1\tb\n").text();
    assert!(chart.contains("1  <0.1% ▏"), "{chart}");
}

#[test]
fn a_long_chart_has_every_row_in_line() {
    let chart = Dir::new()
        .sh("(seq 100 349; yes 350 | head -5000) | hashfold count --order key --format chart");
    let widths: Vec<_> = chart.text().lines().map(|row| row.chars().count()).collect();
    assert_eq!(widths, [widths[0]; 251]);
}
