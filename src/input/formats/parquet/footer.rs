//! Parses the footer, and resolves the selected column names.

use std::ops::Range;
use std::path::Path;

use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as PhysicalType};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{ColumnDescriptor, Type};

use super::chunk_reader::FilePrefix;
use super::errors::{convert_error, create_damage_error};
use crate::error::InputProblem;
use crate::input::context::ReadContext;
use crate::input::formats::column_names::find_columns;
use crate::input::parquet_layout::{
    ColumnChunkLayout, ColumnLayout, GroupLayout, GroupType, ParquetLayout, RowGroupLayout,
};
use crate::input::random_access::RandomAccessFile;

pub fn read_layout(
    path: &Path,
    file: &RandomAccessFile,
    context: &ReadContext,
) -> Result<ParquetLayout, InputProblem> {
    let names = context.format.column_names();
    if names.is_empty() {
        return Err(InputProblem::NeedsColumn);
    }
    let footer = parse_footer(file)?;
    let mut indexes = Vec::new();
    for name in names {
        let has_text =
            |&index: &usize| is_text_column(&footer, index) || is_null_column(&footer, index);
        let index = resolve_column(&footer, name, has_text)
            .map_err(|columns| InputProblem::NoSuchColumn { name: name.into(), columns })?;
        if is_text_column(&footer, index) && !indexes.contains(&index) {
            indexes.push(index);
        }
    }
    let columns = indexes.iter().map(|&index| get_column_layout(&footer, index)).collect();
    let mut group = GroupLayout::None;
    if let Some(name) = context.get_group_field(path) {
        let index = resolve_column(&footer, name, |_| true)
            .map_err(|names| InputProblem::NoSuchGroup { name: name.into(), names })?;
        group = get_group_layout(&footer, index, name)?;
        indexes.extend(matches!(group, GroupLayout::Column(..)).then_some(index));
    }
    let row_groups = locate_row_groups(&footer, &indexes, file.size)
        .ok_or_else(|| create_damage_error("a row group lies outside the file"))?;
    Ok(ParquetLayout { columns, group, row_groups })
}

pub fn parse_footer(file: &RandomAccessFile) -> Result<ParquetMetaData, InputProblem> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&FilePrefix::new(file, file.size));
    footer.map_err(convert_error)
}

pub fn get_column_layout(footer: &ParquetMetaData, index: usize) -> ColumnLayout {
    let column = footer.file_metadata().schema_descr().column(index);
    ColumnLayout {
        max_definition_level: column.max_def_level(),
        max_repetition_level: column.max_rep_level(),
    }
}

fn get_group_layout(
    footer: &ParquetMetaData,
    index: usize,
    name: &str,
) -> Result<GroupLayout, InputProblem> {
    match get_group_type(&footer.file_metadata().schema_descr().column(index)) {
        Ok(value_type) => Ok(GroupLayout::Column(get_column_layout(footer, index), value_type)),
        Err(_) if is_null_column(footer, index) => Ok(GroupLayout::Null),
        Err(type_name) => Err(InputProblem::GroupColumnType { name: name.into(), type_name }),
    }
}

/// Fails with the name of a type that cannot name a group.
pub fn get_group_type(column: &ColumnDescriptor) -> Result<GroupType, &'static str> {
    use ConvertedType as Converted;
    use PhysicalType::*;
    // Nanosecond times have a logical type only, and older writers give a converted type only.
    let has_times =
        matches!(column.logical_type_ref(), Some(LogicalType::Time(_) | LogicalType::Timestamp(_)));
    match (column.physical_type(), column.converted_type()) {
        _ if column.max_rep_level() > 0 => Err("lists"),
        _ if has_times => Err("timestamps or times"),
        (_, Converted::TIMESTAMP_MILLIS | Converted::TIMESTAMP_MICROS) | (INT96, _) => {
            Err("timestamps")
        }
        (_, Converted::TIME_MILLIS | Converted::TIME_MICROS) => Err("times"),
        (_, Converted::DECIMAL) => Err("decimal numbers"),
        (FLOAT | DOUBLE, _) => Err("floating-point numbers"),
        (FIXED_LEN_BYTE_ARRAY, _) | (_, Converted::BSON) => Err("binary values"),
        (BYTE_ARRAY, _) => Ok(GroupType::String),
        (BOOLEAN, _) => Ok(GroupType::Boolean),
        (INT32, Converted::DATE) => Ok(GroupType::Date),
        (INT32, Converted::UINT_32) => Ok(GroupType::UInt32),
        (INT32, _) => Ok(GroupType::Int32),
        (INT64, Converted::UINT_64) => Ok(GroupType::UInt64),
        (INT64, _) => Ok(GroupType::Int64),
    }
}

/// Returns `None` if an offset or a row count is invalid.
pub fn locate_row_groups(
    footer: &ParquetMetaData,
    column_indexes: &[usize],
    file_size: u64,
) -> Option<Vec<RowGroupLayout>> {
    let mut row_groups = Vec::new();
    let mut row_count: u64 = 0;
    for group in footer.row_groups().iter().filter(|group| group.num_rows() != 0) {
        let mut chunks = Vec::new();
        for &index in column_indexes {
            let chunk = group.columns().get(index)?;
            let byte_range = get_byte_range(chunk).filter(|range| range.end <= file_size)?;
            chunks.push(ColumnChunkLayout { byte_range, codec: chunk.compression_codec() as u8 });
        }
        let offset = chunks.first().map_or(0, |chunk| chunk.byte_range.start);
        let rows = row_count..row_count.checked_add(group.num_rows().try_into().ok()?)?;
        row_count = rows.end;
        row_groups.push(RowGroupLayout { offset, rows, chunks });
    }
    row_groups.sort_by_key(|group| group.offset);
    Some(row_groups)
}

fn get_byte_range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    // Some writers store 0 for a page offset that they do not set (PARQUET-1402).
    let page_offsets = chunk.dictionary_page_offset().into_iter().chain([chunk.data_page_offset()]);
    let start = u64::try_from(page_offsets.filter(|&offset| offset != 0).min()?).ok()?;
    Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
}

fn is_text_column(footer: &ParquetMetaData, index: usize) -> bool {
    let column = footer.file_metadata().schema_descr().column(index);
    column.physical_type() == PhysicalType::BYTE_ARRAY
}

/// A writer that infers types gives a column without values the null type or a numeric one.
fn is_null_column(footer: &ParquetMetaData, index: usize) -> bool {
    let column = footer.file_metadata().schema_descr().column(index);
    let has_only_nulls = |chunk: &ColumnChunkMetaData| {
        let null_count = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
        null_count.unwrap_or(0) == chunk.num_values() as u64
    };
    let mut chunks = footer.row_groups().iter().map(|group| group.columns().get(index));
    column.logical_type_ref() == Some(&LogicalType::Unknown)
        || chunks.all(|chunk| chunk.is_some_and(has_only_nulls))
}

/// Matches `name` against each column's path without the levels that only encode a list, and
/// then against its stored path. Fails with the paths of the candidates.
fn resolve_column(
    footer: &ParquetMetaData,
    name: &str,
    is_candidate: impl FnMut(&usize) -> bool,
) -> Result<usize, Vec<String>> {
    let schema = footer.file_metadata().schema_descr();
    let mut leaf_paths = Vec::new();
    for field in schema.root_schema().get_fields() {
        collect_leaf_paths(field, field.name(), &mut leaf_paths);
    }
    let indexes: Vec<usize> =
        (0..schema.num_columns().min(leaf_paths.len())).filter(is_candidate).collect();
    let columns: Vec<String> = indexes.iter().map(|&index| leaf_paths[index].clone()).collect();
    let stored_paths: Vec<String> =
        indexes.iter().map(|&index| schema.column(index).path().string()).collect();
    let find_name = |paths: &[String], name: &str| find_columns(paths, name).first().copied();
    find_name(&columns, name)
        .or_else(|| find_name(&columns, &name.replace("[]", "")))
        .or_else(|| find_name(&stored_paths, name))
        .map(|position| indexes[position])
        .ok_or(columns)
}

/// Appends the path of each leaf below `field`, whose own path is `path`.
fn collect_leaf_paths(field: &Type, path: &str, leaf_paths: &mut Vec<String>) {
    if field.is_primitive() {
        return leaf_paths.push(path.into());
    }
    if let Some(element) = get_list_element(field) {
        return collect_leaf_paths(element, path, leaf_paths);
    }
    for child in field.get_fields() {
        collect_leaf_paths(child, &format!("{path}.{}", child.name()), leaf_paths);
    }
}

/// Returns the element type if `group` is a list. Older writers omit the middle level.
fn get_list_element(group: &Type) -> Option<&Type> {
    let [repeated] = group.get_fields() else { return None };
    let info = repeated.get_basic_info();
    let is_list = group.get_basic_info().converted_type() == ConvertedType::LIST
        && info.has_repetition()
        && info.repetition() == Repetition::REPEATED;
    let is_middle_level = !repeated.is_primitive()
        && repeated.get_fields().len() == 1
        && repeated.name() != "array"
        && !repeated.name().ends_with("_tuple");
    is_list.then(|| if is_middle_level { &*repeated.get_fields()[0] } else { &**repeated })
}
