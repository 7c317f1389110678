//! IRIs are stored where Jena's queries look for them. `scripts/check-jena` has Jena confirm that.

use hashfold_io::{Inputs, Resources};
use hashfold_tdb::{Load, RdfSyntax};

use crate::harness::*;

#[track_caller]
fn check(release: &str, directives: &str, object: &str, expected: &str) {
    let load = Load { base: Some("file:///d/x/../e/f".into()), ..for_jena(release) };
    for name in ["f.ttl", "f.trig"] {
        let (_, database) =
            load_one(&load, name, format!("{directives} <urn:s> <urn:p> {object} .")).unwrap();
        assert_holds(&database, &format!("<urn:s> <urn:p> {expected} ."));
    }
}

#[test]
fn dot_segments_are_removed() {
    let cases = [
        ("http://a/b/../c", "http://a/c"),
        ("http://a/b/./c/.", "http://a/b/c/"),
        ("http://a/../../c/..", "http://a/"),
        ("http://a//b//../c?x/../y#z/./", "http://a//b/c?x/../y#z/./"),
        (r"http://a/b/\u002E./é", "http://a/é"),
        ("http://a/b/%2E%2E/.c/..d", "http://a/b/%2E%2E/.c/..d"),
        ("urn:xx:a/b/../c", "urn:xx:a/c"),
        ("file:/a/../b", "file:///b"),
        ("file:a:b", "file:///d/e/a:b"),
        ("file://host/a", "file://host/a"),
        ("../../a", "file:///a"),
        ("//host/a/../b", "file://host/b"),
    ];
    for (written, stored) in cases {
        for release in ["4.5", "6.2"] {
            check(release, "", &format!("<{written}>"), &format!("<{stored}>"));
        }
    }
}

#[test]
fn so_they_are_in_every_place() {
    check("6.2", "PREFIX x: <http://a/b/..>", "x:c", "<http://a/c>");
    check("6.2", "PREFIX x: <http://a/>", r"x:b\/..\/c", "<http://a/c>");
    check("6.2", "BASE <http://a/b/c/../d/>", "<../../e>", "<http://a/e>");
    check("6.2", "", "'x'^^<http://a/./t>", "\"x\"^^<http://a/t>");
    check("6.2", "", "<<( <urn:s> <file:/p> <urn:o> )>>", "<<( <urn:s> <file:///p> <urn:o> )>>");

    let load = Load { graph: Some("http://a/./g".into()), ..for_jena("6.2") };
    let text = "PREFIX x: <http://a/./> x:s x:p x:o . <http://a/./h> { x:s x:p x:o }";
    let (_, database) = load_one(&load, "f.trig", text).unwrap();
    let quad = |graph| format!("<http://a/s> <http://a/p> <http://a/o> <http://a/{graph}> .\n");
    assert_holds(&database, &(quad("g") + &quad("h")));
    assert_eq!(database.prefixes["x"], "http://a/");
}

#[test]
fn releases_differ_on_odd_iris() {
    for (written, before_6, from_6) in [
        ("http://a/b//", "http://a/b//", "http://a/b/"),
        ("urn:x:a/../b", "urn:/b", "urn:b"),
        ("file:../a", "file:../a", "file:a"),
        ("http:c", "http:c", "http://a/b/c"),
    ] {
        for (release, stored) in [("5.6", before_6), ("6.0", from_6)] {
            check(release, "BASE <http://a/b/>", &format!("<{written}>"), &format!("<{stored}>"));
        }
    }
}

#[test]
fn line_syntaxes_keep_an_iri_as_it_is_written() {
    let text = "<http://a/b/../c> <http://a/./p> <file:/a> . # for the library's parser\n";
    assert_holds(&load_one(&strict(), "f.nt", text).unwrap().1, text);
}

#[test]
fn a_pipe_has_no_base() {
    let load = |text: &'static str| {
        let load = Load { syntax: Some(RdfSyntax::Turtle), ..for_jena("6.2") };
        let (folder, inputs) =
            (tempfile::tempdir().unwrap(), Inputs::new().reader("-", text.as_bytes()));
        load.run(&Resources::default(), inputs, &folder.path().join("db"))?;
        hashfold_io::Result::<_>::Ok(crate::reader::read(&folder.path().join("db")))
    };
    assert!(load("<urn:s> <urn:p> <o> .").err().unwrap().to_string().contains("use --base"));
    assert_holds(&load("<urn:s> <urn:p> <file:/o> .").unwrap(), "<urn:s> <urn:p> <file:///o> .");
}

#[test]
fn a_malformed_base_is_refused_with_a_remedy() {
    assert_refused(&for_jena("6.2"), "f.ttl", "@base <http://a/50%/> .", &[":1:", "%25 for %"]);
    check("6.2", "@base <http://a/50%25/> .", "<b>", "<http://a/50%25/b>");
}
