//! Reads regular files to their pinned length, and pipes to their end.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use hashfold_engine::Context;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use super::Pin;

const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

pub(super) fn open(path: &Path, is_stdin: bool) -> io::Result<File> {
    if is_stdin { Ok(io::stdin().as_fd().try_clone_to_owned()?.into()) } else { File::open(path) }
}

/// As [`open`], but leaves the wait for a FIFO's writer to [`Pipe`], where a failure can end it.
pub(super) fn open_stream(path: &Path, is_stdin: bool) -> io::Result<File> {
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

/// What happened to a file while the job ran.
#[derive(Debug)]
pub(crate) struct Changed(pub &'static str);

impl Display for Changed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the file {} while it was being read; run again, or on a copy", self.0)
    }
}

impl std::error::Error for Changed {}

impl From<Changed> for io::Error {
    fn from(changed: Changed) -> io::Error {
        io::Error::other(changed)
    }
}

pub(crate) struct PinnedFile {
    file: File,
    pub len: u64,
}

impl PinnedFile {
    pub(super) fn new(file: File, pin: &Pin) -> io::Result<PinnedFile> {
        pin.check(&file.metadata()?, || Ok(&file))?;
        Ok(PinnedFile { file, len: pin.len() })
    }

    /// Fills as much of `buffer` as the file has from `offset` on, and says how much that was.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        match self.file.read_exact_at(&mut buffer[..count], offset) {
            Ok(()) => Ok(count),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(Changed("shrank").into())
            }
            Err(error) => Err(error),
        }
    }

    pub fn read_from(&self, offset: u64) -> FileStream<&PinnedFile> {
        FileStream { file: self, offset }
    }
}

pub(crate) struct FileStream<F> {
    file: F,
    offset: u64,
}

impl FileStream<PinnedFile> {
    pub(super) fn new(file: PinnedFile) -> Self {
        FileStream { file, offset: 0 }
    }
}

impl<F: std::borrow::Borrow<PinnedFile>> Read for FileStream<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.borrow().read_at(self.offset, buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// A pipe, a FIFO or a device. A silent writer does not keep a failed job from ending.
pub(super) struct Pipe<'a> {
    file: File,
    context: &'a Context,
}

impl<'a> Pipe<'a> {
    pub fn new(file: File, context: &'a Context) -> Pipe<'a> {
        // A wider pipe means fewer switches between its ends; any width works.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
        Pipe { file, context }
    }
}

impl Read for Pipe<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&PATIENCE))? > 0 {
                match self.file.read(buffer) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    result => return result,
                }
            }
            self.context.check().map_err(io::Error::other)?;
        }
    }
}
