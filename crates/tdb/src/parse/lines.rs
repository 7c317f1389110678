//! N-Triples and N-Quads, a block at a time.

use hashfold_io::Result;
use hashfold_io::blocks::Block;

use super::fast::FastParser;
use super::library::LibraryParser;
use super::statements::Statements;
use super::{RdfSyntax, Source};

/// Parsing copies a line several times, so only one worker at a time takes on a longer block.
const LONG_BLOCK_BYTES: usize = 512 << 10;

pub(super) fn parse(
    block: &Block<'_>,
    source: Source<'_>,
    statements: &mut Statements<'_>,
) -> Result<()> {
    if block.text.len > LONG_BLOCK_BYTES {
        block.wait_until_oldest()?;
    }
    statements.counts.input_bytes += block.input_bytes;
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
            .filter(|_| at < valid_end)
        {
            Some(statement) => {
                statements.add(statement.terms, statement.graph, source.scope)?;
                at = statement.end;
            }
            None => {
                let end = at
                    + memchr::memchr(b'\n', &bytes[at..]).expect("a block ends with a line end")
                    + 1;
                if let Err(problem) = parse_unusual(&bytes[at..end], source, statements)? {
                    if !source.load.skip_bad {
                        return Err(
                            block.error(line, format_args!("{problem} (--skip-bad goes on)"))
                        );
                    }
                    statements.counts.bad_lines += 1;
                }
                at = end;
            }
        }
        line += 1;
    }
    Ok(())
}

/// Adds all of a line's statements, or none. There are several where CR alone ends them.
fn parse_unusual(
    line: &[u8],
    source: Source<'_>,
    statements: &mut Statements<'_>,
) -> Result<Result<(), String>> {
    if line.trim_ascii().is_empty() && !line.contains(&0x0c) {
        return Ok(Ok(()));
    }
    let read = |statements: Option<&mut Statements<'_>>| {
        LibraryParser::new(source, None)?.feed(line, true, statements)
    };
    Ok(match read(None)? {
        Ok(()) => read(Some(statements))?,
        fault => fault,
    }
    .map_err(|fault| fault.problem))
}
