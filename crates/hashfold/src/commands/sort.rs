//! `sort`. The engine orders by key and then by tail, so the tail is what makes it stable.
//!
//! | keys | the engine's key | the tail |
//! |---|---|---|
//! | whole lines | the line | its split, its epoch and any CRs before its CRLF, without trailing zeros |
//! | GNU's, unless stable | the parts' values, and the line | the length of those values, and any CRs |
//! | typed | the parts' values; if all are blank, also the position | the position, and the record |
//! | any other | a byte that puts keyless records below all others, and the key | the position, and the record unless it is the key as a line |
//!
//! Equal whole lines can differ only in their line ends. An epoch is a stretch of input with one
//! kind of line end: even for LF, odd for CRLF. So a file of LF lines carries nothing extra.

use hashfold_cluster::{Channel, Stage};
use hashfold_engine::keys::{PADDING, Padded};
use hashfold_engine::sequencer::Sequencer;
use hashfold_engine::sort::{Duplicates, Normalized, Record, SortOrder, SortWriter, Sorter};
use hashfold_io::blocks::{Block, ScanOrder};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::execution::Execution;
use crate::select::{Keyed, Place};
use crate::sink::{RecordEncoding, RecordSink};
use crate::source::Source;

const RECORDS: Channel = Channel::new(Stage::Scatter, Stage::Merge, 0);

/// How [`Job::sort`](crate::Job::sort) orders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sort {
    /// Only the first record of each key is written.
    pub unique: bool,
    /// Keys descend.
    pub reverse: bool,
}

pub(super) fn sort(job: &Execution<'_>, how: Sort, sink: &mut RecordSink<'_>) -> Result<()> {
    let duplicates = if how.unique { Duplicates::Drop } else { Duplicates::Keep };
    let order =
        SortOrder { descending: how.reverse, duplicates, limit: job.selector.settings().limit };
    let mut sorter = Sorter::new(&job.context, order);
    job.note_strategy("sort");
    if let Some(source) = job.source_in(Stage::Scatter) {
        sort_records(job, &source, &sorter, sink.is_framed)?;
    }
    job.exchange.by_range(RECORDS, &mut sorter)?;
    if job.exchange.runs(Stage::Merge) { write(job, &mut sorter, sink) } else { Ok(()) }
}

fn sort_records(
    job: &Execution<'_>,
    source: &Source<'_>,
    sorter: &Sorter,
    is_framed: bool,
) -> Result<()> {
    let (whole_lines, split) = (job.selector.is_whole_line(), job.exchange.number());
    let is_raw = whole_lines && job.selector.syntax.raw;
    let (order, epochs) =
        (if is_raw { ScanOrder::Any } else { ScanOrder::Output }, Sequencer::new(&job.context, 0));
    let (first, reverse) = (job.exchange.first_position(), sorter.order.descending);
    let push = |block: &Block<'_>, keyed: &Keyed<'_, '_>, first, writer: &mut SortWriter<'_>| {
        let encoding = RecordEncoding::new(is_framed, block);
        match (job.selector.has_last_resort(), job.selector.is_typed()) {
            (true, _) => push_with_lines(block, keyed, writer),
            (_, true) => push_typed(block, keyed, encoding, first, reverse, writer),
            _ => push_records(block, keyed, encoding, first, reverse, writer),
        }
    };
    if sorter.order.limit.is_none() {
        source.sample_for(sorter, |block, keyed, position, sampler| match whole_lines {
            true => Ok(sampler.push_batch(keyed.batch, &[])?),
            false => push(block, keyed, first + position, sampler),
        })?;
    }
    let scanned = source.scan("sorting", order, |scanner, memory| {
        let mut writer = sorter.writer(memory)?;
        scanner.each_block(|block, keys, _| {
            if !whole_lines {
                return keys.read(block, &mut |keyed| push(block, &keyed, first, &mut writer));
            }
            let (split, epochs) =
                if is_raw { (0, Epochs::Same(0)) } else { (split, Epochs::of(block, &epochs)?) };
            keys.read(block, &mut |keyed| push_lines(block, &keyed, split, epochs, &mut writer))
        })?;
        Ok(writer.finish()?)
    })?;
    job.summary().heading = scanned.heading;
    job.account(source, scanned.tally)
}

fn write(job: &Execution<'_>, sorter: &mut Sorter, sink: &mut RecordSink<'_>) -> Result<()> {
    let (sorted, whole_lines) = (sorter.finish("writing")?, job.selector.is_whole_line());
    let (is_framed, terminator) = (sink.is_framed, job.selector.syntax.terminator);
    let after_number = |text: Padded<'_>| Normalized::read_number(text.bytes(), false).1;
    let has_last_resort = job.selector.has_last_resort();
    sink.put_heading(job)?;
    Ok(sorted.write_to(
        &mut sink.writer,
        #[inline(always)]
        |range, writer| {
            for Record { key, tail } in range {
                if has_last_resort {
                    let (start, len) = Normalized::read_number(tail.bytes(), false);
                    let line = key.skip(start as usize);
                    if is_framed {
                        writer.put(&(line.len() as u32).to_ne_bytes())?;
                    }
                    writer.put_key(line)?;
                    if !is_framed && tail.len() > len {
                        writer.put_key(tail.skip(len))?;
                    }
                    writer.put_prefix(&[terminator], usize::from(!is_framed))?;
                    continue;
                }
                if !whole_lines {
                    let record = tail.skip(after_number(tail));
                    writer.put_key(if record.is_empty() { key.skip(1) } else { record })?;
                    writer.put_prefix(&[terminator], record.is_empty().into())?;
                    continue;
                }
                if is_framed {
                    writer.put(&(key.len() as u32).to_ne_bytes())?;
                    writer.put_key(key)?;
                    continue;
                }
                writer.put_key(key)?;
                let rest = if tail.is_empty() { tail } else { tail.skip(after_number(tail)) };
                match (!rest.is_empty()).then(|| Normalized::read_number(rest.bytes(), false)) {
                    Some((epoch, len)) if epoch % 2 == 1 => {
                        writer.put_key(rest.skip(len))?;
                        writer.put(b"\r\n")?
                    }
                    _ => writer.put(&[terminator])?,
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
        let Some(first) = block.first_with_cr else { return Ok(Epochs::Same(0)) };
        let count = |end: &str| {
            if block.has_cr {
                memchr::memmem::find_iter(block.bytes(), end).count() as u64
            } else {
                0
            }
        };
        let (crlf_lines, lines) = (count("\r\n"), block.positions);
        let is_uniform = crlf_lines == 0 || crlf_lines == lines && count("\r\r\n") == 0;

        let mut turn = latest.turn(block.number - first);
        let latest = turn.get()?;
        let epochs = if is_uniform {
            *latest += u64::from(lines > 0 && (crlf_lines > 0) != (*latest % 2 == 1));
            Epochs::Same(*latest)
        } else {
            let first = latest.next_multiple_of(2);
            *latest = first + 2 * lines;
            Epochs::ByLine(first)
        };
        turn.pass()?;
        Ok(epochs)
    }
}

fn push_lines(
    block: &Block<'_>,
    keyed: &Keyed<'_, '_>,
    split: u64,
    epochs: Epochs,
    writer: &mut SortWriter<'_>,
) -> Result<()> {
    let split_bytes = Normalized::number(split, false);
    let first = match epochs {
        Epochs::ByLine(first) => first,
        Epochs::Same(epoch) => {
            let epoch_bytes = Normalized::number(epoch, false);
            let tail = [split_bytes.as_slice(), epoch_bytes.as_slice()];
            return Ok(writer.push_batch(keyed.batch, &tail[..tail_pieces(split, epoch)])?);
        }
    };
    for (index, place) in keyed.places[..keyed.batch.len].iter().enumerate() {
        let key = keyed.batch.key(index);
        let more_crs = place.record(block).bytes()[key.len()..].strip_suffix(b"\r\n");
        let epoch = first + 2 * u64::from(place.line) + u64::from(more_crs.is_some());
        let epoch_bytes = Normalized::number(epoch, false);
        let tail = [split_bytes.as_slice(), epoch_bytes.as_slice(), more_crs.unwrap_or_default()];
        writer.push(key, &tail[..if epoch == 0 { tail_pieces(split, 0) } else { 3 }])?;
    }
    Ok(())
}

/// How many of a line's split and epoch its tail has.
fn tail_pieces(split: u64, epoch: u64) -> usize {
    if epoch > 0 { 2 } else { usize::from(split > 0) }
}

fn push_records(
    block: &Block<'_>,
    keyed: &Keyed<'_, '_>,
    encoding: RecordEncoding,
    first: u64,
    reverse: bool,
    writer: &mut SortWriter<'_>,
) -> Result<()> {
    let may_be_key = encoding == RecordEncoding::AsRead && block.layout.is_lines();
    let mut push = |head: &Normalized, key: Padded<'_>, position, place| {
        let position = Normalized::number(position, false);
        encoding.encode(block, place, |prefix, record| {
            let is_key = may_be_key
                && !key.is_empty()
                && record.len() == key.len() + 1
                && record.truncated(key.len()).equals(key);
            match is_key {
                true => writer.push_with_head(head, key, &[position.as_slice()]),
                false => {
                    writer.push_with_head(head, key, &[position.as_slice(), prefix, record.bytes()])
                }
            }
        })
    };
    let has_key = Normalized::number(1, false);
    for (index, &place) in keyed.places[..keyed.batch.len].iter().enumerate() {
        push(&has_key, keyed.batch.key(index), first + place.position(block), place)?;
    }
    // A keyless record equals no other, so its position serves as its key.
    for &place in keyed.keyless {
        let position = first + place.position(block);
        let head = Normalized::pair(0, if reverse { !position } else { position });
        push(&head, Padded::EMPTY, 0, place)?;
    }
    Ok(())
}

fn push_typed(
    block: &Block<'_>,
    keyed: &Keyed<'_, '_>,
    encoding: RecordEncoding,
    first: u64,
    reverse: bool,
    writer: &mut SortWriter<'_>,
) -> Result<()> {
    let mut push = |key: Padded<'_>, place: Place| {
        let position = Normalized::number(first + place.position(block), false);
        encoding.encode(block, place, |prefix, record| {
            writer.push(key, &[position.as_slice(), prefix, record.bytes()])
        })
    };
    for (index, &place) in keyed.places[..keyed.batch.len].iter().enumerate() {
        push(keyed.batch.key(index), place)?;
    }
    for &place in keyed.keyless {
        let position = first + place.position(block);
        let position = if reverse { !position } else { position }.to_be_bytes();
        let key = [keyed.blank_key().bytes(), &position, &[0; PADDING]].concat();
        push(Padded::new(&key, 0, key.len() - PADDING), place)?;
    }
    Ok(())
}

fn push_with_lines(
    block: &Block<'_>,
    keyed: &Keyed<'_, '_>,
    writer: &mut SortWriter<'_>,
) -> Result<()> {
    for (index, place) in keyed.places[..keyed.batch.len].iter().enumerate() {
        let line_start = Normalized::number(keyed.batch.lens[index].into(), false);
        let record = place.record(block).bytes();
        let crs = &record[keyed.payload(index).len()..record.len() - 1];
        writer.push(keyed.key_and_payload(index), &[line_start.as_slice(), crs])?;
    }
    Ok(())
}
