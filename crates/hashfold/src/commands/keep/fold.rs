//! The `fold` strategy, for any size: scatters the probe side, chooses the winners, writes them.

use hashfold_engine::fold::{Partitions, Scatter, fold};
use hashfold_io::blocks::ScanOrder;

use super::bitmap::Bitmap;
use super::rule::{KeepAggregate, KeepJob};
use super::writer::BlockWriter;
use crate::Result;
use crate::sink::RecordSink;
use crate::source::bloom::Bloom;
use crate::source::{Scanned, Source};

impl<A: KeepAggregate> KeepJob<'_, A> {
    /// Scatters the keys of the probe side with their positions. A record that has no key, or whose
    /// key is not in `shared`, is chosen or passed over at once.
    pub(super) fn scatter_positions(
        self,
        probe: &Source<'_>,
        keys: &Partitions,
        shared: Option<Bloom>,
        chosen: &Bitmap,
    ) -> Result<Scanned<()>> {
        let KeepJob { job, rule, aggregate } = self;
        let (first, keeps_unmatched) = (job.exchange.first_position(), rule.keeps_unmatched());
        probe.hashing_bytes().scan("reading", ScanOrder::Output, |scanner, memory| {
            let mut chosen = chosen.writer(memory.split(memory.bytes() / 3)?)?;
            let mut scatter = match rule.combines() {
                true => Scatter::new(keys, aggregate, memory)?,
                false => Scatter::without_combining(keys),
            };
            scanner.each_batch(|block, keyed| {
                let batch = keyed.batch;
                if keeps_unmatched {
                    keyed
                        .keyless
                        .iter()
                        .try_for_each(|it| chosen.set(first + it.position(block)))?;
                }
                if let Some(shared) = &shared {
                    let matching = shared.matching(batch);
                    if keeps_unmatched {
                        let unmatched = matching.complement(batch.len);
                        unmatched
                            .iter()
                            .try_for_each(|index| chosen.set(first + batch.values[index]))?;
                    }
                    batch.retain(&matching);
                }
                let base = rule.value_at(first);
                batch.values[..batch.len].iter_mut().for_each(|position| *position += base);
                Ok(scatter.add_hashed(batch)?)
            })?;
            chosen.finish()?;
            Ok(scatter.finish()?)
        })
    }

    /// Sets the winning positions. Returns how many records lose only because their key has a winner.
    pub(super) fn choose_winners(self, keys: Partitions, chosen: &Bitmap) -> Result<u64> {
        let KeepJob { rule, aggregate, .. } = self;
        let repeats = fold(keys, aggregate, "grouping", |reducer, memory| {
            let (mut chosen, mut repeats) = (chosen.writer(memory)?, 0);
            let mut choose = |value| rule.position_in(value).map_or(Ok(()), |it| chosen.set(it));
            while let Some(mut groups) = reducer.next_partition()? {
                if rule.keeps_all() {
                    groups.replay(|_, value, state| match rule.wants(A::occurrences(state)) {
                        true => choose(value),
                        false => Ok(()),
                    })?;
                    continue;
                }
                let found = groups.into_entries().map(|(_, state)| A::occurrences(state));
                for occurrences in found.filter(|&occurrences| rule.wants(occurrences)) {
                    repeats += occurrences.records.saturating_sub(1);
                    choose(occurrences.winner)?;
                }
            }
            chosen.finish().map(|()| repeats)
        })?;
        Ok(repeats.into_iter().sum())
    }

    pub(super) fn write_chosen(
        self,
        probe: &Source<'_>,
        chosen: Bitmap,
        sink: &mut RecordSink<'_>,
    ) -> Result<()> {
        let job = self.job;
        let for_chosen = probe
            .spare_bytes()
            .saturating_sub(job.context.plan.threads * BlockWriter::bytes(&job.context.plan));
        let chosen = chosen.into_reader(&job.context, for_chosen, job.exchange.first_position())?;
        let output = sink.in_turns(job)?;
        let written =
            probe.hashing_bytes().scan("writing", ScanOrder::Numbered, |scanner, memory| {
                let mut writer = BlockWriter::new(&job.context.plan, &output, &memory)?;
                scanner.each_block(|block, _, _| {
                    chosen.read(block.number, writer.begin(block))?;
                    writer.write(block)
                })
            })?;
        probe.check_unchanged(job.summary().fingerprint, written.bytes_fingerprint)
    }
}
