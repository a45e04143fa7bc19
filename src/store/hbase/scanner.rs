//! The gateway's stateful scanner.
//!
//! It is over ten times faster than the stateless scan, but reports a failure behind the gateway
//! as the end of the table, and skips a page if a proxy repeats a request. So a single-row scan
//! verifies the start of each page and the end of the range.

use base64::prelude::*;
use futures::{StreamExt, stream};
use http::Method;
use prost::Message;
use serde_json::json;

use super::cells::CellSet;
use super::filters;
use super::gateway::{Gateway, GatewayRequest, PROTOBUF};
use super::stateless::{fetch_first_row, new_truncation_error};
use crate::key_range::{KeyRange, get_successor};
use crate::net::retry::{RpcErrorKind, RpcResult};
use crate::store::{ColumnSelector, FAMILY, KeySet, Query, Row, RowStream};

const PAGE_ROWS: usize = 2000;

pub struct Scanner {
    gateway: Gateway,
    resource: String,
    query: Query,
    remaining_range: KeyRange,
    /// The gateway's scanner returns every row, even one without any of the query's columns.
    returns_every_row: bool,
    /// A page was short. The scanner has ended or failed, and is not read again.
    is_exhausted: bool,
}

impl Scanner {
    pub async fn open(
        gateway: &Gateway,
        columns: &[ColumnSelector],
        range: &KeyRange,
    ) -> RpcResult<Self> {
        let encode = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
        let scan = json!({
            "startRow": encode(&range.start),
            "endRow": encode(range.end.as_deref().unwrap_or_default()),
            "column": [encode(FAMILY.as_bytes())],
            "filter": filters::encode_scanner_filter(columns),
            "maxVersions": 1,
            "caching": PAGE_ROWS,
            "cacheBlocks": false,
        });
        let request = GatewayRequest {
            body: scan.to_string().into(),
            expected_statuses: &[201],
            ..GatewayRequest::new(Method::PUT, "scanner")
        };
        let response = gateway.send(request).await?;

        // Only the id is usable: behind a proxy, the rest of the URL names an unreachable host.
        let id = response.location.as_deref().and_then(|url| url.rsplit('/').next()).unwrap_or("");
        if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let message = "HBase returned no scanner id in the Location header";
            return Err(RpcErrorKind::Permanent.with_message(message));
        }
        Ok(Self {
            gateway: gateway.clone(),
            resource: format!("scanner/{id}"),
            query: Query::new(KeySet::Range(range.clone()), columns.into()),
            remaining_range: range.clone(),
            returns_every_row: false,
            is_exhausted: false,
        })
    }

    pub fn into_stream(self) -> RowStream {
        let pages = stream::try_unfold(self, async |mut scanner| {
            Ok(scanner.fetch_verified_page().await?.map(|rows| (rows, scanner)))
        });
        pages.boxed()
    }

    async fn fetch_verified_page(&mut self) -> RpcResult<Option<Vec<Row>>> {
        let first_row = fetch_first_row(&self.gateway, &self.query, &self.remaining_range);
        let (rows, first_row) = tokio::try_join!(self.fetch_page(), first_row)?;
        let skipped_row =
            first_row.filter(|expected| rows.first().is_none_or(|row| expected.key < row.key));
        if let Some(skipped_row) = skipped_row {
            if self.returns_every_row || !skipped_row.cells.is_empty() {
                return Err(new_truncation_error());
            }
            self.reopen_for_every_row().await?;
            // Yielding an empty page here would count as progress, and reset the caller's timeout.
            return Box::pin(self.fetch_verified_page()).await;
        }
        let Some(last) = rows.last() else { return Ok(None) };
        self.remaining_range.start = get_successor(&last.key);
        self.is_exhausted = rows.len() < PAGE_ROWS;
        Ok(Some(rows))
    }

    /// On a gateway without `filter_b64`, the verifying scan returns rows that do not match. It
    /// can then only be compared with a scanner that returns them too.
    async fn reopen_for_every_row(&mut self) -> RpcResult<()> {
        let columns = [&self.query.columns[..], &[ColumnSelector::first_in_row()]].concat();
        let mut scanner = Self::open(&self.gateway, &columns, &self.remaining_range).await?;
        scanner.query = self.query.clone();
        scanner.returns_every_row = true;
        *self = scanner;
        Ok(())
    }

    async fn fetch_page(&self) -> RpcResult<Vec<Row>> {
        if self.is_exhausted {
            return Ok(Vec::new());
        }
        // With no limit on cells, a page never ends within a row.
        let resource = format!("{}?n={PAGE_ROWS}&c={}", self.resource, i32::MAX);
        let request = GatewayRequest {
            content_type: PROTOBUF,
            expected_statuses: &[200, 204, 404, 410],
            ..GatewayRequest::new(Method::GET, &resource)
        };
        let response = self.gateway.send(request).await?;
        if !response.status.is_success() {
            return Err(RpcErrorKind::Transient.with_message(
                "the HBase gateway lost a scanner; it needs sticky routing behind a load balancer",
            ));
        }
        let cells = CellSet::decode(response.body).map_err(|_| new_truncation_error())?;
        Ok(cells.into_rows(&self.query.columns))
    }
}

impl Drop for Scanner {
    /// The gateway expires idle scanners, so a failure to close one is harmless.
    fn drop(&mut self) {
        let gateway = self.gateway.clone();
        let resource = std::mem::take(&mut self.resource);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                gateway.send(GatewayRequest::new(Method::DELETE, &resource)).await
            });
        }
    }
}
