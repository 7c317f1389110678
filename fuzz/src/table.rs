//! Headers and rows: the same at every block size, and as the `csv` crate reads them.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use fastrand::Rng;
use hashfold::{Inputs, Job, Key};

use crate::check::Case;
use crate::model::{BOM, COUNT, SORT, UNIQS, locate};
use crate::setup::{MIB, Setup, Source};
use crate::texts::pick;
use crate::{assert_refusal, tight_setup};

pub fn check(rng: &mut Rng, bytes: &[u8]) {
    let header =
        pick(rng, &["n,k,m\n", "k\tn\r\n", "k\n", "Title\n", "#Fields: n k\n", "# note\n", ""]);
    let text = [header.as_bytes(), bytes].concat();
    let job = Job::new().key(Key::Columns(vec!["k".into()]));
    if header.contains(',') && rng.bool() {
        return compare_with_library(&job, &text);
    }
    let job = match rng.u8(..6) {
        0 => job.csv(true).key(Key::Line),
        1 => job.csv(true).no_header(rng.bool()).key(Key::Fields(vec![2, -1])),
        2 => job.header_line(rng.u64(1..4)),
        _ => job,
    };
    let job = if rng.u8(..3) == 0 { job.escape('\\') } else { job };
    let case = Case::opaque(&job.skip_bad(rng.bool()), &[&text]);
    let command = pick(rng, &[COUNT, UNIQS[0], UNIQS[1], SORT, locate(1)]);
    let tight = Setup { sources: vec![Source::Pipe], ..tight_setup(rng, text.len()) };
    let whole = Setup { threads: 1, ..Setup::plain(MIB, Source::Pipe) };
    let [found, expected] = [tight, whole].map(|setup| match case.run(command, &setup) {
        Ok((output, stats)) => Some((bstr::BString::new(output), stats.notices)),
        Err(error) => {
            assert_refusal(&error, &["in0"]);
            None
        }
    });
    assert_eq!(found, expected);
}

fn compare_with_library(job: &Job, text: &[u8]) {
    let Ok(ranking) =
        job.clone().header_line(1).memory(MIB).threads(1).count(Inputs::new().reader("", text))
    else {
        return;
    };
    // The library ends a row at a lone CR too, and keeps blank rows, marks, repeated headers and
    // the spaces around quotes.
    let has_ours = [&b"\r"[..], b" \"", b"\" ", BOM, b"k", b"K"]
        .iter()
        .any(|it| text[6..].replace("\r\n", "").contains_str(it));
    if has_ours {
        return;
    }
    let (mut found, mut expected) = (BTreeMap::new(), BTreeMap::new());
    let add = |counts: &mut BTreeMap<_, u64>, key: Vec<u8>, count| {
        *counts.entry(bstr::BString::new(key.replace(" ", ""))).or_default() += count;
    };
    ranking
        .for_each(|key, count| {
            add(&mut found, key.to_vec(), count);
            Ok(())
        })
        .unwrap();
    for row in csv::ReaderBuilder::new().flexible(true).from_reader(text).byte_records() {
        let escapes = [("\\", r"\\"), ("\t", r"\t"), ("\n", r"\n"), ("\r", r"\r")];
        let cell = row.unwrap().get(1).unwrap_or_default().to_vec();
        add(&mut expected, escapes.iter().fold(cell, |cell, it| cell.replace(it.0, it.1)), 1);
    }
    for counts in [&mut found, &mut expected] {
        counts.retain(|key, _| !key.replace(r"\t", "").is_empty());
    }
    assert_eq!(found, expected);
}
