//! Takes whole lines for keys, without copying them.

use hashfold_engine::keys::{BATCH, Batch, Ends, Selection};
use hashfold_io::blocks::Block;
use hashfold_io::records::Layout;

use super::{KeyReader, Keyed, Visit};
use crate::Result;
use crate::select::each_place_batch;

impl KeyReader<'_> {
    /// Takes each record for its key, as `data` has it.
    pub(super) fn read_lines(
        &mut self,
        block: &Block<'_>,
        data: &[u8],
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        match **block.layout == Layout::Lines && !block.has_cr && !self.ordered {
            true => self.read_bare_lines(block, Batch::new(data), visit),
            false => self.read_whole_records(block, Batch::new(data), visit),
        }
    }

    /// The commonest case, kept so plain that it compiles to vector code.
    fn read_bare_lines(
        &mut self,
        block: &Block<'_>,
        mut batch: Batch<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let (text, mut ends, mut start) = (block.text, Ends::default(), 0);
        while self.plan.simd.next_ends(text.padded, text.len, text.terminator, &mut ends) {
            let ends = ends.positions();
            batch.starts[0] = start;
            batch.starts[1..].iter_mut().zip(ends).for_each(|(start, end)| *start = end + 1);
            batch
                .lens
                .iter_mut()
                .zip(&batch.starts)
                .zip(ends)
                .for_each(|((len, start), end)| *len = end - start);
            (batch.len, start) = (ends.len(), ends[ends.len() - 1] + 1);
            self.pass_whole_records(&mut batch, visit)?;
        }
        Ok(())
    }

    fn read_whole_records(
        &mut self,
        block: &Block<'_>,
        mut batch: Batch<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let is_array = **block.layout == Layout::JsonArray;
        each_place_batch(block, self.plan.simd, &mut |places| {
            for (index, &place) in places.iter().enumerate().take(BATCH) {
                batch.starts[index] = place.start;
                batch.lens[index] = place.content_end(block, is_array) as u32 - place.start;
                batch.values[index] = if self.ordered { place.position(block) } else { 1 };
            }
            batch.len = places.len();
            self.places[..places.len()].copy_from_slice(places);
            self.pass_whole_records(&mut batch, visit)
        })
    }

    fn pass_whole_records(&mut self, batch: &mut Batch<'_>, visit: &mut Visit<'_>) -> Result<()> {
        self.tally.records += batch.len as u64;
        if self.selector.options.skip_empty {
            let filled = Selection::filter(batch.len, |index| batch.lens[index] > 0);
            filled
                .iter()
                .enumerate()
                .for_each(|(target, source)| self.places[target] = self.places[source]);
            batch.retain(&filled);
        }
        self.tally.weight += batch.len as u128;
        visit(Keyed {
            batch,
            places: &self.places,
            keyless: &[],
            payloads: &self.payloads,
            blank_key: &self.typing.blank_key,
        })
    }
}
