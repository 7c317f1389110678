//! Checks each token before oxttl sees it, and rewrites some.
//!
//! oxttl checks the grammar, and is told to accept any IRI or language tag. What Jena merely warns
//! about is found here, to be counted or refused. IRIs are also resolved here, by Jena's rules.

use std::borrow::Cow;
use std::fmt::Display;

use oxiri::Iri;

use super::error::{Cause, Class};
use super::prefixes::Prefixes;
use super::tokens::{BYTE_ORDER_MARK, Kind, Token, escapes};
use super::{Document, iri};

/// The deepest that triple terms may nest. oxttl copies and drops them by recursion.
pub(super) const MOST_TRIPLE_TERMS: usize = 64;
pub(super) const UNCLOSED_STRING: &str =
    r"the string is not closed on its line; write a line end in it as \n";
const ESCAPABLE_IN_NAMES: &[u8] = b"_~.-!$&'()*+,;=/?#@%";

/// The text that oxttl gets in place of a token. `None` leaves the token as it is.
type Rewrite = Result<Option<Cow<'static, str>>, Cause>;

/// What the previous token says of the next one.
#[derive(Default)]
enum Expected {
    #[default]
    Anything,
    LanguageTag,
    Version,
    PrefixName {
        has_dot: bool,
    },
    PrefixIri {
        name: String,
        has_dot: bool,
    },
    BaseIri {
        has_dot: bool,
    },
    /// The end of `@prefix` or `@base`.
    Dot,
}

pub(super) struct TokenFilter<'a> {
    source: Document<'a>,
    base: Option<Iri<String>>,
    /// `None` if declarations are not stored.
    prefixes: Option<&'a mut Prefixes>,
    longest_prefix: usize,
    expected: Expected,
    triple_terms: usize,
    pub warnings: u64,
}

impl<'a> TokenFilter<'a> {
    /// `base` must be an absolute IRI.
    pub fn new(
        source: Document<'a>,
        base: Option<String>,
        prefixes: Option<&'a mut Prefixes>,
    ) -> TokenFilter<'a> {
        TokenFilter {
            source,
            base: base.map(Iri::parse_unchecked),
            prefixes,
            longest_prefix: 0,
            expected: Expected::Anything,
            triple_terms: 0,
            warnings: 0,
        }
    }

    /// `after` is the text that follows the token.
    #[inline]
    pub fn pass(&mut self, token: Token<'_>, after: &[u8]) -> Rewrite {
        if self.source.syntax.is_line_based() {
            return self.in_line_syntax(token, after);
        }
        match std::mem::take(&mut self.expected) {
            Expected::Anything => self.in_terse_syntax(token),
            Expected::LanguageTag if token.kind == Kind::AtWord => self.in_any_syntax(token),
            Expected::Version if token.kind == Kind::String => self.in_any_syntax(token),
            Expected::LanguageTag | Expected::Version => self.in_terse_syntax(token),
            Expected::PrefixName { has_dot } => {
                let name = String::from_utf8_lossy(token.text);
                let name = name.strip_suffix(':').unwrap_or_default().to_owned();
                self.expected = Expected::PrefixIri { name, has_dot };
                self.in_any_syntax(token)
            }
            Expected::PrefixIri { name, has_dot } => {
                let iri = self.declared_iri(token, has_dot)?;
                self.longest_prefix = self.longest_prefix.max(iri.len());
                if let Some(prefixes) = &mut self.prefixes {
                    prefixes.declare(&name, &iri, self.source.scope);
                }
                Ok(Some(format_iri(&iri)))
            }
            Expected::BaseIri { has_dot } => {
                let base = Iri::parse(self.declared_iri(token, has_dot)?);
                let remedy =
                    "a base must be well-formed, so percent-encode that, as with %25 for %";
                let cause = |error| Class::Broken.because(format!("{error}; {remedy}"));
                self.base = Some(base.map_err(cause)?);
                Ok(Some("''".into()))
            }
            Expected::Dot if token.is_punct(".") => Ok(Some("".into())),
            Expected::Dot => self.warn_of_missing_dot().and_then(|()| self.in_terse_syntax(token)),
        }
    }

    pub fn end(&mut self) -> Result<(), Cause> {
        if matches!(self.expected, Expected::Dot) { self.warn_of_missing_dot() } else { Ok(()) }
    }

    /// Counts what Jena loads though the W3C's grammars forbid it. A strict load fails instead.
    pub fn warn(&mut self, reason: impl Display) -> Result<(), Cause> {
        if self.source.is_strict {
            return Err(Class::Misread.because(format!("{reason}; without --strict it is loaded")));
        }
        self.warnings += 1;
        Ok(())
    }

    /// The memory that the prefixes and the base take. Resolving an IRI copies the base.
    pub fn declared_bytes(&self) -> usize {
        self.prefixes.as_deref().map_or(0, Prefixes::bytes) + 4 * self.base_len()
    }

    pub fn base_len(&self) -> usize {
        self.base.as_ref().map_or(0, |base| base.len())
    }

    pub fn longest_prefix(&self) -> usize {
        self.longest_prefix
    }

    fn warn_of_missing_dot(&mut self) -> Result<(), Cause> {
        self.warn("the directive before it lacks its dot")
    }

    fn in_line_syntax(&mut self, token: Token<'_>, after: &[u8]) -> Rewrite {
        match (token.kind, token.text) {
            (Kind::Iri, _) => {
                if let Some(iri) = self.iri_text(token)?
                    && let Err(error) = Iri::parse(&*iri)
                {
                    self.warn(error)?;
                }
                Ok(None)
            }
            (Kind::String, [b'\'', text @ .., b'\'']) if !text.starts_with(b"'") => {
                self.in_any_syntax(token)?;
                self.warn("a string needs double quotes")?;
                Ok(str::from_utf8(text).ok().map(in_double_quotes))
            }
            // `cat` makes such lines of files that lack their last line end.
            (Kind::Punct, b".") if begins_with_subject(after) => {
                self.warn("a line may hold only one statement")?;
                Ok(Some(".\n".into()))
            }
            _ => self.in_any_syntax(token),
        }
    }

    #[inline]
    fn in_terse_syntax(&mut self, token: Token<'_>) -> Rewrite {
        let (jena, has_dot) = (self.source.load.jena, token.kind == Kind::AtWord);
        match (token.kind, token.text) {
            (Kind::Iri, _) => {
                let Some(text) = self.iri_text(token)? else { return Ok(None) };
                let resolved = self.resolve(&text)?;
                Ok((resolved != text).then(|| format_iri(&resolved)))
            }
            (Kind::String, _) => {
                self.expected = Expected::LanguageTag;
                self.in_any_syntax(token)
            }
            // `@prefix` becomes `PREFIX`, which has no dot, so its dot is dropped later.
            _ if token.is_directive("prefix") => {
                self.expected = Expected::PrefixName { has_dot };
                Ok(Some("PREFIX".into()))
            }
            // oxttl must not learn the base, or it would resolve malformed IRIs, which Jena keeps
            // as they are. `VERSION` is valid in the same places, and has no effect.
            _ if token.is_directive("base") => {
                self.expected = Expected::BaseIri { has_dot };
                Ok(Some("VERSION".into()))
            }
            _ if token.is_directive("version") => {
                self.expected = Expected::Version;
                Ok(None)
            }
            (Kind::Name, _) => self.prefixed_name(token.text),
            (Kind::AtWord, _) => Ok(None),
            (Kind::Punct, b"<<" | b"~" | b"{|") if !jena.has_rdf_12() => Err(Class::Unsupported
                .because(format!(
                    "Jena {jena} has RDF-star, and this loader only RDF 1.2; \
                    use Jena 5.4 or later, or Jena's own loader"
                ))),
            _ => self.in_any_syntax(token),
        }
    }

    #[inline]
    fn in_any_syntax(&mut self, token: Token<'_>) -> Rewrite {
        match (token.kind, token.text) {
            (Kind::String, text) => self.check_string(text)?,
            (Kind::AtWord, [_, tag @ ..]) => self.check_language_tag(tag)?,
            (Kind::Punct, b"<<(") if self.triple_terms == MOST_TRIPLE_TERMS => {
                let reason =
                    format!("triple terms nest deeper than the limit of {MOST_TRIPLE_TERMS}");
                return Err(Class::Unsupported.because(reason));
            }
            (Kind::Punct, b"<<(") => self.triple_terms += 1,
            (Kind::Punct, b")>>") => self.triple_terms = self.triple_terms.saturating_sub(1),
            // `cat` leaves these where it joins files.
            (Kind::Punct, BYTE_ORDER_MARK) => {
                self.warn("a byte-order mark belongs at the start of a file")?;
                return Ok(Some(" ".into()));
            }
            (Kind::BrokenIri, _) => {
                let reason = "the IRI lacks its '>', or holds white space; write a space as %20";
                return Err(Class::Broken.because(reason));
            }
            (Kind::UnclosedString, _) => {
                return Err(Class::Broken.because(UNCLOSED_STRING));
            }
            _ => {}
        }
        Ok(None)
    }

    pub fn check_short_string(&mut self, text: &[u8]) -> Result<(), Cause> {
        match memchr::memchr(b'\r', text) {
            Some(_) => self.warn(r"a CR in a string must be written as \r"),
            None => Ok(()),
        }
    }

    fn check_string(&mut self, text: &[u8]) -> Result<(), Cause> {
        let mut has_pair = false;
        for escape in escapes(text) {
            match escape {
                [b'u', b'{', ..] => {
                    return Err(Class::Misread.because(r"write \u{...} as \U and eight digits"));
                }
                [b'u', b'D' | b'd', b'8' | b'9' | b'A' | b'B' | b'a' | b'b', _, _, b'\\', ..] => {
                    has_pair = true;
                }
                _ => {}
            }
        }
        if has_pair { self.warn("a character is escaped as two UTF-16 surrogates") } else { Ok(()) }
    }

    fn check_language_tag(&mut self, text: &[u8]) -> Result<(), Cause> {
        let text = str::from_utf8(text).expect("the lexer takes only ASCII for a tag");
        let (tag, direction) = text.split_once("--").unwrap_or((text, ""));
        if matches!(direction, "ltr" | "rtl") && !self.source.load.jena.has_rdf_12() {
            return Err(Class::Unsupported.because("a text direction needs Jena 5.4 or later"));
        }
        oxilangtag::LanguageTag::parse(tag).map(drop).or_else(|error| self.warn(error))
    }

    /// `None` if its bytes or escapes are invalid, which oxttl will report.
    fn iri_text<'t>(&mut self, token: Token<'t>) -> Result<Option<Cow<'t, str>>, Cause> {
        self.check_string(token.text)?;
        Ok(str::from_utf8(&token.text[1..token.text.len() - 1]).ok().and_then(iri::unescape))
    }

    fn resolve<'t>(&mut self, text: &'t str) -> Result<Cow<'t, str>, Cause> {
        let fallback = if self.base.is_none() { iri::fallback_base(text) } else { None };
        match iri::resolve(text, self.base.as_ref().or(fallback.as_ref()), self.source.load.jena) {
            Ok(Some(resolved)) => Ok(resolved),
            Ok(None) => Err(Class::Misread.because("a relative IRI needs a base; use --base")),
            Err(error) => self.warn(error).map(|()| text.into()),
        }
    }

    fn declared_iri(&mut self, token: Token<'_>, has_dot: bool) -> Result<String, Cause> {
        if token.kind != Kind::Iri {
            self.in_any_syntax(token)?;
            return Err(Class::Broken.because("the directive needs an IRI in angle brackets"));
        }
        self.expected = if has_dot { Expected::Dot } else { Expected::Anything };
        let text = self.iri_text(token)?;
        let text =
            text.ok_or_else(|| Class::Broken.because("it has a bad escape, or is not UTF-8"))?;
        Ok(self.resolve(&text)?.into_owned())
    }

    /// Only escapes, further colons and code points from U+F000 can make a name's IRI malformed.
    #[inline]
    fn prefixed_name(&mut self, name: &[u8]) -> Rewrite {
        let Some(colon) = name.iter().position(|&byte| byte == b':') else { return Ok(None) };
        let (prefix, local) = (&name[..colon], &name[colon + 1..]);
        if !local.iter().any(|byte| matches!(byte, b'\\' | b':' | 0xef..)) {
            return Ok(None);
        }
        if !escapes(local).all(|it| it.first().is_some_and(|it| ESCAPABLE_IN_NAMES.contains(it))) {
            return Err(Class::Broken.because("a name may escape only _~.-!$&'()*+,;=/?#@%"));
        }
        let expand = || {
            let prefixes = self.prefixes.as_deref()?;
            let start = prefixes.get(str::from_utf8(prefix).ok()?, self.source.scope)?;
            Some(start.to_owned() + &str::from_utf8(local).ok()?.replace('\\', ""))
        };
        let Some(expanded) = expand() else { return Ok(None) };
        // oxttl refuses a name whose IRI is malformed, so it gets the IRI instead.
        let warnings = self.warnings;
        let resolved = self.resolve(&expanded)?;
        Ok((resolved != expanded || self.warnings > warnings).then(|| format_iri(&resolved)))
    }
}

fn begins_with_subject(text: &[u8]) -> bool {
    let start = text.iter().position(|byte| !matches!(byte, b' ' | b'\t')).unwrap_or(text.len());
    matches!(text[start..], [b'<' | b'_', ..]) || text[start..].starts_with(BYTE_ORDER_MARK)
}

fn format_iri(iri: &str) -> Cow<'static, str> {
    let mut out = String::with_capacity(iri.len() + 2);
    out.push('<');
    for character in iri.chars() {
        match character {
            '<' => out.push_str(r"\u003C"),
            '>' => out.push_str(r"\u003E"),
            '\\' => out.push_str(r"\u005C"),
            _ => out.push(character),
        }
    }
    (out + ">").into()
}

fn in_double_quotes(text: &str) -> Cow<'static, str> {
    let (mut out, mut is_escaped) = (String::from('"'), false);
    for character in text.chars() {
        if character == '"' && !is_escaped {
            out.push('\\');
        }
        out.push(character);
        is_escaped = character == '\\' && !is_escaped;
    }
    (out + "\"").into()
}
