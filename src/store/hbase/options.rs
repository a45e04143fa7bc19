//! The options that locate a gateway.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The address of an HBase REST gateway, and how to authenticate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HBaseOptions {
    /// The base URL, which may have a path.
    pub url: String,
    /// A file whose one line is `user:password` or a bearer token. The default is
    /// `HBASE_REST_TOKEN`, or `HBASE_REST_USER` with `HBASE_REST_PASSWORD`.
    pub credentials_file: Option<PathBuf>,
    /// A PEM file with a private certificate authority to trust.
    pub ca_file: Option<PathBuf>,
}
