use super::Piece;

/// The key and the count of a line of `count` or of `uniq -c`.
pub(super) fn split(data: &[u8], start: usize, end: usize) -> Option<[Piece; 2]> {
    let count_start = start + data[start..end].iter().position(|&byte| byte != b' ')?;
    let count_end =
        count_start + data[count_start..end].iter().position(|byte| !byte.is_ascii_digit())?;
    let is_split = count_end > count_start && matches!(data[count_end], b' ' | b'\t');
    is_split.then(|| [Piece::plain(count_end + 1, end), Piece::plain(count_start, count_end)])
}
