//! `info`: a table's metadata.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use wordcount_bigtable::{Batch, InDoubtWrite, Result, Table, TableInfo};

use super::session::TableSession;
use crate::cli::args::{Format, InfoArgs};
use crate::cli::exit::CommandOutcome;
use crate::cli::print;
use crate::cli::summary::format_quantity;

/// The last millisecond that RFC 3339 can express.
const MAX_MILLISECONDS: i64 = 253_402_300_799_999;

pub fn execute_info(args: &InfoArgs) -> Result<CommandOutcome> {
    let mut session = TableSession::open(&args.table)?;
    let (info, folded) = session.wait_for(async |table| {
        let folded = if args.folded { Some(table.list_folded().await?) } else { None };
        Ok((table.info().await?, folded))
    })?;
    match args.format.format {
        Some(Format::Jsonl) => {
            print::print_json_lines([format_json(&session.table, &info, folded)])?
        }
        _ => print::print_text(&format_text(&session.table, &info, folded.unwrap_or_default()))?,
    }
    info.check_finished()?;
    Ok(CommandOutcome::Success)
}

fn format_json(table: &Table, info: &TableInfo, folded: Option<Vec<Batch>>) -> Value {
    let format_batch = |batch: &Batch| {
        json!({
            "name": batch.name,
            "words": batch.totals.words,
            "distinct": batch.totals.distinct,
            "documents": batch.documents,
            "added_at": batch.added_at.map(format_time),
        })
    };
    let format_in_doubt = |write: &InDoubtWrite| {
        json!({
            "timestamp": write.timestamp,
            "fenced": write.fenced,
            "expires_at": write.expires_at.map(format_time),
        })
    };
    let mut value = json!({
        "location": table.to_string(),
        "count_type": info.count_type,
        "word_options": info.word_options,
        "min_count": info.min_count,
        "totals": info.totals,
        "document_unit": format_document_unit(info),
        "batches": Value::from_iter(info.batches.iter().map(format_batch)),
        "folded_batches": info.folded_batches,
        "unfinished": info.unfinished,
        "in_doubt": Value::from_iter(info.in_doubt.iter().map(format_in_doubt)),
        "writer": info.writer,
        "max_age_seconds": info.max_age.map(|age| age.as_secs()),
    });
    if let Some(folded) = folded {
        value["folded"] = folded.iter().map(format_batch).collect();
    }
    value
}

fn format_text(table: &Table, info: &TableInfo, folded: Vec<Batch>) -> String {
    let width = match info.count_type {
        Some(width) => format!("{} bytes (int{})", width.bytes(), 8 * width.bytes()),
        None => "none yet".into(),
    };
    let mut lines = vec![format!("Location: {table}"), format!("Cells: {width}")];
    if let Some(age) = info.max_age {
        lines.push(format!("Maximum age of a cell: {}", humantime::format_duration(age)));
    }
    lines.push(format!("Batches: {}", info.batches.len()));
    lines.extend(info.batches.iter().map(format_batch_line));
    if info.folded_batches > 0 {
        lines.push(format!("Folded batches: {}", info.folded_batches));
    }
    lines.extend(folded.iter().map(format_batch_line));
    if let Some(totals) = info.totals {
        let documents = format_quantity(totals.documents, "document");
        lines.push(format!("Totals: {documents}, {}", format_quantity(totals.words, "word")));
    }
    lines.extend(format_document_unit(info).map(|unit| format!("Documents: --per {unit}")));
    lines.extend(info.word_options.iter().map(|options| format!("Word options: {options}")));
    if info.min_count > 1 {
        lines.push(format!("Loaded with: --min-count {}", info.min_count));
    }
    lines.extend(info.writer.iter().map(|writer| format!("Lease: {writer}")));
    lines.extend(info.unfinished.iter().map(|operation| format!("Unfinished: {operation}")));
    lines.extend(info.in_doubt.iter().map(format_in_doubt_line));
    lines.join("\n")
}

fn format_batch_line(batch: &Batch) -> String {
    let mut facts = vec![
        format_quantity(batch.totals.words, "word"),
        format_quantity(batch.totals.distinct, "distinct word"),
    ];
    facts.extend(batch.documents.map(|documents| format_quantity(documents, "document")));
    facts.extend(batch.added_at.map(|time| format!("added {}", format_time(time))));
    format!("  {}: {}", batch.name, facts.join(", "))
}

fn format_in_doubt_line(write: &InDoubtWrite) -> String {
    let state = if write.fenced { "fenced" } else { "not fenced" };
    let expiry = write.expires_at.map_or("a day after the next write".into(), format_time);
    format!("In doubt: the writes of {} ({state}); expires {expiry}", format_time(write.timestamp))
}

fn format_document_unit(info: &TableInfo) -> Option<String> {
    info.document_unit.map(|unit| format!("{unit:?}").to_lowercase())
}

fn format_time(milliseconds: i64) -> String {
    let since_epoch = Duration::from_millis(milliseconds.clamp(0, MAX_MILLISECONDS).unsigned_abs());
    humantime::format_rfc3339_millis(UNIX_EPOCH + since_epoch).to_string()
}
