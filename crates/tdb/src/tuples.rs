//! Fills the statements' slots with ids, and sorts the tuples for each index.
//!
//! A tuple's sort key is its ids in the index's order, each as few bytes that sort as it does.

use std::collections::VecDeque;
use std::sync::Mutex;

use hashfold_engine::keys::{Key, PADDING};
use hashfold_engine::lock;
use hashfold_engine::sort::{Order, SortWriter, Sorter, number};
use hashfold_engine::store::{Chain, Cursor};
use hashfold_io::{Result, Session};

use crate::parse::{Counts, INLINE, NO_GRAPH, SegmentHeader, Stream};
use crate::store::Index;

/// Sorts the ids by position, and keeps just the ids.
fn ids_in_order(session: &Session<'_>, ids: Sorter) -> Result<Chain> {
    let mut chain = Chain::new(&session.engine);
    session.merge(ids, "ordering ids")?.write_to(&mut chain, |mut part, writer| {
        session.progress().advance(part.bytes);
        part.try_for_each(|record| writer.put(&record.key.bytes()[8..16]))
    })?;
    Ok(chain)
}

/// Returns a sorter for each of [`Index::ALL`].
pub(crate) fn sort(
    session: &Session<'_>,
    streams: Vec<Stream>,
    ids: Sorter,
    counts: Counts,
) -> Result<Vec<Sorter>> {
    let (engine, ids) = (&session.engine, ids_in_order(session, ids)?);
    session
        .progress()
        .begin("sorting", Some(streams.iter().map(|stream| stream.chain.len()).sum()));
    let streams = streams.into_iter().map(|stream| (stream.chain, Cursor::default())).collect();
    let segments = Mutex::new(Segments { streams, ids, ids_cursor: Cursor::default() });

    let sorters: Vec<_> = Index::ALL
        .iter()
        .map(|_| Sorter::new(engine, Order { unique: true, ..Order::default() }))
        .collect();
    let is_used =
        |index: &Index| if index.has_graph() { counts.quads > 0 } else { counts.triples > 0 };
    let writer_bytes = engine.plan.share() / 4 * 3
        / Index::ALL.iter().filter(|index| is_used(index)).count().max(1);
    engine.run(engine.plan.threads, || {
        let used = Index::ALL.iter().zip(&sorters).filter(|(index, _)| is_used(index));
        let mut writers = used
            .map(|(index, sorter)| Ok((index, sorter.writer(writer_bytes)?)))
            .collect::<Result<Vec<_>>>()?;
        let mut segment = Segment::default();
        while lock(&segments).read(&mut segment)? {
            engine.check()?;
            session.progress().advance(size_of_val(&segment.slots[..]) as u64);
            segment.resolve();
            writers
                .iter_mut()
                .try_for_each(|(index, writer)| segment.push_tuples(index, writer))?;
        }
        writers.into_iter().try_for_each(|(_, writer)| Result::<()>::Ok(writer.finish()?))
    })?;
    Ok(sorters)
}

/// Writes a sort key's ids as a record of its index.
#[inline]
pub(crate) fn expand(mut key: Key<'_>, record: &mut [u8; 32]) {
    for id in record.as_chunks_mut::<8>().0 {
        if key.is_empty() {
            return;
        }
        let (value, len) = number::read(key, false);
        (*id, key) = (value.to_be_bytes(), key.skip(len));
    }
}

struct Segments {
    streams: VecDeque<(Chain, Cursor)>,
    /// One for each first slot of all streams.
    ids: Chain,
    ids_cursor: Cursor,
}

#[derive(Default)]
struct Segment {
    slots: Vec<u32>,
    inlined: Vec<u64>,
    first_ids: Vec<[u8; 8]>,
    /// One for each slot, once resolved.
    ids: Vec<u64>,
}

impl Segments {
    fn read(&mut self, segment: &mut Segment) -> Result<bool> {
        self.streams.retain(|(chain, cursor)| chain.remaining(cursor) > 0);
        let Some((chain, cursor)) = self.streams.front_mut() else { return Ok(false) };
        let mut header = SegmentHeader { slots: 0, first_slots: 0, inlined: 0 };
        chain.consume(cursor, bytemuck::bytes_of_mut(&mut header))?;
        segment.slots.resize(header.slots as usize, 0);
        segment.inlined.resize(header.inlined as usize, 0);
        segment.first_ids.resize(header.first_slots as usize, [0; 8]);
        chain.consume(cursor, bytemuck::cast_slice_mut(&mut segment.slots))?;
        chain.consume(cursor, bytemuck::cast_slice_mut(&mut segment.inlined))?;
        self.ids.consume(&mut self.ids_cursor, segment.first_ids.as_flattened_mut())?;
        Ok(true)
    }
}

impl Segment {
    fn resolve(&mut self) {
        let (mut first_ids, mut inlined) = (self.first_ids.iter(), self.inlined.iter());
        self.ids.clear();
        for (index, &slot) in self.slots.iter().enumerate() {
            self.ids.push(match slot {
                NO_GRAPH => 0,
                INLINE => *inlined.next().expect("each inlined slot has its id"),
                _ if slot as usize == index => {
                    u64::from_be_bytes(*first_ids.next().expect("each first slot has its id"))
                }
                earlier => self.ids[earlier as usize],
            });
        }
    }

    fn push_tuples(&self, index: &Index, writer: &mut SortWriter<'_>) -> Result<()> {
        let mut key = [0; 4 * 16 + PADDING];
        for (ids, slots) in self.ids.as_chunks::<4>().0.iter().zip(self.slots.as_chunks::<4>().0) {
            if (slots[3] != NO_GRAPH) != index.has_graph() {
                continue;
            }
            let mut len = 0;
            for &place in index.places {
                let id = number::Ordered::new(ids[place], false);
                key[len..len + 16].copy_from_slice(&id.bytes);
                len += id.len;
            }
            writer.push(Key::new(&key, 0, len), &[])?;
        }
        Ok(())
    }
}
