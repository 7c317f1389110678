//! Malformed records in a job of many tasks. Each run of the scatter has a preface with what its
//! task skipped, and the commit puts those together.

use std::io::{self, Write};
use std::path::Path;

use hashfold_io::rejects::{MOSTLY_MALFORMED, OnMalformed};
use hashfold_io::storage::{Location, resolve};
use hashfold_io::{Error, InputSet, Result};

use crate::run::RunWriter;
use crate::{Stage, Task};

/// The keys of a preface: an input's well-formed records less its malformed ones, for each of the
/// split's inputs in turn; and then stretches of the file of rejects.
const SURPLUS: u8 = 0;
const REJECTS: u8 = 1;

impl Task<'_> {
    /// As [`Task::create_run`], for a task of the scatter that has read its split in `session`.
    pub fn create_scattered_run(&self, session: &InputSet<'_>) -> Result<RunWriter> {
        let mut run = self.create_run()?;
        for surplus in session.rejects.surpluses(session.all_inputs()) {
            run.push(&[SURPLUS], &[], &surplus.to_le_bytes())?;
        }
        if session.syntax.on_malformed == OnMalformed::SetAside {
            let mut chunks = run.chunks(REJECTS);
            session.rejects.write(&mut chunks)?;
            chunks.finish()?;
        }
        run.end_preface()?;
        Ok(run)
    }

    /// Fails if most records of an input were malformed. Otherwise writes the file of `rejects`.
    pub fn commit_rejects(&self, rejects: Option<&Path>) -> Result<()> {
        let mut file = rejects.map(|name| self.location_of(name)?.create()).transpose()?;
        let mut surpluses = vec![0; self.pieces().next_back().map_or(0, |piece| piece.input + 1)];
        self.each_run(Stage::Scatter, |run| {
            let mut pieces = self.job.splits[run.number].iter();
            run.read_preface(|record| {
                match (record.key.bytes(), record.tail.bytes(), &mut file) {
                    ([SURPLUS], surplus, _) => {
                        let input = pieces.next().expect("each surplus is a piece's").input;
                        surpluses[input] +=
                            i64::from_le_bytes(surplus.try_into().expect("it has 8 bytes"));
                    }
                    (_, stretch, Some(file)) => file.write_all(stretch)?,
                    (_, _, None) => {}
                }
                Ok(())
            })
        })?;
        if let Some(piece) = self.pieces().find(|piece| surpluses[piece.input] < 0) {
            return Err(Error::input(&piece.slice.name, None, MOSTLY_MALFORMED));
        }
        file.map_or(Ok(()), |file| file.commit(true))
    }

    fn pieces(&self) -> impl DoubleEndedIterator<Item = &crate::InputSlice> {
        self.job.splits.iter().flatten()
    }

    fn location_of(&self, name: &Path) -> io::Result<Location> {
        let path = resolve(name)?;
        Ok(Location::new(if Location::is_in_s3(&path) {
            path.into()
        } else {
            self.job.directory.join(path)
        }))
    }
}
