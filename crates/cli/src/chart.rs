//! A ranking as a bar chart, fitted to the terminal.

use std::{env, io};

use console::{Style, measure_text_width, truncate_str};
use hashfold::{Ranking, Result, Stats};
use hashfold_io::text::printable;
use indicatif::HumanCount;

use crate::bar::bar;
use crate::destination::Destination;

/// Rows held back to find the chart's scale. A longer chart is scaled to the largest of all counts.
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
        // A key may be huge, so only its start is escaped: eight bytes a column are ample.
        let key = printable(&key[..key.len().min(8 * width)]);
        rows.push((truncate_str(&key, width, "…").into_owned(), count));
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
        // The key matters more than the bar, so the bar gets at most a third of what is left.
        if let bar_width @ 3.. = (self.width.saturating_sub(row.len()) / 3).min(WIDEST_BAR) {
            let bar = bar(count as f64 / self.largest.max(1) as f64, bar_width);
            row += &format!("{} ", self.style.apply_to(bar));
        }
        let room = self.width.saturating_sub(measure_text_width(&row)).max(1);
        row + &truncate_str(key, room, "…")
    }
}
