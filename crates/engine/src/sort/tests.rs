//! The sort against the standard library's, on plans so small that a few thousand records take every path.

use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::*;
use crate::keys::PADDING;
use crate::{Context, Error, Plan, lock};

type Owned = (Vec<u8>, Vec<u8>);

fn small_context(rng: &mut Rng) -> Arc<Context> {
    let threads = rng.choice([1, 2, 3, 9]).unwrap();
    Context::for_test(Plan {
        threads,
        work_bytes: (32 << 10) * threads + (16 << 10),
        held_bytes: rng.choice([0, 16 << 10, 64 << 10, 1 << 20]).unwrap(),
        page_bytes: 256,
        run_block_bytes: 512,
        least_ranges: 2,
        most_ranges: rng.choice([2, 5, 40]).unwrap(),
        range_bytes: rng.choice([300, 4096]).unwrap(),
        ..Plan::new(64 << 20, 0, 1).unwrap()
    })
}

/// Records that are even, crowded on a few keys, alike for long, or in order already.
fn records(rng: &mut Rng, has_tails: bool) -> Vec<Owned> {
    let start = vec![b'k'; rng.choice([0, 0, 12, 70, 300]).unwrap()];
    let (keys, tails) =
        (rng.choice([1, 7, 500, 1 << 30]).unwrap(), rng.choice([1, 3, 1 << 30]).unwrap());
    let count = rng.choice([0, 1, 50, 4000, 4000]).unwrap();
    let mut record = |_| {
        let number = if rng.u8(..4) == 0 { 3 % keys } else { rng.u32(..keys) };
        let filler = vec![b'x'; if number % 97 == 96 { 2000 } else { number as usize % 20 }];
        let tail = if has_tails { rng.u32(..tails).to_string() } else { String::new() };
        ([&start, number.to_string().as_bytes(), &filler].concat(), tail.trim_matches('0').into())
    };
    let mut records: Vec<Owned> = (0..count).map(&mut record).collect();
    if rng.u8(..3) == 0 {
        records.sort();
    }
    records
}

fn push(writer: &mut SortWriter<'_>, (key, tail): &Owned) -> crate::Result<()> {
    writer.push(Padded::new(&[key, &[7; PADDING][..]].concat(), 0, key.len()), &[tail])
}

fn sorted(context: &Arc<Context>, order: SortOrder, records: &[Owned], rng: &mut Rng) -> Sorted {
    let mut sorter = Sorter::new(context, order);
    if rng.bool() {
        // A sample need not be a fair one.
        let mut sampler = sorter.sampler(context.work.rest()).unwrap();
        let drawn = records.iter().step_by(rng.usize(1..9)).take(rng.usize(..2000));
        drawn.for_each(|record| push(&mut sampler, record).unwrap());
        sampler.finish().unwrap();
    }
    let chunks = Mutex::new(records.chunks(100));
    let write = |memory| {
        let mut writer = sorter.writer(memory)?;
        let mut records = std::iter::from_fn(|| lock(&chunks).next()).flatten();
        records.try_for_each(|record| push(&mut writer, record))?;
        writer.finish()
    };
    context.run(context.plan.threads, write).unwrap();
    sorter.finish("sorting").unwrap()
}

fn owned(Record { key, tail }: Record<'_>) -> Owned {
    (key.bytes().to_vec(), tail.bytes().to_vec())
}

/// What `read` makes of each range, in order.
fn by_ranges<T: Send>(sorted: Sorted, read: impl Fn(SortedRecords<'_>) -> Vec<T> + Sync) -> Vec<T> {
    let all = Mutex::new(Vec::new());
    let work = |ranges: &mut SortedRanges<'_>, _| {
        while let Some((number, records)) = ranges.next_range()? {
            let found = read(records);
            lock(&all).push((number, found));
        }
        Ok::<_, Error>(())
    };
    sorted.each_range(0, work).unwrap();
    let mut all = all.into_inner().unwrap();
    all.sort_by_key(|range| range.0);
    assert!(all.iter().map(|range| range.0).eq(0..all.len() as u64));
    all.into_iter().flat_map(|range| range.1).collect()
}

#[test]
fn records_come_out_in_order() {
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let duplicates =
            rng.choice([Duplicates::Keep, Duplicates::Keep, Duplicates::Drop]).unwrap();
        let order = SortOrder { descending: rng.bool(), duplicates, limit: None };
        let (context, mut expected) = (small_context(rng), records(rng, seed % 3 > 0));
        let sorted = sorted(&context, order, &expected, rng);
        let found = if rng.bool() {
            by_ranges(sorted, |records| records.map(owned).collect())
        } else {
            let mut stream = sorted.into_stream().unwrap();
            std::iter::from_fn(|| stream.next_record().unwrap().map(owned)).collect()
        };
        expected.sort();
        if order.descending {
            expected.sort_by(|left, right| right.0.cmp(&left.0));
        }
        expected.dedup_by(|later, first| duplicates == Duplicates::Drop && later.0 == first.0);
        assert!(found == expected, "seed {seed}");
    }
}

#[test]
fn a_counted_key_lies_in_one_range() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let order = SortOrder { duplicates: Duplicates::Count, ..SortOrder::default() };
        let (context, mut records) = (small_context(rng), records(rng, false));
        let found = by_ranges(sorted(&context, order, &records, rng), |mut range| {
            range.counted().map(|(key, count)| (key.bytes().to_vec(), count)).collect()
        });
        records.sort();
        let groups = records.chunk_by(|left, right| left == right);
        let expected: Vec<_> =
            groups.map(|group| (group[0].0.clone(), group.len() as u64)).collect();
        assert!(found == expected, "seed {seed}");
    }
}
