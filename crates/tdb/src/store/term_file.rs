use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_io::Result;

use super::DatabaseDir;
use super::file::NewFile;
use crate::terms::record;

/// Term records end to end (`.obj`), and their length (`.bdf`).
pub(crate) struct TermFile {
    records: NewFile,
    state: NewFile,
    len: AtomicU64,
}

impl TermFile {
    pub fn create(folder: &DatabaseDir, name: &str) -> Result<TermFile> {
        let (records, state) =
            (folder.create(&format!("{name}.obj"))?, folder.create(&format!("{name}.bdf"))?);
        Ok(TermFile { records, state, len: AtomicU64::new(0) })
    }

    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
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

impl Write for &TermFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let offset = self.len.fetch_add(bytes.len() as u64, Relaxed);
        self.records.write_at(bytes, offset).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
