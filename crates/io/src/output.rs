//! An output file that appears whole or not at all.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::ErrorKind::{InvalidInput, NotFound};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use hashfold_engine::leftovers::Leftover;

use crate::storage::local_path;
use crate::{Error, ErrorKind, Result, system};

const MOST_LINKS: usize = 40;

/// Plain text under such a name would mislead whatever reads it next.
const OTHER_COMPRESSIONS: [&str; 14] = [
    "7z", "bgz", "bz2", "deflate", "gzip", "lz", "lz4", "lzma", "lzo", "snappy", "tgz", "xz",
    "zip", "zstd",
];

/// A file that takes its name only at [`OutputFile::commit`], so it may replace one of the inputs,
/// and a failed job leaves what was there.
///
/// An existing file keeps its permissions, a link is followed, and a device or FIFO is written in
/// place. Names that end in `.gz` or `.zst` are compressed; those of other compressions, such
/// as `.xz`, are refused.
#[derive(derive_more::Debug)]
#[debug("OutputFile({name:?})")]
pub struct OutputFile {
    writer: Writer,
    name: PathBuf,
    /// `None` if it is written in place.
    draft: Option<Replacement>,
}

enum Writer {
    Plain(File),
    Gzip(flate2::write::GzEncoder<Uninterrupted>),
    Zstd(zstd::Encoder<'static, Uninterrupted>),
}

/// The compressors give up on their last bytes if a write is interrupted.
struct Uninterrupted(File);

impl Write for Uninterrupted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Care {
    Usual,
    Durable,
    OverInput,
}

struct Replacement {
    target: PathBuf,
    replaced: Option<Metadata>,
    /// `None` where the system can keep a file nameless, so that even SIGKILL leaves nothing.
    temporary_name: Option<Leftover>,
}

impl OutputFile {
    /// Fails now if `path` cannot be written later.
    pub fn create(path: impl AsRef<Path>) -> Result<OutputFile> {
        let path = path.as_ref();
        let name = local_path(path).map_err(|source| failure(path, source))?.into_owned();
        let kind = extension(&name);
        if OTHER_COMPRESSIONS.contains(&&*kind) {
            let name = name.display();
            return Err(Error::usage(format_args!(
                "cannot write {name}: .{kind} is not supported; name a .gz or .zst file"
            )));
        }
        let created = open(&name).and_then(|(file, draft)| Ok((Writer::new(file, &name)?, draft)));
        let (writer, draft) = created.map_err(|source| failure(&name, source))?;
        Ok(OutputFile { writer, name, draft })
    }

    /// The memory that its compressor takes, which a job should set aside.
    pub fn memory_bytes(&self) -> usize {
        match self.writer {
            Writer::Plain(_) => 0,
            Writer::Gzip(_) => 420 << 10,
            Writer::Zstd(_) => 1400 << 10,
        }
    }

    /// True if this may replace what `input` comes from. Only another regular file is ruled out,
    /// as a pipe can be fed from anything.
    pub fn may_replace(&self, input: impl AsRef<Path>) -> bool {
        let Some(Replacement { replaced: Some(old), .. }) = &self.draft else { return false };
        !fs::metadata(input).is_ok_and(|input| {
            input.is_file() && (input.dev(), input.ino()) != (old.dev(), old.ino())
        })
    }

    /// Fails if this replaces `input` while a program has it open for writing, as a logger does.
    /// That program would go on writing to the old file, which no one could read.
    pub fn check_no_writer_of(&self, input: impl AsRef<Path>) -> Result<()> {
        let Some(Replacement { replaced: Some(old), target, .. }) = &self.draft else {
            return Ok(());
        };
        let is_replaced = |input: Metadata| (input.dev(), input.ino()) == (old.dev(), old.ino());
        let writer = match fs::metadata(input).is_ok_and(is_replaced) {
            true => fs::canonicalize(target).ok().and_then(|target| system::writer_of(&target)),
            false => None,
        };
        writer.map_or(Ok(()), |process| {
            let problem = format!(
                "process {process} has it open for writing, so it is left as it is; name another `OutputFile`"
            );
            Err(failure(&self.name, io::Error::other(problem)))
        })
    }

    /// Completes the file and gives it its name.
    pub fn commit(self) -> Result<()> {
        self.finish(Care::Usual)
    }

    /// As [`OutputFile::commit`], but first waits for the disk.
    pub fn commit_durably(self) -> Result<()> {
        self.finish(Care::Durable)
    }

    /// For a file that replaces the only copy of its input. A power cut leaves one or the other,
    /// and it fails if the input has been written to meanwhile, as that would be lost.
    pub fn commit_over_input(self) -> Result<()> {
        self.finish(Care::OverInput)
    }

    fn finish(self, care: Care) -> Result<()> {
        let file = match self.writer {
            Writer::Plain(file) => Ok(file),
            Writer::Gzip(encoder) => encoder.finish().map(|file| file.0),
            Writer::Zstd(encoder) => encoder.finish().map(|file| file.0),
        };
        let published =
            file.and_then(|file| self.draft.map_or(Ok(()), |draft| draft.publish(&file, care)));
        published.map_err(|source| failure(&self.name, source))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match &mut self.writer {
            Writer::Plain(file) => file.write(bytes),
            Writer::Gzip(encoder) => encoder.write(bytes),
            Writer::Zstd(encoder) => encoder.write(bytes),
        };
        written.map_err(|it| io::Error::new(it.kind(), Error::of_file(&self.name, it)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For asking what the file is, such as a terminal.
impl AsFd for OutputFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &self.writer {
            Writer::Plain(file) => file.as_fd(),
            Writer::Gzip(encoder) => encoder.get_ref().0.as_fd(),
            Writer::Zstd(encoder) => encoder.get_ref().0.as_fd(),
        }
    }
}

impl Writer {
    fn new(file: File, name: &Path) -> io::Result<Writer> {
        // The faster levels, as one thread compresses what all produce.
        Ok(match &*extension(name) {
            "gz" => Writer::Gzip(flate2::write::GzEncoder::new(
                Uninterrupted(file),
                flate2::Compression::new(3),
            )),
            "zst" => {
                let mut encoder = zstd::Encoder::new(Uninterrupted(file), 1)?;
                encoder.include_checksum(true)?;
                Writer::Zstd(encoder)
            }
            _ => Writer::Plain(file),
        })
    }
}

fn extension(name: &Path) -> String {
    name.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn failure(name: &Path, source: io::Error) -> Error {
    let kind = if source.kind() == io::ErrorKind::BrokenPipe {
        ErrorKind::ClosedOutput
    } else {
        ErrorKind::Output
    };
    Error::new(kind, format_args!("cannot write {}: {source}", name.display()))
        .at(name, None)
        .caused_by(source)
}

fn open(name: &Path) -> io::Result<(File, Option<Replacement>)> {
    let replaced = match fs::metadata(name) {
        Err(error) if error.kind() == NotFound => None,
        found => Some(found?),
    };
    let target = match follow_links(name)? {
        Lead::File(target) if replaced.as_ref().is_none_or(Metadata::is_file) => target,
        Lead::Standard(file) => return Ok((file, None)),
        _ => return Ok((OpenOptions::new().append(true).open(name)?, None)),
    };
    // `new/` can only name a folder, though paths take it for `new`.
    if !target
        .file_name()
        .is_some_and(|last| target.as_os_str().as_bytes().ends_with(last.as_bytes()))
    {
        return Err(rustix::io::Errno::ISDIR.into());
    }
    if replaced.is_some() {
        rustix::fs::access(&target, rustix::fs::Access::WRITE_OK)?;
    }
    // Until it has the old file's permissions, no one else may read it.
    let mode = if replaced.is_some() { 0o600 } else { 0o666 };
    let (file, temporary_name) = match nameless::create(folder_of(&target), mode) {
        Some(file) => (file, None),
        None => {
            let create =
                |name: &Path| OpenOptions::new().write(true).create_new(true).mode(mode).open(name);
            let (file, name) = name_draft(&target, create)?;
            (file, Some(name))
        }
    };
    Ok((file, Some(Replacement { target, replaced, temporary_name })))
}

/// Where a name leads.
enum Lead {
    /// It need not exist.
    File(PathBuf),
    /// Our standard output or error. Opened anew, it would not share the position of the others
    /// that write there, and they would write over the result.
    Standard(File),
    Descriptor,
}

fn follow_links(name: &Path) -> io::Result<Lead> {
    let mut path = name.to_owned();
    for _ in 0..MOST_LINKS {
        let folder = fs::canonicalize(folder_of(&path))?;
        if folder.starts_with("/proc") || folder.starts_with("/dev/fd") {
            let is_ours = fs::canonicalize("/dev/fd").is_ok_and(|ours| ours == folder);
            let descriptor = match path.file_name().map(OsStrExt::as_bytes) {
                Some(b"1") if is_ours => io::stdout().as_fd().try_clone_to_owned()?,
                Some(b"2") if is_ours => io::stderr().as_fd().try_clone_to_owned()?,
                _ => return Ok(Lead::Descriptor),
            };
            return Ok(Lead::Standard(descriptor.into()));
        }
        match fs::read_link(&path) {
            Ok(link) => path = folder.join(link),
            Err(error) if matches!(error.kind(), NotFound | InvalidInput) => {
                return Ok(Lead::File(path));
            }
            Err(error) => return Err(error),
        }
    }
    Err(rustix::io::Errno::LOOP.into())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Has `make` create a file of a new name beside `target`.
fn name_draft<T>(
    target: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, Leftover)> {
    Leftover::new(|| {
        let draft =
            tempfile::Builder::new().prefix(".hashfold-").make_in(folder_of(target), make)?;
        Ok(draft.keep()?)
    })
}

impl Replacement {
    fn publish(self, file: &File, care: Care) -> io::Result<()> {
        if let Some(old) = &self.replaced {
            // Only root may give a file away. Rights meant for the old group go to no other.
            let kept_group = fchown(file, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(file, None, Some(old.gid())));
            let mode = old.mode() & if kept_group.is_ok() { 0o777 } else { 0o707 };
            file.set_permissions(PermissionsExt::from_mode(mode))?;
        }
        // A network file system, which has no nameless files, may report a full disk only now.
        if care != Care::Usual || self.temporary_name.is_some() {
            file.sync_all()?;
        }
        if let Some(old) = self.replaced.as_ref().filter(|_| care == Care::OverInput) {
            let version = |file: &Metadata| (file.ino(), file.len(), file.modified().ok());
            let is_changed = match fs::metadata(&self.target) {
                Err(error) if error.kind() == NotFound => false,
                now => version(&now?) != version(old),
            };
            if is_changed {
                let problem = "it was written to during the run, so it is left as it is; name another `OutputFile`";
                return Err(io::Error::other(problem));
            }
        }
        let temporary_name = match self.temporary_name {
            Some(name) => name,
            None if self.replaced.is_none() && nameless::link(file, &self.target).is_ok() => {
                return Ok(());
            }
            None => name_draft(&self.target, |name| nameless::link(file, name))?.1,
        };
        temporary_name.keep(|name| fs::rename(name, &self.target))
    }
}

mod nameless {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD};

    use super::*;

    #[cfg(target_os = "linux")]
    pub fn create(folder: &Path, mode: u32) -> Option<File> {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(
            rustix::io::retry_on_intr(|| {
                rustix::fs::open(folder, flags, Mode::from_raw_mode(mode))
            })
            .ok()?,
        );
        descriptor_path(&file).exists().then_some(file)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn create(_folder: &Path, _mode: u32) -> Option<File> {
        None
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, descriptor_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn descriptor_path(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}
