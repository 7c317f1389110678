//! Compressed input, and the archives that are refused.

use std::io::{self, ErrorKind, Read, Write};

use hashfold::{Inputs, Job};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use crate::harness::{COMMANDS, Dir, run, urls};

pub type Compress = fn(&[u8]) -> Vec<u8>;

/// Each with the bytes that it takes to tell the format.
pub const FORMATS: [(&str, Compress, usize); 5] =
    [("gz", gzip, 3), ("zst", zstd, 4), ("bz2", bzip2, 10), ("xz", xz, 6), ("lz4", lz4, 4)];
const SKIPPABLE: &[u8] = b"\x53\x2a\x4d\x18\x03\0\0\0a\nb";

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn gzip(text: &[u8]) -> Vec<u8> {
    all_of(flate2::read::GzEncoder::new(text, flate2::Compression::fast()))
}

/// It does not state its size, so a decoder must provide for the whole window.
fn zstd_with_window(text: &[u8], log: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).and_then(|()| encoder.window_log(log)).unwrap();
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &[u8]) -> Vec<u8> {
    zstd_with_window(text, 21)
}

fn bzip2(text: &[u8]) -> Vec<u8> {
    all_of(bzip2::read::BzEncoder::new(text, bzip2::Compression::best()))
}

fn xz(text: &[u8]) -> Vec<u8> {
    all_of(liblzma::read::XzEncoder::new(text, 1))
}

fn lz4(text: &[u8]) -> Vec<u8> {
    let info = FrameInfo::new().block_size(BlockSize::Max1MB).block_mode(BlockMode::Linked);
    let mut encoder = FrameEncoder::with_frame_info(info.content_checksum(true), Vec::new());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

/// What `lz4 -l` writes.
pub fn legacy_lz4(text: &[u8]) -> Vec<u8> {
    let block = lz4_flex::block::compress(text);
    [&b"\x02\x21\x4c\x18"[..], &(block.len() as u32).to_le_bytes(), &block].concat()
}

#[test]
fn formats_are_told_by_their_bytes_in_files_and_pipes() {
    let text = urls(1, 8000);
    let dir = Dir::with("plain", &text);
    let expected = dir.sh("hashfold count plain").bytes();
    for (_, compress, _) in FORMATS {
        dir.write("f", compress(text.as_bytes()));
        for script in ["hashfold count f", "hashfold count <f", "cat f | hashfold count --raw"] {
            dir.sh(script).gives(&expected);
        }
    }
}

#[test]
fn a_pipe_may_give_a_byte_at_a_time() {
    for (_, compress, _) in FORMATS {
        let slowly = "for i in $(seq 12); do dd bs=1 count=1 2>/dev/null; sleep 0.01; done; cat";
        let dir = Dir::with("f", compress(b"b\na\n"));
        dir.sh(&format!("({slowly}) <f | hashfold sort")).gives("a\nb\n");
    }
}

#[test]
fn a_name_or_a_likeness_does_not_make_text_compressed() {
    Dir::with("f.gz", "a\n").sh("hashfold uniq f.gz").gives("a\n");
    for text in ["BZh9 is a word\n", "PK\n", "PAR1\nPAR1\n"] {
        run("sort", text).gives(text);
    }
}

#[test]
fn every_command_reads_compressed_files_past_the_budget() {
    let plain = Dir::with_large_inputs();
    let dir =
        Dir::with("a", gzip(&plain.read("a"))).and("b", zstd_with_window(&plain.read("b"), 16));
    for command in COMMANDS {
        let expected = plain.sh(&format!("hashfold {command} a b")).bytes();
        dir.sh(&format!("hashfold {command} -m 2M a b")).gives(expected);
    }
}

#[test]
fn every_member_is_read() {
    for (_, compress, _) in FORMATS {
        let members = ["", "a\nte", "", "a\n", "b"].map(|text| compress(text.as_bytes()));
        let dir = Dir::with("f", members.concat());
        dir.sh("hashfold uniq f; cat f | hashfold uniq").gives("a\ntea\nb\n".repeat(2));
    }
}

#[test]
fn every_legacy_lz4_member_is_read() {
    let members = [legacy_lz4(b"a\n"), legacy_lz4(b""), legacy_lz4(b"b\n"), lz4(b"c\n")];
    run("uniq", members.concat()).gives("a\nb\nc\n");
    for len in 5..members[0].len() {
        run("uniq", &members[0][..len]).fails(&["cut short"]);
    }
}

#[test]
fn skippable_frames_are_skipped() {
    for compress in [zstd, lz4] {
        let frames =
            [SKIPPABLE, &compress(b"x\n"), SKIPPABLE, &compress(b"y\n"), SKIPPABLE].concat();
        run("uniq", &frames).gives("x\ny\n");
        run("uniq", &frames[..frames.len() - 1]).fails(&["cut short"]);
    }
}

#[test]
fn zeros_after_the_end_are_padding_where_the_format_s_own_tool_says_so() {
    for compress in [gzip, bzip2, xz] {
        let padded = [compress(b"a\n"), compress(b"b\n"), vec![0; 50_000]].concat();
        Dir::with("f", &padded).sh("hashfold uniq f; cat f | hashfold uniq").gives("a\nb\na\nb\n");
        run("uniq", [&padded[..], b"b\n"].concat()).fails(&["damaged"]);
    }
    for compress in [gzip, bzip2] {
        run("uniq", [compress(b"a\n"), vec![0]].concat()).gives("a\n");
        // Their tools would drop the second member, with a warning.
        run("uniq", [compress(b"a\n"), vec![0; 4], compress(b"b\n")].concat()).fails(&["damaged"]);
    }
    for compress in [zstd, lz4, legacy_lz4] {
        run("uniq", [compress(b"a\n"), vec![0; 512]].concat()).fails(&["damaged"]);
    }
}

#[test]
fn a_stream_cut_at_any_length_is_an_error() {
    for (name, compress, magic) in FORMATS {
        let (dir, member) = (Dir::new(), compress(b"tea\nmilk\ntea\n"));
        let whole = member.repeat(2);
        for len in (magic..whole.len()).filter(|&len| len != member.len()) {
            let file = format!("{len}.{name}");
            dir.write(&file, &whole[..len]);
            let (script, named) = match len % 2 {
                0 => (format!("hashfold count {file}"), &file[..]),
                _ => (format!("cat {file} | hashfold count"), "standard input"),
            };
            dir.sh(&script).fails(&[named, "cut short"]);
        }
    }
}

#[test]
fn damage_is_an_error() {
    for (name, compress, _) in FORMATS {
        let whole = compress(urls(1, 2000).as_bytes());
        for eighth in 1..8 {
            let mut damaged = whole.clone();
            damaged[whole.len() * eighth / 8] ^= 0x55;
            Dir::with(name, damaged)
                .sh(&format!("hashfold count {name}"))
                .fails(&[name, "damaged"]);
        }
        run("count", [&whole[..], b"some more lines\n"].concat()).fails(&["damaged"]);
    }
}

#[test]
fn a_failure_of_the_source_is_not_called_damage() {
    struct Failing(ErrorKind);
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::new(self.0, "the network is down"))
        }
    }
    for (name, compress, magic) in FORMATS {
        let whole = compress(b"tea\nmilk\n").repeat(2);
        for kind in [ErrorKind::Other, ErrorKind::UnexpectedEof, ErrorKind::InvalidData] {
            for len in magic..=whole.len() {
                let inputs = Inputs::new().reader(name, whole[..len].chain(Failing(kind)));
                let error = Job::new().threads(1).count(inputs).err().unwrap().to_string();
                assert!(error.ends_with(": the network is down"), "{len}: {error}");
            }
        }
    }
}

#[test]
fn a_file_that_is_rewritten_during_the_run_is_not_called_damaged() {
    // `uniq` waits for its reader with most of the file unread.
    let script =
        "hashfold uniq --json k -j 1 f | { head -c 1; dd if=new of=f conv=notrunc 2>&1; cat; }";
    let text = urls(1, 100_000).replace("https", "{\"k\":\"").replace('\n', "\"}\n");
    let utf16 = ["\u{feff}", &text].concat().encode_utf16().flat_map(u16::to_le_bytes).collect();
    for stored in [gzip(text.as_bytes()), zstd(text.as_bytes()), utf16, text.into()] {
        let dir = Dir::with("new", vec![0xdc; stored.len()]).and("f", stored);
        let _ = dir.sh(&format!("{script} >/dev/null")).says(&["f:", "changed while"]);
    }
}

#[test]
fn a_hungry_decoder_names_a_budget_that_works() {
    let text = urls(1, 3000);
    let hungry: [Compress; 6] =
        [zstd, bzip2, xz, lz4, legacy_lz4, |text| zstd_with_window(text, 28)];
    for compress in hungry {
        let dir = Dir::with("f", compress(text.as_bytes())).and("plain", &text);
        for script in ["hashfold count f f", "cat f f | hashfold count"] {
            let memory = dir.sh(&format!("{script} -m 2M")).needed_memory(&["decompressing"]);
            dir.same(&format!("{script} -m {memory}"), "hashfold count plain plain");
        }
    }
}

#[test]
fn gzip_works_in_the_least_budget() {
    Dir::with("f", gzip(b"a\n"))
        .sh("hashfold uniq -m 1M f; cat f | hashfold uniq -m 1M")
        .gives("a\na\n");
}

#[test]
fn archives_are_refused_by_name() {
    let mut tar = vec![0; 1024];
    tar[..5].copy_from_slice(b"a.txt");
    tar[257..263].copy_from_slice(b"ustar\0");
    for (bytes, name) in [
        (&b"PK\x03\x04\x14\0\n\0"[..], "zip"),
        (b"PAR1\x15\x04\x15\n", "Parquet"),
        (&tar, "tar"),
        (&gzip(&tar), "tar"),
        (&gzip(&zstd(b"a\n")), "compressed twice"),
    ] {
        for flags in ["", "--raw", "-z", "--column k"] {
            let dir = Dir::with("f", bytes);
            dir.sh(&format!("hashfold count {flags} f")).fails(&["f:", name]);
            dir.sh(&format!("cat f | hashfold uniq {flags}")).fails(&["standard input", name]);
        }
    }
}

#[test]
fn bzip2_fits_every_budget_from_15m() {
    let dir = Dir::with("f", bzip2(b"a\n"));
    for budget in 15..20 {
        let uniq = format!("hashfold uniq -j 64 -m {budget}M");
        dir.sh(&format!("{uniq} f; cat f | {uniq}")).gives("a\na\n");
    }
}

#[test]
fn zstd_at_its_default_level_fits_every_budget_from_11m() {
    let text = urls(1, 60_000);
    let dir = Dir::with("f.zst", zstd::encode_all(text.as_bytes(), 0).unwrap()).and("f", text);
    for budget in [11, 15, 16, 17, 18] {
        dir.same(&format!("hashfold count -i -j 4 -m {budget}M f.zst"), "hashfold count -i f");
        dir.same(&format!("cat f.zst | hashfold uniq -m {budget}M"), "hashfold uniq f");
    }
}

#[test]
fn files_that_are_decoded_side_by_side_keep_their_order() {
    let long_line = "x".repeat(1 << 21) + "\n";
    let texts: Vec<_> =
        (0..12).map(|seed| urls(seed, 20_000) + if seed == 5 { &long_line } else { "" }).collect();
    let dir = Dir::with("plain", texts.concat());
    for (number, text) in texts.iter().enumerate() {
        dir.write(
            &format!("f{number:02}"),
            if number % 2 == 0 { gzip } else { zstd }(text.as_bytes()),
        );
    }
    for command in ["uniq", "uniq --keep last", "sort --field 1"] {
        let expected = dir.sh(&format!("hashfold {command} plain")).bytes();
        dir.sh(&format!("hashfold {command} -m 512M -j 8 f*")).gives(expected);
    }
    for name in ["f03", "f08"] {
        dir.write(name, &dir.read(name)[..9000]);
    }
    dir.sh("hashfold uniq -m 512M -j 8 f* >/dev/null").fails(&["f03", "cut short"]);
}

#[test]
fn a_fault_in_a_table_does_not_hold_up_an_earlier_input() {
    let (rows, long) = ("a,bcdefghijklmnopqrstuvwxyz\n".repeat(1_000_000), "x".repeat(2_000_000));
    let faulty = format!("k,v\n{}a,\"open\n{}", "a,b\n".repeat(200_000), "a,b\n".repeat(2_000_000));
    let dir = Dir::with("a.gz", gzip(format!("k,v\n{rows}a,{long}\n").as_bytes())).and("b", faulty);
    dir.sh("timeout 30 hashfold count --column k -j 4 -m 64M a.gz b").fails(&["b:200002"]);
}

#[test]
fn large_headers_are_not_piled_up_by_reading_ahead() {
    let names: String = (0..1000).map(|column| format!(",{column:0400}")).collect();
    let (header, row) =
        (gzip(format!("k{names}\n").as_bytes()), format!("1{}\n", ",".repeat(1000)));
    let dir =
        Dir::with("0", [header.clone(), gzip(row.repeat(1000).as_bytes()).repeat(200)].concat());
    let small = [header, gzip(row.as_bytes())].concat();
    (1..400).for_each(|name| dir.write(&name.to_string(), &small));
    dir.within(64, "hashfold uniq --column k -j 4 -m 512M [0-9]* -o out").gives("");
}
