//! Forces each strategy, by the inputs and the budget that call for it.

use fastrand::Rng;
use hashfold::Matches;

use crate::check::Case;
use crate::model::*;
use crate::setup::{MIB, Setup, Source};
use crate::texts::*;
use Source::{File, Gzip, Pipe};

#[track_caller]
fn uses(strategy: &str, command: Command, case: &Case, memory: usize, sources: &[Source]) {
    let setup = Setup { sources: sources.to_vec(), ..Setup::plain(memory, File) };
    assert_eq!(case.check(command, &setup).strategy, strategy, "{command:?} {sources:?}");
}

#[test]
fn rankings() {
    let (rng, distinct) = (&mut Rng::with_seed(1), Case::lines(&[urls((0..50_000).chain(0..9))]));
    uses("sort", COUNT, &distinct, MIB, &[File]);
    uses("fold", COUNT, &distinct, MIB, &[Pipe]);
    uses("bloom+fold", DUPS, &distinct, MIB, &[File]);
    uses("fold", DUPS, &distinct, MIB, &[Pipe]);
    uses("bloom+fold", locate(2), &distinct, MIB, &[File]);
    uses("fold", locate(1), &distinct, MIB, &[File]);

    let skewed = Case::lines(&[skewed(rng, 100_000)]);
    uses("fold", COUNT, &skewed, MIB, &[File]);
    uses("heavy-hitters", top(10), &skewed, MIB, &[File]);
    uses("fold", top(10), &skewed, MIB, &[Pipe]);
    uses("counters", top(10), &Case::lines(&[flat(rng, 300_000, 600_000)]), 14 * MIB, &[File]);
    // No key stands out here, so the counters prove nothing.
    let mut twice: Vec<_> = (0..150_000).chain(0..150_000).collect();
    rng.shuffle(&mut twice);
    let even = Case::lines(&[urls(twice)]);
    uses("counters+fold", top(10), &even, 14 * MIB, &[File]);
}

#[test]
fn uniq() {
    let (small, large) = (Case::lines(&[urls(0..100)]), Case::lines(&[urls(0..50_000)]));
    uses("fold", UNIQ, &small, MIB, &[File]);
    uses("stream", UNIQ, &small, MIB, &[Pipe]);
    uses("stream", UNIQ, &small, 16 * MIB, &[Gzip]);
    uses("spool+fold", UNIQS[1], &small, MIB, &[Pipe]);
    uses("bloom+fold", UNIQ, &large, MIB, &[File]);
    uses("stream+bloom+fold", UNIQ, &large, MIB, &[Pipe]);
    uses("sort", SORT, &small, MIB, &[File]);
}

#[test]
fn set_operations() {
    let (small, large) = (urls((0..300).map(|number| number * 100)), urls(0..50_000));
    let (intersect, diff) = (Command::Intersect(Matches::First), Command::Diff(Matches::First));
    let cases = [[&large, &small], [&small, &large], [&large, &large]].map(|it| Case::lines(&it));
    let [against_small, against_large, alike] = &cases;
    uses("stream", intersect, against_small, MIB, &[Pipe, File]);
    uses("stream", intersect, against_small, MIB, &[File]);
    uses("bloom+stream", intersect, against_large, MIB, &[File]);
    uses("bloom+fold", intersect, alike, MIB, &[File]);
    uses("spool+bloom+fold", intersect, alike, MIB, &[Pipe]);
    uses("stream+bloom+fold", diff, against_small, MIB, &[Pipe, File]);
}
