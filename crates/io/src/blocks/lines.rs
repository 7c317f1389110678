//! Prepares a piece of lines: counts them, looks for CRs, and takes out the byte-order marks that
//! start a line, as where `cat` has joined files.

use hashfold_engine::keys::Census;
use memchr::memmem;

use super::Piece;
use crate::Session;
use crate::bytes::UTF8_MARK;
use crate::notices::Topic;

/// The census has the lines, if they are to be counted, and finds CR.
pub(super) fn prepare(
    session: &Session<'_>,
    piece: &mut Piece,
    buffer: &mut [u8],
    counts: bool,
) -> Census {
    let (bytes, splitter) = (&buffer[piece.bytes.clone()], session.engine.plan.splitter);
    let mut census = splitter.census(bytes, counts.then_some(b'\n'), b'\r');
    if census.largest >= UTF8_MARK[0] {
        let was_unterminated = piece.unterminated;
        remove_marks(session, piece, buffer);
        census.count -= u64::from(counts && was_unterminated && !piece.unterminated);
    }
    census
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
