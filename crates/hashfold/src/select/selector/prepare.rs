//! Makes selectors from settings.

use hashfold_io::Resources;
use hashfold_io::malformed::OnMalformed;
use hashfold_io::records::table::Columns;
use hashfold_io::records::{InputFormat, Syntax};

use super::{Finder, Payload, Selector};
use crate::select::fields::{self, Fields};
use crate::select::filter::Filter;
use crate::select::regex::{Compiler, Pattern};
use crate::select::typing::{TypedParts, Typing};
use crate::select::{Gain, gnu, json};
use crate::settings::{Key, Purpose, Settings};
use crate::types::{Named, TYPE_NAMES, Type};
use crate::{Error, Result};

impl Selector {
    /// The selector of the first input, and that of the others if it differs.
    pub fn of_sides(
        settings: &Settings,
        purpose: Purpose,
        resources: &Resources,
    ) -> Result<(Selector, Option<Selector>)> {
        settings.check(purpose)?;
        let (first, other) = settings.sides(purpose);
        let patterns = [&first].into_iter().chain(&other).map(count_patterns).sum();
        let compiler = Compiler { resources, patterns };
        let mut first = Selector::new(first, purpose, false, compiler)?;
        let mut other = other.map(|it| Selector::new(it, purpose, true, compiler)).transpose()?;
        if let Some(other) = &mut other {
            first.agree_with(other)?;
            other.finish()?;
        }
        first.finish()?;
        if let Some(other) = &mut other {
            first.keys_in_builder = first.keys_in_builder.max(other.keys_in_builder);
            other.keys_in_builder = first.keys_in_builder;
        }
        Ok((first, other))
    }

    fn new(
        options: Settings,
        purpose: Purpose,
        is_other: bool,
        compiler: Compiler<'_>,
    ) -> Result<Selector> {
        let filter = Filter::new(&options, compiler)?;
        let added: Vec<_> = options.added.iter().map(|name| Named::parse(name)).collect();
        let mut extras: Vec<_> = options.weight.iter().map(Named::plain).collect();
        extras.extend(options.best().map(|name| Named::parse(name)));
        // A pattern that both sides share must give them the same key.
        let shared_added = added.iter().filter(|_| is_other || options.other_key.is_none());
        let unkeyed: Vec<_> = extras.iter().chain(shared_added).cloned().collect();
        extras.extend(added.iter().filter(|_| is_other).cloned());
        extras.extend(filter.conditions.iter().map(|condition| condition.part.clone()));

        let Located { finder, format, sources } = locate(&options, &extras, &unkeyed, compiler)?;
        let finds_one =
            matches!(finder, Finder::Line | Finder::Counted | Finder::Closure(_) | Finder::Gnu(_));
        let line_fields = match finds_one && !extras.is_empty() {
            true => Some(Fields::new(&fields::numbers(&extras)?, field_delimiter(&options))),
            false => None,
        };
        let key_pattern =
            options.regex.as_ref().map(|it| compiler.compile(it, "`Job::regex`")).transpose()?;
        let parts = parts_of(&options, &sources, key_pattern.as_ref())?;
        let part_names: Vec<_> = match &parts[..] {
            [] => return Err(Error::usage("the key has no parts")),
            [_] => vec!["key".into()],
            _ if key_pattern.is_none()
                && matches!(options.key, Key::Fields(_) | Key::TypedFields(_)) =>
            {
                parts.iter().map(|part| format!("field {}", part.name)).collect()
            }
            _ => parts.iter().map(|part| part.name.clone()).collect(),
        };
        let has_named_parts =
            matches!(finder, Finder::Columns | Finder::TableRow | Finder::Json(_));
        let payload = match (&finder, purpose) {
            (Finder::Gnu(keys), Purpose::Sorting { unique: false, .. }) if !keys.is_stable => {
                Payload::Line
            }
            _ if options.best().is_some() => Payload::Best,
            _ => Payload::None,
        };
        let count = options.counted.then(|| Named::plain("count"));
        Ok(Selector {
            syntax: syntax(&options, format)?,
            line_fields,
            purpose,
            sources: sources.len(),
            spans: sources.into_iter().chain(count).chain(extras).collect(),
            escapes: has_named_parts || part_names.len() > 1,
            blank_is_keyless: !purpose.is_ranking()
                && matches!(finder, Finder::Fields(_) | Finder::Columns | Finder::Json(_)),
            missing_is_empty: purpose.is_sorting() || matches!(finder, Finder::Columns),
            copies_verbatim: !(options.ignore_case || options.trim) && options.nulls.is_empty(),
            needs_objects: purpose == Purpose::Joining
                && !is_other
                && matches!(finder, Finder::Json(_)),
            is_one_span: false,
            keys_in_builder: 0,
            typed_parts: TypedParts(parts),
            typing: Typing::default(),
            part_names,
            key_pattern,
            filter,
            payload,
            finder,
            options,
        })
    }

    /// Makes equal text an equal key on both sides.
    fn agree_with(&mut self, other: &mut Selector) -> Result<()> {
        let counts = [self.part_names.len(), other.part_names.len()];
        if counts[0] != counts[1] && !self.is_whole_row() {
            return Err(Error::usage(format_args!(
                "the keys of the first input and of the others have {} and {} parts; give them as many",
                counts[0], counts[1]
            )));
        }
        self.typed_parts.agree_with(&mut other.typed_parts)?;
        self.escapes |= other.escapes;
        other.escapes = self.escapes;
        self.syntax.other_format = Some(other.syntax.format.clone());
        if self.purpose == Purpose::Joining {
            other.payload = Gain::new(self, other)?.map_or(Payload::None, Payload::Gain);
        }
        Ok(())
    }

    /// Works out what follows from the rest.
    fn finish(&mut self) -> Result<()> {
        self.typing = Typing::new(self, &[]).map_err(Error::usage)?;
        if self.is_typed() && self.is_whole_row() {
            return Err(Error::usage("a whole row has no type; name its cells with `Key::Fields`"));
        }
        self.is_one_span = self.copies_verbatim
            && self.required() == 1
            && !(self.is_composed() || self.is_whole_row() || self.needs_objects);
        self.keys_in_builder = match self.is_composed() && self.purpose.is_sorting() {
            // GNU's `-f` makes a key of the line twice over.
            true => 2,
            false => usize::from(!self.is_whole_line()),
        };
        Ok(())
    }
}

fn count_patterns(options: &Settings) -> usize {
    let others = [&options.regex, &options.grep, &options.vgrep].into_iter().flatten().count();
    let tests = options.filters.iter().filter(|condition| condition.contains('~')).count();
    usize::from(matches!(options.key, Key::Regex(_))) + others + tests
}

fn syntax(options: &Settings, format: InputFormat) -> Result<Syntax> {
    Ok(Syntax {
        has_text_options: true,
        terminator: if options.zero_terminated { 0 } else { b'\n' },
        raw: options.raw || options.zero_terminated,
        encoding: options.encoding.as_deref().map(Syntax::encoding_named).transpose()?,
        on_malformed: OnMalformed::new(options.skip_bad, options.rejects.is_some()),
        format,
        other_format: None,
    })
}

fn field_delimiter(options: &Settings) -> Option<char> {
    if let Key::Gnu(keys) = &options.key {
        keys.separator.map(char::from)
    } else {
        options.delimiter
    }
}

/// How a record's spans are found, and the names of those that make its key.
struct Located {
    finder: Finder,
    format: InputFormat,
    sources: Vec<Named>,
}

/// The finder also finds `extras` if it can. The groups of `unkeyed` are no part of a pattern's key.
fn locate(
    options: &Settings,
    extras: &[Named],
    unkeyed: &[Named],
    compiler: Compiler<'_>,
) -> Result<Located> {
    let parse_all = |names: &[String]| names.iter().map(|name| Named::parse(name)).collect();
    let mut sources: Vec<_> = match &options.key {
        Key::Fields(numbers) => numbers.iter().map(Named::plain).collect(),
        Key::TypedFields(names) | Key::Columns(names) | Key::Json(names) => parse_all(names),
        Key::Line | Key::Regex(_) | Key::Gnu(_) => vec![Named::plain("line")],
    };
    let (all, mut format) = ([&sources, extras].concat(), InputFormat::Lines);
    // The weight's column helps to find the header.
    let (named, others) = all.split_at(sources.len() + usize::from(options.weight.is_some()));
    let table = |columns| {
        InputFormat::Table(options.table(columns, others.iter().map(Named::column).collect()))
    };
    let finder = match &options.key {
        _ if let Some(key_fn) = &options.key_fn => Finder::Closure(key_fn.clone()),
        Key::Line if options.csv => {
            format = table(Columns::All);
            Finder::TableRow
        }
        Key::Line if options.counted => Finder::Counted,
        Key::Line => Finder::Line,
        Key::Fields(_) | Key::TypedFields(_) if options.csv => {
            format = table(Columns::Numbered(fields::numbers(named)?));
            Finder::Columns
        }
        Key::Fields(_) | Key::TypedFields(_) => {
            Finder::Fields(Fields::new(&fields::numbers(&all)?, options.delimiter))
        }
        Key::Columns(_) => {
            format = table(Columns::Named(named.iter().map(Named::column).collect()));
            Finder::Columns
        }
        Key::Json(_) => {
            let paths =
                json::Paths::new(&all.iter().map(|it| it.name.clone()).collect::<Vec<_>>())?;
            if !options.zero_terminated {
                format = InputFormat::Json { wants_members: paths.wants_members() };
            }
            Finder::Json(paths)
        }
        Key::Regex(pattern) => {
            let pattern = compiler.compile(pattern, "`Key::Regex`")?.with_parts(extras, unkeyed)?;
            sources = pattern.part_names().iter().map(Named::plain).collect();
            Finder::Regex(Box::new(pattern))
        }
        Key::Gnu(keys) => {
            let keys = gnu::Keys::new(keys)?;
            sources = vec![Named::plain("key"); keys.len()];
            Finder::Gnu(keys)
        }
    };
    Ok(Located { finder, format, sources })
}

/// The parts of the key, with their types. A pattern's groups have those of what it is applied to.
fn parts_of(
    options: &Settings,
    sources: &[Named],
    pattern: Option<&Pattern>,
) -> Result<Vec<Named>> {
    let mut parts = sources.to_vec();
    if let Some(names) = pattern.map(Pattern::part_names) {
        let has_types = sources.iter().any(|it| it.kind.is_some() || it.descending);
        if has_types && sources.len() > 1 && sources.len() != names.len() {
            return Err(Error::usage(
                "`Job::regex` needs a group for each part of the key that has types",
            ));
        }
        let typed = |(name, source): (String, &Named)| Named { name, ..source.clone() };
        parts = names.into_iter().zip(sources.iter().cycle()).map(typed).collect();
    }
    if let Some(word) = &options.key_type {
        let unknown = || Error::usage(format_args!("'{word}' is no type; there are {TYPE_NAMES}"));
        let kind = Type::named(word).ok_or_else(unknown)?;
        for part in &mut parts {
            part.kind.get_or_insert_with(|| kind.clone());
        }
    }
    Ok(parts)
}
