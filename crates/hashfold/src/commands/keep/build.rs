//! Scatters the keys that the probe side is compared with.

use std::sync::Mutex;

use hashfold_engine::fold::{Partitions, Scatter};
use hashfold_engine::lock;
use hashfold_engine::sort::{SortOrder, Sorter};
use hashfold_io::blocks::ScanOrder;

use super::rule::{Compare, KeepAggregate, KeepJob, Rule};
use crate::Result;
use crate::select::Presence;
use crate::source::Source;
use crate::source::bloom::Bloom;

impl<A: KeepAggregate> KeepJob<'_, A> {
    /// Adds the keys of `build` that may be in `seen` to `keys`, and all of `keys` to `shared`.
    pub(super) fn scatter_build_side(
        self,
        build: &Source<'_>,
        keys: Partitions,
        seen: Option<Bloom>,
        shared: Option<&Bloom>,
    ) -> Result<Partitions> {
        let KeepJob { job, rule, aggregate } = self;
        if let Some(shared) = shared.filter(|_| keys.bytes() > 0) {
            keys.read::<A, crate::Error>(|batch| {
                keys.hasher().hash_batch(batch);
                shared.add(batch);
                Ok(())
            })?;
        }
        let inputs = build.indexes();
        if inputs.is_empty() {
            return Ok(keys);
        }
        // An input without the key must not pass for one without matches, so each is judged alone.
        let presences = Mutex::new(vec![Presence::default(); inputs.len()]);
        let scanned = build.scan("comparing", ScanOrder::Any, |scanner, memory| {
            let mut scatter = match rule.has_many_others() {
                true => Scatter::without_combining(&keys),
                false => Scatter::new(&keys, aggregate, memory)?,
            };
            scanner.each_block(|block, reader, hashing| {
                let earlier = std::mem::take(&mut reader.tally);
                reader.read(block, &mut |keyed| {
                    let batch = keyed.batch;
                    hashing.hash(batch, false);
                    batch
                        .values
                        .fill(rule.value_of_input(job.exchange.first_input() + block.input));
                    seen.iter().for_each(|seen| seen.retain_in(batch));
                    shared.map(|shared| shared.add(batch));
                    Ok(scatter.add_hashed(batch)?)
                })?;
                lock(&presences)[block.input - inputs.start] |= reader.tally.presence();
                reader.tally += earlier;
                Ok(())
            })?;
            Ok(scatter.finish()?)
        })?;
        drop(seen);
        for (input, &presence) in inputs.zip(lock(&presences).iter()) {
            job.check_has_keys(&build.only(input..input + 1), presence)?;
        }
        job.account(build, scanned.tally)?;
        job.summary().fingerprint = scanned.keys_fingerprint;
        if rule.has_many_others() && job.is_single_process() {
            merge_many_inputs(keys, rule)
        } else {
            Ok(keys)
        }
    }
}

/// For more inputs than a state has bits for. Keeps only the keys that all of them have, as if they
/// came from one input, with those keys' records of the probe side.
pub(super) fn merge_many_inputs(keys: Partitions, rule: Rule) -> Result<Partitions> {
    let context = &keys.context().clone();
    let key_memory = context.work.split(keys.longest_key())?;
    let mut sorter = Sorter::with_runs(context, SortOrder::default());
    let mut writer = sorter.writer(context.work.split(context.work.bytes() / 2)?)?;
    keys.read::<Compare, _>(|batch| {
        (0..batch.len)
            .try_for_each(|at| writer.push(batch.key(at), &[&batch.values[at].to_be_bytes()]))
    })?;
    writer.finish()?;
    let merged = Partitions::new(context, Some(keys.bytes()));
    drop(keys);

    let mut scatter = Scatter::<Compare>::without_combining(&merged);
    let mut records = sorter.finish("comparing")?.into_stream()?;
    // A key's values ascend, so its inputs come in order, and before its positions.
    let (mut key, mut inputs) = (Vec::with_capacity(key_memory.bytes()), 0);
    while let Some(record) = records.next_record()? {
        if record.key.bytes() != key {
            record.key.bytes().clone_into(&mut key);
            inputs = 0;
        }
        let value =
            u64::from_be_bytes(record.tail.bytes().try_into().expect("the tail is a value"));
        if value == inputs + 1 && value <= rule.others() {
            inputs = value;
            if inputs == rule.others() {
                scatter.add_one(record.key, rule.value_of_input(1))?;
            }
        } else if value > rule.others() && inputs == rule.others() {
            scatter.add_one(record.key, value)?;
        }
    }
    scatter.finish()?;
    Ok(merged)
}
