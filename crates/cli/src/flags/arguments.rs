//! The process's arguments, of which a hundred thousand may be files.
//!
//! clap keeps several hundred bytes for each argument, more than a small budget has. So it sees a
//! placeholder for most of each long series of arguments without a dash, which can only be files.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use clap::FromArgMatches;
use clap::error::{ContextKind, ErrorKind};
use hashfold::{Error, Result};
use hashfold_io::Size;

use super::{Cli, Command, LineCommand, SortFlags, definition, equivalent, given_once};

/// The first arguments of a series may be commands, or a flag's value.
const ALWAYS_SHOWN: usize = 8;
/// No real argument holds a NUL.
const PLACEHOLDER: &str = "\0";

pub struct Arguments {
    shown: Vec<OsString>,
    /// The indexes of the arguments that each placeholder stands for.
    hidden: Vec<Range<usize>>,
}

impl Arguments {
    pub fn of_process() -> Arguments {
        let (mut shown, mut hidden, mut stretch) = (Vec::new(), Vec::<Range<usize>>::new(), 0);
        for (index, argument) in argv::iter().enumerate() {
            stretch = if argument.as_bytes().starts_with(b"-") { 0 } else { stretch + 1 };
            match hidden.last_mut() {
                _ if stretch <= ALWAYS_SHOWN => shown.push(argument.to_owned()),
                Some(range) if range.end == index => range.end += 1,
                _ => {
                    shown.push(PLACEHOLDER.into());
                    hidden.push(index..index + 1);
                }
            }
        }
        Arguments { shown, hidden }
    }

    /// The size of the system's copy of the arguments.
    pub fn memory_bytes(&self) -> usize {
        argv::iter().map(|argument| argument.len() + 1 + size_of::<usize>()).sum()
    }

    pub fn parse(&self) -> Result<Command> {
        parse(self.shown.iter().cloned())
    }

    /// The files that clap parsed, with the placeholders expanded, or `-` if there are none.
    pub fn files<'a>(&'a self, parsed: &'a [OsString]) -> impl Iterator<Item = &'a OsStr> {
        let mut hidden = self.hidden.iter().cloned();
        let named = parsed.iter().flat_map(move |file| {
            let range = if file == PLACEHOLDER { hidden.next() } else { None };
            let own = range.is_none().then_some(file.as_os_str());
            let range = range.unwrap_or_default();
            own.into_iter().chain(
                argv::iter().skip(range.start).take(range.len()).map(|file| -> &OsStr { file }),
            )
        });
        named.chain(parsed.is_empty().then_some(OsStr::new("-")))
    }
}

/// Exits after help, the version, or an error that clap can explain.
pub fn parse(words: impl Iterator<Item = OsString> + Clone) -> Result<Command> {
    check_merge_flag(words.clone().skip(1))?;
    let matches = definition().try_get_matches_from(words.clone());
    matches.iter().try_for_each(given_once::check)?;
    match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(Cli { mut command }) => {
            if let Command::Lines(LineCommand::Sort(SortFlags { lines, gnu, .. })) = &mut command {
                lines.resources.memory = lines.resources.memory.or(gnu.buffer_size);
            }
            Ok(command)
        }
        // Help or the version. clap itself would exit with 0 even if it could not write them.
        Err(text) if !text.use_stderr() => {
            crate::destination::check_standard_output()?;
            text.print()?;
            std::process::exit(0)
        }
        Err(error) => Err(explain_gnu_flag(words.skip(1), &error).unwrap_or_else(|| error.exit())),
    }
}

/// To GNU sort, `-m` merges, and a file follows it. A file named as a size must not be lost unread.
fn check_merge_flag(mut words: impl Iterator<Item = OsString>) -> Result<()> {
    if words.next().is_none_or(|command| command != "sort") {
        return Ok(());
    }
    let is_size = |word: &[u8]| str::from_utf8(word).is_ok_and(|text| text.parse::<Size>().is_ok());
    let mut words = words.take_while(|word| word != "--").peekable();
    while let Some(word) = words.next() {
        let Some(letters) = word.as_bytes().strip_prefix(b"-") else { continue };
        let switches = letters.iter().take_while(|it| b"bdfghiMnrsuVz".contains(it)).count();
        let is_merge = match &letters[switches..] {
            b"m" => words.peek().is_none_or(|it| !is_size(it.as_bytes()) || Path::new(it).exists()),
            [b'm', value @ ..] => !is_size(value.strip_prefix(b"=").unwrap_or(value)),
            _ => false,
        };
        if is_merge {
            return Err(Error::usage(
                "-m is the budget, as in -m 4G or --memory 4G, and does not merge; to merge sorted files, leave it out",
            ));
        }
    }
    Ok(())
}

fn explain_gnu_flag(
    mut words: impl Iterator<Item = OsString>,
    error: &clap::Error,
) -> Option<Error> {
    let flag = error
        .get(ContextKind::InvalidArg)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument)?
        .to_string();
    let command = definition().find_subcommand(words.next()?)?.get_name().to_owned();
    let equivalent = equivalent(&command, &flag)?;
    Some(Error::usage(format_args!("`hashfold {command}` has no {flag}; {equivalent}")))
}
