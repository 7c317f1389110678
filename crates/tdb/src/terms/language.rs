//! The case that Jena gives a language tag from 5.0 on. A tag in another case is never found.

use crate::Jena;

/// Subtags of two letters are upper case, those of four title case, and all others lower case, as
/// are the first and all after a singleton. That is what BCP 47 recommends.
#[inline]
pub fn normalise_language_tag(tag: &mut [u8], jena: Jena) {
    tag.make_ascii_lowercase();
    if !tag.contains(&b'-') || is_private(tag, jena) {
        return;
    }
    let stray_script = stray_script(tag, jena);
    let later = tag.split_mut(|&byte| byte == b'-').enumerate().skip(1);
    for (index, subtag) in later.take_while(|(_, subtag)| subtag.len() != 1) {
        match subtag.len() {
            2 => subtag.make_ascii_uppercase(),
            4 if stray_script.is_none_or(|first| index < first) => subtag[0].make_ascii_uppercase(),
            _ => {}
        }
    }
}

fn subtags(tag: &[u8]) -> impl Iterator<Item = &[u8]> {
    tag.split(|&byte| byte == b'-')
}

/// True if Jena parses the whole tag as private use.
fn is_private(tag: &[u8], jena: Jena) -> bool {
    tag.starts_with(b"x-")
        && jena.parses_language_tags()
        && subtags(tag).all(|subtag| subtag.len() <= 8)
        && (jena.parses_rare_language_tags() || !tag.iter().any(u8::is_ascii_digit))
}

/// The index of the first four-letter subtag that comes too late to be a script, as in
/// `en-US-latn`. Jena takes such subtags for variants, if the tag is otherwise valid.
fn stray_script(tag: &[u8], jena: Jena) -> Option<usize> {
    let is_extended_language = |it: &&[u8]| it.len() == 3 && it[0].is_ascii_alphabetic();
    let script = 1 + subtags(tag).skip(1).take_while(is_extended_language).count();
    let is_stray = |&(index, subtag): &(usize, &[u8])| {
        index > script && subtag.len() == 4 && subtag[0].is_ascii_alphabetic()
    };
    let (first, _) = subtags(tag).enumerate().find(is_stray)?;
    let as_variants = subtags(tag).enumerate().map(|it| if is_stray(&it) { b"0000" } else { it.1 });
    let mended = String::from_utf8(as_variants.collect::<Vec<_>>().join(&b'-')).ok()?;
    let is_parsed = match subtags(tag).next()?.len() {
        1 => false,
        2..=4 => jena.parses_language_tags(),
        _ => jena.parses_rare_language_tags(),
    };
    (is_parsed && oxilangtag::LanguageTag::parse(mended).is_ok()).then_some(first)
}
