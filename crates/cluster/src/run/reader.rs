use std::io::{self, Read};
use std::ops::Range;

use hashfold_engine::keys::{PADDING, Padded};
use hashfold_engine::sort::Record;
use hashfold_io::storage::StoredFile;
use hashfold_io::{Error, Result, varint};
use serde::de::DeserializeOwned;

use super::{FOOTER_BYTES, FRAME_BYTES, FRAME_HEADER, MAGIC, checksum};
use crate::{KeyRange, Stage, Task};

/// A run that an earlier task has left.
pub struct RunReader<'a> {
    task: &'a Task<'a>,
    stage: Stage,
    pub number: usize,
    file: StoredFile,
    records_end: u64,
    pub(crate) lineage: u64,
    receipt: Vec<u8>,
    index: Vec<(Vec<u8>, u64)>,
}

fn damage(problem: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

impl<'a> RunReader<'a> {
    pub(crate) fn open(task: &'a Task<'a>, stage: Stage, number: usize) -> Result<RunReader<'a>> {
        let file = task
            .run_location(stage, number)
            .open()
            .map_err(|error| task.bad_run(stage, number, &error))?;
        let mut run = RunReader {
            task,
            stage,
            number,
            file,
            records_end: 0,
            lineage: 0,
            receipt: Vec::new(),
            index: Vec::new(),
        };
        let frames_end = run.read_footer().map_err(|error| run.failure(&error))?;
        let (mut receipt, mut index) = (None, Vec::new());
        run.read_frames(run.records_end..frames_end, |Record { key, tail }| {
            match (&receipt, tail.bytes().try_into()) {
                (Some(_), Ok(offset)) => {
                    index.push((key.bytes().to_vec(), u64::from_le_bytes(offset)))
                }
                _ => receipt = Some(tail.bytes().to_vec()),
            }
            Ok(true)
        })?;
        Ok(RunReader { receipt: receipt.unwrap_or_default(), index, ..run })
    }

    /// Returns where it starts.
    fn read_footer(&mut self) -> io::Result<u64> {
        let (start, mut words) = (self.file.len.saturating_sub(FOOTER_BYTES as u64), [[0; 8]; 4]);
        self.file.read(start..self.file.len).read_exact(words.as_flattened_mut())?;
        let [_, records_end, lineage, sum] = words.map(u64::from_le_bytes);
        if words[0] != MAGIC || sum != checksum(self.seed(), start, words[..3].as_flattened()) {
            return Err(damage("it is cut short, or not of this job"));
        }
        (self.records_end, self.lineage) = (records_end, lineage);
        Ok(start)
    }

    fn seed(&self) -> u64 {
        self.task.run_seed(self.stage, self.number)
    }

    fn failure(&self, error: &io::Error) -> Error {
        self.task.bad_run(self.stage, self.number, error)
    }

    pub fn receipt<R: DeserializeOwned>(&self) -> Result<R> {
        serde_json::from_slice(&self.receipt).map_err(|error| self.failure(&error.into()))
    }

    /// At most `most` of the keys in `range`, evenly spread, each with the bytes that it stands for.
    pub(crate) fn sample(
        &self,
        range: &KeyRange,
        most: usize,
    ) -> impl Iterator<Item = (Vec<u8>, u64)> {
        let first = self.index.partition_point(|(key, _)| range.starts_after(key));
        let end = self.index.partition_point(|(key, _)| !range.ends_before(key)).max(first);
        let step = (end - first).div_ceil(most).max(1);
        // Runs are alike, so each starts at another place, lest all give the same keys.
        let places = (first + self.number % step..end).step_by(step);
        let weight = (self.offset_at(end) - self.offset_at(first)) / places.len().max(1) as u64;
        places.map(move |place| (self.index[place].0.clone(), weight))
    }

    fn offset_at(&self, place: usize) -> u64 {
        self.index.get(place).map_or(self.records_end, |&(_, offset)| offset)
    }

    /// Passes on the records in `range`.
    pub fn read(
        &self,
        range: &KeyRange,
        mut visit: impl FnMut(Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let first =
            self.index.partition_point(|(key, _)| range.starts_after(key)).saturating_sub(1);
        let end = self.index.partition_point(|(key, _)| !range.ends_before(key));
        let mut has_begun = false;
        self.read_frames(self.offset_at(first)..self.offset_at(end), |record| {
            has_begun = has_begun || !range.starts_after(record.key.bytes());
            let has_ended = range.ends_before(record.key.bytes());
            if has_begun && !has_ended {
                visit(record)?;
            }
            Ok(!has_ended)
        })
    }

    pub(crate) fn read_preface(
        &self,
        mut visit: impl FnMut(Record<'_>) -> Result<()>,
    ) -> Result<()> {
        self.read_frames(0..self.offset_at(0), |record| visit(record).map(|()| true))
    }

    /// Goes on for as long as `visit` says true.
    fn read_frames(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(Record<'_>) -> Result<bool>,
    ) -> Result<()> {
        let mut frames = Frames {
            stream: self.file.read(range.clone()),
            seed: self.seed(),
            range,
            packed: Vec::new(),
            bytes: Vec::new(),
            unread: 0..0,
        };
        while let Some(record) = frames.next_record().map_err(|error| self.failure(&error))? {
            if !visit(record)? {
                break;
            }
        }
        Ok(())
    }
}

struct Frames {
    stream: Box<dyn Read + Send>,
    seed: u64,
    /// What is left of the file.
    range: Range<u64>,
    packed: Vec<u8>,
    /// Has padding after what is unread.
    bytes: Vec<u8>,
    unread: Range<usize>,
}

impl Frames {
    #[inline]
    fn next_record(&mut self) -> io::Result<Option<Record<'_>>> {
        if self.unread.is_empty() {
            if self.range.is_empty() {
                return Ok(None);
            }
            self.read_frame(0)?;
        }
        // A record starts in the first half of a frame, so its lengths are never divided.
        let mut rest = &self.bytes[self.unread.clone()];
        let lengths = varint::take(&mut rest).zip(varint::take(&mut rest));
        let (key_len, tail_len) = lengths.ok_or_else(|| damage("a frame is damaged"))?;
        self.unread.start = self.unread.end - rest.len();
        while self.unread.len() < key_len + tail_len {
            self.read_frame(key_len + tail_len)?;
        }
        let start = self.unread.start;
        self.unread.start += key_len + tail_len;
        let key = Padded::new(&self.bytes, start, key_len);
        Ok(Some(Record { key, tail: Padded::new(&self.bytes, start + key_len, tail_len) }))
    }

    /// Adds a frame to what is unread, which is to reach `wanted` bytes.
    fn read_frame(&mut self, wanted: usize) -> io::Result<()> {
        let mut header = [0; FRAME_HEADER];
        self.stream.read_exact(&mut header)?;
        let (sum, lengths) = header.split_at(8);
        let [stored, len] =
            [0, 1].map(|word| u32::from_le_bytes(lengths.as_chunks().0[word]) as usize);
        if stored > 2 * FRAME_BYTES || len > FRAME_BYTES {
            return Err(damage("a frame is damaged"));
        }
        self.packed.resize(lengths.len() + stored, 0);
        self.packed[..lengths.len()].copy_from_slice(lengths);
        self.stream.read_exact(&mut self.packed[lengths.len()..])?;
        if sum != checksum(self.seed, self.range.start, &self.packed).to_le_bytes() {
            return Err(damage("a frame is damaged"));
        }
        self.range.start += (FRAME_HEADER + stored) as u64;

        let kept = self.unread.len();
        if self.unread.start > 0 {
            self.bytes.copy_within(self.unread.clone(), 0);
        }
        let room = wanted + FRAME_BYTES + PADDING;
        self.bytes.reserve_exact(room.saturating_sub(self.bytes.len()));
        self.bytes.resize(self.bytes.len().max(room), 0);
        self.unread = 0..kept + len;
        match lz4_flex::block::decompress_into(
            &self.packed[lengths.len()..],
            &mut self.bytes[kept..kept + len],
        ) {
            Ok(unpacked) if unpacked == len => Ok(()),
            _ => Err(damage("a frame is damaged")),
        }
    }
}
