//! Decoders that read concatenated streams to the end, within a memory allowance.

use std::io::{self, BufRead, Read};

use ::bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;

use super::bzip2::{self, ParallelBzip2};
use super::members::{self, ParallelMembers};
use super::xz::Xz;
use super::{Peek, Stream, read_some};
use crate::error::invalid;
use crate::pipeline::{STACK_BYTES, jobs_for};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Room for read buffers and an unfinished record.
pub(super) const BUFFER_BYTES: usize = 64 * KIB;

/// In ascending order of memory use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Compression {
    Gzip,
    /// gzip in small members that tell their lengths.
    Bgzf,
    Bzip2,
    /// zstd or lz4. A file of either may begin with the same skippable frame.
    Frames,
    Xz,
    /// zstd whose first frame has a larger window than the standard levels give.
    WideFrames,
}

/// A stream needs this many bytes to decode, and was allowed fewer.
#[derive(Debug, thiserror::Error)]
#[error("decompressing takes {}", crate::Size(*.0))]
pub(crate) struct NeedsMemory(pub usize);

impl Compression {
    /// The most memory that the format's standard levels need.
    pub fn usual_bytes(self) -> usize {
        BUFFER_BYTES
            + match self {
                Compression::Gzip | Compression::Bgzf => 96 * KIB,
                Compression::Bzip2 => 3700 * KIB,
                Compression::Frames => 13 * MIB,
                Compression::Xz => 66 * MIB,
                Compression::WideFrames => 2 << 30,
            }
    }

    /// The most that is of use with this many threads.
    pub fn most_bytes(self, threads: usize) -> usize {
        match self {
            Compression::Frames | Compression::Xz | Compression::WideFrames => usize::MAX,
            Compression::Bzip2 => self.usual_bytes() + bzip2::memory_bytes(helpers_in(threads)),
            Compression::Bgzf if threads > 1 => {
                (jobs_for(threads) + 1) * members::LEAST_JOB_BYTES + threads * STACK_BYTES
            }
            _ => self.usual_bytes(),
        }
    }

    /// True if decoding takes far longer than writing the text to a disk and reading it back.
    pub fn is_slow(self) -> bool {
        matches!(self, Compression::Bzip2 | Compression::Xz)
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
            Compression::Bgzf | Compression::Frames | Compression::WideFrames if threads > 1 => {
                ParallelMembers::new(self, source, allowed, threads).map(|it| Box::new(it) as _)
            }
            Compression::Xz => Ok(Box::new(Xz::new(source, allowed, threads.max(1)))),
            _ => self.serial_decoder(source, allowed),
        };
        Ok(Box::new(Reworded(decoder.map_err(reworded)?)))
    }

    pub(super) fn serial_decoder<'a>(
        self,
        source: Peek<'a>,
        allowed: usize,
    ) -> io::Result<Stream<'a>> {
        if self <= Compression::Bzip2 {
            check_memory(self.usual_bytes() - BUFFER_BYTES, allowed)?;
        }
        Ok(match self {
            Compression::Gzip | Compression::Bgzf => Box::new(Members(GzDecoder::new(source))),
            Compression::Bzip2 => Box::new(Members(BzDecoder::new(source))),
            Compression::Frames | Compression::WideFrames => {
                Box::new(ZstdOrLz4 { frame: Some(FrameState::Between(source)), allowed })
            }
            Compression::Xz => Box::new(Xz::new(source, allowed, 1)),
        })
    }
}

/// A single thread needs no helper.
fn helpers_in(threads: usize) -> usize {
    if threads > 1 { threads } else { 0 }
}

pub(super) fn check_memory(needed: usize, allowed: usize) -> io::Result<()> {
    let needed = needed.saturating_add(BUFFER_BYTES);
    if needed <= allowed { Ok(()) } else { Err(io::Error::other(NeedsMemory(needed))) }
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

/// The decoder of one member of a gzip or bzip2 file.
trait Member<'a>: Read {
    fn source(&mut self) -> &mut Peek<'a>;

    fn restart(&mut self);

    fn take_source(&mut self) -> Peek<'a> {
        std::mem::replace(self.source(), Peek::new(Box::new(io::empty())))
    }
}

impl<'a> Member<'a> for GzDecoder<Peek<'a>> {
    fn source(&mut self) -> &mut Peek<'a> {
        self.get_mut()
    }

    fn restart(&mut self) {
        let source = self.take_source();
        self.reset(source);
    }
}

impl<'a> Member<'a> for BzDecoder<Peek<'a>> {
    fn source(&mut self) -> &mut Peek<'a> {
        self.get_mut()
    }

    fn restart(&mut self) {
        *self = BzDecoder::new(self.take_source());
    }
}

struct Members<M>(M);

impl<'a, M: Member<'a>> Read for Members<M> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(target)?;
            if count > 0 || target.is_empty() || !has_more_than_padding(self.0.source())? {
                return Ok(count);
            }
            self.0.restart();
        }
    }
}

/// Tools that write whole blocks pad the last with zeros, which gzip and bzip2 ignore.
pub(super) fn has_more_than_padding(source: &mut Peek<'_>) -> io::Result<bool> {
    if source.fill_buf()?.first().is_some_and(|&byte| byte != 0) {
        return Ok(true);
    }
    source.bytes().try_for_each(|byte| match byte? {
        0 => Ok(()),
        _ => Err(invalid("there is more after its end")),
    })?;
    Ok(false)
}

struct ZstdOrLz4<'a> {
    /// `None` after an error.
    frame: Option<FrameState<'a>>,
    allowed: usize,
}

enum FrameState<'a> {
    Between(Peek<'a>),
    Zstd(zstd::Decoder<'static, Peek<'a>>),
    Lz4(Box<lz4_flex::frame::FrameDecoder<Peek<'a>>>),
    LegacyLz4(LegacyLz4<'a>),
}

impl Read for ZstdOrLz4<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = match &mut self.frame {
                Some(FrameState::Between(source)) => match source.fill_buf()? {
                    [] => return Ok(0),
                    _ => 0,
                },
                Some(FrameState::Zstd(decoder)) => decoder.read(target)?,
                Some(FrameState::Lz4(decoder)) => decoder.read(target)?,
                Some(FrameState::LegacyLz4(decoder)) => decoder.read(target)?,
                None => return Err(invalid("an earlier frame failed")),
            };
            if count > 0 || target.is_empty() {
                return Ok(count);
            }
            self.frame = Some(match self.frame.take().expect("there was a frame") {
                FrameState::Between(source) => begin_frame(source, self.allowed)?,
                FrameState::Zstd(decoder) => FrameState::Between(decoder.finish()),
                FrameState::Lz4(decoder) => FrameState::Between(decoder.into_inner()),
                FrameState::LegacyLz4(decoder) => FrameState::Between(decoder.source),
            });
        }
    }
}

/// The memory for the zstd frame with this header, which has at least six bytes.
pub(super) fn zstd_decoder_bytes(header: &[u8]) -> io::Result<usize> {
    // RFC 8878, 3.1.1.1. The window of a single-segment frame is its whole content.
    let content = zstd::zstd_safe::get_frame_content_size(header).map_err(invalid)?;
    let (is_single, window) = (header[4] & 0x20 != 0, header[5]);
    let window =
        if is_single { u64::MAX } else { (8 + u64::from(window & 7)) << (7 + (window >> 3)) };
    let held = window.min(content.unwrap_or(u64::MAX)).try_into().unwrap_or(usize::MAX);
    Ok(held.saturating_add(3 * held.min(128 * KIB) + 100 * KIB + BUFFER_BYTES))
}

fn begin_frame(mut source: Peek<'_>, allowed: usize) -> io::Result<FrameState<'_>> {
    let header = source.peek(members::HEADER_BYTES)?;
    match *header {
        [0x28, 0xb5, 0x2f, 0xfd, _, _, ..] => {
            check_memory(zstd_decoder_bytes(header)? - BUFFER_BYTES, allowed)?;
            let mut decoder = zstd::Decoder::with_buffer(source)?.single_frame();
            decoder.window_log_max(31)?;
            Ok(FrameState::Zstd(decoder))
        }
        [0x04, 0x22, 0x4d, 0x18, flags, sizes, ..] => {
            let (block, linked) = (256 << (2 * (sizes >> 4 & 7)), flags & 0x20 == 0);
            check_memory(if linked { 3 * block + 64 * KIB } else { 2 * block }, allowed)?;
            Ok(FrameState::Lz4(Box::new(lz4_flex::frame::FrameDecoder::new(source))))
        }
        [0x02, 0x21, 0x4c, 0x18, ..] => {
            check_memory(LegacyLz4::TEXT_BYTES + LegacyLz4::PACKED_BYTES, allowed)?;
            source.consume(4);
            Ok(FrameState::LegacyLz4(LegacyLz4 { source, text: io::Cursor::default() }))
        }
        [0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, ..] => {
            let len = 8 + u64::from(u32::from_le_bytes([a, b, c, d]));
            if io::copy(&mut source.by_ref().take(len), &mut io::sink())? < len {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Ok(FrameState::Between(source))
        }
        _ => Err(invalid("no frame begins here")),
    }
}

/// The blocks of `lz4 -l`. They have no end mark, and `lz4_flex` takes the next frame's magic for a
/// block's length.
struct LegacyLz4<'a> {
    source: Peek<'a>,
    text: io::Cursor<Vec<u8>>,
}

impl LegacyLz4<'_> {
    const TEXT_BYTES: usize = 8 * MIB;
    /// The longest compressed block. Every frame's magic is a larger number.
    const PACKED_BYTES: usize = Self::TEXT_BYTES + Self::TEXT_BYTES / 255 + 16;
}

impl Read for LegacyLz4<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty() {
            let len =
                self.source.peek(4)?.first_chunk().map(|&len| u32::from_le_bytes(len) as usize);
            let Some(len) = len.filter(|&len| len <= Self::PACKED_BYTES) else { break };
            self.source.consume(4);
            let mut packed = vec![0; len];
            self.source.read_exact(&mut packed)?;
            let text = self.text.get_mut();
            text.resize(Self::TEXT_BYTES, 0);
            let len = lz4_flex::block::decompress_into(&packed, text).map_err(invalid)?;
            text.truncate(len);
            self.text.set_position(0);
        }
        self.text.read(target)
    }
}
