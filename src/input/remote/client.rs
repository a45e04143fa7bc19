//! The asynchronous interface that each remote store implements, and the bridge to blocking code.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use tokio::runtime::Runtime;

use crate::error::{Error, InputProblem};
use crate::input::storage::backend::{DirectoryEntry, FileKind, RemoteAccess, Source};
use crate::net::retry::{RetryPolicy, RpcError, RpcErrorKind, RpcResult};

pub type ResponseBody = BoxStream<'static, RpcResult<Bytes>>;

/// One bucket or file system. A key is a path within it, without leading or trailing slashes.
#[async_trait]
pub trait RemoteClient: Send + Sync {
    /// The canonical `scheme://authority` of this bucket or file system.
    fn get_root_url(&self) -> &str;

    async fn get_file_kind(&self, key: &str) -> RpcResult<Option<FileKind>>;

    /// Returns the first page of a directory listing, or the page that `page_token` refers to.
    async fn list_page(&self, key: &str, page_token: Option<String>) -> RpcResult<ListingPage>;

    /// Returns the file's metadata. The caller fills in `path` and `access`.
    async fn inspect_file(&self, key: &str) -> RpcResult<Source>;

    /// Requests a non-empty `range`. Fails if the file is no longer the version in `source`.
    async fn fetch_range(
        &self,
        key: &str,
        source: &Source,
        range: Range<u64>,
    ) -> RpcResult<ResponseBody>;
}

pub struct ListingPage {
    /// Their paths are relative to the listed directory.
    pub entries: Vec<DirectoryEntry>,
    pub next_page_token: Option<String>,
}

/// The components of `scheme://authority/key`, without percent-decoding.
pub struct UrlParts<'a> {
    pub scheme: &'a str,
    /// The bucket or the host.
    pub authority: &'a str,
    pub key: &'a str,
}

impl<'a> UrlParts<'a> {
    pub fn parse(url: &'a Path) -> Self {
        let (scheme, rest) = url.to_str().and_then(|url| url.split_once("://")).unwrap_or_default();
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        Self { scheme, authority, key: key.trim_matches('/') }
    }
}

/// A private runtime, so that counting neither needs the caller's runtime nor blocks its I/O.
pub fn get_runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(Runtime::new);
    RUNTIME.as_ref().map_err(io::Error::other)
}

/// Blocks until `future` completes or the job is cancelled.
pub fn block_on<T, E>(
    access: &RemoteAccess,
    future: impl Future<Output = Result<T, E>>,
) -> io::Result<T>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let _context = get_runtime()?.enter();
    let cancellable = access.progress.cancellation_token().run_until_cancelled(future);
    match futures::executor::block_on(tokio::task::unconstrained(cancellable)) {
        Some(result) => result.map_err(io::Error::other),
        None => Err(io::Error::other(Error::Cancelled)),
    }
}

pub fn create_retry_policy(access: &RemoteAccess) -> RetryPolicy {
    RetryPolicy::new(access.timeout, &access.progress)
}

pub fn create_changed_error() -> RpcError {
    RpcErrorKind::Permanent.with_message(InputProblem::Changed.to_string())
}
