//! Types turn a part's text into bytes that compare as its value does, so that the engine still
//! compares nothing but bytes. No value's bytes start another's, so more may follow them.

mod float;
mod name;
mod number;
mod time;
mod version;

use hashfold_engine::keys::Padded;
use hashfold_engine::sort::Normalized;
use hashfold_io::text::excerpt;

pub(crate) use name::{Named, TYPE_NAMES};

/// No value of a type starts with this byte, nor with its complement.
const NO_VALUE: u8 = 0xff;
/// The bits of [`Order::encode`]'s `seen`.
pub(crate) const NUMBERS: u8 = 1;
pub(crate) const TIMES: u8 = 2;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Text,
    Number,
    Size,
    Version,
    /// With its `strptime` format, unless it is of a usual form.
    Time(Option<String>),
    Length,
    /// Whichever the text is.
    NumberOrTime,
    /// An order of GNU sort, in which any text has a place.
    Gnu(GnuType),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GnuType {
    Numeric,
    General,
    Human,
    Month,
    Version,
}

/// The bytes that count, as GNU's `-d` and `-i` say.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Considered {
    #[default]
    All,
    Dictionary,
    Printable,
}

/// How the texts of one part are ordered.
#[derive(Clone)]
pub(crate) struct Order {
    /// The part's name, for messages.
    pub name: String,
    pub kind: Type,
    pub descending: bool,
    /// True if the engine will reverse the bytes' order, in which no value must still come last.
    pub is_reversed: bool,
    /// The decimal mark.
    pub point: u8,
    pub considered: Considered,
    /// True if ASCII letters count as capitals.
    pub folds: bool,
}

/// Why a text is not of its type.
pub(crate) struct Misfit {
    pub problem: String,
    /// True if it is a value all the same, so that skipping its record would falsify the result.
    pub is_value: bool,
}

impl Order {
    pub fn new(name: &str, kind: Type) -> Order {
        Order {
            name: name.into(),
            kind,
            descending: false,
            is_reversed: false,
            point: b'.',
            considered: Considered::All,
            folds: false,
        }
    }

    /// True if a text must go through [`Order::prepare`] before it is encoded.
    #[inline(always)]
    pub fn changes_text(&self) -> bool {
        self.folds || self.considered != Considered::All
    }

    /// Folds and drops bytes in place, and returns how many are left.
    pub fn prepare(&self, text: &mut [u8]) -> usize {
        if self.folds {
            text.make_ascii_uppercase();
        }
        let counts = match self.considered {
            Considered::All => return text.len(),
            Considered::Dictionary => |byte: u8| byte.is_ascii_alphanumeric() || is_blank(byte),
            Considered::Printable => |byte: u8| (b' '..=b'~').contains(&byte),
        };
        (0..text.len()).fold(0, |kept, at| {
            text[kept] = text[at];
            kept + usize::from(counts(text[kept]))
        })
    }

    /// The most bytes that `text` is encoded in. The encoder may overwrite the padding after those.
    #[inline(always)]
    pub fn room(&self, text: &[u8]) -> usize {
        match self.kind {
            Type::Text if text.len() <= 256 => 2 * text.len() + 1,
            Type::Text => text.len() + text.iter().filter(|&&byte| byte < 2).count() + 1,
            Type::Version | Type::Gnu(GnuType::Version) => 4 * text.len() + 16,
            _ => text.len() / 2 + 32,
        }
    }

    /// Writes the value of `text` to the start of `target` and returns its length, or `None` if it
    /// has not this type. Where a number or a time will do, `seen` learns which it was.
    #[inline(always)]
    pub fn encode(&self, text: Padded<'_>, target: &mut [u8], seen: &mut u8) -> Option<usize> {
        let short = match self.kind {
            Type::Number | Type::Gnu(GnuType::Numeric | GnuType::General) => {
                number::encode_short(text, self.point)
            }
            Type::Time(None) => time::read_usual(text).map(time::encode),
            Type::NumberOrTime => match time::read_usual(text) {
                Some(instant) => Some(time::encode(instant)).inspect(|_| *seen |= TIMES),
                None => number::encode_short(text, self.point).inspect(|_| *seen |= NUMBERS),
            },
            _ => None,
        };
        let Some((bits, len)) = short else { return self.encode_any(text.bytes(), target, seen) };
        target[..16].copy_from_slice(&if self.descending { !bits } else { bits }.to_be_bytes());
        Some(len)
    }

    fn encode_any(&self, text: &[u8], target: &mut [u8], seen: &mut u8) -> Option<usize> {
        let trimmed = text.trim_ascii();
        let mut put_time = |instant| {
            let (bits, len) = time::encode(instant);
            target[..16].copy_from_slice(&bits.to_be_bytes());
            len
        };
        let len = match &self.kind {
            Type::Text => encode_text(text, target),
            Type::Gnu(GnuType::Numeric) => number::read_as_gnu(text).0.encode(target),
            Type::Gnu(GnuType::General) => float::encode(text, target),
            Type::Gnu(GnuType::Human) => number::encode_human(text, target),
            Type::Gnu(GnuType::Month) => put_number(time::month(text), target),
            Type::Gnu(GnuType::Version) => version::encode(text, target),
            _ if matches!(trimmed, b"" | b"-") => {
                target[0] = self.no_value();
                return Some(1);
            }
            Type::Number => number::read(trimmed, self.point)?.encode(target),
            Type::Size => number::encode_size(trimmed, self.point, target)?,
            Type::Version => version::encode(text, target),
            Type::Time(format) => put_time(time::read(trimmed, format.as_deref())?),
            Type::Length => put_number(text.len() as u64, target),
            Type::NumberOrTime => {
                let (kind, len) = match number::read(trimmed, self.point) {
                    Some(number) => (NUMBERS, number.encode(target)),
                    None => (TIMES, put_time(time::read(trimmed, None)?)),
                };
                *seen |= kind;
                len
            }
        };
        if self.descending {
            invert(&mut target[..len]);
        }
        Some(len)
    }

    fn no_value(&self) -> u8 {
        if self.is_reversed { !NO_VALUE } else { NO_VALUE }
    }

    /// True if `encoded` is the empty text, or no value.
    #[inline(always)]
    pub fn is_blank(&self, encoded: &[u8]) -> bool {
        encoded.len() == 1 && (self.kind == Type::Text || encoded[0] == self.no_value())
    }

    /// The bytes of a text that is not in a block.
    pub fn encoded(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut target = vec![0; self.room(text) + 16];
        let len = self.encode_any(text, &mut target, &mut 0)?;
        target.truncate(len);
        Some(target)
    }

    /// The bytes that a text of this length has as a [`Type::Length`].
    pub fn encoded_length(length: u64) -> Vec<u8> {
        Normalized::number(length, false).as_slice().into()
    }

    #[cold]
    pub fn misfit(&self, text: &[u8]) -> Misfit {
        let other_point = Order { point: self.point ^ b'.' ^ b',', ..self.clone() };
        let is_value = text.len() < 256 && other_point.encoded(text).is_some();
        let (what, remedy) = match &self.kind {
            _ if is_value && self.point == b'.' => {
                ("a number", "if its comma is the decimal mark, give `Job::decimal_comma`".into())
            }
            _ if is_value => (
                "a number",
                "if its point is the decimal mark, leave out `Job::decimal_comma`".into(),
            ),
            Type::Time(None) => {
                ("a time", format!("give its form, as in {}:time=%d.%m.%Y", self.name))
            }
            Type::Time(Some(format)) => ("a time", format!("check the form {format}")),
            Type::Size => ("a size such as 1.5G", String::new()),
            Type::NumberOrTime => (
                "a number or a time",
                format!("give its type, as in {0}:text or {0}:time=%d.%m.%Y", self.name),
            ),
            _ => ("a number", String::new()),
        };
        let separator = if remedy.is_empty() { "" } else { "; " };
        let problem =
            format!("'{}' in part {} is not {what}{separator}{remedy}", excerpt(text), self.name);
        Misfit { problem, is_value }
    }
}

/// A blank of GNU sort. A record has an LF only under `-z`.
#[inline(always)]
pub(crate) fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n')
}

fn after_blanks(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_blank(byte)).count()..]
}

/// A zero ends the text, and a one comes before each of its zeros and ones.
fn encode_text(text: &[u8], target: &mut [u8]) -> usize {
    let mut len = 0;
    if text.iter().fold(true, |all, &byte| all & (byte >= 2)) {
        target[..text.len()].copy_from_slice(text);
        len = text.len();
    } else {
        for &byte in text {
            target[len] = 1;
            len += usize::from(byte < 2);
            target[len] = byte;
            len += 1;
        }
    }
    target[len] = 0;
    len + 1
}

fn put_number(number: u64, target: &mut [u8]) -> usize {
    let number = Normalized::number(number, false);
    target[..number.as_slice().len()].copy_from_slice(number.as_slice());
    number.as_slice().len()
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

#[cfg(test)]
mod tests {
    use hashfold_engine::keys::PADDING;

    use super::*;

    fn encoded(order: &Order, text: &str) -> Option<Vec<u8>> {
        let padded = [text.as_bytes(), &[b'7'; PADDING]].concat();
        let mut target = vec![0xaa; order.room(text.as_bytes()) + PADDING];
        let len = order.encode(Padded::new(&padded, 0, text.len()), &mut target, &mut 0);
        let fast = len.map(|len| target[..len].to_vec());
        assert_eq!(fast, order.encoded(text.as_bytes()), "the two ways differ on '{text}'");
        fast
    }

    /// Commas and a space part the values, which ascend, and `=` the spellings of one.
    #[track_caller]
    fn ascend(order: Order, values: &str) {
        for descending in [false, true] {
            let (order, mut previous) = (Order { descending, ..order.clone() }, None::<Vec<u8>>);
            for value in values.split(", ") {
                let mut spellings = value.split('=').map(|it| encoded(&order, it).expect(it));
                let bytes = spellings.next().unwrap();
                assert!(spellings.all(|other| other == bytes), "{value}");
                assert!(order.kind == Type::Text || (1..NO_VALUE).contains(&bytes[0]), "{value}");
                if let Some(previous) = previous.replace(bytes.clone()) {
                    assert_eq!(previous > bytes, descending, "{value}");
                    assert!(!previous.starts_with(&bytes) && !bytes.starts_with(&previous));
                }
            }
        }
    }

    #[test]
    fn numbers_ascend_exactly() {
        ascend(
            Order::new("n", Type::Number),
            "-1e999999999999, -1e61, -1e59, -100=-1e2, -99.5, -3=-3.=-003.00, -0.5=-.5, -1e-40, \
             0=-0=+0.0=0e9, 1e-99999, 1e-32, 1e-31, 1e-5=0.00001, 0.1, 0.10000000000000000000001, \
             1= 1 =+1, 1.5, 10, 1234.5=1,234.50, 1234567=1,234,567, 123456789012345, \
             9007199254740992, 9007199254740993, 9e59, 1e60, 1e61",
        );
        ascend(
            Order { point: b',', ..Order::new("n", Type::Number) },
            "-1.234,56=-1234,56, 0,5=,5, 1,234, 999, 1.000=1000, 1.234.567",
        );
    }

    #[test]
    fn sizes_ascend_by_unit_and_then_by_number() {
        let sizes = "-1G, -2M, -5, 0=0K, 5=5B, 2000, 1k=1K=1 KB=1KiB, 2000K, 1.5M=1.5 mb, 1E, 1Y";
        ascend(Order::new("n", Type::Size), sizes);
    }

    #[test]
    fn versions_ascend() {
        let versions =
            "., .., .a, 0=00, 1.0~rc1, 1.0, 1.0a, 1.0+b, 1.2=1.02, 1.10, a-8.txt, a-8.2.txt";
        ascend(Order::new("n", Type::Version), versions);
    }

    #[test]
    fn times_ascend_by_their_instants() {
        ascend(
            Order::new("n", Type::Time(None)),
            "0001-01-01, 1969-12-31T23:59:59.5Z, 1970-01-01=1970-01=1970-01-01T01:00:00+01:00, \
             2000-10-10T20:55:36Z=[10/Oct/2000:13:55:36 -0700]=[10/Oct/2000:20:55:36=\
             2000-10-10 20:55:36=2000-10-10 20:55:36 UTC=2000-10-10 22:55:36 +0200=20001010T205536, \
             2024-02-29T10:00=2024-02-29T10:00:00.000Z=2024-02-29T04:30:00-05:30, \
             2024-02-29T10:00:00.000000001, 2024-02-29T10:00:00.1, 9999-12-31T23:59:59Z",
        );
        let with = |format: &str| Order::new("n", Type::Time(Some(format.into())));
        ascend(with("%d.%m.%Y"), "31.12.1999, 1.1.2000=01.01.2000, 2.1.2000");
        ascend(with("%b %d %H:%M:%S"), "Jan 31 23:00:00, Feb  1 10:00:00, Feb 29 00:00:00");
        ascend(with("%s"), "-5, 99, 1700000000");
        ascend(with("%I:%M %p"), "12:30 AM, 9:00 AM, 1:00 PM");
    }

    #[test]
    fn texts_ascend_as_their_bytes() {
        ascend(Order::new("n", Type::Text), ", \0, \0\0, \x01, \x01\0, \x02, a, a\0, a\t, ab, é");
    }

    #[test]
    fn other_text_does_not_fit() {
        for (kind, texts) in [
            (
                Type::Number,
                "x . + -- 1e 1e+ 1.2.3 1,234 1,23.5 0,123.5 NaN inf 0x10 1e99999999999999999999",
            ),
            (Type::Size, "K 1X 1KK 1Ki_"),
            (
                Type::Time(None),
                "x 2023-02-29 2023-02-29T10:00:00 2024-01-01T24:00:00 2024-01-01T10:00:00+ 10:00",
            ),
        ] {
            for text in texts.split(' ') {
                assert_eq!(encoded(&Order::new("n", kind.clone()), text), None, "{text}");
            }
        }
    }

    #[test]
    fn short_numbers_are_encoded_as_long_ones_are() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let text: String = (0..rng.usize(..18))
                .map(|_| rng.choice("00001199.,-:/é".chars().collect::<Vec<_>>()).unwrap())
                .collect();
            for kind in [Type::Number, Type::Gnu(GnuType::Numeric), Type::Gnu(GnuType::General)] {
                encoded(&Order::new("n", kind), &text);
            }
        }
    }

    #[test]
    fn usual_times_are_read_as_others_are() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let ends = ["", "Z", ".5", ".123456789Z", ".1234567891", "+01:30", ".25-23:59", "+2"];
            let mut text = format!("2024-02-28T19:30:50{}", rng.choice(ends).unwrap()).into_bytes();
            for _ in 0..rng.usize(..4) {
                let at = rng.usize(..text.len());
                text[at] = rng.choice(*b"0011234569 :-/").unwrap();
            }
            encoded(&Order::new("n", Type::Time(None)), str::from_utf8(&text).unwrap());
        }
    }
}
