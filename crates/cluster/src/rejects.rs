//! Malformed records in a job of many tasks. Each task of the scatter leaves what it has skipped,
//! and the commit puts that together.

use std::io::Write;
use std::path::Path;

use hashfold_io::rejects::MOSTLY_MALFORMED;
use hashfold_io::storage::Location;
use hashfold_io::{Error, InputSet, Result};

use crate::{Channel, Exchange, Stage, Task};

const REJECTS: Channel = Channel::new(Stage::Scatter, Stage::Commit, u8::MAX - 1);

impl Task<'_> {
    /// For a task of the scatter, once it has read its split.
    pub fn leave_rejects(&self, split: &InputSet<'_>) -> Result<()> {
        Exchange::Files(self).concatenate(REJECTS, None, |output| split.rejects.write(output))?;
        self.with_file(|file| {
            file.directory.surpluses = split.rejects.surpluses(split.all_inputs());
            Ok(())
        })
    }

    /// Fails if most records of an input were malformed. Otherwise writes the file of `rejects`.
    pub fn commit_rejects(&self, rejects: Option<&Path>) -> Result<()> {
        let mut surpluses = vec![0; self.job.inputs()];
        self.each_file(Stage::Scatter, |number, file| {
            let counted = self.job.splits[number].iter().zip(&file.directory.surpluses);
            counted.for_each(|(slice, surplus)| surpluses[slice.input] += surplus);
            Ok(())
        })?;
        if let Some(bad) = self.job.slices().find(|slice| surpluses[slice.input] < 0) {
            return Err(Error::input(&bad.slice.name, None, MOSTLY_MALFORMED));
        }
        let Some(name) = rejects else { return Ok(()) };
        let mut file = Location::of_name(name, &self.job.directory)?.create()?;
        let output: &mut (dyn Write + Send) = &mut file;
        Exchange::Files(self).concatenate(REJECTS, Some(output), |_| Ok(()))?;
        file.commit(true)
    }
}
