//! A ranking as a bar chart, fitted to the terminal.

use std::{env, io};

use console::{Style, measure_text_width, truncate_str};
use hashfold::{Ranking, Result, Stats};
use hashfold_io::text::printable;
use indicatif::HumanCount;

use crate::destination::Destination;

/// A chart of up to this many rows is scaled to them; a longer one to the largest of all counts.
const HELD_ROWS: usize = 100;
const WIDEST: usize = 240;
const WIDEST_BAR: usize = 30;
const SHARE_WIDTH: usize = "100.0%".len();

struct Chart {
    width: usize,
    total: u128,
    largest: u64,
    style: Style,
}

pub fn draw(ranking: Ranking, output: &mut Destination<'_>) -> Result<Stats> {
    let asked_width = || env::var("COLUMNS").ok()?.parse().ok().filter(|&columns| columns > 0);
    let width = output.columns().or_else(asked_width).unwrap_or(80).min(WIDEST);
    let has_colour = output.is_terminal()
        && !console::is_dumb()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let style = Style::new().cyan().force_styling(has_colour);
    let mut chart =
        Chart { width, total: ranking.total(), largest: ranking.largest_count(), style };

    let (mut rows, mut is_long) = (Vec::new(), false);
    let stats = ranking.for_each(|key, count| {
        if rows.len() == HELD_ROWS {
            is_long = true;
            chart.write(&mut rows, output)?;
        }
        // No character has more than four bytes, so this much fills the width.
        rows.push((
            truncate_str(&printable(&key[..key.len().min(8 * width)]), width, "…").into_owned(),
            count,
        ));
        Ok(())
    })?;
    if !is_long {
        chart.largest = rows.iter().map(|&(_, count)| count).max().unwrap_or(0);
    }
    chart.write(&mut rows, output)?;
    Ok(stats)
}

impl Chart {
    fn write(&self, rows: &mut Vec<(String, u64)>, output: &mut Destination<'_>) -> io::Result<()> {
        let text: String =
            rows.drain(..).map(|(key, count)| self.row(&key, count) + "\n").collect();
        output.write_unescaped(text.as_bytes())
    }

    fn row(&self, key: &str, count: u64) -> String {
        let count_width = HumanCount(self.largest).to_string().len();
        let share = match 100.0 * count as f64 / self.total.max(1) as f64 {
            ..0.05 if count > 0 => "<0.1%".to_owned(),
            percent => format!("{percent:.1}%"),
        };
        let mut row =
            format!("{:>count_width$} {share:>SHARE_WIDTH$} ", HumanCount(count).to_string());
        // The key matters more than the bar.
        if let bar_width @ 3.. = (self.width.saturating_sub(row.len()) / 3).min(WIDEST_BAR) {
            row += &format!(
                "{} ",
                self.style.apply_to(bar(count as f64 / self.largest.max(1) as f64, bar_width))
            );
        }
        let room = self.width.saturating_sub(measure_text_width(&row)).max(1);
        row + &truncate_str(key, room, "…")
    }
}

/// A bar that fills `share` of `width` columns, to an eighth of one, with spaces for the rest.
pub fn bar(share: f64, width: usize) -> String {
    const EIGHTHS: [char; 9] = [' ', '▏', '▎', '▍', '▌', '▋', '▊', '▉', '█'];
    let eighths = (share * width as f64 * 8.0).ceil() as usize;
    (0..width).map(|column| EIGHTHS[eighths.saturating_sub(8 * column).min(8)]).collect()
}
