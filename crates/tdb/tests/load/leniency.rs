//! What the W3C's grammars forbid, and a load takes unless it is strict.

use crate::harness::*;

const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";

/// `term` is what the strict refusal must name.
#[track_caller]
fn check(name: &str, text: &str, expected: &str, term: &str) {
    let (report, database) = load_one(&for_jena("6.2"), name, text).unwrap();
    assert_holds(&database, expected);
    assert_eq!((report.warnings, report.notices().count()), (1, 1), "{text}");
    let message = assert_refused(&strict(), name, text, &[term, "without --strict"]);
    assert!(!message.contains("--skip-bad"), "{message}");
}

#[test]
fn what_jena_only_warns_about_is_loaded_and_counted() {
    let [plain, directed] = ["langString", "dirLangString"].map(|it| format!("\"x\"^^<{RDF}{it}>"));
    let objects = [
        ("\"x\"@zh-classical", "@zh-classical"),
        ("\"x\"@a", "@a"),
        (&plain, "langString>"),
        (&directed, "dirLangString>"),
        (r#""\uD83D\uDE00""#, "uDE00"),
        (r"<http://a/\ud83d\ude00>", "ude00>"),
        ("\"a\rb\"", "CR"),
        ("<http://a/%zz>", "<http://a/%zz>"),
        ("<http://a/b#c#d>", "<http://a/b#c#d>"),
        ("<http://a/b/../{c|d}>", "{c|d}>"),
        (r"<http://a/b\u0020c>", "u0020c>"),
        ("<relative%zz>", "<relative%zz>"),
        ("\"x\"^^<http://a/[t]>", "[t]>"),
        ("<<( <urn:s> <urn:p> \"x\"@zh-classical )>>", "@zh-classical"),
    ];
    for (object, term) in objects {
        let text = format!("<urn:s> <urn:p> {object} .\n");
        for name in ["f.nt", "f.nq", "f.ttl", "f.trig"] {
            check(name, &text, &text, term);
        }
    }
}

#[test]
fn lines_that_jena_reads_are_loaded() {
    let (first, second) = ("<urn:s> <urn:p> <urn:a> .", "_:s <urn:p> <urn:b> .");
    let both = format!("{first}\n{second}\n");
    check("f.nt", &format!("{first}{second}"), &both, "one statement");
    for name in ["f.nt", "f.ttl"] {
        check(name, &format!("{first}\n\u{feff}{second}"), &both, "byte-order mark");
    }
    check(
        "f.nq",
        r#"<urn:s> <urn:p> 'a"\"\\"\'' ."#,
        r#"<urn:s> <urn:p> "a\"\"\\\"'" ."#,
        "quotes",
    );
    check("f.nt", "<urn:s> <urn:p> <a/../b> .", "<urn:s> <urn:p> <a/../b> .", "<a/../b>");
    check("f.ttl", "<_:x> <urn:p> <urn:o> .", "_:x <urn:p> <urn:o> .", "<_:x>");
}

#[test]
fn turtle_that_jena_reads_is_loaded() {
    let expected = |object| format!("<http://a/s> <http://a/p> <http://a{object}> .");
    check("f.ttl", "@prefix : <http://a/>\n:s :p :o .", &expected("/o"), "dot");
    check("f.ttl", "@base <http://a/> <s> <p> <o> .", &expected("/o"), "dot");
    check("f.ttl", r"PREFIX : <http://a/> :s :p :5\%.", &expected("/5%"), ":5");
    check(
        "f.ttl",
        "PREFIX : <http://a/> PREFIX h: <http://a> :s :p h:b:c .",
        &expected("b:c"),
        "h:b:c",
    );
}

#[test]
fn regular_text_has_no_warnings() {
    let text = r#"@prefix : <http://a/> . VERSION "1.2" @base <http://a/> .
        <s> :p\/q "\\uD83D\\uDE00", "x"@base, "y"@prefix, """a
        b"""@en, 1.BASE <b/> <s> :p :.PREFIX x: <c> <s> :p 1e3.BASE <d/> <s> :p x:."#;
    let (report, database) = load_one(&strict(), "f.ttl", text.replace("a\n", "a\r\n")).unwrap();
    assert_eq!((report.statements, report.warnings), (8, 0));
    let statements = database.statements.to_string();
    assert!(statements.contains("<http://a/b/d/s> <http://a/p> <http://a/b/c>"), "{statements}");
}

#[test]
fn what_jena_refuses_or_damages_is_refused() {
    for object in
        [r#""\uD83D""#, r#""\uDE00\uD83D""#, r"<urn:\uD83Dx>", "<urn:a b>", r":a\qb", ":a\\\nb"]
    {
        let text = format!("PREFIX : <urn:>\n:s :p {object} .");
        assert_refused(&for_jena("6.2"), "f.ttl", text, &[":2: column 7"]);
    }
}
