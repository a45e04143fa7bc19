//! Transcodes another encoding to UTF-8.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::storage::Reader;
use crate::error::InputProblem;

const BUFFER_SIZE: usize = 64 << 10;
const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

pub enum OnInvalid<'a> {
    Fail,
    /// Substitutes U+FFFD, and calls this with the number of bytes replaced.
    Replace(Box<dyn FnMut(u64) + Send + 'a>),
}

pub struct TranscodingReader<'a> {
    input: BufReader<Reader<'a>>,
    /// The offset in the file of the next input byte.
    offset: u64,
    decoder: Decoder,
    on_invalid: OnInvalid<'a>,
    text: Vec<u8>,
    unread: Range<usize>,
    is_finished: bool,
}

impl<'a> TranscodingReader<'a> {
    pub fn new(
        input: Reader<'a>,
        offset: u64,
        encoding: &'static Encoding,
        on_invalid: OnInvalid<'a>,
    ) -> Self {
        Self {
            input: BufReader::with_capacity(BUFFER_SIZE, input),
            offset,
            decoder: encoding.new_decoder_without_bom_handling(),
            on_invalid,
            text: vec![0; BUFFER_SIZE + REPLACEMENT.len()],
            unread: 0..0,
            is_finished: false,
        }
    }

    fn decode_next_block(&mut self) -> io::Result<()> {
        let input = self.input.fill_buf()?;
        let is_last = input.is_empty();
        let (result, read_count, written_count) = self.decoder.decode_to_utf8_without_replacement(
            input,
            &mut self.text[..BUFFER_SIZE],
            is_last,
        );
        self.input.consume(read_count);
        self.offset += read_count as u64;
        self.unread = 0..written_count;
        self.is_finished = is_last && result == DecoderResult::InputEmpty;
        let DecoderResult::Malformed(invalid_count, lookahead_count) = result else {
            return Ok(());
        };
        let OnInvalid::Replace(on_replaced) = &mut self.on_invalid else {
            let offset = self.offset - u64::from(invalid_count + lookahead_count);
            return Err(InputProblem::InvalidText {
                encoding: self.decoder.encoding().name(),
                offset,
            }
            .into());
        };
        on_replaced(invalid_count.into());
        self.unread.end += REPLACEMENT.len();
        self.text[written_count..self.unread.end].copy_from_slice(REPLACEMENT);
        Ok(())
    }
}

impl Read for TranscodingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && !self.is_finished {
            self.decode_next_block()?;
        }
        let length = (&self.text[self.unread.clone()]).read(buffer)?;
        self.unread.start += length;
        Ok(length)
    }
}
