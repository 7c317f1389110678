//! The load as stages of tasks, for many machines.
//!
//! 1. **Scatter** parses a split, and sorts its terms by their MD5.
//! 2. **Fold** lays out the terms of a range of MD5s, which is a stretch of the term file and of
//!    the hash tree, and sends each position its term's offset in that stretch.
//! 3. **Resolve** adds the lengths of the stretches before, and sorts a split's tuples.
//! 4. **Pack** merges a range of each index into its final records.
//! 5. **Commit** joins the stretches and the ranges into files, and builds the branches.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use hashfold_cluster::run::RunReader;
use hashfold_cluster::{
    HASHED, InputSlice, KeyRange, Manifest, Splitting, Stage, Task, each_record,
};
use hashfold_engine::keys::Padded;
use hashfold_engine::sort::{SortOrder, Sorter};
use hashfold_engine::store::Chain;
use hashfold_io::records::Syntax;
use hashfold_io::{Error, InputSet, Inputs, Resources, Result};
use serde::{Deserialize, Serialize};

use crate::dictionary::id_key;
use crate::parse::{self, Counts, Parsed, Prefixes, StatementLog};
use crate::store::{Folder, Index, Predicates, TermFile, Tree};
use crate::terms::{self, hash, record};
use crate::tuples::{self, Packing, Tuples};
use crate::{Load, RdfSyntax, Report, pack};

// The sections of a scatter's run, after its terms.
const STATEMENTS: u8 = 1;
const PREFIXES: u8 = 2;
/// The numbers of the inputs in which it found a statement.
const FILLED_INPUTS: u8 = 3;
// Those of a fold's. The later stages have one for each index.
const OFFSETS: u8 = 0;
const TERM_RECORDS: u8 = 1;
const HASH_RECORDS: u8 = 2;

const MD5_BYTES: usize = 16;
/// A file by which a second attempt at the commit knows that the database is its job's.
const JOB_MARK: &str = "hashfold-job";

/// A fold's receipt. That of a resolve is the term file's length, and a pack's its tuples by index.
#[derive(Default, Serialize, Deserialize)]
struct Stretch {
    bytes: u64,
    terms: u64,
    kept_exact: u64,
}

impl Load {
    /// Passes how the inputs may be split to `split`, once the options and `location` are checked.
    pub fn split<T>(
        &self,
        resources: &Resources,
        location: &Path,
        split: impl FnOnce(Splitting<'_>) -> Result<T>,
    ) -> Result<T> {
        self.session(resources, Inputs::new())?;
        Folder::begin(location)?;
        let may_cut = |name: &str| {
            self.syntax
                .or_else(|| RdfSyntax::of_name(name.as_bytes()))
                .is_some_and(RdfSyntax::is_line_based)
        };
        split(Splitting { syntax: Syntax::default(), may_cut: &may_cut, may_join: true })
    }

    pub fn stages(splits: &[Vec<InputSlice>], partitions: usize) -> Vec<(Stage, usize)> {
        use Stage::*;
        vec![
            (Scatter, splits.len()),
            (Fold, partitions),
            (Resolve, splits.len()),
            (Pack, partitions),
            (Commit, 1),
        ]
    }

    /// Returns the manifest, if the task is the commit.
    pub fn run_task(
        &self,
        resources: &Resources,
        location: &Path,
        task: &Task<'_>,
    ) -> Result<Option<Manifest>> {
        let resources = task.reserve(resources, self.rejects.as_deref());
        let without_inputs = || self.session(&resources, Inputs::new());
        match task.stage {
            // Which thread takes a block would decide its statements' positions.
            Stage::Scatter => {
                self.scatter(&Resources { threads: Some(1), ..resources.clone() }, task)
            }
            Stage::Fold => self.fold(&without_inputs()?, task),
            Stage::Resolve => resolve(&without_inputs()?, task),
            Stage::Pack => pack_share(&without_inputs()?, task),
            Stage::Commit => return self.commit(&without_inputs()?, location, task).map(Some),
            stage => Err(Error::usage(format_args!("this job has no stage {stage}"))),
        }?;
        Ok(None)
    }

    fn scatter(&self, resources: &Resources, task: &Task<'_>) -> Result<()> {
        let session = self.session(resources, Task::inputs(&task.pinned_parts()?))?;
        let Parsed { terms, streams, prefixes, counts, has_statements } =
            parse::parse(&session, self, task.number as u64, task.split()[0].input)?;
        let sorter = Sorter::new(&session.context, SortOrder::default());
        let mut writer = sorter.writer(session.context.plan.work_bytes / 2)?;
        terms.read(|batch| {
            (0..batch.len).try_for_each(|index| {
                let (key, position) = (batch.key(index), batch.values[index].to_be_bytes());
                let md5 =
                    hash::of(record::read(&mut key.bytes()).expect("keys are records"), self.jena);
                writer.push_with_head(&md5, MD5_BYTES, key, &[&position])
            })
        })?;
        writer.finish()?;
        drop(terms);

        let mut output = task.create_scattered_run(&session)?;
        output.push_sorted(&[HASHED], &session, sorter)?;
        streams.iter().try_for_each(|stream| output.push_chain(STATEMENTS, &stream.chain))?;
        prefixes.iter().try_for_each(|(name, iri)| {
            output.push(&[PREFIXES], name.as_bytes(), iri.as_bytes())
        })?;
        for (piece, _) in task.split().iter().zip(has_statements).filter(|&(_, has_any)| has_any) {
            output.push(&[FILLED_INPUTS], &(piece.input as u64).to_be_bytes(), &[])?;
        }
        output.finish(&counts)
    }

    fn fold(&self, session: &InputSet<'_>, task: &Task<'_>) -> Result<()> {
        let context = &session.context;
        let occurrences =
            task.gather(session, Stage::Scatter, Some(&task.partition()), 1, SortOrder::default())?;
        let (offsets, writer_bytes) =
            (Sorter::new(context, SortOrder::default()), context.plan.work_bytes / 4);
        let merge = occurrences.finish().merge(context.plan.work_bytes - writer_bytes)?;
        let (mut writer, mut records, mut hashes) =
            (offsets.writer(writer_bytes)?, Chain::new(context), Chain::new(context));
        let (mut stretch, mut last, mut offset) = (Stretch::default(), Vec::new(), 0);
        each_record(merge, |occurrence| {
            if occurrence.key.bytes() != last {
                let (md5, mut term) = occurrence.key.bytes().split_at(MD5_BYTES);
                offset = records.len();
                records.append(&[term])?;
                hashes.append(&[md5, &offset.to_be_bytes()])?;
                stretch.terms += 1;
                stretch.kept_exact += u64::from(terms::is_kept_exact(
                    record::read(&mut term).expect("keys are records"),
                    self.jena,
                ));
                last.clear();
                last.reserve_exact(occurrence.key.len());
                last.extend_from_slice(occurrence.key.bytes());
            }
            Ok(writer.push_with_head(
                &id_key(number(occurrence.tail.bytes()), offset),
                16,
                Padded::EMPTY,
                &[],
            )?)
        })?;
        writer.finish()?;

        let mut output = task.create_run()?;
        output.push_sorted(&[OFFSETS], session, offsets)?;
        output.push_chain(TERM_RECORDS, &records)?;
        output.push_chain(HASH_RECORDS, &hashes)?;
        output.finish(&Stretch { bytes: records.len(), ..stretch })
    }

    fn commit(&self, session: &InputSet<'_>, location: &Path, task: &Task<'_>) -> Result<Manifest> {
        let (mut report, mut prefixes) = (Report::default(), Prefixes::new(session));
        task.each_run(Stage::Scatter, |run| {
            report.add(run.receipt::<Counts>()?);
            run.read(&KeyRange::section(PREFIXES), |record| {
                let [name, iri] = [record.key.skip(1), record.tail]
                    .map(|text| String::from_utf8_lossy(text.bytes()));
                prefixes.declare(&name, &iri, 0);
                Ok(())
            })
        })?;
        prefixes.check(session)?;
        task.commit_rejects(self.rejects.as_deref())?;
        add_empty_inputs(task, &mut report)?;
        task.each_run(Stage::Fold, |run| {
            let Stretch { terms, kept_exact, .. } = run.receipt()?;
            (report.terms, report.kept_exact) =
                (report.terms + terms, report.kept_exact + kept_exact);
            Ok(())
        })?;
        task.each_run(Stage::Pack, |run| {
            let [triples, .., quads]: [u64; Index::ALL.len()] = run.receipt()?;
            (report.triples, report.quads) = (report.triples + triples, report.quads + quads);
            Ok(())
        })?;
        let (manifest, mark) =
            (task.commit(&report.figures(), report.notices().collect())?, task.job.name());
        if fs::read(Folder::final_path(location, JOB_MARK))
            .is_ok_and(|found| found == mark.as_bytes())
        {
            return Ok(manifest);
        }

        let folder = Folder::begin(location)?;
        let term_file = TermFile::create(&folder, "nodes-data")?;
        pack::hash_tree(&folder, "nodes", &term_file, self.jena, |tree| {
            task.each_run(Stage::Fold, |run| join_stretch(run, &term_file, tree))
        })?;
        let mut predicates = Predicates::default();
        for (index, section) in Index::ALL.iter().zip(0..) {
            let mut tree = Tree::create(&folder, index.name, index.shape(), |records: &[u8]| {
                predicates.see(index, records)
            })?;
            task.each_run(Stage::Pack, |run| {
                run.read(&KeyRange::section(section), |chunk| {
                    Ok(tree.write_all(chunk.tail.bytes())?)
                })
            })?;
            tree.finish()?;
        }
        folder.create(JOB_MARK)?.write_at(mark.as_bytes(), 0)?;
        pack::finish(&folder, term_file, predicates, &prefixes, self.jena)?;
        folder.commit()?;
        Ok(manifest)
    }
}

fn number(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(bytes.try_into().expect("a number has eight bytes"))
}

/// A file is empty only if all of its pieces are.
fn add_empty_inputs(task: &Task<'_>, report: &mut Report) -> Result<()> {
    let pieces = task.job.splits.iter().flatten();
    let mut empty: BTreeMap<_, _> = pieces.map(|it| (it.input as u64, &it.slice.name)).collect();
    task.each_run(Stage::Scatter, |run| {
        run.read(&KeyRange::section(FILLED_INPUTS), |filled| {
            empty.remove(&number(filled.key.skip(1).bytes()));
            Ok(())
        })
    })?;
    empty.values().for_each(|name| report.add_empty_input(name.as_bytes()));
    Ok(())
}

fn resolve(session: &InputSet<'_>, task: &Task<'_>) -> Result<()> {
    let (context, split) = (&session.context, task.number as u64);
    let own = KeyRange::numbered(
        OFFSETS,
        StatementLog::first_position(split)..StatementLog::first_position(split + 1),
    );
    let (ids, mut term_bytes) = (Sorter::new(context, SortOrder::default()), 0);
    let mut writer = ids.writer(context.plan.work_bytes / 2)?;
    task.each_run(Stage::Fold, |run| {
        run.read(&own, |record| {
            let (position, offset) = record.key.bytes()[1..].split_at(8);
            Ok(writer.push_with_head(
                &id_key(number(position), term_bytes + number(offset)),
                16,
                Padded::EMPTY,
                &[],
            )?)
        })?;
        term_bytes += run.receipt::<Stretch>()?.bytes;
        Ok(())
    })?;
    writer.finish()?;

    let (scattered, mut chain) = (task.own_scattered_run()?, Chain::new(context));
    scattered
        .read(&KeyRange::section(STATEMENTS), |chunk| Ok(chain.append(&[chunk.tail.bytes()])?))?;
    let tuples = Tuples::new(
        session,
        vec![StatementLog { number: split, chain }],
        ids,
        Packing::for_term_file(term_bytes),
    )?;
    let (counts, mut output) = (scattered.receipt::<Counts>()?, task.create_run()?);
    for (index, section) in Index::ALL.iter().zip(0..) {
        output.push_sorted(&[section], session, tuples.sort(session, index, counts)?)?;
    }
    output.finish(&term_bytes)
}

fn pack_share(session: &InputSet<'_>, task: &Task<'_>) -> Result<()> {
    let mut term_bytes = 0;
    task.each_run(Stage::Resolve, |run| run.receipt().map(|bytes| term_bytes = bytes))?;
    let (mut output, mut tuples) = (task.create_run()?, [0; Index::ALL.len()]);
    for ((index, section), count) in Index::ALL.iter().zip(0..).zip(&mut tuples) {
        let share = task.share_of(Stage::Resolve, &KeyRange::section(section))?;
        let sorter = task.gather(session, Stage::Resolve, share.as_ref(), 1, tuples::ORDER)?;
        let mut chunks = output.chunks(section);
        pack::write_records(
            session,
            index,
            sorter,
            Packing::for_term_file(term_bytes),
            &mut chunks,
        )?;
        *count = chunks.finish()? / index.shape().record_bytes as u64;
    }
    output.finish(&tuples)
}

/// Appends a fold's terms to the term file, and their hashes to the tree.
fn join_stretch(run: &RunReader<'_>, term_file: &TermFile, tree: &mut dyn Write) -> Result<()> {
    let (start, mut stretch) = term_file.reserve(run.receipt::<Stretch>()?.bytes, 0);
    run.read(&KeyRange::section(TERM_RECORDS), |chunk| stretch.write(chunk.tail.bytes()))?;
    stretch.finish()?;
    run.read(&KeyRange::section(HASH_RECORDS), |chunk| {
        let mut records = chunk.tail.bytes().to_vec();
        for id in records.chunks_mut(MD5_BYTES + 8).map(|record| &mut record[MD5_BYTES..]) {
            id.copy_from_slice(&(start + number(id)).to_be_bytes());
        }
        Ok(tree.write_all(&records)?)
    })
}
