//! Runs the fast parser and oxttl on mutated lines.

use fastrand::Rng;

use super::check_fast_parser;

const RESOURCES: &[&str] = &[
    "<http://a.b/c>",
    "<http://a.b/c/d?e=f#g>",
    "<http://u@[::1]:80/%41é>",
    "<urn:x:y>",
    "<http://a.b>",
    "_:b1",
    "_:a-b.c",
];
const LITERALS: &[&str] = &[
    r#""text""#,
    r#""é\t\u00e9\U0001F600\\\"""#,
    r#""x"@en"#,
    r#""x"@zh-Hant-TW"#,
    r#""x"@ar--rtl"#,
    r#""1"^^<http://a.b/t>"#,
    r#""x"^^<http://www.w3.org/2001/XMLSchema#string>"#,
    r#""x"^^<http://www.w3.org/1999/02/22-rdf-syntax-ns#langString>"#,
];
const PIECES: &[&str] = &[
    "é",
    "\u{fffe}",
    "\u{e000}",
    "\\u0041",
    "\\uD800",
    "\\U00110000",
    "%2",
    "--",
    "^^",
    "_:",
    "//",
    " .",
];

fn line(rng: &mut Rng) -> String {
    let objects = if rng.bool() { RESOURCES } else { LITERALS };
    let graphs = if rng.bool() { RESOURCES } else { &[""] };
    let terms = [RESOURCES, &RESOURCES[..4], objects, graphs, &[".", ".", ".\r"]];
    let mut text: Vec<char> =
        terms.map(|choices| *rng.choice(choices).unwrap()).join(" ").chars().collect();
    for _ in 0..rng.u8(..3) {
        let at = rng.usize(..text.len());
        let piece = match rng.u8(..4) {
            0 => String::new(),
            1 => rng.choice(PIECES).unwrap().to_string(),
            _ => char::from(rng.u8(..128)).to_string().replace('\n', ""),
        };
        text.splice(at..at + rng.usize(..2), piece.chars());
    }
    text.into_iter().chain(['\n']).collect()
}

#[test]
fn whatever_the_fast_parser_takes_the_library_reads_alike() {
    let (lines, rng) = (200_000, &mut Rng::with_seed(1));
    let taken = (0..lines).filter(|_| check_fast_parser(&line(rng), rng.u8(..))).count();
    assert!(taken > lines / 5, "only {taken} lines were taken");
}
