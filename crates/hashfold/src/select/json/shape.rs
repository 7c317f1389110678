//! Speculative parsing. A file's records mostly differ only in their values. Comparing the text
//! between the values with an earlier record's validates it, and is much faster than parsing it.
//!
//! A group of records takes each step together. Within a record, every value must wait for the end
//! of the one before; across records, the processor works on several at once.

use hashfold_engine::keys::{Needle, PADDING, Simd};

use super::{Fault, Parser, Paths};
use crate::select::Span;

const MOST_TEXT_BYTES: usize = 4096;
const MOST_STEPS: usize = 256;
/// After this many mismatches in a row, the shape is learnt again.
const MOST_MISSES: u32 = 32;
const MOST_GROUP: usize = u32::BITS as usize;
/// Limits a group's memory: with many paths, a group has fewer records.
const MOST_GROUP_SPANS: usize = 256;

/// A template learnt from one record, against which a worker matches the next ones.
pub(crate) struct Shape<'p> {
    paths: &'p Paths,
    simd: Simd,
    /// The text before each value, and after the last.
    text: Vec<u8>,
    steps: Vec<Step<'p>>,
    /// The length of the text after the last value. `None` while there is no shape.
    closing: Option<usize>,
    /// The wanted nodes met while learning, to detect a repeated name.
    entered: Vec<&'p Paths>,
    misses: u32,
    group: Vec<RecordCursor>,
    /// The group's records that match so far.
    cursors: Vec<RecordCursor>,
    parts: usize,
    /// The spans of each record of the group, and a bit for each record that matches.
    spans: Vec<Option<Span>>,
    matched: u32,
}

/// A record of the group, read as far as `at`.
#[derive(Clone, Copy)]
struct RecordCursor {
    index: usize,
    at: usize,
    end: usize,
}

/// Some fixed text, and then any value.
struct Step<'p> {
    text_len: usize,
    depth: usize,
    wanted: Option<&'p Paths>,
}

impl<'p> Shape<'p> {
    pub fn new(paths: &'p Paths, parts: usize, simd: Simd) -> Shape<'p> {
        let group = (MOST_GROUP_SPANS / parts).clamp(1, MOST_GROUP);
        Shape {
            paths,
            simd,
            text: Vec::new(),
            steps: Vec::new(),
            closing: None,
            entered: Vec::new(),
            misses: 0,
            group: Vec::with_capacity(group),
            cursors: Vec::with_capacity(group),
            parts,
            spans: vec![None; group * parts],
            matched: 0,
        }
    }

    /// The most records in a group.
    pub fn group_len(&self) -> usize {
        self.spans.len() / self.parts
    }

    /// Takes the start and the end of each record that [`Shape::find`] is to read.
    pub fn begin_group(&mut self, padded: &[u8], records: impl Iterator<Item = (usize, usize)>) {
        self.group.clear();
        self.group.extend(records.enumerate().map(|(index, (at, end))| RecordCursor {
            index,
            at,
            end,
        }));
        self.match_from(0, padded);
    }

    /// As [`Paths::find`], for the record at `index` in the group. Indexes must ascend.
    #[inline]
    pub(in crate::select) fn find(
        &mut self,
        index: usize,
        padded: &[u8],
        spans: &mut [Option<Span>],
    ) -> Result<(), Fault> {
        if self.matched >> index & 1 == 1 {
            let found = &self.spans[index * self.parts..];
            spans.iter_mut().zip(found).for_each(|(span, found)| *span = *found);
            self.misses = 1;
            return Ok(());
        }
        let RecordCursor { at, end, .. } = self.group[index];
        spans.fill(None);
        self.paths.find(padded, at, end, spans)?;
        if self.misses == 0 {
            self.learn(Parser { padded, end }, at);
            self.match_from(index + 1, padded);
        }
        self.misses = (self.misses + 1) % MOST_MISSES;
        Ok(())
    }

    fn match_from(&mut self, first: usize, padded: &[u8]) {
        self.matched = 0;
        let Some(closing) = self.closing else { return };
        let Shape { cursors, spans, parts, .. } = self;
        cursors.clear();
        cursors.extend_from_slice(&self.group[first..]);
        spans.fill(None);

        let mut texts = &self.text[..];
        for &Step { text_len, depth, wanted } in &self.steps {
            let text = Needle::new(texts, text_len);
            texts = &texts[text_len..];
            match wanted {
                None => advance(
                    self.simd,
                    cursors,
                    padded,
                    text,
                    #[inline(always)]
                    |parser, at, _| parser.standard_value(at, depth),
                ),
                Some(node) => advance(
                    self.simd,
                    cursors,
                    padded,
                    text,
                    #[inline(always)]
                    |parser, at, index| {
                        parser.wanted_value(node, at, depth, &mut spans[index * *parts..])
                    },
                ),
            }
            if cursors.is_empty() {
                return;
            }
        }
        let text = Needle::new(texts, closing);
        let ended =
            cursors.iter().filter(|it| it.at + closing == it.end && text.is_at(padded, it.at));
        self.matched = ended.fold(0, |bits, record| bits | 1 << record.index);
    }

    /// The record must be valid JSON.
    #[cold]
    fn learn(&mut self, parser: Parser<'_>, start: usize) {
        self.text.clear();
        self.steps.clear();
        self.entered.clear();
        let mut copied = start;
        let learnt =
            self.learn_value(parser, Some(self.paths), parser.space(start), 0, &mut copied);
        self.closing = (learnt.is_ok() && parser.end - copied <= MOST_TEXT_BYTES)
            .then_some(parser.end - copied);
        self.text
            .extend_from_slice(&parser.padded[copied..][..self.closing.unwrap_or(0) + PADDING]);
    }

    /// Adds the value at `at` to the shape, which has the text up to `copied`. Fails if it cannot.
    fn learn_value(
        &mut self,
        parser: Parser<'_>,
        wanted: Option<&'p Paths>,
        at: usize,
        depth: usize,
        copied: &mut usize,
    ) -> Result<usize, Fault> {
        if parser.padded[at] == b'{' && wanted.is_none_or(|node| node.parts.is_empty()) {
            // A repeated name discards what was found under it, which no step can do.
            if wanted
                .is_some_and(|node| self.entered.iter().any(|&entered| std::ptr::eq(entered, node)))
            {
                return Err(Fault::At(at));
            }
            self.entered.extend(wanted);
            return parser.container(at, |name, at| {
                let mut children = wanted.iter().flat_map(|node| &node.children);
                let child = children
                    .find(|child| name.is_some_and(|name| parser.name_is(name, &child.name)));
                self.learn_value(parser, child, at, depth + 1, copied)
            });
        }
        if self.steps.len() == MOST_STEPS || self.text.len() + at - *copied > MOST_TEXT_BYTES {
            return Err(Fault::At(at));
        }
        self.entered.extend(wanted);
        self.text.extend_from_slice(&parser.padded[*copied..at]);
        self.steps.push(Step { text_len: at - *copied, depth, wanted });
        *copied = parser.value(at, depth)?;
        Ok(*copied)
    }
}

/// Moves each cursor past `text` and then past what `value` reads, or drops it.
#[inline(always)]
fn advance(
    simd: Simd,
    cursors: &mut Vec<RecordCursor>,
    padded: &[u8],
    text: Needle<'_>,
    mut value: impl FnMut(Parser<'_>, usize, usize) -> Result<usize, Fault>,
) {
    let all = &mut cursors[..];
    let all_fit = simd.enter(
        #[inline(always)]
        move || {
            // Local copies can stay in registers, since storing an offset cannot change them.
            let (padded, text, mut all_fit) = (padded, text, true);
            for RecordCursor { index, at, end } in all {
                let start = *at + text.text.len();
                let fits = start <= *end && text.is_at(padded, *at);
                match if fits {
                    value(Parser { padded, end: *end }, start, *index).ok()
                } else {
                    None
                } {
                    Some(after) => *at = after,
                    None => (*at, all_fit) = (usize::MAX, false),
                }
            }
            all_fit
        },
    );
    if !all_fit {
        cursors.retain(|record| record.at <= record.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAYOUTS: [&str; 6] = [
        r#"{"a":@,"b":{"c":@,"d":@}}"#,
        r#"{"b": {"c": @}, "a": @, "a": @} "#,
        r#"{"a name that is longer than two vectors":0,"and another of more than that":{"x":@},"a":@}"#,
        r#"{"b":{"c":@},"b":@}"#,
        r#"{"b":@,"b":{"c":@}}"#,
        "[@]",
    ];

    fn record(rng: &mut fastrand::Rng, layout: &str) -> Vec<u8> {
        let values = ["0", "-1.5e3", "true", "false", "null", r#""x""#, r#""\n""#, "[1,{}]", "{}"];
        let spans = layout.split('@').flat_map(|text| [rng.choice(values).unwrap(), text]);
        let mut record = spans.skip(1).collect::<String>().into_bytes();
        if rng.u8(..8) == 0 {
            let at = rng.usize(..record.len());
            record[at] = rng.choice(*b"{}\",:0a ").unwrap();
        }
        record
    }

    fn check(paths: &[&str], simd: Simd) {
        let (mut rng, mut layout, mut matched) = (fastrand::Rng::with_seed(1), LAYOUTS[0], 0);
        let parts = paths.len();
        let paths = Paths::new(&paths.iter().map(|it| it.to_string()).collect::<Vec<_>>()).unwrap();
        let (mut shape, mut records) = (Shape::new(&paths, parts, simd), 0);
        while records < 4000 {
            let (mut padded, mut group) = (Vec::new(), Vec::new());
            for _ in 0..rng.usize(1..=shape.group_len()) {
                layout = if rng.u8(..100) == 0 { rng.choice(LAYOUTS).unwrap() } else { layout };
                let start = padded.len();
                padded.extend(record(&mut rng, layout));
                group.push((start, padded.len()));
                padded.push(b'\n');
            }
            padded.extend([b'0'; PADDING]);
            shape.begin_group(&padded, group.iter().copied());
            (matched, records) = (matched + shape.matched.count_ones(), records + group.len());
            for (index, (start, end)) in group.into_iter().enumerate() {
                let (mut found, mut expected) = (vec![None; parts], vec![None; parts]);
                let outcome = shape.find(index, &padded, &mut found);
                assert_eq!(outcome, paths.find(&padded, start, end, &mut expected));
                assert!(outcome.is_err() || found == expected);
            }
        }
        assert!(matched > 1000, "only {matched} records had the shape");
    }

    #[test]
    fn a_shape_finds_what_the_parser_finds() {
        for simd in Simd::available() {
            for paths in [&["b.c", "a"][..], &["b", "b.c"], &["a"; 9], &["b.c"; 300]] {
                check(paths, simd);
            }
        }
    }
}
