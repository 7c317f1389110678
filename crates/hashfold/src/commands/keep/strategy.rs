//! Chooses how the records to keep are found.

use super::{Keep, Rule, stream};
use crate::Result;
use crate::execution::Execution;
use crate::source::profile::{AvailableMemory, Profile};
use crate::source::{Source, bloom};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strategy {
    /// The build side goes into one table, and the probe side is read once.
    Stream,
    /// The probe side is copied, so that it can be read twice.
    Spool,
    /// A first pass puts the probe side's keys into Bloom filters, and then they are folded.
    Bloom,
    Fold,
}

pub(super) struct Facts {
    rule: Rule,
    is_single_process: bool,
    /// False once streaming has been tried.
    may_stream: bool,
    /// The profile of the probe side. `None` unless all of it can be read twice here.
    pub profile: Option<Profile>,
    probe_bytes: u64,
    is_probe_slow: bool,
    /// The build side as it is stored and as text, if it can be read twice.
    build_bytes: Option<(u64, u64)>,
    table_bytes: usize,
    room: AvailableMemory,
}

impl Facts {
    pub fn gather(
        job: &Execution<'_>,
        rule: Rule,
        probe: &Source<'_>,
        build: &Source<'_>,
        may_stream: bool,
    ) -> Result<Facts> {
        let profile =
            if job.is_single_process() { probe.profile(false)?.map(|it| it.0) } else { None };
        Ok(Facts {
            rule,
            is_single_process: job.is_single_process(),
            may_stream,
            profile,
            probe_bytes: probe.stored_bytes().unwrap_or(0),
            is_probe_slow: probe.is_slow(),
            build_bytes: build.stored_bytes().zip(build.text_bytes()),
            table_bytes: stream::table_bytes(probe),
            room: probe.room(),
        })
    }
}

pub(super) fn choose(facts: &Facts) -> Strategy {
    let &Facts { rule, profile, build_bytes, room, .. } = facts;
    let can_stream = facts.may_stream
        && !matches!(rule, Rule::Uniq(Keep::Last | Keep::Once))
        && build_bytes.is_some_and(|(_, text)| text <= facts.table_bytes as u64 / 3);
    let is_build_large = build_bytes.is_none_or(|(stored, _)| stored > facts.probe_bytes / 2);
    match profile {
        _ if !facts.is_single_process => Strategy::Fold,
        None if can_stream => Strategy::Stream,
        None => Strategy::Spool,
        // A table that outgrows the cache is slow, so for plain files the fold is faster.
        Some(profile) if can_stream && rule.drops_repeats() && !profile.is_plain => {
            Strategy::Stream
        }
        Some(_) if facts.is_probe_slow && can_stream => Strategy::Stream,
        Some(_) if facts.is_probe_slow => Strategy::Spool,
        Some(profile) if rule.drops_repeats() && bloom::finds_repeats(profile, room) => {
            Strategy::Bloom
        }
        Some(profile) if is_build_large && bloom::has_room(profile, room) => Strategy::Bloom,
        Some(_) => Strategy::Fold,
    }
}

/// True if the build side has left so few `key_bytes` that the probe side is best streamed past them.
pub(super) fn has_few_keys(rule: Rule, probe: &Source<'_>, key_bytes: u64) -> bool {
    let (probe_bytes, hot_bytes) = (probe.stored_bytes(), probe.context().plan.hot_bytes);
    !rule.drops_repeats() && key_bytes <= (probe_bytes.unwrap_or(0) / 8).max(hot_bytes as u64)
}
