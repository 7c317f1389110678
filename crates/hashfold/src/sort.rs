//! `sort`. The engine orders by key and then by tail, so the tail is what makes it stable.
//!
//! | keys | the engine's key | the tail |
//! |---|---|---|
//! | whole lines | the line | its epoch and any CRs before its CRLF, or nothing in epoch 0 |
//! | any other | a byte that puts keyless records below all others, and the key | the position, the record |
//!
//! Equal whole lines can differ only in their line ends. An epoch is a stretch of input with one
//! kind of line end: even for LF, odd for CRLF. So a file of LF lines carries nothing extra.

use std::sync::Mutex;

use hashfold_cluster::{KeyRange, Stage, Task};
use hashfold_engine::keys::Padded;
use hashfold_engine::lock;
use hashfold_engine::sequencer::{ByteSink, Sequencer};
use hashfold_engine::sort::SortOrder;
use hashfold_engine::sort::{self, SortWriter, Sorter};
use hashfold_io::blocks::{Block, ScanOrder};

use crate::array::write_records;
use crate::heading::Heading;
use crate::number::{self, Ordered};
use crate::run::Run;
use crate::select::Keyed;
use crate::stages::Scattered;
use crate::{Result, Stats, places};

/// How [`Job::sort`](crate::Job::sort) orders.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sort {
    /// Only the first record of each key is written.
    pub unique: bool,
    /// Keys descend.
    pub reverse: bool,
}

impl Sort {
    fn order(self) -> SortOrder {
        SortOrder { descending: self.reverse, unique: self.unique, limit: None }
    }
}

pub(crate) fn sort(run: &Run<'_>, how: Sort, output: &mut dyn ByteSink) -> Result<Stats> {
    let Scattered { sorter, tally, heading } = sort_records(run, how, None)?;
    run.account(&run.all_inputs(), tally)?;
    write(run, sorter, &heading.bytes, output)?;
    Ok(run.stats())
}

/// Writes a task's range of the records that all splits have sorted.
pub(crate) fn merge_share(run: &Run<'_>, how: Sort, task: &Task<'_>) -> Result<()> {
    let heading = Heading::of_part(run, task, task.job.splits.len())?;
    let share = task.share_of(Stage::Scatter, &KeyRange::all(how.reverse))?;
    let sorter = task.gather(&run.session, Stage::Scatter, share.as_ref(), 0, how.order())?;
    task.write_part(|part| write_records(run, part, |part| write(run, sorter, &heading, part)))
}

/// `first` is the first position of a cluster's split. Its epochs must not depend on where blocks
/// end, so each line has its own.
pub(crate) fn sort_records(run: &Run<'_>, how: Sort, first: Option<u64>) -> Result<Scattered> {
    let (context, feed, syntax) = (run.context(), run.all_inputs(), &run.session.syntax);
    let (whole_lines, sorter) = (run.selector.is_whole_line(), Sorter::new(context, how.order()));
    let (heading, epochs) = (Mutex::new(Heading::default()), Sequencer::new(context, 0));
    let order = if whole_lines && syntax.raw { ScanOrder::Any } else { ScanOrder::Output };
    let scanned = run.scan(run.blocks("sorting", &feed, order), |scanner| {
        let mut writer = sorter.writer(run.spare_bytes())?;
        scanner.each_block(|block, keys| {
            if order == ScanOrder::Any {
                return keys.read(block, &mut |keyed| {
                    push_lines(block, &keyed, Epochs::Same(0), &mut writer)
                });
            }
            lock(&heading).see(block);
            if !whole_lines {
                return keys.read(block, &mut |keyed| {
                    push_records(block, &keyed, first.unwrap_or(0), how.reverse, &mut writer)
                });
            }
            let epochs = match first {
                Some(first) => Epochs::ByLine(2 * (first + block.position)),
                None => Epochs::of(block, &epochs)?,
            };
            keys.read(block, &mut |keyed| push_lines(block, &keyed, epochs, &mut writer))
        })?;
        Ok(writer.finish()?)
    })?;
    Ok(Scattered { sorter, tally: scanned.tally, heading: std::mem::take(&mut lock(&heading)) })
}

fn write(run: &Run<'_>, sorter: Sorter, heading: &[u8], output: &mut dyn ByteSink) -> Result<()> {
    let (merge, whole_lines) = (run.merge(sorter)?, run.selector.is_whole_line());
    output.put(heading)?;
    Ok(merge.write_to(
        output,
        #[inline(always)]
        |part, writer| {
            run.session.progress().advance(part.bytes);
            for sort::Record { key, tail } in part {
                if !whole_lines {
                    writer.put_key(tail.skip(number::read(tail.bytes(), false).1))?;
                    continue;
                }
                writer.put_key(key)?;
                let epoch = (!tail.is_empty()).then(|| number::read(tail.bytes(), false));
                match epoch {
                    Some((epoch, len)) if epoch % 2 == 1 => {
                        writer.put_key(tail.skip(len))?;
                        writer.put(b"\r\n")?
                    }
                    _ => writer.put(&[run.session.syntax.terminator])?,
                }
            }
            Ok::<_, hashfold_engine::Error>(())
        },
    )?)
}

/// The epochs of a block's lines.
#[derive(Clone, Copy)]
enum Epochs {
    Same(u64),
    /// Each line has two, from this even number on, and takes the one that fits.
    ByLine(u64),
}

impl Epochs {
    fn of(block: &Block<'_>, latest: &Sequencer<'_, u64>) -> Result<Epochs> {
        let ended = &block.bytes()[..block.text.len - usize::from(block.unterminated)];
        let count = |end: &str| {
            if block.has_cr { memchr::memmem::find_iter(ended, end).count() as u64 } else { 0 }
        };
        let (crlf_lines, lines) = (count("\r\n"), block.positions);
        let is_uniform = crlf_lines == 0 || crlf_lines == lines && count("\r\r\n") == 0;

        let mut latest = latest.take(block.number)?;
        let epochs = if is_uniform {
            *latest += u64::from(lines > 0 && (crlf_lines > 0) != (*latest % 2 == 1));
            Epochs::Same(*latest)
        } else {
            let first = latest.next_multiple_of(2);
            *latest = first + 2 * lines;
            Epochs::ByLine(first)
        };
        latest.pass();
        Ok(epochs)
    }
}

fn push_lines(
    block: &Block<'_>,
    keyed: &Keyed<'_, '_>,
    epochs: Epochs,
    writer: &mut SortWriter<'_>,
) -> Result<()> {
    for index in 0..keyed.batch.len {
        let key = keyed.batch.key(index);
        let (epoch, more_crs) = match epochs {
            Epochs::Same(epoch) => (epoch, &[][..]),
            Epochs::ByLine(first) => {
                let place = keyed.places[index];
                let line_end = &place.record(block).bytes()[key.len()..];
                let more_crs = line_end.strip_suffix(b"\r\n");
                (
                    first + 2 * u64::from(place.line) + u64::from(more_crs.is_some()),
                    more_crs.unwrap_or_default(),
                )
            }
        };
        if epoch == 0 {
            writer.push(key, &[])?;
        } else {
            writer.push(key, &[Ordered::new(epoch, false).as_slice(), more_crs])?;
        }
    }
    Ok(())
}

fn push_records(
    block: &Block<'_>,
    keyed: &Keyed<'_, '_>,
    first: u64,
    reverse: bool,
    writer: &mut SortWriter<'_>,
) -> Result<()> {
    let ([keyless_head, keyed_head], prefix) = ([[0; 16], [1; 16]], places::record_prefix(block));
    for (index, place) in keyed.places[..keyed.batch.len].iter().enumerate() {
        let position = Ordered::new(first + place.position(block), false);
        writer.push_with_head(
            &keyed_head,
            1,
            keyed.batch.key(index),
            &[position.as_slice(), prefix, place.record(block).bytes()],
        )?;
    }
    // A keyless record equals no other, so its position serves as its key.
    for place in keyed.keyless {
        let (mut head, position) = (keyless_head, first + place.position(block));
        head[1..9].copy_from_slice(&if reverse { !position } else { position }.to_be_bytes());
        writer.push_with_head(
            &head,
            9,
            Padded::EMPTY,
            &[&[0], prefix, place.record(block).bytes()],
        )?;
    }
    Ok(())
}
