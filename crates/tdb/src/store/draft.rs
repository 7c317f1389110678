//! The folder in which a load builds its files. All loads into one location use the same name for
//! it, so that each finds what a killed one left.
//!
//! A load owns that name while it has locked the folder of that name. Only the owner fills, moves
//! or removes the folder. A folder can be renamed before it is locked, so the name is checked after
//! each lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hashfold_engine::leftovers::Leftover;

/// The folder is removed on drop, before its lock is released.
pub(super) struct DraftFolder {
    leftover: Option<Leftover>,
    folder: File,
}

impl DraftFolder {
    /// Makes the folder at `beside`. If the location exists, `inside` is a path within it.
    pub fn claim(beside: &Path, inside: Option<&Path>) -> io::Result<DraftFolder> {
        let (folder, leftover) = Leftover::new(|| {
            let Some(inside) = inside else { return Ok((claim(beside)?, beside.into())) };
            let folder = claim(inside)?;
            let has_moved =
                move_out(inside, beside).inspect_err(|_| drop(fs::remove_dir(inside)))?;
            Ok((folder, if has_moved { beside } else { inside }.into()))
        })?;
        Ok(DraftFolder { leftover: Some(leftover), folder })
    }

    pub fn path(&self) -> &Path {
        self.leftover.as_ref().expect("a draft has a path until it is kept").path()
    }

    /// Fails if `path` is not this folder. Where machines do not see each other's locks, a later
    /// load may mistake this draft for a killed load's, and replace it.
    pub fn check_at(&self, path: &Path) -> io::Result<()> {
        if is_at(&self.folder, path)? { Ok(()) } else { Err(taken_over()) }
    }

    pub fn sync(&self) -> io::Result<()> {
        for entry in fs::read_dir(self.path())? {
            File::open(entry?.path())?.sync_all()?;
        }
        self.folder.sync_all()
    }

    /// `publish` must move the folder to its final path.
    pub fn keep(
        mut self,
        publish: impl FnOnce(&DraftFolder, &Path) -> io::Result<()>,
    ) -> io::Result<()> {
        self.check_at(self.path())?;
        let leftover = self.leftover.take().expect("a draft is kept once");
        leftover.keep(|path| publish(&self, path))
    }
}

impl Drop for DraftFolder {
    fn drop(&mut self) {
        if let Some(leftover) = self.leftover.take()
            && let Ok(false) = is_at(&self.folder, leftover.path())
        {
            // The name is now another load's.
            let _ = leftover.keep(|_| Ok(()));
        }
    }
}

pub(super) fn taken_over() -> io::Error {
    io::Error::other("another load into it has removed this one's files")
}

/// Returns a new, empty and locked folder at `path`.
fn claim(path: &Path) -> io::Result<File> {
    loop {
        let is_new = match fs::create_dir(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => false,
            made => made.map(|()| true)?,
        };
        match lock_or_clear(path, is_new) {
            Ok(Some(folder)) => return Ok(folder),
            Ok(None) => {}
            // Its owner has just moved or removed it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock || !is_new => return Err(error),
            Err(error) => return Err(error).inspect_err(|_| drop(fs::remove_dir(path))),
        }
    }
}

/// `None` if the folder at `path` has to be made again.
fn lock_or_clear(path: &Path, is_new: bool) -> io::Result<Option<File>> {
    if !fs::symlink_metadata(path)?.is_dir() {
        return Err(io::Error::other(format!("{} is in the way; remove it", path.display())));
    }
    let folder = File::open(path)?;
    // Any other error means that the file system has no locks.
    if let Err(TryLockError::WouldBlock) = folder.try_lock() {
        return Err(io::Error::new(ErrorKind::WouldBlock, "another load into it is running"));
    }
    if !is_at(&folder, path)? {
        return Ok(None);
    }
    let left =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    if is_new && left.is_empty() {
        return Ok(Some(folder));
    }
    // By path, so that nothing is removed from a folder that has become a database meanwhile.
    for file in left {
        fs::remove_file(&file).or_else(|_| fs::remove_dir_all(&file))?;
    }
    fs::remove_dir(path).map(|()| None)
}

/// False if the draft must stay inside, where Jena ignores it. It could not be moved back into a
/// location that is a mount point, or whose parent is not ours.
fn move_out(inside: &Path, beside: &Path) -> io::Result<bool> {
    let _placeholder = match claim(beside) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error),
        Err(_) => return Ok(false),
        Ok(placeholder) => placeholder,
    };
    match fs::rename(inside, beside) {
        Ok(()) => Ok(true),
        Err(_) => fs::remove_dir(beside).map(|()| false),
    }
}

fn is_at(folder: &File, path: &Path) -> io::Result<bool> {
    let own = folder.metadata()?;
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => found.map(|found| (found.dev(), found.ino()) == (own.dev(), own.ino())),
    }
}
