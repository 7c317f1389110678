//! Named files and folders that must go unless the job completes them.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::lock;

/// Locked while one is made, moved or removed.
static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// It is removed when dropped, or by [`remove_leftovers`].
pub struct Leftover(PathBuf);

impl Leftover {
    /// Has `make` create it and say where.
    pub fn new<T>(make: impl FnOnce() -> io::Result<(T, PathBuf)>) -> io::Result<(T, Leftover)> {
        let mut paths = lock(&PATHS);
        let (made, path) = make()?;
        paths.push(path.clone());
        Ok((made, Leftover(path)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Has `publish` move it to where it is to stay.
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

/// A new file in a leftover folder, whose removal would fail if it gained a file meanwhile.
pub fn file_in_leftover(path: &Path) -> io::Result<File> {
    let _paths = lock(&PATHS);
    File::create_new(path)
}

/// A private file in `dir` that goes with the process.
pub fn nameless_file(dir: &Path) -> io::Result<File> {
    // On some file systems it has a name for a moment.
    let _paths = lock(&PATHS);
    let file = tempfile::tempfile_in(dir)?;
    // A file system without modes refuses this, and has no privacy to offer anyway.
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    Ok(file)
}

/// Removes all, for a process that is about to end. No job makes or keeps one from then on.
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
