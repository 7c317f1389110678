//! Ids, hashes and records as Jena itself makes them.

use super::inline::{Inlining, judge};
use super::{Annotation, Term, XSD, hash, normalise_language_tag, record};

fn verdict(text: &str, kind: &str, release: &str) -> Inlining {
    judge(text.as_bytes(), &[XSD, kind.as_bytes()].concat(), release.parse().unwrap())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn literals_get_the_ids_of_jena_4() {
    let vectors = [
        ("0", "integer", 0x8100000000000000),
        ("1", "integer", 0x8100000000000001),
        ("-1", "integer", 0x81ffffffffffffff),
        ("007", "integer", 0x8100000000000007),
        (" 5 ", "integer", 0x8100000000000005),
        ("36028797018963967", "integer", 0x817fffffffffffff),
        ("-36028797018963968", "integer", 0x8180000000000000),
        ("5", "positiveInteger", 0x8a00000000000005),
        ("-5", "negativeInteger", 0x8bfffffffffffffb),
        ("-0", "nonNegativeInteger", 0x8c00000000000000),
        ("-5", "nonPositiveInteger", 0x8dfffffffffffffb),
        ("5", "long", 0x8e00000000000005),
        ("-5", "int", 0x8ffffffffffffffb),
        ("5", "short", 0x9000000000000005),
        ("-128", "byte", 0x91ffffffffffff80),
        ("+5", "unsignedLong", 0x9200000000000005),
        ("4294967295", "unsignedInt", 0x93000000ffffffff),
        ("5", "unsignedShort", 0x9400000000000005),
        ("255", "unsignedByte", 0x95000000000000ff),
        ("1", "decimal", 0x8200000000000001),
        ("1.0", "decimal", 0x820100000000000a),
        ("1.50", "decimal", 0x8202000000000096),
        ("-1.5", "decimal", 0x8201fffffffffff1),
        (".5", "decimal", 0x8201000000000005),
        ("5.", "decimal", 0x8200000000000005),
        ("-0.0", "decimal", 0x8201000000000000),
        ("140737488355327", "decimal", 0x82007fffffffffff),
        ("-140737488355328", "decimal", 0x8200800000000000),
        ("1", "double", 0xcff0000000000000),
        ("-1.5", "double", 0xeff8000000000000),
        ("-0", "double", 0xe000000000000000),
        ("1e10", "double", 0xd202a05f20000000),
        ("0.001", "double", 0xcf50624dd2f1a9fc),
        ("1e77", "double", 0xdfeba2bfd0d5ff5b),
        ("3.5e-77", "double", 0xc01035fd0ce95ec1),
        ("4.9e-324", "double", 0xc000000000000001),
        ("1e999", "double", 0xdff0000000000000),
        ("INF", "double", 0xdff0000000000000),
        ("-INF", "double", 0xfff0000000000000),
        ("NaN", "double", 0xdff8000000000000),
        ("1.5", "float", 0x830000003fc00000),
        ("-0", "float", 0x8300000080000000),
        ("0.1", "float", 0x830000003dcccccd),
        ("16777217", "float", 0x830000004b800000),
        ("-INF", "float", 0x83000000ff800000),
        ("NaN", "float", 0x830000007fc00000),
        ("true", "boolean", 0x8800000000000001),
        ("0", "boolean", 0x8800000000000000),
        ("2020-01-02T03:04:05", "dateTime", 0x85fc7e4110c41388),
        ("2020-01-02T03:04:05Z", "dateTime", 0x85fe7e4110c41388),
        ("2020-01-02T03:04:05+00:00", "dateTime", 0x85007e4110c41388),
        ("2020-01-02T03:04:05+05:45", "dateTime", 0x852e7e4110c41388),
        ("2020-01-02T03:04:05-05:00", "dateTime", 0x85d87e4110c41388),
        ("2020-01-02T03:04:05.500Z", "dateTime", 0x85fe7e4110c4157c),
        ("2020-01-02T03:04:05.1230000Z", "dateTime", 0x85fe7e4110c41403),
        ("2020-12-31T24:00:00Z", "dateTime", 0x85fe7e4cfe000000),
        ("0000-02-29T00:00:00Z", "dateTime", 0x85fe0002e8000000),
        ("7999-12-31T23:59:59.999Z", "dateTime", 0x85fff3fcfdfbea5f),
        ("2020-01-02T03:04:05Z", "dateTimeStamp", 0x86fe7e4110c41388),
        ("2020-01-02", "date", 0x87fc7e4110000000),
        ("2020-01-02Z", "date", 0x87fe7e4110000000),
        ("2020-01-02-05:00", "date", 0x87d87e4110000000),
    ];
    for (text, kind, id) in vectors {
        assert_eq!(verdict(text, kind, "4.5"), Inlining::Inlined(id), "{text} {kind}");
    }
}

#[test]
fn other_literals_go_in_the_table() {
    let vectors = [
        ("integer", &["36028797018963968", "00000000000000000001", "1.0", "5 5"][..]),
        ("int", &["2147483648"]),
        ("positiveInteger", &["0"]),
        ("negativeInteger", &["-0"]),
        ("decimal", &["140737488355328", "1e3", "."]),
        ("double", &["1.2e77", "3.4e-77", "+INF", "inf", "1d"]),
        ("float", &["+INF", "1f"]),
        ("boolean", &["TRUE"]),
        (
            "dateTime",
            &[
                "2020-01-02T03:04:05.1234Z",
                "2020-01-02T03:04:05+05:07",
                "2020-01-02T03:04:05+14:15",
                "2020-12-31T23:59:60Z",
                "1900-02-29T00:00:00Z",
                "8000-01-01T00:00:00Z",
                "-0001-01-01T00:00:00Z",
                "2020-01-02",
            ],
        ),
        ("date", &["2020-02-30", "2020-1-2"]),
    ];
    for (kind, texts) in vectors {
        for text in texts {
            assert_eq!(verdict(text, kind, "4.5"), Inlining::InTable, "{text} {kind}");
        }
    }
}

#[test]
fn later_releases_inline_some_literals_differently() {
    assert_eq!(verdict("+INF", "double", "5.1"), verdict("INF", "double", "4.5"));
    for text in ["1", "1.0", "1.00"] {
        assert_eq!(verdict(text, "decimal", "6.0"), Inlining::Inlined(0x820100000000000a));
    }
}

#[test]
fn terms_get_the_hashes_and_records_of_jena_4() {
    let mut parts = Vec::new();
    [b"a:s", b"a:p", b"a:o"].iter().for_each(|iri| record::write_part(Term::Iri(*iri), &mut parts));
    let tagged = Annotation::Language { tag: b"EN-us", direction: b"" };
    let typed = Annotation::Datatype(b"http://example.org/dt");
    let vectors = [
        (
            Term::Iri(b"http://example.org/s"),
            "475611722c68b17b4e273715cd52b1b3",
            "1c1814687474703a2f2f6578616d706c652e6f72672f730000",
        ),
        (Term::Blank(b"b0"), "591dad7b5dc96573f104265fce7a4de8", "2c180262300000"),
        (
            Term::Literal(b"a|b\n", Annotation::None),
            "105c4d9675519583ccd21138851d365a",
            "3c1804617c620a0000",
        ),
        (
            Term::Literal(b"abc", tagged),
            "4cd60ce34484e63a8b91026f03f3c8be",
            "3c18036162631805454e2d75730000",
        ),
        (
            Term::Literal(b"abc", typed),
            "07d638d0f146b1eb88a64451884229f1",
            "3c18036162632815687474703a2f2f6578616d706c652e6f72672f64740000",
        ),
        (
            Term::Triple(&parts),
            "d96c0bd3fcf6b0b06f57a686d6977c4e",
            "9c1c1c1803613a7300001c1c1803613a7000001c1c1803613a6f00000000",
        ),
    ];
    for (term, md5, expected) in vectors {
        let mut bytes = Vec::new();
        record::write(term, &mut bytes);
        assert_eq!([hex(&hash::of(term, "4.5".parse().unwrap())), hex(&bytes)], [md5, expected]);
        assert_eq!(record::read(&mut &bytes[..]), Some(term));
        assert_eq!(record::read(&mut &bytes[..bytes.len() - 1]), None);
    }
}

#[test]
fn a_malformed_iri_is_escaped_for_the_hash_of_a_triple_term() {
    for (release, expected) in
        [("4.10", "<a b|\x13\x14>"), ("5.0", "<a\\u0020b\\u007C\\u0013\x14>")]
    {
        let (iri, mut out) = (Term::Iri(b"a b|\x13\x14"), Vec::new());
        hash::spell(iri, release.parse().unwrap(), &mut |piece| out.extend_from_slice(piece));
        assert_eq!(out, expected.as_bytes());
    }
}

#[test]
fn language_tags_get_their_recommended_case() {
    for (release, expected) in [
        ("5.0", "zh-Hant-TW-1996-a-bb-cccc"),
        ("6.2", "zh-yue-Hant-TW-1996-a-bb-cccc"),
        ("6.2", "i-AB"),
        ("5.3", "x-AB"),
        ("5.4", "x-ab"),
        ("5.4", "x-A1"),
        ("5.5", "x-a1"),
        ("5.3", "en-US-Latn"),
        ("5.4", "en-US-latn"),
        ("6.2", "en-US-Latn-GB"),
    ] {
        let mut tag = expected.to_uppercase().into_bytes();
        normalise_language_tag(&mut tag, release.parse().unwrap());
        assert_eq!(str::from_utf8(&tag), Ok(expected), "{release}");
    }
}
