//! The parallel decoders against the text that was packed.

use std::io::{self, Read, Write};

use fastrand::Rng;

use super::{Peek, sniff};

fn decoded(stored: &[u8], allowed: usize, threads: usize) -> io::Result<Vec<u8>> {
    let (compression, mut text) = (sniff::compression(stored).unwrap(), Vec::new());
    let mut source = Peek::new(Box::new(stored));
    source.head(b'\n')?;
    compression.decoder(source, allowed, threads)?.read_to_end(&mut text).map(|_| text)
}

/// Words, noise, long runs, and text that repeats itself exactly.
fn text(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut text = Vec::new();
    while text.len() < len {
        let piece = rng.usize(..150_000).min(len);
        match rng.u8(..4) {
            0 => text.extend((0..piece).map(|_| rng.u8(..))),
            1 => (0..piece / 60).for_each(|_| text.extend(vec![rng.u8(..3); rng.usize(..300)])),
            2 => text.extend(b"abc".repeat(piece)),
            _ => (0..piece / 6).for_each(|_| write!(text, "w{} ", rng.u16(..900)).unwrap()),
        }
    }
    text
}

fn bzip2(text: &[u8]) -> Vec<u8> {
    let mut stored = Vec::new();
    ::bzip2::read::BzEncoder::new(text, ::bzip2::Compression::fast())
        .read_to_end(&mut stored)
        .unwrap();
    stored
}

fn bgzf(text: &[u8]) -> Vec<u8> {
    let member = |text: &[u8]| {
        let header = flate2::GzBuilder::new().extra(*b"BC\x02\0\0\0");
        let mut encoder = header.write(Vec::new(), flate2::Compression::fast());
        let mut member = encoder.write_all(text).and_then(|()| encoder.finish()).unwrap();
        let len = member.len() as u16 - 1;
        member[16..18].copy_from_slice(&len.to_le_bytes());
        member
    };
    text.chunks(50_000).chain([&[][..]]).flat_map(member).collect()
}

fn zstd(text: &[u8]) -> Vec<u8> {
    let frame = |text: &[u8]| {
        let mut encoder = zstd::Encoder::new(b"\x50\x2a\x4d\x18\x01\0\0\0!".to_vec(), 1).unwrap();
        encoder.include_checksum(true).and_then(|()| encoder.write_all(text)).unwrap();
        encoder.finish().unwrap()
    };
    text.chunks(200_000).chain([&[][..]]).flat_map(frame).collect()
}

fn xz(text: &[u8]) -> Vec<u8> {
    let mut builder = liblzma::stream::MtStreamBuilder::new();
    let stream = builder.threads(1).block_size(100_000).preset(0).encoder().unwrap();
    let mut stored = Vec::new();
    liblzma::read::XzEncoder::new_stream(text, stream).read_to_end(&mut stored).unwrap();
    stored
}

#[test]
fn any_threads_give_the_text_and_find_damage() {
    for (seed, pack) in (0..6).flat_map(|seed| [bzip2, bgzf, zstd, xz].map(|pack| (seed, pack))) {
        let rng = &mut Rng::with_seed(seed);
        let texts = [text(rng, 500_000), Vec::new(), b"ab".repeat(5000), text(rng, 100)];
        let mut stored = texts.each_ref().map(|text| pack(text)).concat();
        let (allowed, threads) =
            (rng.choice([12 << 20, 40 << 20, 1 << 30]).unwrap(), seed as usize);
        assert!(decoded(&stored, allowed, threads).unwrap() == texts.concat(), "seed {seed}");
        assert!(decoded(&stored[..stored.len() - 5], allowed, threads).is_err(), "seed {seed}");
        let damaged = rng.usize(100..stored.len() / 2);
        stored[damaged] ^= 4;
        assert!(decoded(&stored, allowed, threads).is_err(), "seed {seed}");
    }
}

#[test]
fn text_too_large_for_a_helper_is_read_all_the_same() {
    let zeros = vec![0; 20 << 20];
    let mut encoder = zstd::Encoder::new(zstd(b"first\n"), 1).unwrap();
    let stored = encoder.write_all(&zeros).and_then(|()| encoder.finish()).unwrap();
    let found = decoded(&[stored, zstd(b"last\n")].concat(), 40 << 20, 2).unwrap();
    assert!(found == [b"first\n", &zeros[..], b"last\n"].concat());
    assert!(decoded(&bzip2(&zeros), 1 << 30, 2).unwrap() == zeros);
}

/// A block lists the bytes that it uses as bitmaps, so the choice of bytes can spell a mark.
#[test]
fn a_mark_within_a_bzip2_block_does_not_end_it() {
    for mark in [0x3141_5926_5359u64, 0x1772_4538_5090] {
        let used = (0..48).filter(|bit| mark << bit >> 47 & 1 == 1);
        let alphabet: Vec<u8> = used.map(|bit| b'A' - 1 + bit as u8).collect();
        // No byte comes twice in a row, as the length of a run would be a further byte.
        let text: Vec<u8> = (0..250_000).map(|it: usize| alphabet[it % alphabet.len()]).collect();
        assert!(decoded(&bzip2(&text), 1 << 30, 3).unwrap() == text);
    }
}

#[test]
fn bgzf_without_its_end_marker_is_cut_short() {
    let text = text(&mut Rng::with_seed(1), 400_000);
    let whole = bgzf(&text);
    let cut = &whole[..whole.len() - bgzf(b"").len()];
    let mut gzip = flate2::write::GzEncoder::new(cut.to_vec(), flate2::Compression::fast());
    let followed = gzip.write_all(b"more").and_then(|()| gzip.finish()).unwrap();
    for threads in [1, 3] {
        for stored in [cut, &[cut, &[0; 100]].concat()] {
            let error = decoded(stored, 1 << 30, threads).unwrap_err();
            assert!(error.to_string().contains("end marker"), "{error}");
        }
        assert!(decoded(&[&whole[..], &[0; 100]].concat(), 1 << 30, threads).unwrap() == text);
        assert!(decoded(&followed, 1 << 30, threads).unwrap().ends_with(b"more"));
    }
}
