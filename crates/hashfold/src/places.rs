//! Where a block's records lie.

use hashfold_engine::keys::{BATCH, Ends, Key, Splitter};
use hashfold_io::blocks::Block;
use hashfold_io::records::rows::{Row, Rows};
use hashfold_io::records::{Layout, key_records};

use crate::Result;

#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub start: u32,
    /// Just past its line end.
    pub end: u32,
    /// The lines of the block before it.
    pub line: u32,
}

impl Place {
    /// The whole record, with its line end.
    #[inline]
    pub fn record<'a>(self, block: &Block<'a>) -> Key<'a> {
        Key::new(block.text.padded, self.start as usize, (self.end - self.start) as usize)
    }

    #[inline]
    pub fn position(self, block: &Block<'_>) -> u64 {
        block.position + u64::from(self.line)
    }
}

impl From<&Row> for Place {
    #[inline]
    fn from(row: &Row) -> Place {
        Place { start: row.start as u32, end: row.end as u32, line: row.line as u32 }
    }
}

/// Passes on the places of all records, up to a batch at a time.
pub(crate) fn each_batch(
    block: &Block<'_>,
    splitter: Splitter,
    visit: &mut dyn FnMut(&[Place]) -> Result<()>,
) -> Result<()> {
    let text = block.text;
    match &**block.layout {
        Layout::Lines => {
            let (mut places, mut ends, mut previous) =
                ([Place::default(); BATCH], Ends::default(), 0);
            let mut lines = 0..;
            while splitter.next_ends(text.padded, text.len, text.terminator, &mut ends) {
                for (&end, place) in ends.positions().iter().zip(&mut places) {
                    *place = Place {
                        start: previous,
                        end: end + 1,
                        line: lines.next().unwrap_or_default(),
                    };
                    previous = end + 1;
                }
                visit(&places[..ends.positions().len()])?;
            }
            Ok(())
        }
        Layout::Keys => {
            let records = key_records(block.bytes()).zip(0..);
            in_batches(
                records.map(|(record, line)| Place {
                    start: record.start as u32,
                    end: record.end as u32,
                    line,
                }),
                visit,
            )
        }
        Layout::Table(table) => {
            let mut rows = Rows::new(table.dialect, text);
            in_batches(std::iter::from_fn(|| Some(Place::from(&rows.next(|_, _| {})?))), visit)
        }
    }
}

fn in_batches(
    mut places: impl Iterator<Item = Place>,
    visit: &mut dyn FnMut(&[Place]) -> Result<()>,
) -> Result<()> {
    let mut batch = [Place::default(); BATCH];
    loop {
        match batch.iter_mut().zip(&mut places).map(|(slot, place)| *slot = place).count() {
            0 => return Ok(()),
            count => visit(&batch[..count])?,
        }
    }
}
