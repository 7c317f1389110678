//! Turtle and TriG. What a line means depends on all before it, so one thread reads each file.

use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};

use hashfold_io::blocks::Blocks;
use hashfold_io::{Result, Session};

use super::Source;
use super::library::{Fault, LibraryParser};
use super::statements::Statements;

/// Returns the file's prefixes.
pub(super) fn parse(
    session: &Session<'_>,
    blocks: &Blocks<'_>,
    input: usize,
    source: Source<'_>,
    statements: &mut Statements<'_>,
) -> Result<Vec<(String, String)>> {
    let base = source.load.base.clone().or_else(|| own_iri(session.name(input)));
    let mut parser = LibraryParser::new(source, base.as_deref())?;
    let error = |fault: Fault| session.error(input, Some(fault.line), fault.problem);
    blocks.for_each(|block| {
        statements.counts.input_bytes += block.input_bytes;
        parser.feed(block.bytes(), false, Some(statements))?.map_err(error)?;
        match parser.undigested() {
            (bytes, line) if bytes > session.engine.plan.record_bytes => {
                let budget = session.budget_for_record(2 * bytes).map_or(String::new(), |budget| format!(", or else use --memory {budget}"));
                Err(session.error(input, Some(line), format_args!("no statement ends within {bytes} bytes from here; look for an open quote{budget}")))
            }
            _ => Ok(()),
        }
    })?;
    parser.feed(b"", true, Some(statements))?.map_err(error)?;
    Ok(parser.prefixes())
}

/// A document's base is its own address, unless it says otherwise. Standard input has none.
fn own_iri(name: &[u8]) -> Option<String> {
    let (scheme, path) = match name.strip_prefix(b"s3://") {
        Some(rest) => ("s3://", Path::new(std::ffi::OsStr::from_bytes(rest)).to_owned()),
        None if name == b"-" => return None,
        None => ("file://", path::absolute(std::ffi::OsStr::from_bytes(name)).ok()?),
    };
    let spelt = path.as_os_str().as_bytes().iter().map(|&byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~!$&'()*+,;=:@".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    });
    Some(std::iter::once(scheme.to_owned()).chain(spelt).collect())
}
