//! Turns a block into batches of keys.

mod rows;
mod values;

use hashfold_engine::Plan;
use hashfold_engine::keys::{BATCH, Batch, Ends, PADDING, Selection};
use hashfold_engine::memory::{Region, Reservation};
use hashfold_io::InputSet;
use hashfold_io::blocks::Block;
use hashfold_io::malformed::Problem;
use hashfold_io::records::Layout;

use super::builder::{Builder, NoRoom};
use super::places::{Place, each_place_batch};
use super::regex::Searcher;
use super::tally::{Presence, Tally};
use super::{Coding, Finder, Selector, Span, counted, json, lookalike, lower_case, weight};
use crate::Result;

/// Some records of a block, in order.
pub(crate) struct Keyed<'k, 'a> {
    /// The values are positions in an ordered pass, and otherwise weights.
    pub batch: &'k mut Batch<'a>,
    /// In an ordered pass, by index in the batch.
    pub places: &'k [Place; BATCH],
    pub keyless: &'k [Place],
}

/// A record whose key is yet to be built: of what a closure has `made`, or else of the spans.
#[derive(Clone, Copy)]
struct Pending<'a> {
    block: &'a Block<'a>,
    place: Place,
    weight: u64,
    made: Option<&'a [u8]>,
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
    searcher: Option<Searcher>,
    shape: Option<json::Shape<'s>>,
    builder: Builder,
    /// For a copy of a block, if keys are lines in lower case.
    lowered: Option<Region>,
    /// For the builders of all workers, and for one with room for a long key.
    memory: &'s Reservation,
    /// The keys in the builder.
    batch: Batch<'static>,
    places: [Place; BATCH],
    keyless: Vec<Place>,
}

/// Escapes can make a key longer than its record. The engine has room for this much.
fn longest_key(plan: &Plan) -> usize {
    plan.record_bytes + plan.record_bytes / 8
}

fn long_builder_bytes(selector: &Selector, plan: &Plan) -> usize {
    2 * PADDING + if selector.is_whole_line() { 0 } else { longest_key(plan) }
}

fn own_builder_bytes(selector: &Selector, plan: &Plan) -> usize {
    2 * PADDING + if selector.is_whole_line() { 0 } else { plan.share() / 16 }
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
        let parts = selector.part_names.len() + usize::from(selector.is_weighted());
        Ok(KeyReader {
            tally: Tally::default(),
            selector,
            input_set,
            plan,
            ordered,
            spans: vec![None; parts],
            searcher: if let Finder::Regex(pattern) = &selector.finder {
                Some(pattern.searcher())
            } else {
                None
            },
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
                let read = each_place_batch(block, simd, &mut |places| {
                    self.read_json(&mut shape, block, places, content_end, visit)
                });
                self.shape = Some(shape);
                read?
            }
            (_, None) => each_place_batch(block, simd, &mut |places| {
                places.iter().try_for_each(|&place| {
                    self.read_record(block, place, content_end(place), visit)
                })
            })?,
        }
        self.flush(visit)
    }

    /// Takes each record for its key, as `data` has it.
    fn read_lines(&mut self, block: &Block<'_>, data: &[u8], visit: &mut Visit<'_>) -> Result<()> {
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
        visit(Keyed { batch, places: &self.places, keyless: &[] })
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
        match &self.selector.finder {
            Finder::Line => self.spans[0] = Some(Span::plain(start, end)),
            Finder::Closure(key_fn) => {
                if let Some(key) = key_fn(&data[start..end]) {
                    self.tally.records += 1;
                    return self
                        .add_key(Pending { block, place, weight: 1, made: Some(&key) }, visit);
                }
            }
            Finder::Counted => match counted::split(data, start, end) {
                Some(key_and_count) => self.spans.copy_from_slice(&key_and_count.map(Some)),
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

    /// Takes the record whose spans have just been found.
    #[inline(always)]
    fn add(&mut self, block: &Block<'_>, place: Place, visit: &mut Visit<'_>) -> Result<()> {
        let start = self.builder.filled;
        if let [Some(span)] = &self.spans[..]
            && self.builder.try_copy(self.selector, block.text.padded, span)
        {
            self.tally.records += 1;
            self.push_key(block, place, start, 1);
            return if self.batch.len < BATCH { Ok(()) } else { self.flush(visit) };
        }
        self.add_any(block, place, visit)
    }

    /// Adds the key that the builder has from `start` on.
    #[inline(always)]
    fn push_key(&mut self, block: &Block<'_>, place: Place, start: usize, weight: u64) {
        self.tally.weight += u128::from(weight);
        self.places[self.batch.len] = place;
        self.batch.push(
            start,
            self.builder.filled - start,
            if self.ordered { place.position(block) } else { weight },
        );
    }

    fn add_any(&mut self, block: &Block<'_>, place: Place, visit: &mut Visit<'_>) -> Result<()> {
        let (parts, weight) = self.spans.split_at(self.selector.part_names.len());
        let presence =
            |has_key| Presence::of_record(has_key, self.spans.iter().map(Option::is_some));
        let is_absent = |part: &Option<Span>| part.is_none_or(|it| it.coding == Coding::Null);
        if parts.iter().all(is_absent)
            || !self.selector.missing_is_empty && parts.iter().any(Option::is_none)
        {
            self.tally.records += 1;
            self.tally.missing += 1;
            self.tally.parts_seen |= presence(false);
            return self.add_keyless(place, visit);
        }
        let weight = match weight.first().map(|span| span.unwrap_or(Span::EMPTY)) {
            None => 1,
            Some(Span { start, end, .. }) => match weight::parse(&block.text.padded[start..end]) {
                Some(weight) if self.selector.options.nulls.is_empty() => weight,
                _ if self.selector.is_null(block.text.padded[start..end].trim_ascii()) => 0,
                Some(weight) => weight,
                None => return self.reject_weight(block, place, &block.text.padded[start..end]),
            },
        };
        self.tally.records += 1;
        if self.spans.iter().any(Option::is_none) {
            self.tally.partial += 1;
            self.tally.parts_seen |= presence(true);
        }
        self.add_key(Pending { block, place, weight, made: None }, visit)
    }

    #[inline(always)]
    fn add_key(&mut self, record: Pending<'_>, visit: &mut Visit<'_>) -> Result<()> {
        match self.try_add(record) {
            Ok(()) if self.batch.len < BATCH && self.keyless.len() < BATCH => Ok(()),
            Ok(()) => self.flush(visit),
            Err(NoRoom) => self.add_long(record, visit),
        }
    }

    #[cold]
    fn reject_weight(&mut self, block: &Block<'_>, place: Place, text: &[u8]) -> Result<()> {
        let problem = weight::describe(text);
        if weight::is_amount(text) {
            let remedy = match text.trim_ascii() {
                b"-1" => "if it stands for no value, give `Job::null` -1",
                _ => {
                    "only those can be added up, so give the weights in a smaller unit, without signs"
                }
            };
            return Err(block.error(place.lines_before(block), format_args!("{problem}; {remedy}")));
        }
        let has_lines =
            self.selector.options.delimiter.is_some() && **block.layout == Layout::Lines;
        self.reject(block, place, || {
            Problem::Misread(match has_lines && block.line_number(place.line as usize) == Some(1) {
                true => problem + "; if this line is a header, give `Job::csv`",
                false => problem + "; if it stands for no value, name it with `Job::null`",
            })
        })
    }

    fn add_keyless(&mut self, place: Place, visit: &mut Visit<'_>) -> Result<()> {
        self.keyless.push(place);
        if self.keyless.len() < BATCH { Ok(()) } else { self.flush(visit) }
    }

    #[inline]
    fn try_add(&mut self, record: Pending<'_>) -> Result<(), NoRoom> {
        let Pending { block, place, weight, made } = record;
        let (selector, start) = (self.selector, self.builder.filled);
        let parts = &self.spans[..selector.part_names.len()];
        let is_blank = match &**block.layout {
            _ if let Some(key) = made => self.builder.build_from(selector, key)?,
            Layout::Table(table) if selector.is_whole_row() => {
                let cells = table.dialect.cells(block.text, place.start as usize).map(Span::from);
                // Under a header every row has its columns, however many separators it has.
                let (padding, most) = table.columns().map_or((0, usize::MAX), |it| (it, it));
                let cells = cells.chain(std::iter::repeat_n(Span::EMPTY, padding)).take(most);
                self.builder.build(selector, block, cells)?
            }
            _ => self.builder.build(
                selector,
                block,
                parts.iter().map(|it| it.unwrap_or(Span::EMPTY)),
            )?,
        };
        if self.builder.filled - start > longest_key(self.plan) {
            return Err(NoRoom);
        }
        if is_blank && selector.options.skip_empty {
            self.builder.filled = start;
        } else if is_blank && selector.blank_is_keyless {
            self.builder.filled = start;
            self.tally.emptied += 1;
            self.keyless.push(place);
        } else {
            self.push_key(block, place, start, weight);
        }
        Ok(())
    }

    /// Tries again with an empty builder, and then with the one for long keys.
    #[cold]
    fn add_long(&mut self, record: Pending<'_>, visit: &mut Visit<'_>) -> Result<()> {
        let Pending { block, place, made, .. } = record;
        self.flush(visit)?;
        if self.try_add(record).is_ok() {
            return Ok(());
        }
        block.wait_until_oldest()?;
        let long = Builder::new(self.memory.split(long_builder_bytes(self.selector, self.plan))?)?;
        let own = std::mem::replace(&mut self.builder, long);
        let added = self.try_add(record).map(|()| self.flush(visit));
        // The next block may need the long builder's memory, even if this one fails.
        (self.builder, self.batch.len) = (Builder { filled: 0, ..own }, 0);
        added.unwrap_or_else(|NoRoom| {
            let bytes: usize = match self.selector.is_whole_row() {
                _ if let Some(key) = made => key.len(),
                true => place.record(block).len(),
                false => self.spans.iter().flatten().map(|span| span.end - span.start + 1).sum(),
            };
            Err(block.too_long(place.lines_before(block), 2 * bytes))
        })
    }

    fn flush(&mut self, visit: &mut Visit<'_>) -> Result<()> {
        if self.batch.len > 0 || !self.keyless.is_empty() {
            visit(Keyed {
                batch: &mut self.batch.with_data(&self.builder.keys),
                places: &self.places,
                keyless: &self.keyless,
            })?;
        }
        (self.batch.len, self.builder.filled) = (0, 0);
        self.keyless.clear();
        Ok(())
    }
}
