//! The tasks of `uniq`, `intersect` and `diff`. Records stay where they are: the scatter sends each
//! key once, the fold sends back the winning positions, and each split is then read again.
//!
//! The subject is group 0, and each other input a group of its own.

use std::sync::Mutex;

use hashfold_cluster::{KeyRange, Stage, Task, each_record};
use hashfold_engine::fold::{Fold, Scatter};
use hashfold_engine::keys::Key;
use hashfold_engine::lock;
use hashfold_engine::sort::{self, SortWriter, Sorter};
use hashfold_engine::turns::Sink;
use hashfold_io::blocks::Order;

use super::marks::Marks;
use super::{FLAG_BITS, FLAGS, Rule, general, position_in, value_at};
use crate::Result;
use crate::number::{self, Ordered};
use crate::run::{Run, Scanner};
use crate::stages::{Heading, LINE_BITS, Scattered, leave};

/// The section whose keys are positions. Without a tail, that record is to be written. With one,
/// so is the record at the position in the tail, if this one is.
const MARKS: u8 = 1;

fn push_mark(writer: &mut SortWriter<'_>, position: u64, tail: &[u8]) -> Result<()> {
    let head = (u128::from(MARKS) << 120 | u128::from(position) << 56).to_be_bytes();
    Ok(writer.push_with_head(&head, 9, Key::EMPTY, &[tail])?)
}

pub(crate) fn scatter(
    run: &Run<'_>,
    rule: Rule,
    group: usize,
    task: &Task<'_>,
) -> Result<Scattered> {
    let (partitions, sorter) =
        (run.new_partitions(), Sorter::new(run.engine(), sort::Order::default()));
    let (heading, first) = (Mutex::new(Heading::default()), (task.number as u64) << LINE_BITS);
    let (keeps_repeats, keeps_keyless) =
        (group == 0 && rule.keeps_all_matches(), group == 0 && rule.keeps_loners());
    let scanned = run.scan(run.blocks("reading", &run.all_inputs(), Order::Output), |scanner| {
        let keyless = keeps_keyless.then(|| sorter.writer(run.spare_bytes() / 3)).transpose()?;
        if keeps_repeats {
            scatter_positions(scanner, Scatter::keeping_all(&partitions), keyless, &heading, first)
        } else {
            scatter_positions(
                scanner,
                Scatter::new(&partitions, rule, run.spare_bytes() / 3 * 2)?,
                keyless,
                &heading,
                first,
            )
        }
    })?;
    run.fold(partitions, rule, |spare_bytes, each_partition| {
        let mut writer = sorter.writer(spare_bytes)?;
        each_partition(&mut |folded| {
            for (key, state) in folded.table().entries() {
                // Which position a flagged key has left depends on timing, and does not matter.
                let state = if group == 0 && state & FLAGS == 0 { state } else { state & FLAGS };
                let (head, len) = task.hashed_head(key);
                let (group, state) = (Ordered::new(group as u64, true), Ordered::new(state, false));
                writer.push_with_head(&head, len, key, &[group.as_slice(), state.as_slice()])?;
            }
            if !keeps_repeats {
                return Ok(());
            }
            folded.replay(|_, value, state| match (position_in(state), position_in(value)) {
                (Some(earliest), Some(later)) if later != earliest => {
                    push_mark(&mut writer, earliest, &later.to_be_bytes())
                }
                _ => Ok(()),
            })
        })?;
        Ok(writer.finish()?)
    })?;
    Ok(Scattered { sorter, tally: scanned.tally, heading: std::mem::take(&mut lock(&heading)) })
}

fn scatter_positions(
    scanner: &mut Scanner<'_, '_>,
    mut scatter: Scatter<'_, impl Fold>,
    mut keyless: Option<SortWriter<'_>>,
    heading: &Mutex<Heading>,
    first: u64,
) -> Result<()> {
    scanner.each_block(|block, keys| {
        lock(heading).see(block);
        keys.read(block, &mut |keyed| {
            if let Some(writer) = &mut keyless {
                keyed
                    .keyless
                    .iter()
                    .try_for_each(|place| push_mark(writer, first + place.position(block), &[]))?;
            }
            let batch = keyed.batch;
            batch.values[..batch.len]
                .iter_mut()
                .for_each(|value| *value = value_at(first + *value));
            Ok(scatter.add(batch)?)
        })
    })?;
    keyless.map(SortWriter::finish).transpose()?;
    Ok(scatter.finish()?)
}

/// What the splits say of one key.
#[derive(Default)]
struct Verdict {
    state: Option<u64>,
    last_group: u64,
    other_groups: usize,
}

impl Verdict {
    /// Groups come in descending order, so the subject is last.
    fn add(&mut self, rule: Rule, group: u64, state: u64) {
        if group == 0 {
            self.state = self.state.map_or(Some(state), |earlier| rule.next(earlier, state));
        } else if std::mem::replace(&mut self.last_group, group) != group {
            self.other_groups += 1;
        }
    }

    fn winner(&self, rule: Rule, others: usize) -> Option<u64> {
        let wanted_groups = if matches!(rule, Rule::Intersect(_)) { others } else { 0 };
        position_in(
            self.state.filter(|state| state & FLAGS == 0 && self.other_groups == wanted_groups)?,
        )
    }
}

/// There are more groups than a state has flags for, so keys are brought together by a sort.
pub(crate) fn fold(run: &Run<'_>, rule: Rule, others: usize, task: &Task<'_>) -> Result<()> {
    let (engine, order) = (run.engine(), sort::Order::default());
    let keys = task.gather(&run.session, Stage::Scatter, Some(&task.partition()), 1, order)?;
    let (winners, writer_bytes) = (Sorter::new(engine, order), engine.plan.work_bytes / 16);
    let merge = keys.finish().merge(engine.plan.work_bytes - writer_bytes)?;
    let (mut writer, mut key, mut verdict) =
        (winners.writer(writer_bytes)?, Vec::new(), Verdict::default());
    let mut settle = |verdict: &Verdict| {
        verdict
            .winner(rule, others)
            .map_or(Ok(()), |position| push_mark(&mut writer, position, &[]))
    };
    each_record(merge, |record| {
        if record.key.bytes() != key {
            settle(&std::mem::take(&mut verdict))?;
            key.clear();
            key.reserve_exact(record.key.len());
            key.extend_from_slice(record.key.bytes());
        }
        let (group, len) = number::read(record.tail.bytes(), true);
        verdict.add(rule, group, number::read(&record.tail.bytes()[len..], false).0);
        if rule.keeps_all_matches() {
            // Each split's first record of the key wins, and takes that split's others with it.
            settle(&verdict)?;
            verdict.state = None;
        }
        Ok(())
    })?;
    settle(&verdict)?;
    writer.finish()?;
    leave(run, winners, task)
}

pub(crate) fn write(run: &Run<'_>, records: u64, task: &Task<'_>) -> Result<()> {
    const _: () = assert!(LINE_BITS + FLAG_BITS + 17 < u64::BITS, "there may be 2^17 splits");
    let (engine, first) = (run.engine(), (task.number as u64) << LINE_BITS);
    let marks = Marks::new(engine, records)?;
    let (sorter, own) = (
        Sorter::new(engine, sort::Order::default()),
        KeyRange::numbered(MARKS, first..first + (1 << LINE_BITS)),
    );
    let mut writer = sorter.writer(engine.plan.work_bytes / 2)?;
    let mut push =
        |record: sort::Record<'_>| Ok(writer.push(record.key.skip(1), &[record.tail.bytes()])?);
    task.each_run(Stage::Fold, |folded| folded.read(&own, &mut push))?;
    task.own_scattered_run()?.read(&own, &mut push)?;
    writer.finish()?;

    let merge = sorter.finish().merge(engine.plan.work_bytes / 2)?;
    let (mut writer, mut marked) = (marks.writer(engine.plan.work_bytes / 2)?, None);
    each_record(merge, |record| {
        let [position, later] = [record.key, record.tail]
            .map(|bytes| bytes.bytes().try_into().ok().map(u64::from_be_bytes));
        marked = if later.is_none() { position } else { marked };
        later
            .or(position)
            .filter(|_| marked == position)
            .map_or(Ok(()), |chosen| writer.mark(chosen - first))
    })?;
    writer.finish()?;

    task.write_part(|part| {
        part.put(&Heading::of_part(task, task.job.tasks(Stage::Write))?)?;
        general::write_marked(run, &run.all_inputs(), Order::Numbered, marks, part).map(drop)
    })
}
