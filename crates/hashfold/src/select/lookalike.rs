//! Notices a table or a JSON document that is being read as lines.

use hashfold_io::InputSet;
use hashfold_io::blocks::Block;
use hashfold_io::findings::Topic;
use hashfold_io::records::table::has_quoted_line_end;
use memchr::{memchr, memchr2, memmem};

use super::Selector;
use crate::settings::{Key, Purpose};

const TABLE: &str = "it looks like a table, but is read as lines, so its quotes and its header mean \
    nothing; give `Job::csv`, or `Job::csv` `Job::no_header` if it has none, or `Job::raw` to mean lines";
const JSON: &str = "it looks like JSON with values of several lines, but is read as lines; give \
    `Key::Json` with a path, or `Job::raw` to mean lines";

pub(super) fn check(selector: &Selector, input_set: &InputSet<'_>, block: &Block<'_>) {
    let (options, bytes) = (&selector.options, block.bytes());
    if input_set.syntax.raw
        || options.counted
        || matches!(options.key, Key::Gnu(_))
        // The user has said that the other inputs are lines.
        || options.other_key.as_ref() == Some(&Key::Line) && options.key == Key::Line
        || options.key_fn.is_some()
        || matches!(options.key, Key::Json(_))
        || bytes.is_empty()
    {
        return;
    }
    let is_named = |extension| input_set.has_extension(block.input, extension);
    let has_quote = || memchr(b'"', bytes).is_some();
    // These would move or drop a header that they took for a line.
    let moves_header = matches!(
        selector.purpose,
        Purpose::Subtracting | Purpose::Joining | Purpose::Sorting { .. }
    );
    let is_table = match options.delimiter {
        // This is how a user says that the quotes in TSV are text.
        Some('\t') => false,
        Some(separator @ (',' | ';' | '|'))
            if has_quote() && has_quoted_cell(bytes, separator as u8) =>
        {
            true
        }
        _ => {
            (is_named("csv") || is_named("tsv"))
                && (moves_header || has_quote() && has_quoted_line_end(block.text))
        }
    };
    if is_table {
        input_set.note(Topic::ReadAsLines, block.input, || TABLE.into());
    } else if is_named("json")
        && [b"}", b"]"].iter().any(|start| after_line_starts(bytes, start).next().is_some())
    {
        input_set.note(Topic::ReadAsLines, block.input, || JSON.into());
    }
}

/// The places just after `start`, where it starts a line.
fn after_line_starts<'a>(
    bytes: &'a [u8],
    start: &[u8; 1],
) -> impl Iterator<Item = usize> + use<'a> {
    let later = memmem::find_iter(bytes, &[b'\n', start[0]]).into_owned().map(|at| at + 2);
    bytes.starts_with(start).then_some(1).into_iter().chain(later)
}

/// True if some field starts with a quote, and the next quote ends a field or the line has none.
fn has_quoted_cell(bytes: &[u8], separator: u8) -> bool {
    let openings: [&[u8]; 2] = [&[separator, b'"'], &[separator, b' ', b'"']];
    let after = |opening: &&[u8]| {
        let len = opening.len();
        memmem::find_iter(bytes, opening).into_owned().map(move |at| at + len)
    };
    openings.iter().flat_map(after).chain(after_line_starts(bytes, b"\"")).any(|start| {
        let end = start + memchr2(b'"', b'\n', &bytes[start..]).expect("a line end follows");
        bytes[end] == b'\n' || [separator, b'"', b'\r', b'\n'].contains(&bytes[end + 1])
    })
}
