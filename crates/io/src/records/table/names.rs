//! The names in a header.

use bstr::ByteSlice;

use crate::text::excerpt;

const NAMES_LISTED: usize = 40;

/// Names are kept end to end, each before a NUL, since a header may have a great many.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Names {
    as_written: Vec<u8>,
    /// Without case, surrounding space, or the `#` that VCF and NumPy put before the first.
    loose: Vec<u8>,
    /// A bit for the [`signature`] of each name, in its usual spellings.
    signatures: [u64; 32],
}

/// A bit's word and place, which are the same for texts that differ only in ASCII case.
#[inline(always)]
fn signature(padded: &[u8], start: usize, end: usize) -> (usize, usize) {
    let [first, last] = [start, end.saturating_sub(1)].map(|at| usize::from(padded[at] & 31));
    (first, (last + end - start) % 64)
}

fn bare(place: usize, name: &[u8]) -> &[u8] {
    if place == 0 { name.trim_start_with(|character| character == '#') } else { name }.trim()
}

/// The place of the one name that is `column`: exactly, or else apart from case and space.
pub(super) fn place_of<N: AsRef<[u8]>>(
    names: impl Iterator<Item = N> + Clone,
    column: &str,
) -> Result<Option<usize>, String> {
    type Spell = fn(usize, &[u8]) -> Vec<u8>;
    let spellings: [Spell; 3] = [
        |_, name| name.to_vec(),
        |_, name| name.trim().to_lowercase(),
        |place, name| bare(place, name).to_lowercase(),
    ];
    for spelling in spellings {
        let wanted = spelling(usize::MAX, column.as_bytes());
        let mut places = (names.clone().enumerate()).filter_map(|(place, name)| {
            (spelling(place, name.as_ref()) == wanted).then_some(place)
        });
        match (places.next(), places.next()) {
            (Some(first), Some(second)) => {
                let (first, second) = (first + 1, second + 1);
                return Err(format!(
                    "columns {first} and {second} are both named '{column}'; pick one by its number, as in --csv --field {first}"
                ));
            }
            (Some(only), None) => return Ok(Some(only)),
            _ => {}
        }
    }
    Ok(None)
}

impl Names {
    pub fn new(names: impl Iterator<Item = impl AsRef<[u8]>>) -> Names {
        let mut all = Names::default();
        for (place, name) in names.enumerate() {
            let name = name.as_ref().replace([0], " ");
            let (spaced, quoted) =
                ([b" ", bare(place, &name)].concat(), name.replace("\"", "\"\""));
            for spelling in
                [&name[..], &quoted, &spaced, &spaced[1..]].into_iter().filter(|it| !it.is_empty())
            {
                let (word, bit) = signature(spelling, 0, spelling.len());
                all.signatures[word] |= 1 << bit;
            }
            all.loose.extend(bare(place, &name).to_lowercase().into_iter().chain([0]));
            all.as_written.extend(name.into_iter().chain([0]));
        }
        all
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.as_written.split_inclusive(|&byte| byte == 0).map(|name| &name[..name.len() - 1])
    }

    /// Equal for two headers that differ only in case, space and unnamed last columns.
    pub fn identity(&self) -> &[u8] {
        self.loose.trim_end_with(|character| character == '\0')
    }

    /// False for nearly all texts that are none of the names.
    #[inline(always)]
    pub fn may_contain(&self, padded: &[u8], start: usize, end: usize) -> bool {
        let (word, bit) = signature(padded, start, end);
        self.signatures[word] >> bit & 1 == 1
    }

    /// Whether each of the cells is blank or one of the names, in any order.
    pub fn contains_all(&self, cells: impl Iterator<Item = impl AsRef<[u8]>>) -> bool {
        let names = self.iter().enumerate().map(|(place, name)| bare(place, name));
        // The name in the cell's own place is tried first, lest a wide header take long to match.
        let mut own = names.clone();
        cells.enumerate().all(|(place, cell)| {
            let (cell, mut names) =
                (bare(place, cell.as_ref()), own.next().into_iter().chain(names.clone()));
            cell.is_empty() || names.any(|name| name.eq_ignore_ascii_case(cell))
        })
    }

    /// The names that are not blank, without case and space.
    pub fn filled(&self) -> impl Iterator<Item = &[u8]> {
        self.loose.split(|&byte| byte == 0).filter(|name| !name.is_empty())
    }

    /// The error for a table with these names, which lacks one of `columns`.
    pub fn missing_column(&self, columns: &[String]) -> String {
        let is_missing = |column: &&String| place_of(self.iter(), column) == Ok(None);
        let missing = columns.iter().find(is_missing).unwrap_or(&columns[0]);
        let mut listed: Vec<_> =
            self.iter().take(NAMES_LISTED).map(|name| format!("'{}'", excerpt(name))).collect();
        if let more @ 1.. = self.iter().count() - listed.len() {
            listed.push(format!("and {more} more"));
        }
        let hint = match missing.parse::<u32>() {
            Ok(number @ 1..) => format!("; --csv --field {number} picks a column by its number"),
            _ if !self.as_written.is_utf8() => {
                "; they are not UTF-8, so name their --encoding".into()
            }
            _ => String::new(),
        };
        format!("there is no column '{missing}'; the columns are {}{hint}", listed.join(", "))
    }
}
