//! Bigtable and its emulator, over gRPC.

mod admin;
mod connection;
mod data;
mod filters;
mod instance;
mod mutations;
mod rows;
mod settings;
mod status;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;

use super::{
    CellMutation, CompareAndSwap, Query, RateLimitHint, RowOutcome, RowStream, Schema, Store,
    StoreCapabilities, Timestamp,
};
use crate::error::{Error, Result};
use crate::net::permit::WritePermit;
use crate::net::retry::RpcResult;
use crate::parallel::lock;
use connection::{BULK_CHANNELS, Connection};
pub use settings::BigtableOptions;
use settings::ResolvedOptions;

#[derive(Clone)]
pub struct Bigtable {
    project: String,
    instance: String,
    table: String,
    table_path: String,
    app_profile: String,
    /// Sent as the gRPC deadline, so that the server drops a write that the client has abandoned.
    write_timeout: Duration,
    connection: Arc<Connection>,
    rate_limit_hint: Arc<Mutex<Option<RateLimitHint>>>,
}

impl Bigtable {
    pub async fn new(
        options: &mut BigtableOptions,
        table: &str,
        write_timeout: Duration,
    ) -> Result<Self> {
        validate_table_name(table)?;
        let ResolvedOptions { project, instance, endpoints } =
            ResolvedOptions::resolve(options).await?;
        Ok(Self {
            table: table.into(),
            table_path: format!("projects/{project}/instances/{instance}/tables/{table}"),
            project,
            instance,
            app_profile: options.app_profile.clone().unwrap_or_default(),
            write_timeout,
            connection: Connection::new(endpoints, None)?.into(),
            rate_limit_hint: Arc::default(),
        })
    }

    fn format_instance_path(&self) -> String {
        format!("projects/{}/instances/{}", self.project, self.instance)
    }

    fn format_cbt_command(&self) -> String {
        format!("cbt -project {} -instance {}", self.project, self.instance)
    }
}

fn validate_table_name(name: &str) -> Result<()> {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    let has_valid_start = !name.starts_with(['-', '.']);
    if (1..=50).contains(&name.len()) && has_valid_start && name.chars().all(is_allowed) {
        return Ok(());
    }
    let message = format!(
        "{name:?} is not a Bigtable table name; use up to 50 letters, digits and -_. and start with neither - nor ."
    );
    Err(Error::setting("table", message))
}

impl fmt::Display for Bigtable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { project, instance, table, .. } = self;
        let service = if self.connection.is_emulator() {
            "the Bigtable emulator"
        } else {
            "the real Bigtable service"
        };
        write!(
            formatter,
            "table {table} on {service} at {} (project {project}, instance {instance})",
            self.connection.get_address()
        )
    }
}

#[async_trait]
impl Store for Bigtable {
    fn capabilities(&self) -> StoreCapabilities {
        StoreCapabilities {
            rows_per_write: 10_000,
            rows_per_delete: 1000,
            requests_in_flight: BULK_CHANNELS,
            // A request may have 512 KiB, but the server reads its keys sequentially.
            key_bytes_per_read: 64 << 10,
            rows_scanned_per_lookup: if self.connection.is_emulator() { 1 } else { 4 },
            connect_timeout: Duration::from_secs(if self.connection.is_emulator() {
                2
            } else {
                10
            }),
            has_tombstones: false,
        }
    }

    fn get_unreachable_hint(&self) -> String {
        if !self.connection.is_emulator() {
            return "Check the network and the endpoint.".into();
        }
        format!(
            "Start the emulator in another terminal, or unset BIGTABLE_EMULATOR_HOST to use the real service:\n  \
             gcloud beta emulators bigtable start --host-port={}",
            self.connection.get_address()
        )
    }

    fn get_read_command(&self) -> Option<String> {
        Some(format!("{} read {}", self.format_cbt_command(), self.table))
    }

    fn with_write_permit(&self, permit: &WritePermit) -> Result<Arc<dyn Store>> {
        let connection = Connection::new(self.connection.endpoints.clone(), Some(permit))?;
        Ok(Arc::new(Self { connection: connection.into(), ..self.clone() }))
    }

    async fn fetch_schema(&self) -> RpcResult<Schema> {
        let (schema, profile_check) =
            tokio::join!(self.read_schema(), self.check_profile_reads_recent_writes());
        // The schema's error comes first, as it names a missing instance.
        let schema = schema?;
        profile_check.map(|()| schema)
    }

    async fn check_can_create(&self, schema: Schema) -> RpcResult<()> {
        // The emulator has neither permissions nor app profiles.
        if self.connection.is_emulator() {
            return Ok(());
        }
        tokio::try_join!(self.check_create_permission(schema), self.check_profile_allows_writes())
            .map(drop)
    }

    async fn create(&self, schema: Schema, splits: &[Vec<u8>]) -> RpcResult<bool> {
        match schema {
            Schema::NoTable => self.create_table(splits).await,
            _ => self.create_family().await,
        }
    }

    async fn sample_keys(&self) -> RpcResult<Vec<Vec<u8>>> {
        self.sample_row_keys().await
    }

    async fn read(&self, query: &Query) -> RpcResult<RowStream> {
        self.read_rows(query).await
    }

    async fn write(
        &self,
        rows: &[&[CellMutation]],
        timestamp: Timestamp,
    ) -> RpcResult<Vec<RowOutcome>> {
        self.mutate_rows(rows, timestamp).await
    }

    fn take_rate_limit_hint(&self) -> Option<RateLimitHint> {
        lock(&self.rate_limit_hint).take()
    }

    async fn compare_and_swap(&self, swap: CompareAndSwap<'_>) -> RpcResult<bool> {
        match self.check_and_mutate_row(swap).await {
            Err(error) if error.setting == Some("app_profile") => {
                Err(self.append_profile_hint(error).await)
            }
            outcome => outcome,
        }
    }
}
