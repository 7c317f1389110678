//! The commands that work on lines and rows.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, Args, Subcommand, ValueEnum, ValueHint};
use hashfold::Format;

use super::given_once::keep_values;
use super::gnu::GnuFlags;
use super::groups::{FilterFlags, KeyFlags, OtherKeyFlags, ResourceFlags};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum LineCommand {
    /// Write every key with its count, most frequent first
    #[command(after_help = "\
Examples:
  hashfold count queries.log                      as sort | uniq -c | sort -rn
  hashfold count --json user.id -o users logs/*   one member of JSON Lines
  hashfold count --counted monday tuesday         add up earlier results")]
    Count {
        /// Leave out keys with a smaller count
        #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
        min_count: u64,
        /// What the rows are ordered by
        #[arg(long, value_name = "BY", default_value = "count", value_parser = ["count", "key"])]
        order: String,
        #[command(flatten)]
        rank: RankFlags,
    },
    /// Write the most frequent keys
    #[command(after_help = "\
Examples:
  hashfold top -n 100 queries.log
  hashfold top -f 1 --weight 10 access.log   the clients that took the most bytes
  hashfold top --least --column city a.csv   the rarest cities")]
    Top {
        /// How many keys
        #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
        rows: u64,
        /// The rarest keys, rarest first
        #[arg(long)]
        least: bool,
        #[command(flatten)]
        rank: RankFlags,
    },
    /// Write the keys that occur more than once, with their counts
    #[command(after_help = "\
Examples:
  hashfold dups urls.txt
  hashfold dups --locate --column email -i *.csv   where each repeated address is")]
    Dups {
        /// Leave out keys with a smaller count
        #[arg(long, value_name = "N", default_value_t = 2)]
        min_count: u64,
        /// Write FILE:LINE and the key for every occurrence
        #[arg(long)]
        locate: bool,
        #[command(flatten)]
        rank: RankFlags,
    },
    /// Write the first record of each key, in input order
    #[command(
        visible_alias = "union",
        after_help = "\
Examples:
  hashfold uniq -o urls.txt urls.txt              dedupe a file in place
  hashfold uniq --keep max:at --json id a.jsonl   the latest record of each id
  tail -f app.log | hashfold uniq                 each new line as it arrives"
    )]
    Uniq(UniqFlags),
    /// Write the first file's records whose key is in every other file
    #[command(after_help = "\
Examples:
  hashfold intersect -m 4G crawl-a crawl-b
  hashfold intersect --all --column id orders.csv customers.csv")]
    Intersect(SetFlags),
    /// Write the first file's records whose key is in no other file
    #[command(after_help = "\
Examples:
  hashfold diff found.txt crawled.txt          what is new
  hashfold diff --all corpus.txt blocked.txt   as grep -vFxf blocked.txt corpus.txt")]
    Diff(SetFlags),
    /// Write each record of one file with each record of another that has its key
    #[command(after_help = "\
Examples:
  hashfold join --column id orders.csv people.csv                   orders gain the other columns
  hashfold join --left --add city --column id orders.csv people.csv   one column, for every order")]
    Join(JoinFlags),
    /// Write every record, in the order of the keys
    #[command(after_help = "\
Examples:
  hashfold sort -u -o words words                          as LC_ALL=C sort -u
  hashfold sort -t, -k5,5nr -k2,2 a.txt                    as LC_ALL=C sort, too
  hashfold sort --column sum:num:desc --column day a.csv   the header stays first
  hashfold sort --limit 10 --json ms:num:desc log.jsonl    the ten slowest

A part's types are text, num, size, version, time, time=FORMAT and length.")]
    Sort(SortFlags),
}

impl LineCommand {
    pub fn flags(&self) -> &LineFlags {
        match self {
            LineCommand::Count { rank, .. }
            | LineCommand::Top { rank, .. }
            | LineCommand::Dups { rank, .. } => &rank.lines,
            LineCommand::Intersect(set) | LineCommand::Diff(set) => &set.lines,
            LineCommand::Uniq(UniqFlags { lines, .. })
            | LineCommand::Join(JoinFlags { lines, .. })
            | LineCommand::Sort(SortFlags { lines, .. }) => lines,
        }
    }

    pub fn rank_flags(&self) -> Option<&RankFlags> {
        match self {
            LineCommand::Count { rank, .. }
            | LineCommand::Top { rank, .. }
            | LineCommand::Dups { rank, .. } => Some(rank),
            _ => None,
        }
    }

    pub fn other_key_flags(&self) -> Option<&OtherKeyFlags> {
        match self {
            LineCommand::Intersect(set) | LineCommand::Diff(set) => Some(&set.other),
            LineCommand::Join(flags) => Some(&flags.other),
            _ => None,
        }
    }

    pub fn gnu_flags(&self) -> Option<&GnuFlags> {
        if let LineCommand::Sort(flags) = self { Some(&flags.gnu) } else { None }
    }

    pub fn format(&self) -> Option<FormatName> {
        self.rank_flags()?.format
    }
}

#[derive(Args)]
pub struct LineFlags {
    /// The inputs, compressed or not; - is standard input, the default
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<OsString>,
    /// Write to FILE, whole or not at all; it may be an input, and .gz or .zst compresses
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub keys: KeyFlags,
    #[command(flatten)]
    pub filters: FilterFlags,
    #[command(flatten)]
    pub resources: ResourceFlags,
}

#[derive(Args)]
#[command(mut_args(keep_values))]
pub struct RankFlags {
    /// The layout of the rows [default: tsv, or chart for top on a terminal]
    #[arg(long, value_enum)]
    pub format: Option<FormatName>,
    /// Add up this field, column, member or capture group in place of 1
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    pub weight: Option<String>,
    /// Read the output of count or of uniq -c, and add up its counts
    #[arg(long)]
    pub counted: bool,
    #[command(flatten)]
    pub lines: LineFlags,
}

#[derive(Args)]
pub struct SetFlags {
    /// Every such record, and not only the first of each key
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub lines: LineFlags,
    #[command(flatten)]
    pub other: OtherKeyFlags,
}

#[derive(Args)]
pub struct JoinFlags {
    /// Also the first file's records that have no match
    #[arg(long)]
    pub left: bool,
    /// Add only this field, column, member or capture group of the second file; repeat for more
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    pub add: Vec<String>,
    #[command(flatten)]
    pub lines: LineFlags,
    #[command(flatten)]
    pub other: OtherKeyFlags,
}

#[derive(Args)]
#[command(mut_args(long_only(&["field", "delimiter"])))]
pub struct UniqFlags {
    /// Which record of each key: first, last, or by a part's value, max:X or min:X
    #[arg(long, value_name = "WHICH", default_value = "first", value_parser = keep_name)]
    pub keep: KeepName,
    /// Only the records whose key occurs once
    #[arg(long, conflicts_with = "keep")]
    pub once: bool,
    #[command(flatten)]
    pub lines: LineFlags,
}

#[derive(Args)]
#[command(disable_help_flag = true, arg(long_help()))]
#[command(mut_args(long_only(&["field", "delimiter", "ignore_case"])))]
pub struct SortFlags {
    /// Only the first record of each key
    #[arg(short, long)]
    pub unique: bool,
    /// Keys descend
    #[arg(short, long)]
    pub reverse: bool,
    /// Only the first N records
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,
    #[command(flatten)]
    pub lines: LineFlags,
    #[command(flatten)]
    pub gnu: GnuFlags,
}

/// For flags whose letters mean something else to GNU's command of the same name.
fn long_only(ids: &[&str]) -> impl Fn(Arg) -> Arg {
    |flag| if ids.contains(&flag.get_id().as_str()) { flag.short(None) } else { flag }
}

fn long_help() -> Arg {
    Arg::new("help").long("help").action(ArgAction::Help).help("Print help")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum FormatName {
    Tsv,
    Chart,
    Uniq,
    Jsonl,
    Csv,
}

impl FormatName {
    /// `None` for a chart.
    pub fn of_rows(self) -> Option<Format> {
        match self {
            FormatName::Tsv => Some(Format::Tsv),
            FormatName::Chart => None,
            FormatName::Uniq => Some(Format::Uniq),
            FormatName::Jsonl => Some(Format::Jsonl),
            FormatName::Csv => Some(Format::Csv),
        }
    }
}

#[derive(Clone)]
pub enum KeepName {
    First,
    Last,
    Max(String),
    Min(String),
}

fn keep_name(text: &str) -> Result<KeepName, &'static str> {
    match text.split_once(':').unwrap_or((text, "")) {
        ("first", "") => Ok(KeepName::First),
        ("last", "") => Ok(KeepName::Last),
        ("max", part) if !part.is_empty() => Ok(KeepName::Max(part.into())),
        ("min", part) if !part.is_empty() => Ok(KeepName::Min(part.into())),
        _ => Err("expected first, last, max:X or min:X"),
    }
}
