//! The orders of a record's parts. In a table they depend on the header, since a column whose whole
//! name matches has no type.

use hashfold_engine::keys::PADDING;

use super::filter::Test;
use super::{Finder, Payload, Selector};
use crate::settings::Purpose;
use crate::types::{Named, Order, Type};
use crate::{Error, Result};

/// The parts of a key.
pub(super) struct TypedParts(pub Vec<Named>);

impl TypedParts {
    /// Gives each part without a type that of the other side's.
    pub fn agree_with(&mut self, other: &mut TypedParts) -> Result<()> {
        for (own, other) in self.0.iter_mut().zip(&mut other.0) {
            match (&own.kind, &other.kind) {
                (None, kind) => own.kind = kind.clone(),
                (kind, None) => other.kind = kind.clone(),
                (Some(Type::Time(_)), Some(Type::Time(_))) => {}
                (kind, other_kind) if kind == other_kind => {}
                _ => {
                    let [own, other] = [&own.given, &other.given];
                    return Err(Error::usage(format_args!("'{own}' and '{other}' differ in type")));
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
pub(super) struct Typing {
    /// One for each part of the key, or none if all are plain text.
    pub key: Vec<Order>,
    /// The key whose parts are all blank, with padding.
    pub blank_key: Vec<u8>,
    pub best: Option<Order>,
    /// One for each condition.
    pub tests: Vec<Test>,
}

impl Typing {
    /// `is_whole_name` tells, for the first spans, whether all that was given is a column's name.
    pub fn new(selector: &Selector, is_whole_name: &[bool]) -> Result<Typing, String> {
        let Selector { options, purpose, spans, sources, .. } = selector;
        let is_whole = |span: usize| is_whole_name.get(span) == Some(&true);
        let named = |span| if is_whole(span) { spans[span].untyped() } else { spans[span].clone() };
        let point = if options.decimal_comma { b',' } else { b'.' };
        let order = |part: &Named, kind: Type| Order {
            point,
            ..Order::new(&part.name, part.kind.clone().unwrap_or(kind))
        };

        let is_reversed = matches!(purpose, Purpose::Sorting { reverse: true, .. });
        let is_ordered = purpose.is_ranking() || purpose.is_sorting();
        let key_order = |(index, part): (usize, &Named)| {
            let descending = part.descending && is_ordered;
            let typed = Order { descending, is_reversed, ..order(part, Type::Text) };
            match is_whole(index % sources) && spans[index % sources].kind.is_some() | descending {
                true if options.other_key.is_some() && typed.kind != Type::Text => Err(format!(
                    "'{0}' is a column's whole name, and also reads as a part with a type; give {0}:text",
                    part.given
                )),
                true => Ok(Order::new(&part.given, Type::Text)),
                false => Ok(typed),
            }
        };
        let parts = &selector.typed_parts.0;
        let has_type = |part: &Named| {
            part.kind.as_ref().is_some_and(|kind| *kind != Type::Text)
                || part.descending && is_ordered
        };
        let key = match &selector.finder {
            Finder::Gnu(keys) => keys.orders(is_reversed),
            _ if !parts.iter().any(has_type) => Vec::new(),
            _ => parts.iter().enumerate().map(key_order).collect::<Result<_, _>>()?,
        };
        let blanks = key.iter().flat_map(|order| order.encoded(b"")).flatten();

        let best = matches!(selector.payload, Payload::Best).then(|| Order {
            descending: options.keep_max.is_some(),
            ..order(&named(*sources), Type::NumberOrTime)
        });
        let conditions = selector.filter.conditions.iter().zip(selector.required()..);
        let tests = conditions.map(|(condition, span)| {
            let part = named(span);
            condition.test(order(&part, Type::NumberOrTime), part.kind.is_some())
        });
        let tests = tests.collect::<Result<_, _>>()?;
        Ok(Typing { blank_key: blanks.chain([0; PADDING]).collect(), key, best, tests })
    }
}
