//! Listing and reading a bucket of Google Cloud Storage or Amazon S3.

use std::io;
use std::ops::Range;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{Attribute, GetOptions, GetResult, ObjectMeta, ObjectStore, RetryConfig};

use super::client::{ListingPage, RemoteClient, ResponseBody, create_changed_error};
use crate::error::format_with_causes;
use crate::input::glob::is_glob;
use crate::input::storage::backend::{DirectoryEntry, FileKind, Source};
use crate::net::retry::{RpcError, RpcErrorKind, RpcResult};
use crate::net::{read_env_variable, redact};

pub trait ListableObjectStore: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> ListableObjectStore for T {}

pub struct BucketClient {
    pub store: Box<dyn ListableObjectStore>,
    pub root_url: String,
    /// Whether the precondition of a request is a generation, as on Cloud Storage, or an ETag.
    /// S3's version IDs would need an additional permission.
    pub has_generations: bool,
    /// How to provide credentials, if requests are sent without any.
    pub login_advice: Option<&'static str>,
}

/// Disables the library's retries, since `RetryPolicy` handles retries and timeouts.
pub fn disable_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

impl BucketClient {
    fn convert_error(&self, error: object_store::Error) -> RpcError {
        let mut error = classify_error(error);
        let is_auth_error =
            matches!(error.kind, RpcErrorKind::Denied | RpcErrorKind::Unauthenticated);
        if let Some(advice) = self.login_advice.filter(|_| is_auth_error) {
            error.message += &format!("; no credentials were sent: {advice}");
        }
        error
    }

    async fn get_object(&self, key: &str, options: GetOptions) -> RpcResult<GetResult> {
        let result = self.store.get_opts(&parse_key(key)?, options).await;
        result.map_err(|error| self.convert_error(error))
    }

    async fn head_object(&self, key: &str) -> RpcResult<GetResult> {
        self.get_object(key, GetOptions { head: true, ..GetOptions::default() }).await
    }

    async fn has_objects_below(&self, key: &str) -> RpcResult<bool> {
        let first_object = self.store.list(Some(&parse_key(key)?)).try_next().await;
        Ok(first_object.map_err(|error| self.convert_error(error))?.is_some())
    }

    fn get_precondition(&self, object: &ObjectMeta) -> Option<String> {
        if self.has_generations { object.version.clone() } else { object.e_tag.clone() }
    }

    fn is_listed_version(&self, object: &ObjectMeta, source: &Source) -> bool {
        let is_same_version = match (&source.precondition, &source.version) {
            (Some(_), _) => self.get_precondition(object) == source.precondition,
            (None, Some(_)) => parse_etag(object) == source.version,
            (None, None) => true,
        };
        is_same_version && Some(object.size) == source.size
    }
}

#[async_trait]
impl RemoteClient for BucketClient {
    fn get_root_url(&self) -> &str {
        &self.root_url
    }

    async fn get_file_kind(&self, key: &str) -> RpcResult<Option<FileKind>> {
        if key.is_empty() {
            return self.has_objects_below(key).await.map(|_| Some(FileKind::Directory));
        }
        // A policy may allow reading objects but not listing, or a prefix but not its own name.
        let (object, is_prefix) = tokio::join!(self.head_object(key), self.has_objects_below(key));
        match (object.map(|object| object.meta.size), is_prefix) {
            (Err(error), _) | (_, Err(error)) if !error.is_final() => Err(error),
            (Ok(1..), Ok(true)) => Err(RpcErrorKind::Permanent.with_message(
                "both an object and a directory have this name; \
                 rename one, or count their parent directory",
            )),
            (_, Ok(true)) => Ok(Some(FileKind::Directory)),
            (Ok(_), Err(error)) if error.kind != RpcErrorKind::Denied => Err(error),
            (Ok(_), _) => Ok(Some(FileKind::File)),
            (Err(error), _) if error.kind != RpcErrorKind::NotFound && !is_glob(key) => Err(error),
            (Err(_), is_prefix) => is_prefix.map(|_| None),
        }
    }

    async fn list_page(&self, key: &str, page_token: Option<String>) -> RpcResult<ListingPage> {
        let directory = parse_key(key)?;
        let prefix = (!key.is_empty()).then(|| format!("{key}/"));
        let options =
            PaginatedListOptions { delimiter: Some("/".into()), page_token, ..Default::default() };
        let page = self.store.list_paginated(prefix.as_deref(), options).await;
        let page = page.map_err(|error| self.convert_error(error))?;
        if page.result.common_prefixes.contains(&directory) {
            return Err(RpcErrorKind::Permanent.with_message(
                "an object's name starts with a slash, and cannot be read; \
                 rename it, or name the other objects",
            ));
        }
        // Web consoles create a placeholder object with the name of the directory.
        let objects = page.result.objects.iter().filter(|object| object.location != directory);
        let files = objects.filter_map(|object| {
            Some(DirectoryEntry {
                path: object.location.filename()?.into(),
                kind: Some(FileKind::File),
                size: Some(object.size),
                version: parse_etag(object),
            })
        });
        let names = page.result.common_prefixes.iter().filter_map(Path::filename);
        let subdirectories = names.map(|name| DirectoryEntry::new(name, Some(FileKind::Directory)));
        Ok(ListingPage {
            entries: files.chain(subdirectories).collect(),
            next_page_token: page.page_token.filter(|token| !token.is_empty()),
        })
    }

    async fn inspect_file(&self, key: &str) -> RpcResult<Source> {
        let object = self.head_object(key).await?;
        let content_encoding = object.attributes.get(&Attribute::ContentEncoding);
        Ok(Source {
            size: Some(object.meta.size),
            version: parse_etag(&object.meta),
            precondition: self.get_precondition(&object.meta),
            is_sequential_only: content_encoding.is_some_and(|encoding| &**encoding == "gzip"),
            ..Source::default()
        })
    }

    async fn fetch_range(
        &self,
        key: &str,
        source: &Source,
        range: Range<u64>,
    ) -> RpcResult<ResponseBody> {
        let options = GetOptions {
            range: (range != (0..source.size.unwrap_or(0))).then_some(range.into()),
            version: source.precondition.clone().filter(|_| self.has_generations),
            if_match: source.precondition.clone().filter(|_| !self.has_generations),
            ..GetOptions::default()
        };
        match self.get_object(key, options).await {
            Ok(object) if self.is_listed_version(&object.meta, source) => {
                Ok(object.into_stream().map_err(classify_error).boxed())
            }
            Err(error) if error.kind != RpcErrorKind::NotFound => Err(error),
            _ => Err(create_changed_error()),
        }
    }
}

/// Strips the quotes and the weak marker, which differ between listings and response headers.
fn parse_etag(object: &ObjectMeta) -> Option<String> {
    let etag = object.e_tag.as_deref()?.trim_prefix("W/").trim_matches('"');
    (!etag.is_empty()).then(|| etag.into())
}

fn parse_key(key: &str) -> RpcResult<Path> {
    Path::parse(key).map_err(|error| RpcErrorKind::Permanent.with_message(error.to_string()))
}

pub fn convert_config_error(error: object_store::Error) -> io::Error {
    io::Error::other(classify_error(error).message)
}

fn classify_error(error: object_store::Error) -> RpcError {
    use object_store::Error::{
        Generic, InvalidPath, NotFound, PermissionDenied, Precondition, Unauthenticated,
    };
    // A credential provider passes on its own, already classified error.
    if let Generic { source, .. } = &error
        && let Some(rpc_error) = source.downcast_ref::<RpcError>()
    {
        return rpc_error.clone();
    }
    let text = format_with_causes(&error);
    let kind = match error {
        Precondition { .. } => return create_changed_error(),
        NotFound { .. } => RpcErrorKind::NotFound,
        PermissionDenied { .. } => RpcErrorKind::Denied,
        Unauthenticated { .. } => RpcErrorKind::Unauthenticated,
        InvalidPath { .. } => RpcErrorKind::Permanent,
        // The status of a failed listing appears only in the message.
        _ if text.contains("403 Forbidden") => RpcErrorKind::Denied,
        _ if text.contains("400 Bad") || text.contains("404 Not Found") => RpcErrorKind::Permanent,
        _ => RpcErrorKind::Transient,
    };
    // S3 echoes a rejected request in its response, including the session token.
    let echo_offset =
        ["<CanonicalRequest>", "<Token-"].iter().filter_map(|tag| text.find(tag)).min();
    let text = &text[..echo_offset.unwrap_or(text.len())];
    kind.with_message(redact(text, read_env_variable("AWS_SESSION_TOKEN").as_deref()))
}
