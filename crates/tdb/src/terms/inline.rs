//! Literals that fit in an id. Jena inlines a query's constants and then looks no further, so it
//! finds a literal only if the same decision was made here.

use std::ops::RangeInclusive;

use super::XSD;
use super::datetime::{self, DateType};
use super::lexical::{Numeral, strip};
use crate::Jena;

const DECIMAL: u8 = 0x82;
const FLOAT: u8 = 0x83;
const BOOLEAN: u8 = 0x88;
const LONGEST_INTEGER: usize = 19;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Inlining {
    Inlined(u64),
    InTable,
    /// Jena's own loader would change its value or its type, so it goes in the term file instead.
    KeptExact,
}

pub fn judge(lexical: &[u8], datatype: &[u8], jena: Jena) -> Inlining {
    let Some(name) = datatype.strip_prefix(XSD) else { return Inlining::InTable };
    let text = strip(lexical);
    let id = match name {
        b"decimal" => decimal(text, jena),
        b"double" => floating::<f64>(text, jena).and_then(double),
        b"float" => floating::<f32>(text, jena).map(|value| tagged(FLOAT, value.to_bits().into())),
        b"boolean" => match text {
            b"true" | b"1" => Some(tagged(BOOLEAN, 1)),
            b"false" | b"0" => Some(tagged(BOOLEAN, 0)),
            _ => None,
        },
        b"dateTime" => return date_time(lexical, DateType::DateTime),
        b"dateTimeStamp" => return date_time(lexical, DateType::Stamp),
        b"date" => return date_time(lexical, DateType::Date),
        _ => {
            return integer_type(name)
                .map_or(Inlining::InTable, |(tag, range)| integer(lexical, name, tag, range));
        }
    };
    id.map_or(Inlining::InTable, Inlining::Inlined)
}

fn tagged(tag: u8, payload: u64) -> u64 {
    u64::from(tag) << 56 | payload & ((1 << 56) - 1)
}

fn date_time(lexical: &[u8], kind: DateType) -> Inlining {
    match datetime::pack(lexical, kind) {
        Some((payload, true)) => Inlining::Inlined(tagged(kind as u8, payload)),
        Some((_, false)) => Inlining::KeptExact,
        None => Inlining::InTable,
    }
}

fn integer_type(name: &[u8]) -> Option<(u8, RangeInclusive<i64>)> {
    let (least, most) = (-(1 << 55), (1 << 55) - 1);
    Some(match name {
        b"integer" => (0x81, least..=most),
        b"positiveInteger" => (0x8a, 1..=most),
        b"negativeInteger" => (0x8b, least..=-1),
        b"nonNegativeInteger" => (0x8c, 0..=most),
        b"nonPositiveInteger" => (0x8d, least..=0),
        b"long" => (0x8e, least..=most),
        b"int" => (0x8f, i32::MIN.into()..=i32::MAX.into()),
        b"short" => (0x90, i16::MIN.into()..=i16::MAX.into()),
        b"byte" => (0x91, i8::MIN.into()..=i8::MAX.into()),
        b"unsignedLong" => (0x92, 0..=most),
        b"unsignedInt" => (0x93, 0..=u32::MAX.into()),
        b"unsignedShort" => (0x94, 0..=u16::MAX.into()),
        b"unsignedByte" => (0x95, 0..=u8::MAX.into()),
        _ => return None,
    })
}

fn integer(lexical: &[u8], name: &[u8], tag: u8, range: RangeInclusive<i64>) -> Inlining {
    let Some(numeral) = Numeral::parse(strip(lexical))
        .filter(|numeral| numeral.fraction.is_none() && !numeral.has_exponent)
    else {
        return Inlining::InTable;
    };
    match numeral.unscaled(b"") {
        Some(value) if lexical.len() <= LONGEST_INTEGER && range.contains(&value) => {
            Inlining::Inlined(tagged(tag, value as u64))
        }
        None if name == b"integer" => Inlining::KeptExact,
        _ => Inlining::InTable,
    }
}

fn decimal(text: &[u8], jena: Jena) -> Option<u64> {
    let numeral = Numeral::parse(text).filter(|numeral| !numeral.has_exponent)?;
    let mut fraction = numeral.fraction.unwrap_or_default();
    if jena.normalises_decimals() {
        fraction = fraction
            .iter()
            .rposition(|&digit| digit != b'0')
            .map_or(b"0", |last| &fraction[..=last]);
    }
    let unscaled =
        numeral.unscaled(fraction).filter(|unscaled| (-(1 << 47)..1 << 47).contains(unscaled))?;
    (fraction.len() <= 127)
        .then(|| tagged(DECIMAL, (fraction.len() as u64) << 48 | unscaled as u64 & ((1 << 48) - 1)))
}

fn floating<F: std::str::FromStr>(text: &[u8], jena: Jena) -> Option<F> {
    let is_special =
        matches!(text, b"INF" | b"-INF" | b"NaN") || text == b"+INF" && jena.reads_plus_inf();
    str::from_utf8(text).ok().filter(|_| is_special || Numeral::parse(text).is_some())?.parse().ok()
}

/// A double keeps its sign and fraction, and two bits of its exponent make way for the tag.
fn double(value: f64) -> Option<u64> {
    let bits = value.to_bits();
    let exponent = match bits >> 52 & 0x7ff {
        0 => 0,
        usual @ 769..=1278 => usual - 768,
        0x7ff => 0x1ff,
        _ => return None,
    };
    Some(0b11 << 62 | bits >> 63 << 61 | exponent << 52 | bits & ((1 << 52) - 1))
}
