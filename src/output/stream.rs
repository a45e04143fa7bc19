//! Writes counts to a stream, in any output format.

use std::io::Write;

use super::format::{Columns, LineFormat};
use super::rows::{Order, RowBuffer, RowSelection, write_rows};
use crate::counts::{Count, Counts, Totals};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::words::padded::Padded;

/// The format of a stream or file of counts. A [`LineFormat`] converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputFormat {
    /// One line a word.
    Lines(LineFormat),
    /// The columns `word` and `count`, and `group` and `documents` where they apply. The metadata
    /// has the provenance, which [`InputFormat::Counts`](crate::InputFormat::Counts) reads back.
    #[cfg(feature = "parquet")]
    Parquet,
}

impl From<LineFormat> for OutputFormat {
    fn from(format: LineFormat) -> Self {
        Self::Lines(format)
    }
}

impl Counts {
    /// Writes one row a word, in byte order.
    ///
    /// # Errors
    /// [`Error::Output`] if `out` fails, and [`Error::Overflow`] if a count in Parquet would exceed
    /// `i64::MAX`.
    pub fn write(&self, out: impl Write + Send, format: impl Into<OutputFormat>) -> Result<Totals> {
        self.write_sorted(out, format, Order::Word)
    }

    /// As [`write`](Self::write), in either order. Both stay within the memory budget.
    pub fn write_sorted(
        &self,
        mut out: impl Write + Send,
        format: impl Into<OutputFormat>,
        order: Order,
    ) -> Result<Totals> {
        write_counts(self, &mut out, format.into(), RowSelection::All(order), &Progress::default())
    }

    /// As [`write`](Self::write) for the `n` most frequent words, of each group if the counts are
    /// grouped, with ties in byte order. It stays within the memory budget for any `n`. Returns the
    /// totals of all words.
    pub fn write_top(
        &self,
        n: usize,
        mut out: impl Write + Send,
        format: impl Into<OutputFormat>,
    ) -> Result<Totals> {
        write_counts(self, &mut out, format.into(), RowSelection::Top(n), &Progress::default())
    }
}

/// Stops early if `progress` is cancelled.
pub fn write_counts(
    counts: &Counts,
    mut output: &mut (dyn Write + Send),
    format: OutputFormat,
    selection: RowSelection,
    progress: &Progress,
) -> Result<Totals> {
    let totals = match format {
        OutputFormat::Lines(format) => {
            let columns = Columns::from_counts(counts);
            let buffer = LineBuffer { format, columns, lines: Vec::new() };
            write_rows(counts, selection, buffer, &mut output, progress)?
        }
        #[cfg(feature = "parquet")]
        OutputFormat::Parquet => {
            super::parquet::write_parquet(counts, selection, &mut *output, progress)?
        }
    };
    output.flush().map_err(Error::Output)?;
    Ok(totals)
}

#[derive(Clone)]
struct LineBuffer {
    format: LineFormat,
    columns: Columns,
    lines: Vec<u8>,
}

impl<W: Write> RowBuffer<W> for LineBuffer {
    #[inline(always)]
    fn push(&mut self, key: Padded, count: Count) -> Result<()> {
        self.format.append_padded(&mut self.lines, key, count, self.columns);
        Ok(())
    }

    #[inline(always)]
    fn get_byte_count(&self) -> usize {
        self.lines.len()
    }

    fn write_to(&mut self, output: &mut W) -> Result<()> {
        output.write_all(&self.lines).map_err(Error::Output)?;
        self.lines.clear();
        Ok(())
    }
}
