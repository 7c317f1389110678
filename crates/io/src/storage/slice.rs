use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use flate2::CrcReader;
use serde::{Deserialize, Serialize};

use super::{Location, StoredFile, resolve};
use crate::blocks::count_terminators;
use crate::bytes::{Changed, HEAD_BYTES, is_plain};
use crate::records::{InputFormat, Layout, Syntax, json};

/// An input that is read as a stream: a file, or some of its lines.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileSlice {
    pub name: String,
    /// The only version that may be read.
    pub version: Option<String>,
    /// `None` for all of it.
    pub range: Option<Range<u64>>,
    /// Whether it is known to need no decompressing or decoding.
    pub is_plain: bool,
    /// The CRC-32 that each reading to its end must find. Its clones share it.
    #[serde(skip)]
    checksum: Option<Arc<OnceLock<u32>>>,
}

/// Fails at its end if its checksum is not that of an earlier reading.
struct Checked<R>(CrcReader<R>, Arc<OnceLock<u32>>);

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (len, sum) = (self.0.read(buffer)?, self.0.crc().sum());
        if len == 0 && !buffer.is_empty() && *self.1.get_or_init(|| sum) != sum {
            return Err(Changed("changed").into());
        }
        Ok(len)
    }
}

impl FileSlice {
    pub fn whole(name: String) -> FileSlice {
        FileSlice { name, version: None, range: None, is_plain: false, checksum: None }
    }

    /// The same part, which must give the same bytes at each reading, and have `checksum` if that
    /// is known. A file's version misses an edit that keeps its length and its modification time.
    pub fn checked(self, checksum: Option<u32>) -> FileSlice {
        FileSlice {
            checksum: Some(Arc::new(checksum.map(OnceLock::from).unwrap_or_default())),
            ..self
        }
    }

    /// That of a [checked](Part::checked) part which has been read to its end.
    pub fn checksum(&self) -> Option<u32> {
        self.checksum.as_ref()?.get().copied()
    }

    pub(crate) fn open(&self) -> io::Result<StoredFile> {
        let location = Location::new(resolve(self.name.as_ref())?);
        let opened = location.open().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if Location::is_in_s3(location.path()) => io::Error::new(
                error.kind(),
                format!("{error}; name each object, since prefixes and wildcards are not expanded"),
            ),
            _ => error,
        })?;
        if self.version.as_ref().is_some_and(|version| *version != opened.version) {
            return Err(Changed("changed").into());
        }
        Ok(opened)
    }

    /// The same part, of the version that the file has now.
    pub fn pinned(&self) -> io::Result<FileSlice> {
        Ok(FileSlice { version: Some(self.open()?.version), ..self.clone() })
    }

    /// Pins a whole file, and cuts it after the record in which each `size` bytes end, if it can.
    pub fn cut(&self, syntax: &Syntax, size: u64) -> io::Result<Vec<FileSlice>> {
        let (opened, mut head) = (self.open()?, Vec::new());
        opened.read(0..opened.len.min(json::HEAD_BYTES as u64)).read_to_end(&mut head)?;
        let is_plain = is_plain(&head[..head.len().min(HEAD_BYTES)], self.name.as_ref(), syntax)?;
        let can_cut = is_plain
            && match syntax.format {
                InputFormat::Lines => true,
                // A line end may lie within quotes.
                InputFormat::Table(_) => false,
                InputFormat::Json { wants_members } => {
                    json::layout_of(&head, wants_members) != Some(Layout::JsonArray)
                }
            };
        let (mut parts, mut start) = (Vec::new(), 0u64);
        while start < opened.len || parts.is_empty() {
            let mut end =
                if can_cut { start.saturating_add(size).min(opened.len) } else { opened.len };
            let mut rest = BufReader::new(opened.read(end..opened.len));
            end += match syntax.format {
                InputFormat::Json { .. } => json::skip_to_record(rest)?,
                _ => rest.skip_until(syntax.terminator)? as u64,
            };
            let version = Some(opened.version.clone());
            parts.push(FileSlice {
                name: self.name.clone(),
                version,
                range: Some(start..end),
                is_plain,
                checksum: None,
            });
            start = end;
        }
        Ok(parts)
    }

    pub(crate) fn start(&self) -> u64 {
        self.range.as_ref().map_or(0, |range| range.start)
    }

    pub(crate) fn read(&self) -> io::Result<Box<dyn Read + Send>> {
        let opened = self.open()?;
        let bytes = opened.read(self.range.clone().unwrap_or(0..opened.len));
        Ok(match &self.checksum {
            Some(checksum) => Box::new(Checked(CrcReader::new(bytes), checksum.clone())),
            None => bytes,
        })
    }

    /// Reads all before it, so this is for errors alone.
    pub(crate) fn lines_before(&self, terminator: u8) -> io::Result<u64> {
        count_terminators(self.open()?.read(0..self.start()), terminator)
    }
}
