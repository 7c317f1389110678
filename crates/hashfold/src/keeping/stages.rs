//! The tasks of `uniq`, `intersect` and `diff`. Records stay where they are: the scatter sends each
//! key once, the fold sends back the winning positions, and each split is then read again.
//!
//! The subject is group 0, and each other input a group of its own.

use std::sync::Mutex;

use hashfold_cluster::{KeyRange, Stage, Task, each_record};
use hashfold_engine::fold::{Fold, Scatter};
use hashfold_engine::keys::Padded;
use hashfold_engine::lock;
use hashfold_engine::sort::SortOrder;
use hashfold_engine::sort::{self, SortWriter, Sorter};
use hashfold_io::blocks::ScanOrder;

use super::marks::Marks;
use super::rule::FLAGS;
use super::{Keep, Rule, general};
use crate::Result;
use crate::array::write_records;
use crate::heading::Heading;
use crate::number::{self, Ordered};
use crate::run::{Run, Scanner};
use crate::stages::{LINE_BITS, Scattered, leave};
use crate::tally::Repeats;

/// The section whose keys are positions. Without a tail, that record is to be written. With one,
/// so is the record at the position in the tail, if this one is.
const MARKS: u8 = 1;

fn push_mark(writer: &mut SortWriter<'_>, position: u64, tail: &[u8]) -> Result<()> {
    let head = (u128::from(MARKS) << 120 | u128::from(position) << 56).to_be_bytes();
    Ok(writer.push_with_head(&head, 9, Padded::EMPTY, &[tail])?)
}

pub(crate) fn scatter(
    run: &Run<'_>,
    rule: Rule,
    group: usize,
    task: &Task<'_>,
) -> Result<Scattered> {
    let (partitions, sorter) =
        (run.new_partitions(), Sorter::new(run.context(), SortOrder::default()));
    let (heading, first) = (Mutex::new(Heading::default()), (task.number as u64) << LINE_BITS);
    let (keeps_repeats, keeps_keyless) =
        (group == 0 && rule.keeps_all_matches(), group == 0 && rule.keeps_loners());
    let scanned =
        run.scan(run.blocks("reading", &run.all_inputs(), ScanOrder::Output), |scanner| {
            let keyless =
                keeps_keyless.then(|| sorter.writer(run.spare_bytes() / 3)).transpose()?;
            if keeps_repeats {
                scatter_positions(
                    scanner,
                    rule,
                    Scatter::keeping_all(&partitions),
                    keyless,
                    &heading,
                    first,
                )
            } else {
                scatter_positions(
                    scanner,
                    rule,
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
                let position = rule.position_in(state).filter(|_| group == 0 && state & FLAGS == 0);
                let sighting = Sighting {
                    group: group as u64,
                    position: position.map(|it| first + it),
                    repeats: rule.repeats_in(state),
                };
                let ((head, len), tail) = (task.hashed_head(key), sighting.to_tail());
                writer.push_with_head(&head, len, key, &tail.each_ref().map(Ordered::as_slice))?;
            }
            if !keeps_repeats {
                return Ok(());
            }
            folded.replay(|_, value, state| {
                match (rule.position_in(state), rule.position_in(value)) {
                    (Some(earliest), Some(later)) if later != earliest => {
                        push_mark(&mut writer, first + earliest, &(first + later).to_be_bytes())
                    }
                    _ => Ok(()),
                }
            })
        })?;
        Ok(writer.finish()?)
    })?;
    Ok(Scattered { sorter, tally: scanned.tally, heading: std::mem::take(&mut lock(&heading)) })
}

fn scatter_positions(
    scanner: &mut Scanner<'_, '_>,
    rule: Rule,
    mut scatter: Scatter<'_, impl Fold>,
    mut keyless: Option<SortWriter<'_>>,
    heading: &Mutex<Heading>,
    first: u64,
) -> Result<()> {
    scanner.each_block(|block, keys| {
        lock(heading).see(block);
        rule.check_positions(block)?;
        keys.read(block, &mut |keyed| {
            if let Some(writer) = &mut keyless {
                keyed
                    .keyless
                    .iter()
                    .try_for_each(|place| push_mark(writer, first + place.position(block), &[]))?;
            }
            let batch = keyed.batch;
            batch.values[..batch.len].iter_mut().for_each(|value| *value = rule.value_at(*value));
            Ok(scatter.add(batch)?)
        })
    })?;
    keyless.map(SortWriter::finish).transpose()?;
    Ok(scatter.finish()?)
}

/// What one split has of a key.
#[derive(Clone, Copy)]
struct Sighting {
    group: u64,
    /// That of the record which wins within the split, if one of the subject does.
    position: Option<u64>,
    repeats: Repeats,
}

impl Sighting {
    /// Groups descend, so the subject is last, and its splits then come in their order.
    fn to_tail(self) -> [Ordered; 3] {
        let mut repeats =
            Ordered::new(2 * self.repeats.count + u64::from(self.repeats.is_lower_bound), false);
        repeats.len *= usize::from(self.group == 0 && self.repeats.count > 0);
        [
            Ordered::new(self.group, true),
            Ordered::new(self.position.map_or(0, |it| it + 1), false),
            repeats,
        ]
    }

    fn from_tail(tail: &[u8]) -> Sighting {
        let (group, group_len) = number::read(tail, true);
        let (position, position_len) = number::read(&tail[group_len..], false);
        let repeats = match &tail[group_len + position_len..] {
            [] => 0,
            rest => number::read(rest, false).0,
        };
        let repeats = Repeats { count: repeats / 2, is_lower_bound: repeats % 2 == 1 };
        Sighting { group, position: position.checked_sub(1), repeats }
    }
}

/// What the splits say of one key.
#[derive(Default)]
struct Verdict {
    /// That of the subject as a whole.
    own: Option<Sighting>,
    last_group: u64,
    other_groups: usize,
}

impl Verdict {
    fn add(&mut self, rule: Rule, next: Sighting) {
        match &mut self.own {
            _ if next.group != 0 => {
                let is_new = std::mem::replace(&mut self.last_group, next.group) != next.group;
                self.other_groups += usize::from(is_new);
            }
            None => self.own = Some(next),
            Some(own) => {
                own.position = match rule {
                    Rule::Uniq(Keep::Last) => next.position,
                    Rule::Uniq(Keep::Once) => None,
                    _ => own.position,
                };
                own.repeats += Repeats { count: next.repeats.count + 1, ..next.repeats };
            }
        }
    }

    fn winner(&self, rule: Rule, others: usize) -> Option<(u64, Repeats)> {
        let wanted_groups = if matches!(rule, Rule::Intersect(_)) { others } else { 0 };
        let own = self.own.filter(|_| self.other_groups == wanted_groups)?;
        Some((own.position?, own.repeats))
    }
}

/// There are more groups than a state has flags for, so keys are brought together by a sort.
pub(crate) fn fold(run: &Run<'_>, rule: Rule, others: usize, task: &Task<'_>) -> Result<()> {
    let (context, order) = (run.context(), SortOrder::default());
    let keys = task.gather(&run.session, Stage::Scatter, Some(&task.partition()), 1, order)?;
    let (winners, writer_bytes) = (Sorter::new(context, order), context.plan.work_bytes / 16);
    let merge = keys.finish().merge(context.plan.work_bytes - writer_bytes)?;
    let (mut writer, mut key, mut verdict) =
        (winners.writer(writer_bytes)?, Vec::new(), Verdict::default());
    let mut repeats = Repeats::default();
    let mut settle = |verdict: &Verdict| {
        let Some((position, left_out)) = verdict.winner(rule, others) else { return Ok(()) };
        repeats += left_out;
        push_mark(&mut writer, position, &[])
    };
    each_record(merge, |record| {
        if record.key.bytes() != key {
            settle(&std::mem::take(&mut verdict))?;
            key.clear();
            key.reserve_exact(record.key.len());
            key.extend_from_slice(record.key.bytes());
        }
        verdict.add(rule, Sighting::from_tail(record.tail.bytes()));
        if rule.keeps_all_matches() {
            // Each split's first record of the key wins, and takes that split's others with it.
            settle(&verdict)?;
            verdict.own = None;
        }
        Ok(())
    })?;
    settle(&verdict)?;
    writer.finish()?;
    run.add_repeats(repeats);
    leave(run, winners, task)
}

pub(crate) fn write(run: &Run<'_>, records: u64, task: &Task<'_>) -> Result<()> {
    let (context, first) = (run.context(), (task.number as u64) << LINE_BITS);
    let marks = Marks::new(context, records)?;
    let (sorter, own) = (
        Sorter::new(context, SortOrder::default()),
        KeyRange::numbered(MARKS, first..first + (1 << LINE_BITS)),
    );
    let mut writer = sorter.writer(context.plan.work_bytes / 2)?;
    let mut push =
        |record: sort::Record<'_>| Ok(writer.push(record.key.skip(1), &[record.tail.bytes()])?);
    task.each_run(Stage::Fold, |folded| folded.read(&own, &mut push))?;
    task.own_scattered_run()?.read(&own, &mut push)?;
    writer.finish()?;

    let merge = sorter.finish().merge(context.plan.work_bytes / 2)?;
    let (mut writer, mut marked) = (marks.writer(context.plan.work_bytes / 2)?, None);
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

    let heading = Heading::of_part(run, task, task.job.tasks(Stage::Write))?;
    task.write_part(|part| {
        write_records(run, part, |part| {
            part.put(&heading)?;
            general::write_marked(run, &run.all_inputs(), ScanOrder::Numbered, marks, part)
                .map(drop)
        })
    })
}
