//! Ways to the most frequent keys of input that can be read twice, without keeping the others.
//!
//! Both add keys to counters that are chosen by hash. A counter is at least the count of each key
//! that it takes, so a small one rules all its keys out.

mod flat;
mod skewed;

use hashfold_engine::fold::Partitions;

use crate::Result;
use crate::run::Run;
use crate::sample::{Sample, text_bytes};
use crate::tally::Tally;

/// Records that give some keys their full counts.
pub(super) enum Candidates {
    /// The winners are among those keys.
    Proven(Partitions),
    /// Those keys include all with at least this count. There may be too few of them.
    AtLeast(Partitions, u64, Tally),
}

/// `None` if neither way is likely to pay.
pub(super) fn candidates(run: &Run<'_>, rows: u64) -> Result<Option<Candidates>> {
    let Some(bytes) = text_bytes(run, run.session.all_inputs()) else { return Ok(None) };
    let sample = Sample::take(run, run.session.all_inputs(), bytes)?;
    let partitions = run.new_partitions();
    if let Some(likely) = skewed::choose_likely(run, &sample, rows, &partitions)? {
        drop(sample);
        skewed::candidates(run, likely, &partitions, rows)?;
        return Ok(Some(Candidates::Proven(partitions)));
    }
    let Some(counters) = flat::counters(run, &sample, bytes, rows) else { return Ok(None) };
    drop(sample);
    flat::candidates(run, counters)
}
