//! Fuzzes the fast parser against the library's. `FUZZ_LINES` sets the number of lines.

use fastrand::Rng;
use hashfold_engine::keys::PADDING;
use oxrdf::{BlankNode, Literal, NamedNode};
use oxttl::NQuadsParser;

use super::fast::FastParser;
use crate::terms::{Annotation, Term};

const RESOURCES: &[&str] = &[
    "<http://a.b/c>",
    "<http://a.b/c/d?e=f#g>",
    "<http://u@[::1]:80/%41é>",
    "<urn:x:y>",
    "<http://a.b>",
    "_:b1",
    "_:a-b.c",
];
const LITERALS: &[&str] = &[
    r#""text""#,
    r#""é\t\u00e9\U0001F600\\\"""#,
    r#""x"@en"#,
    r#""x"@zh-Hant-TW"#,
    r#""x"@ar--rtl"#,
    r#""1"^^<http://a.b/t>"#,
    r#""x"^^<http://www.w3.org/2001/XMLSchema#string>"#,
    r#""x"^^<http://www.w3.org/1999/02/22-rdf-syntax-ns#langString>"#,
];
const PIECES: &[&str] = &[
    "é",
    "\u{fffe}",
    "\u{e000}",
    "\\u0041",
    "\\uD800",
    "\\U00110000",
    "%2",
    "--",
    "^^",
    "_:",
    "//",
    " .",
];

fn line(rng: &mut Rng) -> String {
    let objects = if rng.bool() { RESOURCES } else { LITERALS };
    let graphs = if rng.bool() { RESOURCES } else { &[""] };
    let terms = [RESOURCES, &RESOURCES[..4], objects, graphs, &[".", ".", ".\r"]];
    let mut text: Vec<char> =
        terms.map(|choices| *rng.choice(choices).unwrap()).join(" ").chars().collect();
    for _ in 0..rng.u8(..3) {
        let at = rng.usize(..text.len());
        let piece = match rng.u8(..4) {
            0 => String::new(),
            1 => rng.choice(PIECES).unwrap().to_string(),
            _ => char::from(rng.u8(..128)).to_string().replace('\n', ""),
        };
        text.splice(at..at + rng.usize(..2), piece.chars());
    }
    text.into_iter().chain(['\n']).collect()
}

fn spell(term: Term<'_>) -> String {
    let text = |bytes| str::from_utf8(bytes).unwrap();
    match term {
        Term::Iri(iri) => NamedNode::new_unchecked(text(iri)).to_string(),
        Term::Blank(label) => BlankNode::new_unchecked(text(label)).to_string(),
        Term::Literal(lexical, annotation) => match annotation {
            Annotation::None => Literal::new_simple_literal(text(lexical)),
            Annotation::Datatype(iri) => {
                Literal::new_typed_literal(text(lexical), NamedNode::new_unchecked(text(iri)))
            }
            Annotation::Language { tag, .. } => Literal::new_language_tagged_literal_unchecked(
                text(lexical),
                text(tag).to_lowercase(),
            ),
        }
        .to_string(),
        Term::Triple(_) => unreachable!("triple terms are the library's"),
    }
}

#[test]
fn whatever_the_fast_parser_takes_the_library_reads_alike() {
    let lines = std::env::var("FUZZ_LINES").map_or(200_000, |lines| lines.parse().unwrap());
    let (rng, mut parser, mut taken) = (&mut Rng::with_seed(lines), FastParser::default(), 0);
    for _ in 0..lines {
        let line = line(rng);
        let padded = [line.as_bytes(), &[rng.u8(..); PADDING]].concat();
        let Some(statement) = parser.line(&padded, 0, true) else { continue };
        let own: Vec<_> = statement.terms.into_iter().chain(statement.graph).map(spell).collect();
        let read = NQuadsParser::new()
            .for_slice(&line)
            .map(|quad| quad.map(|quad| quad.to_string()).map_err(|error| error.to_string()));
        assert_eq!(read.collect::<Vec<_>>(), [Ok(own.join(" "))], "{line:?}");
        assert_eq!(statement.end, line.len());
        taken += 1;
    }
    assert!(taken > lines / 5, "only {taken} lines were taken");
}
