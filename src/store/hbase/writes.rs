//! Puts, deletes and conditional writes.

use base64::prelude::*;
use http::{Method, StatusCode};
use prost::Message;

use super::cells::{CellMessage, CellSet, RowMessage, qualify_column};
use super::gateway::{Gateway, GatewayRequest, PROTOBUF};
use crate::net::retry::RpcResult;
use crate::store::{CellMutation, CompareAndSwap, RowOutcome, Timestamp};

/// The gateway requires a row in the path of a put, but takes the keys from the body.
const PLACEHOLDER_ROW: &str = "batch";

/// Keeps the URL of a delete short.
const COLUMNS_PER_DELETE: usize = 16;

pub async fn put_rows(
    gateway: &Gateway,
    rows: &[&[CellMutation<'_>]],
    timestamp: Timestamp,
) -> RpcResult<()> {
    let build_cell = |mutation: &CellMutation| {
        // A cell with a future timestamp is overwritten at that timestamp, because a tombstone for
        // it would hide the new cell too.
        let version = mutation.replaces.unwrap_or(timestamp).max(timestamp);
        CellMessage::new(mutation.column, mutation.value.unwrap_or_default(), Some(version))
    };
    let build_row = |mutations: &&[CellMutation]| RowMessage {
        key: mutations[0].key.into(),
        cells: mutations.iter().map(build_cell).collect(),
    };
    send_put(gateway, PLACEHOLDER_ROW, rows.iter().map(build_row).collect(), &[200]).await?;
    Ok(())
}

/// Sends one request per row. After a failure, the remaining rows get the same error unsent.
pub async fn delete_rows(
    gateway: &Gateway,
    rows: &[&[CellMutation<'_>]],
    timestamp: Timestamp,
) -> Vec<RowOutcome> {
    let mut outcomes = Vec::with_capacity(rows.len());
    for mutations in rows {
        if let Err(error) = delete_columns(gateway, mutations, timestamp).await {
            outcomes.resize(rows.len(), Err(error.into()));
            break;
        }
        outcomes.push(Ok(()));
    }
    outcomes
}

async fn delete_columns(
    gateway: &Gateway,
    mutations: &[CellMutation<'_>],
    timestamp: Timestamp,
) -> RpcResult<()> {
    let key = BASE64_URL_SAFE_NO_PAD.encode(mutations[0].key);
    // Even base64 can spell a route, such as `schema`, unless a letter is escaped.
    let key = format!("%{:02X}{}", key.as_bytes()[0], &key[1..]);
    for mutations in mutations.chunks(COLUMNS_PER_DELETE) {
        let encode = |mutation: &CellMutation| {
            BASE64_URL_SAFE_NO_PAD.encode(qualify_column(mutation.column))
        };
        let columns: Vec<_> = mutations.iter().map(encode).collect();
        let resource = format!("{key}/{}/{timestamp}?e=b64", columns.join(","));
        gateway.send(GatewayRequest::new(Method::DELETE, &resource)).await?;
    }
    Ok(())
}

pub async fn compare_and_swap(gateway: &Gateway, swap: CompareAndSwap<'_>) -> RpcResult<bool> {
    let build_cell = |value| CellMessage::new(swap.column, value, None);
    let mut cells: Vec<_> = swap.new.map(build_cell).into_iter().collect();
    // The last cell is the expected value, where an empty value means no cell.
    cells.push(build_cell(swap.expected.unwrap_or_default()));
    let action = if swap.new.is_some() { "put" } else { "delete" };
    let resource = format!("{PLACEHOLDER_ROW}?check={action}");
    let rows = vec![RowMessage { key: swap.key.into(), cells }];
    Ok(send_put(gateway, &resource, rows, &[200, 304]).await?.is_success())
}

async fn send_put(
    gateway: &Gateway,
    resource: &str,
    rows: Vec<RowMessage>,
    expected_statuses: &[u16],
) -> RpcResult<StatusCode> {
    let body = CellSet { rows }.encode_to_vec();
    let request = GatewayRequest {
        method: Method::PUT,
        resource,
        content_type: PROTOBUF,
        body,
        expected_statuses,
    };
    Ok(gateway.send(request).await?.status)
}
