//! Reads RDF into stored statements and scattered terms.

mod fast;
#[cfg(any(test, feature = "fuzzing"))]
mod fast_check;
#[cfg(test)]
mod fast_tests;
mod library;
mod lines;
mod pieces;
mod statements;
mod terse;

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Mutex;

use hashfold_engine::fold::Partitions;
use hashfold_engine::lock;
use hashfold_io::blocks::{Blocks, Feed, Order};
use hashfold_io::{Result, Session};

#[cfg(any(test, feature = "fuzzing"))]
pub use fast_check::check_fast_parser;
pub(crate) use statements::{INLINE, NO_GRAPH, SegmentHeader, Stream};

use crate::Load;
use statements::Statements;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RdfSyntax {
    NTriples,
    NQuads,
    Turtle,
    TriG,
}

impl FromStr for RdfSyntax {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<RdfSyntax, Self::Err> {
        match &*name.to_ascii_lowercase().replace('-', "") {
            "nt" | "ntriples" => Ok(RdfSyntax::NTriples),
            "nq" | "nquads" => Ok(RdfSyntax::NQuads),
            "ttl" | "turtle" => Ok(RdfSyntax::Turtle),
            "trig" => Ok(RdfSyntax::TriG),
            _ => Err("expected ntriples, nquads, turtle or trig"),
        }
    }
}

impl RdfSyntax {
    /// By a file's extension, under that of any compression.
    pub fn of_name(name: &[u8]) -> Option<RdfSyntax> {
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        let plain = [".gz", ".zst", ".bz2", ".xz", ".lz4"]
            .iter()
            .find_map(|suffix| name.strip_suffix(suffix));
        plain.unwrap_or(&name).rsplit_once('.')?.1.parse().ok()
    }

    /// Whether each line stands alone, so that a file can be split.
    pub fn is_line_based(self) -> bool {
        matches!(self, RdfSyntax::NTriples | RdfSyntax::NQuads)
    }
}

#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Counts {
    pub input_bytes: u64,
    pub triples: u64,
    pub quads: u64,
    pub bad_lines: u64,
}

pub(crate) struct Parsed {
    /// The first occurrences of terms, each with its position.
    pub terms: Partitions,
    /// In the order of their positions.
    pub streams: Vec<Stream>,
    pub prefixes: BTreeMap<String, String>,
    pub counts: Counts,
}

/// What the parsers need to know of one input.
#[derive(Clone, Copy)]
struct Source<'a> {
    load: &'a Load,
    syntax: RdfSyntax,
    /// Keeps its blank nodes apart from those of other inputs.
    scope: usize,
    record_bytes: usize,
}

/// Each thread fills a stream of its own, numbered from `first_stream`. The inputs' blank nodes
/// are in the scopes from `first_scope` on.
pub(crate) fn parse(
    session: &Session<'_>,
    load: &Load,
    first_stream: u64,
    first_scope: usize,
) -> Result<Parsed> {
    let syntax_of = |input| {
        let problem =
            "its name does not tell its syntax; use --syntax ntriples, nquads, turtle or trig";
        load.syntax
            .or_else(|| RdfSyntax::of_name(session.name(input)))
            .ok_or_else(|| session.error(input, None, problem))
    };
    let syntaxes = session.all_inputs().map(syntax_of).collect::<Result<Vec<_>>>()?;
    let source = |input: usize| Source {
        load,
        syntax: syntaxes[input],
        scope: first_scope + input,
        record_bytes: session.engine.plan.record_bytes,
    };

    let (engine, threads) = (&session.engine, session.engine.plan.threads);
    let terms = Partitions::new(
        engine,
        session
            .stored_bytes(session.all_inputs())
            .filter(|_| session.is_plain(session.all_inputs())),
    );
    let spare_bytes = (engine.plan.work_bytes - Blocks::memory_bytes(session)) / threads;
    let workers = (0..threads as u64)
        .map(|stream| Statements::new(engine, &terms, load, first_stream + stream, spare_bytes));
    let (idle, mut prefixes) = (Mutex::new(workers.collect::<Result<Vec<_>>>()?), BTreeMap::new());

    let mut next = 0;
    for alike in syntaxes.chunk_by(|left, right| left.is_line_based() && right.is_line_based()) {
        let inputs: Range<usize> = next..next + alike.len();
        next = inputs.end;
        let order = if alike[0].is_line_based() { Order::Any } else { Order::Numbered };
        let blocks = Blocks::new(session, "parsing", Feed::Inputs(inputs.clone()), order);
        if order == Order::Any {
            let mut busy = engine.run(threads, || {
                let mut statements = lock(&idle).pop().expect("each thread has its statements");
                blocks
                    .for_each(|block| lines::parse(block, source(block.input), &mut statements))?;
                Result::<_>::Ok(statements)
            })?;
            lock(&idle).append(&mut busy);
        } else {
            prefixes.extend(terse::parse(
                session,
                &blocks,
                inputs.start,
                source(inputs.start),
                &mut lock(&idle)[0],
            )?);
        }
        blocks.finish()?;
    }

    let (mut streams, mut counts) = (Vec::new(), Counts::default());
    for statements in idle.into_inner().expect("a worker's panic ends the job") {
        counts += statements.counts;
        streams.push(statements.finish()?);
    }
    streams.sort_by_key(|stream| stream.number);
    Ok(Parsed { terms, streams, prefixes, counts })
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.input_bytes += other.input_bytes;
        self.triples += other.triples;
        self.quads += other.quads;
        self.bad_lines += other.bad_lines;
    }
}
