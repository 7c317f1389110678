//! Turns a block into batches of keys.

mod add;
mod filtering;
mod lines;
mod rows;
mod values;

use hashfold_engine::Plan;
use hashfold_engine::keys::{BATCH, Batch, PADDING, Padded};
use hashfold_engine::memory::{Region, Reservation};
use hashfold_io::InputSet;
use hashfold_io::blocks::Block;
use hashfold_io::malformed::Problem;
use hashfold_io::records::Layout;

use super::builder::Builder;
use super::places::Place;
use super::regex::{Pattern, Searcher};
use super::tally::Tally;
use super::typing::Typing;
use super::{Finder, Selector, Span, counted, json, lookalike, lower_case};
use crate::Result;

/// Some records of a block, in order.
pub(crate) struct Keyed<'k, 'a> {
    /// The values are positions in an ordered pass, and otherwise weights.
    pub batch: &'k mut Batch<'a>,
    /// In an ordered pass, by index in the batch.
    pub places: &'k [Place; BATCH],
    pub keyless: &'k [Place],
    /// The length of what the selector has put after each key.
    payloads: &'k [u32; BATCH],
    /// Where keys are typed, the one whose parts are all blank, with padding.
    blank_key: &'k [u8],
}

impl<'k, 'a> Keyed<'k, 'a> {
    #[inline(always)]
    pub fn payload(&self, index: usize) -> Padded<'a> {
        self.key_and_payload(index).skip(self.batch.lens[index] as usize)
    }

    #[inline(always)]
    pub fn key_and_payload(&self, index: usize) -> Padded<'a> {
        let len = self.batch.lens[index] + self.payloads[index];
        Padded::new(self.batch.data, self.batch.starts[index] as usize, len as usize)
    }

    pub fn blank_key(&self) -> Padded<'k> {
        Padded::new(self.blank_key, 0, self.blank_key.len() - PADDING)
    }

    /// The places of all records, each with its index in the batch if it has a key.
    #[inline(always)]
    pub fn records(&self) -> impl Iterator<Item = (Place, Option<usize>)> {
        let (mut keyless, mut index) = (self.keyless, 0);
        std::iter::from_fn(move || match self.places[..self.batch.len].get(index) {
            Some(&place) if keyless.first().is_none_or(|other| place.start < other.start) => {
                index += 1;
                Some((place, Some(index - 1)))
            }
            _ => keyless.split_off_first().map(|&place| (place, None)),
        })
    }
}

type Visit<'v> = dyn FnMut(Keyed<'_, '_>) -> Result<()> + 'v;

/// One worker's means of finding keys.
pub(crate) struct KeyReader<'s> {
    pub tally: Tally,
    selector: &'s Selector,
    input_set: &'s InputSet<'s>,
    plan: &'s Plan,
    ordered: bool,
    spans: Vec<Option<Span>>,
    /// For the pattern whose groups are the key's parts, and the spans of those.
    searcher: Option<Searcher>,
    groups: Vec<Option<Span>>,
    /// For each of the filter's patterns.
    filter_searchers: Vec<Searcher>,
    /// The ends of the fields that GNU's keys refer to.
    field_ends: Vec<usize>,
    /// For the block in hand, and the [`is_whole_name`](hashfold_io::records::table::Table) that it follows from.
    typing: Typing,
    is_whole_name: Vec<bool>,
    shape: Option<json::Shape<'s>>,
    builder: Builder,
    /// For a copy of a block, if keys are lines in lower case.
    lowered: Option<Region>,
    /// For the builders of all workers, and for one with room for a long key.
    memory: &'s Reservation,
    /// The keys in the builder.
    batch: Batch<'static>,
    places: [Place; BATCH],
    payloads: [u32; BATCH],
    keyless: Vec<Place>,
}

/// Escapes can make a key longer than its record. The engine has room for this much.
fn longest_key(plan: &Plan) -> usize {
    plan.record_bytes + plan.record_bytes / 8
}

fn long_builder_bytes(selector: &Selector, plan: &Plan) -> usize {
    2 * PADDING + selector.keys_in_builder * (longest_key(plan) + PADDING)
}

fn own_builder_bytes(selector: &Selector, plan: &Plan) -> usize {
    2 * PADDING + if selector.keys_in_builder == 0 { 0 } else { plan.share() / 16 }
}

fn lowered_bytes(selector: &Selector, plan: &Plan) -> usize {
    if selector.is_lowered_line() { plan.block_bytes * 5 / 4 + PADDING } else { 0 }
}

fn is_blank(record: &[u8]) -> bool {
    record.iter().all(u8::is_ascii_whitespace)
}

impl<'s> KeyReader<'s> {
    /// The work memory that the readers of all workers take.
    pub fn memory_bytes(selector: &Selector, plan: &Plan) -> usize {
        let own_bytes = own_builder_bytes(selector, plan) + lowered_bytes(selector, plan);
        long_builder_bytes(selector, plan) + plan.threads * own_bytes
    }

    pub fn new(
        selector: &'s Selector,
        input_set: &'s InputSet<'s>,
        ordered: bool,
        memory: &'s Reservation,
    ) -> Result<KeyReader<'s>> {
        let plan = &input_set.context.plan;
        let parts = selector.spans.len();
        Ok(KeyReader {
            tally: Tally::default(),
            selector,
            input_set,
            plan,
            ordered,
            spans: vec![None; parts],
            searcher: selector.cutting_pattern().map(Pattern::searcher),
            groups: vec![None; selector.part_names.len()],
            filter_searchers: selector.filter.patterns().map(Pattern::searcher).collect(),
            field_ends: Vec::new(),
            typing: selector.typing.clone(),
            is_whole_name: vec![false; parts],
            shape: if let Finder::Json(paths) = &selector.finder {
                Some(json::Shape::new(paths, parts, plan.simd))
            } else {
                None
            },
            builder: Builder::new(memory.split(own_builder_bytes(selector, plan))?)?,
            lowered: (selector.is_lowered_line())
                .then(|| Region::new(memory.split(lowered_bytes(selector, plan))?))
                .transpose()?,
            memory,
            batch: Batch::new(&[]),
            places: [Place::default(); BATCH],
            payloads: [0; BATCH],
            keyless: Vec::new(),
        })
    }

    pub fn is_weighted(&self) -> bool {
        self.selector.is_weighted()
    }

    pub fn read(&mut self, block: &Block<'_>, visit: &mut Visit<'_>) -> Result<()> {
        let earlier = self.tally.records;
        if **block.layout == Layout::Lines {
            lookalike::check(self.selector, self.input_set, block);
        }
        self.read_records(block, visit)?;
        block.accept(self.tally.records - earlier);
        Ok(())
    }

    fn read_records(&mut self, block: &Block<'_>, visit: &mut Visit<'_>) -> Result<()> {
        let is_array = **block.layout == Layout::JsonArray;
        let content_end = |place: Place| place.content_end(block, is_array);
        let simd = self.plan.simd;
        if self.selector.is_whole_line() {
            return self.read_lines(block, block.text.padded, visit);
        }
        if let Some(mut lowered) = self.lowered.take() {
            let is_lowered = block.layout.is_lines()
                && lowered.grow_to(block.text.len + PADDING)
                && simd.enter(
                    #[inline(always)]
                    || lower_case::copy_in_lower_case(block.bytes(), &mut lowered),
                );
            let read = is_lowered.then(|| self.read_lines(block, &lowered, visit));
            self.lowered = Some(lowered);
            if let Some(read) = read {
                return read;
            }
        }
        match (&**block.layout, self.shape.take()) {
            (Layout::Table(table), _) => self.read_rows(block, table, visit)?,
            (_, Some(mut shape)) => {
                let read = self.each_grepped_batch(block, &mut |reader, places| {
                    reader.read_json(&mut shape, block, places, content_end, visit)
                });
                self.shape = Some(shape);
                read?
            }
            (_, None) => self.each_grepped_batch(block, &mut |reader, places| {
                places.iter().try_for_each(|&place| {
                    reader.read_record(block, place, content_end(place), visit)
                })
            })?,
        }
        self.flush(visit)
    }

    #[inline]
    fn read_record(
        &mut self,
        block: &Block<'_>,
        place: Place,
        end: usize,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let (data, start) = (block.text.padded, place.start as usize);
        self.spans.fill(None);
        if let Some(fields) = &self.selector.line_fields {
            let first = self.selector.sources + usize::from(self.selector.options.counted);
            fields.find(block.text, start, end, &mut self.spans[first..]);
        }
        match &self.selector.finder {
            Finder::Line => self.spans[0] = Some(Span::plain(start, end)),
            Finder::Closure(key_fn) => {
                let key = key_fn(&data[start..end]);
                self.spans[0] = key.as_ref().map(|_| Span::EMPTY);
                return self.add_made(block, place, key.as_deref(), visit);
            }
            Finder::Gnu(keys) => keys.find(data, start, end, &mut self.field_ends, &mut self.spans),
            Finder::Counted => match counted::split(data, start, end) {
                Some(key_and_count) => self.spans[..2].copy_from_slice(&key_and_count.map(Some)),
                None if is_blank(&data[start..end]) => return Ok(()),
                None => {
                    return self.reject(block, place, || {
                        Problem::Misread("expected a count, a tab or a space, and a key".into())
                    });
                }
            },
            Finder::Fields(fields) => fields.find(block.text, start, end, &mut self.spans),
            Finder::Regex(pattern) => pattern.find(
                self.searcher.as_mut().expect("a pattern has a searcher"),
                data,
                start,
                end,
                &mut self.spans,
            ),
            // JSON is read in groups. Of tables, only an iterator's keys come here.
            Finder::Columns | Finder::TableRow | Finder::Json(_) => {}
        }
        self.add(block, place, visit)
    }

    #[cold]
    fn reject(
        &mut self,
        block: &Block<'_>,
        place: Place,
        problem: impl FnOnce() -> Problem,
    ) -> Result<()> {
        let record = place.record(block).bytes();
        let record =
            if **block.layout == Layout::JsonArray { record.trim_ascii_start() } else { record };
        block.reject(place.lines_before(block), record, problem)?;
        self.tally.bad += 1;
        Ok(())
    }

    fn flush(&mut self, visit: &mut Visit<'_>) -> Result<()> {
        if self.batch.len > 0 || !self.keyless.is_empty() {
            visit(Keyed {
                batch: &mut self.batch.with_data(&self.builder.keys),
                places: &self.places,
                keyless: &self.keyless,
                payloads: &self.payloads,
                blank_key: &self.typing.blank_key,
            })?;
        }
        (self.batch.len, self.builder.filled) = (0, 0);
        self.keyless.clear();
        Ok(())
    }
}
