//! A compiled pattern whose searches stay within an allowance, whatever the text and the threads.
//!
//! The library's meta engine finds the match, with its literal searches and lazy DFAs. It is not
//! asked for the groups, as it puts no limit on the memory for those. They come from the fastest
//! engine that fits: a one-pass DFA, a backtracker, or the PikeVM, which alone is always there.

use std::sync::Mutex;

use hashfold_engine::lock;
use regex_automata::dfa::onepass;
use regex_automata::nfa::thompson::backtrack::{self, BoundedBacktracker};
use regex_automata::nfa::thompson::pikevm::{self, PikeVM};
use regex_automata::nfa::thompson::{self, NFA, WhichCaptures};
use regex_automata::util::captures::{Captures, GroupInfo};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::{Anchored, Input, MatchKind, hybrid, meta};
use regex_syntax::hir::Hir;
use regex_syntax::hir::literal::Extractor;

use super::footprint;

/// Larger caches make searches no faster.
const MOST_DFA_BYTES: usize = 1 << 20;
const MOST_VISITED_BYTES: usize = 256 << 10;
const MOST_CACHE_BYTES: usize = 10 * MOST_DFA_BYTES;
/// Fewer caches that threads share are better than many too small for the fast engines.
const LEAST_CACHE_BYTES: usize = 64 << 10;

/// What a matcher may take.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// For each automaton.
    pub compiled_bytes: usize,
    /// For all caches. One PikeVM's comes on top if it takes more than half.
    pub caches_bytes: usize,
    pub threads: usize,
}

pub struct Matcher {
    finder: Option<meta::Regex>,
    one_pass: Option<onepass::DFA>,
    backtracker: BoundedBacktracker,
    /// The backtracker takes only texts that are shorter.
    backtracker_limit: usize,
    pike_vm: PikeVM,
    /// One for each thread, or fewer for a large pattern.
    caches: Vec<SharedCache>,
    memory_bytes: usize,
}

/// Aligned so that two threads' locks are not in one cache line.
#[derive(Default)]
#[repr(align(128))]
struct SharedCache(Mutex<Cache>);

/// Each part is made when it is first needed.
#[derive(Default)]
struct Cache {
    finder: Option<meta::Cache>,
    one_pass: Option<onepass::Cache>,
    backtracker: Option<backtrack::Cache>,
    pike_vm: Option<pikevm::Cache>,
}

impl Matcher {
    /// `None` if the NFA is too large.
    pub fn new(hir: &Hir, allowance: Allowance) -> Option<Matcher> {
        let Allowance { compiled_bytes, caches_bytes, threads } = allowance;
        let config = NFA::config().utf8(false).nfa_size_limit(Some(compiled_bytes));
        let nfa = thompson::Compiler::new().configure(config).build_from_hir(hir).ok()?;
        let (states, groups) = (nfa.states().len(), nfa.group_info().all_group_len());

        // The finder has a PikeVM too, for texts on which its DFAs give up.
        let needed = footprint::pike_vm_bytes(states, groups) + footprint::pike_vm_bytes(states, 1);
        let count = (caches_bytes / (needed + needed.max(LEAST_CACHE_BYTES))).clamp(1, threads);
        let each = caches_bytes / count;
        let optional = (each - needed.min(each / 2)).min(MOST_CACHE_BYTES);
        // The finder has up to three lazy DFAs, whose tables double as they grow.
        let (dfa_bytes, backtracking_bytes) = (optional / 8, optional / 4);
        let visited_bytes = (backtracking_bytes / 2).min(MOST_VISITED_BYTES);

        let mut prefixes = Extractor::new().extract(hir);
        prefixes.optimize_for_prefix_by_preference();
        let prefixes = prefixes.literals().unwrap_or_default();
        // A prefilter may be two DFAs with a state for each byte of the prefixes.
        let row_bytes = nfa.byte_classes().alphabet_len().next_power_of_two() * 4;
        let prefix_bytes: usize = prefixes.iter().map(|prefix| prefix.len()).sum();
        let may_prefilter = 2 * prefix_bytes * row_bytes <= compiled_bytes;
        let prefilter = may_prefilter.then(|| Prefilter::new(MatchKind::LeftmostFirst, prefixes));
        let prefilter = prefilter.flatten();

        let least_dfa_bytes = hybrid::dfa::Config::new()
            .unicode_word_boundary(true)
            .get_minimum_cache_capacity(&nfa)
            .ok()?;
        let is_word_list = hir.properties().is_alternation_literal();
        let finder = (least_dfa_bytes <= dfa_bytes || is_word_list).then(|| {
            let config = meta::Config::new()
                .utf8_empty(false)
                .which_captures(WhichCaptures::Implicit)
                .onepass(false)
                .backtrack(false)
                .auto_prefilter(may_prefilter)
                .nfa_size_limit(Some(compiled_bytes))
                .hybrid_cache_capacity(dfa_bytes.min(MOST_DFA_BYTES));
            meta::Builder::new().configure(config).build_from_hir(hir).ok()
        });
        let finder = finder.flatten();
        let one_pass = (groups > 1 || nfa.look_set_any().contains_word_unicode()).then(|| {
            let config = onepass::Config::new().size_limit(Some(compiled_bytes / 2));
            onepass::Builder::new().configure(config).build_from_nfa(nfa.clone()).ok()
        });
        let one_pass = one_pass.flatten();
        let config = backtrack::Config::new().visited_capacity(visited_bytes);
        let backtracker = BoundedBacktracker::builder()
            .configure(config.prefilter(prefilter.clone()))
            .build_from_nfa(nfa.clone())
            .ok()?;
        let stack_limit =
            footprint::longest_backtracked(&nfa, hir, backtracking_bytes - visited_bytes);

        let compiled = nfa.memory_usage()
            + prefilter.as_ref().map_or(0, Prefilter::memory_usage)
            + finder.as_ref().map_or(0, meta::Regex::memory_usage)
            + one_pass.as_ref().map_or(0, onepass::DFA::memory_usage);
        let config = PikeVM::config().prefilter(prefilter);
        Some(Matcher {
            finder,
            one_pass,
            backtracker_limit: stack_limit.min(backtracker.max_haystack_len()),
            backtracker,
            pike_vm: PikeVM::builder().configure(config).build_from_nfa(nfa).ok()?,
            caches: (0..count).map(|_| SharedCache::default()).collect(),
            // The allocator adds to each of an NFA's many small blocks.
            memory_bytes: compiled + compiled / 4 + count * (needed + optional),
        })
    }

    pub fn groups(&self) -> &GroupInfo {
        self.pike_vm.get_nfa().group_info()
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// Sets `captures` to the first match. Workers with consecutive numbers get different caches,
    /// as far as there are enough.
    pub fn search(&self, worker: usize, text: &[u8], captures: &mut Captures) {
        let cache = &mut *lock(&self.caches[worker % self.caches.len()].0);
        let (nfa, mut input) = (self.pike_vm.get_nfa(), Input::new(text));
        let mut one_pass = self.one_pass.as_ref().filter(|_| nfa.is_always_start_anchored());
        // No DFA can tell Unicode's word boundaries outside ASCII.
        let finder = self.finder.as_ref().filter(|_| {
            one_pass.is_none() && (!nfa.look_set_any().contains_word_unicode() || text.is_ascii())
        });
        if let Some(finder) = finder {
            let cache = cache.finder.get_or_insert_with(|| finder.create_cache());
            if captures.slots().len() == 2 {
                return finder.search_captures_with(cache, &input, captures);
            }
            let Some(found) = finder.search_with(cache, &input) else {
                return captures.clear();
            };
            input = input.span(found.span()).anchored(Anchored::Yes);
            one_pass = self.one_pass.as_ref();
        }
        if let Some(dfa) = one_pass {
            let cache = cache.one_pass.get_or_insert_with(|| dfa.create_cache());
            dfa.try_search(cache, &input, captures).expect("the search is anchored");
        } else if input.get_span().len() < self.backtracker_limit {
            let cache = cache.backtracker.get_or_insert_with(|| self.backtracker.create_cache());
            self.backtracker.try_search(cache, &input, captures).expect("the text is short enough");
        } else {
            let cache = cache.pike_vm.get_or_insert_with(|| self.pike_vm.create_cache());
            self.pike_vm.search(cache, &input, captures);
        }
    }
}
