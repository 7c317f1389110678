//! RDF terms as TDB2 keeps them: inlined in an id, or as a record in the term file that is found
//! by its hash.

mod datetime;
pub mod hash;
pub mod inline;
mod language;
mod lexical;
pub mod record;
#[cfg(test)]
mod tests;
mod varint;

pub use language::normalise_language_tag;

pub const XSD: &[u8] = b"http://www.w3.org/2001/XMLSchema#";

/// A term's parts, as UTF-8 and without the escapes of any syntax.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term<'a> {
    Iri(&'a [u8]),
    /// The label must be unique in the database.
    Blank(&'a [u8]),
    Literal(&'a [u8], Annotation<'a>),
    /// The records of its three terms, as [`record::write_part`] joins them.
    Triple(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Annotation<'a> {
    /// A plain string, which is the same as an `xsd:string`.
    None,
    /// The direction is empty, `ltr` or `rtl`.
    Language {
        tag: &'a [u8],
        direction: &'a [u8],
    },
    Datatype(&'a [u8]),
}

impl<'a> Annotation<'a> {
    pub fn of_datatype(iri: &'a [u8]) -> Annotation<'a> {
        if iri.strip_prefix(XSD) == Some(b"string") {
            Annotation::None
        } else {
            Annotation::Datatype(iri)
        }
    }
}

/// True if Jena's own loader would have changed the term.
pub fn is_kept_exact(term: Term<'_>, jena: crate::Jena) -> bool {
    let Term::Literal(lexical, Annotation::Datatype(iri)) = term else { return false };
    inline::judge(lexical, iri, jena) == inline::Inlining::KeptExact
}
