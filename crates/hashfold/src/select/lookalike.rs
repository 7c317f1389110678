//! Notices a table that is being read as lines.

use hashfold_io::Session;
use hashfold_io::blocks::Block;
use hashfold_io::notices::Topic;
use hashfold_io::records::table::has_quoted_line_end;
use memchr::{memchr, memmem};

use super::{Key, Selector};

pub(super) fn check(selector: &Selector, session: &Session<'_>, block: &Block<'_>) {
    let (options, bytes) = (&selector.options, block.bytes());
    if session.syntax.raw || options.counted || matches!(options.key, Key::Json(_)) {
        return;
    }
    let separator = options.delimiter.filter(|&it| ",;|\t".contains(it)).map(|it| it as u8);
    let is_named = session.table_extension(block.input).is_some();
    let has_quote = || memchr(b'"', bytes).is_some();
    let is_table = is_named
        && (selector.moves_header || has_quote() && has_quoted_line_end(block.text))
        || separator.is_some_and(|separator| has_quote() && has_quoted_cell(bytes, separator));
    if is_table && !bytes.is_empty() {
        session.note(Topic::TableReadAsLines, block.input, || {
            "it looks like a table, but is read as lines, so its quotes and its header mean nothing; \
             give --csv, or --csv --no-header if it has none, or --raw to mean lines"
                .into()
        });
    }
}

/// Whether some field starts with a quote, and the next quote ends a field. Outside TSV, a quote
/// that stays open to the end of the line counts too.
fn has_quoted_cell(bytes: &[u8], separator: u8) -> bool {
    let openings = [[separator, b'"'], *b"\n\""];
    let later =
        openings.iter().flat_map(|opening| memmem::find_iter(bytes, opening).map(|at| at + 2));
    later.chain(bytes.starts_with(b"\"").then_some(1)).any(|start| {
        let end =
            start + memchr::memchr2(b'"', b'\n', &bytes[start..]).expect("a line end follows");
        match bytes[end..] {
            [b'"', next, ..] => next == separator || b"\"\r\n".contains(&next),
            _ => separator != b'\t',
        }
    })
}
