//! With `--raw` or `-z`, the same bytes as the recipes that hashfold replaces.

use crate::harness::Dir;

const RECIPES: [(&str, &str); 15] = [
    ("sort a b", "sort a b"),
    ("sort -r a", "sort -r a"),
    ("sort -u a b", "sort -u a b"),
    ("count --order key --format uniq a b", "sort a b | uniq -c"),
    ("count --format uniq a", "sort a | uniq -c | sort -s -k1,1nr"),
    ("top -n 99 --format uniq a", "sort a | uniq -c | sort -s -k1,1nr | head -99"),
    ("top --least --format uniq a", "sort a | uniq -c | sort -s -k1,1n | head"),
    ("dups --format uniq a", "sort a | uniq -cd | sort -s -k1,1nr"),
    ("uniq a b", "awk '!seen[$0]++' a b"),
    ("uniq --keep last a", "awk 1 a | tac | awk '!seen[$0]++' | tac"),
    ("uniq --once a", "awk 'NR == FNR { n[$0]++; next } n[$0] == 1' a a"),
    ("intersect --all a b", "grep -aFxf b a"),
    ("diff --all a b", "grep -avFxf b a"),
    ("intersect a b | sort", "sort -u a >x; sort -u b | comm -12 x -"),
    ("diff a b | sort", "sort -u a >x; sort -u b | comm -23 x -"),
];

/// Records that are empty, or prefixes of each other, or not text; a mark first and no end last.
fn awkward(seed: u64, terminator: u8, odd_byte: u8) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let alphabet = [b'a', b'B', b' ', b'\t', b'\r', b'\\', 0xff, odd_byte];
    let mut bytes = b"\xef\xbb\xbf".to_vec();
    for _ in 0..60_000 {
        bytes.extend(b"a/prefix/that/many/of/the/records/share/".repeat(random.usize(..2)));
        bytes.extend((0..random.usize(..9)).map(|_| alphabet[random.usize(..8)]));
        bytes.push(terminator);
    }
    [&bytes[..], b"last"].concat()
}

#[test]
fn raw_equals_the_recipes() {
    // Not every awk takes a NUL.
    let dir = Dir::with("a", awkward(1, b'\n', 1)).and("b", awkward(2, b'\n', 1));
    for (ours, recipe) in RECIPES {
        let expected = dir.sh(recipe).bytes();
        assert!(!expected.is_empty(), "{recipe}");
        for flags in [" --raw ", " --raw -m 1M "] {
            dir.sh(&format!("hashfold {}", ours.replacen(' ', flags, 1))).gives(&expected);
        }
    }
}

#[test]
fn zero_terminated_equals_the_recipes() {
    let dir = Dir::with("a", awkward(1, 0, b'\n')).and("b", awkward(2, 0, b'\n'));
    for (ours, recipe) in [
        ("sort a b", "sort -z a b"),
        ("sort -ur a b", "sort -zur a b"),
        ("count --order key --format uniq a b", "sort -z a b | uniq -zc"),
        ("dups --format uniq a", "sort -z a | uniq -zcd | sort -zs -k1,1nr"),
        (
            "uniq a b",
            r"(cat a; printf '\0'; cat b) | tr '\0\n' '\n\1' | awk '!seen[$0]++' | tr '\n\1' '\0\n'",
        ),
        ("intersect a b | sort -z", "sort -zu a >x; sort -zu b | comm -z -12 x -"),
        ("diff a b | sort -z", "sort -zu a >x; sort -zu b | comm -z -23 x -"),
    ] {
        for flags in [" -z ", " -z -m 1M "] {
            dir.same(&format!("hashfold {}", ours.replacen(' ', flags, 1)), recipe);
        }
    }
}

#[test]
fn fields_equal_awk_and_a_stable_sort() {
    let dir = Dir::with_large_inputs();
    dir.same("hashfold sort -m 1M --delimiter / --field 4 a b", "sort -s -t/ -k4,4 a b");
    dir.same("hashfold uniq -m 1M --delimiter / --field -1 a b", "awk -F/ '!seen[$NF]++' a b");
    dir.same(
        "hashfold count -d / -f 5 --order key --format uniq a",
        "cut -d/ -f5 a | sort | uniq -c",
    );
}
