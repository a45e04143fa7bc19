//! Counts on standard output: raw in a pipe, and escaped or charted on a terminal.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::LazyLock;

use console::{Alignment, Term, measure_text_width, pad_str, truncate_str};
use indicatif::HumanCount;
use serde::Serialize;
use wordcount_bigtable::{
    Count, Counts, Error, LineFormat, Result, Totals, escape_controls, escape_controls_in_json,
};

use super::args::Format;

const MAX_WORD_COLUMNS: usize = 32;
const MAX_BAR_COLUMNS: usize = 60;
const CHART_BATCH_ROWS: usize = 4096;

/// Standard output without its line buffering.
pub fn open_stdout() -> Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from).map_err(Error::Output)
}

pub fn choose_line_format(format: Option<Format>) -> LineFormat {
    match format {
        Some(Format::Jsonl) => LineFormat::Jsonl,
        _ if io::stdout().is_terminal() => LineFormat::EscapedTsv,
        _ => LineFormat::Tsv,
    }
}

/// Formats `word` as one field of a line: escaped on a terminal, and raw otherwise.
pub fn format_cell(word: &str) -> Cow<'_, str> {
    static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());
    if *IS_TERMINAL { escape_controls(word) } else { word.into() }
}

pub fn format_json(value: &impl Serialize) -> Result<String> {
    let line = serde_json::to_string(value).map_err(|error| Error::Output(error.into()))?;
    Ok(escape_controls_in_json(&line).into())
}

pub fn print_json_lines(values: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
    let lines = values.into_iter().map(|value| Ok(format_json(&value)? + "\n"));
    let lines: String = lines.collect::<Result<_>>()?;
    open_stdout()?.write_all(lines.as_bytes()).map_err(Error::Output)
}

fn print_entries(
    entries: &[(String, Count)],
    with_documents: bool,
    format: LineFormat,
) -> Result<()> {
    let mut lines = Vec::new();
    for (word, count) in entries {
        format.append(&mut lines, word.as_bytes(), *count, with_documents);
    }
    open_stdout()?.write_all(&lines).map_err(Error::Output)
}

/// Prints the `n` most frequent words of each group, within the memory budget. Returns the totals
/// of all words.
pub fn print_top(counts: &Counts, n: usize, format: Option<Format>) -> Result<Totals> {
    if !uses_chart(format) {
        return counts.write_top(n, open_stdout()?, choose_line_format(format));
    }
    let mut chart = BarChart::new(counts.has_documents());
    let mut current_group = None;
    let totals = counts.visit_top(n, |key, count| {
        let key = String::from_utf8_lossy(key);
        let Some((group, word)) = key.split_once('\t').filter(|_| counts.is_grouped()) else {
            return chart.push(&key, count);
        };
        if current_group.as_deref() != Some(group) {
            std::mem::replace(&mut chart, BarChart::new(counts.has_documents())).flush()?;
            print_text(&format!("{group}:"))?;
            current_group = Some(group.to_owned());
        }
        chart.push(word, count)
    })?;
    chart.flush()?;
    Ok(totals)
}

/// Prints `entries`, which are in descending order of count, as a chart on a terminal.
pub fn print_ranked(
    entries: &[(String, Count)],
    with_documents: bool,
    format: Option<Format>,
) -> Result<()> {
    if !uses_chart(format) {
        return print_entries(entries, with_documents, choose_line_format(format));
    }
    let mut chart = BarChart::new(with_documents);
    entries.iter().try_for_each(|(word, count)| chart.push(word, *count))?;
    chart.flush()
}

/// Prints lines of prose, which may quote a file name or a table's content.
pub fn print_text(text: &str) -> Result<()> {
    let lines: String = text.lines().map(|line| format!("{}\n", escape_controls(line))).collect();
    open_stdout()?.write_all(lines.as_bytes()).map_err(Error::Output)
}

fn uses_chart(format: Option<Format>) -> bool {
    format.is_none() && io::stdout().is_terminal()
}

/// Prints rows in batches, so that its memory is bounded. Columns only widen between batches.
#[derive(Default)]
struct BarChart {
    with_documents: bool,
    rows: Vec<ChartRow>,
    word_width: usize,
    count_width: usize,
    max_occurrences: u64,
}

struct ChartRow {
    /// Escaped, and truncated to `MAX_WORD_COLUMNS`.
    word: String,
    formatted_count: String,
    occurrences: u64,
}

impl BarChart {
    fn new(with_documents: bool) -> Self {
        Self { with_documents, max_occurrences: 1, ..Self::default() }
    }

    fn push(&mut self, word: &str, count: Count) -> Result<()> {
        let mut word = escape_controls(word).into_owned();
        if measure_text_width(&word) > MAX_WORD_COLUMNS {
            word = truncate_str(&word, MAX_WORD_COLUMNS, "…").into();
        }
        let mut formatted_count = HumanCount(count.occurrences).to_string();
        if self.with_documents {
            formatted_count += &format!(" in {}", HumanCount(count.documents));
        }
        self.word_width = self.word_width.max(measure_text_width(&word));
        self.count_width = self.count_width.max(formatted_count.len());
        self.max_occurrences = self.max_occurrences.max(count.occurrences);
        self.rows.push(ChartRow { word, formatted_count, occurrences: count.occurrences });
        if self.rows.len() < CHART_BATCH_ROWS { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let Self { word_width, count_width, max_occurrences, .. } = *self;
        let (_, terminal_width) = Term::stdout().size();
        let free_width = usize::from(terminal_width).saturating_sub(word_width + count_width + 4);
        let bar_width = free_width.min(MAX_BAR_COLUMNS) as f64;
        let mut lines = String::new();
        for ChartRow { word, formatted_count, occurrences } in self.rows.drain(..) {
            let word = pad_str(&word, word_width, Alignment::Left, None);
            let bar = draw_bar(occurrences as f64 / max_occurrences as f64 * bar_width);
            lines += &format!("{word}  {formatted_count:>count_width$} {bar}\n");
        }
        print_text(&lines)
    }
}

fn draw_bar(columns: f64) -> String {
    let eighths = (columns * 8.0).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}
