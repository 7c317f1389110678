//! Byte-order marks, UTF-16 and `--encoding`.

use crate::compressed::gzip;
use crate::harness::{Dir, run};

pub fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes_of).collect()
}

#[test]
fn a_mark_is_no_part_of_a_key_and_only_the_first_is_written() {
    let dir = Dir::with("a", "\u{feff}z\nb\n").and("b", "\u{feff}b\nc\n").and("plain", "c\n");
    dir.sh("cat b | hashfold count a -").gives("2\tb\n1\tc\n1\tz\n");
    dir.sh("hashfold uniq a b").gives("\u{feff}z\nb\nc\n");
    dir.sh("hashfold sort a b").gives("\u{feff}b\nb\nc\nz\n");
    dir.sh("hashfold diff a b").gives("\u{feff}z\n");
    dir.sh("hashfold uniq plain b").gives("c\nb\n");
    dir.sh("hashfold count --raw b").gives("1\tc\n1\t\u{feff}b\n");
    run("count", "\u{feff}").gives("");
}

#[test]
fn utf16_with_a_mark_is_text() {
    // U+010A holds the byte of a line end, and the last character takes two units.
    let text = format!("\u{feff}{}", "Ċ茶🍵\r\n".repeat(30_000));
    for bytes_of in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = utf16(&text, bytes_of);
        let dir = Dir::with("f", &bytes).and("f.gz", gzip(&bytes));
        dir.sh("cat f | hashfold count f f.gz -").gives("90000\tĊ茶🍵\n");
        dir.sh("hashfold uniq f").gives("\u{feff}Ċ茶🍵\r\n");
        run("count", &bytes[..bytes.len() - 1]).fails(&["f:30000:", "UTF-16"]);
    }
}

#[test]
fn utf16_without_a_mark_must_be_named() {
    let bytes = utf16("tea\ntea\n", u16::to_le_bytes);
    run("count", &bytes).fails(&["--encoding utf-16le"]);
    run("count --encoding utf-16le", &bytes).gives("2\ttea\n");
    let dir = Dir::with("f", utf16("a\nb\nc\n", u16::to_be_bytes));
    dir.sh("cat f | hashfold count").fails(&["--encoding utf-16be"]);
}

#[test]
fn utf32_is_refused_by_name() {
    run("count", b"\xff\xfe\0\0a\0\0\0\n\0\0\0").fails(&["UTF-32"]);
}

#[test]
fn a_named_encoding_comes_out_as_utf8() {
    run("count --encoding latin1", b"caf\xe9\ncaf\xe9").gives("2\tcafé\n");
    run("uniq --encoding shift_jis", b"\x92\x83\n\x95\x5c\n\x92\x83\n").gives("茶\n表\n");
    run("count --encoding latin1", "\u{feff}café\n").gives("1\tcafé\n");
}

#[test]
fn bytes_invalid_in_their_encoding_are_an_error() {
    run("count --encoding shift_jis", b"a\nb\n\x92\n").fails(&["f:3:", "Shift_JIS"]);
    run("count --encoding utf-8", b"a\ncaf\xe9\n").fails(&["f:2:", "UTF-8"]);
    run("count", b"\xff\xfea\0\n\0\x00\xd8\n\0").fails(&["f:2:", "UTF-16"]);
}

#[test]
fn an_unknown_encoding_misused() {
    run("count --encoding klingon", "a\n").misused(&["klingon"]);
}
