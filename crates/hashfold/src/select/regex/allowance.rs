//! Divides a matcher's memory among threads and engines.

use regex_automata::hybrid;
use regex_automata::nfa::thompson::{NFA, backtrack};
use regex_syntax::hir::Hir;

use super::footprint;

/// A larger lazy DFA is no faster, unless the pattern itself needs more.
const USUAL_DFA_BYTES: usize = 1 << 20;
/// A cache's size over one lazy DFA's. The finder has up to three DFAs, each of which takes about
/// 1.5 times what it reports. The remaining quarter is for backtracking.
const DFA_SHARE: usize = 6;
/// A few shared caches are better than many that are too small for the fast engines.
const LEAST_CACHE_BYTES: usize = 64 << 10;

/// A matcher's memory limits.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// For each automaton.
    pub compiled_bytes: usize,
    /// For all caches. A large pattern gets one cache, with its PikeVMs on top of half of this.
    pub caches_bytes: usize,
    pub threads: usize,
}

pub struct CacheSizes {
    pub count: usize,
    pub total_bytes: usize,
    /// For each lazy DFA, or 0 if there is no room for them.
    pub dfa_bytes: usize,
    pub visited_bytes: usize,
    pub longest_backtracked: usize,
    /// True if there is room for the finder's own backtracker, whose size is fixed.
    pub finder_may_backtrack: bool,
}

impl CacheSizes {
    pub fn new(nfa: &NFA, hir: &Hir, allowance: Allowance) -> CacheSizes {
        let (states, groups) = (nfa.states().len(), nfa.group_info().all_group_len());
        // The finder has a PikeVM too, for texts on which its DFAs give up.
        let needed = footprint::pike_vm_bytes(states, groups) + footprint::pike_vm_bytes(states, 1);
        let optional_in = |count: usize| {
            let each = allowance.caches_bytes / count;
            each - needed.min(each / 2)
        };
        // Unicode classes take about three times the states in reverse.
        let config = hybrid::dfa::Config::new().unicode_word_boundary(true);
        let least_dfa = config.get_minimum_cache_capacity(nfa).ok().map(|forward| 3 * forward);
        let least_dfa = least_dfa.filter(|bytes| DFA_SHARE * bytes <= optional_in(1));

        let wanted = least_dfa.map_or(needed, |bytes| DFA_SHARE * bytes).max(LEAST_CACHE_BYTES);
        let count = (allowance.caches_bytes / (needed + wanted)).clamp(1, allowance.threads);
        let optional = optional_in(count).min(wanted.max(DFA_SHARE * USUAL_DFA_BYTES));
        let (dfa_bytes, backtracking) = match least_dfa {
            Some(_) => (optional / DFA_SHARE, optional / 4),
            None => (0, optional),
        };

        let usual_visited = backtrack::Config::new().get_visited_capacity();
        let longest_in = |bytes: usize| footprint::longest_backtracked(nfa, hir, bytes);
        let finder_may_backtrack = longest_in((backtracking / 2).saturating_sub(usual_visited))
            > 8 * usual_visited / states;
        let backtracking = if finder_may_backtrack { backtracking / 2 } else { backtracking };
        let visited_bytes = (backtracking / 2).min(usual_visited);
        CacheSizes {
            count,
            total_bytes: count * (needed + optional),
            dfa_bytes,
            visited_bytes,
            longest_backtracked: longest_in(backtracking - visited_bytes),
            finder_may_backtrack,
        }
    }
}
