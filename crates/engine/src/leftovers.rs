//! Files and folders that are removed unless the job completes them.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::lock;

/// Locked while a leftover is created, moved or removed.
static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A path that is removed when this is dropped, or by [`remove_leftovers`].
pub struct Leftover(PathBuf);

impl Leftover {
    /// `make` creates the file or folder, and returns its path.
    pub fn new<T>(make: impl FnOnce() -> io::Result<(T, PathBuf)>) -> io::Result<(T, Leftover)> {
        let mut paths = lock(&PATHS);
        let (made, path) = make()?;
        paths.push(path.clone());
        Ok((made, Leftover(path)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Cancels the removal, if `publish` succeeds in moving it to its final path.
    pub fn keep(self, publish: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let mut paths = lock(&PATHS);
        publish(&self.0).inspect(|()| paths.retain(|path| *path != self.0))
    }
}

impl Drop for Leftover {
    fn drop(&mut self) {
        lock(&PATHS).extract_if(.., |path| *path == self.0).for_each(|path| remove(&path));
    }
}

/// Creates a file in a leftover folder. The lock keeps it from making the folder's removal fail.
pub fn file_in_leftover(path: &Path) -> io::Result<File> {
    let _paths = lock(&PATHS);
    File::create_new(path)
}

/// A private file in `dir` that vanishes with the process.
pub fn nameless_file(dir: &Path) -> io::Result<File> {
    // On some file systems it has a name for a moment.
    let _paths = lock(&PATHS);
    let file = tempfile::tempfile_in(dir)?;
    // A file system without modes refuses this, and has no privacy to offer anyway.
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    Ok(file)
}

/// For a process that is about to exit. The lock stays held, so no job creates or keeps another.
pub fn remove_leftovers() {
    let paths = lock(&PATHS);
    paths.iter().for_each(|path| remove(path));
    std::mem::forget(paths);
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn no_file_is_made_while_leftovers_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        thread::scope(|scope| {
            let _removing = lock(&PATHS);
            scope.spawn(|| file_in_leftover(&path).unwrap());
            thread::sleep(Duration::from_millis(50));
            assert!(!path.exists());
        });
        assert!(path.exists());
    }
}
