//! What is detected once from the start of a text file, and then applies to all of it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::boundary::Boundary;
use super::options::Quoting;

/// The layout of an uncompressed UTF-8 file that can be read from any offset.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TextLayout {
    Plain(Boundary),
    JsonLines,
    Csv(CsvLayout),
    Counts(NativeLayout),
}

/// The syntax of a delimited file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CsvDialect {
    /// `None` if the file has one column.
    pub delimiter: Option<u8>,
    pub quoting: Quoting,
    /// Whether a lone CR ends a row. Otherwise only LF does, and a CR within a row is text.
    pub cr_ends_row: bool,
    /// The sample does not rule out `Quoting::None`. A row that it would read as several valid rows
    /// is then ambiguous.
    pub may_be_unquoted: bool,
}

/// The dialect of a delimited file, and where its selected cells are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CsvLayout {
    pub dialect: CsvDialect,
    pub has_header: bool,
    /// A row must have this many cells.
    pub min_cell_count: usize,
    /// Cells beyond this many must be empty. The header may end in unnamed columns.
    pub max_cell_count: usize,
    /// The indexes of the selected cells.
    pub columns: Vec<usize>,
    /// The index of the cell that has the row's group.
    pub group_column: Option<usize>,
    pub data_start: DataStart,
}

/// Where the rows start, after any byte order mark, preamble and header.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DataStart {
    pub offset: u64,
    pub preceding_line_count: u64,
}

/// The layout of a count list.
#[derive(Clone, Debug)]
pub enum CountLayout {
    Native(NativeLayout),
    /// `word count`.
    CountLast,
    /// `count word`, as from `uniq -c`.
    CountFirst,
    /// The selected columns are the word, the count and optionally the document count.
    Delimited(CsvLayout),
    /// The rows of a Parquet file, as our own TSV.
    Parquet {
        has_groups: bool,
        has_documents: bool,
    },
}

/// The layouts of our own output.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum NativeLayout {
    /// `word<TAB>count` without quoting, as Hadoop also writes it.
    Tsv {
        has_documents: bool,
    },
    JsonLines,
}

impl fmt::Display for CsvLayout {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.dialect.delimiter {
            None => formatter.write_str("one column")?,
            Some(b'\t') => formatter.write_str("delimiter TAB")?,
            Some(delimiter) => write!(formatter, "delimiter {:?}", char::from(delimiter))?,
        }
        let header = if self.has_header { "a header" } else { "no header" };
        write!(formatter, ", quoting {}, {header}", self.dialect.quoting)
    }
}
