//! Spill frames and a cluster's shuffle files: they read back whole, and damage never gives other bytes.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use fastrand::Rng;
use hashfold::{ErrorKind, Inputs, Job, Spec};
use hashfold_engine::store::{Chain, Compress, Cursor};
use hashfold_engine::{Context, Plan};

use crate::model::{COUNT, SORT, UNIQ};
use crate::setup::{MIB, Stages};
use crate::staged;
use crate::texts::pick;

pub fn check(rng: &mut Rng, bytes: &[u8]) {
    // A line's first byte says how often it is repeated, so that some span many frames.
    let repeated = |line: &[u8]| match line {
        [times @ 0xf0..=0xff, rest @ ..] => rest[..rest.len().min(5)].repeat(1 << (times - 0xf0)),
        _ => line.to_vec(),
    };
    let records: Vec<_> = bytes.split(|&byte| byte == b'\n').take(40).map(repeated).collect();
    let damage = if rng.bool() { &bytes[..bytes.len().min(rng.usize(1..12))] } else { &[] };
    let folder = tempfile::tempdir().unwrap();
    if rng.bool() {
        check_chain(rng, &records, damage, folder.path());
    } else {
        check_shuffle(rng, &records, damage, folder.path());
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
    let mut chain = Chain::new(
        &Context::new(plan, folder.into(), Default::default(), Default::default()).unwrap(),
    );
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

fn check_shuffle(rng: &mut Rng, records: &[Vec<u8>], damage: &[u8], folder: &Path) {
    let (input, job) = (folder.join("in"), Job::new().raw(true).memory(64 * MIB).threads(1));
    // The first line keeps the bytes from passing for another format.
    fs::write(&input, [b"a plain first line\n".repeat(60), records.join(&b'\n')].concat()).unwrap();
    let (command, mut expected) = (pick(rng, &[COUNT, UNIQ, SORT]), Vec::new());
    job.run(command, Inputs::paths([&input]), &mut expected).unwrap();

    let stages = Stages { split_size: pick(rng, &[1200, 50_000]), partitions: rng.usize(1..4) };
    let mut stages_left = if damage.is_empty() { 0 } else { rng.usize(2..4) };
    let staged = staged::run(&Spec::new(command, job), &[input], stages, |work| {
        stages_left = stages_left.wrapping_sub(1);
        if stages_left == 0 {
            let files = fs::read_dir(work).unwrap().map(|entry| entry.unwrap().path());
            let mut files: Vec<_> = files.filter(|file| !file.ends_with("plan.json")).collect();
            files.sort();
            spoil(rng.choice(&files).unwrap(), damage, rng);
        }
    });
    match staged {
        Ok((parts, _)) => assert!(parts.concat() == expected),
        Err(error) => {
            let asks_again =
                error.kind() == ErrorKind::Resources && error.to_string().ends_with("again");
            assert!(!damage.is_empty() && asks_again, "{error}");
        }
    }
}
