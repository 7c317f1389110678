//! Checks an output that no peer could produce in reasonable time, and prints its number of lines.
//!
//!     audit count|top|dups|uniq|intersect|diff|sort OUTPUT FILE...
//!
//! It shares no code with hashfold. It holds a 64-bit hash for each input line, works out from those
//! which lines the output must have, and reads the order off the output itself. Two lines with one
//! hash would make it reject a right output.

use std::cmp::Reverse;
use std::fs::File;
use std::io::Read;

const TOP_ROWS: usize = 10;

fn mix(left: u64, right: u64) -> u64 {
    let product = u128::from(left ^ right) * 0x9e37_79b9_7f4a_7c15;
    (product as u64 ^ (product >> 64) as u64).wrapping_add(left.rotate_left(23) | 1)
}

fn hash(line: &[u8]) -> u64 {
    let (words, rest) = line.as_chunks::<8>();
    let last = rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte));
    let start = 0x2545_f491_4f6c_dd1d ^ line.len() as u64;
    mix(words.iter().fold(start, |state, &word| mix(state, u64::from_le_bytes(word))), last)
}

fn each_line(paths: &[String], mut visit: impl FnMut(&[u8])) {
    let mut buffer = Vec::new();
    for path in paths {
        let mut file = File::open(path).expect("the file opens");
        while file.by_ref().take(1 << 20).read_to_end(&mut buffer).expect("the file reads") > 0 {
            let mut start = 0;
            for chunk_start in (0..buffer.len()).step_by(32) {
                let chunk = buffer[chunk_start..].iter().take(32).enumerate();
                let mut ends =
                    chunk.fold(0, |bits, (at, &byte)| bits | u32::from(byte == 10) << at);
                while ends != 0 {
                    let end = chunk_start + ends.trailing_zeros() as usize;
                    visit(&buffer[start..end]);
                    (start, ends) = (end + 1, ends & (ends - 1));
                }
            }
            buffer.drain(..start);
        }
        assert!(buffer.is_empty(), "the last line of {path} has no end");
    }
}

/// Each distinct hash with its count.
fn counts(paths: &[String]) -> Vec<(u64, u64)> {
    // Billions of lines with few keys fit because repeats are added up here first.
    let (mut recent, mut all) = (vec![(0, 0); 1 << 16], Vec::new());
    each_line(paths, |line| {
        let hash = hash(line);
        match &mut recent[(hash >> 48) as usize] {
            (known, count) if *known == hash => *count += 1,
            other => all.push(std::mem::replace(other, (hash, 1))),
        }
    });
    all.extend(recent);
    all.retain(|&(_, count)| count > 0);
    all.sort_unstable_by_key(|&(hash, _)| hash);
    all.dedup_by(|later, first| {
        first.1 += if later.0 == first.0 { later.1 } else { 0 };
        later.0 == first.0
    });
    all
}

/// The number of some lines and a hash of them all.
#[derive(Debug, Default, PartialEq)]
struct Summary(u64, u64);

impl Summary {
    fn add_in_any_order(&mut self, hash: u64) {
        *self = Summary(self.0 + 1, self.1.wrapping_add(hash));
    }

    fn add_in_order(&mut self, hash: u64) {
        *self = Summary(self.0 + 1, mix(self.1, hash));
    }
}

/// Each of these returns what the output has and what it should have.
fn ranking(command: &str, output: &[String], files: &[String]) -> [Summary; 2] {
    let (mut rows, [mut found, mut expected]) = (counts(files), <[Summary; 2]>::default());
    rows.retain(|&(_, count)| command != "dups" || count > 1);
    if command == "top" && rows.len() > TOP_ROWS {
        let least = rows.select_nth_unstable_by_key(TOP_ROWS, |&(_, count)| Reverse(count)).1 .1;
        let mut unseen: std::collections::BTreeMap<_, _> =
            rows.into_iter().filter(|&(_, count)| count >= least).collect();
        let mut best = Vec::new();
        each_line(files, |line| {
            best.extend(unseen.remove(&hash(line)).map(|count| (Reverse(count), line.to_vec())));
        });
        best.sort();
        rows = best[..TOP_ROWS].iter().map(|(count, line)| (hash(line), count.0)).collect();
    }
    rows.iter().for_each(|&(hash, count)| expected.add_in_any_order(mix(hash, count)));

    let mut previous = (Reverse(u64::MAX), Vec::new());
    each_line(output, |row| {
        let tab = row.iter().position(|&byte| byte == b'\t').expect("a row has a tab");
        let count = String::from_utf8_lossy(&row[..tab]).parse().expect("a row has a count");
        let key = &row[tab + 1..];
        assert!((previous.0, &previous.1[..]) < (Reverse(count), key), "rows are out of order");
        previous.0 = Reverse(count);
        key.clone_into(&mut previous.1);
        found.add_in_any_order(mix(hash(key), count));
    });
    [found, expected]
}

fn sorted(output: &[String], files: &[String]) -> [Summary; 2] {
    let ([mut found, mut expected], mut previous) = (<[Summary; 2]>::default(), Vec::new());
    each_line(files, |line| expected.add_in_any_order(hash(line)));
    each_line(output, |line| {
        assert!(&previous[..] <= line, "lines are out of order");
        line.clone_into(&mut previous);
        found.add_in_any_order(hash(line));
    });
    [found, expected]
}

fn kept(command: &str, output: &[String], files: &[String]) -> [Summary; 2] {
    let (subject, other) = files.split_at(if command == "uniq" { files.len() } else { 1 });
    assert!(other.len() <= 1, "only two files can be compared");
    let (mut firsts, mut other_hashes) = (Vec::new(), Vec::new());
    each_line(subject, |line| firsts.push((hash(line), firsts.len())));
    each_line(other, |line| other_hashes.push(hash(line)));
    let mut hashes_by_place = vec![None; firsts.len()];
    firsts.sort_unstable();
    firsts.dedup_by_key(|&mut (hash, _)| hash);
    other_hashes.sort_unstable();
    let mut others = other_hashes.into_iter().peekable();
    for (hash, place) in firsts {
        while others.next_if(|&other| other < hash).is_some() {}
        if (others.peek() == Some(&hash)) == (command == "intersect") {
            hashes_by_place[place] = std::num::NonZero::new(hash);
        }
    }
    let [mut found, mut expected] = <[Summary; 2]>::default();
    hashes_by_place.iter().flatten().for_each(|hash| expected.add_in_order(hash.get()));
    each_line(output, |line| found.add_in_order(hash(line)));
    [found, expected]
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (command, output, files) = (arguments[0].as_str(), &arguments[1..2], &arguments[2..]);
    let [found, expected] = match command {
        "count" | "top" | "dups" => ranking(command, output, files),
        "uniq" | "intersect" | "diff" => kept(command, output, files),
        "sort" => sorted(output, files),
        _ => panic!("there is no command {command}"),
    };
    assert_eq!(found, expected, "the output has other lines than it should");
    println!("{}", found.0);
}
