//! N-Triples and N-Quads, a block at a time.

use hashfold_io::Result;
use hashfold_io::blocks::Block;
use hashfold_io::malformed::Problem;

use super::diagnosis::diagnose;
use super::error::Class;
use super::fast::FastParser;
use super::filter::{TokenFilter, UNCLOSED_STRING};
use super::iri::UNION_GRAPH;
use super::reader::{ParseResult, RdfReader};
use super::statements::Statements;
use super::{Document, RdfSyntax};
use crate::terms::Term;

/// Parsing copies a line several times, so only one worker at a time takes on a longer block.
const LONG_BLOCK_BYTES: usize = 512 << 10;

/// Returns the number of statements.
pub(super) fn parse(
    block: &Block<'_>,
    source: Document<'_>,
    statements: &mut Statements<'_>,
) -> Result<u64> {
    if block.text.len > LONG_BLOCK_BYTES {
        block.wait_until_oldest()?;
    }
    statements.counts.input_bytes += block.input_bytes;
    let before = statements.counts.statements();
    let (bytes, mut fast) = (block.bytes(), FastParser::default());
    let (mut at, mut line, mut valid_end) = (0, 0, 0);
    while at < bytes.len() {
        if at >= valid_end {
            // The fast parser gets only whole lines of UTF-8.
            let valid = simdutf8::compat::from_utf8(&bytes[at..])
                .map_or_else(|error| error.valid_up_to(), str::len);
            valid_end =
                memchr::memrchr(b'\n', &bytes[at..at + valid]).map_or(at, |end| at + end + 1);
        }
        match fast
            .line(block.text.padded, at, source.syntax == RdfSyntax::NQuads)
            .filter(|it| at < valid_end && it.graph != Some(Term::Iri(UNION_GRAPH.as_bytes())))
        {
            Some(statement) => {
                statements.add(statement.terms, statement.graph, source.scope)?;
                at = statement.end;
            }
            None => {
                let end = at
                    + memchr::memchr(b'\n', &bytes[at..]).expect("a block ends with a line end")
                    + 1;
                if let Err(mut error) = parse_unusual(&bytes[at..], end - at, source, statements)? {
                    if block.unterminated
                        && end == bytes.len()
                        && error.cause.reason == UNCLOSED_STRING
                    {
                        error.cause.reason =
                            "the input ends within a string; it may be cut short".into();
                    }
                    let message = || error.message(source.syntax);
                    let problem = match error.cause.class {
                        Class::Broken => Problem::Broken,
                        Class::Misread => Problem::Misread,
                        Class::Unsupported => return Err(block.error(line, message())),
                    };
                    block.reject(line, &bytes[at..end], || problem(message()))?;
                    statements.counts.bad_lines += 1;
                }
                at = end;
            }
        }
        line += 1;
    }
    let added = statements.counts.statements() - before;
    block.accept(added);
    Ok(added)
}

/// Adds all statements of the line `text[..len]`, or none.
fn parse_unusual(
    text: &[u8],
    len: usize,
    source: Document<'_>,
    statements: &mut Statements<'_>,
) -> ParseResult {
    let line = &text[..len];
    if line.trim_ascii().is_empty() && !line.contains(&0x0c) {
        return Ok(Ok(()));
    }
    let read = |is_strict, statements: Option<&mut Statements<'_>>| {
        let source = Document { is_strict, ..source };
        let mut reader = RdfReader::new(source, TokenFilter::new(source, None, None));
        ParseResult::Ok(reader.read(line, statements)?.and_then(|()| reader.end()))
    };
    // Check leniently first, so that only a line that would load is told to drop `--strict`.
    let mut checked = read(false, None)?.map_err(|error| diagnose(error, text, source));
    if checked.is_ok() && source.is_strict {
        checked = read(true, None)?;
    }
    if checked.is_ok() { read(false, Some(statements)) } else { Ok(checked) }
}
