//! From an input to its text: open, decompress, decode.

use std::io::{self, Read};
use std::sync::Arc;

use crate::bytes::{self, Access, PinnedFile, Pipe, Scope, Stream, read_some};
use crate::error::Changed;
use crate::inputs::Other;
use crate::records::InputFormat;
use crate::{Error, ErrorKind, InputSet};

pub(super) enum OpenInput<'a> {
    /// Text as it is stored, which workers can read at any offset.
    File(Arc<PinnedFile>),
    Text(Stream<'a>),
    Keys(Stream<'a>),
}

/// With `in_sequence`, the result is never an [`OpenInput::File`]. Decoding may use `threads`.
pub(super) fn open<'s>(
    input_set: &'s InputSet<'_>,
    input: usize,
    in_sequence: bool,
    threads: usize,
) -> io::Result<OpenInput<'s>> {
    let (pin, name, syntax) =
        (&input_set.pins[input], input_set.inputs.name(input), &input_set.syntax);
    let slice = input_set.inputs.slice_at(input);
    let stored: Stream<'s> = match (pin.access, input_set.inputs.other_at(input)) {
        (_, Some(Other::Keys(keys))) => return Ok(OpenInput::Keys(keys.open(syntax.terminator))),
        (_, Some(Other::Bytes(reader))) => reader.open(syntax.terminator),
        (Access::Stream, Some(Other::Slice(slice))) => slice.read(syntax)?,
        (Access::Stream, stdin) => Box::new(Pipe::open(name, stdin.is_some(), &input_set.context)?),
        (access, _) => {
            let file = reopen(input_set, input)?;
            // The start of a JSON file does not show whether a slice has values of several lines.
            let is_json = matches!(syntax.format_of(input), InputFormat::Json { .. });
            if access == Access::Plain && !(in_sequence || is_json && slice.is_some()) {
                return Ok(OpenInput::File(Arc::new(file)));
            }
            Box::new(file)
        }
    };
    let stored = Box::new(Reported { stored, input_set });
    Ok(OpenInput::Text(match slice.is_some_and(|slice| slice.is_plain) {
        true => stored,
        false => bytes::text_of(stored, name, syntax, input_set.decoders.bytes, threads)?,
    }))
}

/// Fails unless a regular file is still what was pinned.
pub(super) fn reopen(input_set: &InputSet<'_>, input: usize) -> io::Result<PinnedFile> {
    let (pin, inputs) = (&input_set.pins[input], &input_set.inputs);
    let is_stdin = matches!(inputs.other_at(input), Some(Other::Stdin));
    let (file, slice) = (bytes::open(inputs.name(input), is_stdin)?, inputs.slice_at(input));
    let scope = if slice.is_some() { Scope::Cluster } else { Scope::Machine };
    pin.check(&file.metadata()?, scope, || Ok(&file))?;
    Ok(PinnedFile::new(file.into(), slice.and_then(|it| it.range.clone()).unwrap_or(0..pin.len())))
}

/// Fails if an input has changed, as far as that can be told without reading it.
pub(super) fn check_unchanged(input_set: &InputSet<'_>, input: usize) -> io::Result<()> {
    let (pin, name) = (&input_set.pins[input], input_set.inputs.name(input));
    if pin.access == Access::Stream {
        return Ok(());
    }
    if input_set.inputs.other_at(input).is_some() {
        return reopen(input_set, input).map(drop);
    }
    let check = |now| pin.check(&now, Scope::Machine, || bytes::open(name, false));
    match std::fs::metadata(name).and_then(check) {
        // A file that has only lost its name has been read rightly.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        checked => checked,
    }
}

/// A file that is rewritten under a decoder or a parser looks damaged to it. If that is what has
/// happened to `input`, this returns the change in the place of their `error`.
pub(super) fn blame_change(input_set: &InputSet<'_>, input: usize, error: Error) -> Error {
    if error.kind() != ErrorKind::Input {
        return error;
    }
    let change =
        check_unchanged(input_set, input).err().and_then(|it| it.downcast::<Changed>().ok());
    change.map_or(error, |change| input_set.error(input, None, change))
}

/// Adds what is read to the job's progress.
struct Reported<'s> {
    stored: Stream<'s>,
    input_set: &'s InputSet<'s>,
}

impl Read for Reported<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = read_some(&mut self.stored, buffer)?;
        self.input_set.context.progress.advance(count as u64);
        Ok(count)
    }
}
