//! Which records a command keeps, and the aggregates that find them.
//!
//! A key's values are, in ascending order: the index of each input of the build side that has it,
//! from 1; a value for a record that has been written already; and its positions on the probe side.

use bytemuck::{Pod, Zeroable};
use hashfold_engine::fold::{Aggregate, Combine};
use serde::{Deserialize, Serialize};

use crate::execution::Execution;

/// Which record of each key [`Job::uniq`](crate::Job::uniq) writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    /// The first.
    #[default]
    First,
    /// The last.
    Last,
    /// Its only one; a key that repeats is left out.
    Once,
}

/// Which records of each key [`Job::intersect`](crate::Job::intersect) and
/// [`Job::diff`](crate::Job::diff) write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Matches {
    /// The first.
    #[default]
    First,
    /// Every one.
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    Uniq(Keep),
    /// With the number of inputs after the first.
    Intersect {
        matches: Matches,
        others: usize,
    },
    Diff(Matches),
}

impl Rule {
    /// True if a record is written when no other record has its key, or when it has none.
    pub(super) fn keeps_unmatched(self) -> bool {
        !matches!(self, Rule::Intersect { .. })
    }

    /// True if an unmatched record is written, but one whose key repeats on the probe side may not be.
    pub(super) fn drops_repeats(self) -> bool {
        matches!(self, Rule::Uniq(_) | Rule::Diff(Matches::First))
    }

    /// True if every record of a wanted key is written.
    pub(super) fn keeps_all(self) -> bool {
        matches!(self, Rule::Intersect { matches: Matches::All, .. } | Rule::Diff(Matches::All))
    }

    /// True if a key's records may be combined before the fold.
    pub(super) fn combines(self) -> bool {
        !self.keeps_all() && !self.has_many_others()
    }

    /// The inputs of the build side that must be told apart.
    #[inline]
    pub(super) fn others(self) -> u64 {
        match self {
            Rule::Uniq(_) => 0,
            Rule::Intersect { others, .. } => others as u64,
            Rule::Diff(_) => 1,
        }
    }

    /// True if [`Occurrences`] has too few bits for them.
    pub(super) fn has_many_others(self) -> bool {
        self.others() > u64::BITS.into()
    }

    pub(super) fn value_of_input(self, input: usize) -> u64 {
        self.others().min(input as u64)
    }

    pub(super) fn value_of_written(self) -> u64 {
        self.others() + 1
    }

    #[inline]
    pub(super) fn value_at(self, position: u64) -> u64 {
        self.others() + 2 + position
    }

    #[inline]
    pub(super) fn position_in(self, value: u64) -> Option<u64> {
        value.checked_sub(self.value_at(0)).filter(|_| value != u64::MAX)
    }

    /// True if a key's records are to be written, as far as the build side decides that.
    #[inline]
    pub(super) fn wants(self, key: Occurrences) -> bool {
        key.inputs
            == match self {
                Rule::Intersect { .. } if self.has_many_others() => 1,
                Rule::Intersect { others, .. } => u64::MAX >> (64 - others),
                Rule::Uniq(_) | Rule::Diff(_) => 0,
            }
    }

    /// Says what a user who has compared by a key may not expect: that `repeats` records which
    /// differ were left out, or that of many files only the first was filtered.
    pub(super) fn notice(
        self,
        repeats: u64,
        first: impl FnOnce() -> String,
        inputs: usize,
    ) -> Option<String> {
        if repeats == 0 && !(matches!(self, Rule::Diff(_)) && inputs > 2) {
            return None;
        }
        let others =
            if inputs == 2 { "the input".into() } else { format!("the {} inputs", inputs - 1) };
        let filtered = format!("{} was filtered by {others} after it", first());
        Some(match repeats {
            _ if self.keeps_all() => filtered,
            0 => filtered + "; no record was left out for repeating a key",
            1 => {
                filtered + "; 1 record that repeats a key was left out, which `Matches::All` keeps"
            }
            _ => format!(
                "{filtered}; {repeats} records that repeat a key were left out, which `Matches::All` keeps"
            ),
        })
    }
}

/// Where a key occurs.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Occurrences {
    /// The value of the probe side's record that wins, or `u64::MAX`.
    pub winner: u64,
    /// Its records on the probe side. `uniq` does not count them, and says 1.
    pub records: u64,
    /// A bit for each input of the build side that has it.
    pub inputs: u64,
}

/// An aggregate whose states tell where their keys occur.
pub(super) trait KeepAggregate: Aggregate {
    fn occurrences(state: Self::State) -> Occurrences;
}

/// The aggregate of `uniq`. Its state is the winning value alone, which keeps its tables small.
#[derive(Clone, Copy)]
pub(super) struct Dedupe(pub Keep);

impl Combine for Dedupe {
    #[inline(always)]
    fn combine(self, winner: u64, other: u64) -> Option<u64> {
        Some(match self.0 {
            Keep::First => winner.min(other),
            Keep::Last => winner.max(other),
            Keep::Once => Rule::Uniq(self.0).value_of_written(),
        })
    }
}

impl KeepAggregate for Dedupe {
    #[inline(always)]
    fn occurrences(winner: u64) -> Occurrences {
        Occurrences { winner, records: 1, inputs: 0 }
    }
}

/// The aggregate of `intersect` and `diff`.
#[derive(Clone, Copy)]
pub(super) struct Compare {
    pub others: u64,
}

impl Aggregate for Compare {
    type State = Occurrences;

    #[inline(always)]
    fn init(self, value: u64) -> Occurrences {
        match value > self.others {
            true => Occurrences { winner: value, records: 1, inputs: 0 },
            false => Occurrences { winner: u64::MAX, records: 0, inputs: 1 << (value - 1) },
        }
    }

    #[inline(always)]
    fn merge(self, left: Occurrences, right: Occurrences) -> Option<Occurrences> {
        let (winner, inputs) = (left.winner.min(right.winner), left.inputs | right.inputs);
        Some(Occurrences { winner, records: left.records + right.records, inputs })
    }
}

impl KeepAggregate for Compare {
    #[inline(always)]
    fn occurrences(state: Occurrences) -> Occurrences {
        state
    }
}

/// A job with its rule, and the aggregate for that.
#[derive(Clone, Copy)]
pub(super) struct KeepJob<'a, A> {
    pub job: &'a Execution<'a>,
    pub rule: Rule,
    pub aggregate: A,
}
