//! A job's parts and manifest.
//!
//! The output's folder names its job, first by an empty file and then in the manifest. So the
//! tasks of an abandoned job cannot touch a later one's output of the same name.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::thread;

use flate2::CrcWriter;
use hashfold_io::storage::{Draft, Location};
use hashfold_io::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::clean::remove_files;
use crate::{JobPlan, Stage, Task};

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

pub(crate) fn part_name(number: usize) -> String {
    format!("part-{number:05}")
}

/// The folder of a job that writes parts.
pub(crate) struct Output {
    pub folder: Location,
    job: String,
    /// The stage that writes the parts, and its number of tasks.
    pub stage: Stage,
    pub parts: usize,
}

impl Output {
    pub fn of(job: &JobPlan) -> Option<Output> {
        let &[.., (stage, parts), _commit] = &job.stages[..] else { return None };
        Some(Output { folder: Location::new(job.output.as_ref()?), job: job.name(), stage, parts })
    }

    pub fn pending_mark(&self) -> String {
        format!("_pending-{}", self.job)
    }

    pub fn manifest(&self) -> Location {
        self.folder.join("_SUCCESS")
    }

    fn check_is_own(&self) -> Result<()> {
        let (start, mut found) = (format!(r#"{{"job":"{}""#, self.job), Vec::new());
        let mut is_own = || {
            if self.folder.join(&self.pending_mark()).exists()? {
                return Ok(true);
            }
            let manifest = self.manifest().open()?;
            manifest.read(0..manifest.len.min(start.len() as u64)).read_to_end(&mut found)?;
            io::Result::Ok(found == start.as_bytes())
        };
        let problem = match is_own() {
            Ok(true) => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => error.to_string(),
            _ => "it is not this job's folder any more, or this machine does not share it; \
                  plan the job anew"
                .into(),
        };
        Err(Error::new(ErrorKind::Output, format_args!("{}: {problem}", self.folder)))
    }
}

impl Task<'_> {
    /// Writes this task's part. Every attempt gives the same bytes, so it is no matter which stays.
    pub fn write_part(
        &self,
        write: impl FnOnce(&mut CrcWriter<Draft>) -> Result<()>,
    ) -> Result<()> {
        let output = Output::of(self.job).expect("a job with parts has a folder for them");
        output.check_is_own()?;
        let name = part_name(self.number);
        let mut part = CrcWriter::new(output.folder.join(&name).create()?);
        write(&mut part)?;
        let (crc32, draft) = (part.crc().sum(), part.into_inner());
        // The run comes first, since it tells `clean` that the part is this job's.
        self.create_run()?.finish(&PartEntry { name, bytes: draft.written_bytes(), crc32 })?;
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
        for (stage, number) in self.job.runs() {
            let run = self.run_location(stage, number).open();
            let run = run.map_err(|error| self.bad_run(stage, number, &error))?;
            *manifest.stats.entry("shuffled_bytes").or_default() += run.len;
        }
        let Some(output) = Output::of(self.job) else { return Ok(manifest) };
        output.check_is_own()?;
        self.each_run(output.stage, |run| run.receipt().map(|part| manifest.parts.push(part)))?;
        if let Some((number, error)) = first_bad_part(&output.folder, &manifest.parts)? {
            let part = output.folder.join(&part_name(number));
            return Err(self.lost(&part, output.stage, number, &error));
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
