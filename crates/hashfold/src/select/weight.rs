//! The number that a record counts as.

use bstr::ByteSlice;
use hashfold_io::text::excerpt;

/// `None` unless it is a whole number that fits. A log writes `-` where it has no size.
#[inline]
pub(super) fn parse(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    text.parse().ok().or_else(|| match text.split_once('.') {
        // A column with gaps comes out of pandas as `10.0`. In `10.000` the dot may group digits.
        Some((whole, "0" | "00")) => whole.parse().ok(),
        _ => matches!(text, "" | "-").then_some(0),
    })
}

/// True if a weight that [`parse`] refuses is still a number, which the sum must not leave out.
pub(super) fn is_amount(text: &[u8]) -> bool {
    let is_foreign = |it: char| it.is_alphabetic() && !"eE".contains(it) || "\"/:".contains(it);
    text.iter().any(u8::is_ascii_digit) && !text.chars().any(is_foreign)
}

pub(super) fn describe(text: &[u8]) -> String {
    format!("the weight '{}' is not a whole number from 0 to {}", excerpt(text), u64::MAX)
}
