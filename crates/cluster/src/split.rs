//! Divides a job's inputs among the tasks of the scatter.

use hashfold_io::records::Syntax;
use hashfold_io::{COMPRESSION_RATIO, Error, FileSlice, Result};
use serde::{Deserialize, Serialize};

const LEAST_SPLIT_BYTES: u64 = 256 << 20;
/// Each task of a later stage opens a file of every split, so larger inputs get larger splits. By
/// default, Slurm refuses an array of more than 1,001 tasks.
const USUAL_MOST_TASKS: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct InputSlice {
    /// Its file's place on the command line.
    pub input: usize,
    #[serde(flatten)]
    pub slice: FileSlice,
}

impl InputSlice {
    /// About the length of its text, unless it was out of the planner's sight.
    pub(crate) fn text_bytes(&self) -> Option<u64> {
        self.slice.range.is_some().then(|| text_bytes(&self.slice))
    }
}

/// How a job's inputs may be divided among tasks.
pub struct Splitting<'a> {
    pub syntax: Syntax,
    /// True if the file of this name can be read from any line on.
    pub may_cut: Box<dyn Fn(&str) -> bool + 'a>,
    /// True if one task may read several files.
    pub may_join: bool,
}

impl Splitting<'_> {
    /// Pins the inputs. Returns the splits, and how many partitions suit them.
    pub(crate) fn split(
        &self,
        names: &[String],
        size: Option<u64>,
    ) -> Result<(Vec<Vec<InputSlice>>, usize)> {
        let wholes = (names.iter().map(|name| FileSlice::whole(name.clone())).enumerate())
            .map(|(input, whole)| Ok(self.cut(&whole, input, u64::MAX)?.remove(0)))
            .collect::<Result<Vec<_>>>()?;
        let total: u64 = wholes.iter().map(text_bytes).sum();
        let usual = LEAST_SPLIT_BYTES.max(total.div_ceil(USUAL_MOST_TASKS as u64));
        let first_size = size.unwrap_or(usual).max(1);
        let mut splits = self.pack(&wholes, first_size)?;
        if size.is_none() && (self.may_join || wholes.len() <= USUAL_MOST_TASKS) {
            // Files seldom fill their splits. Any two neighbours fill one, which bounds the steps.
            for quarters in 5..=9 {
                if splits.len() > USUAL_MOST_TASKS {
                    splits = self.pack(&wholes, usual / 4 * quarters)?;
                }
            }
        }
        Ok((splits, total.div_ceil(first_size).max(1) as usize))
    }

    fn cut(&self, whole: &FileSlice, input: usize, size: u64) -> Result<Vec<FileSlice>> {
        whole.cut(&self.syntax, input, size).map_err(|error| Error::of_file(&whole.name, error))
    }

    /// Cuts the files that are larger than `size`, and joins the smaller.
    fn pack(&self, wholes: &[FileSlice], size: u64) -> Result<Vec<Vec<InputSlice>>> {
        let (mut splits, mut filled) = (Vec::<Vec<InputSlice>>::new(), 0);
        for (input, whole) in wholes.iter().enumerate() {
            let is_cut = text_bytes(whole) > size && (self.may_cut)(&whole.name);
            let slices = if is_cut { self.cut(whole, input, size)? } else { vec![whole.clone()] };
            for (number, slice) in slices.into_iter().enumerate() {
                filled += text_bytes(&slice);
                match splits.last_mut().filter(|_| self.may_join && number == 0 && filled <= size) {
                    Some(split) => split.push(InputSlice { input, slice }),
                    None => {
                        filled = text_bytes(&slice);
                        splits.push(vec![InputSlice { input, slice }]);
                    }
                }
            }
        }
        Ok(splits)
    }

    /// A split for each input, which only the machine that runs its tasks need see.
    pub(crate) fn unshared(names: &[String]) -> (Vec<Vec<InputSlice>>, usize) {
        let split = |(input, name): (usize, &String)| {
            vec![InputSlice { input, slice: FileSlice::whole(name.clone()) }]
        };
        (names.iter().enumerate().map(split).collect(), names.len().min(USUAL_MOST_TASKS))
    }
}

fn text_bytes(slice: &FileSlice) -> u64 {
    let stored = slice.range.as_ref().map_or(0, |range| range.end - range.start);
    stored * if slice.is_plain { 1 } else { COMPRESSION_RATIO }
}
