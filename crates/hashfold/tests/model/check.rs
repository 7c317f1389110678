//! Runs jobs and compares what they write with what they should.

use std::fs;
use std::io::{self, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use bstr::ByteSlice;
use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;
use hashfold::{ErrorKind, Inputs, Job, Result, Spec, Stats};
use tempfile::TempDir;

use crate::model::{BOM, Command, Document, Rules, commands};
use crate::setup::{Setup, Source};
use crate::staged;

/// A job with its inputs, which are named `in0`, `in1` and so on.
pub struct Case {
    job: Job,
    rules: Rules,
    documents: Vec<Document>,
    dir: TempDir,
}

impl Case {
    /// Whole lines as keys.
    pub fn lines(texts: &[impl AsRef<[u8]>]) -> Case {
        let documents = texts.iter().map(|text| Document::lines(text.as_ref())).collect();
        Case::new(Job::new(), Rules::default(), documents)
    }

    /// Inputs that the model is not asked about.
    pub fn opaque(job: &Job, texts: &[impl AsRef<[u8]>]) -> Case {
        let document = |bytes: &[u8]| Document { bytes: bytes.to_vec(), ..Document::default() };
        let documents = texts.iter().map(|text| document(text.as_ref())).collect();
        Case { job: job.clone(), ..Case::new(Job::new(), Rules::default(), documents) }
    }

    pub fn new(job: Job, rules: Rules, documents: Vec<Document>) -> Case {
        let job = job.ignore_case(rules.ignore_case).trim(rules.trim).skip_empty(rules.skip_empty);
        let job = job.zero_terminated(rules.zero_terminated);
        Case { job, rules, documents, dir: tempfile::tempdir().unwrap() }
    }

    pub fn bytes(&self) -> usize {
        self.documents.iter().map(|document| document.bytes.len()).sum()
    }

    /// Compares one command with the model.
    #[track_caller]
    pub fn check(&self, command: Command, setup: &Setup) -> Stats {
        let checked = self.try_check(command, setup);
        checked.unwrap_or_else(|error| panic!("{error}\n{}", self.describe(command, setup)))
    }

    /// The same, unless the job fails.
    #[track_caller]
    pub fn try_check(&self, command: Command, setup: &Setup) -> Result<Stats> {
        let (output, stats) = self.run(command, setup)?;
        let expected = self.rules.expect(command, &self.documents, &self.inputs(setup).1);
        let records = self.documents.iter().map(|document| document.records.len() as u64).sum();
        let context = self.describe(command, setup);
        assert_same(&output, &expected.output, &context);
        assert_eq!(
            (stats.records, stats.keyless_records),
            (records, expected.keyless),
            "{context}"
        );
        if self.rules.blank_is_missing {
            let told =
                stats.notices.iter().find_map(|it| it.split_once("after it; ")?.1.split_once(' '));
            assert_eq!(
                told.and_then(|it| it.0.parse().ok()).unwrap_or(0),
                expected.repeats,
                "{context}"
            );
        }
        Ok(stats)
    }

    /// Compares each of the commands with the model, each under another setup.
    #[track_caller]
    pub fn check_each(&self, commands: &[Command], rng: &mut Rng) {
        for &command in commands {
            self.check(command, &Setup::any(rng, self.bytes()));
        }
    }

    #[track_caller]
    pub fn check_all(&self, rng: &mut Rng) {
        self.check_each(&commands(self.documents.len()), rng);
    }

    #[track_caller]
    pub fn succeed(&self, command: Command, setup: &Setup) -> (Vec<u8>, Stats) {
        match self.run(command, setup) {
            Ok(done) => done,
            Err(error) => panic!("{error}\n{}", self.describe(command, setup)),
        }
    }

    /// Expects an error about the input that says `words`, and returns its message.
    #[track_caller]
    pub fn fail(&self, command: Command, setup: &Setup, words: &str) -> String {
        let context = self.describe(command, setup);
        let Err(error) = self.run(command, setup) else { panic!("no error\n{context}") };
        let is_right = error.kind() == ErrorKind::Input && error.to_string().contains(words);
        assert!(is_right, "expected '{words}', found '{error}'\n{context}");
        error.to_string()
    }

    pub fn run(&self, command: Command, setup: &Setup) -> Result<(Vec<u8>, Stats)> {
        let (job, mut output) = (setup.apply(&self.job), Vec::new());
        let run = AssertUnwindSafe(|| {
            let (inputs, names) = self.inputs(setup);
            let Some(stages) = setup.stages else { return job.run(command, inputs, &mut output) };
            let names: Vec<_> = names.into_iter().map(Into::into).collect();
            let (parts, stats) =
                staged::run(&Spec::new(command, job.clone()), &names, stages, |_| {})?;
            output = self.join(command, &parts);
            Ok(stats)
        });
        let stats =
            catch_unwind(run).unwrap_or_else(|_| panic!("{}", self.describe(command, setup)));
        Ok((output, stats?))
    }

    /// What one machine would write. Each part of a table starts with the end of its heading.
    fn join(&self, command: Command, parts: &[Vec<u8>]) -> Vec<u8> {
        let heading = self.documents.first().map_or(&[][..], |first| &first.heading);
        let unmarked = heading.strip_prefix(BOM).unwrap_or(heading);
        if unmarked.is_empty() || matches!(command, Command::Rank { .. } | Command::Locate { .. }) {
            return parts.concat();
        }
        let rows = parts.iter().flat_map(|part| {
            let part = part.strip_prefix(&heading[..heading.len() - unmarked.len()]).unwrap();
            (0..unmarked.len()).find_map(|at| part.strip_prefix(&unmarked[at..])).expect("a header")
        });
        heading.iter().chain(rows).copied().collect()
    }

    fn inputs(&self, setup: &Setup) -> (Inputs<'_>, Vec<String>) {
        let (mut inputs, mut names) = (Inputs::new(), Vec::new());
        for (document, &source) in self.documents.iter().zip(setup.sources.iter().cycle()) {
            let folder = self.dir.path().join(format!("{source:?}"));
            let path = folder.join(format!("in{}", names.len()));
            let mut name = path.to_str().unwrap().to_string();
            let is_bare = !document.records.is_empty()
                && !self.rules.zero_terminated
                && document.heading.is_empty()
                && document.records.iter().all(|record| !record.bytes.ends_with(b"\r\n"));
            inputs = match source {
                Source::Keys if is_bare => {
                    name = "keys".into();
                    inputs.keys(document.records.iter().map(|it| &it.bytes[..it.bytes.len() - 1]))
                }
                Source::Keys | Source::Pipe => {
                    inputs.reader(&name, Trickle(&document.bytes, Rng::with_seed(0)))
                }
                _ if path.exists() => inputs.path(path),
                _ => {
                    let packed = (source == Source::Gzip).then(|| gzip(&document.bytes));
                    fs::create_dir_all(folder).unwrap();
                    fs::write(&path, packed.as_ref().unwrap_or(&document.bytes)).unwrap();
                    inputs.path(path)
                }
            };
            names.push(name);
        }
        (inputs, names)
    }

    fn describe(&self, command: Command, setup: &Setup) -> String {
        let starts: Vec<_> = self.documents.iter().map(|it| excerpt(&it.bytes, 0)).collect();
        format!("{command:?}\n{:?}\n{setup:?}\ninputs: {starts:?}", self.rules)
    }
}

/// Setups for a literal case: a range of block sizes from 1, and anything else at random.
fn setups(input_bytes: usize) -> impl Iterator<Item = Setup> {
    let mut rng = Rng::with_seed(input_bytes as u64);
    (1..=input_bytes.clamp(8, 24)).map(move |size| Setup {
        block_bytes: Some(size.max(input_bytes / 100).min(2048)),
        ..Setup::any(&mut rng, input_bytes)
    })
}

/// Expects the same output under many setups, and returns the figures of one run.
#[track_caller]
pub fn writes(
    job: &Job,
    command: Command,
    texts: &[impl AsRef<[u8]>],
    expected: impl AsRef<[u8]>,
) -> Stats {
    let (case, mut last) = (Case::opaque(job, texts), Stats::default());
    for setup in setups(case.bytes()) {
        // The parts of a cluster are joined by a heading, which these inputs do not tell.
        let setup = Setup { stages: None, ..setup };
        let (output, stats) = case.succeed(command, &setup);
        assert_same(&output, expected.as_ref(), &case.describe(command, &setup));
        last = stats;
    }
    last
}

/// Expects an error that says `words` under many setups.
#[track_caller]
pub fn fails(job: &Job, command: Command, texts: &[impl AsRef<[u8]>], words: &str) {
    let case = Case::opaque(job, texts);
    for setup in setups(case.bytes()) {
        case.fail(command, &setup, words);
    }
}

#[track_caller]
pub fn assert_same(found: &[u8], expected: &[u8], context: &str) {
    if found != expected {
        let same = found.iter().zip(expected).take_while(|(left, right)| left == right).count();
        let from = same.saturating_sub(40);
        let (found, expected) = (excerpt(found, from), excerpt(expected, from));
        panic!("differs at byte {same}\n   found {found:?}\nexpected {expected:?}\n{context}");
    }
}

fn excerpt(bytes: &[u8], from: usize) -> &bstr::BStr {
    bytes[from..bytes.len().min(from + 160)].as_bstr()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Gives its bytes in uneven reads, as a pipe does.
struct Trickle<'a>(&'a [u8], Rng);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = self.1.usize(1..=self.0.len() / 8 + 3).min(buffer.len());
        self.0.read(&mut buffer[..most])
    }
}
