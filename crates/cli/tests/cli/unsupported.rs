//! Binary formats that are refused by name, and text that only looks like one.

use std::io::{Read, Write};

use crate::compressed::gzip;
use crate::harness::{Dir, run, urls};

fn hadoop_block(text_len: usize, chunk: &[u8]) -> Vec<u8> {
    [&(text_len as u32).to_be_bytes(), &(chunk.len() as u32).to_be_bytes(), chunk].concat()
}

fn zlib(text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::ZlibEncoder::new(text, Default::default()).read_to_end(&mut bytes).unwrap();
    bytes
}

fn lzma(text: &[u8]) -> Vec<u8> {
    let options = liblzma::stream::LzmaOptions::new_preset(1).unwrap();
    let stream = liblzma::stream::Stream::new_lzma_encoder(&options).unwrap();
    let mut encoder = liblzma::write::XzEncoder::new_stream(Vec::new(), stream);
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

/// The starts of files, each with a word of its refusal.
fn formats() -> Vec<(Vec<u8>, &'static str)> {
    let starts: [(&[u8], _); 17] = [
        (b"\0\0\0\x06\0\0\0\x08\x06\x14a\nb\na\n", "Hadoop's snappy"),
        (b"\xff\x06\0\0sNaPpY\x01\x0a\0\0", "snappy"),
        (b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", "snappy"),
        (b"LZ4Block\x16\x06\0\0\0\x06\0\0\0", "lz4-java"),
        (b"LZIP\x01\x0c\0\x30\x82\x88", "lzip"),
        (b"\x89LZO\0\r\n\x1a\n\x10\x40", "lzo"),
        (b"\x1f\x9d\x90a\x14\x88Q\x10\x10", ".Z"),
        (b"7z\xbc\xaf\x27\x1c\0\x04", "7z"),
        (b"Rar!\x1a\x07\x01\0", "rar"),
        (b"ORC\x11\0\0\n\x06\x12\x04\x08\x03P\0", "ORC"),
        (b"ORC\n\x06\x12\x04\x08\x03P\0\n\x15", "ORC"),
        (b"Obj\x01\x04\x14avro.codec\x08null", "Avro"),
        (b"ARROW1\0\0\xff\xff\xff\xffp\0\0\0\x10\0\0\0\0\0\n\0\x0c\0\x06\0", "Arrow"),
        (
            b"\xff\xff\xff\xffp\0\0\0\x10\0\0\0\0\0\n\0\x0c\0\x06\0\x05\0\x08\0\n\0\0\0\0\x01\x04\0",
            "Arrow",
        ),
        (b"SEQ\x06\x19org.apache.hadoop.io.Text\x19org", "SequenceFile"),
        (b"SQLite format 3\0\x10\0\x01\x01\0\x40\x20\x20", "SQLite"),
        (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n", "PDF"),
    ];
    let mut formats: Vec<_> = starts.map(|(start, name)| (start.to_vec(), name)).into();
    for text in ["a\nb\na\n".into(), urls(1, 2000)] {
        let text = text.as_bytes();
        let block = hadoop_block(text.len(), &lz4_flex::block::compress(text));
        formats.extend([(block, "Hadoop's lz4"), (zlib(text), "zlib"), (lzma(text), "lzma")]);
    }
    formats
}

#[test]
fn other_formats_are_refused_by_name_in_files_pipes_and_plans() {
    for (bytes, name) in formats() {
        let dir = Dir::with("f", &bytes).and("f.gz", gzip(&bytes));
        dir.sh("hashfold count f").fails(&["f: this is", name]);
        dir.sh("hashfold sort --raw f.gz").fails(&["f.gz: this is", name]);
        dir.sh("cat f | hashfold uniq -z").fails(&["standard input: this is", name]);
        dir.sh("hashfold stage plan --work w -- count -o parts f").fails(&["f: this is", name]);
    }
}

#[test]
fn a_slow_pipe_is_read_past_a_line_feed_in_binary_data() {
    let dir = Dir::with("f", b"\0\0\0\n\0\0\0\x0b\xa0a\nb\nc\nd\ne\n");
    dir.sh("(head -c 4 f; sleep 0.3; tail -c +5 f) | hashfold uniq").fails(&["Hadoop's lz4"]);
}

#[test]
fn a_format_without_a_magic_number_is_told_by_the_name_unless_it_is_text() {
    for (name, bytes, format) in [
        ("f.br", &b"\x8f\x02\x80a\nb\na\n\x03"[..], "brotli"),
        ("f.br", b"?", "brotli"),
        ("f.deflate", b"\x4b\xe4\x02\0", "deflate"),
        ("f.snappy", b"\x06\x14a\nb\na\n", "snappy"),
        ("f.snappy", b"\0\0\0\0", "Hadoop's snappy"),
        ("f.lzo_deflate", b"\0\0\0\x02\0\0\0\x06\x13a\n\x11\0\0", "lzo"),
    ] {
        let dir = Dir::with(name, bytes);
        dir.sh(&format!("hashfold count {name}")).fails(&[name, format]);
        dir.sh(&format!("hashfold stage plan --work w -- count -o parts {name}")).fails(&[format]);
        for text in [&b"s\xe3o.br\n"[..], b"a\x01b\n", b""] {
            Dir::with(name, text).sh(&format!("hashfold uniq {name}")).gives(text);
        }
        Dir::with(name, b"S\xe3o Paulo\nRio")
            .sh(&format!("hashfold uniq {name}"))
            .gives(b"S\xe3o Paulo\nRio\n");
        for nuls in [3, 4096] {
            let log = "\0".repeat(nuls) + "GET /\n";
            Dir::with(name, &log).sh(&format!("hashfold uniq {name}")).gives(log);
        }
        Dir::with(name, gzip(b"\x02\n")).sh(&format!("hashfold uniq {name}")).gives("\x02\n");
    }
}

#[test]
fn records_that_begin_like_a_format_are_read() {
    for text in [
        &b"ORC\nELF\n"[..],
        b"ORCL\x01188\x02a\x03b\n",
        b"x^2 + y^2\n",
        b"SEQ\x06\x01a\n",
        b"Obj\x011\n",
        b"%PDF-1.4\n%PDF-1.7\n",
        b"LZIP\nLZ4Block\n",
        b"\0\0\0\x05\0\0\0\x06\0\0\0\x07\0\0\0\n",
        b"\xff\xff\xff\xff\x08\0\0\0\x10\0\0\0\n",
    ] {
        run("uniq --raw", text).gives(text);
    }
    for text in ["ORC\0ELF\0", "SQLite format 3\0SQLite format 2\0", "ARROW1\0\0", "]\0\0"] {
        run("uniq -z", text).gives(text);
    }
}

#[test]
fn no_hint_has_utf_16_cut_at_bytes() {
    let outcome = run("uniq", b"\xff\xfea\0\n\0\0\xdc\n\0");
    outcome.check(!outcome.stderr.contains("--raw"), "no advice to use --raw");
    outcome.fails(&["f:2", "UTF-16"]);
}
