//! The one definition of the flags. Help, completions and man pages all come from it.

mod arguments;
mod given_once;
mod groups;
mod lines;
mod rdf;
mod stages;

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

pub use arguments::{Arguments, parse};
pub use groups::{KeyFlags, ResourceFlags};
pub use lines::{
    FormatName, KeepName, LineCommand, LineFlags, RankFlags, SetFlags, SortFlags, UniqFlags,
};
pub use rdf::TdbFlags;
pub use stages::{PlanFlags, StageCommand, TaskFlags, WorkFlag};

const EXAMPLES: &str = "\
Examples:
  hashfold top -n 20 queries.log            the 20 most frequent lines
  hashfold count -m 2G -o counts logs/*.gz  every line with its count, in 2 GiB
  hashfold top -f 7 access.log              the most requested paths
  hashfold uniq --column email people.csv   the first row of each address
  hashfold intersect crawled wanted         the lines that both files have

`hashfold COMMAND --help` has each command's options.";

/// Count, rank, dedupe, intersect and sort files far larger than memory, exactly
#[derive(Parser)]
#[command(name = "hashfold", version, after_help = EXAMPLES, max_term_width = 100, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Defining the flags of all commands would take as long as a small job.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    #[command(flatten)]
    Lines(LineCommand),
    /// Load RDF into a new Apache Jena TDB2 database
    #[command(after_help = rdf::EXAMPLES)]
    Tdbload(TdbFlags),
    /// Run a job as tasks on many machines, under any scheduler
    #[command(subcommand, after_help = stages::EXAMPLES)]
    Stage(StageCommand),
    /// Write a shell's completion script
    #[command(
        after_help = "Example:\n  hashfold completions bash > ~/.local/share/bash-completion/completions/hashfold"
    )]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    #[command(after_help = "Example:\n  hashfold man ~/.local/share/man/man1")]
    Man {
        /// The folder for all pages [default: the main page, to standard output]
        dir: Option<PathBuf>,
    },
}

pub fn definition() -> clap::Command {
    Cli::command()
}

/// Advice for a user who gives a flag of GNU's `uniq` or `sort`.
fn equivalent(command: &str, flag: &str) -> Option<&'static str> {
    Some(match (command, flag) {
        ("uniq", "-c" | "--count") => {
            "`hashfold count` counts, and with --format uniq has the same layout"
        }
        ("uniq", "-d" | "--repeated") => {
            "`hashfold dups` lists the keys that repeat, and --delimiter separates fields"
        }
        ("uniq", "-f" | "--skip-fields") => "--field LIST names the fields that make the key",
        ("uniq", "-u" | "--unique") => "--once keeps the records whose key occurs once",
        ("sort", "-c" | "--check") => {
            "`hashfold sort FILE | cmp - FILE` checks the order, and `hashfold count` counts"
        }
        ("sort", "-d") => {
            "--regex picks a part of the line as the key, and --delimiter separates fields"
        }
        ("sort", "-f") => "--ignore-case folds case, and --field LIST picks fields",
        ("sort", "-h" | "--human-numeric-sort") => {
            "keys order by their bytes, and --help lists the options"
        }
        ("sort", "-i") => {
            "--ignore-case folds case, and --regex picks a part of the line as the key"
        }
        ("sort", "-k" | "--key" | "-t" | "--field-separator") => {
            "--field LIST and --delimiter CHAR pick the key"
        }
        ("sort", "-n" | "--numeric-sort") => {
            "keys order by their bytes; `hashfold count` ranks by count"
        }
        _ => return None,
    })
}
