//! The readers of files, streams and spools, fields and counts, and the engine's records and blocks,
//! against the model.

use bstr::ByteSlice;
use fastrand::Rng;
use hashfold::{Job, Key};
use hashfold_io::Size;

use crate::check::Case;
use crate::model::{Document, Parts, RANKINGS, Rules, commands, fields, one_part};
use crate::texts::pick;
use crate::{assert_refusal, tight_setup};

pub fn check(rng: &mut Rng, bytes: &[u8]) {
    if let Some(size) = bytes.to_str().ok().and_then(|text| text.parse::<Size>().ok()) {
        assert!(size.to_string().parse::<Size>().is_ok());
    }
    let delimiter = pick(rng, &[None, Some(','), Some('→')]);
    let numbers: Vec<_> = (0..rng.usize(1..=2)).map(|_| pick(rng, &[1, 2, 5, -1, -3])).collect();
    let by_fields = Job::new().key(Key::Fields(numbers.clone()));
    let (ignore_case, trim, skip_empty) = (rng.bool(), rng.bool(), rng.bool());
    let cleaning = Rules { ignore_case, trim, skip_empty, ..Rules::default() };

    let way = rng.u8(..6);
    let (job, rules) = match way {
        0 => (Job::new().raw(true), Rules::default()),
        1 => (Job::new(), Rules { zero_terminated: true, ..Rules::default() }),
        2 => (Job::new(), Rules::default()),
        3 => (Job::new(), cleaning),
        4 => (Job::new().counted(true).skip_bad(true), Rules::default()),
        _ => {
            let job = delimiter.into_iter().fold(by_fields, Job::delimiter);
            (job, Rules { blank_is_missing: true, ..cleaning })
        }
    };
    let document = |text: &[u8]| match way {
        0 => Document::raw(text, b'\n'),
        1 => Document::raw(text, 0),
        2 | 3 => Document::lines(text),
        4 => counted(text),
        _ => Document::keyed(text, |line| fields(line, delimiter, &numbers)),
    };
    // These are decoded first, which `compressed` sees to.
    let is_text = |text: &&[u8]| {
        let starts = [&b"\xff\xfe"[..], b"\xfe\xff", b"\x1f\x8b", b"BZh", b"\xfd7z", b"(\xb5"];
        !starts.iter().any(|start| text.starts_with(start))
            && text.get(2..4) != Some(b"M\x18")
            && text.get(2..4) != Some(b"L\x18")
    };
    let texts = [bytes, &bytes[bytes.len() / 2..]];
    if !texts.iter().all(is_text) {
        return;
    }
    let case = Case::new(job, rules, texts.map(document).into());
    let command = if way == 4 { pick(rng, &RANKINGS) } else { pick(rng, &commands(2)) };
    let mut setup = tight_setup(rng, bytes.len());
    setup.sources.retain(|&source| way != 4 || source != crate::setup::Source::Keys);
    setup.sources.push(crate::setup::Source::File);
    if let Err(error) = case.try_check(command, &setup) {
        let reasons = [
            "CR",
            "UTF-",
            "this is ",
            "no record has",
            "malformed",
            "past the limit",
            "whole number",
        ];
        assert_refusal(&error, &reasons);
    }
}

fn counted(text: &[u8]) -> Document {
    let split = |line: &[u8]| -> Option<(u64, Parts)> {
        let line = &line[line.find_not_byteset(" ")?..];
        let (digits, rest) = line.split_at(line.find_not_byteset("0123456789")?);
        let key = rest.strip_prefix(b" ").or(rest.strip_prefix(b"\t"))?;
        Some((digits.to_str().ok()?.parse().ok()?, one_part(key)))
    };
    let mut document = Document::lines(text);
    document.records.retain_mut(|record| {
        let found = split(record.parts[0].as_ref().unwrap());
        found.map(|found| (record.weight, record.parts) = found).is_some()
    });
    document
}
