//! What comes before the records that a command writes, on one machine and in a cluster's parts.

use std::hash::{DefaultHasher, Hash, Hasher};

use hashfold_cluster::Task;
use hashfold_io::UTF8_MARK;
use hashfold_io::blocks::{Block, cannot_be_mixed};
use hashfold_io::records::Framing;
use hashfold_io::storage::FileSlice;
use serde::{Deserialize, Serialize};

use crate::run::Run;
use crate::{Error, Result};

/// As much of a scatter's receipt as is needed here.
#[derive(Deserialize)]
struct Receipt {
    parts: Vec<FileSlice>,
    heading: Heading,
}

/// What is written before the records of a split, if it comes first.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Heading {
    pub bytes: Vec<u8>,
    /// The length of the header row or the bracket that ends those bytes. It is 0 if there is none.
    header_bytes: usize,
    /// The first of its inputs that has a header or a record, and a digest of how it frames them.
    framing: Option<(usize, u64)>,
}

impl Heading {
    pub fn see(&mut self, block: &Block<'_>) {
        self.bytes.extend_from_slice(block.heading);
        self.header_bytes += block.header_bytes;
        let framing = block.layout.framing();
        let is_first = self.framing.is_none_or(|(input, _)| block.input < input);
        if is_first && (framing != Framing::None || block.text.len > 0) {
            let mut digest = DefaultHasher::new();
            framing.hash(&mut digest);
            self.framing = Some((block.input, digest.finish()));
        }
    }

    /// What starts this task's part, in an output that has the records of the first `splits`.
    pub fn of_part(run: &Run<'_>, task: &Task<'_>, splits: usize) -> Result<Vec<u8>> {
        let (mut first, mut first_framing) = (Heading::default(), None);
        for split in 0..splits {
            let Receipt { heading, mut parts } = task.scattered_run(split)?.receipt()?;
            match (heading.framing, &first_framing) {
                (Some((input, digest)), None) => {
                    first_framing = Some((parts.swap_remove(input).name, digest));
                    if split == 0 || heading.header_bytes > 0 {
                        first = heading;
                    }
                }
                (Some((input, digest)), Some((name, first))) if digest != *first => {
                    let problem = cannot_be_mixed(&run.session.syntax, name);
                    return Err(Error::input(&parts[input].name, None, problem));
                }
                _ if split == 0 => first = heading,
                _ => {}
            }
            // It is enough that one task compares them all.
            if task.number > 0 && first_framing.is_some() {
                break;
            }
        }
        Ok(first.for_part(task.number))
    }

    /// Each part stands alone, with its header or its bracket. Title rows are left out, since Spark
    /// takes a file's first line for its header. Comments above a `#` header, as in VCF, stay.
    fn for_part(self, number: usize) -> Vec<u8> {
        let (above, header) = self.bytes.split_at(self.bytes.len() - self.header_bytes);
        match header {
            [] if number > 0 => Vec::new(),
            [] | [b'#', ..] => self.bytes,
            _ if above.starts_with(UTF8_MARK) => [UTF8_MARK, header].concat(),
            _ => header.to_vec(),
        }
    }
}
