//! The part of the summary that describes the input.

use std::fmt::{self, Formatter};

use indicatif::{HumanBytes, HumanCount};
use wordcount_bigtable::{Examples, InputStats};

use super::quantity::format_quantity;

/// `--stats-json` has more.
const MAX_EXAMPLES_SHOWN: usize = 5;

/// Writes whole lines. `totals` describes the result, and ends the first.
pub fn write_input_summary(
    output: &mut Formatter,
    input: &InputStats,
    totals: &str,
) -> fmt::Result {
    write!(output, "Read {}", format_quantity(input.files, "file"))?;
    if input.archive_members > 0 {
        write!(output, " with {}", format_quantity(input.archive_members, "archive member"))?;
    }
    write!(
        output,
        " ({} skipped), {}: ",
        HumanCount(input.files_skipped),
        HumanBytes(input.bytes)
    )?;
    if !input.groups.is_empty() {
        write!(output, "{}, ", format_quantity(input.groups.len() as u64, "group"))?;
    }
    if let Some(documents) = input.documents {
        write!(output, "{}, ", format_quantity(documents, "document"))?;
    }
    writeln!(output, "{totals}")?;

    for (dialect, &file_count) in &input.dialects {
        writeln!(output, "Dialect of {}: {dialect}", format_quantity(file_count, "file"))?;
    }
    write_skipped(output, &input.files_hidden, "hidden name", "(--hidden reads them)")?;
    write_skipped(output, &input.files_not_text, "file", "as not text")?;
    write_skipped(output, &input.files_without_field, "file", "without the column or field")?;
    write_skipped(output, &input.records_malformed, "record", "as malformed")?;
    write_replaced_bytes(output, input)?;
    write_notes(output, input)?;
    if input.bytes_spilled > 0 {
        writeln!(output, "Spilled {} to disk", HumanBytes(input.bytes_spilled))?;
    }
    Ok(())
}

fn write_skipped(
    output: &mut Formatter,
    skipped: &Examples,
    noun: &str,
    reason: &str,
) -> fmt::Result {
    if skipped.total > 0 {
        writeln!(output, "Skipped {} {reason}:", format_quantity(skipped.total, noun))?;
    }
    let shown_count = skipped.examples.len().min(MAX_EXAMPLES_SHOWN);
    for example in skipped.examples.iter().take(shown_count) {
        writeln!(output, "  {example}")?;
    }
    match skipped.total - shown_count as u64 {
        0 => Ok(()),
        remainder => writeln!(output, "  and {} more", HumanCount(remainder)),
    }
}

fn write_replaced_bytes(output: &mut Formatter, input: &InputStats) -> fmt::Result {
    if input.bytes_replaced > 0 {
        let quantity = format_quantity(input.bytes_replaced, "invalid byte");
        writeln!(output, "Replaced {quantity} with U+FFFD:")?;
    }
    for (name, byte_count) in &input.bytes_replaced_in {
        writeln!(output, "  {} in {name}", HumanCount(*byte_count))?;
    }
    match input.bytes_replaced - input.bytes_replaced_in.values().sum::<u64>() {
        0 => Ok(()),
        remainder => writeln!(output, "  {} in other files", HumanCount(remainder)),
    }
}

fn write_notes(output: &mut Formatter, input: &InputStats) -> fmt::Result {
    let notes = [
        (input.files_repeated, "file", "reached more than once, and counted each time"),
        (
            input.json_files_as_text,
            "JSON file",
            "counted as plain text; --json-field counts one field",
        ),
        (
            input.csv_files_as_text,
            "CSV or TSV file",
            "counted as plain text; --column counts one column",
        ),
        (input.records_without_text, "record", "had no text, as the field was missing or null"),
        (input.total_rows_skipped, "final Total row", "skipped, being the sum of the other rows"),
        (
            input.stop_words_unused,
            "stop list entry",
            "left unused, for not being one word under these options",
        ),
        (
            input.vocabulary_unused,
            "vocabulary entry",
            "left unused, as these options leave no word of it",
        ),
    ];
    for (count, noun, note) in notes {
        if count > 0 {
            writeln!(output, "Note: {} {note}", format_quantity(count, noun))?;
        }
    }
    if input.has_lookalikes {
        writeln!(
            output,
            "Note: some words have no-break spaces or decomposed accents; --words unicode splits and normalizes them"
        )?;
    }
    Ok(())
}
