//! Writes the sorted streams as trees, and learns the statistics on the way.

use std::collections::BTreeMap;
use std::io::Write;

use hashfold_engine::sort::Sorter;
use hashfold_io::text::excerpt;
use hashfold_io::{Error, ErrorKind, InputSet, Result};

use crate::Jena;
use crate::parse::Prefixes;
use crate::store::{Folder, Index, Predicates, Shape, TermFile, Tree};
use crate::terms::{Annotation, Term, hash, record};
use crate::tuples::Packing;

/// Writes the tree from hashes to ids. Jena trusts a hash, so two terms with one are an error.
pub(crate) fn hash_tree(
    folder: &Folder,
    name: &str,
    terms: &TermFile,
    jena: Jena,
    fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    let mut collisions = Collisions::default();
    let mut tree =
        Tree::create(folder, name, Shape::HASHES, |records: &[u8]| collisions.see(records))?;
    fill(&mut tree)?;
    tree.finish()?;
    collisions.check(terms, jena)
}

/// Writes sorted tuples as an index's records.
pub(crate) fn write_records(
    session: &InputSet<'_>,
    index: &Index,
    tuples: Sorter,
    packing: Packing,
    output: &mut (impl Write + Send),
) -> Result<()> {
    Ok(session.merge(tuples, index.writing)?.write_to(output, |mut part, writer| {
        session.progress().advance(part.bytes);
        let mut record = [0; 32];
        part.try_for_each(|tuple| {
            packing.unpack(tuple.key, &mut record);
            writer.put_prefix(&record, index.shape().record_bytes)
        })
    })?)
}

/// Writes the small files.
pub(crate) fn finish(
    folder: &Folder,
    terms: TermFile,
    predicates: Predicates,
    prefixes: &Prefixes,
    jena: Jena,
) -> Result<()> {
    predicates.write(folder, &terms)?;
    write_prefixes(prefixes, folder, jena)?;
    terms.finish()
}

/// Writes the prefixes, which have a term table of their own and an index over it.
fn write_prefixes(prefixes: &Prefixes, folder: &Folder, jena: Jena) -> Result<()> {
    let (file, mut ids) = (TermFile::create(folder, "prefixes-data")?, BTreeMap::new());
    let mut id_of = |term: Term<'_>| {
        let mut bytes = Vec::new();
        record::write(term, &mut bytes);
        let entry = (hash::of(term, jena), bytes);
        if let Some(&id) = ids.get(&entry) {
            return Ok(id);
        }
        let (id, mut stretch) = file.reserve(entry.1.len() as u64, 0);
        stretch.write(&entry.1)?;
        stretch.finish()?;
        ids.insert(entry, id);
        Result::<u64>::Ok(id)
    };
    // The empty IRI stands for the whole dataset.
    let terms = prefixes.iter().map(|(name, iri)| {
        [
            Term::Iri(b""),
            Term::Literal(name.as_bytes(), Annotation::None),
            Term::Iri(iri.as_bytes()),
        ]
    });
    let mut tuples = terms
        .map(|[graph, name, iri]| {
            Ok([id_of(graph)?, id_of(name)?, id_of(iri)?].map(u64::to_be_bytes))
        })
        .collect::<Result<Vec<_>>>()?;
    tuples.sort_unstable();

    let mut index = Tree::create(folder, "GPU", Shape::TRIPLES, |_: &[u8]| {})?;
    index.write_all(tuples.as_flattened().as_flattened())?;
    index.finish()?;
    hash_tree(folder, "prefixes", &file, jena, |tree| {
        ids.iter().try_for_each(|((hash, _), id)| {
            Ok(tree.write_all(&[&hash[..], &id.to_be_bytes()].concat())?)
        })
    })?;
    file.finish()
}

/// Watches the records of a hash tree for two with one hash.
#[derive(Default)]
struct Collisions {
    previous: Option<[u8; 24]>,
    first: Option<[[u8; 24]; 2]>,
}

impl Collisions {
    pub fn see(&mut self, records: &[u8]) {
        for &record in records.as_chunks::<24>().0 {
            if let Some(previous) =
                self.previous.replace(record).filter(|previous| previous[..16] == record[..16])
            {
                self.first.get_or_insert([previous, record]);
            }
        }
    }

    pub fn check(self, terms: &TermFile, jena: Jena) -> Result<()> {
        let Some(records) = self.first else { return Ok(()) };
        let spelt = |record: [u8; 24]| {
            let bytes = terms.record_at(u64::from_be_bytes(
                *record.last_chunk().expect("a record ends with its id"),
            ))?;
            let mut text = Vec::new();
            hash::spell(
                record::read(&mut &bytes[..]).expect("a whole record was read"),
                jena,
                &mut |piece| text.extend_from_slice(piece),
            );
            Result::<String>::Ok(if text.len() < 400 {
                String::from_utf8_lossy(&text).into_owned()
            } else {
                excerpt(&text)
            })
        };
        let (left, right) = (spelt(records[0])?, spelt(records[1])?);
        let message = format!(
            "{left} and {right} have the same MD5 in TDB2, which would take them for one term; change or drop one"
        );
        Err(Error::new(ErrorKind::Input, message))
    }
}
