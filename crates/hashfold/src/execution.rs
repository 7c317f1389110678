//! One process's part in a job: all of it, or one task.

use std::sync::{Arc, Mutex, MutexGuard};

use hashfold_cluster::{Exchange, Stage};
use hashfold_engine::fold::Partitions;
use hashfold_engine::{Context, lock};
use hashfold_io::findings::Findings;
use hashfold_io::records::table::Dialect;
use hashfold_io::text::count_notices;
use hashfold_io::{Heading, InputSet, Inputs, Resources};
use serde::{Deserialize, Serialize};

use crate::select::{Presence, Selector, Tally};
use crate::settings::{Purpose, Settings};
use crate::source::Source;
use crate::{Result, Stats};

pub(crate) struct Execution<'a> {
    pub context: Arc<Context>,
    pub exchange: Exchange<'a>,
    pub selector: Selector,
    /// For the inputs after the first, if their keys are found in another way.
    other_selector: Option<Selector>,
    /// `None` in a stage that reads no inputs.
    pub inputs: Option<InputSet<'a>>,
    resources: Resources,
    summary: Mutex<Summary>,
    strategy: Mutex<Vec<&'static str>>,
}

/// What reading some inputs has shown. It is the receipt of a task of the scatter.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub tally: Tally,
    pub findings: Findings,
    pub heading: Heading,
    /// A hash of what was read, by which a later pass or attempt knows that it read the same.
    pub fingerprint: Option<u64>,
    pub joined: JoinedColumns,
    /// What the command has to say of its result.
    pub notice: Option<String>,
}

/// What a join has learnt of its inputs from their starts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct JoinedColumns {
    pub is_first_array: bool,
    /// The first input's dialect and any header, if it is a table.
    pub first: Option<(Dialect, Option<Vec<Vec<u8>>>)>,
    /// The names of what the second input adds, if it is a table.
    pub gained: Option<Vec<Vec<u8>>>,
}

impl JoinedColumns {
    pub fn append(&mut self, later: JoinedColumns) {
        self.is_first_array |= later.is_first_array;
        self.first = self.first.take().or(later.first);
        self.gained = self.gained.take().or(later.gained);
    }
}

impl Summary {
    /// Adds the summary of later inputs.
    pub fn append(&mut self, later: Summary) -> Result<()> {
        self.tally += later.tally;
        self.joined.append(later.joined);
        self.heading.append(later.heading)?;
        self.findings.append(later.findings)
    }
}

impl<'a> Execution<'a> {
    pub fn open(
        settings: &Settings,
        resources: Resources,
        purpose: Purpose,
        exchange: Exchange<'a>,
        inputs: Option<Inputs<'a>>,
    ) -> Result<Execution<'a>> {
        let resources = Resources { memory: Some(resources.budget()), ..resources };
        let (selector, other_selector) = Selector::of_sides(settings, purpose, &resources)?;
        let reserved =
            [&selector].into_iter().chain(&other_selector).map(Selector::memory_bytes).sum();
        let reads_first = inputs.is_none() || exchange.first_input() == 0;
        let syntax =
            other_selector.as_ref().filter(|_| !reads_first).unwrap_or(&selector).syntax.clone();
        let inputs =
            inputs.map(|it| InputSet::open(&resources, reserved, syntax, it)).transpose()?;
        let context = match &inputs {
            Some(inputs) => inputs.context.clone(),
            None => resources.context(reserved)?,
        };
        let (summary, strategy) = Default::default();
        Ok(Execution {
            context,
            exchange,
            selector,
            other_selector,
            inputs,
            resources,
            summary,
            strategy,
        })
    }

    /// The inputs that are read here, if the work of `stage` is done here.
    pub fn source_in(&self, stage: Stage) -> Option<Source<'_>> {
        let inputs = self.inputs.as_ref().filter(|_| self.exchange.runs(stage))?;
        Some(Source::new(inputs, &self.selector))
    }

    pub fn selector_of(&self, input: usize) -> &Selector {
        self.other_selector.as_ref().filter(|_| input > 0).unwrap_or(&self.selector)
    }

    /// The first input and the others, as far as they are read here.
    pub fn sides<'s>(&'s self, source: &Source<'s>) -> (Source<'s>, Source<'s>) {
        let first = usize::from(self.exchange.first_input() == 0);
        let others = source.only(first..source.indexes().end).keyed_by(self.selector_of(1));
        (source.only(0..first), others)
    }

    /// True if no other process reads any of the job's inputs. Only then can a first pass over
    /// them rule keys out.
    pub fn is_single_process(&self) -> bool {
        self.exchange.task().is_none()
    }

    pub fn new_partitions(&self) -> Partitions {
        let source = self.source_in(Stage::Scatter);
        Partitions::new(&self.context, source.and_then(|source| source.text_bytes()))
    }

    /// The number of the job's inputs.
    pub fn input_count(&self) -> usize {
        let local = || self.inputs.as_ref().map_or(0, |inputs| inputs.all_inputs().len());
        self.exchange.task().map_or_else(local, |task| task.job.inputs())
    }

    pub fn summary(&self) -> MutexGuard<'_, Summary> {
        lock(&self.summary)
    }

    /// The summary, with what the inputs that were read here have shown.
    pub fn full_summary(&self) -> Summary {
        let mut summary = self.summary().clone();
        self.inputs.iter().for_each(|inputs| summary.findings = inputs.findings());
        summary
    }

    /// What is written before the records.
    pub fn heading(&self) -> Vec<u8> {
        let heading = self.summary().heading.clone();
        match self.exchange.task() {
            Some(task) => heading.for_part(task.number),
            None => heading.bytes,
        }
    }

    /// Adds a pass to the job's figures. Each input must be in one such pass.
    pub fn account(&self, source: &Source<'_>, tally: Tally) -> Result<()> {
        self.summary().tally += tally;
        self.check_has_keys(source, tally.presence())
    }

    /// Fails if `source` has records and none has some part of the key, as that is a slip in the
    /// settings. A cluster's commit judges its inputs, from all their splits.
    pub fn check_has_keys(&self, source: &Source<'_>, presence: Presence) -> Result<()> {
        let problem = source.selector.lack_in(presence).filter(|_| self.is_single_process());
        problem.map_or(Ok(()), |problem| Err(source.error(&problem)))
    }

    /// Names the method that the job goes on with.
    pub fn note_strategy(&self, name: &'static str) {
        lock(&self.strategy).push(name);
    }

    /// The job's figures so far.
    pub fn stats(&self) -> Stats {
        let Summary { tally, findings, notice, .. } = self.full_summary();
        let keyless = tally.missing + tally.emptied;
        let counted = [
            (keyless, "record has no key", "records have no key"),
            (tally.bad, "malformed record was skipped", "malformed records were skipped"),
        ];
        let others = notice.into_iter().chain(self.selector.untested_in(&tally));
        let others = others.map(|notice| self.resources.worded(notice));
        Stats {
            records: tally.records,
            input_bytes: tally.input_bytes,
            spilled_bytes: self.context.spilled_bytes(),
            threads: self.context.threads_used(),
            keyless_records: keyless,
            bad_records: tally.bad,
            strategy: lock(&self.strategy).join("+"),
            notices: findings.notices().chain(count_notices(counted)).chain(others).collect(),
        }
    }
}
