//! Leaves out the records that do not pass the filter.

use hashfold_engine::keys::BATCH;
use hashfold_io::blocks::Block;

use super::add::Pending;
use super::{KeyReader, Visit};
use crate::Result;
use crate::select::builder::{Fault, verbatim};
use crate::select::filter::Test;
use crate::select::{Place, Presence, Span, each_place_batch};

impl KeyReader<'_> {
    /// Passes on the places of the records that the patterns let through. Those come before any
    /// parsing, so that they can leave out lines which are no JSON.
    #[inline(always)]
    pub(super) fn each_grepped_batch(
        &mut self,
        block: &Block<'_>,
        visit: &mut dyn FnMut(&mut Self, &[Place]) -> Result<()>,
    ) -> Result<()> {
        each_place_batch(block, self.plan.simd, &mut |places| {
            if self.selector.filter.greps.is_empty() {
                return visit(self, places);
            }
            let mut passed = [Place::default(); BATCH];
            let passing = places.iter().filter(|&&place| self.passes_greps(block, place));
            let len = passed.iter_mut().zip(passing).map(|(slot, place)| *slot = *place).count();
            visit(self, &passed[..len])
        })
    }

    #[inline(always)]
    pub(super) fn passes_greps(&mut self, block: &Block<'_>, place: Place) -> bool {
        let mut greps = self.selector.filter.greps.iter().zip(&mut self.filter_searchers);
        let passes = greps.all(|((pattern, must_match), searcher)| {
            pattern.is_match(searcher, place.content(block).bytes()) == *must_match
        });
        if !passes {
            self.tally.records += 1;
            self.tally.filtered += 1;
        }
        passes
    }

    /// Tests the record whose spans have just been found.
    #[inline(always)]
    pub(super) fn passes_conditions(
        &mut self,
        record: Pending<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<bool> {
        if !self.tally.parts_tested.has_all_parts() {
            let tested = self.spans[self.selector.required()..].iter().map(Option::is_some);
            self.tally.parts_tested |= Presence::of_record(true, tested);
        }
        let passes = self.with_room(
            record,
            visit,
            #[inline(always)]
            |reader| reader.test(record.block),
        )?;
        if passes == Some(false) {
            self.tally.records += 1;
            self.tally.filtered += 1;
            if !self.tally.parts_seen.has_all_parts() {
                self.tally.parts_seen |= self.presence(self.has_sources()).of_filtered();
            }
        }
        Ok(passes == Some(true))
    }

    #[inline(always)]
    fn test(&mut self, block: &Block<'_>) -> Result<bool, Fault> {
        let (selector, start, builder) = (self.selector, self.builder.filled, &mut self.builder);
        let mut searchers = self.filter_searchers[selector.filter.greps.len()..].iter_mut();
        let conditions = selector.filter.conditions.iter().zip(&self.typing.tests);
        for ((condition, test), span) in conditions.zip(&self.spans[selector.required()..]) {
            let span = span.unwrap_or(Span::EMPTY);
            let text = match (test, verbatim(selector, block, span)) {
                (Test::Value(comparison), _) => {
                    builder.put_value(
                        selector,
                        (block, span),
                        (&comparison.order, false),
                        &mut 0,
                    )?;
                    &builder.keys[start..builder.filled]
                }
                (_, Some(text)) => text.bytes(),
                (_, None) => {
                    builder.put_text(selector, block, span)?;
                    &builder.keys[start..builder.filled]
                }
            };
            let passes = match test {
                Test::Value(comparison) => comparison.passes(text),
                Test::Text(wanted, must_equal) => (text == wanted) == *must_equal,
                Test::Pattern(must_match) => {
                    let mut patterns = condition.pattern.iter().zip(&mut searchers);
                    patterns.any(|(pattern, searcher)| pattern.is_match(searcher, text))
                        == *must_match
                }
            };
            builder.filled = start;
            if !passes {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
