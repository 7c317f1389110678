//! Keeps counted keys that are in order already, as a step on sorted ranges leaves them.

use std::sync::Arc;

use super::packing::Encoder;
use super::queue::{Amount, Run, RunQueue};
use super::{Normalized, SortOrder, Sorted};
use crate::keys::Padded;
use crate::memory::Reservation;
use crate::sequencer::Sequencer;
use crate::store::Chain;
use crate::{Context, Plan, Result};

/// On their way to the disk, blocks are gathered to this size, if the memory allows.
const WRITE_BYTES: usize = 512 << 10;
/// A job fills several of these beside its sorts. So few ranges still fill all pages.
const QUEUES: usize = 8;

pub struct Presorted<'a> {
    context: &'a Arc<Context>,
    /// With the size of all their records.
    runs: Sequencer<'a, (RunQueue, u64)>,
}

impl<'a> Presorted<'a> {
    pub fn new(context: &'a Arc<Context>) -> Presorted<'a> {
        Presorted {
            context,
            runs: Sequencer::new(context, (RunQueue::one_of(QUEUES, &context.plan), 0)),
        }
    }

    /// The least memory for a [writer](Presorted::writer).
    pub fn writer_bytes(plan: &Plan) -> usize {
        Encoder::bytes(plan.run_block_bytes)
    }

    /// Takes what it needs of `memory`.
    pub fn writer(&self, memory: &Reservation) -> Result<PresortedWriter<'_>> {
        let encoder = Encoder::new(self.context.plan.run_block_bytes, memory)?;
        let spare = memory.bytes().saturating_sub(8 * self.context.plan.run_block_bytes);
        let _memory = memory.split(WRITE_BYTES.min(spare / 8))?;
        let gathered = Vec::with_capacity(_memory.bytes());
        let chain = GatheringChain { chain: Chain::new(self.context), gathered, _memory };
        Ok(PresortedWriter { all: self, encoder, chain, amount: Amount::default() })
    }

    /// The records, whose [counts](super::Record::count) are those that they were given. Going
    /// through them is `phase` of the job's progress.
    pub fn finish(self, phase: &'static str) -> Sorted {
        let (queue, bytes) = self.runs.into_inner();
        Sorted::of_queue(self.context.clone(), SortOrder::default(), queue, (phase, bytes))
    }
}

pub struct PresortedWriter<'a> {
    all: &'a Presorted<'a>,
    encoder: Encoder,
    chain: GatheringChain,
    amount: Amount,
}

impl PresortedWriter<'_> {
    #[inline(always)]
    pub fn push(&mut self, key: Padded<'_>, count: u64) -> Result<()> {
        let tail = if count == 1 { 0 } else { Normalized::number(count, false).len };
        self.amount += Amount::of(1, key.len() + tail);
        self.encoder.push_counted(key, count, &mut |pieces| self.chain.append(pieces))
    }

    /// Ends the keys of the range with this number. Each range must be ended.
    pub fn end_range(&mut self, number: u64) -> Result<()> {
        self.encoder.flush(&mut |pieces| self.chain.append(pieces))?;
        let (chain, amount) = (self.chain.take()?, std::mem::take(&mut self.amount));
        let mut turn = self.all.runs.turn(number);
        let (queue, bytes) = turn.get()?;
        *bytes += amount.loaded_bytes();
        if amount.records > 0 {
            queue.push(Run { chain, amount })?;
        }
        turn.pass()
    }
}

/// Once a job has spilled, these records go straight to the disk. They are read only at its end,
/// and the sorts before that have more use for pages.
struct GatheringChain {
    chain: Chain,
    gathered: Vec<u8>,
    _memory: Reservation,
}

impl GatheringChain {
    #[inline(never)]
    fn append(&mut self, pieces: &[&[u8]]) -> Result<()> {
        if self.gathered.is_empty() && self.chain.context().spilled_bytes() == 0 {
            return self.chain.append(pieces);
        }
        let len: usize = pieces.iter().map(|piece| piece.len()).sum();
        if self.gathered.len() + len <= self.gathered.capacity() {
            pieces.iter().for_each(|piece| self.gathered.extend_from_slice(piece));
            return Ok(());
        }
        self.chain.append_to_disk(&[&[&self.gathered[..]], pieces].concat())?;
        self.gathered.clear();
        Ok(())
    }

    fn take(&mut self) -> Result<Chain> {
        if !self.gathered.is_empty() {
            self.chain.append_to_disk(&[&self.gathered])?;
            self.gathered.clear();
        }
        let empty = Chain::new(self.chain.context());
        Ok(std::mem::replace(&mut self.chain, empty))
    }
}
