//! From an input to its text: open, decompress, decode.

mod decode;
mod decompress;
mod file;
mod peek;
mod pin;
mod sniff;
mod unsupported;

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

pub(crate) use decompress::{Compression, NeedsMemory};
pub(crate) use file::{Changed, PinnedFile};
pub(crate) use peek::{HEAD_BYTES, Peek};
pub(crate) use pin::{Access, Pin};

use crate::inputs::Other;
use crate::records::Syntax;
use crate::storage::Location;
use crate::{Error, ErrorKind, InputSet};
use decode::Decoded;
use file::{FileStream, Pipe};

pub(crate) type Stream<'a> = Box<dyn Read + Send + 'a>;

pub const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

pub(crate) enum OpenInput<'a> {
    /// Text as it is stored, which workers can read at any offset.
    File(Arc<PinnedFile>),
    Text(Stream<'a>),
    Keys(Stream<'a>),
}

/// Opens an input. With `in_sequence` it is never an [`OpenInput::File`].
pub(crate) fn open<'s>(
    session: &'s InputSet<'_>,
    input: usize,
    in_sequence: bool,
) -> io::Result<OpenInput<'s>> {
    let (pin, name) = (&session.pins[input], session.inputs.name(input));
    let terminator = session.syntax.terminator;
    let stored: Stream<'s> = match (pin.access, session.inputs.other_at(input)) {
        (_, Some(Other::Keys(keys))) => return Ok(OpenInput::Keys(keys.open(terminator))),
        (_, Some(Other::Bytes(reader))) => reader.open(terminator),
        (_, Some(Other::FileSlice(slice))) if slice.is_plain => {
            return Ok(OpenInput::Text(slice.read()?));
        }
        (_, Some(Other::FileSlice(slice))) => slice.read()?,
        (Access::Stream, stdin) => {
            Box::new(Pipe::new(file::open_stream(name, stdin.is_some())?, &session.context))
        }
        (kind, stdin) => {
            let file = PinnedFile::new(file::open(name, stdin.is_some())?, pin)?;
            if kind == Access::Plain && !in_sequence {
                return Ok(OpenInput::File(Arc::new(file)));
            }
            Box::new(FileStream::new(file))
        }
    };

    let mut stream = Peek::new(Box::new(Reported { stored, session }) as Stream<'s>);
    let compression = sniff::compression(stream.head(terminator)?);
    if let Some(compression) = compression {
        stream = Peek::new(compression.decoder(stream, session.decoders.bytes)?);
    }
    let name = compression.is_none().then_some(name);
    Ok(OpenInput::Text(match sniff::encoding(stream.head(terminator)?, name, &session.syntax)? {
        Some(encoding) => Box::new(Decoded::new(stream, encoding)),
        None => Box::new(stream),
    }))
}

/// Fails unless a regular file is still what was pinned.
pub(crate) fn check_unchanged(session: &InputSet<'_>, input: usize) -> io::Result<()> {
    let (pin, name) = (&session.pins[input], session.inputs.name(input));
    if pin.access == Access::Stream {
        return Ok(());
    }
    if session.inputs.other_at(input).is_some() {
        return PinnedFile::new(file::open(name, true)?, pin).map(drop);
    }
    match std::fs::metadata(name).and_then(|now| pin.check(&now, || file::open(name, false))) {
        // A file that has only lost its name has been read rightly.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        checked => checked,
    }
}

/// A file that is rewritten under a decoder or a parser looks damaged to it. If that is what has
/// happened to `input`, this returns the change in the place of their `error`.
pub(crate) fn blame_change(session: &InputSet<'_>, input: usize, error: Error) -> Error {
    let checked = match session.inputs.other_at(input) {
        _ if error.kind() != ErrorKind::Input => Ok(()),
        // S3 gives no bytes of another version.
        Some(Other::FileSlice(slice)) if !Location::is_in_s3(slice.name.as_ref()) => {
            slice.open().map(drop)
        }
        _ => check_unchanged(session, input),
    };
    let change = checked.err().and_then(|error| error.downcast::<Changed>().ok());
    change.map_or(error, |change| session.error(input, None, change))
}

/// Whether a file that starts so is text as it is stored.
pub(crate) fn is_plain(head: &[u8], name: &Path, syntax: &Syntax) -> io::Result<bool> {
    Ok(sniff::compression(head).is_none() && sniff::encoding(head, Some(name), syntax)?.is_none())
}

/// Adds what is read to the job's progress.
struct Reported<'s> {
    stored: Stream<'s>,
    session: &'s InputSet<'s>,
}

impl Read for Reported<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = read_some(&mut self.stored, buffer)?;
        self.session.progress().advance(count as u64);
        Ok(count)
    }
}

/// One read, which a signal does not fail.
pub(crate) fn read_some(reader: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match reader.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
