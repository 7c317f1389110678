//! Decoders that read every member to the end, and stay within a memory allowance.

use std::fmt::{self, Display};
use std::io::{self, BufRead, Read};

use liblzma::stream as xz;

use super::{Peek, Stream};
use crate::error::invalid;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Read buffers, and the start of a record that waits for its end.
const BUFFER_BYTES: usize = 64 * KIB;

/// In the order of their need for memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Compression {
    Gzip,
    Bzip2,
    /// zstd or lz4. A file of either may begin with the same skippable frame.
    Frames,
    Xz,
}

/// A stream needs this many bytes to decode, and was allowed fewer.
#[derive(Debug)]
pub(crate) struct NeedsMemory(pub usize);

impl Display for NeedsMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "decompressing takes {}", crate::Size(self.0))
    }
}

impl std::error::Error for NeedsMemory {}

impl Compression {
    /// What the format's standard levels need at most.
    pub fn usual_bytes(self) -> usize {
        BUFFER_BYTES
            + match self {
                Compression::Gzip => 96 * KIB,
                Compression::Bzip2 => 3700 * KIB,
                Compression::Frames => 13 * MIB,
                Compression::Xz => 66 * MIB,
            }
    }

    pub fn most_bytes(self) -> usize {
        if self <= Compression::Bzip2 { self.usual_bytes() } else { usize::MAX }
    }

    pub fn decoder<'a>(self, source: Peek<'a>, allowed: usize) -> io::Result<Stream<'a>> {
        if self <= Compression::Bzip2 {
            afford(self.usual_bytes() - BUFFER_BYTES, allowed)?;
        }
        Ok(Box::new(Explained(match self {
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
            Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(source)),
            Compression::Frames => {
                Box::new(Frames { frame: Some(Frame::Between(source)), allowed })
            }
            Compression::Xz => {
                let limit = allowed.saturating_sub(BUFFER_BYTES) as u64;
                Box::new(Xz {
                    source,
                    stream: xz::Stream::new_stream_decoder(limit, xz::CONCATENATED)?,
                    ended: false,
                })
            }
        })))
    }
}

fn afford(needed: usize, allowed: usize) -> io::Result<()> {
    let needed = needed.saturating_add(BUFFER_BYTES);
    if needed <= allowed { Ok(()) } else { Err(io::Error::other(NeedsMemory(needed))) }
}

/// Puts a decoder's complaints in users' terms.
struct Explained<'a>(Stream<'a>);

impl Read for Explained<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        self.0.read(target).map_err(|error| {
            let is_ours = error.get_ref().is_some_and(|inner| {
                inner.is::<NeedsMemory>() || inner.is::<super::file::Changed>()
            });
            if is_ours || error.raw_os_error().is_some() {
                return error;
            }
            invalid(format_args!(
                "the compressed data is cut short or damaged ({error}); fetch the file again"
            ))
        })
    }
}

struct Frames<'a> {
    /// `None` after an error.
    frame: Option<Frame<'a>>,
    allowed: usize,
}

enum Frame<'a> {
    Between(Peek<'a>),
    Zstd(zstd::Decoder<'static, Peek<'a>>),
    Lz4(Box<lz4_flex::frame::FrameDecoder<Peek<'a>>>),
}

impl Read for Frames<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = match &mut self.frame {
                Some(Frame::Between(source)) => match source.fill_buf()? {
                    [] => return Ok(0),
                    _ => 0,
                },
                Some(Frame::Zstd(decoder)) => decoder.read(target)?,
                Some(Frame::Lz4(decoder)) => decoder.read(target)?,
                None => return Err(invalid("an earlier frame failed")),
            };
            if count > 0 || target.is_empty() {
                return Ok(count);
            }
            self.frame = Some(match self.frame.take().expect("there was a frame") {
                Frame::Between(source) => begin_frame(source, self.allowed)?,
                Frame::Zstd(decoder) => Frame::Between(decoder.finish()),
                Frame::Lz4(decoder) => Frame::Between(decoder.into_inner()),
            });
        }
    }
}

fn begin_frame(mut source: Peek<'_>, allowed: usize) -> io::Result<Frame<'_>> {
    const LONGEST_HEADER: usize = 18;
    let header = source.peek(LONGEST_HEADER)?;
    let lz4 = |source| Frame::Lz4(Box::new(lz4_flex::frame::FrameDecoder::new(source)));
    match *header {
        [0x28, 0xb5, 0x2f, 0xfd, flags, window, ..] => {
            // RFC 8878, 3.1.1.1. A frame of a single segment has its content for a window.
            let content = zstd::zstd_safe::get_frame_content_size(header).map_err(invalid)?;
            let window = if flags & 0x20 == 0 {
                (8 + u64::from(window & 7)) << (7 + (window >> 3))
            } else {
                u64::MAX
            };
            let held = window.min(content.unwrap_or(u64::MAX)).try_into().unwrap_or(usize::MAX);
            afford(held.saturating_add(3 * held.min(128 * KIB) + 100 * KIB), allowed)?;
            let mut decoder = zstd::Decoder::with_buffer(source)?.single_frame();
            decoder.window_log_max(31)?;
            Ok(Frame::Zstd(decoder))
        }
        [0x04, 0x22, 0x4d, 0x18, flags, sizes, ..] => {
            let (block, linked) = (256 << (2 * (sizes >> 4 & 7)), flags & 0x20 == 0);
            afford(if linked { 3 * block + 64 * KIB } else { 2 * block }, allowed)?;
            Ok(lz4(source))
        }
        [0x02, 0x21, 0x4c, 0x18, ..] => afford(17 * MIB, allowed).map(|()| lz4(source)),
        [0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, ..] => {
            let len = 8 + u64::from(u32::from_le_bytes([a, b, c, d]));
            if io::copy(&mut source.by_ref().take(len), &mut io::sink())? < len {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Ok(Frame::Between(source))
        }
        _ => Err(invalid("no frame begins here")),
    }
}

/// The library's own reader hides the stream, which alone can tell how much memory it needs.
struct Xz<'a> {
    source: Peek<'a>,
    stream: xz::Stream,
    ended: bool,
}

impl Read for Xz<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        while !self.ended && !target.is_empty() {
            let bytes = self.source.fill_buf()?;
            let action = if bytes.is_empty() { xz::Action::Finish } else { xz::Action::Run };
            let before = (self.stream.total_in(), self.stream.total_out());
            let status = self.stream.process(bytes, target, action);
            self.source.consume((self.stream.total_in() - before.0) as usize);
            match status {
                Ok(xz::Status::StreamEnd) => self.ended = true,
                Ok(xz::Status::MemNeeded) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(_) => {}
                Err(xz::Error::MemLimit) => {
                    let mut limits = (1..).map(|steps| steps * 256 * KIB);
                    let needed =
                        limits.find(|&limit| self.stream.set_memlimit(limit as u64).is_ok());
                    afford(needed.expect("some limit is enough"), 0)?;
                }
                Err(error) => return Err(error.into()),
            }
            if self.stream.total_out() > before.1 {
                return Ok((self.stream.total_out() - before.1) as usize);
            }
        }
        Ok(0)
    }
}
