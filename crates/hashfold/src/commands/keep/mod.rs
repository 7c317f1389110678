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

mod bitmap;
mod build;
mod fold;
mod rule;
mod strategy;
mod stream;
mod writer;

use hashfold_cluster::{Channel, Stage};
use hashfold_engine::fold::Partitions;
use hashfold_io::blocks::Spool;
use hashfold_io::text::printable;

pub(super) use rule::Rule;
pub use rule::{Keep, Matches};

use crate::execution::{Execution, Summary};
use crate::select::Tally;
use crate::sink::RecordSink;
use crate::source::Source;
use crate::source::bloom::{self, Bloom};
use crate::{Error, Result};
use bitmap::Bitmap;
use rule::{Compare, Dedupe, Judge};
use strategy::{Facts, Strategy};
use stream::Streamed;

const KEYS: Channel = Channel::new(Stage::Scatter, Stage::Fold, 0).unordered();
/// The positions that the scatter has chosen, and those that the fold has.
const SETTLED: Channel = Channel::new(Stage::Scatter, Stage::Write, 1).unordered();
const WINNERS: Channel = Channel::new(Stage::Fold, Stage::Write, 0).unordered();

/// Returns what the user should be told of the result.
pub(super) fn keep(
    job: &Execution<'_>,
    rule: Rule,
    sink: &mut RecordSink<'_>,
) -> Result<Option<String>> {
    match rule {
        Rule::Uniq(keep) => run(job, rule, Dedupe(keep), sink),
        _ if job.inputs.as_ref().is_some_and(|inputs| inputs.names_stdin_twice()) => {
            Err(Error::usage("standard input can be only one of the inputs"))
        }
        _ => run(job, rule, Compare { others: rule.others() }, sink),
    }?;
    let first = || match (&job.inputs, job.exchange.task()) {
        (_, Some(task)) => printable(task.job.splits[0][0].slice.name.as_bytes()),
        (inputs, None) => inputs.as_ref().expect("one process reads all").display_name(0),
    };
    let repeats = job.summary().tally.repeats;
    Ok(rule.notice(repeats, first, job.input_count()).filter(|_| job.selector.is_partial()))
}

/// What the scatter leaves to the later stages.
struct Scattered {
    keys: Partitions,
    chosen: Bitmap,
    /// A copy of the probe side, or of what is left of it, if that cannot be read again.
    spool: Option<Spool>,
}

fn run(
    job: &Execution<'_>,
    rule: Rule,
    judge: impl Judge,
    sink: &mut RecordSink<'_>,
) -> Result<()> {
    let exchange = job.exchange;
    let Scattered { mut keys, mut chosen, spool } = match job.source_in(Stage::Scatter) {
        Some(source) => match scatter(job, &source, rule, judge, sink)? {
            Some(scattered) => scattered,
            None => return Ok(()),
        },
        None => {
            let chosen = Bitmap::new(&job.context, &records_by_split(job)?)?;
            Scattered { keys: job.new_partitions(), chosen, spool: None }
        }
    };
    match rule.combines() {
        true => exchange.by_hash_combining(KEYS, &keys, judge),
        false => exchange.by_hash(KEYS, &keys),
    }?;
    chosen.exchange(exchange, SETTLED)?;

    let mut repeats = 0;
    if exchange.runs(Stage::Fold) {
        if rule.has_many_others() && !job.sees_all() {
            keys = build::merge_many_inputs(keys, rule)?;
        }
        repeats = fold::choose_winners(keys, rule, judge, &chosen)?;
    }
    chosen.exchange(exchange, WINNERS)?;
    exchange.gather((Stage::Fold, &[Stage::Commit]), repeats, |repeats| {
        job.summary().tally.repeats += repeats;
        Ok(())
    })?;

    let Some(source) = job.source_in(Stage::Write) else { return Ok(()) };
    let probe = spool.as_ref().map_or_else(|| sides(job, &source, rule).0, |it| source.spooled(it));
    fold::write_chosen(job, &probe, chosen, sink)
}

/// The probe side and the build side, as far as they are read here.
fn sides<'s>(job: &Execution<'_>, source: &Source<'s>, rule: Rule) -> (Source<'s>, Source<'s>) {
    let all = source.indexes();
    let probed = match rule {
        Rule::Uniq(_) => all.end,
        _ => usize::from(job.exchange.first_input() == 0),
    };
    (source.only(0..probed), source.only(probed..all.end))
}

/// In a task of the fold, the records of each split that will be written from.
fn records_by_split(job: &Execution<'_>) -> Result<Vec<u64>> {
    let Some(task) = job.exchange.task().filter(|task| task.stage == Stage::Fold) else {
        return Ok(Vec::new());
    };
    let records = |split| Ok(task.receipt::<Summary>(Stage::Scatter, split)?.tally.records);
    (0..task.job.tasks(Stage::Write)).map(records).collect()
}

/// Returns `None` if the probe side could be streamed, which leaves nothing to do. Each step can
/// change the facts, so the strategy is chosen anew after it.
fn scatter(
    job: &Execution<'_>,
    source: &Source<'_>,
    rule: Rule,
    judge: impl Judge,
    sink: &mut RecordSink<'_>,
) -> Result<Option<Scattered>> {
    let (inputs, mut build) = sides(job, source, rule);
    let (mut keys, mut spool, mut may_stream) = (job.new_partitions(), None::<Spool>, true);
    // The records that were decided on before a table overflowed.
    let mut streamed = Tally::default();
    let (probe, profile, blooms) = loop {
        let probe = spool.as_ref().map_or_else(|| inputs.clone(), |spool| inputs.spooled(spool));
        let facts = Facts::gather(job, rule, &probe, &build, may_stream)?;
        let strategy = strategy::choose(&facts);
        job.note_strategy(strategy.name());
        match strategy {
            Strategy::Fold => break (probe, facts.profile, false),
            Strategy::Bloom => break (probe, facts.profile, true),
            Strategy::Spool => {
                let (copy, scanned) = probe.spool()?;
                job.summary().heading = scanned.heading;
                job.account(&probe, scanned.tally)?;
                spool = Some(copy);
            }
            Strategy::Stream => {
                keys = build::scatter(job, &build, rule, judge, keys, None, None)?;
                (build, may_stream) = (build.only(0..0), false);
                match stream::stream(job, &probe, rule, judge, &keys, None, sink)? {
                    Streamed::Done => return Ok(None),
                    Streamed::NotBegun => {}
                    Streamed::Overflowed(overflow) => {
                        (keys, spool, streamed) =
                            (overflow.keys, Some(overflow.rest), overflow.tally)
                    }
                }
            }
        }
    };

    let records = profile.map_or(0, |profile| profile.records);
    let filters = profile.is_some() && (blooms || !rule.drops_repeats());
    // It has every key that a record shares with the build side or, where that matters, with
    // another record. The other records need no fold.
    let shared = filters.then(|| Bloom::beside_pages(probe.context(), records)).transpose()?;
    let repeated = shared.as_ref().filter(|_| rule.drops_repeats());
    let work_bytes = probe.spare_bytes() / 3 * 2;
    let seen =
        blooms.then(|| bloom::first_pass(&probe, records, work_bytes, repeated)).transpose()?;
    let (seen, fingerprint) = seen.map_or((None, None), |(seen, it)| (Some(seen), it));
    keys = build::scatter(job, &build, rule, judge, keys, seen, shared.as_ref())?;

    if profile.is_some() && may_stream && strategy::has_few_keys(rule, &probe, keys.bytes()) {
        job.note_strategy(Strategy::Stream.name());
        if let Streamed::Done = stream::stream(job, &probe, rule, judge, &keys, fingerprint, sink)?
        {
            return Ok(None);
        }
    }
    job.note_strategy("fold");
    let chosen = Bitmap::new(&job.context, &[records])?;
    let mut scanned = fold::scatter_positions(job, &probe, rule, judge, &keys, shared, &chosen)?;
    probe.check_unchanged(fingerprint, scanned.keys_fingerprint)?;
    scanned.tally += streamed;
    job.account(&probe, scanned.tally)?;
    if !probe.indexes().is_empty() || spool.is_some() {
        job.summary().fingerprint = scanned.bytes_fingerprint;
    }
    if spool.is_none() {
        job.summary().heading = scanned.heading;
    }
    Ok(Some(Scattered { keys, chosen, spool }))
}
