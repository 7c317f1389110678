//! An input that is named in a cluster's plan, or lies in S3.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::bytes::{HEAD_BYTES, Pin, Scope, count_terminators, is_plain};
use crate::error::Changed;
use crate::records::{InputFormat, Layout, Syntax, json};
use crate::storage::{Location, StoredFile, resolve};

/// A file or an object, or some of its records.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileSlice {
    pub name: String,
    /// The only version that may be read, once it has been pinned: a pin's tag, or an ETag.
    version: Option<String>,
    /// `None` for all of it.
    pub range: Option<Range<u64>>,
    /// True if it is known to need no decompressing or decoding.
    pub is_plain: bool,
}

impl FileSlice {
    pub fn whole(name: String) -> FileSlice {
        FileSlice { name, version: None, range: None, is_plain: false }
    }

    /// Returns it with its pin and its version. Fails if it has been pinned, and has changed since.
    pub(crate) fn open(&self, syntax: &Syntax) -> io::Result<(StoredFile, Pin, String)> {
        let location = Location::new(resolve(self.name.as_ref())?);
        let stored = location.open().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if Location::is_in_s3(location.path()) => io::Error::new(
                error.kind(),
                format!("{error}; name each object, since prefixes and wildcards are not expanded"),
            ),
            _ => error,
        })?;
        let (pin, version) = match stored.file() {
            Some(file) => Pin::of_file(file, location.path(), syntax, Scope::Cluster)
                .map(|pin| (pin, pin.tag()))?,
            None => (Pin::stream(self.is_plain), stored.etag().into()),
        };
        if self.version.as_ref().is_some_and(|pinned| *pinned != version) {
            return Err(Changed("changed").into());
        }
        Ok((stored, pin, version))
    }

    /// Pins a whole file, and cuts it after the record in which each `size` bytes end, if it can.
    pub fn cut(&self, syntax: &Syntax, input: usize, size: u64) -> io::Result<Vec<FileSlice>> {
        let ((stored, _, version), mut head) = (self.open(syntax)?, Vec::new());
        stored.read(0..stored.len.min(json::HEAD_BYTES as u64)).read_to_end(&mut head)?;
        let is_plain = is_plain(&head[..head.len().min(HEAD_BYTES)], self.name.as_ref(), syntax)?;
        let can_cut = is_plain
            && match *syntax.format_of(input) {
                InputFormat::Lines => true,
                // A line end may lie within quotes.
                InputFormat::Table(_) => false,
                InputFormat::Json { wants_members } => {
                    json::layout_of(&head, wants_members) != Some(Layout::JsonArray)
                }
            };
        let (mut slices, mut start) = (Vec::new(), 0u64);
        while start < stored.len || slices.is_empty() {
            let mut end =
                if can_cut { start.saturating_add(size).min(stored.len) } else { stored.len };
            let mut rest = BufReader::new(stored.read(end..stored.len));
            end += match *syntax.format_of(input) {
                InputFormat::Json { .. } => json::skip_to_record(rest)?,
                _ => rest.skip_until(syntax.terminator)? as u64,
            };
            let (name, version) = (self.name.clone(), Some(version.clone()));
            slices.push(FileSlice { name, version, range: Some(start..end), is_plain });
            start = end;
        }
        Ok(slices)
    }

    pub(crate) fn start(&self) -> u64 {
        self.range.as_ref().map_or(0, |range| range.start)
    }

    pub(crate) fn read(&self, syntax: &Syntax) -> io::Result<Box<dyn Read + Send>> {
        let (stored, ..) = self.open(syntax)?;
        Ok(stored.read(self.range.clone().unwrap_or(0..stored.len)))
    }

    /// Reads all before it, so this is for errors alone.
    pub(crate) fn lines_before(&self, syntax: &Syntax) -> io::Result<u64> {
        count_terminators(self.open(syntax)?.0.read(0..self.start()), syntax.terminator)
    }
}
