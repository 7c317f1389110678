//! What one task leaves for later stages.
//!
//! | part | content |
//! |---|---|
//! | sections | for each channel that the task has written, its bytes in the engine's frames |
//! | directory | a [`Directory`] in the postcard format, in frames too |
//! | footer | [`MAGIC`], and where the directory starts, in 8 bytes |
//!
//! A frame's checksum is seeded by job, task and channel, and covers its offset in its section.

use std::io::{self, Read, Write};
use std::mem;
use std::ops::Range;

use hashfold_engine::store::{Compress, FrameReader, FrameSource, FrameWriter, MOST_FRAME_BYTES};
use hashfold_io::storage::{Draft, Location, StoredFile};
use hashfold_io::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::plan::FORMAT;

/// In the machine's byte order, as the records are.
const MAGIC: [u8; 8] = (u64::from_be_bytes(*b"hashfol\0") | FORMAT as u64).to_ne_bytes();
const FOOTER_BYTES: u64 = 16;
const DIRECTORY_CHANNEL: u8 = u8::MAX;
const WRITE_BYTES: usize = 256 << 10;
/// When the index of a sorted section grows past this, every other entry goes.
const INDEX_BYTES: usize = 256 << 10;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Directory {
    sections: Vec<Section>,
    /// A digest of what the scatter's tasks left: this one's own, or that of all of them.
    pub lineage: u64,
    /// For each of a split's inputs, its well-formed records less its malformed ones.
    pub surpluses: Vec<i64>,
    /// What the task's command has to tell, in the postcard format.
    pub receipt: Vec<u8>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Section {
    channel: u8,
    /// Where it starts in the file. All other offsets count from there.
    start: u64,
    pub len: u64,
    /// The longest key of partitions, or a bound on the longest record of a sorted run.
    pub longest: usize,
    /// Where each partition starts, or where some blocks do, with the start of their first keys.
    pub index: Vec<(Vec<u8>, u64)>,
}

impl Section {
    /// Where an entry of the index starts, or where the section ends.
    pub fn offset(&self, entry: usize) -> u64 {
        self.index.get(entry).map_or(self.len, |&(_, offset)| offset)
    }
}

pub(crate) struct ShuffleWriter {
    pub directory: Directory,
    file: AlignedWriter,
    len: u64,
    seed: u64,
    compress: Compress,
}

impl ShuffleWriter {
    pub fn create(location: &Location, seed: u64) -> Result<ShuffleWriter> {
        // LZ4 takes more time than a file system does, and less than an upload.
        let is_remote = Location::is_in_s3(location.path());
        Ok(ShuffleWriter {
            directory: Directory::default(),
            file: AlignedWriter {
                draft: location.create()?,
                buffer: Vec::with_capacity(WRITE_BYTES),
            },
            len: 0,
            seed,
            compress: if is_remote { Compress::Always } else { Compress::Never },
        })
    }

    /// Has `write` fill a section. Returns the sum of its checksums.
    pub fn section(
        &mut self,
        channel: u8,
        write: impl FnOnce(&mut SectionWriter<'_>) -> Result<()>,
    ) -> Result<u64> {
        let mut writer = SectionWriter {
            section: Section { channel, start: self.len, ..Section::default() },
            frames: FrameWriter::new(self.seed ^ u64::from(channel), MOST_FRAME_BYTES, 0),
            frame: Vec::with_capacity(MOST_FRAME_BYTES),
            blocks: 0,
            stride: 1,
            index_bytes: 0,
            shuffle: self,
        };
        write(&mut writer)?;
        writer.end_frame()?;
        let SectionWriter { section, frames, .. } = writer;
        self.len += frames.offset;
        self.directory.sections.push(Section { len: frames.offset, ..section });
        Ok(frames.checksums)
    }

    pub fn finish(mut self) -> Result<()> {
        let (directory, start) = (encode(&mem::take(&mut self.directory)), self.len);
        self.section(DIRECTORY_CHANNEL, |section| Ok(section.write_all(&directory)?))?;
        self.file.write_all([MAGIC, start.to_ne_bytes()].as_flattened())?;
        // It is not synced: a file that a crash has cut short is found out, and made again.
        self.file.flush()?;
        self.file.draft.commit(false)
    }
}

/// Writes only full buffers. The system then caches the file in large pieces, which costs less.
struct AlignedWriter {
    draft: Draft,
    buffer: Vec<u8>,
}

impl Write for AlignedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == WRITE_BYTES {
            self.flush()?;
        }
        self.buffer.write(&bytes[..bytes.len().min(WRITE_BYTES - self.buffer.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.draft.write_all(&self.buffer).map(|()| self.buffer.clear())
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data can be encoded")
}

/// Takes parts that are indexed, or else, as a [`Write`], a stream of bytes, which it cuts into
/// frames at the same places however they arrive.
pub(crate) struct SectionWriter<'a> {
    pub section: Section,
    shuffle: &'a mut ShuffleWriter,
    frames: FrameWriter,
    frame: Vec<u8>,
    /// Of the sorted blocks so far, one in `stride` is in the index.
    blocks: u64,
    stride: u64,
    index_bytes: usize,
}

impl SectionWriter<'_> {
    /// Adds an entry to the index, for what is written next.
    pub fn add_entry(&mut self, key: &[u8]) {
        self.section.index.push((key.to_vec(), self.frames.offset));
    }

    /// As [`SectionWriter::add_entry`], for as many blocks as the index has room for.
    pub fn begin_block(&mut self, first_key: &[u8]) {
        let entry_bytes = |key: &[u8]| key.len() + 64;
        if self.index_bytes > INDEX_BYTES {
            let index = &mut self.section.index;
            *index = mem::take(index).into_iter().step_by(2).collect();
            self.index_bytes = index.iter().map(|(key, _)| entry_bytes(key)).sum();
            self.stride *= 2;
        }
        if self.blocks.is_multiple_of(self.stride) {
            self.index_bytes += entry_bytes(first_key);
            self.add_entry(first_key);
        }
        self.blocks += 1;
    }

    /// Writes frames of their own, which saves a copy.
    pub fn write_parts(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.frames.write(parts, self.shuffle.compress, &mut self.shuffle.file)
    }

    fn end_frame(&mut self) -> io::Result<()> {
        self.frames.write(&[&self.frame], self.shuffle.compress, &mut self.shuffle.file)?;
        self.frame.clear();
        Ok(())
    }
}

impl Write for SectionWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.frame.len() == MOST_FRAME_BYTES {
            self.end_frame()?;
        }
        let count = bytes.len().min(MOST_FRAME_BYTES - self.frame.len());
        self.frame.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct ShuffleFile<'a> {
    pub directory: Directory,
    pub stored: StoredFile,
    seed: u64,
    /// Makes the error for a failure to read it.
    failure: Box<dyn Fn(io::Error) -> Error + 'a>,
}

impl<'a> ShuffleFile<'a> {
    pub fn open(
        location: &Location,
        seed: u64,
        failure: impl Fn(io::Error) -> Error + 'a,
    ) -> Result<ShuffleFile<'a>> {
        let stored = location.open().map_err(&failure)?;
        let (end, mut footer) = (stored.len.saturating_sub(FOOTER_BYTES), [[0; 8]; 2]);
        stored.read(end..stored.len).read_exact(footer.as_flattened_mut()).map_err(&failure)?;
        let start = u64::from_ne_bytes(footer[1]);
        if footer[0] != MAGIC || start >= end {
            return Err(failure(damage("it is cut short, or not of this job")));
        }
        let directory = Directory::default();
        let file = ShuffleFile { directory, stored, seed, failure: Box::new(failure) };
        let section = Section { channel: DIRECTORY_CHANNEL, start, ..Section::default() };
        let mut bytes = Vec::new();
        file.read(&section, 0..end - start, |_, frame| Ok(bytes.write_all(frame)?))?;
        Ok(ShuffleFile { directory: file.decode(&bytes)?, ..file })
    }

    pub fn receipt<T: DeserializeOwned>(&self) -> Result<T> {
        self.decode(&self.directory.receipt)
    }

    fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        postcard::from_bytes(bytes).map_err(|_| (self.failure)(damage("its directory is damaged")))
    }

    pub fn section(&self, channel: u8) -> Result<&Section> {
        let found = self.directory.sections.iter().find(|section| section.channel == channel);
        found.ok_or_else(|| (self.failure)(damage("it lacks a section")))
    }

    /// Passes the offset and the content of each frame in `range` of a section.
    pub fn read(
        &self,
        section: &Section,
        range: Range<u64>,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let stream = self.stored.read(section.start + range.start..section.start + range.end);
        let (mut source, mut frame) =
            (Frames { stream, end: range.end }, vec![0; MOST_FRAME_BYTES]);
        let mut frames = FrameReader::new(self.seed ^ u64::from(section.channel), range.start);
        while frames.offset < range.end {
            let offset = frames.offset;
            let len = frames.read(&mut source, &mut frame).map_err(&self.failure)?;
            visit(offset, &frame[..len])?;
        }
        Ok(())
    }
}

fn damage(problem: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

struct Frames {
    stream: Box<dyn Read + Send>,
    end: u64,
}

impl FrameSource for Frames {
    type Error = io::Error;

    fn end(&self) -> u64 {
        self.end
    }

    fn read(&mut self, _offset: u64, buffers: [&mut [u8]; 2]) -> io::Result<()> {
        buffers.into_iter().try_for_each(|buffer| self.stream.read_exact(buffer))
    }

    fn damaged(&self) -> io::Error {
        damage("a frame is damaged")
    }
}
