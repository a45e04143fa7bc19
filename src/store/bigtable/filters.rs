//! Builds the row sets and filters of Bigtable's data API.

use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::column_range::{
    EndQualifier, StartQualifier,
};
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::row_filter::{
    Chain, Condition, Filter, Interleave,
};
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::row_range::{EndKey, StartKey};
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::value_range::{
    EndValue, StartValue,
};
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::{
    ColumnRange, RowFilter, RowRange, RowSet, ValueRange,
};

use crate::key_range::KeyRange;
use crate::store::{ColumnSelector, FAMILY, KeySet, MinValueFilter, Query};

/// A filter is limited to 20,480 bytes, so only this prefix of a long value is compared.
const COMPARED_BYTES: usize = 4096;

pub fn build_row_set(keys: &KeySet) -> RowSet {
    match keys {
        KeySet::Listed(keys) => RowSet { row_keys: keys.clone(), row_ranges: Vec::new() },
        KeySet::Range(range) => {
            RowSet { row_keys: Vec::new(), row_ranges: vec![build_row_range(range)] }
        }
    }
}

/// The successor of a key can exceed the key length limit, so it is expressed through that key.
fn build_row_range(range: &KeyRange) -> RowRange {
    let start_key = match &range.start[..] {
        [] => None,
        [key @ .., 0] if !key.is_empty() => Some(StartKey::StartKeyOpen(key.into())),
        start => Some(StartKey::StartKeyClosed(start.into())),
    };
    let end_key = match range.end.as_deref() {
        None => None,
        Some([key @ .., 0]) if !key.is_empty() => Some(EndKey::EndKeyClosed(key.into())),
        Some(end) => Some(EndKey::EndKeyOpen(end.into())),
    };
    RowRange { start_key, end_key }
}

pub fn build_query_filter(query: &Query) -> RowFilter {
    let mut filters: Vec<_> = query.columns.iter().map(build_column_filter).collect();
    if query.columns.contains(&ColumnSelector::first_in_row()) {
        filters.push(build_other_family_filter());
    }
    let cells = keep_newest_cell(build_interleave(filters));
    let Some(min_value) = query.min_value else { return cells };
    wrap_filter(Filter::Condition(Box::new(Condition {
        predicate_filter: Some(build_min_value_predicate(min_value).into()),
        true_filter: Some(cells.into()),
        false_filter: None,
    })))
}

/// Matches a row that has `column`, with `value` in its newest cell if that is given.
pub fn build_value_predicate(column: &[u8], value: Option<&[u8]>) -> RowFilter {
    let cell = keep_newest_cell(build_column_filter(&ColumnSelector::only(column)));
    let Some(value) = value else { return cell };
    let start = &value[..value.len().min(COMPARED_BYTES)];
    let mut end = start.to_vec();
    if start.len() < value.len() {
        end.push(0xff);
    }
    build_chain(vec![cell, build_value_range(start, Some(end))])
}

fn build_min_value_predicate(min_value: MinValueFilter) -> RowFilter {
    let is_wide = wrap_filter(Filter::ValueRegexFilter(br"\C{5,}".into()));
    let wide = build_chain(vec![build_value_range(&min_value.as_8_bytes(), None), is_wide]);
    let narrow = build_value_range(&min_value.as_4_bytes(), None);
    build_chain(vec![
        build_value_predicate(min_value.column, None),
        build_interleave(vec![narrow, wide]),
    ])
}

fn build_column_filter(selector: &ColumnSelector) -> RowFilter {
    let range = wrap_filter(Filter::ColumnRangeFilter(ColumnRange {
        family_name: FAMILY.into(),
        start_qualifier: Some(StartQualifier::StartQualifierClosed(selector.first.clone())),
        end_qualifier: Some(EndQualifier::EndQualifierClosed(selector.last.clone())),
    }));
    if selector.first_only {
        build_chain(vec![range, wrap_filter(Filter::CellsPerRowLimitFilter(1))])
    } else {
        range
    }
}

/// Returns one empty cell of another family, so that a scan progresses through rows without ours.
fn build_other_family_filter() -> RowFilter {
    // RE2 has no negation. This matches every name but `FAMILY`.
    let other_families = Filter::FamilyNameRegexFilter("[^c].*|c|c[^f].*|cf.+".into());
    let filters =
        [other_families, Filter::CellsPerRowLimitFilter(1), Filter::StripValueTransformer(true)];
    build_chain(filters.map(wrap_filter).into())
}

fn build_value_range(start: &[u8], end: Option<Vec<u8>>) -> RowFilter {
    wrap_filter(Filter::ValueRangeFilter(ValueRange {
        start_value: Some(StartValue::StartValueClosed(start.into())),
        end_value: end.map(EndValue::EndValueClosed),
    }))
}

/// Also drops the duplicate of a cell that two interleaved filters have matched.
fn keep_newest_cell(cells: RowFilter) -> RowFilter {
    build_chain(vec![cells, wrap_filter(Filter::CellsPerColumnLimitFilter(1))])
}

fn build_chain(filters: Vec<RowFilter>) -> RowFilter {
    wrap_filter(Filter::Chain(Chain { filters }))
}

/// The emulator rejects an interleave of one filter.
fn build_interleave(filters: Vec<RowFilter>) -> RowFilter {
    match <[RowFilter; 1]>::try_from(filters) {
        Ok([only]) => only,
        Err(filters) => wrap_filter(Filter::Interleave(Interleave { filters })),
    }
}

fn wrap_filter(filter: Filter) -> RowFilter {
    RowFilter { filter: Some(filter) }
}
