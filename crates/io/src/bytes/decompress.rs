//! Chooses the decoder that suits a format, the memory and the threads, and words its errors.

use std::io::{self, Read};

use super::bzip2::{self, ParallelBzip2};
use super::compression::{Compression, NeedsMemory};
use super::members::{self, ParallelMembers};
use super::xz::Xz;
use super::{Peek, Stream, read_some};
use crate::error::invalid;
use crate::pipeline::{STACK_BYTES, jobs_for};

impl Compression {
    /// The most memory that is of use with this many threads.
    pub fn most_bytes(self, threads: usize) -> usize {
        match self {
            Compression::Frames | Compression::Xz | Compression::WideFrames(_) => usize::MAX,
            Compression::Bzip2 => self.usual_bytes() + bzip2::memory_bytes(helpers_in(threads)),
            Compression::Bgzf if threads > 1 => {
                (jobs_for(threads) + 1) * members::LEAST_JOB_BYTES + threads * STACK_BYTES
            }
            _ => self.usual_bytes(),
        }
    }

    /// Decodes on as many of `threads` as the format and the `allowed` memory let it. With none,
    /// it reads no further ahead than it must.
    pub fn decoder<'a>(
        self,
        source: Peek<'a>,
        allowed: usize,
        threads: usize,
    ) -> io::Result<Stream<'a>> {
        let source = source.through(TaggedSource);
        let fits = |&helpers: &usize| self.usual_bytes() + bzip2::memory_bytes(helpers) <= allowed;
        let decoder: io::Result<Stream<'a>> = match self {
            Compression::Bzip2
                if let Some(helpers) = (1..=threads).map(helpers_in).take_while(fits).last() =>
            {
                Ok(Box::new(ParallelBzip2::new(source, helpers)))
            }
            Compression::Bgzf | Compression::Frames | Compression::WideFrames(_) if threads > 1 => {
                ParallelMembers::new(self, source, allowed, threads).map(|it| Box::new(it) as _)
            }
            Compression::Xz => Ok(Box::new(Xz::new(source, allowed, threads.max(1)))),
            _ => self.serial_decoder(source, allowed),
        };
        Ok(Box::new(Reworded(decoder.map_err(reworded)?)))
    }
}

/// A single thread needs no helper.
fn helpers_in(threads: usize) -> usize {
    if threads > 1 { threads } else { 0 }
}

/// Tags read errors, so that no decoder takes one for the end of the data or for damage.
struct TaggedSource<'a>(Stream<'a>);

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct SourceError(io::Error);

impl Read for TaggedSource<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        read_some(&mut self.0, target).map_err(|error| io::Error::other(SourceError(error)))
    }
}

/// Rewords a decoder's errors for users, and passes on those of its [`TaggedSource`] unchanged.
struct Reworded<'a>(Stream<'a>);

impl Read for Reworded<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        self.0.read(target).map_err(reworded)
    }
}

fn reworded(error: io::Error) -> io::Error {
    match error.downcast() {
        Ok(SourceError(error)) => error,
        Err(error) if error.get_ref().is_some_and(|inner| inner.is::<NeedsMemory>()) => error,
        Err(error) => invalid(format_args!(
            "the compressed data is cut short or damaged ({error}); test the file with the tool that made it"
        )),
    }
}
