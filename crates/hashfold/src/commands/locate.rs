//! `dups --locate`.
//!
//! 1. Scatter each record's key with its place, leaving out keys that are known not to repeat.
//! 2. Fold each partition into counts, and replay its records into a sort on count, key and place.
//! 3. Merge and write.

use hashfold_cluster::{Channel, Stage};
use hashfold_engine::fold::{Aggregate, Partitions, Scatter, fold};
use hashfold_engine::sink::ByteSink;
use hashfold_engine::sort::{Normalized, SortOrder, Sorter};
use hashfold_io::blocks::ScanOrder;

use super::count::strategy::{self, Facts, Strategy};
use crate::execution::Execution;
use crate::select::lines_before;
use crate::sink::Counts;
use crate::source::Source;
use crate::source::bloom::Repeated;
use crate::{Rank, Result};

const PLACES: Channel = Channel::new(Stage::Scatter, Stage::Fold, 0).unordered();
const ROWS: Channel = Channel::new(Stage::Fold, Stage::Merge, 0);

/// A place is the input's index above the line's number.
const LINE_BITS: u32 = 42;

/// Counts a key's records, whatever their values.
#[derive(Clone, Copy)]
struct Count;

impl Aggregate for Count {
    type State = u64;

    fn init(self, _place: u64) -> u64 {
        1
    }

    fn merge(self, count: u64, other: u64) -> Option<u64> {
        count.checked_add(other)
    }
}

pub(super) fn locate(job: &Execution<'_>, min_count: u64, output: &mut dyn ByteSink) -> Result<()> {
    let (places, mut rows) =
        (job.new_partitions(), Sorter::new(&job.context, SortOrder::default()));
    if let Some(source) = job.source_in(Stage::Scatter) {
        scatter(job, &source, min_count, &places)?;
    }
    job.exchange.by_hash(PLACES, &places)?;
    if job.exchange.runs(Stage::Fold) {
        sort_places(places, min_count, &rows)?;
    }
    job.exchange.by_range(ROWS, &mut rows)?;
    if job.exchange.runs(Stage::Merge) {
        write(job, &mut rows, output)?;
    }
    Ok(())
}

fn scatter(
    job: &Execution<'_>,
    source: &Source<'_>,
    min_count: u64,
    places: &Partitions,
) -> Result<()> {
    let (facts, _) = Facts::gather(job, source, Rank { min_count, ..Rank::default() }, false)?;
    let strategy = strategy::choose(&facts);
    job.note_strategy(strategy.name());
    let repeated = match strategy {
        Strategy::Bloom { records } => Some(Repeated::find(source, records)?),
        _ => None,
    };

    let scanned = source.scan("reading", ScanOrder::Numbered, |scanner, _| {
        let mut scatter = Scatter::<Count>::without_combining(places);
        scanner.each_batch(|block, keyed| {
            let input = (job.exchange.first_input() + block.input) as u64;
            let first_line = block.line_number(0).expect("a numbered block knows its line");
            if (first_line + block.text.len as u64) >> LINE_BITS != 0
                || input.leading_zeros() < LINE_BITS
            {
                return Err(block.error(0, "`Job::locate` takes at most 2^22 files of 2^42 lines"));
            }
            let lines = lines_before(block, &keyed.places[..keyed.batch.len]);
            for (place, lines) in keyed.batch.values.iter_mut().zip(lines) {
                *place = (input << LINE_BITS | first_line) + lines as u64;
            }
            repeated.iter().for_each(|repeated| repeated.keys.retain_in(keyed.batch));
            Ok(scatter.add_hashed(keyed.batch)?)
        })?;
        Ok(scatter.finish()?)
    })?;
    source.check_unchanged(repeated.and_then(|it| it.fingerprint), scanned.keys_fingerprint)?;
    job.summary().fingerprint = scanned.keys_fingerprint;
    job.account(source, scanned.tally)
}

fn sort_places(places: Partitions, min_count: u64, rows: &Sorter) -> Result<()> {
    let sorted = fold(places, Count, "grouping", |reducer, memory| {
        let mut writer = rows.writer(memory)?;
        while let Some(mut groups) = reducer.next_partition()? {
            writer.push_group(groups.records, groups.scale, |writer| {
                groups.replay(|key, place, count| match count >= min_count {
                    true => writer.push_with_head(
                        &Normalized::number(count, true),
                        key,
                        &[&place.to_be_bytes()],
                    ),
                    false => Ok(()),
                })
            })?;
        }
        writer.finish()
    });
    Ok(sorted.map(drop)?)
}

fn write(job: &Execution<'_>, rows: &mut Sorter, output: &mut dyn ByteSink) -> Result<()> {
    Ok(rows.finish("writing")?.write_to(output, |mut range, writer| {
        range.try_for_each(|record| {
            let place = record.tail.bytes().try_into().expect("the tail is a place");
            let place = u64::from_be_bytes(place);
            writer
                .put(job.exchange.input_name(job.inputs.as_ref(), (place >> LINE_BITS) as usize))?;
            writer.put(b":")?;
            writer.put(itoa::Buffer::new().format(place % (1 << LINE_BITS)).as_bytes())?;
            writer.put(b"\t")?;
            let key = Counts::InHead { descending: true }.read(record).0;
            writer.put_key(job.selector.key_encoding().text(key))?;
            writer.put(&[job.selector.syntax.terminator])
        })
    })?)
}
