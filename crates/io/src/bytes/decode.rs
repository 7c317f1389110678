use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::Peek;
use crate::error::invalid;

/// Transcodes text to UTF-8. A byte-order mark becomes UTF-8's.
pub(super) struct Decoded<'a> {
    source: Peek<'a>,
    decoder: Decoder,
    text: Vec<u8>,
    taken: usize,
    state: DecodeState,
}

enum DecodeState {
    Decoding,
    Ended,
    /// Reported once the text before it has been taken, so that the error has the right line.
    Malformed,
}

impl<'a> Decoded<'a> {
    pub fn new(source: Peek<'a>, encoding: &'static Encoding) -> Decoded<'a> {
        let decoder = encoding.new_decoder_without_bom_handling();
        Decoded { source, decoder, text: Vec::new(), taken: 0, state: DecodeState::Decoding }
    }

    fn decode_more(&mut self) -> io::Result<()> {
        let bytes = self.source.fill_buf()?;
        self.text.resize(16 << 10, 0);
        let (result, read, written) = self.decoder.decode_to_utf8_without_replacement(
            bytes,
            &mut self.text,
            bytes.is_empty(),
        );
        self.state = match result {
            DecoderResult::Malformed(..) => DecodeState::Malformed,
            DecoderResult::InputEmpty if bytes.is_empty() => DecodeState::Ended,
            _ => DecodeState::Decoding,
        };
        self.source.consume(read);
        self.text.truncate(written);
        self.taken = 0;
        Ok(())
    }
}

impl Read for Decoded<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.text.len() {
            match self.state {
                DecodeState::Decoding => self.decode_more()?,
                DecodeState::Ended => break,
                DecodeState::Malformed => {
                    let encoding = self.decoder.encoding();
                    // Read as bytes, UTF-16 would be cut in the middle of its line ends.
                    let remedy = match encoding.is_ascii_compatible() {
                        true => "check `Job::encoding`, or use `Job::raw` for the bytes",
                        false => "the file is cut short, damaged or in another encoding",
                    };
                    let name = encoding.name();
                    return Err(invalid(format_args!("this is not valid {name}; {remedy}")));
                }
            }
        }
        let count = (&self.text[self.taken..]).read(target)?;
        self.taken += count;
        Ok(count)
    }
}
