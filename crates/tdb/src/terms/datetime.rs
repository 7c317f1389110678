//! Dates and times inlined in an id. The fields are not normalised. From the top of the payload:
//! zone 7 bits, year 13, month 4, day 5, hour 5, minute 6, and milliseconds of the minute 16.

use super::lexical::{strip, take_any, take_digits};

const LAST_YEAR: i64 = 7999;
/// These collide with the codes of the zones -00:15 and -00:30.
const UTC: u64 = 0x7f;
const NO_ZONE: u64 = 0x7e;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum DateType {
    DateTime = 0x85,
    Stamp = 0x86,
    Date = 0x87,
}

/// The payload that Jena would inline, if any, and true if that keeps the value and the type.
pub(super) fn pack(lexical: &[u8], kind: DateType) -> Option<(u64, bool)> {
    let text = &mut strip(lexical);
    let year = year(text)?;
    let month = field(text, b'-', 12).filter(|&month| month > 0)?;
    let day = field(text, b'-', days_in(month, year)).filter(|&day| day > 0)?;
    let time = if kind == DateType::Date { 0 } else { time(text)? };
    let (zone, zone_collides) = match take_any(text, b"Z+-") {
        None => (NO_ZONE, false),
        Some(b'Z') => (UTC, false),
        Some(sign) => {
            let minutes = two_digits(text, 14)? * 60 + field(text, b':', 59)?;
            let quarters = (minutes <= 14 * 60 && minutes % 15 == 0).then_some(minutes / 15)?;
            let code = if sign == b'-' { quarters.wrapping_neg() & 0x7f } else { quarters };
            (code, code == UTC || code == NO_ZONE)
        }
    };
    // Jena looks only at a year's last nine digits.
    let stored_year = Some(year % 1_000_000_000)
        .filter(|year| text.is_empty() && (0..=LAST_YEAR).contains(year))?;
    let hides_offset = zone != UTC && lexical.last().is_some_and(u8::is_ascii_whitespace);
    let becomes_date_time = kind == DateType::Stamp && (zone == NO_ZONE || hides_offset);
    let payload = zone << 49 | (stored_year as u64) << 36 | month << 32 | day << 27 | time;
    Some((payload, stored_year == year && !zone_collides && !becomes_date_time))
}

fn year(text: &mut &[u8]) -> Option<i64> {
    let sign = if take_any(text, b"-").is_some() { -1 } else { 1 };
    let digits = Some(take_digits(text))
        .filter(|digits| digits.len() == 4 || digits.len() > 4 && digits[0] != b'0')?;
    let year = sign * str::from_utf8(digits).ok()?.parse::<i64>().ok()?;
    i32::try_from(year).ok().map(i64::from)
}

fn time(text: &mut &[u8]) -> Option<u64> {
    let (hour, minute, second) =
        (field(text, b'T', 24)?, field(text, b':', 59)?, field(text, b':', 59)?);
    let fraction = if take_any(text, b".").is_some() { take_digits(text) } else { b"0" };
    if fraction.is_empty() || fraction.iter().skip(3).any(|&digit| digit != b'0') {
        return None;
    }
    let thousandths = fraction
        .iter()
        .chain(b"00")
        .take(3)
        .fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
    let rest = minute << 16 | (second * 1000 + thousandths);
    (hour < 24 || rest == 0).then_some(hour << 22 | rest)
}

fn field(text: &mut &[u8], before: u8, most: u64) -> Option<u64> {
    take_any(text, &[before])?;
    two_digits(text, most)
}

fn two_digits(text: &mut &[u8], most: u64) -> Option<u64> {
    let &[tens, ones] = take_digits(text) else { return None };
    Some(u64::from(tens - b'0') * 10 + u64::from(ones - b'0')).filter(|&value| value <= most)
}

fn days_in(month: u64, year: i64) -> u64 {
    match month {
        2 => 28 + u64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}
