//! A fresh folder to run scripts in, and checks on what they did.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use hashfold_io::text::printable;
use nix::sys::resource::{UsageWho, getrusage};
use tempfile::TempDir;

/// Each way through the engine, for the inputs `a` and `b`.
pub const COMMANDS: [&str; 15] = [
    "count",
    "count --order key",
    "top -n 50",
    "top --least",
    "dups",
    "dups --locate",
    "uniq",
    "uniq --keep last",
    "uniq --once",
    "intersect",
    "intersect --all",
    "diff",
    "diff --all",
    "sort",
    "sort -ur",
];

/// Has an empty folder `tmp`, which is `TMPDIR`.
pub struct Dir(TempDir);

impl Dir {
    pub fn new() -> Dir {
        let dir = Dir(tempfile::tempdir().unwrap());
        fs::create_dir(dir.path("tmp")).unwrap();
        dir
    }

    pub fn with(name: &str, bytes: impl AsRef<[u8]>) -> Dir {
        Dir::new().and(name, bytes)
    }

    pub fn and(self, name: &str, bytes: impl AsRef<[u8]>) -> Dir {
        self.write(name, bytes);
        self
    }

    /// Has `a` and `b`, which overlap, and neither of which fits in `--memory 1M`.
    pub fn with_large_inputs() -> Dir {
        Dir::with("a", urls(1, 40_000)).and("b", urls(2, 40_000))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Runs a script with `hashfold` on its PATH. One that hangs is ended, and fails.
    /// `HASHFOLD_BIN_DIR` names the folder of another build to test, such as a release.
    pub fn sh(&self, script: &str) -> Outcome {
        let built = Path::new(env!("CARGO_BIN_EXE_hashfold")).parent().unwrap();
        let mut path = env::var_os("HASHFOLD_BIN_DIR").unwrap_or_else(|| built.into());
        path.extend([":".into(), env::var_os("PATH").unwrap()]);
        let output = Command::new("timeout")
            .args(["120", "sh", "-c", script])
            .current_dir(self.0.path())
            .env_clear()
            .envs([("PATH", path), ("TMPDIR", self.path("tmp").into())])
            .envs([("LC_ALL", "C"), ("TERM", "xterm")])
            .stdin(Stdio::null())
            .output()
            .unwrap();
        Outcome {
            script: script.to_owned(),
            status: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Runs a script, and also returns the peak resident bytes of its largest process.
    ///
    /// A child's `ru_maxrss` starts at the size of its parent, and this process holds the inputs of
    /// many tests. So a fresh copy of it, which runs only [`peak_is_that_of_the_script_alone`],
    /// starts the script.
    pub fn peak(&self, script: &str) -> (Outcome, usize) {
        let exchange = Dir::with("script", script);
        let outcome = self.sh(&format!(
            "{MEASURED}='{}' '{}' --exact harness::peak_is_that_of_the_script_alone 3>&1 >/dev/null",
            exchange.path("").display(),
            env::current_exe().unwrap().display(),
        ));
        let outcome = Outcome { script: script.to_owned(), ..outcome };
        outcome.check(exchange.path("peak").exists(), "an end in time");
        (outcome, String::from_utf8(exchange.read("peak")).unwrap().parse().unwrap())
    }

    /// Runs a script, and checks that none of its processes was ever larger than `mebibytes`.
    #[track_caller]
    pub fn within(&self, mebibytes: usize, script: &str) -> Outcome {
        let (outcome, peak) = self.peak(script);
        let expected = format!("at most {} KiB resident, not {}", mebibytes << 10, peak >> 10);
        outcome.check(peak <= mebibytes << 20, &expected);
        outcome
    }

    /// Checks that two scripts write the same bytes, and some.
    #[track_caller]
    pub fn same(&self, script: &str, reference: &str) {
        let expected = self.sh(reference).bytes();
        assert!(!expected.is_empty(), "`{reference}` wrote nothing");
        self.sh(script).gives(expected);
    }
}

/// Names a folder with a `script` to measure, and for its `peak`.
const MEASURED: &str = "HASHFOLD_MEASURED";

#[test]
fn peak_is_that_of_the_script_alone() {
    if let Some(exchange) = env::var_os(MEASURED).map(PathBuf::from) {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"exec sh "$0" >&3 3>&-"#]).arg(exchange.join("script"));
        let status = shell.status().unwrap();
        let unit = if cfg!(target_vendor = "apple") { 1 } else { 1024 };
        let peak = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() * unit;
        fs::write(exchange.join("peak"), peak.to_string()).unwrap();
        std::process::exit(status.code().unwrap_or(128));
    }
    let dir = Dir::new();
    let _ballast = std::hint::black_box(vec![1u8; 32 << 20]);
    dir.within(12, "echo a; echo 'hashfold: b' >&2; exit 1").fails(&["b"]);
    let (outcome, peak) = dir.peak("dd if=/dev/zero bs=20971520 count=1 2>/dev/null | wc -c");
    assert_eq!(outcome.text().trim(), "20971520");
    assert!((20 << 20..30 << 20).contains(&peak), "{peak}");
}

/// Runs `hashfold ARGUMENTS f` on a file `f`.
pub fn run(arguments: &str, input: impl AsRef<[u8]>) -> Outcome {
    Dir::with("f", input).sh(&format!("hashfold {arguments} f"))
}

/// Lines of about 60 bytes, a third of which repeat an earlier one.
pub fn urls(seed: u64, lines: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let line = |id: u64| {
        let scrambled = id.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        format!("https://example.org/{scrambled:x}/{}/{id}\n", "x".repeat(id as usize % 30))
    };
    (0..lines).map(|_| line(random.u64(..lines))).collect()
}

#[must_use]
pub struct Outcome {
    script: String,
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn check(&self, holds: bool, expected: &str) {
        let Outcome { script, status, stdout, stderr } = self;
        let stdout = start_of(stdout);
        assert!(
            holds,
            "`{script}`\nexpected: {expected}\nstatus: {status:?}\nstdout: {stdout}\nstderr: {stderr}"
        );
    }

    /// The output of a run that succeeded in silence.
    #[track_caller]
    pub fn bytes(self) -> Vec<u8> {
        self.check(self.status == Some(0) && self.stderr.is_empty(), "success in silence");
        self.stdout
    }

    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    #[track_caller]
    pub fn gives(self, expected: impl AsRef<[u8]>) {
        let expected = expected.as_ref();
        if self.stdout != expected {
            let same = self.stdout.iter().zip(expected).take_while(|(a, b)| a == b).count();
            let (wanted, found) = (start_of(&expected[same..]), start_of(&self.stdout[same..]));
            self.check(false, &format!("from byte {same} on, '{wanted}' and not '{found}'"));
        }
        self.bytes();
    }

    /// Checks that standard error is one line with all these words, and takes it away.
    #[track_caller]
    pub fn says(mut self, words: &[&str]) -> Outcome {
        let is_one_line = self.stderr.starts_with("hashfold: ") && self.stderr.lines().count() == 1;
        let has_words = words.iter().all(|word| self.stderr.contains(word));
        self.check(is_one_line && has_words, &format!("one line with {words:?}"));
        self.stderr.clear();
        self
    }

    #[track_caller]
    pub fn never_advises_skipping(self) -> Outcome {
        let advises = ["--skip-bad", "--rejects"].iter().any(|flag| self.stderr.contains(flag));
        self.check(!advises, "no advice to skip");
        self
    }

    #[track_caller]
    pub fn fails(self, words: &[&str]) {
        self.check(self.status == Some(1), "status 1");
        let _ = self.says(words);
    }

    #[track_caller]
    pub fn misused(self, words: &[&str]) {
        let has_words = words.iter().all(|word| self.stderr.contains(word));
        let holds = self.status == Some(2) && self.stdout.is_empty() && has_words;
        self.check(holds, &format!("status 2 and {words:?}"));
    }

    /// The `--memory` that a failed run asks for.
    #[track_caller]
    pub fn needed_memory(self, words: &[&str]) -> String {
        let rest = self.stderr.split_once("needs --memory ").map_or("", |(_, rest)| rest);
        let size = rest.chars().take_while(char::is_ascii_alphanumeric).collect();
        self.fails(&[words, &["needs --memory "]].concat());
        size
    }

    /// A figure of `--stats`.
    #[track_caller]
    pub fn stat(&self, name: &str) -> f64 {
        let stats = serde_json::from_str(self.stderr.lines().last().unwrap_or(""));
        let figure = stats.ok().and_then(|stats: serde_json::Value| stats[name].as_f64());
        self.check(figure.is_some(), &format!("a last line of JSON with {name}"));
        figure.unwrap()
    }

    /// Checks by `--stats` that the run went past its budget, and takes that line away.
    #[track_caller]
    pub fn spilled(mut self) -> Outcome {
        self.check(self.stat("spilled_bytes") > 0.0, "a spill");
        self.stderr.truncate(self.stderr.rfind('{').unwrap());
        self
    }
}

fn start_of(bytes: &[u8]) -> String {
    printable(&bytes[..bytes.len().min(300)])
}
