//! Takes the keys of JSON values.

use hashfold_io::blocks::Block;
use hashfold_io::records::Layout;

use super::{KeyReader, Visit};
use crate::Result;
use crate::select::Place;
use crate::select::json::{self, Fault, Shape};

impl KeyReader<'_> {
    pub(super) fn read_json(
        &mut self,
        shape: &mut Shape<'_>,
        block: &Block<'_>,
        places: &[Place],
        content_end: impl Fn(Place) -> usize,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let data = block.text.padded;
        for group in places.chunks(shape.group_len()) {
            shape.begin_group(data, group.iter().map(|&it| (it.start as usize, content_end(it))));
            for (index, &place) in group.iter().enumerate() {
                match shape.find(index, data, &mut self.spans) {
                    Ok(()) => self.add(block, place, visit)?,
                    Err(fault) => self.reject_json(block, place, content_end(place), &fault)?,
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn reject_json(
        &mut self,
        block: &Block<'_>,
        place: Place,
        end: usize,
        fault: &Fault,
    ) -> Result<()> {
        let (data, start) = (&block.text.padded[..end], place.start as usize);
        let is_one_line = **block.layout == Layout::Lines && !self.selector.options.zero_terminated;
        match data[start..].trim_ascii() {
            [] => Ok(()),
            // Skipping the lines of a longer value could leave one within it as a record.
            [b'}' | b']', ..] if is_one_line => {
                let problem = "this line starts with the end of a JSON value";
                Err(block
                    .error(place.line as usize, format_args!("{problem}; {}", json::SEVERAL_LINES)))
            }
            _ => self.reject(block, place, || json::describe(fault, data, start, is_one_line)),
        }
    }
}
