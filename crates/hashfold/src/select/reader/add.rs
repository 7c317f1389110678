//! Adds the record whose spans have just been found to the batch.

use hashfold_engine::keys::{BATCH, PADDING};
use hashfold_io::blocks::Block;
use hashfold_io::malformed::Problem;
use hashfold_io::records::Layout;
use hashfold_io::records::table::Table;

use super::{KeyReader, Visit, long_builder_bytes, longest_key};
use crate::Result;
use crate::select::builder::{Builder, Fault};
use crate::select::{Coding, Finder, Payload, Place, Presence, Span, weight};
use crate::types::Misfit;

/// A record whose key is yet to be built: of what a closure has `made`, or else of the spans.
#[derive(Clone, Copy)]
pub(super) struct Pending<'a> {
    pub block: &'a Block<'a>,
    pub place: Place,
    pub made: Option<&'a [u8]>,
}

enum Built {
    /// With its length.
    Key(usize),
    Blank,
    /// The key's pattern does not match.
    Unmatched,
}

impl KeyReader<'_> {
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        block: &Block<'_>,
        place: Place,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let record = Pending { block, place, made: None };
        if !(self.typing.tests.is_empty() || self.passes_conditions(record, visit)?) {
            return Ok(());
        }
        let start = self.builder.filled;
        if self.selector.is_one_span
            && let Some(span) = &self.spans[0]
            && self.builder.try_copy(self.selector, block.text.padded, span)
        {
            self.tally.records += 1;
            self.push_key(record, start, self.builder.filled - start, 1);
            return if self.batch.len < BATCH { Ok(()) } else { self.flush(visit) };
        }
        self.add_any(record, visit)
    }

    pub(super) fn add_made(
        &mut self,
        block: &Block<'_>,
        place: Place,
        made: Option<&[u8]>,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let record = Pending { block, place, made };
        if self.passes_conditions(record, visit)? { self.add_any(record, visit) } else { Ok(()) }
    }

    #[inline(always)]
    fn push_key(&mut self, record: Pending<'_>, start: usize, len: usize, weight: u64) {
        self.tally.weight += u128::from(weight);
        self.places[self.batch.len] = record.place;
        self.batch.push(
            start,
            len,
            if self.ordered { record.place.position(record.block) } else { weight },
        );
    }

    /// Which of the required parts the record has.
    pub(super) fn presence(&self, has_key: bool) -> Presence {
        Presence::of_record(
            has_key,
            self.spans[..self.selector.required()].iter().map(Option::is_some),
        )
    }

    #[inline(always)]
    pub(super) fn has_sources(&self) -> bool {
        let sources = &self.spans[..self.selector.sources];
        let is_absent = |part: &Option<Span>| part.is_none_or(|it| it.coding == Coding::Null);
        !sources.iter().all(is_absent)
            && (self.selector.missing_is_empty || sources.iter().all(Option::is_some))
    }

    fn add_any(&mut self, record: Pending<'_>, visit: &mut Visit<'_>) -> Result<()> {
        let (selector, Pending { block, place, .. }) = (self.selector, record);
        if selector.needs_objects
            && !place.content(block).bytes().trim_ascii_start().starts_with(b"{")
        {
            return self.reject(block, place, || {
                Problem::Misread("this record is no object, and join needs one".into())
            });
        }
        let mut weight = 1;
        if !self.has_sources() {
            self.add_missing(place);
        } else {
            if selector.is_weighted() {
                let Span { start, end, .. } = self.spans[selector.sources].unwrap_or(Span::EMPTY);
                let text = &block.text.padded[start..end];
                weight = match weight::parse(text) {
                    Some(weight) if selector.options.nulls.is_empty() => weight,
                    _ if selector.is_null(text.trim_ascii()) => 0,
                    Some(weight) => weight,
                    None => return self.reject_weight(block, place, text),
                };
            }
            self.with_room(
                record,
                visit,
                #[inline(always)]
                |reader| reader.try_add(record, weight),
            )?;
        }
        if self.batch.len < BATCH && self.keyless.len() < BATCH {
            Ok(())
        } else {
            self.flush(visit)
        }
    }

    fn add_missing(&mut self, place: Place) {
        self.tally.records += 1;
        self.tally.missing += 1;
        self.tally.parts_seen |= self.presence(false);
        self.keyless.push(place);
    }

    #[inline(always)]
    fn try_add(&mut self, record: Pending<'_>, weight: u64) -> Result<(), Fault> {
        let (selector, start) = (self.selector, self.builder.filled);
        match self.build_key(record)? {
            Built::Key(len) => {
                self.build_payload(record)?;
                let all = self.builder.filled - start;
                let bounded = if selector.has_last_resort() { len } else { all };
                if bounded > longest_key(self.plan) {
                    return Err(Fault::NoRoom);
                }
                self.payloads[self.batch.len] = (all - len) as u32;
                self.push_key(record, start, len, weight);
            }
            Built::Blank => {
                self.builder.filled = start;
                if !selector.options.skip_empty {
                    self.tally.emptied += 1;
                    self.keyless.push(record.place);
                }
            }
            Built::Unmatched => {
                self.builder.filled = start;
                self.add_missing(record.place);
                return Ok(());
            }
        }
        self.tally.records += 1;
        if self.spans[..selector.required()].iter().any(Option::is_none) {
            self.tally.partial += 1;
            self.tally.parts_seen |= self.presence(true);
        }
        Ok(())
    }

    #[inline(always)]
    fn build_key(&mut self, record: Pending<'_>) -> Result<Built, Fault> {
        let (selector, block, start) = (self.selector, record.block, self.builder.filled);
        let is_cut = record.made.is_some() || selector.key_pattern.is_some();
        if is_cut && !self.cut_key(record)? {
            return Ok(Built::Unmatched);
        }
        let (source_end, builder) = (self.builder.filled, &mut self.builder);
        let parts = if is_cut { &self.groups[..] } else { &self.spans[..selector.sources] };
        let parts = parts.iter().map(|part| part.unwrap_or(Span::EMPTY));
        let mut is_blank = true;
        for (span, order) in parts.clone().zip(&self.typing.key) {
            is_blank &= builder.put_value(selector, (block, span), (order, true), &mut 0)?;
        }
        match &**block.layout {
            Layout::Table(table) if selector.is_whole_row() => {
                is_blank = builder.build(selector, block, cells_of(table, record))?
            }
            _ if !selector.is_typed() => is_blank = builder.build(selector, block, parts)?,
            // A ranking prints its keys.
            _ if selector.purpose.is_ranking() => {
                let text_start = builder.filled;
                builder.build(selector, block, parts)?;
                builder.put(&((builder.filled - text_start) as u32).to_be_bytes())?;
            }
            _ => {}
        }
        if is_cut {
            builder.remove(start..source_end);
        }
        Ok(match is_blank && (selector.options.skip_empty || selector.blank_is_keyless) {
            true => Built::Blank,
            false => Built::Key(builder.filled - start),
        })
    }

    /// Puts the text that the key's parts are cut from into the builder, and their spans into
    /// `groups`. Returns false if the pattern does not match.
    fn cut_key(&mut self, record: Pending<'_>) -> Result<bool, Fault> {
        let (selector, block, start) = (self.selector, record.block, self.builder.filled);
        let builder = &mut self.builder;
        let put = |(index, span): (usize, Span)| {
            builder.put(&b"\t"[..index.min(1)])?;
            builder.put_text(selector, block, span)
        };
        match (record.made, &**block.layout) {
            (Some(key), _) => self.builder.put(key),
            (_, Layout::Table(table)) if matches!(selector.finder, Finder::TableRow) => {
                cells_of(table, record).enumerate().try_for_each(put)
            }
            _ => {
                let sources = self.spans[..selector.sources].iter();
                sources.map(|part| part.unwrap_or(Span::EMPTY)).enumerate().try_for_each(put)
            }
        }?;
        let (text, end) = (&self.builder.keys[..], self.builder.filled);
        self.groups.fill(None);
        match selector.key_pattern.as_ref().zip(self.searcher.as_mut()) {
            Some((pattern, searcher)) => pattern.find(searcher, text, start, end, &mut self.groups),
            None => self.groups[0] = Some(Span::plain(start, end)),
        }
        self.groups.iter_mut().flatten().for_each(|group| group.coding = Coding::Built);
        Ok(self.groups[0].is_some())
    }

    #[inline(always)]
    fn build_payload(&mut self, Pending { block, place, .. }: Pending<'_>) -> Result<(), Fault> {
        let (selector, builder) = (self.selector, &mut self.builder);
        match &selector.payload {
            Payload::None => {}
            Payload::Best => {
                let order = self.typing.best.as_ref().expect("the best has an order");
                let span = self.spans[selector.sources].unwrap_or(Span::EMPTY);
                builder.put_value(
                    selector,
                    (block, span),
                    (order, false),
                    &mut self.tally.kinds_seen,
                )?;
            }
            Payload::Line => builder.decode(
                block,
                Span::plain(place.start as usize, place.content_end(block, false)),
            )?,
            Payload::Gain(gain) => gain.build(builder, selector, (block, place), &self.spans)?,
        }
        Ok(())
    }

    /// Has `attempt` use the builder. Returns `None` if the record turns out to be malformed.
    #[inline(always)]
    pub(super) fn with_room<T>(
        &mut self,
        record: Pending<'_>,
        visit: &mut Visit<'_>,
        attempt: impl Fn(&mut Self) -> Result<T, Fault>,
    ) -> Result<Option<T>> {
        let start = self.builder.filled;
        match attempt(self) {
            Ok(done) => Ok(Some(done)),
            Err(fault) => {
                self.builder.filled = start;
                self.recover(fault, record, visit, &attempt)
            }
        }
    }

    /// For lack of room, tries again with an empty builder, and then with the one for long keys.
    #[cold]
    fn recover<T>(
        &mut self,
        fault: Fault,
        record: Pending<'_>,
        visit: &mut Visit<'_>,
        attempt: &dyn Fn(&mut Self) -> Result<T, Fault>,
    ) -> Result<Option<T>> {
        let (Pending { block, place, .. }, mut result) = (record, Err(fault));
        if let Err(Fault::NoRoom) = result {
            self.flush(visit)?;
            result = attempt(self).inspect_err(|_| self.builder.filled = 0);
        }
        if let Err(Fault::NoRoom) = result {
            block.wait_until_oldest()?;
            let long =
                Builder::new(self.memory.split(long_builder_bytes(self.selector, self.plan))?)?;
            let own = std::mem::replace(&mut self.builder, long);
            result = attempt(self);
            let flushed = self.flush(visit);
            // The next block may need the long builder's memory, even if this one fails.
            (self.builder, self.batch.len) = (own, 0);
            flushed?;
        }
        match result {
            Ok(done) => Ok(Some(done)),
            Err(Fault::NoRoom) => {
                Err(block.too_long(place.lines_before(block), self.most_bytes(record)))
            }
            Err(Fault::Misfit(misfit)) => self.reject_misfit(block, place, *misfit).map(|()| None),
        }
    }

    /// The longest record of a budget that surely has room for what is built of this one.
    fn most_bytes(&self, Pending { block, place, made }: Pending<'_>) -> usize {
        let (selector, record) = (self.selector, place.record(block).len());
        let spans: usize = match selector.is_whole_row() {
            _ if let Some(key) = made => key.len(),
            true => record,
            false => self.spans.iter().flatten().map(|span| span.end - span.start + 1).sum(),
        };
        match (selector.is_composed() || selector.options.is_filtered(), &selector.key_pattern) {
            (false, _) => 2 * spans,
            (true, None) => 7 * spans + 2 * record + PADDING * self.spans.len(),
            (true, Some(_)) => 7 * (spans + record + PADDING) * (1 + self.groups.len()),
        }
    }

    #[cold]
    fn reject_misfit(&mut self, block: &Block<'_>, place: Place, misfit: Misfit) -> Result<()> {
        match misfit {
            Misfit { problem, is_value: true } => {
                Err(block.error(place.lines_before(block), problem))
            }
            Misfit { problem, .. } => self.reject_value(block, place, problem),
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
        self.reject_value(block, place, problem)
    }

    /// For a part that should have been a number or the like.
    fn reject_value(&mut self, block: &Block<'_>, place: Place, problem: String) -> Result<()> {
        let has_lines =
            self.selector.options.delimiter.is_some() && **block.layout == Layout::Lines;
        self.reject(block, place, || {
            Problem::Misread(match has_lines && block.line_number(place.line as usize) == Some(1) {
                true => problem + "; if this line is a header, give `Job::csv`",
                false => problem + "; if it stands for no value, name it with `Job::null`",
            })
        })
    }
}

/// Under a header every row has its columns, however many separators it has.
fn cells_of<'a>(
    table: &Table,
    Pending { block, place, .. }: Pending<'a>,
) -> impl Iterator<Item = Span> + use<'a> {
    let cells = table.dialect.cells(block.text, place.start as usize).map(Span::from);
    let (padding, most) = table.columns().map_or((0, usize::MAX), |it| (it, it));
    cells.chain(std::iter::repeat_n(Span::EMPTY, padding)).take(most)
}
