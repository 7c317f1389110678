use std::fmt::{self, Display};
use std::io;

/// The result of anything that hashfold does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job failed. It displays as one line with the file, the line and the remedy, as far as
/// they are known, and without control characters.
#[derive(Debug)]
pub struct Error(Box<(ErrorKind, String)>);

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
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Display) -> Error {
        Error(Box::new((kind, crate::text::printable(message.to_string().as_bytes()))))
    }

    #[doc(hidden)]
    pub fn usage(message: impl Display) -> Error {
        Error::new(ErrorKind::Usage, message)
    }

    #[doc(hidden)]
    pub fn input(name: impl Display, line: Option<u64>, problem: impl Display) -> Error {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        Error::new(ErrorKind::Input, format_args!("{name}{line}: {problem}"))
    }

    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

impl From<hashfold_engine::Error> for Error {
    fn from(error: hashfold_engine::Error) -> Error {
        use hashfold_engine::Error::*;
        let (kind, remedy) = match &error {
            Output(source) if source.kind() == io::ErrorKind::BrokenPipe => {
                (ErrorKind::ClosedOutput, "")
            }
            Output(_) => (ErrorKind::Output, ""),
            Overflow => (ErrorKind::Input, ""),
            Spill { .. } => (ErrorKind::Resources, "; name another folder with --temp-dir"),
            Memory { .. } => (ErrorKind::Resources, "; lower --memory"),
            Thread(_) => (ErrorKind::Resources, "; lower --threads"),
            Stopped => (ErrorKind::Resources, ""),
        };
        Error::new(kind, format_args!("{error}{remedy}"))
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
