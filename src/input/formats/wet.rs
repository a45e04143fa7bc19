//! Common Crawl's WET files: WARC records, each with the text of one page after its headers.

use std::io::{self, BufRead, BufReader, Read};

use bstr::ByteSlice;

use crate::error::{InputProblem, RecordPosition};
use crate::input::chunk::{Chunk, ChunkContent};
use crate::input::context::ReadContext;
use crate::input::decode::TextStream;
use crate::input::reader::FormatReader;
use crate::input::storage::Reader;

/// In bytes. A header may have a long URL.
const MAX_LINE_LENGTH: u64 = 1 << 20;

pub fn is_warc(head: &[u8]) -> bool {
    head.starts_with(b"WARC/") && {
        let mut lines = ByteSlice::lines(head);
        matches!(lines.next(), Some(b"WARC/1.0" | b"WARC/1.1" | b"WARC/0.17" | b"WARC/0.18"))
            && lines
                .take_while(|line| !line.is_empty())
                .any(|line| get_header_value(line, "WARC-Type").is_some())
    }
}

pub struct WetReader<'a> {
    input: BufReader<Reader<'a>>,
    offset: u64,
    /// The last line or body.
    bytes: Vec<u8>,
    context: &'a ReadContext<'a>,
}

struct WarcHeaders {
    is_page: bool,
    length: u64,
}

impl<'a> WetReader<'a> {
    pub fn new(text: TextStream<'a>, context: &'a ReadContext) -> Self {
        let input = BufReader::with_capacity(64 << 10, text.bytes.into_reader());
        Self { input, offset: text.offset, bytes: Vec::new(), context }
    }

    /// Returns `None` at the end of the file.
    fn read_headers(&mut self) -> Result<Option<WarcHeaders>, InputProblem> {
        loop {
            match self.read_line()? {
                None => return Ok(None),
                Some([]) => {}
                Some(line) if line.starts_with(b"WARC/") => break,
                Some(_) => return Err(self.build_error("expected the start of a record")),
            }
        }
        let mut is_page = false;
        let mut length = None;
        loop {
            let Some(line) = self.read_line()? else {
                return Err(self.build_error("the headers end early"));
            };
            if line.is_empty() {
                let length =
                    length.ok_or_else(|| self.build_error("a record has no Content-Length"))?;
                return Ok(Some(WarcHeaders { is_page, length }));
            }
            if let Some(value) = get_header_value(line, "Content-Length") {
                length = value.parse().ok();
            }
            match get_header_value(line, "WARC-Type") {
                Some("conversion") => is_page = true,
                Some("response" | "resource" | "revisit" | "continuation") => {
                    return Err(InputProblem::Unsupported(
                        "this WARC holds raw responses, with headers and markup; count the crawl's WET files, which hold their text",
                    ));
                }
                _ => {}
            }
        }
    }

    fn read_line(&mut self) -> io::Result<Option<&[u8]>> {
        self.bytes.clear();
        let length =
            self.input.by_ref().take(MAX_LINE_LENGTH).read_until(b'\n', &mut self.bytes)?;
        self.offset += length as u64;
        Ok((length > 0).then(|| self.bytes.trim_ascii()))
    }

    fn read_body(&mut self, length: u64) -> Result<(), InputProblem> {
        self.context
            .validate_record_length(usize::try_from(length).unwrap_or(usize::MAX), self.offset)?;
        self.bytes.clear();
        if (self.input.by_ref().take(length).read_to_end(&mut self.bytes)? as u64) < length {
            return Err(self.build_error("a record ends early"));
        }
        self.offset += length;
        Ok(())
    }

    fn build_error(&self, cause: &str) -> InputProblem {
        InputProblem::damaged("WET", format!("{cause} near byte offset {}", self.offset))
    }
}

impl FormatReader for WetReader<'_> {
    fn fill_chunk(&mut self, chunk: &mut Chunk) -> Result<bool, InputProblem> {
        chunk.content = ChunkContent::Records;
        chunk.offset = self.offset;
        while !chunk.records.is_full(self.context.chunk_size) {
            let Some(headers) = self.read_headers()? else { return Ok(false) };
            let position = RecordPosition::Byte(self.offset);
            self.read_body(headers.length)?;
            if !headers.is_page {
                continue;
            }
            match chunk.records.push_value(&self.bytes, self.context.decoding.lossy) {
                Ok(()) => chunk.records.end_record(),
                Err(problem) => self.context.skip_record_or_fail(&chunk.path, position, problem)?,
            }
        }
        Ok(true)
    }
}

/// Returns the value in `line`, if it is the header `name`.
fn get_header_value<'a>(line: &'a [u8], name: &str) -> Option<&'a str> {
    let (key, value) = line.split_once_str(":")?;
    if key.eq_ignore_ascii_case(name.as_bytes()) { value.trim_ascii().to_str().ok() } else { None }
}
