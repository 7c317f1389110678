//! Tells a broken line from a valid one of another syntax, which must not be skipped.

use super::error::{Cause, Class, ParseError};
use super::filter::{MOST_TRIPLE_TERMS, TokenFilter};
use super::reader::RdfReader;
use super::tokens::{Kind, Lexer, Token};
use super::{Document, RdfSyntax};
use crate::{Jena, Load};

pub(super) const CONVERT: &str = "convert it first, as with Jena's riot --output=nquads";

const OTHER_FORMATS: [(&[u8], &str); 5] = [
    (b"<?xml", "RDF/XML"),
    (b"<rdf:RDF", "RDF/XML"),
    (b"<!DOCTYPE rdf", "RDF/XML"),
    (b"{", "JSON-LD"),
    (b"[", "JSON-LD"),
];

/// Corrects the cause of an error in the first line of `text`, if another syntax accepts that line.
pub(super) fn diagnose(mut error: ParseError, text: &[u8], source: Document<'_>) -> ParseError {
    if error.cause.class == Class::Broken
        && let Some(cause) = other_syntax(&error, text, source)
    {
        error.cause = cause;
    }
    error
}

fn other_syntax(error: &ParseError, text: &[u8], source: Document<'_>) -> Option<Cause> {
    let line = lines(text).next().unwrap_or_default();
    let has_punct = |punct| tokens(line).any(|token| token.is_punct(punct));
    let (syntax, term) = (source.syntax, &*error.position.term);
    if syntax != RdfSyntax::NQuads
        && tokens(line).count() > 4
        && parses(line, RdfSyntax::NQuads, source)
    {
        return Some(Class::Unsupported.because("the line names a graph; use --syntax nquads"));
    }
    let opens_graph = term.eq_ignore_ascii_case("graph") || term == "{" && error.position.line > 1;
    if syntax == RdfSyntax::Turtle && (opens_graph || has_punct("{") && !line.starts_with(b"{")) {
        return Some(Class::Misread.because("graphs need --syntax trig"));
    }
    if syntax.is_line_based() {
        if has_punct("<<") && is_rdf_star(line, source) {
            return Some(quoted_triple(source));
        }
        if let Some(class) = as_turtle(text, line.len(), term, source) {
            let reason = "the line looks like Turtle or TriG; use --syntax turtle or trig";
            return Some(class.because(reason));
        }
    }
    let (_, format) = OTHER_FORMATS.iter().find(|(start, _)| line.starts_with(start))?;
    let reason = format!("if this is {format}, {CONVERT}");
    (syntax.is_line_based() || error.position.line <= 2).then(|| Class::Misread.because(reason))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn tokens(line: &[u8]) -> impl Iterator<Item = Token<'_>> {
    Lexer::default().tokens(line).map(|it| it.1).filter(|it| !it.is_space())
}

/// True if each `<< >>` holds a triple, and the line is valid once IRIs replace them.
fn is_rdf_star(line: &[u8], source: Document<'_>) -> bool {
    let (mut plain, mut starts) = (Vec::new(), Vec::new());
    for (_, token) in Lexer::default().tokens(line) {
        if token.is_punct("<<") && starts.len() < MOST_TRIPLE_TERMS {
            starts.push(plain.len());
        } else if let Some(start) = starts.pop_if(|_| token.is_punct(">>")) {
            plain.extend(b" .\n");
            if !parses(&plain[start..], RdfSyntax::NTriples, source) {
                return false;
            }
            plain.splice(start.., *b"<urn:quoted>");
        } else {
            plain.extend(token.text);
        }
    }
    starts.is_empty() && parses(&plain, RdfSyntax::NQuads, source)
}

fn quoted_triple(source: Document<'_>) -> Cause {
    let remedy = if source.load.jena.has_rdf_12() {
        "write an object as <<( s p o )>>, or use --syntax turtle to read it as RDF 1.2's reifier"
    } else {
        "write an object as <<( s p o )>>, or use Jena's own loader"
    };
    Class::Unsupported.because(format!("RDF-star's quoted triples are not read; {remedy}"))
}

/// `Unsupported` if the line of `len` bytes at the start of `text` is surely Turtle or TriG, and
/// `Misread` if it may be.
fn as_turtle(text: &[u8], len: usize, term: &str, source: Document<'_>) -> Option<Class> {
    // For an earlier release, parsing stops at `<<` whether or not the rest is valid.
    let load = &Load::new(Jena::NEWEST);
    let (line, source) = (&text[..len], Document { load, ..source });
    let mut tokens = tokens(line);
    let first = tokens.next()?;
    let (count, last) = tokens.fold((1, first), |(count, _), token| (count + 1, token));
    if !parses(line, RdfSyntax::TriG, source) {
        let is_prefixed = term.contains(':') && !term.starts_with(['<', '_', '"', '\'']);
        let has_turtle_end = count > 1 && (last.is_punct(";") || last.is_punct(","));
        return (is_prefixed || has_turtle_end).then_some(Class::Misread);
    }
    let is_directive = first.is_directive("prefix") || first.is_directive("base");
    match last.kind {
        Kind::Iri if is_directive => Some(Class::Unsupported),
        Kind::Punct if count > 1 && last.is_punct(",") => after_comma(text, len, source),
        Kind::Punct if count > 1 && line.contains(&b'<') && b".;[]({}".contains(&last.text[0]) => {
            Some(Class::Unsupported)
        }
        Kind::String if last.text.starts_with(b"\"\"\"") => Some(Class::Misread),
        // A subject or a predicate may have its line to itself.
        Kind::Iri | Kind::Name if count < 3 => Some(Class::Misread),
        _ => None,
    }
}

/// As [`as_turtle`], for a line that ends in a comma. That is a typo unless an object follows.
fn after_comma(text: &[u8], mut len: usize, source: Document<'_>) -> Option<Class> {
    for next in lines(&text[len..]) {
        len += next.len();
        if tokens(next).next().is_some() {
            return parses(&text[..len], RdfSyntax::TriG, source).then_some(Class::Unsupported);
        }
    }
    Some(Class::Misread)
}

/// True if a document in `syntax` could begin with the line.
fn parses(line: &[u8], syntax: RdfSyntax, source: Document<'_>) -> bool {
    let source = Document { syntax, is_strict: false, ..source };
    let mut reader =
        RdfReader::new(source, TokenFilter::new(source, Some("file:///".into()), None));
    match reader.read(line, None) {
        Ok(Err(error)) => error.cause.class == Class::Unsupported,
        read => read.is_ok(),
    }
}
