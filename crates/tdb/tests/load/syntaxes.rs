//! What each syntax and option means.

use hashfold_io::Resources;
use hashfold_tdb::{Load, RdfSyntax};

use crate::harness::*;

#[test]
fn blank_nodes_of_different_files_stay_apart() {
    let text = b"_:a <urn:p> _:a .\n_:a <urn:q> <<( _:a <urn:p> <urn:o> )>> .\n";
    let files = [("a.nt", &text[..]), ("b.nt", text), ("c.ttl", text)];
    let (_, database) = load_with(&for_jena("6.2"), &Resources::default(), &files).unwrap();
    let renamed = |label| String::from_utf8_lossy(text).replace("_:a", label);
    assert_holds(&database, &["_:a", "_:b", "_:c"].map(renamed).concat());
}

#[test]
fn prefixes_are_kept_and_the_last_wins() {
    let first = b"@prefix a: <urn:old:> . @prefix : <urn:b:> . a:s :p 1 .";
    let files = [("a.ttl", &first[..]), ("b.trig", b"PREFIX a: <urn:b:>")];
    let (_, database) = load_with(&for_jena("5.6"), &Resources::default(), &files).unwrap();
    assert_eq!(format!("{:?}", database.prefixes), r#"{"": "urn:b:", "a": "urn:b:"}"#);
}

#[test]
fn relative_iris_resolve_against_the_base_or_the_file() {
    let load = Load { base: Some("http://example.org/a/b".into()), ..for_jena("6.2") };
    let (_, database) = load_one(&load, "f.ttl", "<> <../p> <#o> .").unwrap();
    assert_holds(
        &database,
        "<http://example.org/a/b> <http://example.org/p> <http://example.org/a/b#o> .",
    );
    let (_, database) = load_one(&for_jena("6.2"), "my file.ttl", "<urn:s> <urn:p> <> .").unwrap();
    let text = database.statements.to_string();
    assert!(text.contains("<file:///") && text.contains("/my%20file.ttl>"), "{text}");
}

#[test]
fn a_chosen_graph_takes_the_statements_that_name_none() {
    let text = "<urn:s> <urn:p> <urn:a> .\n<urn:s> <urn:p> <urn:b> <urn:g> .\n\
        <urn:s> <urn:p> <urn:c> <urn:x-arq:DefaultGraph> .\n";
    let expected = |graph| {
        format!(
            "<urn:s> <urn:p> <urn:a> {graph}.\n<urn:s> <urn:p> <urn:b> <urn:g> .\n<urn:s> <urn:p> <urn:c> {graph}.\n"
        )
    };
    assert_holds(&load_one(&for_jena("6.2"), "f.nq", text).unwrap().1, &expected(""));
    let load = Load { graph: Some("urn:chosen".into()), ..for_jena("6.2") };
    assert_holds(&load_one(&load, "f.nq", text).unwrap().1, &expected("<urn:chosen> "));
}

#[test]
fn the_syntax_comes_from_the_name_or_the_option() {
    let text = "<urn:s> <urn:p> <urn:o> .\n";
    assert_holds(&load_one(&for_jena("6.2"), "F.NT", text).unwrap().1, text);
    assert_refused(&for_jena("6.2"), "f.rdf", text, &["f.rdf", "--syntax"]);
    let load = Load { syntax: Some(RdfSyntax::Turtle), ..for_jena("6.2") };
    assert_holds(&load_one(&load, "f.nt", "<urn:s>\n<urn:p> <urn:o>.").unwrap().1, text);
}

#[test]
fn files_as_people_save_them_give_the_same_statements() {
    let text = "<urn:s> <urn:p> \"é\" .\n<urn:s> <urn:p> <urn:o> .\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for name in ["f.nt", "f.ttl"] {
        for saved in [windows.as_bytes(), &utf16, text.trim_end().as_bytes()] {
            assert_holds(&load_one(&for_jena("6.2"), name, saved).unwrap().1, text);
        }
        assert_refused(
            &for_jena("6.2"),
            name,
            b"\n<urn:s> <urn:p> \"\xe9\" .\n",
            &[":2:", "UTF-8"],
        );
    }
}

#[test]
fn values_that_jena_would_damage_are_kept_and_counted() {
    let literals = [
        ("18446744073709551617", "integer"),
        ("1000002020-01-02", "date"),
        ("2020-01-02T03:04:05-00:15", "dateTime"),
        ("2020-01-02T03:04:05", "dateTimeStamp"),
    ];
    let line = |(text, kind)| {
        format!("<urn:s> <urn:p> \"{text}\"^^<http://www.w3.org/2001/XMLSchema#{kind}> .\n")
    };
    let text = literals.map(line).concat();
    let (report, database) = load_one(&for_jena("4.5"), "f.nt", text.repeat(2)).unwrap();
    assert_holds(&database, &text);
    assert_eq!(report.kept_exact, 4);
}

#[test]
fn statistics_count_each_predicate_in_all_graphs() {
    let text =
        "<urn:a> <urn:p> <urn:b> .\n<urn:a> <urn:p> <urn:b> <urn:g> .\n<urn:a> <urn:q> <urn:b> .\n";
    let stats = load_one(&for_jena("6.2"), "f.nq", text).unwrap().1.stats;
    assert!(stats.contains("(<urn:p> 2)") && stats.contains("(<urn:q> 1)"), "{stats}");
}

#[test]
fn brackets_in_strings_comments_and_names_are_text() {
    let open = "<<( [ @a ".repeat(100);
    let text =
        format!("PREFIX : <urn:> # {open}\n:s :p '{open}', '\'\'\n{open}\'\'', :a\\(\\'\\# .");
    let expected = [format!("\"{open}\""), format!("\"\\n{open}\""), "<urn:a('#>".into()];
    let expected = expected.map(|object| format!("<urn:s> <urn:p> {object} .\n")).concat();
    assert_holds(&load_one(&for_jena("4.5"), "f.ttl", text).unwrap().1, &expected);
}

#[test]
fn the_case_of_a_language_tag_matters_to_jena_4_alone() {
    let text = "<urn:s> <urn:p> ( ''@EN ''@En\n''@en ), ''@eN .";
    let terms = |release| load_one(&for_jena(release), "f.ttl", text).unwrap().0.terms;
    assert_eq!(terms("4.10"), terms("5.0") + 3);
}
