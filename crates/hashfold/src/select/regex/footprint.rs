//! The memory that a pattern will take, estimated before `regex_automata` allocates it.
//!
//! That crate can limit its automata, but not its parser, its prefilters or its stacks. The figures
//! here are upper estimates, which the tests of the resident size check.

use regex_automata::nfa::thompson::{NFA, State};
use regex_syntax::hir::literal::Literal;
use regex_syntax::hir::{Class, Hir, HirKind, Repetition};

/// A character's node in the syntax tree, and in each copy of its translation.
const PARSED_CHARACTER_BYTES: usize = 640;
/// A letter within a word, which becomes part of one literal, and then a state of a trie.
const PARSED_LETTER_BYTES: usize = 192;
/// The hundreds of ranges in a class such as `\w`.
const PARSED_CLASS_BYTES: usize = 24 << 10;
/// Folding the case of a class can add a range for each letter of Unicode.
const FOLDED_CLASS_BYTES: usize = 64 << 10;
/// The least size of a state while an NFA is built.
const STATE_BYTES: usize = 32;
/// The two states that a byte of a literal has while an NFA is built, and the link between them.
const LITERAL_BYTES: usize = 2 * STATE_BYTES + 8;

/// An upper bound on the parser's memory.
pub fn parsing_bytes(pattern: &str) -> usize {
    let folded = if ignores_case(pattern) { pattern.matches('[').count() } else { 0 };
    let letters = letters_in_words(pattern);
    (pattern.len() - letters) * PARSED_CHARACTER_BYTES
        + letters * PARSED_LETTER_BYTES
        + named_classes(pattern) * PARSED_CLASS_BYTES
        + folded * FOLDED_CLASS_BYTES
}

fn ignores_case(pattern: &str) -> bool {
    pattern.split("(?").skip(1).any(|group| {
        group
            .chars()
            .take_while(|&flag| flag.is_alphabetic() || flag == '-')
            .any(|flag| flag == 'i')
    })
}

/// A letter that may be folded, or be in a class, keeps a node of its own and is not counted.
fn letters_in_words(pattern: &str) -> usize {
    if ignores_case(pattern) || pattern.contains('[') {
        return 0;
    }
    let is_letter = u8::is_ascii_alphanumeric;
    let is_in_word = |pair: &&[u8]| (is_letter(&pair[0]) || pair[0] == b'|') && is_letter(&pair[1]);
    pattern.as_bytes().windows(2).filter(is_in_word).count()
}

fn named_classes(pattern: &str) -> usize {
    [r"\w", r"\W", r"\d", r"\D", r"\p", r"\P"]
        .iter()
        .map(|name| pattern.matches(name).count())
        .sum()
}

/// The likely size of the NFA of a pattern that is too long to parse, if it has no `{N}`.
pub fn unparsed_nfa_bytes(pattern: &str) -> usize {
    let wide_classes = pattern.matches(['.', '^', 'S']).count();
    let letters = letters_in_words(pattern);
    (pattern.len() - letters) * 4 * STATE_BYTES
        + letters * LITERAL_BYTES
        + wide_classes * 512
        + named_classes(pattern) * (32 << 10)
}

/// The likely size of an NFA that is too large to build.
pub fn nfa_bytes(hir: &Hir) -> usize {
    let own = match hir.kind() {
        HirKind::Literal(literal) => literal.0.len() * LITERAL_BYTES,
        HirKind::Class(Class::Unicode(class)) if !class.is_ascii() => {
            // One class is small enough to build. A state is a third larger until it is finished.
            let built =
                |hir| NFA::compiler().build_from_hir(hir).map_or(0, |nfa| nfa.memory_usage());
            built(hir).saturating_sub(built(&Hir::empty())) * 4 / 3
        }
        HirKind::Repetition(repetition) => {
            copies(repetition).saturating_mul(nfa_bytes(&repetition.sub))
        }
        kind => kind.subs().iter().map(nfa_bytes).fold(0, usize::saturating_add),
    };
    own.saturating_add(4 * STATE_BYTES)
}

/// How many copies of the repeated part the NFA has.
fn copies(repetition: &Repetition) -> usize {
    repetition.max.unwrap_or(repetition.min).max(1) as usize
}

/// A prefilter may be two DFAs with a state for each byte of the prefixes.
pub fn prefilter_bytes(nfa: &NFA, prefixes: &[Literal]) -> usize {
    let state_bytes = nfa.byte_classes().alphabet_len().next_power_of_two() * size_of::<u32>();
    2 * state_bytes * prefixes.iter().map(Literal::len).sum::<usize>()
}

/// The cache of a PikeVM: two tables with each state's slots, and a stack.
pub fn pike_vm_bytes(states: usize, groups: usize) -> usize {
    states.saturating_mul(2 * (2 * groups + 1) * size_of::<usize>() + 16)
}

/// As [`pike_vm_bytes`], for an NFA of which only the size is known.
pub fn likely_pike_vm_bytes(nfa_bytes: usize, groups: usize) -> usize {
    pike_vm_bytes(nfa_bytes / (2 * STATE_BYTES), groups)
}

/// The longest text for which a backtracker's stack stays within `bytes`.
///
/// The stack has a frame for each branch and group boundary on the current path. Only a loop can
/// pass the same ones again, and then at most once for each byte of the text.
pub fn longest_backtracked(nfa: &NFA, hir: &Hir, bytes: usize) -> usize {
    // While a vector doubles, it takes three times its length.
    const FRAME_BYTES: usize = 3 * 16;
    let frames = nfa.states().iter().map(|state| match state {
        State::Union { alternates } => alternates.len(),
        State::BinaryUnion { .. } | State::Capture { .. } => 1,
        _ => 0,
    });
    (bytes / FRAME_BYTES).saturating_sub(2 * frames.sum::<usize>()) / frames_of_a_loop(hir).max(1)
}

/// The most frames that any one loop can push at one position.
fn frames_of_a_loop(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Repetition(repetition) if repetition.max.is_none() => frames(hir),
        kind => kind.subs().iter().map(frames_of_a_loop).max().unwrap_or(0),
    }
}

fn frames(hir: &Hir) -> usize {
    let inner: usize = hir.kind().subs().iter().map(frames).sum();
    match hir.kind() {
        HirKind::Alternation(branches) => inner + 2 * branches.len(),
        HirKind::Capture(_) => inner + 2,
        HirKind::Repetition(repetition) => {
            let may_be_empty = repetition.sub.properties().minimum_len() == Some(0);
            copies(repetition) * (inner + 1) + usize::from(may_be_empty)
        }
        _ => inner,
    }
}
