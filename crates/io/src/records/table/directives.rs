//! The `#Fields` line of the W3C's extended log format, as IIS, CloudFront and Exchange write it,
//! and the `#fields` line of Zeek. The word itself names no column.

use bstr::ByteSlice;

use super::names::Names;

const MARKER: &[u8] = b"#fields";

/// The names that a line declares, and their separator.
pub(super) fn field_names(line: &[u8]) -> Option<(Names, u8)> {
    let (marker, rest) = line.split_at_checked(MARKER.len())?;
    let list = match rest {
        [b':' | b'\t', list @ ..] if marker.eq_ignore_ascii_case(MARKER) => list,
        _ => return None,
    };
    let list = list.trim_with(|character| character.is_whitespace() || character == '\0');
    let separator = *b"\t, ".iter().find(|separator| list.contains(separator)).unwrap_or(&b' ');
    let names = list.split(|&byte| byte == separator).filter(|name| !name.is_empty());
    Some((Names::new(names.map(<[u8]>::trim)), separator))
}
