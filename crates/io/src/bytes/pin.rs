use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};

use super::Compression;
use super::file::{self, Changed};
use super::sniff::{self, HEAD_BYTES};
use crate::Inputs;
use crate::error::invalid;
use crate::inputs::Other;
use crate::records::Syntax;

/// What an input was when the job began. There is one for each input, so it is small.
#[derive(Clone, Copy)]
pub(crate) struct Pin {
    len: u64,
    identity: u32,
    pub kind: Kind,
    /// For a stream, whether it is known not to be compressed.
    is_text: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Plain,
    /// A regular file in an encoding that must be decoded.
    Encoded,
    Compressed(Compression),
    /// Anything that can be read only once.
    Stream,
}

impl Pin {
    const STREAM: Pin = Pin { len: 0, identity: 0, kind: Kind::Stream, is_text: false };

    pub fn new(inputs: &Inputs<'_>, index: usize, syntax: &Syntax) -> io::Result<Pin> {
        let name = inputs.name(index);
        let (metadata, is_stdin) = match inputs.other_at(index) {
            None => (fs::metadata(name)?, false),
            Some(Other::Stdin) => (file::open(name, true)?.metadata()?, true),
            Some(Other::Part(part)) => {
                return part.open().map(|_| Pin { is_text: part.is_plain, ..Pin::STREAM });
            }
            Some(_) => return Ok(Pin::STREAM),
        };
        if metadata.is_dir() {
            return Err(invalid("this is a folder; name the files in it, as in FOLDER/*"));
        }
        // Opening a FIFO waits for its writer, so that is left until its turn.
        if !metadata.is_file() {
            return Ok(Pin::STREAM);
        }
        let mut file = file::open(name, is_stdin)?;
        let metadata = file.metadata()?;
        let mut head = Vec::with_capacity(HEAD_BYTES);
        if is_stdin && file.stream_position()? > 0 {
            return Ok(Pin::STREAM);
        }
        Read::by_ref(&mut file).take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        // The files of /proc and /sys have lengths that are not their content's.
        let has_last_byte =
            || metadata.len() > 0 && file.read_exact_at(&mut [0], metadata.len() - 1).is_ok();
        if !(metadata.len() == 0 && head.is_empty() || has_last_byte()) {
            return file.rewind().map(|()| Pin::STREAM);
        }
        if is_stdin {
            // It is read by offset. Whoever reads it next should find it used up.
            file.seek(io::SeekFrom::Start(metadata.len()))?;
        }
        let kind = match sniff::compression(&head) {
            Some(compression) => Kind::Compressed(compression),
            None if sniff::encoding(&head, syntax)?.is_some() => Kind::Encoded,
            None => Kind::Plain,
        };
        Ok(Pin { len: metadata.len(), identity: identity(&metadata), kind, is_text: false })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn possible_compression(&self) -> Option<Compression> {
        match self.kind {
            Kind::Compressed(compression) => Some(compression),
            Kind::Stream if !self.is_text => Some(Compression::Xz),
            Kind::Stream | Kind::Plain | Kind::Encoded => None,
        }
    }

    /// Fails unless this is still the same file, and at least as long.
    pub fn check(&self, now: &Metadata) -> io::Result<()> {
        if identity(now) != self.identity {
            return Err(Changed("was replaced").into());
        }
        if now.len() < self.len { Err(Changed("shrank").into()) } else { Ok(()) }
    }
}

/// A new file often gets the number of one just deleted; the time of birth tells them apart.
fn identity(metadata: &Metadata) -> u32 {
    let mut hasher = DefaultHasher::new();
    (metadata.dev(), metadata.ino(), metadata.created().ok()).hash(&mut hasher);
    hasher.finish() as u32
}
