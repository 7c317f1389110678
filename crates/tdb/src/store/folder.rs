//! The folder in which a database is built. Jena takes a missing index for an empty one, so the
//! files get their place, `DIR/Data-0001`, only when all are whole and on disk.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use hashfold_io::{Error, ErrorKind, Result};

const DRAFT_SUFFIX: &str = ".hashfold-unfinished";
const GENERATION: &str = "Data-0001";

pub(crate) struct Folder {
    location: PathBuf,
    draft: PathBuf,
    /// The draft itself. Its lock tells a running load from what a killed one left.
    lock: File,
    is_committed: bool,
}

/// A file whose errors name it.
pub(crate) struct NewFile {
    file: File,
    path: PathBuf,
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
        let exists = location.try_exists()?;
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
        } else if let Some(parent) = location.parent() {
            fs::create_dir_all(parent)?;
        }
        clear(&beside)?;

        let mut draft = if exists { inside } else { beside.clone() };
        fs::create_dir(&draft)?;
        let lock =
            File::open(&draft).and_then(locked).inspect_err(|_| drop(fs::remove_dir(&draft)))?;
        // What cannot move out of a folder cannot move in: it is a mount point, or its parent is
        // not ours. Then the draft stays inside, where Jena does not look either.
        if exists && fs::rename(&draft, &beside).is_ok() {
            draft = beside;
        }
        let folder = Folder { location, draft, lock, is_committed: false };
        if exists {
            // The draft must be no more open to others than its place will be.
            fs::set_permissions(&folder.draft, fs::metadata(&folder.location)?.permissions())?;
        }
        Ok(folder)
    }

    pub fn create(&self, name: &str) -> Result<NewFile> {
        let (created, path) =
            (File::create_new(self.draft.join(name)), self.location.join(GENERATION).join(name));
        match created {
            Ok(file) => Ok(NewFile { file, path }),
            Err(source) => Err(named(&path, &source).into()),
        }
    }

    /// Waits for the disk, and moves the files to their place.
    pub fn commit(mut self) -> Result<()> {
        self.publish().map_err(|source| named(&self.location, &source))?;
        self.is_committed = true;
        Ok(())
    }

    fn publish(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.draft)? {
            File::open(entry?.path())?.sync_all()?;
        }
        self.lock.sync_all()?;
        let is_new = !self.location.try_exists()?;
        fs::create_dir_all(&self.location)?;
        let generation = self.location.join(GENERATION);
        let moved = fs::rename(&self.draft, &generation).and_then(|()| {
            let folders = self.location.ancestors().take(1 + usize::from(is_new));
            let synced = folders.into_iter().try_for_each(|folder| File::open(folder)?.sync_all());
            // A load that reports a failure leaves no database.
            synced.inspect_err(|_| drop(fs::rename(&generation, &self.draft)))
        });
        moved.inspect_err(|_| drop(is_new.then(|| fs::remove_dir(&self.location))))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !self.is_committed {
            // If this fails, the next load clears it.
            let _ = fs::remove_dir_all(&self.draft);
        }
    }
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

fn named(path: &Path, source: &io::Error) -> io::Error {
    io::Error::new(source.kind(), format!("{}: {source}", path.display()))
}

impl NewFile {
    /// Also starts the bytes on their way to the disk, so that the last sync has little to wait for.
    pub fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|source| named(&self.path, &source))?;
        #[cfg(target_os = "linux")]
        {
            const STEP: u64 = 8 << 20;
            let passed = (offset + bytes.len() as u64) / STEP;
            if offset / STEP != passed
                && let Some(earlier) = passed.checked_sub(1)
            {
                let _ = rustix::fs::fadvise(
                    &self.file,
                    earlier * STEP,
                    STEP.try_into().ok(),
                    rustix::fs::Advice::DontNeed,
                );
            }
        }
        Ok(())
    }

    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(bytes, offset).map_err(|source| named(&self.path, &source))
    }
}
