//! Turns a block into batches of keys.

use hashfold_engine::Plan;
use hashfold_engine::keys::{BATCH, Batch, Ends, Picks};
use hashfold_io::Session;
use hashfold_io::blocks::Block;
use hashfold_io::records::rows::Rows;
use hashfold_io::records::{Layout, Table};
use hashfold_io::text::excerpt;

use super::builder::{Builder, NoRoom};
use super::regex::Searcher;
use super::{Finder, Piece, Selector, counted, json};
use crate::Result;
use crate::places::{self, Place};
use crate::run::Tally;

/// Some records of a block, in order.
pub(crate) struct Keyed<'k, 'a> {
    /// The values are positions in an ordered pass, and otherwise weights.
    pub batch: &'k mut Batch<'a>,
    /// In an ordered pass, by index in the batch.
    pub places: &'k [Place; BATCH],
    pub keyless: &'k [Place],
}

type Visit<'v> = dyn FnMut(Keyed<'_, '_>) -> Result<()> + 'v;

/// One worker's means of finding keys.
pub(crate) struct KeyReader<'s> {
    pub tally: Tally,
    selector: &'s Selector,
    plan: &'s Plan,
    ordered: bool,
    crlf: bool,
    pieces: Vec<Option<Piece>>,
    searcher: Option<Searcher>,
    shape: Option<json::Shape<'s>>,
    builder: Builder,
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
    longest_key(plan) * if selector.options.ignore_case { 2 } else { 1 }
}

fn own_builder_bytes(plan: &Plan) -> usize {
    plan.share() / 16
}

fn is_blank(record: &[u8]) -> bool {
    record.iter().all(u8::is_ascii_whitespace)
}

impl<'s> KeyReader<'s> {
    /// The work memory that the readers of all workers take.
    pub fn memory_bytes(selector: &Selector, plan: &Plan) -> usize {
        if selector.is_whole_line() {
            0
        } else {
            long_builder_bytes(selector, plan) + plan.threads * own_builder_bytes(plan)
        }
    }

    pub fn new(
        selector: &'s Selector,
        session: &'s Session<'_>,
        ordered: bool,
    ) -> Result<KeyReader<'s>> {
        let plan = &session.engine.plan;
        let parts = selector.part_names.len() + usize::from(selector.is_weighted());
        Ok(KeyReader {
            tally: Tally::default(),
            selector,
            plan,
            ordered,
            crlf: !session.syntax.raw,
            pieces: vec![None; parts],
            searcher: if let Finder::Regex(pattern) = &selector.finder {
                Some(pattern.searcher())
            } else {
                None
            },
            shape: if let Finder::Json(paths) = &selector.finder {
                Some(json::Shape::new(paths, parts, plan.splitter))
            } else {
                None
            },
            builder: Builder::new(if selector.is_whole_line() {
                0
            } else {
                own_builder_bytes(plan)
            })?,
            batch: Batch::new(&[]),
            places: [Place::default(); BATCH],
            keyless: Vec::new(),
        })
    }

    pub fn is_weighted(&self) -> bool {
        self.selector.is_weighted()
    }

    pub fn read(&mut self, block: &Block<'_>, visit: &mut Visit<'_>) -> Result<()> {
        let may_have_crlf = self.crlf
            && **block.layout == Layout::Lines
            && memchr::memchr(b'\r', block.bytes()).is_some();
        let content_end = |place: Place| {
            let end = place.end as usize - 1;
            let is_added = block.unterminated && end + 1 == block.text.len;
            end - usize::from(
                may_have_crlf
                    && end > place.start as usize
                    && block.text.padded[end - 1] == b'\r'
                    && !is_added,
            )
        };
        match &**block.layout {
            Layout::Lines if self.selector.is_whole_line() && !may_have_crlf && !self.ordered => {
                return self.read_bare_lines(block, visit);
            }
            _ if self.selector.is_whole_line() => {
                return self.read_whole_records(block, content_end, visit);
            }
            Layout::Table(table) => self.read_rows(block, table, visit)?,
            _ => places::each_batch(block, self.plan.splitter, &mut |places| {
                if let Some(mut shape) = self.shape.take() {
                    let read = self.read_json(&mut shape, block, places, content_end, visit);
                    self.shape = Some(shape);
                    return read;
                }
                places.iter().try_for_each(|&place| {
                    self.read_record(block, place, content_end(place), visit)
                })
            })?,
        }
        self.flush(visit)
    }

    /// The commonest case, kept so plain that it compiles to vector code.
    fn read_bare_lines(&mut self, block: &Block<'_>, visit: &mut Visit<'_>) -> Result<()> {
        let (text, mut ends, mut start) = (block.text, Ends::default(), 0);
        let mut batch = Batch::new(text.padded);
        while self.plan.splitter.next_ends(text.padded, text.len, text.terminator, &mut ends) {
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
        content_end: impl Fn(Place) -> usize,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let mut batch = Batch::new(block.text.padded);
        places::each_batch(block, self.plan.splitter, &mut |places| {
            for (index, &place) in places.iter().enumerate().take(BATCH) {
                batch.starts[index] = place.start;
                batch.lens[index] = content_end(place) as u32 - place.start;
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
            let filled = Picks::filter(batch.len, |index| batch.lens[index] > 0);
            filled
                .iter()
                .enumerate()
                .for_each(|(target, source)| self.places[target] = self.places[source]);
            batch.retain(&filled);
        }
        self.tally.weight += batch.len as u128;
        visit(Keyed { batch, places: &self.places, keyless: &[] })
    }

    fn read_rows(&mut self, block: &Block<'_>, table: &Table, visit: &mut Visit<'_>) -> Result<()> {
        let mut rows = Rows::new(table.dialect, block.text);
        loop {
            while let Some(row) = rows.next_usual() {
                self.pieces
                    .iter_mut()
                    .zip(&table.picked)
                    .for_each(|(piece, &column)| *piece = Some(row.cell(column).into()));
                self.add(
                    block,
                    Place { start: row.start as u32, end: row.end as u32, line: row.line as u32 },
                    visit,
                )?;
            }
            self.pieces.fill(None);
            let row = rows.next(|column, cell| {
                for (piece, _) in self
                    .pieces
                    .iter_mut()
                    .zip(&table.picked)
                    .filter(|&(_, &picked)| picked == column)
                {
                    *piece = Some(cell.into());
                }
            });
            let Some(row) = row else { return Ok(()) };
            let (place, width) = (Place::from(&row), table.dialect.width);
            self.tally.doubtful += u64::from(
                table
                    .dialect
                    .may_be_several_rows(place.record(block).bytes(), block.text.terminator),
            );
            if row.has_stray_quote {
                self.reject(block, place, || "a quote opens a cell and does not close it; within quotes, a quote is written twice".into())?;
            } else if row.cells > width {
                self.reject(block, place, || format!("this row has {} cells and the header has {width}; check its quotes and --delimiter", row.cells))?;
            } else {
                self.add(block, place, visit)?;
            }
        }
    }

    fn read_json(
        &mut self,
        shape: &mut json::Shape<'_>,
        block: &Block<'_>,
        places: &[Place],
        content_end: impl Fn(Place) -> usize,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let data = block.text.padded;
        for group in places.chunks(shape.group_len()) {
            shape.begin_group(data, group.iter().map(|&it| (it.start as usize, content_end(it))));
            for (index, &place) in group.iter().enumerate() {
                let Err(fault) = shape.find(index, data, &mut self.pieces) else {
                    self.add(block, place, visit)?;
                    continue;
                };
                let (data, start) = (&data[..content_end(place)], place.start as usize);
                if !is_blank(&data[start..]) {
                    self.reject(block, place, || json::describe(&fault, data, start))?;
                }
            }
        }
        Ok(())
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
        self.pieces.fill(None);
        match &self.selector.finder {
            Finder::Line => self.pieces[0] = Some(Piece::plain(start, end)),
            Finder::Counted => match counted::split(data, start, end) {
                Some(key_and_count) => self.pieces.copy_from_slice(&key_and_count.map(Some)),
                None if is_blank(&data[start..end]) => return Ok(()),
                None => {
                    return self.reject(block, place, || {
                        "expected a count, a tab or a space, and a key".into()
                    });
                }
            },
            Finder::Fields(fields) => fields.find(block.text, start, end, &mut self.pieces),
            Finder::Regex(pattern) => pattern.find(
                self.searcher.as_mut().expect("a pattern has a searcher"),
                data,
                start,
                end,
                &mut self.pieces,
            ),
            // Only an iterator's keys, or an input of blank rows, come without a header.
            Finder::Columns => {}
            Finder::Json(_) => unreachable!("JSON is read in groups"),
        }
        self.add(block, place, visit)
    }

    #[cold]
    fn reject(
        &mut self,
        block: &Block<'_>,
        place: Place,
        problem: impl FnOnce() -> String,
    ) -> Result<()> {
        if !self.selector.options.skip_bad {
            return Err(block
                .error(place.line as usize, format_args!("{} (--skip-bad goes on)", problem())));
        }
        self.tally.bad += 1;
        Ok(())
    }

    /// Takes the record whose pieces have just been found.
    #[inline(always)]
    fn add(&mut self, block: &Block<'_>, place: Place, visit: &mut Visit<'_>) -> Result<()> {
        let start = self.builder.filled;
        if let [Some(piece)] = &self.pieces[..]
            && self.builder.try_copy(self.selector, block.text.padded, piece)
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
        let (parts, weight) = self.pieces.split_at(self.selector.part_names.len());
        if parts.iter().any(Option::is_none) {
            self.tally.records += 1;
            self.tally.missing += 1;
            return self.add_keyless(place, visit);
        }
        let weight = match weight
            .first()
            .map(|piece| piece.map_or(&[][..], |piece| &block.text.padded[piece.start..piece.end]))
        {
            None => 1,
            Some(text) => {
                match str::from_utf8(text.trim_ascii()).ok().and_then(|text| text.parse().ok()) {
                    Some(weight) => weight,
                    None => {
                        return self.reject(block, place, || {
                            format!(
                                "the weight '{}' is not a whole number from 0 to {}",
                                excerpt(text),
                                u64::MAX
                            )
                        });
                    }
                }
            }
        };
        self.tally.records += 1;
        match self.try_add(block, place, weight) {
            Ok(()) if self.batch.len < BATCH && self.keyless.len() < BATCH => Ok(()),
            Ok(()) => self.flush(visit),
            Err(NoRoom) => self.add_long(block, place, weight, visit),
        }
    }

    fn add_keyless(&mut self, place: Place, visit: &mut Visit<'_>) -> Result<()> {
        self.keyless.push(place);
        if self.keyless.len() < BATCH { Ok(()) } else { self.flush(visit) }
    }

    #[inline]
    fn try_add(&mut self, block: &Block<'_>, place: Place, weight: u64) -> Result<(), NoRoom> {
        let (selector, start) = (self.selector, self.builder.filled);
        let parts = &self.pieces[..selector.part_names.len()];
        let empty_parts =
            self.builder.build(selector, block.text.padded, parts.iter().flatten().copied())?;
        if self.builder.filled - start > longest_key(self.plan) {
            return Err(NoRoom);
        }
        if empty_parts == parts.len() && selector.options.skip_empty {
            self.builder.filled = start;
        } else if empty_parts > 0 && selector.empty_is_keyless {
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
    fn add_long(
        &mut self,
        block: &Block<'_>,
        place: Place,
        weight: u64,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        self.flush(visit)?;
        if self.try_add(block, place, weight).is_ok() {
            return Ok(());
        }
        block.wait_until_oldest()?;
        let own = std::mem::replace(
            &mut self.builder,
            Builder::new(long_builder_bytes(self.selector, self.plan))?,
        );
        if self.try_add(block, place, weight).is_err() {
            let bytes: usize =
                self.pieces.iter().flatten().map(|piece| piece.end - piece.start + 1).sum();
            return Err(block.too_long(place.line as usize, 2 * bytes));
        }
        self.flush(visit)?;
        self.builder = Builder { filled: 0, ..own };
        Ok(())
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
