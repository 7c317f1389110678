use std::path::Path;

use hashfold_io::records::Syntax;
use hashfold_io::{Error, Inputs, Resources, Result, Session, Size};

use crate::parse::{Counts, Parsed};
use crate::store::{Folder, Index, Predicates, TermFile, Tree};
use crate::tuples::{Packing, Tuples};
use crate::{Jena, RdfSyntax, dictionary, pack, parse};

const LEAST_MEMORY: usize = 32 << 20;
/// For the buffers of the files that are being written, and the statistics.
const WRITING_BYTES: usize = 3 << 20;

/// How RDF is to be loaded.
#[derive(Clone, Debug)]
pub struct Load {
    pub jena: Jena,
    /// That of all inputs. By default each one's name tells.
    pub syntax: Option<RdfSyntax>,
    /// What relative IRIs in Turtle and TriG are resolved against. By default each file's own.
    pub base: Option<String>,
    /// The graph for statements that name none.
    pub graph: Option<String>,
    /// Whether to take the IRIs and language tags that Jena only warns about.
    pub lenient: bool,
    /// Whether to go on past a line of N-Triples or N-Quads that has a fault.
    pub skip_bad: bool,
}

/// What a load did.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub input_bytes: u64,
    pub spilled_bytes: u64,
    /// The statements that were read, with their repeats.
    pub statements: u64,
    /// The distinct statements in the default graph, and in the named ones.
    pub triples: u64,
    pub quads: u64,
    /// The terms that are not inlined.
    pub terms: u64,
    /// The literals that Jena's own loader would have changed.
    pub kept_exact: u64,
    pub bad_lines: u64,
}

impl Report {
    pub(crate) fn add(&mut self, counts: Counts) {
        self.input_bytes += counts.input_bytes;
        self.statements += counts.triples + counts.quads;
        self.bad_lines += counts.bad_lines;
    }

    /// The figures of the data, by their names in `--stats`.
    pub fn figures(&self) -> [(&'static str, u64); 7] {
        [
            ("records", self.statements),
            ("bad_records", self.bad_lines),
            ("triples", self.triples),
            ("quads", self.quads),
            ("terms", self.terms),
            ("kept_exact", self.kept_exact),
            ("input_bytes", self.input_bytes),
        ]
    }

    /// What a user should be told, a line each.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let counted = [
            (self.bad_lines, "malformed line was skipped", "malformed lines were skipped"),
            (
                self.kept_exact,
                "literal that Jena's own loader would change was kept exact",
                "literals that Jena's own loader would change were kept exact",
            ),
        ];
        counted
            .into_iter()
            .filter(|&(count, ..)| count > 0)
            .map(|(count, one, many)| format!("{count} {}", if count == 1 { one } else { many }))
    }
}

impl Load {
    pub fn new(jena: Jena) -> Load {
        Load { jena, syntax: None, base: None, graph: None, lenient: false, skip_bad: false }
    }

    /// Makes a database at `location`, which must be missing or an empty folder.
    pub fn run(
        &self,
        resources: &Resources,
        inputs: Inputs<'_>,
        location: &Path,
    ) -> Result<Report> {
        let session = self.session(resources, inputs)?;
        let folder = Folder::begin(location)?;
        let Parsed { terms, streams, prefixes, counts } = parse::parse(&session, self, 0, 0)?;

        let term_file = TermFile::create(&folder, "nodes-data")?;
        let dictionary = dictionary::build(&session, terms, &term_file, self.jena)?;
        pack::hash_tree(&folder, "nodes", &term_file, self.jena, |mut tree| {
            Ok(session.merge(dictionary.hashes, "writing nodes")?.write_to(
                &mut tree,
                |mut part, writer| {
                    session.progress().advance(part.bytes);
                    part.try_for_each(|record| writer.put_key(record.key))
                },
            )?)
        })?;

        let mut report = Report {
            terms: dictionary.terms,
            kept_exact: dictionary.kept_exact,
            ..Report::default()
        };
        report.add(counts);
        let mut predicates = Predicates::default();
        let packing = Packing::for_term_file(term_file.len());
        let tuples = Tuples::new(&session, streams, dictionary.ids, packing)?;
        for index in &Index::ALL {
            let sorter = tuples.sort(&session, index, counts)?;
            let mut tree = Tree::create(&folder, index.name, index.shape(), |records: &[u8]| {
                predicates.see(index, records)
            })?;
            pack::write_records(&session, index, sorter, packing, &mut tree)?;
            *if index.has_graph() { &mut report.quads } else { &mut report.triples } =
                tree.finish()?;
        }
        session.progress().begin("syncing", None);
        pack::finish(folder, term_file, predicates, &prefixes, self.jena)?;
        Ok(Report { spilled_bytes: session.engine.spilled_bytes(), ..report })
    }

    pub(crate) fn session<'a>(
        &self,
        resources: &Resources,
        inputs: Inputs<'a>,
    ) -> Result<Session<'a>> {
        for (flag, iri) in [("--base", &self.base), ("--graph", &self.graph)] {
            if let Some(Err(error)) = iri.as_deref().map(oxiri::Iri::parse) {
                return Err(Error::usage(format_args!("{flag} takes an absolute IRI: {error}")));
            }
        }
        let memory = resources.memory.unwrap_or_else(|| resources.budget().max(LEAST_MEMORY));
        if memory < LEAST_MEMORY {
            return Err(Error::usage(format_args!(
                "this budget is too small; tdbload needs --memory {}",
                Size(LEAST_MEMORY)
            )));
        }
        // The library's parser has copies of a long record beside ours.
        let copies_bytes = 2
            * (memory / hashfold_engine::Plan::RECORD_SHARE)
                .min(hashfold_engine::Plan::RECORD_LIMIT);
        Session::open(
            &Resources { memory: Some(memory), ..resources.clone() },
            copies_bytes + WRITING_BYTES,
            Syntax::default(),
            inputs,
        )
    }
}
