//! Input that cannot be loaded.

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
    assert_refused(&for_jena("5.3"), "f.nt", "<urn:s> <urn:p> \"x\"@ar--rtl .\n", &["5.4"]);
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
