//! Cuts whole lines into pieces for the library's parser, and guards what that does not.
//!
//! The library has no limit on nesting, scans an unfinished token anew whenever it is asked for
//! more, and when lenient reads on past a missing `>` or quote. So this follows just enough of the
//! syntax to tell IRIs, strings and comments from the rest.

use memchr::{memchr2, memchr3};

/// The deepest that triple terms may nest. The library copies and drops them by recursion.
const MOST_TRIPLE_TERMS: usize = 64;

pub(super) struct Pieces {
    most_depth: usize,
    /// Open brackets of any kind, and open triple terms.
    depth: usize,
    triple_terms: usize,
    /// The quote of the long string that is open.
    long_quote: Option<u8>,
}

impl Pieces {
    pub fn new(most_depth: usize) -> Pieces {
        Pieces { most_depth, depth: 0, triple_terms: 0, long_quote: None }
    }

    /// Whether the last piece ended within a long string.
    pub fn is_within_string(&self) -> bool {
        self.long_quote.is_some()
    }

    /// The length of the first piece of `text`. It ends with a line, or with the `@` of a tag.
    pub fn next_len(&mut self, text: &[u8]) -> Result<usize, String> {
        let mut at = 0;
        loop {
            let rest = &text[at..];
            at += match (self.long_quote, rest) {
                (_, []) => return Ok(at),
                (_, [b'\n', ..]) => return Ok(at + 1),
                (_, [b'\\', escaped, ..]) if *escaped != b'\n' => 2,
                (Some(quote), _) if rest.starts_with(&[quote; 3]) => {
                    self.long_quote = None;
                    3
                }
                (Some(quote), [_, later @ ..]) => {
                    1 + memchr3(quote, b'\\', b'\n', later).unwrap_or(later.len())
                }
                (None, [b'@', ..]) => return Ok(at + 1),
                (None, _) => self.token_len(rest)?,
            };
        }
    }

    fn token_len(&mut self, text: &[u8]) -> Result<usize, String> {
        match *text {
            [b'#', ..] => Ok(memchr2(b'\n', b'\r', text).unwrap_or(text.len())),
            [quote @ (b'"' | b'\''), ..] if text.starts_with(&[quote; 3]) => {
                self.long_quote = Some(quote);
                Ok(3)
            }
            [quote @ (b'"' | b'\''), ..] => string_len(quote, text),
            [b'<', b'<', b'(', ..] if self.triple_terms == MOST_TRIPLE_TERMS => {
                Err(format!("triple terms nest deeper than the limit of {MOST_TRIPLE_TERMS}"))
            }
            [b'<', b'<', b'(', ..] => {
                self.triple_terms += 1;
                Ok(3)
            }
            [b')', b'>', b'>', ..] => {
                self.triple_terms = self.triple_terms.saturating_sub(1);
                Ok(3)
            }
            [b'<', b'<', ..] => self.open(2),
            [b'<', ..] => iri_len(text),
            [b'[' | b'(' | b'{', ..] => self.open(1),
            [b'>', b'>', ..] => self.close(2),
            [b']' | b')' | b'}', ..] => self.close(1),
            _ => Ok(1),
        }
    }

    fn open(&mut self, len: usize) -> Result<usize, String> {
        if self.depth == self.most_depth {
            return Err(format!(
                "brackets nest over {} deep, which needs a larger --memory",
                self.depth
            ));
        }
        self.depth += 1;
        Ok(len)
    }

    fn close(&mut self, len: usize) -> Result<usize, String> {
        self.depth = self.depth.saturating_sub(1);
        Ok(len)
    }
}

fn string_len(quote: u8, text: &[u8]) -> Result<usize, String> {
    let mut at = 1;
    loop {
        at += memchr3(quote, b'\\', b'\n', &text[at..]).unwrap_or(text.len() - at);
        match text[at..] {
            [b'\\', escaped, ..] if escaped != b'\n' => at += 2,
            [end, ..] if end == quote => return Ok(at + 1),
            _ => {
                return Err(
                    r"a string is not closed on its line; write a line end in it as \n".into()
                );
            }
        }
    }
}

/// Jena refuses these bytes too, unless they are escaped.
fn iri_len(text: &[u8]) -> Result<usize, String> {
    match text[1..]
        .iter()
        .position(|byte| matches!(byte, b'>' | b'<' | b' ' | b'\t' | b'\r' | b'\n'))
    {
        Some(len) if text[1 + len] == b'>' => Ok(len + 2),
        _ => {
            Err("an IRI lacks its '>', or holds white space or a '<'; write a space as %20".into())
        }
    }
}
