//! How runs and ranges store their blocks. Numbers are in the machine's byte order.
//!
//! After a [`BlockHeader`], a plain block has its records and then their [`RecordEnds`]. A packed one leaves
//! out the start that sorted keys mostly share, and has for each record:
//!
//! | bytes | content |
//! |---|---|
//! | 1 | a number of bytes that its key shares with the one before in this block |
//! | 1 + 1 | the lengths of its key and of its tail |
//! | 0, or 2 + 2 | those lengths, if the first is [`LONG`] |
//! | | the rest of the key, and the tail |
//!
//! A record that would not fit a block of the planned size has a larger, plain one to itself.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut, cast, cast_slice, pod_read_unaligned};
use wide::u8x16;

use super::block::{ENDS, RecordEnds, RunBlock, lone_block_bytes};
use super::buffer::{self, SortBuffer};
use super::{Normalized, Record};
use crate::Result;
use crate::keys::{PADDING, Padded, Simd, Window, mask, with_vectors};
use crate::memory::{Pool, Region, Reservation, prefetch_to_change};
use crate::store::{Chain, Cursor};

const LONG: u8 = u8::MAX;
/// So much of the key before is kept in registers.
pub(super) const MOST_SHARED: usize = 64;
/// The most bytes that come before the rest of a packed key.
pub(super) const LENGTHS: usize = 7;
const CHUNKS: usize = MOST_SHARED / 16;
const LOOK_AHEAD: usize = 512;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct BlockHeader {
    pub records: u32,
    /// Of the keys and tails, in full.
    pub records_bytes: u32,
    /// Zero for a plain block.
    pub packed_bytes: u32,
}

/// Writes the start of a packed record, and returns its length.
#[inline(always)]
pub(super) fn write_lengths(target: &mut [u8], shared: usize, key: usize, tail: usize) -> usize {
    let target = &mut target[..LENGTHS];
    target[..3].copy_from_slice(&[shared as u8, key as u8, tail as u8]);
    if key.max(tail) < LONG.into() {
        return 3;
    }
    target[1] = LONG;
    target[3..].copy_from_slice(bytes_of(&[key as u16, tail as u16]));
    LENGTHS
}

/// Gathers records into blocks, and hands the pieces of each to a closure.
pub(super) struct Encoder {
    /// True if blocks are packed. It may change after a flush.
    pub packs: bool,
    header: BlockHeader,
    content: Region,
    ends: Vec<RecordEnds>,
    _ends_memory: Reservation,
    previous_start: Window<CHUNKS>,
    previous_len: usize,
}

impl Encoder {
    /// The memory that an encoder takes.
    pub fn bytes(block_bytes: usize) -> usize {
        2 * block_bytes
    }

    pub fn new(block_bytes: usize, memory: &Reservation) -> Result<Encoder> {
        Ok(Encoder {
            packs: true,
            header: BlockHeader::default(),
            content: Region::full(memory.split(block_bytes)?)?,
            _ends_memory: memory.split(block_bytes)?,
            ends: Vec::with_capacity(block_bytes / ENDS),
            previous_start: Window::default(),
            previous_len: 0,
        })
    }

    /// True if the block under way can take `record`.
    #[inline(always)]
    pub fn has_room(&self, Record { key, tail }: Record<'_>) -> bool {
        let filled = self.header.records_bytes as usize + self.header.records as usize * ENDS;
        filled + lone_block_bytes(key.len() + tail.len()) <= self.content.len()
    }

    pub fn is_empty(&self) -> bool {
        self.header.records == 0
    }

    #[inline(always)]
    pub fn push(
        &mut self,
        record @ Record { key, tail }: Record<'_>,
        emit: &mut impl FnMut(&[&[u8]]) -> Result<()>,
    ) -> Result<()> {
        if !self.has_room(record) {
            self.flush(emit)?;
            if !self.has_room(record) {
                return emit_alone(&[key.bytes()], &[tail.bytes()], emit);
            }
        }
        let key_end = self.header.records_bytes + key.len() as u32;
        let (at, rest) = if self.packs {
            self.pack_lengths(key, tail.len())
        } else {
            self.ends.push([key_end, key_end + tail.len() as u32]);
            (self.header.records_bytes as usize, key)
        };
        rest.copy_to(&mut self.content[at..]);
        if !tail.is_empty() {
            tail.copy_to(&mut self.content[at + rest.len()..]);
        }
        self.header.records += 1;
        self.header.records_bytes = key_end + tail.len() as u32;
        Ok(())
    }

    /// Adds a record that stands for `count` records of `key`.
    #[inline(always)]
    pub fn push_counted(
        &mut self,
        key: Padded<'_>,
        count: u64,
        emit: &mut impl FnMut(&[&[u8]]) -> Result<()>,
    ) -> Result<()> {
        if count == 1 {
            return self.push(Record { key, tail: Padded::EMPTY }, emit);
        }
        let (count, mut padded) = (Normalized::number(count, false), [0; 16 + PADDING]);
        padded[..16].copy_from_slice(&count.bytes);
        self.push(Record { key, tail: Padded::new(&padded, 0, count.len) }, emit)
    }

    /// Begins a packed record. Returns where the rest of its key goes, and that rest.
    #[inline(always)]
    fn pack_lengths<'k>(&mut self, key: Padded<'k>, tail_len: usize) -> (usize, Padded<'k>) {
        let equal = self.previous_start.iter().zip(key.window::<CHUNKS>());
        let equal = equal.rfold(0, |bits, (&left, &right)| {
            bits << 16 | u64::from(u8x16::from(left).simd_eq(u8x16::from(right)).to_bitmask())
        });
        let shared = (equal.trailing_ones() as usize).min(self.previous_len).min(key.len());
        (self.previous_start, self.previous_len) = (*key.window(), key.len());

        let mut at = self.header.packed_bytes as usize;
        at += write_lengths(&mut self.content[at..], shared, key.len(), tail_len);
        self.header.packed_bytes = (at + key.len() - shared + tail_len) as u32;
        (at, key.skip(shared))
    }

    pub fn flush(&mut self, emit: &mut impl FnMut(&[&[u8]]) -> Result<()>) -> Result<()> {
        let header = std::mem::take(&mut self.header);
        if header.records > 0 {
            let filled = if self.packs { header.packed_bytes } else { header.records_bytes };
            emit(&[bytes_of(&header), &self.content[..filled as usize], cast_slice(&self.ends)])?;
        }
        self.ends.clear();
        self.previous_len = 0;
        Ok(())
    }
}

/// Makes a block of one record, from the pieces of its key and of its tail.
#[cold]
pub(super) fn emit_alone(
    key: &[&[u8]],
    tail: &[&[u8]],
    emit: &mut impl FnMut(&[&[u8]]) -> Result<()>,
) -> Result<()> {
    let length = |pieces: &[&[u8]]| pieces.iter().map(|piece| piece.len() as u32).sum::<u32>();
    let ends: RecordEnds = [length(key), length(key) + length(tail)];
    let header = BlockHeader { records: 1, records_bytes: ends[1], packed_bytes: 0 };
    emit(&[&[bytes_of(&header)], key, tail, &[bytes_of(&ends)]].concat())
}

/// Reads the blocks of any number of runs.
pub(super) struct Decoder {
    pool: Arc<Pool>,
    /// For blocks that are larger than planned.
    memory: Reservation,
    /// A packed block, from [`MOST_SHARED`] on: a key is read from where its start would be.
    packed: Region,
}

impl Decoder {
    /// The memory that it takes beside its pool.
    pub fn bytes(block_bytes: usize) -> usize {
        MOST_SHARED + block_bytes
    }

    pub fn new(pool: Arc<Pool>, memory: Reservation) -> Result<Decoder> {
        let packed = Region::full(memory.split(Decoder::bytes(pool.page_bytes()))?)?;
        Ok(Decoder { packed, pool, memory })
    }

    pub fn next_block(&mut self, run: &Chain, cursor: &mut Cursor) -> Result<Option<RunBlock>> {
        let before = run.remaining(cursor);
        if before == 0 {
            return Ok(None);
        }
        let mut header = BlockHeader::default();
        run.consume(cursor, bytes_of_mut(&mut header))?;
        let mut block = RunBlock::new(
            &self.pool,
            &self.memory,
            header.records as usize,
            header.records_bytes as usize,
        )?;
        let (records, ends) = block.parts_mut();
        if header.packed_bytes == 0 {
            run.consume(cursor, &mut records[..header.records_bytes as usize])?;
            run.consume(cursor, ends.as_flattened_mut())?;
        } else {
            run.consume(cursor, &mut self.packed[MOST_SHARED..][..header.packed_bytes as usize])?;
            with_vectors!(run.context().plan.simd, _ => {
                unpack::<0>(&self.packed, ends.len(), records, |_, index, start, key, tail| {
                    ends[index] = cast([(start + key) as u32, (start + key + tail) as u32]);
                })
            });
        }
        block.stored_bytes = before - run.remaining(cursor);
        Ok(Some(block))
    }
}

/// Reads the blocks of ranges, which are packed unless they have one record.
pub(super) struct Loader {
    /// As a decoder's, and the number and the full size of its records.
    packed: Region,
    fetched: BlockHeader,
}

impl Loader {
    pub fn bytes(block_bytes: usize) -> usize {
        Decoder::bytes(block_bytes)
    }

    pub fn new(block_bytes: usize, memory: &Reservation) -> Result<Loader> {
        let packed = Region::full(memory.split(Loader::bytes(block_bytes))?)?;
        Ok(Loader { packed, fetched: BlockHeader::default() })
    }

    /// Adds all of a chain's records to `buffer`.
    pub fn load(&mut self, chain: &Chain, buffer: &mut SortBuffer) -> Result<()> {
        let mut cursor = Cursor::default();
        while self.fetch(chain, &mut cursor, buffer)? {
            self.unpack(chain.context().plan.simd, buffer)?;
        }
        Ok(())
    }

    /// Reads one more block, if there is one. [`Loader::unpack`] must follow.
    pub fn fetch(
        &mut self,
        chain: &Chain,
        cursor: &mut Cursor,
        buffer: &mut SortBuffer,
    ) -> Result<bool> {
        if chain.remaining(cursor) == 0 {
            return Ok(false);
        }
        chain.read(cursor, bytes_of_mut(&mut self.fetched))?;
        let BlockHeader { records_bytes, packed_bytes, .. } = self.fetched;
        if packed_bytes > 0 {
            chain.read(cursor, &mut self.packed[MOST_SHARED..][..packed_bytes as usize])?;
            return Ok(true);
        }
        let (target, mut ends) = (buffer.extend(1, records_bytes as usize)?, RecordEnds::default());
        chain.read(cursor, &mut target[buffer::HEADER..][..records_bytes as usize])?;
        chain.read(cursor, bytes_of_mut(&mut ends))?;
        let header = buffer::header(ends[0] as usize, (ends[1] - ends[0]) as usize);
        target[..buffer::HEADER].copy_from_slice(&header);
        self.fetched = BlockHeader::default();
        Ok(true)
    }

    pub fn unpack(&self, simd: Simd, buffer: &mut SortBuffer) -> Result<()> {
        const GAP: usize = buffer::HEADER;
        let count = self.fetched.records as usize;
        let records = buffer.extend(count, self.fetched.records_bytes as usize)?;
        with_vectors!(simd, _ => {
            unpack::<GAP>(&self.packed, count, records, |records, _, start, key, tail| {
                records[start - GAP..start].copy_from_slice(&buffer::header(key, tail));
            })
        });
        Ok(())
    }
}

/// Writes each record after a gap of `GAP` bytes. `note` gets its index, its start and its lengths.
#[inline(always)]
fn unpack<const GAP: usize>(
    packed: &[u8],
    count: usize,
    records: &mut [u8],
    mut note: impl FnMut(&mut [u8], usize, usize, usize, usize),
) {
    let (mut at, mut filled, mut start) = (MOST_SHARED, GAP, [0; MOST_SHARED / 8]);
    for index in 0..count {
        let lengths = &packed[at..at + LENGTHS];
        let [shared, mut key_len, mut tail_len] =
            [0, 1, 2].map(|index| usize::from(lengths[index]));
        at += 3;
        if lengths[1] == LONG {
            [key_len, tail_len] = pod_read_unaligned::<[u16; 2]>(&lengths[3..]).map(usize::from);
            at += 4;
        }
        let record = Padded::new(packed, at - shared, key_len + tail_len);
        // Another core may have merged from this page last.
        prefetch_to_change(records, filled + LOOK_AHEAD);
        record.copy_to(&mut records[filled..]);
        let [own, kept]: [[u64; MOST_SHARED / 8]; 2] =
            cast([*record.window::<CHUNKS>(), *mask(shared)]);
        start = std::array::from_fn(|word| own[word] ^ (own[word] ^ start[word]) & kept[word]);
        records[filled..][..MOST_SHARED].copy_from_slice(bytes_of(&start));
        note(records, index, filled, key_len, tail_len);
        (at, filled) = (at + record.len() - shared, filled + record.len() + GAP);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Context, Plan};

    /// The stored size of these keys and tails, which must read back as they were.
    fn round_trip(records: &[[Vec<u8>; 2]], packs: bool) -> u64 {
        const BLOCK_BYTES: usize = 2048;
        let context = Context::for_test(Plan::new(8 << 20, 0, 1).unwrap());
        let (mut run, mut encoder) =
            (Chain::new(&context), Encoder::new(BLOCK_BYTES, &context.work).unwrap());
        encoder.packs = packs;
        let mut emit = |pieces: &[&[u8]]| run.append(pieces);
        for [key, tail] in records {
            // Padding that equals the next key's bytes must not count as shared.
            let bytes = [key, tail, &[b'a'; PADDING][..]].concat();
            let (key, tail) =
                (Padded::new(&bytes, 0, key.len()), Padded::new(&bytes, key.len(), tail.len()));
            encoder.push(Record { key, tail }, &mut emit).unwrap();
        }
        encoder.flush(&mut emit).unwrap();

        let pool = Pool::new(BLOCK_BYTES, context.work.split(BLOCK_BYTES).unwrap());
        let mut decoder = Decoder::new(pool, context.work.rest()).unwrap();
        let (mut cursor, mut found, mut stored) = (Cursor::default(), Vec::new(), 0);
        while let Some(block) = decoder.next_block(&run, &mut cursor).unwrap() {
            let read = (0..block.len()).map(|index| block.records().get(index));
            found
                .extend(read.map(|Record { key, tail }| [key, tail].map(|it| it.bytes().to_vec())));
            stored += block.stored_bytes;
        }
        assert!(found == records && stored == run.len());
        stored
    }

    #[test]
    fn records_of_any_lengths_read_back() {
        let lengths = [0, 1, 15, 16, 63, 64, 65, 127, 128, 129, 254, 255, 256, 1912, 1913, 5000];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = || {
            let mut text = vec![b'a'; lengths[rng.usize(..lengths.len())]];
            text.iter_mut().skip(rng.usize(..80)).for_each(|byte| *byte = rng.u8(..));
            text
        };
        let records: Vec<_> = (0..3000).map(|_| [text(), text()]).collect();
        assert!(round_trip(&records, true) < round_trip(&records, false));
    }

    #[test]
    fn shared_starts_are_left_out() {
        let key = |number| format!("https://example.org/page/{number:05}").into_bytes();
        let records: Vec<_> = (0..1000).map(|number| [key(number), Vec::new()]).collect();
        assert!(round_trip(&records, true) < round_trip(&records, false) / 6);
    }
}
