//! A first pass that fills [`Filter`]s, and whether it pays.

use std::ops::Range;

use hashfold_engine::keys::Hasher;
use hashfold_io::blocks::{Feed, ScanOrder};

use crate::Result;
use crate::filter::Filter;
use crate::run::{KeysFingerprint, Run};
use crate::sample::{Sample, text_bytes};

/// Input of less than this is scattered sooner than it is read again.
const WORTHWHILE_BYTES: usize = 32 << 20;

/// What a first pass over some input has learnt.
pub(crate) struct Survey {
    /// Has every key.
    pub seen: Filter,
    pub fingerprint: Option<KeysFingerprint>,
}

impl Survey {
    /// Reads `feed`, of about `records` records, and adds each key that repeats to `repeats`.
    /// The filter takes `work_bytes` of work memory for as long as it lives.
    pub fn take(
        run: &Run<'_>,
        feed: &Feed<'_>,
        records: u64,
        hasher: &Hasher,
        repeats: Option<&Filter>,
        work_bytes: usize,
    ) -> Result<Survey> {
        let seen = Filter::new(run, records, work_bytes, run.context().lendable_bytes() / 3 * 2)?;
        let scanned = run.scan(run.blocks("surveying", feed, ScanOrder::Any), |scanner| {
            scanner.each_hashed_batch(hasher, |_, keyed| {
                let again = seen.add(keyed.batch);
                if let Some(repeats) = repeats {
                    keyed.batch.retain(&again);
                    repeats.add(keyed.batch);
                }
                Ok(())
            })
        })?;
        Ok(Survey { seen, fingerprint: scanned.keys_fingerprint })
    }
}

/// What is known of some input before it is read in full.
#[derive(Clone, Copy)]
pub(crate) struct Estimate {
    pub records: u64,
    /// Whether a survey for keys that repeat is likely to save more than it costs.
    pub survey_pays: bool,
}

impl Estimate {
    /// `None` if the inputs cannot be read twice.
    pub fn of_inputs(run: &Run<'_>, inputs: Range<usize>) -> Result<Option<Estimate>> {
        let Some(bytes) = text_bytes(run, inputs.clone()) else { return Ok(None) };
        let held = run.context().plan.held_bytes;
        // Decoding twice pays only to save spilling.
        let least = if run.session.is_plain(inputs.clone()) {
            WORTHWHILE_BYTES.min(held / 4)
        } else {
            held
        };
        if bytes <= least as u64 {
            return Ok(Some(Estimate { records: bytes / 4, survey_pays: false }));
        }
        let sample = Sample::take(run, inputs, bytes)?;
        let records = sample.records_in(bytes);
        Ok(Some(Estimate {
            records,
            survey_pays: sample.is_mostly_distinct() && can_filter(run, records),
        }))
    }

    pub fn of_spool(run: &Run<'_>, records: u64, bytes: u64) -> Estimate {
        Estimate {
            records,
            survey_pays: bytes > run.context().plan.held_bytes as u64 / 3
                && can_filter(run, records),
        }
    }
}

/// With much less than two bits for each key, a filter lets most keys pass.
pub(crate) fn can_filter(run: &Run<'_>, records: u64) -> bool {
    (run.total_spare_bytes() + run.context().plan.held_bytes / 2) as u64 * 8
        >= records + records / 2
}

/// A filter for the keys among `records` that may matter. It lives beside the pages.
pub(crate) fn for_candidates(run: &Run<'_>, records: u64) -> Result<Filter> {
    Filter::new(run, records / 2, 0, run.context().lendable_bytes() / 3)
}

/// The keys that may occur more than once in all inputs, where finding them pays.
pub(crate) struct Repeats {
    pub filter: Filter,
    pub fingerprint: Option<KeysFingerprint>,
}

impl Repeats {
    pub fn find(run: &Run<'_>, hasher: &Hasher) -> Result<Option<Repeats>> {
        let Some(Estimate { records, survey_pays: true }) =
            Estimate::of_inputs(run, run.session.all_inputs())?
        else {
            return Ok(None);
        };
        let filter = for_candidates(run, records)?;
        let survey = Survey::take(
            run,
            &run.all_inputs(),
            records,
            hasher,
            Some(&filter),
            run.total_spare_bytes(),
        )?;
        Ok(Some(Repeats { filter, fingerprint: survey.fingerprint }))
    }
}
