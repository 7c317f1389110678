//! Options that describe all inputs. A second value is refused, since it would seem to apply only
//! to the files after it.

use clap::{Arg, ArgAction, ArgMatches, Id};
use hashfold::{Error, Result};

const GIVEN_ONCE: [&str; 15] = [
    "base",
    "delimiter",
    "encoding",
    "escape",
    "field",
    "graph",
    "grep",
    "header_line",
    "other_field",
    "other_regex",
    "regex",
    "field_separator",
    "syntax",
    "vgrep",
    "weight",
];

/// Makes such an option keep every value, for [`check`].
pub fn keep_values(flag: Arg) -> Arg {
    if GIVEN_ONCE.contains(&flag.get_id().as_str()) { flag.action(ArgAction::Append) } else { flag }
}

pub fn check(matches: &ArgMatches) -> Result<()> {
    let Some((_, matches)) = matches.subcommand() else { return Ok(()) };
    for id in matches.ids().map(Id::as_str).filter(|id| GIVEN_ONCE.contains(id)) {
        let mut values = matches.get_raw(id).into_iter().flatten();
        let first = values.next().unwrap_or_default();
        if let Some(second) = values.find(|&value| value != first) {
            let remedy = match id {
                "field" | "other_field" => "list all fields at once, as in --field 1,3",
                "grep" | "vgrep" => "give one pattern, with | between alternatives",
                _ => "it holds for all inputs, wherever it stands",
            };
            let (flag, first, second) = (id.replace('_', "-"), first.display(), second.display());
            return Err(Error::usage(format_args!(
                "--{flag} is given as '{first}' and as '{second}'; {remedy}"
            )));
        }
    }
    Ok(())
}
