//! Detects compression and encoding from a stream's first bytes.

use std::io;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use super::Compression;
use super::compression::{MIB, zstd_decoder_bytes};
use super::members::bgzf_member_bytes;
use super::stream::{HEAD_BYTES, Peek};
use super::unsupported::{self, may_be_text};
use crate::error::invalid;
use crate::records::Syntax;

/// Enough to tell any compression.
pub(crate) const MAGIC_BYTES: usize = 10;

impl Peek<'_> {
    /// Enough of the first bytes to tell the format.
    pub fn head(&mut self, terminator: u8) -> io::Result<&[u8]> {
        while !is_enough(self.buffered(), terminator)
            && self.read_more(HEAD_BYTES - self.buffered().len())?
        {}
        Ok(self.buffered())
    }
}

pub(crate) fn compression(head: &[u8]) -> Option<Compression> {
    match head {
        _ if bgzf_member_bytes(head).is_some() => Some(Compression::Bgzf),
        [0x1f, 0x8b, 0x08, ..] => Some(Compression::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd, _, _, ..]
            if let Ok(bytes) = zstd_decoder_bytes(head)
                && bytes > Compression::Frames.usual_bytes() =>
        {
            let window = (bytes - MIB).min(1 << 31).next_power_of_two();
            Some(Compression::WideFrames(window.ilog2() as u8))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Compression::Frames),
        [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => Some(Compression::Frames),
        [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Compression::Frames),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Compression::Xz),
        // Text may begin with "BZh" too, so the magic of a block or of the end must follow.
        [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
            if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
        {
            Some(Compression::Bzip2)
        }
        _ => None,
    }
}

/// The encoding to decode from, if any. Fails for what is not text. `name` is the file's, or `None`
/// if `head` came out of a decompressor.
pub(crate) fn encoding(
    head: &[u8],
    name: Option<&Path>,
    syntax: &Syntax,
) -> io::Result<Option<&'static Encoding>> {
    if compression(head).is_some() {
        return Err(invalid("this is compressed twice; unpack it once"));
    }
    let by_name =
        || unsupported::by_name(name.filter(|_| !is_utf16(head))?, head, syntax.terminator);
    if let Some(refusal) = unsupported::by_content(head).or_else(by_name) {
        return Err(invalid(refusal));
    }
    if syntax.raw {
        return Ok(None);
    }
    if head.starts_with(b"\xff\xfe\0\0") || head.starts_with(b"\0\0\xfe\xff") {
        return Err(invalid("this is UTF-32 text; pipe it in through `iconv -f UTF-32 -t UTF-8`"));
    }
    match Encoding::for_bom(head) {
        Some((marked, _)) if marked == UTF_8 => Ok(syntax.encoding.map(|_| UTF_8)),
        Some((marked, _)) => Ok(Some(marked)),
        None => match (syntax.encoding, unmarked_utf16(head)) {
            (None, Some(label)) => {
                let remedy = match syntax.has_text_options {
                    true => format!("use `Job::encoding` {label}, or `Job::raw` if it is not text"),
                    false => format!("pipe it in through `iconv -f {label} -t UTF-8`"),
                };
                Err(invalid(format_args!(
                    "this looks like UTF-16 without a byte-order mark; {remedy}"
                )))
            }
            (named, _) => Ok(named),
        },
    }
}

fn is_utf16(head: &[u8]) -> bool {
    matches!(head, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) || unmarked_utf16(head).is_some()
}

/// True if these first bytes tell the format. A live log may have only one record so far.
fn is_enough(head: &[u8], terminator: u8) -> bool {
    head.len() >= HEAD_BYTES
        || compression(head).is_some()
        || (head.contains(&terminator) && (may_be_text(head, terminator) || is_utf16(head)))
}

/// Detects UTF-16 without a byte-order mark, which would silently give keys full of NULs.
fn unmarked_utf16(head: &[u8]) -> Option<&'static str> {
    let units = head[..head.len().min(HEAD_BYTES)].as_chunks::<2>().0;
    let has_high_byte_at = |high: usize| {
        let latin = units.iter().filter(|unit| unit[high] == 0 && unit[1 - high] != 0).count();
        let has_line_end = units.iter().any(|unit| unit[high] == 0 && unit[1 - high] == b'\n');
        units.len() >= 4
            && latin * 4 >= units.len() * 3
            && (has_line_end || head.len() >= HEAD_BYTES)
    };
    [(1, "utf-16le"), (0, "utf-16be")]
        .into_iter()
        .find(|&(high, _)| has_high_byte_at(high))
        .map(|(_, label)| label)
}
