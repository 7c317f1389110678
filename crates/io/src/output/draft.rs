//! Opens an output as a draft, which takes the place of its target in one step.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::io::ErrorKind::{InvalidInput, NotFound};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use hashfold_engine::leftovers::Leftover;

const MOST_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Care {
    Usual,
    Durable,
    OverInput,
}

pub(super) struct Replacement {
    pub target: PathBuf,
    pub replaced: Option<Metadata>,
    /// `None` where the system can keep a file nameless, so that even SIGKILL leaves nothing.
    temporary_name: Option<Leftover>,
}

/// The file to write, and what it is to replace, unless it is written in place.
pub(super) fn open(name: &Path) -> io::Result<(File, Option<Replacement>)> {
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
    pub fn publish(self, file: &File, care: Care) -> io::Result<()> {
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
