//! Resolves IRIs as Jena does. It resolves a query's IRIs too, so it finds no other form.

use std::borrow::Cow;

use oxiri::{Iri, IriParseError, IriRef};

use crate::Jena;

/// Jena reads this name as the union of all named graphs, so no graph can have it.
pub(crate) const UNION_GRAPH: &str = "urn:x-arq:UnionGraph";

/// RFC 3986, 5.2.2, with Jena's deviations. `None` if `text` is relative and there is no base.
pub(super) fn resolve<'a>(
    text: &'a str,
    base: Option<&Iri<String>>,
    jena: Jena,
) -> Result<Option<Cow<'a, str>>, IriParseError> {
    let reference = IriRef::parse(text)?;
    let (mut authority, mut path) = (reference.authority(), Cow::from(reference.path()));
    let mut query = reference.query();
    let base = base.filter(|base| match reference.scheme() {
        None => true,
        Some(scheme) => scheme == base.scheme() && (scheme == "file" || jena.has_new_iri_parser()),
    });
    let scheme = match (reference.scheme(), base) {
        (_, Some(base)) => base.scheme(),
        // Jena's own scheme for undeclared prefixes.
        (Some("local"), _) => return Ok(Some(text.into())),
        (Some(scheme), _) => scheme,
        (None, None) => return Ok(None),
    };
    if let Some(base) = base.filter(|_| authority.is_none()) {
        authority = base.authority();
        if path.is_empty() {
            (path, query) = (base.path().into(), query.or(base.query()));
        } else if !path.starts_with('/') {
            let root = if authority.is_some() { "/" } else { "" };
            let folder = base.path().rfind('/').map_or(root, |slash| &base.path()[..=slash]);
            path = [folder, &path].concat().into();
        }
    }
    let normalised = without_dot_segments(&path, jena);
    if normalised.is_none()
        && reference.is_absolute()
        && (base.is_none() || reference.authority().is_some())
    {
        return Ok(Some(text.into()));
    }
    let path = normalised.as_deref().unwrap_or(&path);
    let parts = [
        (":", Some("")),
        ("//", authority),
        ("", Some(path)),
        ("?", query),
        ("#", reference.fragment()),
    ];
    let parts = parts.into_iter().flat_map(|(mark, part)| part.map(|part| [mark, part])).flatten();
    Ok(Some(std::iter::once(scheme).chain(parts).collect::<String>().into()))
}

/// Resolves an IRI without a base. Fails unless it is absolute.
pub(crate) fn resolve_alone(text: &str, jena: Jena) -> Result<String, IriParseError> {
    Iri::parse(text)?;
    let resolved = resolve(text, fallback_base(text).as_ref(), jena)?;
    Ok(resolved.expect("an absolute IRI needs no base").into_owned())
}

/// Without a base Jena uses its working directory, and so reads `file:/a` as `file:///a`.
pub(super) fn fallback_base(text: &str) -> Option<Iri<String>> {
    text.starts_with("file:/").then(|| Iri::parse_unchecked("file:///".into()))
}

/// RFC 3986, 5.2.4. `None` if nothing changes.
fn without_dot_segments(mut path: &str, jena: Jena) -> Option<String> {
    let is_dots = |segment: &str| matches!(segment, "." | "..");
    let trimmed = path.trim_end_matches('/');
    if jena.has_new_iri_parser() && !trimmed.is_empty() && path.len() > trimmed.len() + 1 {
        // Jena 6 reads several final slashes as one, unless the path has nothing else.
        path = &path[..=trimmed.len()];
    } else {
        // Earlier releases leave a path alone if it has dots only at its start, as in `file:../a`.
        let later = match jena.has_new_iri_parser() {
            true => path,
            false => path.strip_prefix("./").unwrap_or(path.trim_start_matches("../")),
        };
        let may_have_dots = later.starts_with('.') || later.contains("/.");
        if !(may_have_dots && later.split('/').any(is_dots)) {
            return None;
        }
    }

    // Each segment that is kept goes in with the slash before it.
    let (mut kept, mut segments) = (String::new(), path.split('/').peekable());
    let mut is_first = segments.next_if_eq(&"").is_none();
    while let Some(segment) = segments.next() {
        if segment == ".." {
            kept.truncate(kept.rfind('/').unwrap_or(0));
            is_first |= kept.is_empty() && !path.starts_with('/') && jena.has_new_iri_parser();
        }
        if !is_dots(segment) || segments.peek().is_none() {
            let slash = if std::mem::take(&mut is_first) { "" } else { "/" };
            kept.extend([slash, if is_dots(segment) { "" } else { segment }]);
        }
    }
    Some(kept)
}

/// Decodes `\u` and `\U`, and joins surrogate pairs. `None` if an escape is malformed.
pub(super) fn unescape(text: &str) -> Option<Cow<'_, str>> {
    let Some((start, rest)) = text.split_once('\\') else { return Some(text.into()) };
    let (mut plain, mut high_surrogate) = (start.to_owned(), None);
    for part in rest.split('\\') {
        let len = match part.as_bytes().first()? {
            b'u' => 4,
            b'U' => 8,
            _ => return None,
        };
        let (digits, after) = part[1..].split_at_checked(len)?;
        let code = hex_value(digits.as_bytes())?;
        plain.push(match (high_surrogate.take(), u16::try_from(code)) {
            (None, Ok(high @ 0xd800..0xdc00)) if part.len() == 5 => {
                high_surrogate = Some(high);
                continue;
            }
            (Some(high), Ok(low)) if len == 4 => char::decode_utf16([high, low]).next()?.ok()?,
            (Some(_), _) => return None,
            (None, _) => char::from_u32(code)?,
        });
        plain.push_str(after);
    }
    high_surrogate.is_none().then_some(plain.into())
}

pub(super) fn hex_value(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |code, &digit| Some(code << 4 | char::from(digit).to_digit(16)?))
}
