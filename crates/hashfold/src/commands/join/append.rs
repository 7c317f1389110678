//! Writes a record of a join's first input with what it gains, in that input's format.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io::{self, Write};

use bstr::ByteSlice;
use hashfold_engine::keys::{CHUNK, Padded, bits_of};
use hashfold_engine::sink::OrderedWriter;
use hashfold_io::records::table::Dialect;

use crate::Result;
use crate::execution::{Execution, JoinedColumns};
use crate::select::{GainForm, KeyEncoding, KeyPart, json};

/// The names of a wider object are searched where they are, which takes no memory.
const MOST_SORTED_NAMES: usize = 1024;

pub(super) struct Appender {
    target: Target,
    form: GainForm,
    /// The names of the cells that are gained.
    names: Vec<Vec<u8>>,
    terminator: u8,
    /// True if CRs before the terminator belong to the line end.
    has_crs: bool,
    is_framed: bool,
}

enum Target {
    /// With the names in its header, if it has one.
    Table(Dialect, Option<Vec<Vec<u8>>>),
    Json {
        is_array: bool,
    },
    /// With what separates gained cells.
    Lines(char),
}

/// Where joined records go.
trait Output: Write {
    fn put(&mut self, text: Padded<'_>) -> Result<()> {
        Ok(self.write_all(text.bytes())?)
    }

    fn put_prefix<const N: usize>(&mut self, bytes: &[u8; N], len: usize) -> Result<()> {
        Ok(self.write_all(&bytes[..len])?)
    }
}

impl Output for Vec<u8> {}

impl Output for OrderedWriter<'_, '_> {
    #[inline(always)]
    fn put(&mut self, text: Padded<'_>) -> Result<()> {
        Ok(self.put_key(text)?)
    }

    #[inline(always)]
    fn put_prefix<const N: usize>(&mut self, bytes: &[u8; N], len: usize) -> Result<()> {
        Ok(OrderedWriter::put_prefix(self, bytes, len)?)
    }
}

impl Appender {
    /// The starts of both inputs must have been read.
    pub fn new(job: &Execution<'_>, is_framed: bool) -> Appender {
        let (JoinedColumns { is_first_array, first, gained }, gain) =
            (job.summary().joined.clone(), job.selector_of(1).gain());
        let chosen =
            || gain.iter().flat_map(|gain| &gain.chosen).map(|it| it.clone().into()).collect();
        let (selector, syntax) = (&job.selector, &job.selector.syntax);
        let target = match first {
            Some((dialect, header)) => Target::Table(dialect, header),
            None if selector.is_json() => Target::Json { is_array: is_first_array },
            None => Target::Lines(selector.settings().delimiter.unwrap_or('\t')),
        };
        Appender {
            has_crs: !syntax.raw || matches!(target, Target::Table(..)),
            target,
            form: gain.map_or(GainForm::Fields, |gain| gain.form),
            names: gained.unwrap_or_else(chosen),
            terminator: syntax.terminator,
            is_framed,
        }
    }

    /// The first input's heading, with the names that its header gains.
    pub fn heading(&self, heading: &[u8]) -> Vec<u8> {
        let (Target::Table(dialect, Some(own)), Some(_), false) =
            (&self.target, heading.last(), self.is_framed)
        else {
            return if self.is_framed { Vec::new() } else { heading.to_vec() };
        };
        // Columns are looked up whatever their case, so names that differ only in that clash too.
        let loose = |name: &[u8]| name.trim_ascii().to_ascii_lowercase();
        let mut taken: BTreeSet<_> = own.iter().map(|name| loose(name)).collect();
        let others: BTreeSet<_> = self.names.iter().map(|name| loose(name)).collect();
        let (header, end) = heading.split_at(self.content_len(heading));
        let mut joined = header.to_vec();
        for name in &self.names {
            let mut name = name.clone();
            if !name.is_empty() && taken.contains(&loose(&name)) {
                name.extend(suffix(&name, |it| {
                    taken.contains(&loose(it)) || others.contains(&loose(it))
                }));
            }
            taken.insert(loose(&name));
            let emit = |bytes: &[u8]| joined.write_all(bytes);
            dialect
                .encode([&name[..]].into_iter(), self.terminator, emit)
                .expect("a vector takes any bytes");
        }
        [&joined, end].concat()
    }

    /// The length of a line without its end.
    #[inline(always)]
    fn content_len(&self, line: &[u8]) -> usize {
        let mut len = line.len() - 1;
        while self.has_crs && len > 0 && line[len - 1] == b'\r' {
            len -= 1;
        }
        len
    }

    /// `record` is as it was read, and has `cells` if it is a row. One without a match gains nothing.
    #[inline(always)]
    pub fn write(
        &self,
        record: Padded<'_>,
        cells: usize,
        gained: Option<Padded<'_>>,
        writer: &mut OrderedWriter<'_, '_>,
    ) -> Result<()> {
        if self.is_framed {
            return self.write_framed(record, cells, gained, writer);
        }
        let end = record.skip(self.write_content(record, cells, gained, writer)?);
        writer.put_prefix(
            end.window::<1>().first().expect("a window has a chunk"),
            end.len().min(16),
        )?;
        if end.len() > 16 { Output::put(writer, end.skip(16)) } else { Ok(()) }
    }

    #[inline(never)]
    fn write_framed(
        &self,
        record: Padded<'_>,
        cells: usize,
        gained: Option<Padded<'_>>,
        writer: &mut OrderedWriter<'_, '_>,
    ) -> Result<()> {
        let mut joined = Vec::new();
        let end = self.write_content(record, cells, gained, &mut joined)?;
        if let Target::Json { is_array } = self.target {
            joined.extend(record.bytes()[end..].trim_ascii_end());
            if is_array {
                joined = joined[1..].trim_ascii_start().to_vec();
            }
        }
        writer.put(&(joined.len() as u32).to_ne_bytes())?;
        Ok(writer.put(&joined)?)
    }

    /// Writes all but the record's end, and returns where that starts.
    #[inline(always)]
    fn write_content(
        &self,
        record: Padded<'_>,
        cells: usize,
        gained: Option<Padded<'_>>,
        output: &mut impl Output,
    ) -> Result<usize> {
        let (dialect, header) = match &self.target {
            Target::Table(dialect, header) => (dialect, header),
            Target::Json { is_array } => {
                return self.write_object(record, *is_array, gained, output);
            }
            Target::Lines(separator) => return self.write_line(record, *separator, gained, output),
        };
        let len = self.content_len(record.bytes());
        // A comment has no cells, and gains none.
        let columns = header.as_ref().filter(|_| cells > 0).map_or(cells, Vec::len);
        // The cells past the header's are blank.
        let separators = memchr::memrchr_iter(dialect.separator, &record.bytes()[..len]);
        let kept = if cells > columns { separators.take(cells - columns).last() } else { None };
        output.put(record.truncated(kept.unwrap_or(len)))?;
        let unmatched = if gained.is_none() && cells > 0 { self.names.len() } else { 0 };
        for _ in cells.min(columns)..columns + unmatched {
            output.put_prefix(&[dialect.separator], 1)?;
        }
        let gained = gained.unwrap_or(Padded::EMPTY);
        if !self.try_plain_cells(dialect, gained, output)? {
            for cell in cells_in(gained) {
                dialect.encode(cell.pieces(), self.terminator, |bytes| output.write_all(bytes))?;
            }
        }
        Ok(len)
    }

    /// Writes cells that are short and need no quotes, as most do. Returns false for any others.
    #[inline(always)]
    fn try_plain_cells(
        &self,
        dialect: &Dialect,
        cells: Padded<'_>,
        output: &mut impl Output,
    ) -> Result<bool> {
        let separator = if dialect.separator == b'\t' { b'"' } else { dialect.separator };
        let specials = [separator, b'"', b'\\', dialect.escape.unwrap_or(b'"'), self.terminator];
        let chunks = (0..cells.len()).step_by(CHUNK).map(|at| cells.skip(at).truncated(CHUNK));
        let is_plain = |chunk: Padded<'_>| {
            bits_of(chunk.padded(), 0, specials).trailing_zeros() as usize >= chunk.len()
        };
        if dialect.is_spaced || !chunks.clone().all(is_plain) {
            return Ok(false);
        }
        for chunk in chunks {
            let mut bytes: [u8; CHUNK] = bytemuck::cast(*chunk.window::<{ CHUNK / 16 }>());
            bytes
                .iter_mut()
                .for_each(|byte| *byte = if *byte == b'\t' { dialect.separator } else { *byte });
            output.put_prefix(&bytes, chunk.len())?;
        }
        Ok(true)
    }

    #[inline(always)]
    fn write_line(
        &self,
        record: Padded<'_>,
        separator: char,
        gained: Option<Padded<'_>>,
        output: &mut impl Output,
    ) -> Result<usize> {
        let (len, gained) = (self.content_len(record.bytes()), gained.unwrap_or(Padded::EMPTY));
        output.put(record.truncated(len))?;
        if self.form == GainForm::Fields || separator == '\t' {
            return output.put(gained).map(|()| len);
        }
        // The cells stay escaped, so that no line end tears the line.
        let separator = separator.encode_utf8(&mut [0; 4]).as_bytes().to_vec();
        for KeyPart { text, .. } in cells_in(gained) {
            output.write_all(&separator)?;
            match text.contains_str(&separator) {
                true => {
                    output.write_all(&[b"\"", &text.replace("\"", "\"\"")[..], b"\""].concat())?
                }
                false => output.write_all(text)?,
            }
        }
        Ok(len)
    }

    fn write_object(
        &self,
        record: Padded<'_>,
        is_element: bool,
        gained: Option<Padded<'_>>,
        output: &mut impl Output,
    ) -> Result<usize> {
        let before_brace = record.bytes().trim_ascii_end().split_last().map_or(&[][..], |it| it.1);
        let len = before_brace.trim_ascii_end().len();
        output.put_prefix(b",", usize::from(is_element))?;
        output.put(record.truncated(len))?;
        let Some(gained) = gained.filter(|it| !it.is_empty()) else { return Ok(len) };

        let (own, mut is_first) = (NameSet::of(record), record.bytes()[len - 1] == b'{');
        let mut begin = |name: &[u8],
                         written: &[u8],
                         is_gained: &dyn Fn(&[u8]) -> bool,
                         output: &mut dyn Write| {
            output.write_all(if std::mem::take(&mut is_first) { b"" } else { b"," })?;
            output.write_all(&written[..written.len() - 1])?;
            match own.contains(name) {
                true => output.write_all(&suffix(name, |it| own.contains(it) || is_gained(it))),
                false => io::Result::Ok(()),
            }
        };
        if self.form == GainForm::Members {
            let others = OnceCell::new();
            let is_gained = |name: &[u8]| others.get_or_init(|| NameSet::of(gained)).contains(name);
            for member in json::members(gained) {
                begin(&member.name(), &member.text[..member.name_len], &is_gained, output)?;
                output.write_all(&member.text[member.name_len - 1..])?;
            }
            return Ok(len);
        }
        for (name, cell) in self.names.iter().zip(cells_in(gained)) {
            begin(
                name,
                &json::quoted(name),
                &|name| self.names.iter().any(|it| it == name),
                output,
            )?;
            output.write_all(b"\":\"")?;
            cell.pieces().try_for_each(|piece| json::write_text(piece, output))?;
            output.write_all(b"\"")?;
        }
        Ok(len)
    }
}

fn cells_in(gained: Padded<'_>) -> impl Iterator<Item = KeyPart<'_>> {
    KeyEncoding::CELLS.parts(gained.bytes()).skip(1)
}

/// `_2`, or the first such suffix with which a name is free.
fn suffix(name: &[u8], is_taken: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let mut suffixes = (2..).map(|number| format!("_{number}").into_bytes());
    suffixes.find(|suffix| !is_taken(&[name, suffix].concat())).expect("some name is free")
}

/// The names of an object's members.
struct NameSet<'a> {
    object: Padded<'a>,
    sorted: Vec<Cow<'a, [u8]>>,
}

impl NameSet<'_> {
    fn of(object: Padded<'_>) -> NameSet<'_> {
        let names = json::members(object).map(|member| member.name());
        let mut sorted: Vec<_> = names.take(MOST_SORTED_NAMES + 1).collect();
        sorted.sort_unstable();
        NameSet { object, sorted }
    }

    fn contains(&self, name: &[u8]) -> bool {
        match self.sorted.len() > MOST_SORTED_NAMES {
            true => json::members(self.object).any(|member| member.name() == name),
            false => self.sorted.binary_search_by(|known| known[..].cmp(name)).is_ok(),
        }
    }
}
