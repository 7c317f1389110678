//! An input's bytes: pins its version, reads it, decompresses and decodes it.

mod bzip2;
mod compression;
mod decode;
mod decompress;
mod file;
mod members;
mod pin;
mod serial;
mod sniff;
mod stream;
#[cfg(test)]
mod tests;
mod unsupported;
mod xz;

use std::io;
use std::path::Path;

pub(crate) use compression::{Compression, NeedsMemory};
pub(crate) use file::{PinnedFile, Pipe, count_terminators, open};
pub(crate) use pin::{Access, Pin, Scope};
pub(crate) use stream::{HEAD_BYTES, Peek, Stream, read_some};

use crate::records::Syntax;
use decode::Decoded;

/// Decompresses, within `decoder_bytes` and on up to `threads`, and decodes what is stored.
pub(crate) fn text_of<'s>(
    stored: Stream<'s>,
    name: &Path,
    syntax: &Syntax,
    decoder_bytes: usize,
    threads: usize,
) -> io::Result<Stream<'s>> {
    let mut stream = Peek::new(stored);
    let compression = sniff::compression(stream.head(syntax.terminator)?);
    if let Some(compression) = compression {
        stream = Peek::new(compression.decoder(stream, decoder_bytes, threads)?);
    }
    let name = compression.is_none().then_some(name);
    Ok(match sniff::encoding(stream.head(syntax.terminator)?, name, syntax)? {
        Some(encoding) => Box::new(Decoded::new(stream, encoding)),
        None => Box::new(stream),
    })
}

/// True if a file that starts so is text as it is stored.
pub(crate) fn is_plain(head: &[u8], name: &Path, syntax: &Syntax) -> io::Result<bool> {
    Ok(sniff::compression(head).is_none() && sniff::encoding(head, Some(name), syntax)?.is_none())
}
