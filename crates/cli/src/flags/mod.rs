//! The one definition of the flags. Help, completions and man pages all come from it.

mod arguments;
mod given_once;
mod gnu;
mod groups;
mod lines;
mod rdf;
mod stages;

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

pub use arguments::{Arguments, parse};
pub use groups::{FieldList, ResourceFlags};
pub use lines::{FormatName, KeepName, LineCommand, LineFlags, SetFlags, SortFlags, UniqFlags};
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

/// Count, rank, dedupe, intersect, join and sort files far larger than memory, exactly
#[derive(Parser)]
#[command(name = "hashfold", version, after_help = EXAMPLES, max_term_width = 100, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Defining the flags of all commands would take as long as a small job.
#[derive(Subcommand)]
#[command(defer = true)]
#[allow(clippy::large_enum_variant, reason = "a process has one")]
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
        ("sort", "--merge") => "it sorts files that are in order like any others",
        ("sort", "-R" | "--random-sort") => "its output depends on nothing but its input",
        ("join", "-1" | "-2") => "--field and --other-field name the keys",
        ("join", "-t") => "--delimiter separates fields",
        ("join", "-a") => "--left keeps the first file's records that have no match",
        ("join", "-v") => "`hashfold diff --all` writes the records that have no match",
        _ => return None,
    })
}
