//! Options that select the input format and override what would be detected from a sample.

use std::{fmt, slice};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Which part of an input is counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum InputFormat {
    /// The whole text, or the pages of a WET file.
    #[default]
    Text,
    /// One field of JSON records, by a path such as `page.text` or `messages[].content`.
    JsonField(String),
    /// Several fields of JSON records. A record is one document, and no n-gram spans two fields.
    JsonFields(Vec<String>),
    /// One column of Parquet, CSV or TSV.
    Column(String),
    /// Several columns. A row is one document, and no n-gram spans two columns.
    Columns(Vec<String>),
    /// Words with their counts, which are summed.
    Counts,
}

impl InputFormat {
    /// The selected columns; empty for the other formats.
    pub(crate) fn column_names(&self) -> &[String] {
        match self {
            Self::Column(name) => slice::from_ref(name),
            Self::Columns(names) => names,
            _ => &[],
        }
    }

    /// The selected JSON paths; empty for the other formats.
    pub(crate) fn json_paths(&self) -> &[String] {
        match self {
            Self::JsonField(path) => slice::from_ref(path),
            Self::JsonFields(paths) => paths,
            _ => &[],
        }
    }
}

/// Settings that replace detection. With the default, each file's first rows decide.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormatOptions {
    /// The ASCII character between the cells of CSV or of a count list.
    pub delimiter: Option<u8>,
    /// How cells are quoted.
    pub quoting: Option<Quoting>,
    /// The first row is data, and columns are named by their numbers, from 1.
    pub no_header: bool,
    /// The column of a count list that has the words.
    pub word_column: Option<String>,
    /// The column of a count list that has the counts.
    pub count_column: Option<String>,
    /// The path of an array, within a top-level JSON object, whose items are the records.
    pub json_records: Option<String>,
}

/// How a quote is written inside a quoted cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Quoting {
    /// Twice, as in RFC 4180
    Doubled,
    /// After a backslash, as Spark and R's write.table do
    Backslash,
    /// No cell is quoted, and quotes are text
    None,
}

impl fmt::Display for Quoting {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Doubled => "doubled",
            Self::Backslash => "backslash",
            Self::None => "none",
        })
    }
}

impl FormatOptions {
    /// Fails if a setting is invalid or does not apply to `format`.
    pub(crate) fn validate(&self, format: &InputFormat) -> Result<()> {
        let reads_counts = *format == InputFormat::Counts;
        let reads_columns = !format.column_names().is_empty();
        let reads_json = !format.json_paths().is_empty();
        if *format != InputFormat::Text && !(reads_counts || reads_columns || reads_json) {
            return Err(Error::setting("format", "must name at least one column or field"));
        }
        let reads_cells = reads_counts || reads_columns;
        for (name, is_set, applies, formats) in [
            ("delimiter", self.delimiter.is_some(), reads_cells, "CSV and count lists"),
            ("quoting", self.quoting.is_some(), reads_cells, "CSV and count lists"),
            ("no_header", self.no_header, reads_cells, "CSV and count lists"),
            ("word_column", self.word_column.is_some(), reads_counts, "count lists"),
            ("count_column", self.count_column.is_some(), reads_counts, "count lists"),
            ("json_records", self.json_records.is_some(), reads_json, "JSON fields"),
        ] {
            if is_set && !applies {
                return Err(Error::setting(name, format!("applies only to {formats}")));
            }
        }
        if self.delimiter.is_some_and(|byte| !byte.is_ascii() || b"\"\\\r\n".contains(&byte)) {
            let problem = "must be an ASCII character other than a quote, backslash or line end";
            return Err(Error::setting("delimiter", problem));
        }
        if self.word_column.is_some() && self.word_column == self.count_column {
            return Err(Error::setting("count_column", "must differ from the word column"));
        }
        if self.no_header { self.validate_column_numbers(format) } else { Ok(()) }
    }

    fn validate_column_numbers(&self, format: &InputFormat) -> Result<()> {
        if self.word_column.is_some() != self.count_column.is_some() {
            let problem = "requires both the word column and the count column, or neither";
            return Err(Error::setting("no_header", problem));
        }
        let mut names =
            format.column_names().iter().chain(&self.word_column).chain(&self.count_column);
        match names.find(|name| parse_column_number(name).is_none()) {
            Some(name) => {
                let problem = format!("requires column numbers, from 1; got {name:?}");
                Err(Error::setting("no_header", problem))
            }
            None => Ok(()),
        }
    }
}

/// Converts a column number, from 1, to an index.
pub fn parse_column_number(name: &str) -> Option<usize> {
    name.parse::<usize>().ok()?.checked_sub(1)
}
