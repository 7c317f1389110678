//! Chooses how a ranking is made.
//!
//! `heavy-hitters` and `counters` both add keys to counters that are chosen by hash. A counter is
//! at least the count of each key that it takes, so a small one rules all its keys out.

use super::Rank;
use super::counters::counters_for;
use super::heavy_hitters::Skew;
use crate::execution::Execution;
use crate::source::profile::{AvailableMemory, Profile, Sample};
use crate::source::{Source, bloom};
use crate::{RankOrder, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strategy {
    /// Every key is scattered.
    Fold,
    /// Every key is sorted.
    Sort,
    /// A first pass finds the keys that may repeat, and only those are folded.
    Bloom { records: u64 },
    /// A few keys have many of the records, and are counted apart from the rest.
    HeavyHitters(Skew),
    /// No key stands out, so a first pass fills this many counters of one byte.
    Counters(usize),
}

impl Strategy {
    pub fn name(self) -> &'static str {
        match self {
            Strategy::Fold => "fold",
            Strategy::Sort => "sort",
            Strategy::Bloom { .. } => "bloom+fold",
            Strategy::HeavyHitters(_) => "heavy-hitters",
            Strategy::Counters(_) => "counters",
        }
    }
}

pub(crate) struct Facts {
    /// How many of the most frequent keys are wanted, if only those are.
    top: Option<u64>,
    /// True if a key that occurs once cannot be in the result.
    needs_repeats: bool,
    is_weighted: bool,
    /// True if every row is wanted, and its count is that of the key's records.
    can_sort: bool,
    /// `None` unless all inputs can be read twice here.
    profile: Option<Profile>,
    /// `None` unless the top keys occur in the sample too often for chance.
    skew: Option<Skew>,
    room: AvailableMemory,
}

impl Facts {
    pub fn gather(
        job: &Execution<'_>,
        source: &Source<'_>,
        rank: Rank,
        can_sort: bool,
    ) -> Result<(Facts, Option<Sample>)> {
        let top = rank.limit.filter(|_| rank.order == RankOrder::MostFirst);
        let (is_weighted, room) = (job.selector.is_weighted(), source.room());
        let needs_repeats = rank.min_count > 1 && !is_weighted;
        let can_sort = can_sort && rank.limit.is_none() && !is_weighted && !needs_repeats;
        let can_gain = job.is_single_process() && (top.is_some() || needs_repeats || can_sort);
        let (profile, sample) =
            if can_gain { source.profile(top.is_some())? } else { None }.unzip();
        let sample = sample.flatten();
        let skew = sample.as_ref().zip(top).and_then(|(sample, rows)| Skew::of(sample, rows));
        Ok((Facts { top, needs_repeats, is_weighted, can_sort, profile, skew, room }, sample))
    }
}

pub(crate) fn choose(facts: &Facts) -> Strategy {
    let &Facts { top, needs_repeats, is_weighted, can_sort, skew, room, .. } = facts;
    let Some(profile) = facts.profile else { return Strategy::Fold };
    let counters = top.filter(|_| !is_weighted).and_then(|rows| counters_for(profile, room, rows));
    // Where each key has several records, the fold leaves far fewer rows to sort.
    let sorts = can_sort && profile.is_mostly_distinct && profile.likely_repeats < profile.records;
    match (skew, counters) {
        (Some(skew), _) => Strategy::HeavyHitters(skew),
        (None, Some(counters)) => Strategy::Counters(counters),
        _ if needs_repeats && bloom::finds_repeats(profile, room) => {
            Strategy::Bloom { records: profile.records }
        }
        _ if sorts => Strategy::Sort,
        _ => Strategy::Fold,
    }
}
