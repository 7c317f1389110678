//! Runs the commands that work on lines and rows.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Instant;

use hashfold::{
    Error, Format, Inputs, Job, Keep, Key, Matches, Rank, RankOrder, Result, Sort, Stats,
};

use crate::destination::Destination;
use crate::flags::{
    Arguments, FormatName, KeyFlags, LineCommand, LineFlags, RankFlags, ResourceFlags, SetFlags,
    Which,
};
use crate::progress::ProgressLine;
use crate::{chart, report};

pub fn run(command: &LineCommand, arguments: &Arguments) -> Result<()> {
    let (started, LineFlags { files, output, keys, resources }) = (Instant::now(), command.flags());
    let files = || arguments.files(files);
    let progress = ProgressLine::start(resources.quiet, files().any(|file| file == "-"));
    let mut destination = Destination::open(output.as_deref(), &progress)?;
    let job = with_resources(with_keys(Job::new(), keys), resources)
        .progress(progress.state())
        .set_aside(arguments.memory_bytes() + destination.memory_bytes());

    let stats = execute(command, job, inputs(files()), &mut destination)?;
    destination.finish(
        files().map(|file| Path::new(if file == "-" { OsStr::new("/dev/stdin") } else { file })),
    )?;
    drop(progress);
    stats.notices.iter().for_each(report::say);
    if resources.stats {
        let Stats { records, input_bytes, spilled_bytes, keyless_records, bad_records, .. } = stats;
        let figures = [
            ("records", records),
            ("keyless_records", keyless_records),
            ("bad_records", bad_records),
            ("input_bytes", input_bytes),
            ("spilled_bytes", spilled_bytes),
        ];
        report::stats(&figures, started);
    }
    Ok(())
}

pub fn inputs<'a>(files: impl Iterator<Item = &'a OsStr>) -> Inputs<'static> {
    files.fold(
        Inputs::new(),
        |inputs, file| if file == "-" { inputs.stdin() } else { inputs.path(file) },
    )
}

fn execute(
    command: &LineCommand,
    job: Job,
    inputs: Inputs<'_>,
    output: &mut Destination<'_>,
) -> Result<Stats> {
    let matches = |flags: &SetFlags| if flags.all { Matches::All } else { Matches::First };
    let (flags, rank) = match *command {
        LineCommand::Uniq { keep, once, .. } => {
            let keep = match keep {
                _ if once => Keep::Once,
                Which::First => Keep::First,
                Which::Last => Keep::Last,
            };
            return job.uniq(inputs, keep, output);
        }
        LineCommand::Intersect(ref flags) => return job.intersect(inputs, matches(flags), output),
        LineCommand::Diff(ref flags) => return job.diff(inputs, matches(flags), output),
        LineCommand::Sort { unique, reverse, .. } => {
            return job.sort(inputs, Sort { unique, reverse }, output);
        }
        LineCommand::Dups { min_count, locate: true, ref rank } => {
            if rank.format.is_some_and(|format| format != FormatName::Tsv) {
                return Err(Error::usage("--locate has only the format tsv"));
            }
            return with_weight(job, rank).locate(inputs, min_count.max(2), output);
        }
        LineCommand::Dups { min_count, ref rank, .. } => {
            (rank, Rank { min_count: min_count.max(2), ..Rank::default() })
        }
        LineCommand::Count { min_count, ref order, ref rank } => {
            let order = if order == "key" { RankOrder::Key } else { RankOrder::MostFirst };
            (rank, Rank { order, min_count, limit: None })
        }
        LineCommand::Top { rows, least, ref rank } => {
            let order = if least { RankOrder::LeastFirst } else { RankOrder::MostFirst };
            (rank, Rank { order, min_count: 0, limit: Some(rows) })
        }
    };
    let default_format = if rank.limit.is_some() && output.is_terminal() {
        FormatName::Chart
    } else {
        FormatName::Tsv
    };
    let ranking = with_weight(job, flags).rank(inputs, rank)?;
    let format = match flags.format.unwrap_or(default_format) {
        FormatName::Chart => return chart::draw(ranking, output),
        FormatName::Tsv => Format::Tsv,
        FormatName::Uniq => Format::Uniq,
        FormatName::Jsonl => Format::Jsonl,
        FormatName::Csv => Format::Csv,
    };
    ranking.write(format, output)
}

fn with_resources(mut job: Job, flags: &ResourceFlags) -> Job {
    if let Some(size) = flags.memory {
        job = job.memory(size.0);
    }
    if let Some(threads) = flags.threads {
        job = job.threads(threads.get());
    }
    flags.temp_dir.iter().fold(job, Job::temp_dir)
}

fn with_keys(job: Job, flags: &KeyFlags) -> Job {
    let key = match &flags.regex {
        Some(pattern) => Key::Regex(pattern.clone()),
        None if !flags.field.is_empty() => {
            Key::Fields(flags.field.iter().flat_map(|list| list.0.clone()).collect())
        }
        None if !flags.column.is_empty() => Key::Columns(flags.column.clone()),
        None if !flags.json.is_empty() => Key::Json(flags.json.clone()),
        None => Key::Line,
    };
    let job = flags.delimiter.into_iter().fold(job, Job::delimiter);
    (flags.encoding.iter().fold(job, Job::encoding).key(key))
        .ignore_case(flags.ignore_case)
        .trim(flags.trim)
        .skip_empty(flags.skip_empty)
        .skip_bad(flags.skip_bad)
        .raw(flags.raw)
        .zero_terminated(flags.zero_terminated)
}

fn with_weight(job: Job, flags: &RankFlags) -> Job {
    flags.weight.iter().fold(job, Job::weight).counted(flags.counted)
}
