//! The capture groups of a pattern.

mod allowance;
mod footprint;
mod matcher;
#[cfg(test)]
mod tests;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::Plan;
use hashfold_engine::memory::trim_heap;
use hashfold_io::{Resources, Size};
use regex_automata::PatternID;
use regex_automata::util::captures::Captures;
use regex_automata::util::syntax;
use regex_syntax::hir::{Class, Hir, HirKind, Look};

use super::Span;
use crate::types::Named;
use crate::{Error, Result};
use allowance::Allowance;
use matcher::{Cache, Matcher};

/// Divisors of the budget, for each automaton, for all caches, and for the parser. The parser is
/// done before the job takes any memory.
const COMPILED_SHARE: usize = 16;
const CACHES_SHARE: usize = 8;
const PARSING_SHARE: usize = 3;

pub(super) struct Pattern {
    text: Matcher,
    /// For records that are not UTF-8, in which `.` would otherwise stop at an accented letter.
    bytes: Option<Matcher>,
    /// True if `bytes` finds the same as `text` in ASCII records. It is far smaller, and so faster.
    bytes_serve_ascii: bool,
    /// The key's groups, and then those of other parts.
    groups: Vec<usize>,
    key_groups: usize,
    searchers: AtomicUsize,
}

/// One worker's search state.
pub(super) struct Searcher {
    number: usize,
    text_cache: Cache,
    bytes_cache: Cache,
    captures: Captures,
}

/// Compiles a job's patterns, which share the memory for caches.
#[derive(Clone, Copy)]
pub(super) struct Compiler<'a> {
    pub resources: &'a Resources,
    pub patterns: usize,
}

impl Compiler<'_> {
    /// An error names `setting`.
    pub fn compile(self, pattern: &str, setting: &str) -> Result<Pattern> {
        let compiled = compile(pattern, self);
        let (text, bytes, bytes_serve_ascii) =
            compiled.map_err(|problem| Error::usage(format_args!("{setting}: {problem}")))?;
        trim_heap();
        let (groups, searchers) = (Vec::new(), AtomicUsize::new(0));
        Pattern { text, bytes, bytes_serve_ascii, groups, key_groups: 0, searchers }
            .with_parts(&[], &[])
    }
}

impl Pattern {
    /// Makes it find `extras` after the key, which is all groups but the `unkeyed`.
    pub fn with_parts(self, extras: &[Named], unkeyed: &[Named]) -> Result<Pattern> {
        let count = self.text.groups().all_group_len();
        let group = |Named { name, .. }: &Named| {
            let numbered = name.parse().ok().filter(|group| (1..count).contains(group));
            numbered.or_else(|| self.text.groups().to_index(PatternID::ZERO, name)).ok_or_else(|| {
                Error::usage(format_args!(
                    "with `Key::Regex`, a part is a capture group's number or name, unlike '{name}'"
                ))
            })
        };
        let [extras, unkeyed] =
            [extras, unkeyed].map(|it| it.iter().map(group).collect::<Result<Vec<_>>>());
        let (extras, unkeyed) = (extras?, unkeyed?);
        let key = (usize::from(count > 1)..count).filter(|group| !unkeyed.contains(group));
        let groups: Vec<_> = key.chain(extras.iter().copied()).collect();
        Ok(Pattern { key_groups: groups.len() - extras.len(), groups, ..self })
    }

    pub fn part_names(&self) -> Vec<String> {
        let name = |&group| {
            let name = self.text.groups().to_name(PatternID::ZERO, group);
            name.map_or_else(|| format!("group {group}"), String::from)
        };
        self.groups[..self.key_groups].iter().map(name).collect()
    }

    pub fn memory_bytes(&self) -> usize {
        self.text.memory_bytes() + self.bytes.as_ref().map_or(0, Matcher::memory_bytes)
    }

    pub fn searcher(&self) -> Searcher {
        Searcher {
            number: self.searchers.fetch_add(1, Relaxed),
            text_cache: Cache::default(),
            bytes_cache: Cache::default(),
            captures: Captures::all(self.text.groups().clone()),
        }
    }

    /// The matcher that suits `record`, with its cache.
    #[inline(always)]
    fn matcher_for<'c>(
        &self,
        record: &[u8],
        text_cache: &'c mut Cache,
        bytes_cache: &'c mut Cache,
    ) -> (&Matcher, &'c mut Cache) {
        let bytes = self.bytes.as_ref().filter(|_| {
            (self.bytes_serve_ascii && record.is_ascii())
                || simdutf8::basic::from_utf8(record).is_err()
        });
        bytes.map_or((&self.text, text_cache), |bytes| (bytes, bytes_cache))
    }

    pub fn is_match(&self, searcher: &mut Searcher, record: &[u8]) -> bool {
        let Searcher { number, text_cache, bytes_cache, captures } = searcher;
        let (matcher, cache) = self.matcher_for(record, text_cache, bytes_cache);
        matcher.is_match(*number, cache, record, captures)
    }

    /// Sets the groups' spans, if the record from `start` to `end` matches. An unused one is empty.
    pub fn find(
        &self,
        Searcher { number, text_cache, bytes_cache, captures }: &mut Searcher,
        data: &[u8],
        start: usize,
        end: usize,
        spans: &mut [Option<Span>],
    ) {
        let record = &data[start..end];
        let (matcher, cache) = self.matcher_for(record, text_cache, bytes_cache);
        matcher.search(*number, cache, record, captures);
        if captures.is_match() {
            for (span, &group) in spans.iter_mut().zip(&self.groups) {
                let found = captures.get_group(group).map_or(0..0, |found| found.range());
                *span = Some(Span::plain(start + found.start, start + found.end));
            }
        }
    }
}

/// Returns the `text`, `bytes` and `bytes_serve_ascii` of a [`Pattern`].
fn compile(
    pattern: &str,
    compiler: Compiler<'_>,
) -> Result<(Matcher, Option<Matcher>, bool), String> {
    let Compiler { resources, patterns } = compiler;
    let budget = resources.budget();
    if footprint::parsing_bytes(pattern) > budget / PARSING_SHARE {
        let groups = pattern.matches('(').count() + 1;
        let needed = budget_for(pattern, footprint::unparsed_nfa_bytes(pattern), groups);
        return Err(too_large(needed, if pattern.contains('{') { " or more" } else { "" }));
    }
    let parse = |unicode| {
        syntax::parse_with(pattern, &syntax::Config::new().utf8(false).unicode(unicode))
            .map_err(|error| error.to_string())
    };
    let text_hir = parse(true).map_err(|message| {
        message.lines().last().unwrap_or_default().trim_start_matches("error: ").to_string()
    })?;
    let bytes_hir = parse(false).ok();

    let threads = Plan::threads_in(budget, resources.threads());
    let compiled_bytes = budget / COMPILED_SHARE;
    let caches_bytes = (budget / CACHES_SHARE).min(Plan::reservable_bytes(budget, threads) / 2);
    let caches_bytes = caches_bytes / patterns.max(1);
    let matcher = |hir: &Hir, caches_bytes| {
        Matcher::new(hir, Allowance { compiled_bytes, caches_bytes, threads }).ok_or_else(|| {
            let groups = hir.properties().explicit_captures_len() + 1;
            let nfa_bytes =
                footprint::nfa_bytes(&text_hir).max(compiled_bytes + compiled_bytes / 4);
            too_large(budget_for(pattern, nfa_bytes, groups), "")
        })
    };
    // The states of a DFA are far larger with Unicode.
    let bytes_part = if bytes_hir.is_some() { caches_bytes / 3 } else { 0 };
    let text = matcher(&text_hir, caches_bytes - bytes_part)?;
    let bytes = bytes_hir.as_ref().map(|hir| matcher(hir, bytes_part)).transpose()?;
    Ok((text, bytes, bytes_hir.is_some_and(|hir| agree_on_ascii(&text_hir, &hir))))
}

/// A budget in which a job has room beside the pattern.
fn budget_for(pattern: &str, nfa_bytes: usize, groups: usize) -> usize {
    let searching = footprint::likely_pike_vm_bytes(nfa_bytes, groups).saturating_mul(3);
    let parsing = footprint::parsing_bytes(pattern) * PARSING_SHARE;
    let compiled = nfa_bytes.saturating_mul(COMPILED_SHARE);
    // The automata leave over half of the budget that admits them.
    compiled.max(searching.saturating_add(compiled / 2)).max(parsing).clamp(16 << 20, 1 << 50)
}

fn too_large(budget: usize, or_more: &str) -> String {
    let budget = Size(budget.next_multiple_of(1 << 20));
    format!("the pattern is too large for the budget; it needs `Job::memory` {budget}{or_more}")
}

/// True if a pattern matches ASCII alike with and without Unicode. It may not, since the Kelvin
/// sign folds to `k`.
fn agree_on_ascii(text: &Hir, bytes: &Hir) -> bool {
    let is_same_node = match (text.kind(), bytes.kind()) {
        (HirKind::Empty, HirKind::Empty)
        | (HirKind::Concat(_), HirKind::Concat(_))
        | (HirKind::Alternation(_), HirKind::Alternation(_)) => true,
        (HirKind::Literal(a), HirKind::Literal(b)) => a == b,
        (HirKind::Class(a), HirKind::Class(b)) => ascii_members(a) == ascii_members(b),
        (HirKind::Look(a), HirKind::Look(b)) => in_ascii(*a) == in_ascii(*b),
        (HirKind::Capture(a), HirKind::Capture(b)) => a.index == b.index,
        (HirKind::Repetition(a), HirKind::Repetition(b)) => {
            (a.min, a.max, a.greedy) == (b.min, b.max, b.greedy)
        }
        _ => false,
    };
    let (text, bytes) = (text.kind().subs(), bytes.kind().subs());
    is_same_node
        && text.len() == bytes.len()
        && text.iter().zip(bytes).all(|(text, bytes)| agree_on_ascii(text, bytes))
}

/// A bit for each ASCII character in the class.
fn ascii_members(class: &Class) -> u128 {
    let bits = |first: u32, last: u32| (first..=last.min(127)).map(|code| 1 << code).sum::<u128>();
    match class {
        Class::Unicode(class) => {
            class.iter().map(|range| bits(range.start().into(), range.end().into())).sum()
        }
        Class::Bytes(class) => {
            class.iter().map(|range| bits(range.start().into(), range.end().into())).sum()
        }
    }
}

fn in_ascii(look: Look) -> Look {
    match look {
        Look::WordUnicode => Look::WordAscii,
        Look::WordUnicodeNegate => Look::WordAsciiNegate,
        Look::WordStartUnicode => Look::WordStartAscii,
        Look::WordEndUnicode => Look::WordEndAscii,
        other => other,
    }
}
