//! The names in a header.

use bstr::ByteSlice;

use crate::text::excerpt;

const NAMES_LISTED: usize = 40;
/// The most loose matches that are collected. So many leave no doubt that a name is ambiguous.
const MOST_MATCHES: usize = 256;

/// Names are stored end to end, each ended by a NUL, since a header may have a great many.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Names {
    as_written: Vec<u8>,
    /// In lower case, without surrounding space or the `#` that VCF and NumPy put before the first.
    loose: Vec<u8>,
    /// The ranges in `loose` of the names that are not blank, sorted by name.
    sorted: Vec<(u32, u32)>,
    /// A Bloom filter: a bit for the [`signature`] of each name, in its usual spellings.
    signatures: [u64; 32],
}

/// A word and a bit in it, which are the same for texts that differ only in ASCII case.
#[inline(always)]
fn signature(padded: &[u8], start: usize, end: usize) -> (usize, usize) {
    let [first, last] = [start, end.saturating_sub(1)].map(|at| usize::from(padded[at] & 31));
    (first, (last + end - start) % 64)
}

fn bare(index: usize, name: &[u8]) -> &[u8] {
    if index == 0 { name.trim_start_with(|character| character == '#') } else { name }.trim()
}

/// A column that a job asks for.
#[derive(Clone, Debug)]
pub struct ColumnName {
    pub whole: String,
    /// The name to try if no column has the whole one: that without a type.
    pub bare: Option<String>,
}

impl ColumnName {
    pub(super) fn shortest(&self) -> &str {
        self.bare.as_ref().unwrap_or(&self.whole)
    }

    /// Its index, and true if that is by the whole name although there is a bare one.
    pub(super) fn find_in<N: AsRef<[u8]>>(
        &self,
        names: impl Iterator<Item = N> + Clone,
    ) -> Result<Option<(usize, bool)>, String> {
        Ok(match (index_of(names.clone(), &self.whole)?, &self.bare) {
            (None, Some(bare)) => index_of(names, bare)?.map(|index| (index, false)),
            (index, bare) => index.map(|index| (index, bare.is_some())),
        })
    }
}

/// The index of the one name that equals `column`: exactly, or else ignoring case and space.
fn index_of<N: AsRef<[u8]>>(
    names: impl Iterator<Item = N>,
    column: &str,
) -> Result<Option<usize>, String> {
    let (exact, trimmed) = (column.as_bytes(), column.trim().to_lowercase());
    let is_loosely = |name: &[u8]| match name.is_ascii() {
        true => name.eq_ignore_ascii_case(trimmed.as_bytes()),
        false => name.to_lowercase() == trimmed.as_bytes(),
    };
    // One pass rules out most rows, which lack the name.
    let found: Vec<_> = names
        .enumerate()
        .filter(|(index, name)| {
            is_loosely(name.as_ref().trim()) || *index == 0 && is_loosely(bare(0, name.as_ref()))
        })
        .take(MOST_MATCHES)
        .collect();
    for closeness in 0..3 {
        let mut indexes = found.iter().filter_map(|(index, name)| {
            [name.as_ref() == exact, is_loosely(name.as_ref().trim()), true][closeness]
                .then_some(*index)
        });
        match (indexes.next(), indexes.next()) {
            (Some(first), Some(second)) => {
                let (first, second) = (first + 1, second + 1);
                return Err(format!(
                    "columns {first} and {second} are both named '{column}'; pick one by its number, as in `Job::csv` `Key::Fields` {first}"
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
        for (index, name) in names.enumerate() {
            let name = name.as_ref().replace([0], " ");
            let (spaced, quoted) =
                ([b" ", bare(index, &name)].concat(), name.replace("\"", "\"\""));
            for spelling in
                [&name[..], &quoted, &spaced, &spaced[1..]].into_iter().filter(|it| !it.is_empty())
            {
                let (word, bit) = signature(spelling, 0, spelling.len());
                all.signatures[word] |= 1 << bit;
            }
            let start = all.loose.len() as u32;
            all.loose.extend(bare(index, &name).to_lowercase());
            all.sorted
                .extend(Some((start, all.loose.len() as u32)).filter(|(start, end)| start < end));
            all.loose.push(0);
            all.as_written.extend(name.into_iter().chain([0]));
        }
        all.sorted.sort_by_key(|&(start, end)| &all.loose[start as usize..end as usize]);
        all
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.as_written.split_inclusive(|&byte| byte == 0).map(|name| &name[..name.len() - 1])
    }

    /// Equal for two headers that differ only in case, space and unnamed last columns.
    pub fn identity(&self) -> &[u8] {
        self.loose.trim_end_with(|character| character == '\0')
    }

    /// True for each name, and seldom for other text.
    #[inline(always)]
    pub fn may_contain(&self, padded: &[u8], start: usize, end: usize) -> bool {
        let (word, bit) = signature(padded, start, end);
        self.signatures[word] >> bit & 1 == 1
    }

    fn contains(&self, index: usize, cell: &[u8]) -> bool {
        let cell = bare(index, cell).to_lowercase();
        self.sorted.binary_search_by_key(&&cell[..], |&name| self.name_at(name)).is_ok()
    }

    fn name_at(&self, (start, end): (u32, u32)) -> &[u8] {
        &self.loose[start as usize..end as usize]
    }

    /// True if each cell is blank or one of the names, in any order.
    pub fn contains_all(&self, cells: impl Iterator<Item = impl AsRef<[u8]>>) -> bool {
        cells.enumerate().all(|(index, cell)| {
            cell.as_ref().trim().is_empty() || self.contains(index, cell.as_ref())
        })
    }

    /// True if at least two, and most, of a row's `count` cells equal their column's name.
    pub fn is_mostly_repeated(
        &self,
        cells: impl Iterator<Item = impl AsRef<[u8]>>,
        count: usize,
    ) -> bool {
        let pairs = self.loose.split(|&byte| byte == 0).zip(cells).enumerate();
        let is_same = |(index, (name, cell)): &(usize, (&[u8], _))| {
            !name.is_empty() && name.eq_ignore_ascii_case(bare(*index, AsRef::as_ref(cell)))
        };
        let same = pairs.filter(is_same).count();
        same >= 2 && 2 * same > count
    }

    /// The names that are not blank, without case and space, in ascending order.
    pub fn filled(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.sorted.iter().map(|&name| self.name_at(name))
    }

    pub fn are_distinct(&self) -> bool {
        self.filled().zip(self.filled().skip(1)).all(|(name, next)| name != next)
    }

    /// The error for a table with these names, which lacks one of `columns`.
    pub fn missing_column(&self, columns: &[ColumnName]) -> String {
        let is_missing = |column: &&ColumnName| column.find_in(self.iter()) == Ok(None);
        let missing = columns.iter().find(is_missing).unwrap_or(&columns[0]).shortest();
        let mut listed: Vec<_> =
            self.iter().take(NAMES_LISTED).map(|name| format!("'{}'", excerpt(name))).collect();
        if let more @ 1.. = self.iter().count() - listed.len() {
            listed.push(format!("and {more} more"));
        }
        let hint = match missing.parse::<u32>() {
            Ok(number @ 1..) => {
                format!("; `Job::csv` `Key::Fields` {number} picks a column by its number")
            }
            _ if missing.contains(':') => {
                "; a colon may come before text, num, size, version, time, length and desc".into()
            }
            _ if !self.as_written.is_utf8() => {
                "; they are not UTF-8, so name their `Job::encoding`".into()
            }
            _ if listed.len() == 1 && self.as_written.contains(&b' ') => {
                "; if spaces separate them, give `Job::delimiter` ' '".into()
            }
            _ => String::new(),
        };
        format!("there is no column '{missing}'; the columns are {}{hint}", listed.join(", "))
    }
}

/// Fails if `other` has the columns of `first` in another order, since rows are compared by cell.
pub fn check_column_order(first: &[String], other: &[String]) -> Result<(), &'static str> {
    let [first, other] = [first, other].map(|names| Names::new(names.iter()));
    if first.identity() != other.identity() && first.filled().eq(other.filled()) {
        return Err(
            "its columns are those of another input in another order; name each with `Key::Columns`",
        );
    }
    Ok(())
}
