use fastrand::Rng;
use regex_automata::meta::Regex;

use super::*;

fn random_pattern(rng: &mut Rng, depth: u32) -> String {
    const ATOMS: [&str; 20] = [
        "a",
        "b",
        "k",
        "é",
        "ab",
        " ",
        ".",
        r"\w",
        r"\W",
        r"\d",
        r"\S",
        r"\b",
        r"\B",
        "^",
        "$",
        "[^a]",
        r"\pL",
        r"(?i:\x{212a})",
        r"\xe9",
        "",
    ];
    let choice = if depth == 0 { 0 } else { rng.u8(..9) };
    let mut part = || random_pattern(rng, depth - 1);
    match choice {
        0 => rng.choice(ATOMS).unwrap().into(),
        1..=3 => part() + &part(),
        4 => format!("(?:{}|{})", part(), part()),
        5 | 6 => format!("({})", part()),
        7 => format!("(?i:{})", part()),
        _ => format!("(?:{}){}", part(), rng.choice(["*", "+", "?", "*?", "{1,2}"]).unwrap()),
    }
}

#[test]
fn every_budget_finds_the_groups_that_the_library_does() {
    const LETTERS: [&[u8]; 9] =
        [b"a", b"b", b"k", b"K", b" ", b"7", b"ab", "é".as_bytes(), b"\xe9"];
    let mut rng = Rng::with_seed(1);
    for _ in 0..400 {
        let source = random_pattern(&mut rng, 3);
        let [text, bytes] = [true, false].map(|unicode| {
            let syntax = syntax::Config::new().utf8(false).unicode(unicode);
            let config = Regex::config().utf8_empty(false);
            Regex::builder().configure(config).syntax(syntax).build(&source).ok()
        });
        let memory = rng.choice([3 << 20, 16 << 20, 1 << 30]);
        let resources = Resources { memory, threads: Some(4), ..Resources::default() };
        let pattern = Compiler { resources: &resources, patterns: 1 }.compile(&source, "").unwrap();
        let mut searcher = pattern.searcher();
        for _ in 0..40 {
            let (letters, len) =
                (&LETTERS[..rng.usize(7..=9)], rng.choice([0, 2, 9, 900]).unwrap());
            let record: Vec<u8> =
                (0..len).flat_map(|_| *rng.choice(letters).unwrap()).copied().collect();
            let regex = bytes.as_ref().filter(|_| str::from_utf8(&record).is_err());
            let regex = regex.or(text.as_ref()).unwrap();
            let mut expected = regex.create_captures();
            regex.captures(&record, &mut expected);
            pattern.find(&mut searcher, &record, 0, record.len(), &mut []);
            let spans = |captures: &Captures| captures.iter().collect::<Vec<_>>();
            assert_eq!(spans(&searcher.captures), spans(&expected), "{source} in {record:?}");
        }
    }
}
