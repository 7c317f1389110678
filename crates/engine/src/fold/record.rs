//! A key and a value, as partitions hold them. All numbers are little-endian.
//!
//! | bytes | content |
//! |---|---|
//! | 2 | the key's length in the high 12 bits, and the value's in the low 4 |
//! | 0 to 8 | the value less one, without its high zero bytes: a count of 1 takes no room |
//! | 0 or 4 | the key's length, if the 12 bits are all ones |
//! | | the key |
//!
//! A partial state that is no value comes before such a record, after the bytes [`STATE_MARK`].

use super::{Aggregate, HashTable};
use crate::keys::{BATCH, Batch, PADDING};
use crate::memory::{Region, Reservation};
use crate::store::{Chain, Cursor};
use crate::{Plan, Result};

/// No header starts so, since no value has 15 bytes.
const STATE_MARK: [u8; 2] = [0xff; 2];
const LONG_KEY: usize = 0xfff;
/// The room that writing or reading a header needs.
pub(super) const HEADER: usize = 16;

/// Writes a record's header and returns its length.
#[inline(always)]
pub(super) fn write_header(target: &mut [u8; HEADER], key_len: usize, value: u64) -> usize {
    let stored = value.wrapping_sub(1);
    let value_len = (71 - stored.leading_zeros() as usize) / 8;
    target[..2].copy_from_slice(&((key_len.min(LONG_KEY) << 4 | value_len) as u16).to_le_bytes());
    target[2..10].copy_from_slice(&stored.to_le_bytes());
    if key_len < LONG_KEY {
        return 2 + value_len;
    }
    target[2 + value_len..][..4].copy_from_slice(&(key_len as u32).to_le_bytes());
    6 + value_len
}

/// Writes all that comes before the key in the record of a partial state, and returns its length.
#[inline(always)]
pub(super) fn write_state<A: Aggregate>(
    target: &mut [u8; PADDING],
    key_len: usize,
    state: A::State,
) -> usize {
    let (state, mut at, mut value) = (bytemuck::bytes_of(&state), 0, 1);
    if A::STATE_IS_VALUE {
        value = bytemuck::pod_read_unaligned(state);
    } else {
        at = STATE_MARK.len() + state.len();
        target[..STATE_MARK.len()].copy_from_slice(&STATE_MARK);
        target[STATE_MARK.len()..at].copy_from_slice(state);
    }
    at + write_header(target[at..].first_chunk_mut().expect("a state leaves room"), key_len, value)
}

/// Returns the header's length, the key's length and the value.
#[inline(always)]
fn read_header(source: &[u8; HEADER]) -> (usize, usize, u64) {
    const VALUE_MASKS: [u64; 16] = {
        let (mut masks, mut len) = ([u64::MAX; 16], 0);
        while len < 8 {
            masks[len] = (1 << (8 * len)) - 1;
            len += 1;
        }
        masks
    };
    let lengths = usize::from(u16::from_le_bytes([source[0], source[1]]));
    let (key_len, value_len) = (lengths >> 4, lengths & 15);
    let stored = u64::from_le_bytes(bytemuck::pod_read_unaligned(&source[2..10]));
    let value = (stored & VALUE_MASKS[value_len]).wrapping_add(1);
    if key_len < LONG_KEY {
        return (2 + value_len, key_len, value);
    }
    let key_len = bytemuck::pod_read_unaligned(&source[2 + value_len.min(8)..][..4]);
    (6 + value_len, u32::from_le_bytes(key_len) as usize, value)
}

/// Reads chains of records as batches.
pub(super) struct RecordReader {
    buffer: Region,
    /// The most that is fetched at a time.
    step: usize,
    state_bytes: usize,
}

impl RecordReader {
    pub fn bytes(plan: &Plan, longest_key: usize) -> usize {
        plan.run_block_bytes + longest_key + 2 * PADDING
    }

    pub fn new<A: Aggregate>(
        plan: &Plan,
        longest_key: usize,
        memory: &Reservation,
    ) -> Result<Self> {
        let (step, state_bytes) = (plan.run_block_bytes, size_of::<A::State>());
        let buffer = Region::new(memory.split(RecordReader::bytes(plan, longest_key))?)?;
        Ok(RecordReader { buffer, step, state_bytes })
    }

    /// Passes each batch to `visit`, with the number of bytes that are yet to be fetched.
    pub fn read<E: From<crate::Error>>(
        &mut self,
        chain: &Chain,
        mut visit: impl FnMut(&mut Batch<'_>, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut cursor, mut filled) = (Cursor::default(), 0);
        while chain.remaining(&cursor) > 0 {
            chain.context().check()?;
            let len = chain.next_step(&mut cursor, self.step)?;
            self.buffer.require(filled + len + PADDING)?;
            chain.read(&mut cursor, &mut self.buffer[filled..filled + len])?;
            filled += len;

            let (mut batch, mut parsed) = (Batch::new(&self.buffer), 0);
            loop {
                let has_states = self.buffer[parsed..].starts_with(&STATE_MARK);
                batch.states = if has_states { batch.data } else { &[] };
                parsed = match has_states {
                    true => parse::<true>(&mut batch, parsed, filled, self.state_bytes),
                    false => parse::<false>(&mut batch, parsed, filled, 0),
                };
                if batch.len == 0 {
                    break;
                }
                visit(&mut batch, chain.remaining(&cursor))?;
            }
            if parsed > 0 {
                self.buffer.copy_within(parsed..filled, 0);
                filled -= parsed;
            }
        }
        if filled > 0 { Err(chain.context().spill.damaged().into()) } else { Ok(()) }
    }
}

/// Refills `batch` with whole records from `at` to `end`, for as long as they have states or do
/// not. Returns where they stop.
fn parse<const STATES: bool>(
    batch: &mut Batch<'_>,
    mut at: usize,
    end: usize,
    state_bytes: usize,
) -> usize {
    let (data, mut count) = (batch.data, 0);
    let skipped = if STATES { STATE_MARK.len() + state_bytes } else { 0 };
    while count < BATCH && data[at..].starts_with(&STATE_MARK) == STATES {
        let header = data[at + skipped..].first_chunk().expect("the data is padded");
        let (header_len, key_len, value) = read_header(header);
        let header_len = skipped + header_len;
        let next = at + header_len + key_len;
        if next > end {
            break;
        }
        batch.starts[count] = (at + header_len) as u32;
        batch.lens[count] = key_len as u32;
        batch.values[count] = if STATES { (at + STATE_MARK.len()) as u64 } else { value };
        (at, count) = (next, count + 1);
    }
    batch.len = count;
    at
}

/// Appends a record for each entry.
pub(super) fn append_table<A: Aggregate>(chain: &mut Chain, table: &HashTable<A>) -> Result<()> {
    let (mut staged, mut filled) = ([0; 16 << 10], 0);
    for (key, state) in table.entries() {
        let front = staged[filled..].first_chunk_mut().expect("padding is always left");
        filled += write_state::<A>(front, key.len(), state);
        if filled + key.len() + PADDING <= staged.len() {
            key.copy_to(&mut staged[filled..]);
            filled += key.len();
        } else {
            chain.append(&[&staged[..filled], key.bytes()])?;
            filled = 0;
        }
    }
    chain.append(&[&staged[..filled]])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_read_back() {
        for key_len in [0, 1, 4094, 4095, 4096, 1 << 31] {
            for value in [0, 1, 2, 256, 257, 1 << 56, u64::MAX] {
                let mut header = [0xaa; HEADER];
                let len = write_header(&mut header, key_len, value);
                header[len..].fill(0x55);
                assert_eq!(read_header(&header), (len, key_len, value));
            }
        }
    }
}
