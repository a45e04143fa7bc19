//! Apache HBase, through its REST gateway.

mod bounds;
mod cells;
mod credentials;
mod filters;
mod gateway;
mod large_values;
mod multiget;
mod options;
mod scanner;
mod stateless;
mod writes;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::*;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{
    CellMutation, ColumnSelector, CompareAndSwap, FAMILY, KeySet, Query, RowOutcome, RowStream,
    Schema, Store, StoreCapabilities, Timestamp,
};
use crate::error::{Error, Result};
use crate::key_range::KeyRange;
use crate::net::permit::WritePermit;
use crate::net::retry::{RpcErrorKind, RpcResult};
use gateway::{Gateway, GatewayRequest};
use large_values::fetch_large_values;
use multiget::Multiget;
pub use options::HBaseOptions;
use scanner::Scanner;
use stateless::StatelessScan;

/// Above this limit, an unfiltered scanner is faster than a stateless scan with `min_value`.
const MAX_STATELESS_FILTERED_ROWS: usize = 10_000;

pub struct HBase {
    table: String,
    gateway: Gateway,
    multiget: Arc<Multiget>,
}

impl HBase {
    pub fn new(options: &HBaseOptions, table: &str) -> Result<Self> {
        let gateway = Gateway::new(options, &format_path_segment(table)?)?;
        Ok(Self { table: table.into(), gateway, multiget: Arc::default() })
    }

    async fn fetch_descriptor_schema(&self) -> RpcResult<Schema> {
        let request = GatewayRequest {
            expected_statuses: &[200, 403, 404],
            ..GatewayRequest::new(Method::GET, "schema")
        };
        let response = self.gateway.send(request).await?;
        if response.status == StatusCode::FORBIDDEN {
            // A user with only `RW` cannot see the schema. A missing table then fails the scan.
            return Ok(Schema::Ready { max_age: None });
        }
        if response.body.starts_with(b"Not found") {
            return Ok(Schema::NoTable);
        }
        let schema: Option<Value> = serde_json::from_slice(&response.body).ok();
        let Some(families) = schema.as_ref().and_then(|schema| schema["ColumnSchema"].as_array())
        else {
            let url = &self.gateway.url;
            let message = format!("{url} is not an HBase REST gateway; check its path");
            return Err(RpcErrorKind::Permanent.with_message(message));
        };
        Ok(match families.iter().find(|family| family["name"] == FAMILY) {
            Some(family) => Schema::Ready { max_age: get_max_age(family) },
            None => Schema::NoFamily,
        })
    }

    async fn scan_range(&self, query: &Query, range: &KeyRange) -> RpcResult<RowStream> {
        // A scanner takes three requests, and no `min_value`; extra rows are never wrong.
        let max_stateless_rows = match query.min_value {
            Some(_) => MAX_STATELESS_FILTERED_ROWS,
            None => stateless::PAGE_ROWS,
        };
        let pages = if query.limit.is_some_and(|limit| limit <= max_stateless_rows) {
            StatelessScan::new(&self.gateway, query, range).into_stream()
        } else {
            Scanner::open(&self.gateway, &query.columns, range).await?.into_stream()
        };
        Ok(fetch_large_values(&self.gateway, &query.columns, pages))
    }
}

/// Validates the name `table`, and qualifies it if it collides with a route of the gateway.
fn format_path_segment(table: &str) -> Result<String> {
    let is_valid_name = |name: &str, punctuation: &str| {
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || punctuation.contains(character);
        !name.is_empty() && !name.starts_with(['-', '.']) && name.chars().all(is_allowed)
    };
    let (namespace, name) = table.split_once(':').unwrap_or(("default", table));
    if !is_valid_name(namespace, "_") || !is_valid_name(name, "_-.") {
        let problem = format!(
            "{table:?} is not an HBase table name; use NAME or NAMESPACE:NAME, of letters, digits and -_."
        );
        return Err(Error::setting("table", problem));
    }
    let is_route = ["namespaces", "status", "version"].contains(&table);
    Ok(if is_route { format!("{namespace}:{name}") } else { table.into() })
}

/// Returns the age at which `family` expires the newest cell of a column, if it does.
fn get_max_age(family: &Value) -> Option<Duration> {
    let get_integer =
        |name: &str| family[name].as_str().and_then(|value| value.parse::<i32>().ok());
    let seconds = get_integer("TTL").filter(|&seconds| seconds < i32::MAX)?;
    let keeps_newest = get_integer("MIN_VERSIONS").unwrap_or(0) > 0;
    (!keeps_newest).then(|| Duration::from_secs(seconds.unsigned_abs().into()))
}

impl fmt::Display for HBase {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "table {} on HBase at {}", self.table, self.gateway.url)
    }
}

#[async_trait]
impl Store for HBase {
    fn capabilities(&self) -> StoreCapabilities {
        StoreCapabilities {
            rows_per_write: 5000,
            rows_per_delete: 50,
            requests_in_flight: 8,
            // The keys go in the URL, which proxies limit to 8 KiB.
            key_bytes_per_read: 5 << 10,
            rows_scanned_per_lookup: 4,
            connect_timeout: Duration::from_secs(5),
            has_tombstones: true,
        }
    }

    fn get_unreachable_hint(&self) -> String {
        "Check the URL, or start the gateway with: hbase rest start".into()
    }

    fn with_write_permit(&self, permit: &WritePermit) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(Self {
            table: self.table.clone(),
            gateway: self.gateway.with_write_permit(permit),
            multiget: self.multiget.clone(),
        }))
    }

    async fn fetch_schema(&self) -> RpcResult<Schema> {
        let schema = self.fetch_descriptor_schema().await?;
        let columns = [ColumnSelector::only(b"\0")];
        match Scanner::open(&self.gateway, &columns, &KeyRange::from_key(b"\0")).await {
            Ok(_) => Ok(schema),
            Err(error) if error.kind == RpcErrorKind::NotFound && !schema.is_ready() => Ok(schema),
            Err(mut error) => {
                if error.is_final() {
                    error.message += "\nThe gateway must allow scans: without them, stale counts cannot be found.";
                }
                Err(error)
            }
        }
    }

    async fn check_can_delete(&self) -> RpcResult<()> {
        if self.multiget.probe_base64_keys(&self.gateway).await? != Some(false) {
            return Ok(());
        }
        Err(RpcErrorKind::Permanent.with_message(
            "this command must delete cells, which needs a REST gateway that accepts base64 keys \
             (HBase 2.4.18, 2.5.9, 2.6 or later); nothing was changed, so upgrade the gateway or \
             count into a new table",
        ))
    }

    /// POST adds our family and keeps the others, which PUT would drop.
    async fn create(&self, _: Schema, _splits: &[Vec<u8>]) -> RpcResult<bool> {
        // If another client has created the table, the POST would take it offline needlessly.
        if self.fetch_schema().await?.is_ready() {
            return Ok(false);
        }
        let family = json!({"name": FAMILY, "VERSIONS": "1"});
        let request = GatewayRequest {
            body: json!({"name": self.table, "ColumnSchema": [family]}).to_string().into(),
            expected_statuses: &[200, 201, 304],
            ..GatewayRequest::new(Method::POST, "schema")
        };
        Ok(self.gateway.send(request).await?.status.is_success())
    }

    /// Returns the regions' start keys. A missing or partial list only reduces parallelism.
    async fn sample_keys(&self) -> RpcResult<Vec<Vec<u8>>> {
        let request = GatewayRequest {
            expected_statuses: &[200, 403],
            ..GatewayRequest::new(Method::GET, "regions")
        };
        let response = self.gateway.send(request).await?;
        let regions: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let decode_start_key =
            |region: &Value| BASE64_STANDARD.decode(region["startKey"].as_str()?).ok();
        Ok(regions["Region"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(decode_start_key)
            .collect())
    }

    async fn read(&self, query: &Query) -> RpcResult<RowStream> {
        match &query.keys {
            KeySet::Range(range) => self.scan_range(query, range).await,
            KeySet::Listed(keys) => {
                self.multiget.fetch_rows(&self.gateway, &query.columns, keys).await
            }
        }
    }

    async fn write(
        &self,
        rows: &[&[CellMutation]],
        timestamp: Timestamp,
    ) -> RpcResult<Vec<RowOutcome>> {
        if rows.iter().any(|mutations| mutations[0].value.is_none()) {
            return Ok(writes::delete_rows(&self.gateway, rows, timestamp).await);
        }
        writes::put_rows(&self.gateway, rows, timestamp).await?;
        Ok(vec![Ok(()); rows.len()])
    }

    async fn compare_and_swap(&self, swap: CompareAndSwap<'_>) -> RpcResult<bool> {
        writes::compare_and_swap(&self.gateway, swap).await
    }
}
