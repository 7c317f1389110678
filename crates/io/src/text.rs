//! Users' bytes as text that is safe to show.

use std::fmt::Write;

/// Escapes control characters and invalid UTF-8, so that neither can steer a terminal.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    push_printable(&mut text, bytes);
    text
}

/// Appends what [`printable`] returns.
pub fn push_printable(text: &mut String, bytes: &[u8]) {
    // All characters that are escaped start with one of these.
    let is_doubtful = |byte: u8| (byte < b' ') | (byte == 0x7f) | (byte == 0xc2) | (byte == 0xe2);
    if !bytes.iter().fold(false, |any, &byte| any | is_doubtful(byte))
        && let Ok(plain) = str::from_utf8(bytes)
    {
        return text.push_str(plain);
    }
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let reorders_text =
                matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match character {
                '\t' | '\n' | '\r' => text.extend(character.escape_default()),
                _ if character.is_ascii_control() => push_hex(text, character as u8),
                _ if character.is_control() || reorders_text => {
                    text.extend(character.escape_unicode())
                }
                _ => text.push(character),
            }
        }
        chunk.invalid().iter().for_each(|&byte| push_hex(text, byte));
    }
}

/// The start of some text, for an error message.
pub fn excerpt(bytes: &[u8]) -> String {
    const SHOWN: usize = 60;
    let ellipsis = if bytes.len() > SHOWN { "..." } else { "" };
    printable(&bytes[..bytes.len().min(SHOWN)]) + ellipsis
}

fn push_hex(text: &mut String, byte: u8) {
    write!(text, "\\x{byte:02x}").expect("a string takes any text");
}

/// An input's name for a message.
pub fn shown_name(name: &[u8]) -> String {
    if name == b"-" { "standard input".into() } else { printable(name) }
}

/// A notice for each count that is not 0, with its words for one or for many.
pub fn count_notices<const N: usize>(
    counts: [(u64, &str, &str); N],
) -> impl Iterator<Item = String> {
    let counts = counts.into_iter().filter(|&(count, ..)| count > 0);
    counts.map(|(count, one, many)| format!("{count} {}", if count == 1 { one } else { many }))
}

pub const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_text_passes() {
        assert_eq!(printable("é\t\x1b[2J\u{9b}\u{202e}".as_bytes()), r"é\t\x1b[2J\u{9b}\u{202e}");
        assert_eq!(printable(b"caf\xe9"), r"caf\xe9");
    }
}
