//! Parts of XML Schema's lexical forms.

/// A number as XML Schema writes them: a sign, digits with or without a point, an exponent.
pub(super) struct Numeral<'a> {
    is_negative: bool,
    whole: &'a [u8],
    /// The digits after the point, if there is a point.
    pub fraction: Option<&'a [u8]>,
    pub has_exponent: bool,
}

impl<'a> Numeral<'a> {
    pub fn parse(mut text: &'a [u8]) -> Option<Numeral<'a>> {
        let is_negative = take_any(&mut text, b"+-") == Some(b'-');
        let whole = take_digits(&mut text);
        let fraction = take_any(&mut text, b".").map(|_| take_digits(&mut text));
        let exponent = take_any(&mut text, b"eE").map(|_| {
            take_any(&mut text, b"+-");
            take_digits(&mut text)
        });
        let has_digits = !whole.is_empty() || fraction.is_some_and(|digits| !digits.is_empty());
        let is_whole_text = text.is_empty() && exponent.is_none_or(|digits| !digits.is_empty());
        (has_digits && is_whole_text).then_some(Numeral {
            is_negative,
            whole,
            fraction,
            has_exponent: exponent.is_some(),
        })
    }

    /// The value of the whole digits followed by `fraction`, without a point, if it fits.
    pub fn unscaled(&self, fraction: &[u8]) -> Option<i64> {
        let sign = if self.is_negative { -1 } else { 1 };
        let mut digits = self.whole.iter().chain(fraction);
        digits.try_fold(0i64, |value, &digit| {
            value.checked_mul(10)?.checked_add(sign * i64::from(digit - b'0'))
        })
    }
}

pub(super) fn take_any(text: &mut &[u8], bytes: &[u8]) -> Option<u8> {
    text.first().filter(|first| bytes.contains(first))?;
    text.split_off_first().copied()
}

pub(super) fn take_digits<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    let digits;
    (digits, *text) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    digits
}

pub(super) fn strip(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t' | b'\r' | b'\n', rest @ ..]
    | [rest @ .., b' ' | b'\t' | b'\r' | b'\n'] = text
    {
        text = rest;
    }
    text
}
