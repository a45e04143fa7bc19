//! Fetches the values that range reads leave out.
//!
//! The gateway limits a page by rows and builds it in memory, so a page of 1 MB cells would take
//! gigabytes. Filters therefore strip the values of columns with `has_large_values`, and each row
//! that has such a cell is read again, whole, by a request of its own.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::gateway::Gateway;
use super::stateless::fetch_row;
use crate::net::retry::RpcResult;
use crate::store::{ColumnSelector, Row, RowStream};

const MAX_CONCURRENT_FETCHES: usize = 4;

struct LargeValueFetcher {
    gateway: Gateway,
    columns: Vec<ColumnSelector>,
}

/// Replaces each row of `pages` that has a stripped value with the complete row.
pub fn fetch_large_values(
    gateway: &Gateway,
    columns: &[ColumnSelector],
    pages: RowStream,
) -> RowStream {
    let fetcher = Arc::new(LargeValueFetcher { gateway: gateway.clone(), columns: columns.into() });
    pages.map_ok(move |rows| fetcher.clone().complete_page(rows)).try_flatten().boxed()
}

impl LargeValueFetcher {
    fn complete_page(self: Arc<Self>, rows: Vec<Row>) -> RowStream {
        if !rows.iter().any(|row| self.has_stripped_value(row)) {
            return stream::iter([Ok(rows)]).boxed();
        }
        let fetches = stream::iter(rows).map(move |row| self.clone().complete_row(row));
        fetches.buffered(MAX_CONCURRENT_FETCHES).map_ok(|row| vec![row]).boxed()
    }

    async fn complete_row(self: Arc<Self>, row: Row) -> RpcResult<Row> {
        if !self.has_stripped_value(&row) {
            return Ok(row);
        }
        fetch_row(&self.gateway, &self.columns, row.key).await
    }

    fn has_stripped_value(&self, row: &Row) -> bool {
        let mut selectors = self.columns.iter().filter(|selector| selector.has_large_values);
        selectors.any(|selector| {
            row.cells.iter().any(|cell| cell.value.is_empty() && selector.contains(&cell.column))
        })
    }
}
