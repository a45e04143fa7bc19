//! Prints words batch by batch, for `get --by-batch` and `export --by-batch`.

use std::io::Write;

use serde::Serialize;
use wordcount_bigtable::{
    BatchCount, BatchCounts, Error, LineFormat, Result, WordEntry, escape_controls,
};

use crate::cli::print;

/// No batch can have this name.
const BASE_NAME: &str = "(base)";

#[derive(Serialize)]
struct JsonLine<'a> {
    word: &'a str,
    batch: Option<&'a str>,
    count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    documents: Option<u64>,
}

pub fn write_lines(
    output: &mut impl Write,
    word_counts: &BatchCounts,
    format: LineFormat,
) -> Result<()> {
    let WordEntry { word, has_documents, .. } = &word_counts.total;
    let mut lines = Vec::new();
    for BatchCount { batch, count, .. } in &word_counts.counts {
        if format == LineFormat::Jsonl {
            let documents = has_documents.then_some(count.documents);
            let line =
                JsonLine { word, batch: batch.as_deref(), count: count.occurrences, documents };
            lines.extend((print::format_json(&line)? + "\n").bytes());
        } else {
            let is_escaped = format == LineFormat::EscapedTsv;
            let word = if is_escaped { escape_controls(word) } else { word.into() };
            let key = format!("{word}\t{}", batch.as_deref().unwrap_or(BASE_NAME));
            LineFormat::Tsv.append(&mut lines, key.as_bytes(), *count, *has_documents);
        }
    }
    output.write_all(&lines).map_err(Error::Output)
}

pub fn print_chart(word_counts: &BatchCounts) -> Result<()> {
    let WordEntry { word, has_documents, .. } = &word_counts.total;
    let make_bar = |it: &BatchCount| (it.batch.clone().unwrap_or(BASE_NAME.into()), it.count);
    print::print_text(&format!("{word}:"))?;
    print::print_ranked(
        &Vec::from_iter(word_counts.counts.iter().map(make_bar)),
        *has_documents,
        None,
    )
}
