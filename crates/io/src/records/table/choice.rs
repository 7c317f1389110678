//! Weighs the candidates for a header against each other and against their rows.

use std::cmp::Reverse;

use super::candidates::{Candidate, Fit, Window};
use crate::text::{excerpt, printable};

/// How far below a title of one cell a header may be that nothing else marks as one.
const TITLE_ROWS: usize = 4;

/// What a later candidate means for the best so far.
enum Rival {
    Loses,
    Wins,
    Ties,
}

/// Each row once, in order, under the separator that suits it best. Of equals, the first is taken.
pub(super) fn by_line<'w>(rows: impl Iterator<Item = Candidate<'w>>) -> Vec<Candidate<'w>> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_cached_key(|row| {
        let merit = || (row.fit() >= Fit::NoRows, Reverse(row.loose_quotes()), row.cells);
        (row.start, Reverse((row.cells > 1).then(merit)))
    });
    rows.dedup_by_key(|row| row.start);
    rows
}

/// The header among `rows`. With `is_unnamed`, no column's name has narrowed them down.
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
                    "line {first} and line {second} could each be the header; name the right one, \
                     as in --header-line {second}"
                ));
            }
        }
    }
    Ok(Some(best))
}

fn compare(best: Candidate<'_>, rival: Candidate<'_>, is_unnamed: bool) -> Rival {
    let is_wider = rival.used > best.used;
    let heads_table = match rival.fit() {
        Fit::Even => true,
        Fit::NoRows => is_wider,
        Fit::Narrower => is_wider && best.fit() == Fit::Wider,
        Fit::Wider => false,
    };
    let looks_like_data = rival.has_numbers() && !rival.is_set_apart() && best.used > 1
        || best.cells == 1 && !rival.stands_out() && rival.index > best.index + TITLE_ROWS;
    if !heads_table || looks_like_data {
        return Rival::Loses;
    }
    // A header that comes again, in any order, is dealt with among the rows.
    let is_repeat = !is_wider && best.names().contains_all(rival.texts());
    let is_marked = rival.is_set_apart() || rival.stands_out() || best.used == 1;
    if best.is_comment && !is_wider {
        let wins = is_repeat || best.is_remark && (!is_unnamed || rival.stands_out());
        return if wins { Rival::Wins } else { Rival::Loses };
    }
    if is_repeat || is_unnamed && !is_wider {
        Rival::Loses
    } else if best.fit() == Fit::Wider || is_wider && is_marked {
        Rival::Wins
    } else {
        Rival::Ties
    }
}

/// A row under each separator.
fn readings<'w>(
    row: Candidate<'w>,
    windows: &'w [Window<'w>],
) -> impl Iterator<Item = Candidate<'w>> {
    windows.iter().flat_map(Window::candidates).filter(move |other| other.start == row.start)
}

/// Where no name shows the separator, the rows must. With `must_be_sure`, two that fit are an error.
pub(super) fn settle_separator<'w>(
    row: Candidate<'w>,
    windows: &'w [Window<'w>],
    must_be_sure: bool,
) -> Result<Candidate<'w>, String> {
    let fits = |other: &Candidate<'_>| {
        let width = other.row_width();
        other.cells > 1
            && other.loose_quotes() <= row.loose_quotes()
            && other.below().all(|below| below.cells == width)
    };
    let fitting: Vec<_> = readings(row, windows).filter(fits).collect();
    // Cells seldom hold a tab.
    match (fitting.iter().find(|row| row.separator() == b'\t'), &fitting[..]) {
        (Some(only), _) | (None, [only]) => Ok(*only),
        (None, [one, other, ..]) if must_be_sure => {
            let [one, other] = [one, other].map(|row| char::from(row.separator()));
            Err(format!(
                "both '{one}' and '{other}' could separate its cells; name the right one with --delimiter"
            ))
        }
        _ => Ok(row),
    }
}

/// Fails if the rows below a header suggest that its names are not above their columns.
pub(super) fn check_alignment(row: Candidate<'_>, windows: &[Window<'_>]) -> Result<(), String> {
    let (line, first) = (row.line, row.texts().next().unwrap_or_default());
    let is_marker = matches!(*first, [b'#' | b'%' | b'!' | b'/', ..] | [.., b':']);
    if is_marker && row.marks() == 0 && row.used == row.cells && row.heads_rows_of(row.cells - 1) {
        let first = excerpt(&first);
        return Err(format!(
            "the header has one cell more than the rows; if '{first}' names the first column, give \
             --header-line {line}, and otherwise take it out of the header"
        ));
    }
    let other = readings(row, windows).find(|it| it.cells == 1 && it.heads_rows_of(row.cells));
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
