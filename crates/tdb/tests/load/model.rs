//! The database holds the set of statements that the library's parser finds in the input.

use std::sync::Arc;

use fastrand::Rng;
use hashfold_io::Resources;
use md5::{Digest, Md5};
use oxrdf::{Dataset, Term};

use crate::harness::*;
use crate::reader::Database;

const XSD: &str = "http://www.w3.org/2001/XMLSchema#";

fn statement(rng: &mut Rng, terms: u32) -> String {
    let (subject, predicate, id) = (rng.u32(..terms / 8), rng.u8(..9), rng.u32(..terms));
    let object = match rng.u8(..12) {
        0 => format!("\"{id:0width$}\"^^<{XSD}integer>", width = rng.usize(..8)),
        1 => format!("\"-{id}.5\"^^<{XSD}decimal>"),
        2 => format!("\"{id}e-2\"^^<{XSD}double>"),
        3 => format!("\"{id}\"@{}", ["en", "EN", "de-ch"][rng.usize(..3)]),
        4 => format!("\"\\u00e9\\n{}\"", "é".repeat(id as usize % 200)),
        5 => format!("<<( <urn:s> <urn:p> \"{id}\" )>>"),
        6 => format!("\"{id}\"^^<{XSD}string>"),
        7 => format!("\"{id}\""),
        _ => format!("<http://example.org/{id}>"),
    };
    let graph = if rng.bool() { format!("<urn:g:{}>", rng.u8(..4)) } else { String::new() };
    let end = ["\n", "\n", "\r\n", " # note\n\n"][rng.usize(..4)];
    format!("<http://example.org/{subject}> <urn:p:{predicate}> {object} {graph}.{end}")
}

fn files(texts: &[String]) -> Vec<(&str, &[u8])> {
    ["a.nq", "b.nq"].into_iter().zip(texts.iter().map(String::as_bytes)).collect()
}

/// Returns the bytes spilled.
fn check(texts: &[String], resources: &Resources) -> u64 {
    let (report, database) = load_with(&for_jena("6.2"), resources, &files(texts)).unwrap();
    compare(texts, &database, report.statements, report.triples + report.quads);
    report.spilled_bytes
}

fn check_in_stages(texts: &[String], resources: &Resources, rng: &mut Rng) {
    let split_size = (texts.concat().len() / rng.usize(1..8)) as u64;
    let geometry = (split_size, rng.usize(1..6));
    let (stats, database) = load_in_stages(for_jena("6.2"), resources, &files(texts), geometry);
    let figure = |name| stats[name].as_u64().unwrap();
    compare(texts, &database, figure("records"), figure("triples") + figure("quads"));
}

/// `read` and `distinct` are the numbers of statements that the load reported.
fn compare(texts: &[String], database: &Database, read: u64, distinct: u64) {
    let quads = parse_quads(texts.concat());
    assert_eq!(read, quads.len() as u64);
    let expected: Dataset = quads.into_iter().map(as_read).collect();
    assert!(database.statements == expected);
    assert_eq!(distinct, expected.len() as u64);
    assert!(database.stats.contains(&format!("(meta (count {}))", expected.len())));
    for (hash, term) in database.hash_trees.iter().flatten() {
        if let Term::NamedNode(iri) = term {
            assert_eq!(hash.to_be_bytes()[..], Md5::digest(format!("{}|||uri", iri.as_str()))[..]);
        }
    }
}

fn tight(threads: usize, hash_mask: u64) -> Resources {
    Resources {
        memory: Some(32 << 20),
        threads: Some(threads),
        adjust_plan: Some(Arc::new(move |plan| {
            (plan.work_bytes, plan.record_bytes) = (plan.threads * (256 << 10), 16 << 10);
            (plan.block_bytes, plan.run_block_bytes) = (4 << 10, 2 << 10);
            (plan.held_bytes, plan.fan_out, plan.hash_mask) = (16 * plan.page_bytes, 3, hash_mask);
        })),
        ..Resources::default()
    }
}

#[test]
fn statements_match_the_model_spilled_or_not() {
    for seed in 1..=3 {
        let rng = &mut Rng::with_seed(seed);
        let texts = [(); 2].map(|()| (0..8000).map(|_| statement(rng, 20 << (4 * seed))).collect());
        assert_eq!(check(&texts, &Resources::default()), 0);
        assert!(check(&texts, &tight(seed as usize, u64::MAX)) > 0);
        check_in_stages(&texts, &tight(seed as usize, u64::MAX), rng);
    }
}

#[test]
fn terms_that_collide_in_the_engine_stay_apart() {
    let rng = &mut Rng::with_seed(4);
    let texts = [(0..1500).map(|_| statement(rng, 1000)).collect()];
    check(&texts, &tight(2, 0));
    check_in_stages(&texts, &tight(2, 0), rng);
}

#[test]
fn trees_are_sound_at_the_edges_of_blocks_and_levels() {
    let sizes =
        [("", &[0, 1, 341, 342, 511, 683, 99_572, 99_573][..]), ("<urn:g>", &[255, 256, 57_631])];
    for (graph, sizes) in sizes {
        for &size in sizes {
            let line = |number| {
                format!("<urn:{}> <urn:p> <urn:{}> {graph}.\n", number / 300, number % 300)
            };
            check(&[(0..size).map(line).collect()], &Resources::default());
        }
    }
}

#[test]
fn a_line_of_a_sixteenth_of_the_budget_works() {
    let resources = Resources { memory: Some(32 << 20), ..Resources::default() };
    let line = |letter: &str, end: &str| {
        format!("<urn:s> <urn:p> \"{}\" .{end}\n", letter.repeat((2 << 20) - 30))
    };
    check(&[line("a", "") + &line("b", " # b") + &line("a", "") + &line("c", "")], &resources);
}
