//! The credentials for a gateway, and the root certificates that verify it.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::*;
use http::HeaderValue;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use url::Url;

use super::options::HBaseOptions;
use crate::error::{Error, Result};
use crate::net::read_env_variable;
use crate::net::retry::RpcErrorKind;

#[derive(Clone)]
pub struct GatewayCredentials {
    pub header: HeaderValue,
    /// The strings to redact from messages.
    pub secrets: Vec<String>,
}

impl GatewayCredentials {
    pub fn find(options: &HBaseOptions) -> Result<Option<Self>> {
        if let Some(path) = &options.credentials_file {
            let text = read_file(path, "credentials_file")?;
            let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            return match line.split_once(':') {
                Some((user, password)) => Self::from_password(user, password).map(Some),
                None => Self::from_token(line.trim()).map(Some),
            };
        }
        if let Some(token) = read_env_variable("HBASE_REST_TOKEN") {
            return Self::from_token(&token).map(Some);
        }
        let password = std::env::var("HBASE_REST_PASSWORD").unwrap_or_default();
        read_env_variable("HBASE_REST_USER")
            .map(|user| Self::from_password(&user, &password))
            .transpose()
    }

    fn from_password(user: &str, password: &str) -> Result<Self> {
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        Self::new(format!("Basic {encoded}"), vec![encoded, password.into()])
    }

    fn from_token(token: &str) -> Result<Self> {
        Self::new(format!("Bearer {token}"), vec![token.into()])
    }

    fn new(header: String, secrets: Vec<String>) -> Result<Self> {
        let invalid = |_| Error::Environment("the HBase token is not one line of ASCII".into());
        let mut header = HeaderValue::try_from(header).map_err(invalid)?;
        header.set_sensitive(true);
        Ok(Self { header, secrets })
    }
}

/// Trusts only the certificates in `ca_file` if it is given, and otherwise the system's.
pub fn build_tls_config(url: &Url, ca_file: Option<&Path>) -> Result<ClientConfig> {
    let convert_error =
        |error: rustls::Error| RpcErrorKind::Permanent.with_message(format!("HBase: {error}"));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().map_err(convert_error)?;
    let builder = match ca_file {
        Some(path) => builder.with_root_certificates(read_root_certificates(path)?),
        None if url.scheme() == "https" => {
            builder.with_platform_verifier().map_err(convert_error)?
        }
        None => builder.with_root_certificates(RootCertStore::empty()),
    };
    Ok(builder.with_no_client_auth())
}

fn read_root_certificates(path: &Path) -> Result<RootCertStore> {
    let text = read_file(path, "ca_file")?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(text.as_bytes()).flatten());
    if roots.is_empty() {
        let message = format!("{} holds no PEM certificate", path.display());
        return Err(Error::setting("ca_file", message));
    }
    Ok(roots)
}

fn read_file(path: &Path, setting: &'static str) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| {
        Error::setting(setting, format!("{} cannot be read: {error}", path.display()))
    })
}
