//! Byte-order marks that start a later line, as where `cat` has joined files.

use memchr::{memchr, memchr2, memmem};

use super::Piece;
use crate::Session;
use crate::bytes::UTF8_MARK;
use crate::notices::Topic;

/// Takes such marks out of a piece of lines, and returns whether it has a CR. One search serves
/// both, as most text has neither.
pub(super) fn remove_marks(session: &Session<'_>, piece: &mut Piece, buffer: &mut [u8]) -> bool {
    let bytes = &mut buffer[piece.bytes.clone()];
    let Some(first) = memchr2(b'\r', UTF8_MARK[0], bytes) else { return false };
    let has_cr = memchr(b'\r', &bytes[first..]).is_some();
    // The bytes before `read` have been moved to end at `kept`.
    let (finder, mut kept, mut read, mut searched) = (memmem::Finder::new(UTF8_MARK), 0, 0, first);
    while let Some(at) = finder.find(&bytes[searched..]).map(|at| searched + at) {
        searched = at + UTF8_MARK.len();
        if at == read || bytes[at - 1] == b'\n' {
            bytes.copy_within(read..at, kept);
            (kept, read) = (kept + at - read, searched);
        }
    }
    if read == 0 {
        return has_cr;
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
    has_cr
}
