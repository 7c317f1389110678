//! A lexer for all four syntaxes. It only delimits tokens; oxttl validates them.

use memchr::{memchr2, memchr3};

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Blanks, CR or a comment.
    Space,
    LineEnd,
    Iri,
    /// A prefixed name, a blank node's label or a keyword.
    Name,
    /// A string, or one line of a long string.
    String,
    /// A language tag or a directive, with its `@`.
    AtWord,
    Number,
    /// Punctuation, or a stray byte.
    Punct,
    /// An IRI that lacks its `>`, or holds white space.
    BrokenIri,
    UnclosedString,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
}

impl Token<'_> {
    pub fn is_space(self) -> bool {
        matches!(self.kind, Kind::Space | Kind::LineEnd)
    }

    pub fn is_punct(self, punct: &str) -> bool {
        self.kind == Kind::Punct && self.text == punct.as_bytes()
    }

    /// True for `@word` and for the keyword `WORD`.
    pub fn is_directive(self, word: &str) -> bool {
        self.kind == Kind::Name && self.text.eq_ignore_ascii_case(word.as_bytes())
            || self.kind == Kind::AtWord && self.text[1..] == *word.as_bytes()
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Lexer {
    /// The quote of the open long string, which is all that carries over between lines.
    long_quote: Option<u8>,
}

impl Lexer {
    pub fn is_within_string(self) -> bool {
        self.long_quote.is_some()
    }

    /// The tokens of `line`, each with its offset.
    pub fn tokens(mut self, line: &[u8]) -> impl Iterator<Item = (usize, Token<'_>)> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let (start, token) = (end, self.next(&line[end..])?);
            end += token.text.len();
            Some((start, token))
        })
    }

    #[inline]
    pub fn next<'a>(&mut self, text: &'a [u8]) -> Option<Token<'a>> {
        let (kind, len) = match *text {
            [] => return None,
            [b'\n', ..] => (Kind::LineEnd, 1),
            _ if self.is_within_string() => (Kind::String, self.long_string_len(text)),
            [b' ' | b'\t' | b'\r', ..] => (Kind::Space, run_len(text, b" \t\r")),
            [b'#', ..] => (Kind::Space, memchr2(b'\n', b'\r', text).unwrap_or(text.len())),
            [quote @ (b'"' | b'\''), ..] if text.starts_with(&[quote; 3]) => {
                self.long_quote = Some(quote);
                (Kind::String, 3 + self.long_string_len(&text[3..]))
            }
            [quote @ (b'"' | b'\''), ..] => string(quote, text),
            [b'<', b'<', b'(', ..] | [b')', b'>', b'>', ..] | [0xef, 0xbb, 0xbf, ..] => {
                (Kind::Punct, 3)
            }
            [b'<', b'<', ..] | [b'>', b'>', ..] | [b'{', b'|', ..] | [b'|', b'}', ..] => {
                (Kind::Punct, 2)
            }
            [b'<', ..] => iri(text),
            [b'@', ref word @ ..] => {
                let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'-';
                (Kind::AtWord, 1 + word.iter().take_while(is_in_word).count())
            }
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, number_len(text)),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b':' | 0x80.., ..] => (Kind::Name, name_len(text)),
            _ => (Kind::Punct, 1),
        };
        Some(Token { kind, text: &text[..len] })
    }

    fn long_string_len(&mut self, text: &[u8]) -> usize {
        let (quote, mut at) = (self.long_quote.expect("a long string is open"), 0);
        loop {
            at += memchr3(quote, b'\\', b'\n', &text[at..]).unwrap_or(text.len() - at);
            at += match text[at..] {
                [] | [b'\n', ..] => return at,
                [b'\\', escaped, ..] if escaped != b'\n' => 2,
                _ if text[at..].starts_with(&[quote; 3]) => {
                    self.long_quote = None;
                    return at + 3;
                }
                _ => 1,
            };
        }
    }
}

fn run_len(text: &[u8], bytes: &[u8]) -> usize {
    text.iter().take_while(|byte| bytes.contains(byte)).count()
}

fn string(quote: u8, text: &[u8]) -> (Kind, usize) {
    let mut at = 1;
    loop {
        at += memchr3(quote, b'\\', b'\n', &text[at..]).unwrap_or(text.len() - at);
        match text[at..] {
            [b'\\', escaped, ..] if escaped != b'\n' => at += 2,
            [end, ..] if end == quote => return (Kind::String, at + 1),
            _ => return (Kind::UnclosedString, at),
        }
    }
}

/// Jena too refuses `<` and white space in an IRI, unless they are escaped.
fn iri(text: &[u8]) -> (Kind, usize) {
    let end = memchr3(b'>', b'<', b'\n', &text[1..]).map_or(text.len(), |len| 1 + len);
    match (text.get(end), memchr3(b' ', b'\t', b'\r', &text[..end])) {
        (Some(b'>'), None) => (Kind::Iri, end + 1),
        (Some(b'>'), Some(_)) => (Kind::BrokenIri, end + 1),
        _ => (Kind::BrokenIri, end),
    }
}

fn number_len(text: &[u8]) -> usize {
    const DIGITS: &[u8] = b"0123456789";
    let whole = run_len(text, DIGITS);
    let mantissa = match text[whole..] {
        [b'.', ref fraction @ ..] => whole + 1 + run_len(fraction, DIGITS),
        _ => whole,
    };
    match text[mantissa..] {
        [b'e' | b'E', b'+' | b'-' | b'0'..=b'9', ref digits @ ..] => {
            mantissa + 2 + run_len(digits, DIGITS)
        }
        // A point without digits ends the statement.
        _ => mantissa - usize::from(text[mantissa - 1] == b'.'),
    }
}

/// A name cannot end with a dot, nor can its local part begin with a dot or a dash.
fn name_len(text: &[u8]) -> usize {
    let (mut at, mut end, mut local_start) = (0, 0, None);
    loop {
        at += match text[at..] {
            [b'.' | b'-', ..] if local_start == Some(at) => return end,
            [b'.', ..] => {
                at += 1;
                continue;
            }
            [b':', ..] => {
                local_start.get_or_insert(at + 1);
                1
            }
            [b'\\', escaped, ..] if escaped != b'\n' => 2,
            [b'\\', ..] => 1,
            [b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' | b'%' | 0x80.., ..] => 1,
            _ => return end,
        };
        end = at;
    }
}

/// Each escape in a token, from the byte after its backslash to the token's end.
pub(super) fn escapes(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let escape = &text[memchr::memchr(b'\\', text)? + 1..];
        text = escape.get(1..).unwrap_or_default();
        Some(escape)
    })
}
