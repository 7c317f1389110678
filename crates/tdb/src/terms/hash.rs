//! The key by which Jena finds a term: the MD5 of `TEXT|LANGUAGE|DATATYPE|KIND`.

use md5::{Digest, Md5};

use super::{Annotation, Term, XSD, record};
use crate::Jena;

const DIR_LANG_STRING: &[u8] = b"http://www.w3.org/1999/02/22-rdf-syntax-ns#dirLangString";

pub fn of(term: Term<'_>, jena: Jena) -> [u8; 16] {
    let mut md5 = Md5::new();
    let pieces: &[&[u8]] = match term {
        Term::Iri(iri) => &[iri, b"|||uri"],
        Term::Blank(label) => &[label, b"|||bnode"],
        Term::Literal(lexical, Annotation::None) => &[lexical, b"|||literal"],
        Term::Literal(lexical, Annotation::Datatype(iri)) => &[lexical, b"||", iri, b"|literal"],
        // The direction itself is left out, so `--ltr` and `--rtl` collide.
        Term::Literal(lexical, Annotation::Language { tag, direction }) => &[
            lexical,
            b"|",
            tag,
            b"|",
            if direction.is_empty() { b"" } else { DIR_LANG_STRING },
            b"|literal",
        ],
        Term::Triple(_) => {
            spell(term, jena, &mut |text| md5.update(text));
            &[b"|||tripleTerm"]
        }
    };
    pieces.iter().for_each(|piece| md5.update(piece));
    md5.finalize().into()
}

/// Writes a term as Jena does within a triple term, which is close to N-Triples.
pub fn spell(term: Term<'_>, jena: Jena, put: &mut dyn FnMut(&[u8])) {
    match term {
        Term::Iri(iri) => spell_iri(iri, jena, put),
        Term::Blank(label) => {
            put(b"_:B");
            label.iter().for_each(|&byte| match byte {
                b'X' => put(b"XX"),
                _ if byte.is_ascii_alphanumeric() => put(&[byte]),
                _ => put(format!("X{byte:02X}").as_bytes()),
            });
        }
        Term::Literal(lexical, Annotation::Datatype(iri))
            if jena.abbreviates_in_triple_terms() && is_shorthand(lexical, iri) =>
        {
            put(lexical)
        }
        Term::Literal(lexical, annotation) => {
            spell_string(lexical, put);
            match annotation {
                Annotation::None => {}
                Annotation::Language { tag, direction } => {
                    let dashes: &[u8] = if direction.is_empty() { b"" } else { b"--" };
                    [b"@", tag, dashes, direction].into_iter().for_each(put);
                }
                Annotation::Datatype(iri) => {
                    put(b"^^");
                    spell_iri(iri, jena, put);
                }
            }
        }
        Term::Triple(mut parts) => {
            put(if jena.has_rdf_12() { b"<<( " } else { b"<< " });
            while let Some(part) = record::read_part(&mut parts) {
                spell(part, jena, put);
                put(b" ");
            }
            put(if jena.has_rdf_12() { b")>>" } else { b">>" });
        }
    }
}

fn spell_iri(iri: &[u8], jena: Jena, put: &mut dyn FnMut(&[u8])) {
    // Jena's control characters end at 20, not at 0x20.
    let is_escaped = |byte: &u8| {
        jena.escapes_iris_in_triple_terms() && (*byte < 20 || b" <>\"{}|^`\\\x7f".contains(byte))
    };
    put(b"<");
    for piece in iri.split_inclusive(is_escaped) {
        match piece {
            [plain @ .., last] if is_escaped(last) => {
                put(plain);
                put(format!("\\u{last:04X}").as_bytes());
            }
            _ => put(piece),
        }
    }
    put(b">");
}

fn spell_string(mut text: &[u8], put: &mut dyn FnMut(&[u8])) {
    put(b"\"");
    while !text.is_empty() {
        let (out, len): (&[u8], _) = match text {
            [b'\\', ..] => (br"\\", 1),
            [b'"', ..] => (br#"\""#, 1),
            [b'\n', ..] => (br"\n", 1),
            [b'\r', ..] => (br"\r", 1),
            [b'\t', ..] => (br"\t", 1),
            [0x0c, ..] => (br"\f", 1),
            [0xef, 0xbf, 0xbd, ..] => (br"\uFFFD", 3),
            _ => (&text[..1], 1),
        };
        put(out);
        text = &text[len..];
    }
    put(b"\"");
}

/// True if Turtle would read the bare lexical form as this same literal.
fn is_shorthand(lexical: &[u8], datatype: &[u8]) -> bool {
    let Some(number) = super::lexical::Numeral::parse(lexical) else {
        return datatype.strip_prefix(XSD) == Some(b"boolean")
            && matches!(lexical, b"true" | b"false");
    };
    match datatype.strip_prefix(XSD) {
        Some(b"integer") => number.fraction.is_none() && !number.has_exponent,
        Some(b"decimal") => {
            number.fraction.is_some_and(|digits| !digits.is_empty()) && !number.has_exponent
        }
        Some(b"double") => number.has_exponent,
        _ => false,
    }
}
