//! A compiled pattern whose searches stay within an allowance, whatever the text and the threads.
//!
//! The finder, `regex_automata`'s meta engine, finds the match with literal searches and lazy DFAs.
//! It is not asked for the groups, as it does not limit their memory. They come from the fastest
//! engine that fits: a one-pass DFA, a backtracker, or else the PikeVM.

use std::sync::Mutex;

use hashfold_engine::lock;
use regex_automata::dfa::onepass;
use regex_automata::nfa::thompson::backtrack::{self, BoundedBacktracker};
use regex_automata::nfa::thompson::pikevm::{self, PikeVM};
use regex_automata::nfa::thompson::{self, NFA, WhichCaptures};
use regex_automata::util::captures::{Captures, GroupInfo};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::{Anchored, Input, MatchKind, meta};
use regex_syntax::hir::Hir;
use regex_syntax::hir::literal::Extractor;

use super::allowance::{Allowance, CacheSizes};
use super::footprint;

pub struct Matcher {
    finder: Option<meta::Regex>,
    /// It cannot search for a match's start, so it needs an anchored pattern or the finder.
    one_pass: Option<onepass::DFA>,
    has_groups: bool,
    backtracker: BoundedBacktracker,
    /// The backtracker takes only texts shorter than this.
    backtracker_limit: usize,
    pike_vm: PikeVM,
    /// Empty if there is room for each thread to have its own.
    shared_caches: Vec<SharedCache>,
    memory_bytes: usize,
}

/// Aligned so that two threads' locks are not in one cache line.
#[derive(Default)]
#[repr(align(128))]
struct SharedCache(Mutex<Cache>);

/// Each engine's cache is created on first use.
#[derive(Default)]
pub struct Cache {
    finder: Option<meta::Cache>,
    one_pass: Option<onepass::Cache>,
    backtracker: Option<backtrack::Cache>,
    pike_vm: Option<pikevm::Cache>,
}

impl Matcher {
    /// `None` if the NFA is too large.
    pub fn new(hir: &Hir, allowance: Allowance) -> Option<Matcher> {
        let compiled_bytes = allowance.compiled_bytes;
        let config = NFA::config().utf8(false).nfa_size_limit(Some(compiled_bytes));
        let nfa = thompson::Compiler::new().configure(config).build_from_hir(hir).ok()?;
        let sizes = CacheSizes::new(&nfa, hir, allowance);
        let is_anchored = nfa.is_always_start_anchored();
        let has_groups = nfa.group_info().all_group_len() > 1;

        let mut prefixes = Extractor::new().extract(hir);
        prefixes.optimize_for_prefix_by_preference();
        let prefixes = prefixes.literals().unwrap_or_default();
        let may_prefilter =
            !is_anchored && footprint::prefilter_bytes(&nfa, prefixes) <= compiled_bytes;
        let prefilter = may_prefilter.then(|| Prefilter::new(MatchKind::LeftmostFirst, prefixes));
        let prefilter = prefilter.flatten();

        let one_pass = (has_groups || nfa.look_set_any().contains_word_unicode()).then(|| {
            let config = onepass::Config::new().size_limit(Some(compiled_bytes / 2));
            onepass::Builder::new().configure(config).build_from_nfa(nfa.clone()).ok()
        });
        let one_pass = one_pass.flatten();
        // Without DFAs the meta engine is of use only for a list of words.
        let finder_helps = (sizes.dfa_bytes > 0 || hir.properties().is_alternation_literal())
            && !(is_anchored && has_groups && one_pass.is_some());
        let finder = finder_helps.then(|| {
            let config = meta::Config::new()
                .utf8_empty(false)
                .which_captures(WhichCaptures::Implicit)
                .onepass(false)
                .backtrack(sizes.finder_may_backtrack)
                .auto_prefilter(may_prefilter)
                .nfa_size_limit(Some(compiled_bytes))
                .hybrid_cache_capacity(sizes.dfa_bytes);
            meta::Builder::new().configure(config).build_from_hir(hir).ok()
        });
        let finder = finder.flatten();
        let one_pass = one_pass.filter(|_| is_anchored || finder.is_some());
        let config = backtrack::Config::new().visited_capacity(sizes.visited_bytes);
        let backtracker = BoundedBacktracker::builder()
            .configure(config.prefilter(prefilter.clone()))
            .build_from_nfa(nfa.clone())
            .ok()?;

        let compiled = nfa.memory_usage()
            + prefilter.as_ref().map_or(0, Prefilter::memory_usage)
            + finder.as_ref().map_or(0, meta::Regex::memory_usage)
            + one_pass.as_ref().map_or(0, onepass::DFA::memory_usage);
        let config = PikeVM::config().prefilter(prefilter);
        let shared = if sizes.count < allowance.threads { sizes.count } else { 0 };
        Some(Matcher {
            finder,
            one_pass,
            has_groups,
            backtracker_limit: sizes.longest_backtracked.min(backtracker.max_haystack_len()),
            backtracker,
            pike_vm: PikeVM::builder().configure(config).build_from_nfa(nfa).ok()?,
            shared_caches: (0..shared).map(|_| SharedCache::default()).collect(),
            // A quarter more for the allocator's overhead on an NFA's many small blocks.
            memory_bytes: compiled + compiled / 4 + sizes.total_bytes,
        })
    }

    pub fn groups(&self) -> &GroupInfo {
        self.pike_vm.get_nfa().group_info()
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// Sets `captures` to the first match.
    #[inline]
    pub fn search(&self, worker: usize, own: &mut Cache, text: &[u8], captures: &mut Captures) {
        self.with_cache(worker, own, |cache| self.search_with(cache, text, captures))
    }

    /// It may use `captures` to find out.
    #[inline]
    pub fn is_match(
        &self,
        worker: usize,
        own: &mut Cache,
        text: &[u8],
        captures: &mut Captures,
    ) -> bool {
        self.with_cache(worker, own, |cache| {
            let Some(finder) = &self.finder else {
                self.search_with(cache, text, captures);
                return captures.is_match();
            };
            let cache = cache.finder.get_or_insert_with(|| finder.create_cache());
            finder.search_half_with(cache, &Input::new(text).earliest(true)).is_some()
        })
    }

    /// Workers with consecutive numbers share caches evenly.
    #[inline(always)]
    fn with_cache<T>(
        &self,
        worker: usize,
        own: &mut Cache,
        search: impl FnOnce(&mut Cache) -> T,
    ) -> T {
        match &self.shared_caches[..] {
            [] => search(own),
            shared => search(&mut lock(&shared[worker % shared.len()].0)),
        }
    }

    fn search_with(&self, cache: &mut Cache, text: &[u8], captures: &mut Captures) {
        let mut input = Input::new(text);
        if let Some(finder) = &self.finder {
            let cache = cache.finder.get_or_insert_with(|| finder.create_cache());
            if !self.has_groups {
                return finder.search_captures_with(cache, &input, captures);
            }
            let Some(found) = finder.search_with(cache, &input) else {
                return captures.set_pattern(None);
            };
            input = input.span(found.span()).anchored(Anchored::Yes);
        }
        if let Some(dfa) = &self.one_pass {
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
