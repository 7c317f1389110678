//! Finds the records of a JSON file that does not have one on each line.
//!
//! Only strings and brackets are followed here. The parser of each record checks the rest.

use std::io::{self, BufRead};
use std::num::NonZero;
use std::ops::Range;

use hashfold_engine::keys::{CHUNK, PADDING, bits_of};
use memchr::{memchr, memchr3};

use super::parity::Parity;
use super::{Layout, Which};
use crate::UTF8_MARK;

/// How much of an input is examined to tell its layout.
pub(crate) const HEAD_BYTES: usize = 16 << 10;
/// Deeper than the parser allows, so the search for a value's end gives up there.
const MOST_DEPTH: isize = 300;

const UNCLOSED: &str = "the JSON array does not close; the file is cut short, or a bracket or quote from here on is out of place";
const TEXT_AFTER: &str =
    "more follows the JSON array that ends here; give the rest as an input of its own";

/// The layout that an input's first bytes show. `None` if they are too few to tell. With
/// `wants_members`, records must be objects, since some path starts with a name.
pub(crate) fn layout_of(head: &[u8], wants_members: bool) -> Option<Layout> {
    let head = head.strip_prefix(UTF8_MARK).unwrap_or(head).trim_ascii_start();
    let [b'[', rest @ ..] = head else { return (!head.is_empty()).then_some(Layout::JsonValues) };
    let holds_records = wants_members
        && match rest.trim_ascii_start() {
            [] => return None,
            [b']', after @ ..] => !after.trim_ascii_start().starts_with(b"{"),
            [first, ..] => matches!(first, b'{' | b'n'),
        };
    let is_array = holds_records || depth_after(&head[..memchr(b'\n', head)?], 0) > 0;
    Some(if is_array { Layout::JsonArray } else { Layout::JsonValues })
}

/// True if the file seems to have a value on each line, and so can be read from any line on.
pub(crate) fn is_json_lines(head: &[u8], wants_members: bool) -> bool {
    let mut lines =
        head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|it| !it.is_empty());
    let mut before = lines.next().unwrap_or_default();
    layout_of(head, wants_members) != Some(Layout::JsonArray)
        && lines.all(|line| !continues(std::mem::replace(&mut before, line), line))
}

/// True if two trimmed lines that are not blank can belong to one value.
fn continues(before: &[u8], after: &[u8]) -> bool {
    matches!(before.last(), Some(b'{' | b'[' | b',' | b':'))
        || matches!(after.first(), Some(b'}' | b']' | b',' | b':'))
}

/// The brackets and commas outside strings, with their offsets. A line end ends any string.
fn punctuation(bytes: &[u8], mut at: usize) -> impl Iterator<Item = (usize, u8)> {
    std::iter::from_fn(move || {
        loop {
            let byte = *bytes.get(at)?;
            at += 1;
            match byte {
                b'{' | b'}' | b'[' | b']' | b',' => return Some((at - 1, byte)),
                b'"' => loop {
                    at += memchr3(b'"', b'\\', b'\n', bytes.get(at..)?)? + 1;
                    if bytes[at - 1] != b'\\' {
                        break;
                    }
                    at += usize::from(bytes.get(at) != Some(&b'\n'));
                },
                _ => {}
            }
        }
    })
}

fn depth_change(byte: u8) -> isize {
    isize::from(matches!(byte, b'{' | b'[')) - isize::from(matches!(byte, b'}' | b']'))
}

fn depth_after(line: &[u8], depth: isize) -> isize {
    punctuation(line, 0).fold(depth, |depth, (_, byte)| depth + depth_change(byte))
}

/// True if a record surely starts on the line at `at`, whatever came before.
fn is_sure_start(bytes: &[u8], at: usize) -> bool {
    matches!(bytes.get(at), Some(b'{' | b'[')) && !continues(bytes[..at].trim_ascii_end(), b"{")
}

/// The distance to the next line on which a record surely starts, or to the end.
pub(crate) fn skip_to_record(reader: impl BufRead) -> io::Result<u64> {
    // The text before is unknown, so assume the middle of a value.
    let (mut skipped, mut last_token, mut previous) = (0, b',', 0);
    for byte in reader.bytes() {
        let byte = byte?;
        if previous == b'\n' && is_sure_start(&[last_token, byte], 1) {
            break;
        }
        last_token = if byte.is_ascii_whitespace() { last_token } else { byte };
        (skipped, previous) = (skipped + 1, byte);
    }
    Ok(skipped)
}

/// The end of the record that starts on `first_line`: where its brackets close. If they never do,
/// the record is that line alone, so that a truncated line takes no good ones with it. But after a
/// lone bracket, as pretty-printers write it, it runs up to the next line that starts with one.
/// `None` if more text is needed to tell.
#[inline]
fn value_end(bytes: &[u8], first_line: Range<usize>, complete: bool) -> Option<usize> {
    let Range { start, end: first_end } = first_line;
    if is_sure_start(&bytes[start..], first_end - start) {
        return Some(first_end);
    }
    let mut before = bytes[start..first_end].trim_ascii();
    let (is_pretty, mut depth) = (before.len() == 1, depth_after(before, 0));
    let (mut end, mut next_value) = (first_end, None);
    while (1..MOST_DEPTH).contains(&depth) {
        let Some(len) = memchr(b'\n', &bytes[end..]) else {
            if complete { break } else { return None }
        };
        let (line, opens) = (bytes[end..end + len].trim_ascii(), matches!(bytes[end], b'{' | b'['));
        if !line.is_empty() {
            if !continues(before, line) && (opens || !is_pretty) {
                break;
            }
            next_value = next_value.or(opens.then_some(end));
            (before, depth) = (line, depth_after(line, depth));
        }
        end += len + 1;
    }
    Some(match depth {
        ..=0 => end,
        _ if is_pretty => next_value.unwrap_or(end),
        _ => first_end,
    })
}

/// A record of [`Layout::JsonValues`], with its line end.
pub struct Value {
    pub bytes: Range<usize>,
    pub lines: u64,
}

/// The whole records from `start` on.
pub fn values(bytes: &[u8], mut start: usize, complete: bool) -> impl Iterator<Item = Value> {
    std::iter::from_fn(move || {
        let first_end = start + memchr(b'\n', &bytes[start..])? + 1;
        let end = value_end(bytes, start..first_end, complete)?;
        let more_lines = if end == first_end {
            0
        } else {
            Layout::Lines.count_lines(&bytes[first_end..end], b'\n')
        };
        Some(Value { bytes: std::mem::replace(&mut start, end)..end, lines: 1 + more_lines })
    })
}

pub(super) fn values_end(bytes: &[u8], complete: bool, which: Which) -> Option<usize> {
    if which == Which::First {
        return values(bytes, 0, complete).next().map(|value| value.bytes.end);
    }
    let mut starts = memchr::memrchr_iter(b'\n', bytes).map(|at| at + 1);
    let sure = starts.find(|&at| is_sure_start(bytes, at));
    values(bytes, sure.unwrap_or(0), complete).last().map(|value| value.bytes.end).or(sure)
}

/// The comma or bracket among `marks` that ends an element, in which they start at `depth`.
#[inline(always)]
fn find_end(
    mut marks: impl Iterator<Item = (usize, u8)>,
    depth: &mut isize,
) -> Option<(usize, u8)> {
    marks.find(|&(_, byte)| {
        let ends = *depth == 0 && matches!(byte, b',' | b']');
        *depth = (*depth + depth_change(byte)).max(0);
        ends
    })
}

/// Finds an element's end 64 bytes at a time. It gives up near the end of the text, at a line end
/// within a string, and at a backslash outside one.
fn quick_element_end(bytes: &[u8], start: usize) -> Option<(usize, u8)> {
    let (mut parity, mut is_escaped, mut depth) = (Parity::default(), false, 0);
    for at in (start..bytes.len().checked_sub(PADDING)?).step_by(CHUNK) {
        let (backslashes, mut escaped) = (bits_of(bytes, at, *b"\\"), u64::from(is_escaped));
        let mut escaping = backslashes & !escaped;
        is_escaped = false;
        while escaping != 0 {
            let bit = escaping & escaping.wrapping_neg();
            (escaped, is_escaped) = (escaped | bit << 1, bit >> 63 == 1);
            escaping &= !(bit | bit << 1);
        }
        let within = parity.within_quotes(bits_of(bytes, at, *b"\"") & !escaped);
        if bits_of(bytes, at, *b"\n") & within != 0 || backslashes & !within != 0 {
            return None;
        }
        let mut marks = bits_of(bytes, at, *b"{}[],") & !within;
        let marks = std::iter::from_fn(|| {
            let place = at + NonZero::new(marks)?.trailing_zeros() as usize;
            marks &= marks - 1;
            Some((place, bytes[place]))
        });
        if let Some(end) = find_end(marks, &mut depth) {
            return Some(end);
        }
    }
    None
}

/// The end of the element at `start`, and the start of the next, in this array or in one that
/// follows it. `None` if more text is needed to tell. An error has its offset.
fn element_end(
    bytes: &[u8],
    start: usize,
    complete: bool,
) -> Result<Option<(usize, usize)>, (usize, &'static str)> {
    let found =
        quick_element_end(bytes, start).or_else(|| find_end(punctuation(bytes, start), &mut 0));
    let Some((end, byte)) = found else {
        let value = bytes[start..].iter().position(|byte| !byte.is_ascii_whitespace());
        return if complete { Err((start + value.unwrap_or(0), UNCLOSED)) } else { Ok(None) };
    };
    if byte == b',' {
        return Ok(Some((end, end + 1)));
    }
    let rest = bytes[end + 1..].trim_ascii_start();
    match rest.strip_prefix(UTF8_MARK).unwrap_or(rest).trim_ascii_start() {
        [b'[', rest @ ..] => Ok(Some((end, bytes.len() - rest.len()))),
        [] if complete => Ok(Some((end, bytes.len()))),
        rest if !complete && UTF8_MARK.starts_with(rest) => Ok(None),
        _ => Err((end, TEXT_AFTER)),
    }
}

/// The elements in a block of [`Layout::JsonArray`], each with the white space before it.
pub fn elements(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    let all = std::iter::from_fn(move || {
        let (start, end);
        (start, (end, next)) = (next, element_end(bytes, next, true).ok()??);
        Some(start..start + bytes[start..end].trim_ascii_end().len())
    });
    all.filter(|element| !element.is_empty())
}

/// An error is reported only once the elements before it have been taken.
pub(super) fn elements_end(
    bytes: &[u8],
    complete: bool,
    which: Which,
) -> Result<Option<usize>, (usize, &'static str)> {
    let Some((_, mut end)) = element_end(bytes, 0, complete)? else { return Ok(None) };
    while let (Which::Last, Ok(Some((_, next)))) = (which, element_end(bytes, end, complete)) {
        end = next;
    }
    Ok(Some(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_search_finds_the_same_end_or_none() {
        let pieces = ["{", "}", "[", "]", ",", "\n", "\\", "\"", r#""a,]\\""#, r#""\"}""#, "text"];
        let (mut rng, mut found) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let oddity = rng.usize(1..200);
            let piece = |_| {
                pieces[if rng.usize(..oddity) == 0 { rng.usize(..11) } else { rng.usize(8..11) }]
            };
            let text: String = (0..200).map(piece).collect();
            if let Some(end) = quick_element_end(text.as_bytes(), 0) {
                assert_eq!(Some(end), find_end(punctuation(text.as_bytes(), 0), &mut 0), "{text}");
                found += 1;
            }
        }
        assert!(found > 1000, "{found}");
    }
}
