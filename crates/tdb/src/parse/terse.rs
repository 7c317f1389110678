//! Turtle and TriG. What a line means depends on all before it, so one thread reads each file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path;

use hashfold_io::blocks::Blocks;
use hashfold_io::{Error, InputSet, Result};

use super::diagnosis::diagnose;
use super::fault::{Class, Fault};
use super::footprint::needs_memory;
use super::prefixes::Prefixes;
use super::reader::Reader;
use super::screen::Screen;
use super::statements::Statements;
use super::{Document, iri};

/// A load that has outgrown its budget reads on, to learn the budget that it needs, until so much
/// text has not raised that.
const LOOK_AHEAD_BYTES: usize = 64 << 20;

/// What the files of a load share.
pub(super) struct TerseFiles<'a> {
    session: &'a InputSet<'a>,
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
    pub fn new(session: &'a InputSet<'a>) -> TerseFiles<'a> {
        TerseFiles { session, prefixes: Prefixes::new(session), shortage: None }
    }

    /// Whether the load will fail, once the remaining files have been measured.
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
        let TerseFiles { session, prefixes, shortage } = self;
        let base = source.load.base.clone().or_else(|| own_iri(session.name(input)));
        let base = base.and_then(|base| iri::resolve_alone(&base, source.load.jena).ok());
        let mut reader = Reader::new(source, Screen::new(source, base, Some(prefixes)));
        reader.outgrown_at = shortage.map(|_| 1);
        let error = |fault: Fault| {
            let message = fault.message(source.syntax) + why_not_skipped(&fault, source);
            session.error(input, Some(fault.place.line), message)
        };

        let before = statements.counts.statements();
        blocks.for_each(|block| {
            statements.counts.input_bytes += block.input_bytes;
            let first_line = reader.lines + 1;
            if let Err(fault) = reader.read(block.bytes(), Some(statements))? {
                let mut lines = block.bytes().split_inclusive(|&byte| byte == b'\n');
                let index = fault.place.line.checked_sub(first_line);
                let line = index.and_then(|index| lines.nth(index as usize)).unwrap_or_default();
                return Err(error(diagnose(fault, line, source)));
            }
            if let Some((place, bytes)) =
                reader.open_string().filter(|it| it.1 > source.record_bytes)
            {
                return Err(session.error(
                    input,
                    Some(place.line),
                    endless_string(session, *bytes),
                ));
            }
            let Some(line) = reader.outgrown_at else { return Ok(()) };
            let first = Shortage { input, line, record_bytes: 0, bytes_since_growth: 0 };
            let shortage = shortage.get_or_insert(first);
            shortage.see(block.bytes().len(), reader.needed_record_bytes());
            // The base is the one thing that goes on growing while the text is measured.
            let is_done = shortage.bytes_since_growth > LOOK_AHEAD_BYTES
                || reader.base_len() > source.record_bytes;
            if is_done { Err(shortage.error(session)) } else { Ok(()) }
        })?;
        if shortage.is_none() {
            reader.end().map_err(error)?;
        }
        Ok(statements.counts.statements() - before)
    }

    pub fn finish(self) -> Result<Prefixes> {
        self.shortage.map_or(Ok(self.prefixes), |shortage| Err(shortage.error(self.session)))
    }
}

impl Shortage {
    fn see(&mut self, text_bytes: usize, record_bytes: usize) {
        self.bytes_since_growth += text_bytes;
        if record_bytes > self.record_bytes {
            (self.record_bytes, self.bytes_since_growth) = (record_bytes, 0);
        }
    }

    fn error(self, session: &InputSet<'_>) -> Error {
        let needs = needs_memory(session, self.record_bytes);
        let problem = format!("the prefixes, open brackets and pending terms hold {needs}");
        session.error(self.input, Some(self.line), problem)
    }
}

/// What to add to a fault's message for a user who has asked to skip malformed lines.
fn why_not_skipped(fault: &Fault, Document { load, .. }: Document<'_>) -> &'static str {
    if (load.skip_bad || load.rejects.is_some()) && fault.objection.class != Class::Unsupported {
        "; only N-Triples and N-Quads can skip lines, so if each statement is a line, use \
         --syntax ntriples"
    } else {
        ""
    }
}

fn endless_string(session: &InputSet<'_>, bytes: usize) -> String {
    let budget = session.budget_for_record(2 * bytes);
    let remedy = budget.map_or(String::new(), |budget| format!(", or else use --memory {budget}"));
    format!("a string runs on for over {bytes} bytes; look for its open quote{remedy}")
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
