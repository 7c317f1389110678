//! Keys from an iterator, as bytes: each is a 32-bit length, the key and a terminator.

use std::io::{self, Read};
use std::ops::Range;

use crate::error::invalid;

const LENGTH: usize = size_of::<u32>();

/// Each whole record's key and terminator.
pub fn records(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + LENGTH;
        at = start + u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize + 1;
        (at <= bytes.len()).then_some(start..at)
    })
}

pub(crate) struct KeyFrames<I: Iterator> {
    keys: I,
    terminator: u8,
    /// A key, and how much of its frame has been read.
    current: Option<(I::Item, usize)>,
}

impl<I: Iterator> KeyFrames<I> {
    pub fn new(keys: I, terminator: u8) -> KeyFrames<I> {
        KeyFrames { keys, terminator, current: None }
    }
}

impl<I: Iterator<Item: AsRef<[u8]>>> Read for KeyFrames<I> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < target.len() {
            let Some((key, mut done)) =
                self.current.take().or_else(|| Some((self.keys.next()?, 0)))
            else {
                break;
            };
            let bytes = key.as_ref();
            let length =
                u32::try_from(bytes.len()).map_err(|_| invalid("a key is longer than 4 GiB"))?;
            let mut passed = 0;
            for piece in [&length.to_ne_bytes(), bytes, &[self.terminator]] {
                let count = piece
                    .get(done - passed.min(done)..)
                    .unwrap_or_default()
                    .read(&mut target[filled..])?;
                (filled, done, passed) = (filled + count, done + count, passed + piece.len());
            }
            if done < passed {
                self.current = Some((key, done));
            }
        }
        Ok(filled)
    }
}
