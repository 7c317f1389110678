//! Gives each distinct term its id, which is where its record lies in the term file.

use hashfold_engine::fold::{Fold, Folding, Partitions};
use hashfold_engine::keys::{PADDING, Padded};
use hashfold_engine::sort::{SortOrder, Sorter};
use hashfold_io::{InputSet, Result};

use crate::Jena;
use crate::store::TermFile;
use crate::terms::{hash, is_kept_exact, record};

const WRITE_BYTES: usize = 128 << 10;

pub(crate) struct Dictionary {
    /// Each key is a position and then its term's id, big-endian.
    pub ids: Sorter,
    /// Each key is a term's MD5 and then its id: a record of the hash tree.
    pub hashes: Sorter,
    pub terms: u64,
    /// The terms that Jena's own loader would have changed.
    pub kept_exact: u64,
}

/// A fold that only brings equal terms together.
#[derive(Clone, Copy)]
struct Gather;

impl Fold for Gather {
    #[inline(always)]
    fn next(self, state: u64, _position: u64) -> Option<u64> {
        Some(state)
    }
}

pub(crate) fn build(
    session: &InputSet<'_>,
    terms: Partitions,
    file: &TermFile,
    jena: Jena,
) -> Result<Dictionary> {
    let (context, progress) = (&session.context, session.progress());
    let (ids, hashes) =
        (Sorter::new(context, SortOrder::default()), Sorter::new(context, SortOrder::default()));
    progress.begin("numbering terms", Some(terms.bytes()));
    let folding = Folding::new(terms, context.plan.work_bytes);
    let counts = context.run(folding.threads(), || {
        let (mut folder, writer_bytes) =
            (folding.folder(Gather)?, folding.spare_bytes().saturating_sub(WRITE_BYTES) / 2);
        let (mut id_writer, mut hash_writer) =
            (ids.writer(writer_bytes)?, hashes.writer(writer_bytes)?);
        let (mut terms, mut kept_exact) = (0, 0);
        while let Some(mut folded) = folder.next_partition()? {
            progress.advance(folded.bytes());
            let bytes = folded.table().entries().map(|(record, _)| record.len() as u64).sum();
            let (mut next_id, mut stretch) = file.reserve(bytes, WRITE_BYTES);
            folded.set_states(|key| {
                let (id, term) =
                    (next_id, record::read(&mut key.bytes()).expect("keys are records"));
                next_id += key.len() as u64;
                terms += 1;
                kept_exact += u64::from(is_kept_exact(term, jena));
                stretch.write(key.bytes())?;
                let mut padded_id = [0; 8 + PADDING];
                padded_id[..8].copy_from_slice(&id.to_be_bytes());
                hash_writer.push_with_head(
                    &hash::of(term, jena),
                    16,
                    Padded::new(&padded_id, 0, 8),
                    &[],
                )?;
                Result::<u64>::Ok(id)
            })?;
            stretch.finish()?;
            folded.replay(|_, position, id| {
                id_writer.push_with_head(&id_key(position, id), 16, Padded::EMPTY, &[])
            })?;
        }
        id_writer.finish()?;
        hash_writer.finish()?;
        Result::<_>::Ok((terms, kept_exact))
    })?;
    let (terms, kept_exact) =
        counts.into_iter().fold((0, 0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
    Ok(Dictionary { ids, hashes, terms, kept_exact })
}

#[inline]
pub(crate) fn id_key(position: u64, id: u64) -> [u8; 16] {
    (u128::from(position) << 64 | u128::from(id)).to_be_bytes()
}
