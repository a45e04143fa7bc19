//! Server-side filters. A scanner takes them as JSON, and other endpoints in the filter language.

use base64::prelude::*;
use bstr::ByteSlice;
use serde_json::{Value, json};

use crate::store::{ColumnSelector, FAMILY, MinValueFilter, Query};

/// Matches every value of over 4 bytes. HBase decodes a value as UTF-8 to match it, which gives
/// five characters, or at least two that are not ASCII.
const WIDE_VALUE_COMPARATOR: &[u8] = br"regexstring:.{5}|[^\x00-\x7f].*[^\x00-\x7f]";

/// Returns selectors for the same `columns` whose filters strip no values.
pub fn keep_large_values(columns: &[ColumnSelector]) -> Vec<ColumnSelector> {
    let keep = |selector| ColumnSelector { has_large_values: false, ..selector };
    columns.iter().cloned().map(keep).collect()
}

/// Returns the `filter` field of a scanner.
pub fn encode_scanner_filter(columns: &[ColumnSelector]) -> String {
    let filters: Value = columns.iter().map(build_json_selector).collect();
    json!({"type": "FilterList", "op": "MUST_PASS_ONE", "filters": filters}).to_string()
}

fn build_json_selector(selector: &ColumnSelector) -> Value {
    let mut filters = vec![json!({
        "type": "ColumnRangeFilter",
        "minColumn": BASE64_STANDARD.encode(&selector.first),
        "minColumnInclusive": true,
        "maxColumn": BASE64_STANDARD.encode(&selector.last),
        "maxColumnInclusive": true,
    })];
    if selector.first_only {
        filters.push(json!({"type": "ColumnPaginationFilter", "limit": 1, "offset": 0}));
    }
    if selector.has_large_values {
        filters.push(json!({"type": "KeyOnlyFilter"}));
    }
    match <[Value; 1]>::try_from(filters) {
        Ok([filter]) => filter,
        Err(filters) => json!({"type": "FilterList", "op": "MUST_PASS_ALL", "filters": filters}),
    }
}

/// Returns the `filter_b64` of a stateless scan for `limit` rows, none of them before `min_key`.
pub fn encode_scan_filter(query: &Query, min_key: Option<&[u8]>, limit: usize) -> String {
    let mut filters = Vec::new();
    if let Some(key) = min_key {
        filters.push(format_filter("RowFilter", [b">=".into(), format_binary_comparator(key)]));
    }
    filters.extend(query.min_value.map(format_min_value));
    filters.push(format_columns(&query.columns));
    // Without it the region server reads ahead, and keeps its scanner open until that expires.
    // It is last, so that it counts only the rows that the other filters pass.
    filters.push(format_filter("PageFilter", [limit.to_string().into()]));
    BASE64_URL_SAFE_NO_PAD.encode(join_filters("AND", &filters))
}

/// Returns the `filter_b64` of a multiget.
pub fn encode_multiget_filter(columns: &[ColumnSelector]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(format_columns(columns))
}

fn format_columns(columns: &[ColumnSelector]) -> Vec<u8> {
    join_filters("OR", &columns.iter().map(format_selector).collect::<Vec<_>>())
}

fn format_selector(selector: &ColumnSelector) -> Vec<u8> {
    let bounds =
        [quote_bytes(&selector.first), b"true".into(), quote_bytes(&selector.last), b"true".into()];
    let mut filters = vec![format_filter("ColumnRangeFilter", bounds)];
    if selector.first_only {
        filters.push(b"ColumnPaginationFilter(1,0)".into());
    }
    if selector.has_large_values {
        filters.push(b"KeyOnlyFilter()".into());
    }
    join_filters("AND", &filters)
}

fn format_min_value(min_value: MinValueFilter) -> Vec<u8> {
    let compare_newest_cell = |operator: &str, comparator: Vec<u8>| {
        let column = [quote_bytes(FAMILY.as_bytes()), quote_bytes(min_value.column)];
        let arguments = [column.join(&b','), operator.into(), comparator, b"true,true".into()];
        format_filter("SingleColumnValueFilter", arguments)
    };
    let narrow = compare_newest_cell(">=", format_binary_comparator(&min_value.as_4_bytes()));
    let wide = compare_newest_cell(">=", format_binary_comparator(&min_value.as_8_bytes()));
    let is_wide = compare_newest_cell("=", quote_bytes(WIDE_VALUE_COMPARATOR));
    join_filters("OR", &[narrow, join_filters("AND", &[wide, is_wide])])
}

fn join_filters(operator: &str, filters: &[Vec<u8>]) -> Vec<u8> {
    [b"(", &filters.join(format!(" {operator} ").as_bytes())[..], b")"].concat()
}

fn format_filter<const N: usize>(name: &str, arguments: [Vec<u8>; N]) -> Vec<u8> {
    [name.as_bytes(), b"(", &arguments.join(&b','), b")"].concat()
}

fn format_binary_comparator(bytes: &[u8]) -> Vec<u8> {
    quote_bytes(&[b"binary:", bytes].concat())
}

fn quote_bytes(bytes: &[u8]) -> Vec<u8> {
    [b"'", &bytes.replace("'", "''")[..], b"'"].concat()
}
