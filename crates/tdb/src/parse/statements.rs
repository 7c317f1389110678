//! Stores statements, and scatters their terms.
//!
//! A log is a series of segments: a [`SegmentHeader`], four 32-bit slots for each statement
//! (subject, predicate, object, graph), and the inlined ids. A slot holds the index of an earlier
//! slot with the same term, or its own if it is the first. Only such first slots go through the
//! fold, which spares it most subjects and nearly all predicates. A position is a log's number above
//! the number of a slot in it.

use std::io::Write;

use bytemuck::{Pod, Zeroable};
use hashfold_cluster::SPLIT_SHIFT;
use hashfold_engine::fold::{Found, HashTable, Min, Partitions, Scatter};
use hashfold_engine::keys::{BATCH, Batch, PADDING, Selection};
use hashfold_engine::memory::Reservation;
use hashfold_engine::store::Chain;
use hashfold_io::Result;

use super::Counts;
use crate::Load;
use crate::terms::inline::{self, Inlining};
use crate::terms::{Annotation, Term, normalise_language_tag, record};

/// In a slot, for the segment's next inlined id.
pub(crate) const INLINE: u32 = u32::MAX;
/// In a graph's slot, for the default graph.
pub(crate) const NO_GRAPH: u32 = u32::MAX - 1;

const MOST_SLOTS: usize = 1 << 17;
/// A larger table would spare the fold few more terms, and miss the cache.
const TABLE_BYTES: usize = 2 << 20;
const PENDING_BYTES: usize = 32 << 10;
/// Jena's names for the default graph.
const DEFAULT_GRAPHS: [&[u8]; 2] = [b"urn:x-arq:DefaultGraph", b"urn:x-arq:DefaultGraphNode"];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SegmentHeader {
    pub slots: u32,
    pub first_slots: u32,
    pub inlined: u32,
}

/// One worker's way into a log.
pub(super) struct Statements<'a> {
    pub counts: Counts,
    load: &'a Load,
    scatter: Scatter<'a, Min>,
    pub number: u64,
    log: Chain,
    /// For the vectors below.
    _memory: Reservation,
    /// The position of the segment's first slot.
    position: u64,
    slots: Vec<u32>,
    most_slots: usize,
    first_slots: u32,
    inlined: Vec<u64>,
    /// The segment's terms, each with its first slot.
    known: HashTable<Min>,
    is_full: bool,
    /// The terms whose slots are yet to be filled, with the slots as values.
    pending: Batch<'static>,
    records: Vec<u8>,
    /// Where `records` has the last subject, and its slot.
    subject: Option<(std::ops::Range<usize>, u32)>,
    scratch: Vec<u8>,
}

impl<'a> Statements<'a> {
    pub fn new(
        terms: &'a Partitions,
        load: &'a Load,
        number: u64,
        memory: Reservation,
    ) -> Result<Statements<'a>> {
        let (bytes, hasher) = (memory.bytes(), terms.hasher().clone());
        Ok(Statements {
            counts: Counts::default(),
            load,
            scatter: Scatter::without_combining(terms),
            number,
            log: Chain::new(terms.context()),
            position: number << SPLIT_SHIFT,
            slots: Vec::new(),
            most_slots: MOST_SLOTS.min(bytes / 64),
            first_slots: 0,
            inlined: Vec::new(),
            known: HashTable::new(Min, memory.split(TABLE_BYTES.min(bytes / 3))?, 0, hasher)?,
            _memory: memory,
            is_full: false,
            pending: Batch::new(&[]),
            records: Vec::new(),
            subject: None,
            scratch: Vec::new(),
        })
    }

    /// Blank nodes' labels are as the input has them, and are kept apart by `scope`.
    #[inline(always)]
    pub fn add(
        &mut self,
        [subject, predicate, object]: [Term<'_>; 3],
        graph: Option<Term<'_>>,
        scope: usize,
    ) -> Result<()> {
        self.add_subject(subject, scope);
        self.add_term(predicate, scope);
        self.add_term(object, scope);
        let named =
            graph.filter(|graph| !matches!(graph, Term::Iri(iri) if DEFAULT_GRAPHS.contains(iri)));
        let chosen = || {
            self.load
                .graph
                .as_ref()
                .map(|iri| iri.as_bytes())
                .filter(|iri| !DEFAULT_GRAPHS.contains(iri))
        };
        match named.or_else(|| chosen().map(Term::Iri)) {
            Some(graph) => {
                self.counts.quads += 1;
                self.add_term(graph, scope);
            }
            None => {
                self.counts.triples += 1;
                self.slots.push(NO_GRAPH);
            }
        }
        if self.pending.len + 4 > BATCH || self.records.len() > PENDING_BYTES {
            self.fill_slots()?;
            if self.is_full || self.slots.len() >= self.most_slots {
                self.end_segment()?;
            }
        }
        Ok(())
    }

    /// Most statements have the subject of the one before.
    #[inline]
    fn add_subject(&mut self, subject: Term<'_>, scope: usize) {
        let (start, slot) = (self.records.len(), self.slots.len() as u32);
        self.write_record(subject, scope);
        match self
            .subject
            .clone()
            .filter(|(last, _)| self.records[last.clone()] == self.records[start..])
        {
            Some((_, earlier)) => {
                self.records.truncate(start);
                self.slots.push(earlier);
            }
            None => {
                self.subject = Some((start..self.records.len(), slot));
                self.add_pending(start);
            }
        }
    }

    #[inline(always)]
    fn add_term(&mut self, term: Term<'_>, scope: usize) {
        if let Term::Literal(lexical, Annotation::Datatype(iri)) = term
            && let Inlining::Inlined(id) = inline::judge(lexical, iri, self.load.jena)
        {
            self.inlined.push(id);
            return self.slots.push(INLINE);
        }
        let start = self.records.len();
        self.write_record(term, scope);
        self.add_pending(start);
    }

    #[inline(always)]
    fn write_record(&mut self, term: Term<'_>, scope: usize) {
        record::write(as_stored(term, self.load, scope, &mut self.scratch), &mut self.records);
    }

    #[inline]
    fn add_pending(&mut self, start: usize) {
        self.pending.push(start, self.records.len() - start, self.slots.len() as u64);
        self.slots.push(self.slots.len() as u32);
    }

    fn fill_slots(&mut self) -> Result<()> {
        self.records.extend_from_slice(&[0; PADDING]);
        let (mut batch, mut found) = (self.pending.with_data(&self.records), Found::default());
        self.known.fold_batch(&mut batch, &mut found)?;
        self.is_full |= !found.misses.is_empty();
        self.known.find(&batch, &mut found);
        found.hits.iter().for_each(|index| {
            self.slots[batch.values[index] as usize] = self.known.state(&found, index) as u32
        });

        batch.retain(&Selection::filter(batch.len, |index| {
            u64::from(self.slots[batch.values[index] as usize]) == batch.values[index]
        }));
        batch.values[..batch.len].iter_mut().for_each(|slot| *slot += self.position);
        self.first_slots += batch.len as u32;
        self.scatter.add_hashed(&batch)?;

        (self.pending.len, self.subject) = (0, None);
        self.records.clear();
        // A long term must not keep its room.
        self.records.shrink_to(4 * PENDING_BYTES);
        self.scratch.clear();
        self.scratch.shrink_to(PENDING_BYTES);
        Ok(())
    }

    fn end_segment(&mut self) -> Result<()> {
        let header = SegmentHeader {
            slots: self.slots.len() as u32,
            first_slots: self.first_slots,
            inlined: self.inlined.len() as u32,
        };
        self.log.append(&[
            bytemuck::bytes_of(&header),
            bytemuck::cast_slice(&self.slots),
            bytemuck::cast_slice(&self.inlined),
        ])?;
        (self.position, self.first_slots, self.is_full) =
            (self.position + self.slots.len() as u64, 0, false);
        self.counts.most_slots = self.counts.most_slots.max(self.slots.len());
        self.slots.clear();
        self.inlined.clear();
        self.known.reset(self.known.hasher().clone(), self.known.len() + self.known.len() / 4);
        Ok(())
    }

    pub fn finish(mut self) -> Result<(Chain, Counts)> {
        self.fill_slots()?;
        self.end_segment()?;
        self.scatter.finish()?;
        Ok((self.log, self.counts))
    }
}

/// A term with its blank node's label made unique, or its language tag in the release's case.
#[inline(always)]
pub(super) fn as_stored<'t>(
    term: Term<'t>,
    load: &Load,
    scope: usize,
    scratch: &'t mut Vec<u8>,
) -> Term<'t> {
    match term {
        Term::Blank(label) => {
            scratch.clear();
            write!(scratch, "{scope:x}x").expect("a vector takes any bytes");
            scratch.extend_from_slice(label);
            Term::Blank(scratch)
        }
        // Jena's way to name a blank node across files. `--strict` refuses it.
        Term::Iri([b'_', b':', label @ ..]) => Term::Blank(label),
        Term::Literal(lexical, Annotation::Language { tag, direction })
            if load.jena.normalises_language_tags() =>
        {
            tag.clone_into(scratch);
            normalise_language_tag(scratch, load.jena);
            Term::Literal(lexical, Annotation::Language { tag: scratch, direction })
        }
        _ => term,
    }
}
