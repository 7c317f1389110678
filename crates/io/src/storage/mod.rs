//! Files that several machines can reach: on a shared file system, or in S3.

mod name;
#[cfg_attr(not(feature = "s3"), path = "no_s3.rs")]
mod s3;

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use name::{is_within, local_path, resolve};
pub use s3::abort_uploads;

use crate::bytes::PinnedFile;
use crate::error::invalid;
use crate::{Error, OutputFile, Result};
use name::S3_PREFIX;

/// What S3's client takes for its code, its certificates and a download.
pub const S3_READ_BYTES: usize = 16 << 20;
/// What it takes for an upload beside that.
pub const S3_WRITE_BYTES: usize = 20 << 20;

/// A path or `s3://BUCKET/KEY`, as [`resolve`] gives them.
#[derive(Clone)]
pub struct Location(PathBuf);

/// A file or an object that is open for reading.
pub struct StoredFile {
    backend: Backend,
    pub len: u64,
}

enum Backend {
    File(Arc<File>),
    /// With its ETag. No bytes of another version are read.
    Object(s3::Object, String),
}

/// A file that appears, whole, at [`Draft::commit`].
pub struct Draft {
    target: DraftTarget,
    written: u64,
}

enum DraftTarget {
    File(Box<OutputFile>),
    Object(Box<s3::Upload>),
}

impl Location {
    pub fn new(name: impl Into<PathBuf>) -> Location {
        Location(name.into())
    }

    /// What a user's name stands for, if `directory` is the current folder.
    pub fn of_name(name: &Path, directory: &Path) -> Result<Location> {
        let path = resolve(name).map_err(|error| Error::of_file(name, error))?;
        Ok(Location(if Location::is_in_s3(&path) { path.into() } else { directory.join(path) }))
    }

    pub fn is_in_s3(name: &Path) -> bool {
        name.as_os_str().as_bytes().starts_with(S3_PREFIX.as_bytes())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: &str) -> Location {
        Location(self.0.join(name))
    }

    fn object(&self) -> io::Result<Option<s3::Object>> {
        let name = self.0.to_str().and_then(|name| name.strip_prefix(S3_PREFIX));
        let bucket_and_key = name.map(|name| name.split_once('/').unwrap_or((name, "")));
        bucket_and_key.map(|(bucket, key)| s3::Object::new(bucket, key)).transpose()
    }

    pub fn open(&self) -> io::Result<StoredFile> {
        if let Some(object) = self.object()? {
            let (len, tag) = object.head()?;
            return Ok(StoredFile { backend: Backend::Object(object, tag), len });
        }
        match fs::metadata(&self.0)?.file_type() {
            kind if kind.is_dir() => {
                return Err(invalid("this is a folder; name the files in it, as in FOLDER/*"));
            }
            kind if !kind.is_file() => {
                return Err(invalid("a cluster cannot read a pipe or a device; save it to a file"));
            }
            _ => {}
        }
        let file = File::open(&self.0)?;
        let metadata = file.metadata()?;
        if metadata.len() == 0 && file.read_at(&mut [0], 0)? > 0 {
            return Err(invalid("its length is not that of its content; make a copy"));
        }
        Ok(StoredFile { backend: Backend::File(file.into()), len: metadata.len() })
    }

    pub fn create(&self) -> Result<Draft> {
        let target = match self.object()? {
            Some(object) => DraftTarget::Object(object.upload(self.to_string()).into()),
            None => DraftTarget::File(OutputFile::create(&self.0)?.into()),
        };
        Ok(Draft { target, written: 0 })
    }

    pub fn exists(&self) -> io::Result<bool> {
        match self.object()?.map(|object| object.head()) {
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Some(found) => found.map(|_| true),
            None => self.0.try_exists(),
        }
    }

    /// Fails if there is anything of this name. In S3 that is an object, or any under it.
    pub fn create_folder(&self) -> io::Result<()> {
        match self.object()? {
            Some(prefix) if prefix.count_children(1)? > 0 || self.exists()? => {
                Err(io::ErrorKind::AlreadyExists.into())
            }
            Some(_) => Ok(()),
            None => fs::create_dir(&self.0),
        }
    }

    /// Fails if a new folder has more than the one file that its maker has put there. S3 lets
    /// several callers of [`Location::create_folder`] succeed at once, and this tells them so.
    pub fn check_sole_maker(&self) -> io::Result<()> {
        match self.object()? {
            Some(prefix) if prefix.count_children(2)? > 1 => {
                Err(io::ErrorKind::AlreadyExists.into())
            }
            _ => Ok(()),
        }
    }

    /// Removes those of this folder's files that are there, and goes on after a failure.
    pub fn remove_files(&self, names: &[String]) -> io::Result<()> {
        if let Some(prefix) = self.object()? {
            return prefix.delete_children(names);
        }
        let removed = names.iter().map(|name| unless_missing(fs::remove_file(self.0.join(name))));
        removed.collect::<Vec<_>>().into_iter().collect()
    }

    /// In S3 there is nothing to remove: an object of this name is not the folder.
    pub fn remove_empty_folder(&self) -> io::Result<()> {
        if Location::is_in_s3(&self.0) { Ok(()) } else { unless_missing(fs::remove_dir(&self.0)) }
    }
}

fn unless_missing(removed: io::Result<()>) -> io::Result<()> {
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

impl AsRef<Path> for Location {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

impl Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(formatter)
    }
}

impl StoredFile {
    /// `None` for an object.
    pub(crate) fn file(&self) -> Option<&File> {
        if let Backend::File(file) = &self.backend { Some(file) } else { None }
    }

    /// Empty for a file.
    pub(crate) fn etag(&self) -> &str {
        if let Backend::Object(_, tag) = &self.backend { tag } else { "" }
    }

    pub fn read(&self, range: Range<u64>) -> Box<dyn Read + Send> {
        match &self.backend {
            _ if range.is_empty() => Box::new(io::empty()),
            Backend::Object(object, tag) => Box::new(object.get(range, tag)),
            Backend::File(file) => Box::new(PinnedFile::new(file.clone(), range)),
        }
    }
}

impl Draft {
    pub fn written_bytes(&self) -> u64 {
        self.written
    }

    /// With `sync`, the file outlives a crash of this machine.
    pub fn commit(self, sync: bool) -> Result<()> {
        match self.target {
            DraftTarget::File(file) if sync => file.commit_durably(),
            DraftTarget::File(file) => file.commit(),
            DraftTarget::Object(upload) => Ok(upload.finish()?),
        }
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = match &mut self.target {
            DraftTarget::File(file) => file.write(bytes),
            DraftTarget::Object(upload) => upload.write(bytes),
        }?;
        self.written += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
