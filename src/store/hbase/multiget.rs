//! Reads rows by key.
//!
//! A multiget omits absent rows, so it proves absence only under two conditions:
//! - The response is complete. The last requested key is a sentinel, a row that is known to exist.
//! - The gateway reports a failed get. That of HBase 2.6.0 omits the row instead.
//!
//! Any key that a multiget leaves unproven is read with a single-row scan.

use std::sync::{Arc, Mutex};

use base64::prelude::*;
use bstr::ByteSlice;
use futures::{StreamExt, stream};
use http::{Method, StatusCode};
use prost::Message;
use tokio::sync::OnceCell;

use super::cells::CellSet;
use super::filters;
use super::gateway::{Gateway, GatewayRequest, PROTOBUF};
use super::stateless::{fetch_first_row, fetch_row, new_truncation_error};
use crate::key_range::KeyRange;
use crate::net::retry::RpcResult;
use crate::parallel::lock;
use crate::store::{ColumnSelector, FAMILY, KeySet, Query, Row, RowStream};

/// Fewer keys than this take fewer requests as single-row scans than probing for multiget does.
const MIN_KEYS_TO_PROBE: usize = 4;

/// What is known of the gateway's multiget endpoint.
#[derive(Default)]
pub struct Multiget {
    /// Set once the gateway has returned this cell for a base64 key.
    sentinel: Mutex<Option<Sentinel>>,
    reports_errors: OnceCell<bool>,
}

#[derive(Clone)]
struct Sentinel {
    key: Vec<u8>,
    column: Vec<u8>,
}

impl Multiget {
    /// Streams the rows that exist at `keys`, in key order.
    pub async fn fetch_rows(
        &self,
        gateway: &Gateway,
        columns: &[ColumnSelector],
        keys: &[Vec<u8>],
    ) -> RpcResult<RowStream> {
        if keys.len() >= MIN_KEYS_TO_PROBE && self.probe_base64_keys(gateway).await?.is_none() {
            return Ok(stream::empty().boxed());
        }
        let mut known_rows = Vec::new();
        let sentinel = lock(&self.sentinel).clone();
        if let Some(sentinel) = sentinel.filter(|_| keys.len() > 1) {
            match fetch_with_sentinel(gateway, columns, keys, &sentinel).await? {
                Some(rows) => {
                    if rows.len() == keys.len() || self.probe_error_reporting(gateway).await? {
                        return Ok(stream::iter([Ok(rows)]).boxed());
                    }
                    known_rows = rows;
                }
                // The response was truncated, or the sentinel has been deleted.
                None => *lock(&self.sentinel) = None,
            }
        }
        Ok(scan_missing_rows(gateway, columns, keys, known_rows))
    }

    /// Returns whether the gateway decodes base64 keys, or `None` if the table is empty.
    ///
    /// A gateway before 2.4.18 or 2.5.9 takes the base64 text for the key and finds no row, so
    /// only a row that exists can tell. If that row is deleted meanwhile, the result is false.
    pub async fn probe_base64_keys(&self, gateway: &Gateway) -> RpcResult<Option<bool>> {
        if lock(&self.sentinel).is_some() {
            return Ok(Some(true));
        }
        let range = KeyRange::default();
        let query = Query::new(KeySet::Range(range.clone()), vec![ColumnSelector::first_in_row()]);
        let Some(row) = fetch_first_row(gateway, &query, &range).await? else { return Ok(None) };
        let Some(cell) = row.cells.into_iter().next() else { return Ok(Some(false)) };
        let sentinel = Sentinel { key: row.key, column: cell.column };
        let is_found = fetch_with_sentinel(gateway, &[], &[], &sentinel).await?.is_some();
        *lock(&self.sentinel) = is_found.then_some(sentinel);
        Ok(Some(is_found))
    }

    /// Returns whether a multiget fails when its gets do, by asking for a missing column family.
    async fn probe_error_reporting(&self, gateway: &Gateway) -> RpcResult<bool> {
        let probe = async || {
            let resource = "multiget/wordcount-bigtable-probe?row=a&row=b";
            let request = GatewayRequest {
                expected_statuses: &[200, 403, 404],
                ..GatewayRequest::new(Method::GET, resource)
            };
            Ok(gateway.send(request).await?.body.contains_str("NoSuchColumnFamilyException"))
        };
        self.reports_errors.get_or_try_init(probe).await.copied()
    }
}

/// Streams one row per key, from `known_rows` or else from a single-row scan. An absent row has no
/// cells, so that a retry resumes after it.
fn scan_missing_rows(
    gateway: &Gateway,
    columns: &[ColumnSelector],
    keys: &[Vec<u8>],
    known_rows: Vec<Row>,
) -> RowStream {
    let request = Arc::new((gateway.clone(), columns.to_vec()));
    let mut known_rows = known_rows.into_iter().peekable();
    let rows = stream::iter(keys.to_vec()).then(move |key| {
        let known_row = known_rows.next_if(|row| row.key == key);
        let request = request.clone();
        async move {
            let (gateway, columns) = &*request;
            let row = match known_row {
                Some(row) => row,
                None => fetch_row(gateway, columns, key).await?,
            };
            Ok(vec![row])
        }
    });
    rows.boxed()
}

/// Sends one multiget. Returns `None` unless the response ends with the `sentinel`.
async fn fetch_with_sentinel(
    gateway: &Gateway,
    columns: &[ColumnSelector],
    keys: &[Vec<u8>],
    sentinel: &Sentinel,
) -> RpcResult<Option<Vec<Row>>> {
    let mut requested_columns = filters::keep_large_values(columns);
    if !columns.iter().any(|selector| selector.contains(&sentinel.column) && !selector.first_only) {
        requested_columns.push(ColumnSelector::only(&sentinel.column));
    }
    let filter = filters::encode_multiget_filter(&requested_columns);
    let mut resource = format!("multiget/{FAMILY}?e=b64&v=1&filter_b64={filter}");
    for key in keys.iter().chain([&sentinel.key]) {
        resource += "&row=";
        BASE64_URL_SAFE_NO_PAD.encode_string(key, &mut resource);
    }
    let request = GatewayRequest {
        content_type: PROTOBUF,
        expected_statuses: &[200, 404],
        ..GatewayRequest::new(Method::GET, &resource)
    };
    let response = gateway.send(request).await?;
    if response.body.starts_with(b"No rows found") {
        return Ok(None);
    }
    if response.status != StatusCode::OK {
        return Err(gateway.classify_response(&response));
    }
    let cells = CellSet::decode(response.body).map_err(|_| new_truncation_error())?;
    let mut rows = cells.into_rows(columns);
    let ends_with_sentinel = rows.pop().is_some_and(|row| row.key == sentinel.key);
    // If `keys` has the sentinel's key too, the response must have that row twice.
    let has_both_copies =
        !keys.contains(&sentinel.key) || rows.iter().any(|row| row.key == sentinel.key);
    Ok((ends_with_sentinel && has_both_copies).then_some(rows))
}
