//! The compressed formats, and the memory that their decoders take.

use std::io;

use crate::error::invalid;

pub(super) const KIB: usize = 1 << 10;
pub(super) const MIB: usize = 1 << 20;
/// Room for read buffers and an unfinished record.
pub(super) const BUFFER_BYTES: usize = 64 * KIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    /// gzip in small members that tell their lengths.
    Bgzf,
    Bzip2,
    /// zstd or lz4. A file of either may begin with the same skippable frame.
    Frames,
    Xz,
    /// zstd whose first frame has a larger window than the standard levels give: at most two to this power.
    WideFrames(u8),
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
                Compression::WideFrames(window_log) => (1 << window_log) + MIB,
            }
    }

    /// True if decoding takes far longer than writing the text to a disk and reading it back.
    pub fn is_slow(self) -> bool {
        matches!(self, Compression::Bzip2 | Compression::Xz)
    }
}

pub(super) fn check_memory(needed: usize, allowed: usize) -> io::Result<()> {
    let needed = needed.saturating_add(BUFFER_BYTES);
    if needed <= allowed { Ok(()) } else { Err(io::Error::other(NeedsMemory(needed))) }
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

/// The longest header of a zstd frame, and that of a BGZF member.
pub(super) const HEADER_BYTES: usize = 18;
