//! Following a message's advice never loses a good statement.

use crate::harness::*;

const GOOD: &str = "<urn:s> <urn:p> <urn:o> .\n";

#[track_caller]
fn assert_no_advice_to_skip(release: &str, name: &str, text: impl AsRef<[u8]>, remedy: &str) {
    let message = assert_refused(&for_jena(release), name, text, &[remedy]);
    assert!(!message.contains("--skip-bad") && !message.contains("--rejects"), "{message}");
}

#[test]
fn a_good_statement_that_cannot_be_loaded_is_never_skipped() {
    let deep = format!("<urn:s> <urn:p> {}1 .", "<<( <urn:s> <urn:p> ".repeat(65));
    let cases = [
        ("6.2", "<< <urn:s> <urn:p> <urn:o> >> <urn:p> \"x\" .", "RDF-star"),
        ("4.5", "<urn:s> <urn:p> <<<urn:s> <urn:p> <urn:o>>> <urn:g> .", "RDF-star"),
        ("5.3", "<urn:s> <urn:p> \"x\"@ar--rtl .", "Jena 5.4"),
        ("6.2", &deep, "limit of 64"),
        ("6.2", "<urn:s> <urn:p> \"x\" <urn:g> .", "--syntax nquads"),
        ("6.2", "@prefix ex: <urn:x:> .", "--syntax turtle"),
        ("6.2", "PREFIX ex: <urn:x:>", "--syntax turtle"),
        ("6.2", "@base <urn:x:> .", "--syntax turtle"),
        ("6.2", "<urn:s> a <urn:o> .", "--syntax turtle"),
        ("6.2", "<urn:s> <urn:p> 12 .", "--syntax turtle"),
        ("6.2", "<urn:s> <urn:p> <urn:o> ;", "--syntax turtle"),
        ("6.2", "<urn:s> <urn:p> [", "--syntax turtle"),
        ("6.2", "<urn:s> <urn:p> \"one\",\n\n  \"two\" .", "--syntax turtle"),
        ("6.2", "<urn:g> {", "trig"),
    ];
    for (release, line, remedy) in cases {
        let text = format!("{GOOD}{GOOD}{line}\n{GOOD}");
        assert_no_advice_to_skip(release, "f.nt", &text, remedy);
        // The advice for an earlier, broken line must not lose it either.
        assert_refused(&skipping(release), "f.nt", format!("<oops\n{text}"), &[":4:", remedy]);
    }
}

#[test]
fn a_line_that_may_be_good_gets_a_remedy_of_its_own() {
    let cases: [(&[u8], _); 9] = [
        (b"ex:s ex:p ex:o .", "--syntax turtle"),
        (b"    <urn:p> <urn:o> ;", "--syntax turtle"),
        (b"<urn:s>", "--syntax turtle"),
        (b"<urn:s> <urn:p> \"\"\"first line", "--syntax turtle"),
        (b"<urn:s> <urn:p> \"caf\xe9\" .", "iconv"),
        (br#"<urn:s> <urn:p> "\u{e9}" ."#, "eight digits"),
        (br#"<?xml version="1.0"?>"#, "RDF/XML"),
        (b"{", "JSON-LD"),
        (br#"[{"@id": "urn:s"}]"#, "JSON-LD"),
    ];
    for (line, remedy) in cases {
        let text = [line, b"\n", GOOD.as_bytes()].concat();
        assert_no_advice_to_skip("6.2", "f.nt", &text, remedy);
        assert_eq!(load_one(&skipping("6.2"), "f.nt", text).unwrap().0.bad_lines, 1);
    }
}

#[test]
fn turtle_names_the_syntax_that_would_read_it() {
    for (text, remedy) in [
        ("<urn:g> { <urn:s> <urn:p> <urn:o> }", "--syntax trig"),
        ("GRAPH <urn:g>\n{ }", "--syntax trig"),
        ("<urn:s> <urn:p> <urn:o> <urn:g> .", "--syntax nquads"),
        ("<?xml version=\"1.0\"?>", "RDF/XML"),
        ("{ \"@id\": \"urn:s\" }", "JSON-LD"),
        ("<urn:s> <urn:p> .", "invalid Turtle"),
    ] {
        assert_no_advice_to_skip("6.2", "f.ttl", text, remedy);
    }
}

#[test]
fn a_broken_line_may_be_skipped() {
    let lines = [
        "oops",
        "<<<<<<< HEAD",
        "<urn:s> <urn:p> <urn:o>",
        "<urn:s> <urn:p> .",
        "<urn:s> <urn:p> <urn:a b> .",
        "<urn:s> <urn:p> \"cut",
        "<urn:s> <urn:p> \"cut\"^^",
        "<urn:s> <urn:p> \"a \"b\" c\" .",
        "\"s\" <urn:p> <urn:o> .",
        "<urn:a> <urn:b> <<http://x/y>> .",
        "<urn:a> <urn:b> \"he said \"<<hi>>\" to me\" .",
        "<urn:a> <urn:b> \"one\",",
    ];
    for line in lines {
        for release in ["4.5", "6.2"] {
            let text = format!("{GOOD}{line}\n{GOOD}");
            assert_refused(&for_jena(release), "f.nt", &text, &[":2:", "--rejects", "--skip-bad"]);
            assert_holds(&load_one(&skipping(release), "f.nt", text).unwrap().1, GOOD);
        }
    }
}

#[test]
fn an_input_that_is_mostly_malformed_is_refused() {
    let (good, turtle) =
        (GOOD.repeat(10), format!("# 1\n# 2\n{GOOD}ex:s ex:p 1 .\nex:s ex:p 2 .\n"));
    let files = [("a.nt", good.as_bytes()), ("b.nt", turtle.as_bytes())];
    let error = load_with(&skipping("6.2"), &Default::default(), &files).err().unwrap().to_string();
    assert!(error.contains("b.nt: more than half"), "{error}");
}

#[test]
fn turtle_says_why_it_cannot_skip() {
    let text = format!("{GOOD}oops\n");
    assert_refused(&skipping("6.2"), "f.ttl", text, &["only N-Triples", "--syntax ntriples"]);
}

#[test]
fn a_syntax_that_is_not_read_is_named() {
    for (name, format) in [("f.rdf", "RDF/XML"), ("f.OWL.gz", "RDF/XML"), ("f.jsonld", "JSON-LD")] {
        assert_refused(&for_jena("6.2"), name, GOOD, &[format, "is not read", "riot"]);
    }
}

#[test]
fn a_file_that_ends_within_a_string_is_called_cut_short() {
    let text = format!("{GOOD}<urn:s> <urn:p> \"cut");
    assert_refused(&for_jena("6.2"), "f.nt", &text, &[":2:", "cut short"]);
    assert_refused(&for_jena("6.2"), "f.nt", text + "\n" + GOOD, &[":2:", "not closed"]);
}
