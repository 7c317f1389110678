//! One job's inputs, pinned as they were when it began, with the engine that is planned for them.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use hashfold_engine::sort::{Merge, Sorter};
use hashfold_engine::{Context, Plan, lock};

use crate::bytes::{Access, Compression, Pin};
use crate::inputs::Other;
use crate::notices::{Notices, Topic};
use crate::records::Syntax;
use crate::records::table::{Table, check_column_order};
use crate::rejects::Rejects;
use crate::resources::{budget_that, too_little_memory};
use crate::wording::with_flags;
use crate::{Error, Inputs, Progress, Resources, Result, Size, system};

/// The most inputs that are open at once; few enough for `ulimit -n 32`.
pub(crate) const OPEN_INPUTS: usize = 8;

/// With less input than this, a further thread costs more than it does.
const THREAD_INPUT_BYTES: u64 = 64 << 10;

/// The memory that the budget leaves free, over what reading ahead may fill.
const CACHE_SHARE: usize = 4;

pub struct InputSet<'a> {
    pub context: Arc<Context>,
    pub syntax: Syntax,
    pub rejects: Rejects,
    pub(crate) inputs: Inputs<'a>,
    pub(crate) pins: Vec<Pin>,
    pub(crate) demands: Demands,
    pub(crate) decoders: Decoders,
    memory: usize,
    notices: Mutex<Notices>,
    /// The first input that is a table, and its columns, where whole rows are the keys.
    columns: Mutex<Option<(usize, Vec<String>)>>,
    /// The last input that starts within a file and was asked about, and the lines before it.
    lines_before_slice: Mutex<Option<(usize, u64)>>,
}

/// What the plan must leave room for, at any budget.
pub(crate) struct Demands {
    resources: Resources,
    reserved: usize,
    /// The job's own budget, if what the caller reserves may be more in a larger one.
    grows_above: Option<usize>,
    compressed_inputs: usize,
    /// The hungriest compression that the inputs have, or may have.
    compression: Option<Compression>,
}

/// How many compressed inputs decode at once, and the memory of each.
#[derive(Clone, Copy)]
pub(crate) struct Decoders {
    pub count: usize,
    pub bytes: usize,
    /// How much of all that comes out of a pass's work memory.
    pub work_bytes: usize,
}

impl Demands {
    fn plan(&self, memory: usize) -> Option<(Plan, Decoders)> {
        // A pattern's automata and caches take up to a quarter of what is added to the budget.
        let growth = self.grows_above.map_or(0, |budget| memory.saturating_sub(budget) / 4);
        let reserved = self.reserved + growth;
        let plain = self.resources.plan(memory, reserved)?;
        let Some(compression) = self.compression else {
            return Some((plain, Decoders { count: 1, bytes: 0, work_bytes: 0 }));
        };
        let fits = |allowance: &usize| {
            let plan = self.resources.plan(memory, reserved + allowance);
            plan.is_some_and(|plan| plan.record_bytes >= plain.record_bytes)
        };
        let from_pages = (1..=32).rev().map(|steps| memory / 128 * steps).find(fits).unwrap_or(0);
        // Under the smallest budgets the pages cannot spare a quarter, and the passes help out.
        // What is enough for bzip2 is enough for zstd at its default level.
        let lacking = Compression::Bzip2.usual_bytes().saturating_sub(from_pages);
        let from_work = lacking.clamp(plain.work_bytes / 5, plain.work_bytes / 3);
        let allowance = (from_pages + from_work).min(memory / 4);
        let most = plain.threads.min(OPEN_INPUTS).min(self.compressed_inputs);
        let count = (allowance / compression.usual_bytes()).clamp(1, most);
        let bytes = (allowance / count).min(compression.most_bytes());
        let work_bytes = (count * bytes).saturating_sub(from_pages);
        let mut plan = self.resources.plan(memory, reserved + count * bytes - work_bytes)?;
        if work_bytes > plain.work_bytes / 5 {
            plan.block_bytes /= 2;
        }
        Some((plan, Decoders { count, bytes, work_bytes }))
    }
}

impl<'a> InputSet<'a> {
    /// Looks at every input, so that a missing one fails the job before any work is done.
    /// The caller keeps `reserved` bytes of the budget.
    pub fn open(
        resources: &Resources,
        reserved: usize,
        syntax: Syntax,
        mut inputs: Inputs<'a>,
    ) -> Result<InputSet<'a>> {
        let memory = resources.budget();
        let grows_above = (reserved > 0).then_some(memory);
        let reserved = reserved + inputs.settle() + inputs.len() * size_of::<Pin>();
        let reserved = reserved + Rejects::memory_bytes(syntax.on_malformed, inputs.len());
        let mut pins = Vec::with_capacity(inputs.len());
        for index in 0..inputs.len() {
            let pin = Pin::new(&inputs, index, &syntax);
            pins.push(
                pin.map_err(|error| error_in(&inputs, index, None, &error).caused_by(error))?,
            );
        }
        let compressions = || pins.iter().filter_map(Pin::possible_compression);
        let mut resources = resources.clone();
        if !pins.is_empty() && pins.iter().all(|pin| pin.access == Access::Plain) {
            let worthwhile = pins.iter().map(Pin::len).sum::<u64>() / THREAD_INPUT_BYTES + 1;
            resources.threads = Some((resources.threads() as u64).min(worthwhile) as usize);
        }
        let demands = Demands {
            resources: resources.clone(),
            reserved,
            grows_above,
            compressed_inputs: compressions().count(),
            compression: compressions().max(),
        };
        let Some((mut plan, decoders)) = demands.plan(memory) else {
            return Err(too_little_memory(
                memory,
                budget_that(memory, |budget| demands.plan(budget).is_some()),
            ));
        };
        plan.cache_bytes = system::memory_left().saturating_sub(memory) / CACHE_SHARE;
        if let Some(adjust) = &resources.adjust_plan {
            adjust(&mut plan);
        }
        let context = Context::new(plan, resources.temp_dir()?);
        Ok(InputSet {
            context,
            rejects: Rejects::new(syntax.on_malformed, pins.len()),
            syntax,
            inputs,
            pins,
            demands,
            decoders,
            memory,
            notices: Mutex::default(),
            columns: Mutex::default(),
            lines_before_slice: Mutex::default(),
        })
    }

    pub fn progress(&self) -> &Arc<Progress> {
        &self.demands.resources.progress
    }

    /// Readies the last merge of a sort, as a phase of the job's progress.
    pub fn merge(&self, sorter: Sorter, phase: &'static str) -> Result<Merge> {
        self.progress().begin("merging", None);
        let merge = sorter.finish().merge(self.context.plan.work_bytes)?;
        self.progress().begin(phase, Some(merge.bytes()));
        Ok(merge)
    }

    pub fn all_inputs(&self) -> Range<usize> {
        0..self.pins.len()
    }

    pub fn names_stdin_twice(&self) -> bool {
        self.all_inputs()
            .filter(|&input| matches!(self.inputs.other_at(input), Some(Other::Stdin)))
            .count()
            > 1
    }

    /// An input's name as it was given.
    pub fn name(&self, input: usize) -> &[u8] {
        self.inputs.name(input).as_os_str().as_bytes()
    }

    pub fn display_name(&self, input: usize) -> String {
        display_name(&self.inputs, input)
    }

    /// The inputs' size as they are stored, if all are regular files and so can be read again.
    pub fn stored_bytes(&self, inputs: Range<usize>) -> Option<u64> {
        self.pins[inputs].iter().map(|pin| (pin.access != Access::Stream).then(|| pin.len())).sum()
    }

    /// Whether reading the inputs again costs no more than fetching their bytes.
    pub fn is_plain(&self, inputs: Range<usize>) -> bool {
        self.pins[inputs].iter().all(|pin| pin.access == Access::Plain)
    }

    pub fn error(&self, input: usize, line: Option<u64>, problem: impl Display) -> Error {
        let line = line.and_then(|line| self.line_in_file(input, line));
        error_in(&self.inputs, input, line, self.worded(problem.to_string()))
    }

    /// The same, for a failure to read.
    pub(crate) fn io_error(&self, input: usize, line: Option<u64>, source: io::Error) -> Error {
        self.error(input, line, &source).caused_by(source)
    }

    /// A message in the words of the job's user.
    pub fn worded(&self, message: String) -> String {
        if self.demands.resources.names_flags { with_flags(&message) } else { message }
    }

    /// The number that a line of an input has in its file, of which the input may be a part.
    pub(crate) fn line_in_file(&self, input: usize, line: u64) -> Option<u64> {
        let Some(slice) = self.inputs.later_slice(input) else { return Some(line) };
        let mut known = lock(&self.lines_before_slice);
        if known.is_none_or(|(known, _)| known != input) {
            *known = Some((input, slice.lines_before(self.syntax.terminator).ok()?));
        }
        known.map(|(_, before)| before + line)
    }

    /// The budget under which records of `bytes` work, unless none is enough.
    pub fn budget_for_record(&self, bytes: usize) -> Option<Size> {
        let enough =
            |budget| self.demands.plan(budget).is_some_and(|(plan, _)| plan.record_bytes >= bytes);
        (bytes <= Plan::RECORD_LIMIT).then(|| budget_that(self.memory, enough))
    }

    pub(crate) fn budget_for_decoder(&self, bytes: usize) -> Size {
        budget_that(self.memory, |budget| {
            self.demands.plan(budget).is_some_and(|(_, decoders)| decoders.bytes >= bytes)
        })
    }

    /// Whether an input's name has this extension, last or before that of a compression.
    pub fn has_extension(&self, input: usize, wanted: &str) -> bool {
        let name = self.inputs.name(input);
        let extensions =
            [Some(name), name.file_stem().map(Path::new)].map(|name| name?.extension());
        extensions.iter().flatten().any(|extension| extension.eq_ignore_ascii_case(wanted))
    }

    pub fn note(&self, topic: Topic, input: usize, notice: impl FnOnce() -> String) {
        lock(&self.notices).add(topic, input, || self.error(input, None, notice()).to_string());
    }

    pub fn notices(&self) -> Notices {
        lock(&self.notices).clone()
    }

    pub(crate) fn note_columns(&self, input: usize, table: &Table) -> Result<()> {
        let (mut first, names) = (lock(&self.columns), table.column_names());
        if let Some((earlier, first)) = &*first {
            check_column_order(first, &names)
                .map_err(|problem| self.error(input.max(*earlier), None, problem))?;
        }
        if first.as_ref().is_none_or(|(earlier, _)| input < *earlier) {
            *first = Some((input, names));
        }
        Ok(())
    }

    /// The names of the first table's columns, where whole rows are the keys.
    pub fn columns(&self) -> Option<Vec<String>> {
        lock(&self.columns).clone().map(|(_, names)| names)
    }
}

fn error_in(inputs: &Inputs<'_>, index: usize, line: Option<u64>, problem: impl Display) -> Error {
    Error::input(display_name(inputs, index), line, problem).at(inputs.name(index), line)
}

fn display_name(inputs: &Inputs<'_>, index: usize) -> String {
    match inputs.other_at(index) {
        Some(Other::Stdin) => "standard input".into(),
        _ => crate::text::printable(inputs.name(index).as_os_str().as_bytes()),
    }
}
