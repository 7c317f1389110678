//! What each command should write, worked out in the plainest way.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bstr::ByteSlice;
pub use hashfold::Command;
use hashfold::{Format, Keep, Matches, Rank, RankOrder, Sort};

pub const BOM: &[u8] = b"\xef\xbb\xbf";

/// `None` for a part that is missing.
pub type Parts = Vec<Option<Vec<u8>>>;

pub fn one_part(part: &[u8]) -> Parts {
    vec![Some(part.to_vec())]
}

/// A null, or a cell beyond the end of its row, is empty unless the key has nothing else.
pub fn filled(parts: Parts, is_blank: impl Fn(usize) -> bool) -> Parts {
    let has_any = parts.iter().any(Option::is_some);
    let fill =
        |(index, part): (usize, Option<_>)| part.or((has_any && is_blank(index)).then(Vec::new));
    parts.into_iter().enumerate().map(fill).collect()
}

pub const COUNT: Command = rank(RankOrder::MostFirst, None, 0);
pub const DUPS: Command = rank(RankOrder::MostFirst, None, 2);
pub const UNIQ: Command = Command::Uniq(Keep::First);
pub const SORT: Command = sort(false, false);

pub const RANKINGS: [Command; 8] = [
    COUNT,
    DUPS,
    top(0),
    top(3),
    rank(RankOrder::MostFirst, Some(50), 3),
    rank(RankOrder::LeastFirst, Some(7), 0),
    rank(RankOrder::Key, None, 0),
    rank(RankOrder::Key, None, 3),
];
pub const LOCATIONS: [Command; 2] = [locate(2), locate(1)];
pub const UNIQS: [Command; 3] = [UNIQ, Command::Uniq(Keep::Last), Command::Uniq(Keep::Once)];
pub const SORTS: [Command; 4] = [SORT, sort(true, false), sort(false, true), sort(true, true)];
pub const SET_OPERATIONS: [Command; 4] = [
    Command::Intersect(Matches::First),
    Command::Intersect(Matches::All),
    Command::Diff(Matches::First),
    Command::Diff(Matches::All),
];

pub const fn rank(order: RankOrder, limit: Option<u64>, min_count: u64) -> Command {
    Command::Rank { rank: Rank { order, limit, min_count }, format: Format::Tsv }
}

pub const fn locate(min_count: u64) -> Command {
    Command::Locate { min_count }
}

pub const fn top(rows: u64) -> Command {
    rank(RankOrder::MostFirst, Some(rows), 0)
}

pub const fn sort(unique: bool, reverse: bool) -> Command {
    Command::Sort(Sort { unique, reverse })
}

/// Every command that takes this many inputs.
pub fn commands(inputs: usize) -> Vec<Command> {
    let sets: &[_] = if inputs > 1 { &SET_OPERATIONS } else { &[] };
    [&RANKINGS[..], &LOCATIONS, &UNIQS, &SORTS, sets].concat()
}

/// An input, and what it means.
#[derive(Clone, Default)]
pub struct Document {
    pub bytes: Vec<u8>,
    pub heading: Vec<u8>,
    pub records: Vec<Record>,
}

#[derive(Clone)]
pub struct Record {
    /// As it is written, with a line end.
    pub bytes: Vec<u8>,
    pub line: usize,
    pub parts: Parts,
    pub weight: u64,
}

impl Document {
    /// Lines that are their own keys.
    pub fn lines(bytes: &[u8]) -> Document {
        Document::keyed(bytes, one_part)
    }

    pub fn keyed(bytes: &[u8], parts: impl Fn(&[u8]) -> Parts) -> Document {
        let heading = if bytes.starts_with(BOM) { BOM } else { &[] };
        // A mark may start any line, as where files were joined.
        let unmarked = bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|mut line| {
            while let Some(rest) = line.strip_prefix(BOM) {
                line = rest;
            }
            line
        });
        let body = Document::split(&unmarked.copied().collect::<Vec<_>>(), b'\n', |line| {
            parts(line.strip_suffix(b"\n").unwrap_or(line).trim_end_with(|it| it == '\r'))
        });
        Document { bytes: bytes.to_vec(), heading: heading.to_vec(), ..body }
    }

    pub fn raw(bytes: &[u8], terminator: u8) -> Document {
        Document::split(bytes, terminator, |line| {
            one_part(line.strip_suffix(&[terminator]).unwrap_or(line))
        })
    }

    fn split(bytes: &[u8], terminator: u8, parts: impl Fn(&[u8]) -> Parts) -> Document {
        let record = |(text, line): (&[u8], usize)| Record {
            bytes: [text.strip_suffix(&[terminator]).unwrap_or(text), &[terminator]].concat(),
            line,
            parts: parts(text),
            weight: 1,
        };
        let records = bytes.split_inclusive(|&byte| byte == terminator).zip(1..).map(record);
        Document { bytes: bytes.to_vec(), heading: Vec::new(), records: records.collect() }
    }
}

pub fn fields(line: &[u8], delimiter: Option<char>, numbers: &[i32]) -> Parts {
    let fields: Vec<_> = match delimiter {
        Some(delimiter) => line.split_str(&delimiter.to_string()).collect(),
        None => line.split(|byte| b" \t".contains(byte)).filter(|it| !it.is_empty()).collect(),
    };
    let index = |number: i32| if number > 0 { number - 1 } else { fields.len() as i32 + number };
    numbers.iter().map(|&number| Some(fields.get(index(number) as usize)?.to_vec())).collect()
}

/// How a record's parts become its key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    pub zero_terminated: bool,
    pub ignore_case: bool,
    pub trim: bool,
    pub skip_empty: bool,
    /// The parts are columns or members, and so are escaped even when there is one.
    pub named: bool,
    /// Commands that write records take a key whose parts are all empty for none.
    pub blank_is_missing: bool,
}

struct Entry<'a> {
    input: usize,
    key: Option<Vec<u8>>,
    record: &'a Record,
}

pub struct Expected {
    pub output: Vec<u8>,
    pub keyless: u64,
    /// The records that `intersect` or `diff` would also write with `--all`.
    pub repeats: usize,
}

impl Rules {
    fn clean(self, part: &[u8]) -> Vec<u8> {
        let part = if self.trim { part.trim() } else { part };
        match part.to_str() {
            _ if !self.ignore_case => part.to_vec(),
            Ok(text) => text.to_lowercase().into_bytes(),
            Err(_) => part.to_ascii_lowercase(),
        }
    }

    fn entry(self, input: usize, record: &Record, command: Command) -> Option<Entry<'_>> {
        let writes = !matches!(command, Command::Rank { .. } | Command::Locate { .. });
        let parts = filled(record.parts.clone(), |_| matches!(command, Command::Sort(_)));
        let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() else {
            return Some(Entry { input, key: None, record });
        };
        let mut parts: Vec<_> = parts.iter().map(|part| self.clean(part)).collect();
        if self.skip_empty && parts.iter().all(Vec::is_empty) {
            return None;
        }
        if self.named || parts.len() > 1 {
            for (byte, escape) in [("\\", r"\\"), ("\t", r"\t"), ("\n", r"\n"), ("\r", r"\r")] {
                parts.iter_mut().for_each(|part| *part = part.replace(byte, escape));
            }
        }
        let is_missing = writes && self.blank_is_missing && parts.iter().all(Vec::is_empty);
        Some(Entry { input, key: (!is_missing).then(|| parts.join(&b'\t')), record })
    }

    pub fn expect(self, command: Command, documents: &[Document], names: &[String]) -> Expected {
        let writes = !matches!(command, Command::Rank { .. } | Command::Locate { .. });
        let mut entries = Vec::new();
        for (input, document) in documents.iter().enumerate() {
            entries.extend(document.records.iter().filter_map(|it| self.entry(input, it, command)));
        }
        let mut groups = Groups::new();
        for (index, entry) in entries.iter().enumerate() {
            if let Some(key) = &entry.key {
                groups.entry(key).or_default().push(index);
            }
        }

        let mut output = if writes { documents[0].heading.clone() } else { Vec::new() };
        let end = [if self.zero_terminated { 0 } else { b'\n' }];
        match command {
            Command::Rank { rank, .. } => {
                for (key, count) in ranking(&entries, &groups, rank) {
                    output.extend([format!("{count}\t").as_bytes(), key, &end].concat());
                }
            }
            Command::Locate { min_count } => {
                for (key, _) in ranking(&entries, &groups, Rank { min_count, ..Rank::default() }) {
                    for Entry { input, record, .. } in groups[key].iter().map(|&at| &entries[at]) {
                        let place = format!("{}:{}\t", names[*input], record.line);
                        output.extend([place.as_bytes(), key, &end].concat());
                    }
                }
            }
            _ => {
                let kept = |&at: &usize| is_kept(command, &entries, &groups, at, documents.len());
                let mut chosen: Vec<_> = (0..entries.len()).filter(kept).collect();
                if let Command::Sort(Sort { reverse, .. }) = command {
                    let key = |&at: &usize| entries[at].key.as_ref();
                    match reverse {
                        true => chosen.sort_by_key(|at| Reverse(key(at))),
                        false => chosen.sort_by_key(key),
                    }
                }
                output.extend(chosen.iter().flat_map(|&at| &entries[at].record.bytes));
                if documents[0].heading == b"[" {
                    output = output.replacen("[,", "[", 1);
                    output.extend(if output.starts_with(b"[\n") { &b"\n]\n"[..] } else { b"]\n" });
                }
            }
        }
        let kept_by = |command| {
            (0..entries.len())
                .filter(|&at| is_kept(command, &entries, &groups, at, documents.len()))
                .count()
        };
        let repeats = match command {
            Command::Intersect(_) => kept_by(Command::Intersect(Matches::All)) - kept_by(command),
            Command::Diff(_) => kept_by(Command::Diff(Matches::All)) - kept_by(command),
            _ => 0,
        };
        Expected {
            output,
            repeats,
            keyless: entries.iter().filter(|it| it.key.is_none()).count() as u64,
        }
    }
}

/// The indexes of each key's entries.
type Groups<'a> = BTreeMap<&'a [u8], Vec<usize>>;

fn ranking<'a>(entries: &[Entry<'_>], groups: &Groups<'a>, rank: Rank) -> Vec<(&'a [u8], u64)> {
    let count = |group: &[usize]| group.iter().map(|&at| entries[at].record.weight).sum();
    let mut rows: Vec<(_, u64)> = groups.iter().map(|(&key, group)| (key, count(group))).collect();
    rows.retain(|&(_, count)| count >= rank.min_count);
    match rank.order {
        RankOrder::MostFirst => rows.sort_by_key(|&(_, count)| Reverse(count)),
        RankOrder::LeastFirst => rows.sort_by_key(|&(_, count)| count),
        RankOrder::Key => {}
    }
    rows.truncate(rank.limit.map_or(usize::MAX, |limit| limit as usize));
    rows
}

fn is_kept(
    command: Command,
    entries: &[Entry<'_>],
    groups: &Groups<'_>,
    at: usize,
    inputs: usize,
) -> bool {
    let (entry, alone) = (&entries[at], [at]);
    let group = entry.key.as_ref().map_or(&alone[..], |key| &groups[&key[..]]);
    let is_wanted = |matches| entry.input == 0 && (matches == Matches::All || group[0] == at);
    let has = |input| group.binary_search_by_key(&input, |&at| entries[at].input).is_ok();
    let holders = || (0..inputs).filter(|&input| has(input)).count();
    match command {
        Command::Uniq(Keep::First) | Command::Sort(Sort { unique: true, .. }) => group[0] == at,
        Command::Uniq(Keep::Last) => group[group.len() - 1] == at,
        Command::Uniq(Keep::Once) => group.len() == 1,
        Command::Intersect(matches) => is_wanted(matches) && holders() == inputs,
        Command::Diff(matches) => is_wanted(matches) && holders() == 1,
        _ => true,
    }
}
