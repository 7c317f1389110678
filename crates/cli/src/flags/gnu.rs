//! The flags of GNU sort, and what they mean to a job.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use hashfold::{Error, GnuKeys, Key, Result, Settings};
use hashfold_io::{Resources, Size};

use super::given_once::keep_values;

/// To GNU sort the size is a hint, and no line is too long for it.
const LEAST_BUFFER: usize = 16 << 20;

#[derive(Args)]
#[command(next_help_heading = "As in GNU sort under LC_ALL=C", mut_args(keep_values))]
pub struct GnuFlags {
    /// A key from one field and byte to another, as in 2,2 or 3.2,3.4nr; repeat for more
    #[arg(short = 'k', long = "key", value_name = "KEYDEF", conflicts_with_all = ["key", "regex", "csv"])]
    keys: Vec<String>,
    /// What separates fields [default: each starts with its blanks]
    #[arg(
        short = 't',
        long,
        value_name = "BYTE",
        allow_hyphen_values = true,
        conflicts_with = "delimiter"
    )]
    #[arg(value_parser = OsStringValueParser::new().try_map(separator))]
    field_separator: Option<u8>,
    /// By the number that a key starts with
    #[arg(short, long)]
    numeric_sort: bool,
    /// The same, with exponents, inf and nan
    #[arg(short, long)]
    general_numeric_sort: bool,
    /// By size, such as 2K or 1.5G
    #[arg(short, long)]
    human_numeric_sort: bool,
    /// By version, so that 1.9 comes before 1.10
    #[arg(short = 'V', long)]
    version_sort: bool,
    /// By the month's English name
    #[arg(short = 'M', long)]
    month_sort: bool,
    /// One of the five above
    #[arg(long, value_name = "WORD", value_enum, hide_possible_values = true)]
    sort: Option<SortWord>,
    /// ASCII letters count as capitals
    #[arg(short = 'f')]
    fold_case: bool,
    /// Pass over the blanks that start a field
    #[arg(short = 'b', long)]
    ignore_leading_blanks: bool,
    /// Only ASCII letters, digits and blanks count
    #[arg(short, long)]
    dictionary_order: bool,
    /// Only printable ASCII counts
    #[arg(short, long)]
    ignore_nonprinting: bool,
    /// Lines with equal keys keep their order, and are not compared whole
    #[arg(short, long)]
    stable: bool,
    /// Write nothing, and fail with status 1 at the first record that is out of order
    #[arg(short = 'c', group = "checking", conflicts_with_all = ["output", "limit"])]
    check_aloud: bool,
    /// The same, without a message
    #[arg(short = 'C', group = "checking", conflicts_with_all = ["output", "limit"])]
    check_quietly: bool,
    /// As -c, or with =quiet as -C
    #[arg(long, value_name = "HOW", group = "checking", conflicts_with_all = ["output", "limit"])]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "diagnose-first")]
    #[arg(value_parser = ["diagnose-first", "quiet", "silent"], hide_possible_values = true)]
    check: Option<String>,
    /// As --memory, but at least 16M; a bare number is KiB, and 50% is half of what is free
    #[arg(short = 'S', long, value_name = "SIZE", value_parser = buffer_size)]
    pub buffer_size: Option<Size>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum SortWord {
    Numeric,
    GeneralNumeric,
    HumanNumeric,
    Version,
    Month,
}

fn separator(text: OsString) -> Result<u8, &'static str> {
    match text.as_bytes() {
        [byte] => Ok(*byte),
        br"\0" => Ok(0),
        br"\t" => Ok(b'\t'),
        _ => Err("expected one byte; --field with --delimiter takes any character"),
    }
}

fn buffer_size(text: &str) -> Result<Size, String> {
    let bytes = match text.strip_suffix('%').map(str::parse::<usize>) {
        // The default budget is half of the free memory.
        Some(Ok(percent)) => Resources::default().budget() / 50 * percent.min(100),
        _ if text.ends_with(|it: char| it.is_ascii_digit()) => {
            format!("{text}K").parse::<Size>()?.0
        }
        _ => text.parse::<Size>()?.0,
    };
    Ok(Size(bytes.max(LEAST_BUFFER)))
}

impl GnuFlags {
    pub fn checks(&self) -> bool {
        self.check_aloud || self.check_quietly || self.check.is_some()
    }

    pub fn checks_quietly(&self) -> bool {
        self.check_quietly || self.check.as_ref().is_some_and(|how| how != "diagnose-first")
    }

    fn letters(&self) -> String {
        let is = |word| self.sort == Some(word);
        let letters = [
            ('n', self.numeric_sort || is(SortWord::Numeric)),
            ('g', self.general_numeric_sort || is(SortWord::GeneralNumeric)),
            ('h', self.human_numeric_sort || is(SortWord::HumanNumeric)),
            ('V', self.version_sort || is(SortWord::Version)),
            ('M', self.month_sort || is(SortWord::Month)),
            ('f', self.fold_case),
            ('b', self.ignore_leading_blanks),
            ('d', self.dictionary_order),
            ('i', self.ignore_nonprinting),
        ];
        letters.into_iter().filter_map(|(letter, is_given)| is_given.then_some(letter)).collect()
    }

    /// Beside a key option of ours, they stand for the nearest of our own settings.
    pub fn apply_to(&self, settings: &mut Settings) -> Result<()> {
        let (options, separator) = (self.letters(), self.field_separator);
        let has_own_key = settings.key != Key::Line || settings.csv;
        if !has_own_key && self.keys.len() + options.len() > 0 {
            if settings.delimiter.is_some() {
                return Err(Error::usage(
                    "with GNU's flags, -t separates fields, and not --delimiter",
                ));
            }
            let (keys, stable) = (self.keys.clone(), self.stable);
            settings.key = Key::Gnu(GnuKeys { keys, options, separator, stable });
            return Ok(());
        }
        if has_own_key || !settings.filters.is_empty() {
            settings.delimiter = settings.delimiter.or(separator.map(char::from));
        }
        for letter in options.chars() {
            let kind = match letter {
                'n' | 'g' => "num",
                'h' => "size",
                'V' => "version",
                'f' | 'b' => {
                    *if letter == 'f' { &mut settings.ignore_case } else { &mut settings.trim } =
                        true;
                    continue;
                }
                _ => {
                    let problem = format!(
                        "-{letter} is for whole lines and for -k, and not for other key options"
                    );
                    return Err(Error::usage(problem));
                }
            };
            if settings.key_type.replace(kind.into()).is_some_and(|other| other != kind) {
                return Err(Error::usage(format_args!(
                    "the options '-{options}' do not go together"
                )));
            }
        }
        Ok(())
    }
}
