//! Instants. A time without an offset is taken for UTC, so no locale or zone reaches the result.

use hashfold_engine::keys::Padded;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::after_blanks;

const EPOCH: Date = Date::constant(1970, 1, 1);
/// With this added, the seconds of any year from -9999 to 9999 are positive and have five bytes.
const SECONDS_BIAS: i64 = 0x60 << 32;
/// The forms of access logs, of Git and databases, and of a month.
const OTHER_FORMS: [&str; 5] =
    ["%d/%b/%Y:%T %z", "%d/%b/%Y:%T", "%F %T%.f %z", "%F %T%.f %:z", "%Y-%m"];
/// For a form without a year. It has a 29th of February.
const LEAP_YEAR: i16 = 2000;

/// Seconds since 1970, and nanoseconds after those.
pub(super) struct Instant(i64, u32);

impl Instant {
    fn of(time: DateTime, offset: Option<Offset>) -> Instant {
        let offset = SignedDuration::from_secs(offset.map_or(0, Offset::seconds).into());
        Instant::after_epoch(time.duration_since(EPOCH.into()) - offset)
    }

    fn after_epoch(time: SignedDuration) -> Instant {
        let nanos = time.subsec_nanos();
        Instant(time.as_secs() - i64::from(nanos < 0), nanos.rem_euclid(1_000_000_000) as u32)
    }
}

/// The seconds, and then a zero or four bytes of nanoseconds.
#[inline(always)]
pub(super) fn encode(Instant(seconds, nanos): Instant) -> (u128, usize) {
    let (nanos, len) = if nanos == 0 { (0, 6) } else { (nanos | 1 << 30, 9) };
    (((seconds + SECONDS_BIAS) as u128) << 88 | u128::from(nanos) << 56, len)
}

/// Reads `2024-05-01T10:00:00`, with any fraction and offset, several times as fast as jiff does.
#[inline(always)]
pub(super) fn read_usual(text: Padded<'_>) -> Option<Instant> {
    let (start, mut rest) = text.bytes().split_first_chunk::<19>()?;
    let [century, _, year, _, _, month, ..] = pairs(start.first_chunk()?, b"0000-00-")?;
    let [_, _, _, _, _, _, day, _] = pairs(start[2..].first_chunk()?, b"00-00-00")?;
    let [hour, _, _, minute, _, _, second, _] = pairs(start.last_chunk()?, b"00:00:00")?;
    if !matches!(start[10], b'T' | b' ') || hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let date =
        Date::new(i16::from(century) * 100 + i16::from(year), month as i8, day as i8).ok()?;
    let clock = (i64::from(hour) * 60 + i64::from(minute)) * 60 + i64::from(second);
    let mut nanos = 0;
    if let [b'.', fraction @ ..] = rest {
        let count = fraction.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let digits = fraction.get(..count).filter(|_| (1..=9).contains(&count))?;
        nanos = digits.iter().fold(0, |all, digit| all * 10 + u32::from(digit - b'0'));
        (nanos, rest) = (nanos * 10u32.pow(9 - count as u32), &fraction[count..]);
    }
    let offset = match *rest {
        [] | [b'Z'] => 0,
        [sign @ (b'+' | b'-'), a, b, c, d, e] => {
            let [hours, _, _, minutes, ..] = pairs(&[a, b, c, d, e, 0, 0, 0], b"00:00\0\0\0")?;
            let size =
                (hours < 24 && minutes < 60).then(|| i64::from(hours) * 60 + i64::from(minutes))?;
            if sign == b'+' { 60 * size } else { -60 * size }
        }
        _ => return None,
    };
    Some(Instant(date.duration_since(EPOCH).as_secs() + clock - offset, nanos))
}

/// If `text` has a digit for each zero of `form` and its other bytes, the number of two digits that
/// starts at each place.
#[inline(always)]
fn pairs(text: &[u8; 8], form: &[u8; 8]) -> Option<[u8; 8]> {
    let limits = u64::from_le_bytes(form.map(|byte| if byte == b'0' { 0x76 } else { 0x7f }));
    let digits = u64::from_le_bytes(*text) ^ u64::from_le_bytes(*form);
    let fits = (digits.wrapping_add(limits) | digits) & (u64::MAX / 255 * 0x80) == 0;
    fits.then(|| (digits * 10 + (digits >> 8)).to_le_bytes())
}

pub(super) fn read(text: &[u8], format: Option<&str>) -> Option<Instant> {
    if let Some(format) = format {
        return read_as(text, format);
    }
    let text = text.strip_suffix(b" UTC").unwrap_or(text);
    if text.get(..4).is_some_and(|year| !year.contains(&b'/'))
        && let Ok(pieces) = Pieces::parse(text)
    {
        let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        return Some(Instant::of(time, pieces.to_numeric_offset()));
    }
    // Blanks split the time of an access log, whose first field then has only the one bracket.
    let text = text.strip_prefix(b"[").map_or(text, |rest| rest.strip_suffix(b"]").unwrap_or(rest));
    // A shorter year would let `12-05` pass for a month.
    let has_year = text.split(|byte| !byte.is_ascii_digit()).take(6).any(|run| run.len() == 4);
    OTHER_FORMS.iter().filter(|_| has_year).find_map(|format| read_as(text, format))
}

/// What the format leaves out is the same for all texts.
fn read_as(text: &[u8], format: &str) -> Option<Instant> {
    let mut found = BrokenDownTime::parse(format, text).ok()?;
    if let Some(instant) = found.timestamp() {
        return Some(Instant::after_epoch(instant.as_duration()));
    }
    let weeks = [found.iso_week(), found.sunday_based_week(), found.monday_based_week()];
    if found.day_of_year().is_none() && weeks == [None; 3] {
        found.set_month(found.month().or(Some(1))).ok()?;
        found.set_day(found.day().or(Some(1))).ok()?;
    }
    if found.year().is_none() && found.iso_week_year().is_none() {
        found.set_year(Some(LEAP_YEAR)).ok()?;
        found.set_weekday(None);
    }
    if found.minute().is_some() {
        found.set_hour(found.hour().or(Some(0))).ok()?;
    }
    Some(Instant::of(found.to_datetime().ok()?, found.offset()))
}

/// The month that `text` starts with, from 1, as GNU's `-M` finds it. It is 0 if there is none.
pub(super) fn month(text: &[u8]) -> u64 {
    let start = after_blanks(text).get(..3).unwrap_or_default();
    let mut names = b"JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC".chunks(3);
    names.position(|name| name.eq_ignore_ascii_case(start)).map_or(0, |index| index as u64 + 1)
}
