//! What a pass has seen of the records.

use std::ops::{AddAssign, BitOrAssign};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub input_bytes: u64,
    pub records: u64,
    /// Records that have no key because parts of it were not found.
    pub missing: u64,
    /// Records that count as keyless because every part was blank.
    pub emptied: u64,
    /// Records that have a key, but lack one of its parts or the weight.
    pub partial: u64,
    /// Records that a filter has left out.
    pub filtered: u64,
    /// The parts that the `missing`, the `partial` and the `filtered` records do have.
    pub parts_seen: Presence,
    /// Whether any record has been tested, and which conditions have found their part.
    pub parts_tested: Presence,
    /// Whether the parts that choose the best records were numbers, or times.
    pub kinds_seen: u8,
    pub bad: u64,
    /// The sum of all counts.
    pub weight: u128,
    /// Records that `intersect` or `diff` left out only because their key had been written.
    pub repeats: u64,
}

/// Bits that tell whether there is a record, whether a record has a key, and which parts of the
/// key any record has. The last parts of a very long key share a bit.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Presence(u32);

/// What none of some records has.
#[derive(Clone, Copy)]
pub(crate) enum Lack {
    /// The weight comes after the key's parts.
    Part(usize),
    Key,
}

impl Presence {
    const RECORDS: u32 = 1 << 31;
    const KEY: u32 = 1 << 30;
    const SHARED_PART: usize = 29;

    /// The bits of one record, which has a key or not, and each part or not.
    pub fn of_record(has_key: bool, parts: impl Iterator<Item = bool>) -> Presence {
        let absent = parts.enumerate().filter(|(_, is_present)| !is_present);
        let absent = absent.fold(0, |bits, (part, _)| bits | 1 << part.min(Self::SHARED_PART));
        Presence(!absent & if has_key { u32::MAX } else { !Self::KEY })
    }

    /// The same for a record that a filter leaves out, and so need have no part.
    pub fn of_filtered(self) -> Presence {
        Presence(self.0 & !Self::RECORDS)
    }

    /// True if no further record could add a part.
    #[inline(always)]
    pub fn has_all_parts(self) -> bool {
        self.0 | Self::RECORDS == u32::MAX
    }

    pub fn lack(self) -> Option<Lack> {
        match self.0.trailing_ones() as usize {
            _ if self.0 & Self::RECORDS == 0 || self.0 == u32::MAX => None,
            part if part < Self::SHARED_PART => Some(Lack::Part(part)),
            _ => Some(Lack::Key),
        }
    }
}

impl BitOrAssign for Presence {
    fn bitor_assign(&mut self, other: Presence) {
        self.0 |= other.0;
    }
}

impl Tally {
    pub fn presence(&self) -> Presence {
        let has_complete_record = self.records > self.missing + self.partial + self.filtered;
        if has_complete_record { Presence(u32::MAX) } else { self.parts_seen }
    }

    /// The first of so many conditions whose part no record has.
    pub fn untested(&self, conditions: usize) -> Option<usize> {
        match self.parts_tested.lack()? {
            Lack::Part(index) if index < conditions => Some(index),
            _ => None,
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.input_bytes += other.input_bytes;
        self.records += other.records;
        self.missing += other.missing;
        self.emptied += other.emptied;
        self.partial += other.partial;
        self.filtered += other.filtered;
        self.parts_seen |= other.parts_seen;
        self.parts_tested |= other.parts_tested;
        self.kinds_seen |= other.kinds_seen;
        self.bad += other.bad;
        self.weight += other.weight;
        self.repeats += other.repeats;
    }
}
