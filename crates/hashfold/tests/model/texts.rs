//! Seeded inputs.

use std::ops::Range;

use fastrand::Rng;

use crate::model::BOM;

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Runs `test` once for each seed. A failed test's output ends with the seed that failed.
/// For a longer search, `HASHFOLD_SEED` moves all seeds. On a slow machine, `HASHFOLD_SEED_STEP`
/// leaves out all but one in so many.
pub fn for_seeds(seeds: Range<u64>, mut test: impl FnMut(&mut Rng)) {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (offset, step) = (setting("HASHFOLD_SEED", 0), setting("HASHFOLD_SEED_STEP", 1));
    for seed in seeds.step_by(step).map(|seed| seed + offset as u64) {
        eprintln!("seed {seed}");
        test(&mut Rng::with_seed(seed));
    }
}

/// Up to `most` of the pieces, end to end.
pub fn jumble(rng: &mut Rng, pieces: &[impl AsRef<[u8]>], most: usize) -> Vec<u8> {
    let count = rng.usize(..=most);
    (0..count).flat_map(|_| pieces[rng.usize(..pieces.len())].as_ref()).copied().collect()
}

/// Keys that are nearly alike, with lengths around those of the vector windows.
pub fn awkward_keys(rng: &mut Rng, count: usize) -> Vec<Vec<u8>> {
    let pieces: [&[u8]; 10] =
        [b"a", b"b", b"A", b"\0", b"\xe9", b"\xc3\xa9", b" ", b"\t", b"\\", b"\rx"];
    let key = |_| {
        let prefix = pick(rng, &[0, 0, 0, 0, 0, 6, 14, 15, 16, 30, 47, 62, 126, 254, 600]);
        [vec![b'p'; prefix], jumble(rng, &pieces, 4)].concat()
    };
    (0..count).map(key).collect()
}

/// Keys of which the first are drawn most often.
pub fn draw(rng: &mut Rng, keys: &[Vec<u8>], count: usize) -> Vec<Vec<u8>> {
    let key = |_| {
        let last = rng.usize(..keys.len());
        keys[rng.usize(..=last)].clone()
    };
    (0..count).map(key).collect()
}

/// Saves lines in one of the ways that people do: with any line ends, and maybe a byte-order mark.
pub fn save(rng: &mut Rng, lines: &[Vec<u8>]) -> Vec<u8> {
    let mut text = if rng.u8(..5) == 0 { BOM.to_vec() } else { Vec::new() };
    let (changes, mut crlf) = (pick(rng, &[0.0, 0.0, 0.02, 0.5]), rng.u8(..4) == 0);
    for (index, line) in lines.iter().enumerate() {
        // A file that starts with NULs would be taken for UTF-16.
        text.extend(line.iter().filter(|&&byte| index > 0 || byte != 0));
        crlf ^= rng.f64() < changes;
        if index == 0 || index + 1 < lines.len() || rng.bool() {
            text.extend(if crlf { &b"\r\n"[..] } else { b"\n" });
        }
        if index + 1 < lines.len() && rng.f64() < changes / 8.0 {
            text.pop();
            text.extend([b"\r\n", BOM].concat());
        }
    }
    text
}

/// A line for each number, of 8 to 40 bytes, in no order.
pub fn urls(numbers: impl IntoIterator<Item = usize>) -> Vec<u8> {
    let url = |number: usize| {
        let mixed = (number as u32).wrapping_mul(0x9e37_79b9);
        format!("{}{mixed:08x}\n", &"https://example.org/wiki/special/"[..number % 5 * 8])
    };
    numbers.into_iter().map(url).collect::<String>().into_bytes()
}

pub fn flat(rng: &mut Rng, lines: usize, keys: usize) -> Vec<u8> {
    urls((0..lines).map(|_| rng.usize(..keys)))
}

/// The nth key is about n times rarer than the first.
pub fn skewed(rng: &mut Rng, lines: usize) -> Vec<u8> {
    urls((0..lines).map(|_| 1e7f64.powf(rng.f64()) as usize))
}

pub fn sorted(text: &[u8]) -> Vec<u8> {
    let mut lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    lines.sort();
    lines.concat()
}
