//! The conditions and the patterns that a record must pass.

use std::cmp::Ordering;

use super::regex::{Compiler, Pattern};
use crate::settings::Settings;
use crate::types::{Named, Order, Type};
use crate::{Error, Result};

/// The longer come first. Each has the orderings that pass it, or none if it takes a pattern.
const OPERATORS: [(&str, Option<[bool; 3]>); 10] = [
    ("!~", None),
    ("=~", None),
    ("~", None),
    ("==", Some([false, true, false])),
    ("!=", Some([true, false, true])),
    ("<=", Some([true, true, false])),
    (">=", Some([false, true, true])),
    ("=", Some([false, true, false])),
    ("<", Some([true, false, false])),
    (">", Some([false, false, true])),
];

pub(super) struct Filter {
    /// Patterns for the whole record, each with whether it must match.
    pub greps: Vec<(Pattern, bool)>,
    pub conditions: Vec<Condition>,
}

pub(super) struct Condition {
    pub part: Named,
    pub pattern: Option<Pattern>,
    operator: &'static str,
    passes: Option<[bool; 3]>,
    value: String,
}

/// How a condition is tested, once its part's type is known.
#[derive(Clone)]
pub(super) enum Test {
    /// The part's text is this, or is not.
    Text(Vec<u8>, bool),
    /// The part's text matches the condition's pattern, or does not.
    Pattern(bool),
    Value(Box<Comparison>),
}

#[derive(Clone)]
pub(super) struct Comparison {
    pub order: Order,
    value: Vec<u8>,
    passes: [bool; 3],
}

impl Comparison {
    #[inline(always)]
    pub fn passes(&self, encoded: &[u8]) -> bool {
        let [less, _, greater] = self.passes;
        // No value is neither less nor greater than any.
        if less != greater && self.order.kind != Type::Text && self.order.is_blank(encoded) {
            return false;
        }
        let differing = encoded.iter().zip(&self.value).find(|(own, other)| own != other);
        self.passes
            [(differing.map_or(Ordering::Equal, |(own, other)| own.cmp(other)) as i8 + 1) as usize]
    }
}

impl Filter {
    pub fn new(options: &Settings, compiler: Compiler<'_>) -> Result<Filter> {
        let greps = [(&options.grep, "`Job::grep`", true), (&options.vgrep, "`Job::vgrep`", false)];
        let greps = greps.into_iter().filter_map(|(pattern, setting, must_match)| {
            Some(compiler.compile(pattern.as_ref()?, setting).map(|it| (it, must_match)))
        });
        let conditions = options.filters.iter().map(|text| Condition::parse(text, compiler));
        Ok(Filter {
            greps: greps.collect::<Result<_>>()?,
            conditions: conditions.collect::<Result<_>>()?,
        })
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        let tests = self.conditions.iter().flat_map(|condition| &condition.pattern);
        self.greps.iter().map(|(pattern, _)| pattern).chain(tests)
    }
}

impl Condition {
    fn parse(text: &str, compiler: Compiler<'_>) -> Result<Condition> {
        let operator_at = |at: usize| OPERATORS.iter().find(|it| text[at..].starts_with(it.0));
        let is_format = |at: usize| {
            let format = text[at + 1..].split(['=', '<', '>', '~']).next().unwrap_or_default();
            text[..=at].ends_with(":time=") && format.contains('%')
        };
        let places = text.match_indices(['=', '!', '<', '>', '~']).map(|(at, _)| at);
        let mut places = places.filter(|&at| !(text[..at].ends_with('\\') || is_format(at)));
        let found = places.find_map(|at| Some((at, operator_at(at)?)));
        let Some((at, &(operator, passes))) = found.filter(|it| !text[..it.0].trim().is_empty())
        else {
            return Err(Error::usage(format_args!(
                "`Job::filter` takes a part, one of = != < <= > >= ~ !~ and a value, as in 'status>=500', \
                 unlike '{text}'; a shell needs those quotes"
            )));
        };
        let (name, value) = (&text[..at], &text[at + operator.len()..]);
        // A pattern starts with a space unless spaces surround the operator.
        let value =
            if passes.is_some() || name.ends_with(' ') { value.trim_matches(' ') } else { value };
        let pattern =
            passes.is_none().then(|| compiler.compile(value, "`Job::filter`")).transpose()?;
        let unquoted = ['"', '\''].iter().find_map(|&it| value.strip_prefix(it)?.strip_suffix(it));
        let (part, value) =
            (Named::parse(name.trim_matches(' ')), unquoted.unwrap_or(value).into());
        Ok(Condition { part, pattern, operator, passes, value })
    }

    pub fn test(&self, mut order: Order, has_type: bool) -> Result<Test, String> {
        let Some(passes @ [less, equal, greater]) = self.passes else {
            return Ok(Test::Pattern(self.operator != "!~"));
        };
        let text = self.value.as_bytes();
        if less == greater && (!has_type || order.kind == Type::Text) {
            return Ok(Test::Text(text.into(), equal));
        }
        let kinds = match order.kind.clone() {
            Type::NumberOrTime => vec![Type::Number, Type::Time(None)],
            Type::Time(Some(format)) => vec![Type::Time(Some(format)), Type::Time(None)],
            // The value is the length itself.
            Type::Length => {
                let value = self.value.parse().ok().map(Order::encoded_length);
                let value =
                    value.ok_or(format!("`Job::filter`: '{}' is not a length", self.value))?;
                return Ok(Test::Value(Box::new(Comparison { order, value, passes })));
            }
            kind => vec![kind],
        };
        let encoded =
            |kind: Type| Some((Order { kind: kind.clone(), ..order.clone() }.encoded(text)?, kind));
        let Some((value, kind)) = kinds.into_iter().find_map(encoded) else {
            return Err(format!("`Job::filter`: {}", order.misfit(text).problem));
        };
        if less != greater && kind != Type::Text && order.is_blank(&value) {
            return Err(format!(
                "`Job::filter`: '{}{}' needs a value",
                self.part.given, self.operator
            ));
        }
        if !has_type {
            order.kind = kind;
        }
        Ok(Test::Value(Box::new(Comparison { order, value, passes })))
    }
}
