//! Google's Application Default Credentials.
//!
//! `gcp_auth` handles service-account keys, and `google-cloud-auth` the credential types that it
//! lacks. The file's `type` selects one, because `gcp_auth::provider` falls back to another identity
//! when a file is invalid.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gcp_auth::{CustomServiceAccount, TokenProvider};
use google_cloud_auth::credentials::{
    AccessTokenCredentials, external_account, external_account_authorized_user, impersonated, mds,
    user_account,
};
use serde_json::Value;

use super::retry::{RpcErrorKind, RpcResult};
use super::{allows_credentials, read_env_variable, redact};
use crate::error::{Error, Result, format_with_causes};
use crate::parallel::lock;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const UNIVERSE_DOMAIN: &str = "googleapis.com";
pub const SIGN_IN: &str =
    "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS";

/// The providers have no timeout, and every caller would wait on the same stalled request.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(8);

/// Provides access tokens, and refreshes them before they expire.
pub struct Credentials {
    /// `None` if tokens come from the metadata server.
    file: Option<CredentialsFile>,
    provider: Mutex<Option<TokenSource>>,
}

struct CredentialsFile {
    path: PathBuf,
    json: Value,
}

#[derive(Clone)]
enum TokenSource {
    ServiceAccountKey(Arc<CustomServiceAccount>),
    Other(AccessTokenCredentials),
}

/// Returns gcloud's configuration directory.
pub fn get_gcloud_directory() -> Option<PathBuf> {
    read_env_variable("CLOUDSDK_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".config/gcloud")))
}

impl Credentials {
    /// Reads the credentials file, if there is one. Nothing is sent yet.
    pub fn find() -> Result<Self> {
        let get_default_path =
            || Some(get_gcloud_directory()?.join("application_default_credentials.json"));
        let path = read_env_variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
        let path =
            path.or_else(|| get_default_path().filter(|path| path.symlink_metadata().is_ok()));
        let Some(path) = path else { return Ok(Self { file: None, provider: Mutex::default() }) };
        let json = read_credentials_file(&path).map_err(|reason| {
            let message = format!("credentials in {}: {reason}; {SIGN_IN}", path.display());
            RpcErrorKind::Unauthenticated.with_message(message)
        })?;
        Ok(Self { file: Some(CredentialsFile { path, json }), provider: Mutex::default() })
    }

    /// Fails if the credentials are for a universe domain other than that of the default endpoints.
    pub fn check_universe(&self) -> Result<()> {
        let universe_domains =
            [read_env_variable("GOOGLE_CLOUD_UNIVERSE_DOMAIN"), self.get_field("universe_domain")];
        match universe_domains.into_iter().flatten().find(|universe| universe != UNIVERSE_DOMAIN) {
            Some(other) => Err(Error::Environment(format!(
                "the universe_domain {other:?} is not supported; use credentials for {UNIVERSE_DOMAIN}"
            ))),
            None => Ok(()),
        }
    }

    /// Returns whether there is a credentials file or a metadata server.
    #[cfg(feature = "remote")]
    pub async fn is_available(&self) -> bool {
        self.file.is_some() || query_metadata_server("project/project-id").await.is_ok()
    }

    /// Returns the project that the credentials belong to.
    #[cfg(feature = "bigtable")]
    pub async fn get_project(&self) -> Option<String> {
        if self.file.is_some() {
            return self.get_field("project_id").or_else(|| self.get_field("quota_project_id"));
        }
        // Outside Google Cloud there is no metadata server, and so no project.
        let project = query_metadata_server("project/project-id").await.ok()?;
        // Cloud Shell's metadata server returns a placeholder.
        (!["", "no-project-id"].contains(&&*project)).then_some(project)
    }

    /// Returns the project to bill, if one is configured.
    pub fn get_quota_project(&self) -> Option<String> {
        read_env_variable("GOOGLE_CLOUD_QUOTA_PROJECT")
            .or_else(|| self.get_field("quota_project_id"))
    }

    pub async fn get_token(&self) -> RpcResult<String> {
        let token =
            tokio::time::timeout(TOKEN_TIMEOUT, self.fetch_token(self.get_provider()?)).await;
        let token = token.unwrap_or_else(|elapsed| {
            Err(RpcErrorKind::Transient.with_message(self.format_error(&elapsed)))
        });
        // The providers cache failures, which would make a retry pointless.
        token.inspect_err(|_| self.invalidate_token())
    }

    /// Discards the cached token.
    pub fn invalidate_token(&self) {
        *lock(&self.provider) = None;
    }

    async fn fetch_token(&self, provider: TokenSource) -> RpcResult<String> {
        let new_error = |is_transient: bool, error: &dyn std::error::Error| {
            let kind =
                if is_transient { RpcErrorKind::Transient } else { RpcErrorKind::Unauthenticated };
            kind.with_message(self.format_error(error))
        };
        match provider {
            TokenSource::ServiceAccountKey(key) => match key.token(&[SCOPE]).await {
                Ok(token) => Ok(token.as_str().to_owned()),
                Err(error) => {
                    // `gcp_auth` does not distinguish a rejected key from a server error.
                    let is_transient =
                        matches!(error, gcp_auth::Error::Http(..) | gcp_auth::Error::Other(..));
                    Err(new_error(is_transient, &error))
                }
            },
            TokenSource::Other(other) => match other.access_token().await {
                Ok(token) => Ok(token.token),
                Err(error) => Err(new_error(error.is_transient(), &error)),
            },
        }
    }

    fn get_provider(&self) -> RpcResult<TokenSource> {
        let mut cached = lock(&self.provider);
        if let Some(provider) = &*cached {
            return Ok(provider.clone());
        }
        let provider = self
            .build_provider()
            .map_err(|error| RpcErrorKind::Permanent.with_message(self.format_error(&*error)))?;
        Ok(cached.insert(provider).clone())
    }

    fn build_provider(&self) -> Result<TokenSource, Box<dyn std::error::Error>> {
        let Some(json) = self.file.as_ref().map(|file| file.json.clone()) else {
            return Ok(TokenSource::Other(
                mds::Builder::default().build_access_token_credentials()?,
            ));
        };
        Ok(TokenSource::Other(match self.get_field("type").as_deref() {
            Some("service_account") => {
                return Ok(TokenSource::ServiceAccountKey(
                    CustomServiceAccount::from_json(&json.to_string())?.into(),
                ));
            }
            Some("authorized_user") => {
                user_account::Builder::new(json).build_access_token_credentials()?
            }
            Some("impersonated_service_account") => {
                impersonated::Builder::new(json).build_access_token_credentials()?
            }
            Some("external_account") => {
                external_account::Builder::new(json).build_access_token_credentials()?
            }
            Some("external_account_authorized_user") => {
                external_account_authorized_user::Builder::new(json)
                    .build_access_token_credentials()?
            }
            _ => return Err("its \"type\" is missing or unknown".into()),
        }))
    }

    fn get_field(&self, name: &str) -> Option<String> {
        let value = self.file.as_ref()?.json[name].as_str()?;
        (!value.is_empty()).then(|| value.into())
    }

    fn format_error(&self, error: &dyn std::error::Error) -> String {
        let Some(CredentialsFile { path, json }) = &self.file else {
            let cause = redact(&format_with_causes(error), []);
            return format!(
                "no credentials file, and no token from a metadata server ({cause}); {SIGN_IN}"
            );
        };
        let secrets = find_string_fields(json, &["client_secret", "refresh_token", "private_key"]);
        format!(
            "credentials in {}: {}; {SIGN_IN}",
            path.display(),
            redact(&format_with_causes(error), secrets)
        )
    }
}

async fn query_metadata_server(path: &str) -> reqwest::Result<String> {
    let host = read_env_variable("GCE_METADATA_HOST").unwrap_or("metadata.google.internal".into());
    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(2)).build()?;
    let request = client.get(format!("http://{host}/computeMetadata/v1/{path}"));
    let response = request.header("Metadata-Flavor", "Google").send().await?;
    response.error_for_status()?.text().await
}

fn read_credentials_file(path: &Path) -> Result<Value, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("not JSON ({error})"))?;
    let urls =
        find_string_fields(&json, &["token_uri", "token_url", "service_account_impersonation_url"]);
    if !urls.iter().all(|url| url.parse().is_ok_and(|url| allows_credentials(&url))) {
        return Err("a token URL in it is neither HTTPS nor on this machine".into());
    }
    Ok(json)
}

/// Returns the string values of the fields called `names`, at any depth.
fn find_string_fields<'a>(json: &'a Value, names: &[&str]) -> Vec<&'a str> {
    let fields = json.as_object().into_iter().flatten();
    let values = fields.flat_map(|(name, value)| match value.as_str() {
        Some(text) if names.contains(&name.as_str()) => vec![text],
        _ => find_string_fields(value, names),
    });
    values.collect()
}
