//! Telling formats apart, the members and frames of compressed streams, and encodings.

use std::io::{Read, Write};

use bstr::{BString, ByteSlice};
use fastrand::Rng;
use hashfold::{Job, Result};

use crate::assert_refusal;
use crate::check::Case;
use crate::model::{Command, SORT};
use crate::setup::{MIB, Setup, Source};
use crate::texts::pick;

const MAGICS: [&[u8]; 13] = [
    b"",
    b"\x1f\x8b\x08",
    b"\x28\xb5\x2f\xfd",
    b"\x04\x22\x4d\x18",
    b"\x02\x21\x4c\x18",
    b"\x50\x2a\x4d\x18",
    b"\xfd7zXZ\0",
    b"BZh11AY&SY",
    // Formats that are refused only after a look at what follows.
    b"\x78\x9c",
    b"ORC",
    b"\xff\xff\xff\xff\x70\0\0\0",
    b"\0\0\0\x20\0\0\0",
    b"\0\x04\0\0\0\0",
];

pub fn check(rng: &mut Rng, bytes: &[u8]) {
    match rng.u8(..5) {
        0 => check_members(rng, bytes),
        1 => check_encoding(rng, bytes),
        2 => check_damaged_bzip2(rng, bytes),
        _ => drop(read(&Job::new(), &[pick(rng, &MAGICS), bytes].concat(), rng, SORT)),
    }
}

fn read(job: &Job, stored: &[u8], rng: &mut Rng, command: Command) -> Result<BString> {
    let source = pick(rng, &[Source::File, Source::Pipe]);
    let setup = Setup { threads: rng.usize(1..=2), ..Setup::plain(200 * MIB, source) };
    let ran = Case::opaque(job, &[stored]).run(command, &setup);
    ran.map(|(output, _)| output.into()).inspect_err(|error| assert_refusal(error, &["in0"]))
}

/// Members that were packed apart read as one text, and one that is cut is an error.
fn check_members(rng: &mut Rng, bytes: &[u8]) {
    let (job, text) = (Job::new().raw(true), [b"first line\n", bytes].concat());
    let Ok(expected) = read(&job, &text, rng, SORT) else { return };
    let (format, mut stored, mut last_start) = (rng.u8(..4), Vec::new(), 0);
    for member in text.split_inclusive(|&byte| byte == b'|').take(8) {
        if format == 3 && rng.bool() {
            stored.extend([MAGICS[5], &[2, 0, 0, 0], b"no"].concat());
        }
        last_start = stored.len();
        stored.extend(pack(format, member, rng));
    }
    if text.find_iter("|").count() < 8 {
        match read(&job, &stored, rng, SORT) {
            Ok(found) => assert_eq!(found, expected),
            Err(error) => assert_refusal(&error, &["tar archive"]),
        }
    }
    // The first bytes tell the format, and a legacy frame may end after its magic.
    let least = last_start + if last_start == 0 { 10 } else { 5 };
    stored.truncate(rng.usize(least..stored.len()));
    assert!(read(&job, &stored, rng, SORT).is_err(), "{:?}", stored.as_bstr());
}

/// A file with a changed bit is refused, or else reads as the library reads it.
fn check_damaged_bzip2(rng: &mut Rng, bytes: &[u8]) {
    let (job, mut stored) =
        (Job::new().raw(true), pack(1, &[b"first line\n", bytes].concat(), rng));
    let place = rng.usize(10..stored.len());
    stored[place] ^= 1 << rng.u8(..8);
    let mut text = Vec::new();
    let expected = bzip2::read::BzDecoder::new(&stored[..]).read_to_end(&mut text).ok();
    let expected = expected.and_then(|_| read(&job, &text, rng, SORT).ok());
    assert_eq!(read(&job, &stored, rng, SORT).ok(), expected);
}

fn pack(format: u8, text: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut stored = Vec::new();
    match (format, rng.u8(..12)) {
        (0, _) => {
            flate2::write::GzEncoder::new(&mut stored, flate2::Compression::fast()).write_all(text)
        }
        (1, _) => {
            bzip2::write::BzEncoder::new(&mut stored, bzip2::Compression::fast()).write_all(text)
        }
        (2, _) => liblzma::write::XzEncoder::new(&mut stored, 0).write_all(text),
        (_, 0) => {
            let block = lz4_flex::block::compress(text);
            stored.write_all(&[MAGICS[4], &(block.len() as u32).to_le_bytes(), &block].concat())
        }
        (_, 1..5) => lz4_flex::frame::FrameEncoder::new(&mut stored).auto_finish().write_all(text),
        _ => stored.write_all(&zstd::bulk::compress(text, 1).unwrap()),
    }
    .unwrap();
    stored
}

fn check_encoding(rng: &mut Rng, bytes: &[u8]) {
    let label =
        pick(rng, &["utf-16le", "utf-16be", "shift_jis", "gb18030", "iso-2022-jp", "utf-8"]);
    let encoding = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap();
    let start: &[u8] = match label {
        "utf-16le" => b"a\0\n\0",
        "utf-16be" => b"\0a\0\n",
        _ => b"a\n",
    };
    let stored = [start, bytes].concat();
    let found = read(&Job::new().encoding(label), &stored, rng, SORT);
    let text = encoding.decode_without_bom_handling_and_without_replacement(&stored);
    match (found, text.map(|text| read(&Job::new().encoding("utf-8"), text.as_bytes(), rng, SORT)))
    {
        (Ok(found), Some(Ok(expected))) => assert_eq!(found, expected),
        (Ok(found), None) => panic!("invalid text was read as {found:?}"),
        (Err(error), Some(Ok(_))) | (Ok(_), Some(Err(error))) => {
            assert_refusal(&error, &["this is a"])
        }
        (Err(_), _) => {}
    }
}
