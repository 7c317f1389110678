//! The capture groups of a pattern.

use regex_automata::meta::{Cache, Regex};
use regex_automata::util::captures::Captures;
use regex_automata::util::syntax;
use regex_automata::{Input, PatternID};

use hashfold_io::Resources;

use super::Piece;
use crate::{Error, Result};

/// The share of the budget that a compiled pattern may take, and again all threads' caches.
const BUDGET_SHARE: usize = 16;
/// What the library's backtracker takes on each thread.
const BACKTRACKER_BYTES: usize = 256 << 10;
const MOST_CACHE_BYTES: usize = 8 << 20;

pub(super) struct Pattern {
    text: Regex,
    /// For records that are not UTF-8, in which `.` would otherwise stop at an accented letter.
    bytes: Option<Regex>,
    /// The key's groups, and then the weight's.
    groups: Vec<usize>,
    weighted: bool,
    caches_bytes: usize,
}

/// One thread's means of searching.
pub(super) struct Searcher {
    text: (Cache, Captures),
    bytes: Option<(Cache, Captures)>,
}

impl Pattern {
    pub fn new(pattern: &str, weight: Option<&str>, resources: &Resources) -> Result<Pattern> {
        let share = resources.budget() / BUDGET_SHARE;
        let cache_bytes = (share / resources.threads()).min(MOST_CACHE_BYTES);
        let config = Regex::config()
            .utf8_empty(false)
            .nfa_size_limit(Some(share))
            .onepass_size_limit(Some(share / 2))
            .hybrid_cache_capacity(cache_bytes / 8)
            .backtrack(cache_bytes >= 2 * BACKTRACKER_BYTES);
        let compile = |unicode| {
            let syntax = syntax::Config::new().utf8(false).unicode(unicode);
            Regex::builder()
                .configure(config.clone())
                .syntax(syntax)
                .build(pattern)
                .map_err(Box::new)
        };
        let text = compile(true).map_err(|error| match error.syntax_error() {
            Some(error) => Error::usage(format_args!(
                "--regex: {}",
                error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ")
            )),
            None => Error::usage(
                "--regex: the pattern is too large for the budget; simplify it or raise --memory",
            ),
        })?;

        let weight_group = weight.map(|name| {
            let numbered =
                name.parse().ok().filter(|group| (1..text.captures_len()).contains(group));
            let group = numbered.or_else(|| text.group_info().to_index(PatternID::ZERO, name));
            group.ok_or_else(|| {
                Error::usage("with --regex, --weight takes a capture group's number or name")
            })
        });
        let weight_group = weight_group.transpose()?;
        let key_groups = usize::from(text.captures_len() > 1)..text.captures_len();
        let groups =
            key_groups.filter(|&group| Some(group) != weight_group).chain(weight_group).collect();
        let caches_bytes = cache_bytes * resources.threads();
        Ok(Pattern {
            text,
            bytes: compile(false).ok(),
            groups,
            weighted: weight.is_some(),
            caches_bytes,
        })
    }

    pub fn part_names(&self) -> Vec<String> {
        let name = |&group| {
            self.text
                .group_info()
                .to_name(PatternID::ZERO, group)
                .map_or_else(|| format!("group {group}"), String::from)
        };
        self.groups[..self.groups.len() - usize::from(self.weighted)].iter().map(name).collect()
    }

    pub fn memory_bytes(&self) -> usize {
        self.text.memory_usage()
            + self.bytes.as_ref().map_or(0, Regex::memory_usage)
            + self.caches_bytes
    }

    pub fn searcher(&self) -> Searcher {
        let means = |regex: &Regex| (regex.create_cache(), regex.create_captures());
        Searcher { text: means(&self.text), bytes: self.bytes.as_ref().map(means) }
    }

    /// Sets the pieces, if the record from `start` to `end` matches. An unused group is empty.
    pub fn find(
        &self,
        searcher: &mut Searcher,
        data: &[u8],
        start: usize,
        end: usize,
        pieces: &mut [Option<Piece>],
    ) {
        let record = &data[start..end];
        let (regex, (cache, captures)) = match self.bytes.as_ref().zip(searcher.bytes.as_mut()) {
            Some(for_bytes) if str::from_utf8(record).is_err() => for_bytes,
            _ => (&self.text, &mut searcher.text),
        };
        regex.search_captures_with(cache, &Input::new(record), captures);
        if captures.is_match() {
            for (piece, &group) in pieces.iter_mut().zip(&self.groups) {
                let span = captures.get_group(group).map_or(0..0, |span| span.range());
                *piece = Some(Piece::plain(start + span.start, start + span.end));
            }
        }
    }
}
