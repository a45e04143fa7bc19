//! Object stores and HDFS as a blocking [`Storage`] that retries requests and resumes downloads.

mod amazon;
mod client;
mod download;
mod google;
mod hdfs;
mod objects;

use std::collections::btree_map::{BTreeMap, Entry};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::storage::backend::{DirectoryEntry, FileKind, Reader, RemoteAccess, Source, Storage};
use crate::net::retry::RetryPolicy;
use crate::parallel::lock;
use client::{RemoteClient, UrlParts, block_on, create_retry_policy};

/// A failure of the first request usually means a wrong URL or endpoint, so it is reported early.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// Clients by `scheme://authority` and by [`Access::anonymous`].
type ClientCache = BTreeMap<(String, bool), Arc<dyn RemoteClient>>;

pub fn get_remote_storage(url: &Path, access: &RemoteAccess) -> io::Result<Arc<dyn Storage>> {
    static CLIENTS: Mutex<ClientCache> = Mutex::new(BTreeMap::new());
    let UrlParts { scheme, authority, .. } = UrlParts::parse(url);
    let client = match lock(&CLIENTS).entry((format!("{scheme}://{authority}"), access.anonymous)) {
        Entry::Occupied(entry) => entry.get().clone(),
        Entry::Vacant(entry) => entry.insert(create_client(scheme, authority, access)?).clone(),
    };
    Ok(Arc::new(RemoteStorage { client, access: access.clone() }))
}

fn create_client(
    scheme: &str,
    authority: &str,
    access: &RemoteAccess,
) -> io::Result<Arc<dyn RemoteClient>> {
    let anonymous = access.anonymous;
    Ok(match scheme {
        "gs" => Arc::new(block_on(access, google::open_bucket(authority, anonymous))?),
        "s3" | "s3a" | "s3n" => {
            Arc::new(block_on(access, amazon::open_bucket(authority, anonymous))?)
        }
        "hdfs" => Arc::new(block_on(access, hdfs::connect(authority))?),
        _ => {
            return Err(io::Error::other(
                "only gs://, s3://, hdfs:// and file:/// URLs can be read; \
                 pipe others to standard input, for example with curl",
            ));
        }
    })
}

struct RemoteStorage {
    client: Arc<dyn RemoteClient>,
    access: RemoteAccess,
}

impl RemoteStorage {
    fn request_metadata(&self, url: &Path) -> io::Result<Source> {
        let key = UrlParts::parse(url).key;
        let retry = create_retry_policy(&self.access);
        let source = block_on(&self.access, retry.run(|| self.client.inspect_file(key)))?;
        Ok(Source { path: url.into(), access: self.access.clone(), ..source })
    }
}

impl Storage for RemoteStorage {
    fn get_file_kind(&self, url: &Path) -> io::Result<Option<FileKind>> {
        let timeout = FIRST_REQUEST_TIMEOUT.min(self.access.timeout);
        let retry = RetryPolicy {
            attempt_timeout: timeout,
            total_timeout: timeout,
            ..create_retry_policy(&self.access)
        };
        block_on(&self.access, retry.run(|| self.client.get_file_kind(UrlParts::parse(url).key)))
    }

    fn list_directory(&self, url: &Path) -> io::Result<Vec<DirectoryEntry>> {
        let key = UrlParts::parse(url).key;
        let retry = create_retry_policy(&self.access);
        let mut entries = Vec::new();
        let mut page_token = None;
        loop {
            let request = retry.run(|| self.client.list_page(key, page_token.clone()));
            let page = block_on(&self.access, request)?;
            for entry in page.entries {
                entries.push(DirectoryEntry { path: url.join(&entry.path), ..entry });
            }
            page_token = page.next_page_token;
            if page_token.is_none() {
                return Ok(entries);
            }
        }
    }

    fn describe_file(&self, file: &DirectoryEntry) -> io::Result<Source> {
        if file.size.is_none() {
            return self.request_metadata(&file.path);
        }
        Ok(Source {
            path: file.path.clone(),
            size: file.size,
            version: file.version.clone(),
            // A listing omits the content encoding, which decides whether ranges can be read.
            is_sequential_only: true,
            access: self.access.clone(),
            ..Source::default()
        })
    }

    fn inspect_file(&self, file: &DirectoryEntry) -> io::Result<Source> {
        let source = self.describe_file(file)?;
        let is_large_listed_file = file.size.is_some() && !source.is_small_object();
        if is_large_listed_file { self.request_metadata(&file.path) } else { Ok(source) }
    }

    fn get_canonical_path(&self, url: &Path) -> io::Result<String> {
        let components = UrlParts::parse(url).key.split('/');
        let components: Vec<_> = components.filter(|name| !matches!(*name, "" | ".")).collect();
        Ok(format!("{}/{}", self.client.get_root_url(), components.join("/")))
    }

    fn open(&self, source: &Source, range: Range<u64>) -> io::Result<Reader<'static>> {
        download::start_download(self.client.clone(), source.clone(), range)
    }
}
