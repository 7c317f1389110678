//! The W3C's syntax suites for RDF 1.1 and 1.2, from <https://github.com/w3c/rdf-tests>.

use std::path::{Path, PathBuf};
use std::{env, fs};

use hashfold_tdb::Load;
use oxrdf::vocab::rdf;
use oxrdf::{Graph, NamedNodeRef, TermRef};
use oxttl::TurtleParser;

use crate::harness::*;

const MANIFEST: &str = "http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#";
const PUBLISHED_AT: &str = "https://w3c.github.io/rdf-tests/rdf/";

fn manifests(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| if path.is_dir() { manifests(&path) } else { vec![path] };
    paths.flat_map(within).filter(|path| path.ends_with("manifest.ttl")).collect()
}

#[test]
#[ignore = "needs W3C_RDF_TESTS, a folder with the suites' rdf11 and rdf12"]
fn every_test_of_the_suites_passes() {
    let root = PathBuf::from(env::var_os("W3C_RDF_TESTS").expect("W3C_RDF_TESTS is set"));
    let read = |iri: &str| fs::read(root.join(&iri[PUBLISHED_AT.len()..])).unwrap();
    let (mut passed, mut failed) = (0, Vec::new());
    for path in manifests(&root) {
        let iri = format!("{PUBLISHED_AT}{}", path.strip_prefix(&root).unwrap().display());
        let parser = TurtleParser::new().with_base_iri(&iri).unwrap();
        let manifest: Graph = parser.for_slice(&read(&iri)).map(Result::unwrap).collect();
        for typed in manifest.triples_for_predicate(rdf::TYPE) {
            let file = |role: &str| {
                let predicate = format!("{MANIFEST}{role}");
                match manifest.object_for_subject_predicate(
                    typed.subject,
                    NamedNodeRef::new_unchecked(&predicate),
                ) {
                    Some(TermRef::NamedNode(iri)) => Some(iri.as_str()),
                    _ => None,
                }
            };
            let Some(action) = file("action") else { continue };
            let load = Load { base: Some(action.into()), strict: true, ..for_jena("6.2") };
            let loaded = load_one(&load, action.rsplit('/').next().unwrap(), read(action));
            let is_negative = typed.object.to_string().contains("Negative");
            match (loaded, file("result")) {
                (Err(_), _) if is_negative => passed += 1,
                (Err(error), _) => failed.push(format!("{action}: {error}")),
                (Ok(_), _) if is_negative => failed.push(format!("{action} was loaded")),
                (Ok((_, database)), Some(result))
                    if !is_same(&database, parse_quads(read(result))) =>
                {
                    failed.push(format!("{action} gave {}", database.statements));
                }
                (Ok(_), _) => passed += 1,
            }
        }
    }
    println!("{passed} tests of the suites passed");
    assert!(failed.is_empty() && passed > 1000, "{}", failed.join("\n"));
}
