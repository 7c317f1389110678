//! The horizontal bar that the chart and the progress line both draw.

/// A bar that fills `share` of `width` columns, to an eighth of one, with spaces for the rest.
pub fn bar(share: f64, width: usize) -> String {
    const EIGHTHS: [char; 9] = [' ', '▏', '▎', '▍', '▌', '▋', '▊', '▉', '█'];
    let eighths = (share * width as f64 * 8.0).ceil() as usize;
    (0..width).map(|column| EIGHTHS[eighths.saturating_sub(8 * column).min(8)]).collect()
}
