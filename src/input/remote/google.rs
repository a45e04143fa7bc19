//! Configures a client for Google Cloud Storage.

use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use http::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::{ClientOptions, CredentialProvider, StaticCredentialProvider};

use super::objects::{BucketClient, convert_config_error, disable_retries};
use crate::net::google::{Credentials, SIGN_IN};
use crate::net::read_env_variable;

pub async fn open_bucket(name: &str, anonymous: bool) -> io::Result<BucketClient> {
    // Without this header, the server decompresses a gzip-encoded object and ignores ranges.
    let mut headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("gzip"))]);
    let emulator = read_env_variable("STORAGE_EMULATOR_HOST");
    let credentials =
        if anonymous || emulator.is_some() { None } else { find_credentials().await? };
    let quota_project = credentials.as_ref().and_then(Credentials::get_quota_project);
    if let Some(project) = quota_project.and_then(|project| project.parse().ok()) {
        headers.insert("x-goog-user-project", project);
    }
    let client_options = ClientOptions::new()
        .with_timeout_disabled()
        .with_default_headers(headers)
        .with_allow_http(emulator.is_some());
    let mut builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(name)
        .with_retry(disable_retries())
        .with_client_options(client_options);
    let login_advice = (credentials.is_none() && emulator.is_none()).then_some(SIGN_IN);
    if let Some(host) = emulator {
        let url = if host.contains("://") { host } else { format!("http://{host}") };
        builder = builder.with_base_url(url.trim_end_matches('/'));
    }
    let builder = match credentials {
        Some(credentials) => {
            builder.with_credentials(Arc::new(GoogleTokenProvider { credentials }))
        }
        None => {
            let no_token = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
            builder.with_skip_signature(true).with_credentials(Arc::new(no_token))
        }
    };
    Ok(BucketClient {
        store: Box::new(builder.build().map_err(convert_config_error)?),
        root_url: format!("gs://{name}"),
        has_generations: true,
        login_advice,
    })
}

/// Returns `None` if no credentials are configured. Invalid ones are an error.
async fn find_credentials() -> io::Result<Option<Credentials>> {
    let credentials = Credentials::find().map_err(io::Error::other)?;
    credentials.check_universe().map_err(io::Error::other)?;
    Ok(credentials.is_available().await.then_some(credentials))
}

/// Gives Cloud Storage the same credentials as Bigtable.
struct GoogleTokenProvider {
    credentials: Credentials,
}

impl fmt::Debug for GoogleTokenProvider {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("GoogleTokenProvider").finish_non_exhaustive()
    }
}

#[async_trait]
impl CredentialProvider for GoogleTokenProvider {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        let bearer = self.credentials.get_token().await.map_err(|error| {
            object_store::Error::Generic { store: "Google credentials", source: error.into() }
        })?;
        Ok(Arc::new(GcpCredential { bearer }))
    }
}
