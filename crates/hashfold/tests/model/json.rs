//! Keys from JSON Lines, with `serde_json` as the judge.

use fastrand::Rng;
use hashfold::{Job, Key};
use serde_json::Value;

use crate::check::{Case, fails, writes};
use crate::keys::any_rules;
use crate::model::*;
use crate::setup::{MIB, Setup, Source};
use crate::texts::*;

fn job(paths: &[&str]) -> Job {
    Job::new().key(Key::Json(paths.iter().map(|path| path.to_string()).collect()))
}

fn any_value(rng: &mut Rng, depth: usize) -> String {
    let space = pick(rng, &["", "", "", " ", "\t", " \r "]);
    let text = match rng.usize(..4 + depth * 2) {
        0 => pick(rng, &["null", "true", "false", "0", "-12", "1.5", "2E+3", "-0.1e-2"]).into(),
        1..4 => {
            let escapes = [r"\n", r"\t", r"\\", r#"\""#, r"\/", r"\b", r"\f", r"\r", r"\u0041"];
            let others = ["a", "A", " ", "é", r"\u00E9", r"\ud83d\ude00", "😀", r"\u0000", "{,:"];
            let text = jumble(rng, &[escapes, others].concat(), 3);
            format!("\"{}\"", String::from_utf8(text).unwrap())
        }
        4 => {
            let items: Vec<_> = (0..rng.usize(..3)).map(|_| any_value(rng, depth - 1)).collect();
            format!("[{space}{}]", items.join(","))
        }
        _ => {
            let member = |rng: &mut Rng| {
                let name = pick(rng, &["a", "a", r"\u0061", "b", "b", "ab", "0", ""]);
                format!("{space}\"{name}\"{space}:{}", any_value(rng, depth - 1))
            };
            let members: Vec<_> = (0..rng.usize(..4)).map(|_| member(rng)).collect();
            format!("{{{}{space}}}", members.join(","))
        }
    };
    format!("{space}{text}{space}")
}

fn mutate(rng: &mut Rng, text: &str) -> String {
    let mut characters: Vec<_> = text.chars().collect();
    let at = rng.usize(..characters.len());
    let other = pick(rng, b"{}[]\",:\\ 0-+.eEnu\t\x01\x0c") as char;
    match rng.u8(..4) {
        0 => characters.truncate(at),
        1 => drop(characters.remove(at)),
        2 => characters.insert(at, other),
        _ => characters[at] = other,
    }
    characters.into_iter().collect()
}

fn pointer(path: &str) -> String {
    format!("/{}", path.replace('.', "/"))
}

/// The member at `path`, unless there is none or it is null.
fn member<'v>(value: &'v Value, path: &str) -> Option<&'v Value> {
    value.pointer(&pointer(path)).filter(|value| !value.is_null())
}

/// Records, some malformed. `serde_json` does not keep a value's text, so records whose key it
/// would spell in another way are left out, as are those that only its limits make it refuse.
fn document(rng: &mut Rng, paths: &[&str], count: usize) -> (Document, u64) {
    let parts = |value: &Value| -> Parts {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let parts = paths.iter().map(|path| Some(text(member(value, path)?).into_bytes()));
        filled(parts.collect(), |part| value.pointer(&pointer(paths[part])).is_some())
    };
    let is_fair = |line: &String| match serde_json::from_str::<Value>(line) {
        Ok(value) => paths.iter().all(|path| {
            member(&value, path).is_none_or(|it| it.is_string() || it.is_boolean() || it.is_u64())
        }),
        Err(error) => {
            let limits = ["surrogate", "end of hex escape", "out of range"];
            !line.trim().is_empty() && !limits.iter().any(|it| error.to_string().contains(it))
        }
    };
    let any_line = |_| {
        let line = any_value(rng, 3);
        if rng.u8(..3) == 0 { mutate(rng, &line) } else { line }
    };
    let mut lines = vec![br#"{"a":{"a":"x","b":"y","0":"z"},"b":"w"}"#.to_vec()];
    for line in (0..count).map(any_line).filter(is_fair) {
        // Two whole objects keep a malformed line from making a value with the next.
        let guards = if serde_json::from_str::<Value>(&line).is_err() { 2 } else { 0 };
        lines.push(line.into_bytes());
        lines.extend(vec![b"{}".to_vec(); guards]);
    }

    let parse = |line: &[u8]| serde_json::from_slice::<Value>(line).ok();
    let mut document =
        Document::keyed(&save(rng, &lines), |line| parts(&parse(line).unwrap_or_default()));
    document.records.retain(|record| record.line == 1 || parse(&record.bytes).is_some());
    let bad = lines.len() - document.records.len();
    (document, bad as u64)
}

const PATHS: [&[&str]; 4] = [&["b"], &["a.b"], &["a.0"], &["b", "a.a"]];

#[test]
fn records_are_accepted_and_read_as_serde_json_does() {
    for_seeds(0..8, |rng| {
        let paths = pick(rng, &PATHS);
        let (document, bad) = document(rng, paths, 5000);
        let rules = Rules { named: true, blank_is_missing: true, ..Rules::default() };
        let case = Case::new(job(paths).skip_bad(true), rules, vec![document]);
        for command in [SORT, locate(1)] {
            assert_eq!(case.check(command, &Setup::plain(4 * MIB, Source::File)).bad_records, bad);
        }
    });
}

#[test]
fn members_match_the_model() {
    for_seeds(100..108, |rng| {
        let paths = pick(rng, &PATHS);
        let documents = vec![document(rng, paths, 500).0, document(rng, paths, 500).0];
        let rules = Rules { named: true, blank_is_missing: true, ..any_rules(rng) };
        // An iterator would give only the records that are well formed.
        let case = Case::new(job(paths).skip_bad(true), rules, documents);
        for command in commands(2) {
            case.check(command, &Setup::any(rng, case.bytes()).without_keys());
        }
    });
}

/// Objects with white space of any kind between their tokens, and each one's parts.
fn spread_values(rng: &mut Rng, count: usize) -> Vec<(Vec<u8>, Parts)> {
    let value = |_| {
        let key =
            pick(rng, &["a", "b", "", r#"],\"{"#, r"\\"]).to_owned() + &"x".repeat(rng.usize(..3));
        let tokens = [
            "{",
            r#""a""#,
            ":",
            "[",
            "{",
            "}",
            ",",
            "1",
            "]",
            ",",
            r#""b""#,
            ":",
            &format!("\"{key}\""),
        ];
        let spaces = pick(rng, &[&[""][..], &["", "", " ", "\n", "\r\n\t", "\n\n  "]]);
        let text: String =
            tokens.iter().flat_map(|token| [*token, pick(rng, spaces)]).chain(["}"]).collect();
        let key: String = serde_json::from_str(tokens[12]).unwrap();
        (text.into_bytes(), one_part(key.as_bytes()))
    };
    (0..count).map(value).collect()
}

/// With `is_array`, a record is written after a comma, and the array's brackets are left to the caller.
fn spread_document(rng: &mut Rng, is_array: bool) -> Document {
    let count = pick(rng, &[1, 5, 400]);
    let (mut bytes, mut records) =
        (if is_array { b"\n[".to_vec() } else { Vec::new() }, Vec::new());
    for (index, (text, parts)) in spread_values(rng, count).into_iter().enumerate() {
        let (before, after): (&[u8], &[u8]) = match is_array {
            true => (pick(rng, &[&b""[..], b" ", b"\n"]), b""),
            false => (b"", pick(rng, &[&b"\n"[..], b" \r\n"])),
        };
        bytes.extend([&b","[..usize::from(is_array && index > 0)], before].concat());
        let line = bytes.iter().filter(|&&byte| byte == b'\n').count() + 1;
        bytes.extend([&text, after].concat());
        let written = [&b","[..usize::from(is_array)], before, &text, after].concat();
        records.push(Record { bytes: written, line, parts, weight: 1 });
    }
    bytes.extend(if is_array { pick(rng, &[&b"]"[..], b"\n]\n"]) } else { b"" });
    Document { bytes, heading: b"["[..usize::from(is_array)].to_vec(), records }
}

#[test]
fn arrays_and_values_of_several_lines_match_the_model() {
    for_seeds(200..212, |rng| {
        let is_array = rng.bool();
        let documents = vec![spread_document(rng, is_array), spread_document(rng, is_array)];
        let rules = Rules { named: true, blank_is_missing: true, ..any_rules(rng) };
        let case = Case::new(job(&["b"]), rules, documents);
        for command in commands(2) {
            let setup = Setup::any(rng, case.bytes()).without_keys();
            // Each part of a cluster is an array of its own.
            case.check(command, &Setup { stages: setup.stages.filter(|_| !is_array), ..setup });
        }
    });
}

#[test]
fn jumbled_json_reads_the_same_at_every_block_size() {
    for_seeds(300..340, |rng| {
        let pieces = [
            "{\"b\":1}\n",
            "{\"b\":2}\n",
            "{",
            "{\n",
            "}",
            "[",
            "]",
            "\"b\":",
            "3",
            ",",
            "\n",
            " ",
            "\"",
        ];
        let start = pick(rng, &["{\n\"b\":0}\n", "[{\"b\":0},"]);
        let text =
            [start.as_bytes(), &jumble(rng, &pieces, 30), "{\"b\":4}\n".repeat(20).as_bytes()]
                .concat();
        let (job, command) = (job(&["b"]).skip_bad(true), pick(rng, &[locate(1), UNIQS[1], SORT]));
        let case = Case::opaque(&job, &[&text]);
        let [whole, cut] = [None, Some(rng.usize(1..40))].map(|block_bytes| {
            let run = case.run(command, &Setup { block_bytes, ..Setup::plain(MIB, Source::Pipe) });
            run.map(|(output, stats)| (output, stats.bad_records))
                .map_err(|error| error.to_string())
        });
        assert_eq!(whole, cut);
    });
}

#[test]
fn anything_but_a_string_is_its_own_text() {
    let text = "{\"a\":1.0}\n{\"a\": [1, {}] }\n{\"a\":1e999}\n\n{\"a\":null}\n";
    let stats = writes(&job(&["a"]), COUNT, &[text], "1\t1.0\n1\t1e999\n1\t[1, {}]\n");
    assert_eq!(stats.keyless_records, 1);
    writes(&job(&[r"a\.b"]).weight("n"), COUNT, &[r#"{"a.b":"x","n":7}"#], "7\tx\n");
}

#[test]
fn lone_surrogates_and_invalid_utf8_keep_keys_apart() {
    let text = b"{\"a\":\"\\ud800\"}\n{\"a\":\"\\udc01\"}\n{\"a\":\"\xe9\"}\n";
    writes(&job(&["a"]), COUNT, &[text], b"1\t\xe9\n1\t\xed\xa0\x80\n1\t\xed\xb0\x81\n");
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| format!("{{\"a\":1,\"b\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
    writes(&job(&["a"]), COUNT, &[nested(255)], "1\t1\n");
    for depth in [256, 2000] {
        fails(&job(&["a"]), COUNT, &[nested(depth)], "in0:1: this JSON nests deeper");
    }
}
