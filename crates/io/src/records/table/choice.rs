//! Chooses among the candidates for a header.

use std::cmp::Reverse;

use super::candidates::{Candidate, Fit, RowSample};
use crate::text::{excerpt, printable};

/// How far below a title of one cell a header may be, if nothing else marks it as one.
const TITLE_ROWS: usize = 4;

/// How a later candidate fares against the best so far.
enum Rival {
    Loses,
    Wins,
    Ties,
}

/// Each row once, in order, under the separator that suits it best. The first wins a tie.
pub(super) fn by_line<'w>(rows: impl Iterator<Item = Candidate<'w>>) -> Vec<Candidate<'w>> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_cached_key(|row| {
        let merit = || (row.fit() >= Fit::NoRows, Reverse(row.stray_quotes()), row.cells);
        (row.start, Reverse((row.cells > 1).then(merit)))
    });
    rows.dedup_by_key(|row| row.start);
    rows
}

/// The header among `rows`. `is_unnamed` is true if no column's name has narrowed them down.
pub(super) fn choose<'w>(
    mut rows: Vec<Candidate<'w>>,
    is_unnamed: bool,
) -> Result<Option<Candidate<'w>>, String> {
    if rows.iter().any(|row| !row.is_comment) {
        rows.retain(|row| !row.is_comment || row.cells > 1 && row.fit() == Fit::Even);
    }
    let mut rows = rows.into_iter().filter(|row| !row.is_data(is_unnamed));
    let Some(mut best) = rows.next() else { return Ok(None) };
    for rival in rows {
        match compare(best, rival, is_unnamed) {
            Rival::Loses => {}
            Rival::Wins => best = rival,
            Rival::Ties => {
                let [first, second] = [best.line, rival.line];
                return Err(format!(
                    "line {first} and line {second} could each be a header; if tables were joined, \
                     give each as an input of its own, and otherwise name the header's line with \
                     `Job::header_line`, which passes over all above it"
                ));
            }
        }
    }
    Ok(Some(best))
}

fn compare(best: Candidate<'_>, rival: Candidate<'_>, is_unnamed: bool) -> Rival {
    // The rival may be a line within one of the quoted cells that `best` heads.
    let Some(between) = best.rows_until(rival) else { return Rival::Loses };
    let (is_wider, is_outgrown) = (rival.used > best.used, best.fit() == Fit::Wider);
    let heads_table = match rival.fit() {
        Fit::Even => true,
        Fit::NoRows => is_wider && rival.is_set_apart(),
        Fit::Narrower => is_wider && is_outgrown,
        Fit::Wider => false,
    };
    let is_marked = rival.is_set_apart() || rival.stands_out();
    let is_list_in_a_cell =
        rival.separator() != best.separator() && best.cells > 1 && best.fit() == Fit::Even;
    let looks_like_data = is_list_in_a_cell
        || rival.has_numbers() && !rival.is_set_apart() && best.used > 1
        || best.cells == 1 && !rival.stands_out() && between.len() >= TITLE_ROWS;
    if !heads_table || looks_like_data {
        return Rival::Loses;
    }
    // A header that comes again, in any order, is dealt with among the rows.
    let is_repeat = !is_wider && best.names().contains_all(rival.texts());
    if best.is_comment && !is_wider {
        let wins = is_repeat || best.is_remark && (!is_unnamed || rival.stands_out());
        return if wins { Rival::Wins } else { Rival::Loses };
    }
    if is_repeat || is_unnamed && !is_wider {
        return Rival::Loses;
    }
    // Rows that fit `best` may be its data, which must not be lost as titles.
    let has_own_rows = between.iter().any(|row| row.used > 1 && row.cells == best.cells);
    let is_lone_name = best.used == 1 && !is_unnamed;
    let is_better = is_outgrown && !is_unnamed || is_wider && (is_marked || is_lone_name);
    if is_better && !has_own_rows { Rival::Wins } else { Rival::Ties }
}

/// For a table without a header: a row of the usual width, under the separator that most rows have.
/// With `must_be_sure`, two such separators are an error.
pub(super) fn usual_row<'w>(
    samples: &'w [RowSample<'w>],
    must_be_sure: bool,
) -> Result<Option<Candidate<'w>>, String> {
    let rows: Vec<_> = samples.iter().filter_map(RowSample::median_row).collect();
    let divided = || rows.iter().filter(|row| row.cells > 1);
    let fewest = divided().map(|row| row.sample.stray_quotes()).min();
    let fitting = divided().filter(|row| Some(row.sample.stray_quotes()) == fewest).copied();
    Ok(only_separator(fitting.collect(), must_be_sure)?.or(rows.first().copied()))
}

fn only_separator(
    fitting: Vec<Candidate<'_>>,
    must_be_sure: bool,
) -> Result<Option<Candidate<'_>>, String> {
    // Cells seldom hold a tab.
    match (fitting.iter().find(|row| row.separator() == b'\t'), &fitting[..]) {
        (None, [one, other, ..]) if must_be_sure => {
            let [one, other] = [one, other].map(|row| char::from(row.separator()));
            Err(format!(
                "both '{one}' and '{other}' could separate its cells; name the right one with `Job::delimiter`"
            ))
        }
        (with_tabs, _) => Ok(with_tabs.or(fitting.first()).copied()),
    }
}

/// The same row as each separator splits it.
fn readings<'w>(
    row: Candidate<'w>,
    samples: &'w [RowSample<'w>],
) -> impl Iterator<Item = Candidate<'w>> {
    samples.iter().flat_map(RowSample::candidates).filter(move |other| other.start == row.start)
}

/// Picks the separator by the rows' widths. With `must_be_sure`, two that fit are an error.
pub(super) fn choose_separator<'w>(
    row: Candidate<'w>,
    samples: &'w [RowSample<'w>],
    must_be_sure: bool,
) -> Result<Candidate<'w>, String> {
    let fits = |other: &Candidate<'_>| {
        let width = other.row_width();
        other.cells > 1
            && other.stray_quotes() <= row.stray_quotes()
            && other.below().all(|below| below.cells == width)
    };
    Ok(only_separator(readings(row, samples).filter(fits).collect(), must_be_sure)?.unwrap_or(row))
}

/// Fails if the rows below a header suggest that its names are not above their columns.
pub(super) fn check_alignment(row: Candidate<'_>, samples: &[RowSample<'_>]) -> Result<(), String> {
    let (line, first) = (row.line, row.texts().next().unwrap_or_default());
    let is_marker = matches!(*first, [b'#' | b'%' | b'!' | b'/', ..] | [.., b':']);
    if is_marker && row.marks() == 0 && row.used == row.cells && row.heads_rows_of(row.cells - 1) {
        let first = excerpt(&first);
        return Err(format!(
            "the header has one cell more than the rows; if '{first}' names the first column, give \
             `Job::header_line` {line}, and otherwise take it out of the header"
        ));
    }
    let other = readings(row, samples).find(|it| it.cells == 1 && it.heads_rows_of(row.cells));
    match other.filter(|_| row.cells > 1 && row.heads_rows_of(1)) {
        Some(other) => {
            let [own, other] = [row, other].map(|it| printable(&[it.separator()]));
            Err(format!(
                "'{own}' separates the header's cells, and '{other}' those of the rows; mend the header"
            ))
        }
        None => Ok(()),
    }
}
