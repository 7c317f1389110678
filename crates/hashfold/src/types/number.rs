//! Decimal numbers of any length.
//!
//! A positive number is 0.DIGITS times a power of ten. Its bytes are that exponent, and then half a
//! byte for each digit, plus one, up to a half of zero. A negative one has them inverted.

use std::ops::RangeInclusive;

use hashfold_engine::keys::Padded;

use super::{after_blanks, invert};

const ZERO: u8 = 0x80;
/// These exponents are added to [`USUAL`]. Any other has eight bytes, after one of two marks.
const USUAL_EXPONENTS: RangeInclusive<i64> = -30..=60;
const USUAL: i64 = 0xa0;
const TINY: u8 = 0x81;
const HUGE: u8 = 0xfd;
const MOST_EXPONENT: i64 = 10i64.pow(18);
const UNITS: &[u8] = b"KMGTPEZY";

#[derive(Clone, Copy)]
pub(super) struct Decimal<'a> {
    pub is_negative: bool,
    /// From the first digit that is not zero to the last. Marks may stand among them.
    significand: &'a [u8],
    pub exponent: i64,
}

impl<'a> Decimal<'a> {
    /// `digits` may have marks, and the first `whole` digits come before the decimal one.
    fn new(is_negative: bool, digits: &'a [u8], whole: usize) -> Decimal<'a> {
        let counts = |byte: &u8| (b'1'..=b'9').contains(byte);
        let end = digits.iter().rposition(counts).map_or(0, |last| last + 1);
        let start = digits.iter().position(counts).unwrap_or(0);
        let zeros = digits[..start].iter().filter(|&&byte| byte == b'0').count();
        Decimal {
            is_negative,
            significand: &digits[start..end],
            exponent: whole as i64 - zeros as i64,
        }
    }

    pub fn digits(self) -> impl Iterator<Item = u8> + use<'a> {
        self.significand.iter().filter(|byte| byte.is_ascii_digit()).map(|byte| byte - b'0')
    }

    pub fn is_zero(self) -> bool {
        self.significand.is_empty()
    }

    pub fn encode(self, target: &mut [u8]) -> usize {
        let mut len = 1;
        if self.is_zero() {
            target[0] = ZERO;
            return len;
        } else if USUAL_EXPONENTS.contains(&self.exponent) {
            target[0] = (USUAL + self.exponent) as u8;
        } else {
            target[0] = if self.exponent < 0 { TINY } else { HUGE };
            target[1..9].copy_from_slice(&(self.exponent ^ i64::MIN).to_be_bytes());
            len = 9;
        }
        let mut halves = self.digits().map(|digit| digit + 1);
        loop {
            let [high, low] = [halves.next(), halves.next()].map(Option::unwrap_or_default);
            target[len] = high << 4 | low;
            len += 1;
            if low == 0 {
                break;
            }
        }
        if self.is_negative {
            invert(&mut target[..len]);
        }
        len
    }
}

/// The bytes and the length of a plain number of up to 15 characters, found without a loop.
#[inline(always)]
pub(super) fn encode_short(text: Padded<'_>, point: u8) -> Option<(u128, usize)> {
    const ONES: u128 = u128::MAX / 255;
    let first_bytes = |count: usize| !(u128::MAX >> (8 * count));
    let is_negative = !text.is_empty() & (text.padded()[0] == b'-');
    let text = text.skip(usize::from(is_negative));
    let len = Some(text.len()).filter(|len| (1..16).contains(len))?;
    let digits = (u128::from_be_bytes(text.window::<1>()[0]) ^ (ONES * 0x30)) & first_bytes(len);
    let others = (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80);
    let whole = (others.leading_zeros() as usize / 8).min(len);
    let has_point = (others & others.wrapping_sub(1) == 0) & (text.padded()[whole] == point);
    if !((others == 0) | has_point & (len > 1)) {
        return None;
    }
    let digits = digits & first_bytes(whole) | digits << 8 & !first_bytes(whole);
    if digits == 0 {
        return Some((u128::from(ZERO) << 120, 1));
    }
    let zeros = digits.leading_zeros() as usize / 8;
    let count = 16 - zeros - digits.trailing_zeros() as usize / 8;
    let digits = (digits << (8 * zeros)) + (ONES & first_bytes(count));
    let pack = |mut bytes: u64| {
        bytes = (bytes | bytes >> 4) & 0x00ff_00ff_00ff_00ff;
        bytes = (bytes | bytes >> 8) & 0x0000_ffff_0000_ffff;
        u128::from((bytes | bytes >> 16) as u32)
    };
    let head = (USUAL as usize + whole - zeros) as u128;
    let bits = head << 120 | pack((digits >> 64) as u64) << 88 | pack(digits as u64) << 56;
    Some((bits ^ u128::from(is_negative).wrapping_neg(), count / 2 + 2))
}

fn leading_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

pub(super) fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'+' | b'-'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

/// The exponent that follows `letter` at the start of `text`, or 0, and the rest. It saturates.
pub(super) fn split_exponent(text: &[u8], letter: u8) -> (i64, &[u8]) {
    let (is_negative, rest) = split_sign(text.get(1..).unwrap_or_default());
    let (digits, rest) = rest.split_at(leading_digits(rest));
    if digits.is_empty() || text[0].to_ascii_lowercase() != letter {
        return (0, text);
    }
    let add = |all: i64, digit: &u8| (all.min(MOST_EXPONENT / 5) * 10) + i64::from(digit - b'0');
    let size = digits.iter().fold(0, add);
    (if is_negative { -size } else { size }, rest)
}

/// The digits at the start of `text`, with any decimal mark, and the rest. The first `whole` bytes
/// are known to come before that mark, and to have `marks` others.
fn split_digits(
    is_negative: bool,
    text: &[u8],
    (whole, marks): (usize, usize),
    point: u8,
) -> (Option<Decimal<'_>>, &[u8]) {
    let has_point = text.get(whole) == Some(&point);
    let fraction = if has_point { leading_digits(&text[whole + 1..]) } else { 0 };
    let (digits, rest) = text.split_at(whole + usize::from(has_point) + fraction);
    ((whole + fraction > 0).then(|| Decimal::new(is_negative, digits, whole - marks)), rest)
}

/// The number at the start of `text`, as C has it, and the rest.
pub(super) fn split_scientific(text: &[u8]) -> Option<(Decimal<'_>, &[u8])> {
    let (is_negative, text) = split_sign(text);
    with_exponent(split_digits(is_negative, text, (leading_digits(text), 0), b'.'))
}

fn with_exponent<'a>(
    (number, rest): (Option<Decimal<'a>>, &'a [u8]),
) -> Option<(Decimal<'a>, &'a [u8])> {
    let (number, (exponent, rest)) = (number?, split_exponent(rest, b'e'));
    Some((Decimal { exponent: number.exponent + exponent, ..number }, rest))
}

/// The number at the start of `text`, whose digits may be in groups of three, and the rest.
fn split_grouped(text: &[u8], point: u8) -> Option<(Decimal<'_>, &[u8])> {
    let ((is_negative, text), mark) = (split_sign(text), point ^ b'.' ^ b',');
    let (mut whole, mut marks) = (leading_digits(text), 0);
    if (1..=3).contains(&whole) && text[0] != b'0' {
        while text.get(whole) == Some(&mark) && leading_digits(&text[whole + 1..]) == 3 {
            (whole, marks) = (whole + 4, marks + 1);
        }
    }
    // Unless the user has said which the decimal mark is, the comma in `1,234` may be it.
    if marks == 1 && point == b'.' && text.get(whole) != Some(&point) {
        return None;
    }
    let number = with_exponent(split_digits(is_negative, text, (whole, marks), point));
    number.filter(|(number, _)| number.exponent.abs() <= MOST_EXPONENT)
}

pub(super) fn read(text: &[u8], point: u8) -> Option<Decimal<'_>> {
    split_grouped(text, point).filter(|(_, rest)| rest.is_empty()).map(|(number, _)| number)
}

/// The number at the start of `text` as GNU's `-n` sees it, which is 0 if there is none, and the rest.
pub(super) fn read_as_gnu(text: &[u8]) -> (Decimal<'_>, &[u8]) {
    let text = after_blanks(text);
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let (number, rest) =
        split_digits(digits.len() < text.len(), digits, (leading_digits(digits), 0), b'.');
    (number.unwrap_or(Decimal::new(false, &[], 0)), rest)
}

fn power_of(unit: u8) -> Option<u8> {
    UNITS.iter().position(|&known| known == unit).map(|index| index as u8 + 1)
}

/// The sign and the unit come first, and only then the number.
fn encode_with_unit(number: Decimal<'_>, power: u8, target: &mut [u8]) -> usize {
    let power = if number.is_zero() { 0 } else { power };
    target[0] = if number.is_negative { ZERO - power } else { ZERO + power };
    1 + number.encode(&mut target[1..])
}

pub(super) fn encode_human(text: &[u8], target: &mut [u8]) -> usize {
    let (number, rest) = read_as_gnu(text);
    let power = rest.first().and_then(|&unit| power_of(if unit == b'k' { b'K' } else { unit }));
    encode_with_unit(number, power.unwrap_or(0), target)
}

pub(super) fn encode_size(text: &[u8], point: u8, target: &mut [u8]) -> Option<usize> {
    let (number, unit) = split_grouped(text, point)?;
    let power = match unit.trim_ascii_start() {
        [] | [b'B' | b'b'] => 0,
        [unit] | [unit, b'B' | b'b' | b'i'] | [unit, b'i', b'B'] => {
            power_of(unit.to_ascii_uppercase())?
        }
        _ => return None,
    };
    Some(encode_with_unit(number, power, target))
}
