//! Reads RDF into stored statements and scattered terms.
//!
//! The usual lines of N-Triples and N-Quads take the [`fast`] parser. All other text is cut into
//! [`tokens`], which pass a [`filter`] on their way to [`oxttl_parser`].

mod diagnosis;
mod document;
mod error;
mod fast;
#[cfg(any(test, feature = "fuzzing"))]
mod fast_check;
#[cfg(test)]
mod fast_tests;
mod filter;
mod footprint;
mod iri;
mod lines;
mod oxttl_parser;
mod prefixes;
mod reader;
mod statements;
mod syntax;
mod terse;
mod tokens;

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::fold::Partitions;
use hashfold_engine::lock;
use hashfold_engine::store::Chain;
use hashfold_io::blocks::{Blocks, Feed, ScanOrder};
use hashfold_io::{InputSet, Result};
use serde::{Deserialize, Serialize};

pub(crate) use document::Counts;
#[cfg(any(test, feature = "fuzzing"))]
pub use fast_check::check_fast_parser;
pub(crate) use iri::{UNION_GRAPH, resolve_alone};
pub(crate) use prefixes::Prefixes;
pub(crate) use statements::{INLINE, NO_GRAPH, SegmentHeader};
pub use syntax::RdfSyntax;

use crate::Load;
use document::Document;
use statements::Statements;
use syntax::extension;
use terse::TerseFiles;

/// The problem with a name that is not that of an [`RdfSyntax`].
fn unknown_syntax(name: &[u8]) -> String {
    let choice = "use --syntax ntriples, nquads, turtle or trig";
    let format = match extension(name).as_deref() {
        Some("rdf" | "owl") => "RDF/XML",
        Some("jsonld") => "JSON-LD",
        _ => return format!("its name does not tell its syntax; {choice}"),
    };
    format!("{format} is not read; {}, or if the name misleads, {choice}", diagnosis::CONVERT)
}

/// What some inputs hold, apart from their statements.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Parsed {
    /// Each name with its IRI.
    pub prefixes: Vec<(String, String)>,
    pub counts: Counts,
    /// The index of the first among all the job's inputs.
    pub first_input: usize,
    /// For each input, whether it has any statement.
    pub has_statements: Vec<bool>,
}

/// Returns the first occurrences of terms, each with its position, and the logs of statements in
/// order. Each thread fills a log of its own, numbered from `first_log`.
pub(crate) fn parse(
    input_set: &InputSet<'_>,
    load: &Load,
    first_log: u64,
    first_input: usize,
) -> Result<(Partitions, Vec<Chain>, Parsed)> {
    let graph = load.graph.as_ref().and_then(|graph| resolve_alone(graph, load.jena).ok());
    let load = &Load { graph, ..load.clone() };
    let syntax_of = |input| {
        load.syntax
            .or_else(|| RdfSyntax::of_name(input_set.name(input)))
            .ok_or_else(|| input_set.error(input, None, unknown_syntax(input_set.name(input))))
    };
    let syntaxes = input_set.all_inputs().map(syntax_of).collect::<Result<Vec<_>>>()?;
    let source = |input: usize| Document {
        load,
        syntax: syntaxes[input],
        scope: first_input + input,
        record_bytes: input_set.context.plan.record_bytes,
        is_strict: load.strict,
    };

    let (context, threads) = (&input_set.context, input_set.context.plan.threads);
    let terms = Partitions::new(
        context,
        input_set
            .stored_bytes(input_set.all_inputs())
            .filter(|_| input_set.is_plain(input_set.all_inputs())),
    );
    let share = context.work.bytes().saturating_sub(Blocks::memory_bytes(input_set)) / threads;
    let workers = (first_log..).take(threads);
    let workers = workers.map(|log| Statements::new(&terms, load, log, context.work.split(share)?));
    let idle = Mutex::new(workers.collect::<Result<Vec<_>>>()?);
    let has_statements: Vec<_> = input_set.all_inputs().map(|_| AtomicBool::new(false)).collect();
    let mut terse = TerseFiles::new(input_set);

    let mut next = 0;
    for alike in syntaxes.chunk_by(|left, right| left.is_line_based() && right.is_line_based()) {
        let inputs: Range<usize> = next..next + alike.len();
        next = inputs.end;
        let order = if alike[0].is_line_based() { ScanOrder::Any } else { ScanOrder::Numbered };
        if order == ScanOrder::Any && terse.has_outgrown_budget() {
            continue;
        }
        let blocks = Blocks::new(input_set, "parsing", Feed::Inputs(inputs.clone()), order)?;
        if order == ScanOrder::Any {
            let mut busy = context.run_on_demand(threads, |_, recruit| {
                let mut statements = lock(&idle).pop().expect("each thread has its statements");
                blocks.for_each(recruit, |block| {
                    let added = lines::parse(block, source(block.input), &mut statements)?;
                    has_statements[block.input].fetch_or(added > 0, Relaxed);
                    Ok(())
                })?;
                Result::<_>::Ok(statements)
            })?;
            lock(&idle).append(&mut busy);
        } else {
            let added =
                terse.parse(&blocks, inputs.start, source(inputs.start), &mut lock(&idle)[0])?;
            has_statements[inputs.start].store(added > 0, Relaxed);
        }
        blocks.finish()?;
    }

    let prefixes = terse.finish()?.into_list();
    let (mut workers, mut logs, mut counts) =
        (std::mem::take(&mut *lock(&idle)), Vec::new(), Counts::default());
    workers.sort_by_key(|statements| statements.number);
    for statements in workers {
        let (log, own) = statements.finish()?;
        logs.push(log);
        counts += own;
    }
    drop(idle);
    let has_statements = has_statements.into_iter().map(AtomicBool::into_inner).collect();
    Ok((terms, logs, Parsed { prefixes, counts, first_input, has_statements }))
}
