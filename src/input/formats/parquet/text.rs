//! Decodes a column of text.
//!
//! The library gives each value a reference count, and validating each alone costs as much again. So
//! the usual page, with PLAIN encoding and without nulls or lists, is diverted and read in place.

use std::sync::mpsc::{self, Receiver, Sender};

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::data_type::ByteArrayType;
use parquet::errors::ParquetError;

use super::column::{ColumnChunk, ColumnDecoder};
use crate::error::{InputProblem, RecordProblem};
use crate::input::parquet_layout::ColumnLayout;
use crate::input::record_batch::RecordBatch;

/// The size of the little-endian length before each PLAIN value, and before a page's levels.
const PREFIX_SIZE: usize = 4;

/// A shorter value has an ASCII prefix, so a sequence of them is valid UTF-8 as a whole.
const SHORT_VALUE_LIMIT: usize = 128;

/// How many bytes of short values are validated at once.
const WINDOW_SIZE: usize = 8 << 10;

pub struct TextDecoder {
    decoder: ColumnDecoder<ByteArrayType>,
    diverted_pages: Receiver<PlainPage>,
    page: PlainPage,
    is_in_page: bool,
}

impl TextDecoder {
    pub fn open(chunk: &ColumnChunk) -> Result<Self, InputProblem> {
        let (sender, diverted_pages) = mpsc::channel();
        let pages = PageFilter { pages: chunk.open_pages()?, column: chunk.column, sender };
        let decoder = ColumnDecoder::new(chunk.column, Box::new(pages))?;
        Ok(Self { decoder, diverted_pages, page: PlainPage::default(), is_in_page: false })
    }

    /// See [`ColumnDecoder::buffer_rows`].
    pub fn buffer_rows(&mut self) -> Result<usize, ParquetError> {
        // The decoder's buffered rows precede the page that interrupted it.
        loop {
            self.is_in_page = self.decoder.buffered_row_count == 0;
            if !self.is_in_page {
                return Ok(self.decoder.buffered_row_count);
            }
            if self.page.row_count > 0 {
                return Ok(self.page.row_count);
            }
            self.page = PlainPage::default();
            let row_count = self.decoder.buffer_rows()?;
            match self.diverted_pages.try_recv() {
                Ok(page) => self.page = page,
                Err(_) if row_count == 0 => return Ok(0),
                Err(_) => {}
            }
        }
    }

    /// Adds the values of the next buffered row. `validate_length` precedes each copy.
    #[inline]
    pub fn append_row(
        &mut self,
        records: &mut RecordBatch,
        lossy: bool,
        validate_length: impl Fn(usize) -> Result<(), InputProblem>,
    ) -> Result<Result<(), RecordProblem>, InputProblem> {
        if self.is_in_page {
            validate_length(self.page.get_next_length())?;
            return Ok(self.page.append_value(records, lossy));
        }
        let mut result = Ok(());
        for value in self.decoder.next_row() {
            validate_length(value.len())?;
            result = result.and(records.push_value(value.data(), lossy));
        }
        Ok(result)
    }
}

/// Length-prefixed values, one for each row.
#[derive(Default)]
struct PlainPage {
    values: Bytes,
    offset: usize,
    /// The rows from `offset` on.
    row_count: usize,
    /// A copy of the valid UTF-8 in `values` from `window_offset`.
    window: String,
    window_offset: usize,
}

impl PlainPage {
    /// Returns `None` unless `page` is PLAIN, and its values fill it exactly, with one for each row.
    fn new(page: &Page, column: ColumnLayout) -> Option<Self> {
        let start = match *page {
            _ if column.max_repetition_level > 0 || page.encoding() != Encoding::PLAIN => {
                return None;
            }
            Page::DataPage { .. } if column.max_definition_level == 0 => 0,
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
                PREFIX_SIZE + read_length(page.buffer(), 0)?
            }
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len: 0, .. } => {
                def_levels_byte_len as usize
            }
            _ => return None,
        };
        let (values, row_count) = (page.buffer(), page.num_values() as usize);
        let skip_value = |offset, _| Some(offset + PREFIX_SIZE + read_length(values, offset)?);
        let end = (0..row_count).try_fold(start, skip_value)?;
        (end == values.len() && row_count > 0).then(|| Self {
            values: values.slice(start..),
            row_count,
            ..Self::default()
        })
    }

    #[inline(always)]
    fn get_next_length(&self) -> usize {
        read_length(&self.values, self.offset).expect("`new` has checked each length")
    }

    #[inline(always)]
    fn append_value(
        &mut self,
        records: &mut RecordBatch,
        lossy: bool,
    ) -> Result<(), RecordProblem> {
        let (start, length) = (self.offset + PREFIX_SIZE, self.get_next_length());
        self.offset = start + length;
        self.row_count -= 1;
        if length < SHORT_VALUE_LIMIT && self.offset > self.window_offset + self.window.len() {
            self.move_window(start);
        }
        let range = start - self.window_offset..self.offset - self.window_offset;
        if self.window.get(range.clone()).is_none() {
            return records.push_value(&self.values[start..self.offset], lossy);
        }
        records.append_text(&self.window, range);
        records.end_value();
        Ok(())
    }

    fn move_window(&mut self, start: usize) {
        let bytes = &self.values[start..self.values.len().min(start + WINDOW_SIZE)];
        self.window.clear();
        self.window.push_str(get_valid_prefix(bytes));
        self.window_offset = start;
    }
}

fn get_valid_prefix(bytes: &[u8]) -> &str {
    simdutf8::compat::from_utf8(bytes)
        .unwrap_or_else(|error| get_valid_prefix(&bytes[..error.valid_up_to()]))
}

#[inline(always)]
fn read_length(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk::<PREFIX_SIZE>()?) as usize)
}

/// Sends each `PlainPage` to `sender`, and reports an end to the library, which resumes later.
struct PageFilter {
    pages: Box<dyn PageReader>,
    column: ColumnLayout,
    sender: Sender<PlainPage>,
}

impl PageReader for PageFilter {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        let page = self.pages.get_next_page()?;
        match page.as_ref().and_then(|page| PlainPage::new(page, self.column)) {
            Some(plain_page) => {
                self.sender.send(plain_page).expect("the `TextDecoder` owns this and the receiver");
                Ok(None)
            }
            None => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool, ParquetError> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for PageFilter {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
