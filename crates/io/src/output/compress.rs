//! Compresses an output in chunks of a fixed size, so its bytes do not depend on the threads.
//!
//! A zstd chunk is a frame. The gzip chunks form one member, as some programs read no further: each
//! is deflated on its own, and ends on a whole byte.

use std::fs::File;
use std::io::{self, Write};

use flate2::{Compress, Crc, FlushCompress};

use crate::pipeline::{Pipeline, STACK_BYTES, jobs_for};

const GZIP_LEVEL: u32 = 3;
const ZSTD_LEVEL: i32 = 1;
/// RFC 1952: deflate, no name, no time, an unknown system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
/// RFC 1951: a last block that is empty.
const LAST_BLOCK: [u8; 2] = [3, 0];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Codec {
    Gzip,
    Zstd,
}

impl Codec {
    fn chunk_bytes(self) -> usize {
        match self {
            Codec::Gzip => 128 << 10,
            Codec::Zstd => 512 << 10,
        }
    }

    /// Room for a chunk that cannot be compressed.
    fn packed_bytes(self) -> usize {
        self.chunk_bytes() + self.chunk_bytes() / 64
    }

    /// The memory that it takes with this many helpers.
    pub fn memory_bytes(self, helpers: usize) -> usize {
        let state_bytes = match self {
            Codec::Gzip => 380 << 10,
            Codec::Zstd => 600 << 10,
        };
        let chunks = if helpers == 0 { 1 } else { jobs_for(helpers) + 1 };
        chunks * (self.chunk_bytes() + self.packed_bytes() + state_bytes) + helpers * STACK_BYTES
    }
}

pub(super) struct Compressor {
    pub codec: Codec,
    pub helpers: usize,
    pipeline: Pipeline<Chunk>,
    filling: Option<Chunk>,
    has_begun: bool,
    /// Of all text that has been written as gzip.
    crc: Crc,
}

struct Chunk {
    text: Vec<u8>,
    packed: Vec<u8>,
    state: State,
    outcome: io::Result<()>,
}

enum State {
    Gzip(Compress, Crc),
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Compressor {
    pub fn new(codec: Codec) -> Compressor {
        let pipeline = Pipeline::new(0, Chunk::compress);
        Compressor { codec, helpers: 0, pipeline, filling: None, has_begun: false, crc: Crc::new() }
    }

    /// Does nothing once it has been written to.
    pub fn set_helpers(&mut self, helpers: usize) {
        if self.filling.is_none() && !self.has_begun {
            (self.helpers, self.pipeline) = (helpers, Pipeline::new(helpers, Chunk::compress));
        }
    }

    pub fn write(&mut self, bytes: &[u8], file: &File) -> io::Result<usize> {
        let chunk_bytes = self.codec.chunk_bytes();
        if let Some(full) = self.filling.take_if(|chunk| chunk.text.len() == chunk_bytes) {
            self.pipeline.push(full);
            if self.pipeline.is_full() {
                self.filling = self.write_oldest(file)?;
            }
        }
        let chunk = match &mut self.filling {
            Some(chunk) => chunk,
            None => self.filling.insert(Chunk::new(self.codec)?),
        };
        chunk.text.write(&bytes[..bytes.len().min(chunk_bytes - chunk.text.len())])
    }

    /// Returns the chunk, emptied.
    fn write_oldest(&mut self, mut file: &File) -> io::Result<Option<Chunk>> {
        let Some(mut chunk) = self.pipeline.pop() else { return Ok(None) };
        std::mem::replace(&mut chunk.outcome, Ok(()))?;
        if let State::Gzip(_, crc) = &chunk.state {
            file.write_all(if self.has_begun { &[] } else { &GZIP_HEADER })?;
            self.crc.combine(crc);
        }
        self.has_begun = true;
        file.write_all(&chunk.packed)?;
        chunk.text.clear();
        Ok(Some(chunk))
    }

    pub fn finish(mut self, mut file: &File) -> io::Result<()> {
        self.pipeline.push(self.filling.take().map_or_else(|| Chunk::new(self.codec), Ok)?);
        while self.write_oldest(file)?.is_some() {}
        if self.codec == Codec::Gzip {
            let [sum, len] = [self.crc.sum(), self.crc.amount()].map(u32::to_le_bytes);
            file.write_all(&[&LAST_BLOCK[..], &sum, &len].concat())?;
        }
        Ok(())
    }
}

impl Chunk {
    fn new(codec: Codec) -> io::Result<Chunk> {
        let state = match codec {
            Codec::Gzip => {
                State::Gzip(Compress::new(flate2::Compression::new(GZIP_LEVEL), false), Crc::new())
            }
            Codec::Zstd => {
                let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
                compressor.include_checksum(true)?;
                State::Zstd(compressor)
            }
        };
        let [text, packed] = [codec.chunk_bytes(), codec.packed_bytes()].map(Vec::with_capacity);
        Ok(Chunk { text, packed, state, outcome: Ok(()) })
    }

    fn compress(&mut self) {
        let Chunk { text, packed, state, outcome } = self;
        packed.clear();
        *outcome = match state {
            State::Gzip(deflate, crc) => {
                deflate.reset();
                crc.reset();
                crc.update(text);
                let status = deflate.compress_vec(text, packed, FlushCompress::Sync);
                assert!(packed.len() < packed.capacity(), "any chunk has room");
                status.map(drop).map_err(io::Error::other)
            }
            State::Zstd(compressor) => compressor.compress_to_buffer(text, packed).map(drop),
        };
    }
}
