//! The next step after an error in an input, an output directory or a system resource.

use std::io;

use rustix::io::Errno;
use wordcount_bigtable::{InputProblem, OutputDirectoryProblem, RecordProblem};

const FILE_LIMIT_ADVICE: &str = "raise the limit with `ulimit -n`, or lower --threads";

const ENCODING_ADVICE: &str =
    "name the real encoding with --encoding, or substitute U+FFFD with --lossy";

/// For a file that may be a README among the shards of a dataset.
const OTHER_FILE_ADVICE: &str =
    "If the file is not data, select the others with --include, or skip it with --ignore-errors";

pub fn get_input_advice(problem: &InputProblem) -> Option<String> {
    use InputProblem::*;
    let InputProblem::ManyNotText { problem, files } = problem else {
        let next_step = get_next_step(problem)?;
        return Some(match problem {
            NoSuchColumn { .. }
            | NoSuchField { .. }
            | NoSuchGroup { .. }
            | NoRecordArray { .. }
            | NotDelimited
            | NotJson => {
                format!("{next_step}\n{OTHER_FILE_ADVICE}")
            }
            _ => next_step.into(),
        });
    };
    let mut advice = get_next_step(problem).unwrap_or_default().to_owned();
    advice += &format!("\n{} files are not text:", files.total);
    for name in &files.examples {
        advice += &format!("\n  {name}");
    }
    if let remainder @ 1.. = files.total - files.examples.len() as u64 {
        advice += &format!("\n  and {remainder} more");
    }
    Some(
        advice
            + "\nSelect the files with --include or --exclude, or skip these with --ignore-errors",
    )
}

fn get_next_step(problem: &InputProblem) -> Option<&'static str> {
    use InputProblem::*;
    Some(match problem {
        Source(problem) => return super::source::get_next_step(problem),
        Missing => "check the path",
        BrokenLink(_) | LinkLoop => "remove it, or use --exclude",
        Unreadable(cause) if is_file_limit_error(cause) => FILE_LIMIT_ADVICE,
        Unreadable(cause) if cause.raw_os_error().is_some() => {
            "fix that, or skip it with --exclude"
        }
        Changed => "count it again when it is at rest",
        Damaged { .. } => "download it again, or skip it with --exclude",
        NotText => {
            "for UTF-16 use --encoding utf-16le, count it as it is with --lossy, \
             or skip it with --exclude or --ignore-errors"
        }
        NeedsColumn => "name the column to count with --column",
        InvalidText { .. } => ENCODING_ADVICE,
        LongWord { .. } => "skip such words with --max-length, or split them with --words unicode",
        LongLine { .. } => {
            "raise --memory or lower --threads; if one JSON object wraps the records, use --json-records"
        }
        BadRecord { problem, .. } => get_record_next_step(problem),
        NoSuchField { .. } => "check --json-field",
        NoSuchColumn { .. } => {
            "check the name in --column; a CSV file may need --delimiter or --no-header"
        }
        NoSuchGroup { .. } => {
            "check the name in --group-by; a partition key needs a KEY=VALUE directory in the path"
        }
        GroupColumnType { .. } => {
            "choose another --group-by, or derive a column such as the month and group by that"
        }
        BadPartition(_) => "rename the directory, or skip it with --exclude",
        GroupWithinFile { .. } => "use --per record, or group by a partition key",
        NoRecordArray { .. } => "check --json-records",
        NotDelimited => "select its text with --json-field instead of --column",
        NotJson => "for CSV or TSV, use --column instead of --json-field",
        SingleJsonRecord => {
            "name the list with --json-records and give --json-field the path within an item, \
             or count the file as one document with --per file"
        }
        DuplicateColumn { .. } => "rename one of them",
        AmbiguousDialect { option: "delimiter", .. } => "choose one with --delimiter",
        AmbiguousDialect { option: "quoting", .. } => {
            "use --quoting backslash if Spark wrote it, or else --quoting doubled"
        }
        AmbiguousDialect { .. } => {
            "if that row is data, add --no-header; otherwise rename the column"
        }
        UnclosedQuote { .. } => "check the file, or use --quoting none or --quoting backslash",
        SplitInsideCell { .. } => {
            "count it without --engine, or compress it so that one task reads it whole"
        }
        NoRecords => "define a document with --per line, --per paragraph or --per file",
        UnclearCounts { .. } => {
            "name the columns with --word-column and --count-column, or number them with --no-header; \
             --delimiter sets the separator"
        }
        DocumentsDiffer { has_documents: true } => {
            "add --document-frequency if all the lists have them, or drop them with `cut -f1,2`"
        }
        DocumentsDiffer { has_documents: false } => {
            "count their text again with --document-frequency"
        }
        DocumentsNormalized { .. } => {
            "count the text again with these options, or drop the documents with `cut -f1,2`"
        }
        _ => return None,
    })
}

fn get_record_next_step(problem: &RecordProblem) -> &'static str {
    match problem {
        RecordProblem::InvalidText => ENCODING_ADVICE,
        RecordProblem::Quoting(_) => {
            "set --quoting to doubled, backslash or none, or skip such rows with --ignore-errors"
        }
        RecordProblem::CellCount { .. } => {
            "check --delimiter and --quoting, and that the header has a cell for any row names, \
             or skip such rows with --ignore-errors"
        }
        RecordProblem::GroupType(_) | RecordProblem::LongGroup { .. } => {
            "choose another --group-by, or skip such records with --ignore-errors"
        }
        RecordProblem::CountListLine { .. } => {
            "name the columns with --word-column and --count-column, \
             or skip such lines with --ignore-errors"
        }
        _ => "fix it, or skip such records with --ignore-errors",
    }
}

pub fn get_output_directory_advice(problem: &OutputDirectoryProblem) -> &'static str {
    match problem {
        OutputDirectoryProblem::Exists => {
            "choose a new directory, or replace an earlier result with --replace"
        }
        OutputDirectoryProblem::WouldBeEmptied => "check the input",
        OutputDirectoryProblem::Busy => "wait for it to end, or choose another --output",
        _ => "choose another --output",
    }
}

pub fn get_scratch_advice(cause: &io::Error) -> &'static str {
    if is_file_limit_error(cause) {
        FILE_LIMIT_ADVICE
    } else {
        "free some space, or choose another --temp-dir"
    }
}

pub fn get_resource_advice(cause: &io::Error) -> &'static str {
    if is_file_limit_error(cause) { FILE_LIMIT_ADVICE } else { "lower --memory or --threads" }
}

/// Compares the message, because `tempfile` wraps the system's error and keeps only its text.
fn is_file_limit_error(cause: &io::Error) -> bool {
    let text = cause.to_string();
    [Errno::MFILE, Errno::NFILE].iter().any(|errno| text.contains(&errno.to_string()))
}
