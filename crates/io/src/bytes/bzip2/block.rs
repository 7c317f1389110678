//! Decodes a block, all but its last step, faster than the library does. Anything
//! unusual or damaged is left to the library.
//!
//! 1. Huffman codes give places in a move-to-front list, and lengths of runs. That yields the last
//!    column of the Burrows-Wheeler matrix.
//! 2. Following the links from row to row yields the text. Each link is a cache miss, so many
//!    stretches of the text are followed at once.

use std::hint::select_unpredictable;

use rapidhash::v3::rapidhash_v3;

use super::marks::bits_at;

pub(super) const MOST_BYTES: usize = 900_000;
const LONGEST_CODE: usize = 20;
const TABLE_BITS: usize = 10;
const MOST_SYMBOLS: usize = 258;
/// The symbols for which one selector chooses the code.
const GROUP: usize = 50;
const LANES: usize = 16;
/// A stretch starts at one of every so many rows, and at the text's first.
const STRETCH_ROWS: usize = 1024;
/// The room of each lane. Odd in cache lines, lest all lanes write to one set of the cache.
const LANE_BYTES: usize = (MOST_BYTES / LANES + 32 * STRETCH_ROWS) / 128 * 128 + 64;
/// Set in the link of a row at which a stretch starts.
const STARTS: u32 = 1 << 31;

/// A decoder's memory.
pub(super) struct Scratch {
    /// The last column, and later the lanes.
    bytes: Vec<u8>,
    /// For each row its first byte, and above that the row of the next byte.
    links: Vec<u32>,
}

impl Scratch {
    pub const BYTES: usize = LANES * LANE_BYTES + 4 * MOST_BYTES + (64 << 10);

    pub fn new() -> Scratch {
        Scratch { bytes: vec![0; LANES * LANE_BYTES], links: vec![0; MOST_BYTES + 1] }
    }

    /// Decodes the block whose bits after its checksum are `start..end`. The `text` has its runs
    /// of four or more bytes still shortened.
    pub fn decode(
        &mut self,
        bytes: &[u8],
        start: usize,
        end: usize,
        text: &mut Vec<u8>,
    ) -> Option<()> {
        let mut bits = Bits { bytes, at: start };
        let (is_randomised, first_row) = (bits.take(1) == 1, bits.take(24));
        let (len, counts) = read_column(&mut bits, &mut self.bytes)?;
        (!is_randomised && first_row < len && bits.at == end).then_some(())?;
        self.link_rows(len, counts);
        self.follow_links(len, first_row, text)
    }

    fn link_rows(&mut self, len: usize, mut next_rows: [usize; 256]) {
        next_rows.iter_mut().fold(0, |row, count| row + std::mem::replace(count, row));
        for (row, &byte) in (0..).zip(&self.bytes[..len]) {
            let next_row = &mut next_rows[usize::from(byte)];
            self.links[*next_row] = row << 8 | u32::from(byte);
            *next_row += 1;
        }
        // Lanes that have nothing left to do go round here.
        self.links[len] = (len as u32) << 8;
    }

    fn follow_links(&mut self, len: usize, first_row: usize, text: &mut Vec<u8>) -> Option<()> {
        let (links, lanes) = (&mut self.links[..=len], &mut self.bytes[..LANES * LANE_BYTES]);
        // At even distances, a text that nearly repeats itself would have a few very long stretches.
        let scattered = |row: usize| {
            row + (rapidhash_v3(&row.to_le_bytes()) as usize) % STRETCH_ROWS.min(len - row)
        };
        let mut starts: Vec<_> = (0..len).step_by(STRETCH_ROWS).map(scattered).collect();
        starts.extend((starts[first_row / STRETCH_ROWS] != first_row).then_some(first_row));
        starts.iter().for_each(|&row| links[row] |= STARTS);
        let stretch_at = |row: usize| match row / STRETCH_ROWS {
            stretch if starts[stretch] == row => stretch,
            _ => starts.len() - 1,
        };

        // For each stretch, where it lies among the lanes, and which comes after it.
        let mut stretches = vec![(0..0, 0); starts.len()];
        let (mut rows, mut followed, mut waiting) = ([len; LANES], [None; LANES], 0..starts.len());
        let mut busy = 0;
        for step in 0..LANE_BYTES {
            for lane in 0..LANES {
                let (mut link, place) = (links[rows[lane]], lane * LANE_BYTES + step);
                if link & STARTS != 0 || step == 0 {
                    if let Some(ended) = followed[lane] {
                        let (bytes, next): &mut (std::ops::Range<usize>, _) = &mut stretches[ended];
                        (bytes.end, *next, busy) = (place, stretch_at(rows[lane]), busy - 1);
                    }
                    followed[lane] = waiting.next();
                    link = links[followed[lane].map_or(len, |it| starts[it])] & !STARTS;
                    if let Some(begun) = followed[lane] {
                        (stretches[begun].0.start, busy) = (place, busy + 1);
                    }
                }
                (lanes[place], rows[lane]) = (link as u8, (link >> 8) as usize);
            }
            if busy == 0 {
                break;
            }
        }
        (busy == 0).then_some(())?;

        // A text that repeats itself is a shorter round of stretches, taken several times.
        let mut stretch = stretch_at(first_row);
        text.clear();
        text.reserve_exact(len);
        while text.len() < len {
            let (bytes, next) = stretches[stretch].clone();
            text.extend_from_slice(
                &lanes[bytes.start..bytes.end.min(bytes.start + len - text.len())],
            );
            stretch = next;
        }
        Some(())
    }
}

struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Bits<'_> {
    /// At least the next 56 bits, from the top down.
    #[inline(always)]
    fn peek(&self) -> u64 {
        match self.bytes.get(self.at / 8..).and_then(<[u8]>::first_chunk) {
            Some(&word) => u64::from_be_bytes(word) << (self.at % 8),
            None => bits_at(self.bytes, self.at, 56) << 8,
        }
    }

    fn take(&mut self, count: usize) -> usize {
        let taken = self.peek() >> (64 - count);
        self.at += count;
        taken as usize
    }
}

/// A canonical Huffman code.
struct Code {
    /// By the next bits: a symbol above its length, or zero for a longer code.
    table: [u16; 1 << TABLE_BITS],
    /// The first code of each symbol at the longest length, with its entry, in ascending order.
    codes: Vec<(u32, u16)>,
}

impl Code {
    /// Each symbol after the length of its code.
    fn read_lengths(bits: &mut Bits<'_>, symbols: usize) -> Option<Vec<(usize, usize)>> {
        let (mut len, mut lengths) = (bits.take(5), Vec::with_capacity(MOST_SYMBOLS));
        for symbol in 0..symbols {
            while (1..=LONGEST_CODE).contains(&len).then(|| bits.take(1))? == 1 {
                len = len + 1 - 2 * bits.take(1);
            }
            lengths.push((len, symbol));
        }
        Some(lengths)
    }

    /// `None` unless the lengths make a complete code.
    fn new(mut lengths: Vec<(usize, usize)>) -> Option<Code> {
        lengths.sort_unstable();
        let (mut code, mut next) =
            (Code { table: [0; _], codes: Vec::with_capacity(MOST_SYMBOLS) }, 0);
        for (len, symbol) in lengths {
            let (entry, end) = ((symbol << 5 | len) as u16, next + (1 << (LONGEST_CODE - len)));
            if len <= TABLE_BITS {
                let shift = LONGEST_CODE - TABLE_BITS;
                code.table.get_mut(next >> shift..end >> shift)?.fill(entry);
            }
            code.codes.push((next as u32, entry));
            next = end;
        }
        (next == 1 << LONGEST_CODE).then_some(code)
    }

    #[inline(always)]
    fn entry(&self, bits: u64) -> u16 {
        match self.table[(bits >> (64 - TABLE_BITS)) as usize] {
            0 => {
                let code = (bits >> (64 - LONGEST_CODE)) as u32;
                self.codes[self.codes.partition_point(|&(first, _)| first <= code) - 1].1
            }
            entry => entry,
        }
    }
}

/// Fills the start of `column`, and returns its length and how often each byte occurs in it.
fn read_column(bits: &mut Bits<'_>, column: &mut [u8]) -> Option<(usize, [usize; 256])> {
    let (mut list, mut used, sixteens) = ([0; 256], 0, bits.take(16));
    for high in (0..16).filter(|high| sixteens << high & 0x8000 != 0) {
        let lows = bits.take(16);
        for low in (0..16).filter(|low| lows << low & 0x8000 != 0) {
            (list[used], used) = (16 * high + low, used + 1);
        }
    }
    let (code_count, selector_count) = (bits.take(3), bits.take(15));
    (used > 0 && (2..=6).contains(&code_count)).then_some(())?;
    let mut order = [0, 1, 2, 3, 4, 5];
    let selectors = (0..selector_count).map(|_| {
        let place = bits.peek().leading_ones() as usize;
        bits.at += place + 1;
        order[..code_count].get_mut(..=place)?.rotate_right(1);
        Some(order[0])
    });
    let selectors: Vec<u8> = selectors.collect::<Option<_>>()?;
    // lbzip2 may write a second code that is not complete, and that no selector chooses.
    let codes = (0..code_count).map(|_| Code::read_lengths(bits, used + 2).map(Code::new));
    let codes: Vec<_> = codes.collect::<Option<_>>()?;

    let mut list = MoveToFront { front: u128::from_le_bytes(*list.first_chunk()?), all: list };
    let (mut len, mut counts, mut run_digits) = (0, [0; 256], 0);
    for selector in selectors {
        let code = codes[usize::from(selector)].as_ref()?;
        for _ in 0..GROUP {
            let entry = usize::from(code.entry(bits.peek()));
            let symbol = entry >> 5;
            bits.at += entry & 31;
            if symbol > used {
                return Some((len, counts));
            }
            // The symbols 0 and 1 are the digits of a run of the front byte, which leave the list
            // as it is. They are too frequent for a branch.
            let is_digit = symbol < 2;
            let count = select_unpredictable(is_digit, (symbol + 1) << run_digits, 1);
            run_digits = select_unpredictable(is_digit, run_digits + 1, 0);
            let byte = list.take(symbol.saturating_sub(1));
            (len + count <= MOST_BYTES).then_some(())?;
            column[len..len + 16].fill(byte);
            if count > 16 {
                column[len..len + count].fill(byte);
            }
            counts[usize::from(byte)] += count;
            len += count;
        }
    }
    None
}

/// A move-to-front list, whose first 16 bytes stay in registers.
struct MoveToFront {
    front: u128,
    all: [u8; 256],
}

impl MoveToFront {
    #[inline(always)]
    fn take(&mut self, place: usize) -> u8 {
        static UP_TO: [u128; 16] = {
            let (mut masks, mut place) = ([0; 16], 0);
            while place < 16 {
                masks[place] = u128::MAX >> (120 - 8 * place);
                place += 1;
            }
            masks
        };
        if let Some(&moved) = UP_TO.get(place) {
            let byte = (self.front >> (8 * place)) as u8;
            self.front = self.front & !moved | self.front << 8 & moved | u128::from(byte);
            return byte;
        }
        let byte = self.all[place];
        self.all.copy_within(16..place, 17);
        self.all[16] = (self.front >> 120) as u8;
        self.front = self.front << 8 | u128::from(byte);
        byte
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::super::marks::{HEAD_BITS, find_mark};
    use super::*;

    /// Otherwise the library would quietly decode every block.
    #[test]
    fn a_usual_block_is_decoded_here() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text: Vec<u8> =
            (0..890_000).map(|_| rng.u8(..).min(rng.u8(..)).min(rng.u8(..))).collect();
        text.dedup();
        let periodic = b"GET /health 200\n".repeat(50_000);
        for text in [&text[..], &periodic, &periodic[3..]] {
            let (mut stored, mut found) = (Vec::new(), Vec::new());
            let mut encoder = ::bzip2::read::BzEncoder::new(text, ::bzip2::Compression::best());
            encoder.read_to_end(&mut stored).unwrap();
            let end = find_mark(&stored, 0, 33).unwrap();
            assert!(Scratch::new().decode(&stored, 32 + HEAD_BITS, end, &mut found).is_some());
            assert!(found == text);
        }
    }
}
