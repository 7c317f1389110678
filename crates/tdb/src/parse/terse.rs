//! Turtle and TriG. A line's meaning depends on all before it, so one thread reads each file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path;

use hashfold_io::blocks::Blocks;
use hashfold_io::{Error, InputSet, Result};

use super::diagnosis::diagnose;
use super::error::{Class, ParseError};
use super::filter::TokenFilter;
use super::footprint::needs_memory;
use super::prefixes::Prefixes;
use super::reader::RdfReader;
use super::statements::Statements;
use super::{Document, iri};

/// A load that has outgrown its budget reads on to learn what it needs, until this much text has
/// not raised the figure.
const LOOK_AHEAD_BYTES: usize = 64 << 20;

/// The state that a load's Turtle and TriG files share.
pub(super) struct TerseFiles<'a> {
    inputs: &'a InputSet<'a>,
    prefixes: Prefixes,
    shortage: Option<Shortage>,
}

/// Where a load outgrew its budget, and what it needs.
#[derive(Clone, Copy)]
struct Shortage {
    input: usize,
    line: u64,
    record_bytes: usize,
    bytes_since_growth: usize,
}

impl<'a> TerseFiles<'a> {
    pub fn new(inputs: &'a InputSet<'a>) -> TerseFiles<'a> {
        TerseFiles { inputs, prefixes: Prefixes::new(&inputs.context.plan), shortage: None }
    }

    /// True if the load will fail, once the remaining files have been measured.
    pub fn has_outgrown_budget(&self) -> bool {
        self.shortage.is_some()
    }

    /// Returns the number of statements.
    pub fn parse(
        &mut self,
        blocks: &Blocks<'_>,
        input: usize,
        source: Document<'_>,
        statements: &mut Statements<'_>,
    ) -> Result<u64> {
        let TerseFiles { inputs, prefixes, shortage } = self;
        let base = source.load.base.clone().or_else(|| default_base(inputs.name(input)));
        let base = base.and_then(|base| iri::resolve_alone(&base, source.load.jena).ok());
        let mut reader = RdfReader::new(source, TokenFilter::new(source, base, Some(prefixes)));
        reader.outgrown_at = shortage.map(|_| 1);
        let locate = |error: ParseError| {
            let message = error.message(source.syntax) + why_not_skipped(&error, source);
            inputs.error(input, Some(error.position.line), message)
        };

        let before = statements.counts.statements();
        blocks.for_each(&|| {}, |block| {
            statements.counts.input_bytes += block.input_bytes;
            let first_line = reader.lines + 1;
            if let Err(error) = reader.read(block.bytes(), Some(statements))? {
                let mut lines = block.bytes().split_inclusive(|&byte| byte == b'\n');
                let index = error.position.line.checked_sub(first_line);
                let line = index.and_then(|index| lines.nth(index as usize)).unwrap_or_default();
                return Err(locate(diagnose(error, line, source)));
            }
            if let Some((position, bytes)) =
                reader.open_string().filter(|it| it.1 > source.record_bytes)
            {
                return Err(inputs.error(
                    input,
                    Some(position.line),
                    endless_string(inputs, *bytes),
                ));
            }
            let Some(line) = reader.outgrown_at else { return Ok(()) };
            let first = Shortage { input, line, record_bytes: 0, bytes_since_growth: 0 };
            let shortage = shortage.get_or_insert(first);
            shortage.add(block.bytes().len(), reader.needed_record_bytes());
            // Only the base goes on growing while the text is measured.
            let is_done = shortage.bytes_since_growth > LOOK_AHEAD_BYTES
                || reader.base_len() > source.record_bytes;
            if is_done { Err(shortage.error(inputs)) } else { Ok(()) }
        })?;
        if shortage.is_none() {
            reader.end().map_err(locate)?;
        }
        Ok(statements.counts.statements() - before)
    }

    pub fn finish(self) -> Result<Prefixes> {
        self.shortage.map_or(Ok(self.prefixes), |shortage| Err(shortage.error(self.inputs)))
    }
}

impl Shortage {
    fn add(&mut self, text_bytes: usize, record_bytes: usize) {
        self.bytes_since_growth += text_bytes;
        if record_bytes > self.record_bytes {
            (self.record_bytes, self.bytes_since_growth) = (record_bytes, 0);
        }
    }

    fn error(self, inputs: &InputSet<'_>) -> Error {
        let needs = needs_memory(inputs, self.record_bytes);
        let problem = format!("the prefixes, open brackets and pending terms hold {needs}");
        inputs.error(self.input, Some(self.line), problem)
    }
}

/// The end of an error's message for a user who has asked to skip malformed lines.
fn why_not_skipped(error: &ParseError, Document { load, .. }: Document<'_>) -> &'static str {
    if (load.skip_bad || load.rejects.is_some()) && error.cause.class != Class::Unsupported {
        "; only N-Triples and N-Quads can skip lines, so if each statement is a line, use \
         --syntax ntriples"
    } else {
        ""
    }
}

fn endless_string(inputs: &InputSet<'_>, bytes: usize) -> String {
    let budget = inputs.budget_for_record(2 * bytes);
    let remedy = budget.map_or(String::new(), |budget| format!(", or else use --memory {budget}"));
    format!("a string runs on for over {bytes} bytes; look for its open quote{remedy}")
}

/// A document's default base is its own address. Standard input has none.
fn default_base(name: &[u8]) -> Option<String> {
    let (scheme, path) = match name.strip_prefix(b"s3://") {
        Some(key) => ("s3", OsStr::from_bytes(key).into()),
        None if name == b"-" => return None,
        None => ("file", path::absolute(OsStr::from_bytes(name)).ok()?),
    };
    let encoded = path.as_os_str().as_bytes().iter().map(|&byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~!$&'()*+,;=:@".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    });
    Some(format!("{scheme}://{}", encoded.collect::<String>()))
}
