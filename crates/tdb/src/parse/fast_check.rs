//! Compares the fast parser with oxttl, for tests and the fuzzer.

use hashfold_engine::keys::PADDING;
use oxrdf::{BlankNode, Literal, NamedNode};
use oxttl::NQuadsParser;

use super::fast::FastParser;
use crate::terms::{Annotation, Term, record};

/// True if the fast parser accepts the line, followed by `padding`. Panics if oxttl disagrees.
pub fn check_fast_parser(line: &str, padding: u8) -> bool {
    let (padded, mut parser) =
        ([line.as_bytes(), &[padding; PADDING]].concat(), FastParser::default());
    let Some(statement) = parser.line(&padded, 0, true) else { return false };
    let own: Vec<_> = statement.terms.into_iter().chain(statement.graph).map(round_trip).collect();
    let read = NQuadsParser::new().for_slice(line);
    let read =
        read.map(|quad| quad.map(|quad| quad.to_string()).map_err(|error| error.to_string()));
    assert_eq!(read.collect::<Vec<_>>(), [Ok(own.join(" "))], "{line:?}");
    assert_eq!(statement.end, line.len());
    true
}

fn round_trip(term: Term<'_>) -> String {
    let mut bytes = Vec::new();
    record::write(term, &mut bytes);
    format(record::read(&mut &bytes[..]).unwrap())
}

fn format(term: Term<'_>) -> String {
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
        Term::Triple(_) => unreachable!("triple terms are left to oxttl"),
    }
}
