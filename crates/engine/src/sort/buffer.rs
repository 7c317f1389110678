//! Sorts records in memory, eleven bytes at a time. Only records that tie have more bytes read,
//! so no byte is compared twice, however long the shared prefixes.

use std::hint::select_unpredictable;

use super::{Normalized, Record, SortOrder};
use crate::Result;
use crate::keys::{PADDING, Padded};
use crate::memory::{Region, Reservation, prefetch};

const PREFIX: usize = 11;
/// A record's key length and tail length.
const HEADER: usize = 8;
const ENTRY: usize = size_of::<Entry>();
/// Entries ahead whose records are being fetched.
const LOOK_AHEAD: usize = 16;
/// How far the first search for bytes that all records share goes.
const FIRST_LOOK: usize = 64;

/// [`Padded::prefix`] of the bytes being compared, over the record's offset in the low 32 bits.
type Entry = u128;

/// Records end to end. Their entries go behind them when they are sorted.
pub(super) struct SortBuffer {
    region: Region,
    used: usize,
    len: usize,
}

impl SortBuffer {
    pub fn new(memory: Reservation) -> Result<SortBuffer> {
        Ok(SortBuffer {
            region: Region::new(memory.split_up_to(u32::MAX as usize))?,
            used: 0,
            len: 0,
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn used_bytes(&self) -> usize {
        self.used + self.len * ENTRY
    }

    /// Adds a record whose key is `head` and then `key`.
    #[inline]
    pub fn try_push(&mut self, head: &Normalized, key: Padded<'_>, tail: &[&[u8]]) -> bool {
        let key_len = head.len + key.len();
        let tail_len: usize = tail.iter().map(|part| part.len()).sum();
        let end = self.used + HEADER + key_len + tail_len;
        if !self.region.grow_to(end + PADDING + (self.len + 2) * ENTRY) {
            return false;
        }
        let target = &mut self.region[self.used..];
        target[..HEADER].copy_from_slice(bytemuck::bytes_of(&[key_len as u32, tail_len as u32]));
        target[HEADER..HEADER + 16].copy_from_slice(&head.bytes);
        key.copy_to(&mut target[HEADER + head.len..]);
        let mut at = HEADER + key_len;
        for part in tail {
            target[at..at + part.len()].copy_from_slice(part);
            at += part.len();
        }
        (self.used, self.len) = (end, self.len + 1);
        true
    }

    /// Empties the buffer, passing its records in order to `emit` for as long as that says true.
    #[inline(always)]
    pub fn drain_sorted<'a>(
        &'a mut self,
        order: SortOrder,
        mut emit: impl FnMut(Record<'a>) -> Result<bool>,
    ) -> Result<()> {
        let (used, len) = (std::mem::take(&mut self.used), std::mem::take(&mut self.len));
        let (records, rest) = self.region.split_at_mut((used + PADDING).next_multiple_of(ENTRY));
        let (records, entries): (&[u8], &mut [Entry]) =
            (records, bytemuck::cast_slice_mut(&mut rest[..len * ENTRY]));
        let (mut offset, mut shared) = (0, record_at(records, 0).key.truncated(FIRST_LOOK));
        for entry in entries.iter_mut() {
            prefetch(records, offset + 1024);
            let record = record_at(records, offset as Entry);
            shared = shared.truncated(shared.shared_bytes(record.key, 0));
            *entry = offset as Entry;
            offset += HEADER + record.key.len() + record.tail.len();
        }

        // Ties are settled only when they come next, so each record is fetched about once.
        let sorting = Sorting { records, order };
        let mut sorted =
            vec![(len, sorting.sort(entries, Depth { in_tail: false, bytes: shared.len() }))];
        let mut at = 0;
        while let Some(&(end, depth)) = sorted.last() {
            while at < end {
                let tied = depth.map_or(1, |_| {
                    entries[at..end]
                        .iter()
                        .take_while(|&&entry| entry >> 32 == entries[at] >> 32)
                        .count()
                });
                if tied > 1 {
                    let tie = &mut entries[at..at + tied];
                    let deeper = depth.and_then(|depth| sorting.past_tie(tie[0], depth));
                    sorted.push((at + tied, deeper.and_then(|deeper| sorting.sort(tie, deeper))));
                    break;
                }
                fetch_ahead(records, entries, at, 0);
                fetch_ahead(records, entries, at, 64);
                fetch_ahead(records, entries, at, 96);
                if !emit(record_at(records, entries[at]))? {
                    return Ok(());
                }
                at += 1;
            }
            if at == end {
                sorted.pop();
            }
        }
        Ok(())
    }
}

/// How much of some records is known to be equal.
#[derive(Clone, Copy)]
struct Depth {
    in_tail: bool,
    bytes: usize,
}

struct Sorting<'a> {
    records: &'a [u8],
    order: SortOrder,
}

impl Sorting<'_> {
    /// Sorts by the first prefixes from `depth` on that are not all equal, and returns the depth
    /// of those. Returns `None` if no ties are left.
    fn sort(&self, entries: &mut [Entry], mut depth: Depth) -> Option<Depth> {
        if let [left, right] = entries {
            let (first, second) = (record_at(self.records, *left), record_at(self.records, *right));
            (*left, *right) = select_unpredictable(
                self.order.compare(first, second).is_le(),
                (*left, *right),
                (*right, *left),
            );
            return None;
        }
        while self.load_prefixes(entries, depth) {
            depth = self.past_tie(entries[0], depth)?;
            depth.bytes += self.shared_bytes(entries, depth);
        }
        entries.sort_unstable_by_key(|entry| entry >> 32);
        Some(depth)
    }

    /// Returns true if all prefixes are equal.
    fn load_prefixes(&self, entries: &mut [Entry], depth: Depth) -> bool {
        let flip = if depth.in_tail { 0 } else { self.order.flip() << 32 };
        let prefix = |entry| self.rest(entry, depth).prefix::<PREFIX>() ^ flip;
        let (first, mut differences) = (prefix(entries[0]), 0);
        for index in 0..entries.len() {
            fetch_ahead(self.records, entries, index, 0);
            fetch_ahead(self.records, entries, index, HEADER + depth.bytes + PREFIX);
            let prefix = prefix(entries[index]);
            differences |= prefix ^ first;
            entries[index] = prefix | Entry::from(entries[index] as u32);
        }
        differences == 0
    }

    /// The depth after a tie on this entry's prefix, unless the records have nothing more.
    fn past_tie(&self, entry: Entry, depth: Depth) -> Option<Depth> {
        let flip = if depth.in_tail { 0 } else { self.order.flip() };
        if usize::from(((entry ^ flip) >> 32) as u8) > PREFIX {
            return Some(Depth { bytes: depth.bytes + PREFIX, ..depth });
        }
        (!depth.in_tail).then_some(Depth { in_tail: true, bytes: 0 })
    }

    /// A number of bytes from `depth` on that all entries share. It looks at most as far again as
    /// they have tied so far, lest one late difference waste a long scan of all the others.
    fn shared_bytes(&self, entries: &[Entry], depth: Depth) -> usize {
        let mut shared = self.rest(entries[0], depth);
        shared = shared.truncated(depth.bytes.max(FIRST_LOOK));
        for (index, &entry) in entries.iter().enumerate().skip(1) {
            if shared.is_empty() {
                break;
            }
            fetch_ahead(self.records, entries, index, depth.bytes);
            shared = shared.truncated(shared.shared_bytes(self.rest(entry, depth), 0));
        }
        shared.len()
    }

    #[inline(always)]
    fn rest(&self, entry: Entry, depth: Depth) -> Padded<'_> {
        let record = record_at(self.records, entry);
        if depth.in_tail { record.tail } else { record.key }.skip(depth.bytes)
    }
}

#[inline(always)]
fn fetch_ahead(records: &[u8], entries: &[Entry], index: usize, depth: usize) {
    if let Some(&entry) = entries.get(index + LOOK_AHEAD) {
        prefetch(records, entry as u32 as usize + depth);
    }
}

#[inline(always)]
fn record_at(records: &[u8], entry: Entry) -> Record<'_> {
    let offset = entry as u32 as usize;
    let [key_len, tail_len]: [u32; 2] =
        bytemuck::pod_read_unaligned(&records[offset..offset + HEADER]);
    let (key_start, key_len) = (offset + HEADER, key_len as usize);
    Record {
        key: Padded::new(records, key_start, key_len),
        tail: Padded::new(records, key_start + key_len, tail_len as usize),
    }
}
