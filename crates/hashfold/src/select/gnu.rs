//! The keys of GNU sort: stretches of a line from one field and byte to another.

use hashfold_engine::keys::bits_of;

use super::Span;
use super::fields::Positions;
use crate::settings::GnuKeys;
use crate::types::{Considered, GnuType, Order, Type, is_blank};
use crate::{Error, Result};

pub(super) struct Keys {
    keys: Vec<KeyDefinition>,
    /// The fields, from 1, whose ends the keys refer to, in ascending order.
    fields: Vec<usize>,
    separator: Option<u8>,
    pub is_stable: bool,
}

#[derive(Clone, Copy)]
struct KeyDefinition {
    start: Bound,
    /// `None` for the end of the line.
    end: Option<Bound>,
    options: Options,
    /// True if it has the options of the whole command, and so its direction.
    inherits: bool,
}

/// `bytes` into the field that follows `fields` others. As an end, 0 bytes is the end of those.
#[derive(Clone, Copy, Default)]
struct Bound {
    fields: usize,
    bytes: usize,
    /// The index of `fields` in [`Keys::fields`].
    slot: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Options {
    kind: Option<GnuType>,
    considered: Considered,
    folds: bool,
    descending: bool,
    /// For the start and for the end.
    skips_blanks: [bool; 2],
}

impl Options {
    /// Adds some letters, whose `b` holds for `bounds`.
    fn add(&mut self, letters: &str, bounds: [bool; 2]) -> Result<(), String> {
        for letter in letters.chars() {
            let mut kind = None;
            match letter {
                'b' => self.skips_blanks = [0, 1].map(|it| self.skips_blanks[it] | bounds[it]),
                'd' => self.considered = Considered::Dictionary,
                'i' if self.considered == Considered::All => {
                    self.considered = Considered::Printable
                }
                'i' => {}
                'f' => self.folds = true,
                'r' => self.descending = true,
                'n' => kind = Some(GnuType::Numeric),
                'g' => kind = Some(GnuType::General),
                'h' => kind = Some(GnuType::Human),
                'M' => kind = Some(GnuType::Month),
                'V' => kind = Some(GnuType::Version),
                _ => return Err(format!("'{letter}' is not one of the letters bdfghiMnrV")),
            }
            let is_second = kind.is_some() && self.kind.is_some() && kind != self.kind;
            self.kind = kind.or(self.kind);
            let ignores = self.considered != Considered::All;
            if is_second || ignores && self.kind.is_some_and(|kind| kind != GnuType::Version) {
                return Err(format!("'{letter}' cannot go with an earlier letter"));
            }
        }
        Ok(())
    }
}

/// Splits `FIELD[.BYTE][LETTERS]`. A number that is too large lies past any line.
fn split_position(text: &str) -> Result<(usize, Option<usize>, &str), String> {
    fn number(text: &str) -> Result<(usize, &str), String> {
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        match digits {
            "" => Err("expected a key such as 2,2 or 3.2,3.4nr".into()),
            _ => Ok((digits.parse::<u32>().unwrap_or(u32::MAX) as usize, rest)),
        }
    }
    let (field, rest) = number(text)?;
    let (byte, rest) = match rest.strip_prefix('.').map(number).transpose()? {
        Some((byte, rest)) => (Some(byte), rest),
        None => (None, rest),
    };
    if field == 0 { Err("fields are numbered from 1".into()) } else { Ok((field, byte, rest)) }
}

impl KeyDefinition {
    fn parse(text: &str) -> Result<KeyDefinition, String> {
        let (first, last) = text.split_once(',').map_or((text, None), |(a, b)| (a, Some(b)));
        let ((field, byte, letters), mut options) = (split_position(first)?, Options::default());
        let bytes = byte.unwrap_or(1).checked_sub(1).ok_or("bytes are numbered from 1")?;
        let (start, mut end) = (Bound { fields: field - 1, bytes, slot: 0 }, None);
        options.add(letters, [true, false])?;
        if let Some((field, byte, letters)) = last.map(split_position).transpose()? {
            let bytes = byte.unwrap_or(0);
            end = Some(Bound { fields: field - usize::from(bytes > 0), bytes, slot: 0 });
            options.add(letters, [false, true])?;
        }
        Ok(KeyDefinition { start, end, options, inherits: options == Options::default() })
    }
}

impl Keys {
    pub fn new(GnuKeys { keys, options, separator, stable }: &GnuKeys) -> Result<Keys> {
        let parse = |text: &String| {
            KeyDefinition::parse(text)
                .map_err(|it| Error::usage(format_args!("the key '{text}': {it}")))
        };
        let line = keys.is_empty().then(|| "1".to_string());
        let mut keys = keys.iter().chain(&line).map(parse).collect::<Result<Vec<_>>>()?;
        for key in keys.iter_mut().filter(|key| key.inherits) {
            let added = key.options.add(options, [true; 2]);
            added.map_err(|it| Error::usage(format_args!("the options '-{options}': {it}")))?;
        }
        let bounds = keys.iter().flat_map(|key| [key.start].into_iter().chain(key.end));
        let mut fields: Vec<_> = bounds.map(|bound| bound.fields).filter(|&it| it > 0).collect();
        fields.sort_unstable();
        fields.dedup();
        for bound in
            keys.iter_mut().flat_map(|key| [&mut key.start].into_iter().chain(&mut key.end))
        {
            bound.slot = fields.partition_point(|&field| field < bound.fields);
        }
        Ok(Keys { keys, fields, separator: *separator, is_stable: *stable })
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// With `is_reversed`, the engine reverses all, which a key with its own options must undo.
    pub fn orders(&self, is_reversed: bool) -> Vec<Order> {
        let order = |&KeyDefinition { options, inherits, .. }: &KeyDefinition| Order {
            descending: options.descending != (is_reversed && !inherits),
            considered: options.considered,
            folds: options.folds,
            ..Order::new("key", options.kind.map_or(Type::Text, Type::Gnu))
        };
        self.keys.iter().map(order).collect()
    }

    /// Sets each key's span in the line from `start` to `end`. `ends` is room to work in.
    #[inline]
    pub fn find(
        &self,
        padded: &[u8],
        start: usize,
        end: usize,
        ends: &mut Vec<usize>,
        spans: &mut [Option<Span>],
    ) {
        match self.separator {
            Some(separator) => self.pick_ends(
                end,
                ends,
                Positions::new(start, end, |at, beyond_end| {
                    bits_of(padded, at, [separator]) & !beyond_end
                }),
            ),
            None => {
                // A field starts with its blanks, and so ends where a blank follows another byte.
                let mut after_other = 0;
                self.pick_ends(
                    end,
                    ends,
                    Positions::new(start, end, |at, beyond_end| {
                        let blanks = bits_of(padded, at, [b' ', b'\t', b'\n']) | beyond_end;
                        blanks & (!blanks << 1 | std::mem::replace(&mut after_other, !blanks >> 63))
                    }),
                )
            }
        }
        let place = |Bound { fields, bytes, slot }: Bound, skips_blanks: bool| {
            let mut at = if fields == 0 {
                start
            } else {
                ends[slot] + usize::from(self.separator.is_some())
            };
            while skips_blanks && at < end && is_blank(padded[at]) {
                at += 1;
            }
            end.min(at + bytes)
        };
        for (key, span) in self.keys.iter().zip(spans) {
            let first = place(key.start, key.options.skips_blanks[0]);
            let last = match key.end {
                None => end,
                Some(Bound { bytes: 0, slot, .. }) => ends[slot],
                Some(bound) => place(bound, key.options.skips_blanks[1]),
            };
            *span = Some(Span::plain(first, last.max(first)));
        }
    }

    #[inline(always)]
    fn pick_ends(&self, end: usize, ends: &mut Vec<usize>, mut all: impl Iterator<Item = usize>) {
        ends.clear();
        let mut passed = 0;
        for &field in &self.fields {
            ends.push(all.nth(field - passed - 1).unwrap_or(end));
            passed = field;
        }
    }
}
