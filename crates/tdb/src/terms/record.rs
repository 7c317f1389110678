//! A term's record: Jena's `RDF_Term` union in Thrift's compact protocol. Each term has just one
//! encoding, so records serve as keys. Literals keep their lexical form.

use super::varint;

use super::{Annotation, Term};

// A field's header is its id's distance from the last, above its type: 8 text, 12 a struct.
const IRI: u8 = 0x1c;
const BLANK: u8 = 0x2c;
const LITERAL: u8 = 0x3c;
const TRIPLE: u8 = 0x9c;
const NEXT_STRUCT: u8 = 0x1c;
const NEXT_TEXT: u8 = 0x18;
const DATATYPE: u8 = 0x28;
const DIRECTION: u8 = 0x38;
/// Ends the inner struct, and then the union.
const END: [u8; 2] = [0, 0];

#[inline(always)]
pub fn write(term: Term<'_>, record: &mut Vec<u8>) {
    let (kind, text) = match term {
        Term::Iri(iri) => (IRI, iri),
        Term::Blank(label) => (BLANK, label),
        Term::Literal(lexical, _) => (LITERAL, lexical),
        Term::Triple(parts) => {
            record.push(TRIPLE);
            record.extend_from_slice(parts);
            return record.extend_from_slice(&END);
        }
    };
    record.push(kind);
    write_text(NEXT_TEXT, text, record);
    match term {
        Term::Literal(_, Annotation::Datatype(iri)) => write_text(DATATYPE, iri, record),
        Term::Literal(_, Annotation::Language { tag, direction }) => {
            write_text(NEXT_TEXT, tag, record);
            if !direction.is_empty() {
                write_text(DIRECTION, direction, record);
            }
        }
        _ => {}
    }
    record.extend_from_slice(&END);
}

/// Adds one of the three parts of a [`Term::Triple`].
pub fn write_part(term: Term<'_>, parts: &mut Vec<u8>) {
    parts.push(NEXT_STRUCT);
    write(term, parts);
}

#[inline(always)]
fn write_text(header: u8, text: &[u8], record: &mut Vec<u8>) {
    record.push(header);
    varint::push(text.len(), record);
    record.extend_from_slice(text);
}

/// Takes a record that [`write`] made off the front of `bytes`. `None` if it is cut short.
pub fn read<'a>(bytes: &mut &'a [u8]) -> Option<Term<'a>> {
    let term = match *bytes.split_off_first()? {
        IRI => Term::Iri(read_text(NEXT_TEXT, bytes)?),
        BLANK => Term::Blank(read_text(NEXT_TEXT, bytes)?),
        LITERAL => {
            let lexical = read_text(NEXT_TEXT, bytes)?;
            let annotation = match *bytes.first()? {
                NEXT_TEXT => Annotation::Language {
                    tag: read_text(NEXT_TEXT, bytes)?,
                    direction: if *bytes.first()? == DIRECTION {
                        read_text(DIRECTION, bytes)?
                    } else {
                        b""
                    },
                },
                DATATYPE => Annotation::Datatype(read_text(DATATYPE, bytes)?),
                _ => Annotation::None,
            };
            Term::Literal(lexical, annotation)
        }
        TRIPLE => {
            let parts = *bytes;
            (0..3).try_for_each(|_| read_part(bytes).map(drop))?;
            Term::Triple(&parts[..parts.len() - bytes.len()])
        }
        _ => return None,
    };
    *bytes = bytes.strip_prefix(&END)?;
    Some(term)
}

pub fn read_part<'a>(parts: &mut &'a [u8]) -> Option<Term<'a>> {
    *parts = parts.strip_prefix(&[NEXT_STRUCT])?;
    read(parts)
}

fn read_text<'a>(header: u8, bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    *bytes = bytes.strip_prefix(&[header])?;
    let len = varint::take(bytes)?;
    bytes.split_off(..len)
}
