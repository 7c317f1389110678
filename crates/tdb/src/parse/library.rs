//! Drives oxttl, which has the last word on every syntax.

use hashfold_io::{Error, Result};
use oxrdf::vocab::rdf;
use oxrdf::{BaseDirection, GraphNameRef, Quad, TermRef};
use oxttl::nquads::LowLevelNQuadsParser;
use oxttl::ntriples::LowLevelNTriplesParser;
use oxttl::trig::LowLevelTriGParser;
use oxttl::turtle::LowLevelTurtleParser;
use oxttl::{NQuadsParser, NTriplesParser, TriGParser, TurtleParser, TurtleSyntaxError};

use super::pieces::Pieces;
use super::statements::{Statements, as_stored};
use super::{RdfSyntax, Source};
use crate::terms::{Annotation, Term, record};

/// Twice what the library's stack takes for an open bracket, so that it fits beside a long record.
const BRACKET_BYTES: usize = 2048;
/// Words by which the library's messages about IRIs and language tags are known.
const LENIENCY_HELPS: [&str; 5] =
    ["Invalid IRI", "absolute IRI", "Invalid character '", "Invalid host", "subtag"];

pub(super) struct Fault {
    /// From 1, in all that has been fed.
    pub line: u64,
    pub problem: String,
}

enum Parser {
    NTriples(LowLevelNTriplesParser),
    NQuads(LowLevelNQuadsParser),
    Turtle(LowLevelTurtleParser),
    TriG(LowLevelTriGParser),
}

macro_rules! with_parser {
    ($any:expr, $parser:ident => $body:expr) => {
        match $any {
            Parser::NTriples($parser) => $body,
            Parser::NQuads($parser) => $body,
            Parser::Turtle($parser) => $body,
            Parser::TriG($parser) => $body,
        }
    };
}

pub(super) struct LibraryParser<'a> {
    source: Source<'a>,
    parser: Parser,
    /// The last language tag. The library lower-cases them, and Jena 4 does not.
    spelt_tag: Vec<u8>,
    pieces: Pieces,
    /// The line that is being read, from 1.
    line: u64,
    /// The length of the long string that is open, and its first line.
    open_string: Option<(usize, u64)>,
}

impl<'a> LibraryParser<'a> {
    pub fn new(source: Source<'a>, base: Option<&str>) -> Result<LibraryParser<'a>> {
        macro_rules! configured {
            ($parser:expr) => {
                if source.load.lenient { $parser.lenient() } else { $parser }
            };
        }
        let bad_base = |error| Error::usage(format_args!("--base: {error}"));
        let parser = match source.syntax {
            RdfSyntax::NTriples => Parser::NTriples(configured!(NTriplesParser::new()).low_level()),
            RdfSyntax::NQuads => Parser::NQuads(configured!(NQuadsParser::new()).low_level()),
            RdfSyntax::Turtle => Parser::Turtle(
                base.into_iter()
                    .try_fold(configured!(TurtleParser::new()), TurtleParser::with_base_iri)
                    .map_err(bad_base)?
                    .low_level(),
            ),
            RdfSyntax::TriG => Parser::TriG(
                base.into_iter()
                    .try_fold(configured!(TriGParser::new()), TriGParser::with_base_iri)
                    .map_err(bad_base)?
                    .low_level(),
            ),
        };
        Ok(LibraryParser {
            source,
            parser,
            spelt_tag: Vec::new(),
            pieces: Pieces::new(source.record_bytes / BRACKET_BYTES),
            line: 1,
            open_string: None,
        })
    }

    /// Parses whole lines. Without `statements` it only checks them.
    pub fn feed(
        &mut self,
        mut text: &[u8],
        is_last: bool,
        mut statements: Option<&mut Statements<'_>>,
    ) -> Result<Result<(), Fault>> {
        while !text.is_empty() {
            let piece = match self.pieces.next_len(text) {
                Ok(len) => text.split_off(..len).expect("the piece is within the text"),
                Err(problem) => return Ok(Err(Fault { line: self.line, problem })),
            };
            with_parser!(&mut self.parser, parser => parser.extend_from_slice(piece));
            let (bytes, line) = self.open_string.unwrap_or((0, self.line));
            self.open_string =
                self.pieces.is_within_string().then_some((bytes + piece.len(), line));
            if self.open_string.is_none()
                && let Err(fault) = self.drain(statements.as_deref_mut())?
            {
                return Ok(Err(fault));
            }
            if piece.ends_with(b"@") {
                let is_in_tag = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'-';
                self.spelt_tag.clear();
                self.spelt_tag.extend(text.iter().take_while(is_in_tag));
            } else {
                self.line += 1;
            }
        }
        if !is_last {
            return Ok(Ok(()));
        }
        with_parser!(&mut self.parser, parser => parser.end());
        self.drain(statements)
    }

    fn drain(&mut self, mut statements: Option<&mut Statements<'_>>) -> Result<Result<(), Fault>> {
        while let Some(next) = self.next_quad() {
            let quad = match next {
                Ok(quad) => quad,
                Err(error) => {
                    return Ok(Err(Fault {
                        line: error.location().start.line + 1,
                        problem: self.explain(&error),
                    }));
                }
            };
            let mut parts = Vec::new();
            match self.terms_of(&quad, &mut parts) {
                Ok((terms, graph)) => statements
                    .as_mut()
                    .map_or(Ok(()), |statements| statements.add(terms, graph, self.source.scope))?,
                Err(problem) => return Ok(Err(Fault { line: self.line, problem })),
            }
        }
        Ok(Ok(()))
    }

    fn next_quad(&mut self) -> Option<Result<Quad, TurtleSyntaxError>> {
        let in_default_graph =
            |triple: oxrdf::Triple| triple.in_graph(oxrdf::GraphName::DefaultGraph);
        match &mut self.parser {
            Parser::NTriples(parser) => Some(parser.parse_next()?.map(in_default_graph)),
            Parser::Turtle(parser) => Some(parser.parse_next()?.map(in_default_graph)),
            Parser::NQuads(parser) => parser.parse_next(),
            Parser::TriG(parser) => parser.parse_next(),
        }
    }

    fn explain(&self, error: &TurtleSyntaxError) -> String {
        let message: String = error.message().chars().take(200).collect();
        let may_be_lenient =
            !self.source.load.lenient && LENIENCY_HELPS.iter().any(|word| message.contains(word));
        format!(
            "column {}: {message}{}",
            error.location().start.column + 1,
            if may_be_lenient { "; --lenient may take it" } else { "" }
        )
    }

    pub fn open_string(&self) -> Option<(usize, u64)> {
        self.open_string
    }

    pub fn prefixes(&self) -> Vec<(String, String)> {
        let owned = |(name, iri): (&str, &str)| (name.to_owned(), iri.to_owned());
        match &self.parser {
            Parser::Turtle(parser) => parser.prefixes().map(owned).collect(),
            Parser::TriG(parser) => parser.prefixes().map(owned).collect(),
            Parser::NTriples(_) | Parser::NQuads(_) => Vec::new(),
        }
    }

    /// `parts` is room for a triple term.
    fn terms_of<'t>(
        &'t self,
        quad: &'t Quad,
        parts: &'t mut Vec<u8>,
    ) -> Result<([Term<'t>; 3], Option<Term<'t>>), String> {
        let jena = self.source.load.jena;
        if !jena.has_rdf_12()
            && !self.source.syntax.is_line_based()
            && quad.predicate == rdf::REIFIES
            && quad.object.is_triple()
        {
            return Err(format!(
                "Jena {jena} reads `<< >>` as RDF-star, and this loader as RDF 1.2; use Jena 5.4 or later"
            ));
        }
        let graph = match quad.graph_name.as_ref() {
            GraphNameRef::NamedNode(iri) => Some(self.simple_term(iri.into())?),
            GraphNameRef::BlankNode(blank) => Some(self.simple_term(blank.into())?),
            GraphNameRef::DefaultGraph => None,
        };
        let (subject, predicate) = (
            self.simple_term(quad.subject.as_ref().into())?,
            self.simple_term(quad.predicate.as_ref().into())?,
        );
        Ok(([subject, predicate, self.term(quad.object.as_ref(), parts)?], graph))
    }

    fn term<'t>(&'t self, term: TermRef<'t>, parts: &'t mut Vec<u8>) -> Result<Term<'t>, String> {
        let TermRef::Triple(triple) = term else { return self.simple_term(term) };
        for part in [
            triple.subject.as_ref().into(),
            triple.predicate.as_ref().into(),
            triple.object.as_ref(),
        ] {
            let (mut inner, mut scratch) = (Vec::new(), Vec::new());
            record::write_part(
                as_stored(
                    self.term(part, &mut inner)?,
                    self.source.load,
                    self.source.scope,
                    &mut scratch,
                ),
                parts,
            );
        }
        Ok(Term::Triple(parts))
    }

    fn simple_term<'t>(&'t self, term: TermRef<'t>) -> Result<Term<'t>, String> {
        let literal = match term {
            TermRef::NamedNode(iri) => return Ok(Term::Iri(iri.as_str().as_bytes())),
            TermRef::BlankNode(blank) => return Ok(Term::Blank(blank.as_str().as_bytes())),
            TermRef::Literal(literal) => literal,
            TermRef::Triple(_) => unreachable!("only objects are triple terms"),
        };
        let Some(tag) = literal.language().map(str::as_bytes) else {
            return Ok(Term::Literal(
                literal.value().as_bytes(),
                Annotation::of_datatype(literal.datatype().as_str().as_bytes()),
            ));
        };
        let direction: &[u8] = match literal.direction() {
            Some(_) if !self.source.load.jena.has_rdf_12() => {
                return Err("a text direction needs Jena 5.4 or later".into());
            }
            Some(BaseDirection::Ltr) => b"ltr",
            Some(BaseDirection::Rtl) => b"rtl",
            None => b"",
        };
        let tag = self
            .spelt_tag
            .get(..tag.len())
            .filter(|spelt| spelt.eq_ignore_ascii_case(tag))
            .unwrap_or(tag);
        Ok(Term::Literal(literal.value().as_bytes(), Annotation::Language { tag, direction }))
    }
}
