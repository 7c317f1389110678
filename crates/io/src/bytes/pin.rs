//! Records which version of a file a job reads, and notices when it changes.

use std::borrow::Borrow;
use std::fs::{self, File, Metadata};
use std::hash::{Hash, Hasher};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::thread;
use std::time::Duration;

use super::sniff::{self, MAGIC_BYTES};
use super::stream::HEAD_BYTES;
use super::{Compression, file};
use crate::error::{Changed, invalid};
use crate::records::Syntax;

/// What an input was when the job began. There is one for each input, so it is small.
#[derive(Clone, Copy)]
#[repr(Rust, packed(2))]
pub(crate) struct Pin {
    len: u64,
    /// A hash of which file it is and when it was last written.
    version: u32,
    /// A hash of which file it is and of its first and last bytes, which appending leaves alone.
    edges: u32,
    pub access: Access,
    /// True if it is a stream that is known not to be compressed.
    is_text: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Plain,
    /// A regular file in an encoding that must be decoded.
    Encoded,
    Compressed(Compression),
    /// Anything that can be read only once.
    Stream,
}

/// Where a pin must hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Machine,
    /// A file's device and inode differ from one machine to the next, so they cannot show that a
    /// longer file is the same one.
    Cluster,
}

impl Pin {
    pub fn stream(is_text: bool) -> Pin {
        Pin { len: 0, version: 0, edges: 0, access: Access::Stream, is_text }
    }

    pub fn new(name: &Path, is_stdin: bool, syntax: &Syntax) -> io::Result<Pin> {
        let stdin = is_stdin.then(|| file::open(name, true)).transpose()?;
        let metadata = stdin.as_ref().map_or_else(|| fs::metadata(name), File::metadata)?;
        if metadata.is_dir() {
            // The command puts a folder in the place of a closed standard input.
            return Err(invalid(match stdin {
                Some(_) => "it is closed, or is a folder; name the files to read",
                None => "this is a folder; name the files in it, as in FOLDER/*",
            }));
        }
        // Opening a FIFO waits for its writer, so that is left until its turn.
        if !metadata.is_file() {
            // Text leaves the job the memory that a decoder would take.
            let head = stdin.as_ref().and_then(file::peek_pipe::<MAGIC_BYTES>);
            let is_text = head.is_some_and(|head| sniff::compression(&head).is_none());
            return Ok(Pin::stream(is_text));
        }
        let mut file = stdin.map_or_else(|| file::open(name, false), Ok)?;
        if is_stdin && file.stream_position()? > 0 {
            return Ok(Pin::stream(false));
        }
        let pin = Pin::of_file(&file, name, syntax, Scope::Machine)?;
        if is_stdin {
            // It is read by offset. Whoever reads it next should find it used up.
            file.seek(io::SeekFrom::Start(pin.len))?;
        }
        Ok(pin)
    }

    /// Pins a regular file, which is at its start.
    pub fn of_file(mut file: &File, name: &Path, syntax: &Syntax, scope: Scope) -> io::Result<Pin> {
        let metadata = file.metadata()?;
        // The files of /proc and /sys have lengths that are not their content's.
        let len = metadata.len();
        if len == 0 && file.take(1).read_to_end(&mut Vec::new())? > 0 {
            return file.rewind().map(|()| Pin::stream(false));
        }
        let (head, edges) = match read_edges(file, &metadata, len, scope) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                return Ok(Pin::stream(false));
            }
            read => read?,
        };
        let access = match sniff::compression(&head) {
            Some(compression) => Access::Compressed(compression),
            None if sniff::encoding(&head, Some(name), syntax)?.is_some() => Access::Encoded,
            None => Access::Plain,
        };
        Ok(Pin { len, version: version(&metadata, scope), edges, access, is_text: false })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Text that differs for another version of the file.
    pub fn tag(self) -> String {
        let Pin { len, version, edges, .. } = self;
        format!("{len} {version:08x}{edges:08x}")
    }

    pub fn possible_compression(&self) -> Option<Compression> {
        match self.access {
            Access::Compressed(compression) => Some(compression),
            Access::Stream if !self.is_text => Some(Compression::Xz),
            Access::Stream | Access::Plain | Access::Encoded => None,
        }
    }

    /// Fails unless this is still the same file, and has at most been appended to. A log that was
    /// cut and has grown back, or a file that was written anew, has other bytes at its edges.
    pub fn check<F: Borrow<File>>(
        &self,
        now: &Metadata,
        scope: Scope,
        open: impl FnOnce() -> io::Result<F>,
    ) -> io::Result<()> {
        let shrank = || Changed("shrank or was replaced").into();
        if now.len() == self.len && version(now, scope) == self.version {
            return Ok(());
        }
        if scope == Scope::Cluster {
            return Err(Changed("changed").into());
        }
        if now.len() < self.len {
            return Err(shrank());
        }
        if now.is_file() {
            let file = open()?;
            let (_, edges) = read_edges(file.borrow(), now, self.len, scope).map_err(|error| {
                if error.kind() == io::ErrorKind::UnexpectedEof { shrank() } else { error }
            })?;
            if edges == self.edges && grows_past(file.borrow(), self.len)? {
                return Ok(());
            }
        }
        Err(Changed("was replaced or changed").into())
    }
}

/// An append sets a file's time before its length, so this allows one a second to finish.
fn grows_past(file: &File, len: u64) -> io::Result<bool> {
    for millis in [0, 1, 10, 100, 900] {
        thread::sleep(Duration::from_millis(millis));
        if file.metadata()?.len() > len {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The first bytes of a file of `len`, and the hash of its edges.
fn read_edges(
    file: &File,
    metadata: &Metadata,
    len: u64,
    scope: Scope,
) -> io::Result<(Vec<u8>, u32)> {
    let mut head = vec![0; len.min(HEAD_BYTES as u64) as usize];
    let mut tail = vec![0; (len - head.len() as u64).min(HEAD_BYTES as u64) as usize];
    let tail_start = len - tail.len() as u64;
    file.read_exact_at(&mut head, 0)?;
    file.read_exact_at(&mut tail, tail_start)?;
    let edges = hash_with_identity(metadata, scope, (&head, &tail));
    Ok((head, edges))
}

fn version(metadata: &Metadata, scope: Scope) -> u32 {
    hash_with_identity(metadata, scope, (metadata.mtime(), metadata.mtime_nsec()))
}

/// A new file often gets the number of one just deleted; the time of birth tells them apart.
fn hash_with_identity(metadata: &Metadata, scope: Scope, more: impl Hash) -> u32 {
    let mut hasher = rapidhash::quality::RapidHasher::new(0);
    let identity = (metadata.dev(), metadata.ino(), metadata.created().ok());
    ((scope == Scope::Machine).then_some(identity), more).hash(&mut hasher);
    hasher.finish() as u32
}
