//! One job's inputs, pinned as they were when it began, with the context that is planned for them.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use hashfold_engine::{Context, Plan, lock};

use crate::bytes::{Access, Compression, Pin};
use crate::findings::{Findings, Topic};
use crate::inputs::Other;
use crate::records::Syntax;
use crate::records::table::Table;
use crate::rejects::Rejects;
use crate::resources::{budget_that, plan_or_advise};
use crate::text::shown_name;
use crate::{Error, Inputs, Resources, Result, Size, system};

/// With less input than this, a further thread costs more than it does.
const THREAD_INPUT_BYTES: u64 = 64 << 10;

pub struct InputSet<'a> {
    pub context: Arc<Context>,
    pub syntax: Syntax,
    pub rejects: Rejects,
    pub(crate) inputs: Inputs<'a>,
    pub(crate) pins: Vec<Pin>,
    pub(crate) demands: Demands,
    pub(crate) decoders: Decoders,
    findings: Mutex<Findings>,
    /// The last input that starts within a file and was asked about, and the lines before it.
    lines_before_slice: Mutex<Option<(usize, u64)>>,
}

/// What the plan must leave room for, at any budget.
pub(crate) struct Demands {
    resources: Resources,
    reserved: usize,
    /// The job's own budget, if what the caller reserves may be more in a larger one.
    grows_above: Option<usize>,
    /// The most inputs that are open at once.
    pub open_inputs: usize,
    compressed_inputs: usize,
    /// The hungriest compression that the inputs have, or may have.
    compression: Option<Compression>,
}

/// How many compressed inputs decode at once, and what each may take.
#[derive(Clone, Copy)]
pub(crate) struct Decoders {
    pub count: usize,
    /// What that would be with any number of threads.
    pub most: usize,
    pub bytes: usize,
    /// For each, where its format can be decoded in parallel.
    pub threads: usize,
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
            return Some((
                plain,
                Decoders { count: 1, most: self.open_inputs, bytes: 0, threads: 1, work_bytes: 0 },
            ));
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
        let most = (allowance / compression.usual_bytes()).clamp(1, self.open_inputs);
        let count = most.min(plain.threads).min(self.compressed_inputs);
        let threads = plain.threads.div_ceil(count);
        let bytes = (allowance / count).min(compression.most_bytes(threads));
        let work_bytes = (count * bytes).saturating_sub(from_pages);
        let mut plan = self.resources.plan(memory, reserved + count * bytes - work_bytes)?;
        if work_bytes > plain.work_bytes / 5 {
            plan.block_bytes /= 2;
        }
        Some((plan, Decoders { count, most, bytes, threads, work_bytes }))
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
            let pin = match inputs.other_at(index) {
                None => Pin::new(inputs.name(index), false, &syntax),
                Some(Other::Stdin) => Pin::new(inputs.name(index), true, &syntax),
                Some(Other::Slice(slice)) => slice.open(&syntax).map(|(_, pin, _)| pin),
                Some(Other::Bytes(_) | Other::Keys(_)) => Ok(Pin::stream(false)),
            };
            pins.push(
                pin.map_err(|error| error_in(&inputs, index, None, &error).caused_by(error))?,
            );
        }
        let compressions = || pins.iter().filter_map(Pin::possible_compression);
        let (mut resources, mut is_tiny) = (resources.clone(), false);
        if resources.adjust_plan.is_none()
            && !pins.is_empty()
            && pins.iter().all(|pin| pin.access == Access::Plain)
        {
            let worthwhile = pins.iter().map(Pin::len).sum::<u64>() / THREAD_INPUT_BYTES + 1;
            is_tiny = worthwhile == 1;
            let threads = if is_tiny { 1 } else { resources.threads() as u64 };
            resources.threads = Some(threads.min(worthwhile) as usize);
        }
        let demands = Demands {
            resources: resources.clone(),
            reserved,
            grows_above,
            open_inputs: system::most_open_inputs(),
            compressed_inputs: compressions().count(),
            compression: compressions().max_by_key(|it| (it.usual_bytes(), it.most_bytes(2))),
        };
        let (plan, decoders) = plan_or_advise(memory, |memory| demands.plan(memory))?;
        Ok(InputSet {
            context: resources.start(plan, is_tiny)?,
            rejects: Rejects::new(syntax.on_malformed, pins.len()),
            syntax,
            inputs,
            pins,
            demands,
            decoders,
            findings: Mutex::default(),
            lines_before_slice: Mutex::default(),
        })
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

    /// The inputs' size as they are stored, if all are regular files and so can be read again.
    pub fn stored_bytes(&self, inputs: Range<usize>) -> Option<u64> {
        let bytes =
            |input: usize| match self.inputs.slice_at(input).and_then(|it| it.range.as_ref()) {
                Some(range) => range.end - range.start,
                None => self.pins[input].len(),
            };
        inputs.map(|input| (self.pins[input].access != Access::Stream).then(|| bytes(input))).sum()
    }

    /// True if reading the inputs again costs no more than fetching their bytes.
    pub fn is_plain(&self, inputs: Range<usize>) -> bool {
        self.pins[inputs].iter().all(|pin| pin.access == Access::Plain)
    }

    /// True if some of the inputs take far longer to decode again than to be read from a copy.
    pub fn is_slow(&self, inputs: Range<usize>) -> bool {
        self.pins[inputs]
            .iter()
            .any(|pin| matches!(pin.access, Access::Compressed(it) if it.is_slow()))
    }

    pub fn error(&self, input: usize, line: Option<u64>, problem: impl Display) -> Error {
        let line = line.and_then(|line| self.line_in_file(input, line));
        error_in(&self.inputs, input, line, self.worded(problem.to_string()))
    }

    /// The same, for a failure to read.
    pub(crate) fn io_error(&self, input: usize, line: Option<u64>, source: io::Error) -> Error {
        self.error(input, line, &source).caused_by(source)
    }

    pub(crate) fn worded(&self, message: String) -> String {
        self.demands.resources.worded(message)
    }

    /// The number that a line of an input has in its file, of which the input may be a slice.
    pub(crate) fn line_in_file(&self, input: usize, line: u64) -> Option<u64> {
        let Some(slice) = self.inputs.later_slice(input) else { return Some(line) };
        let mut known = lock(&self.lines_before_slice);
        if known.is_none_or(|(known, _)| known != input) {
            *known = Some((input, slice.lines_before(&self.syntax).ok()?));
        }
        known.map(|(_, before)| before + line)
    }

    /// The budget under which records of `bytes` work, unless none is enough.
    pub fn budget_for_record(&self, bytes: usize) -> Option<Size> {
        let enough =
            |budget| self.demands.plan(budget).is_some_and(|(plan, _)| plan.record_bytes >= bytes);
        (bytes <= Plan::RECORD_LIMIT).then(|| budget_that(self.context.plan.memory, enough))
    }

    pub(crate) fn budget_for_decoder(&self, bytes: usize) -> Size {
        budget_that(self.context.plan.memory, |budget| {
            self.demands.plan(budget).is_some_and(|(_, decoders)| decoders.bytes >= bytes)
        })
    }

    /// True if an input's name has this extension, last or before that of a compression.
    pub fn has_extension(&self, input: usize, wanted: &str) -> bool {
        let name = self.inputs.name(input);
        let extensions =
            [Some(name), name.file_stem().map(Path::new)].map(|name| name?.extension());
        extensions.iter().flatten().any(|extension| extension.eq_ignore_ascii_case(wanted))
    }

    pub fn note(&self, topic: Topic, input: usize, notice: impl FnOnce() -> String) {
        let text = || self.error(input, None, notice()).to_string();
        lock(&self.findings).add_notice(topic, input, text);
    }

    pub(crate) fn note_table(&self, input: usize, table: &Table) -> Result<()> {
        lock(&self.findings).add_table(input, shown_name(self.name(input)), table.column_names())
    }

    pub fn findings(&self) -> Findings {
        lock(&self.findings).clone()
    }
}

fn error_in(inputs: &Inputs<'_>, index: usize, line: Option<u64>, problem: impl Display) -> Error {
    Error::input(shown_name(inputs.name(index).as_os_str().as_bytes()), line, problem)
        .at(inputs.name(index), line)
}
