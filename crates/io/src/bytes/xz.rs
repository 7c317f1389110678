//! Decodes xz streams.

use std::io::{self, BufRead, Read};

use hashfold_engine::serial::with_helpers;
use liblzma::stream as xz;

use super::Peek;
use super::compression::{BUFFER_BYTES, check_memory};
use crate::pipeline::STACK_BYTES;

/// `liblzma`'s own reader hides the stream, which alone can tell how much memory it needs.
pub(super) struct Xz<'a> {
    source: Peek<'a>,
    /// `None` between streams.
    stream: Option<xz::Stream>,
    threads: u32,
    /// The memory for any block, and for blocks that are decoded side by side.
    limits: [u64; 2],
}

impl<'a> Xz<'a> {
    /// Blocks that tell their sizes are decoded on threads of the library's own.
    pub fn new(source: Peek<'a>, allowed: usize, threads: usize) -> Xz<'a> {
        let limit = allowed.saturating_sub(BUFFER_BYTES);
        let shared = if threads > 1 { limit.saturating_sub(threads * STACK_BYTES) } else { 0 };
        Xz { source, stream: None, threads: threads as u32, limits: [limit as u64, shared as u64] }
    }

    /// Passes over the padding after a stream, and returns true if more follows.
    fn has_more(&mut self) -> io::Result<bool> {
        while self.source.peek(4)?.starts_with(&[0; 4]) {
            self.source.consume(4);
        }
        Ok(!self.source.buffered().is_empty())
    }
}

impl Read for Xz<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        while !target.is_empty() && (self.stream.is_some() || self.has_more()?) {
            let [limit, shared] = self.limits;
            let stream = match &mut self.stream {
                Some(stream) => stream,
                None => {
                    let mut builder = xz::MtStreamBuilder::new();
                    builder.threads(self.threads).memlimit_stop(limit).memlimit_threading(shared);
                    self.stream.insert(builder.decoder()?)
                }
            };
            let bytes = self.source.fill_buf()?;
            let action = if bytes.is_empty() { xz::Action::Finish } else { xz::Action::Run };
            let before = (stream.total_in(), stream.total_out());
            let status = with_helpers(|| stream.process(bytes, target, action));
            self.source.consume((stream.total_in() - before.0) as usize);
            let count = (stream.total_out() - before.1) as usize;
            match status {
                Ok(xz::Status::StreamEnd) => self.stream = None,
                Ok(xz::Status::MemNeeded) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(_) => {}
                Err(xz::Error::MemLimit) => check_memory(needed_by(stream), 0)?,
                Err(error) => return Err(error.into()),
            }
            if count > 0 {
                return Ok(count);
            }
        }
        Ok(0)
    }
}

/// The least limit under which a stream that has met its limit goes on.
fn needed_by(stream: &mut xz::Stream) -> usize {
    let is_enough = |&limit: &usize| {
        stream.set_memlimit(limit as u64).is_ok()
            && stream.process(&[], &mut [], xz::Action::Run) != Err(xz::Error::MemLimit)
    };
    (1..).map(|steps| steps << 18).find(is_enough).expect("some limit is enough")
}
