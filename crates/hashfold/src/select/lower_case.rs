//! Lower-cases text, as `str::to_lowercase` does. Of text that is not UTF-8, only ASCII changes.

use std::sync::LazyLock;

use bstr::ByteSlice;
use hashfold_engine::keys::{CHUNK, bits_in_range};

/// The lower case of each letter of two bytes, by the 11 bits of its code. Zero where that depends
/// on the letter's place, or has another length.
static TWO_BYTES: LazyLock<Box<[[u8; 2]; 1 << 11]>> = LazyLock::new(|| {
    let lower = |code: usize| char::from_u32(code as u32).and_then(lower_case_in_place);
    Box::new(std::array::from_fn(|code| lower(code).map_or([0; 2], |(it, _)| [it[0], it[1]])))
});

/// Lower-cases the first `len` bytes of `padded`, which must be UTF-8. Returns false if some letter
/// needs [`lower_case_slowly`]; others may then have been changed.
#[inline(always)]
fn lower_case_quickly(padded: &mut [u8], len: usize) -> bool {
    let (table, mut is_done) = (&**TWO_BYTES, true);
    for at in (0..len).step_by(CHUNK) {
        let within = u64::MAX >> (CHUNK - (len - at).min(CHUNK));
        let mut pairs = bits_in_range(padded, at, 0xc3, 0xdf) & within;
        // The scripts of South and East Asia, which have no case, start with other bytes.
        let mut longer = (bits_in_range(padded, at, 0xe1, 0xe2)
            | bits_in_range(padded, at, 0xea, 0xea)
            | bits_in_range(padded, at, 0xef, 0xf0))
            & within;
        let chunk: &mut [u8; CHUNK + 4] = padded[at..].first_chunk_mut().expect("it is padded");
        while pairs != 0 {
            let letter = &mut chunk[pairs.trailing_zeros() as usize % CHUNK..][..2];
            let lower = table[usize::from(letter[0] & 31) << 6 | usize::from(letter[1] & 63)];
            if lower == [0; 2] {
                is_done = false;
            } else {
                letter.copy_from_slice(&lower);
            }
            pairs &= pairs - 1;
        }
        while longer != 0 {
            let rest = &mut chunk[longer.trailing_zeros() as usize % CHUNK..];
            match bstr::decode_utf8(&*rest).0.and_then(lower_case_in_place) {
                Some((lower, len)) => rest[..len].copy_from_slice(&lower[..len]),
                None => is_done = false,
            }
            longer &= longer - 1;
        }
    }
    is_done
}

/// Copies lines in lower case, and returns true, unless some need to be taken one by one.
#[inline(always)]
pub(super) fn copy_in_lower_case(lines: &[u8], padded: &mut [u8]) -> bool {
    padded.iter_mut().zip(lines).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
    lines.is_ascii() || is_utf8(lines) && lower_case_quickly(padded, lines.len())
}

/// Lower-cases the first `len` bytes of `padded`, but for the letters that would grow. Returns the
/// new length, and the bytes that [`grow`] is yet to add.
#[inline(always)]
pub(super) fn lower_case(padded: &mut [u8], len: usize) -> (usize, usize) {
    let text = &mut padded[..len];
    text.make_ascii_lowercase();
    if text.is_ascii() || !is_utf8(text) || lower_case_quickly(padded, len) {
        return (len, 0);
    }
    lower_case_slowly(&mut padded[..len])
}

fn is_utf8(text: &[u8]) -> bool {
    simdutf8::basic::from_utf8(text).is_ok()
}

fn lower_case_slowly(text: &mut [u8]) -> (usize, usize) {
    let (mut read, mut written, mut growth) = (0, 0, 0);
    while let (Some(letter), len) = bstr::decode_utf8(&text[read..]) {
        let ends_word = || {
            is_next_to_letter(text[..written].chars().rev())
                && !is_next_to_letter(text[read + len..].chars())
        };
        let (lower, lower_len) =
            lower_case_of(if letter == 'Σ' && ends_word() { 'ς' } else { letter });
        match lower_len <= len {
            true => text[written..written + lower_len].copy_from_slice(&lower[..lower_len]),
            false => text.copy_within(read..read + len, written),
        }
        growth += lower_len.saturating_sub(len);
        (read, written) = (read + len, written + lower_len.min(len));
    }
    (written, growth)
}

/// Lower-cases the letters that were left, into the last `growth` bytes of `text`.
pub(super) fn grow(text: &mut [u8], mut growth: usize) {
    let mut end = text.len() - growth;
    while growth > 0 {
        let (letter, len) = bstr::decode_last_utf8(&text[..end]);
        let (lower, lower_len) = lower_case_of(letter.expect("the text is UTF-8"));
        text[end + growth - lower_len..end + growth].copy_from_slice(&lower[..lower_len]);
        (end, growth) = (end - len, growth - (lower_len - len));
    }
}

/// As [`lower_case_of`], if that can replace the letter wherever it stands.
fn lower_case_in_place(letter: char) -> Option<([u8; 8], usize)> {
    Some(lower_case_of(letter)).filter(|&(_, len)| len == letter.len_utf8() && letter != 'Σ')
}

/// The bytes of a letter's lower case, and their number.
#[inline(always)]
fn lower_case_of(letter: char) -> ([u8; 8], usize) {
    let mut bytes = [0; 8];
    let len =
        letter.to_lowercase().fold(0, |len, it| len + it.encode_utf8(&mut bytes[len..]).len());
    (bytes, len)
}

/// True if a cased letter comes first, apart from the marks and punctuation that may lie within a
/// word. Unicode's rule for the final sigma has a longer list, of what Greek text does not use.
fn is_next_to_letter(mut characters: impl Iterator<Item = char>) -> bool {
    let is_within_word = |character: &char| {
        matches!(
            character,
            '\'' | '.' | ':' | '^' | '`' | '\u{ad}' | '·' | '\u{387}' | '’' | '\u{300}'..='\u{36f}'
        )
    };
    // A title-case letter, such as `ᾈ`, is neither lower nor upper case.
    let is_cased = |it: char| it.is_lowercase() || it.is_uppercase() || !it.to_lowercase().eq([it]);
    characters.find(|character| !is_within_word(character)).is_some_and(is_cased)
}

#[cfg(test)]
mod tests {
    use hashfold_engine::keys::PADDING;

    use super::*;

    #[test]
    fn every_letter_is_lowered_as_the_standard_library_does() {
        for letter in char::MIN..=char::MAX {
            let text = format!("{}{letter}Я", "A".repeat(letter as usize % 70));
            let mut padded = [text.as_bytes(), &[0xd0; PADDING]].concat();
            let (len, growth) = lower_case(&mut padded, text.len());
            grow(&mut padded[..len + growth], growth);
            assert_eq!(padded[..len + growth], *text.to_lowercase().as_bytes(), "{text}");
        }
    }
}
