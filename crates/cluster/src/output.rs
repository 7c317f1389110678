//! A job's parts and manifest.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Write};
use std::thread;

use flate2::CrcWriter;
use hashfold_io::Result;
use hashfold_io::storage::{Draft, Location};
use serde::{Deserialize, Serialize};

use crate::folders::{OutputFolder, part_name, remove_files};
use crate::{Stage, Task};

/// How many parts the commit reads at once. One download is far slower than one core.
const READERS: usize = 8;
const READ_BYTES: usize = 256 << 10;

#[derive(Serialize)]
pub struct Manifest {
    /// It comes first, so that it can be found without parsing the rest.
    job: String,
    parts: Vec<PartEntry>,
    stats: BTreeMap<&'static str, u64>,
    /// What a user should be told, a line each.
    notices: Vec<String>,
}

/// Also the receipt of the task that writes the part.
#[derive(Serialize, Deserialize)]
struct PartEntry {
    name: String,
    bytes: u64,
    crc32: u32,
}

impl Manifest {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("text and numbers are JSON") + "\n"
    }
}

impl PartEntry {
    fn verify(&self, folder: &Location) -> io::Result<()> {
        let (part, mut sum) = (folder.join(&self.name).open()?, CrcWriter::new(io::sink()));
        if part.len != self.bytes {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        io::copy(&mut BufReader::with_capacity(READ_BYTES, part.read(0..part.len)), &mut sum)?;
        if sum.crc().sum() != self.crc32 {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "its checksum is wrong"));
        }
        Ok(())
    }
}

impl Task<'_> {
    /// Writes this task's part. Every attempt gives the same bytes, so it is no matter which stays.
    pub fn write_part(
        &self,
        write: impl FnOnce(&mut CrcWriter<Draft>) -> Result<()>,
    ) -> Result<()> {
        let output = OutputFolder::of(self.job).expect("a job with parts has a folder for them");
        output.check_is_own()?;
        let name = part_name(self.number);
        let mut part = CrcWriter::new(output.folder.join(&name).create()?);
        write(&mut part)?;
        let (crc32, draft) = (part.crc().sum(), part.into_inner());
        // The shuffle file comes first, since it tells `clean` that the part is this job's.
        self.leave_receipt(&PartEntry { name, bytes: draft.written_bytes(), crc32 })?;
        self.finish()?;
        output.check_is_own()?;
        draft.commit(true)
    }

    /// Writes the manifest beside the parts, once each has been read back and found whole.
    pub fn commit(
        &self,
        figures: &[(&'static str, u64)],
        notices: Vec<String>,
    ) -> Result<Manifest> {
        let stats = figures.iter().copied().collect();
        let mut manifest = Manifest { job: self.job.name(), parts: Vec::new(), stats, notices };
        for &(stage, _) in self.job.stages.iter().filter(|(stage, _)| *stage != Stage::Commit) {
            self.each_file(stage, |_, file| {
                *manifest.stats.entry("shuffled_bytes").or_default() += file.stored.len;
                if stage.writes_parts() {
                    manifest.parts.push(file.receipt()?);
                }
                Ok(())
            })?;
        }
        let Some(output) = OutputFolder::of(self.job) else { return Ok(manifest) };
        output.check_is_own()?;
        if let Some((number, error)) = first_bad_part(&output.folder, &manifest.parts)? {
            let part = output.folder.join(&part_name(number));
            return Err(self.lost(&part, output.stage, number, error));
        }
        let mut draft = output.manifest().create()?;
        draft.write_all(manifest.to_json().as_bytes())?;
        output.check_is_own()?;
        draft.commit(true)?;
        remove_files(&output.folder, &[output.pending_mark()])?;
        Ok(manifest)
    }
}

fn first_bad_part(folder: &Location, parts: &[PartEntry]) -> Result<Option<(usize, io::Error)>> {
    let verify_from = |first: usize| {
        let mut own = parts.iter().enumerate().skip(first).step_by(READERS);
        own.find_map(|(number, part)| Some((number, part.verify(folder).err()?)))
    };
    thread::scope(|scope| {
        let readers = (0..READERS.min(parts.len()))
            .map(|first| thread::Builder::new().spawn_scoped(scope, move || verify_from(first)))
            .collect::<io::Result<Vec<_>>>()
            .map_err(hashfold_engine::Error::Thread)?;
        let bad = readers.into_iter().filter_map(|reader| reader.join().expect("it cannot panic"));
        Ok(bad.min_by_key(|&(number, _)| number))
    })
}
