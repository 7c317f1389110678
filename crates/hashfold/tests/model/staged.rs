//! Runs a job's tasks one after another, as a cluster's scheduler would.

use std::fs;
use std::path::{Path, PathBuf};

use hashfold::{Result, Spec, Stats};
use hashfold_cluster::{Planner, Staged, Task};

use crate::setup::Stages;

/// Returns the parts, and the figures of the manifest. `before` is called before each stage.
pub fn run(
    spec: &Spec,
    inputs: &[PathBuf],
    Stages { split_size, partitions }: Stages,
    mut before: impl FnMut(&Path),
) -> Result<(Vec<Vec<u8>>, Stats)> {
    let folder = tempfile::tempdir().unwrap();
    let [work, output] = &["work", "output"].map(|name| folder.path().join(name));
    let (split_size, partitions) = (Some(split_size), Some(partitions));
    let planner = Planner { work, output, split_size, partitions, unshared: false };
    let ((plan, location), mut manifest) = (planner.plan(spec, ().into(), inputs)?, None);
    for &(stage, tasks) in &plan.stages {
        before(work);
        for number in 0..tasks {
            manifest =
                spec.run_task(&Task::new(&plan, &location, stage, number)?, spec.resources())?;
        }
    }
    let manifest: serde_json::Value = serde_json::from_str(&manifest.unwrap().to_json()).unwrap();
    let (figure, mut stats) = (|name| manifest["stats"][name].as_u64().unwrap(), Stats::default());
    (stats.records, stats.keyless_records) = (figure("records"), figure("keyless_records"));
    (stats.bad_records, stats.input_bytes) = (figure("bad_records"), figure("input_bytes"));
    stats.notices = serde_json::from_value(manifest["notices"].clone()).unwrap();
    let read = |part: &serde_json::Value| fs::read(output.join(part["name"].as_str().unwrap()));
    Ok((manifest["parts"].as_array().unwrap().iter().map(|it| read(it).unwrap()).collect(), stats))
}
