use std::io;
use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use temporary files in {}: {source}", dir.display())]
    Spill { dir: PathBuf, source: io::Error },
    #[error("the system refused {bytes} bytes of memory: {source}")]
    Memory { bytes: usize, source: io::Error },
    /// A fault of hashfold's own, since the plan leaves room for all that a job needs.
    #[error("a step needs {wanted} bytes of the budget, and only {left} are left for it")]
    Overdrawn { wanted: usize, left: usize },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    #[error("a count is past the limit of {}", u64::MAX)]
    Overflow,
    /// Another worker failed. [`Context::run`](crate::Engine::run) reports that failure instead.
    #[error("the job was stopped")]
    Stopped,
    #[error("the job was cancelled")]
    Cancelled,
}
