//! Drives oxttl, which has the last word on every syntax.

use hashfold_io::text::excerpt;
use hashfold_io::{Error, Result};
use memchr::{memchr_iter, memmem};
use oxrdf::vocab::rdf;
use oxrdf::{BaseDirection, GraphNameRef, Quad, TermRef};
use oxttl::nquads::LowLevelNQuadsParser;
use oxttl::ntriples::LowLevelNTriplesParser;
use oxttl::trig::LowLevelTriGParser;
use oxttl::turtle::LowLevelTurtleParser;
use oxttl::{NQuadsParser, NTriplesParser, TriGParser, TurtleParser, TurtleSyntaxError};

use super::statements::{Statements, as_stored};
use super::{RdfSyntax, Source};
use crate::terms::{Annotation, Term, record};

/// The deepest that triple terms may nest.
const MOST_DEPTH: usize = 64;
/// The library copies and drops triple terms by recursion. Text is fed in pieces so small, and
/// with so few `<<(` between statements, that this cannot overflow the stack before we look.
const PIECE_BYTES: usize = 2048;
const MOST_OPENINGS: usize = 1000;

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
    /// The last text after an `@`. The library lower-cases language tags, and Jena 4 does not.
    spelt_tag: Vec<u8>,
    lines: u64,
    /// What has been fed since the last statement came out: its first line, its length, how much
    /// of it the library has yet to look at, and how often it has `<<(` and `\u`.
    stalled_line: u64,
    stalled_bytes: usize,
    unseen_bytes: usize,
    openings: usize,
    has_escapes: bool,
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
            lines: 0,
            stalled_line: 0,
            stalled_bytes: 0,
            unseen_bytes: 0,
            openings: 0,
            has_escapes: false,
        })
    }

    /// Parses whole lines. Without `statements` it only checks them.
    pub fn feed(
        &mut self,
        mut text: &[u8],
        is_last: bool,
        mut statements: Option<&mut Statements<'_>>,
    ) -> Result<Result<(), Fault>> {
        let minds_case = !self.source.load.jena.normalises_language_tags();
        loop {
            // A piece ends before each possible tag, so all earlier ones have come out by then.
            let most = text.len().min(PIECE_BYTES);
            let next_tag = text
                .get(1..most)
                .filter(|_| minds_case)
                .and_then(|rest| memchr::memchr(b'@', rest));
            if let (true, [b'@', tag @ ..]) = (minds_case, text) {
                self.spelt_tag = tag
                    .iter()
                    .copied()
                    .take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'-')
                    .collect();
            }
            let piece = text
                .split_off(..next_tag.map_or(most, |at| at + 1))
                .expect("the piece is within the text");
            self.push(piece);
            if self.openings > MOST_OPENINGS {
                return Ok(Err(Fault { line: self.stalled_line + 1, problem: too_deep() }));
            }
            if is_last && text.is_empty() {
                with_parser!(&mut self.parser, parser => parser.end());
            }
            // The library scans an unfinished token again each time, so it is asked ever less often.
            let is_due = is_last && text.is_empty() || self.unseen_bytes >= self.stalled_bytes / 8;
            if (is_due || minds_case && text.starts_with(b"@"))
                && let Err(fault) = self.drain(statements.as_deref_mut())?
            {
                return Ok(Err(fault));
            }
            if text.is_empty() {
                return Ok(Ok(()));
            }
        }
    }

    fn push(&mut self, piece: &[u8]) {
        with_parser!(&mut self.parser, parser => parser.extend_from_slice(piece));
        self.lines += memchr_iter(b'\n', piece).count() as u64;
        self.stalled_bytes += piece.len();
        self.unseen_bytes += piece.len();
        self.openings += memmem::find_iter(piece, b"<<(").count();
        self.has_escapes |= self.source.load.lenient && memmem::find(piece, br"\u").is_some();
    }

    fn drain(&mut self, mut statements: Option<&mut Statements<'_>>) -> Result<Result<(), Fault>> {
        self.unseen_bytes = 0;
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
                Err(problem) => return Ok(Err(Fault { line: self.stalled_line + 1, problem })),
            }
            (self.stalled_bytes, self.openings) = (0, 0);
        }
        if self.stalled_bytes == 0 {
            self.stalled_line = self.lines;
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
        let may_be_lenient = !self.source.load.lenient
            && ["IRI", "subtag", "language"].iter().any(|word| message.contains(word));
        format!(
            "column {}: {message}{}",
            error.location().start.column + 1,
            if may_be_lenient { "; --lenient may take it" } else { "" }
        )
    }

    /// How much has been fed since the last statement, and the line on which that began.
    pub fn undigested(&self) -> (usize, u64) {
        (self.stalled_bytes, self.stalled_line + 1)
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
        Ok(([subject, predicate, self.term(quad.object.as_ref(), parts, 0)?], graph))
    }

    fn term<'t>(
        &'t self,
        term: TermRef<'t>,
        parts: &'t mut Vec<u8>,
        depth: usize,
    ) -> Result<Term<'t>, String> {
        let TermRef::Triple(triple) = term else { return self.simple_term(term) };
        if depth == MOST_DEPTH {
            return Err(too_deep());
        }
        for part in [
            triple.subject.as_ref().into(),
            triple.predicate.as_ref().into(),
            triple.object.as_ref(),
        ] {
            let (mut inner, mut scratch) = (Vec::new(), Vec::new());
            record::write_part(
                as_stored(
                    self.term(part, &mut inner, depth + 1)?,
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
            TermRef::NamedNode(iri) => return self.checked_iri(iri.as_str()).map(Term::Iri),
            TermRef::BlankNode(blank) => return Ok(Term::Blank(blank.as_str().as_bytes())),
            TermRef::Literal(literal) => literal,
            TermRef::Triple(_) => unreachable!("only objects are triple terms"),
        };
        let Some(tag) = literal.language().map(str::as_bytes) else {
            return Ok(Term::Literal(
                literal.value().as_bytes(),
                Annotation::of_datatype(self.checked_iri(literal.datatype().as_str())?),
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

    /// When lenient, the library takes anything up to a `>`. Jena refuses these bytes unless they
    /// are escaped, and they mostly mean that a `>` is missing.
    fn checked_iri<'t>(&self, iri: &'t str) -> Result<&'t [u8], String> {
        if self.source.load.lenient
            && !self.has_escapes
            && iri.contains([' ', '\t', '\n', '\r', '<'])
        {
            return Err(format!(
                "the IRI <{}> holds white space or a '<', which Jena refuses too",
                excerpt(iri.as_bytes())
            ));
        }
        Ok(iri.as_bytes())
    }
}

fn too_deep() -> String {
    format!("triple terms nest deeper than the limit of {MOST_DEPTH}")
}
