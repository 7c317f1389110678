//! `sort -c`. Each worker checks its block, and then in turn that it follows the one before.

use std::cmp::Ordering;
use std::sync::OnceLock;

use hashfold_cluster::Stage;
use hashfold_engine::sequencer::Sequencer;
use hashfold_io::blocks::ScanOrder;
use hashfold_io::text::excerpt;

use crate::execution::Execution;
use crate::select::{Keyed, Place};
use crate::{ErrorKind, Result, Sort};

/// A record's key as `sort` compares it. One without a key equals no other.
#[derive(Clone, Copy)]
struct SortKey<T> {
    has_key: bool,
    bytes: T,
}

impl SortKey<&[u8]> {
    fn of<'k>(keyed: &'k Keyed<'_, '_>, index: Option<usize>) -> SortKey<&'k [u8]> {
        let key = index.map_or(keyed.blank_key(), |index| keyed.key_and_payload(index));
        SortKey { has_key: index.is_some(), bytes: key.bytes() }
    }

    fn owned(self) -> SortKey<Vec<u8>> {
        SortKey { has_key: self.has_key, bytes: self.bytes.to_vec() }
    }

    fn may_follow(self, earlier: SortKey<&[u8]>, how: Sort) -> bool {
        match earlier.bytes.cmp(self.bytes).then(earlier.has_key.cmp(&self.has_key)) {
            Ordering::Equal => !(how.unique && self.has_key),
            order => order.is_gt() == how.reverse,
        }
    }
}

impl SortKey<Vec<u8>> {
    fn borrowed(&self) -> SortKey<&[u8]> {
        SortKey { has_key: self.has_key, bytes: &self.bytes }
    }
}

pub(super) fn check_order(job: &Execution<'_>, how: Sort) -> Result<()> {
    let source = job.source_in(Stage::Scatter).expect("one process checks an order");
    job.note_strategy("stream");
    // No pages are needed, so their share holds the copies of keys.
    let _for_keys = job.context.borrow(usize::MAX);
    let (last_keys, is_disordered) = (Sequencer::new(&job.context, None), OnceLock::new());
    let scanned = source.scan("checking", ScanOrder::Numbered, |scanner, _| {
        scanner.each_block(|block, keys, _| {
            let (mut first, mut last, mut disorder) =
                (None, None::<SortKey<Vec<u8>>>, None::<Place>);
            keys.read(block, &mut |keyed| {
                let mut earlier = last.as_ref().map(SortKey::borrowed);
                for (place, index) in keyed.records() {
                    let key = SortKey::of(&keyed, index);
                    match earlier.replace(key) {
                        None => first = Some((key.owned(), place)),
                        Some(earlier) if key.may_follow(earlier, how) => {}
                        Some(_) => disorder = disorder.or(Some(place)),
                    }
                }
                last = earlier.map(SortKey::owned);
                Ok(())
            })?;

            let mut turn = last_keys.turn(block.number);
            let before: &mut Option<SortKey<Vec<u8>>> = turn.get()?;
            let at_start = first.zip(before.as_ref()).and_then(|((key, place), before)| {
                (!key.borrowed().may_follow(before.borrowed(), how)).then_some(place)
            });
            if let Some(place) = at_start.or(disorder) {
                is_disordered.get_or_init(|| ());
                let problem = format!("disorder: {}", excerpt(place.content(block).bytes()));
                return Err(block.error(place.lines_before(block), problem));
            }
            *before = last.or(before.take());
            Ok(turn.pass()?)
        })
    });
    let scanned = scanned.map_err(|error| match is_disordered.get() {
        Some(()) => error.with_kind(ErrorKind::Disorder),
        None => error,
    })?;
    job.account(&source, scanned.tally)
}
