use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_io::Result;

use super::Folder;
use super::file::NewFile;
use crate::terms::record;

/// Term records end to end (`.obj`), and their length (`.bdf`). Any thread may add a stretch.
pub(crate) struct TermFile {
    records: NewFile,
    state: NewFile,
    len: AtomicU64,
}

/// A part of the file that one thread fills.
pub(crate) struct Stretch<'a> {
    file: &'a NewFile,
    offset: u64,
    buffer: Vec<u8>,
}

impl TermFile {
    pub fn create(folder: &Folder, name: &str) -> Result<TermFile> {
        let (records, state) =
            (folder.create(&format!("{name}.obj"))?, folder.create(&format!("{name}.bdf"))?);
        Ok(TermFile { records, state, len: AtomicU64::new(0) })
    }

    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    /// Sets `bytes` aside, and returns where they start.
    pub fn reserve(&self, bytes: u64, buffer_bytes: usize) -> (u64, Stretch<'_>) {
        let offset = self.len.fetch_add(bytes, Relaxed);
        (
            offset,
            Stretch {
                file: &self.records,
                offset,
                buffer: Vec::with_capacity(bytes.min(buffer_bytes as u64) as usize),
            },
        )
    }

    /// Bytes that begin with the whole record of the term with this id.
    pub fn record_at(&self, id: u64) -> Result<Vec<u8>> {
        let (mut bytes, left) = (Vec::new(), self.len() - id);
        while (bytes.len() as u64) < left && record::read(&mut &bytes[..]).is_none() {
            bytes.resize((2 * bytes.len() as u64 + 256).min(left) as usize, 0);
            self.records.read_at(&mut bytes, id)?;
        }
        Ok(bytes)
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.state.write_at([self.len(), 0].map(u64::to_be_bytes).as_flattened(), 0)?)
    }
}

impl Stretch<'_> {
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.buffer.len() + bytes.len() > self.buffer.capacity() {
            self.flush()?;
            if bytes.len() > self.buffer.capacity() {
                self.file.write_at(bytes, self.offset)?;
                self.offset += bytes.len() as u64;
                return Ok(());
            }
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_at(&self.buffer, self.offset)?;
        self.offset += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()
    }
}
