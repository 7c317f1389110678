//! JSON Lines, arrays and values of several lines: against `serde_json`, and at every block size.

use bstr::ByteSlice;
use fastrand::Rng;
use hashfold::{Job, Key};
use serde_json::Value;

use crate::check::Case;
use crate::model::{BOM, Document, Parts, Rules, SORT, UNIQS, filled, locate};
use crate::setup::{MIB, Setup, Source};
use crate::texts::pick;
use crate::{assert_refusal, tight_setup};

const FIRST_LINE: &[u8] = br#"{"a":{"a":"x","b":"y","0":"z"},"b":"w"}"#;

pub fn check(rng: &mut Rng, bytes: &[u8]) {
    let paths = pick(rng, &[&["b"][..], &["a.b"], &["a.0"], &["b", "a.a"]]);
    let job = Job::new().key(Key::Json(paths.iter().map(|it| it.to_string()).collect()));
    let (job, setup) =
        (job.skip_bad(true), Setup { threads: 1, ..Setup::plain(MIB, Source::Pipe) });
    compare_block_sizes(rng, &job, bytes);
    compare_array(bytes, &setup);
    let members = |value: &Value| -> Vec<Option<Value>> {
        let member = |path: &&str| value.pointer(&format!("/{}", path.replace('.', "/"))).cloned();
        paths.iter().map(member).collect()
    };
    // The library keeps no value's spelling, and has limits that the format has not.
    let is_fair = |line: &&[u8]| match serde_json::from_slice::<Value>(line) {
        Ok(value) => members(&value)
            .iter()
            .flatten()
            .all(|it| it.is_string() || it.is_boolean() || it.is_null()),
        Err(error) => {
            let limits = ["surrogate", "hex escape", "out of range", "recursion", "unicode"];
            let is_ours =
                line.contains_str("NaN") || line.contains_str("Infinity") || line.starts_with(BOM);
            !line.trim().is_empty()
                && !is_ours
                && !limits.iter().any(|it| error.to_string().contains(it))
        }
    };
    // Two whole objects keep a malformed line from making a value with the next.
    let lines = bytes.split_str("\n").filter(is_fair).flat_map(|line| [line, b"{}", b"{}"]);
    let text = [FIRST_LINE].into_iter().chain(lines).collect::<Vec<_>>().join(&b'\n');

    let parse = |line: &[u8]| serde_json::from_slice::<Value>(line).ok();
    let parts = |line: &[u8]| -> Parts {
        let spell = |it: Value| it.as_str().map_or_else(|| it.to_string(), String::from).into();
        let found = members(&parse(line).unwrap_or_default());
        let parts = found.iter().map(|it| it.clone().filter(|it| !it.is_null()).map(spell));
        filled(parts.collect(), |part| found[part].is_some())
    };
    let mut document = Document::keyed(&text, parts);
    document.records.retain(|record| parse(&record.bytes).is_some());
    let rules = Rules { named: true, ..Rules::default() };
    Case::new(job, rules, vec![document]).check(locate(1), &setup);
}

fn compare_block_sizes(rng: &mut Rng, job: &Job, bytes: &[u8]) {
    let (case, command) = (Case::opaque(job, &[bytes]), pick(rng, &[locate(1), UNIQS[1], SORT]));
    let tight = Setup { sources: vec![Source::Pipe], ..tight_setup(rng, bytes.len()) };
    let whole = Setup { threads: 1, ..Setup::plain(MIB, Source::Pipe) };
    let [found, expected] = [tight, whole].map(|setup| {
        let run = case.run(command, &setup).inspect_err(|error| assert_refusal(error, &["in0"]));
        run.ok().map(|(output, stats)| (bstr::BString::new(output), stats.notices))
    });
    assert_eq!(found, expected);
}

/// If the bytes are the later elements of an array, all come out again.
fn compare_array(bytes: &[u8], setup: &Setup) {
    let text = [br#"[{"unused":0},"#, bytes, b"]"].concat();
    let Ok(expected) = serde_json::from_slice::<Value>(&text) else { return };
    let job = Job::new().key(Key::Json(vec!["unused".into()]));
    if !bytes.contains_str("unused") {
        let (output, _) = Case::opaque(&job, &[text]).succeed(UNIQS[1], setup);
        assert_eq!(serde_json::from_slice::<Value>(&output).unwrap(), expected);
    }
}
