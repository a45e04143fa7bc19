//! Writes random cells in each CSV dialect and reads them back: whole, as a stream, and in splits.

use std::assert_matches;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use tempfile::NamedTempFile;

use super::{CountOptions, Counter};
use crate::counts::{Count, Counts};
use crate::error::{Error, InputProblem, RecordProblem, Result};
use crate::input::{FormatOptions, InputFormat, Quoting};

const COLUMN_NAMES: [&str; 3] = ["id", "text", "label"];

struct CsvWriter {
    delimiter: char,
    quoting: Quoting,
    quotes_all_cells: bool,
    line_end: &'static str,
    has_header: bool,
}

impl CsvWriter {
    fn generate(rng: &mut Rng) -> Self {
        let quoting = rng.choice([Quoting::Doubled, Quoting::Backslash, Quoting::None]).unwrap();
        let delimiters = if quoting == Quoting::None { "\t|" } else { "\t|,;" };
        Self {
            delimiter: rng.choice(Vec::from_iter(delimiters.chars())).unwrap(),
            quoting,
            quotes_all_cells: quoting != Quoting::None && rng.u8(..3) == 0,
            line_end: rng.choice(["\n", "\n", "\r\n", "\r"]).unwrap(),
            has_header: rng.u8(..4) > 0,
        }
    }

    fn generate_cell(&self, rng: &mut Rng) -> String {
        let pieces = [
            "a", "b", "é", "\u{feff}", " ", " ", "\"", "\"", "\\", ",", ";", "|", "\t", "\n",
            "\r\n",
        ];
        let cell: String = (0..rng.usize(..8)).map(|_| rng.choice(pieces).unwrap()).collect();
        match self.quoting {
            Quoting::None => cell.replace([self.delimiter, '\r', '\n'], " "),
            _ => cell,
        }
    }

    fn format_cell(&self, cell: &str) -> String {
        let needs_quotes =
            self.quotes_all_cells || cell.contains([self.delimiter, '"', '\r', '\n']);
        match self.quoting {
            Quoting::Doubled if needs_quotes => format!("\"{}\"", cell.replace('"', "\"\"")),
            Quoting::Backslash if needs_quotes => {
                format!("\"{}\"", cell.replace('\\', "\\\\").replace('"', "\\\""))
            }
            _ => cell.into(),
        }
    }

    fn format_file(&self, rows: &[[String; 3]]) -> String {
        let header = self.has_header.then(|| COLUMN_NAMES.map(String::from));
        let format_row = |row: &[String; 3]| {
            let cells = row.each_ref().map(|cell| self.format_cell(cell));
            cells.join(&self.delimiter.to_string()) + self.line_end
        };
        header.iter().chain(rows).map(format_row).collect()
    }
}

fn count_naively(rows: &[[String; 3]]) -> BTreeMap<String, Count> {
    let mut counts = BTreeMap::<String, Count>::new();
    for [_, text, label] in rows {
        let mut seen = BTreeSet::new();
        for word in text.split_ascii_whitespace().chain(label.split_ascii_whitespace()) {
            let count = counts.entry(word.into()).or_default();
            count.occurrences += 1;
            count.documents += u64::from(seen.insert(word));
        }
    }
    counts
}

fn create_counter(format_options: FormatOptions, chunk_size: usize) -> Counter {
    let names = if format_options.no_header { ["2", "3"] } else { ["text", "label"] };
    let format = InputFormat::Columns(names.map(String::from).into());
    let options =
        CountOptions { format, format_options, document_frequency: true, ..Default::default() };
    let mut counter = Counter::new(options).unwrap();
    counter.budget.threads = 2;
    counter.budget.aggregator_bytes = 1 << 20;
    counter.budget.chunk_bytes = chunk_size;
    counter
}

fn write_temp_file(content: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

/// Counts as cluster tasks do, which cannot fall back to reading the file whole. Also returns the
/// number of splits.
fn count_in_splits(counter: &Counter, file: &NamedTempFile, size: u64) -> Result<(Counts, usize)> {
    let splits = counter.plan_splits(&counter.list([file.path()])?.sources, size)?;
    Ok((counter.count_task_splits(&splits)?, splits.len()))
}

fn collect_counts(counts: &Counts) -> BTreeMap<String, Count> {
    counts.iter().collect::<Result<_>>().unwrap()
}

fn is_ambiguity(error: &Error) -> bool {
    matches!(
        error,
        Error::Input {
            problem: InputProblem::AmbiguousDialect { .. }
                | InputProblem::BadRecord { problem: RecordProblem::Quoting(_), .. },
            ..
        }
    )
}

#[test]
fn random_cells_round_trip_in_every_dialect() {
    const SEED_COUNT: u64 = 300;
    let mut ambiguous_count = 0;
    for seed in 0..SEED_COUNT {
        let mut rng = Rng::with_seed(seed);
        let writer = CsvWriter::generate(&mut rng);
        let mut rows: Vec<_> = (0..rng.usize(30..60))
            .map(|id| {
                [id.to_string(), writer.generate_cell(&mut rng), writer.generate_cell(&mut rng)]
            })
            .collect();
        // The first line end of a file must be a row's, which a header guarantees.
        rows[0] = ["0", "a", "b"].map(String::from);
        let content = writer.format_file(&rows);
        let expected = count_naively(&rows);
        let chunk_size = rng.choice([1, 5, 7]).unwrap();

        let detected = FormatOptions { no_header: !writer.has_header, ..Default::default() };
        match create_counter(detected.clone(), chunk_size).count_reader(content.as_bytes()) {
            Ok(counts) => assert_eq!(collect_counts(&counts), expected, "seed {seed}"),
            Err(error) if is_ambiguity(&error) => ambiguous_count += 1,
            Err(error) => panic!("seed {seed}: {error}"),
        }

        let delimiter = Some(writer.delimiter as u8);
        let explicit = FormatOptions { delimiter, quoting: Some(writer.quoting), ..detected };
        let counter = create_counter(explicit, chunk_size);
        let (counts, split_count) =
            count_in_splits(&counter, &write_temp_file(&content), rng.u64(5..100))
                .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(collect_counts(&counts), expected, "seed {seed}");
        assert_eq!(counts.input().bytes, content.len() as u64, "seed {seed}");
        assert_eq!(split_count > 1, writer.line_end != "\r", "seed {seed}");
    }
    assert!(ambiguous_count < SEED_COUNT / 20, "{ambiguous_count} files were ambiguous");
}

#[test]
fn a_split_inside_a_long_quoted_cell_never_gives_wrong_counts() {
    for (line, is_like_a_row) in [("1,red,fox\n", true), ("red fox\n", false)] {
        let rows =
            [["1", &line.repeat(20_000), "a"], ["2", "b", "c"]].map(|row| row.map(String::from));
        let content = format!("id,text,label\n1,\"{}\",a\n2,b,c\n", rows[0][1]);
        let file = write_temp_file(&content);
        let mut counter = create_counter(FormatOptions::default(), 5000);
        counter.budget.split_bytes = 80_000;

        let counts = counter.count(&counter.list([file.path()]).unwrap()).unwrap();
        assert_eq!(collect_counts(&counts), count_naively(&rows));
        let result = count_in_splits(&counter, &file, 80_000);
        if is_like_a_row {
            assert_matches!(
                result,
                Err(Error::Input { problem: InputProblem::SplitInsideCell { .. }, .. })
            );
        } else {
            assert_eq!(collect_counts(&result.unwrap().0), count_naively(&rows));
        }
    }
}

#[test]
fn a_malformed_row_in_a_later_split_is_reported_by_its_line() {
    let rows = "1,\"a\nb\",c\n".repeat(200);
    let file = write_temp_file(&format!("id,text,label\n{rows}2,a,b,c\n{rows}"));
    for split_size in [50, 333, 1000] {
        let mut counter = create_counter(FormatOptions::default(), 64);
        counter.budget.split_bytes = split_size;
        let error = counter.count(&counter.list([file.path()]).unwrap()).unwrap_err();
        assert!(error.to_string().contains("line 402: expected 3 cells"), "{error}");
    }
}
