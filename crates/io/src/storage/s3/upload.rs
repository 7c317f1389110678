//! Writes an object, in parts if it is large. S3 keeps and bills the parts of an unfinished
//! upload, so those are aborted on a failure or a signal.

use std::sync::{Mutex, mpsc};
use std::time::Duration;
use std::{io, mem, thread};

use hashfold_engine::lock;
use object_store::multipart::{MultipartStore, PartId};
use object_store::{MultipartId, ObjectStoreExt};

use super::bucket::Object;

/// S3 takes 10,000 parts, so an object can have 78 GiB.
const PART_BYTES: usize = 8 << 20;
/// How long aborting the uploads may delay the process's exit.
const ABORT_TIMEOUT: Duration = Duration::from_secs(10);

/// The unfinished multipart uploads. It is locked while one begins, so that none is missed.
static UNFINISHED: Mutex<Vec<(Object, MultipartId)>> = Mutex::new(Vec::new());

pub(crate) struct Upload {
    object: Object,
    name: String,
    buffer: Vec<u8>,
    /// Set once there is more than one part.
    id: Option<MultipartId>,
    parts: Vec<PartId>,
}

impl Upload {
    pub(super) fn new(object: Object, name: String) -> Upload {
        Upload { object, name, buffer: Vec::new(), id: None, parts: Vec::new() }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == PART_BYTES {
            self.send_part().map_err(|error| self.named(&error))?;
        }
        let count = bytes.len().min(PART_BYTES - self.buffer.len());
        self.buffer.reserve_exact(PART_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn send_part(&mut self) -> io::Result<()> {
        let Object { bucket, key } = &self.object;
        let id = match &self.id {
            Some(id) => id,
            None => {
                let mut unfinished = lock(&UNFINISHED);
                let id = bucket.wait(bucket.store.create_multipart(key))?;
                unfinished.push((self.object.clone(), id.clone()));
                self.id.insert(id)
            }
        };
        let bytes = mem::take(&mut self.buffer).into();
        self.parts.push(bucket.wait(bucket.store.put_part(key, id, self.parts.len(), bytes))?);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.complete().map_err(|error| self.named(&error))
    }

    fn complete(&mut self) -> io::Result<()> {
        if self.id.is_some() {
            self.send_part()?;
        }
        let Object { bucket, key } = &self.object;
        let Some(id) = &self.id else {
            return bucket
                .wait(bucket.store.put(key, mem::take(&mut self.buffer).into()))
                .map(drop);
        };
        bucket.wait(bucket.store.complete_multipart(key, id, mem::take(&mut self.parts)))?;
        lock(&UNFINISHED).retain(|(_, other)| other != id);
        Ok(())
    }

    fn named(&self, error: &io::Error) -> io::Error {
        io::Error::other(format!("{}: {error}", self.name))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(id) = &self.id else { return };
        lock(&UNFINISHED).extract_if(.., |(_, other)| other == id).for_each(abort);
    }
}

fn abort((Object { bucket, key }, id): (Object, MultipartId)) {
    let _ = bucket.wait(bucket.store.abort_multipart(&key, &id));
}

/// For a process that is about to exit. The lock stays held, so no further upload begins.
pub fn abort_uploads() {
    let (done, wait) = mpsc::channel::<()>();
    let _ = thread::Builder::new().spawn(move || {
        let mut unfinished = lock(&UNFINISHED);
        unfinished.drain(..).for_each(abort);
        mem::forget(unfinished);
        drop(done);
    });
    let _ = wait.recv_timeout(ABORT_TIMEOUT);
}
