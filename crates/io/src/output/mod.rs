//! An output file that appears whole or not at all.

mod compress;
mod draft;
mod uncache;

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::storage::local_path;
use crate::{Error, ErrorKind, Result, system};
use compress::{Codec, Compressor};
use draft::{Care, Replacement};
use uncache::Uncacher;

/// Plain text under such a name would mislead whatever reads it next.
const OTHER_COMPRESSIONS: [&str; 14] = [
    "7z", "bgz", "bz2", "deflate", "gzip", "lz", "lz4", "lzma", "lzo", "snappy", "tgz", "xz",
    "zip", "zstd",
];

/// A file that takes its name only at [`OutputFile::commit`], so it may replace one of the inputs,
/// and a failed job leaves what was there.
///
/// An existing file keeps its permissions, a link is followed, and a device or FIFO is written in
/// place. Names that end in `.gz` or `.zst` are compressed; those of other compressions, such
/// as `.xz`, are refused.
#[derive(derive_more::Debug)]
#[debug("OutputFile({name:?})")]
pub struct OutputFile {
    file: Arc<File>,
    compressor: Option<Compressor>,
    uncacher: Uncacher,
    name: PathBuf,
    /// `None` if it is written in place.
    draft: Option<Replacement>,
}

impl OutputFile {
    /// Fails now if `path` cannot be written later.
    pub fn create(path: impl AsRef<Path>) -> Result<OutputFile> {
        let path = path.as_ref();
        let name = local_path(path).map_err(|source| failure(path, source))?.into_owned();
        let kind = extension(&name);
        if OTHER_COMPRESSIONS.contains(&&*kind) {
            let name = name.display();
            return Err(Error::usage(format_args!(
                "cannot write {name}: .{kind} is not supported; name a .gz or .zst file"
            )));
        }
        let (file, draft) = draft::open(&name).map_err(|source| failure(&name, source))?;
        let compressor = match &*kind {
            "gz" => Some(Compressor::new(Codec::Gzip)),
            "zst" => Some(Compressor::new(Codec::Zstd)),
            _ => None,
        };
        Ok(OutputFile { file: file.into(), compressor, uncacher: Uncacher::new(), name, draft })
    }

    /// Compresses on up to `threads` threads of its own, as far as they fit in `memory` bytes. The
    /// file's bytes do not depend on this. Call it before the first write.
    pub fn compress_on(mut self, threads: usize, memory: usize) -> OutputFile {
        if let Some(compressor) = &mut self.compressor {
            let fits = |&helpers: &usize| compressor.codec.memory_bytes(helpers) <= memory;
            compressor.set_helpers((2..=threads).take_while(fits).last().unwrap_or(0));
        }
        self
    }

    /// The memory that its compressor takes, which a job should set aside.
    pub fn memory_bytes(&self) -> usize {
        self.compressor.as_ref().map_or(0, |it| it.codec.memory_bytes(it.helpers))
    }

    /// True if this may replace what `input` comes from. Only another regular file is ruled out,
    /// as a pipe can be fed from anything.
    pub fn may_replace(&self, input: impl AsRef<Path>) -> bool {
        let Some(Replacement { replaced: Some(old), .. }) = &self.draft else { return false };
        !fs::metadata(input).is_ok_and(|input| {
            input.is_file() && (input.dev(), input.ino()) != (old.dev(), old.ino())
        })
    }

    /// Fails if this replaces `input` while a program has it open for writing, as a logger does.
    /// That program would go on writing to the old file, which no one could read.
    pub fn check_no_writer_of(&self, input: impl AsRef<Path>) -> Result<()> {
        let Some(Replacement { replaced: Some(old), target, .. }) = &self.draft else {
            return Ok(());
        };
        let is_replaced = |input: Metadata| (input.dev(), input.ino()) == (old.dev(), old.ino());
        let writer = match fs::metadata(input).is_ok_and(is_replaced) {
            true => fs::canonicalize(target).ok().and_then(|target| system::writer_of(&target)),
            false => None,
        };
        writer.map_or(Ok(()), |process| {
            let problem = format!(
                "process {process} has it open for writing, so it is left as it is; name another `OutputFile`"
            );
            Err(failure(&self.name, io::Error::other(problem)))
        })
    }

    /// Completes the file and gives it its name.
    pub fn commit(self) -> Result<()> {
        self.finish(Care::Usual)
    }

    /// As [`OutputFile::commit`], but first waits for the disk.
    pub fn commit_durably(self) -> Result<()> {
        self.finish(Care::Durable)
    }

    /// For a file that replaces the only copy of its input. A power cut leaves one or the other,
    /// and it fails if the input has been written to meanwhile, as that would be lost.
    pub fn commit_over_input(self) -> Result<()> {
        self.finish(Care::OverInput)
    }

    fn finish(self, care: Care) -> Result<()> {
        let published = (self.compressor.map_or(Ok(()), |it| it.finish(&self.file)))
            .and_then(|()| self.draft.map_or(Ok(()), |draft| draft.publish(&self.file, care)));
        published.map_err(|source| failure(&self.name, source))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match &mut self.compressor {
            Some(compressor) => compressor.write(bytes, &self.file),
            None => {
                (self.file.write(bytes)).inspect(|&len| self.uncacher.note_written(&self.file, len))
            }
        };
        written.map_err(|it| io::Error::new(it.kind(), Error::of_file(&self.name, it)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For asking what the file is, such as a terminal.
impl AsFd for OutputFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn extension(name: &Path) -> String {
    name.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn failure(name: &Path, source: io::Error) -> Error {
    let kind = if source.kind() == io::ErrorKind::BrokenPipe {
        ErrorKind::ClosedOutput
    } else {
        ErrorKind::Output
    };
    Error::new(kind, format_args!("cannot write {}: {source}", name.display()))
        .at(name, None)
        .caused_by(source)
}
