//! The layouts of a ranking.

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use hashfold::{Format, Inputs, Job, Key, Ranking};
use serde_json::Value;

use crate::check::assert_same;
use crate::setup::{MIB, Setup};
use crate::texts::*;

fn count(job: &Job, text: &[u8]) -> Ranking {
    job.count(Inputs::new().reader("in", text)).unwrap()
}

fn written(ranking: Ranking, format: Format) -> Vec<u8> {
    let mut output = Vec::new();
    ranking.write(format, &mut output).unwrap();
    output
}

#[track_caller]
fn check(key: Key, format: Format, text: impl AsRef<[u8]>, expected: &str) {
    let ranking = count(&Job::new().memory(MIB).key(key), text.as_ref());
    assert_same(&written(ranking, format), expected.as_bytes(), "");
}

fn two_columns() -> Key {
    Key::Columns(vec!["a".into(), "b,c".into()])
}

const TABLE: &str = "a,\"b,c\"\n\"x\ty\\\",\"\"\"q\"\"\n\"\n";

#[test]
fn tsv_escapes_cells_and_not_lines() {
    check(Key::Line, Format::Tsv, "a\t\\\n", "1\ta\t\\\n");
    check(two_columns(), Format::Tsv, TABLE, "1\tx\\ty\\\\\t\"q\"\\n\n");
}

#[test]
fn uniq_pads_its_counts() {
    check(Key::Line, Format::Uniq, "a\n".repeat(12) + "\n", "     12 a\n      1 \n");
}

#[test]
fn jsonl_has_text_arrays_and_base64() {
    check(Key::Line, Format::Jsonl, "t\tea\n", "{\"count\":1,\"key\":\"t\\tea\"}\n");
    check(Key::Line, Format::Jsonl, b"caf\xe9\n", "{\"count\":1,\"key_base64\":\"Y2Fm6Q==\"}\n");
    let row = r#"{"count":1,"key":["x\ty\\","\"q\"\n"]}"#;
    check(two_columns(), Format::Jsonl, TABLE, &format!("{row}\n"));
}

#[test]
fn csv_has_a_header_and_no_formulas() {
    check(Key::Line, Format::Csv, "", "count,key\n");
    let rows = "count,key\n1,'+x\n1,-5\n1,\"'=A1,2\"\n1,'@a\n";
    check(Key::Line, Format::Csv, "=A1,2\n-5\n+x\n@a\n", rows);
    check(two_columns(), Format::Csv, TABLE, "count,a,\"b,c\"\n1,\"x\ty\\\",\"\"\"q\"\"\n\"\n");
}

#[test]
fn every_format_holds_the_same_rows() {
    let rng = &mut Rng::with_seed(1);
    let keys = awkward_keys(rng, 2000);
    let lines = draw(rng, &keys, 4000);
    let text = save(rng, &lines);
    let job = Setup::tight(rng, text.len()).apply(&Job::new());
    let row = |key: &[u8], count: u64| [format!("{count}\t").as_bytes(), key, b"\n"].concat();
    let tsv = written(count(&job, &text), Format::Tsv);

    let mut visited = Vec::new();
    let visit = |key: &[u8], count| std::io::Write::write_all(&mut visited, &row(key, count));
    count(&job, &text).for_each(visit).unwrap();
    assert_same(&visited, &tsv, "for_each");

    let jsonl = written(count(&job, &text), Format::Jsonl);
    let parsed = serde_json::Deserializer::from_slice(&jsonl).into_iter::<Value>().flat_map(|it| {
        let value = it.unwrap();
        let key = match value["key"].as_str() {
            Some(text) => text.into(),
            None => BASE64_STANDARD.decode(value["key_base64"].as_str().unwrap()).unwrap(),
        };
        row(&key, value["count"].as_u64().unwrap())
    });
    assert_same(&parsed.collect::<Vec<_>>(), &tsv, "jsonl");

    for (format, text_again) in
        [(Format::Tsv, tsv.clone()), (Format::Uniq, written(count(&job, &text), Format::Uniq))]
    {
        let merged = count(&job.clone().counted(true), &text_again);
        assert_same(&written(merged, Format::Tsv), &tsv, &format!("{format:?} read back"));
    }
}
