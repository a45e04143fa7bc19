//! A table's address, timeouts and rate limit.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, validate_duration};
use crate::net::retry::RetryPolicy;
use crate::progress::DEFAULT_TIMEOUT;
use crate::store::Store;
#[cfg(feature = "bigtable")]
use crate::store::bigtable::{Bigtable, BigtableOptions};
#[cfg(feature = "hbase")]
use crate::store::hbase::{HBase, HBaseOptions};

/// The kind of server that holds a table, and where it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Server {
    /// Bigtable or its emulator.
    #[cfg(feature = "bigtable")]
    Bigtable(BigtableOptions),
    /// HBase, through its REST gateway.
    #[cfg(feature = "hbase")]
    HBase(HBaseOptions),
}

/// A table's address, timeouts and rate limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableOptions {
    /// The table's name. On HBase it may be `namespace:table`.
    pub name: String,
    /// Where it is.
    pub server: Server,
    /// How long to keep retrying without progress, and how long a read waits for a writer. One
    /// request may take a quarter of it.
    pub timeout: Duration,
    /// The duration of a writer's lease, for which others wait if it dies.
    pub lease: Duration,
    /// A limit for tables that serve live traffic.
    pub max_rows_per_second: Option<f64>,
}

impl TableOptions {
    /// The Bigtable table of this name, wherever the environment and `~/.cbtrc` point.
    #[cfg(feature = "bigtable")]
    pub fn new(name: impl Into<String>) -> Self {
        Self::on(Server::Bigtable(BigtableOptions::default()), name)
    }

    /// The table of this name on `server`.
    pub fn on(server: Server, name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            server,
            timeout: DEFAULT_TIMEOUT,
            lease: Duration::from_secs(15),
            max_rows_per_second: None,
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        validate_duration("timeout", self.timeout)?;
        validate_duration("lease", self.lease)?;
        let is_invalid = |rate: &f64| !(0.001..f64::INFINITY).contains(rate);
        if let Some(rate) = self.max_rows_per_second.filter(is_invalid) {
            let problem = format!("must be at least 0.001, got {rate}");
            return Err(Error::setting("max_rows_per_second", problem));
        }
        Ok(())
    }

    /// Also fills in the defaults, so that another machine finds the same table.
    #[cfg_attr(not(feature = "bigtable"), expect(unused_variables))]
    pub(super) async fn open_store(&mut self, retry: &RetryPolicy) -> Result<Arc<dyn Store>> {
        Ok(match &mut self.server {
            #[cfg(feature = "bigtable")]
            Server::Bigtable(server) => {
                Arc::new(Bigtable::new(server, &self.name, retry.attempt_timeout).await?)
            }
            #[cfg(feature = "hbase")]
            Server::HBase(server) => Arc::new(HBase::new(server, &self.name)?),
        })
    }
}
