//! Scatters the subject, marks the winners, and writes them.

use hashfold_engine::fold::{Fold, Partitions, Scatter};
use hashfold_engine::sequencer::{ByteSink, Sequencer};
use hashfold_io::blocks::{Feed, ScanOrder};

use super::kept::Kept;
use super::marks::Marks;
use super::rule::{FLAGS, WRITTEN};
use super::{Groundwork, Rule};
use crate::Result;
use crate::filter::Filter;
use crate::run::{Run, Scanner};
use crate::tally::Repeats;

/// `subject` must be readable twice, and have about `records` records.
pub(super) fn finish(
    run: &Run<'_>,
    rule: Rule,
    subject: &Feed<'_>,
    records: u64,
    groundwork: Groundwork,
    output: &mut dyn ByteSink,
) -> Result<()> {
    let Groundwork { partitions, wanted_flags, candidates, fingerprint, mut tally } = groundwork;
    let marks = Marks::new(run.context(), records)?;
    let scanned = run.scan(
        run.blocks("reading", subject, ScanOrder::Output).with_fingerprint(),
        |scanner| {
            let pass = Pass {
                run,
                rule,
                partitions: &partitions,
                candidates: candidates.as_ref(),
                marks: &marks,
            };
            if rule.keeps_all_matches() {
                pass.scatter(scanner, Scatter::keeping_all(&partitions))
            } else {
                pass.scatter(scanner, Scatter::new(&partitions, rule, run.spare_bytes() / 3 * 2)?)
            }
        },
    )?;
    drop(candidates);
    run.check_unchanged(subject, fingerprint, scanned.keys_fingerprint)?;
    tally += scanned.tally;
    run.account(subject, tally)?;

    run.fold(partitions, rule, |spare_bytes, each_partition| {
        let (mut writer, mut repeats) = (marks.writer(spare_bytes)?, Repeats::default());
        let mut mark = |value, state| match (rule.position_in(value), state & FLAGS) {
            (Some(position), flags) if flags == wanted_flags => {
                repeats += rule.repeats_in(state);
                writer.mark(position)
            }
            (Some(_), WRITTEN) if matches!(rule, Rule::Diff(_)) => {
                repeats += rule.repeats_in(state);
                repeats.count += 1;
                Ok(())
            }
            _ => Ok(()),
        };
        each_partition(&mut |folded| match rule.keeps_all_matches() {
            true => folded.replay(|_, value, state| mark(value, state)),
            false => folded.into_table().entries().try_for_each(|(_, state)| mark(state, state)),
        })?;
        run.add_repeats(repeats);
        writer.finish()
    })?;

    let fingerprint = write_marked(run, subject, ScanOrder::Output, marks, output)?;
    run.check_unchanged(subject, scanned.fingerprint, fingerprint)
}

/// Returns the fingerprint of the pass.
pub(super) fn write_marked(
    run: &Run<'_>,
    subject: &Feed<'_>,
    order: ScanOrder,
    marks: Marks,
    output: &mut dyn ByteSink,
) -> Result<Option<u64>> {
    let (marks, output) = (marks.finish(run)?, Sequencer::new(run.context(), output));
    let written =
        run.scan(run.blocks("writing", subject, order).with_fingerprint(), |scanner| {
            let mut kept = Kept::new(run, &output)?;
            scanner.each_block(|block, _| {
                marks.read(block.number, kept.begin(block))?;
                kept.write(block)
            })
        })?;
    Ok(written.fingerprint)
}

struct Pass<'a> {
    run: &'a Run<'a>,
    rule: Rule,
    partitions: &'a Partitions,
    candidates: Option<&'a Filter>,
    marks: &'a Marks,
}

impl Pass<'_> {
    fn scatter(
        &self,
        scanner: &mut Scanner<'_, '_>,
        mut scatter: Scatter<'_, impl Fold>,
    ) -> Result<()> {
        let mut marks = self.marks.writer(self.run.spare_bytes() / 3)?;
        let keeps_loners = self.rule.keeps_loners();
        scanner.each_hashed_batch(self.partitions.hasher(), |block, keyed| {
            let batch = keyed.batch;
            self.rule.check_positions(block)?;
            if keeps_loners {
                keyed.keyless.iter().try_for_each(|place| marks.mark(place.position(block)))?;
            }
            if let Some(candidates) = self.candidates {
                let matching = candidates.matching(batch);
                if keeps_loners {
                    matching
                        .complement(batch.len)
                        .iter()
                        .try_for_each(|index| marks.mark(batch.values[index]))?;
                }
                batch.retain(&matching);
            }
            batch.values[..batch.len]
                .iter_mut()
                .for_each(|value| *value = self.rule.value_at(*value));
            Ok(scatter.add_hashed(batch)?)
        })?;
        marks.finish()?;
        Ok(scatter.finish()?)
    }
}
