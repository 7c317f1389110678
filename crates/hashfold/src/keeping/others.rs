//! Scatters the keys that the subject is compared with.

use std::ops::Range;
use std::sync::Mutex;

use hashfold_engine::fold::{Partitions, RecordReader, Scatter, append_table};
use hashfold_engine::keys::Batch;
use hashfold_engine::lock;
use hashfold_engine::store::Chain;
use hashfold_io::blocks::{Feed, ScanOrder};

use super::rule::{FLAG_BITS, IN_OTHER};
use super::{Groundwork, Rule};
use crate::Result;
use crate::filter::Filter;
use crate::run::Run;
use crate::tally::Presence;

/// Keys in the partitions' format, each with its flag.
pub(super) struct KeyChain {
    pub chain: Chain,
    pub longest_key: usize,
}

/// Where keys go, and the filters on their way there.
#[derive(Clone, Copy)]
struct Route<'a> {
    rule: Rule,
    partitions: &'a Partitions,
    /// The subject's keys.
    seen: Option<&'a Filter>,
    candidates: Option<&'a Filter>,
    /// The work memory of each worker.
    bytes: usize,
}

/// Scatters the keys of `inputs` that may be in `seen`, and sets the flags that are wanted.
///
/// `intersect` needs a flag for each input. With more inputs than flags, it goes in rounds, and
/// the keys that all earlier inputs share stand in for those.
pub(super) fn scatter(
    run: &Run<'_>,
    rule: Rule,
    mut inputs: Range<usize>,
    seen: Option<&Filter>,
    groundwork: &mut Groundwork,
    bytes: usize,
) -> Result<()> {
    let last = Route {
        rule,
        partitions: &groundwork.partitions,
        seen,
        candidates: groundwork.candidates.as_ref(),
        bytes,
    };
    if rule.keeps_loners() {
        return if inputs.is_empty() {
            Ok(())
        } else {
            last.scatter_inputs(run, inputs, |_| IN_OTHER)
        };
    }
    let mut shared: Option<KeyChain> = None;
    loop {
        let first_flag = usize::from(shared.is_some());
        let round = inputs.start..inputs.end.min(inputs.start + FLAG_BITS as usize - first_flag);
        let all_flags = (1 << (first_flag + round.len())) - 1;
        inputs.start = round.end;

        let partitions = (!inputs.is_empty()).then(|| last.partitions.sibling());
        let route = partitions.as_ref().map_or(last, |partitions| Route {
            partitions,
            candidates: None,
            ..last
        });
        shared.take().map_or(Ok(()), |keys| route.scatter_chain(run, keys))?;
        route
            .scatter_inputs(run, round.clone(), |input| 1 << (first_flag + input - round.start))?;
        let Some(partitions) = partitions else {
            groundwork.wanted_flags = all_flags;
            return Ok(());
        };
        shared = Some(keys_with(run, rule, partitions, all_flags, seen)?);
    }
}

pub(super) fn scatter_chain(
    run: &Run<'_>,
    rule: Rule,
    keys: KeyChain,
    seen: Option<&Filter>,
    groundwork: &Groundwork,
    bytes: usize,
) -> Result<()> {
    Route {
        rule,
        partitions: &groundwork.partitions,
        seen,
        candidates: groundwork.candidates.as_ref(),
        bytes,
    }
    .scatter_chain(run, keys)
}

/// The keys that have all `flags`.
fn keys_with(
    run: &Run<'_>,
    rule: Rule,
    partitions: Partitions,
    flags: u64,
    seen: Option<&Filter>,
) -> Result<KeyChain> {
    let (longest_key, chain) = (partitions.longest_key(), Mutex::new(Chain::new(run.context())));
    run.fold_beside(seen.map_or(0, Filter::work_bytes), partitions, rule, |_, each_partition| {
        each_partition(&mut |folded| {
            let table = folded.into_table();
            Ok(append_table(&mut lock(&chain), table, |state| (state == flags).then_some(1))?)
        })
    })?;
    Ok(KeyChain { chain: chain.into_inner().expect("a worker's panic ends the job"), longest_key })
}

impl Route<'_> {
    fn scatter_inputs(
        self,
        run: &Run<'_>,
        inputs: Range<usize>,
        flag: impl Fn(usize) -> u64 + Sync,
    ) -> Result<()> {
        let feed = Feed::Inputs(inputs.clone());
        // An input without the key must not pass for one without matches, so each is judged alone.
        let presences = Mutex::new(vec![Presence::default(); inputs.len()]);
        let scanned = run.scan(run.blocks("comparing", &feed, ScanOrder::Any), |scanner| {
            let mut scatter = Scatter::new(self.partitions, self.rule, self.bytes)?;
            scanner.each_block(|block, keys| {
                let earlier = std::mem::take(&mut keys.tally);
                keys.read(block, &mut |keyed| {
                    keyed.batch.values.fill(flag(block.input));
                    self.add(keyed.batch, &mut scatter)
                })?;
                lock(&presences)[block.input - inputs.start] |= keys.tally.presence();
                keys.tally += earlier;
                Ok(())
            })?;
            Ok(scatter.finish()?)
        })?;
        for (input, &presence) in inputs.zip(lock(&presences).iter()) {
            run.check_has_keys(&Feed::Inputs(input..input + 1), presence)?;
        }
        run.account(&feed, scanned.tally)
    }

    fn scatter_chain(self, run: &Run<'_>, keys: KeyChain) -> Result<()> {
        run.session.progress().begin("comparing", None);
        let mut scatter = Scatter::new(self.partitions, self.rule, self.bytes)?;
        let mut reader = RecordReader::new(run.context().plan.run_block_bytes, keys.longest_key)?;
        reader.read(&keys.chain, |batch, _| self.add(batch, &mut scatter))?;
        Ok(scatter.finish()?)
    }

    fn add(self, batch: &mut Batch<'_>, scatter: &mut Scatter<'_, Rule>) -> Result<()> {
        self.partitions.hasher().hash_batch(batch);
        if let Some(seen) = self.seen {
            batch.retain(&seen.matching(batch));
        }
        if let Some(candidates) = self.candidates {
            candidates.add(batch);
        }
        Ok(scatter.add_hashed(batch)?)
    }
}
