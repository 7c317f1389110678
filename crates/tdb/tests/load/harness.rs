use std::fs;

use hashfold_cluster::{Planner, Staged, Task};
use hashfold_io::{Inputs, Resources, Result};
use hashfold_tdb::{Load, LoadSpec, Report};
use oxrdf::dataset::CanonicalizationAlgorithm;
use oxrdf::vocab::xsd;
use oxrdf::{Dataset, Literal, Quad, Term};
use oxttl::NQuadsParser;

use crate::reader::{self, Database};

pub fn for_jena(release: &str) -> Load {
    Load::new(release.parse().unwrap())
}

pub fn strict() -> Load {
    Load { strict: true, ..for_jena("6.2") }
}

pub fn skipping(release: &str) -> Load {
    Load { skip_bad: true, ..for_jena(release) }
}

/// Loads files, given by name and content. A load that fails must leave nothing.
pub fn load_with(
    load: &Load,
    resources: &Resources,
    files: &[(&str, &[u8])],
) -> Result<(Report, Database)> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let inputs = Inputs::paths(files.iter().map(|(name, _)| folder.path().join(name)));
    let loaded = load.run(resources, inputs, &folder.path().join("db"));
    let made = fs::read_dir(&folder).unwrap().count() - files.len();
    assert_eq!(made, usize::from(loaded.is_ok()));
    Ok((loaded?, reader::read(&folder.path().join("db"))))
}

/// Loads files by running a cluster's tasks one after another. Returns the manifest's figures.
pub fn load_in_stages(
    load: Load,
    resources: &Resources,
    files: &[(&str, &[u8])],
    (split_size, partitions): (u64, usize),
) -> (serde_json::Value, Database) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let inputs: Vec<_> = files.iter().map(|(name, _)| folder.path().join(name)).collect();
    let [work, output] = &["work", "db"].map(|name| folder.path().join(name));
    let (memory, threads) = (resources.memory, resources.threads);
    let spec = LoadSpec { load, location: output.clone(), memory, threads, temp_dir: None };
    let geometry = resources.geometry(partitions, None).unwrap();
    let (split_size, partitions) = (Some(split_size), Some(partitions));
    let planner = Planner { work, output, split_size, partitions, unshared: false };
    let (mut plan, location) = planner.plan(&spec, ().into(), &inputs).unwrap();
    // A spec cannot hold a shrunk plan, so the planner has chosen blocks for the whole budget.
    plan.geometry = geometry;
    let mut manifest = None;
    for &(stage, tasks) in &plan.stages {
        for number in 0..tasks {
            let task = Task::new(&plan, &location, stage, number).unwrap();
            manifest = spec.run_task(&task, resources.clone()).unwrap();
        }
    }
    let manifest: serde_json::Value = serde_json::from_str(&manifest.unwrap().to_json()).unwrap();
    (manifest["stats"].clone(), reader::read(output))
}

pub fn load_one(load: &Load, name: &str, text: impl AsRef<[u8]>) -> Result<(Report, Database)> {
    load_with(load, &Resources::default(), &[(name, text.as_ref())])
}

/// Returns the message.
#[track_caller]
pub fn assert_refused(load: &Load, name: &str, text: impl AsRef<[u8]>, words: &[&str]) -> String {
    let message = load_one(load, name, text).err().expect("the load fails").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    message
}

pub fn parse_quads(text: impl AsRef<[u8]>) -> Vec<Quad> {
    NQuadsParser::new().lenient().for_slice(&text).map(Result::unwrap).collect()
}

/// Gives a number that is short enough to be inlined the spelling in which it is read from an id.
pub fn as_read(mut quad: Quad) -> Quad {
    if let Term::Literal(literal) = &quad.object
        && [xsd::INTEGER, xsd::DECIMAL, xsd::DOUBLE].contains(&literal.datatype())
        && literal.value().trim_matches('0').len() < 16
        && let Ok(value) = literal.value().parse::<f64>()
    {
        quad.object = Literal::new_typed_literal(value.to_string(), literal.datatype()).into();
    }
    quad
}

/// Whether the statements are these, whatever their blank nodes are called.
pub fn is_same(database: &Database, expected: Vec<Quad>) -> bool {
    let mut own = database.statements.clone();
    let mut expected: Dataset = expected.into_iter().map(as_read).collect();
    own.canonicalize(CanonicalizationAlgorithm::Unstable);
    expected.canonicalize(CanonicalizationAlgorithm::Unstable);
    own == expected
}

#[track_caller]
pub fn assert_holds(database: &Database, quads: &str) {
    assert!(is_same(database, parse_quads(quads)), "{}", database.statements);
}
