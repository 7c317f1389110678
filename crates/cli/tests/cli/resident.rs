//! The resident size stays within `--memory`, by `ru_maxrss`.
//!
//! A sample of the jobs runs by default, and all of them with `--ignored resident::`.

use std::fmt::Write;
use std::sync::Mutex;
use std::thread;

use crate::compressed::{Compress, FORMATS, gzip, legacy_lz4};
use crate::harness::{COMMANDS, Dir, urls};

const THREADS: [usize; 3] = [1, 2, 64];

/// A way to read the inputs `a` and `b`.
struct Reading {
    /// `@` stands for the command and its flags.
    script: &'static str,
    /// Makes a file from the lines of [`urls`].
    store: fn(&str) -> Vec<u8>,
}

fn reshaped(header: &str, text: &str, row: fn(usize, &str) -> String) -> Vec<u8> {
    let rows = text.lines().enumerate().map(|(number, url)| row(number, url));
    [header.to_owned()].into_iter().chain(rows).collect::<String>().into()
}

fn log(text: &str) -> Vec<u8> {
    reshaped("", text, |number, url| format!("{} {url} 200\n", ["GET", "GÉT"][number % 9 / 8]))
}

fn packed<const FORMAT: usize>(text: &str) -> Vec<u8> {
    let members: Vec<_> = text.as_bytes().chunks(3 << 20).collect();
    members.into_iter().flat_map(FORMATS[FORMAT].1).collect()
}

const PLAIN: fn(&str) -> Vec<u8> = |text| text.into();

const READINGS: [Reading; 15] = [
    Reading { script: "@ a b", store: PLAIN },
    Reading { script: "cat a | @ - b", store: PLAIN },
    Reading { script: "@ a b -o out.gz", store: PLAIN },
    Reading { script: "@ a b -o out.zst", store: PLAIN },
    Reading { script: "@ --field 2 --ignore-case a b", store: log },
    Reading { script: r"@ --regex '^\w+ (\S+)/(\d+) ' a b", store: log },
    Reading {
        script: "@ --column url a b",
        store: |text| reshaped("id,url\n", text, |id, url| format!("{id},\"{url}\"\n")),
    },
    Reading {
        script: "@ --json url a b",
        store: |text| reshaped("", text, |_, url| format!("{{\"url\":\"{url}\"}}\n")),
    },
    Reading {
        script: "@ --encoding utf-16le a b",
        store: |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    },
    Reading { script: "@ a b", store: packed::<0> },
    Reading { script: "cat a | @ - b -o out.zst", store: packed::<1> },
    Reading { script: "@ a b", store: packed::<4> },
    Reading { script: "@ a b", store: packed::<1> },
    Reading { script: "@ a b", store: packed::<3> },
    Reading { script: "@ a b", store: packed::<2> },
];

/// Runs, on all cores, the jobs that `is_chosen` by the numbers of their reading, command and
/// threads. The inputs' distinct keys alone are larger than the budget.
fn check_jobs(mebibytes: usize, is_chosen: impl Fn(usize, usize, usize) -> bool + Sync) {
    let lines = mebibytes as u64 * 16_000;
    let (a, b) = (urls(1, lines * 3 / 2), urls(2, lines / 2));
    let readings = Mutex::new(READINGS.iter().enumerate().rev());
    let work = || {
        while let Some((number, reading)) = { readings.lock().unwrap().next() } {
            let jobs = (0..COMMANDS.len()).flat_map(|command| (0..3).map(move |at| (command, at)));
            let jobs: Vec<_> =
                jobs.filter(|&(command, at)| is_chosen(number, command, at)).collect();
            if jobs.is_empty() {
                continue;
            }
            let dir = Dir::with("a", (reading.store)(&a)).and("b", (reading.store)(&b));
            for (command, threads) in jobs {
                let (command, threads) = (COMMANDS[command], THREADS[threads]);
                let job = format!("hashfold {command} -m {mebibytes}M -j {threads} --stats");
                let script = reading.script.replace('@', &job) + " >/dev/null";
                let outcome = dir.within(mebibytes, &script);
                outcome.check(outcome.status == Some(0), "success");
                outcome.check(outcome.stat("records") == 2.0 * lines as f64, "every record");
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get().min(4) {
            scope.spawn(work);
        }
    });
}

#[test]
fn a_sample_of_jobs_fits_16m() {
    // The last two codecs are slow to pack.
    check_jobs(16, |reading, command, threads| {
        reading < 13 && command == reading && threads == (reading + 2) % 3
    });
}

#[test]
fn a_sample_of_jobs_fits_64m() {
    check_jobs(64, |reading, command, threads| {
        [(0, 0, 2), (0, 13, 1), (1, 7, 0)].contains(&(reading, command, threads))
    });
}

#[test]
#[ignore = "takes minutes"]
fn every_command_fits_16m_with_every_format() {
    check_jobs(16, |reading, command, threads| reading < 2 || (reading + command) % 3 == threads);
}

#[test]
#[ignore = "takes minutes"]
fn every_command_and_format_fits_64m() {
    check_jobs(64, |reading, command, threads| {
        reading == 0 || command == (reading + 5 * threads) % COMMANDS.len()
    });
}

#[test]
#[ignore = "takes minutes"]
fn a_sample_of_jobs_fits_the_least_budget_that_keeps_its_code_resident() {
    check_jobs(257, |reading, command, threads| {
        [(1, 4, 1), (3, 13, 2), (5, 0, 2)].contains(&(reading, command, threads))
    });
}

#[test]
fn code_is_dropped_for_tight_budgets_only() {
    let resident_code = |command: &str| -> usize {
        // Opening the pipe waits for the job, which starts after the code is dropped.
        let status = r"sed -n 's/^RssFile:\(.*\)kB/\1/p' /proc/$!/status";
        let script = format!("mkfifo p; {command} p & exec 3>p; {status}; exec 3>&-; wait $!");
        Dir::new().sh(&script).text().trim().parse().unwrap()
    };
    let untouched = resident_code("hashfold count -m 257M");
    for tight in ["hashfold count -m 256M", "ulimit -d 100000; hashfold count"] {
        let dropped = resident_code(tight);
        assert!(dropped < untouched * 3 / 4, "{tight}: {dropped} KiB beside {untouched}");
    }
}

/// A library that patches one of its read-only pages when it is loaded, and reads it at the end.
const SELF_PATCHING: &str = r#"
#include <sys/mman.h>
#include <unistd.h>
enum { PAGE = 1 << 16 };
static const char constants[2 * PAGE] __attribute__((aligned(PAGE))) = "lost\n";
static char *volatile text = (char *)constants;
__attribute__((constructor)) static void patch(void) {
    mprotect(text, PAGE, PROT_READ | PROT_WRITE);
    __builtin_memcpy(text, "kept", 4);
    mprotect(text, PAGE, PROT_READ);
}
__attribute__((destructor)) static void show(void) { write(1, text, 5); }
"#;

#[test]
fn a_patch_to_a_read_only_page_survives_the_dropping_of_code() {
    let dir = Dir::with("patch.c", SELF_PATCHING);
    dir.sh("cc -w -shared -fPIC -o patch.so patch.c").gives("");
    dir.sh("LD_PRELOAD=./patch.so hashfold count -m 16M -o out patch.c").gives("kept\n");
}

#[test]
fn thousands_of_members_or_frames_fit() {
    let text = urls(1, 400_000);
    // As bgzip makes them.
    let dir = Dir::with("f", text.as_bytes().chunks(65_280).flat_map(gzip).collect::<Vec<_>>());
    dir.within(16, "hashfold count -m 16M -j 1 f f f f f f f f >/dev/null").gives("");
    for (_, compress, _) in FORMATS {
        dir.write("f", compress(urls(1, 20).as_bytes()).repeat(2000));
        let _ = dir.within(16, "hashfold count -m 16M f").bytes();
    }
    dir.write("f", legacy_lz4(text.as_bytes().split_at(8 << 20).0).repeat(8));
    dir.within(72, "hashfold sort -m 72M f >/dev/null").gives("");
}

/// Runs `count` on so many names for a small file, and checks its first row.
fn check_many_files(files: usize, flags: &str, stored: &[u8]) {
    let script = format!("hashfold count -m 16M {flags} $(yes f | head -{files})");
    let rows = Dir::with("f", stored).within(16, &script).text();
    assert_eq!(rows.lines().next().unwrap(), format!("{}\ttea", 2 * files));
}

#[test]
fn thousands_of_small_files_fit() {
    // The heap fragments only if the keys differ, so that the job allocates between the decoders.
    let (dir, text) = (Dir::new(), urls(1, 600_000));
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    for (number, lines) in lines.chunks(60).enumerate() {
        dir.write(&format!("{number}.gz"), gzip(lines.concat().as_bytes()));
    }
    dir.within(16, "hashfold count -m 16M -j 1 *.gz *.gz *.gz *.gz >/dev/null").gives("");

    let text = format!("tea\ntea\n{}\n", "x".repeat(999));
    for (_, compress, _) in FORMATS {
        check_many_files(1500, "-j 64", &compress(text.as_bytes()));
    }
    check_many_files(10_000, "-j 2 --column k", format!("k\n{text}").as_bytes());
    check_many_files(10_000, "-j 1 --encoding latin1", text.as_bytes());
    check_many_files(10_000, "-j 2 --json k", &gzip(b"{\"k\":\"tea\"}\n{\"k\":\"tea\"}\n"));
}

#[test]
fn a_record_of_a_sixteenth_fits_16m_beside_a_codec_or_a_pattern() {
    let long = |letter: &str| letter.repeat(1 << 20) + "\n";
    let text = [long("x"), urls(1, 90_000), long("y"), long("x"), urls(2, 90_000), long("z")];
    let zstd: Compress = |text| zstd::encode_all(text, 0).unwrap();
    let dir = Dir::with("a", text.concat()).and("a.zst", zstd(text.concat().as_bytes()));
    for command in ["count", "dups --locate", "uniq --keep last", "sort --ignore-case"] {
        let expected = dir.sh(&format!("hashfold {command} <a")).bytes();
        for flags in ["-j 1 <a", "-j 64 <a", "-j 64 <a.zst"] {
            dir.within(16, &format!("hashfold {command} -m 16M -o out.zst {flags}")).gives("");
            assert!(zstd::decode_all(&dir.read("out.zst")[..]).unwrap() == expected, "{command}");
        }
    }
    let count = "hashfold count --regex '^(.)' a";
    dir.within(16, &format!("{count} -m 16M -j 64")).gives(dir.sh(count).bytes());
}

/// Lines of forty words, of which every twentieth has a letter outside ASCII.
fn words(lines: usize) -> String {
    let (mut random, mut text) = (fastrand::Rng::with_seed(1), String::new());
    for line in 0..lines {
        (0..40).for_each(|_| write!(text, "{:x}, ", random.u16(..)).unwrap());
        writeln!(text, "{}{line}@example.org", if line % 20 == 0 { "zoë" } else { "al" }).unwrap();
    }
    text
}

fn check_pattern(dir: &Dir, mebibytes: usize, pattern: &str) {
    dir.write("pattern", pattern);
    let count = r#"hashfold count --regex "$(cat pattern)" f"#;
    let capped = dir.within(mebibytes, &format!("{count} -m {mebibytes}M -j 16"));
    capped.gives(dir.sh(&format!("{count} -j 1 -m 8G")).bytes());
}

#[test]
fn the_caches_of_a_pattern_fit_on_many_threads() {
    let dir = Dir::with("f", words(5000));
    check_pattern(&dir, 64, &r"(\w+)\W+".repeat(30));
    check_pattern(&dir, 32, r"(\w{1,30})@(\w{1,30})\.(\w{2,6})");
    // Its DFA has a million states.
    check_pattern(&dir, 16, "([0-7].{20}[0-7])");
    // A backtracker would keep several frames for each byte.
    let dir = Dir::with("f", ("ab".repeat(40_000) + "\n").repeat(40));
    check_pattern(&dir, 64, "(?:(a)|(b)|(a))*b");
}

#[test]
fn a_pattern_too_large_is_refused_within_the_budget_and_names_one_that_works() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut list = |count, len| {
        let word = |_| (0..len).map(|_| random.lowercase()).collect::<String>();
        (0..count).map(word).collect::<Vec<_>>().join("|")
    };
    let dir = Dir::with("f", "tea\n");
    for large in [
        format!("(?i){}", list(8000, 8)),
        format!("(?i){}", list(900, 8)),
        list(8000, 8),
        "a".repeat(29_000),
        "a".repeat(40_000),
        format!("[a-j][a-j](?:{})", list(2, 90)),
        r"\W".repeat(3000),
        r"(\w{1,300})".into(),
        "(a)".repeat(900),
        format!("[{}]", "a".repeat(70_000)),
        format!("(?i){}", r"[\S]".repeat(500)),
    ] {
        dir.write("pattern", format!("{large}|tea"));
        let run = |mebibytes| {
            let count = format!(r#"hashfold uniq -m {mebibytes}M --regex "$(cat pattern)" f"#);
            dir.within(mebibytes, &count)
        };
        let first = run(16);
        let needed = first.stderr.split_once("needs --memory ").map(|(_, size)| size.trim());
        let needed = needed.map(|size| size.parse::<hashfold_io::Size>().unwrap().0 >> 20);
        needed.map_or(first, run).gives("tea\n");
    }
}

#[test]
fn a_pattern_asks_for_little_more_than_it_needs() {
    let mut random = fastrand::Rng::with_seed(1);
    let word = |_| (0..9).map(|_| random.lowercase()).collect::<String>();
    let words = (0..3000).map(word).collect::<Vec<_>>().join("|");
    for (pattern, most) in [(r"(\w{1,30})@(\w{1,30})\.(\w{2,6})", 28), (&words, 40)] {
        let dir = Dir::with("f", "tea\n").and("pattern", pattern);
        let refused = dir.sh(r#"hashfold uniq -m 16M --regex "$(cat pattern)" f"#);
        let (_, needed) = refused.stderr.split_once("needs --memory ").unwrap();
        assert!(needed.trim().parse::<hashfold_io::Size>().unwrap().0 <= most << 20, "{needed}");
    }
}
