//! Which records a command keeps, and the fold that finds them.

use hashfold_engine::fold::Fold;
use hashfold_io::blocks::Block;

use crate::Result;
use crate::run::{Purpose, Run};
use crate::tally::Repeats;

/// Which record of each key [`Job::uniq`](crate::Job::uniq) writes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
    Intersect(Matches),
    Diff(Matches),
}

impl Rule {
    /// Whether a record is written if its key is in no other record, or if it has none.
    pub(super) fn keeps_loners(self) -> bool {
        !matches!(self, Rule::Intersect(_))
    }

    /// Whether a loner is no longer one if the subject itself has its key again.
    pub(super) fn minds_repeats(self) -> bool {
        matches!(self, Rule::Uniq(_) | Rule::Diff(Matches::First))
    }

    pub(super) fn keeps_all_matches(self) -> bool {
        matches!(self, Rule::Intersect(Matches::All) | Rule::Diff(Matches::All))
    }

    pub fn purpose(self) -> Purpose {
        if matches!(self, Rule::Diff(_)) { Purpose::Subtracting } else { Purpose::Keeping }
    }

    /// Says what a user who has compared by a key may not expect: that records which differ were
    /// left out, or that of many files only the first was filtered.
    pub fn notice(
        self,
        run: &Run<'_>,
        first: impl FnOnce() -> String,
        inputs: usize,
    ) -> Option<String> {
        let Repeats { count, is_lower_bound } = run.repeats();
        let is_telling = count > 0 || matches!(self, Rule::Diff(_)) && inputs > 2;
        if !is_telling || !run.selector.is_partial() {
            return None;
        }
        let others =
            if inputs == 2 { "the input".into() } else { format!("the {} inputs", inputs - 1) };
        let filtered = format!("{} was filtered by {others} after it", first());
        let at_least = if is_lower_bound { "at least " } else { "" };
        Some(run.session.worded(match count {
            _ if self.keeps_all_matches() => filtered,
            0 => filtered + "; no record was left out for repeating a key",
            1 => {
                filtered + "; 1 record that repeats a key was left out, which `Matches::All` keeps"
            }
            _ => format!(
                "{filtered}; {at_least}{count} records that repeat a key were left out, which `Matches::All` keeps"
            ),
        }))
    }
}

/// From its top, a value in the fold has a position plus one, or 0 for a record of another input;
/// then, where a rule counts them, the first input's further records with that key; and then flags.
pub(super) const FLAG_BITS: u32 = 4;
pub(super) const FLAGS: u64 = (1 << FLAG_BITS) - 1;
const REPEAT_BITS: u32 = 20;
const MOST_REPEATS: u64 = (1 << REPEAT_BITS) - 1;

/// In `diff`, the flag of a key that another input has, and that of one which has been written.
pub(super) const IN_OTHER: u64 = 1;
pub(super) const WRITTEN: u64 = 2;

impl Rule {
    #[inline(always)]
    fn counts_repeats(self) -> bool {
        matches!(self, Rule::Intersect(Matches::First) | Rule::Diff(Matches::First))
    }

    #[inline(always)]
    fn position_shift(self) -> u32 {
        FLAG_BITS + if self.counts_repeats() { REPEAT_BITS } else { 0 }
    }

    /// Fails unless all positions of a block of the first input fit a value.
    pub(super) fn check_positions(self, block: &Block<'_>) -> Result<()> {
        if (block.position + block.positions).leading_zeros() < self.position_shift() {
            return Err(block
                .error(0, "without `Matches::All`, the first input may have at most 2^40 lines"));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn value_at(self, position: u64) -> u64 {
        (position + 1) << self.position_shift()
    }

    #[inline]
    pub(super) fn position_in(self, value: u64) -> Option<u64> {
        (value >> self.position_shift()).checked_sub(1)
    }

    /// The records of a key after its first.
    #[inline]
    pub(super) fn repeats_in(self, state: u64) -> Repeats {
        let count = if self.counts_repeats() { state >> FLAG_BITS & MOST_REPEATS } else { 0 };
        Repeats { count, is_lower_bound: count == MOST_REPEATS }
    }
}

impl Fold for Rule {
    #[inline(always)]
    fn next(self, state: u64, value: u64) -> Option<u64> {
        let earliest = |shift: u32| {
            // Less one, a value without a position comes after all others.
            let [state, value] = [state, value].map(|it| (it >> shift).wrapping_sub(1));
            (state.min(value).wrapping_add(1) << shift, state.max(value) != u64::MAX)
        };
        let flags = (state | value) & FLAGS;
        Some(match self {
            Rule::Uniq(Keep::Last) => state.max(value),
            Rule::Uniq(Keep::Once) => state | 1,
            _ if self.counts_repeats() => {
                let (position, is_repeat) = earliest(FLAG_BITS + REPEAT_BITS);
                let repeats = self.repeats_in(state).count + self.repeats_in(value).count;
                position | (repeats + u64::from(is_repeat)).min(MOST_REPEATS) << FLAG_BITS | flags
            }
            _ => earliest(FLAG_BITS).0 | flags,
        })
    }
}
