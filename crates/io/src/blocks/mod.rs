//! Hands workers the inputs as blocks of whole records.
//!
//! Workers fetch ranges of a plain file side by side. A stream is read by one worker at a time,
//! while the others work on what it gave before. A block's records all start within the planned
//! block size; only its last may reach further.

mod buffer;
mod in_flight;
mod lines;
mod open;
mod order;
mod queue;
mod range;
mod spool;
mod start;
mod stream;

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::Plan;
use hashfold_engine::keys::PADDING;
use hashfold_engine::memory::Reservation;
use hashfold_engine::sequencer::Sequencer;
use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};

pub use order::ScanOrder;
pub use spool::Spool;

use crate::bytes::{NeedsMemory, PinnedFile};
use crate::malformed::{OnMalformed, Problem};
use crate::records::{CR_ALONE, Layout, Text};
use crate::rejects::{MOSTLY_MALFORMED, PassId};
use crate::text::printable;
use crate::{Error, ErrorKind, Heading, InputSet, Result, Size};
use buffer::BlockBuffer;
use open::{blame_change, check_unchanged};
use order::Numbering;
use queue::Queue;

/// What a pass reads.
#[derive(Clone)]
pub enum Feed<'a> {
    Inputs(Range<usize>),
    /// About `bytes` from all over some regular files.
    Sample {
        inputs: Range<usize>,
        bytes: u64,
    },
    Spool(&'a Spool),
}

impl Feed<'_> {
    pub fn inputs(&self) -> Range<usize> {
        match self {
            Feed::Inputs(inputs) | Feed::Sample { inputs, .. } => inputs.clone(),
            Feed::Spool(spool) => spool.inputs(),
        }
    }

    pub fn stored_bytes(&self, input_set: &InputSet<'_>) -> Option<u64> {
        match self {
            Feed::Inputs(inputs) => input_set.stored_bytes(inputs.clone()),
            Feed::Sample { bytes, .. } => Some(*bytes),
            Feed::Spool(spool) => Some(spool.bytes()),
        }
    }
}

/// One pass over a feed, shared by its workers.
pub struct Blocks<'s> {
    input_set: &'s InputSet<'s>,
    feed: Feed<'s>,
    order: ScanOrder,
    /// `None` for a sample.
    pass: Option<PassId>,
    queue: Queue<'s>,
    numbering: Sequencer<'s, Numbering>,
    fingerprint: Option<AtomicU64>,
    /// For the workers' buffers and the decoders.
    memory: Reservation,
}

/// What a pass has found of its feed as a whole.
pub struct PassResult {
    /// A hash of the bytes, if the pass was asked for one.
    pub fingerprint: Option<u64>,
    /// Empty unless the pass is in [`ScanOrder::Output`].
    pub heading: Heading,
}

/// Whole records of one input.
pub struct Block<'b> {
    pub text: Text<'b>,
    pub layout: &'b Arc<Layout>,
    /// True if its last terminator was added here, because the input ended without one.
    pub unterminated: bool,
    /// Blocks are numbered from 0 without gaps; in an ordered pass, in the order of the input.
    pub number: u64,
    pub input: usize,
    /// The bytes of that input which it stands for, after decoding; 0 if it comes from a spool.
    pub input_bytes: u64,
    /// In an ordered pass, the positions in all earlier blocks, and in this one. Each line has one,
    /// or in a JSON array each element.
    pub position: u64,
    pub positions: u64,
    /// True if it has a CR, and is text in which that may be part of a line end.
    pub has_cr: bool,
    /// In [`ScanOrder::Output`], what must be written before its records.
    pub heading: &'b [u8],
    origin: &'b Origin,
    pass: Option<PassId>,
    input_set: &'b InputSet<'b>,
    in_flight: &'b in_flight::InFlight,
}

/// Where a block starts in its input.
enum Origin {
    /// After this many lines.
    Line(u64),
    /// Counting lines is left until an error needs it.
    Offset(Arc<PinnedFile>, u64),
}

/// A block as a reader leaves it in the buffer.
struct RawBlock {
    input: usize,
    bytes: Range<usize>,
    unterminated: bool,
    layout: Arc<Layout>,
    is_known_regular: bool,
    origin: Origin,
    /// In an input's first block, its byte-order mark, title rows and header.
    heading: Vec<u8>,
    header_bytes: usize,
}

impl<'s> Blocks<'s> {
    /// The work memory that a pass takes.
    pub fn memory_bytes(input_set: &InputSet<'_>) -> usize {
        let plan = &input_set.context.plan;
        input_set.decoders.work_bytes
            + BlockBuffer::long_bytes(plan)
            + plan.threads * (BlockBuffer::own_bytes(plan) + plan.block_bytes)
    }

    /// Begins a pass, as a phase of the job's progress.
    pub fn new(
        input_set: &'s InputSet<'s>,
        phase: &'static str,
        feed: Feed<'s>,
        order: ScanOrder,
    ) -> Result<Blocks<'s>> {
        input_set.context.progress.begin(phase, feed.stored_bytes(input_set));
        let pass = (!matches!(feed, Feed::Sample { .. })).then(|| input_set.rejects.begin_pass());
        // Records are set aside in the order of the inputs, and with their lines' numbers.
        let sets_aside = pass.is_some() && input_set.syntax.on_malformed == OnMalformed::SetAside;
        let queue_order = if sets_aside { order.max(ScanOrder::Numbered) } else { order };
        Ok(Blocks {
            memory: input_set.context.work.split(Blocks::memory_bytes(input_set))?,
            input_set,
            pass,
            queue: Queue::new(input_set, &feed, queue_order),
            feed,
            order,
            numbering: Sequencer::new(&input_set.context, Numbering::default()),
            fingerprint: None,
        })
    }

    /// Makes [`Blocks::finish`] tell whether two passes saw the same bytes.
    pub fn with_fingerprint(self) -> Self {
        Blocks { fingerprint: Some(AtomicU64::new(0)), ..self }
    }

    /// Passes this worker's blocks to `visit`. Of several faults in the inputs, the first is reported.
    pub fn for_each(&self, mut visit: impl FnMut(&Block<'_>) -> Result<()>) -> Result<()> {
        let mut buffer = BlockBuffer::new(self.input_set, &self.queue.in_flight, &self.memory)?;
        while let Some((number, task)) = self.queue.claim()? {
            buffer.begin(number);
            let (input, raw) = (task.input(), self.queue.fetch(task, &mut buffer));
            let visited = raw.and_then(|raw| self.visit(number, raw, &mut buffer, &mut visit));
            buffer.end();
            if visited.as_ref().is_err_and(|error| error.kind() == ErrorKind::Input) {
                self.queue.complete_faulty(input, number)?;
            }
            visited.map_err(|error| blame_change(self.input_set, input, error))?;
            self.queue.complete(number);
        }
        Ok(())
    }

    fn visit(
        &self,
        number: u64,
        mut raw: RawBlock,
        buffer: &mut [u8],
        visit: &mut impl FnMut(&Block<'_>) -> Result<()>,
    ) -> Result<()> {
        let (bytes, syntax) = (&buffer[raw.bytes.clone()], &self.input_set.syntax);
        if let Some(sum) = &self.fingerprint {
            let (Origin::Line(place) | Origin::Offset(_, place)) = raw.origin;
            let hash = |bytes| rapidhash_v3_seeded(bytes, &RapidSecrets::seed(place));
            sum.fetch_add(hash(bytes) ^ hash(&raw.heading).rotate_left(1), Relaxed);
        }
        let input_bytes = match self.feed {
            Feed::Spool(_) => 0,
            _ => (raw.heading.len() + bytes.len() - usize::from(raw.unterminated)) as u64,
        };
        let is_text = syntax.has_text_options && !syntax.raw && raw.layout.is_lines();
        let is_numbered = self.queue.order != ScanOrder::Any;
        let byte_stats =
            is_text.then(|| lines::prepare(self.input_set, &mut raw, buffer, is_numbered));
        let (bytes, terminator) = (&buffer[raw.bytes.clone()], syntax.terminator);
        let (mut position, mut positions) = (0, 0);
        if is_numbered {
            let count = || raw.layout.count_positions(bytes, terminator);
            positions = byte_stats.map_or_else(count, |byte_stats| byte_stats.count);
            let mut turn = self.numbering.turn(number);
            position = turn.get()?.place(&mut raw, positions, self.order, self.input_set)?;
            turn.pass()?;
        }
        let padded = &buffer[raw.bytes.start..raw.bytes.end + PADDING];
        visit(&Block {
            text: Text {
                padded,
                len: bytes.len(),
                terminator,
                complete: true,
                is_known_regular: raw.is_known_regular,
                simd: self.input_set.context.plan.simd,
            },
            layout: &raw.layout,
            unterminated: raw.unterminated,
            number,
            input: raw.input,
            input_bytes,
            position,
            positions,
            has_cr: byte_stats.is_some_and(|byte_stats| byte_stats.is_found),
            heading: &raw.heading,
            origin: &raw.origin,
            pass: self.pass,
            input_set: self.input_set,
            in_flight: &self.queue.in_flight,
        })
    }

    /// Checks that the files are still the ones that were pinned and that none is mostly
    /// malformed.
    pub fn finish(self) -> Result<PassResult> {
        let (input_set, inputs) = (self.input_set, self.feed.inputs());
        if let Feed::Inputs(_) = self.feed {
            for input in inputs.clone() {
                check_unchanged(input_set, input)
                    .map_err(|error| input_set.io_error(input, None, error))?;
            }
        }
        input_set.rejects.end_pass()?;
        for (input, surplus) in inputs.clone().zip(input_set.rejects.surpluses(inputs)) {
            // A cluster's commit judges a file that may have been cut, from all its slices.
            let may_be_cut = input_set.inputs.slice_at(input).is_some_and(|slice| slice.is_plain);
            if surplus < 0 && !may_be_cut {
                return Err(input_set.error(input, None, MOSTLY_MALFORMED));
            }
        }
        let fingerprint = self.fingerprint.map(AtomicU64::into_inner);
        Ok(PassResult { fingerprint, heading: self.numbering.into_inner().heading })
    }
}

impl Block<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.text.padded[..self.text.len]
    }

    /// The number in its input, from 1, of the line that follows `lines` of this block.
    pub fn line_number(&self, lines: usize) -> Option<u64> {
        Some(self.origin.lines_before(self.text.terminator).ok()? + lines as u64 + 1)
    }

    /// The error for the record that follows `lines` of this block.
    pub fn error(&self, lines: usize, problem: impl Display) -> Error {
        self.input_set.error(self.input, self.line_number(lines), problem)
    }

    /// Fails for the malformed `record` that follows `lines` of this block, unless the job skips
    /// such records. A pass that calls this must also call [`Block::accept`].
    #[cold]
    pub fn reject(
        &self,
        lines: usize,
        record: &[u8],
        problem: impl FnOnce() -> Problem,
    ) -> Result<()> {
        let Block { input_set, input, .. } = *self;
        if input_set.syntax.on_malformed == OnMalformed::Stop {
            return Err(self.error(lines, problem().with_advice()));
        }
        let counting = self.pass.filter(|&pass| input_set.rejects.count(pass, input, -1));
        let (Some(pass), OnMalformed::SetAside) = (counting, input_set.syntax.on_malformed) else {
            return Ok(());
        };
        self.wait_until_oldest()?;
        let line = self.line_number(lines).and_then(|line| input_set.line_in_file(input, line));
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let reason = input_set.worded(problem().reason().into());
        let [name, reason] = [input_set.name(input), reason.as_bytes()].map(printable);
        let (head, end) = (format!("{name}{line}\t{reason}\t"), [self.text.terminator]);
        let record = record.strip_suffix(&end).unwrap_or(record);
        input_set.rejects.set_aside(
            &input_set.context,
            pass,
            input,
            &[head.as_bytes(), record, &end],
        )
    }

    /// Counts well-formed records of this block, against which the malformed ones are weighed.
    pub fn accept(&self, records: u64) {
        if self.input_set.syntax.on_malformed != OnMalformed::Stop
            && let Some(pass) = self.pass
        {
            self.input_set.rejects.count(pass, self.input, records as i64);
        }
    }

    /// As [`Block::error`], for a record that needs room for `bytes`.
    pub fn too_long(&self, lines: usize, bytes: usize) -> Error {
        self.error(lines, too_long(self.input_set, "this record", bytes))
    }

    /// Waits until all earlier blocks are done. From then until it ends, this block alone may use
    /// the memory that is set aside for long records.
    pub fn wait_until_oldest(&self) -> Result<()> {
        self.in_flight.wait_until_oldest(&self.input_set.context, self.number)
    }
}

impl Origin {
    fn lines_before(&self, terminator: u8) -> io::Result<u64> {
        match self {
            Origin::Line(lines) => Ok(*lines),
            Origin::Offset(file, offset) => range::count_lines(file, *offset, terminator),
        }
    }
}

fn too_long(input_set: &InputSet<'_>, what: &str, bytes: usize) -> String {
    match input_set.budget_for_record(bytes) {
        Some(budget) => {
            format!("{what} is too long for the budget; it needs `Job::memory` {budget}")
        }
        None => format!(
            "{what} is past the limit of {}; check the file's line ends",
            Size(Plan::RECORD_LIMIT)
        ),
    }
}

fn read_failure(
    input_set: &InputSet<'_>,
    input: usize,
    line: Option<u64>,
    error: io::Error,
) -> Error {
    if let Err(cancelled @ hashfold_engine::Error::Cancelled) = input_set.context.check() {
        return cancelled.into();
    }
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(&NeedsMemory(bytes)) => {
            let budget = input_set.budget_for_decoder(bytes);
            input_set.error(
                input,
                None,
                format_args!("{error}, so it needs `Job::memory` {budget}"),
            )
        }
        None => input_set.io_error(input, line, error),
    }
}

/// Refuses an input without a line end, if it has CRs. `line` is its start, or the `whole` of it.
fn check_sole_line(input_set: &InputSet<'_>, input: usize, line: &[u8], whole: bool) -> Result<()> {
    // An LF may yet follow the last byte.
    let line = if whole { line } else { line.strip_suffix(b"\r").unwrap_or(line) };
    if input_set.syntax.raw
        || !line.contains(&b'\r')
        || input_set.inputs.later_slice(input).is_some()
    {
        return Ok(());
    }
    let or_raw = if input_set.syntax.has_text_options {
        ", or use `Job::raw` to take it for one line"
    } else {
        ""
    };
    Err(input_set.error(input, None, format_args!("{CR_ALONE}{or_raw}")))
}
