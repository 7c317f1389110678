//! The order of GNU's `-V`, as the chapter "Version sort ordering" of its manual gives it.
//!
//! A name is its class, then its runs without a file's suffix, and then all its runs. A run of other
//! bytes than digits is their ranks and a bound. A run of digits is its length and those digits,
//! without leading zeros.

use super::put_number;

/// Ends a run. Only a tilde comes before it.
const BOUND: u8 = 2;

/// After the bound come the letters, and then all else.
static RANKS: [u8; 256] = {
    let (mut ranks, mut byte, mut letter, mut other) = ([0; 256], 0, BOUND, BOUND + 52);
    while byte < 256 {
        ranks[byte] = match byte as u8 {
            b'~' => BOUND - 1,
            b'0'..=b'9' => BOUND,
            b'A'..=b'Z' | b'a'..=b'z' => {
                letter += 1;
                letter
            }
            _ => {
                other += 1;
                other
            }
        };
        byte += 1;
    }
    ranks
};

pub(super) fn encode(text: &[u8], target: &mut [u8]) -> usize {
    target[0] = match text {
        b"" => 1,
        b"." => 2,
        b".." => 3,
        [b'.', ..] => 4,
        _ => 5,
    };
    let len = 1 + encode_runs(without_suffix(text), &mut target[1..]);
    len + encode_runs(text, &mut target[len..])
}

/// A suffix is any number of extensions such as `.tar`. As in coreutils 9.1, it may be the whole name.
fn without_suffix(mut text: &[u8]) -> &[u8] {
    let is_in_extension = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'~';
    while let Some(at) = text.iter().rposition(|byte| !is_in_extension(byte))
        && matches!(text[at..], [b'.', first, ..] if !first.is_ascii_digit())
    {
        text = &text[..at];
    }
    text
}

fn encode_runs(mut text: &[u8], target: &mut [u8]) -> usize {
    let mut len = 0;
    loop {
        for &byte in take_while(&mut text, |byte| !byte.is_ascii_digit()) {
            target[len] = RANKS[usize::from(byte)];
            len += 1;
        }
        target[len] = BOUND;
        take_while(&mut text, |byte| byte == b'0');
        let digits = take_while(&mut text, |byte| byte.is_ascii_digit());
        len += 1 + put_number(digits.len() as u64, &mut target[len + 1..]);
        target[len..][..digits.len()].copy_from_slice(digits);
        len += digits.len();
        if text.is_empty() {
            target[len] = BOUND;
            return len + 1;
        }
    }
}

fn take_while<'a>(text: &mut &'a [u8], belongs: impl Fn(u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().take_while(|&&byte| belongs(byte)).count());
    taken
}
