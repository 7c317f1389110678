//! Input that cannot be loaded.

use hashfold_io::Resources;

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
fn a_fault_is_named_by_its_column_its_syntax_and_its_term() {
    let cases = [
        (
            "f.nt",
            "<urn:s> <urn:p> <urn:o>",
            "2: column 24: invalid N-Triples at the end of the line",
        ),
        ("f.nt", "<urn:s> <urn:p> \"é\" x .", "2: column 21: invalid N-Triples at x: a statement"),
        ("f.nq", "<urn:s> <urn:p> <urn:o> . x", "2: column 27: invalid N-Quads at x: only a"),
        ("f.nq", "<urn:s> <urn:p> <urn:a b> .", "2: column 17: invalid N-Quads at <urn:a b>"),
        ("f.nt", "<urn:s> <urn:p> \"a .", "2: column 17: invalid N-Triples at \"a .:"),
        ("f.nt", "<urn:s> <urn:p> \"a\\qb\" .", "2: column 17: invalid N-Triples at \"a"),
        ("f.ttl", "<s> <p> <o>, 'x'@en, no .", "2: column 22: invalid Turtle at no:"),
        ("f.ttl", "@base <a/> . <s> 'p' <o> .", "2: column 18: invalid Turtle at 'p':"),
        ("f.ttl", "<s> <p> <o> <q> ;", "2: column 13: invalid Turtle at <q>:"),
        ("f.trig", "<g> { <s> <p>\n\tex:o }", "3: column 2: invalid TriG at ex:o:"),
        ("f.ttl", "<s> <p> '''a\nb''', ; .", "3: column 7: invalid Turtle at ;:"),
        ("f.ttl", "<s> <p> '''a\n\\q\nb''' .", "2: column 9: invalid Turtle at '''a:"),
        ("f.ttl", "<s> no '''a\nb''' .", "2: column 5: invalid Turtle at no:"),
        ("f.ttl", "<s> <p> <o>", "2: invalid Turtle at the end of the input"),
    ];
    for (name, text, expected) in cases {
        for release in ["4.5", "6.2"] {
            let message =
                assert_refused(&for_jena(release), name, format!("{GOOD}{text}\n"), &[expected]);
            assert!(name == "f.nq" || !message.contains("Quad"), "{message}");
        }
    }
}

#[test]
fn the_union_graph_takes_no_statements() {
    let texts = [
        ("f.nq", "<urn:s> <urn:p> <urn:o> <urn:x-arq:UnionGraph> .\n"),
        ("f.nq", "<urn:s> <urn:p> <urn:o> <urn:x-arq:Union\\u0047raph> .\n"),
        ("f.trig", "PREFIX x: <urn:x-arq:> x:UnionGraph { <urn:s> <urn:p> <urn:o> }\n"),
    ];
    for (name, text) in texts {
        let words = [":3:", "<urn:x-arq:UnionGraph>", "rename"];
        assert_refused(&skipping("6.2"), name, GOOD.repeat(2) + text, &words);
    }
    let as_a_term = "<urn:x-arq:UnionGraph> <urn:p> <urn:x-arq:UnionGraph> <urn:g> .\n";
    assert_holds(&load_one(&for_jena("6.2"), "f.nq", as_a_term).unwrap().1, as_a_term);
}

#[test]
fn bad_lines_are_skipped_whole_and_counted() {
    let load = skipping("6.2");
    let bad: [&[u8]; 3] =
        [b"<urn:s> <urn:p> \"open .\n", b"<urn:s> <urn:p> <urn:x> . y\n", b"\xff\n"];
    let (report, database) = load_one(&load, "f.nt", bad.join(GOOD.repeat(2).as_bytes())).unwrap();
    assert_holds(&database, GOOD);
    assert_eq!((report.statements, report.bad_lines), (4, 3));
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
    let before = "<urn:s> <urn:p> \"\\u00e9\" .\n".repeat(5);
    for bad in [r"<urn:caf\u00e9 <urn:g> .", "<urn:a .\n<urn:b> .", "\"a .\n<urn:s> <urn:p> b\" ."]
    {
        for name in ["f.nq", "f.ttl"] {
            assert_refused(
                &for_jena("6.2"),
                name,
                format!("{before}<urn:s> <urn:p> {bad}\n"),
                &[":6:"],
            );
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
