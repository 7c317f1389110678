//! Reads regular files to their pinned length, and pipes to their end.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use hashfold_engine::Context;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use crate::error::Changed;

const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

pub(crate) fn open(path: &Path, is_stdin: bool) -> io::Result<File> {
    if is_stdin { Ok(io::stdin().as_fd().try_clone_to_owned()?.into()) } else { File::open(path) }
}

/// As [`open`], but leaves the wait for a FIFO's writer to [`Pipe`], where a failure can end it.
fn open_stream(path: &Path, is_stdin: bool) -> io::Result<File> {
    // Other systems report the end of a FIFO that has had no writer yet.
    if is_stdin || !cfg!(target_os = "linux") {
        return open(path, is_stdin);
    }
    Ok(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?
        .into())
}

/// The first bytes in a pipe, which stay there. `None` if it is no pipe, or they are slow to come.
#[cfg(target_os = "linux")]
pub(super) fn peek_pipe<const N: usize>(pipe: &File) -> Option<[u8; N]> {
    let ((mut copy, writer), mut head) = (io::pipe().ok()?, [0; N]);
    poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&PATIENCE)).ok()?;
    rustix::pipe::tee(pipe, &writer, N, rustix::pipe::SpliceFlags::NONBLOCK).ok()?;
    drop(writer);
    copy.read_exact(&mut head).ok().map(|()| head)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn peek_pipe<const N: usize>(_pipe: &File) -> Option<[u8; N]> {
    None
}

/// The stretch of a file that a job reads. Offsets count from its start, which [`Read`] moves on.
pub(crate) struct PinnedFile {
    file: Arc<File>,
    start: u64,
    pub len: u64,
}

impl PinnedFile {
    pub fn new(file: Arc<File>, range: Range<u64>) -> PinnedFile {
        PinnedFile { file, start: range.start, len: range.end.saturating_sub(range.start) }
    }

    /// Fills as much of `buffer` as the file has from `offset` on, and says how much that was.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        match self.file.read_exact_at(&mut buffer[..count], self.start + offset) {
            Ok(()) => Ok(count),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(Changed("shrank").into())
            }
            Err(error) => Err(error),
        }
    }

    pub fn read_from(&self, offset: u64) -> PinnedFile {
        PinnedFile::new(self.file.clone(), self.start + offset..self.start + self.len)
    }
}

impl Read for PinnedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.read_at(0, buffer)?;
        (self.start, self.len) = (self.start + count as u64, self.len - count as u64);
        Ok(count)
    }
}

/// A pipe, a FIFO or a device. A silent writer does not keep a failed job from ending.
pub(crate) struct Pipe<'a> {
    file: File,
    context: &'a Context,
    /// On macOS, `poll` does not report that the last writer of a named FIFO has gone.
    is_end_unreported: bool,
}

impl<'a> Pipe<'a> {
    pub fn open(path: &Path, is_stdin: bool, context: &'a Context) -> io::Result<Pipe<'a>> {
        let file = open_stream(path, is_stdin)?;
        // A wider pipe means fewer switches between its ends; any width works.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
        let is_named_fifo = |it: Metadata| it.file_type().is_fifo() && it.nlink() > 0;
        let is_end_unreported = !cfg!(target_os = "linux") && is_named_fifo(file.metadata()?);
        // Standard input shares its flags with other programs.
        if is_end_unreported && !is_stdin {
            rustix::io::ioctl_fionbio(&file, true)?;
        }
        Ok(Pipe { file, context, is_end_unreported })
    }
}

impl Read for Pipe<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let ready = poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&PATIENCE))?;
            if ready > 0 || self.is_end_unreported {
                match self.file.read(buffer) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    result => return result,
                }
            }
            self.context.check().map_err(io::Error::other)?;
        }
    }
}

pub(crate) fn count_terminators(reader: impl Read, terminator: u8) -> io::Result<u64> {
    let (mut reader, mut lines) = (BufReader::with_capacity(32 << 10, reader), 0);
    loop {
        let bytes = reader.fill_buf()?;
        let len = bytes.len();
        if len == 0 {
            return Ok(lines);
        }
        lines += memchr::memchr_iter(terminator, bytes).count() as u64;
        reader.consume(len);
    }
}
