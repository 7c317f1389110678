//! The layouts of a ranking's rows.

use std::io::{self, Write};

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use bstr::ByteSlice;
use hashfold_engine::keys::Padded;
use hashfold_engine::sink::OrderedWriter;
use hashfold_engine::sort::{Record, SortedRecords};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::select::{KeyEncoding, KeyPart, json};

/// How [`Ranking::write`](crate::Ranking::write) lays a row out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    pub terminator: u8,
    pub keys: KeyEncoding,
    pub part_names: Vec<String>,
}

impl RowFormat {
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

    /// `read` gives a record's key and count.
    #[inline(always)]
    pub fn write(
        &self,
        format: Format,
        records: SortedRecords<'_>,
        read: impl Fn(Record<'_>) -> (Padded<'_>, u64),
        writer: &mut OrderedWriter<'_, '_>,
    ) -> Result<()> {
        // Most rows have the count of the one before.
        let (mut prefix, mut prefix_len, mut prefixed) = ([0; 32], 0, None);
        for record in records {
            let (key, count) = read(record);
            let key = self.keys.text(key);
            if prefixed != Some(count) {
                (prefix_len, prefixed) = (write_count(format, count, &mut prefix)?, Some(count));
            }
            writer.put_prefix(&prefix, prefix_len)?;
            match format {
                Format::Tsv | Format::Uniq => writer.put_key(key)?,
                Format::Jsonl => self.write_json(key.bytes(), writer)?,
                Format::Csv => {
                    self.keys.parts(key.bytes()).try_for_each(|part| csv_cell(part, writer))?
                }
            }
            writer.put_prefix(&[self.terminator], 1)?;
        }
        Ok(())
    }

    fn write_json(&self, key: &[u8], output: &mut impl Write) -> io::Result<()> {
        let (is_text, is_array) = (key.is_utf8(), self.keys.most_parts > 1);
        output.write_all(if is_text { b",\"key\":" } else { b",\"key_base64\":" })?;
        for (index, part) in self.keys.parts(key).enumerate() {
            output.write_all(match (index, is_array) {
                (0, false) => b"\"",
                (0, true) => b"[\"",
                _ => b"\",\"",
            })?;
            if is_text {
                part.pieces().try_for_each(|piece| json::write_text(piece, output))?;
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
