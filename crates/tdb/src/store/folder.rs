//! The folder in which a database is built. Jena takes a missing index for an empty one, so the
//! files get their place, `DIR/Data-0001`, only when all are whole and on disk.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use hashfold_engine::leftovers::Leftover;
use hashfold_io::storage::Location;
use hashfold_io::{Error, ErrorKind, Result};

use super::file::{NewFile, Syncer, named};

const DRAFT_SUFFIX: &str = ".hashfold-unfinished";
const GENERATION: &str = "Data-0001";

pub(crate) struct Folder {
    location: PathBuf,
    draft: Leftover,
    /// The draft itself. Its lock tells a running load from what a killed one left.
    lock: File,
    syncer: Syncer,
}

impl Folder {
    /// Refuses a location that is in use, and clears what a killed load left.
    pub fn begin(location: &Path) -> Result<Folder> {
        let begun = Folder::try_begin(location);
        begun.map_err(|source| {
            Error::new(
                ErrorKind::Output,
                format_args!("cannot make a database at {}: {source}", location.display()),
            )
        })
    }

    fn try_begin(location: &Path) -> io::Result<Folder> {
        if Location::is_in_s3(location) {
            return Err(io::Error::other("Jena opens only folders on a file system"));
        }
        let exists = location.try_exists()? || location.is_symlink();
        let location =
            if exists { fs::canonicalize(location)? } else { std::path::absolute(location)? };
        let mut name = OsString::from(".");
        name.extend([location.file_name().unwrap_or_default(), DRAFT_SUFFIX.as_ref()]);
        let (beside, inside) = (location.with_file_name(&name), location.join(&name));
        if exists {
            let is_others = |entry: &fs::DirEntry| {
                entry.file_name() != name && entry.file_name() != "lost+found"
            };
            if fs::read_dir(&location)?
                .find(|entry| entry.as_ref().map_or(true, is_others))
                .transpose()?
                .is_some()
            {
                return Err(io::Error::other(
                    "the folder is not empty; name a new one, since tdbload cannot add to a database",
                ));
            }
            clear(&inside)?;
        }
        clear(&beside)?;

        let syncer = Syncer::start()?;
        let (lock, draft) = Leftover::new(|| {
            let draft = if exists { inside } else { beside.clone() };
            fs::create_dir(&draft)?;
            let lock = File::open(&draft).and_then(locked);
            let lock = lock.inspect_err(|_| drop(fs::remove_dir(&draft)))?;
            // What cannot move out of a folder cannot move in: it is a mount point, or its parent
            // is not ours. Then the draft stays inside, where Jena does not look either.
            let has_moved = exists && fs::rename(&draft, &beside).is_ok();
            Ok((lock, if has_moved { beside } else { draft }))
        })?;
        if exists {
            // The draft must be no more open to others than its place will be.
            fs::set_permissions(draft.path(), fs::metadata(&location)?.permissions())?;
        }
        Ok(Folder { location, draft, lock, syncer })
    }

    pub fn final_path(location: &Path, name: &str) -> PathBuf {
        location.join(GENERATION).join(name)
    }

    pub fn create(&self, name: &str) -> Result<NewFile> {
        let final_path = Folder::final_path(&self.location, name);
        Ok(NewFile::create(&self.draft.path().join(name), final_path, &self.syncer)?)
    }

    /// Waits for the disk, and moves the files to their place.
    pub fn commit(mut self) -> Result<()> {
        let synced = self.sync();
        let moved = synced.and_then(|()| self.draft.keep(|draft| publish(draft, &self.location)));
        Ok(moved.map_err(|source| named(&self.location, &source))?)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.syncer.finish()?;
        for entry in fs::read_dir(self.draft.path())? {
            File::open(entry?.path())?.sync_all()?;
        }
        self.lock.sync_all()
    }
}

fn publish(draft: &Path, location: &Path) -> io::Result<()> {
    let is_new = !location.try_exists()?;
    fs::create_dir_all(location)?;
    let generation = location.join(GENERATION);
    let moved = fs::rename(draft, &generation).and_then(|()| {
        let mut folders = location.ancestors().take(1 + usize::from(is_new));
        let synced = folders.try_for_each(|folder| match File::open(folder) {
            // A folder that we may write to and not read cannot be synced.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            opened => opened?.sync_all(),
        });
        // A load that reports a failure leaves no database.
        synced.inspect_err(|_| drop(fs::rename(&generation, draft)))
    });
    moved.inspect_err(|_| drop(is_new.then(|| fs::remove_dir(location))))
}

fn locked(draft: File) -> io::Result<File> {
    match draft.try_lock() {
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another load into it is running")),
        // Some network file systems have no locks.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(draft),
    }
}

fn clear(draft: &Path) -> io::Result<()> {
    match File::open(draft) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        opened => locked(opened?).and_then(|_lock| fs::remove_dir_all(draft)),
    }
}
