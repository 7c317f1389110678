//! The order of GNU's `-g`, which rounds numbers to C's `long double` as x86 has it.
//!
//! Rounding keeps all numbers of up to 18 digits apart, so those are encoded as they are. Any other
//! is rounded, and then encoded as one decimal number that stands for the result.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::X87DoubleExtended as LongDouble;

use super::number::{Decimal, split_exponent, split_scientific, split_sign};

const EXACT_DIGITS: usize = 18;
const EXACT_EXPONENT: i64 = 4900;
/// No number halfway between two `long double`s has more digits, or is as far from 1.
const DECISIVE_DIGITS: usize = 12_000;
const DECISIVE_EXPONENT: i64 = 6000;

pub(super) fn encode(text: &[u8], target: &mut [u8]) -> usize {
    let is_space = |byte: &&u8| byte.is_ascii_whitespace() || **byte == 0x0b;
    let text = &text[text.iter().take_while(is_space).count()..];
    let (is_negative, unsigned) = split_sign(text);
    let starts =
        |word: &[u8]| unsigned.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
    let size = match split_scientific(text) {
        _ if starts(b"0x")
            && let Some(size) = hexadecimal(&unsigned[2..]) =>
        {
            size
        }
        Some((number, _)) if is_exact(number) => return number.encode(target),
        Some((number, _)) => rounded(number),
        None if starts(b"inf") => LongDouble::INFINITY,
        None => {
            // Text that is no number comes first, and then NaN.
            let rank = if starts(b"nan") { 1 + u8::from(is_negative) } else { 0 };
            target[..2].copy_from_slice(&[0, rank]);
            return 2;
        }
    };
    if size.is_infinite() {
        target[0] = if is_negative { 0x01 } else { 0xfe };
        return 1;
    }
    let text = in_decimal(size);
    let mut number = decimal(&text);
    number.is_negative = is_negative;
    number.encode(target)
}

fn is_exact(number: Decimal<'_>) -> bool {
    number.is_zero()
        || number.exponent.abs() < EXACT_EXPONENT && number.digits().nth(EXACT_DIGITS).is_none()
}

fn parse(text: &str) -> LongDouble {
    text.parse().expect("the text is a plain number")
}

fn decimal(text: &str) -> Decimal<'_> {
    split_scientific(text.as_bytes()).expect("the text is a plain number").0
}

fn rounded(number: Decimal<'_>) -> LongDouble {
    let mut digits = number.digits().map(|digit| char::from(b'0' + digit));
    let decisive: String = digits.by_ref().take(DECISIVE_DIGITS).collect();
    let more = if digits.next().is_some() { "1" } else { "" };
    let exponent = number.exponent.clamp(-DECISIVE_EXPONENT, DECISIVE_EXPONENT);
    parse(&format!("0.{decisive}{more}e{exponent}"))
}

/// The number that follows `0x`, if there is one.
fn hexadecimal(text: &[u8]) -> Option<LongDouble> {
    let digits_in = |text: &[u8]| text.iter().take_while(|it| it.is_ascii_hexdigit()).count();
    let whole = digits_in(text);
    let fraction = (text.get(whole) == Some(&b'.')).then(|| digits_in(&text[whole + 1..]));
    let (digits, rest) = text.split_at(whole + fraction.map_or(0, |digits| 1 + digits));
    let exponent = split_exponent(rest, b'p').0.clamp(-(1 << 30), 1 << 30);
    format!("0x{}p{exponent}", str::from_utf8(digits).ok()?).parse().ok()
}

/// The number of 18 digits that rounds to `size`, or else a longer one.
fn in_decimal(size: LongDouble) -> String {
    let long = format!("{size:.30}");
    let number = decimal(&long);
    let digits = number.digits().chain(std::iter::repeat(0)).take(EXACT_DIGITS + 1);
    let digits = (digits.fold(0, |all, digit| all * 10 + u128::from(digit)) + 5) / 10;
    let short = format!("{digits}e{}", number.exponent - EXACT_DIGITS as i64);
    if parse(&short) == size { short } else { long }
}
