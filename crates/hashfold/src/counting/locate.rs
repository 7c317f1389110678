//! `dups --locate`: every record goes through the fold with its place, and is then replayed.

use hashfold_engine::fold::{Fold, Partitions, Scatter};
use hashfold_engine::sequencer::ByteSink;
use hashfold_engine::sort::SortOrder;
use hashfold_engine::sort::{Merge, Sorter};
use hashfold_io::blocks::{Block, ScanOrder};

use super::RankOrder;
use crate::number::Ordered;
use crate::run::Run;
use crate::select::Keyed;
use crate::survey::Repeats;
use crate::{Result, Stats, places};

/// A place is the input's index above the line's number.
const LINE_BITS: u32 = 42;

/// Counts a key's records, whatever their values.
#[derive(Clone, Copy)]
struct Occurrences;

impl Fold for Occurrences {
    fn first(self, _place: u64) -> u64 {
        1
    }

    fn next(self, count: u64, _place: u64) -> Option<u64> {
        Some(count + 1)
    }
}

pub(crate) fn locate(run: &Run<'_>, min_count: u64, output: &mut dyn ByteSink) -> Result<Stats> {
    let (partitions, feed) = (run.new_partitions(), run.all_inputs());
    let repeats = if min_count > 1 { Repeats::find(run, partitions.hasher())? } else { None };
    let scanned = run.scan(run.blocks("reading", &feed, ScanOrder::Numbered), |scanner| {
        let mut scatter = Scatter::keeping_all(&partitions);
        scanner.each_hashed_batch(partitions.hasher(), |block, mut keyed| {
            make_places(block, block.input, &mut keyed)?;
            if let Some(Repeats { filter, .. }) = &repeats {
                keyed.batch.retain(&filter.matching(keyed.batch));
            }
            Ok(scatter.add_hashed(keyed.batch)?)
        })?;
        Ok(scatter.finish()?)
    })?;
    run.check_unchanged(
        &feed,
        repeats.and_then(|repeats| repeats.fingerprint),
        scanned.keys_fingerprint,
    )?;
    run.account(&feed, scanned.tally)?;
    let rows = run.merge(sort_places(run, partitions, min_count)?)?;
    write(run, rows, |input| run.session.name(input), output)?;
    Ok(run.stats())
}

/// Turns a batch's positions into places.
pub(super) fn make_places(
    block: &Block<'_>,
    input: usize,
    keyed: &mut Keyed<'_, '_>,
) -> Result<()> {
    let first_line = block.line_number(0).expect("a numbered block knows its line");
    if (first_line + block.text.len as u64) >> LINE_BITS != 0
        || input >> (u64::BITS - LINE_BITS) != 0
    {
        return Err(block.error(0, "`Job::locate` takes at most 2^22 files of 2^42 lines"));
    }
    let first_place = (input as u64) << LINE_BITS | first_line;
    let lines = places::lines_before(block, &keyed.places[..keyed.batch.len]);
    keyed
        .batch
        .values
        .iter_mut()
        .zip(lines)
        .for_each(|(value, lines)| *value = first_place + lines as u64);
    Ok(())
}

pub(super) fn sort_places(run: &Run<'_>, partitions: Partitions, min_count: u64) -> Result<Sorter> {
    let sorter = Sorter::new(run.context(), SortOrder::default());
    run.fold(partitions, Occurrences, |spare_bytes, each_partition| {
        let mut writer = sorter.writer(spare_bytes)?;
        each_partition(&mut |folded| {
            folded.replay(|key, place, count| {
                if count >= min_count {
                    let head = Ordered::new(count, true);
                    writer.push_with_head(&head.bytes, head.len, key, &[&place.to_be_bytes()])?;
                }
                Ok(())
            })
        })?;
        Ok(writer.finish()?)
    })?;
    Ok(sorter)
}

pub(super) fn write<'n>(
    run: &Run<'_>,
    rows: Merge,
    name_of: impl Fn(usize) -> &'n [u8] + Sync,
    output: &mut dyn ByteSink,
) -> Result<()> {
    Ok(rows.write_to(output, |mut part, writer| {
        run.session.progress().advance(part.bytes);
        part.try_for_each(|record| {
            let place =
                u64::from_be_bytes(record.tail.bytes().try_into().expect("the tail is a place"));
            writer.put(name_of((place >> LINE_BITS) as usize))?;
            writer.put(b":")?;
            writer.put(itoa::Buffer::new().format(place % (1 << LINE_BITS)).as_bytes())?;
            writer.put(b"\t")?;
            writer.put_key(RankOrder::MostFirst.read(record).0)?;
            writer.put(&[run.session.syntax.terminator])
        })
    })?)
}
