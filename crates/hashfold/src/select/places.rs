//! Where a block's records lie.

use std::ops::Range;

use hashfold_engine::keys::{BATCH, Ends, Padded, Simd};
use hashfold_io::blocks::Block;
use hashfold_io::records::table::{RowReader, TableRow};
use hashfold_io::records::{Layout, json, key_records};

use crate::Result;

#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub start: u32,
    /// Just past its line end, if it is not an array's element.
    pub end: u32,
    /// The lines of the block before it, or in an array the elements.
    pub line: u32,
    /// The cells of a table's row, or 0 for any other record.
    pub cells: u32,
}

impl Place {
    fn new((bytes, line): (Range<usize>, u32)) -> Place {
        Place { start: bytes.start as u32, end: bytes.end as u32, line, cells: 0 }
    }

    /// The whole record, with its line end.
    #[inline]
    pub fn record<'a>(self, block: &Block<'a>) -> Padded<'a> {
        Padded::new(block.text.padded, self.start as usize, (self.end - self.start) as usize)
    }

    /// Where a line or an element ends, without its line end.
    #[inline(always)]
    pub fn content_end(self, block: &Block<'_>, is_element: bool) -> usize {
        let mut end = self.end as usize - usize::from(!is_element);
        // Text that was given CRLF twice on its way out ends in CR CR LF.
        while block.has_cr && end > self.start as usize && block.text.padded[end - 1] == b'\r' {
            end -= 1;
        }
        end
    }

    /// The record without its line end, or an element without the white space around it.
    pub fn content<'a>(self, block: &Block<'a>) -> Padded<'a> {
        let range = self.content_range(block);
        Padded::new(block.text.padded, range.start, range.len())
    }

    #[inline]
    pub fn content_range(self, block: &Block<'_>) -> Range<usize> {
        let (record, start) = (self.record(block).bytes(), self.start as usize);
        let (start, len) = match **block.layout {
            Layout::JsonArray => {
                (self.end as usize - record.trim_ascii_start().len(), record.trim_ascii().len())
            }
            Layout::Table(_) if record.ends_with(b"\r\n") => (start, record.len() - 2),
            _ => (start, self.content_end(block, false) - start),
        };
        start..start + len
    }

    /// The lines of the block before the record.
    pub fn lines_before(self, block: &Block<'_>) -> usize {
        lines_before(block, &[self]).next().unwrap_or_default()
    }

    #[inline]
    pub fn position(self, block: &Block<'_>) -> u64 {
        block.position + u64::from(self.line)
    }
}

/// For each of a block's places, in order, the lines before its record.
pub(crate) fn lines_before(block: &Block<'_>, places: &[Place]) -> impl Iterator<Item = usize> {
    let (is_array, bytes) = (**block.layout == Layout::JsonArray, block.bytes());
    places.iter().scan((0, 0), move |(counted, lines), place| {
        if !is_array {
            return Some(place.line as usize);
        }
        let start = place.end as usize - place.record(block).bytes().trim_ascii_start().len();
        *lines += block.layout.count_lines(&bytes[std::mem::replace(counted, start)..start], b'\n');
        Some(*lines as usize)
    })
}

impl From<&TableRow> for Place {
    #[inline]
    fn from(row: &TableRow) -> Place {
        Place {
            start: row.start as u32,
            end: row.end as u32,
            line: row.line as u32,
            cells: row.cells as u32,
        }
    }
}

/// Passes on the places of all records, up to a batch at a time.
pub(crate) fn each_place_batch(
    block: &Block<'_>,
    simd: Simd,
    visit: &mut dyn FnMut(&[Place]) -> Result<()>,
) -> Result<()> {
    let text = block.text;
    match &**block.layout {
        Layout::Lines => {
            let (mut places, mut ends, mut previous) =
                ([Place::default(); BATCH], Ends::default(), 0);
            let mut lines = 0..;
            while simd.next_ends(text.padded, text.len, text.terminator, &mut ends) {
                for (&end, place) in ends.positions().iter().zip(&mut places) {
                    *place = Place {
                        start: previous,
                        end: end + 1,
                        line: lines.next().unwrap_or_default(),
                        cells: 0,
                    };
                    previous = end + 1;
                }
                visit(&places[..ends.positions().len()])?;
            }
            Ok(())
        }
        Layout::Keys => in_batches(key_records(block.bytes()).zip(0..).map(Place::new), visit),
        Layout::JsonArray => {
            in_batches(json::elements(block.bytes()).zip(0..).map(Place::new), visit)
        }
        Layout::JsonValues => in_batches(
            json::values(block.bytes(), 0, true).scan(0, |line, value| {
                let first = *line;
                *line += value.lines as u32;
                Some(Place::new((value.bytes, first)))
            }),
            visit,
        ),
        Layout::Table(table) => {
            let mut rows = RowReader::new(table.dialect, text);
            let next =
                || rows.next_usual().map(|row| row.to_row()).or_else(|| rows.next(|_, _| {}));
            in_batches(std::iter::from_fn(next).map(|row| Place::from(&row)), visit)
        }
    }
}

fn in_batches(
    places: impl Iterator<Item = Place>,
    visit: &mut dyn FnMut(&[Place]) -> Result<()>,
) -> Result<()> {
    // The readers must not be asked again once they have ended.
    let (mut places, mut batch) = (places.fuse(), [Place::default(); BATCH]);
    loop {
        match batch.iter_mut().zip(&mut places).map(|(slot, place)| *slot = place).count() {
            0 => return Ok(()),
            count => visit(&batch[..count])?,
        }
    }
}
