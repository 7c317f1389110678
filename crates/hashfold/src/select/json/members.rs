//! The members of an object that is known to be valid, and strings for new ones.

use std::borrow::Cow;
use std::io::{self, Write};

use hashfold_engine::keys::Padded;

use super::{Parser, unescape};

pub(crate) struct Member<'a> {
    /// From the quote that opens its name to the end of its value.
    pub text: &'a [u8],
    /// The length of its name as it is written, with the quotes.
    pub name_len: usize,
}

impl<'a> Member<'a> {
    pub fn name(&self) -> Cow<'a, [u8]> {
        let written = &self.text[1..self.name_len - 1];
        if !written.contains(&b'\\') {
            return written.into();
        }
        let mut name = Vec::new();
        unescape(written, |piece| name.extend_from_slice(piece));
        name.into()
    }
}

/// A value that is no object has none.
pub(crate) fn members(value: Padded<'_>) -> impl Iterator<Item = Member<'_>> {
    let parser = Parser { padded: value.padded(), end: value.len() };
    let mut before = Some(parser.space(0)).filter(|&at| value.bytes().get(at) == Some(&b'{'));
    std::iter::from_fn(move || {
        let start =
            Some(parser.space(before.take()? + 1)).filter(|&at| parser.padded[at] == b'"')?;
        let name_end = parser.string(start).ok()?.end + 1;
        let end = parser.value(parser.space(parser.space(name_end) + 1), 1).ok()?;
        before = Some(parser.space(end)).filter(|&at| parser.padded[at] == b',');
        Some(Member { text: &parser.padded[start..end], name_len: name_end - start })
    })
}

pub(crate) fn quoted(text: &[u8]) -> Vec<u8> {
    let mut string = vec![b'"'];
    write_text(text, &mut string).expect("a vector takes any bytes");
    string.push(b'"');
    string
}

/// Writes what stands between the quotes of a string.
pub(crate) fn write_text(text: &[u8], output: &mut impl Write) -> io::Result<()> {
    let is_special = |byte: &u8| *byte < 0x20 || matches!(byte, b'"' | b'\\' | 0x7f);
    text.split_inclusive(is_special).try_for_each(|run| match run.split_last() {
        Some((last, plain)) if is_special(last) => {
            output.write_all(plain)?;
            match last {
                b'"' | b'\\' | b'\t' | b'\n' | b'\r' => write!(output, "{}", last.escape_ascii()),
                _ => write!(output, "\\u{last:04x}"),
            }
        }
        _ => output.write_all(run),
    })
}
