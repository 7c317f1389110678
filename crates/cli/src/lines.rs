//! Runs the commands that work on lines and rows.

use std::ffi::OsStr;
use std::num::NonZero;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use hashfold::{
    Command, Error, ErrorKind, Inputs, Job, Join, Keep, Key, Matches, Rank, RankOrder, Result,
    Settings, Sort, Spec, Stats,
};
use hashfold_io::rejects::is_same_file;
use hashfold_io::storage::local_path;

use crate::destination::Destination;
use crate::flags::{
    Arguments, FieldList, FormatName, KeepName, LineCommand, LineFlags, SetFlags, SortFlags,
    UniqFlags,
};
use crate::progress::ProgressLine;
use crate::{chart, report};

pub fn run(command: &LineCommand, arguments: &Arguments) -> Result<ExitCode> {
    let gnu = command.gnu_flags().filter(|gnu| gnu.checks());
    let (error, gnu) = match (run_job(command, arguments), gnu) {
        (Err(error), Some(gnu)) => (error, gnu),
        (result, _) => return result.map(|()| ExitCode::SUCCESS),
    };
    // As in GNU sort, status 1 means disorder and nothing else.
    let is_disorder = error.kind() == ErrorKind::Disorder;
    if !(is_disorder && gnu.checks_quietly()) {
        report::say(error);
    }
    Ok(ExitCode::from(if is_disorder { 1 } else { 2 }))
}

fn run_job(command: &LineCommand, arguments: &Arguments) -> Result<()> {
    let (started, LineFlags { files, output, resources, .. }) = (Instant::now(), command.flags());
    let files = || arguments.files(files);
    let Spec { job, command: what, .. } = spec(command)?;
    check_rejects(command.flags().keys.rejects.as_deref(), output.as_deref())?;
    let progress = ProgressLine::start(resources.quiet, files().any(|file| file == "-"));
    let mut destination = Destination::open(output.as_deref(), resources, &progress)?;
    let job = job
        .memory(resources.budget())
        .progress(progress.state())
        .set_aside(arguments.memory_bytes() + destination.memory_bytes());

    let is_chart = |rank: Rank| match command.format() {
        Some(format) => format == FormatName::Chart,
        None => rank.limit.is_some() && destination.is_terminal(),
    };
    let stats = match what {
        Command::Rank { rank, .. } if is_chart(rank) => {
            chart::draw(job.rank(Inputs::of_arguments(files()), rank)?, &mut destination)
        }
        _ => job.run(what, Inputs::of_arguments(files()), &mut destination),
    }?;
    destination.finish(files().filter_map(|file| {
        local_path(Path::new(if file == "-" { OsStr::new("/dev/stdin") } else { file })).ok()
    }))?;
    drop(progress);
    stats.notices.iter().for_each(report::say);
    if resources.stats {
        let Stats { spilled_bytes, threads, ref strategy, .. } = stats;
        report::stats(&stats.figures(), spilled_bytes, threads, Some(strategy), started);
    }
    Ok(())
}

/// Two results in one file would overwrite each other.
fn check_rejects(rejects: Option<&Path>, output: Option<&Path>) -> Result<()> {
    let output = output.filter(|&output| output != "-").unwrap_or(Path::new("/dev/stdout"));
    match rejects {
        Some(rejects) if is_same_file(rejects, output) => {
            Err(Error::usage("--rejects names the output; give it a file of its own"))
        }
        _ => Ok(()),
    }
}

/// The job that the flags describe. Its inputs stay in the arguments, which saves copying their names.
pub fn spec(command: &LineCommand) -> Result<Spec> {
    let format = command.format().and_then(FormatName::of_rows).unwrap_or_default();
    let ranking = |rank| Command::Rank { rank, format };
    let matches = |flags: &SetFlags| if flags.all { Matches::All } else { Matches::First };
    let what = match *command {
        LineCommand::Uniq(UniqFlags { once: true, .. }) => Command::Uniq(Keep::Once),
        LineCommand::Uniq(UniqFlags { keep: KeepName::Last, .. }) => Command::Uniq(Keep::Last),
        LineCommand::Uniq(_) => Command::Uniq(Keep::First),
        LineCommand::Join(ref flags) => {
            Command::Join(if flags.left { Join::Left } else { Join::Inner })
        }
        LineCommand::Intersect(ref flags) => Command::Intersect(matches(flags)),
        LineCommand::Diff(ref flags) => Command::Diff(matches(flags)),
        LineCommand::Sort(SortFlags { unique, reverse, ref gnu, .. }) => {
            (if gnu.checks() { Command::CheckOrder } else { Command::Sort })(Sort {
                unique,
                reverse,
            })
        }
        LineCommand::Dups { min_count, locate: true, .. } => {
            if command.format().is_some_and(|format| format != FormatName::Tsv) {
                return Err(Error::usage("--locate has only the format tsv"));
            }
            Command::Locate { min_count: min_count.max(2) }
        }
        LineCommand::Dups { min_count, .. } => {
            ranking(Rank { min_count: min_count.max(2), ..Rank::default() })
        }
        LineCommand::Count { min_count, ref order, .. } => {
            let order = if order == "key" { RankOrder::Key } else { RankOrder::MostFirst };
            ranking(Rank { order, min_count, limit: None })
        }
        LineCommand::Top { rows, least, .. } => {
            let order = if least { RankOrder::LeastFirst } else { RankOrder::MostFirst };
            ranking(Rank { order, min_count: 0, limit: Some(rows) })
        }
    };
    let mut settings = settings(command);
    command.gnu_flags().map_or(Ok(()), |gnu| gnu.apply_to(&mut settings))?;
    Ok(Spec::new(what, Job::of_flags(settings)))
}

/// The key that some options name, and the pattern that is applied to it. With `is_whole`, the key is
/// the whole record if they name none.
fn key_of(
    (field, column, json): (&Option<FieldList>, &[String], &[String]),
    regex: &Option<String>,
    is_whole: bool,
) -> (Option<Key>, Option<String>) {
    let key = match field {
        Some(list) => Key::TypedFields(list.0.clone()),
        None if !column.is_empty() => Key::Columns(column.to_vec()),
        None if !json.is_empty() => Key::Json(json.to_vec()),
        None if is_whole => Key::Line,
        None => return (regex.clone().map(Key::Regex), None),
    };
    (Some(key), regex.clone())
}

fn settings(command: &LineCommand) -> Settings {
    let (LineFlags { keys, filters, resources, .. }, rank) =
        (command.flags(), command.rank_flags());
    let (key, regex) = key_of((&keys.field, &keys.column, &keys.json), &keys.regex, keys.csv);
    let (other_key, other_regex) = command.other_key_flags().map_or((None, None), |it| {
        key_of((&it.other_field, &it.other_column, &it.other_json), &it.other_regex, it.other_line)
    });
    let keep = if let LineCommand::Uniq(flags) = command { &flags.keep } else { &KeepName::First };
    Settings {
        memory: resources.memory.map(|size| size.0),
        threads: resources.threads.map(NonZero::get),
        temp_dir: resources.temp_dir.clone(),
        raw: keys.raw,
        zero_terminated: keys.zero_terminated,
        encoding: keys.encoding.clone(),
        key: key.unwrap_or_default(),
        key_fn: None,
        delimiter: keys.delimiter,
        csv: keys.csv,
        no_header: keys.no_header,
        header_line: keys.header_line,
        escape: keys.escape,
        nulls: keys.null.clone(),
        ignore_case: keys.ignore_case,
        trim: keys.trim,
        skip_empty: keys.skip_empty,
        skip_bad: keys.skip_bad,
        rejects: keys.rejects.clone(),
        weight: rank.and_then(|rank| rank.weight.clone()),
        counted: rank.is_some_and(|rank| rank.counted),
        regex,
        key_type: None,
        decimal_comma: keys.decimal_comma,
        filters: filters.conditions.clone(),
        grep: filters.grep.clone(),
        vgrep: filters.vgrep.clone(),
        other_key,
        other_regex,
        keep_max: if let KeepName::Max(part) = keep { Some(part.clone()) } else { None },
        keep_min: if let KeepName::Min(part) = keep { Some(part.clone()) } else { None },
        limit: if let LineCommand::Sort(flags) = command { flags.limit } else { None },
        added: if let LineCommand::Join(flags) = command { flags.add.clone() } else { Vec::new() },
    }
}
