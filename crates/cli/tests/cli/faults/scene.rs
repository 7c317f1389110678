//! A command with its inputs, and what may be found after a fault.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use nix::errno::Errno;

use super::tracer::{End, Fate, Operation, Verb, trace};
use crate::compressed::gzip;
use crate::database;
use crate::harness::{COMMANDS, Dir, urls};

/// The runs in which a fault must be reached. Each miss moves it earlier, so few are ever needed.
const MOST_ATTEMPTS: usize = 20;

pub struct Scene {
    arguments: String,
    files: Vec<(&'static str, Vec<u8>)>,
    /// Whether the file system lacks nameless files, as network ones do.
    pub is_remote: bool,
    /// Whether the job must pass its budget.
    spills: bool,
}

/// What a run left: each file's content, by its path. Folders and links have none.
/// A database's files have none either: its folder has the statements read back from them.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

pub struct Aftermath {
    pub end: End,
    pub stderr: String,
    pub files: Files,
    pub dir: Dir,
}

/// Operations that are alike: the system call, and the file without its random numbers.
pub type Kind = (i64, String);

pub fn kind(operation: &Operation) -> Kind {
    let file = operation.file.to_str().unwrap();
    let random_part = [".hashfold-", ".tmp", "#"].iter().filter_map(|mark| file.find(mark)).min();
    (operation.system_call(), file[..random_part.unwrap_or(file.len())].into())
}

fn triples(count: usize, len: usize) -> Vec<u8> {
    let triple = |number| format!("<urn:s:{number}> <urn:p> \"{number:0len$}\" .\n");
    (0..count).map(triple).collect::<String>().into()
}

/// Every command in memory, and every kind of input and output.
pub fn small() -> Vec<Scene> {
    let others = [
        "sort -u -o a a",
        "count -o new a.gz -",
        "uniq -o new.gz -",
        "intersect -o link - b",
        "top a",
        "sort a",
    ];
    let commands = COMMANDS.map(|command| format!("{command} -o out a b"));
    let local = commands.iter().map(String::as_str).chain(others);
    let mut scenes: Vec<_> = local.map(|it| Scene::of_lines(&format!("{it} -m 4M"), 300)).collect();
    let remote = ["count -m 4M -o out a", "uniq -m 4M -o new a"];
    scenes.extend(remote.map(|it| Scene { is_remote: true, ..Scene::of_lines(it, 300) }));
    let named_graph = b"@prefix : <urn:> . :g { :s :p :o, 1 }\n".to_vec();
    scenes.push(Scene::of_rdf("trig", [named_graph, triples(50, 5)].concat()));
    scenes
}

/// Every command past its budget.
pub fn spilled() -> Vec<Scene> {
    let files = ["count", "sort"].map(|command| format!("{command} a b"));
    let pipes = COMMANDS.map(|command| format!("{command} - b"));
    let scene = |it: &String| Scene::of_lines(&format!("{it} -m 1M -o out"), 6000);
    let mut scenes: Vec<_> = files.iter().chain(&pipes).map(scene).collect();
    scenes.push(Scene::of_rdf("nt", triples(1200, 4000)));
    scenes.into_iter().map(|scene| Scene { spills: true, ..scene }).collect()
}

impl Scene {
    /// Standard input is a pipe that brings `a`.
    pub fn of_lines(arguments: &str, lines: u64) -> Scene {
        let (a, b) = (urls(1, lines).into_bytes(), urls(2, lines).into_bytes());
        let files = vec![("a.gz", gzip(&a[..9000])), ("a", a), ("b", b), ("out", "earlier".into())];
        Scene { arguments: arguments.into(), files, is_remote: false, spills: false }
    }

    pub fn of_compressed(arguments: &str) -> Scene {
        let files = vec![("a", gzip(urls(1, 20_000).as_bytes()))];
        Scene { arguments: arguments.into(), files, is_remote: false, spills: false }
    }

    fn of_rdf(syntax: &str, text: Vec<u8>) -> Scene {
        let arguments = format!("tdbload --jena 6.2 --loc DB --syntax {syntax} -m 32M a");
        Scene { arguments, files: vec![("a", text)], is_remote: false, spills: false }
    }

    pub fn arguments(&self) -> &str {
        &self.arguments
    }

    pub fn is_load(&self) -> bool {
        self.arguments.starts_with("tdbload")
    }

    fn set_up(&self) -> Dir {
        let dir = self.files.iter().fold(Dir::with("stdout", ""), |dir, it| dir.and(it.0, &it.1));
        symlink("out", dir.path("link")).unwrap();
        dir
    }

    pub fn files_before(&self) -> Files {
        self.files_in(&self.set_up())
    }

    pub fn files_in(&self, dir: &Dir) -> Files {
        let (mut files, mut folders) = (Files::new(), vec![dir.path("")]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let (path, kind) = (entry.path(), entry.file_type().unwrap());
                let content = if path.ends_with("DB/Data-0001") {
                    Vec::from_iter(database::contents(&dir.path("DB"))).join("\n").into()
                } else if kind.is_file() && !path.parent().unwrap().ends_with("Data-0001") {
                    fs::read(&path).unwrap()
                } else {
                    Vec::new()
                };
                files.insert(path.strip_prefix(dir.path("")).unwrap().into(), content);
                folders.extend(kind.is_dir().then_some(path));
            }
        }
        files
    }

    /// `decide` also gets the folder.
    pub fn run(
        &self,
        threads: usize,
        mut decide: impl FnMut(&Operation, &Path) -> Fate,
    ) -> Aftermath {
        let (dir, stderr) = (self.set_up(), tempfile::NamedTempFile::new().unwrap());
        let (folder, (reader, mut writer)) =
            (dir.path("").canonicalize().unwrap(), io::pipe().unwrap());
        let mut command = Command::new(env!("CARGO_BIN_EXE_hashfold"));
        command.args(self.arguments.split(' ')).args(["-T", "tmp", "-j", &threads.to_string()]);
        command.env_clear().stdin(reader).stderr(stderr.reopen().unwrap());
        command.stdout(File::create(dir.path("stdout")).unwrap());
        let piped = dir.read("a");
        let end = thread::scope(|scope| {
            scope.spawn(move || writer.write_all(&piped));
            trace(command, &folder, |operation| match decide(operation, &folder) {
                Fate::Proceed if self.is_remote && operation.opens_nameless_file() => {
                    Fate::Fail(Errno::EOPNOTSUPP)
                }
                fate => fate,
            })
        });
        Aftermath {
            end,
            stderr: fs::read_to_string(stderr).unwrap(),
            files: self.files_in(&dir),
            dir,
        }
    }

    /// An undisturbed run: what it leaves, and how many operations of each kind it has.
    pub fn rehearse(&self, threads: usize) -> (Files, BTreeMap<Kind, (Verb, usize)>) {
        let (mut kinds, mut tries_nameless_file) = (BTreeMap::new(), false);
        let Aftermath { end, stderr, files, .. } = self.run(threads, |operation, _| {
            kinds.entry(kind(operation)).or_insert((operation.verb, 0)).1 += 1;
            tries_nameless_file |= operation.opens_nameless_file() && operation.file != *"tmp";
            Fate::Proceed
        });
        let arguments = &self.arguments;
        assert_eq!((end, &*stderr), (End::Status(0), ""), "{arguments}");
        assert!(files != self.files_before(), "`{arguments}` has no result");
        assert!(tries_nameless_file || !self.is_remote, "`{arguments}` is refused no draft");

        // No fault would ever reach a system call that the tracer does not know.
        let has = |verb, is_spill| {
            kinds.iter().any(|(kind, it)| it.0 == verb && kind.1.starts_with("tmp/") == is_spill)
        };
        for verb in [Verb::Read, Verb::Write] {
            assert!(has(verb, false), "`{arguments}` shows no {verb:?}");
            assert!(has(verb, true) || !self.spills, "`{arguments}` shows no {verb:?} of a spill");
        }
        let makes_a_name = self.is_load() || arguments.contains(" -o ");
        assert_eq!(has(Verb::Name, false), makes_a_name, "`{arguments}` and naming");
        (files, kinds)
    }

    /// Runs with `fault` in charge from the `nth` operation of a kind on; it is told whether it
    /// sees that very one. The number of operations varies with timing, so a run that ends before
    /// its fault is repeated with the fault at the last operation that it had.
    pub fn run_with_fault(
        &self,
        threads: usize,
        (wanted, mut nth): (&Kind, usize),
        mut fault: impl FnMut(&Operation, &Path, bool) -> Fate,
    ) -> Aftermath {
        for _ in 0..MOST_ATTEMPTS {
            let mut seen = 0;
            let aftermath = self.run(threads, |operation, folder| {
                let is_wanted = kind(operation) == *wanted;
                seen += usize::from(is_wanted);
                if seen > nth {
                    fault(operation, folder, is_wanted && seen == nth + 1)
                } else {
                    Fate::Proceed
                }
            });
            if seen > nth {
                return aftermath;
            }
            aftermath.check(aftermath.end == End::Status(0), self, "no fault");
            nth = seen.saturating_sub(1);
        }
        panic!("`{}` never reached its fault at {wanted:?}", self.arguments);
    }
}

impl Aftermath {
    /// Whether the run failed with one line that has one of these words.
    pub fn failed_with(&self, words: &[&str]) -> bool {
        self.end == End::Status(1)
            && self.stderr.starts_with("hashfold: ")
            && self.stderr.lines().count() == 1
            && words.iter().any(|word| self.stderr.contains(word))
    }

    pub fn succeeded_with(&self, expected: &Files) -> bool {
        self.end == End::Status(0) && self.stderr.is_empty() && self.files == *expected
    }

    /// Whether all is as it was, but that standard output may have the start of the result.
    pub fn changed_nothing(&self, before: &Files, expected: &Files) -> bool {
        let stdout = Path::new("stdout");
        let mut pairs = self.files.iter().zip(before);
        self.files.len() == before.len()
            && pairs.all(|(found, earlier)| found == earlier || found.0 == stdout)
            && expected[stdout].starts_with(&self.files[stdout])
    }

    #[track_caller]
    pub fn check(&self, holds: bool, scene: &Scene, fault: impl std::fmt::Debug) {
        let Aftermath { end, stderr, files, .. } = self;
        let lengths: Vec<_> = files.iter().map(|(path, bytes)| (path, bytes.len())).collect();
        assert!(holds, "`{}` with {fault:?}\n{end:?}\n{stderr}{lengths:?}", scene.arguments);
    }
}
