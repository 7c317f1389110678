//! Drives oxttl, which decides what each grammar allows, and stores the statements that it finds.

use hashfold_io::Result;
use oxrdf::vocab::rdf;
use oxrdf::{BaseDirection, GraphNameRef, Quad, TermRef};
use oxttl::nquads::LowLevelNQuadsParser;
use oxttl::ntriples::LowLevelNTriplesParser;
use oxttl::trig::LowLevelTriGParser;
use oxttl::turtle::LowLevelTurtleParser;
use oxttl::{NQuadsParser, NTriplesParser, TriGParser, TurtleParser, TurtleSyntaxError};

use super::error::{Cause, Class, truncated};
use super::filter::TokenFilter;
use super::iri::UNION_GRAPH;
use super::statements::{Statements, as_stored};
use super::{Document, RdfSyntax};
use crate::terms::{Annotation, Term, record};

/// Replacements for oxttl's messages, by their start, where they name a syntax or directive that
/// the input does not have, or lack a remedy.
const REWORDED: [(&str, Class, &str); 6] = [
    ("Quads must be followed", Class::Broken, "a statement must end with a dot"),
    ("Only a single triple", Class::Broken, "only a comment may follow a statement"),
    ("line jumps are not", Class::Broken, "the statement is incomplete"),
    ("VERSION is not", Class::Broken, "a directive must stand between statements"),
    ("PREFIX is not", Class::Broken, "a directive must stand between statements"),
    ("Invalid UTF-8", Class::Misread, "it is not UTF-8; convert the file, as with iconv -f latin1"),
];

pub(super) enum ErrorAt {
    /// The token at this offset in oxttl's input.
    Offset(u64),
    /// A term of the last statement, as N-Triples spells it.
    Term(String),
}

enum AnyParser {
    NTriples(LowLevelNTriplesParser),
    NQuads(LowLevelNQuadsParser),
    Turtle(LowLevelTurtleParser),
    TriG(LowLevelTriGParser),
}

macro_rules! with_parser {
    ($any:expr, $parser:ident => $body:expr) => {
        match $any {
            AnyParser::NTriples($parser) => $body,
            AnyParser::NQuads($parser) => $body,
            AnyParser::Turtle($parser) => $body,
            AnyParser::TriG($parser) => $body,
        }
    };
}

pub(super) struct Oxttl<'a> {
    source: Document<'a>,
    parser: AnyParser,
    fed_bytes: u64,
    /// The last language tag as written. oxttl lower-cases tags, and Jena 4 does not.
    raw_tag: Vec<u8>,
}

impl<'a> Oxttl<'a> {
    pub fn new(source: Document<'a>) -> Oxttl<'a> {
        let parser = match source.syntax {
            RdfSyntax::NTriples => AnyParser::NTriples(NTriplesParser::new().lenient().low_level()),
            RdfSyntax::NQuads => AnyParser::NQuads(NQuadsParser::new().lenient().low_level()),
            RdfSyntax::Turtle => AnyParser::Turtle(TurtleParser::new().lenient().low_level()),
            RdfSyntax::TriG => AnyParser::TriG(TriGParser::new().lenient().low_level()),
        };
        Oxttl { source, parser, fed_bytes: 0, raw_tag: Vec::new() }
    }

    pub fn fed_bytes(&self) -> u64 {
        self.fed_bytes
    }

    pub fn extend(&mut self, text: &[u8]) {
        self.fed_bytes += text.len() as u64;
        with_parser!(&mut self.parser, parser => parser.extend_from_slice(text));
    }

    pub fn set_raw_tag(&mut self, tag: &[u8]) {
        tag.clone_into(&mut self.raw_tag);
    }

    /// Parses all input so far. Without `statements` it only validates.
    pub fn drain(
        &mut self,
        filter: &mut TokenFilter<'_>,
        mut statements: Option<&mut Statements<'_>>,
    ) -> Result<Result<(), (ErrorAt, Cause)>> {
        while let Some(next) = self.next_quad() {
            let checked = next
                .map_err(|error| self.first_error(error))
                .and_then(|quad| check(&quad, filter).map(|()| quad));
            match (checked, &mut statements) {
                (Ok(quad), Some(statements)) => self.store(&quad, statements)?,
                (Ok(_), None) => {}
                (Err(refused), _) => return Ok(Err(refused)),
            }
        }
        Ok(Ok(()))
    }

    /// Fails if a statement is unfinished. Must follow [`Self::drain`].
    pub fn end(&mut self) -> Result<(), Cause> {
        with_parser!(&mut self.parser, parser => parser.end());
        let reason = "the last statement lacks its end; the file may be cut short";
        self.next_quad().map_or(Ok(()), |_| Err(Class::Broken.because(reason)))
    }

    /// Of two errors at one token, oxttl reports first the one from its attempt to recover.
    fn first_error(&mut self, error: TurtleSyntaxError) -> (ErrorAt, Cause) {
        let offset = error.location().start.offset;
        let other = self.next_quad().and_then(Result::err);
        let other = other.filter(|other| other.location().start.offset == offset);
        (ErrorAt::Offset(offset), reworded(&other.unwrap_or(error)))
    }

    fn next_quad(&mut self) -> Option<Result<Quad, TurtleSyntaxError>> {
        let in_default_graph =
            |triple: oxrdf::Triple| triple.in_graph(oxrdf::GraphName::DefaultGraph);
        match &mut self.parser {
            AnyParser::NTriples(parser) => Some(parser.parse_next()?.map(in_default_graph)),
            AnyParser::Turtle(parser) => Some(parser.parse_next()?.map(in_default_graph)),
            AnyParser::NQuads(parser) => parser.parse_next(),
            AnyParser::TriG(parser) => parser.parse_next(),
        }
    }

    fn store(&self, quad: &Quad, statements: &mut Statements<'_>) -> Result<()> {
        let graph = match quad.graph_name.as_ref() {
            GraphNameRef::NamedNode(iri) => Some(self.simple_term(iri.into())),
            GraphNameRef::BlankNode(blank) => Some(self.simple_term(blank.into())),
            GraphNameRef::DefaultGraph => None,
        };
        let mut parts = Vec::new();
        let terms = [
            self.simple_term(quad.subject.as_ref().into()),
            self.simple_term(quad.predicate.as_ref().into()),
            self.term(quad.object.as_ref(), &mut parts),
        ];
        statements.add(terms, graph, self.source.scope)
    }

    /// `parts` is a buffer for a triple term.
    fn term<'t>(&'t self, term: TermRef<'t>, parts: &'t mut Vec<u8>) -> Term<'t> {
        let TermRef::Triple(triple) = term else { return self.simple_term(term) };
        for part in [
            triple.subject.as_ref().into(),
            triple.predicate.as_ref().into(),
            triple.object.as_ref(),
        ] {
            let (mut inner, mut scratch) = (Vec::new(), Vec::new());
            let Document { load, scope, .. } = self.source;
            record::write_part(
                as_stored(self.term(part, &mut inner), load, scope, &mut scratch),
                parts,
            );
        }
        Term::Triple(parts)
    }

    fn simple_term<'t>(&'t self, term: TermRef<'t>) -> Term<'t> {
        let literal = match term {
            TermRef::NamedNode(iri) => return Term::Iri(iri.as_str().as_bytes()),
            TermRef::BlankNode(blank) => return Term::Blank(blank.as_str().as_bytes()),
            TermRef::Literal(literal) => literal,
            TermRef::Triple(_) => unreachable!("only objects are triple terms"),
        };
        let Some(tag) = literal.language().map(str::as_bytes) else {
            return Term::Literal(
                literal.value().as_bytes(),
                Annotation::of_datatype(literal.datatype().as_str().as_bytes()),
            );
        };
        let direction: &[u8] = match literal.direction() {
            Some(BaseDirection::Ltr) => b"ltr",
            Some(BaseDirection::Rtl) => b"rtl",
            None => b"",
        };
        let tag = self
            .raw_tag
            .get(..tag.len())
            .filter(|raw| raw.eq_ignore_ascii_case(tag))
            .unwrap_or(tag);
        Term::Literal(literal.value().as_bytes(), Annotation::Language { tag, direction })
    }
}

/// The checks that need a whole statement.
fn check(quad: &Quad, filter: &mut TokenFilter<'_>) -> Result<(), (ErrorAt, Cause)> {
    if matches!(&quad.graph_name, oxrdf::GraphName::NamedNode(iri) if iri == UNION_GRAPH) {
        let reason = "that is Jena's name for the union of all graphs; rename the graph";
        return Err((
            ErrorAt::Term(quad.graph_name.to_string()),
            Class::Unsupported.because(reason),
        ));
    }
    let mut object = &quad.object;
    while let oxrdf::Term::Triple(triple) = object {
        object = &triple.object;
    }
    match object {
        oxrdf::Term::Literal(literal)
            if literal.language().is_none()
                && [rdf::LANG_STRING, rdf::DIR_LANG_STRING].contains(&literal.datatype()) =>
        {
            let warned = filter.warn("a literal of this type needs a language tag");
            warned.map_err(|cause| (ErrorAt::Term(literal.datatype().to_string()), cause))
        }
        _ => Ok(()),
    }
}

fn reworded(error: &TurtleSyntaxError) -> Cause {
    match REWORDED.iter().find(|(start, ..)| error.message().starts_with(start)) {
        Some(&(_, class, reason)) => class.because(reason),
        None => Class::Broken.because(truncated(error.message().as_bytes())),
    }
}
