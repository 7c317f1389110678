//! `uniq`, `intersect` and `diff`: each writes some records of its *subject*, in their order.
//!
//! Where the keys that matter fit one table, the subject streams past it once ([`streaming`]).
//! Otherwise:
//!
//! 1. A subject that cannot be read again is spooled. A survey notes which keys it has, and which
//!    of them may repeat.
//! 2. The other inputs' keys are scattered, each with a flag for its input ([`others`]).
//! 3. The subject's keys are scattered with their positions. Records that the filters settle are
//!    marked, or not, at once.
//! 4. The fold finds the winning positions and marks them ([`marks`]).
//! 5. The subject is read again, and the marked records are written.
//!
//! So records never travel with their keys, and input order needs no sort.

mod general;
mod kept;
mod marks;
mod others;
mod rule;
pub(crate) mod stages;
mod streaming;

use std::ops::Range;

use hashfold_engine::fold::Partitions;
use hashfold_engine::sequencer::{ByteSink, Sequencer};
use hashfold_io::blocks::{Feed, ScanOrder, Spool};

pub(crate) use rule::Rule;
pub use rule::{Keep, Matches};

use crate::filter::Filter;
use crate::run::{KeysFingerprint, Run};
use crate::sample::text_bytes;
use crate::survey::{self, Estimate, Survey};
use crate::tally::Tally;
use crate::{Error, Result, Stats};

/// What is known when the subject's keys are about to be scattered.
struct Groundwork {
    /// Has the other inputs' keys.
    partitions: Partitions,
    /// The flags of a key whose records are wanted.
    wanted_flags: u64,
    /// Has the key of every record that is not a loner, and maybe others.
    candidates: Option<Filter>,
    /// That of the survey.
    fingerprint: Option<KeysFingerprint>,
    /// That of the subject's records which have been decided on already.
    tally: Tally,
}

pub(crate) fn keep(run: &Run<'_>, rule: Rule, output: &mut dyn ByteSink) -> Result<Stats> {
    write_kept(run, rule, output)?;
    let (mut stats, session) = (run.stats(), &run.session);
    stats.notices.extend(rule.notice(run, || session.display_name(0), session.all_inputs().len()));
    Ok(stats)
}

fn write_kept(run: &Run<'_>, rule: Rule, output: &mut dyn ByteSink) -> Result<()> {
    let all = run.session.all_inputs();
    let (subject, others) = match rule {
        Rule::Uniq(_) => (all, 0..0),
        _ if all.len() < 2 => return Err(too_few_inputs()),
        _ if run.session.names_stdin_twice() => {
            return Err(Error::usage("standard input can be only one of the inputs"));
        }
        _ => (0..1, 1..all.end),
    };
    let others_are_small = text_bytes(run, others.clone())
        .is_some_and(|bytes| bytes <= streaming::table_bytes(run) as u64 / 3);
    let can_stream = !matches!(rule, Rule::Uniq(Keep::Last | Keep::Once));
    let is_stream = run.session.stored_bytes(subject.clone()).is_none();
    // One table takes keys on one thread, so for plain files the parallel path is faster.
    let should_stream = can_stream
        && others_are_small
        && (is_stream || rule.minds_repeats() && !run.session.is_plain(subject.clone()));

    if should_stream {
        let mut groundwork = Groundwork::new(run);
        others::scatter(run, rule, others, None, &mut groundwork, run.spare_bytes())?;
        match streaming::stream(run, rule, &Feed::Inputs(subject.clone()), &groundwork, output)? {
            streaming::Outcome::Done => {}
            streaming::Outcome::NotBegun => {
                finish_spooled(run, rule, &spool(run, subject)?, groundwork, output)?
            }
            streaming::Outcome::Overflowed { written, rest, tally } => {
                groundwork = Groundwork { tally, ..Groundwork::new(run) };
                let estimate = Estimate::of_spool(run, rest.lines(), rest.bytes());
                let seen = groundwork.survey(run, rule, &Feed::Spool(&rest), estimate, false)?;
                others::scatter_chain(
                    run,
                    rule,
                    written,
                    seen.as_ref(),
                    &groundwork,
                    run.spare_bytes() / 3,
                )?;
                drop(seen);
                finish_spooled(run, rule, &rest, groundwork, output)?;
            }
        }
        return Ok(());
    }

    let spooled;
    let (feed, estimate) = match Estimate::of_inputs(run, subject.clone())? {
        Some(estimate) => (Feed::Inputs(subject), estimate),
        None => {
            spooled = spool(run, subject)?;
            (Feed::Spool(&spooled), Estimate::of_spool(run, spooled.lines(), spooled.bytes()))
        }
    };
    let subject_bytes = feed.stored_bytes(&run.session).unwrap_or(0);
    let others_are_larger =
        run.session.stored_bytes(others.clone()).is_none_or(|bytes| bytes > subject_bytes / 2);
    let mut groundwork = Groundwork::new(run);
    let seen =
        groundwork.survey(run, rule, &feed, estimate, !others.is_empty() && others_are_larger)?;
    others::scatter(run, rule, others, seen.as_ref(), &mut groundwork, run.spare_bytes() / 3)?;
    drop(seen);

    let few_keys_matter = groundwork.partitions.bytes()
        <= (subject_bytes / 8).max(run.context().plan.hot_bytes as u64);
    let streamed = !rule.minds_repeats()
        && few_keys_matter
        && matches!(
            streaming::stream(run, rule, &feed, &groundwork, output)?,
            streaming::Outcome::Done
        );
    if !streamed {
        general::finish(run, rule, &feed, estimate.records, groundwork, output)?;
    }
    Ok(())
}

pub(crate) fn too_few_inputs() -> Error {
    Error::usage("this command compares two or more inputs")
}

impl Groundwork {
    fn new(run: &Run<'_>) -> Groundwork {
        Groundwork {
            partitions: run.new_partitions(),
            wanted_flags: 0,
            candidates: None,
            fingerprint: None,
            tally: Tally::default(),
        }
    }

    /// Surveys the subject if that pays, and then returns the filter of its keys, which takes two
    /// thirds of a pass's spare memory.
    fn survey(
        &mut self,
        run: &Run<'_>,
        rule: Rule,
        subject: &Feed<'_>,
        estimate: Estimate,
        narrows_others: bool,
    ) -> Result<Option<Filter>> {
        let pays = rule.minds_repeats() && estimate.survey_pays
            || narrows_others && survey::can_filter(run, estimate.records);
        if pays || !rule.minds_repeats() {
            self.candidates = Some(survey::for_candidates(run, estimate.records)?);
        }
        if !pays {
            return Ok(None);
        }
        let repeats = self.candidates.as_ref().filter(|_| rule.minds_repeats());
        let work_bytes = run.total_spare_bytes() / 3 * 2;
        let Survey { seen, fingerprint } = Survey::take(
            run,
            subject,
            estimate.records,
            self.partitions.hasher(),
            repeats,
            work_bytes,
        )?;
        self.fingerprint = fingerprint;
        Ok(Some(seen))
    }
}

fn finish_spooled(
    run: &Run<'_>,
    rule: Rule,
    spool: &Spool,
    groundwork: Groundwork,
    output: &mut dyn ByteSink,
) -> Result<()> {
    general::finish(run, rule, &Feed::Spool(spool), spool.lines(), groundwork, output)
}

fn spool(run: &Run<'_>, inputs: Range<usize>) -> Result<Spool> {
    let (feed, spool) =
        (Feed::Inputs(inputs), Sequencer::new(run.context(), Spool::new(run.context())));
    let scanned = run.scan(run.blocks("reading", &feed, ScanOrder::Output), |scanner| {
        scanner.each_block(|block, _| {
            let mut spool = spool.take(block.number)?;
            spool.push_heading(block);
            spool.push(block)?;
            spool.pass();
            Ok(())
        })
    })?;
    run.account(&feed, scanned.tally)?;
    let mut spool = spool.into_inner();
    spool.settle(run.context())?;
    Ok(spool)
}
