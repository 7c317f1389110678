//! Tells a broken line from a good one of another syntax, which must not be skipped.

use super::fault::{Class, Fault, Objection};
use super::reader::Reader;
use super::screen::Screen;
use super::tokens::{Kind, Scanner, Token};
use super::{RdfSyntax, Source};

const OTHER_FORMATS: [(&[u8], &str); 5] = [
    (b"<?xml", "RDF/XML"),
    (b"<rdf:RDF", "RDF/XML"),
    (b"<!DOCTYPE rdf", "RDF/XML"),
    (b"{", "JSON-LD"),
    (b"[", "JSON-LD"),
];

/// Gives the fault of `line` a better class and reason, if another syntax would read the line.
pub(super) fn diagnose(mut fault: Fault, line: &[u8], source: Source<'_>) -> Fault {
    if fault.objection.class == Class::Broken
        && let Some(objection) = other_syntax(&fault, line, source)
    {
        fault.objection = objection;
    }
    fault
}

fn other_syntax(fault: &Fault, line: &[u8], source: Source<'_>) -> Option<Objection> {
    let tokens = || Scanner::default().tokens(line).map(|it| it.1).filter(|it| !it.is_space());
    let has_mark = |mark| tokens().any(|token| token.is_mark(mark));
    let (syntax, term) = (source.syntax, &*fault.place.term);
    if syntax != RdfSyntax::NQuads && tokens().count() > 4 && reads(line, RdfSyntax::NQuads, source)
    {
        return Some(Class::Unsupported.because("the line names a graph; use --syntax nquads"));
    }
    let opens_graph = term.eq_ignore_ascii_case("graph") || term == "{" && fault.place.line > 1;
    if syntax == RdfSyntax::Turtle && (opens_graph || has_mark("{") && !line.starts_with(b"{")) {
        return Some(Class::Misread.because("graphs need --syntax trig"));
    }
    if syntax.is_line_based() {
        if has_mark("<<") && has_mark(">>") {
            return Some(quoted_triple(source));
        }
        if let Some(class) = as_turtle(line, term, tokens(), source) {
            let reason = "the line looks like Turtle or TriG; use --syntax turtle or trig";
            return Some(class.because(reason));
        }
    }
    let (_, format) = OTHER_FORMATS.iter().find(|(start, _)| line.starts_with(start))?;
    let reason =
        format!("if this is {format}, convert it first, as with Jena's riot --output=nquads");
    (syntax.is_line_based() || fault.place.line <= 2).then(|| Class::Misread.because(reason))
}

fn quoted_triple(source: Source<'_>) -> Objection {
    let remedy = if source.load.jena.has_rdf_12() {
        "write an object as <<( s p o )>>, or use --syntax turtle to read it as RDF 1.2's reifier"
    } else {
        "write an object as <<( s p o )>>, or use Jena's own loader"
    };
    Class::Unsupported.because(format!("RDF-star's quoted triples are not read; {remedy}"))
}

/// `Unsupported` if the line is surely Turtle or TriG, and `Misread` if it may be.
fn as_turtle<'t>(
    line: &[u8],
    term: &str,
    mut tokens: impl Iterator<Item = Token<'t>>,
    source: Source<'_>,
) -> Option<Class> {
    let first = tokens.next()?;
    let (count, last) = tokens.fold((1, first), |(count, _), token| (count + 1, token));
    if !reads(line, RdfSyntax::TriG, source) {
        let is_prefixed = term.contains(':') && !term.starts_with(['<', '_', '"', '\'']);
        let has_turtle_end = count > 1 && (last.is_mark(";") || last.is_mark(","));
        return (is_prefixed || has_turtle_end).then_some(Class::Misread);
    }
    let is_directive = first.is_directive("prefix") || first.is_directive("base");
    match last.kind {
        Kind::Iri if is_directive => Some(Class::Unsupported),
        Kind::Mark if count > 1 && line.contains(&b'<') && b".;,[]({}".contains(&last.text[0]) => {
            Some(Class::Unsupported)
        }
        Kind::String if last.text.starts_with(b"\"\"\"") => Some(Class::Misread),
        // A subject or a predicate may have its line to itself.
        Kind::Iri | Kind::Name if count < 3 => Some(Class::Misread),
        _ => None,
    }
}

/// Whether a document in `syntax` could begin with the line.
fn reads(line: &[u8], syntax: RdfSyntax, source: Source<'_>) -> bool {
    let source = Source { syntax, is_strict: false, ..source };
    let mut reader = Reader::new(source, Screen::new(source, Some("file:///".into()), None));
    match reader.read(line, None) {
        Ok(Err(fault)) => fault.objection.class == Class::Unsupported,
        read => read.is_ok(),
    }
}
