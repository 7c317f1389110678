//! The commands as stages of tasks, for many machines.
//!
//! | commands | scatter, by split | fold, by hash | then |
//! |---|---|---|---|
//! | `count`, `top`, `dups` | each key's sum | rows, in their order | merge, by key range |
//! | `dups --locate` | each record's place | the same | the same |
//! | `uniq`, `intersect`, `diff` | each key's best position | the winners | write, by split |
//! | `sort` | the records, sorted | | merge, by key range |
//!
//! Last, the commit adds up what the scatter saw, and writes the manifest.

use std::collections::BTreeMap;

use hashfold_cluster::{InputSlice, Manifest, Splitting, Stage, Task};
use hashfold_engine::sort::Sorter;
use hashfold_io::blocks::Feed;
use hashfold_io::notices::Notices;
use hashfold_io::records::table::check_column_order;
use hashfold_io::storage::FileSlice;
use hashfold_io::text::printable;
use serde::{Deserialize, Serialize};

use crate::heading::Heading;
use crate::keeping::Rule;
use crate::run::{Purpose, Run};
use crate::tally::Tally;
use crate::{
    Error, Format, Inputs, Job, Keep, Matches, Rank, Result, Sort, counting, keeping, sort,
};

/// A position on a cluster is a split's number above a line's in it.
pub(crate) const LINE_BITS: u32 = 40;

#[derive(Clone, Copy, Debug)]
pub enum Command {
    Rank(Rank),
    /// With the least count.
    Locate(u64),
    Uniq(Keep),
    Intersect(Matches),
    Diff(Matches),
    Sort(Sort),
}

/// What a task of the scatter saw.
#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub parts: Vec<FileSlice>,
    /// One for each part. It is known only if the split is to be read again.
    checksums: Vec<Option<u32>>,
    pub tally: Tally,
    heading: Heading,
    notices: Notices,
    /// The names of the first table's columns, where whole rows are the keys.
    pub columns: Option<Vec<String>>,
}

/// What a command makes of a split.
pub(crate) struct Scattered {
    pub sorter: Sorter,
    pub tally: Tally,
    pub heading: Heading,
}

impl Command {
    fn rule(self) -> Option<Rule> {
        match self {
            Command::Uniq(keep) => Some(Rule::Uniq(keep)),
            Command::Intersect(matches) => Some(Rule::Intersect(matches)),
            Command::Diff(matches) => Some(Rule::Diff(matches)),
            _ => None,
        }
    }

    fn compares_inputs(self) -> bool {
        matches!(self, Command::Intersect(_) | Command::Diff(_))
    }

    fn open<'a>(self, job: &Job, inputs: Inputs<'a>) -> Result<Run<'a>> {
        let purpose = match self {
            Command::Rank(_) => Purpose::Counting,
            Command::Locate(_) => Purpose::Locating,
            _ => self.rule().map_or(Purpose::Sorting, Rule::purpose),
        };
        Run::open(job, inputs, purpose)
    }

    /// Also checks the job's options.
    pub fn splitting(self, job: &Job, inputs: usize) -> Result<Splitting<'static>> {
        if self.compares_inputs() && inputs < 2 {
            return Err(keeping::too_few_inputs());
        }
        let syntax = self.open(job, Inputs::new())?.session.syntax;
        // A line's number needs all before it.
        let may_cut = !matches!(self, Command::Locate(_));
        Ok(Splitting {
            syntax,
            may_cut: if may_cut { &|_| true } else { &|_| false },
            may_join: !self.compares_inputs(),
        })
    }

    pub fn stages(self, splits: &[Vec<InputSlice>], partitions: usize) -> Vec<(Stage, usize)> {
        let fold = (Stage::Fold, partitions);
        let middle = match self {
            Command::Sort(_) => vec![(Stage::Merge, partitions)],
            Command::Rank(Rank { limit: Some(_), .. }) => vec![fold, (Stage::Merge, 1)],
            Command::Rank(_) | Command::Locate(_) => vec![fold, (Stage::Merge, partitions)],
            _ => vec![
                fold,
                (Stage::Write, splits.iter().filter(|split| self.group_of(split) == 0).count()),
            ],
        };
        [vec![(Stage::Scatter, splits.len())], middle, vec![(Stage::Commit, 1)]].concat()
    }

    /// The input of a split where inputs are compared, and otherwise 0.
    fn group_of(self, split: &[InputSlice]) -> usize {
        if self.compares_inputs() { split[0].input } else { 0 }
    }

    /// Returns the manifest, if the task is the commit.
    pub fn run_task(self, job: &Job, format: Format, task: &Task<'_>) -> Result<Option<Manifest>> {
        let resources = task.reserve(&job.resources, job.options.rejects.as_deref());
        let job = &Job { resources, ..job.clone() };
        let without_inputs = || self.open(job, Inputs::new());
        match (task.stage, self, self.rule()) {
            (Stage::Scatter, ..) => self.scatter(job, task),
            (Stage::Commit, ..) => return self.commit(job, &without_inputs()?, task).map(Some),
            (Stage::Fold, _, Some(rule)) => {
                let last_group = task.job.splits.last().map_or(0, |split| self.group_of(split));
                keeping::stages::fold(&without_inputs()?, rule, last_group, task)
            }
            (Stage::Write, ..) => {
                let Receipt { parts, checksums, tally, .. } =
                    task.own_scattered_run()?.receipt()?;
                let parts: Vec<_> =
                    parts.into_iter().zip(checksums).map(|(part, sum)| part.checked(sum)).collect();
                keeping::stages::write(&self.open(job, Task::inputs(&parts))?, tally.records, task)
            }
            (Stage::Fold, Command::Rank(rank), _) => {
                counting::stages::fold(&without_inputs()?, rank, task)
            }
            (Stage::Merge, Command::Rank(rank), _) => {
                counting::stages::merge(&without_inputs()?, rank, format, task)
            }
            (Stage::Fold, Command::Locate(least), _) => {
                counting::stages::fold_places(&without_inputs()?, least, task)
            }
            (Stage::Merge, Command::Locate(_), _) => {
                counting::stages::merge_places(&without_inputs()?, task)
            }
            (Stage::Merge, Command::Sort(how), _) => {
                sort::merge_share(&without_inputs()?, how, task)
            }
            (stage, ..) => Err(Error::usage(format_args!("this job has no stage {stage}"))),
        }?;
        Ok(None)
    }

    fn scatter(self, job: &Job, task: &Task<'_>) -> Result<()> {
        let mut parts = task.pinned_parts()?;
        if self.rule().is_some() && self.group_of(task.split()) == 0 {
            parts = parts.into_iter().map(|part| part.checked(None)).collect();
        }
        let run = self.open(job, Task::inputs(&parts))?;
        let Scattered { sorter, tally, heading } = match (self, self.rule()) {
            (_, Some(rule)) => {
                keeping::stages::scatter(&run, rule, self.group_of(task.split()), task)
            }
            (Command::Sort(how), _) => {
                sort::sort_records(&run, how, Some((task.number as u64) << LINE_BITS))
            }
            (Command::Locate(_), _) => counting::stages::scatter_places(&run, task),
            _ => counting::stages::scatter_sums(&run, task),
        }?;
        let (mut output, session) = (task.create_scattered_run(&run.session)?, &run.session);
        output.push_sorted(&[], session, sorter)?;
        output.finish(&Receipt {
            checksums: parts.iter().map(FileSlice::checksum).collect(),
            parts,
            tally,
            heading,
            notices: session.notices(),
            columns: session.columns(),
        })
    }

    fn commit(self, job: &Job, run: &Run<'_>, task: &Task<'_>) -> Result<Manifest> {
        let (mut groups, mut notices) =
            (BTreeMap::<usize, (Tally, String)>::new(), Notices::default());
        let mut columns = None;
        task.each_run(Stage::Scatter, |scattered| {
            let (receipt, split): (Receipt, _) =
                (scattered.receipt()?, &task.job.splits[scattered.number]);
            groups
                .entry(self.group_of(split))
                .or_insert_with(|| (Tally::default(), split[0].slice.name.clone()))
                .0 += receipt.tally;
            notices.append(receipt.notices);
            let Some(names) = receipt.columns else { return Ok(()) };
            let first = columns.get_or_insert_with(|| names.clone());
            check_column_order(first, &names)
                .map_err(|problem| Error::input(&split[0].slice.name, None, problem))?;
            Ok(())
        })?;
        for (tally, name) in groups.into_values() {
            run.account(&Feed::Inputs(0..0), tally).map_err(|error| {
                if self.compares_inputs() { Error::input(name, None, error) } else { error }
            })?;
        }
        task.commit_rejects(job.options.rejects.as_deref())?;
        let (stats, splits) = (run.stats(), &task.job.splits);
        let mut notices: Vec<_> = notices.into_lines().chain(stats.notices.clone()).collect();
        if let Some(rule) = self.rule().filter(|_| self.compares_inputs()) {
            task.each_run(Stage::Fold, |folded| folded.receipt().map(|it| run.add_repeats(it)))?;
            let inputs = splits.last().map_or(0, |split| split[0].input) + 1;
            notices.extend(rule.notice(
                run,
                || printable(splits[0][0].slice.name.as_bytes()),
                inputs,
            ));
        }
        task.commit(&stats.figures(), notices)
    }
}

/// Ends a fold, whose run holds `rows`, and for a receipt the repeats that it left out.
pub(crate) fn leave(run: &Run<'_>, rows: Sorter, task: &Task<'_>) -> Result<()> {
    let mut output = task.create_run()?;
    output.push_sorted(&[], &run.session, rows)?;
    output.finish(&run.repeats())
}
