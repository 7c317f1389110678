//! JSON Lines, against `serde_json`.

use bstr::ByteSlice;
use fastrand::Rng;
use hashfold::{Job, Key};
use serde_json::Value;

use crate::check::Case;
use crate::model::{Command, Document, Parts, Rules};
use crate::setup::{MIB, Setup, Source};
use crate::texts::pick;

const FIRST_LINE: &[u8] = br#"{"a":{"a":"x","b":"y","0":"z"},"b":"w"}"#;

pub fn check(rng: &mut Rng, bytes: &[u8]) {
    let paths = pick(rng, &[&["b"][..], &["a.b"], &["a.0"], &["b", "a.a"]]);
    let job = Job::new().key(Key::Json(paths.iter().map(|it| it.to_string()).collect()));
    let (job, setup) =
        (job.skip_bad(true), Setup { threads: 1, ..Setup::plain(MIB, Source::Pipe) });
    let members = |value: &Value| -> Option<Vec<Value>> {
        let member = |path: &&str| value.pointer(&format!("/{}", path.replace('.', "/"))).cloned();
        paths.iter().map(|path| member(path).filter(|it| !it.is_null())).collect()
    };
    // The library keeps no value's spelling, and has limits that the format has not.
    let is_fair = |line: &&[u8]| match serde_json::from_slice::<Value>(line) {
        Ok(value) => members(&value).iter().flatten().all(|it| it.is_string() || it.is_boolean()),
        Err(error) => {
            let limits = ["surrogate", "hex escape", "out of range", "recursion", "unicode"];
            !line.trim().is_empty() && !limits.iter().any(|it| error.to_string().contains(it))
        }
    };
    let (fair, others): (Vec<_>, Vec<_>) = bytes.split_str("\n").partition(is_fair);
    let text = |lines: Vec<&[u8]>| [vec![FIRST_LINE], lines].concat().join(&b'\n');
    if others.iter().any(|line| !line.is_empty()) {
        Case::opaque(&job, &[text(others)]).succeed(Command::Locate(1), &setup);
    }

    let parse = |line: &[u8]| serde_json::from_slice::<Value>(line).ok();
    let parts = |line: &[u8]| -> Parts {
        let spell = |it: Value| it.as_str().map_or_else(|| it.to_string(), String::from).into();
        Some(members(&parse(line)?)?.into_iter().map(spell).collect())
    };
    let mut document = Document::keyed(&text(fair), parts);
    document.records.retain(|record| parse(&record.bytes).is_some());
    let rules = Rules { named: true, ..Rules::default() };
    Case::new(job, rules, vec![document]).check(Command::Locate(1), &setup);
}
