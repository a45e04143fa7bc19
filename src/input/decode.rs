//! Peeks at the start of a stream, decompresses it, and transcodes text to UTF-8.

use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use super::codecs::{Codec, create_decoder};
use super::storage::Reader;
use super::transcode::{OnInvalid, TranscodingReader};
use crate::error::{Error, InputProblem, Result};
use crate::words::utf8;

/// The number of bytes that git examines to distinguish text from binary data.
const HEAD_SIZE: usize = 8000;

/// Files that were compressed twice by mistake are common; deeper nesting is not.
const MAX_COMPRESSION_LAYERS: usize = 3;

/// A stream whose first bytes are buffered in `head`, and have not been consumed.
pub struct PeekedReader<'a> {
    pub head: Vec<u8>,
    /// `None` after EOF, which a terminal reports only once.
    rest: Option<Reader<'a>>,
}

impl<'a> PeekedReader<'a> {
    pub fn new(bytes: Reader<'a>) -> io::Result<Self> {
        let mut peeked = Self { head: Vec::new(), rest: Some(bytes) };
        peeked.extend_head(HEAD_SIZE)?;
        Ok(peeked)
    }

    /// Extends `head` to `length` bytes, or to the end of the stream.
    pub fn extend_head(&mut self, length: usize) -> io::Result<()> {
        let missing_length = length.saturating_sub(self.head.len());
        if let Some(rest) = &mut self.rest {
            self.head.reserve_exact(missing_length);
            if rest.take(missing_length as u64).read_to_end(&mut self.head)? < missing_length {
                self.rest = None;
            }
        }
        Ok(())
    }

    /// Whether `head` holds the entire stream.
    pub fn is_at_eof(&self) -> bool {
        self.rest.is_none()
    }

    pub fn into_reader(self) -> Reader<'a> {
        let head = Cursor::new(self.head);
        match self.rest {
            Some(rest) => Box::new(head.chain(rest)),
            None => Box::new(head),
        }
    }

    pub fn detect_codec(&self, path: &Path) -> Option<Codec> {
        let is_text = || !self.has_nul() && utf8::find_invalid(&self.head).is_none();
        Codec::detect(path, &self.head, is_text)
    }

    pub fn has_nul(&self) -> bool {
        memchr::memchr(0, &self.head[..self.head.len().min(HEAD_SIZE)]).is_some()
    }

    /// Removes every layer of compression, the outermost on up to `thread_count` threads.
    pub fn decompress(
        mut self,
        mut path: &Path,
        mut thread_count: usize,
    ) -> Result<Self, InputProblem> {
        for _ in 0..=MAX_COMPRESSION_LAYERS {
            let Some(codec) = self.detect_codec(path) else { return Ok(self) };
            self = Self::new(create_decoder(codec, self.into_reader(), thread_count)?)?;
            // The extension describes only the outermost layer.
            path = Path::new("");
            thread_count = 1;
        }
        Err(InputProblem::Unsupported("it is compressed more than three times"))
    }
}

/// A UTF-8 stream. It is not validated yet, unless it was transcoded.
pub struct TextStream<'a> {
    pub bytes: PeekedReader<'a>,
    /// The file offset of `bytes`: the length of the byte order mark, if there is one.
    pub offset: u64,
}

/// The text encoding of the inputs, and whether invalid bytes are replaced.
#[derive(Clone, Copy, Debug)]
pub struct Decoding {
    encoding: &'static Encoding,
    pub lossy: bool,
}

impl Decoding {
    pub const STRICT_UTF_8: Self = Self { encoding: UTF_8, lossy: false };

    pub fn new(label: Option<&str>, lossy: bool) -> Result<Self> {
        let label = label.unwrap_or("utf-8");
        let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            let problem =
                format!("{label:?} is unknown; use a WHATWG label, such as windows-1251 or GBK");
            Error::setting("encoding", problem)
        })?;
        Ok(Self { encoding, lossy })
    }

    /// Whether a file that starts with `head` is UTF-8, and so can be decoded from any offset.
    pub(super) fn is_utf8(self, head: &[u8]) -> bool {
        Encoding::for_bom(head).map_or(self.encoding, |(encoding, _)| encoding) == UTF_8
    }

    /// Strips the byte order mark and transcodes. `on_replaced` receives the number of invalid
    /// bytes that transcoding replaces.
    pub(super) fn decode_stream<'a>(
        self,
        mut bytes: PeekedReader<'a>,
        on_replaced: impl FnMut(u64) + Send + 'a,
    ) -> io::Result<TextStream<'a>> {
        let (encoding, bom_length) = Encoding::for_bom(&bytes.head).unwrap_or((self.encoding, 0));
        bytes.head.drain(..bom_length);
        let offset = bom_length as u64;
        if encoding != UTF_8 {
            let on_invalid = if self.lossy {
                OnInvalid::Replace(Box::new(on_replaced))
            } else {
                OnInvalid::Fail
            };
            bytes = PeekedReader::new(Box::new(TranscodingReader::new(
                bytes.into_reader(),
                offset,
                encoding,
                on_invalid,
            )))?;
        }
        Ok(TextStream { bytes, offset })
    }
}
