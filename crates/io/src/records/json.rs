//! Finds the records of a JSON file that does not have one on each line.
//!
//! Only strings and brackets are followed here. The parser of each record checks the rest.

use std::io::{self, BufRead};
use std::ops::Range;

use memchr::{memchr, memchr3};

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

/// The end of the element at `start`, and the start of the next, in this array or in one that
/// follows it. `None` if more text is needed to tell. An error has its offset.
fn element_end(
    bytes: &[u8],
    start: usize,
    complete: bool,
) -> Result<Option<(usize, usize)>, (usize, &'static str)> {
    let mut depth = 0;
    let found = punctuation(bytes, start).find(|&(_, byte)| {
        let ends = depth == 0 && matches!(byte, b',' | b']');
        depth = (depth + depth_change(byte)).max(0);
        ends
    });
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
