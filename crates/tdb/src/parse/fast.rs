//! The fast path for N-Triples and N-Quads. It reports no errors: it takes a line only if that is
//! surely valid, and leaves any other to oxttl.

use hashfold_engine::keys::{find_control_or, find_in};

use super::iri::hex_value;
use crate::terms::{Annotation, Term};

const RDF: &[u8] = b"http://www.w3.org/1999/02/22-rdf-syntax-ns#";
const KEPT_BYTES: usize = 64 << 10;

pub(super) struct ParsedLine<'a> {
    pub terms: [Term<'a>; 3],
    pub graph: Option<Term<'a>>,
    /// The offset after its line end.
    pub end: usize,
}

#[derive(Default)]
pub(super) struct FastParser {
    /// For each term of a statement, the last `scheme://authority/` that was found valid there.
    origins: [Vec<u8>; 5],
    unescaped: Vec<u8>,
}

/// An offset in a line that is UTF-8 and ends with LF.
struct LineCursor<'a> {
    padded: &'a [u8],
    at: usize,
}

impl FastParser {
    #[inline]
    pub fn line<'a>(
        &'a mut self,
        padded: &'a [u8],
        start: usize,
        has_graphs: bool,
    ) -> Option<ParsedLine<'a>> {
        let ([subjects, predicates, objects, datatypes, graphs], mut cursor) =
            (&mut self.origins, LineCursor { padded, at: start });
        let subject = cursor.resource(subjects)?;
        let predicate = Term::Iri(cursor.iri(predicates)?);
        let object = match cursor.next_token() {
            b'"' => {
                Term::Literal(cursor.string(&mut self.unescaped)?, cursor.annotation(datatypes)?)
            }
            _ => cursor.resource(objects)?,
        };
        let graph = if has_graphs && cursor.next_token() != b'.' {
            Some(cursor.resource(graphs)?)
        } else {
            None
        };
        cursor.take(b'.')?;
        cursor.at += usize::from(cursor.next_token() == b'\r');
        (padded[cursor.at] == b'\n').then_some(ParsedLine {
            terms: [subject, predicate, object],
            graph,
            end: cursor.at + 1,
        })
    }
}

impl<'a> LineCursor<'a> {
    /// Skips blanks, and returns the byte after them.
    #[inline(always)]
    fn next_token(&mut self) -> u8 {
        while matches!(self.padded[self.at], b' ' | b'\t') {
            self.at += 1;
        }
        self.padded[self.at]
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> Option<()> {
        (self.next_token() == byte).then(|| self.at += 1)
    }

    #[inline(always)]
    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let start = self.at;
        self.at += self.padded[start..].iter().take_while(|&&byte| is_wanted(byte)).count();
        &self.padded[start..self.at]
    }

    #[inline(always)]
    fn resource(&mut self, origin: &mut Vec<u8>) -> Option<Term<'a>> {
        if self.next_token() != b'_' {
            return self.iri(origin).map(Term::Iri);
        }
        self.at += self.padded[self.at..].starts_with(b"_:").then_some(2)?;
        let label =
            self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
        (label.first().is_some_and(|&first| first != b'-') && self.padded[self.at] == b' ')
            .then_some(Term::Blank(label))
    }

    #[inline(always)]
    fn iri(&mut self, origin: &mut Vec<u8>) -> Option<&'a [u8]> {
        self.take(b'<')?;
        let (start, mut has_fragment) = (self.at, false);
        loop {
            // Skips letters, digits and `$&'()*+,-./:;=?@_`.
            let ranges = [(b'{', 0xff), (0, b'#'), (b'[', b'^')];
            self.at = find_in(self.padded, self.at, ranges, *b"%<>`") + 1;
            match self.padded[self.at - 1..] {
                [b'>', ..] => break,
                [b'!' | b'~', ..] => {}
                [b'#', ..] if !has_fragment => has_fragment = true,
                [b'%', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {}
                _ => return self.unusual_iri(start, origin),
            }
        }
        // These bytes are valid in any path, query or fragment, so only the origin needs a check.
        let iri = &self.padded[start..self.at - 1];
        if !origin.is_empty() && iri.starts_with(origin) {
            Some(iri)
        } else {
            self.unusual_iri(start, origin)
        }
    }

    fn unusual_iri(&mut self, start: usize, origin: &mut Vec<u8>) -> Option<&'a [u8]> {
        self.at = find_control_or(self.padded, start, [b'>']) + 1;
        let iri = self.padded[start..self.at].strip_suffix(b">")?;
        let parsed = oxiri::Iri::parse(str::from_utf8(iri).ok()?).ok()?;
        if let Some(authority) = parsed.authority()
            && let Some(prefix @ [.., b'/']) =
                iri.get(..parsed.scheme().len() + "://".len() + authority.len() + 1)
            && prefix.len() < KEPT_BYTES
        {
            prefix.clone_into(origin);
        }
        Some(iri)
    }

    #[inline(always)]
    fn string(&mut self, unescaped: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let start = self.at + 1;
        self.at = find_control_or(self.padded, start, [b'"', b'\\']) + 1;
        if self.padded[self.at - 1] == b'"' {
            Some(&self.padded[start..self.at - 1])
        } else {
            self.escaped_string(start, unescaped)
        }
    }

    fn escaped_string(&mut self, start: usize, text: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        text.clear();
        text.shrink_to(KEPT_BYTES);
        self.at = start;
        loop {
            let stop = find_control_or(self.padded, self.at, [b'"', b'\\']);
            text.extend_from_slice(&self.padded[self.at..stop]);
            let (character, len) = match self.padded[stop..] {
                [b'"', ..] => {
                    self.at = stop + 1;
                    return Some(text);
                }
                [b'\\', b'u', ref digits @ ..] => (char::from_u32(hex_value(&digits[..4])?)?, 6),
                [b'\\', b'U', ref digits @ ..] => (char::from_u32(hex_value(&digits[..8])?)?, 10),
                [b'\\', letter, ..] => (
                    char::from(
                        b"\t\x08\n\r\x0c\"'\\"
                            [b"tbnrf\"'\\".iter().position(|&known| known == letter)?],
                    ),
                    2,
                ),
                _ => return None,
            };
            text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            self.at = stop + len;
        }
    }

    #[inline(always)]
    fn annotation(&mut self, datatypes: &mut Vec<u8>) -> Option<Annotation<'a>> {
        match self.padded[self.at..] {
            [b'@', ..] => {
                self.at += 1;
                let tag = self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
                let is_valid = match tag {
                    [first, second] => first.is_ascii_alphabetic() && second.is_ascii_alphabetic(),
                    _ => {
                        oxilangtag::LanguageTag::parse(str::from_utf8(tag).ok()?).is_ok()
                            && !tag.windows(2).any(|pair| pair == b"--")
                            && !tag.ends_with(b"-")
                    }
                };
                is_valid.then_some(Annotation::Language { tag, direction: b"" })
            }
            [b'^', b'^', ..] => {
                self.at += 2;
                let iri = self.iri(datatypes)?;
                (!matches!(iri.strip_prefix(RDF), Some(b"langString" | b"dirLangString")))
                    .then(|| Annotation::of_datatype(iri))
            }
            _ => Some(Annotation::None),
        }
    }
}
