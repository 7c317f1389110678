//! The commands. Each is written once, as its stages in order, over an exchange.
//!
//! | commands | scatter, by split | fold, by hash | then |
//! |---|---|---|---|
//! | `count`, `top`, `dups` | keys with their weights | rows, in their order | merge, by key range |
//! | `dups --locate` | keys with their places | the same | the same |
//! | `uniq`, `intersect`, `diff` | keys with their positions | the winners | write, by split |
//! | `uniq --keep max:X` | keys with their values, sorted | the winners, by key range | the same |
//! | `join` | keys with their records | the pairs, in their order | merge, by key range |
//! | `sort` | the records, sorted | | merge, by key range |

mod check;
pub(crate) mod count;
pub(crate) mod join;
pub(crate) mod keep;
pub(crate) mod locate;
pub(crate) mod sort;

use hashfold_cluster::Stage;
use hashfold_io::records::InputFormat;
use serde::{Deserialize, Serialize};

use crate::execution::Execution;
use crate::settings::{Purpose, Settings};
use crate::{Error, Format, RecordOutput, Result, Stats};
use count::Rank;
use join::Join;
use keep::{Keep, Matches, Rule};
use sort::Sort;

/// What a job does. Each is also a method of [`Job`](crate::Job), which describes it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Command {
    /// Writes a ranking, as `count`, `top` and `dups` do.
    Rank {
        /// Its rows and their order.
        #[serde(default)]
        rank: Rank,
        /// The layout of a row.
        #[serde(default)]
        format: Format,
    },
    /// Writes where each occurrence of a frequent key is.
    Locate {
        /// Only keys that occur at least this often.
        min_count: u64,
    },
    /// Writes one record of each key.
    Uniq(Keep),
    /// Writes the first input's records whose key is in every other input.
    Intersect(Matches),
    /// Writes the first input's records whose key is in no other input.
    Diff(Matches),
    /// Writes each record of the first input with each of the second that has its key.
    Join(Join),
    /// Writes the records in the order of their keys.
    Sort(Sort),
    /// Writes nothing, and fails unless the records are in the order of their keys.
    CheckOrder(Sort),
}

impl Command {
    pub(crate) fn purpose(self) -> Purpose {
        match self {
            Command::Rank { .. } => Purpose::Counting,
            Command::Locate { .. } => Purpose::Locating,
            Command::Uniq(_) => Purpose::Deduping,
            Command::Intersect(_) => Purpose::Intersecting,
            Command::Diff(_) => Purpose::Subtracting,
            Command::Join(_) => Purpose::Joining,
            Command::Sort(Sort { unique, reverse })
            | Command::CheckOrder(Sort { unique, reverse }) => Purpose::Sorting { unique, reverse },
        }
    }

    pub(crate) fn check_inputs(self, inputs: usize) -> Result<()> {
        Err(Error::usage(match self {
            Command::Join(_) if inputs != 2 => "join takes two inputs",
            Command::CheckOrder(_) if inputs > 1 => "the order is checked of one input at a time",
            _ if self.purpose().compares_inputs() && inputs < 2 => {
                "this command compares two or more inputs"
            }
            _ => return Ok(()),
        }))
    }

    /// Its stages after the scatter, each with its number of tasks. `written` splits have records
    /// that may be written.
    pub(crate) fn stages(
        self,
        settings: &Settings,
        partitions: usize,
        written: usize,
    ) -> Vec<(Stage, usize)> {
        let fold = (Stage::Fold, partitions);
        match self {
            Command::Rank { rank, .. } if rank.limit.is_some() => vec![fold, (Stage::Merge, 1)],
            Command::Rank { .. } | Command::Locate { .. } | Command::Join(_) => {
                vec![fold, (Stage::Merge, partitions)]
            }
            Command::Sort(_) if settings.limit.is_some() => vec![(Stage::Merge, 1)],
            Command::Sort(_) => vec![(Stage::Merge, partitions)],
            _ => vec![fold, (Stage::Write, written)],
        }
    }

    pub(crate) fn run(self, job: &Execution<'_>, output: impl RecordOutput) -> Result<Stats> {
        self.check_inputs(job.input_count())?;
        let is_stdin_twice = job.inputs.as_ref().is_some_and(|inputs| inputs.names_stdin_twice());
        if self.purpose().compares_inputs() && is_stdin_twice {
            return Err(Error::usage("standard input can be only one of the inputs"));
        }
        let may_be_array = !self.purpose().is_ranking()
            && matches!(job.selector.syntax.format, InputFormat::Json { .. });
        let (mut sink, others) =
            (output.into_sink(may_be_array), job.input_count().saturating_sub(1));
        match self {
            Command::Rank { rank, format } => (count::rank(job, rank)?)
                .map_or(Ok(()), |ranking| ranking.write(format, &mut sink.writer).map(drop)),
            Command::Locate { min_count } => locate::locate(job, min_count, &mut sink.writer),
            Command::Uniq(keep) => keep::keep(job, Rule::Uniq(keep), &mut sink),
            Command::Intersect(matches) => {
                keep::keep(job, Rule::Intersect { matches, others }, &mut sink)
            }
            Command::Diff(matches) => keep::keep(job, Rule::Diff(matches), &mut sink),
            Command::Join(how) => join::join(job, how, &mut sink),
            Command::Sort(how) => sort::sort(job, how, &mut sink),
            Command::CheckOrder(how) => check::check_order(job, how),
        }?;
        sink.writer.finish()?;
        Ok(job.stats())
    }
}
