//! The flags that many commands share.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::LazyLock;

use clap::{ArgGroup, Args, ValueHint};
use hashfold_io::{Resources, Size};

use super::given_once::keep_values;

/// More than this in one range is surely a slip.
const MOST_FIELDS: i32 = 1000;

#[derive(Args)]
#[command(next_help_heading = "Resources")]
pub struct ResourceFlags {
    /// The hard cap on memory, such as 512M or 4G [default: half of what is free]
    #[arg(short, long, value_name = "SIZE")]
    pub memory: Option<Size>,
    /// The most threads; each needs 16M of the budget [default: all cores]
    #[arg(short = 'j', long, alias = "parallel", value_name = "N", value_parser = thread_count)]
    pub threads: Option<NonZero<usize>>,
    /// Where what does not fit in memory goes [default: $TMPDIR, or a folder on disk]
    #[arg(short = 'T', long, alias = "temporary-directory", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub temp_dir: Option<PathBuf>,
    /// End standard error with the job's figures, as JSON
    #[arg(long)]
    pub stats: bool,
    /// Show no progress
    #[arg(short, long)]
    pub quiet: bool,
}

impl ResourceFlags {
    /// The default takes a while to find, and several steps need it.
    pub fn budget(&self) -> usize {
        static DEFAULT: LazyLock<usize> = LazyLock::new(|| Resources::default().budget());
        self.memory.map_or_else(|| *DEFAULT, |size| size.0)
    }

    pub fn resources(&self) -> Resources {
        let (memory, threads) = (self.memory.map(|size| size.0), self.threads.map(NonZero::get));
        Resources {
            memory,
            threads,
            temp_dir: self.temp_dir.clone(),
            names_flags: true,
            ..Resources::default()
        }
    }
}

#[derive(Args)]
#[command(
    next_help_heading = "Records and keys",
    group(ArgGroup::new("key")),
    mut_args(keep_values)
)]
pub struct KeyFlags {
    /// The key is these fields, from 1, or negative from the end: 1,3 or 2-4 or -1 or 3:num
    #[arg(short, long, value_name = "LIST", group = "key", allow_hyphen_values = true, value_parser = field_list)]
    pub field: Option<FieldList>,
    /// What separates fields [default: runs of blanks] or columns [default: as the header shows]
    #[arg(short, long, value_name = "CHAR", allow_hyphen_values = true, value_parser = delimiter)]
    pub delimiter: Option<char>,
    /// The key is this column of a CSV or TSV file with a header; repeat for more
    #[arg(long, value_name = "NAME", group = "key")]
    pub column: Vec<String>,
    /// The key is this member of each JSON record, as in user.id; repeat for more
    #[arg(long, value_name = "PATH", group = "key")]
    pub json: Vec<String>,
    /// The key is what the first match captures, in the record or in another key option's key
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    pub regex: Option<String>,
    /// Read a CSV or TSV table; the key is the whole row, or the cells that --field numbers
    #[arg(long)]
    pub csv: bool,
    /// With --csv, the first row is data
    #[arg(long)]
    pub no_header: bool,
    /// A table's header is on this line [default: as its rows show]
    #[arg(long, value_name = "N")]
    pub header_line: Option<u64>,
    /// In a table, this character escapes a quote, as \ does in exports of Spark and MySQL
    #[arg(long, value_name = "CHAR", allow_hyphen_values = true)]
    pub escape: Option<char>,
    /// A part that is exactly this text, such as \N or NA, is empty; repeat for more
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub null: Vec<String>,
    /// Numbers are written as 1.234,56
    #[arg(long)]
    pub decimal_comma: bool,
    /// Lower-case the key
    #[arg(short, long)]
    pub ignore_case: bool,
    /// Take white space off both ends of the key
    #[arg(long)]
    pub trim: bool,
    /// Drop records whose key is empty
    #[arg(long)]
    pub skip_empty: bool,
    /// Drop malformed records, and say how many there were
    #[arg(long)]
    pub skip_bad: bool,
    /// As --skip-bad, and write each one's place, fault and text to FILE
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub rejects: Option<PathBuf>,
    /// Decode the input from this encoding, such as latin1 or shift_jis
    #[arg(long, value_name = "LABEL")]
    pub encoding: Option<String>,
    /// Read bytes as coreutils does: only LF ends a line, and a byte-order mark is kept
    #[arg(long)]
    pub raw: bool,
    /// As --raw, with NUL for LF in input and output
    #[arg(short, long)]
    pub zero_terminated: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Filters", mut_args(keep_values))]
pub struct FilterFlags {
    /// Only records in which part X is = != < <= > or >= VALUE, or matches it with ~ or !~; repeat for more
    #[arg(long = "where", value_name = "'X OP VALUE'", allow_hyphen_values = true)]
    pub conditions: Vec<String>,
    /// Only records that match
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    pub grep: Option<String>,
    /// Only records that do not match
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    pub vgrep: Option<String>,
}

#[derive(Args)]
#[command(
    next_help_heading = "The key of the inputs after the first, if it differs",
    group(ArgGroup::new("other_key")),
    mut_args(keep_values)
)]
pub struct OtherKeyFlags {
    /// As --field
    #[arg(long, value_name = "LIST", group = "other_key", allow_hyphen_values = true, value_parser = field_list)]
    pub other_field: Option<FieldList>,
    /// As --column
    #[arg(long, value_name = "NAME", group = "other_key")]
    pub other_column: Vec<String>,
    /// As --json
    #[arg(long, value_name = "PATH", group = "other_key")]
    pub other_json: Vec<String>,
    /// As --regex
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    pub other_regex: Option<String>,
    /// The whole line
    #[arg(long, group = "other_key")]
    pub other_line: bool,
}

/// Numbers, each with any type and direction.
#[derive(Clone)]
pub struct FieldList(pub Vec<String>);

fn field_list(list: &str) -> Result<FieldList, &'static str> {
    let numbers = |item: &str| match item.split_once('-').filter(|(first, _)| !first.is_empty()) {
        Some((first, last)) => {
            let (first, last): (i32, i32) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last && last - first < MOST_FIELDS).then_some(first..=last)
        }
        None => item.parse().ok().map(|number| number..=number),
    };
    // A time's format comes last, and may have commas.
    let before_format = &list[..list.find(":time=").unwrap_or(list.len())];
    let mut fields = Vec::new();
    for item in list.splitn(before_format.matches(',').count() + 1, ',') {
        let (range, suffix) = item.split_at(item.find(':').unwrap_or(item.len()));
        let range =
            numbers(range).ok_or("expected numbers or closed ranges, as in 1,3 or 2-4 or -1")?;
        fields.extend(range.map(|number| format!("{number}{suffix}")));
    }
    Ok(FieldList(fields))
}

pub fn thread_count(text: &str) -> Result<NonZero<usize>, &'static str> {
    text.parse().map_err(|_| "expected a whole number, 1 or more")
}

fn delimiter(text: &str) -> Result<char, &'static str> {
    if text == r"\t" {
        Ok('\t')
    } else {
        text.parse().map_err(|_| r"expected one character, or \t")
    }
}
