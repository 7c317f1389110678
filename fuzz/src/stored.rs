//! Spill frames and a cluster's runs: they read back whole, and damage never gives other bytes.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use fastrand::Rng;
use hashfold_cluster::{JobPlan, KeyRange, Stage, Task};
use hashfold_engine::store::{Chain, Compress, Cursor};
use hashfold_engine::{Context, Plan};
use hashfold_io::storage::Location;

use crate::setup::MIB;
use crate::texts::pick;

pub fn check(rng: &mut Rng, bytes: &[u8]) {
    // A line's first byte says how often it is repeated, so that some span many frames.
    let repeated = |line: &[u8]| match line {
        [times @ 0xf0..=0xff, rest @ ..] => rest[..rest.len().min(5)].repeat(1 << (times - 0xf0)),
        _ => line.to_vec(),
    };
    let mut records: Vec<_> = bytes.split(|&byte| byte == b'\n').take(40).map(repeated).collect();
    let damage = if rng.bool() { &bytes[..bytes.len().min(rng.usize(1..12))] } else { &[] };
    let folder = tempfile::tempdir().unwrap();
    if rng.bool() {
        check_chain(rng, &records, damage, folder.path());
    } else {
        records.sort();
        check_run(rng, &records, damage, folder.path());
    }
}

/// Cuts the file, or writes `bytes` somewhere in it.
fn spoil(path: &Path, bytes: &[u8], rng: &mut Rng) {
    let file = File::options().write(true).open(path).unwrap();
    let place = rng.u64(..file.metadata().unwrap().len());
    if rng.u8(..4) == 0 { file.set_len(place) } else { file.write_all_at(bytes, place) }.unwrap();
}

fn check_chain(rng: &mut Rng, parts: &[Vec<u8>], damage: &[u8], folder: &Path) {
    let plan = Plan {
        held_bytes: pick(rng, &[0, 1024, 4096]),
        run_block_bytes: pick(rng, &[512, 32 << 10]),
        compress: pick(rng, &[Compress::Never, Compress::Always]),
        ..Plan::new(MIB, 0, 1).unwrap()
    };
    let mut chain = Chain::new(&Context::new(plan, folder.into()));
    for some in parts.chunks(rng.usize(1..4)) {
        chain.append(&some.iter().map(Vec::as_slice).collect::<Vec<_>>()).unwrap();
    }
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    let is_spill = |path: &_| fs::read_link(path).is_ok_and(|file| file.starts_with(folder));
    let files: Vec<_> = descriptors.filter(is_spill).collect();
    if let Some(file) = rng.choice(&files).filter(|_| !damage.is_empty()) {
        spoil(file, damage, rng);
    }

    let (expected, mut cursor) = (parts.concat(), Cursor::default());
    for expected in expected.chunks(pick(rng, &[7, 512, 5000, MIB]).max(expected.len() / 500)) {
        let mut found = vec![0; expected.len()];
        if let Err(error) = chain.consume(&mut cursor, &mut found) {
            return assert!(!damage.is_empty() && error.to_string().contains("damaged"), "{error}");
        }
        assert!(found == expected);
    }
    assert!(chain.read(&mut cursor, &mut [0]).is_err());
}

fn check_run(rng: &mut Rng, keys: &[Vec<u8>], damage: &[u8], folder: &Path) {
    let stages = vec![(Stage::Scatter, 1)];
    let mut job = JobPlan::new(Vec::new(), folder.into(), None, stages, Vec::new()).unwrap();
    job.id = rng.u64(..);
    let folder = &folder.join("work");
    let work = Location::new(folder);
    job.begin(&work).unwrap();
    let task = Task::new(&job, &work, Stage::Scatter, 0).unwrap();
    let mut writer = task.create_run().unwrap();
    keys.iter().for_each(|key| writer.push(&[], key, &key[key.len() / 2..]).unwrap());
    writer.finish(&keys.len()).unwrap();
    if !damage.is_empty() {
        spoil(&folder.join("scatter-00000"), damage, rng);
    }

    let section =
        rng.choice(keys).and_then(|key| key.first()).filter(|&&it| it < 255 && rng.bool());
    let range = section.map_or(KeyRange::all(false), |&section| KeyRange::section(section));
    let mut expected = keys.iter().filter(|key| section.is_none() || key.first() == section);
    let read = task.own_scattered_run().and_then(|run| {
        assert_eq!(run.receipt::<usize>()?, keys.len());
        run.read(&range, |record| {
            let key = expected.next().unwrap();
            assert!(record.key.bytes() == key && record.tail.bytes() == &key[key.len() / 2..]);
            Ok(())
        })
    });
    match read {
        Ok(()) => assert!(expected.next().is_none()),
        Err(error) => assert!(!damage.is_empty() && task.run_to_redo().is_some(), "{error}"),
    }
}
