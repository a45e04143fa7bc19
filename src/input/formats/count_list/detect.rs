//! Chooses the layout of a count list, once, from its first lines.

use bstr::ByteSlice;

use super::columns::{GROUP_COLUMN, has_count_column, select_columns};
use super::parser::{EntryParser, parse_whole_number, split_lines};
use crate::error::{InputProblem, quote};
use crate::input::boundary::Boundary;
use crate::input::formats::column_names::find_columns;
use crate::input::formats::csv::detect::{CsvSample, HeaderRow};
use crate::input::layout::{CountLayout, CsvLayout, NativeLayout};
use crate::input::options::{FormatOptions, parse_column_number};

const SAMPLE_LINES: usize = 200;

const NATIVE_LAYOUTS: [NativeLayout; 3] = [
    NativeLayout::Tsv { has_documents: false },
    NativeLayout::Tsv { has_documents: true },
    NativeLayout::JsonLines,
];

/// GNU and BSD `uniq -c` right-align the count in a field of these widths.
const UNIQ_COUNT_WIDTHS: [usize; 2] = [7, 4];

/// Tries, in this order: the columns that `options` name, our own output, `uniq -c`, a word with
/// one number on every line, and a header. Only our own output and named columns have groups.
pub fn detect_layout(
    sample: &CsvSample,
    options: &FormatOptions,
    group_name: Option<&str>,
) -> Result<CountLayout, InputProblem> {
    let end = Boundary::Line.find_last(sample.bytes, 0).filter(|_| !sample.is_eof);
    let text = sample.bytes[..end.unwrap_or(sample.bytes.len())].to_str_lossy();
    let lines: Vec<_> = split_lines(&text).map(|(_, line)| line).take(SAMPLE_LINES).collect();
    let Some(&first_line) = lines.first() else {
        return Ok(CountLayout::Native(NATIVE_LAYOUTS[0]));
    };
    let unclear =
        |reason| InputProblem::UnclearCounts { line: quote(first_line.as_bytes()), reason };

    if let Some(name) = options.count_column.as_ref().or(options.word_column.as_ref()) {
        if options.no_header {
            return select_numbered_columns(sample, options, group_name);
        }
        let header = sample.require_header(|row| !find_columns(row, name).is_empty(), name)?;
        return select_named_columns(sample, &header, options, group_name);
    }

    let is_delimited = options.delimiter.is_some() || options.quoting.is_some();
    let find_header = || {
        let is_header = |row: &[String]| row.len() > 1 && has_count_column(row);
        sample.find_header(is_header).filter(|_| !options.no_header)
    };
    let grouped_layout = find_native_layout(first_line, true).filter(|_| !is_delimited);
    if let Some(name) = group_name {
        let names = grouped_layout.iter().map(|_| GROUP_COLUMN.into()).collect();
        let fits_ungrouped =
            |line: &&str| matches!(find_native_layout(line, false), Some(NativeLayout::Tsv { .. }));
        return match (grouped_layout.filter(|_| name == GROUP_COLUMN), find_header()) {
            (Some(_), _) if lines.iter().all(fits_ungrouped) => {
                Err(unclear("it may also be a word, its count and its documents, without a group"))
            }
            (Some(layout), _) => Ok(CountLayout::Native(layout)),
            (None, Some(header)) => select_named_columns(sample, &header, options, group_name),
            (None, None) => Err(InputProblem::NoSuchGroup { name: name.into(), names }),
        };
    }
    if !is_delimited && let Some(layout) = detect_fixed_layout(first_line) {
        return Ok(layout);
    }

    let mut candidates = list_pair_layouts(sample, is_delimited);
    candidates.retain(|layout| {
        let mut parser = EntryParser::new(layout, false);
        parser.parse_line(first_line).is_some_and(|entry| !has_extra_column(&entry.word))
    });
    let fits_all_lines = |layout: &CountLayout| {
        let mut parser = EntryParser::new(layout, false);
        lines.iter().all(|line| parser.parse_line(line).is_some())
    };
    if candidates.iter().any(fits_all_lines) {
        candidates.retain(fits_all_lines);
    } else if let Some(header) = find_header() {
        return select_named_columns(sample, &header, options, group_name);
    }
    match &candidates[..] {
        [layout] => Ok(layout.clone()),
        [] if grouped_layout.is_some() => {
            Err(unclear("it may be grouped counts, which need --group-by group"))
        }
        [] => {
            Err(unclear("it is not a word with one whole number, nor a header with a count column"))
        }
        _ => Err(unclear("its lines can be read in two ways")),
    }
}

/// Recognizes our own output and that of `uniq -c`, in which a word may look like anything.
fn detect_fixed_layout(first_line: &str) -> Option<CountLayout> {
    let is_uniq_output = first_line.starts_with(' ')
        && UNIQ_COUNT_WIDTHS.iter().any(|&width| {
            matches!(first_line.as_bytes().get(width - 1..=width), Some([b'0'..=b'9', b' ']))
        });
    let uniq_layout = Some(CountLayout::CountFirst).filter(|it| {
        is_uniq_output && EntryParser::new(it, false).parse_line(first_line).is_some()
    });
    find_native_layout(first_line, false).map(CountLayout::Native).or(uniq_layout)
}

fn find_native_layout(line: &str, has_groups: bool) -> Option<NativeLayout> {
    NATIVE_LAYOUTS.into_iter().find(|&layout| {
        EntryParser::new(&CountLayout::Native(layout), has_groups).parse_line(line).is_some()
    })
}

/// The layouts of a word and a count, in either order, without a header.
fn list_pair_layouts(sample: &CsvSample, is_delimited: bool) -> Vec<CountLayout> {
    let mut layouts = Vec::new();
    if !is_delimited {
        layouts.extend([CountLayout::CountLast, CountLayout::CountFirst]);
    }
    if let Ok(mut layout) = sample.detect_layout_without_header(vec![0, 1])
        && (is_delimited || layout.dialect.delimiter != Some(b' '))
    {
        (layout.min_cell_count, layout.max_cell_count) = (2, 2);
        layouts.push(CountLayout::Delimited(layout.clone()));
        layout.columns.reverse();
        layouts.push(CountLayout::Delimited(layout));
    }
    layouts
}

/// Whether `word` seems to include another column, as `900 the` does, or a separator, as `the:`.
fn has_extra_column(word: &str) -> bool {
    let has_number =
        word.contains(' ') && word.split(' ').any(|token| parse_whole_number(token).is_some());
    let has_separator =
        word.ends_with([':', ',', ';', '=', '|', '-', '>']) && word.contains(char::is_alphanumeric);
    has_number || has_separator
}

fn select_named_columns(
    sample: &CsvSample,
    header: &HeaderRow,
    options: &FormatOptions,
    group_name: Option<&str>,
) -> Result<CountLayout, InputProblem> {
    let selected = select_columns(&header.names, options, group_name)?;
    let columns = selected.list_value_columns().chain(selected.group).collect();
    let layout = sample.detect_layout_with_header(header, columns)?;
    Ok(split_off_group(layout, group_name))
}

fn select_numbered_columns(
    sample: &CsvSample,
    options: &FormatOptions,
    group_name: Option<&str>,
) -> Result<CountLayout, InputProblem> {
    let names = options.word_column.iter().chain(&options.count_column);
    let mut columns: Vec<_> = names.filter_map(|name| parse_column_number(name)).collect();
    if let Some(name) = group_name {
        let missing = || InputProblem::NoSuchGroup { name: name.into(), names: Vec::new() };
        columns.push(parse_column_number(name).ok_or_else(missing)?);
    }
    Ok(split_off_group(sample.detect_layout_without_header(columns)?, group_name))
}

/// The group's cell takes part in detection, as the last of `layout.columns`.
fn split_off_group(mut layout: CsvLayout, group_name: Option<&str>) -> CountLayout {
    layout.group_column = group_name.and_then(|_| layout.columns.pop());
    CountLayout::Delimited(layout)
}
