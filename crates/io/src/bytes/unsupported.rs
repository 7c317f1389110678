//! Recognises unsupported binary formats, whose bytes would otherwise be taken for lines.
//!
//! Text may begin with "ORC" or "x^", and binary records with anything. So where a magic number is
//! short or is a word, what follows it must fit the format too.

use std::path::Path;

use bstr::ByteSlice;
use flate2::{Decompress, FlushDecompress, Status};

use super::stream::HEAD_BYTES;

const ARROW: &str = "this is an Arrow or Feather file; export it as CSV or JSON Lines";
const AVRO: &str = "this is an Avro file; export it as CSV or JSON Lines";
const BROTLI: &str = "this is compressed with brotli; pipe it in through `brotli -dc`";
const HADOOP_LZ4: &str = "this is compressed with Hadoop's lz4; pipe in `hadoop fs -text FILE`";
const HADOOP_LZO: &str = "this is compressed with Hadoop's lzo; pipe in `hadoop fs -text FILE`";
const HADOOP_SNAPPY: &str =
    "this is compressed with Hadoop's snappy; pipe in `hadoop fs -text FILE`";
const LZMA: &str = "this is compressed with lzma; pipe it in through `xz -dc`";
const ORC: &str = "this is an ORC file; export it as CSV or JSON Lines";
const SNAPPY: &str = "this is compressed with snappy; pipe it in through `snzip -dc`";
const ZLIB: &str = "this is compressed with zlib (deflate); pipe it in through `pigz -dz`";

/// The error for a file that starts with `head`, which names its format and how to get its text.
pub(super) fn by_content(head: &[u8]) -> Option<&'static str> {
    let has = |text: &str| head.contains_str(text);
    Some(match head {
        [0x1f, 0x9d, 0x89..=0x90, ..] => {
            "this is compressed with `compress` (.Z); pipe it in through `gzip -dc`"
        }
        [b'L', b'Z', b'I', b'P', 1, _, 0, ..] if is_binary(head) => {
            "this is compressed with lzip; pipe it in through `lzip -dc`"
        }
        _ if head.starts_with(b"\x89LZO\0") => {
            "this is compressed with lzop (lzo); pipe it in through `lzop -dc`"
        }
        _ if head.starts_with(b"\xff\x06\0\0sNaPpY") || head.starts_with(b"\x82SNAPPY\0") => SNAPPY,
        _ if head.starts_with(b"\xff\x06\0\0S2sTwO") => {
            "this is compressed with S2; pipe it in through `s2d -c -`"
        }
        [b'L', b'Z', b'4', b'B', b'l', b'o', b'c', b'k', 0x10..=0x2f, _, _, _, 0, ..] => {
            "this is a block stream of lz4-java; unpack it with the program that wrote it"
        }
        _ if is_lzma(head) => LZMA,
        _ if is_zlib(head) => ZLIB,
        _ if HadoopBlock::of(head).is_some_and(|block| block.is_snappy()) => HADOOP_SNAPPY,
        _ if HadoopBlock::of(head).is_some_and(|block| block.is_lz4()) => HADOOP_LZ4,

        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, b'P', b'K', ..] => {
            "this is a zip archive or an xlsx workbook; unpack it (`unzip -p`) or save it as CSV"
        }
        _ if head.starts_with(b"7z\xbc\xaf\x27\x1c") => {
            "this is a 7z archive; unpack it, or pipe in `7z x -so FILE`"
        }
        _ if head.starts_with(b"Rar!\x1a\x07") => "this is a rar archive; unpack it",
        _ if matches!(head.get(257..263), Some(b"ustar\0" | b"ustar "))
            && head[..257].contains(&0) =>
        {
            "this is a tar archive; unpack it, or pipe in `tar -xO`"
        }

        [0xd0, 0xcf, 0x11, 0xe0, 0xa1, 0xb1, ..] => "this is an xls workbook; save it as CSV",
        [b'P', b'A', b'R', b'1', 0x15, ..] => {
            "this is a Parquet file; export it as CSV or JSON Lines"
        }
        _ if is_orc(head) => ORC,
        [b'O', b'b', b'j', 1, ..] if has("\x16avro.schema") || has("\x14avro.codec") => AVRO,
        _ if is_arrow(head) => ARROW,
        [b'S', b'E', b'Q', 4..=6, len, class @ ..] if is_java_class(class, *len) => {
            "this is a Hadoop SequenceFile; pipe in `hadoop fs -text FILE`"
        }
        [b'R', b'C', b'F', 1, ..] if has("hive.io.rcfile") => {
            "this is a Hive RCFile; export it as CSV or JSON Lines"
        }
        _ if head.starts_with(b"SQLite format 3\0") && head.get(21..24) == Some(&[64, 32, 32]) => {
            "this is an SQLite database; export a table as CSV"
        }
        _ if matches!(head.get(8..20), Some([b'D', b'U', b'C', b'K', _, 0, 0, 0, 0, 0, 0, 0])) => {
            "this is a DuckDB database; export a table as CSV"
        }
        [b'P', b'G', b'D', b'M', b'P', 1, _, 0, ..] => {
            "this is an archive of pg_dump; pipe in `pg_restore -f - FILE`"
        }
        _ if head.starts_with(b"\x89HDF\r\n") => "this is an HDF5 file; export it as CSV",
        _ if head.starts_with(b"\x93NUMPY") => "this is a NumPy array; export it as CSV",
        [b'%', b'P', b'D', b'F', b'-', b'1' | b'2', b'.', ..] if has(" 0 obj") => {
            "this is a PDF document; pipe in `pdftotext FILE -`"
        }
        _ => return None,
    })
}

/// The error for a format that may lack a magic number. Text is read whatever its name.
pub(super) fn by_name(name: &Path, head: &[u8], terminator: u8) -> Option<&'static str> {
    let problem = match &*name.extension()?.to_str()?.to_ascii_lowercase() {
        "avro" => AVRO,
        "br" => BROTLI,
        "deflate" | "zlib" | "zz" => ZLIB,
        "lz4" => HADOOP_LZ4,
        "lzma" => LZMA,
        "lzo_deflate" => HADOOP_LZO,
        "orc" => ORC,
        "snappy" if head.starts_with(&[0]) => HADOOP_SNAPPY,
        "snappy" | "sz" => SNAPPY,
        _ => return None,
    };
    // A log truncated under its writer starts with NULs. Four alone are Hadoop's empty stream.
    let text = &head[head.iter().take_while(|&&byte| byte == 0).count()..];
    let is_text = head != [0; 4] && may_be_text(text, terminator);
    (!is_text || is_tiny_stream(head, terminator)).then_some(problem)
}

/// True if the bytes have no control characters but those that logs and exports use.
pub(super) fn may_be_text(head: &[u8], terminator: u8) -> bool {
    let is_usual = |&byte: &u8| {
        byte >= b' ' || byte == terminator || b"\x01\t\n\x0c\r\x1b\x1e\x1f".contains(&byte)
    };
    !head.starts_with(&[0]) && head.iter().all(is_usual)
}

/// True for a compressed stream so short that it may lack control characters.
fn is_tiny_stream(head: &[u8], terminator: u8) -> bool {
    match head {
        // Brotli's empty stream, with each size of window.
        [byte] => b"3579;=?".contains(byte),
        // Snappy's length, and one literal of that length.
        [len, tag, text @ ..] if usize::from(*len) == text.len() && tag / 4 + 1 == *len => true,
        // Half of random bytes are outside ASCII, and far fewer of a Latin text's.
        _ => {
            head.len() < HEAD_BYTES
                && !head.ends_with(&[terminator])
                && !head.is_utf8()
                && 3 * head.iter().filter(|byte| !byte.is_ascii()).count() > head.len()
        }
    }
}

/// True if there are more distinct control characters than text would use as separators.
fn is_binary(head: &[u8]) -> bool {
    (0..32).filter(|&byte| !b"\t\n\r\x1b".contains(&byte) && head.contains(&byte)).count() >= 3
}

/// The header has the coder's properties, the dictionary's size, the text's size, and a zero.
fn is_lzma(head: &[u8]) -> bool {
    const USUAL_PROPERTIES: u8 = 0x5d;
    let Some(&[properties, a, b, c, d, ref size @ .., 0]) = head.first_chunk::<14>() else {
        return false;
    };
    let (dictionary, size) = (u32::from_le_bytes([a, b, c, d]), u64::from_le_bytes(*size));
    let is_usual = properties == USUAL_PROPERTIES && (size == u64::MAX || size < 1 << 38);
    is_usual && dictionary > 0 && dictionary % 4096 == 0
}

/// One pair of bytes in a thousand is a valid header (RFC 1950), so the rest must inflate too.
fn is_zlib(head: &[u8]) -> bool {
    let &[method, flags, ..] = head else { return false };
    if method & 0x8f != 8 || !u16::from_be_bytes([method, flags]).is_multiple_of(31) {
        return false;
    }
    let (mut inflater, mut text) = (Decompress::new(true), [0; 4096]);
    loop {
        let rest = &head[inflater.total_in() as usize..];
        match inflater.decompress(rest, &mut text, FlushDecompress::None) {
            Ok(Status::Ok) => {}
            Ok(Status::StreamEnd) => return true,
            Ok(Status::BufError) => return head.len() >= HEAD_BYTES && is_binary(head),
            Err(_) => return false,
        }
    }
}

/// After the magic comes a row index or, with no rows, the footer. Each is a protobuf message, or
/// a compressed chunk of one behind three bytes of length.
fn is_orc(head: &[u8]) -> bool {
    let is_message = |bytes: &[u8]| matches!(bytes, [0x0a, _, 0x0a | 0x12, ..] | [0x08, 0x03, ..]);
    let Some(rest @ [low, middle, high, chunk @ ..]) = head.strip_prefix(b"ORC") else {
        return false;
    };
    let is_chunk = match low & 1 {
        0 => *high == 0 && (*low, *middle) != (0, 0),
        _ => *high == 0 && is_message(chunk),
    };
    (is_message(rest) || is_chunk) && is_binary(head)
}

/// A stream has no magic. It starts with a marker, a length and a flatbuffer that holds a schema.
fn is_arrow(head: &[u8]) -> bool {
    const SCHEMA: u8 = 1;
    let message_type = |buffer: &[u8]| {
        let number = |at: usize| Some(u16::from_le_bytes(*buffer.get(at..)?.first_chunk()?).into());
        let table: usize = number(0)?;
        let vtable = table.checked_sub(number(table)?)?;
        let version = number(table + number(vtable + 4)?)?;
        buffer.get(table + number(vtable + 6)?).copied().filter(|_| matches!(version, 3 | 4))
    };
    match head {
        [0xff, 0xff, 0xff, 0xff, _, _, _, 0, message @ ..] => message_type(message) == Some(SCHEMA),
        _ => (head.starts_with(b"ARROW1\0\0") || head.starts_with(b"FEA1\0")) && is_binary(head),
    }
}

fn is_java_class(bytes: &[u8], len: u8) -> bool {
    bytes.get(..len.into()).is_some_and(|name| {
        let fits = |byte: &u8| byte.is_ascii_alphanumeric() || b"._$".contains(byte);
        name.contains(&b'.') && name.iter().all(fits)
    })
}

/// What Hadoop's `BlockCompressorStream` writes: the length of a block's text, and then its
/// compressed chunks, each after its own length.
struct HadoopBlock<'a> {
    text_len: usize,
    chunk_len: usize,
    /// The part of the first chunk that is in the head.
    chunk: &'a [u8],
}

impl HadoopBlock<'_> {
    fn of(head: &[u8]) -> Option<HadoopBlock<'_>> {
        let (text_len, rest) = head.split_first_chunk()?;
        let (chunk_len, rest) = rest.split_first_chunk()?;
        let [text_len, chunk_len] =
            [text_len, chunk_len].map(|&len| u32::from_be_bytes(len) as usize);
        let chunk = rest.get(..chunk_len).or((head.len() >= HEAD_BYTES).then_some(rest))?;
        let is_plausible = (1..1 << 28).contains(&text_len)
            && chunk_len <= (text_len + text_len / 6 + 32).min(1 << 24);
        is_plausible.then_some(HadoopBlock { text_len, chunk_len, chunk })
    }

    /// A chunk starts with the length of its text and a literal. Only long blocks have several.
    fn is_snappy(&self) -> bool {
        let digits = self.chunk.iter().take_while(|&&byte| byte >= 0x80).count() + 1;
        let Some([length @ .., tag]) = self.chunk.get(..=digits.min(4)) else { return false };
        let len = length.iter().rev().fold(0, |len, &byte| len << 7 | usize::from(byte & 0x7f));
        (len == self.text_len || (32 << 10..self.text_len).contains(&len))
            && (len / 32..=len + len / 6 + 32).contains(&self.chunk_len)
            && tag & 3 == 0
    }

    /// A chunk alternates between literals and copies, which must refer to earlier text.
    fn is_lz4(&self) -> bool {
        let (mut rest, mut text_len) = (self.chunk, 0);
        let length = |nibble: u8, rest: &mut &[u8]| {
            let mut length = usize::from(nibble);
            while let Some(&more) = rest.first().filter(|_| length % 255 == 15) {
                (length, *rest) = (length + usize::from(more), &rest[1..]);
                if more != 255 {
                    break;
                }
            }
            length
        };
        while let Some(&token) = rest.split_off_first() {
            let literals = length(token >> 4, &mut rest);
            text_len += literals;
            if self.chunk.len() - rest.len() + literals > self.chunk_len {
                return false;
            }
            let Some(&[low, high]) = rest.get(literals..literals + 2) else { break };
            if !(1..=text_len).contains(&u16::from_le_bytes([low, high]).into()) {
                return false;
            }
            rest = &rest[literals + 2..];
            text_len += 4 + length(token & 15, &mut rest);
        }
        let is_whole = self.chunk.len() == self.chunk_len;
        text_len == self.text_len || (!is_whole && text_len < self.text_len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binary_records_are_not_taken_for_a_format() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..200_000 {
            let (mut head, bits) = (Vec::new(), random.u32(1..=32));
            while head.len() < HEAD_BYTES {
                let number = random.u32(..) >> (32 - bits);
                head.extend([number.to_be_bytes(), number.to_le_bytes()][round % 2]);
            }
            assert_eq!(by_content(&head), None, "{head:x?}");
        }
    }

    #[test]
    fn text_is_not_taken_for_a_format() {
        let words = ["ORC", "ORC\n", "ORCL\x01", "Obj\x01", "SEQ\x04", "LZIP\x01", "LZ4Block"];
        let more = ["x^", "hC", "(S", "]", "ARROW1", "FEA1", "%PDF-1.4", "SQLite format 3", "Rar!"];
        let mut random = fastrand::Rng::with_seed(1);
        for start in words.iter().chain(&more) {
            for round in 0..2000 {
                let mut head = start.as_bytes().to_vec();
                for _ in 0..random.usize(..150) {
                    head.extend((0..random.u8(1..8)).map(|_| random.alphanumeric() as u8));
                    head.push([b'\n', 0][round % 2]);
                }
                head.truncate(HEAD_BYTES);
                assert_eq!(by_content(&head), None, "{:?}", head.as_bstr());
            }
        }
    }
}
