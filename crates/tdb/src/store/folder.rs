//! A database that is being built. Jena takes a missing index for an empty one, so the files move
//! to `DIR/Data-0001` only when all are complete and on disk.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_io::storage::Location;
use hashfold_io::{Error, ErrorKind, Result};

use super::draft::{DraftFolder, taken_over};
use super::file::{NewFile, Syncer, named};

const DRAFT_SUFFIX: &str = ".hashfold-unfinished";
const GENERATION: &str = "Data-0001";
const NOT_EMPTY: &str =
    "the folder is not empty; name a new one, since tdbload cannot add to a database";

pub(crate) struct DatabaseDir {
    location: PathBuf,
    draft: DraftFolder,
    /// The number of files created.
    files: AtomicUsize,
    syncer: Syncer,
}

impl DatabaseDir {
    /// Refuses a location that is in use, and clears what a killed load left.
    pub fn begin(location: &Path) -> Result<DatabaseDir> {
        let begun = DatabaseDir::try_begin(location);
        begun.map_err(|source| {
            Error::new(
                ErrorKind::Output,
                format_args!("cannot make a database at {}: {source}", location.display()),
            )
        })
    }

    fn try_begin(location: &Path) -> io::Result<DatabaseDir> {
        if Location::is_in_s3(location) {
            return Err(io::Error::other("Jena opens only folders on a file system"));
        }
        let exists = location.try_exists()? || location.is_symlink();
        let location =
            if exists { fs::canonicalize(location)? } else { std::path::absolute(location)? };
        let mut name = OsString::from(".");
        name.extend([location.file_name().unwrap_or_default(), DRAFT_SUFFIX.as_ref()]);
        let (beside, inside) = (location.with_file_name(&name), location.join(&name));

        check_unused(&location, &name)?;
        let draft = DraftFolder::claim(&beside, exists.then_some(&inside))?;
        // Another load may have finished between the first check and the claim.
        check_unused(&location, &name)?;
        if exists {
            // The draft must be no more open to others than the location is.
            fs::set_permissions(draft.path(), fs::metadata(&location)?.permissions())?;
        }
        Ok(DatabaseDir { location, draft, files: AtomicUsize::new(0), syncer: Syncer::start()? })
    }

    pub fn final_path(location: &Path, name: &str) -> PathBuf {
        location.join(GENERATION).join(name)
    }

    pub fn create(&self, name: &str) -> Result<NewFile> {
        let (draft, final_path) =
            (self.draft.path(), DatabaseDir::final_path(&self.location, name));
        self.draft.check_at(draft).map_err(|source| named(&self.location, &source))?;
        self.files.fetch_add(1, Relaxed);
        Ok(NewFile::create(&draft.join(name), final_path, &self.syncer)?)
    }

    /// Syncs the files, and moves them to their final path.
    pub fn commit(self) -> Result<()> {
        let DatabaseDir { location, draft, files, mut syncer } = self;
        let synced = syncer.finish().and_then(|()| draft.sync());
        let moved = synced.and_then(|()| {
            draft.keep(|draft, path| publish(draft, path, files.into_inner(), &location))
        });
        Ok(moved.map_err(|source| named(&location, &source))?)
    }
}

fn check_unused(location: &Path, draft_name: &OsStr) -> io::Result<()> {
    let entries = match fs::read_dir(location) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let name = entry?.file_name();
        if name != draft_name && name != "lost+found" {
            return Err(io::Error::other(NOT_EMPTY));
        }
    }
    Ok(())
}

fn publish(draft: &DraftFolder, path: &Path, files: usize, location: &Path) -> io::Result<()> {
    let is_new = !location.try_exists()?;
    fs::create_dir_all(location)?;
    let generation = location.join(GENERATION);
    let renamed = fs::rename(path, &generation).map_err(|error| match error.kind() {
        io::ErrorKind::DirectoryNotEmpty => io::Error::other(NOT_EMPTY),
        _ => error,
    });
    let moved = renamed.and_then(|()| {
        let settled = check_whole(draft, &generation, files).and_then(|()| {
            location.ancestors().take(1 + usize::from(is_new)).try_for_each(sync_folder)
        });
        // A load that reports a failure leaves no database.
        settled.inspect_err(|_| drop(fs::rename(&generation, path)))
    });
    moved.inspect_err(|_| drop(is_new.then(|| fs::remove_dir(location))))
}

/// Without shared locks, another load can remove files until the moment of the rename.
fn check_whole(draft: &DraftFolder, generation: &Path, files: usize) -> io::Result<()> {
    draft.check_at(generation)?;
    let found = fs::read_dir(generation)?.try_fold(0, |count, entry| entry.map(|_| count + 1))?;
    if found < files { Err(taken_over()) } else { Ok(()) }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder) {
        // A folder that we may write to and not read cannot be synced.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        opened => opened?.sync_all(),
    }
}
