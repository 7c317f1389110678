//! Files that are synced while they are written, so that the last sync has little to wait for.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use hashfold_engine::leftovers::file_in_leftover;

const SYNC_STEP: u64 = 8 << 20;
const STACK_BYTES: usize = 64 << 10;

/// A thread that syncs the files that it is sent. `None` ends it.
pub(super) struct Syncer {
    requests: SyncSender<Option<Arc<File>>>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Syncer {
    pub fn start() -> io::Result<Syncer> {
        let (requests, queue) = sync_channel::<Option<Arc<File>>>(1);
        let work =
            move || queue.iter().map_while(|file| file).try_for_each(|file| file.sync_data());
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(work)?;
        Ok(Syncer { requests, thread: Some(thread) })
    }

    /// Returns the thread's error. A later sync would miss it: a failed write is reported once.
    pub fn finish(&mut self) -> io::Result<()> {
        let _ = self.requests.send(None);
        self.thread.take().map_or(Ok(()), |thread| thread.join().expect("syncing does not panic"))
    }
}

/// A file whose errors name it.
pub(crate) struct NewFile {
    file: Arc<File>,
    name: PathBuf,
    syncs: SyncSender<Option<Arc<File>>>,
}

impl NewFile {
    pub(super) fn create(path: &Path, name: PathBuf, syncer: &Syncer) -> io::Result<NewFile> {
        let file = file_in_leftover(path).map_err(|source| named(&name, &source))?;
        Ok(NewFile { file: Arc::new(file), name, syncs: syncer.requests.clone() })
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|source| named(&self.name, &source))?;
        if offset / SYNC_STEP != (offset + bytes.len() as u64) / SYNC_STEP {
            // If the syncer is busy, a later request covers these bytes.
            let _ = self.syncs.try_send(Some(self.file.clone()));
        }
        Ok(())
    }

    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(bytes, offset).map_err(|source| named(&self.name, &source))
    }
}

pub(super) fn named(path: &Path, source: &io::Error) -> io::Error {
    io::Error::new(source.kind(), format!("{}: {source}", path.display()))
}
