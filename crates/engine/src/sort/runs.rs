//! Makes sorted runs.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::buffer::{Known, SortBuffer};
use super::packing::{Encoder, emit_alone};
use super::queue::{Run, RunQueue};
use super::records::{RecordSource, SortedRecords};
use super::{Normalized, SortOrder};
use crate::keys::Padded;
use crate::memory::Reservation;
use crate::store::Chain;
use crate::{Context, Result, lock};

/// Smaller runs sort faster, but their merge outgrows the cache. So it doubles as runs add up.
const FIRST_RUN_BYTES: usize = 32 << 20;
const RUNS_PER_DOUBLING: usize = 128;
/// Under a limit, sorting this many records already rules out most later ones.
const LEAST_LIMITED_RUN: usize = 4096;
/// The bytes of a key that are kept to rule others out.
const CUTOFF_BYTES: usize = 256;
/// A counted record's tail is at most this much longer than those that it stands for.
const COUNT_BYTES: usize = 9;

/// One worker's way into a queue of runs. Nothing is complete until [`RunWriter::finish`].
pub(super) struct RunWriter<'a> {
    context: &'a Arc<Context>,
    order: SortOrder,
    runs: &'a Mutex<RunQueue>,
    buffer: SortBuffer,
    longest: usize,
    encoder: Encoder,
    run_bytes: usize,
    run_records: usize,
    /// Under a limit, the start of a key that has enough records at or before it. Later keys go.
    cutoff: Option<Vec<u8>>,
}

impl<'a> RunWriter<'a> {
    pub fn new(
        context: &'a Arc<Context>,
        order: SortOrder,
        runs: &'a Mutex<RunQueue>,
        memory: Reservation,
    ) -> Result<RunWriter<'a>> {
        let limit = order.limit.and_then(|limit| usize::try_from(limit).ok());
        Ok(RunWriter {
            context,
            order,
            runs,
            encoder: Encoder::new(context.plan.run_block_bytes, &memory)?,
            buffer: SortBuffer::new(memory)?,
            longest: 0,
            run_bytes: if limit.is_some() { usize::MAX } else { FIRST_RUN_BYTES },
            run_records: limit.map_or(usize::MAX, |it| it.saturating_mul(4).max(LEAST_LIMITED_RUN)),
            cutoff: None,
        })
    }

    /// Adds a record whose key is `head` and then `key`.
    #[inline]
    pub fn push(&mut self, head: &Normalized, key: Padded<'_>, tail: &[&[u8]]) -> Result<()> {
        if self.is_past_cutoff(head.as_slice(), key.bytes()) {
            return Ok(());
        }
        let bytes = head.len + key.len() + tail.iter().map(|piece| piece.len()).sum::<usize>();
        let is_full =
            self.buffer.used_bytes() >= self.run_bytes || self.buffer.len() >= self.run_records;
        if is_full || !self.buffer.try_push(head, key, tail) {
            return self.push_to_new_run(head, key, tail, bytes);
        }
        self.longest = self.longest.max(bytes);
        Ok(())
    }

    #[inline]
    fn is_past_cutoff(&self, head: &[u8], key: &[u8]) -> bool {
        let Some(cutoff) = &self.cutoff else { return false };
        let first_difference = head.iter().chain(key).zip(cutoff).find(|(own, other)| own != other);
        first_difference.is_some_and(|(own, other)| (own > other) != self.order.descending)
    }

    #[inline(never)]
    fn push_to_new_run(
        &mut self,
        head: &Normalized,
        key: Padded<'_>,
        tail: &[&[u8]],
        bytes: usize,
    ) -> Result<()> {
        if self.shrink() && self.buffer.try_push(head, key, tail) {
            self.longest = self.longest.max(bytes);
            return Ok(());
        }
        self.write_run()?;
        if self.buffer.try_push(head, key, tail) {
            self.longest = bytes;
            return Ok(());
        }
        let mut chain = Chain::expecting(self.context, bytes as u64);
        emit_alone(&[head.as_slice(), key.bytes()], tail, &mut |it| append(&mut chain, it))?;
        lock(self.runs).push(Run::new(chain, bytes + COUNT_BYTES))
    }

    /// Under a limit, drops the records past it. Returns true if that frees half of the buffer, so
    /// that the rest need not become a run, however the input is ordered.
    fn shrink(&mut self) -> bool {
        let before = self.buffer.used_bytes();
        if self.order.limit.is_none_or(|limit| limit >= self.buffer.len() as u64) {
            return false;
        }
        self.sort();
        self.buffer.compact();
        self.buffer.used_bytes() <= before / 2
    }

    fn sort(&mut self) {
        let RunWriter { context, order, buffer, .. } = self;
        buffer.sort(*order, Known::default(), context.plan.simd);
        if let Some(limit) = order.limit.filter(|&limit| limit <= buffer.len() as u64) {
            let last = buffer.sorted(limit.saturating_sub(1) as usize).next();
            self.cutoff = last.map(|last| last.key.truncated(CUTOFF_BYTES).bytes().to_vec());
            buffer.truncate(limit as usize);
        }
    }

    fn write_run(&mut self) -> Result<()> {
        if self.buffer.len() == 0 {
            return Ok(());
        }
        self.sort();
        let RunWriter { context, order, buffer, encoder, .. } = self;
        // Packing costs less time than fresh memory or the disk does, but more than spare pages.
        encoder.packs = !context.has_spare_pages();
        let mut chain = Chain::expecting(context, buffer.used_bytes() as u64);
        let records = SortedRecords::new(RecordSource::Buffer(buffer, 0), context.plan.simd);
        records.encode(order.duplicates, encoder, &mut |pieces| append(&mut chain, pieces))?;
        buffer.clear();

        let (mut runs, longest) = (lock(self.runs), std::mem::take(&mut self.longest));
        let doublings = (runs.len() / RUNS_PER_DOUBLING).min(8);
        self.run_bytes = self.run_bytes.max(FIRST_RUN_BYTES << doublings);
        runs.push(Run::new(chain, longest + COUNT_BYTES))
    }

    pub fn finish(mut self) -> Result<()> {
        self.write_run()
    }
}

fn append(run: &mut Chain, pieces: &[&[u8]]) -> Result<()> {
    if run.context().crowded.load(Relaxed) {
        run.append_to_disk(pieces)
    } else {
        run.append(pieces)
    }
}
