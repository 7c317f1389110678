//! `uniq`, `intersect` and `diff`: each writes some records of its *probe side*, in their order.
//! That is all inputs of `uniq`, and the first input of the others, whose later inputs are the
//! *build side*.
//!
//! Where the keys that matter fit one table, the probe side streams past it once ([`stream`]).
//! Otherwise:
//!
//! 1. **Scatter** the keys of the build side with their inputs ([`build`]), and those of the probe
//!    side with their positions. Bloom filters may settle most records at once.
//! 2. **Fold** the keys, and set the winning positions in a [`Bitmap`].
//! 3. **Write** the records of those positions, reading the probe side again.
//!
//! So records never travel with their keys, and input order needs no sort.

mod best;
mod bitmap;
mod build;
mod dedupe;
mod fold;
mod rule;
mod shards;
mod strategy;
mod stream;
mod writer;

use hashfold_cluster::{Channel, Stage};
use hashfold_engine::fold::Partitions;
use hashfold_io::blocks::Spool;
use hashfold_io::text::shown_name;

pub(super) use rule::Rule;
pub use rule::{Keep, Matches};

use crate::execution::{Execution, Summary};
use crate::select::Tally;
use crate::sink::RecordSink;
use crate::source::Source;
use crate::source::bloom::{self, Bloom};
use crate::{Error, Result};
use bitmap::Bitmap;
use rule::{Compare, Dedupe, KeepAggregate, KeepJob};
use strategy::{Facts, Strategy};
use stream::Streamed;

const KEYS: Channel = Channel::new(Stage::Scatter, Stage::Fold, 0).unordered();
/// The positions that the scatter has chosen, and those that the fold has.
const SETTLED: Channel = Channel::new(Stage::Scatter, Stage::Write, 1).unordered();
const WINNERS: Channel = Channel::new(Stage::Fold, Stage::Write, 0).unordered();

pub(super) fn keep(job: &Execution<'_>, rule: Rule, sink: &mut RecordSink<'_>) -> Result<()> {
    match rule {
        Rule::Uniq(Keep::First) if job.selector.settings().best().is_some() => {
            KeepJob { job, rule, aggregate: Dedupe(Keep::First) }.keep_best(sink)
        }
        _ if job.selector.settings().best().is_some() => Err(Error::usage(
            "`Job::keep_max` and `Job::keep_min` take the first among equals, and need `Keep::First`",
        )),
        Rule::Uniq(keep) => KeepJob { job, rule, aggregate: Dedupe(keep) }.run(sink),
        _ => KeepJob { job, rule, aggregate: Compare { others: rule.others() } }.run(sink),
    }?;
    let repeats = job.summary().tally.repeats;
    let first = || shown_name(job.exchange.input_name(job.inputs.as_ref(), 0));
    let notice = rule.notice(repeats, first, job.input_count());
    job.summary().notice = notice.filter(|_| job.selector.is_partial());
    Ok(())
}

/// The keys and the chosen positions so far, and a copy of the probe side, or of what is left of
/// it, if that cannot be read again.
type Scattered = (Partitions, Bitmap, Option<Spool>);

impl<'a, A: KeepAggregate> KeepJob<'a, A> {
    fn run(self, sink: &mut RecordSink<'_>) -> Result<()> {
        let (KeepJob { job, rule, aggregate }, exchange) = (self, self.job.exchange);
        let scattered = match job.source_in(Stage::Scatter) {
            Some(source) => self.scatter(&source, sink)?,
            None => Some((job.new_partitions(), self.empty_bitmap()?, None)),
        };
        let Some((mut keys, mut chosen, spool)) = scattered else { return Ok(()) };
        if rule.combines() && exchange.sends(KEYS) {
            keys.combine(aggregate)?;
        }
        exchange.by_hash(KEYS, &keys)?;
        chosen.exchange(exchange, SETTLED)?;

        let mut repeats = 0;
        if exchange.runs(Stage::Fold) {
            if rule.has_many_others() && !job.is_single_process() {
                keys = build::merge_many_inputs(keys, rule)?;
            }
            repeats = self.choose_winners(keys, &chosen)?;
        }
        chosen.exchange(exchange, WINNERS)?;
        exchange.gather((Stage::Fold, &[Stage::Commit]), repeats, |repeats| {
            job.summary().tally.repeats += repeats;
            Ok(())
        })?;

        let Some(source) = job.source_in(Stage::Write) else { return Ok(()) };
        let probe = spool.as_ref().map_or_else(|| self.sides(&source).0, |it| source.spooled(it));
        self.write_chosen(&probe, chosen, sink)
    }

    /// The probe side and the build side, as far as they are read here.
    fn sides<'s>(self, source: &Source<'s>) -> (Source<'s>, Source<'s>)
    where
        'a: 's,
    {
        match self.rule {
            Rule::Uniq(_) => (source.clone(), source.only(0..0)),
            _ => self.job.sides(source),
        }
    }

    /// In a task of the fold, it has room for the records of each split that will be written from.
    fn empty_bitmap(self) -> Result<Bitmap> {
        let task = self.job.exchange.task().filter(|task| task.stage == Stage::Fold);
        let splits = task.iter().flat_map(|task| {
            (0..task.job.tasks(Stage::Write)).map(|it| task.receipt::<Summary>(Stage::Scatter, it))
        });
        let records = splits.map(|summary| Ok(summary?.tally.records));
        Bitmap::new(&self.job.context, &records.collect::<Result<Vec<_>>>()?)
    }

    fn spool(self, probe: &Source<'_>) -> Result<Spool> {
        self.job.note_strategy("spool");
        let (copy, scanned) = probe.spool()?;
        self.job.summary().heading = scanned.heading;
        self.job.account(probe, scanned.tally).map(|()| copy)
    }

    /// Returns `None` if the probe side could be streamed, which leaves nothing to do. Spooling and
    /// streaming change the facts, so the strategy is chosen anew after each.
    fn scatter(self, source: &Source<'_>, sink: &mut RecordSink<'_>) -> Result<Option<Scattered>> {
        let (KeepJob { job, rule, .. }, (inputs, mut build)) = (self, self.sides(source));
        let (mut keys, mut spool, mut may_stream) = (job.new_partitions(), None, true);
        // The records that were decided on before a table overflowed.
        let mut tally = Tally::default();
        let (probe, profile, strategy) = loop {
            let probe = spool.as_ref().map_or_else(|| inputs.clone(), |it| inputs.spooled(it));
            let facts = Facts::gather(job, rule, &probe, &build, may_stream)?;
            match strategy::choose(&facts) {
                Strategy::Spool => spool = Some(self.spool(&probe)?),
                Strategy::Stream => {
                    keys = self.scatter_build_side(&build, keys, None, None)?;
                    (build, may_stream) = (build.only(0..0), false);
                    match self.stream(&probe, &keys, None, sink)? {
                        Streamed::Done => return Ok(None),
                        Streamed::NotBegun => {}
                        Streamed::Overflowed(it) => {
                            (keys, spool, tally) = (it.keys, Some(it.rest), it.tally)
                        }
                    }
                }
                strategy => break (probe, facts.profile, strategy),
            }
        };

        let (records, blooms) = (profile.map_or(0, |it| it.records), strategy == Strategy::Bloom);
        // This filter has every key that a record shares with the build side or, where that
        // matters, with another record. The other records need no fold.
        let shared = (blooms || profile.is_some() && !rule.drops_repeats())
            .then(|| Bloom::from_page_share(probe.context(), records))
            .transpose()?;
        let (mut seen, mut fingerprint) = (None, None);
        if blooms {
            job.note_strategy("bloom");
            let repeated = shared.as_ref().filter(|_| rule.drops_repeats());
            // The filter stays while the build side is scattered, which works in what it leaves.
            let found = bloom::first_pass(&probe, records, probe.spare_bytes() / 3 * 2, repeated)?;
            (seen, fingerprint) = (Some(found.0), found.1);
        }
        keys = self.scatter_build_side(&build, keys, seen, shared.as_ref())?;
        if profile.is_some()
            && may_stream
            && strategy::has_few_keys(rule, &probe, keys.bytes())
            && let Streamed::Done = self.stream(&probe, &keys, fingerprint, sink)?
        {
            return Ok(None);
        }

        job.note_strategy("fold");
        let chosen = Bitmap::new(&job.context, &[records])?;
        if spool.is_some() || !inputs.indexes().is_empty() {
            let scanned = self.scatter_positions(&probe, &keys, shared, &chosen)?;
            probe.check_unchanged(fingerprint, scanned.keys_fingerprint)?;
            tally += scanned.tally;
            job.account(&probe, tally)?;
            job.summary().fingerprint = scanned.bytes_fingerprint;
            if spool.is_none() {
                job.summary().heading = scanned.heading;
            }
        }
        Ok(Some((keys, chosen, spool)))
    }
}
