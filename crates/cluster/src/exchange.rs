//! Moves data from one stage of a command to a later one.
//!
//! Each method is called at the same point by every task. A task of the channel's first stage
//! sends what it has, one of its second stage receives its share, and any other does nothing.

use std::io::Write;
use std::sync::Arc;

use hashfold_engine::Context;
use hashfold_engine::fold::Partitions;
use hashfold_engine::sort::{KeyRange, Sorter};
use hashfold_engine::store::Chain;
use hashfold_io::{InputSet, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::shuffle_file::{SectionWriter, ShuffleFile};
use crate::{Stage, Task};

/// A position that is unique in a job has its task's number above this many bits.
pub const SPLIT_SHIFT: u32 = 42;
/// The keys from which the tasks of a stage choose their ranges.
const SAMPLE_KEYS: usize = 8192;

/// A way from one stage to another.
#[derive(Clone, Copy)]
pub struct Channel {
    from: Stage,
    to: Stage,
    /// Names its section of a shuffle file. It is unique among the channels from one stage.
    number: u8,
    is_repeatable: bool,
}

impl Channel {
    /// A channel on which every attempt at a task sends the same bytes.
    pub const fn new(from: Stage, to: Stage, number: u8) -> Channel {
        Channel { from, to, number, is_repeatable: true }
    }

    /// Every attempt sends data that means the same, but its bytes depend on the threads. The
    /// task's receipt must then tell whether it has read the same input.
    pub const fn unordered(self) -> Channel {
        Channel { is_repeatable: false, ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Exchange<'a> {
    InProcess,
    Files(&'a Task<'a>),
}

impl<'a> Exchange<'a> {
    /// True if the work of `stage` is to be done here.
    pub fn runs(self, stage: Stage) -> bool {
        self.task().is_none_or(|task| task.stage == stage)
    }

    pub fn task(self) -> Option<&'a Task<'a>> {
        match self {
            Exchange::InProcess => None,
            Exchange::Files(task) => Some(task),
        }
    }

    /// The number of this task in its stage.
    pub fn number(self) -> u64 {
        self.task().map_or(0, |task| task.number as u64)
    }

    /// Where this task's positions start.
    pub fn first_position(self) -> u64 {
        self.number() << SPLIT_SHIFT
    }

    /// The index, among all the job's inputs, of the first that is read here.
    pub fn first_input(self) -> usize {
        self.task().map_or(0, |task| task.split()[0].input)
    }

    /// The name of any of the job's inputs, as it was given. One process has them all in `own`.
    pub fn input_name(self, own: Option<&'a InputSet<'_>>, input: usize) -> &'a [u8] {
        match self.task() {
            Some(task) => task.job.input_name(input).as_bytes(),
            None => own.expect("one process reads all inputs").name(input),
        }
    }

    /// Gives each task of the later stage all records of some partitions.
    pub fn by_hash(self, channel: Channel, partitions: &Partitions) -> Result<()> {
        self.send(channel, |writer| {
            writer.section.longest = partitions.longest_key();
            (0..partitions.count()).try_for_each(|index| {
                writer.add_entry(&[]);
                partitions.take(index).drain(|parts| Ok(writer.write_parts(parts)?))
            })
        })?;
        let Some(task) = self.receiver(channel) else { return Ok(()) };
        let first = |number| partitions.count() * number / task.job.tasks(task.stage);
        task.each_file(channel.from, |_, file| {
            let (section, mut index) = (file.section(channel.number)?, first(task.number));
            let share = section.offset(index)..section.offset(first(task.number + 1));
            file.read(section, share, |offset, frame| {
                while offset >= section.offset(index + 1) {
                    index += 1;
                }
                Ok(partitions.append(index, frame, section.longest)?)
            })
        })
    }

    /// Gives the tasks of the later stage consecutive ranges of keys, of about equal size.
    pub fn by_range(self, channel: Channel, sorter: &mut Sorter) -> Result<()> {
        self.send_sorted(channel, sorter)?;
        let Some(task) = self.receiver(channel) else { return Ok(()) };
        if task.job.tasks(task.stage) > 1 {
            sorter.keys = own_range(task, channel, sorter.order.descending)?;
        }
        task.each_file(channel.from, |_, file| add_run(file, channel, sorter))
    }

    /// Routes each record to the task of a split, by the position in its key's first eight bytes.
    /// From the scatter, a task gets only what its own split sent.
    pub fn by_position(self, channel: Channel, sorter: &mut Sorter) -> Result<()> {
        self.send_sorted(channel, sorter)?;
        let Some(task) = self.receiver(channel) else { return Ok(()) };
        let bound = |split: u64| Some((split << SPLIT_SHIFT).to_be_bytes().to_vec());
        (sorter.keys.from, sorter.keys.to) = (bound(self.number()), bound(self.number() + 1));
        match channel.from {
            Stage::Scatter => add_run(&task.open(channel.from, task.number)?, channel, sorter),
            _ => task.each_file(channel.from, |_, file| add_run(file, channel, sorter)),
        }
    }

    /// Gives a split's later task the bytes that its earlier one has in `chains`, as one chain.
    pub fn to_same_split(
        self,
        channel: Channel,
        context: &Arc<Context>,
        chains: &mut Vec<Chain>,
    ) -> Result<()> {
        self.send(channel, |writer| {
            chains.drain(..).try_for_each(|it| it.drain(|parts| Ok(writer.write_parts(parts)?)))
        })?;
        let Some(task) = self.receiver(channel) else { return Ok(()) };
        let (file, mut chain) = (task.open(channel.from, task.number)?, Chain::new(context));
        let section = file.section(channel.number)?;
        file.read(section, 0..section.len, |_, frame| Ok(chain.append(&[frame])?))?;
        chains.push(chain);
        Ok(())
    }

    /// Has the tasks of the earlier stage `produce` bytes, which reach `output` in the tasks' order.
    /// The later stage has one task, and needs no bytes if it has no `output`.
    pub fn concatenate(
        self,
        channel: Channel,
        output: Option<&mut (dyn Write + Send)>,
        produce: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
    ) -> Result<()> {
        match (self, output) {
            (Exchange::InProcess, Some(output)) => produce(output),
            (Exchange::Files(task), Some(output)) => task.each_file(channel.from, |_, file| {
                let section = file.section(channel.number)?;
                file.read(section, 0..section.len, |_, frame| Ok(output.write_all(frame)?))
            }),
            (_, None) => self.send(channel, |writer| produce(writer)),
        }
    }

    /// Leaves `own` as the receipt of a task of `stage`. A task of one of the `readers` passes the
    /// receipts of all tasks of that stage to `visit`, in order.
    pub fn gather<T: Serialize + DeserializeOwned>(
        self,
        (stage, readers): (Stage, &[Stage]),
        own: T,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        match self.task() {
            None => visit(own),
            Some(task) if task.stage == stage => task.leave_receipt(&own),
            Some(task) if readers.contains(&task.stage) => {
                task.each_file(stage, |_, file| visit(file.receipt()?))
            }
            Some(_) => Ok(()),
        }
    }

    /// True if this is a task that sends on `channel`.
    pub fn sends(self, channel: Channel) -> bool {
        self.task().is_some_and(|task| task.stage == channel.from)
    }

    fn receiver(self, channel: Channel) -> Option<&'a Task<'a>> {
        self.task().filter(|task| task.stage == channel.to)
    }

    fn send(
        self,
        channel: Channel,
        write: impl FnOnce(&mut SectionWriter<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(task) = self.task().filter(|task| task.stage == channel.from) else {
            return Ok(());
        };
        task.with_file(|file| {
            let checksums = file.section(channel.number, write)?;
            let lineage = &mut file.directory.lineage;
            *lineage = lineage.wrapping_add(if channel.is_repeatable { checksums } else { 0 });
            Ok(())
        })
    }

    fn send_sorted(self, channel: Channel, sorter: &mut Sorter) -> Result<()> {
        self.send(channel, |writer| {
            Ok(sorter.finish("writing")?.encode(|first_key, block| {
                let bytes = block.iter().map(|piece| piece.len()).sum::<usize>();
                writer.section.longest = writer.section.longest.max(bytes);
                writer.begin_block(first_key);
                writer.write_parts(block).map_err(hashfold_engine::Error::Output)
            })?)
        })
    }
}

/// Adds the blocks of a file's run that may have keys in the sorter's range.
fn add_run(file: &ShuffleFile<'_>, channel: Channel, sorter: &Sorter) -> Result<()> {
    let (section, keys) = (file.section(channel.number)?, &sorter.keys);
    let first = section.index.partition_point(|(key, _)| keys.starts_after(key)).saturating_sub(1);
    let end = section.index.partition_point(|(key, _)| !keys.ends_before(key));
    let share = section.offset(first)..section.offset(end);
    if share.is_empty() {
        return Ok(());
    }
    let mut run = Chain::expecting(sorter.context(), share.end - share.start);
    file.read(section, share, |_, frame| Ok(run.append(&[frame])?))?;
    Ok(sorter.add_run(run, section.longest)?)
}

/// A task's range of the keys on a channel. All tasks draw the same sample, so their ranges meet.
fn own_range(task: &Task<'_>, channel: Channel, descending: bool) -> Result<KeyRange> {
    let (mut sample, most) = (Vec::new(), SAMPLE_KEYS.div_ceil(task.job.tasks(channel.from)));
    task.each_file(channel.from, |number, file| {
        let section = file.section(channel.number)?;
        let step = section.index.len().div_ceil(most).max(1);
        // Runs are alike, so each starts at another entry, lest all give the same keys.
        let entries = section.index.iter().skip(number % step).step_by(step);
        let weight = u128::from(section.len) / entries.len().max(1) as u128;
        sample.extend(entries.map(|(key, _)| (key.clone(), weight)));
        Ok(())
    })?;
    let all = KeyRange { descending, ..KeyRange::default() };
    sample.sort_by(|left, right| all.compare(&left.0, &right.0));
    let (total, tasks) = (sample.iter().map(|it| it.1).sum::<u128>(), task.job.tasks(task.stage));
    let bound = |number: usize| {
        let mut passed = 0;
        let reached = sample.iter().find(|&(_, weight)| {
            passed += weight;
            passed * tasks as u128 > total * number as u128
        });
        reached.filter(|_| number > 0).map(|(key, _)| key.clone())
    };
    Ok(KeyRange { from: bound(task.number), to: bound(task.number + 1), descending })
}
