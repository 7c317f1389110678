//! Prepares a block of lines: counts them, looks for CRs, and takes out the byte-order marks that
//! start a line, as where `cat` has joined files.

use hashfold_engine::keys::ByteStats;
use memchr::memmem;

use super::RawBlock;
use crate::InputSet;
use crate::UTF8_MARK;
use crate::findings::Topic;

/// The result counts the lines, if `counts`, and tells whether there is a CR.
pub(super) fn prepare(
    input_set: &InputSet<'_>,
    raw: &mut RawBlock,
    buffer: &mut [u8],
    counts: bool,
) -> ByteStats {
    let (bytes, simd) = (&buffer[raw.bytes.clone()], input_set.context.plan.simd);
    let mut byte_stats = simd.byte_stats(bytes, counts.then_some(b'\n'), b'\r');
    if byte_stats.largest >= UTF8_MARK[0] {
        let was_unterminated = raw.unterminated;
        remove_marks(input_set, raw, buffer);
        byte_stats.count -= u64::from(counts && was_unterminated && !raw.unterminated);
    }
    byte_stats
}

fn remove_marks(input_set: &InputSet<'_>, raw: &mut RawBlock, buffer: &mut [u8]) {
    let bytes = &mut buffer[raw.bytes.clone()];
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
    if raw.unterminated && read + 1 == bytes.len() {
        (read, raw.unterminated) = (bytes.len(), false);
    }
    bytes.copy_within(read.., kept);
    raw.bytes.end -= read - kept;
    input_set.note(Topic::JoinedFiles, raw.input, || {
        "a byte-order mark starts a later line, as if files had been joined; it is passed over"
            .into()
    });
}
