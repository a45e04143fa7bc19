//! The flags that select the input and define a word.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueHint};
use wordcount_bigtable::{
    CountOptions, Counter, Error, FormatOptions, InputFormat, Inputs, Quoting, Result, WordOptions,
    read_lines, read_stop_words, read_vocabulary,
};

use super::RuntimeArgs;

#[derive(Args)]
#[command(next_help_heading = "Text and words")]
#[command(group = ArgGroup::new("input_format").args(["json_field", "column", "counts"]))]
pub struct TextArgs {
    /// Files, directories, globs, gs://, s3:// or hdfs:// URLs, or - for standard input
    #[arg(value_name = "INPUT", value_hint = ValueHint::AnyPath, help_heading = None)]
    pub inputs: Vec<PathBuf>,
    /// Read only matching files; may be repeated
    #[arg(long, value_name = "GLOB", hide_short_help = true)]
    pub include: Vec<String>,
    /// Skip matching files and directories; may be repeated
    #[arg(long, value_name = "GLOB", hide_short_help = true)]
    pub exclude: Vec<String>,
    /// Also read files and directories whose names start with _ or .
    #[arg(long, hide_short_help = true)]
    pub hidden: bool,
    /// Skip and report malformed records, and files that are not text or lack the column or field
    #[arg(long, hide_short_help = true)]
    pub ignore_errors: bool,
    /// Read gs:// and s3:// without credentials, even if there are some
    #[arg(long, hide_short_help = true)]
    pub anonymous: bool,
    /// A WHATWG label, such as windows-1251 [default: utf-8]
    #[arg(long, value_name = "LABEL", hide_short_help = true)]
    pub encoding: Option<String>,
    /// Substitute U+FFFD for invalid text and count NUL as a character, as Hadoop does
    #[arg(long, hide_short_help = true)]
    pub lossy: bool,
    /// Count this field of JSON records; may be repeated
    #[arg(long, value_name = "PATH")]
    pub json_field: Vec<String>,
    /// The records are the items of this array within a top-level JSON object
    #[arg(long, value_name = "PATH", requires = "json_field", hide_short_help = true)]
    pub json_records: Option<String>,
    /// Count this column of Parquet, CSV or TSV; may be repeated
    #[arg(long, value_name = "NAME")]
    pub column: Vec<String>,
    /// The character between cells, or `tab` [default: detected among , ; | and TAB]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter, hide_short_help = true)]
    pub delimiter: Option<u8>,
    /// How a quote is written inside a quoted cell [default: detected]
    #[arg(long, value_name = "STYLE", hide_short_help = true)]
    pub quoting: Option<Quoting>,
    /// The first row is data; columns are numbered from 1
    #[arg(long, hide_short_help = true)]
    pub no_header: bool,
    /// Sum lists of words with their counts instead of counting text
    #[arg(long, hide_short_help = true)]
    pub counts: bool,
    /// With --counts: the column that has the words
    #[arg(long, value_name = "NAME", requires = "counts", hide_short_help = true)]
    pub word_column: Option<String>,
    /// With --counts: the column that has the counts
    #[arg(long, value_name = "NAME", requires = "counts", hide_short_help = true)]
    pub count_column: Option<String>,
    #[command(flatten)]
    pub words: WordOptions,
    /// Delete the matches of these regular expressions, one per line, before splitting
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub skip: Option<PathBuf>,
    /// Omit the words in this file
    #[arg(long, value_name = "FILE")]
    pub stop_words: Option<PathBuf>,
    /// Count only the words and phrases in this file, one a line
    #[arg(long, value_name = "FILE")]
    pub vocabulary: Option<PathBuf>,
    /// Omit words whose total is lower
    #[arg(long, value_name = "N", hide_short_help = true)]
    pub min_count: Option<u64>,
    /// Also count the documents that contain each word
    #[arg(long)]
    pub document_frequency: bool,
    /// Count each value of this column, JSON path or Hive partition key apart
    #[arg(long, value_name = "NAME")]
    pub group_by: Option<String>,
    /// With --counts: the number of documents that were counted, which a table stores
    #[arg(long, value_name = "N", requires = "counts", hide_short_help = true)]
    pub total_documents: Option<u64>,
}

impl TextArgs {
    pub fn to_count_options(&self, runtime: &RuntimeArgs) -> Result<CountOptions> {
        let skip = self.skip.as_deref().map(read_lines).transpose()?;
        let stop_words = self.stop_words.as_deref().map(read_stop_words).transpose()?;
        let vocabulary = self.vocabulary.as_deref().map(read_vocabulary).transpose()?;
        Ok(CountOptions {
            words: WordOptions {
                skip: skip.unwrap_or_default(),
                stop_words: stop_words.unwrap_or_default(),
                vocabulary: vocabulary.unwrap_or_default(),
                ..self.words.clone()
            },
            format: self.get_format(),
            format_options: FormatOptions {
                delimiter: self.delimiter,
                quoting: self.quoting,
                no_header: self.no_header,
                word_column: self.word_column.clone(),
                count_column: self.count_column.clone(),
                json_records: self.json_records.clone(),
            },
            encoding: self.encoding.clone(),
            lossy: self.lossy,
            include: self.include.clone(),
            exclude: self.exclude.clone(),
            hidden: self.hidden,
            ignore_errors: self.ignore_errors,
            anonymous: self.anonymous,
            timeout: runtime.timeout(),
            min_count: self.min_count.unwrap_or(0),
            document_frequency: self.document_frequency,
            group_by: self.group_by.clone(),
            total_documents: self.total_documents,
        })
    }

    /// The files that are read in addition to the inputs.
    pub fn list_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.skip.iter().chain(&self.stop_words).chain(&self.vocabulary)
    }

    pub fn list_inputs(&self, counter: &Counter) -> Result<Inputs> {
        if !self.inputs.is_empty() {
            return counter.list(&self.inputs);
        }
        if std::io::stdin().is_terminal() {
            let problem = "is missing; name a file or directory to count, or - to type the text";
            return Err(Error::setting("input", problem));
        }
        counter.list(["-"])
    }

    pub fn counts_ngrams(&self) -> bool {
        self.words.ngrams.as_ref().is_some_and(|sizes| *sizes.end() > 1)
    }

    fn get_format(&self) -> InputFormat {
        match (&self.json_field[..], &self.column[..]) {
            ([path], _) => InputFormat::JsonField(path.clone()),
            (paths @ [_, ..], _) => InputFormat::JsonFields(paths.into()),
            (_, [name]) => InputFormat::Column(name.clone()),
            (_, names @ [_, ..]) => InputFormat::Columns(names.into()),
            _ if self.counts => InputFormat::Counts,
            _ => InputFormat::Text,
        }
    }
}

fn parse_delimiter(value: &str) -> Result<u8, &'static str> {
    match value.as_bytes() {
        b"tab" | b"TAB" | b"\\t" => Ok(b'\t'),
        &[delimiter] => Ok(delimiter),
        _ => Err("expected one ASCII character, or `tab`"),
    }
}
