//! `join`. The first input is the probe side, and the second is the build side.
//!
//! 1. Scatter the keys of the build side, each with what it adds to a record.
//! 2. If those fit one table, the probe side streams past it, and that is all.
//! 3. Otherwise, scatter the probe side's keys with their records, and join each partition.
//! 4. Sort the pairs by their positions, and write them.
//!
//! A small probe side is scattered first, and a Bloom filter of its keys keeps the build side small.

mod append;

use std::io::Write;

use hashfold_cluster::{Channel, Stage};
use hashfold_engine::fold::{self, Carried, JoinTable, Min, Partitions, Scatter};
use hashfold_engine::keys::{BATCH, Padded, Selection};
use hashfold_engine::sink::{OrderedOutput, OrderedWriter};
use hashfold_engine::sort::{Normalized, Record, SortOrder, Sorter};
use hashfold_io::blocks::{Block, ScanOrder};
use hashfold_io::records::Layout;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::execution::Execution;
use crate::sink::RecordSink;
use crate::source::Source;
use crate::source::bloom::Bloom;
use append::Appender;

const PROBES: Channel = Channel::new(Stage::Scatter, Stage::Fold, 0).unordered();
const BUILDS: Channel = Channel::new(Stage::Scatter, Stage::Fold, 1).unordered();
const PAIRS: Channel = Channel::new(Stage::Fold, Stage::Merge, 0);

/// Guesses for sizing a sample and a filter.
const RECORD_BYTES: u64 = 32;
/// A filter for this many records lets almost no key of a huge input pass for one of a tiny input.
const LEAST_FILTERED_RECORDS: u64 = 8 << 20;

/// Which records of the first input [`Job::join`](crate::Job::join) writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Join {
    /// Those that have a match.
    #[default]
    Inner,
    /// Also those that have none.
    Left,
}

pub(super) fn join(job: &Execution<'_>, how: Join, sink: &mut RecordSink<'_>) -> Result<()> {
    let (probes, builds) = (job.new_partitions(), job.new_partitions());
    if let Some(source) = job.source_in(Stage::Scatter) {
        let (probe, build) = job.sides(&source);
        let table_bytes =
            probe.spare_bytes().saturating_sub(job.context.plan.threads * writer_bytes(job));
        if job.is_single_process() && is_probe_first(&probe, &build, table_bytes) {
            job.note_strategy("bloom");
            let records =
                probe.text_bytes().map_or(u64::MAX >> 8, |bytes| bytes / RECORD_BYTES * 8);
            let keys = Bloom::from_page_share(&job.context, records.max(LEAST_FILTERED_RECORDS))?;
            scatter_probe_side(job, &probe, how, &probes, Some(&keys))?;
            scatter_build_side(job, &build, &builds, Some(&keys))?;
        } else {
            scatter_build_side(job, &build, &builds, None)?;
            if job.is_single_process()
                && let Some(table) = JoinTable::of(&builds, table_bytes)?
            {
                return stream(job, &probe, how, &table, sink);
            }
            scatter_probe_side(job, &probe, how, &probes, None)?;
        }
        job.note_strategy("partition");
    }
    job.exchange.by_hash(PROBES, &probes)?;
    job.exchange.by_hash(BUILDS, &builds)?;
    let mut pairs = Sorter::new(&job.context, SortOrder::default());
    if job.exchange.runs(Stage::Fold) {
        sort_pairs(probes, builds, how, &pairs)?;
    }
    job.exchange.by_range(PAIRS, &mut pairs)?;
    if job.exchange.runs(Stage::Merge) { write(job, &mut pairs, sink) } else { Ok(()) }
}

/// True if the probe side is likely to be far smaller than the build side.
fn is_probe_first(probe: &Source<'_>, build: &Source<'_>, table_bytes: usize) -> bool {
    let is_held = |bytes: u64| bytes <= probe.context().plan.held_bytes as u64 / 4;
    match (probe.text_bytes(), build.text_bytes()) {
        (Some(probe), None) => is_held(probe),
        (None, Some(build)) => build > table_bytes as u64,
        (Some(probe), Some(build)) => {
            probe < build / 8 || probe < build / 2 && build > table_bytes as u64
        }
        (None, None) => false,
    }
}

/// What a worker needs for two blocks' worth of joined records, if they are twice as long.
fn writer_bytes(job: &Execution<'_>) -> usize {
    (5 * job.context.plan.block_bytes).min(job.context.plan.share() / 8)
        + OrderedWriter::LEAST_BYTES
}

fn scatter_build_side(
    job: &Execution<'_>,
    build: &Source<'_>,
    builds: &Partitions,
    wanted: Option<&Bloom>,
) -> Result<()> {
    if build.indexes().is_empty() {
        return Ok(());
    }
    let first = job.exchange.first_position();
    let scanned = build.hashing_bytes().scan("comparing", ScanOrder::Numbered, |scanner, _| {
        let mut scatter = Scatter::<Min>::without_combining(builds);
        scanner.each_block(|block, keys, hashing| {
            if let (Layout::Table(table), Some(gain), 0) =
                (&**block.layout, build.selector.gain(), block.number)
            {
                job.summary().joined.gained = Some(gain.names_in(table));
            }
            keys.read(block, &mut |keyed| {
                hashing.hash(keyed.batch, false);
                let (batch, all) = (&*keyed.batch, || Selection::first(keyed.batch.len));
                for index in wanted.map_or_else(all, |wanted| wanted.matching(batch)).iter() {
                    let (position, payload) = (first + batch.values[index], keyed.payload(index));
                    let record = Carried { position, tag: 0, payload };
                    scatter.add_carried(Some(batch.key(index)), batch.hashes[index], record)?;
                }
                Ok(())
            })
        })?;
        Ok(scatter.finish()?)
    })?;
    job.summary().fingerprint = scanned.bytes_fingerprint;
    job.account(build, scanned.tally)
}

/// Notes how the first input is laid out, as any of its blocks shows.
fn note_layout(job: &Execution<'_>, block: &Block<'_>) -> Result<()> {
    let joined = &mut job.summary().joined;
    match &**block.layout {
        Layout::Table(table) if table.is_log() => {
            return Err(block.error(0, "join cannot add columns to a #Fields line; read this log with `Key::Fields`, and leave its directives out with `Job::vgrep` '^#'"));
        }
        Layout::Table(table) if joined.first.is_none() => {
            joined.first =
                Some((table.dialect, table.names().map(|it| it.map(<[u8]>::to_vec).collect())));
        }
        layout => joined.is_first_array = *layout == Layout::JsonArray,
    }
    Ok(())
}

fn scatter_probe_side(
    job: &Execution<'_>,
    probe: &Source<'_>,
    how: Join,
    probes: &Partitions,
    seen: Option<&Bloom>,
) -> Result<()> {
    if probe.indexes().is_empty() {
        return Ok(());
    }
    let first = job.exchange.first_position();
    let scanned = probe.scan("reading", ScanOrder::Output, |scanner, _| {
        let mut scatter = Scatter::<Min>::without_combining(probes);
        scanner.each_block(|block, keys, hashing| {
            note_layout(job, block)?;
            keys.read(block, &mut |keyed| {
                hashing.hash(keyed.batch, false);
                seen.map(|seen| seen.add(keyed.batch));
                for (place, index) in
                    keyed.records().filter(|it| it.1.is_some() || how == Join::Left)
                {
                    let position = first + place.position(block);
                    let record =
                        Carried { position, tag: place.cells.into(), payload: place.record(block) };
                    // Records without a key are spread evenly too.
                    let hash = index.map_or(position << 48, |index| keyed.batch.hashes[index]);
                    scatter.add_carried(index.map(|index| keyed.batch.key(index)), hash, record)?;
                }
                Ok(())
            })
        })?;
        Ok(scatter.finish()?)
    })?;
    job.summary().heading = scanned.heading;
    job.summary().fingerprint = scanned.keys_fingerprint;
    job.account(probe, scanned.tally)
}

fn stream(
    job: &Execution<'_>,
    probe: &Source<'_>,
    how: Join,
    table: &JoinTable,
    sink: &mut RecordSink<'_>,
) -> Result<()> {
    job.note_strategy("stream");
    let is_framed = sink.is_framed;
    let output = OrderedOutput::new(&job.context, &mut sink.writer);
    let scanned = probe.scan("writing", ScanOrder::Output, |scanner, memory| {
        let turn_bytes = 2 * job.context.plan.block_bytes;
        let mut writer = OrderedWriter::new(&output, memory, turn_bytes)?;
        let (mut appender, mut found) = (None, [0; BATCH]);
        scanner.each_block(|block, keys, hashing| {
            if appender.is_none() {
                note_layout(job, block)?;
            }
            let appender = appender.get_or_insert_with(|| Appender::new(job, is_framed));
            writer.begin(block.number);
            writer.put(&appender.heading(block.heading))?;
            keys.read(block, &mut |keyed| {
                hashing.hash(keyed.batch, false);
                table.find(keyed.batch, &mut found);
                for (place, index) in keyed.records() {
                    let (record, cells) = (place.record(block), place.cells as usize);
                    match index.map_or(0, |index| found[index]) {
                        0 if how == Join::Left => {
                            appender.write(record, cells, None, &mut writer)?
                        }
                        found => {
                            for other in table.records(found) {
                                appender.write(record, cells, Some(other.payload), &mut writer)?;
                            }
                        }
                    }
                }
                Ok(())
            })?;
            Ok(writer.end()?)
        })
    })?;
    job.account(probe, scanned.tally)
}

/// A pair's key is the probe side's position. Its tail is the build side's position plus one, or 0,
/// then the record's cells and its length, the record, and what is added to it.
fn sort_pairs(probes: Partitions, builds: Partitions, how: Join, pairs: &Sorter) -> Result<()> {
    Ok(fold::join(probes, builds, how == Join::Left, |joiner, memory| {
        let mut writer = pairs.writer(memory)?;
        while let Some(mut partition) = joiner.next_partition()? {
            writer.push_group(partition.probe_bytes / RECORD_BYTES, partition.scale, |writer| {
                partition.each_pair(|record, other| {
                    let (position, added) =
                        other.map_or((0, Padded::EMPTY), |it| (it.position + 1, it.payload));
                    let lengths = Normalized::number(record.tag, false)
                        .followed_by(record.payload.len() as u64);
                    let position = Normalized::number(position, false);
                    let tail = [
                        position.as_slice(),
                        lengths.as_slice(),
                        record.payload.bytes(),
                        added.bytes(),
                    ];
                    writer.push_with_head(
                        &Normalized::number(record.position, false),
                        Padded::EMPTY,
                        &tail,
                    )
                })
            })?;
        }
        writer.finish()
    })?)
}

fn write(job: &Execution<'_>, pairs: &mut Sorter, sink: &mut RecordSink<'_>) -> Result<()> {
    let (sorted, appender) = (pairs.finish("writing")?, Appender::new(job, sink.is_framed));
    sink.writer.write_all(&appender.heading(&job.heading()))?;
    sorted.write_to(
        &mut sink.writer,
        #[inline(always)]
        |range, writer| {
            for Record { mut tail, .. } in range {
                let [position, cells, len] = [(); 3].map(|()| {
                    let (number, len) = Normalized::read_number(tail.bytes(), false);
                    tail = tail.skip(len);
                    number as usize
                });
                appender.write(
                    tail.truncated(len),
                    cells,
                    (position > 0).then(|| tail.skip(len)),
                    writer,
                )?;
            }
            Ok(())
        },
    )
}
