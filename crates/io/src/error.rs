use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

use crate::text::printable;

/// The result of anything that hashfold does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job failed. It displays as one line with the file, the line and the remedy, as far as
/// they are known, and without control characters.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    file: Option<PathBuf>,
    line: Option<u64>,
    source: Option<io::Error>,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The settings are wrong, whatever the input.
    Usage,
    /// An input cannot be read, or holds what the job cannot take.
    Input,
    /// The output cannot be written.
    Output,
    /// The output is a pipe whose reader has left.
    ClosedOutput,
    /// Memory, threads or temporary space ran out or failed.
    Resources,
    /// [`Job::check_order`](../hashfold/struct.Job.html#method.check_order) has found a record out of order.
    Disorder,
    /// The caller cancelled the job.
    Cancelled,
}

impl Error {
    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file or folder at fault, by the name that the job was given. Standard input is `-`.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The line of that file, counted from 1.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }
}

/// For hashfold's own crates.
#[doc(hidden)]
impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Error {
        let message = printable(message.to_string().as_bytes());
        Error(Box::new(Details { kind, message, file: None, line: None, source: None }))
    }

    pub fn usage(message: impl Display) -> Error {
        Error::new(ErrorKind::Usage, message)
    }

    pub fn input(file: impl AsRef<Path>, line: Option<u64>, problem: impl Display) -> Error {
        let (file, shown_line) = (file.as_ref(), line.map(|line| format!(":{line}")));
        let name = printable(file.as_os_str().as_encoded_bytes());
        let message = format_args!("{name}{}: {problem}", shown_line.unwrap_or_default());
        Error::new(ErrorKind::Input, message).at(file, line)
    }

    pub fn of_file(file: impl AsRef<Path>, source: io::Error) -> Error {
        Error::input(file, None, &source).caused_by(source)
    }

    /// Records a place that the message already names.
    pub fn at(mut self, file: &Path, line: Option<u64>) -> Error {
        (self.0.file, self.0.line) = (Some(file.into()), line);
        self
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Error {
        self.0.kind = kind;
        self
    }

    /// Records a cause that the message already describes.
    pub fn caused_by(mut self, source: io::Error) -> Error {
        self.0.source = Some(source);
        self
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    /// The [`io::Error`] behind a failure of the system, a reader, a writer or a callback.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_ref()?)
    }
}

impl From<hashfold_engine::Error> for Error {
    fn from(error: hashfold_engine::Error) -> Error {
        use ErrorKind::{ClosedOutput, Input, Resources};
        use hashfold_engine::Error::*;
        let message = error.to_string();
        let new = |kind, remedy| Error::new(kind, format_args!("{message}{remedy}"));
        match error {
            Output(source) => {
                let is_closed = source.kind() == io::ErrorKind::BrokenPipe;
                let mut error = new(if is_closed { ClosedOutput } else { ErrorKind::Output }, "");
                let inner = source.get_ref().and_then(|inner| inner.downcast_ref::<Error>());
                error.0.file = inner.and_then(|inner| inner.0.file.clone());
                error.caused_by(source)
            }
            Overflow => new(Input, ""),
            Spill { dir, source } => new(Resources, "; name another folder with `Job::temp_dir`")
                .at(&dir, None)
                .caused_by(source),
            Memory { source, .. } => new(Resources, "; lower `Job::memory`").caused_by(source),
            Thread(source) => new(Resources, "; lower `Job::threads`").caused_by(source),
            Overdrawn { .. } => {
                new(Resources, "; this is a bug, which a larger `Job::memory` avoids")
            }
            Stopped => new(Resources, ""),
            Cancelled => new(ErrorKind::Cancelled, ""),
        }
    }
}

/// An I/O error on its own is taken to be the output's, as those of inputs carry a name.
impl From<io::Error> for Error {
    fn from(source: io::Error) -> Error {
        hashfold_engine::Error::Output(source).into()
    }
}

/// The error of a reader that finds fault with its bytes.
pub(crate) fn invalid(problem: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

/// What happened to a file while the job ran.
#[derive(Debug, thiserror::Error)]
#[error("the file {0} while it was being read; run again, or on a copy")]
pub(crate) struct Changed(pub &'static str);

impl From<Changed> for io::Error {
    fn from(changed: Changed) -> io::Error {
        io::Error::other(changed)
    }
}
