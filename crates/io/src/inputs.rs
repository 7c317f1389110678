use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

use derive_more::Debug;
use hashfold_engine::lock;

use crate::bytes::Stream;
use crate::records::keys::KeyFrames;
use crate::slice::FileSlice;
use crate::storage::{Location, S3_READ_BYTES, resolve};

/// About the memory of an input that is not a path.
const OTHER_BYTES: usize = 256;

/// What a job reads, in order: any mix of files, standard input, readers and iterators of keys.
#[derive(Debug, Default)]
#[debug("{:?}", (0..self.len()).map(|it| self.name(it)).collect::<Vec<_>>())]
pub struct Inputs<'a> {
    /// All names end to end, since a hundred thousand must fit a small budget.
    names: Vec<u8>,
    name_ends: Vec<u32>,
    /// By index, the inputs that are not paths.
    others: BTreeMap<usize, Other<'a>>,
}

pub(crate) enum Other<'a> {
    Stdin,
    Slice(Box<FileSlice>),
    Bytes(Box<dyn OpenOnce + 'a>),
    Keys(Box<dyn OpenOnce + 'a>),
}

/// A stream that is empty once it has been opened.
pub(crate) trait OpenOnce: Send + Sync {
    fn open(&self, terminator: u8) -> Stream<'_>;
}

struct Unopened<T, R>(Mutex<Option<T>>, fn(T, u8) -> R);

impl<T: Send, R: Read + Send> OpenOnce for Unopened<T, R> {
    fn open(&self, terminator: u8) -> Stream<'_> {
        match lock(&self.0).take() {
            Some(source) => Box::new(self.1(source, terminator)),
            None => Box::new(io::empty()),
        }
    }
}

impl<'a> Inputs<'a> {
    /// No inputs yet.
    pub fn new() -> Inputs<'a> {
        Inputs::default()
    }

    /// The files at these paths.
    pub fn paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Inputs<'a> {
        paths.into_iter().fold(Inputs::new(), Inputs::path)
    }

    /// Adds a file, a FIFO or a device, by its path or a `file://` URL; with the feature `s3`, also
    /// `s3://BUCKET/KEY`.
    pub fn path(self, path: impl AsRef<Path>) -> Inputs<'a> {
        let whole = |name: &Path| FileSlice::whole(name.display().to_string());
        match resolve(path.as_ref()) {
            Ok(object) if Location::is_in_s3(&object) => self.slice(whole(&object)),
            Ok(path) => self.named(&path),
            // A slice resolves its name when it is opened, so the job fails then.
            Err(_) => self.slice(whole(path.as_ref())),
        }
    }

    /// As [`Inputs::paths`], with `-` for standard input.
    #[doc(hidden)]
    pub fn of_arguments(names: impl IntoIterator<Item = impl AsRef<Path>>) -> Inputs<'a> {
        let add = |all: Self, name: &Path| {
            if name.as_os_str() == "-" { all.stdin() } else { all.path(name) }
        };
        names.into_iter().fold(Inputs::new(), |all, name| add(all, name.as_ref()))
    }

    #[doc(hidden)]
    pub fn slice(self, slice: FileSlice) -> Inputs<'a> {
        self.other(&slice.name.clone(), Other::Slice(Box::new(slice)))
    }

    fn named(mut self, name: &Path) -> Inputs<'a> {
        self.names.extend_from_slice(name.as_os_str().as_bytes());
        self.name_ends.push(self.names.len().try_into().expect("the names fit 4 GiB"));
        self
    }

    /// Adds the process's standard input.
    pub fn stdin(self) -> Inputs<'a> {
        self.other("-", Other::Stdin)
    }

    /// Adds bytes that are read as a file's would be. Errors call them `name`.
    pub fn reader(self, name: &str, reader: impl Read + Send + 'a) -> Inputs<'a> {
        self.other(
            name,
            Other::Bytes(Box::new(Unopened(Mutex::new(Some(reader)), |reader, _| reader))),
        )
    }

    /// Adds one record for each item. A key may hold any bytes, line ends too. A writer gets those
    /// as they are, so take such keys back through an iterator or a closure.
    pub fn keys<I>(self, keys: I) -> Inputs<'a>
    where
        I: IntoIterator<Item: AsRef<[u8]> + Send + 'a, IntoIter: Send + 'a>,
    {
        self.other(
            "keys",
            Other::Keys(Box::new(Unopened(Mutex::new(Some(keys.into_iter())), KeyFrames::new))),
        )
    }

    fn other(mut self, name: &str, other: Other<'a>) -> Inputs<'a> {
        self.others.insert(self.len(), other);
        self.named(Path::new(name))
    }

    pub(crate) fn len(&self) -> usize {
        self.name_ends.len()
    }

    pub(crate) fn name(&self, index: usize) -> &Path {
        let start = index.checked_sub(1).map_or(0, |before| self.name_ends[before]);
        Path::new(OsStr::from_bytes(&self.names[start as usize..self.name_ends[index] as usize]))
    }

    /// `None` for a path.
    pub(crate) fn other_at(&self, index: usize) -> Option<&Other<'a>> {
        self.others.get(&index)
    }

    pub(crate) fn slice_at(&self, index: usize) -> Option<&FileSlice> {
        match self.other_at(index) {
            Some(Other::Slice(slice)) => Some(slice),
            _ => None,
        }
    }

    /// The input, if it starts after the first line of a file, where no format is to be looked for.
    pub(crate) fn later_slice(&self, index: usize) -> Option<&FileSlice> {
        self.slice_at(index).filter(|slice| slice.start() > 0)
    }

    /// Returns the memory that the list takes from now on.
    pub(crate) fn settle(&mut self) -> usize {
        self.names.shrink_to_fit();
        self.name_ends.shrink_to_fit();
        let is_in_s3 = |other: &Other<'_>| matches!(other, Other::Slice(slice) if Location::is_in_s3(slice.name.as_ref()));
        let s3_bytes = if self.others.values().any(is_in_s3) { S3_READ_BYTES } else { 0 };
        self.others.len() * OTHER_BYTES
            + self.names.len()
            + size_of_val(&self.name_ends[..])
            + s3_bytes
    }
}
