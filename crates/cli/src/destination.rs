//! Where a command's result goes.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use hashfold::{OutputFile, Result};
use hashfold_engine::Plan;
use hashfold_io::text::printable;
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::termios::tcgetwinsize;

use crate::flags::ResourceFlags;
use crate::progress::ProgressLine;

/// Threads that compress the output may take one part in this many of the budget.
const COMPRESSORS_SHARE: usize = 6;

pub struct Destination<'a> {
    target: Target,
    /// Bytes held back because they may begin a character or a CRLF. `None` unless on a terminal.
    unfinished: Option<Vec<u8>>,
    /// The progress line to hide before the first write, if the result may reach the same screen.
    progress: Option<&'a ProgressLine>,
}

enum Target {
    Stdout(File),
    File(Box<OutputFile>),
}

impl AsFd for Target {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Target::Stdout(file) => file.as_fd(),
            Target::File(file) => file.as_fd(),
        }
    }
}

/// Fails unless standard output is open for writing. Rust's `Stdout` would hide that error.
pub fn check_standard_output() -> io::Result<()> {
    match fcntl_getfl(io::stdout())? & OFlags::RWMODE {
        OFlags::RDONLY => {
            Err(io::Error::other("standard output is closed, or open only for reading"))
        }
        _ => Ok(()),
    }
}

impl<'a> Destination<'a> {
    pub fn open(
        path: Option<&Path>,
        flags: &ResourceFlags,
        progress: &'a ProgressLine,
    ) -> Result<Destination<'a>> {
        let target = match path.filter(|&path| path != "-") {
            Some(path) => {
                let (budget, file) = (flags.budget(), OutputFile::create(path)?);
                let threads = Plan::threads_in(budget, flags.resources().threads());
                Target::File(Box::new(file.compress_on(threads, budget / COMPRESSORS_SHARE)))
            }
            // A plain file, since `Stdout` would search every write for line ends and buffer it.
            None => {
                check_standard_output()?;
                Target::Stdout(io::stdout().as_fd().try_clone_to_owned()?.into())
            }
        };
        let kind = FileType::from_raw_mode(fstat(&target).map_err(io::Error::from)?.st_mode);
        let is_terminal = target.as_fd().is_terminal();
        let may_be_shown = is_terminal || matches!(kind, FileType::Fifo | FileType::Socket);
        Ok(Destination {
            target,
            unfinished: is_terminal.then(Vec::new),
            progress: may_be_shown.then_some(progress),
        })
    }

    pub fn is_terminal(&self) -> bool {
        self.unfinished.is_some()
    }

    /// The width in columns, if the destination is a terminal that reports one.
    pub fn columns(&self) -> Option<usize> {
        Some(tcgetwinsize(&self.target).ok()?.ws_col.into()).filter(|&columns| columns > 0)
    }

    pub fn memory_bytes(&self) -> usize {
        match &self.target {
            Target::Stdout(_) => 0,
            Target::File(file) => file.memory_bytes(),
        }
    }

    /// Writes bytes as they are, even to a terminal: for a chart's colours, or text already escaped.
    pub fn write_unescaped(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !bytes.is_empty() {
            self.progress.take().inspect(|progress| progress.hide());
        }
        match &mut self.target {
            Target::Stdout(file) => file.write_all(bytes),
            Target::File(file) => file.write_all(bytes),
        }
    }

    pub fn finish(mut self, inputs: impl Iterator<Item = impl AsRef<Path>>) -> Result<()> {
        if let Some(unfinished) = self.unfinished.take() {
            self.write_unescaped(printable(&unfinished).as_bytes())?;
        }
        match self.target {
            // A network file system may report a full disk only when the file is closed.
            Target::Stdout(file) => match nix::unistd::close(file) {
                Ok(()) | Err(nix::Error::EINTR) => Ok(()),
                Err(errno) => Err(io::Error::from(errno).into()),
            },
            Target::File(file) => {
                let mut is_over_input = false;
                for input in inputs.filter(|input| file.may_replace(input.as_ref())) {
                    file.check_no_writer_of(input.as_ref())?;
                    is_over_input = true;
                }
                if is_over_input { file.commit_over_input() } else { file.commit() }
            }
        }
    }
}

impl Write for Destination<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(unfinished) = &mut self.unfinished else {
            return self.write_unescaped(bytes).map(|()| bytes.len());
        };
        let bytes = &bytes[..bytes.len().min(4096)];
        let text = escape_for_terminal(unfinished, bytes);
        self.write_unescaped(text.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Spells out control characters other than tabs and line ends, so no input can steer a terminal.
fn escape_for_terminal(unfinished: &mut Vec<u8>, bytes: &[u8]) -> String {
    let mut bytes = [&unfinished[..], bytes].concat();
    let last_chunk = bytes.utf8_chunks().last();
    let held_back = if bytes.ends_with(b"\r") {
        1
    } else {
        last_chunk.map_or(0, |chunk| chunk.invalid().len())
    };
    *unfinished = bytes.split_off(bytes.len() - held_back);

    let cells =
        bytes.split_inclusive(|&byte| byte == b'\n' || byte == b'\t').map(|cell| match cell {
            [text @ .., b'\r', b'\n'] | [text @ .., b'\n'] => printable(text) + "\n",
            [text @ .., b'\t'] => printable(text) + "\t",
            text => printable(text),
        });
    cells.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_does_not_depend_on_where_writes_end() {
        let bytes = "1\tcafé\x1b]0;x\x07\r\n2\ta\rb\u{9b}茶\n".as_bytes();
        for size in 1..bytes.len() {
            let mut unfinished = Vec::new();
            let text: String = bytes
                .chunks(size)
                .map(|chunk| escape_for_terminal(&mut unfinished, chunk))
                .collect();
            assert_eq!(text, "1\tcafé\\x1b]0;x\\x07\n2\ta\\rb\\u{9b}茶\n");
        }
    }
}
