//! Writes the sorted streams as trees, and learns the statistics on the way.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashfold_engine::sort::Sorter;
use hashfold_io::text::excerpt;
use hashfold_io::{Error, ErrorKind, Result};

use crate::Jena;
use crate::dictionary::TermIds;
use crate::parse::Prefixes;
use crate::store::{DatabaseDir, Index, Predicates, TermFile, Tree, TreeLayout};
use crate::terms::{Annotation, Term, hash, record};
use crate::tuples::Packing;

/// Writes the tree from hashes to ids. Jena trusts a hash, so two terms with one are an error.
pub(crate) fn hash_tree(
    folder: &DatabaseDir,
    name: &str,
    terms: &TermFile,
    jena: Jena,
    fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    let mut collisions = Collisions::default();
    let mut tree =
        Tree::create(folder, name, TreeLayout::HASHES, |records: &[u8]| collisions.see(records))?;
    fill(&mut tree)?;
    tree.finish()?;
    collisions.check(terms, jena)
}

/// Writes sorted hashes, each with its local id, as the records of the hash tree.
pub(crate) fn write_hashes(
    hashes: &mut Sorter,
    ids: &TermIds,
    mut output: &mut (dyn Write + Send),
) -> Result<()> {
    Ok(hashes.finish("writing nodes")?.write_to(&mut output, |mut range, writer| {
        range.try_for_each(|record| {
            let mut record: [u8; 24] = record.key.bytes().try_into().expect("an MD5 and an id");
            let id: &mut [u8; 8] = record.last_chunk_mut().expect("the id is last");
            *id = ids.id(u64::from_be_bytes(*id)).to_be_bytes();
            writer.put_prefix(&record, record.len())
        })
    })?)
}

/// Writes sorted tuples as an index's records, and returns their number.
pub(crate) fn write_tuples(
    index: &Index,
    tuples: &mut Sorter,
    packing: Packing,
    mut output: &mut (dyn Write + Send),
) -> Result<u64> {
    let written = AtomicU64::new(0);
    tuples.finish(index.writing)?.write_to(&mut output, |range, writer| {
        let (mut record, mut count) = ([0; 32], 0);
        for tuple in range {
            packing.unpack(tuple.key, &mut record);
            writer.put_prefix(&record, index.layout().record_bytes)?;
            count += 1;
        }
        written.fetch_add(count, Relaxed);
        Result::<()>::Ok(())
    })?;
    Ok(written.into_inner())
}

/// Writes the small files.
pub(crate) fn finish(
    folder: &DatabaseDir,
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
fn write_prefixes(prefixes: &Prefixes, folder: &DatabaseDir, jena: Jena) -> Result<()> {
    let (file, mut ids) = (TermFile::create(folder, "prefixes-data")?, BTreeMap::new());
    let mut id_of = |term: Term<'_>| {
        let mut bytes = Vec::new();
        record::write(term, &mut bytes);
        let entry = (hash::of(term, jena), bytes);
        if let Some(&id) = ids.get(&entry) {
            return Ok(id);
        }
        let id = file.len();
        (&file).write_all(&entry.1)?;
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

    let mut index = Tree::create(folder, "GPU", TreeLayout::TRIPLES, |_: &[u8]| {})?;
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
