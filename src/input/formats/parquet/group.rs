//! Decodes the column of `ReadContext::group_by`, and spells its values as text.

use std::io::Write;

use chrono::NaiveDate;
use foldhash::HashMap;
use parquet::data_type::{BoolType, ByteArrayType, Int32Type, Int64Type};
use parquet::errors::ParquetError;

use super::column::{ColumnChunk, ColumnDecoder};
use crate::error::{InputProblem, RecordProblem};
use crate::input::parquet_layout::GroupType;

pub struct GroupDecoder {
    decoder: TypedDecoder,
    value_type: GroupType,
    /// The last value, unless it is a string or a date.
    text: Vec<u8>,
    /// By days since the Unix epoch. Formatting a date takes longer than counting a short record.
    dates: HashMap<i32, Option<String>>,
}

enum TypedDecoder {
    String(ColumnDecoder<ByteArrayType>),
    Boolean(ColumnDecoder<BoolType>),
    Int32(ColumnDecoder<Int32Type>),
    Int64(ColumnDecoder<Int64Type>),
}

impl GroupDecoder {
    pub fn open(chunk: &ColumnChunk, value_type: GroupType) -> Result<Self, InputProblem> {
        use GroupType::*;
        let (column, pages) = (chunk.column, chunk.open_pages()?);
        let decoder = match value_type {
            String => TypedDecoder::String(ColumnDecoder::new(column, pages)?),
            Boolean => TypedDecoder::Boolean(ColumnDecoder::new(column, pages)?),
            Int32 | UInt32 | Date => TypedDecoder::Int32(ColumnDecoder::new(column, pages)?),
            Int64 | UInt64 => TypedDecoder::Int64(ColumnDecoder::new(column, pages)?),
        };
        Ok(Self { decoder, value_type, text: Vec::new(), dates: HashMap::default() })
    }

    /// See [`ColumnDecoder::buffer_rows`].
    pub fn buffer_rows(&mut self) -> Result<usize, ParquetError> {
        match &mut self.decoder {
            TypedDecoder::String(decoder) => decoder.buffer_rows(),
            TypedDecoder::Boolean(decoder) => decoder.buffer_rows(),
            TypedDecoder::Int32(decoder) => decoder.buffer_rows(),
            TypedDecoder::Int64(decoder) => decoder.buffer_rows(),
        }
    }

    /// Returns the value of the next buffered row, or `None` for null.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<&[u8]>, RecordProblem> {
        let integer = match &mut self.decoder {
            TypedDecoder::String(decoder) => {
                return Ok(decoder.next_row().first().map(|value| value.data()));
            }
            TypedDecoder::Boolean(decoder) => {
                let format_boolean = |&value| if value { "true" } else { "false" }.as_bytes();
                return Ok(decoder.next_row().first().map(format_boolean));
            }
            TypedDecoder::Int32(decoder) => decoder.next_row().first().map(|&it| i64::from(it)),
            TypedDecoder::Int64(decoder) => decoder.next_row().first().copied(),
        };
        let Some(integer) = integer else { return Ok(None) };
        self.text.clear();
        match self.value_type {
            GroupType::Date => {
                let date = self.dates.entry(integer as i32).or_insert_with_key(|&days| {
                    NaiveDate::from_epoch_days(days).map(|date| date.to_string())
                });
                let date = date.as_ref().ok_or(RecordProblem::GroupType("a date out of range"))?;
                return Ok(Some(date.as_bytes()));
            }
            GroupType::UInt32 => write!(self.text, "{}", integer as u32),
            GroupType::UInt64 => write!(self.text, "{}", integer as u64),
            _ => write!(self.text, "{integer}"),
        }
        .expect("a Vec has no I/O");
        Ok(Some(&self.text))
    }
}
