use std::fmt::{self, Display};
use std::str::FromStr;

const UNITS: &str = "KMGTP";

/// A number of bytes as `--memory` takes it: `512M`, `4G`, `1.5GiB`, in powers of 1024.
/// It displays rounded up, so that a budget that an error asks for is enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Size, String> {
        let text = text.to_ascii_uppercase();
        let (number, unit) = text
            .split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let power = match unit.trim_start().as_bytes() {
            [] | b"B" => Some(0),
            [letter] | [letter, b'B'] | [letter, b'I'] | [letter, b'I', b'B'] => {
                UNITS.bytes().position(|unit| unit == *letter).map(|index| index + 1)
            }
            _ => None,
        };
        let bytes = number
            .parse::<f64>()
            .ok()
            .zip(power)
            .map(|(number, power)| number * 1024f64.powi(power as i32));
        let bytes = bytes.filter(|&bytes| bytes < isize::MAX as f64);
        bytes
            .map(|bytes| Size(bytes as usize))
            .ok_or_else(|| "expected a size such as 512M, 4G or 1.5GiB".into())
    }
}

impl Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, letter) in UNITS.char_indices().rev() {
            let unit = 1u64 << (10 * (index + 1));
            let bytes = self.0 as u64;
            if bytes >= 10 * unit || bytes >= unit && bytes.is_multiple_of(unit) {
                return write!(formatter, "{}{letter}", bytes.div_ceil(unit));
            }
        }
        write!(formatter, "{}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_parse_in_powers_of_1024() {
        for (text, bytes) in [
            ("512M", 512 << 20),
            ("4g", 4 << 30),
            ("1.5GiB", 3 << 29),
            ("2 MB", 2 << 20),
            ("77", 77),
        ] {
            assert_eq!(text.parse(), Ok(Size(bytes)));
        }
        for text in ["", "M", "-1G", "1X", "1e3", "1.2.3G", "99999999P"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_displayed_size_is_never_smaller() {
        for bytes in [0, 1, 1 << 20, (1 << 20) + 1, (17 << 20) + 5, 1 << 40] {
            let shown: Size = Size(bytes).to_string().parse().unwrap();
            assert!(shown.0 >= bytes && shown.0 <= bytes + bytes / 10);
        }
    }
}
