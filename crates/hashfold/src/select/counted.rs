use super::Span;

/// The key and the count of a line of `count` or of `uniq -c`.
pub(super) fn split(data: &[u8], start: usize, end: usize) -> Option<[Span; 2]> {
    let count_start = start + data[start..end].iter().position(|&byte| byte != b' ')?;
    let count_end =
        count_start + data[count_start..end].iter().position(|byte| !byte.is_ascii_digit())?;
    let is_split = count_end > count_start && matches!(data[count_end], b' ' | b'\t');
    is_split.then(|| [Span::plain(count_end + 1, end), Span::plain(count_start, count_end)])
}
