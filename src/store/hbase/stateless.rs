//! The gateway's stateless scan, and the proof that a range has no more rows.
//!
//! When a scan fails behind the gateway, its JSON response is still a well-formed 200 with fewer
//! rows. Only a protobuf scan for a single row separates the two cases: the gateway reads before
//! it writes, so a failure is a 500, and an empty range is an explicit empty frame.

use futures::{StreamExt, stream};
use http::Method;
use prost::Message;
use url::form_urlencoded;

use super::cells::CellSet;
use super::gateway::{Gateway, GatewayRequest, PROTOBUF};
use super::{bounds, filters};
use crate::key_range::{KeyRange, get_successor};
use crate::net::retry::{RpcError, RpcErrorKind, RpcResult};
use crate::store::{ColumnSelector, FAMILY, KeySet, Query, Row, RowStream};

/// The maximum number of rows in one JSON response.
pub const PAGE_ROWS: usize = 256;

const SCAN_FAILURE_HINT: &str = "; a scan failed behind the gateway: check this user's access to \
    the table, and the logs of the gateway and the region servers";

/// A read of a range that keeps no state on the gateway.
pub struct StatelessScan {
    gateway: Gateway,
    query: Query,
    remaining_range: KeyRange,
    remaining_rows: usize,
    /// True at the start and after a short page, when the range may have ended.
    needs_end_proof: bool,
}

impl StatelessScan {
    pub fn new(gateway: &Gateway, query: &Query, range: &KeyRange) -> Self {
        Self {
            gateway: gateway.clone(),
            query: query.clone(),
            remaining_range: range.clone(),
            remaining_rows: query.limit.unwrap_or(usize::MAX),
            needs_end_proof: true,
        }
    }

    pub fn into_stream(self) -> RowStream {
        let pages = stream::try_unfold(self, async |mut scan| {
            Ok(scan.fetch_next_rows().await?.map(|rows| (rows, scan)))
        });
        pages.boxed()
    }

    async fn fetch_next_rows(&mut self) -> RpcResult<Option<Vec<Row>>> {
        if self.remaining_rows == 0 {
            return Ok(None);
        }
        let Self { gateway, query, remaining_range, .. } = &*self;
        let rows = if self.needs_end_proof {
            let Some(row) = fetch_first_row(gateway, query, remaining_range).await? else {
                return Ok(None);
            };
            self.needs_end_proof = false;
            vec![row]
        } else {
            let limit = self.remaining_rows.min(PAGE_ROWS);
            let mut rows = fetch_page(gateway, query, remaining_range, limit).await?;
            rows.retain(|row| remaining_range.contains(&row.key));
            self.needs_end_proof = rows.len() < limit;
            rows
        };
        if let Some(last) = rows.last() {
            self.remaining_range.start = get_successor(&last.key);
        }
        self.remaining_rows = self.remaining_rows.saturating_sub(rows.len());
        Ok(Some(rows))
    }
}

/// Returns the row at `key` with the full values of `columns`, or no cells if it is absent.
pub async fn fetch_row(
    gateway: &Gateway,
    columns: &[ColumnSelector],
    key: Vec<u8>,
) -> RpcResult<Row> {
    let range = KeyRange::from_key(&key);
    let query = Query::new(KeySet::Range(range.clone()), filters::keep_large_values(columns));
    let row = fetch_first_row(gateway, &query, &range).await?;
    Ok(row.unwrap_or(Row { key, cells: Vec::new() }))
}

/// Returns the first row of `range` that matches `query`. `None` proves that there is none.
///
/// A gateway without `filter_b64` returns the first row whether or not it matches, so the row may
/// have no cells.
pub async fn fetch_first_row(
    gateway: &Gateway,
    query: &Query,
    range: &KeyRange,
) -> RpcResult<Option<Row>> {
    let mut row = fetch_frame(gateway, query, range).await?;
    if row.as_ref().is_some_and(|row| row.key < range.start) {
        row = skip_rows_before_start(gateway, query, range).await?;
    }
    Ok(row.filter(|row| range.ends_after(&row.key)))
}

/// Finds the first row from `range.start` on a gateway without `filter_b64`, in a table that has
/// keys between that start and its rounded form. Such keys are not UTF-8, so they are not words.
async fn skip_rows_before_start(
    gateway: &Gateway,
    query: &Query,
    range: &KeyRange,
) -> RpcResult<Option<Row>> {
    let mut rows = fetch_page(gateway, query, range, PAGE_ROWS).await?;
    let skipped_count = rows.partition_point(|row| row.key < range.start);
    if skipped_count == PAGE_ROWS {
        return Err(RpcErrorKind::Permanent.with_message(
            "the table has many adjacent row keys that are not UTF-8, which this REST gateway \
             cannot scan; upgrade it to HBase 2.4.18, 2.5.9 or 2.6",
        ));
    }
    if skipped_count < rows.len() {
        return Ok(Some(rows.swap_remove(skipped_count)));
    }
    let Some(start) = bounds::round_up(&range.start) else { return Ok(None) };
    fetch_frame(gateway, query, &KeyRange { start: start.into(), end: range.end.clone() }).await
}

/// Scans for one row. The response is a 16-bit length, which wraps, and a `CellSet` of that length.
async fn fetch_frame(gateway: &Gateway, query: &Query, range: &KeyRange) -> RpcResult<Option<Row>> {
    let Some(resource) = format_resource(query, range, 1) else { return Ok(None) };
    let request = GatewayRequest {
        content_type: PROTOBUF,
        expected_statuses: &[200, 500],
        ..GatewayRequest::new(Method::GET, &resource)
    };
    let response = gateway.send(request).await?;
    if !response.status.is_success() {
        let mut error = gateway.classify_response(&response);
        error.message += SCAN_FAILURE_HINT;
        return Err(find_permanent_cause(gateway).await.unwrap_or(error));
    }
    let (length, frame) = response.body.split_first_chunk().ok_or_else(new_truncation_error)?;
    if u16::from_be_bytes(*length) != frame.len() as u16 {
        return Err(new_truncation_error());
    }
    let cells = CellSet::decode(frame).map_err(|_| new_truncation_error())?;
    Ok(cells.into_rows(&query.columns).pop())
}

/// The 500 of a failed scan has no body. A multiget names a missing table or a denied permission.
async fn find_permanent_cause(gateway: &Gateway) -> Option<RpcError> {
    let resource = format!("multiget/{FAMILY}?row=a&row=b");
    let request = GatewayRequest::new(Method::GET, &resource);
    let error = gateway.send(request).await.err()?;
    (error.is_final() && error.message.contains("Exception")).then_some(error)
}

/// Returns a prefix of the matching rows, which may include keys just outside `range`. Fewer than
/// `limit` rows do not prove the end of the range.
async fn fetch_page(
    gateway: &Gateway,
    query: &Query,
    range: &KeyRange,
    limit: usize,
) -> RpcResult<Vec<Row>> {
    let Some(resource) = format_resource(query, range, limit) else { return Ok(Vec::new()) };
    let response = gateway.send(GatewayRequest::new(Method::GET, &resource)).await?;
    let cells: CellSet =
        serde_json::from_slice(&response.body).map_err(|_| new_truncation_error())?;
    Ok(cells.into_rows(&query.columns))
}

/// Returns `None` for an empty `range`, which HBase would reject or take for a single row.
fn format_resource(query: &Query, range: &KeyRange, limit: usize) -> Option<String> {
    if !range.ends_after(&range.start) {
        return None;
    }
    let start = bounds::round_down(&range.start);
    let exact_start = (start.as_bytes() != range.start).then_some(&*range.start);
    let mut parameters = form_urlencoded::Serializer::new(String::new());
    parameters.append_pair("column", FAMILY);
    parameters.append_pair("limit", &limit.to_string());
    parameters.append_pair("startrow", &start);
    if let Some(end) = range.end.as_deref().and_then(bounds::round_up) {
        parameters.append_pair("endrow", &end);
    }
    parameters.append_pair("filter_b64", &filters::encode_scan_filter(query, exact_start, limit));
    Some(format!("*?{}", parameters.finish()))
}

pub fn new_truncation_error() -> RpcError {
    RpcErrorKind::Transient.with_message(
        "HBase returned a truncated read; check the logs of the gateway and the region servers",
    )
}
