//! Hands workers the inputs as blocks of whole records.
//!
//! Workers fetch ranges of a plain file side by side. A stream is read by one worker at a time,
//! while the others work on what it gave before, or read later streams. A block's records all start within the planned
//! block size; only its last may reach further.

mod ahead;
mod block;
mod buffer;
mod feed;
mod in_flight;
mod lines;
mod open;
mod order;
mod queue;
mod range;
mod raw;
mod rows;
mod spool;
mod start;
mod stream;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::Recruit;
use hashfold_engine::keys::PADDING;
use hashfold_engine::memory::Reservation;
use hashfold_engine::sequencer::Sequencer;
use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};

pub use block::Block;
pub use feed::Feed;
pub use order::ScanOrder;
pub use spool::Spool;

use crate::malformed::OnMalformed;
use crate::records::Text;
use crate::rejects::{MOSTLY_MALFORMED, PassId};
use crate::{ErrorKind, Heading, InputSet, Result};
use buffer::BlockBuffer;
use open::{blame_change, check_unchanged};
use order::Numbering;
use queue::Queue;
use raw::{Origin, RawBlock};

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
    pub fn for_each(
        &self,
        recruit: Recruit<'_>,
        mut visit: impl FnMut(&Block<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = BlockBuffer::new(self.input_set, &self.queue.in_flight, &self.memory)?;
        while let Some((number, task)) = self.queue.claim(&mut buffer)? {
            buffer.begin(number);
            self.queue.recruit_if_needed(recruit);
            let (input, raw) = (task.input(), self.queue.fetch(task, &mut buffer));
            self.queue.recruit_if_needed(recruit);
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
        let has_cr = byte_stats.is_some_and(|byte_stats| byte_stats.is_found);
        let (mut position, mut positions, mut first_with_cr) = (0, 0, None);
        if is_numbered {
            let count = || raw.layout.count_positions(bytes, terminator);
            positions = byte_stats.map_or_else(count, |byte_stats| byte_stats.count);
            let mut turn = self.numbering.turn(number);
            let numbering = turn.get()?;
            position = numbering.place(&mut raw, positions, self.order, self.input_set)?;
            first_with_cr = numbering.first_with_cr.or(has_cr.then_some(number));
            numbering.first_with_cr = first_with_cr;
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
            has_cr,
            first_with_cr,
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
