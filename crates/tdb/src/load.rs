use std::path::{Path, PathBuf};

use hashfold_io::records::Syntax;
use hashfold_io::rejects::{OnMalformed, RejectsFile, check_outside};
use hashfold_io::{Error, InputSet, Inputs, Resources, Result, Size};

use crate::parse::{Parsed, UNION_GRAPH, resolve_alone};
use crate::store::{Folder, Index, Predicates, TermFile, Tree};
use crate::tuples::{Packing, Tuples};
use crate::{Jena, RdfSyntax, Report, dictionary, pack, parse};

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
    /// Whether to refuse all that the W3C's grammars do, and not only what Jena does.
    pub strict: bool,
    /// Whether to go on past a line of N-Triples or N-Quads that has a fault.
    pub skip_bad: bool,
    /// The file for such lines. It implies `skip_bad`.
    pub rejects: Option<PathBuf>,
}

impl Load {
    pub fn new(jena: Jena) -> Load {
        Load {
            jena,
            syntax: None,
            base: None,
            graph: None,
            strict: false,
            skip_bad: false,
            rejects: None,
        }
    }

    /// Makes a database at `location`, which must be missing or an empty folder.
    pub fn run(
        &self,
        resources: &Resources,
        inputs: Inputs<'_>,
        location: &Path,
    ) -> Result<Report> {
        self.rejects.iter().try_for_each(|path| check_outside("--rejects", path, location))?;
        let rejects = self.rejects.as_ref().map(|path| RejectsFile::create(path, &inputs));
        let rejects = rejects.transpose()?;
        let reserved = resources.reserved + rejects.as_ref().map_or(0, RejectsFile::memory_bytes);
        let session = self.session(&Resources { reserved, ..resources.clone() }, inputs)?;
        let folder = Folder::begin(location)?;
        let Parsed { terms, streams, prefixes, counts, has_statements } =
            parse::parse(&session, self, 0, 0)?;
        let mut report = Report::default();
        report.add(counts);
        for (input, _) in has_statements.into_iter().enumerate().filter(|&(_, has)| !has) {
            report.add_empty_input(session.name(input));
        }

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

        (report.terms, report.kept_exact) = (dictionary.terms, dictionary.kept_exact);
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
        pack::finish(&folder, term_file, predicates, &prefixes, self.jena)?;
        rejects.map_or(Ok(()), |file| file.commit(&session.rejects))?;
        folder.commit()?;
        report.spilled_bytes = session.context.spilled_bytes();
        Ok(report)
    }

    pub(crate) fn session<'a>(
        &self,
        resources: &Resources,
        inputs: Inputs<'a>,
    ) -> Result<InputSet<'a>> {
        for (flag, iri) in [("--base", &self.base), ("--graph", &self.graph)] {
            if let Some(Err(error)) = iri.as_ref().map(|iri| resolve_alone(iri, self.jena)) {
                return Err(Error::usage(format_args!("{flag} takes an absolute IRI: {error}")));
            }
        }
        if self.graph.as_deref() == Some(UNION_GRAPH) {
            return Err(Error::usage(format_args!(
                "--graph cannot be {UNION_GRAPH}, which is Jena's name for the union of all graphs"
            )));
        }
        let memory = resources.memory.unwrap_or_else(|| resources.budget().max(LEAST_MEMORY));
        if memory < LEAST_MEMORY {
            return Err(Error::usage(format_args!(
                "this budget is too small; tdbload needs --memory {}",
                Size(LEAST_MEMORY)
            )));
        }
        // The library's parser has copies of a long record beside ours. The prefixes share this room.
        let copies_bytes = 2
            * (memory / hashfold_engine::Plan::RECORD_SHARE)
                .min(hashfold_engine::Plan::RECORD_LIMIT);
        let on_malformed = OnMalformed::new(self.skip_bad, self.rejects.is_some());
        InputSet::open(
            &Resources { memory: Some(memory), names_flags: true, ..resources.clone() },
            copies_bytes + WRITING_BYTES,
            Syntax { on_malformed, ..Syntax::default() },
            inputs,
        )
    }
}
