//! Counts the malformed records that a job skips, and sets them aside for a file.
//!
//! A job may read an input several times. The first pass that reports on an input's records must
//! report on all of them, and later passes are ignored, so each record is counted and kept once.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use hashfold_engine::store::Chain;
use hashfold_engine::{Context, lock};

use crate::inputs::Other;
use crate::malformed::OnMalformed;
use crate::storage::resolve;
use crate::{Error, Inputs, OutputFile, Result};

pub const MOSTLY_MALFORMED: &str = "more than half of its records are malformed, so it is probably \
    being read in the wrong way; run without `Job::skip_bad` and `Job::rejects` to see the first";

/// Tells one pass over the inputs from the others.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct PassId(u32);

/// What a job has skipped.
pub struct Rejects {
    passes: AtomicU32,
    /// One for each input, unless malformed records stop the job.
    counts: Mutex<Vec<Surplus>>,
    /// One for each pass that has set records aside.
    copies: Mutex<Vec<Copies>>,
}

#[derive(Clone, Copy, Default)]
struct Surplus {
    pass: Option<PassId>,
    /// The well-formed records less the malformed ones.
    surplus: i64,
}

struct Copies {
    pass: PassId,
    first_input: usize,
    chain: Chain,
}

impl Rejects {
    pub(crate) fn memory_bytes(policy: OnMalformed, inputs: usize) -> usize {
        if policy == OnMalformed::Stop { 0 } else { inputs * size_of::<Surplus>() }
    }

    pub(crate) fn new(policy: OnMalformed, inputs: usize) -> Rejects {
        let counted = if policy == OnMalformed::Stop { 0 } else { inputs };
        Rejects {
            passes: AtomicU32::new(0),
            counts: Mutex::new(vec![Surplus::default(); counted]),
            copies: Mutex::default(),
        }
    }

    pub(crate) fn begin_pass(&self) -> PassId {
        PassId(self.passes.fetch_add(1, Relaxed))
    }

    /// Adds to an input's surplus, and returns true, unless an earlier pass has counted it.
    pub(crate) fn count(&self, pass: PassId, input: usize, surplus: i64) -> bool {
        let mut counts = lock(&self.counts);
        let count = counts.get_mut(input).filter(|count| count.pass.is_none_or(|it| it == pass));
        count
            .map(|count| *count = Surplus { pass: Some(pass), surplus: count.surplus + surplus })
            .is_some()
    }

    /// A pass must set its records aside in the order of the inputs.
    pub(crate) fn set_aside(
        &self,
        context: &Arc<Context>,
        pass: PassId,
        input: usize,
        entry: &[&[u8]],
    ) -> Result<()> {
        let mut copies = lock(&self.copies);
        if copies.last().is_none_or(|last| last.pass != pass) {
            copies.push(Copies { pass, first_input: input, chain: Chain::new(context) });
        }
        Ok(copies.last_mut().expect("this pass has a chain").chain.append(entry)?)
    }

    /// Gives back the memory of a pass's copies.
    pub(crate) fn end_pass(&self) -> Result<()> {
        Ok(lock(&self.copies).last_mut().map_or(Ok(()), |last| last.chain.spill())?)
    }

    /// The well-formed records less the malformed ones, for each of `inputs` if any are counted.
    pub fn surpluses(&self, inputs: Range<usize>) -> Vec<i64> {
        let counts = lock(&self.counts);
        counts.get(inputs).unwrap_or_default().iter().map(|count| count.surplus).collect()
    }

    /// Writes `FILE:LINE<TAB>REASON<TAB>RECORD` for each record that was set aside, in input order.
    pub fn write(&self, output: &mut dyn Write) -> Result<()> {
        let mut copies = lock(&self.copies);
        copies.sort_by_key(|copies| copies.first_input);
        copies.drain(..).try_for_each(|Copies { chain, .. }| {
            chain.drain(|parts| Ok(parts.iter().try_for_each(|part| output.write_all(part))?))
        })
    }
}

/// The file of rejects. Like any output, it appears whole or not at all.
pub struct RejectsFile(OutputFile);

impl RejectsFile {
    /// Refuses to replace one of the inputs.
    pub fn create(path: &Path, inputs: &Inputs<'_>) -> Result<RejectsFile> {
        let file_of = |index| match inputs.other_at(index) {
            Some(Other::Stdin) => Path::new("/dev/stdin"),
            _ => inputs.name(index),
        };
        check_rejects_name(path, (0..inputs.len()).map(file_of))?;
        OutputFile::create(path).map(RejectsFile)
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.memory_bytes()
    }

    /// Waits for the disk, as the job's output may replace the only other copy of these records.
    pub fn commit(mut self, rejects: &Rejects) -> Result<()> {
        rejects.write(&mut self.0)?;
        self.0.commit_durably()
    }
}

/// Fails if the name that `flag` gives lies in a folder that must hold nothing else.
pub fn check_outside(flag: &str, name: &Path, folder: &Path) -> Result<()> {
    if crate::storage::is_within(name, folder) {
        let folder = folder.display();
        return Err(Error::usage(format_args!(
            "{flag} must lie outside {folder}, which is for the job's own files"
        )));
    }
    Ok(())
}

/// Fails if the file of rejects would replace one of the inputs.
pub fn check_rejects_name<'a>(
    path: &Path,
    mut inputs: impl Iterator<Item = &'a Path>,
) -> Result<()> {
    if path == "-" {
        return Err(Error::usage(
            "`Job::rejects` needs a file's name; for the screen, give /dev/stderr",
        ));
    }
    if inputs.any(|input| is_same_file(path, input)) {
        return Err(Error::usage("`Job::rejects` names an input; give it a file of its own"));
    }
    Ok(())
}

/// True if two names lead to one regular file or object, or would once it is made.
pub fn is_same_file(left: &Path, right: &Path) -> bool {
    let [left, right] = [left, right].map(|name| resolve(name).unwrap_or(name.into()));
    let (left, right) = (&*left, &*right);
    let place = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    match (fs::metadata(left), fs::metadata(right)) {
        (Ok(left), Ok(right)) => {
            left.is_file() && (left.dev(), left.ino()) == (right.dev(), right.ino())
        }
        _ => left == right || place(left).is_some_and(|left| Some(left) == place(right)),
    }
}
