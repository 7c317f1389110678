use std::io::{self, BufRead, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::Peek;
use crate::error::invalid;

/// Transcodes text to UTF-8. A byte-order mark becomes UTF-8's.
pub(super) struct Decoded<'a> {
    source: Peek<'a>,
    decoder: Decoder,
    text: Cursor<Vec<u8>>,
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
        Decoded { source, decoder, text: Cursor::default(), state: DecodeState::Decoding }
    }

    fn decode_more(&mut self) -> io::Result<()> {
        let (bytes, text) = (self.source.fill_buf()?, self.text.get_mut());
        text.resize(16 << 10, 0);
        let (result, read, written) =
            self.decoder.decode_to_utf8_without_replacement(bytes, text, bytes.is_empty());
        self.state = match result {
            DecoderResult::Malformed(..) => DecodeState::Malformed,
            DecoderResult::InputEmpty if bytes.is_empty() => DecodeState::Ended,
            _ => DecodeState::Decoding,
        };
        self.source.consume(read);
        text.truncate(written);
        self.text.set_position(0);
        Ok(())
    }
}

impl Read for Decoded<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty() {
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
        self.text.read(target)
    }
}
