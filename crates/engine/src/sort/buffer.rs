//! Sorts records in memory, eleven bytes at a time. Only records that tie have more bytes read,
//! so no byte is compared twice, however long the shared prefixes.

use std::hint::select_unpredictable;

use super::{Depth, Duplicates, Normalized, Record, SortOrder};
use crate::Result;
use crate::keys::{BATCH, PADDING, Padded, Simd, with_vectors};
use crate::memory::{Region, Reservation, prefetch};

const PREFIX: usize = 11;
/// A record's key length and tail length.
pub(super) const HEADER: usize = 8;
const ENTRY: usize = size_of::<Entry>();
/// Entries ahead whose records are being fetched.
const LOOK_AHEAD: usize = 16;
/// How far the first search for bytes that all records share goes.
const FIRST_LOOK: usize = 64;

/// [`Padded::prefix`] of the bytes being compared, over the record's offset in the low 32 bits.
type Entry = u128;

/// What is known of some records before they are sorted.
#[derive(Clone, Copy, Default)]
pub(super) struct Known {
    pub is_sorted: bool,
    /// The first bytes of all their keys are equal.
    pub shared_bytes: usize,
}

impl Known {
    pub const SORTED: Known = Known { is_sorted: true, shared_bytes: 0 };
}

/// Records end to end. Their entries go behind them when they are sorted.
pub(super) struct SortBuffer {
    region: Region,
    used: usize,
    len: usize,
}

impl SortBuffer {
    /// The memory that a record takes beside its key and its tail.
    pub const RECORD_BYTES: usize = HEADER + ENTRY;
    /// The memory that a buffer takes beside its records.
    pub const FIXED_BYTES: usize = PADDING + ENTRY;

    pub fn new(memory: Reservation) -> Result<SortBuffer> {
        let region = Region::new(memory.split_up_to(u32::MAX as usize))?;
        Ok(SortBuffer { region, used: 0, len: 0 })
    }

    /// The most [`SortBuffer::used_bytes`] of a buffer that is made from `bytes`.
    pub fn capacity_in(bytes: usize) -> u64 {
        bytes.min(u32::MAX as usize).saturating_sub(Self::FIXED_BYTES) as u64
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn used_bytes(&self) -> usize {
        self.used + self.len * ENTRY
    }

    pub fn clear(&mut self) {
        (self.used, self.len) = (0, 0);
    }

    /// Adds a record whose key is `head` and then `key`.
    #[inline(always)]
    pub fn try_push(&mut self, head: &Normalized, key: Padded<'_>, tail: &[&[u8]]) -> bool {
        let key_len = head.len + key.len();
        let tail_len: usize = tail.iter().map(|part| part.len()).sum();
        let end = self.used + HEADER + key_len + tail_len;
        if !self.region.grow_to(end + (self.len + 1) * ENTRY + Self::FIXED_BYTES) {
            return false;
        }
        let target = &mut self.region[self.used..];
        target[..HEADER].copy_from_slice(&header(key_len, tail_len));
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

    /// Adds room for some records of `bytes` in all, and returns it with its padding. The caller
    /// fills it with each record after its [`header`].
    pub fn extend(&mut self, records: usize, bytes: usize) -> Result<&mut [u8]> {
        let (start, end) = (self.used, self.used + records * HEADER + bytes);
        self.region.require(end + (self.len + records) * ENTRY + Self::FIXED_BYTES)?;
        (self.used, self.len) = (end, self.len + records);
        Ok(&mut self.region[start..end + PADDING])
    }

    /// The records as they were added.
    #[inline(always)]
    pub fn unsorted(&self) -> impl Iterator<Item = Record<'_>> {
        let (records, mut offset) = (&self.region[..], 0);
        (0..self.len).map(move |_| {
            let record = record_at(records, offset as Entry);
            offset += HEADER + record.len();
            record
        })
    }

    /// Passes the records to `visit` as they were added, at most a batch at a time.
    pub fn in_batches(&self, mut visit: impl FnMut(&[Record<'_>]) -> Result<()>) -> Result<()> {
        let (mut batch, mut records) = ([Record::EMPTY; BATCH], self.unsorted());
        loop {
            match batch.iter_mut().zip(&mut records).map(|(slot, it)| *slot = it).count() {
                0 => return Ok(()),
                len => visit(&batch[..len])?,
            }
        }
    }

    /// Puts the records in order. None may be added afterwards.
    pub fn sort(&mut self, order: SortOrder, known: Known, simd: Simd) {
        if self.len > 0 {
            with_vectors!(simd, _ => self.sort_entries(order, known));
        }
    }

    /// Keeps the first `len` records of a sorted buffer.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Frees the room of the records that a sorted buffer has dropped. It is then unsorted again.
    pub fn compact(&mut self) {
        let start = self.entries_start();
        let (records, rest) = self.region.split_at_mut(start);
        let entries: &mut [Entry] = bytemuck::cast_slice_mut(&mut rest[..self.len * ENTRY]);
        entries.sort_unstable_by_key(|&entry| entry as u32);
        self.used = 0;
        for &mut entry in entries {
            let (offset, len) = (entry as u32 as usize, HEADER + record_at(records, entry).len());
            records.copy_within(offset..offset + len, self.used);
            self.used += len;
        }
    }

    #[inline(always)]
    fn sort_entries(&mut self, order: SortOrder, known: Known) {
        let start = self.entries_start();
        let (records, rest) = self.region.split_at_mut(start);
        let (records, entries): (&[u8], &mut [Entry]) =
            (records, bytemuck::cast_slice_mut(&mut rest[..self.len * ENTRY]));
        let (sorting, depth) =
            (Sorting { records, order }, Depth { in_tail: false, bytes: known.shared_bytes });
        let (mut offset, first, mut differences) = (0, sorting.prefix(0, depth), 0);
        for entry in entries.iter_mut() {
            prefetch(records, offset + 1024);
            let prefix = sorting.prefix(offset as Entry, depth);
            (*entry, differences) = (prefix | offset as Entry, differences | prefix ^ first);
            offset += HEADER + record_at(records, offset as Entry).len();
        }
        if !known.is_sorted {
            sorting.sort_all(entries, depth, differences != 0);
        }
        if order.duplicates == Duplicates::Drop {
            let (mut previous, mut kept) = (None, 0);
            for index in 0..entries.len() {
                fetch_ahead(records, entries, index, 0);
                entries[kept] = entries[index];
                kept +=
                    usize::from(!order.drops(record_at(records, entries[kept]).key, &mut previous));
            }
            self.len = kept;
        }
    }

    /// The records of a sorted buffer, from the one at `first` on.
    #[inline(always)]
    pub fn sorted(&self, first: usize) -> impl Iterator<Item = Record<'_>> {
        let (records, rest) = self.region.split_at(self.entries_start().min(self.region.len()));
        let entries: &[Entry] = bytemuck::try_cast_slice(&rest[..self.len * ENTRY]).unwrap_or(&[]);
        (first..entries.len()).map(
            #[inline(always)]
            move |index| {
                fetch_ahead(records, entries, index, 0);
                fetch_ahead(records, entries, index, 64);
                fetch_ahead(records, entries, index, 96);
                record_at(records, entries[index])
            },
        )
    }

    fn entries_start(&self) -> usize {
        (self.used + PADDING).next_multiple_of(ENTRY)
    }
}

#[inline(always)]
pub(super) fn header(key_len: usize, tail_len: usize) -> [u8; HEADER] {
    bytemuck::cast([key_len as u32, tail_len as u32])
}

struct Sorting<'a> {
    records: &'a [u8],
    order: SortOrder,
}

impl Sorting<'_> {
    /// Sorts entries that have their prefixes at `depth`.
    #[inline(always)]
    fn sort_all(&self, entries: &mut [Entry], depth: Depth, prefixes_differ: bool) {
        if prefixes_differ {
            entries.sort_unstable_by_key(|entry| entry >> 32);
        }
        // Each is the end of some entries that are sorted by their prefixes at a depth.
        let (mut open, mut at, mut tie) = (vec![(entries.len(), depth)], 0, None);
        loop {
            if let Some((end, depth)) = tie.take() {
                match self.sort(&mut entries[at..end], depth) {
                    Some(depth) => open.push((end, depth)),
                    None => at = end,
                }
            }
            let Some(&(end, depth)) = open.last() else { return };
            let is_tied = |pair: &[Entry]| pair[0] >> 32 == pair[1] >> 32;
            let Some(untied) = entries[at..end].windows(2).position(is_tied) else {
                at = end;
                open.pop();
                continue;
            };
            at += untied;
            let tied = 1 + entries[at..end].windows(2).take_while(|pair| is_tied(pair)).count();
            match depth.past_tie(record_at(self.records, entries[at]), PREFIX) {
                Some(deeper) => tie = Some((at + tied, deeper)),
                None => at += tied,
            }
        }
    }

    /// Sorts by the first prefixes from `depth` on that are not all equal, and returns the depth
    /// of those. Returns `None` if no ties are left.
    #[inline(always)]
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
            depth = depth.past_tie(record_at(self.records, entries[0]), PREFIX)?;
            depth.bytes += self.shared_bytes(entries, depth);
        }
        entries.sort_unstable_by_key(|entry| entry >> 32);
        Some(depth)
    }

    /// Returns true if all prefixes are equal.
    #[inline(always)]
    fn load_prefixes(&self, entries: &mut [Entry], depth: Depth) -> bool {
        let (first, mut differences) = (self.prefix(entries[0], depth), 0);
        for index in 0..entries.len() {
            fetch_ahead(self.records, entries, index, 0);
            fetch_ahead(self.records, entries, index, HEADER + depth.bytes + PREFIX);
            let prefix = self.prefix(entries[index], depth);
            differences |= prefix ^ first;
            entries[index] = prefix | Entry::from(entries[index] as u32);
        }
        differences == 0
    }

    /// A number of bytes from `depth` on that all entries share. It looks at most as far again as
    /// they have tied so far, lest one late difference waste a long scan of all the others.
    #[inline(always)]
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
    fn prefix(&self, entry: Entry, depth: Depth) -> Entry {
        let flip = if depth.in_tail { 0 } else { self.order.flip() << 32 };
        self.rest(entry, depth).prefix::<PREFIX>() ^ flip
    }

    #[inline(always)]
    fn rest(&self, entry: Entry, depth: Depth) -> Padded<'_> {
        depth.part(record_at(self.records, entry)).skip(depth.bytes)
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
