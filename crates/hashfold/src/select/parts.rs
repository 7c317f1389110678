//! Takes a key apart. A key of columns, of members or of several parts is their cells, separated
//! by tabs, with `\t`, `\n`, `\r` and `\\` for those bytes.

use bstr::ByteSlice;
use hashfold_engine::keys::Padded;

/// How a job's keys hold their parts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KeyEncoding {
    /// True if keys are cells with escapes, and not the bytes themselves.
    pub is_escaped: bool,
    /// `usize::MAX` where a key has as many parts as its row has cells.
    pub most_parts: usize,
    /// True if a key's text comes after its parts' values, and before its length in four bytes.
    pub is_typed: bool,
}

impl KeyEncoding {
    /// The parts of a join's [cells](super::GainForm::Cells).
    pub const CELLS: KeyEncoding =
        KeyEncoding { is_escaped: true, most_parts: usize::MAX, is_typed: false };

    /// The key as it is printed.
    #[inline(always)]
    pub fn text(self, key: Padded<'_>) -> Padded<'_> {
        match key.bytes().split_last_chunk().filter(|_| self.is_typed) {
            Some((rest, &len)) => {
                let len = u32::from_be_bytes(len) as usize;
                key.skip(rest.len() - len).truncated(len)
            }
            None => key,
        }
    }

    pub fn parts(self, key: &[u8]) -> impl Iterator<Item = KeyPart<'_>> {
        let escaped = self.is_escaped;
        key.splitn(self.most_parts, |&byte| byte == b'\t')
            .map(move |text| KeyPart { text, escaped })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct KeyPart<'k> {
    pub text: &'k [u8],
    pub escaped: bool,
}

impl<'k> KeyPart<'k> {
    /// The part's own bytes, in pieces, since it may be too long to copy.
    pub fn pieces(self) -> impl Iterator<Item = &'k [u8]> + Clone {
        let mut rest = self.text;
        std::iter::from_fn(move || {
            let (piece, len): (&[u8], _) = match rest {
                [] => return None,
                _ if !self.escaped => (rest, rest.len()),
                [b'\\', b't', ..] => (b"\t", 2),
                [b'\\', b'n', ..] => (b"\n", 2),
                [b'\\', b'r', ..] => (b"\r", 2),
                [b'\\', ..] => (b"\\", 2),
                _ => rest.find_byte(b'\\').map_or((rest, rest.len()), |at| (&rest[..at], at)),
            };
            rest = &rest[len..];
            Some(piece)
        })
    }
}
