//! A ranking as a bar chart, fitted to the terminal.

use std::{env, io};

use console::{Style, measure_text_width, truncate_str};
use hashfold::{Ranking, Result, Stats};
use hashfold_io::text::push_printable;
use indicatif::HumanCount;

use crate::bar::bar;
use crate::destination::Destination;

/// Rows held back to find the chart's scale. A longer chart is scaled to the largest of all counts.
const HELD_ROWS: usize = 100;
const WRITE_BYTES: usize = 32 << 10;
const WIDEST: usize = 240;
const WIDEST_BAR: usize = 30;
const SHARE_WIDTH: usize = "100.0%".len();

struct Chart {
    width: usize,
    total: u128,
    largest: u64,
    style: Style,
    /// The last row's count, all that comes before its key, and the columns that are left.
    start: Option<(u64, String, usize)>,
    text: String,
}

pub fn draw(ranking: Ranking, output: &mut Destination<'_>) -> Result<Stats> {
    let asked_width = || env::var("COLUMNS").ok()?.parse().ok().filter(|&columns| columns > 0);
    let width = output.columns().or_else(asked_width).unwrap_or(80).min(WIDEST);
    let has_colour = output.is_terminal()
        && !console::is_dumb()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let style = Style::new().cyan().force_styling(has_colour);
    let (total, largest) = (ranking.total(), ranking.largest_count());
    let mut chart = Chart { width, total, largest, style, start: None, text: String::new() };

    let mut held = Some(Vec::<(Vec<u8>, u64)>::new());
    let stats = ranking.for_each(|key, count| {
        // A key may be huge, so only its start is escaped: eight bytes a column are ample.
        let key = &key[..key.len().min(8 * width)];
        if let Some(rows) = held.take_if(|rows| rows.len() == HELD_ROWS) {
            rows.iter().try_for_each(|(key, count)| chart.add_row(key, *count, output))?;
        }
        match &mut held {
            Some(rows) => rows.push((key.to_vec(), count)),
            None => chart.add_row(key, count, output)?,
        }
        Ok(())
    })?;
    if let Some(rows) = held {
        chart.largest = rows.iter().map(|&(_, count)| count).max().unwrap_or(0);
        rows.iter().try_for_each(|(key, count)| chart.add_row(key, *count, output))?;
    }
    output.write_unescaped(chart.text.as_bytes())?;
    Ok(stats)
}

impl Chart {
    fn add_row(&mut self, key: &[u8], count: u64, output: &mut Destination<'_>) -> io::Result<()> {
        // Most rows have the count of the one before.
        let (_, start, room) = match &self.start {
            Some(start) if start.0 == count => start,
            _ => self.start.insert(self.start_of_row(count)),
        };
        self.text.push_str(start);
        let key_start = self.text.len();
        push_printable(&mut self.text, key);
        fit(&mut self.text, key_start, *room);
        self.text.push('\n');
        if self.text.len() >= WRITE_BYTES {
            output.write_unescaped(self.text.as_bytes())?;
            self.text.clear();
        }
        Ok(())
    }

    fn start_of_row(&self, count: u64) -> (u64, String, usize) {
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
        (count, row, room)
    }
}

/// Cuts the text from `start` on to `columns`.
fn fit(text: &mut String, start: usize, columns: usize) {
    let key = &text[start..];
    // No character has more columns than bytes.
    if key.len() <= columns {
        return;
    }
    // Each of these takes one column: ASCII, and the Latin, Greek and Cyrillic letters.
    let is_narrow = |it: char| matches!(it, ' '..='~' | 'À'..='ɏ' | 'Α'..='ҁ');
    let (mut taken, mut kept) = (0, 0);
    for (at, character) in key.char_indices() {
        if !is_narrow(character) {
            let cut = truncate_str(key, columns, "…").into_owned();
            return text.replace_range(start.., &cut);
        }
        if taken == columns {
            return text.replace_range(start + kept.., "…");
        }
        (taken, kept) = (taken + 1, at);
    }
}
