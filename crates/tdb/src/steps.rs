//! The steps of a load, over an exchange.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use hashfold_cluster::Stage::{Commit, Fold, Pack, Resolve, Scatter};
use hashfold_cluster::{Channel, Exchange};
use hashfold_engine::Context;
use hashfold_engine::fold::Partitions;
use hashfold_engine::sort::{SortOrder, Sorter};
use hashfold_io::rejects::{RejectsFile, check_outside};
use hashfold_io::{InputSet, Inputs, Resources, Result};

use crate::dictionary::{self, TermIds, TermSection};
use crate::parse::{self, Parsed, Prefixes};
use crate::store::{DatabaseDir, Index, Predicates, TermFile, Tree};
use crate::tuples::{self, Packing, Tuples};
use crate::{Load, Report, pack};

const TERMS: Channel = Channel::new(Scatter, Fold, 0);
const STATEMENTS: Channel = Channel::new(Scatter, Resolve, 1);
const TERM_RECORDS: Channel = Channel::new(Fold, Commit, 0);
const IDS: Channel = Channel::new(Fold, Resolve, 1);
const HASHES: Channel = Channel::new(Fold, Pack, 2);
/// Numbers below `Index::ALL.len()` belong to the indexes' channels.
const HASH_RECORDS: Channel = Channel::new(Pack, Commit, Index::ALL.len() as u8);

impl Load {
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
        let resources = &Resources { reserved, ..resources.clone() };
        let (inputs, folder) = (self.open(resources, inputs)?, DatabaseDir::begin(location)?);
        let steps =
            Steps { load: self, resources, exchange: Exchange::InProcess, inputs: Some(&inputs) };
        let report = steps.run(Some(&folder))?;
        rejects.map_or(Ok(()), |file| file.commit(&inputs.rejects))?;
        folder.commit().map(|()| report)
    }
}

pub(crate) struct Steps<'a> {
    pub load: &'a Load,
    pub resources: &'a Resources,
    pub exchange: Exchange<'a>,
    /// `None` in a stage that parses nothing.
    pub inputs: Option<&'a InputSet<'a>>,
}

impl Steps<'_> {
    /// Writes the database's files into `folder`, if there is one.
    pub fn run(&self, folder: Option<&DatabaseDir>) -> Result<Report> {
        let (exchange, jena, mut report) = (self.exchange, self.load.jena, Report::default());
        let context = &self
            .inputs
            .map_or_else(|| self.load.context(self.resources), |it| Ok(it.context.clone()))?;
        let term_file = folder.map(|folder| TermFile::create(folder, "nodes-data")).transpose()?;

        let (terms, mut statements, parsed) = match self.inputs {
            Some(inputs) => {
                parse::parse(inputs, self.load, exchange.number(), exchange.first_input())?
            }
            None => (Partitions::new(context, None), Vec::new(), Parsed::default()),
        };
        exchange.by_hash(TERMS, &terms)?;
        exchange.to_same_split(STATEMENTS, context, &mut statements)?;
        let counts = match exchange.task().filter(|task| task.stage == Resolve) {
            Some(task) => task.receipt::<Parsed>(Scatter, task.number)?.counts,
            None => parsed.counts,
        };
        let prefixes = self.gather_parsed(context, parsed, &mut report)?;

        let [mut ids, mut hashes] = [(); 2].map(|()| Sorter::new(context, SortOrder::default()));
        let (mut section, mut term_ids) = (TermSection::default(), TermIds::default());
        exchange.concatenate(TERM_RECORDS, as_output(&mut term_file.as_ref()), |output| {
            section = dictionary::build(terms, exchange.number(), jena, output, &ids, &hashes)?;
            Ok(())
        })?;
        exchange.gather((Fold, &[Resolve, Pack, Commit]), section, |section| {
            report.terms += section.terms;
            report.kept_exact += section.kept_exact;
            term_ids.add(section)
        })?;
        exchange.by_position(IDS, &mut ids)?;
        exchange.by_range(HASHES, &mut hashes)?;
        let mut write_hashes = |tree: Option<&mut (dyn Write + Send)>| {
            exchange.concatenate(HASH_RECORDS, tree, |output| {
                pack::write_hashes(&mut hashes, &term_ids, output)
            })
        };
        match folder.zip(term_file.as_ref()) {
            Some((folder, terms)) => {
                pack::hash_tree(folder, "nodes", terms, jena, |it| write_hashes(Some(it)))
            }
            None => write_hashes(None),
        }?;

        let packing = Packing::for_term_file(term_ids.file_len);
        let tuples =
            exchange.runs(Resolve).then(|| Tuples::new(statements, &mut ids, &term_ids, counts));
        let predicates =
            self.write_indexes(context, tuples.transpose()?, packing, folder, &mut report)?;
        if let Some((folder, term_file)) = folder.zip(term_file) {
            context.progress.begin("syncing", None);
            pack::finish(folder, term_file, predicates, &prefixes, jena)?;
        }
        (report.spilled_bytes, report.threads) = (context.spilled_bytes(), context.threads_used());
        Ok(report)
    }

    /// Adds what all inputs hold to `report`, and returns their prefixes.
    fn gather_parsed(
        &self,
        context: &Context,
        own: Parsed,
        report: &mut Report,
    ) -> Result<Prefixes> {
        let (mut prefixes, mut has_statements) = (Prefixes::new(&context.plan), Vec::new());
        self.exchange.gather((Scatter, &[Commit]), own, |parsed| {
            report.add(parsed.counts);
            parsed.prefixes.into_iter().for_each(|(name, iri)| prefixes.declare(&name, &iri, 0));
            for (input, has_any) in (parsed.first_input..).zip(parsed.has_statements) {
                has_statements.resize(input + 1, false);
                has_statements[input] |= has_any;
            }
            Ok(())
        })?;
        prefixes.check(|| self.load.open(self.resources, Inputs::new()))?;
        for input in (0..has_statements.len()).filter(|&input| !has_statements[input]) {
            report.add_empty_input(self.exchange.input_name(self.inputs, input));
        }
        Ok(prefixes)
    }

    /// Sorts and writes one index after another.
    fn write_indexes(
        &self,
        context: &Arc<Context>,
        tuples: Option<Tuples>,
        packing: Packing,
        folder: Option<&DatabaseDir>,
        report: &mut Report,
    ) -> Result<Predicates> {
        let (mut predicates, mut records) = (Predicates::default(), [0; 2]);
        for (index, number) in Index::ALL.iter().zip(0..) {
            let mut sorter = Sorter::new(context, tuples::ORDER);
            tuples.iter().try_for_each(|tuples| tuples.sort(index, packing, &sorter))?;
            self.exchange.by_range(Channel::new(Resolve, Pack, number), &mut sorter)?;
            let watch = |records: &[u8]| predicates.see(index, records);
            let mut tree =
                folder.map(|it| Tree::create(it, index.name, index.layout(), watch)).transpose()?;
            let channel = Channel::new(Pack, Commit, number);
            self.exchange.concatenate(channel, as_output(&mut tree), |output| {
                records[usize::from(index.has_graph())] =
                    pack::write_tuples(index, &mut sorter, packing, output)?;
                Ok(())
            })?;
            tree.map(Tree::finish).transpose()?;
        }
        self.exchange.gather((Pack, &[Commit]), records, |[triples, quads]| {
            (report.triples, report.quads) = (report.triples + triples, report.quads + quads);
            Ok(())
        })?;
        Ok(predicates)
    }
}

fn as_output(writer: &mut Option<impl Write + Send>) -> Option<&mut (dyn Write + Send)> {
    writer.as_mut().map(|writer| writer as _)
}
