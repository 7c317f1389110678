//! Decoders that read concatenated streams to the end on one thread, within a memory allowance.

use std::io::{self, BufRead, Read};

use ::bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;

use super::compression::{
    BUFFER_BYTES, Compression, HEADER_BYTES, KIB, MIB, check_memory, zstd_decoder_bytes,
};
use super::xz::Xz;
use super::{Peek, Stream};
use crate::error::invalid;

impl Compression {
    pub(super) fn serial_decoder<'a>(
        self,
        source: Peek<'a>,
        allowed: usize,
    ) -> io::Result<Stream<'a>> {
        if matches!(self, Compression::Gzip | Compression::Bgzf | Compression::Bzip2) {
            check_memory(self.usual_bytes() - BUFFER_BYTES, allowed)?;
        }
        Ok(match self {
            Compression::Gzip => Box::new(Members::new(GzDecoder::new(source), |_| Ok(()))),
            Compression::Bgzf => Box::new(Members::new(GzDecoder::new(source), check_is_no_bgzf)),
            Compression::Bzip2 => Box::new(Members::new(BzDecoder::new(source), |_| Ok(()))),
            Compression::Frames | Compression::WideFrames(_) => {
                Box::new(ZstdOrLz4 { frame: Some(FrameState::Between(source)), allowed })
            }
            Compression::Xz => Box::new(Xz::new(source, allowed, 1)),
        })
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

struct Members<M> {
    member: M,
    has_text: bool,
    /// Checks the last member, if that has text.
    check_last: fn(&M) -> io::Result<()>,
}

impl<M> Members<M> {
    fn new(member: M, check_last: fn(&M) -> io::Result<()>) -> Members<M> {
        Members { member, has_text: false, check_last }
    }
}

impl<'a, M: Member<'a>> Read for Members<M> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.member.read(target)?;
            self.has_text |= count > 0;
            if count > 0 || target.is_empty() {
                return Ok(count);
            }
            if !has_more_than_padding(self.member.source())? {
                return if self.has_text { (self.check_last)(&self.member) } else { Ok(()) }
                    .map(|()| 0);
            }
            self.member.restart();
            self.has_text = false;
        }
    }
}

/// BGZF ends with an empty member. Its writers write whole members, so nothing else shows a cut.
fn check_is_no_bgzf(last: &GzDecoder<Peek<'_>>) -> io::Result<()> {
    match last.header().and_then(|header| header.extra()) {
        Some([b'B', b'C', 2, 0, ..]) => {
            Err(invalid("BGZF's end marker is missing; `gzip -dc` reads it all the same"))
        }
        _ => Ok(()),
    }
}

/// Tools that write whole blocks pad the last with zeros, which gzip and bzip2 ignore.
fn has_more_than_padding(source: &mut Peek<'_>) -> io::Result<bool> {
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

fn begin_frame(mut source: Peek<'_>, allowed: usize) -> io::Result<FrameState<'_>> {
    let header = source.peek(HEADER_BYTES)?;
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
