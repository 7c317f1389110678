//! Validates a record as one JSON value (RFC 8259), and finds the wanted members on the way.
//!
//! As in most parsers, the last of two members with one name counts. Invalid UTF-8 and lone
//! surrogates pass through, so that neither merges different keys. `NaN`, `Infinity` and
//! `-Infinity` are numbers, as Python writes them.

mod members;
mod shape;

use std::hint::select_unpredictable;

use bstr::ByteSlice;
use hashfold_engine::keys::{find_control_or, find_non_digit};
use hashfold_io::malformed::Problem;
use hashfold_io::text::excerpt;

pub(crate) use members::{members, quoted, write_text};
pub(super) use shape::Shape;

use super::{Coding, Span};
use crate::{Error, Result};

/// The deepest that arrays and objects may nest.
const MOST_DEPTH: usize = 256;

/// The remedy for a value of several lines in a file that is being read as JSON Lines.
pub(super) const SEVERAL_LINES: &str =
    "if a value takes several lines here, though the first ones take one each, pipe the file in";

/// A trie of the wanted paths.
#[derive(Default)]
pub(crate) struct Paths {
    name: Vec<u8>,
    /// The name as an array's index.
    index: Option<usize>,
    /// The indexes of the paths that end at this node, and of those that end below it.
    parts: Vec<usize>,
    inner_parts: Vec<usize>,
    children: Vec<Paths>,
}

/// Where a record stops being JSON.
#[derive(Debug, PartialEq)]
pub(crate) enum Fault {
    At(usize),
    /// A whole value is followed by more text, from this offset on.
    MoreAfter(usize),
    TooDeep,
}

impl Paths {
    pub fn new(paths: &[String]) -> Result<Paths> {
        let mut root = Paths::default();
        for (part, path) in paths.iter().enumerate() {
            let mut node = &mut root;
            for name in names(path)? {
                node.inner_parts.push(part);
                let known = node.children.iter().position(|child| child.name == name.as_bytes());
                let at = known.unwrap_or_else(|| {
                    node.children.push(Paths {
                        index: name.parse().ok(),
                        name: name.into(),
                        ..Paths::default()
                    });
                    node.children.len() - 1
                });
                node = &mut node.children[at];
            }
            node.parts.push(part);
        }
        Ok(root)
    }

    /// True if some path starts with a name that cannot be an array's index.
    pub fn wants_members(&self) -> bool {
        self.children.iter().any(|child| child.index.is_none())
    }

    /// True if one of the first `paths` is only this name.
    pub fn ends_at(&self, name: &[u8], paths: usize) -> bool {
        self.children
            .iter()
            .any(|child| child.name == name && child.parts.iter().any(|&it| it < paths))
    }

    /// Sets the span of each path that the record from `start` to `end` has. The text after it must
    /// stop every scan, as a line end does, or the end of an element whose strings and brackets are
    /// closed.
    #[inline]
    fn find(
        &self,
        padded: &[u8],
        start: usize,
        end: usize,
        spans: &mut [Option<Span>],
    ) -> Result<(), Fault> {
        let parser = Parser { padded, end };
        let after = parser.space(parser.wanted_value(self, parser.space(start), 0, spans)?);
        if after == end { Ok(()) } else { Err(Fault::MoreAfter(after)) }
    }
}

/// A leading dot is allowed, as jq has one.
fn names(path: &str) -> Result<Vec<String>> {
    let (mut names, mut characters) =
        (vec![String::new()], path.strip_prefix('.').unwrap_or(path).chars());
    while let Some(character) = characters.next() {
        let name = names.last_mut().expect("there is a name");
        match character {
            '.' => names.push(String::new()),
            '\\' => name.push(characters.next().unwrap_or('\\')),
            _ => name.push(character),
        }
    }
    if names.iter().any(String::is_empty) || names.len() > MOST_DEPTH {
        return Err(Error::usage(format_args!("'{path}' is not a path such as user.id")));
    }
    Ok(names)
}

/// Each method takes the offset at which something starts, and returns where it ends.
#[derive(Clone, Copy)]
struct Parser<'a> {
    padded: &'a [u8],
    end: usize,
}

impl Parser<'_> {
    /// Inlines the usual case, a string at the end of one path.
    #[inline(always)]
    fn wanted_value(
        self,
        node: &Paths,
        start: usize,
        depth: usize,
        spans: &mut [Option<Span>],
    ) -> Result<usize, Fault> {
        if let (b'"', &[part], []) = (self.padded[start], &node.parts[..], &node.children[..]) {
            return self.string(start).map(|span| spans[part].insert(span).end + 1);
        }
        self.any_wanted_value(node, start, depth, spans)
    }

    fn any_wanted_value(
        self,
        node: &Paths,
        start: usize,
        depth: usize,
        spans: &mut [Option<Span>],
    ) -> Result<usize, Fault> {
        node.inner_parts.iter().for_each(|&part| spans[part] = None);
        let (end, span) = match self.padded[start] {
            b'"' => self.string(start).map(|span| (span.end + 1, Some(span)))?,
            b'n' => {
                (self.word(start, b"null")?, Some(Span { coding: Coding::Null, ..Span::EMPTY }))
            }
            first => {
                let end = match first {
                    b'{' | b'[' if !node.children.is_empty() => {
                        self.wanted_container(node, start, depth + 1, spans)?
                    }
                    _ => self.value(start, depth)?,
                };
                (end, Some(Span::plain(start, end)))
            }
        };
        node.parts.iter().for_each(|&part| spans[part] = span);
        Ok(end)
    }

    #[inline(always)]
    fn wanted_container(
        self,
        node: &Paths,
        start: usize,
        depth: usize,
        spans: &mut [Option<Span>],
    ) -> Result<usize, Fault> {
        let mut indexes = 0..;
        self.container(start, |name, at| {
            let index = indexes.next();
            let child = node.children.iter().find(|child| {
                name.map_or(child.index == index, |name| self.name_is(name, &child.name))
            });
            match child {
                Some(child) => self.wanted_value(child, at, depth, spans),
                None => self.value(at, depth),
            }
        })
    }

    #[inline(always)]
    fn name_is(self, name: Span, wanted: &[u8]) -> bool {
        let (text, mut rest) = (&self.padded[name.start..name.end], Some(wanted));
        if name.coding == Coding::Bare {
            return text == wanted;
        }
        unescape(text, |bytes| rest = rest.and_then(|rest| rest.strip_prefix(bytes)));
        rest.is_some_and(<[u8]>::is_empty)
    }

    /// Any value but `NaN` and the infinities, a call for which slows a shape's loop by a fifth.
    #[inline(always)]
    fn standard_value(self, at: usize, depth: usize) -> Result<usize, Fault> {
        match self.padded[at] {
            b'"' => Ok(self.string(at)?.end + 1),
            b'{' | b'[' => self.other_container(at, depth + 1),
            first @ (b't' | b'f') => {
                // A branch between the two would often be mispredicted.
                let skip = usize::from(first == b'f');
                self.word(at + skip, [b"true", b"alse"][skip]).map_err(|_| Fault::At(at))
            }
            b'n' => self.word(at, b"null"),
            _ => self.number(at),
        }
    }

    #[inline(always)]
    fn value(self, at: usize, depth: usize) -> Result<usize, Fault> {
        self.standard_value(at, depth).or_else(|fault| self.non_finite(at).ok_or(fault))
    }

    #[cold]
    fn non_finite(self, at: usize) -> Option<usize> {
        let mut words = ["NaN", "Infinity", "-Infinity"].into_iter();
        Some(at + words.find(|word| self.padded[at..].starts_with(word.as_bytes()))?.len())
    }

    fn other_container(self, start: usize, depth: usize) -> Result<usize, Fault> {
        if depth > MOST_DEPTH {
            return Err(Fault::TooDeep);
        }
        self.container(start, |_, at| self.value(at, depth))
    }

    /// Calls `element` to read each value of an array, or of an object with its name.
    #[inline(always)]
    fn container(
        self,
        start: usize,
        mut element: impl FnMut(Option<Span>, usize) -> Result<usize, Fault>,
    ) -> Result<usize, Fault> {
        let is_object = self.padded[start] == b'{';
        let (close, mut at) = (if is_object { b'}' } else { b']' }, self.space(start + 1));
        if self.padded[at] == close {
            return Ok(at + 1);
        }
        loop {
            let mut name = None;
            if is_object {
                self.word(at, b"\"")?;
                let span = self.string(at)?;
                (name, at) = (Some(span), self.space(self.word(self.space(span.end + 1), b":")?));
            }
            at = self.space(element(name, at)?);
            if self.padded[at] == close {
                return Ok(at + 1);
            }
            at = self.space(self.word(at, b",")?);
        }
    }

    /// Returns the span between the quotes.
    #[inline(always)]
    fn string(self, quote: usize) -> Result<Span, Fault> {
        let (start, mut at, mut coding) = (quote + 1, quote + 1, Coding::Bare);
        loop {
            at = find_control_or(self.padded, at, [b'"', b'\\']);
            if self.padded[at] == b'"' {
                return Ok(Span { start, end: at, coding });
            }
            at += match &self.padded[at..at + 6] {
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', digits @ ..] if digits.iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return Err(Fault::At(at)),
            };
            coding = Coding::JsonEscapes;
        }
    }

    #[inline(always)]
    fn number(self, mut at: usize) -> Result<usize, Fault> {
        at += usize::from(self.padded[at] == b'-');
        at = select_unpredictable(self.padded[at] == b'0', at + 1, self.digits(at)?);
        if self.padded[at] == b'.' {
            at = self.digits(at + 1)?;
        }
        if matches!(self.padded[at], b'e' | b'E') {
            at = self.digits(at + 1 + usize::from(matches!(self.padded[at + 1], b'+' | b'-')))?;
        }
        Ok(at)
    }

    #[inline(always)]
    fn digits(self, start: usize) -> Result<usize, Fault> {
        Some(find_non_digit(self.padded, start)).filter(|&end| end > start).ok_or(Fault::At(start))
    }

    #[inline(always)]
    fn word<const N: usize>(self, at: usize, word: &[u8; N]) -> Result<usize, Fault> {
        if self.padded[at..at + N] == *word { Ok(at + N) } else { Err(Fault::At(at)) }
    }

    #[inline(always)]
    fn space(self, mut at: usize) -> usize {
        while self.padded[at] <= b' '
            && matches!(self.padded[at], b' ' | b'\t' | b'\r' | b'\n')
            && at < self.end
        {
            at += 1;
        }
        at
    }
}

/// Emits a valid string's unescaped text in pieces, which total no more than `rest`.
pub(super) fn unescape(mut rest: &[u8], mut emit: impl FnMut(&[u8])) {
    let unit = |escape: &[u8]| match escape {
        [b'\\', b'u', digits @ ..] => digits[..4]
            .iter()
            .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?)),
        _ => None,
    };
    while let Some(at) = memchr::memchr(b'\\', rest) {
        emit(&rest[..at]);
        rest = &rest[at..];
        let (code, len) = match (unit(rest), rest[1]) {
            (Some(high @ 0xd800..0xdc00), _) => match unit(&rest[6..]) {
                Some(low @ 0xdc00..0xe000) => (0x10000 + ((high & 0x3ff) << 10 | low & 0x3ff), 12),
                _ => (high, 6),
            },
            (Some(code), _) => (code, 6),
            (None, b'b') => (0x08, 2),
            (None, b'f') => (0x0c, 2),
            (None, b'n') => (0x0a, 2),
            (None, b'r') => (0x0d, 2),
            (None, b't') => (0x09, 2),
            (None, itself) => (u32::from(itself), 2),
        };
        match char::from_u32(code) {
            Some(character) => emit(character.encode_utf8(&mut [0; 4]).as_bytes()),
            None => emit(&[0xed, 0x80 | (code >> 6) as u8 & 0x3f, 0x80 | code as u8 & 0x3f]),
        }
        rest = &rest[len..];
    }
    emit(rest);
}

/// The record is `data[start..]`. `is_one_line` is true if the input is being read as JSON Lines.
pub(super) fn describe(fault: &Fault, data: &[u8], start: usize, is_one_line: bool) -> Problem {
    let place = |at: usize| {
        let record = &data[start..at];
        let (byte, text) = (
            record.len() - record.rfind_byte(b'\n').map_or(0, |end| end + 1) + 1,
            excerpt(&data[at..]),
        );
        match record.trim_ascii_start().find_iter("\n").count() {
            0 => format!("from byte {byte} on, at '{text}'"),
            lines => format!("from byte {byte} of the record's line {} on, at '{text}'", lines + 1),
        }
    };
    let record = data[start..].trim_ascii();
    match *fault {
        Fault::TooDeep => {
            Problem::Misread(format!("this JSON nests deeper than the limit of {MOST_DEPTH}"))
        }
        Fault::MoreAfter(at)
            if matches!(data[at..].trim_ascii(), [b','] | [b'{' | b'[', ..] | [b',', _, ..]) =>
        {
            Problem::Misread(format!(
                "more follows this JSON value {}; put each on a line of its own, or all in one array",
                place(at)
            ))
        }
        Fault::At(at) if at >= data.len() && is_one_line && matches!(record, [.., b'{' | b'[']) => {
            Problem::Misread(format!("this JSON ends too soon; {SEVERAL_LINES}"))
        }
        Fault::At(at) if at >= data.len() => Problem::Broken("this JSON ends too soon".into()),
        Fault::At(at) | Fault::MoreAfter(at) => {
            Problem::Broken(format!("this is not JSON {}", place(at)))
        }
    }
}
