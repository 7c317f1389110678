//! What is written before the records of some inputs, whose headers must agree.

use serde::{Deserialize, Serialize};

use crate::records::Framing;
use crate::{Error, Result, UTF8_MARK};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Heading {
    /// A byte-order mark, title rows, and a header row or an array's bracket.
    pub bytes: Vec<u8>,
    /// The length of that header row or bracket, or 0.
    header_bytes: usize,
    /// The name and the framing of the first input that has a header or a record.
    first: Option<(String, Framing<'static>)>,
}

/// The start of an input, or any later stretch of it.
pub(crate) struct InputStart<'a> {
    pub heading: &'a [u8],
    pub header_bytes: usize,
    /// `None` if it has neither a header nor a record, and so goes with any other input.
    pub framing: Option<Framing<'a>>,
    pub is_first_input: bool,
}

impl Heading {
    /// Takes in the next stretch. Returns true if its heading has become part of this one, or the
    /// reason why its records cannot follow the earlier ones.
    pub(crate) fn admit(
        &mut self,
        next: InputStart<'_>,
        name: impl FnOnce() -> String,
    ) -> Result<bool, String> {
        let is_kept = match (next.framing, &self.first) {
            (None, _) => next.is_first_input,
            (Some(framing), None) => {
                let is_kept = next.is_first_input || framing != Framing::None;
                self.first = Some((name(), framing.into_owned()));
                is_kept
            }
            (Some(framing), Some((_, first))) if framing == *first => false,
            (Some(Framing::Array), Some((first, _))) | (_, Some((first, Framing::Array))) => {
                return Err(format!(
                    "only one of it and {first} is a JSON array, so their records cannot be mixed"
                ));
            }
            (_, Some((first, _))) => {
                return Err(format!(
                    "its columns or separator differ from those of {first}, so their rows cannot be mixed"
                ));
            }
        };
        if is_kept {
            self.bytes.extend_from_slice(next.heading);
            self.header_bytes += next.header_bytes.min(next.heading.len());
        }
        Ok(is_kept)
    }

    /// Takes in the heading of later inputs.
    pub fn append(&mut self, later: Heading) -> Result<()> {
        let ((name, framing), heading) = (later.first.unzip(), &later.bytes);
        let (name, header_bytes) = (name.unwrap_or_default(), later.header_bytes);
        let next = InputStart { heading, header_bytes, framing, is_first_input: false };
        self.admit(next, || name.clone()).map(drop).map_err(|it| Error::input(&name, None, it))
    }

    /// True if no later input can add to it.
    pub fn is_complete(&self) -> bool {
        self.first.is_some()
    }

    /// What starts one of a cluster's parts, each of which has the header or the bracket. Title rows
    /// are left out, since Spark takes a file's first line for its header. Comments above a `#`
    /// header, as in VCF, stay.
    pub fn for_part(self, number: usize) -> Vec<u8> {
        let (above, header) = self.bytes.split_at(self.bytes.len() - self.header_bytes);
        match header {
            [] if number > 0 => Vec::new(),
            [] | [b'#', ..] => self.bytes,
            _ if above.starts_with(UTF8_MARK) => [UTF8_MARK, header].concat(),
            _ => header.to_vec(),
        }
    }
}
