//! Prepares a piece of lines: counts them, looks for CRs, and takes out the byte-order marks that
//! start a line, as where `cat` has joined files.

use memchr::memmem;

use super::Piece;
use crate::Session;
use crate::bytes::UTF8_MARK;
use crate::notices::Topic;

const LANES: usize = 128;

/// What one look at some lines shows.
pub(super) struct Summary {
    /// 0 unless they were to be counted.
    pub lines: u64,
    pub has_cr: bool,
    may_have_mark: bool,
}

pub(super) fn prepare(
    session: &Session<'_>,
    piece: &mut Piece,
    buffer: &mut [u8],
    counts: bool,
) -> Summary {
    let (bytes, splitter) = (&buffer[piece.bytes.clone()], session.engine.plan.splitter);
    let mut summary = splitter.enter(
        #[inline(always)]
        || if counts { summarize::<true>(bytes) } else { summarize::<false>(bytes) },
    );
    if summary.may_have_mark {
        let was_unterminated = piece.unterminated;
        remove_marks(session, piece, buffer);
        summary.lines -= u64::from(counts && was_unterminated && !piece.unterminated);
    }
    summary
}

/// Compiles to vector code, which takes no longer than a search for CR alone.
#[inline(always)]
fn summarize<const COUNTS: bool>(bytes: &[u8]) -> Summary {
    let (mut lines, mut nearest_cr, mut largest) = (0, [u8::MAX; LANES], [0; LANES]);
    let (chunks, rest) = bytes.as_chunks::<LANES>();
    let mut last = [0; LANES];
    last[..rest.len()].copy_from_slice(rest);
    for group in chunks.chunks(u8::MAX.into()).chain([&[last][..]]) {
        let mut line_ends = [0u8; LANES];
        for chunk in group {
            for lane in 0..LANES {
                line_ends[lane] =
                    line_ends[lane].wrapping_add(u8::from(COUNTS && chunk[lane] == b'\n'));
                nearest_cr[lane] = nearest_cr[lane].min(chunk[lane] ^ b'\r');
                largest[lane] = largest[lane].max(chunk[lane]);
            }
        }
        lines += line_ends.iter().map(|&count| u64::from(count)).sum::<u64>();
    }
    let may_have_mark = largest.into_iter().max() >= Some(UTF8_MARK[0]);
    Summary { lines, has_cr: nearest_cr.into_iter().min() == Some(0), may_have_mark }
}

fn remove_marks(session: &Session<'_>, piece: &mut Piece, buffer: &mut [u8]) {
    let bytes = &mut buffer[piece.bytes.clone()];
    // The bytes before `read` have been moved to end at `kept`.
    let (finder, mut kept, mut read, mut searched) = (memmem::Finder::new(UTF8_MARK), 0, 0, 0);
    while let Some(at) = finder.find(&bytes[searched..]).map(|at| searched + at) {
        searched = at + UTF8_MARK.len();
        if at == read || bytes[at - 1] == b'\n' {
            bytes.copy_within(read..at, kept);
            (kept, read) = (kept + at - read, searched);
        }
    }
    if read == 0 {
        return;
    }
    // An empty file with a mark adds no line.
    if piece.unterminated && read + 1 == bytes.len() {
        (read, piece.unterminated) = (bytes.len(), false);
    }
    bytes.copy_within(read.., kept);
    piece.bytes.end -= read - kept;
    session.note(Topic::JoinedFiles, piece.input, || {
        "a byte-order mark starts a later line, as if files had been joined; it is passed over"
            .into()
    });
}
