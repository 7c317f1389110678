//! Gives each distinct term its id, which is where its record lies in the term file.
//!
//! Each task of the fold lays out a section of that file, and does not know where it will start.
//! So it gives local ids: its own number above an offset in its section.

use std::io::{BufWriter, Write};
use std::sync::Mutex;

use hashfold_cluster::SPLIT_SHIFT;
use hashfold_engine::fold::{Min, Partitions, fold};
use hashfold_engine::keys::{PADDING, Padded};
use hashfold_engine::lock;
use hashfold_engine::serial::Lane;
use hashfold_engine::sort::{Normalized, Sorter};
use hashfold_io::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Jena;
use crate::terms::{hash, is_kept_exact, record};

const WRITE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct TermSection {
    bytes: u64,
    pub terms: u64,
    /// The terms that Jena's own loader would have changed.
    pub kept_exact: u64,
}

/// Turns local ids into ids.
#[derive(Default)]
pub(crate) struct TermIds {
    starts: Vec<u64>,
    pub file_len: u64,
}

impl TermIds {
    pub fn add(&mut self, next: TermSection) -> Result<()> {
        self.starts.push(self.file_len);
        self.file_len += next.bytes;
        match self.starts.len() > 1 && self.file_len >> SPLIT_SHIFT != 0 {
            true => Err(Error::usage("on a cluster, the terms may have at most 4 TiB")),
            false => Ok(()),
        }
    }

    #[inline]
    pub fn id(&self, local: u64) -> u64 {
        let start = self.starts.get((local >> SPLIT_SHIFT) as usize);
        start.map_or(local, |start| start + local % (1 << SPLIT_SHIFT))
    }
}

/// Writes the records of section `number` to `output`. Each key of `ids` is a position and its
/// term's local id, and each of `hashes` a term's MD5 and its local id.
pub(crate) fn build(
    terms: Partitions,
    number: u64,
    jena: Jena,
    output: &mut (dyn Write + Send),
    ids: &Sorter,
    hashes: &Sorter,
) -> Result<TermSection> {
    let (context, writing) = (ids.context(), Lane::default());
    let buffer = context.work.split(WRITE_BYTES.min(context.work.bytes() / 8))?;
    let output =
        Mutex::new((BufWriter::with_capacity(buffer.bytes(), output), TermSection::default()));
    // The fold only brings equal terms together, and their states are then replaced by ids.
    fold(terms, Min, "numbering terms", |reducer, memory| {
        let mut id_writer = ids.writer(memory.split(memory.bytes() / 2)?)?;
        let (mut hash_writer, mut kept_exact) = (hashes.writer(memory)?, 0);
        while let Some(mut groups) = reducer.next_partition()? {
            hashes.expect(groups.expected_keys());
            let mut locked = lock(&output);
            let (file, section) = &mut *locked;
            let mut next_id = (number << SPLIT_SHIFT) + section.bytes;
            section.terms += groups.table.len() as u64;
            context.in_lane(&writing, || {
                groups.table.entries().try_for_each(|(record, _)| {
                    section.bytes += record.len() as u64;
                    file.write_all(record.bytes())
                })
            })?;
            drop(locked);
            groups.table.set_states(|key| {
                let (id, term) =
                    (next_id, record::read(&mut key.bytes()).expect("keys are records"));
                next_id += key.len() as u64;
                kept_exact += u64::from(is_kept_exact(term, jena));
                let mut padded_id = [0; 8 + PADDING];
                padded_id[..8].copy_from_slice(&id.to_be_bytes());
                let md5 = Normalized::from(hash::of(term, jena));
                hash_writer.push_with_head(&md5, Padded::new(&padded_id, 0, 8), &[]).map(|()| id)
            })?;
            id_writer.push_group(groups.records, groups.scale, |writer| {
                groups.replay(|_, position, id| {
                    writer.push_with_head(&Normalized::pair(position, id), Padded::EMPTY, &[])
                })
            })?;
        }
        lock(&output).1.kept_exact += kept_exact;
        id_writer.finish()?;
        Result::<()>::Ok(hash_writer.finish()?)
    })?;
    let (file, section) = &mut *lock(&output);
    file.flush()?;
    Ok(*section)
}
