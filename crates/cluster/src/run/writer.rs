use std::io::{self, Write};
use std::mem;

use hashfold_engine::sort::Sorter;
use hashfold_engine::store::{Chain, Cursor};
use hashfold_io::storage::{Draft, Location};
use hashfold_io::{Error, InputSet, Result, varint};
use serde::Serialize;

use super::{FRAME_BYTES, FRAME_HEADER, MAGIC, checksum};
use crate::clean::remove_files;
use crate::each_record;
use crate::plan::PLAN_NAME;
use crate::range::DECISIVE_BYTES;

/// When the index grows past this, every other entry goes.
const INDEX_BYTES: usize = 512 << 10;
const ENTRY_BOOKKEEPING: usize = 64;
/// A multiple of the size of every record in a database's trees.
const CHUNK_BYTES: usize = 48 << 10;

/// Takes records in their order.
pub struct RunWriter {
    draft: Draft,
    work: Location,
    name: String,
    seed: u64,
    /// That of the runs it was made from. Without any, the sum of its checksums serves.
    lineage: Option<u64>,
    checksums: u64,
    offset: u64,
    frame: Vec<u8>,
    packed: Vec<u8>,
    index: Vec<(Vec<u8>, u64)>,
    index_bytes: usize,
    /// One in `stride` of the frames that start with a record is in the index.
    starts: u64,
    stride: u64,
}

impl RunWriter {
    pub(crate) fn create(
        work: &Location,
        name: String,
        seed: u64,
        lineage: Option<u64>,
    ) -> Result<RunWriter> {
        Ok(RunWriter {
            draft: work.join(&name).create()?,
            work: work.clone(),
            name,
            seed,
            lineage,
            checksums: 0,
            offset: 0,
            frame: Vec::with_capacity(FRAME_BYTES),
            packed: vec![0; FRAME_HEADER + lz4_flex::block::get_maximum_output_size(FRAME_BYTES)],
            index: Vec::new(),
            index_bytes: 0,
            starts: 0,
            stride: 1,
        })
    }

    /// Adds a record whose key is `head` and then `key`.
    #[inline]
    pub fn push(&mut self, head: &[u8], key: &[u8], tail: &[u8]) -> io::Result<()> {
        if self.frame.is_empty() {
            self.note_start(head.iter().chain(key).take(DECISIVE_BYTES).copied().collect());
        }
        self.put_record(head, key, tail)
    }

    /// Adds all of a sorter's records, each with `head` before its key.
    pub fn push_sorted(
        &mut self,
        head: &[u8],
        session: &InputSet<'_>,
        sorter: Sorter,
    ) -> Result<()> {
        let merge = session.merge(sorter, "writing")?;
        each_record(merge, |record| Ok(self.push(head, record.key.bytes(), record.tail.bytes())?))
    }

    /// Begins a section whose tails are just bytes.
    pub fn chunks(&mut self, section: u8) -> Chunks<'_> {
        Chunks { run: self, section, chunk: Vec::with_capacity(CHUNK_BYTES), bytes: 0 }
    }

    pub fn push_chain(&mut self, section: u8, chain: &Chain) -> Result<()> {
        let (mut cursor, mut chunk) = (Cursor::default(), Vec::new());
        while let left @ 1.. = chain.remaining(&cursor) {
            chunk.resize(left.min(CHUNK_BYTES as u64) as usize, 0);
            chain.consume(&mut cursor, &mut chunk)?;
            self.push(&[section], &[], &chunk)?;
        }
        Ok(())
    }

    /// Makes the records so far a preface, which no range of keys includes.
    pub(crate) fn end_preface(&mut self) -> io::Result<()> {
        (self.index, self.index_bytes, self.starts, self.stride) = (Vec::new(), 0, 0, 1);
        self.end_frame()
    }

    fn note_start(&mut self, key: Vec<u8>) {
        self.starts += 1;
        if !(self.starts - 1).is_multiple_of(self.stride) {
            return;
        }
        self.index_bytes += key.len() + ENTRY_BOOKKEEPING;
        self.index.push((key, self.offset));
        if self.index_bytes > INDEX_BYTES {
            self.index = mem::take(&mut self.index).into_iter().step_by(2).collect();
            self.index_bytes =
                self.index.iter().map(|(key, _)| key.len() + ENTRY_BOOKKEEPING).sum();
            self.stride *= 2;
        }
    }

    #[inline]
    fn put_record(&mut self, head: &[u8], key: &[u8], tail: &[u8]) -> io::Result<()> {
        varint::push(head.len() + key.len(), &mut self.frame);
        varint::push(tail.len(), &mut self.frame);
        for mut bytes in [head, key, tail] {
            while self.frame.len() + bytes.len() > FRAME_BYTES {
                let fitting = bytes.split_off(..FRAME_BYTES - self.frame.len());
                self.frame.extend_from_slice(fitting.expect("there are more bytes than fit"));
                self.end_frame()?;
            }
            self.frame.extend_from_slice(bytes);
        }
        if self.frame.len() >= FRAME_BYTES / 2 { self.end_frame() } else { Ok(()) }
    }

    fn end_frame(&mut self) -> io::Result<()> {
        if self.frame.is_empty() {
            return Ok(());
        }
        let len = lz4_flex::block::compress_into(&self.frame, &mut self.packed[FRAME_HEADER..]);
        let len = len.expect("there is room for any block");
        let (sum, rest) = self.packed[..FRAME_HEADER + len].split_at_mut(8);
        rest[..8].copy_from_slice(
            [len as u32, self.frame.len() as u32].map(u32::to_le_bytes).as_flattened(),
        );
        let checksum = checksum(self.seed, self.offset, rest);
        sum.copy_from_slice(&checksum.to_le_bytes());
        self.draft.write_all(&self.packed[..FRAME_HEADER + len])?;
        self.checksums = self.checksums.wrapping_add(checksum);
        self.offset += (FRAME_HEADER + len) as u64;
        self.frame.clear();
        Ok(())
    }

    pub fn finish(mut self, receipt: &impl Serialize) -> Result<()> {
        self.end_frame()?;
        let records_end = self.offset;
        self.put_record(&[], &[], &serde_json::to_vec(receipt).map_err(io::Error::from)?)?;
        for (key, offset) in mem::take(&mut self.index) {
            self.put_record(&[], &key, &offset.to_le_bytes())?;
        }
        self.end_frame()?;
        let lineage = self.lineage.unwrap_or(self.checksums);
        let footer = [MAGIC, records_end.to_le_bytes(), lineage.to_le_bytes()];
        let checksum = checksum(self.seed, self.offset, footer.as_flattened());
        self.draft.write_all(&[footer.as_flattened(), &checksum.to_le_bytes()].concat())?;
        // A run that a crash has cut short is found out, and made again.
        self.draft.commit(false)?;
        // A speculative copy of a task may end after its job has been cleaned.
        if self.work.join(PLAN_NAME).exists()? {
            return Ok(());
        }
        remove_files(&self.work, &[self.name])?;
        Err(Error::input(self.work, None, "the job has ended, and its work has been removed"))
    }
}

/// Cuts bytes into records at the same places, however they arrive.
pub struct Chunks<'a> {
    run: &'a mut RunWriter,
    section: u8,
    chunk: Vec<u8>,
    bytes: u64,
}

impl Chunks<'_> {
    /// Returns how many bytes it took.
    pub fn finish(self) -> io::Result<u64> {
        self.run.push(&[self.section], &[], &self.chunk).map(|()| self.bytes)
    }
}

impl Write for Chunks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.chunk.len() == CHUNK_BYTES {
            self.run.push(&[self.section], &[], &self.chunk)?;
            self.chunk.clear();
        }
        let count = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..count]);
        self.bytes += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
