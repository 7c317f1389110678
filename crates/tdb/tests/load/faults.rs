//! Input that cannot be loaded.

use hashfold_io::Resources;
use hashfold_tdb::Load;

use crate::harness::*;

const GOOD: &str = "<urn:s> <urn:p> <urn:o> .\n";

#[test]
fn a_syntax_error_names_its_file_and_line() {
    let text = format!("{}<urn:s> <urn:p> .\n{}", GOOD.repeat(50_000), GOOD.repeat(50_000));
    assert_refused(&for_jena("6.2"), "f.nt", &text, &["f.nt:50001:", "--skip-bad"]);
    assert_refused(&for_jena("6.2"), "f.ttl", &text, &["f.ttl:50001:"]);
    assert_refused(&for_jena("6.2"), "f.nt", "<urn:s> <urn:p> <urn:o> <urn:g> .\n", &["f.nt:1:"]);
}

#[test]
fn bad_lines_are_skipped_whole_and_counted() {
    let load = Load { skip_bad: true, ..for_jena("6.2") };
    let bad: [&[u8]; 3] =
        [b"<urn:s> <urn:p> \"open .\n", b"<urn:s> <urn:p> <urn:x> . y\n", b"\xff\n"];
    let (report, database) = load_one(&load, "f.nt", bad.join(GOOD.as_bytes())).unwrap();
    assert_holds(&database, GOOD);
    assert_eq!((report.statements, report.bad_lines), (2, 3));
    assert_refused(&load, "f.ttl", bad[0], &["f.ttl:1:"]);
}

#[test]
fn two_terms_with_one_md5_are_both_named() {
    let text = "<urn:s> <urn:p> \"x\"@ar--ltr, \"x\"@ar--rtl .";
    assert_refused(&for_jena("6.2"), "f.ttl", text, &["\"x\"@ar--ltr", "\"x\"@ar--rtl", "MD5"]);
}

#[test]
fn what_a_release_cannot_hold_is_refused() {
    let text = format!("{GOOD}{GOOD}<urn:s> <urn:p> \"x\"@ar--rtl .\n");
    assert_refused(&for_jena("5.3"), "f.ttl", text, &[":3:", "5.4"]);
    assert_refused(&for_jena("4.5"), "f.ttl", "<< <urn:s> <urn:p> 1 >> <urn:p> 2 .", &["5.4"]);
}

#[test]
fn triple_terms_nest_up_to_a_limit() {
    let nested = |depth| {
        format!(
            "<urn:s> <urn:p> {}<urn:o>{} .\n",
            "<<( <urn:s> <urn:p> ".repeat(depth),
            " )>>".repeat(depth)
        )
    };
    for name in ["f.nt", "f.ttl"] {
        assert_holds(&load_one(&for_jena("6.2"), name, nested(64)).unwrap().1, &nested(64));
        for depth in [65, 990, 200_000] {
            assert_refused(&for_jena("6.2"), name, nested(depth), &[":1:", "limit of 64"]);
        }
    }
}

#[test]
fn brackets_nest_as_deep_as_the_budget_allows() {
    let resources = Resources { memory: Some(32 << 20), ..Resources::default() };
    let load = |depth| {
        let text =
            format!("<urn:s> <urn:p> {}1{} .", "[ <urn:p>\n".repeat(depth), " ]".repeat(depth));
        load_with(&for_jena("6.2"), &resources, &[("f.ttl", text.as_bytes())])
    };
    assert_eq!(load(1000).unwrap().0.triples, 1001);
    assert!(load(200_000).err().unwrap().to_string().contains("--memory"));
}

#[test]
fn leniency_never_reads_past_a_missing_bracket_or_quote() {
    let lenient = Load { lenient: true, ..for_jena("6.2") };
    let before = "<urn:s> <urn:p> \"\\u00e9\" .\n".repeat(5);
    for bad in [r"<urn:caf\u00e9 <urn:g> .", "<urn:a .\n<urn:b> .", "\"a .\n<urn:s> <urn:p> b\" ."]
    {
        for name in ["f.nq", "f.ttl"] {
            assert_refused(&lenient, name, format!("{before}<urn:s> <urn:p> {bad}\n"), &[":6:"]);
        }
    }
}

#[test]
fn a_long_string_that_never_ends_is_named() {
    let resources = Resources { memory: Some(32 << 20), ..Resources::default() };
    for lines in [1, 200_000] {
        let text = format!("{GOOD}<urn:s> <urn:p> \'\'\'{}", GOOD.repeat(lines));
        let loaded = load_with(&for_jena("6.2"), &resources, &[("f.ttl", text.as_bytes())]);
        assert!(loaded.err().unwrap().to_string().contains("f.ttl:2:"));
    }
}
