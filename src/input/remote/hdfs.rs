//! HDFS, without a JVM.

use std::io;
use std::ops::Range;
use std::path::Path;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use hadoop_native::config::Configuration;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, HdfsError};

use super::client::{ListingPage, RemoteClient, ResponseBody, create_changed_error};
use crate::error::format_with_causes;
use crate::input::storage::backend::{DirectoryEntry, FileKind, Source};
use crate::net::retry::{RpcError, RpcErrorKind, RpcResult};
use crate::net::{read_env_variable, redact};

/// The client fails over from an unresponsive node only after these timeouts, so they must be
/// shorter than those of the retry policy.
const CLIENT_TIMEOUTS: [(&str, &str); 4] = [
    ("dfs.client.socket-timeout", "10000"),
    ("ipc.client.connect.timeout", "3000"),
    ("ipc.client.rpc-timeout.ms", "10000"),
    ("dfs.client.failover.sleep.max.millis", "200"),
];

/// Where distribution packages install the configuration. Hadoop's commands read it by default.
const DEFAULT_CONFIG_DIRECTORY: &str = "/etc/hadoop/conf";
const DEFAULT_PORT: u16 = 8020;

pub struct HdfsClient {
    client: Client,
    root_url: String,
}

/// An empty `name_node` selects `fs.defaultFS`.
pub async fn connect(name_node: &str) -> io::Result<HdfsClient> {
    let directory = find_config_directory();
    let config = Configuration::new(Some(directory.clone()), None).map_err(|error| {
        io::Error::other(format!("Hadoop's configuration in {directory}: {error}"))
    })?;
    let url = resolve_name_node(name_node, &config);
    let mut builder = ClientBuilder::new().with_config(CLIENT_TIMEOUTS).with_config_dir(directory);
    if let Some(url) = &url {
        builder = builder.with_url(url);
    }
    let client = builder.build_async().await.map_err(|error| {
        let cause = classify_error(error).message;
        io::Error::other(format!("{cause}; give hdfs://HOST:PORT/PATH, or set HADOOP_CONF_DIR"))
    })?;
    let root_url = url.as_deref().unwrap_or("hdfs://").to_ascii_lowercase();
    Ok(HdfsClient { client, root_url })
}

fn find_config_directory() -> String {
    let below_home = read_env_variable("HADOOP_HOME").map(|home| format!("{home}/etc/hadoop"));
    let below_home = below_home.filter(|directory| Path::new(directory).exists());
    read_env_variable("HADOOP_CONF_DIR").or(below_home).unwrap_or(DEFAULT_CONFIG_DIRECTORY.into())
}

/// Adds a port to a plain host name, which the client would otherwise treat as a name service.
fn resolve_name_node(name_node: &str, config: &Configuration) -> Option<String> {
    let get_default = || config.get("fs.defaultFS")?.trim().strip_prefix("hdfs://");
    let host = if name_node.is_empty() { get_default()?.trim_end_matches('/') } else { name_node };
    let is_name_service = config.get(&format!("dfs.ha.namenodes.{host}")).is_some();
    if is_name_service || host.contains(':') {
        return Some(format!("hdfs://{host}"));
    }
    Some(match config.get(&format!("dfs.namenode.rpc-address.{host}")) {
        Some(federated_address) => format!("hdfs://{federated_address}"),
        None => format!("hdfs://{host}:{DEFAULT_PORT}"),
    })
}

impl HdfsClient {
    /// Whether a writer has started a block that the file's length does not include yet. The
    /// length then ends at a block boundary, possibly within a word.
    async fn has_unlisted_block(&self, key: &str, status: &FileStatus) -> RpcResult<bool> {
        let length = status.length as u64;
        let block_size = status.blocksize.unwrap_or(0);
        let replication = u64::from(status.replication.unwrap_or(0));
        // Two erasure-coded blocks consume the space of three, so they would be a false positive.
        let is_ambiguous = replication == 1 && length == 2 * block_size;
        if !length.is_multiple_of(block_size) || is_ambiguous {
            return Ok(false);
        }
        // A block that is being written consumes its full size.
        let summary = self.client.get_content_summary(&format!("/{key}")).await;
        Ok(summary.map_err(classify_error)?.space_consumed == (length + block_size) * replication)
    }
}

#[async_trait]
impl RemoteClient for HdfsClient {
    fn get_root_url(&self) -> &str {
        &self.root_url
    }

    async fn get_file_kind(&self, key: &str) -> RpcResult<Option<FileKind>> {
        match self.client.get_file_info(&format!("/{key}")).await {
            Err(HdfsError::FileNotFound(_)) => Ok(None),
            status => Ok(convert_status(&status.map_err(classify_error)?).kind),
        }
    }

    async fn list_page(&self, key: &str, _: Option<String>) -> RpcResult<ListingPage> {
        let statuses = self.client.list_status(&format!("/{key}"), false).await;
        let entries = statuses.map_err(classify_error)?.iter().map(convert_status).collect();
        Ok(ListingPage { entries, next_page_token: None })
    }

    async fn inspect_file(&self, key: &str) -> RpcResult<Source> {
        let status = self.client.get_file_info(&format!("/{key}")).await.map_err(classify_error)?;
        let DirectoryEntry { size, version, .. } = convert_status(&status);
        Ok(Source { size, version, ..Source::default() })
    }

    async fn fetch_range(
        &self,
        key: &str,
        source: &Source,
        range: Range<u64>,
    ) -> RpcResult<ResponseBody> {
        // The reader keeps the block list from when it was opened, so a later check has no race.
        let file = self.client.read(&format!("/{key}")).await.map_err(classify_error)?;
        let status = self.client.get_file_info(&format!("/{key}")).await.map_err(classify_error)?;
        if convert_status(&status).version != source.version {
            return Err(create_changed_error());
        }
        // The reader's length excludes a block that is being written.
        if (file.file_length() as u64) < range.end || self.has_unlisted_block(key, &status).await? {
            return Err(RpcErrorKind::Permanent.with_message(
                "the file is open for writing; count it after its writer has closed it",
            ));
        }
        let length = (range.end - range.start) as usize;
        Ok(file.read_range_stream(range.start as usize, length).map_err(classify_error).boxed())
    }
}

/// HDFS has no file versions, so the modification time serves as one.
fn convert_status(status: &FileStatus) -> DirectoryEntry {
    DirectoryEntry {
        path: status.path.rsplit('/').next().unwrap_or_default().into(),
        kind: Some(if status.isdir { FileKind::Directory } else { FileKind::File }),
        size: Some(status.length as u64),
        version: Some(status.modification_time.to_string()),
    }
}

fn classify_error(error: HdfsError) -> RpcError {
    let kind = match error {
        HdfsError::FileNotFound(_) => RpcErrorKind::NotFound,
        HdfsError::PermissionDenied(_)
        | HdfsError::SASLError(_)
        | HdfsError::GSSAPIError(..)
        | HdfsError::NoSASLMechanism => RpcErrorKind::Denied,
        HdfsError::InvalidPath(_)
        | HdfsError::InvalidArgument(_)
        | HdfsError::UnsupportedErasureCodingPolicy(_)
        | HdfsError::UnsupportedFeature(_) => RpcErrorKind::Permanent,
        _ => RpcErrorKind::Transient,
    };
    kind.with_message(format!("HDFS: {}", redact(&format_with_causes(&error), [])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_without_a_port_gets_the_default_port_unless_it_is_a_name_service() {
        let values = [("fs.defaultFS", "hdfs://master/"), ("dfs.ha.namenodes.pair", "a,b")];
        let values = values.map(|(name, value)| (name.into(), value.into()));
        let config = Configuration::new(Some("absent".into()), Some(values.into())).unwrap();
        let hosts = ["", "other", "other:9000", "pair"];
        assert_eq!(
            hosts.map(|host| resolve_name_node(host, &config).unwrap()),
            ["hdfs://master:8020", "hdfs://other:8020", "hdfs://other:9000", "hdfs://pair"]
        );
    }
}
