//! The layouts of a ranking's rows.

use std::io::{self, Write};

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use bstr::ByteSlice;
use hashfold_engine::sequencer::OrderedWriter;
use hashfold_engine::sort;

use super::RankOrder;
use crate::Result;
use crate::run::Run;

/// How [`Ranking::write`](crate::Ranking::write) lays a row out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Format {
    /// `COUNT<TAB>KEY`
    #[default]
    Tsv,
    /// As `uniq -c` does.
    Uniq,
    /// `{"count":3,"key":"tea"}`. Several parts make an array; a key that is not UTF-8 is
    /// `key_base64`.
    Jsonl,
    /// With a header. A cell that a spreadsheet would run as a formula gets a `'` in front.
    Csv,
}

pub(super) struct RowFormat {
    terminator: u8,
    /// Whether keys are tab-separated cells with escapes, and not the bytes themselves.
    escaped: bool,
    part_names: Vec<String>,
    /// `usize::MAX` where a key has as many parts as its row has cells.
    most_parts: usize,
}

impl RowFormat {
    /// `columns` name the parts, where whole rows are the keys.
    pub fn new(run: &Run<'_>, columns: Option<Vec<String>>) -> RowFormat {
        let (Run { session, selector, .. }, names) = (run, &run.selector.part_names);
        RowFormat {
            terminator: session.syntax.terminator,
            escaped: selector.escapes,
            part_names: columns.unwrap_or_else(|| names.clone()),
            most_parts: if selector.is_whole_row() { usize::MAX } else { names.len() },
        }
    }

    pub fn write_header(&self, format: Format, output: &mut impl Write) -> io::Result<()> {
        if format != Format::Csv {
            return Ok(());
        }
        let mut header = b"count".to_vec();
        self.part_names.iter().try_for_each(|name| {
            csv_cell(KeyPart { text: name.as_bytes(), escaped: false }, &mut header)
        })?;
        header.push(self.terminator);
        output.write_all(&header)
    }

    #[inline(always)]
    pub fn write(
        &self,
        format: Format,
        order: RankOrder,
        records: sort::MergedRange<'_>,
        writer: &mut OrderedWriter<'_, '_>,
    ) -> Result<()> {
        // Most rows have the count of the one before.
        let (mut prefix, mut prefix_len, mut prefixed) = ([0; 32], 0, None);
        for record in records {
            let (key, count) = order.read(record);
            if prefixed != Some(count) {
                (prefix_len, prefixed) = (write_count(format, count, &mut prefix)?, Some(count));
            }
            writer.put_prefix(&prefix, prefix_len)?;
            match format {
                Format::Tsv | Format::Uniq => writer.put_key(key)?,
                Format::Jsonl => self.write_json(key.bytes(), writer)?,
                Format::Csv => {
                    self.parts(key.bytes()).try_for_each(|part| csv_cell(part, writer))?
                }
            }
            writer.put_prefix(&[self.terminator], 1)?;
        }
        Ok(())
    }

    fn parts<'k>(&self, key: &'k [u8]) -> impl Iterator<Item = KeyPart<'k>> {
        let escaped = self.escaped;
        key.splitn(self.most_parts, |&byte| byte == b'\t')
            .map(move |text| KeyPart { text, escaped })
    }

    fn write_json(&self, key: &[u8], output: &mut impl Write) -> io::Result<()> {
        let (is_text, is_array) = (key.is_utf8(), self.most_parts > 1);
        output.write_all(if is_text { b",\"key\":" } else { b",\"key_base64\":" })?;
        for (index, part) in self.parts(key).enumerate() {
            output.write_all(match (index, is_array) {
                (0, false) => b"\"",
                (0, true) => b"[\"",
                _ => b"\",\"",
            })?;
            if is_text {
                part.pieces().try_for_each(|piece| json_text(piece, output))?;
            } else {
                let mut encoder = EncoderWriter::new(&mut *output, &BASE64_STANDARD);
                part.pieces().try_for_each(|piece| encoder.write_all(piece))?;
                encoder.finish()?;
            }
        }
        output.write_all(if is_array { b"\"]}" } else { b"\"}" })
    }
}

fn write_count(format: Format, count: u64, prefix: &mut [u8; 32]) -> io::Result<usize> {
    let mut room = &mut prefix[..];
    match format {
        Format::Tsv => write!(room, "{count}\t"),
        Format::Uniq => write!(room, "{count:7} "),
        Format::Jsonl => write!(room, "{{\"count\":{count}"),
        Format::Csv => write!(room, "{count}"),
    }?;
    Ok(32 - room.len())
}

#[derive(Clone, Copy)]
struct KeyPart<'k> {
    text: &'k [u8],
    escaped: bool,
}

impl<'k> KeyPart<'k> {
    /// The part's own bytes, in pieces, since it may be too long to copy.
    fn pieces(self) -> impl Iterator<Item = &'k [u8]> {
        let mut rest = self.text;
        std::iter::from_fn(move || {
            let (piece, len): (&[u8], _) = match rest {
                [] => return None,
                _ if !self.escaped => (rest, rest.len()),
                [b'\\', b't', ..] => (b"\t", 2),
                [b'\\', b'n', ..] => (b"\n", 2),
                [b'\\', b'r', ..] => (b"\r", 2),
                [b'\\', ..] => (b"\\", 2),
                _ => rest.find_byte(b'\\').map_or((rest, rest.len()), |at| (&rest[..at], at)),
            };
            rest = &rest[len..];
            Some(piece)
        })
    }
}

fn json_text(text: &[u8], output: &mut impl Write) -> io::Result<()> {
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

/// Writes a comma and a cell.
fn csv_cell(part: KeyPart<'_>, output: &mut impl Write) -> io::Result<()> {
    let quoted = part.pieces().any(|piece| piece.find_byteset(b",;\"\t\n\r").is_some());
    output.write_all(if quoted { b",\"" } else { b"," })?;
    if is_formula(part) {
        output.write_all(b"'")?;
    }
    for run in part.pieces().flat_map(|piece| piece.split_inclusive(|&byte| byte == b'"')) {
        output.write_all(run)?;
        if run.ends_with(b"\"") {
            output.write_all(b"\"")?;
        }
    }
    output.write_all(if quoted { b"\"" } else { b"" })
}

fn is_formula(part: KeyPart<'_>) -> bool {
    match part.pieces().flatten().find(|&&byte| byte != b' ') {
        Some(b'=' | b'@' | b'\t' | b'\r' | b'\n') => true,
        Some(b'+' | b'-') => {
            !part.text.to_str().is_ok_and(|text| text.parse::<f64>().is_ok_and(f64::is_finite))
        }
        _ => false,
    }
}
