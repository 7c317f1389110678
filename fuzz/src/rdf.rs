//! The fast parser, the inlining of literals and the guard around the library's parser, against
//! that parser alone.

use fastrand::Rng;
use hashfold_io::{Inputs, Resources};
use hashfold_tdb::{Load, RdfSyntax};
use oxttl::{NQuadsParser, TriGParser};

use crate::assert_refusal;

const BASE: &str = "http://example.org/";

pub fn check(rng: &mut Rng, bytes: &[u8]) {
    let mut load = Load::new("6.2".parse().unwrap());
    for line in bytes.split(|&byte| byte == b'\n').flat_map(str::from_utf8) {
        hashfold_tdb::check_fast_parser(&format!("{line}\n"), rng.u8(..));
    }
    // A whole load is hundreds of times slower.
    let syntax = match rng.u8(..4) {
        0 => RdfSyntax::NQuads,
        1 => RdfSyntax::TriG,
        _ => return,
    };
    let text = [b"# first line\n", bytes, b"\n"].concat();
    let expected = match syntax {
        RdfSyntax::NQuads => NQuadsParser::new().for_slice(&text).try_fold(0, count),
        _ => TriGParser::new().with_base_iri(BASE).unwrap().for_slice(&text).try_fold(0, count),
    };
    (load.syntax, load.base, load.strict) = (Some(syntax), Some(BASE.into()), rng.u8(..4) > 0);
    let (folder, inputs) = (tempfile::tempdir().unwrap(), Inputs::new().reader("in0", &text[..]));
    let resources = Resources { memory: Some(32 << 20), threads: Some(1), ..Resources::default() };
    match (load.run(&resources, inputs, &folder.path().join("db")), expected) {
        (Ok(report), Ok(statements)) => assert_eq!(report.statements, statements),
        (Ok(_), Err(error)) => assert!(!load.strict, "{error}"),
        (Err(error), Ok(_)) => {
            assert_refusal(&error, &["limit of 64", "MD5", "memory", "tar", "UnionGraph"])
        }
        (Err(error), Err(_)) => assert_refusal(&error, &["in0", "MD5"]),
    }
}

fn count<T, E>(statements: u64, parsed: Result<T, E>) -> Result<u64, E> {
    parsed.map(|_| statements + 1)
}
