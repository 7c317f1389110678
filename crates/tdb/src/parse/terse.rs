//! Turtle and TriG. What a line means depends on all before it, so one thread reads each file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path;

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
        let Some((bytes, line)) =
            parser.open_string().filter(|&(bytes, _)| bytes > source.record_bytes)
        else {
            return Ok(());
        };
        let budget = session.budget_for_record(2 * bytes);
        let remedy =
            budget.map_or(String::new(), |budget| format!(", or else use --memory {budget}"));
        let problem =
            format!("a string runs on for over {bytes} bytes; look for its open quote{remedy}");
        Err(error(Fault { line, problem }))
    })?;
    parser.feed(b"", true, Some(statements))?.map_err(error)?;
    Ok(parser.prefixes())
}

/// A document's base is its own address, unless it says otherwise. Standard input has none.
fn own_iri(name: &[u8]) -> Option<String> {
    let (scheme, path) = match name.strip_prefix(b"s3://") {
        Some(key) => ("s3", OsStr::from_bytes(key).into()),
        None if name == b"-" => return None,
        None => ("file", path::absolute(OsStr::from_bytes(name)).ok()?),
    };
    let spelt = path.as_os_str().as_bytes().iter().map(|&byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~!$&'()*+,;=:@".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    });
    Some(format!("{scheme}://{}", spelt.collect::<String>()))
}
